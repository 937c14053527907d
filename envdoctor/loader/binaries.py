"""An ELF file on a host, read at most once in a run."""

import io
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any, BinaryIO, TypeVar

from envdoctor.binary import elf_symbols
from envdoctor.binary.elf import Elf, Header, Section, read_header
from envdoctor.binary.elf_hash import GnuTable, small_gnu_table
from envdoctor.binary.elf_symbols import Definition, Import, VersionNeed
from envdoctor.binary.reading import Malformed, read_at
from envdoctor.host import Host
from envdoctor.model.fact import Absent, Missing, Unknown

_PIECE, _OVERLAP = 1 << 16, 256
_T = TypeVar("_T")


class Binary:
    """`elf` is None for a file that cannot be loaded, and `damage` then says why."""

    def __init__(self, host: Host, real: str, stream: BinaryIO) -> None:
        self._host, self.real = host, real
        self.header: Header | None = None
        self.elf: Elf | None = None
        self.damage: str | None = None
        self._hashes: GnuTable | None = None  # spares most look-ups the opening of the file
        self._exports: dict[tuple[str, ...], dict[str, list[Definition]]] = {}
        try:
            self.header = read_header(stream)
            self.elf = Elf(stream, self.header)
            self._hashes = small_gnu_table(self.elf, stream)
        except (Malformed, OSError) as error:
            self.damage = str(error)

    def read(self, reader: Callable[[Elf, BinaryIO], _T], default: _T) -> _T:
        """Apply a reader to the open file. One that meets a damaged table marks the file."""
        if self.elf is None or isinstance(stream := self._host.open(self.real), Missing):
            return default
        with _buffered(stream) as stream:
            try:
                return reader(self.elf, stream)
            except (Malformed, OSError) as error:
                self.damage = f"it is damaged: {error}"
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
    def mentioned(self) -> set[str]:
        return self.read(elf_symbols.mentioned, set())

    def exports(self, names: Iterable[str]) -> dict[str, list[Definition]]:
        """The result is shared: do not change it."""
        likely = tuple(self._hashes.may_hold(names) if self._hashes else names)
        if likely and likely not in self._exports:
            self._exports[likely] = self.read(partial(elf_symbols.definitions, names=likely), {})
        return self._exports.get(likely, {})

    def bytes_at(self, symbol: str, count: int) -> bytes:
        """The start of an exported function or variable; nothing if it has none in the file."""

        def read(elf: Elf, stream: BinaryIO) -> bytes:
            found = elf_symbols.definitions(elf, stream, [symbol]).get(symbol)
            try:
                return read_at(stream, elf.offset_of(found[0].address), count) if found else b""
            except Malformed:  # a variable that starts as zero takes no room in the file
                return b""

        return b"" if self._hashes and not self._hashes.may_hold([symbol]) else self.read(read, b"")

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
        return any(text in piece for piece in self.pieces(section))


def _buffered(stream: Any) -> BinaryIO:
    """Tables are read a few bytes at a time, mostly from one page."""
    return io.BufferedReader(stream, 4096)


def binary_at(host: Host, path: str) -> Binary | Absent | Unknown:
    """The same file gives the same object, whatever link leads to it."""

    def read() -> Binary | Absent | Unknown:
        stream = host.open(path)
        if isinstance(stream, Missing):
            return stream
        with _buffered(stream) as stream:
            return Binary(host, host.realpath(path), stream)

    def by_identity() -> Binary | Absent | Unknown:
        found = host.stat(path)
        if isinstance(found, Missing):
            return found
        return host.memo(("binary", found.st_dev, found.st_ino), read)

    return host.memo(("binary", path), by_identity)
