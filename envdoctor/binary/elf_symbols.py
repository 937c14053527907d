"""An ELF file's dynamic symbols and their versions."""

import os
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from operator import itemgetter
from typing import BinaryIO, NamedTuple, TypeVar

from envdoctor.binary.elf import AARCH64, DT_STRSZ, DT_STRTAB, X86_64, Elf
from envdoctor.binary.elf_hash import DT_GNU_HASH, DT_HASH, read_hash_table, within_limit
from envdoctor.binary.reading import Malformed, OverLimit, check_span, read_at

DT_PLTRELSZ, DT_SYMTAB, DT_RELA, DT_RELASZ, DT_JMPREL = 2, 6, 7, 8, 23
DT_VERSYM, DT_RELACOUNT = 0x6FFFFFF0, 0x6FFFFFF9
DT_VERDEF, DT_VERNEED = 0x6FFFFFFC, 0x6FFFFFFE
_COPY_RELOCATION = {X86_64: 5, AARCH64: 1024}
_WEAK, _DATA = 2, (1, 6)  # a binding; the types OBJECT and TLS
_MAX_VERSIONS = 1 << 16  # records; the format has room for half as many versions
_MAX_SHARING = 64  # names share text, but must not make gigabytes of a small file
_ONE_LOOK_UP = 64 << 10  # costs about as much as reading this many bytes of names
_INDEX = 0x7FFF  # a version index without its "hidden" bit
_T = TypeVar("_T")


class VersionNeed(NamedTuple):
    file: str
    name: str
    weak: bool


class Import(NamedTuple):
    name: str
    need: VersionNeed | None
    is_data: bool


def version_needs(elf: Elf, stream: BinaryIO) -> dict[int, VersionNeed]:
    """The symbol versions that the file asks for, by version index."""
    if (table := elf.table(DT_VERNEED)) is None:
        return {}
    rows = (
        (index & _INDEX, file, name, bool(flags & 2))
        for at, (file, first, _) in _linked_records(elf, stream, table, "4xIII")
        for _, (flags, index, name, _) in _linked_records(elf, stream, at + first, "4xHHII")
    )
    return {
        index: VersionNeed(elf.string(stream, file), elf.string(stream, name), weak)
        for index, file, name, weak in _within_version_limit(rows)
    }


def version_definitions(elf: Elf, stream: BinaryIO) -> dict[int, str]:
    """The symbol versions that the file defines, by version index."""
    if (table := elf.table(DT_VERDEF)) is None:
        return {}
    records = _within_version_limit(_linked_records(elf, stream, table, "4xH6xII"))
    return {
        index: elf.string(stream, elf.words(stream, at + first, 1)[0])
        for at, (index, first, _) in records
    }


def _linked_records(
    elf: Elf, stream: BinaryIO, at: int, fields: str
) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Yield the offset and fields of each record. The last field is the distance to the next."""
    layout = elf.layout(fields)
    while True:
        record = layout.unpack(read_at(stream, at, layout.size))
        yield at, record
        if not record[-1]:
            return
        at += record[-1]


def _within_version_limit(records: Iterator[_T]) -> list[_T]:
    found = list(islice(records, _MAX_VERSIONS + 1))
    if len(found) > _MAX_VERSIONS:
        raise Malformed("its version table has no end")
    return found


def imports(elf: Elf, stream: BinaryIO) -> list[Import]:
    """The undefined symbols that are not weak."""
    needs, rows = version_needs(elf, stream), _import_rows(elf, stream)
    names = _names(string_table(elf, stream), (start for start, _, _ in rows))
    return [
        Import(os.fsdecode(name), needs.get(version & _INDEX), info & 0xF in _DATA)
        for name, (_, version, info) in zip(names, rows, strict=True)
    ]


def imported_names(elf: Elf, stream: BinaryIO) -> dict[int, set[bytes]]:
    """The names of those symbols, by version index. Not decoding them is far faster."""
    rows, found = _import_rows(elf, stream), defaultdict(set)
    names = _names(string_table(elf, stream), (start for start, _, _ in rows))
    for name, (_, version, _) in zip(names, rows, strict=True):
        found[version & _INDEX].add(name)
    return dict(found)


class Exports:
    """The symbols that a file defines. They are looked up by hash, as ld.so does.

    Their tables take megabytes and most look-ups find nothing, so they are read only when needed:
    from `reopen()`, or else from `stream`.
    """

    def __init__(
        self,
        elf: Elf,
        stream: BinaryIO,
        reopen: Callable[[], AbstractContextManager[BinaryIO]] | None = None,
    ) -> None:
        self._elf, self._open = elf, reopen or (lambda: nullcontext(stream))
        self._hashes = read_hash_table(elf, stream) if DT_SYMTAB in elf.tags else None
        self._indices = self._hashes.indices if self._hashes else range(0)
        self._whole: tuple[_SymbolTable, bytes] | None = None
        for tag, width in (DT_SYMTAB, _symbol_layout(elf).size), (DT_VERSYM, 2):
            if self._indices and (table := elf.table(tag)) is not None:
                check_span(table + width * self._indices[0], width * len(self._indices), elf.size)
        check_span(*_string_span(elf), elf.size)

    def find(self, names: Iterable[bytes]) -> Iterator[tuple[bytes, int, int]]:
        """Yield the name, version index and address of each definition of these names."""
        candidates = list(self._hashes.candidates(names)) if self._hashes else []
        if self._whole or len(candidates) * _ONE_LOOK_UP > _string_span(self._elf)[1]:
            symbols, strings = self._tables()
            for name, at in candidates:
                start, _, section, address = symbols[at]
                if section and strings.startswith(name + b"\0", start):
                    yield name, symbols.versions[at] & _INDEX, address
        elif candidates:
            with self._open() as stream:
                yield from self._find_each(stream, candidates)

    def names(self) -> list[bytes]:
        """The names of all the definitions, sorted."""
        symbols, strings = self._tables()
        return sorted(_names(strings, (start for start, _, section, _ in symbols if section)))

    def _tables(self) -> "tuple[_SymbolTable, bytes]":
        if not self._whole:
            with self._open() as stream:
                symbols = _SymbolTable(self._elf, stream, self._indices)
                self._whole = symbols, string_table(self._elf, stream)
        return self._whole

    def _find_each(
        self, stream: BinaryIO, candidates: list[tuple[bytes, int]]
    ) -> Iterator[tuple[bytes, int, int]]:
        strings, size = _string_span(self._elf)
        for name, at in candidates:
            symbol = _SymbolTable(self._elf, stream, self._indices[at : at + 1])
            start, _, section, address = symbol[0]
            if section and start + len(name) < size:
                if read_at(stream, strings + start, len(name) + 1) == name + b"\0":
                    yield name, symbol.versions[0] & _INDEX, address


class _SymbolTable:
    """A part of the symbol table. A symbol is its name offset, st_info, section and address."""

    def __init__(self, elf: Elf, stream: BinaryIO, indices: range) -> None:
        wide, first, count = elf.header.bits == 64, indices.start, within_limit(len(indices))
        self._layout = _symbol_layout(elf)
        self._in_order: Callable[[tuple[int, ...]], tuple[int, ...]]
        self._in_order = itemgetter(0, 1, 2, 3) if wide else itemgetter(0, 2, 3, 1)
        self._raw, self.versions = b"", (1,) * count
        if count and (table := elf.table(DT_SYMTAB)) is not None:
            self._raw = read_at(
                stream, table + first * self._layout.size, count * self._layout.size
            )
        if count and (table := elf.table(DT_VERSYM)) is not None:
            raw = read_at(stream, table + 2 * first, 2 * count)
            self.versions = elf.layout(f"{count}H").unpack(raw)

    def __getitem__(self, at: int) -> tuple[int, ...]:
        return self._in_order(self._layout.unpack_from(self._raw, at * self._layout.size))

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        return map(self._in_order, self._layout.iter_unpack(self._raw))


def _symbol_layout(elf: Elf) -> struct.Struct:
    return elf.layout("IBxHQ8x" if elf.header.bits == 64 else "II4xBxH")


def string_table(elf: Elf, stream: BinaryIO) -> bytes:
    return read_at(stream, *_string_span(elf))


def _string_span(elf: Elf) -> tuple[int, int]:
    table = elf.table(DT_STRTAB)
    return (0, 0) if table is None else (table, elf.tags.get(DT_STRSZ, 0))


def _names(strings: bytes, starts: Iterable[int]) -> Iterator[bytes]:
    """Yield the names that start at these offsets of the string table."""
    room = _MAX_SHARING * len(strings)
    for start in starts:
        if (end := strings.find(0, start)) < 0:
            raise Malformed("a name has no end")
        if (room := room - end + start) < 0:
            raise OverLimit("its symbols' names overlap too much")
        yield strings[start:end]


def _import_rows(elf: Elf, stream: BinaryIO) -> list[tuple[int, int, int]]:
    """Each import's name offset, version index and st_info."""

    def among(indices: range, copied: bool) -> list[tuple[int, int, int]]:
        symbols = _SymbolTable(elf, stream, indices)
        return [
            (start, version, info)
            for (start, info, section, _), version in zip(symbols, symbols.versions, strict=True)
            if start and info >> 4 != _WEAK and (copied or not section)
        ]

    if DT_SYMTAB not in elf.tags:
        return []
    count = _unhashed_count(elf, stream)
    rows = among(range(count), copied=False)
    for index, copied in _relocated(elf, stream).items():
        rows += among(range(index, index + 1), copied) if copied or index >= count else ()
    return rows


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
            count = within_limit(max(elf.tags.get(size, 0) // layout.size - relative, 0))
            raw = read_at(stream, table + relative * layout.size, count * layout.size)
            for (info,) in layout.iter_unpack(raw):
                found[info >> 32] = found.get(info >> 32) or info & 0xFFFFFFFF == copy
    return found
