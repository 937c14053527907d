"""Opens the files, folders and pipes that `explain` is given."""

import gzip
import io
import os
import re
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import IO, NamedTuple, cast

from envdoctor.logs.forms.block import Source
from envdoctor.logs.text import CHUNK, decoded, is_binary
from envdoctor.model.errors import InputError

MAX_TEXT = 4 << 30  # characters in one .gz, or in all the logs of one folder
MAX_FILES = 50_000  # in one folder, logs or not
_PIPE_IN_MEMORY = 1 << 20
_GZIP = b"\x1f\x8b"
_NAMED = 3
# Source code and data hold error messages too, so in a folder only these names are read.
_LOG_NAME = (
    r"(?i)(?:(?!.*file$|licen[sc]e$|readme$)[^.]+|error\.json|.*log[^.]*\.json|(?:worker)?log\..*"
    r"|(?!CMakeLists|requirements|vocab|merges).*"
    r"\.(?:\w*log|(?:std)?(?:out|err)(?:put|or)?|txt|jsonl|ndjson|ipynb|[oe]\d+|INFO|ERROR|FATAL))"
    r"(?:[-.][\d.-]+)?(?:\.gz)?"
)
_NO_LOGS_INSIDE = r"\..*|(?:site|dist)-packages|node_modules|__pycache__"

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


class Logs(NamedTuple):
    sources: list[Source]
    passed_over: list[str]  # the paths in folders that are no logs, or could not be read

    def not_read(self) -> str:
        names, more = ", ".join(self.passed_over[:_NAMED]), len(self.passed_over) - _NAMED
        names += f" and {more} more" * (more > 0)
        return names and f"{names} (binary, unreadable or not named like a log)"


class _Total:
    size = 0

    def add(self, size: int, name: str) -> None:
        self.size += size
        if self.size > MAX_TEXT:
            raise InputError(
                f"{name} takes the text past {MAX_TEXT >> 30} GiB, the most for a .gz or a folder."
                " Unpack the log that matters, and name it alone."
            )


class _Text:
    """A file's text in chunks. Each reading opens it anew, so any number of files can be read."""

    def __init__(self, name: str, opener: Opener, total: _Total | None = None) -> None:
        """`total` is shared by the logs of a folder."""
        self._name, self._opener, self._total = name, opener, total
        self._size = 0  # as far as it has been read

    def __iter__(self) -> Iterator[str]:
        size = 0
        with self._opened() as stream:
            if isinstance(stream, gzip.GzipFile):
                self._total = self._total or _Total()
            for chunk in decoded(stream, self._name):
                size += len(chunk)
                if self._total and size > self._size:
                    self._total.add(size - self._size, self._name)
                    self._size = size
                yield chunk

    def is_binary(self) -> bool:
        with self._opened() as stream:
            return is_binary(stream)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        try:
            with self._opener() as stream:
                start = stream.tell()
                packed = stream.read(2) == _GZIP
                stream.seek(start)
                yield gzip.GzipFile(fileobj=stream) if packed else stream  # type: ignore[misc]
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            hint = "To read what is left of it, pipe it from zcat."
            raise InputError(f"{self._name} is a damaged gzip file: {error}. {hint}") from None
        except OSError as error:
            raise InputError(f"{self._name} cannot be read: {error.strerror}.") from None


@contextmanager
def opened(paths: Sequence[str]) -> Iterator[Logs]:
    """The logs at these paths; "-" is standard input. Raises InputError for one that is unfit."""
    logs = Logs([], [])
    with ExitStack() as stack:
        for path in dict.fromkeys(paths):
            if path != "-" and os.path.isdir(path):
                _add_folder(path, logs)
                continue
            name = "Standard input" if path == "-" else _shown(path)
            try:
                logs.sources.append(Source(name, _Text(name, _opener(path, name, stack))))
            except OSError as error:
                raise InputError(f"{name} cannot be read: {error.strerror}.") from None
        yield logs


def _opener(path: str, name: str, stack: ExitStack) -> Opener:
    if path != "-" and os.path.isfile(path):
        return partial(_open, path)
    if path == "-" and sys.stdin is None:
        raise InputError("Standard input is closed.")
    stream = open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-")
    stack.enter_context(stream)
    if stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
        return partial(_view, stream, stream.tell())
    # A log is read more than once, and a pipe cannot be.
    copy = stack.enter_context(tempfile.SpooledTemporaryFile(_PIPE_IN_MEMORY))
    copy.write(start := stream.read(CHUNK))
    copy.seek(0)
    if not start.startswith(_GZIP):
        decoded(copy, name)  # refuses an endless binary, such as /dev/zero, at once
    copy.seek(0, os.SEEK_END)
    try:
        shutil.copyfileobj(stream, copy)
        copy.flush()
    except OSError as error:
        hint = "Name the log's file, or set TMPDIR to a folder with room."
        raise InputError(f"{name} cannot be copied: {error.strerror}. {hint}") from None
    return partial(_view, copy, 0)


def _open(path: str) -> IO[bytes]:
    return open(path, "rb")


def _view(stream: IO[bytes], start: int) -> IO[bytes]:
    return cast(IO[bytes], _View(stream, start))


class _View(io.RawIOBase):
    """A stream from some place on, with a position of its own."""

    def __init__(self, stream: IO[bytes], start: int) -> None:
        self._stream, self._start, self._at = stream, start, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (self._at if whence == os.SEEK_CUR else 0)
        return self._at

    def read(self, size: int = -1) -> bytes:
        self._stream.seek(self._start + self._at)
        data = self._stream.read(size)
        self._at += len(data)
        return data


def _add_folder(folder: str, logs: Logs) -> None:
    before, total, seen = len(logs.sources), _Total(), set()
    for path in _files_in(folder, logs.passed_over):
        name, real = _shown(os.path.normpath(path)), os.path.realpath(path)
        text = _Text(name, partial(_open, path), total)
        fit = re.fullmatch(_LOG_NAME, os.path.basename(path)) and os.path.isfile(path)
        if not fit or not os.access(path, os.R_OK) or text.is_binary():
            logs.passed_over.append(name)
        elif real not in seen:  # as with a link named latest.log
            seen.add(real)
            logs.sources.append(Source(name, text))
    if len(logs.sources) == before:
        raise InputError(f"{_shown(folder)} holds no log. To read a file of any name, name it.")


def _files_in(folder: str, passed_over: list[str]) -> Iterator[str]:
    count = 0
    walk = os.walk(folder, onerror=lambda error: passed_over.append(_shown(error.filename)))
    for parent, folders, files in walk:
        count += len(folders) + len(files)
        if count > MAX_FILES:
            raise InputError(f"{_shown(folder)} has more than {MAX_FILES:,} files. Name the logs.")
        skipped = {each for each in folders if re.fullmatch(_NO_LOGS_INSIDE, each)}
        skipped |= {each for each in folders if os.path.islink(os.path.join(parent, each))}
        passed_over += (_shown(os.path.normpath(os.path.join(parent, e))) for e in sorted(skipped))
        folders[:] = sorted(set(folders) - skipped, key=_by_number)
        yield from (os.path.join(parent, each) for each in sorted(files, key=_by_number))


def _by_number(name: str) -> str:
    """So that rank 10 comes after rank 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _shown(path: str) -> str:
    return "".join(each if each.isprintable() else "?" for each in path)
