"""Compiles real sources, for as long as the check stays far cheaper than the build."""

import os
import re
from collections import Counter
from functools import partial
from math import ceil

from envdoctor.building.trials.bench import Bench, job_count
from envdoctor.building.trials.groups import Group, directives

_LEAST_TIME = 1.1  # CPU time of the whole check, in units of host.deadline
_SHARE = 0.075  # of the time to parse all sources, judged by the first, which is a heavy one
_BIG_PROJECT = 40  # sources; one of them is always worth timing
_JOINED = 12  # sources in one file, if there is no time for each alone
_TITLE = "Compiling sources"
_CLASH = r"redefin|redeclar|conflict|ambiguous|multiple definition|duplicate"
_OVER_THE_LIMIT = r"CPU time limit exceeded|signal 24\b|SIGXCPU|PLEASE submit a bug report"


def can_compile(bench: Bench) -> bool:
    """A module is built before its users, and an earlier build's header may be out of date."""
    old = any(re.search(r"\.(?:h\w{0,2}|inc)$", p) and os.path.exists(p) for p in bench.generated)
    return not (old or any(path.endswith((".cppm", ".ixx", ".ddi")) for path in bench.generated))


def cpu_left(bench: Bench) -> float:
    """Of the time that the check may take on a project of any size."""
    return _LEAST_TIME * bench.runner.host.deadline - bench.runner.cpu_seconds()


def limited(cpu_seconds: int, argv: list[str]) -> list[str]:
    return ["/bin/sh", "-c", f'ulimit -c 0; ulimit -St {cpu_seconds}; exec "$@"', "sh", *argv]


def compile_some(bench: Bench, sources: list[tuple[Group, str]]) -> int:
    """How many were compiled. The budget is CPU time, so that load does not change the verdict."""
    runner, total = bench.runner, len(bench.plan.compiles)
    there = [e for e in sources if os.path.isfile(e[1]) and not bench.is_generated(e[1])]
    pending, least = _likeliest_first(bench, there), _LEAST_TIME * runner.host.deadline
    began = runner.cpu_seconds()
    left = 2 * least if total >= _BIG_PROJECT else least - began
    if not pending or left < 1:
        return 0
    compiled = sum(bench.each(_TITLE, partial(_compile, bench, int(left)), [_take(pending, 1)]))
    each = max(runner.cpu_seconds() - began, 0.01)
    budget = max(least, _SHARE * each * total)
    while pending and not bench.failures and runner.seconds_left() > 0:
        if (left := budget - runner.cpu_seconds()) < max(each, 1):
            break
        size = 1 if each * len(pending) < left else _JOINED
        jobs = max(min(job_count(), int(left / each / min(size, 3))), 1)
        work = [_take(pending, size) for _ in range(jobs) if pending]
        compiled += sum(bench.each(_TITLE, partial(_compile, bench, ceil(left / jobs)), work))
    return compiled


def _take(pending: list[tuple[Group, str]], size: int) -> tuple[Group, list[str]]:
    """To join sources, from the group that has most of them."""
    counts = Counter(id(group) for group, _ in pending)
    group = max(pending, key=lambda each: counts[id(each[0])] if size > 1 else 0)[0]
    taken = [each for each in pending if each[0] is group][:size]
    for each in taken:
        pending.remove(each)
    return group, [source for _, source in taken]


def _compile(bench: Bench, cpu_seconds: int, work: tuple[Group, list[str]]) -> int:
    """Several go as one file, so that headers are parsed once. An error must then recur alone."""
    group, sources = work
    source = bench.joined(sources) if sources[1:] else sources[0]
    mode = ("-c", "-o", bench.write("trial.o", "")) if group.is_nvcc else ("-fsyntax-only",)
    step = bench.run(limited(cpu_seconds, group.command(*mode, source)), group.cwd)
    if step.status == 0:
        return len(sources)
    if sources[1:]:
        suspect = _first_at_fault(step.output, sources)
        return _compile(bench, cpu_seconds, (group, [suspect])) if suspect else 0
    if step.status and step.status > 0 and not re.search(_OVER_THE_LIMIT, step.output):
        bench.fail(f"Compiling {bench.shown(source)}", group.command("-c", source), step)
    return 0


def _first_at_fault(output: str, sources: list[str]) -> str:
    """The source that is named last, up to the first error that is no clash between two."""
    error = re.search(rf"\berror: (?!.*(?:{_CLASH}))", output)
    before = output[: error.start()] if error else ""
    place, source = max((before.rfind(each), each) for each in sources)
    return source if place >= 0 else ""


def _likeliest_first(bench: Bench, sources: list[tuple[Group, str]]) -> list[tuple[Group, str]]:
    """A dependency of the wrong release shows in the sources that include its headers."""
    foreign = {n.name for n in bench.needs if n.kind == "header" and n.state == "found"}
    foreign = {name for name in foreign if "/" in name} or foreign

    uses = {}
    for _, source in sources:
        included = re.findall(r'[<"]([^<>"]+)[>"]', " ".join(directives(source)))
        uses[source] = foreign.intersection(included)
    rest = sorted(sources, key=lambda each: (-len(uses[each[1]]), os.path.getsize(each[1])))
    first = []
    while rest and uses[(best := max(rest, key=lambda e: len(uses[e[1]] & foreign)))[1]] & foreign:
        first.append(best)  # it has most of the headers that no earlier one had
        rest.remove(best)
        foreign -= uses[best[1]]
    return first + rest
