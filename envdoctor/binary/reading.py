"""Bounded reads from files whose offsets and sizes cannot be trusted."""

from typing import BinaryIO

MAX_READ = 256 << 20
_MAX_OFFSET = 1 << 62


class Malformed(ValueError):
    """A binary file contradicts its own format."""


class OverLimit(Malformed):
    """A table is larger than we read. The file itself may be valid."""


def read_at(stream: BinaryIO, offset: int, size: int) -> bytes:
    """Exactly `size` bytes from `offset`."""
    if not (0 <= offset <= _MAX_OFFSET and 0 <= size <= MAX_READ):
        check_span(offset, size, stream.seek(0, 2))
    try:
        stream.seek(offset)
    except OSError as error:  # A file system refuses offsets past its largest file.
        raise Malformed(f"offset {offset} is out of range") from error
    content = stream.read(size)
    if len(content) != size:
        raise Malformed(f"the file ends before byte {offset + size}")
    return content


def check_span(offset: int, size: int, file_size: int) -> None:
    """Raise what `read_at` would, without reading."""
    if size > MAX_READ and 0 <= offset <= file_size - size:
        raise OverLimit(f"it has a table of more than {MAX_READ} bytes")
    if not (0 <= offset <= _MAX_OFFSET and 0 <= size <= MAX_READ):
        raise Malformed(f"{size} bytes at offset {offset} are out of range")
    if size and offset + size > file_size:
        raise Malformed(f"the file ends before byte {offset + size}")
