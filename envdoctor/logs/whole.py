"""Searches a log of any size, one passage at a time, so that its size changes no answer."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from envdoctor.host.fork import on_one_core, on_two_cores
from envdoctor.logs.search import LineFilter, Log, Quote, Values, keep_all, values_of
from envdoctor.logs.text import Passage, passages, without_codes
from envdoctor.logs.words import Letters, lower_bytes

_FEW_SEARCHES = 3
_QUICK_SEARCH = 200_000  # bytes

T = TypeVar("T")


class Found(NamedTuple):
    values: Values
    quote: Quote | None  # None for a match of no text


class _Survey(NamedTuple):
    """What one passage shows of the patterns that no earlier one may match."""

    order: int
    ruled_out: set[str]
    found: dict[str, Found]  # where no later match is wanted


class WholeLog:
    """All the passages of a text, which is read again for each search."""

    def __init__(
        self,
        chunks: Iterable[str],
        keep: LineFilter = keep_all,
        patterns: Iterable[str] = (),
        may_fork: bool = False,
    ) -> None:
        """`patterns` are those that may be searched for, which one reading answers together."""
        self._chunks, self._keep, self._patterns = chunks, keep, set(patterns)
        self._may_fork, self._process = may_fork, os.getpid()
        self._ruled_out: list[set[str]] = []  # for each passage that has been read
        self._all_read, self._searches = False, 0
        self._found: dict[str, list[Found]] = {}
        first = next(passages(chunks))
        self.only = None if first.after else Log(first, keep)
        self.last = self.only  # of a long log, once it has been read

    def __iter__(self) -> Iterator[Log]:
        return iter([self.only]) if self.only else (Log(e, self._keep) for e in self._passages())

    def _passages(self) -> Iterator[Passage]:
        if os.getpid() != self._process:
            raise RuntimeError("a fork has no open files")  # so its parent does this work
        return passages(self._chunks)

    def read(self, work: Callable[[Log], T], use: Callable[[T], None]) -> None:
        """Use the result for each passage, in order. `work` may run in a fork."""
        if self.only:
            use(work(self.only))
            return

        def work_and_survey(passage: Passage) -> tuple[T, _Survey]:
            log = Log(passage, self._keep)
            return work(log), self._survey(log)

        def use_both(both: tuple[T, _Survey]) -> None:
            result, (order, ruled_out, found) = both
            if order == len(self._ruled_out):  # `work` may have started another reading
                self._found |= {each: [found[each]] for each in self._unmet.intersection(found)}
                self._ruled_out.append(self._unmet & ruled_out)
            use(result)

        in_turn = on_two_cores if self._may_fork else on_one_core
        in_turn(work_and_survey, use_both, map(self._note, self._passages()))
        self._all_read = True

    def _note(self, passage: Passage) -> Passage:
        if not passage.after:
            self.last = Log(passage, self._keep)
        return passage

    @property
    def _unmet(self) -> set[str]:
        return self._ruled_out[-1] if self._ruled_out else self._patterns

    def _survey(self, log: Log) -> _Survey:
        survey = _Survey(log.passage.order, set(), {})
        for pattern in self._unmet if log.passage.order >= len(self._ruled_out) else ():
            lines = log.words.may_match(pattern) and log.by_word.with_match(pattern)
            if lines and log.by_word.size_of(lines) > _QUICK_SEARCH:
                continue  # left until it is asked for
            if not lines or not (match := next(log.own_matches(pattern, lines), None)):
                survey.ruled_out.add(pattern)
            elif not match.groupdict():
                survey.found[pattern] = _found(log, match)
        return survey

    def that_may_match(self, pattern: str) -> Iterator[Log]:
        """The passages in which the pattern has not been ruled out."""
        if self.only:
            yield self.only
            return
        self._searches += 1
        if self._searches > _FEW_SEARCHES and not self._all_read:
            self.read(lambda _: None, lambda _: None)  # one reading answers for all the patterns
        known = [pattern not in each for each in self._ruled_out if pattern in self._patterns]
        if known and self._all_read and not any(known):
            return
        for index, passage in enumerate(self._passages()):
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
