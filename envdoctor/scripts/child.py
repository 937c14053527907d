"""Starts the examined Python to find, parse and import things. The one way that we import."""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from envdoctor.facts.python import Interpreter
from envdoctor.host import Host, Reply
from envdoctor.model.fact import Unknown
from envdoctor.model.paths import is_within
from envdoctor.model.record import record
from envdoctor.scripts.project import Location
from envdoctor.workers import SAFE_ENV

PATIENCE = 6  # deadlines in which no module is imported; a library on a network disk is slow
_LONGEST = 10  # times that, for a whole child

Words = tuple[str, str, str, str]  # a step as the worker takes it: kind, module, name and value


@record
class Outcome:
    """What one child did."""

    reports: Mapping[int, dict[str, Any]]  # all that it sent during each step that it began
    reply: Reply
    patience: float

    @property
    def last(self) -> int:
        return max(self.reports, default=0)

    @property
    def hung(self) -> bool:
        ran = self.reply.ran
        return ran.status is None or (not self.reply.finished and "Timeout (" in ran.stderr)


class Child:
    """The files in `folders` are the user's own, and so must not run."""

    def __init__(
        self,
        host: Host,
        interpreter: Interpreter,
        env: Mapping[str, str],
        cwd: str | None,
        folders: Sequence[str] = (),
    ) -> None:
        self.host, self.interpreter, self.cwd = host, interpreter, cwd
        self.env = {**env, **SAFE_ENV}
        # A home folder holds environments and other projects too.
        wide = (os.sep, host.realpath(env.get("HOME") or os.sep))
        self._trees = [each for each in folders if each not in wide]
        homes = (interpreter.prefix, interpreter.base_prefix)
        libraries = [os.path.join(home, name) for home in homes for name in ("lib", "lib64", "Lib")]
        sites = [each for each in interpreter.sys_path if each.endswith(("-packages", "DLLs"))]
        self._installed = [host.realpath(each) for each in (*libraries, *sites)]
        listed = [host.realpath(entry) for entry in interpreter.python_path]
        self.own_path = [each for each in listed if each in folders or self.is_own(each)]
        kept = (each for each in listed if each not in self.own_path)
        self.env["PYTHONPATH"] = os.pathsep.join(kept)

    def is_own(self, path: str) -> bool:
        real = self.host.realpath(path)
        inside = any(is_within(real, each) for each in self._trees)
        return inside and not any(is_within(real, each) for each in self._installed)

    def locate(
        self, names: Iterable[str], python: str = ""
    ) -> dict[str, Location | None] | Unknown:
        """Where these top-level modules are, for this or another Python."""
        answer = self._ask({"names": sorted(names)}, python)
        if isinstance(answer, Unknown):
            return answer
        return {name: each and self._location(each) for name, each in answer["located"].items()}

    def parse(self, texts: Sequence[str], trees: bool = False) -> list[dict[str, Any]] | Unknown:
        """For each, its `tree` or else the `line` and `reason` of its syntax error."""
        answer = self._ask({"texts": list(texts), "trees": trees})
        return answer if isinstance(answer, Unknown) else answer["parsed"]

    def run(
        self, steps: Sequence[Words], hidden: Iterable[str] = (), program: str = "-c"
    ) -> Outcome | Unknown:
        """`hidden` are the names of the user's modules that would win over installed ones."""
        patience = self.host.deadline * PATIENCE
        with ExitStack() as cleanup:
            try:
                scratch = cleanup.enter_context(
                    tempfile.TemporaryDirectory(prefix="envdoctor-", ignore_cleanup_errors=True)
                )
            except OSError:  # nothing can be written, which a package may not need
                scratch = os.sep
            request = {
                "steps": list(steps), "hidden": sorted(hidden), "trees": self._trees,
                "installed": self._installed, "program": program, "scratch": scratch,
                "patience": patience,
            }  # fmt: skip
            reply = self.host.worker(
                "envdoctor.workers.imports", request,
                self.env,
                python=self.interpreter.path, cwd=self.cwd,
                # Python 2 has no faulthandler to end a step that hangs.
                deadline=patience * (_LONGEST if self.interpreter.version.major > 2 else 2),
            )  # fmt: skip
        if isinstance(reply, Unknown):
            return replace(reply, asked=True)
        reports: dict[int, dict[str, Any]] = {}
        for message in reply.messages:
            report = reports.setdefault(message.get("step", max(reports, default=0)), {})
            report.update(message)
        return Outcome(reports, reply, patience)

    def _ask(self, request: dict[str, Any], python: str = "") -> dict[str, Any] | Unknown:
        python = python or self.interpreter.path
        reply = self.host.worker(
            "envdoctor.workers.locate", request, self.env, python=python, cwd=self.cwd
        )
        if isinstance(reply, Unknown):
            return replace(reply, asked=True)
        return (
            reply.merged if reply.finished else Unknown(f"{python} {reply.ran.ending}", asked=True)
        )

    def _location(self, found: Mapping[str, Any]) -> Location:
        file, *folders = (
            each and os.path.join(self.cwd or os.sep, each)
            for each in (found.get("file", ""), *found.get("folders", ()))
        )
        places = [file] if file else folders
        own = bool(places) and all(map(self.is_own, places))
        return Location(file, tuple(folders), found.get("fixed", False), own)


def stack_of_hang(printed: str) -> list[list[Any]]:
    """The main thread's frames in faulthandler's dump, the outermost first. It comes last."""
    dump = printed.rpartition("(most recent call first)")[2]
    frames = re.findall(r'File "([^<"][^"]*)", line (\d+) in (\S+)', dump)
    return [[file, int(line), name, ""] for file, line, name in frames[::-1] if os.path.isabs(file)]
