"""Files under a root folder."""

import errno
import fnmatch
import io
import os
import re
import stat
from codecs import BOM_UTF8
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from typing import Any, BinaryIO, TypeVar

from envdoctor.model.fact import Absent, Missing, Unknown, known

MAX_TEXT = 16 << 20
_USUAL_PATH = 400  # characters; the steps of a longer one are not worth remembering
_PAGE = 4096  # tables are read a few bytes at a time, mostly from one page
_CHANGING = ("/dev", "/proc", "/sys")  # a driver makes files there as it starts
_MAX_ANSWERS = 20_000
_MAX_LINKS = 40  # Linux's own limit
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_WILDCARD = re.compile(r"[*?[]")
_T = TypeVar("_T")


class Files:
    """Reads files. Paths are absolute and lie under the root: no link leads out of it."""

    def __init__(self, root: str | os.PathLike[str] = "/") -> None:
        self._root = os.fspath(root).rstrip("/")
        self._real_folders: dict[str, str] = {}
        self._remembered: dict[tuple[str, str], Any] | None = None

    def remember_answers(self) -> None:
        """Ask about each path only once from now on. It is for a run that writes no files."""
        self._remembered = {}

    def stat(self, path: str) -> os.stat_result | Absent | Unknown:
        return self._once("stat", path, lambda: self._attempt(os.stat, path))

    def is_file(self, path: str) -> bool:
        found = self.stat(path)
        return not isinstance(found, Missing) and stat.S_ISREG(found.st_mode)

    def is_dir(self, path: str) -> bool:
        found = self.stat(path)
        return not isinstance(found, Missing) and stat.S_ISDIR(found.st_mode)

    def exists(self, path: str) -> bool:
        return not isinstance(self.stat(path), Missing)

    def can(self, path: str, mode: int) -> bool:
        """Whether this user has the access that os.R_OK, W_OK and X_OK name."""
        return known(self._attempt(lambda real: os.access(real, mode), path), False)

    def readlink(self, path: str) -> str | None:
        """The target of a symbolic link, or None for anything else."""
        return known(
            self._once("link", path, lambda: self._attempt(os.readlink, path, False)), None
        )

    def is_dangling(self, path: str) -> bool:
        return self.readlink(path) is not None and isinstance(self.stat(path), Absent)

    def is_looping(self, path: str) -> bool:
        """Whether the path is a loop of links, or has more links than the kernel follows."""

        def loops(path: str) -> bool:
            try:
                os.stat(self.locate(path))
            except OSError as error:
                return error.errno == errno.ELOOP
            return False

        return known(self._attempt(loops, path, locate=False), False)

    def realpath(self, path: str) -> str:
        """The path with its links resolved, as far as they lead."""
        folder, name = os.path.split(path)
        if os.name != "nt" and path[:1] == "/" and len(path) < _USUAL_PATH:
            with suppress(OSError):  # a loop of links
                # Most paths share their folders, and each step of a path costs a file call.
                if folder not in self._real_folders:
                    self._real_folders[folder] = _resolved(folder, self.readlink)
                return _resolved(name, self.readlink, self._real_folders[folder])
        resolve: Callable[[str], str] = self._inside if self._root else os.path.realpath
        return known(self._attempt(resolve, path, locate=False), path)

    def statvfs(self, path: str) -> "os.statvfs_result | Absent | Unknown":
        return self._attempt(os.statvfs, path)

    def listdir(self, path: str) -> list[str] | Absent | Unknown:
        names = self._once("list", path, lambda: self._attempt(_sorted_names, path))
        return list(names) if isinstance(names, list) else names

    def sizes(self, path: str, wanted: Container[str]) -> dict[str, int | None] | Absent | Unknown:
        """A folder's entries, with the sizes of the wanted ones. A broken link is left out."""

        def scan(real: str) -> dict[str, int | None]:
            found: dict[str, int | None] = {}
            with os.scandir(real) as entries:
                for entry in entries:
                    if entry.is_symlink():  # it must not lead out of the root
                        if not isinstance(link := self.stat(f"{path}/{entry.name}"), Missing):
                            found[entry.name] = link.st_size if entry.name in wanted else None
                    else:
                        found[entry.name] = entry.stat().st_size if entry.name in wanted else None
            return found

        return self._attempt(scan, path)

    def names(self, path: str) -> list[str]:
        """A folder's entries; none if it cannot be listed."""
        return known(self.listdir(path), None) or []

    def glob(self, folder: str, pattern: str) -> list[str]:
        """Paths under `folder`, taken literally, that match a pattern like "*/lib/*.so"."""
        found = [folder]
        for part in pattern.split("/"):
            if _WILDCARD.search(part):
                found = [
                    os.path.join(parent, name)
                    for parent in found
                    for name in fnmatch.filter(self.names(parent), part)
                ]
            else:
                paths = (os.path.join(parent, part) for parent in found)
                found = [each for each in paths if self._is_entry(each)]
        return found

    def open(self, path: str) -> BinaryIO | Absent | Unknown:
        """Open a regular file. A FIFO or a device, which could block, is Unknown."""
        size = self._size_of_regular(path)
        return size if isinstance(size, Missing) else self._attempt(_open, path)

    def read_bytes(self, path: str, limit: int = MAX_TEXT) -> bytes | Absent | Unknown:
        raw = self.read_head(path, limit + 1)
        if isinstance(raw, bytes) and len(raw) > limit:
            return Unknown(f"{path} is larger than {limit} bytes")
        return raw

    def read_head(self, path: str, count: int) -> bytes | Absent | Unknown:
        if isinstance(size := self._size_of_regular(path), Missing):
            return size
        whole = size or 1 << 16  # in /proc it is 0

        def read(real: str) -> bytes:
            pieces, left = [], count
            descriptor = os.open(real, _READ_FLAGS)
            try:
                while left and (piece := os.read(descriptor, min(left, max(whole, 1 << 12)))):
                    pieces.append(piece)
                    left -= len(piece)
            finally:
                os.close(descriptor)
            return b"".join(pieces)

        return self._attempt(read, path)

    def read_text(self, path: str, limit: int = MAX_TEXT) -> str | Absent | Unknown:
        raw = self.read_bytes(path, limit)
        if isinstance(raw, Missing):
            return raw
        return raw.removeprefix(BOM_UTF8).decode(errors="surrogateescape")

    def text(self, path: str) -> str:
        """A small file's stripped text; empty if it cannot be read."""
        return known(self.read_text(path), "").strip()

    def which(self, name: str, env: Mapping[str, str]) -> str | Absent:
        """The program that a shell would run. Its links are not resolved."""
        folders = [""] if os.path.isabs(name) else env.get("PATH", os.defpath).split(os.pathsep)
        endings = (".exe", ".cmd", ".bat", "") if os.name == "nt" else ("",)
        for folder in folders:
            for ending in endings:
                path = os.path.join(folder.strip('"'), name + ending)
                # A relative entry would run a program from an untrusted working folder.
                if os.path.isabs(path) and self.is_file(path) and self.can(path, os.X_OK):
                    return path
        return Absent(f"{name} is not on PATH")

    def locate(self, path: str, follow: bool = True) -> str:
        """The path on this machine for a path under the root."""
        if not self._root:
            return path
        if follow:
            return self._root + self._inside(path)
        folder, name = os.path.split(path)
        return os.path.join(self._root + self._inside(folder), name)

    def _size_of_regular(self, path: str) -> int | Absent | Unknown:
        """It is asked before a file is opened, as opening a device can have effects."""
        found = self.stat(path)
        if isinstance(found, Missing):
            return found
        regular = stat.S_ISREG(found.st_mode)
        return found.st_size if regular else Unknown(f"cannot read {path}: not a regular file")

    def _is_entry(self, path: str) -> bool:
        found = self._once("lstat", path, lambda: self._attempt(os.lstat, path, follow=False))
        return not isinstance(found, Missing)

    def _once(self, question: str, path: str, ask: Callable[[], _T]) -> _T:
        if self._remembered is None or path.startswith(_CHANGING):
            return ask()
        if (question, path) not in self._remembered:
            if len(self._remembered) > _MAX_ANSWERS:
                return ask()
            self._remembered[question, path] = ask()
        answer: _T = self._remembered[question, path]
        return answer

    def _attempt(
        self, action: Callable[[str], _T], path: str, follow: bool = True, locate: bool = True
    ) -> _T | Absent | Unknown:
        try:
            return action(self.locate(path, follow) if locate and self._root else path)
        except ValueError:  # a NUL in the name
            return Absent(f"{path} does not exist")
        except OSError as error:
            if error.errno in _NOT_THERE or getattr(error, "winerror", None) == 123:
                return Absent(f"{path} does not exist")
            return Unknown(f"cannot read {path}: {error.strerror}")

    def _inside(self, path: str, visit: Callable[[str], None] = lambda _: None) -> str:
        """Resolve links as if the root were "/". `visit` is called before each step."""

        def readlink(step: str) -> str | None:
            visit(step)
            return os.readlink(self._root + step) if os.path.islink(self._root + step) else None

        return _resolved(path, readlink)


def _resolved(path: str, readlink: Callable[[str], str | None], start: str = "/") -> str:
    """Walk a path from a folder that has no links. Raises OSError at a loop."""
    done, pending, links = start.rstrip("/"), path.split("/")[::-1], 0
    while pending:
        part = pending.pop()
        if part in ("", ".", ".."):
            done = done.rpartition("/")[0] if part == ".." else done
        elif (target := readlink(f"{done}/{part}")) is None:
            done = f"{done}/{part}"
        elif (links := links + 1) > _MAX_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        else:
            done = "" if target.startswith("/") else done
            pending += target.split("/")[::-1]
    return done or "/"


class _Stream(io.RawIOBase):
    """As FileIO, without its call of fstat, which a run would make some 400 times."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def fileno(self) -> int:
        return self._descriptor

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return os.lseek(self._descriptor, offset, whence)

    def readinto(self, buffer: Any) -> int:
        return os.readv(self._descriptor, [buffer])

    def close(self) -> None:
        if not self.closed:
            super().close()
            os.close(self._descriptor)


def _sorted_names(real: str) -> list[str]:
    return sorted(os.listdir(real))


def _open(real: str) -> BinaryIO:
    descriptor = os.open(real, _READ_FLAGS)
    raw: Any = _Stream(descriptor) if hasattr(os, "readv") else io.FileIO(descriptor)
    return io.BufferedReader(raw, _PAGE)
