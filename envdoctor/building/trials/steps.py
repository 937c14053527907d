"""Tells whether a build only compiles, archives and links, and puts those steps in order."""

import os
import re
from collections.abc import Iterator
from typing import Literal

from envdoctor.building import lines
from envdoctor.building.lines import Line, Option
from envdoctor.building.trials.bench import Bench
from envdoctor.model.paths import is_within
from envdoctor.model.record import record

_BOOKKEEPING = (
    r"/cmake_clean_target\.cmake$| -E touch_nocreate | --internal symbolextractor |^mv .*\.Tpo "
)
_SIDE_FILE = r"(?:-MF|-Wp,-MM?D|-Map|--dependency-file|--out-implib)[=,\n]?(?:-Xlinker\n)?([^,\n]+)"


@record
class Step:
    kind: Literal["compile", "archive", "link"]
    line: Line
    outputs: tuple[str, ...]  # in the copy
    side_files: tuple[str, ...] = ()  # such as a list of dependencies
    inputs: frozenset[str] = frozenset()  # the names of files that it may read


def in_order(bench: Bench) -> list[Step]:
    """Empty if the build does anything else that may change a link, or writes outside the copy."""
    steps = []
    for line in dict.fromkeys(bench.plan.steps):
        if not re.search(_BOOKKEEPING, " ".join(line.argv)):
            if not (step := _step(bench, line)):
                return []
            steps.append(step)
    files = (path for step in steps for path in (*step.outputs, *step.side_files))
    if not all(is_within(path, bench.runner.scratch.folder) for path in files):
        return []
    # Which link gets which version of a file that is made twice is not known.
    made = [path for step in steps if step.kind != "archive" for path in step.outputs]
    return _sorted(steps) if len(made) == len(set(made)) else []


def _step(bench: Bench, line: Line) -> Step | None:
    def placed(name: str) -> str:
        folder, file = os.path.split(bench.runner.scratch.inward(os.path.join(line.cwd, name)))
        return os.path.join(os.path.realpath(folder), file)

    if archive := lines.archive_of(line.argv):
        members = frozenset(map(os.path.basename, line.argv[3:]))
        return Step("archive", line, (placed(archive),), inputs=members)
    compiles, links = lines.classify(line.argv, line.cwd)
    found = lines.options(line.argv, line.cwd)
    joined_output = any(re.match(r"-o.|--output", each[0]) for each in found)
    if not (compiles or links) or lines.is_nvcc(line.argv[0]) or joined_output:
        return None
    stems = (os.path.splitext(os.path.basename(each.source))[0] for each in compiles)
    outputs = lines.values_of(found, "-o")[-1:] or (
        ["a.out"] if links else [f"{stem}.o" for stem in stems]
    )
    side_files = re.findall(_SIDE_FILE, "\n".join(word for each in found for word in each))
    return Step(
        "link" if links else "compile",
        line,
        tuple(map(placed, outputs)),
        tuple(map(placed, side_files)),
        frozenset(_input_names(found)),
    )


def _input_names(found: list[Option]) -> Iterator[str]:
    for name in lines.values_of(found, "-l"):
        yield from (f"lib{name}.a", f"lib{name}.so", name.removeprefix(":"))
    words = (part for each in found if each[0] != "-o" for part in each[-1].split(","))
    yield from map(os.path.basename, words)


def _sorted(steps: list[Step]) -> list[Step]:
    """CMake's makefiles do not list their targets in the order of building."""
    ordered = [step for step in steps if step.kind == "compile"]
    rest = [step for step in steps if step.kind != "compile"]
    while rest:
        ready = (step for step in rest if not any(_waits(step, other) for other in rest))
        if not (step_now := next(ready, None)):
            return []
        ordered.append(step_now)
        rest.remove(step_now)
    return ordered


def _waits(step: Step, other: Step) -> bool:
    return other is not step and os.path.basename(other.outputs[0]) in step.inputs
