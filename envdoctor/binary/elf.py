"""ELF headers and the dynamic section, read piece by piece: a CUDA library can be gigabytes."""

import os
import struct
import sys
from collections.abc import Iterator, Sequence
from itertools import takewhile
from operator import itemgetter
from typing import BinaryIO, NamedTuple

from envdoctor.binary.reading import Malformed, OverLimit, read_at

MAGIC = b"\x7fELF"
ET_EXEC, ET_DYN = 2, 3
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_TLS = 1, 2, 3, 4, 7
DT_NEEDED, DT_STRTAB, DT_STRSZ, DT_SONAME = 1, 5, 10, 14
DT_RPATH, DT_BIND_NOW, DT_RUNPATH = 15, 24, 29
DT_FLAGS, DT_FLAGS_1 = 30, 0x6FFFFFFB
DF_BIND_NOW, DF_STATIC_TLS = 0x8, 0x10
DF_1_NOW, DF_1_NODEFLIB, DF_1_PIE = 0x1, 0x800, 0x8000000
X86_64, AARCH64 = 62, 183
MACHINES = {
    3: "i386", 8: "MIPS", 20: "PowerPC", 21: "ppc64", 22: "s390x", 40: "32-bit Arm",
    X86_64: "x86_64", AARCH64: "aarch64", 190: "an NVIDIA GPU", 224: "an AMD GPU", 243: "RISC-V",
}  # fmt: skip
_OWN_ORDER = "<" if sys.byteorder == "little" else ">"
_MAX_STRING = 1 << 20
_MAX_DYNAMIC = 1 << 14  # entries
_MAX_NOTES = 1 << 20


class Segment(NamedTuple):
    type: int
    offset: int
    address: int
    size: int  # in the file
    memory: int
    align: int


class Section(NamedTuple):
    offset: int
    size: int


class Note(NamedTuple):
    owner: str
    type: int
    body: bytes


class Header(NamedTuple):
    """Enough to tell whether a process can load the file at all."""

    bits: int
    order: str  # struct's "<" or ">"
    type: int
    machine: int

    @property
    def architecture(self) -> tuple[int, str, int]:
        return self.bits, self.order, self.machine

    @property
    def machine_name(self) -> str:
        return MACHINES.get(self.machine, f"processor type {self.machine}")


def read_header(stream: BinaryIO) -> Header:
    stream.seek(0)
    raw = stream.read(64)
    if not raw.startswith(MAGIC):
        raise Malformed(_why_not_elf(raw))
    if len(raw) < 52 or raw[4] not in (1, 2) or raw[5] not in (1, 2):
        raise Malformed("its ELF header is cut short or damaged")
    order = "<" if raw[5] == 1 else ">"
    return Header(raw[4] * 32, order, *struct.unpack_from(order + "HH", raw, 16))


class Elf:
    """What ld.so reads before it maps a file. Keeps no descriptor: methods take the stream."""

    def __init__(self, stream: BinaryIO, header: Header | None = None) -> None:
        self.header = header or read_header(stream)
        self.size = stream.seek(0, os.SEEK_END)
        wide = self.header.bits == 64
        layout = self.layout("QQIHHHHHH" if wide else "IIIHHHHHH")
        fields = layout.unpack(read_at(stream, 32 if wide else 28, layout.size))
        table, self._section_table, _, _, _, count, _, self._section_count, self._names = fields
        self.segments = list(self._segments(stream, table, count))
        self._loaded = [(s.address, s.size, s.offset) for s in self.segments if s.type == PT_LOAD]
        end = max((offset + size for _, size, offset in self._loaded), default=0)
        if end > self.size:
            raise Malformed(f"it is truncated: {self.size} bytes of at least {end}")
        entries = self._dynamic(stream)
        self.tags = dict(entries)
        needed = dict.fromkeys(at for tag, at in entries if tag == DT_NEEDED)
        self.needed = [self.string(stream, at) for at in needed]
        self.soname, self.rpath, self.runpath = (
            self.string(stream, self.tags[tag]) if tag in self.tags else None
            for tag in (DT_SONAME, DT_RPATH, DT_RUNPATH)
        )
        named = self.segment(PT_INTERP)
        self.interpreter = _c_string(stream, named.offset) if named and named.size else None

    @property
    def is_program(self) -> bool:
        # libc has an interpreter too, so that it can print its version.
        runnable = bool(self.interpreter and not self.soname)
        return self.header.type == ET_EXEC or self.has_flag_1(DF_1_PIE) or runnable

    @property
    def binds_now(self) -> bool:
        return DT_BIND_NOW in self.tags or self.has_flag(DF_BIND_NOW) or self.has_flag_1(DF_1_NOW)

    def has_flag(self, flag: int) -> bool:
        return bool(self.tags.get(DT_FLAGS, 0) & flag)

    def has_flag_1(self, flag: int) -> bool:
        return bool(self.tags.get(DT_FLAGS_1, 0) & flag)

    def layout(self, fields: str) -> struct.Struct:
        return struct.Struct(self.header.order + fields)

    def segment(self, kind: int) -> Segment | None:
        return next((each for each in self.segments if each.type == kind), None)

    def offset_of(self, address: int) -> int:
        for start, size, offset in self._loaded:
            if 0 <= address - start < size:
                return offset + address - start
        raise Malformed("a table lies outside the file")

    def table(self, tag: int) -> int | None:
        """The offset of what a dynamic entry points to."""
        return self.offset_of(self.tags[tag]) if tag in self.tags else None

    def words(self, stream: BinaryIO, offset: int, count: int) -> Sequence[int]:
        raw = read_at(stream, offset, 4 * count)
        if self.header.order == _OWN_ORDER:  # a hash table is long, and few of its words are used
            return memoryview(raw).cast("I")
        return self.layout(f"{count}I").unpack(raw)

    def string(self, stream: BinaryIO, at: int) -> str:
        """The text at this offset of the dynamic string table."""
        return _c_string(stream, self.offset_of(self.tags.get(DT_STRTAB, -1)) + at)

    def sections(self, stream: BinaryIO) -> dict[str, Section]:
        """The sections by name. ld.so never reads this table, so damage gives an empty result."""
        layout = self.layout("II16xQQ24x" if self.header.bits == 64 else "II8xII16x")
        try:
            raw = read_at(stream, self._section_table, self._section_count * layout.size)
            rows = list(layout.iter_unpack(raw))
            names = read_at(stream, rows[self._names][2], min(rows[self._names][3], 1 << 20))
        except (Malformed, IndexError):
            return {}
        return {
            os.fsdecode(names[name : name + 256].partition(b"\0")[0]): Section(offset, size)
            for name, kind, offset, size in rows
            if kind != 8 and offset + size <= self.size  # SHT_NOBITS takes no room in the file
        }

    def notes(self, stream: BinaryIO, offset: int, size: int, align: int = 4) -> list[Note]:
        """The notes of a section or a segment."""
        if size > _MAX_NOTES:
            raise OverLimit(f"it has more than {_MAX_NOTES} bytes of notes")
        raw, head = read_at(stream, offset, size), self.layout("III")
        notes, at = [], 0
        while at + head.size <= len(raw):
            name_size, body_size, kind = head.unpack_from(raw, at)
            name = at + head.size
            body = _aligned(name + name_size, align)
            owner = raw[name : name + name_size].rstrip(b"\0").decode(errors="replace")
            notes.append(Note(owner, kind, raw[body : body + body_size]))
            at = _aligned(body + body_size, align)
        return notes

    def _segments(self, stream: BinaryIO, table: int, count: int) -> Iterator[Segment]:
        layout = self.layout("I4xQQ8xQQQ" if self.header.bits == 64 else "III4xII4xI")
        if table + count * layout.size > self.size:
            raise Malformed(f"it is truncated: only {self.size} bytes")
        return map(Segment._make, layout.iter_unpack(read_at(stream, table, count * layout.size)))

    def _dynamic(self, stream: BinaryIO) -> list[tuple[int, int]]:
        if not (segment := self.segment(PT_DYNAMIC)):
            return []
        layout = self.layout("QQ" if self.header.bits == 64 else "II")
        size = min(segment.size // layout.size, _MAX_DYNAMIC + 1) * layout.size
        # By address, as ld.so finds it: patchelf moves the section and may leave the offset.
        raw = read_at(stream, self.offset_of(segment.address), size) if size else b""
        entries = list(takewhile(itemgetter(0), layout.iter_unpack(raw)))
        if len(entries) > _MAX_DYNAMIC:
            raise OverLimit(f"it has more than {_MAX_DYNAMIC} dynamic entries")
        return entries


def _aligned(offset: int, align: int) -> int:
    return offset + -offset % (8 if align == 8 else 4)


def _c_string(stream: BinaryIO, offset: int) -> str:
    for size in (256, 1 << 16, _MAX_STRING) if offset < 1 << 48 else ():
        stream.seek(offset)
        text, nul, _ = stream.read(size).partition(b"\0")
        if nul:
            return os.fsdecode(text)
        if len(text) == _MAX_STRING:
            raise OverLimit(f"it has a name of more than {_MAX_STRING} bytes")
    raise Malformed("a name has no end")


def _why_not_elf(start: bytes) -> str:
    kinds = {
        b"version https://git-lfs": "it is a Git LFS pointer, not the file itself",
        b"MZ": "it is a Windows binary",
        b"\xcf\xfa\xed\xfe": "it is a macOS binary",
        b"!<arch>": "it is a static archive",
        b"#!": "it is a script",
    }
    for magic, words in kinds.items():
        if start.startswith(magic):
            return words
    if not start:
        return "it is empty"
    if all(32 <= byte < 127 or byte in b"\t\r\n" for byte in start):
        return "it is text, not an ELF file"
    return "it is not an ELF file"
