"""Finds what a git checkout lacks: empty submodules, and pointers in place of LFS files."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from envdoctor.building.scratch import Scratch
from envdoctor.facts.build_run import BuildNeed
from envdoctor.model.paths import is_within

_POINTER = b"version https://git-lfs.github.com/spec/"


class Checkout:
    def __init__(self, scratch: Scratch, folder: str) -> None:
        self._scratch = scratch
        top = folder
        while top != "/" and not any(os.path.exists(f"{top}/{n}") for n in (".git", ".gitmodules")):
            top = os.path.dirname(top)
        self.top = top if top != "/" else folder
        self.is_git = os.path.exists(f"{self.top}/.git")
        # In the copy, as the configure step may have fetched them.
        self._empty = list(map(scratch.outward, _empty_submodules(scratch.inward(self.top))))

    def empty_submodule(self, path: str) -> str:
        """The one that this path lies in, if any."""
        path = self._scratch.outward(path)
        return next((each for each in self._empty if is_within(path, each)), "")

    def named_in(self, output: str, cwd: str) -> Iterator[BuildNeed]:
        """What is lacking of the files that a failed tool speaks of."""
        start = re.search(r"(?i)\berror\b|\*\*\*", output)
        errors = output[start.start() if start else 0 :]
        for folder in self._empty:
            name = re.escape(os.path.basename(folder))
            if re.search(rf"(?i)(?<![\w-]){name}/|/{name}(?![\w-])|\"{name}\"|submodule", errors):
                yield BuildNeed(folder, "submodule", "missing")
        for word in set(re.findall(r"[\w./+-]+\.\w+", errors[:20_000])):
            if need := lfs_pointer(os.path.join(self._scratch.inward(cwd), word)):
                yield need


def lfs_pointer(path: str) -> BuildNeed | None:
    with suppress(OSError, ValueError):
        if os.path.isfile(path) and os.path.getsize(path) < 1024:
            with open(path, "rb") as file:
                if file.read(len(_POINTER)) == _POINTER:
                    return BuildNeed(os.path.normpath(path), "lfs", "missing")
    return None


def _empty_submodules(top: str, depth: int = 5) -> Iterator[str]:
    text = ""
    with suppress(OSError), open(f"{top}/.gitmodules", errors="replace") as file:
        text = file.read(1 << 20)
    for name in re.findall(r'(?mi)^\s*path\s*=\s*"?(.+?)"?\s*$', text):
        folder = os.path.normpath(os.path.join(top, name))
        if not os.path.isdir(folder) or not set(os.listdir(folder)) - {".git"}:
            yield folder
        elif depth:
            yield from _empty_submodules(folder, depth - 1)
