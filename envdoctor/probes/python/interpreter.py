"""Asks the examined interpreter how it is set up."""

import os
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from envdoctor.facts.python import Interpreter
from envdoctor.loader.short_path import with_short_path
from envdoctor.model.edit import split_list
from envdoctor.plugin import Absent, Host, Target, Unknown, Version, probe, whole_machine
from envdoctor.probes.python.installers import find_installers
from envdoctor.probes.python.unstarted import described_by_files
from envdoctor.workers import SAFE_ENV

_WORKER = "envdoctor.workers.interpreter"


@probe(waits=1)
def interpreter(host: Host, target: Target) -> Interpreter | Absent | Unknown:
    if not target.python:
        return Absent("no Python interpreter")
    if target.python_origin == "project":
        answer = described_by_files(host, target.python)
        return (
            answer
            if isinstance(answer, Unknown)
            else _interpreter(host, target, target.python, answer)
        )
    env = {**target.env, **SAFE_ENV}
    # The working folder matters to a pyenv shim, and to a relative PYTHONPATH.
    ask = partial(host.worker, _WORKER, {}, python=target.python, cwd=target.cwd)
    reply = with_short_path(host, target.python, env, ask)
    if isinstance(reply, Unknown):
        reason = _with_likely_cause(reply, target).reason
    elif not reply.finished:
        reason = f"{target.python} {reply.ran.ending}"
    else:
        return _interpreter(host, target, target.python, reply.merged)
    # Most checks need it, so without it the machine must not be called healthy.
    return Unknown(reason, crashed=whole_machine(target))


def _with_likely_cause(failure: Unknown, target: Target) -> Unknown:
    if home := target.env.get("PYTHONHOME"):
        return Unknown(f"{failure.reason} (PYTHONHOME is {home})")
    if failure.reason.endswith("exited with status 0"):
        return Unknown(f"{target.python} does not seem to be a Python interpreter")
    return failure


def _interpreter(host: Host, target: Target, path: str, answer: Mapping[str, Any]) -> Interpreter:
    version, prefix, base = Version(*answer["version"]), answer["prefix"], answer["base_prefix"]
    sys_path = tuple(dict.fromkeys(_absolute(entry, target) for entry in answer["path"]))
    written = split_list("PYTHONPATH", target.env.get("PYTHONPATH", ""), target.windows)
    includes = _include_folders(answer, version)
    with_headers = [each for each in includes if host.is_file(os.path.join(each, "Python.h"))]
    is_conda = host.is_dir(os.path.join(prefix, "conda-meta"))
    return Interpreter(
        path,
        version,
        executable=host.realpath(answer["executable"] or path),
        prefix=prefix,
        sys_path=sys_path,
        include=(with_headers or includes)[0],
        has_headers=bool(with_headers),
        kind="venv" if prefix != base else "conda" if is_conda else "",
        base_prefix=base,
        user_site=answer["user_site"] and os.path.normpath(answer["user_site"]),
        python_path={_absolute(entry, target): entry for entry in written},
        markers=_markers(answer, version),
        extension_suffixes=tuple(answer["suffixes"]),
        installer=_installer(host, prefix, sys_path),
        externally_managed=prefix == base
        and any(host.is_file(os.path.join(each, "EXTERNALLY-MANAGED")) for each in sys_path),
        put_first_by=_put_first(host, sys_path, (prefix, base)),
        installers=find_installers(host, target, prefix, base, sys_path),
    )


def _put_first(host: Host, sys_path: tuple[str, ...], prefixes: tuple[str, ...]) -> dict[str, str]:
    """The foreign entries that a .pth file names, and has moved in front of its own folder."""
    own = tuple(os.path.join(each, name) for each in prefixes for name in ("lib", "Lib"))
    found: dict[str, str] = {}
    for index, site in enumerate(sys_path):
        ahead = [entry for entry in sys_path[:index] if not entry.startswith(own)]
        for file in host.glob(site, "*.pth") if ahead and site.endswith("-packages") else ():
            text = host.text(file)
            found |= {entry: file for entry in ahead if entry in text}
    return found


def _absolute(entry: str, target: Target) -> str:
    return os.path.normpath(os.path.join(target.cwd or os.sep, entry))


def _include_folders(answer: Mapping[str, Any], version: Version) -> list[str]:
    """Where sysconfig would look, which is too costly to import."""
    base = answer["base_prefix"]
    if answer["platform"] == "win32":
        return [os.path.join(base, "Include")]
    stem = "pypy" if answer["implementation"] == "pypy" else "python"
    usual = os.path.join(base, "include", f"{stem}{version.cut(2)}{answer['abiflags']}")
    return [usual, os.path.join(base, "Headers")]  # the second is in Apple's own Python


def _markers(answer: Mapping[str, Any], version: Version) -> dict[str, str]:
    name = answer["implementation"]
    return {
        "implementation_name": name,
        "implementation_version": str(version),
        "os_name": "nt" if answer["platform"] == "win32" else "posix",
        "platform_machine": answer["machine"],
        "platform_python_implementation": {"cpython": "CPython", "pypy": "PyPy"}.get(name, name),
        "platform_release": answer.get("release", ""),
        "platform_system": answer["system"],
        "platform_version": answer.get("build", ""),
        "python_full_version": str(version),
        "python_version": str(version.cut(2)),
        "sys_platform": answer["platform"],
    }


def _installer(host: Host, prefix: str, sys_path: tuple[str, ...]) -> str:
    made_by_uv = re.search(r"(?m)^uv *=", host.text(os.path.join(prefix, "pyvenv.cfg")))
    if made_by_uv and not any(host.is_dir(os.path.join(each, "pip")) for each in sys_path):
        return "uv"
    return "pip"
