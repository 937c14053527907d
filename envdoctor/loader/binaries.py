"""An ELF file on a host, read at most once in a run."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import BinaryIO, TypeVar

from envdoctor.binary import elf_symbols
from envdoctor.binary.elf import DT_STRSZ, Elf, Header, Section, read_header
from envdoctor.binary.elf_symbols import Exports, Import, VersionNeed
from envdoctor.binary.reading import Malformed, OverLimit, read_at
from envdoctor.host import Host
from envdoctor.model.fact import Absent, Missing, Unknown

_PIECE, _OVERLAP = 1 << 16, 256
_T = TypeVar("_T")


class Binary:
    """An ELF file, whose tables are read when first needed.

    `damage` says why it cannot be loaded, and `unread` why we could not read all of it. `elf` is
    None if either is known from its headers.
    """

    def __init__(self, host: Host, real: str, stream: BinaryIO) -> None:
        self._host, self.real = host, real
        self.header: Header | None = None
        self.elf: Elf | None = None
        self.damage: str | None = None
        self.unread: str | None = None
        try:
            self.header = read_header(stream)
            self.elf = Elf(stream, self.header)
        except (OverLimit, OSError) as error:
            self.unread = str(error)
        except Malformed as error:
            self.damage = str(error)

    def read(self, reader: Callable[[Elf, BinaryIO], _T], default: _T) -> _T:
        """Apply a reader to the open file. On an error, record it and return `default`."""
        if self.elf is None:
            return default
        with self._noting_errors(), self._open() as stream:
            return reader(self.elf, stream)
        return default

    @cached_property
    def sections(self) -> dict[str, Section]:
        return self.read(Elf.sections, {})

    @cached_property
    def imports(self) -> list[Import]:
        return self.read(elf_symbols.imports, [])

    @cached_property
    def version_needs(self) -> dict[int, VersionNeed]:
        return self.read(elf_symbols.version_needs, {})

    @cached_property
    def versions(self) -> dict[int, str]:
        return self.read(elf_symbols.version_definitions, {})

    @cached_property
    def imported_names(self) -> dict[int, set[bytes]]:
        return self.read(elf_symbols.imported_names, {})

    @cached_property
    def _exports(self) -> Exports | None:
        return self.read(partial(Exports, reopen=self._open), None)

    @cached_property
    def sorted_exports(self) -> list[bytes]:
        with self._noting_errors():
            return self._exports.names() if self._exports else []
        return []

    def exports(self, names: Iterable[str]) -> list[str]:
        """Those of the names that the file defines, in the same order."""
        found = self._find(map(os.fsencode, names))
        return list(dict.fromkeys(os.fsdecode(name) for name, _, _ in found))

    def defined_among(self, names: set[bytes], version: str | None) -> set[bytes]:
        """The names that would satisfy an import with this symbol version, or with none."""
        return {
            name
            for name, index, _ in self._find(names)
            if version is None or index <= 1 or self.versions.get(index, version) == version
        }

    @property
    def string_bytes(self) -> int:
        """The size of the dynamic string table."""
        return self.elf.tags.get(DT_STRSZ, 0) if self.elf else 0

    def bytes_at(self, symbol: str, count: int) -> bytes:
        """The start of an exported function or variable; empty if it is not in the file."""
        addresses = [address for _, _, address in self._find([symbol.encode()])]

        def read(elf: Elf, stream: BinaryIO) -> bytes:
            try:
                return read_at(stream, elf.offset_of(addresses[0]), count)
            except Malformed:  # a variable that starts as zero takes no room in the file
                return b""

        return self.read(read, b"") if addresses else b""

    def pieces(self, section: str, limit: int = 64 << 20) -> Iterator[bytes]:
        """The first `limit` bytes of a section, in overlapping pieces, for searching."""
        offset, size = self.sections.get(section, (0, 0))
        if not size or isinstance(stream := self._host.open(self.real), Missing):
            return
        with stream:
            for start in range(0, min(size, limit), _PIECE):
                stream.seek(offset + start)
                yield stream.read(min(_PIECE + _OVERLAP, size - start))

    def holds(self, text: bytes, section: str = ".rodata") -> bool:
        return any(text in piece for piece in self.pieces(section, sys.maxsize))

    def _open(self) -> BinaryIO:
        if isinstance(stream := self._host.open(self.real), Missing):
            raise OSError(stream.reason)
        return stream

    def _find(self, names: Iterable[bytes]) -> list[tuple[bytes, int, int]]:
        with self._noting_errors():
            return list(self._exports.find(names)) if self._exports else []
        return []

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        """Record a reader's error in `damage` or `unread`, and carry on."""
        try:
            yield
        except (OverLimit, OSError) as error:
            self.unread = str(error)
        except Malformed as error:
            self.damage = f"it is damaged: {error}"


def binary_at(host: Host, path: str) -> Binary | Absent | Unknown:
    """The Binary for a path. All links to one file give the same object."""

    def read() -> Binary | Absent | Unknown:
        stream = host.open(path)
        if isinstance(stream, Missing):
            return stream
        with stream:
            return Binary(host, host.realpath(path), stream)

    def by_identity() -> Binary | Absent | Unknown:
        found = host.stat(path)
        if isinstance(found, Missing):
            return found
        return host.memo(("binary", found.st_dev, found.st_ino), read)

    return host.memo(("binary", path), by_identity)
