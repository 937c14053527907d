"""Runs the readers over a log, and the checks over the events that they find."""

import pickle
import pkgutil
import re
import zlib
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import filterfalse, islice, starmap
from typing import Any, NamedTuple

from envdoctor.engine.evaluate import run_checks
from envdoctor.engine.registry import Registry, describe
from envdoctor.facts.log import LogLine
from envdoctor.logs import events
from envdoctor.logs.events.outcomes import Outcomes
from envdoctor.logs.events.reader import Reader
from envdoctor.logs.events.system import system_of
from envdoctor.logs.search import Log
from envdoctor.logs.whole import WholeLog
from envdoctor.model.diagnosis import Skipped
from envdoctor.model.finding import Finding
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.target import Target
from envdoctor.plugin import for_log

_MAX_FOR_AN_ID = 10  # findings; more would name no new cause
_MAX_WAITING = 8 << 20  # bytes of compressed events that are held before they are judged
_BATCH = 100  # lines; one event is enough, and a reader returns none before it has read all
_SHAPES = 250  # lines whose shapes are worked out together; mostly the first few are enough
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
    for at in range(0, len(lines), _SHAPES):
        part = dict.fromkeys(_ADDRESSES.sub("", "\n".join(lines[at : at + _SHAPES])).split("\n"))
        yield from (hash(_COUNTERS.sub("", line)) for line in part)


class Events(NamedTuple):
    """What one passage adds."""

    packed: bytes = b""  # a fact for each reader
    failure: tuple[LogLine, str] | None = None
    shapes: tuple[int, ...] = ()  # of some new lines
    crashed: tuple[Skipped, ...] = ()


class EventJudge:
    """Takes a log's passages in order. Only the findings are kept, so memory stays bounded."""

    def __init__(self, whole: WholeLog, registry: Registry) -> None:
        self._whole, self._registry = whole, registry
        self._checks = [check for check in registry.checks if check.role.when is for_log]
        self._findings: dict[str, dict[str, Finding]] = {}
        self._seen: set[int] = set()
        self._waiting: list[bytes] = []
        self._outcomes = Outcomes(whole, (each for one in readers() for each in one.outcomes))
        self.crashed: dict[Skipped, None] = {}
        self.failure: tuple[LogLine, str] | None = None  # the first, and what its reader says of it

    def findings(self) -> list[Finding]:
        self._judge_waiting()
        return [finding for group in self._findings.values() for finding in group.values()]

    def add(self, events: Events) -> None:
        self.failure = self.failure or events.failure
        self._seen.update(events.shapes)
        self.crashed |= dict.fromkeys(events.crashed)
        # The log's system is cheapest to tell at the end, when its words have all been listed.
        if events.packed:
            self._waiting.append(events.packed)
            if sum(map(len, self._waiting)) > _MAX_WAITING:
                self._judge_waiting()

    def read(self, log: Log) -> Events:
        wanted = {each: places for each in readers() if (places := self._lines_for(each, log))}
        if not wanted or self._is_repeat(log):
            return Events(crashed=tuple(self.crashed))
        found: dict[Reader, tuple[Any, ...]] = dict.fromkeys(readers(), ())
        for reader, with_phrases in wanted.items():
            lines = list(starmap(LogLine, log.as_written(with_phrases, margins=True)))
            found[reader] = self._own_events(reader, log, lines)
        # A rule may ask that there is no event of another kind.
        facts = [reader.fact(events) for reader, events in found.items()]
        packed = zlib.compress(pickle.dumps(facts), 1) if any(found.values()) else b""
        return Events(packed, _first_failure(found), self._new_shapes(log), tuple(self.crashed))

    def _judge_waiting(self) -> None:
        while self._waiting:
            system = system_of(self._whole)
            target = Target(pasted=True, log=True, platform=system.platform or "linux")
            facts = pickle.loads(zlib.decompress(self._waiting.pop(0)))
            verdicts = run_checks(self._registry, Snapshot.of(target, system, *facts), self._checks)
            self.crashed |= dict.fromkeys(each for each in verdicts.skipped if each.crashed)
            for finding in verdicts.findings:
                self._keep(finding)

    def _keep(self, finding: Finding) -> None:
        group = self._findings.setdefault(finding.id, {})
        earlier = group.get(finding.subject)
        if earlier and earlier.severity.weight < finding.severity.weight:
            group[finding.subject] = finding
        elif not earlier and len(group) < _MAX_FOR_AN_ID:
            group[finding.subject] = finding

    def _is_repeat(self, log: Log) -> bool:
        """Whether earlier passages had every line, as when all ranks print one failure."""
        # A failure that was caught before may end the run in the last passage.
        return bool(log.passage.after) and all(map(self._seen.__contains__, _shapes(log.bare)))

    def _new_shapes(self, log: Log) -> tuple[int, ...]:
        # The events in a margin are left to the next passage, so its lines are still new there.
        own = _shapes(log.bare[log.own_lines.start + 1 : log.own_lines.stop - 1])
        return tuple(islice(filterfalse(self._seen.__contains__, own), _MAX_LEARNED))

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
        if not (reader.outcomes and any(map(reader.needs_outcomes, found))) or self._whole.only:
            return found
        # A build may get past an error, and say so megabytes later.
        numbers = {each.line.number for each in found}
        again = self._events(reader, self._with_outcomes(reader, log, lines))
        return tuple(each for each in again if each.line.number in numbers)

    def _with_outcomes(self, reader: Reader, log: Log, lines: list[LogLine]) -> list[LogLine]:
        outcomes = self._outcomes.from_on(log, reader.outcomes)
        others = outcomes.keys() - {line.number for line in lines}
        added = (LogLine(number, outcomes[number]) for number in others)
        return sorted([*lines, *added], key=lambda line: line.number)

    def _events(self, reader: Reader, lines: list[LogLine]) -> Iterator[Any]:
        try:
            yield from reader.read(lines)
        except Exception as error:  # one reader's fault must not cost the others' findings
            reason = f"{reader.read.__module__} failed: {describe(error)}"
            self.crashed[Skipped("explain.reader", reason, crashed=True)] = None


def _first_failure(found: dict[Reader, tuple[Any, ...]]) -> tuple[LogLine, str] | None:
    failures = (
        (event.line, words)
        for reader, group in found.items()
        for event in group
        if (words := reader.describe(event))
    )
    return min(failures, key=lambda each: each[0].number, default=None)
