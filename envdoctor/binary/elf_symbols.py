"""An ELF file's dynamic symbols and their versions. Definitions are found by hash, not listed."""

import os
import struct
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import BinaryIO, NamedTuple

from envdoctor.binary.elf import AARCH64, DT_STRSZ, DT_STRTAB, X86_64, Elf
from envdoctor.binary.elf_hash import DT_GNU_HASH, DT_HASH, candidates
from envdoctor.binary.reading import Malformed, read_at

DT_PLTRELSZ, DT_SYMTAB, DT_RELA, DT_RELASZ, DT_JMPREL = 2, 6, 7, 8, 23
DT_VERSYM, DT_RELACOUNT = 0x6FFFFFF0, 0x6FFFFFF9
DT_VERDEF, DT_VERNEED = 0x6FFFFFFC, 0x6FFFFFFE
_COPY_RELOCATION = {X86_64: 5, AARCH64: 1024}
_WEAK, _DATA = 2, (1, 6)  # a binding; the types OBJECT and TLS
_UNVERSIONED = {0, 1}  # version indices
_MAX_VERSIONS = 4096
_MAX_IMPORTS = 1 << 17
_PAGE, _MAX_PREFIX = 1 << 12, 1 << 7
_SMALL_TABLE = 1 << 18


class VersionNeed(NamedTuple):
    file: str
    name: str
    weak: bool


class Import(NamedTuple):
    name: str
    need: VersionNeed | None
    is_data: bool


class Definition(NamedTuple):
    address: int
    size: int
    version_index: int


def version_needs(elf: Elf, stream: BinaryIO) -> dict[int, VersionNeed]:
    """By the index that symbols refer to them with."""
    table = _VersionTable(elf, stream, DT_VERNEED)
    rows = [
        (index & 0x7FFF, file, name, bool(flags & 2))
        for at, (file, first, _) in table.linked(0, "4xIII")
        for _, (flags, index, name, _) in table.linked(at + first, "4xHHII")
    ]
    names = elf.strings(stream, {at for _, file, name, _ in rows for at in (file, name)})
    return {index: VersionNeed(names[file], names[name], weak) for index, file, name, weak in rows}


def version_definitions(elf: Elf, stream: BinaryIO) -> dict[int, str]:
    table, word = _VersionTable(elf, stream, DT_VERDEF), elf.layout("I")
    places = {
        index: table.record(at + first, word)[0]
        for at, (index, first, _) in table.linked(0, "4xH6xII")
    }
    names = elf.strings(stream, places.values())
    return {index: names[at] for index, at in places.items()}


class _VersionTable:
    """Nearly always, all its records lie in its first page."""

    def __init__(self, elf: Elf, stream: BinaryIO, tag: int) -> None:
        self._elf, self._stream, self._start = elf, stream, elf.table(tag)
        self._budget = _MAX_VERSIONS
        size = 0 if self._start is None else min(_PAGE, elf.size - self._start)
        self._page = read_at(stream, self._start or 0, size)

    def record(self, at: int, layout: struct.Struct) -> tuple[int, ...]:
        if at + layout.size <= len(self._page):
            return layout.unpack_from(self._page, at)
        return layout.unpack(read_at(self._stream, (self._start or 0) + at, layout.size))

    def linked(self, at: int, fields: str) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Records whose last field is the distance to the next."""
        layout, more = self._elf.layout(fields), self._start is not None
        while more:
            self._budget -= 1
            if self._budget < 0:
                raise Malformed("its version table has no end")
            record = self.record(at, layout)
            yield at, record
            at, more = at + record[-1], record[-1] != 0


def imports(
    elf: Elf,
    stream: BinaryIO,
    needs: Mapping[int, VersionNeed] | None = None,
    trusted_files: Container[str] = (),
    trusted_prefixes: tuple[bytes, ...] = (),
) -> list[Import]:
    """The symbols that the file cannot do without. `needs` saves reading its versions again.

    To save time, it leaves out the versioned ones from `trusted_files`, and the unversioned ones
    that start with one of `trusted_prefixes`.
    """
    needs = version_needs(elf, stream) if needs is None else needs
    table, layout = elf.table(DT_SYMTAB), _symbol_layout(elf)
    if table is None:
        return []
    count = min(_unhashed_count(elf, stream), _MAX_IMPORTS)
    raw = read_at(stream, table, count * layout.size)
    versions = _version_indices(elf, stream, 0, count)
    trusted = {index for index, need in needs.items() if need.file in trusted_files}
    # torch has ten thousand, so the few that matter are picked before any is looked at closely.
    chosen = _having(versions, set(versions) - trusted - _UNVERSIONED)
    plain = _having(versions, _UNVERSIONED)
    if trusted_prefixes:
        plain = _named_otherwise(elf, stream, trusted_prefixes, plain, _name_places(elf, raw))
    picked = [
        (layout.unpack_from(raw, index * layout.size), versions[index], False)
        for index in sorted(chosen + plain)
    ]
    for index, copied in _relocated(elf, stream).items():
        if copied or index >= count:
            (version,) = _version_indices(elf, stream, index, 1)
            symbol = layout.unpack(read_at(stream, table + index * layout.size, layout.size))
            picked += [(symbol, version, copied)] if copied or version not in trusted else []
    wanted = []
    for symbol, version, copied in picked:
        at, info, section, _, _ = _fields(elf, symbol)
        if at and info >> 4 != _WEAK and (copied or not section):
            wanted.append((at, needs.get(version & 0x7FFF), info & 0xF in _DATA))
    names = elf.strings(stream, [at for at, _, _ in wanted])
    return [Import(names[at], need, is_data) for at, need, is_data in wanted]


def _having(versions: tuple[int, ...], wanted: set[int]) -> list[int]:
    return [index for index, version in enumerate(versions) if version in wanted] if wanted else []


def _name_places(elf: Elf, symbols: bytes) -> list[int]:
    """The first word of each symbol."""
    words = memoryview(symbols).cast("I")[:: _symbol_layout(elf).size // 4]
    return list(struct.unpack(f"{elf.header.order}{len(words)}I", words.tobytes()))


def _named_otherwise(
    elf: Elf, stream: BinaryIO, prefixes: tuple[bytes, ...], symbols: list[int], places: list[int]
) -> list[int]:
    """Of a string table of many megabytes, only the pages that hold their names are read."""
    table, found, start, end, page = elf.table(DT_STRTAB) or 0, [], 0, 0, b""
    for index in sorted(symbols, key=places.__getitem__):
        if (at := places[index]) >= end:
            stream.seek(table + at)
            start, end, page = at, at + _PAGE - _MAX_PREFIX, stream.read(_PAGE)
        if not page.startswith(prefixes, at - start):
            found.append(index)
    return found


def definitions(elf: Elf, stream: BinaryIO, names: Iterable[str]) -> dict[str, list[Definition]]:
    """Those of the names that the file exports."""
    table, strings, versions = (elf.table(tag) for tag in (DT_SYMTAB, DT_STRTAB, DT_VERSYM))
    layout, half = _symbol_layout(elf), elf.layout("H")
    found: dict[str, list[Definition]] = {}
    if table is None or strings is None:
        return found
    for name, index in candidates(elf, stream, names):
        raw = read_at(stream, table + index * layout.size, layout.size)
        at, _, section, address, size = _fields(elf, layout.unpack(raw))
        wanted = os.fsencode(name) + b"\0"
        stream.seek(strings + at)
        if section and stream.read(len(wanted)) == wanted:
            (version,) = half.unpack(read_at(stream, versions + 2 * index, 2)) if versions else (1,)
            found.setdefault(name, []).append(Definition(address, size, version & 0x7FFF))
    return found


def mentioned(elf: Elf, stream: BinaryIO) -> set[str]:
    """The names that it exports or imports, if they are few. Far quicker than a look-up."""
    if elf.tags.get(DT_STRSZ, 0) > _SMALL_TABLE:
        return set()
    return set(os.fsdecode(string_table(elf, stream)).split("\0"))


def string_table(elf: Elf, stream: BinaryIO) -> bytes:
    table = elf.table(DT_STRTAB)
    return b"" if table is None else read_at(stream, table, elf.tags.get(DT_STRSZ, 0))


def _symbol_layout(elf: Elf) -> struct.Struct:
    return elf.layout("IBxHQQ" if elf.header.bits == 64 else "IIIBxH")


def _fields(elf: Elf, symbol: tuple[int, ...]) -> tuple[int, ...]:
    """Name, info, section, address and size."""
    return symbol if elf.header.bits == 64 else (symbol[0], *symbol[3:], *symbol[1:3])


def _version_indices(elf: Elf, stream: BinaryIO, first: int, count: int) -> tuple[int, ...]:
    table = elf.table(DT_VERSYM)
    if table is None:
        return (1,) * count
    return elf.layout(f"{count}H").unpack(read_at(stream, table + 2 * first, 2 * count))


def _unhashed_count(elf: Elf, stream: BinaryIO) -> int:
    """How many leading symbols may be undefined: GNU's hash table puts those first."""
    if (table := elf.table(DT_GNU_HASH)) is not None:
        first_hashed = elf.words(stream, table, 2)[1]
        if first_hashed > 1:
            return first_hashed
        # With nothing to hash, the linker writes 1 here whatever the table holds.
        return elf.sections(stream).get(".dynsym", (0, 0))[1] // _symbol_layout(elf).size
    table = elf.table(DT_HASH)
    return 0 if table is None else elf.words(stream, table, 2)[1]


def _relocated(elf: Elf, stream: BinaryIO) -> dict[int, bool]:
    """The symbols that a program's relocations name, and whether each is a copied variable.

    Those, and the functions whose address it takes, are hashed as if the program defined them.
    """
    found: dict[int, bool] = {}
    if not elf.is_program or elf.header.bits != 64:
        return found
    layout, copy = elf.layout("8xQ8x"), _COPY_RELOCATION.get(elf.header.machine)
    tables = (DT_JMPREL, DT_PLTRELSZ, 0), (DT_RELA, DT_RELASZ, elf.tags.get(DT_RELACOUNT, 0))
    for tag, size, relative in tables:
        if (table := elf.table(tag)) is not None:
            count = min(max(elf.tags.get(size, 0) // layout.size - relative, 0), _MAX_IMPORTS)
            raw = read_at(stream, table + relative * layout.size, count * layout.size)
            for (info,) in layout.iter_unpack(raw):
                found[info >> 32] = found.get(info >> 32) or info & 0xFFFFFFFF == copy
    return found
