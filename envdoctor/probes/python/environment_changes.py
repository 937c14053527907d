"""Whether the examined environment was moved or changed its Python, and whose pip is on PATH."""

import os
import re
from dataclasses import replace
from functools import cached_property

from envdoctor.facts.python import Interpreter, Package, Packages
from envdoctor.facts.python_demands import demands
from envdoctor.facts.python_environment import Environment, OldPlace, OldVersion, OtherPip
from envdoctor.facts.python_installs import reads_installs
from envdoctor.host.pythons import python_of_script
from envdoctor.installed.modules import first_module_file
from envdoctor.model.paths import is_within
from envdoctor.plugin import Absent, Host, Target, known, probe
from envdoctor.probes.python import interpreter as interpreters
from envdoctor.probes.python import packages as listings
from envdoctor.probes.python.environment import python_of_version, venv_version

_MAX_SCRIPTS = 20  # of bin, read for their #! lines


@probe(waits=2)
def environment(
    host: Host, target: Target, interpreter: Interpreter, packages: Packages
) -> Environment | Absent:
    if not reads_installs(target):
        return Absent("the environment is not asked about")
    lacking = _Lacking(host, target, interpreter, packages)
    return Environment(
        _old_place(host, interpreter) if interpreter.kind else None,
        _old_version(host, target, interpreter, packages, lacking) if interpreter.kind else None,
        _other_pip(host, target, interpreter, lacking),
    )


class _Lacking:
    """What the user's scripts import, or installed packages require, and this Python lacks."""

    def __init__(
        self, host: Host, target: Target, interpreter: Interpreter, packages: Packages
    ) -> None:
        self._host, self._target = host, target
        self._interpreter, self._packages = interpreter, packages

    def __bool__(self) -> bool:
        return bool(self._modules or self._required)

    def includes(self, package: Package) -> bool:
        return package.name in self._required or not self._modules.isdisjoint(package.modules)

    @cached_property
    def _required(self) -> set[str]:
        return {e.name for e in demands(self._packages, self._interpreter.markers) if not e.found}

    @cached_property
    def _modules(self) -> set[str]:
        from sys import stdlib_module_names

        from envdoctor.installed.sources import plain_imports, python_files

        host, target, python = self._host, self._target, self._interpreter
        own = [*map(os.path.dirname, target.scripts)] or [*filter(None, [target.cwd])]
        names = {name.partition(".")[0] for name in (*target.modules, *(target.imports or ()))}
        if not target.modules:
            names |= plain_imports(t for each in own for t in python_files(host, each).values())
        folders = (*own, *python.sys_path)
        return {
            name
            for name in names - stdlib_module_names
            if not self._packages.providers(name)
            and not first_module_file(host, folders, name, python.extension_suffixes)
        }


def _old_place(host: Host, interpreter: Interpreter) -> OldPlace | None:
    """The activate script and the #! lines of programs keep the path that it was made at."""
    folder = os.path.join(interpreter.prefix, "bin")
    activate = os.path.join(folder, "activate")
    stated = re.search(r"""(?m)^\s*(?:export )?VIRTUAL_ENV=["']?(/[^"'\n]*)""", host.text(activate))
    names = host.names(folder)[:_MAX_SCRIPTS] if interpreter.kind == "venv" else []
    scripts = (os.path.join(folder, name) for name in ("pip", *names))
    pythons = {each: p for each in scripts if os.path.isabs(p := python_of_script(host, each))}
    # A single dead script may have been copied in, or come from a careless wheel.
    if pythons and not any(map(host.exists, pythons.values())):
        script, python = next(iter(pythons.items()))
        old = os.path.dirname(os.path.dirname(python))
        is_installers = script.endswith("/pip") or (stated and stated[1] == old) or len(pythons) > 1
        if is_installers and not host.exists(old):
            return OldPlace(old, script, dead_script=script)
    if not stated:
        return None
    there, here = (known(host.stat(each), None) for each in (stated[1], interpreter.prefix))
    is_same = there and here and os.path.samestat(there, here)  # by a link, or a second mount
    return None if is_same else OldPlace(stated[1], activate, exists=bool(there))


def _old_version(
    host: Host, target: Target, interpreter: Interpreter, packages: Packages, lacking: _Lacking
) -> OldVersion | None:
    used, made_with = set(map(host.realpath, interpreter.sys_path)), ""
    if interpreter.kind == "venv":
        made_with = venv_version(host, interpreter.prefix)
    for site in host.glob(interpreter.prefix, "lib/python3.*/site-packages"):
        if host.realpath(site) in used:
            continue
        version = os.path.basename(os.path.dirname(site)).removeprefix("python")
        there = listings.packages(host, target, replace(interpreter, sys_path=(site,))).packages
        lost = [e for e in there if e.installer != "conda" and not packages.get(e.name)]
        needed = tuple(each.name for each in lost if lacking.includes(each))
        if asked := [e for e in lost if _was_asked_for(host, e) or e.name in needed] or lost:
            # Once packages were installed for the new version, the old ones are only left over.
            in_use = any(is_within(each.location, interpreter.prefix) for each in packages.packages)
            is_stale = version == made_with and not in_use
            same = python_of_version(host, target, version) if is_stale else ""
            return OldVersion(version, site, tuple(asked), is_stale, same, needed)
    return None


def _was_asked_for(host: Host, package: Package) -> bool:
    return host.exists(os.path.join(package.metadata, "REQUESTED"))


def _other_pip(
    host: Host, target: Target, interpreter: Interpreter, lacking: _Lacking
) -> OtherPip | None:
    # Who names a Python does not expect the pip on PATH to be its own.
    pip = known(host.which("pip", target.env), "") or known(host.which("pip3", target.env), "")
    if not pip or target.python_origin == "option":
        return None
    # A shim or a Windows launcher has no #! line of Python's, and lies beside its Python.
    folder = os.path.dirname(pip)
    beside = [os.path.join(folder, name) for name in ("python", "python.exe", "../python.exe")]
    python = python_of_script(host, pip) or next(filter(host.is_file, beside), "")
    python = known(host.which(python, target.env), python)
    if not os.path.isabs(python) or _is_same(host, python, interpreter):
        return None
    if not host.exists(python):
        return OtherPip(pip, python, dead=True)
    other = interpreters.interpreter(host, replace(target, python=python)) if lacking else None
    if not isinstance(other, Interpreter):
        return OtherPip(pip, python)
    if other.sys_path == interpreter.sys_path:
        return None
    # What was there before this venv was made did not go there by mistake.
    made = known(host.stat(os.path.join(interpreter.prefix, "pyvenv.cfg")), None)
    needed = (
        each
        for each in listings.packages(host, target, other).by_name().values()
        if lacking.includes(each)
        and each.installer in ("pip", "uv")
        and (asked := known(host.stat(os.path.join(each.metadata, "REQUESTED")), None))
        and not (made and asked.st_mtime < made.st_mtime)
    )
    return OtherPip(pip, python, needed=tuple(needed))


def _is_same(host: Host, python: str, interpreter: Interpreter) -> bool:
    """A venv's python is a link to its base's, so the folder decides as well as the file."""
    folder = host.realpath(os.path.dirname(python))
    is_shim = os.path.basename(folder) == "shims"
    if folder == host.realpath(os.path.dirname(interpreter.path)) and is_shim:
        return True
    in_venv = host.exists(os.path.join(os.path.dirname(folder), "pyvenv.cfg"))
    if in_venv or interpreter.kind == "venv":
        return os.path.dirname(folder) == host.realpath(interpreter.prefix)
    return host.realpath(python) in (interpreter.executable, host.realpath(interpreter.path))
