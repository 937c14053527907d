"""Finds a module in a folder, as Python's path finder does."""

import os
from collections.abc import Iterable, Sequence

from envdoctor.host import Host
from envdoctor.model.fact import Unknown, known

COMPILED = (".so", ".pyd")


def folder_listing(host: Host, folder: str) -> list[str] | Unknown:
    names = host.memo(("python listing", folder), lambda: host.listdir(folder))
    return names if isinstance(names, list | Unknown) else []


def entries_of(host: Host, folder: str) -> frozenset[str]:
    """Empty if it cannot be listed. Python then imports nothing from it either."""
    key = "python entries", folder
    return host.memo(key, lambda: frozenset(known(folder_listing(host, folder), ())))


def module_file(host: Host, folder: str, name: str, suffixes: Sequence[str] = ()) -> str:
    """The file that an import runs, which for a package is its __init__. Empty if there is none.

    Without the interpreter's `suffixes`, an extension module for any Python counts.
    """
    if name in entries_of(host, folder):
        package = os.path.join(folder, name)
        if host.is_file(start := os.path.join(package, "__init__.py")):  # spares a listing
            return start
        if start := _single_file(host, package, "__init__", suffixes):
            return start
    return _single_file(host, folder, name, suffixes)


def first_module_file(
    host: Host, folders: Iterable[str], name: str, suffixes: Sequence[str] = ()
) -> str:
    return next(filter(None, (module_file(host, each, name, suffixes) for each in folders)), "")


def package_or_file(file: str) -> str:
    """The folder, if the file is a package's __init__."""
    folder, name = os.path.split(file)
    return folder if name.startswith("__init__.") else file


def _single_file(host: Host, folder: str, name: str, suffixes: Sequence[str]) -> str:
    entries = entries_of(host, folder)

    def extensions() -> dict[str, str]:
        return {e.partition(".")[0]: e for e in sorted(entries) if e.endswith(COMPILED)}

    files = [name + each for each in (*suffixes, ".py", ".pyc")]
    if not suffixes:
        files.insert(0, host.memo(("python extensions", folder), extensions).get(name, ""))
    return next((os.path.join(folder, each) for each in files if each in entries), "")
