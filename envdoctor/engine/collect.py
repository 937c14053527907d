"""Runs probes in threads. One that crashes or hangs loses only its own fact."""

import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from envdoctor.engine.inject import call
from envdoctor.engine.registry import Part, Registry
from envdoctor.host import Host
from envdoctor.host.stalls import POLL_SECONDS
from envdoctor.host.threads import resources_are_tight, start_thread
from envdoctor.model.fact import Absent, Fact, Missing, Unknown
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.target import Target
from envdoctor.model.variables import allowed

Value = Fact | Absent | Unknown
NOT_EXAMINED = "not examined on "  # no probe of this platform gives the fact
_MAX_STALLS = 8  # past this, a probe that meets one more is not started again


def collect(
    registry: Registry, host: Host, target: Target, kinds: Iterable[type[Fact]]
) -> Snapshot:
    """Probe for these facts, which must include those that their probes need."""
    if target.live:
        host.take_time()
    host.look_for_stalls(target.env)
    found = _Collection(registry, host, target).run(list(kinds))
    facts = dict(sorted((kind.fact_key, value) for kind, value in found.items()))
    if host.stalled:
        reason = (
            "did not answer, so nothing there was examined. A program that looks there will hang"
        )
        facts["files"] = Unknown(f"{', '.join(host.stalled)} {reason}", crashed=True)
    return Snapshot(replace(target, env=allowed(target.env)), facts)


class _Collection:
    """Probes that wait for children run side by side. The others take turns, which is faster.

    A thread that ends a probe starts the next ones. The caller's thread only keeps the deadlines.
    """

    def __init__(self, registry: Registry, host: Host, target: Target) -> None:
        self._probes, self._host, self._target = registry.probes, host, target
        self._pending: list[type[Fact]] = []
        self._running: dict[type[Fact], tuple[threading.Thread, float]] = {}
        self._found: dict[type[Fact], Value] = {}
        self._turn: type[Fact] | None = None  # the latest of those that take turns
        self._finished: list[threading.Thread] = []
        self._lock, self._over = threading.Lock(), threading.Event()
        self._one_at_a_time = resources_are_tight()

    def run(self, kinds: list[type[Fact]]) -> dict[type[Fact], Value]:
        for kind in kinds:
            if kind not in self._probes:
                self._found[kind] = Unknown(NOT_EXAMINED + self._target.platform)
        self._pending = self._children_first([kind for kind in kinds if kind in self._probes])
        try:
            while not self._over.is_set():
                with self._lock:
                    self._handle_overdue()
                    self._advance()
                self._over.wait(POLL_SECONDS)
        finally:
            self._over.set()
            for thread in self._finished:
                thread.join(POLL_SECONDS)
        circular = Unknown("its probes need each other", crashed=True)
        return self._found | dict.fromkeys(self._pending, circular)

    def _advance(self) -> None:
        while not self._over.is_set() and (kind := next(self._ready(), None)):
            self._pending.remove(kind)
            self._start(kind)
        if not self._running:
            self._over.set()

    def _ready(self) -> Iterator[type[Fact]]:
        return (kind for kind in self._pending if self._may_start(self._probes[kind]))

    def _children_first(self, kinds: list[type[Fact]]) -> list[type[Fact]]:
        urgent: set[type] = {kind for kind in kinds if self._probes[kind].role.waits}
        for kind in reversed(kinds):
            if kind in urgent:
                urgent.update(self._awaited(self._probes[kind]))
        return sorted(kinds, key=lambda kind: kind not in urgent)

    def _awaited(self, probe: Part) -> list[type]:
        not_needed = () if self._target.paths or self._target.pid else probe.role.for_paths
        return [need.kind for need in probe.needs.values() if need.kind not in not_needed]

    def _may_start(self, probe: Part) -> bool:
        out_of_turn = self._turn in self._running and not probe.role.waits
        if out_of_turn or (self._one_at_a_time and self._running):
            return False
        return all(kind in self._found or kind not in self._probes for kind in self._awaited(probe))

    def _start(self, kind: type[Fact]) -> None:
        waits = self._probes[kind].role.waits
        if not waits:
            self._turn = kind
        if thread := start_thread(lambda: self._finish(kind, self._probe(kind))):
            # One more deadline than its children get, so that the probe itself reports their hang.
            self._running[kind] = thread, time.monotonic() + self._host.deadline * (waits + 1)
        else:
            self._running.pop(kind, None)
            self._found[kind] = self._probe(kind)

    def _finish(self, kind: type[Fact], value: Value) -> None:
        with self._lock:
            self._finished.append(threading.current_thread())
            if self._running.pop(kind, None):
                self._found[kind] = value
                self._advance()

    def _probe(self, kind: type[Fact]) -> Value:
        def lookup(wanted: type) -> Any:
            if wanted not in self._awaited(self._probes[kind]):
                return Absent("no PATH is examined")
            given: dict[type, Any] = {Host: self._host, Target: self._target, **self._found}
            return given.get(wanted) or Unknown(f"no probe gives {wanted.__name__}")

        def check_type(value: object) -> object:
            if not isinstance(value, kind) and not isinstance(value, Missing):
                raise TypeError(f"it returned {type(value).__name__}, not {kind.__name__}")
            return value

        found: Value = call(self._probes[kind], lookup, check_type)
        return found

    def _handle_overdue(self) -> None:
        for kind, (thread, due) in list(self._running.items()):
            stalled = self._host.give_up_on(thread)
            if stalled and len(self._host.stalled) <= _MAX_STALLS:
                self._start(kind)
            elif stalled or due < time.monotonic():
                reason = f"{self._probes[kind].label} did not finish in time"
                self._found[kind] = Unknown(reason, crashed=True)
                del self._running[kind]
