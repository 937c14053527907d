"""Builds a small project in the copy, so that the real linker can say which symbols are undefined.

The commands run as they are written: the optimiser decides which symbols an object needs.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import ceil

from envdoctor.building.trials.bench import Bench
from envdoctor.building.trials.compiling import cpu_left, limited
from envdoctor.building.trials.steps import Step, in_order
from envdoctor.facts.build_run import BuildStep

_UNDEFINED = r"undefined (?:reference to (?:symbol )?[`']([^'\n]+)|symbol: (.+))"
_DEFINED_TWICE = r"multiple definition of|duplicate symbol"
_LACKS_FILE = r"cannot (?:find|open)|unable to find|not found|No such file"
_WANTS_ALL_SYMBOLS = r"--no-undefined\b(?!-)|-z[, ]?(?:-Xlinker )?defs"


def try_symbols(bench: Bench, parse_seconds: float) -> bool:
    """Whether every link was made. `parse_seconds` is what all the sources took to parse."""
    if bench.plan.inexact or cpu_left(bench) < 2 * parse_seconds:
        return False
    steps = in_order(bench)
    if not any(map(_resolves_symbols, steps)) or not _clear_outputs(bench, steps):
        return False
    compiles = [step for step in steps if step.kind == "compile"]
    ran = bench.each("Linking", lambda step: _run(bench, step), compiles)
    if any(each.status != 0 for each in ran):
        return False
    for step in steps[len(compiles) :]:
        if (result := _run(bench, step)).status != 0:
            if step.kind == "link" and result.status and not re.search(_LACKS_FILE, result.output):
                _judge(bench, step, result, [path for each in compiles for path in each.outputs])
            return False
    return True


def _resolves_symbols(step: Step) -> bool:
    """A shared library may leave its symbols to the program that loads it."""
    argv = step.line.argv
    strict = "-shared" not in argv or bool(re.search(_WANTS_ALL_SYMBOLS, " ".join(argv)))
    return step.kind == "link" and strict


def _clear_outputs(bench: Bench, steps: list[Step]) -> bool:
    """False if an archive has members from elsewhere, which the build may keep or remove."""
    for step in steps:
        if step.kind == "archive" and os.path.exists(step.outputs[0]):
            listed = bench.run([step.line.argv[0], "t", step.outputs[0]], step.line.cwd).output
            added = {name for each in steps if each.outputs == step.outputs for name in each.inputs}
            if not added.issuperset(map(os.path.basename, listed.splitlines())):
                return False
    try:
        for path in (path for step in steps for path in (*step.outputs, *step.side_files)):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with suppress(FileNotFoundError):
                os.unlink(path)  # it may be a link to the user's own file
    except OSError:
        return False
    return True


def _run(bench: Bench, step: Step, more: Sequence[str] = ()) -> BuildStep:
    if (left := cpu_left(bench)) <= 0:
        return BuildStep("", None)
    return bench.run(limited(ceil(left), [*step.line.argv, *more]), step.line.cwd)


def _judge(bench: Bench, step: Step, failed: BuildStep, objects: list[str]) -> None:
    """A dry run cannot list objects by a wildcard, so only what none of them defines is certain."""
    target, undefined = bench.shown(step.outputs[0]), _undefined(failed.output)
    lacking = undefined
    if undefined and objects:
        again = _run(bench, step, ["-Wl,--allow-multiple-definition", "-x", "none", *objects])
        lacking = undefined & _undefined(again.output)
    if lacking or re.search(_DEFINED_TWICE, failed.output):
        temporary = rf"{re.escape(bench.runner.scratch.folder)}/tmp-\S+?\.o(?:: ?)?"
        output = re.sub(temporary, "", failed.output)
        said = [each for each in output.splitlines() if _undefined(each) <= lacking]
        bench.fail(f"Linking {target}", step.line.argv, replace(failed, output="\n".join(said)))
    elif undefined and "main" not in undefined:
        bench.unchecked.append(
            f"{target} does not link without more of the project's own objects, for "
            f"{min(undefined)}; the build may name them only when it runs"
        )


def _undefined(output: str) -> set[str]:
    return {"".join(each) for each in re.findall(_UNDEFINED, output)}
