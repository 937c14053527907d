"""Works out the costliest facts on another core, while this process imports the rules.

It only saves time. A fact is used if its probe and that probe's arguments turn out to be the same,
and is otherwise probed for as usual.
"""

import copy
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import wraps
from importlib import import_module
from typing import Any

from envdoctor import catalogue
from envdoctor.engine.collect import Value, collect
from envdoctor.engine.inject import arguments, call
from envdoctor.engine.registry import Part, Registry
from envdoctor.facts.blas import Blas
from envdoctor.facts.images import Images
from envdoctor.facts.python import Frameworks, Interpreter, Modules, Packages
from envdoctor.facts.python_files import Extensions
from envdoctor.facts.python_installs import ExtensionLibraries, InstalledFiles, whole_environment
from envdoctor.facts.system import System
from envdoctor.host import Host
from envdoctor.host.fork import fork_would_help, from_a_fork
from envdoctor.host.threads import start_thread
from envdoctor.model.fact import Absent, Unknown
from envdoctor.model.target import Target

# Facts, and the modules of their probes. Each comes after those that it needs, and the ones with a
# long deadline come last. Each list leaves about as much work to this process.
_PACKAGES = {
    Packages: "python.packages", Modules: "python.packages", Frameworks: "python.frameworks",
}  # fmt: skip
_FOR_A_JOB = {**_PACKAGES, Images: "libraries.images", Blas: "libraries.blas"}
_FOR_ALL_PACKAGES = {
    **_PACKAGES, System: "system.system", Extensions: "python.extensions",
    InstalledFiles: "python.installed_files", ExtensionLibraries: "python.installed_files",
}  # fmt: skip
_PYTHON_SECONDS = 0.3  # a slower start of the examined Python must not hold up the other children


class HeadStart:
    def __init__(self, host: Host, target: Target) -> None:
        self._registry, self._host, self._target = Registry(), host, target
        self._found: dict[type, Value] = {}
        self._settled: dict[type, threading.Event] = {}  # it was found, or will not be

    def start(self) -> None:
        """Ask the examined Python about itself, and then fork."""
        if (plan := _plan_for(self._target)) and fork_would_help():
            self._host.look_for_stalls(self._target.env)
            with suppress(Exception):  # what cannot be imported is reported later, where it is used
                self._start(plan)

    def used_by(self, registry: Registry) -> Registry:
        """The same registry, with probes that first wait for these facts."""
        other = copy.copy(registry)
        other.probes = dict(registry.probes)
        for kind in self._settled:
            if (probe := self._registry.probes[kind]) == registry.probes.get(kind):
                other.probes[kind] = self._waiting(kind, probe)
        return other

    def _start(self, plan: Mapping[type, str]) -> None:
        self._add_probes(["python.interpreter"])
        asking = self._take([Interpreter], self._interpreter())
        self._add_probes(plan.values())
        catalogue.entries()  # both processes need these two
        import_module("packaging.requirements")
        if asking:
            asking.join(_PYTHON_SECONDS)
        if isinstance(self._found.get(Interpreter), Interpreter) and not self._host.stalled:
            self._take(plan, from_a_fork(self._host, self._probed(plan)))

    def _add_probes(self, modules: Iterable[str]) -> None:
        for name in modules:
            self._registry.add(import_module(f"envdoctor.probes.{name}"))

    def _interpreter(self) -> Iterator[Value]:
        yield collect(self._registry, self._host, self._target, [Interpreter]).get(Interpreter)

    def _probed(self, kinds: Iterable[type]) -> Iterator[Value]:
        for kind in kinds:
            self._found[kind] = value = call(self._registry.probes[kind], self._lookup, lambda v: v)
            if isinstance(value, Unknown) and value.crashed:
                return
            yield value

    def _take(self, kinds: Collection[type], values: Iterator[Value]) -> threading.Thread | None:
        """Store the values as they come, in a thread."""
        settled = {kind: threading.Event() for kind in kinds}

        def take() -> None:
            with suppress(Exception):
                for kind, value in zip(kinds, values, strict=False):
                    self._found[kind] = value
                    settled[kind].set()
            for event in settled.values():
                event.set()

        if thread := start_thread(take):
            self._settled.update(settled)
        return thread

    def _lookup(self, kind: type) -> Any:
        given: dict[type, Any] = {Host: self._host, Target: self._target, **self._found}
        return given.get(kind, Absent())

    def _waiting(self, kind: type, probe: Part) -> Part:
        @wraps(probe.function)
        def wait(**given: Any) -> Any:
            self._settled[kind].wait()
            if kind in self._found and given == arguments(probe, self._lookup):
                return self._found[kind]
            return probe.function(**given)

        return Part(wait, probe.role._replace(waits=max(probe.role.waits, 1)), probe.needs)


def _plan_for(target: Target) -> Mapping[type, str]:
    if target.live or target.command or target.only_locks or target.modules:
        return {}
    if target.purpose == "train":
        return _FOR_A_JOB if set(target.paths) <= set(target.scripts) else {}
    return _FOR_ALL_PACKAGES if whole_environment(target) else {}
