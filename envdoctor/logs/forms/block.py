"""A run of lines from one log, each with its number there."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from envdoctor.logs.forms.sections import before_last_section
from envdoctor.logs.forms.traces import before_last_command

SIZE = 1 << 18  # characters
_LONGEST = 1 << 22
_TAIL = 1 << 14
_LINE = 1000
SIGNS = (
    "Error", "error: ", "Traceback", "Watchdog", "NCCL WARN", "Killed", "on signal", "Root Cause",
    "(core dumped)",
)  # fmt: skip
# An empty prompt. It tells the readers that what follows is not from the same process.
BREAK = "$"


class Source(NamedTuple):
    name: str
    chunks: Iterable[str]  # is read several times


class Block(NamedTuple):
    text: str
    numbers: Sequence[int]  # one for each piece of `text.split("\n")`

    @classmethod
    def of(cls, lines: Iterable[tuple[int, str]]) -> "Block":
        """A line that holds line breaks becomes several, with one number."""
        texts: list[str] = []
        numbers: list[int] = []
        for number, text in lines:
            texts.append(text)
            numbers.append(number)
            if "\n" in text:
                numbers += [number] * text.count("\n")
        return cls("\n".join(texts), numbers)

    def lines(self) -> Iterator[tuple[int, str]]:
        return zip(self.numbers, self.text.split("\n"), strict=True)


def may_show_failure(text: str) -> bool:
    """A quick test that spares the quiet parts of a long log the slower steps."""
    return any(map(text.__contains__, SIGNS))


def lines_with(text: str, phrases: Iterable[str]) -> Iterator[str]:
    """The start of each line that has one of the phrases. The other lines cost almost no time."""
    for phrase in phrases:
        end = 0
        while (at := text.find(phrase, end)) >= 0:
            start, end = text.rfind("\n", 0, at) + 1, text.find("\n", at) + 1 or len(text)
            yield text[start : min(end, start + _LINE)]


def cut(chunks: Iterable[str]) -> Iterator[str]:
    """The text in parts that end at a line's end, and if possible not in a traceback or test."""
    held: list[str] = []
    size, enough = 0, SIZE
    for chunk in chunks:
        for start in range(0, len(chunk), SIZE):
            held.append(chunk[start : start + SIZE])
            size += len(held[-1])
            if size < enough:
                continue
            text = "".join(held)
            end = before_last_section(text, before_last_command(text, text.rfind("\n") + 1))
            tail = text[max(end - _TAIL, 0) :]
            busy = "File " in tail or "Traceback" in tail
            if size < _LONGEST and (busy or not end):
                held, enough = [text], size + SIZE
                continue
            yield text[: end or size]
            held, enough = [text[end or size :]], SIZE
            size = len(held[0])
    if size:
        yield "".join(held)
