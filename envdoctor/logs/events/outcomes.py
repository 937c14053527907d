"""Finds the lines that tell how a run went on after an error, however far from it they are."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from envdoctor.logs.search import Log
from envdoctor.logs.whole import WholeLog

# How a step of a build or an install ends.
SUCCEEDED = (
    r"Build files have been written|^config\.status: creating|^Build targets in project"
    r"|^Successfully (?:built|installed)|Build completed successfully|^\[100%\] Built target"
    r"|^\* DONE \(|^Installed \d+ packages?|^Finished processing dependencies"
)
FAILED = (
    r"\*\*\* |build stopped|Configuring incomplete|CMake Error|configure: error|\bERROR\b|^FAILED"
    r"|^error\b|\w(?:Error|Exception): |^Failed\b|\bfailed with\b|exit (?:code|status):? [1-9]"
    r"|non-zero (?:exit|code)|^× "
)
_ENDS = 10  # lines that are kept of each kind, from the start of a passage and from its end
_NEAREST = 30  # passages that are shown after an error; the last ones of the log are shown too

_Lines = dict[str, list[tuple[int, str]]]  # by the pattern that they match


class Outcomes:
    def __init__(self, whole: WholeLog, patterns: Iterable[str]) -> None:
        self._whole, self._patterns = whole, set(patterns)
        self._all: list[_Lines] = []  # for each passage; empty up to the first with an error

    def from_on(self, log: Log, patterns: Iterable[str]) -> dict[int, str]:
        """By their numbers: those of this passage, and of all later ones."""
        order = log.passage.order

        def if_later(each: Log) -> _Lines:
            return _of(each, self._patterns) if each.passage.order > order else {}

        if log.passage.after and not self._all:
            self._whole.read(if_later, self._all.append)
        passages = [_of(log, patterns), *self._all[order + 1 :]]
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
