"""A temporary copy of the user's folders, in which a build system may write as it likes.

/home/a/tree is copied to SCRATCH/root/home/a/tree. The folders above it hold links to their other
entries, so that a path such as ../common leads where it did.
"""

import os
import re
import shutil
import stat
import tempfile
import threading
from collections.abc import Collection
from contextlib import suppress

from envdoctor.building.plan import CannotCheck
from envdoctor.building.tree_copy import TreeCopy
from envdoctor.model.paths import is_within

_MAX_NEIGHBOURS = 2000
_PATH = r"(?:(?<![\w./+~-])|(?<=-[ILBSCo])|(?<=-isystem))/[^\s:;,'\"]*"


class Scratch:
    def __init__(self, written: Collection[str] = ()) -> None:
        self.folder = os.path.realpath(tempfile.mkdtemp(prefix="envdoctor-"))
        self._root = f"{self.folder}/root"
        self._copied: list[str] = []
        self._writing = threading.Lock()
        self._copy = TreeCopy(self._root, self.inward, self.folder, written)
        os.mkdir(self._root)

    @property
    def links(self) -> dict[str, str]:
        """The paths of the tree that lead out of the copy, and where to."""
        return self._copy.links

    @property
    def originals(self) -> tuple[str, ...]:
        return tuple(self._copied)

    def new_folder(self, name: str) -> str:
        """An empty folder outside the copy."""
        return tempfile.mkdtemp(prefix=f"{name}-", dir=self.folder)

    def copy(self, folder: str) -> str:
        """Copy a folder, unless that is done, and return the copy. It need not exist."""
        if is_within(self.outward(folder), self.folder):
            return folder
        folder = os.path.realpath(self.outward(folder))
        place = self._root + folder
        with self._writing:
            self._copy.check_running()
            if not (self._is_copied(folder) and os.path.realpath(place) == place):
                self._make_parents(folder)
                self._copied.append(folder)
                if os.path.islink(place):
                    os.unlink(place)
                if os.path.isdir(folder):
                    self._copy.folder(folder)
        return place

    def copy_project(self, folder: str) -> str:
        """Like `copy`, with all of the git checkout that the folder is a part of."""
        if is_within(self.outward(folder), self.folder):
            return folder
        folder = os.path.realpath(self.outward(folder))
        too_wide = ("/", os.path.realpath(os.path.expanduser("~")))
        if folder == "/":
            raise CannotCheck("/ is not a project's folder")
        top = above = folder
        while above not in too_wide and not os.path.isdir(f"{top}/.git"):
            top = above if os.path.exists(f"{above}/.git") else top
            above = os.path.dirname(above)
        self.copy(top)
        return self.copy(folder)

    def place_of(self, folder: str) -> str:
        """A folder's place, with links to its entries if it is not copied. For a working folder."""
        if is_within(self.outward(folder), self.folder):
            return folder
        folder = os.path.realpath(self.outward(folder))
        with self._writing:
            self._copy.check_running()
            self._make_parents(f"{folder}/.")
        return self._root + folder

    def inward(self, text: str) -> str:
        """Lead the absolute paths in an argument or a variable to the copy, where there is one."""

        def lead(match: re.Match[str]) -> str:
            rest = text[match.start() :]
            for folder in self._copied:  # its name may have spaces
                if re.match(rf"{re.escape(folder)}(?![\w.+~-])", rest):
                    path = max(match[0], folder, key=len)
                    return match[0] if self._is_shared(path) else self._root + match[0]
            real = os.path.realpath(match[0])
            linked = self._is_copied(real) and not self._is_shared(real)
            return self._root + real if linked else match[0]

        return re.sub(_PATH, lead, text)

    def outward(self, text: str) -> str:
        """Put the user's own paths in place of the copy's."""
        return text.replace(self._root, "")

    def holds(self, path: str) -> bool:
        """Whether a path, the user's or the copy's, lies in what is copied or in a new folder."""
        path = self.outward(path)
        linked = any(is_within(path, folder) for folder in self._copy.linked_folders)
        return is_within(path, self.folder) or (self._is_copied(path) and not linked)

    def remove(self) -> None:
        """Safe to call from another thread, and more than once."""
        self._copy.stopped = True
        with self._writing:
            for _ in range(3):  # a killed child may still have been writing
                shutil.rmtree(self.folder, ignore_errors=True)
                for parent, folders, _files in os.walk(self.folder):
                    for path in (os.path.join(parent, name) for name in folders):
                        with suppress(OSError):
                            if not os.path.islink(path):
                                os.chmod(path, stat.S_IRWXU)

    def _is_copied(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self._copied)

    def _is_shared(self, path: str) -> bool:
        shared = (self.folder, *self._copy.linked_folders)
        return any(is_within(path, folder) for folder in shared)

    def _make_parents(self, folder: str) -> None:
        above = ""
        for name in folder.split("/")[1:-1]:
            above += f"/{name}"
            place = self._root + above
            if os.path.islink(place):
                os.unlink(place)
                self._copy.linked_folders.discard(above)
            if not os.path.isdir(place):
                os.mkdir(place)
                with suppress(OSError):
                    for entry in os.listdir(above)[:_MAX_NEIGHBOURS]:
                        os.symlink(f"{above}/{entry}", f"{place}/{entry}")
