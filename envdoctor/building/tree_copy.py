"""Copies a source tree cheaply: data, environments and git's objects are linked, not copied."""

import os
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress

from envdoctor.building.plan import CannotCheck
from envdoctor.model.paths import is_within
from envdoctor.model.sizes import GIB, MIB

MAX_FILES = 300_000
MAX_BYTES = 4 * GIB
_BIG_FILE = 16 * MIB
_ALL_BELOW = 256 * MIB
_MANY = 200  # data files in one folder
_DATA = tuple(
    f".{suffix}"
    for suffix in """
    jpg jpeg png gif bmp tif tiff webp wav flac mp3 ogg mp4 avi mkv npy npz pt pth ckpt safetensors
    gguf onnx h5 hdf5 nc parquet arrow tfrecord pkl mat weights caffemodel mdb dcm nii pdf
    """.split()
)
_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}


class TreeCopy:
    def __init__(
        self, root: str, inward: Callable[[str], str], own: str, written: Collection[str] = ()
    ) -> None:
        """`written` has the `links` of an earlier copy that the build tried to write through."""
        self._root, self._inward, self._own, self._written = root, inward, own, written
        self.links: dict[str, str] = {}  # the user's paths that are not copied, and their targets
        self._files = self._bytes = 0
        self.linked_folders: set[str] = set()
        self.stopped = False

    def check_running(self) -> None:
        if self.stopped:
            raise CannotCheck("the examination is over")

    def folder(self, top: str) -> None:
        self.linked_folders.discard(top)
        pending = [top]
        while pending:
            folder = pending.pop()
            place = self._root + folder
            try:
                entries = list(os.scandir(folder))
            except OSError:
                entries = []  # the build could not read it either
            if folder != top and self._is_only_read(folder, entries) and not os.path.isdir(place):
                os.symlink(folder, place)
                self.links[folder] = os.path.realpath(folder)
                self.linked_folders.add(folder)
                continue
            again = os.path.isdir(place)
            os.makedirs(place, exist_ok=True)
            if folder.endswith("/objects") and os.path.isfile(f"{folder}/../HEAD"):
                os.makedirs(f"{place}/info", exist_ok=True)
                with open(f"{place}/info/alternates", "wb") as file:
                    file.write(os.fsencode(folder) + b"\n")
                continue
            for entry in entries:
                self._count(top)
                copy = self._root + entry.path
                if again and os.path.islink(copy):
                    os.unlink(copy)
                if entry.path == self._own or (again and os.path.isfile(copy)):
                    continue
                if entry.is_dir(follow_symlinks=entry.path in self._written):
                    pending.append(entry.path)
                else:
                    with suppress(FileNotFoundError, PermissionError):
                        self._file(entry, copy)

    def _count(self, top: str) -> None:
        self.check_running()
        self._files += 1
        if self._files > MAX_FILES or self._bytes > MAX_BYTES:
            limit = f"{MAX_FILES} files or {MAX_BYTES // GIB} GiB"
            raise CannotCheck(f"{top} is too big to copy: it has over {limit} that are not data")

    def _file(self, entry: os.DirEntry[str], copy: str) -> None:
        if entry.is_symlink() and entry.path not in self._written:
            os.symlink(self._inward(os.readlink(entry.path)), copy)
            if not is_within(os.path.realpath(copy), self._own):
                self.links[entry.path] = os.path.realpath(entry.path)
        elif not entry.is_file() or ("/CMakeFiles/" in entry.path and entry.name.endswith(".o")):
            return
        elif self._is_too_costly(entry, size := entry.stat().st_size):
            os.symlink(entry.path, copy)
            self.links[entry.path] = os.path.realpath(entry.path)
        else:
            self._bytes += size
            shutil.copy2(entry.path, copy)

    def _is_too_costly(self, entry: os.DirEntry[str], size: int) -> bool:
        """A write through a link would reach the user's file, so some big ones are copied too."""
        is_big = size > _BIG_FILE or _is_data(entry)
        is_written = entry.path in self._written and self._bytes + size <= MAX_BYTES
        return is_big and self._bytes + size > _ALL_BELOW and not is_written

    def _is_only_read(self, folder: str, entries: list[os.DirEntry[str]]) -> bool:
        names = {entry.name for entry in entries}
        if names & _ENVIRONMENT or folder.endswith("/.git/lfs/objects"):
            return True
        if folder in self._written or names & {"CMakeLists.txt", "Makefile"}:
            return False
        data = sum(map(_is_data, entries))
        return data >= _MANY and data * 3 > len(entries)


def _is_data(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(_DATA)
