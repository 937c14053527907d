"""Finds the files in a script's folder, the working folder or PYTHONPATH that hide a module."""

import os
from collections.abc import Iterator

from envdoctor.facts.python import Interpreter, Packages, watched_modules
from envdoctor.facts.python_installs import HiddenModule, HiddenModules
from envdoctor.installed.modules import entries_of, module_file, package_or_file
from envdoctor.plugin import Absent, Host, Target, probe, whole_machine

# Python has imported these before it looks at the folder.
_LOADED_AT_START = {"abc", "codecs", "encodings", "genericpath", "io", "os", "posixpath", "site"}
_LOADED_AT_START |= {"stat", "sitecustomize", "usercustomize", "zipimport"}
# Nothing imports these, though Python or a careless wheel installs them.
_NEVER_IMPORTED = set(
    """__init__ __main__ __pycache__ antigravity app benchmark benchmarks bin build config conftest
    data demo doc docs example examples main samples scripts setup src test testing tests this tools
    utils""".split()
)


@probe
def hidden_modules(
    host: Host, target: Target, interpreter: Interpreter, packages: Packages
) -> HiddenModules | Absent:
    if not (whole_machine(target) or target.scripts or target.modules):
        return Absent("no Python code is asked about")
    hidden: list[HiddenModule] = []
    imported: set[str] = set()
    first = _first_folders(host, target, interpreter)
    for folder in dict.fromkeys([*first, *_source_folders(host, interpreter)]):
        clashes = _clashes(host, interpreter, folder, is_first=folder in first)
        if found := list(clashes):
            from envdoctor.installed.hiding import Folder

            own = Folder(host, folder)
            imported |= own.imported
            for name, path, real in found:
                standard = _is_standard(host, os.path.dirname(real))
                owners = [each.name for each in packages.providers(name)]
                hidden.append(own.describe(name, path, real, standard, owners))
    return HiddenModules(tuple(hidden), tuple(sorted(imported)))


def _first_folders(host: Host, target: Target, interpreter: Interpreter) -> list[str]:
    """What Python puts first on sys.path."""
    if target.env.get("PYTHONSAFEPATH") and interpreter.version.parts >= (3, 11):
        return []
    folders = [os.path.dirname(host.realpath(each)) for each in target.scripts]
    # In a package, the names are its own. Its modules are run from the folder above, with -m.
    if target.cwd and (target.modules or not folders):
        folders += [] if host.is_file(os.path.join(target.cwd, "__init__.py")) else [target.cwd]
    return list(dict.fromkeys(folders))


def _source_folders(host: Host, interpreter: Interpreter) -> Iterator[str]:
    """The entries of PYTHONPATH that hold the user's code, and not installed packages."""
    for entry in interpreter.python_path:
        names = entries_of(host, entry)
        is_site = entry.endswith("-packages") or any(n.endswith(".dist-info") for n in names)
        if entry in interpreter.sys_path and not (is_site or _is_standard(host, entry)):
            yield entry


def _clashes(
    host: Host, interpreter: Interpreter, folder: str, is_first: bool
) -> Iterator[tuple[str, str, str]]:
    """Each module of the folder that sys.path has too: its name, its path and the other's."""
    stems = {name.partition(".")[0] for name in entries_of(host, folder)}
    names = sorted(filter(str.isidentifier, stems - _LOADED_AT_START - _NEVER_IMPORTED))
    entries = [each for each in interpreter.sys_path if each != folder]
    if not is_first:  # python.duplicate-install compares the copies of numerical packages
        names = [name for name in names if name not in watched_modules()]
        entries = [each for each in entries if each not in interpreter.python_path]
    suffixes = interpreter.extension_suffixes
    for name in names:
        others = (_installed(host, entry, name, suffixes) for entry in entries)
        if (real := next(filter(None, others), "")) and (
            own := package_or_file(module_file(host, folder, name, suffixes))
        ):
            if host.realpath(own) != host.realpath(real):  # as in an editable install
                yield name, own, real


def _installed(host: Host, folder: str, name: str, suffixes: tuple[str, ...]) -> str:
    """Its folder or file. Among installed packages, a namespace such as google counts too."""
    if file := module_file(host, folder, name, suffixes):
        return package_or_file(file)
    path = os.path.join(folder, name)
    is_installed = folder.endswith("-packages") and name in entries_of(host, folder)
    return path if is_installed and entries_of(host, path) - {"__pycache__"} else ""


def _is_standard(host: Host, folder: str) -> bool:
    return folder.endswith(("lib-dynload", "DLLs")) or "os.py" in entries_of(host, folder)
