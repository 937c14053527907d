"""Decodes a log, cuts it into passages, and removes colour codes and line prefixes."""

import re
from collections.abc import Iterable, Iterator
from itertools import count
from typing import IO, AnyStr, NamedTuple

from envdoctor.model.errors import InputError

CHUNK = 1 << 15  # larger ones, at four bytes a character, fragment the heap
PASSAGE = 3 << 18  # the most characters that are judged at a time
MARGIN = 1 << 16  # and those on each side that are read with them: more than any rule looks at
_MAX_LINES = 8000

# Colour and cursor codes, also as they look once a paste has mangled the escape character.
# One regex for each start, as a regex that starts with a literal is many times quicker.
_ESCAPES = {
    "\x1b": r"(?:\[[0-?]{0,40}[ -/]?[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|[()][0-9A-Z])",
    "^": r"\[\[[0-9;]{0,20}[mK]",
    "\\": r"(?:x1b|033|u001b)\[[0-9;]{0,20}[mK]",
    **dict.fromkeys("\ufffd\u241b", r"\[[0-9;]{0,20}[mK]"),
}
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\ufeff]")
_ASCII_CONTROLS = bytes(byte for byte in range(128) if _CONTROLS.match(chr(byte)))
_NOT_IN_TEXT = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f]")
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
DATE = rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}(?:Z| ?[+-]\d\d:?\d\d| UTC)?"
_PREFIXES = (
    r" {0,3}>(?!>> )",  # Markdown quoting
    rf"\[(?:{DATE}|{_CLOCK})\]:?",
    rf"{DATE}(?: std(?:out|err) [FP](?= |$)"  # a container's log file under Kubernetes
    r"| [\w.-]{1,64} (?:kernel|[\w.-]{1,32}\[\d+\]):"  # journalctl -o short-iso
    r"|:|(?<!Z) [|-](?= )|)",  # after a Z, a bar is a table's: docker and CI add none
    rf"{_CLOCK}(?= |$)",
    rf"[^\W\d]{{3,5}}\.? [ \d]\d {_CLOCK} \S{{1,64}} [\w.-]{{1,32}}(?:\[\d+\])?:",  # syslog
    rf"\[(?: *\+?\d+\.\d{{6}}|\w{{3}} \w{{3}} [ \d]\d {_CLOCK} \d{{4}})\]",  # dmesg
    r"\[rank ?\d+\]:?",
    r"\[(?:pod/[\w./-]{1,320}|host [\w.-]{1,100})\]",  # kubectl --prefix, and host_prefix()
    r" {0,4}\d{1,5}:(?= |$)",  # srun --label
    r"\((?:[\w.:-]{1,60} )?pid=\d+(?:, ip=[\d.]+)?\)",  # Ray, vLLM
    rf"(?:DEBUG|INFO|WARNING|ERROR) \d\d-\d\d {_CLOCK} \[?[\w./]{{1,80}}:\d+\]",  # vLLM
    r"[a-z][\w.-]{0,60}[-_]\d{1,3} +\|(?= |$)",  # docker compose
    r"#\d{1,4} \d+\.\d{1,3}(?= |$)",  # BuildKit
)
# mpirun, torchrun, MSBuild and GitHub Actions put no space after theirs.
_TIGHT_PREFIXES = (
    r"\[(?:\d+,)?\d+\]<std(?:out|err)>:|\[default\d+\]:|\d{1,3}>"
    r"|##\[(?:error|group|endgroup|command|section)\]"
)
_PREFIX = re.compile(rf"(?m)\n(?:{_TIGHT_PREFIXES}|(?:{'|'.join(_PREFIXES)}) ?){{1,8}}")


class Line(NamedTuple):
    number: int  # in the input; the states of a progress bar share one
    text: str


class Passage(NamedTuple):
    """A part of a log, with the text around it. Each part is `own` in one passage."""

    order: int  # 0 for the first
    number: int  # of the line that `before` starts in
    before: str
    own: str
    after: str

    @property
    def text(self) -> str:
        return self.before + self.own + self.after


class Decoded:
    """A seekable stream's text in chunks. Several readers may go through it at once."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._start = stream, stream.tell()

    def __iter__(self) -> Iterator[str]:
        import webencodings

        chunks: Iterator[str] = webencodings.iter_decode(self._bytes(), "utf-8")[0]
        return chunks

    def _bytes(self) -> Iterator[bytes]:
        at = self._start
        while True:
            self._stream.seek(at)
            if not (raw := self._stream.read(CHUNK)):
                return
            at += len(raw)
            yield raw


def is_binary(stream: IO[bytes]) -> bool:
    at = stream.tell()
    first = next(iter(Decoded(stream)), "")
    stream.seek(at)
    start = first.replace("\0", "")[:8192]
    return bool(first) and (not start or len(_NOT_IN_TEXT.findall(start)) > 2 + len(start) // 50)


def decoded(stream: IO[bytes], name: str) -> Decoded:
    """Raises InputError if the stream is not text."""
    if is_binary(stream):
        raise InputError(f"{name} is binary, not a log. If it is an archive, unpack it first.")
    return Decoded(stream)


def passages(chunks: Iterable[str]) -> Iterator[Passage]:
    """The whole text, in order. A short text is one passage."""
    orders = count()
    number, before, rest, lines = 1, "", "", 0
    for piece in (e[at : at + MARGIN] for e in chunks for at in range(0, len(e), MARGIN)):
        rest += piece
        lines += piece.count("\n") or piece.count("\r")
        # Memory grows with the lines, and other characters than ASCII take up to four bytes.
        size = PASSAGE if rest.isascii() else max(PASSAGE // 2, MARGIN)
        while len(rest) > size + MARGIN or (lines > _MAX_LINES and len(rest) > 3 * MARGIN):
            end = _line_start(rest, min(size, len(rest) - MARGIN))
            own, rest, lines = rest[:end], rest[end:], 0
            yield Passage(next(orders), number, before, own, rest[: _line_start(rest, MARGIN)])
            kept = _line_start(own, end - MARGIN) if end > MARGIN else 0
            number += before.count("\n") + own.count("\n", 0, kept)
            before = own[kept:]
    yield Passage(next(orders), number, before, rest, "")


def _line_start(text: str, at: int) -> int:
    """The start of the line that `at` lies in; in a very long line, `at` itself."""
    starts = (text.rfind(end, max(at - MARGIN // 4, 0), at) + 1 for end in "\n\r")
    return next(filter(None, starts), at)


def without_codes(text: str) -> str:
    for start, rest in _ESCAPES.items():
        if start in text:
            text = re.sub(re.escape(start) + rest, "", text)
    if not text.isascii() or len(text.encode().translate(None, _ASCII_CONTROLS)) < len(text):
        text = _CONTROLS.sub("", text).replace("\xa0", " ")
    return text


def cleaned(text: str, first: int = 1) -> list[Line]:
    """Lines without codes and prefixes. `first` is the number of the first."""
    text = without_codes(text)
    lines = enumerate(text.removesuffix("\n").split("\n"), first)
    numbers = (number for number, line in lines for _ in line.strip("\r").split("\r"))
    return list(map(Line, numbers, without_prefixes(text)))


def without_prefixes(text: str) -> list[str]:
    """The lines of a text that has no codes. Each state of a progress bar is a line."""
    text = text.removesuffix("\n")
    if "\r" in text:
        text = "\n".join(line.strip("\r") for line in text.split("\n")).replace("\r", "\n")
    return list(map(str.rstrip, _PREFIX.sub("\n", "\n" + text).split("\n")[1:]))


def holds(text: AnyStr, phrase: AnyStr) -> bool:
    """`phrase in text`. A search for one character is many times quicker, and often settles it."""
    return all(map(text.__contains__, phrase)) and phrase in text


def blanked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Only the line ends are left of these spans, which are in order."""
    pieces: list[str] = []
    done = 0
    for start, end in spans:
        pieces += text[done:start], "\n" * text.count("\n", start, end)
        done = end
    return "".join((*pieces, text[done:]))


def split_prefix(line: str) -> tuple[str, str]:
    """The prefixes of one line that has no codes, and the rest of it."""
    found = _PREFIX.match("\n" + line)
    end = found.end() - 1 if found else 0
    return line[:end], line[end:]


def prefixes_before(text: str, phrases: Iterable[str]) -> set[str]:
    """The distinct prefixes of the lines that have one of the phrases."""
    lines = text.split("\n")
    present = filter(text.__contains__, phrases)
    starts = {line.partition(each)[0] for each in present for line in lines if each in line}
    return {split_prefix(start)[0] for start in starts}


def host_prefix(name: str) -> str:
    """A prefix that names a machine, and cannot be mistaken for a part of the message."""
    return f"[host {name}] "
