"""Searches a log of any size, one passage at a time, so that its size changes no answer."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envdoctor.logs.search import LineFilter, Log, Quote, Values, keep_all, values_of
from envdoctor.logs.text import Passage, passages, without_codes
from envdoctor.logs.words import Letters, lower_bytes

_FEW_SEARCHES = 3
_QUICK_SEARCH = 200_000  # bytes


class Found(NamedTuple):
    values: Values
    quote: Quote | None  # None for a match of no text


class WholeLog:
    """All the passages of a text, which is read again for each search."""

    def __init__(
        self, chunks: Iterable[str], keep: LineFilter = keep_all, patterns: Iterable[str] = ()
    ) -> None:
        """`patterns` are those that may be searched for, which one reading answers together."""
        self._chunks, self._keep, self._patterns = chunks, keep, set(patterns)
        self._ruled_out: list[set[str]] = []  # for each passage that has been read
        self._all_read, self._searches = False, 0
        self._found: dict[str, list[Found]] = {}
        first = next(passages(chunks))
        self.only = None if first.after else Log(first, keep)

    def __iter__(self) -> Iterator[Log]:
        if self.only:
            yield self.only
            return
        for index, passage in enumerate(passages(self._chunks)):
            log = Log(passage, self._keep)
            yield log
            if index == len(self._ruled_out):
                unmet = self._ruled_out[-1] if index else self._patterns
                self._ruled_out.append({each for each in unmet if not self._meets(log, each)})
        self._all_read = True

    def _meets(self, log: Log, pattern: str) -> bool:
        """False only if the passage has no match. One that is costly to tell is left for later."""
        if not log.words.may_match(pattern):
            return False
        if not (lines := log.by_word.with_match(pattern)):
            return False
        if log.by_word.size_of(lines) > _QUICK_SEARCH:
            return True
        match = next(log.own_matches(pattern), None)
        if match and not match.groupdict():  # so no later match is wanted
            self._found[pattern] = [_found(log, match)]
        return bool(match)

    def that_may_match(self, pattern: str) -> Iterator[Log]:
        """The passages in which the pattern has not been ruled out."""
        if self.only:
            yield self.only
            return
        self._searches += 1
        if self._searches > _FEW_SEARCHES and not self._all_read:
            deque(self, maxlen=0)  # one reading answers for all the patterns
        known = [pattern not in each for each in self._ruled_out if pattern in self._patterns]
        if known and self._all_read and not any(known):
            return
        for index, passage in enumerate(passages(self._chunks)):
            if known[index] if index < len(known) else _may_match(passage, pattern):
                yield Log(passage, self._keep)

    def anywhere(self, pattern: str) -> list[Found]:
        """The first match, and each later one that captures other values."""
        if pattern not in self._found:
            self._found[pattern] = list(self._distinct(pattern))
        return self._found[pattern]

    def known(self, pattern: str) -> bool | None:
        """Whether the pattern matches anywhere; None if that would take a search."""
        return bool(self._found[pattern]) if pattern in self._found else None

    def _distinct(self, pattern: str) -> Iterator[Found]:
        seen = set()
        for log in self.that_may_match(pattern):
            for match in log.own_matches(pattern):
                if (key := tuple(match.groupdict().values())) not in seen:
                    seen.add(key)
                    yield _found(log, match)
                if not key:
                    return


def _found(log: Log, match: re.Match[str]) -> Found:
    return Found(values_of(match), log.quote(match.span()) if match[0] else None)


def _may_match(passage: Passage, pattern: str) -> bool:
    return Letters(lower_bytes(without_codes(passage.text))).may_match(pattern)
