"""Looks up a source's headers with the real preprocessor.

It stops at the first header that is missing. So that one gets a placeholder, in a folder that is
searched last, and the source is tried again.
"""

import os
import re
import threading
from collections.abc import Iterator
from dataclasses import replace

from envdoctor.building.trials.bench import Bench, transcript
from envdoctor.building.trials.checkout import lfs_pointer
from envdoctor.building.trials.groups import Group
from envdoctor.building.trials.outputs import BuildOutputs
from envdoctor.facts.build_run import BuildNeed, BuildStep
from envdoctor.model.paths import is_within

_MAX_ROUNDS = 200
_MARK = "envdoctor-placeholder"
_MISSING = (
    r"(?m)^(?P<asker>.+?)(?::(?P<line>\d+))?(?::\d+)?: fatal error: "
    r"(?:'(?P<clang>.+)' file not found|(?P<gcc>.+): No such file or directory)"
)
_INCLUDED = r"(?m)^(\.+)[!x]? (.+)\n"
_OF_THE_COMPILER = r"/include/c\+\+/|/lib/(?:gcc|clang)/(?!.*/omp\.h)|/(?:sys|bits)/"


class HeaderScan:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._placeholders = f"{bench.folder}/up/to/four/levels"  # room for ../
        self._missing: dict[str, BuildNeed] = {}
        self._outputs = BuildOutputs(bench)
        self._lock = threading.Lock()
        os.makedirs(self._placeholders)

    def scan_all(self, group: Group, sources: list[str]) -> list[bool]:
        """As one file, in which shared headers are read once. If that fails, each on its own."""
        if len(sources) > 1:
            joined = self._bench.joined(sources)
            step = self._preprocess(group, joined)
            if step.status == 0:
                self._note_included(group, joined, step.output)
                return [True] * len(sources)
        return [self.scan(group, source) for source in sources]

    def scan(self, group: Group, source: str) -> bool:
        """Whether the source can be compiled now: all its headers are there, and none objects."""
        asked: set[str] = set()
        for _ in range(_MAX_ROUNDS):
            step = self._preprocess(group, source)
            said = re.sub(_INCLUDED, "", step.output).partition("Multiple include guards")[0]
            argv, missing = group.command("-c", source), re.search(_MISSING, said)
            name = missing and (missing["clang"] or missing["gcc"])
            if not (missing and name) or name in asked:
                break
            asked.add(name)
            self._note_missing(group, name, missing, transcript(argv, _last_error(said, missing)))
        self._note_included(group, source, step.output)
        if (
            step.status and _MARK not in said and not asked
        ):  # else it may follow from the missing header
            title = f"Compiling {self._bench.shown(source)}"
            self._bench.fail(title, argv, replace(step, output=said))
        return step.status == 0

    def _preprocess(self, group: Group, source: str) -> BuildStep:
        extra = ["-H", f"-idirafter{self._placeholders}"]
        if group.is_nvcc:
            extra = [word for each in extra for word in ("-Xcompiler", each)]
            # nvcc's own -M costs four times as much, but goes with any other options.
            quick = group.command("-E", "-Xcompiler", "-M", *extra, source)
            if "nvcc fatal" not in (step := self._bench.run(quick, group.cwd)).output:
                return step
        return self._bench.run(group.command("-M", *extra, source), group.cwd)

    def _note_included(self, group: Group, source: str, output: str) -> None:
        included = list(_included(output, source, group.cwd))
        self._bench.needs += self._found(group, included)
        self._bench.needs += self._pointers(source, included)

    def _note_missing(self, group: Group, name: str, match: re.Match[str], message: str) -> None:
        asker = os.path.join(group.cwd, match["asker"])
        place = f"{self._bench.shown(asker)}:{match['line']}" if match["line"] else "-include"
        path = os.path.normpath(os.path.join(self._placeholders, name))
        with self._lock:
            if name in self._missing:
                return
            state = self._outputs.state_of(group, name, message)
            folders = (os.path.dirname(asker), *group.include_folders)
            hollow = (os.path.normpath(os.path.join(each, name)) for each in folders)
            submodule = next(filter(None, map(self._bench.checkout.empty_submodule, hollow)), "")
            self._missing[name] = BuildNeed(
                name, "header", state, path=submodule, asked_by=place, message=message
            )
            self._bench.needs.append(self._missing[name])
            if path.startswith(f"{self._bench.folder}/"):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "w") as file:
                    file.write(f"#error {_MARK}\n")

    def _found(self, group: Group, included: list[tuple[str, str]]) -> Iterator[BuildNeed]:
        """The headers of others that the project's own files include."""
        own, folders = self._bench.is_own, sorted(group.include_folders, key=len, reverse=True)
        for asker, path in included:
            if own(asker) and not own(path) and not re.search(_OF_THE_COMPILER, path):
                if not is_within(path, self._bench.folder):
                    names = (path[len(f) + 1 :] for f in folders if path.startswith(f"{f}/"))
                    name = next(names, re.split(r"/include/(?:\w+-linux-\w+/)?", path)[-1])
                    yield BuildNeed(name, "header", "found", path=path)

    def _pointers(self, source: str, included: list[tuple[str, str]]) -> list[BuildNeed]:
        paths = {source, *(path for _, path in included if self._bench.is_own(path))}
        return [need for path in sorted(paths) if (need := lfs_pointer(path))]


def _included(output: str, source: str, cwd: str) -> Iterator[tuple[str, str]]:
    """Each header that -H lists, after the file that includes it."""
    chain = [source]
    for dots, path in re.findall(_INCLUDED, output):
        chain[len(dots) :] = [os.path.normpath(os.path.join(cwd, path))]
        yield chain[-2], chain[-1]


def _last_error(said: str, missing: re.Match[str]) -> str:
    """Without the errors of placeholders before it."""
    return "\n".join(said[missing.start() :].splitlines()[:4])
