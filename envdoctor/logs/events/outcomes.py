"""Finds the lines that tell how a run went on after an error, however far from it they are."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from envdoctor.logs.search import Log
from envdoctor.logs.whole import WholeLog

_ENDS = 10  # lines that are kept of each kind, from the start of a passage and from its end
_NEAREST = 30  # passages that are shown after an error; the last ones of the log are shown too

_Lines = dict[str, list[tuple[int, str]]]  # by the pattern that they match


class Outcomes:
    def __init__(self, whole: WholeLog, patterns: Iterable[str]) -> None:
        self._whole, self._patterns = whole, set(patterns)
        self._following: dict[int, _Lines] = {}  # by the index of the passage

    def from_on(self, log: Log, index: int, patterns: Iterable[str]) -> dict[int, str]:
        """By their numbers: those of this passage, which has that index, and of all later ones."""
        if log.passage.after and not self._following:
            later = islice(enumerate(self._whole), index + 1, None)
            self._following = {at: _of(each, self._patterns) for at, each in later}
        passages = [
            _of(log, patterns),
            *(lines for at, lines in self._following.items() if at > index),
        ]
        found: dict[int, str] = {}
        for pattern in patterns:
            groups = [lines[pattern] for lines in passages if lines[pattern]]
            found.update(chain(*groups[:_NEAREST], *groups[-_NEAREST:]))
        return found


def _of(log: Log, patterns: Iterable[str]) -> _Lines:
    return {each: list(_matching(log, each)) for each in patterns}


def _matching(log: Log, pattern: str) -> Iterator[tuple[int, str]]:
    if log.words.may_match(pattern):
        lines = list(log.as_written(log.by_word.with_match(pattern), margins=False))
        search = re.compile(pattern).search
        first = list(islice((each for each in lines if search(each[1].strip())), _ENDS))
        yield from first
        if len(first) == _ENDS:
            yield from islice((each for each in reversed(lines) if search(each[1].strip())), _ENDS)
