"""The table of a tried build's tools and dependencies."""

from collections.abc import Iterator

from envdoctor.facts.build_run import BuildNeed, BuildRun
from envdoctor.facts.log_build import BuildProblem
from envdoctor.plugin import Detail, Target, area, for_build_command, row

from .build_errors import wanted_words
from .run_faults import Lack, RunFaults, dependency_of, described

_MAX_OPTIONAL = 12


@area("Build", ids=("",), when=for_build_command)
def needs(run: BuildRun, faults: RunFaults, target: Target) -> Iterator[str]:
    yield f"{run.source_folder or target.source}: {run.system}"
    shown: set[object] = {
        each for lack in faults.lacks for each in (lack.dependency, lack.need.name)
    }
    shown.discard(None)
    for need in (each for each in run.needs if each.state == "found"):
        known = dependency_of(need) if need.kind != "tool" else None
        is_file = need.kind in ("header", "library")
        name = known.name if known and is_file else need.name
        line = row("found", ", ".join(filter(None, (f"{name} {need.version}".strip(), need.path))))
        if need.name not in shown and known not in shown and (known or not is_file):
            yield line
        elif is_file:
            yield Detail(line)
        shown.update(filter(None, (known, need.name)))
    yield from map(lack_row, faults.lacks)
    for need in run.needs:
        if need.kind in ("submodule", "lfs", "file"):
            yield row("MISSING", need.name)
        elif need.state == "generated":
            line = row("generated", f"{need.name}, which the build seems to make or download")
            yield line if dependency_of(need) else Detail(line)
        elif need.state == "unchecked" and (need in faults.unsure or not need.message):
            yield row("unchecked", need.name + _asker(need))
    optional = [
        n.name
        for n in run.needs
        if n.state == "optional" and not {n.name, dependency_of(n)} & shown
    ]
    if optional and not run.configure.status:
        more = f" and {len(optional) - _MAX_OPTIONAL} more" if optional[_MAX_OPTIONAL:] else ""
        yield row("optional", f"not found: {', '.join(optional[:_MAX_OPTIONAL])}{more}")
    if run.sources:
        tried = f"{run.scanned} with all the includes among them were preprocessed"
        done = f"{run.compiled} compiled{' and linked' if run.linked else ''}"
        yield row("sources", f"{run.sources}; {tried}, and {done}")
    elif run.configure.status != 0:
        yield row("unchecked", "the sources' headers and libraries, until configuring works")


def lack_row(lack: Lack) -> str:
    need = lack.need
    wanted = wanted_words(BuildProblem("version", wanted=need.wanted))
    if need.state != "wrong":
        return row("MISSING", f"{described(need, lack.dependency)} {wanted}".strip() + _asker(need))
    found = ", ".join(filter(None, (f"{need.name} {need.version}".strip(), need.path)))
    return row("WRONG", found + (f"; it must be {wanted}" if wanted else "") + _asker(need))


def _asker(need: BuildNeed) -> str:
    return f", for {need.asked_by}" if need.asked_by else ""
