"""Runs the readers over a log, and the checks over the events that they find."""

import pkgutil
import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import filterfalse, islice, starmap
from typing import Any

from envdoctor.engine.evaluate import run_checks
from envdoctor.engine.registry import Registry, describe
from envdoctor.facts.log import LogLine, LogSystem
from envdoctor.logs import events
from envdoctor.logs.events.outcomes import Outcomes
from envdoctor.logs.events.reader import Reader
from envdoctor.logs.events.system import system_of
from envdoctor.logs.search import Log
from envdoctor.logs.whole import WholeLog
from envdoctor.model.diagnosis import Skipped
from envdoctor.model.fact import Fact
from envdoctor.model.finding import Finding
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.target import Target
from envdoctor.plugin import for_log

_MAX_FOR_AN_ID = 10  # findings; more would name no new cause
_MAX_WAITING = 30_000  # lines that events may hold before they are judged
_EVENT_LINES = 100  # about the most that one event holds
_EVENT_SIZE = 4  # lines that take as much memory as an event does
_BATCH = 100  # lines; one event is enough, and a reader returns none before it has read all
_MAX_LEARNED = 200  # new lines that are remembered from one passage
# Pids, steps and addresses. A version or an exit status keeps its digits, as a rule may read them.
_ADDRESSES = re.compile(r"0x[0-9a-f]+")
_COUNTERS = re.compile(r"\d(?<![\w.]\d)\d{3,7}(?![\w.])")


@cache
def readers() -> list[Reader]:
    names = (each.name for each in pkgutil.iter_modules(events.__path__))
    modules = (import_module(f"{events.__name__}.{name}") for name in names)
    return [module.READER for module in modules if hasattr(module, "READER")]


def _shapes(lines: list[str]) -> Iterator[int]:
    distinct = dict.fromkeys(_ADDRESSES.sub("", "\n".join(lines)).split("\n"))
    return (hash(_COUNTERS.sub("", line)) for line in distinct)


class EventJudge:
    """Takes a log's passages in order. Only the findings are kept, so memory stays bounded."""

    def __init__(self, whole: WholeLog, registry: Registry) -> None:
        self._whole, self._registry = whole, registry
        self._checks = [check for check in registry.checks if check.role.when is for_log]
        self._findings: dict[str, dict[str, Finding]] = {}
        self._seen: set[int] = set()
        self._waiting: list[dict[Reader, tuple[Any, ...]]] = []  # the events of each passage
        self._held = 0
        self._outcomes = Outcomes(whole, (each for one in readers() for each in one.outcomes))
        self._index = -1  # of the passage
        self.crashed: list[Skipped] = []
        self.failure: tuple[LogLine, str] | None = None  # the first, and what its reader says of it

    def findings(self) -> list[Finding]:
        self._judge_waiting()
        return [finding for group in self._findings.values() for finding in group.values()]

    def read(self, log: Log) -> None:
        self._index += 1
        wanted = {each: places for each in readers() if (places := self._lines_for(each, log))}
        if not wanted or self._is_repeat(log):
            return
        found, read = {}, 0
        for reader, with_phrases in wanted.items():
            lines = list(starmap(LogLine, log.as_written(with_phrases, margins=True)))
            found[reader] = self._own_events(reader, log, lines)
            read = max(read, len(lines))
        if not any(found.values()):
            return
        self._note_failure(found)
        # The log's system is cheapest to tell at the end, when its words have all been listed.
        self._waiting.append(found)
        count = sum(map(len, found.values()))
        self._held += min(read, _EVENT_LINES * count) + _EVENT_SIZE * count
        if self._held > _MAX_WAITING:
            self._judge_waiting()

    def _judge_waiting(self) -> None:
        while self._waiting:
            found = self._waiting.pop(0)
            # A rule may ask that there is no event of another kind.
            facts = [each.fact(found.get(each, ())) for each in readers()]
            self._judge(system_of(self._whole), facts)

    def _is_repeat(self, log: Log) -> bool:
        """Whether earlier passages had every line, as when all ranks print one failure."""
        if not log.passage.after:  # a failure that was caught before may end the run here
            return False
        if all(map(self._seen.__contains__, _shapes(log.bare))):
            return True
        # The events in a margin are left to the next passage, so its lines are still new there.
        own = _shapes(log.bare[log.own_lines.start + 1 : log.own_lines.stop - 1])
        self._seen.update(islice(filterfalse(self._seen.__contains__, own), _MAX_LEARNED))
        return False

    def _lines_for(self, reader: Reader, log: Log) -> int:
        """The lines with the reader's phrases, unless it is clear that they hold no event."""
        found = log.with_phrases(reader.phrases)
        others = set(reader.phrases).difference(reader.one_line)
        if not found or log is self._whole.only or log.with_phrases(others):
            return found
        # A phrase is mostly no event, and its line is much quicker to read than its margins.
        lines = starmap(LogLine, log.as_written(found, margins=False))
        batches = iter(lambda: list(islice(lines, _BATCH)), [])
        return found if any(any(self._events(reader, each)) for each in batches) else 0

    def _own_events(self, reader: Reader, log: Log, lines: list[LogLine]) -> tuple[Any, ...]:
        own = range(log.numbers[log.own_lines[0]], log.numbers[log.own_lines[-1]] + 1)
        found = tuple(each for each in self._events(reader, lines) if each.line.number in own)
        if not (found and reader.outcomes) or log is self._whole.only:
            return found
        # A build may get past an error, and say so megabytes later.
        numbers = {each.line.number for each in found}
        again = self._events(reader, self._with_outcomes(reader, log, lines))
        return tuple(each for each in again if each.line.number in numbers)

    def _with_outcomes(self, reader: Reader, log: Log, lines: list[LogLine]) -> list[LogLine]:
        outcomes = self._outcomes.from_on(log, self._index, reader.outcomes)
        others = outcomes.keys() - {line.number for line in lines}
        added = (LogLine(number, outcomes[number]) for number in others)
        return sorted([*lines, *added], key=lambda line: line.number)

    def _events(self, reader: Reader, lines: list[LogLine]) -> Iterator[Any]:
        try:
            yield from reader.read(lines)
        except Exception as error:  # one reader's fault must not cost the others' findings
            reason = f"{reader.read.__module__} failed: {describe(error)}"
            self.crashed.append(Skipped("explain.reader", reason, crashed=True))

    def _note_failure(self, found: dict[Reader, tuple[Any, ...]]) -> None:
        failures = (
            (event.line, words)
            for reader, group in found.items()
            for event in group
            if (words := reader.describe(event))
        )
        self.failure = self.failure or min(failures, key=lambda e: e[0].number, default=None)

    def _judge(self, system: LogSystem, facts: list[Fact]) -> None:
        target = Target(pasted=True, log=True, platform=system.platform or "linux")
        verdicts = run_checks(self._registry, Snapshot.of(target, system, *facts), self._checks)
        self.crashed += [each for each in verdicts.skipped if each.crashed]
        for finding in verdicts.findings:
            group = self._findings.setdefault(finding.id, {})
            earlier = group.get(finding.subject)
            if earlier and earlier.severity.weight < finding.severity.weight:
                group[finding.subject] = finding
            elif not earlier and len(group) < _MAX_FOR_AN_ID:
                group[finding.subject] = finding
