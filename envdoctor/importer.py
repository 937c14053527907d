"""Imports a module with two file calls, where Python makes six or more.

A run loads some 500, and on a cluster's file system each call can cost a millisecond. It is only
for our own processes, as it would not see a module that is written after its folder was listed.
"""

import os
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader

# What Python would take in place of NAME.py, or with none there.
_OTHER_ENDINGS = (*EXTENSION_SUFFIXES, ".pyw", ".pyc")


class _Loader(SourceFileLoader):
    def get_data(self, path: str) -> bytes:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            return b"".join(iter(lambda: os.read(descriptor, 1 << 16), b""))
        finally:
            os.close(descriptor)


class _Finder:
    """Answers from one listing of each folder. Anything but plain source is left to Python."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _: object = None) -> ModuleSpec | None:
        stem = name.rpartition(".")[2]
        for folder in sys.path if path is None else path:
            if (names := listing(folder)) is None:
                return None
            if stem in names:
                package = f"{folder}{os.sep}{stem}"
                return _source(name, package, "__init__", [package])
            if f"{stem}.py" in names or _has_other_form(names, stem):
                return _source(name, folder, stem, None)
        return None


def _source(name: str, folder: str, stem: str, inside: list[str] | None) -> ModuleSpec | None:
    names = listing(folder)
    if not names or f"{stem}.py" not in names or _has_other_form(names, stem):
        return None
    file = f"{folder}{os.sep}{stem}.py"
    spec = ModuleSpec(name, _Loader(name, file), origin=file)
    spec.has_location, spec.submodule_search_locations = True, inside
    return spec


def _has_other_form(names: frozenset[str], stem: str) -> bool:
    return not names.isdisjoint([stem + ending for ending in _OTHER_ENDINGS])


@cache
def listing(folder: str) -> frozenset[str] | None:
    """None for a relative entry, a zip file, or a folder that cannot be listed."""
    try:
        return frozenset(os.listdir(folder)) if os.path.isabs(folder) else None
    except FileNotFoundError:
        return frozenset() if folder.endswith(".zip") else None  # Python's own, seldom there
    except (OSError, ValueError):
        return None


def install() -> None:
    """It does nothing in the single file, or under a tool that has a loader of its own."""
    finders = sys.meta_path
    if type(__spec__.loader) is SourceFileLoader and _Finder not in finders:
        finders.insert(finders.index(PathFinder), _Finder)
