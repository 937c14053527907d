"""Sorts what a tried build shows into what it lacks, and its other faults."""

import re
from collections.abc import Iterator
from dataclasses import replace

from envdoctor.facts.build_run import BuildNeed, BuildRun, BuildStep
from envdoctor.facts.log_build import BuildError, BuildErrorReader, BuildProblem
from envdoctor.model.output_reader import OutputReader
from envdoctor.model.record import record
from envdoctor.plugin import Finding, Severity, derived, row

from ..matrix.dependencies import Dependency, by_header, by_library, by_module, by_program
from .build_errors import dependency_named, file_name, version_summary, wanted_words
from .faults import INCOMPLETE, MISSING, TOOL_MISSING, TOOL_VERSION, VERSION
from .run_suspects import absent_package, with_refusing_library, with_sanitizer

FAILED = "build.failed"
_NOT_FOUND = (
    MISSING, TOOL_MISSING, "blas.missing", "cudnn.missing", "cuda.toolkit-missing",
    "python.headers-missing", "python.package-missing",
)  # fmt: skip
_COMPILERS = {"C": "gcc", "C++": "g++", "CUDA": "nvcc", "Fortran": "gfortran"}
_FOLLOW_ON = r"CMAKE_MAKE_PROGRAM is not set|not set, after EnableLanguage"
_OF_A_SYMBOL = r"undefined (?:reference to|symbol:)|multiple definition of"
_QUOTED_LINES = 8


@record
class Lack:
    """Something to install, or to install in another version."""

    need: BuildNeed
    dependency: Dependency | None
    finding: Finding  # as if it were the only one

    @property
    def name(self) -> str:
        known, own = self.dependency, self.need.name
        return known.name if known and self.need.kind != "tool" else own


@record
class RunFaults:
    lacks: tuple[Lack, ...]
    others: tuple[Finding, ...]
    unsure: tuple[BuildNeed, ...]  # not found, but perhaps made by the build


@derived
def run_faults(run: BuildRun, reader: OutputReader, errors: BuildErrorReader) -> RunFaults:
    found: list[Lack | Finding] = []
    for step in (run.configure, *run.failed_trials):
        if step.status:
            found += _of_step(step, reader, errors, run)
    for text in run.later_errors:
        later = _read(text, reader, errors)
        for each in later:
            # An unset variable that we cannot name may belong to a package that is listed.
            if isinstance(each, Lack) and (each.dependency or "set to NOTFOUND" not in text):
                found.append(each)
            elif isinstance(each, Finding) and each.id == TOOL_VERSION:
                found.append(each)
    unsure, named = [], set()
    for need in run.needs:
        known = dependency_of(need)
        if need.kind in ("submodule", "lfs", "file", "cache"):
            continue
        if need.kind == "header" and need.path and not known:
            continue  # it lies in an empty submodule
        if need.state == "unchecked" and need.message and not known:
            unsure.append(need)
        elif need.state in ("missing", "wrong") or (need.state == "unchecked" and need.message):
            if (known or need.name, need.kind) not in named:
                named.add((known or need.name, need.kind))
                found.append(_of_need(need, known, reader))
    lacks: dict[object, Lack] = {}
    for lack in (each for each in found if isinstance(each, Lack)):
        first = lacks.setdefault(lack.dependency or lack.need.name, lack)
        if lack.need.kind == "library" and first.need.kind == "header":
            both = replace(
                first.need,
                parts=(lack.need.name,),
                elsewhere=first.need.elsewhere and first.need.elsewhere + lack.need.elsewhere,
            )
            lacks[lack.dependency or lack.need.name] = replace(first, need=both)
    others = {(e.id, e.subject): e for e in reversed(found) if isinstance(e, Finding)}
    return RunFaults(tuple(lacks.values()), tuple(reversed(others.values())), tuple(unsure))


def dependency_of(need: BuildNeed) -> Dependency | None:
    if need.kind == "header":
        return by_header(need.name)
    if need.kind == "library":
        return by_library(need.name)
    if need.kind in ("tool", "compiler"):
        name = re.sub(r"^(?:x86_64|aarch64)-linux-gnu-", "", _COMPILERS.get(need.name, need.name))
        return by_program(name) or by_module(name)
    return dependency_named(need.name) if need.kind in ("package", "python") else None


def _of_step(
    step: BuildStep, reader: OutputReader, errors: BuildErrorReader, run: BuildRun
) -> list[Lack | Finding]:
    there = {
        need.name.lower() for need in run.needs if (need.kind, need.state) == ("tool", "found")
    }
    read = [
        each
        for each in _read(step.output, reader, errors)
        if not (
            isinstance(each, Lack)
            and each.need.state == "missing"
            and each.need.name.lower() in there
        )
    ]
    if step.title.startswith("Linking") and _only_symbols(step.output):
        read = [each.finding if isinstance(each, Lack) else each for each in read]
    if any(isinstance(each, Finding) and each.id == "cuda.compiler-unsupported" for each in read):
        read = [each for each in read if isinstance(each, Lack) or each.id != TOOL_VERSION]
    sure = [each for each in read if isinstance(each, Lack) or each.severity is Severity.ERROR]
    told = step is run.configure and any(need.state in ("missing", "wrong") for need in run.needs)
    if sure or told:
        return sure
    guess = next(
        (e for e in read if isinstance(e, Finding) and e.severity is Severity.WARNING), None
    )
    if guess and step is not run.configure:  # it did fail, and this is its first error
        return [replace(guess, severity=Severity.ERROR)]
    lines = own_words(step.output)
    said = errors.read(step.output)
    message = said[0].message if said else lines[0] if lines else f"status {step.status}"
    message = re.sub(r"^\S+:\d+:(?:\d+:)? (?:fatal )?error: ", "", message)
    if step is run.configure and (need := absent_package(run, message)):
        return [_of_need(need, dependency_of(need), reader)]
    title = re.sub(r"^Running ", "", step.title)
    failure = Finding(
        Severity.ERROR,
        subject=said[0].place if said and said[0].place else run.system,
        summary=f"{title} fails: {message[:200]}",
        evidence=(*lines, *([row("Perhaps", guess.summary)] if guess else ())),
        fix=guess.fix if guess else ("Correct what the message names, and check again.",),
        observed=True,
        id=FAILED,
    )
    return [with_sanitizer(with_refusing_library(run, step.output, failure))]


def _only_symbols(output: str) -> bool:
    """The linker found all its files, so installing a package would not help."""
    return bool(re.search(_OF_A_SYMBOL, output)) and "not found" not in output


def own_words(output: str) -> tuple[str, ...]:
    """A tool's first error, or else its last lines."""
    lines = [line.rstrip()[:300] for line in output.splitlines() if line.strip()]
    error = r"CMake Error|\b(?:[Ee]rror|ERROR|fatal) ?:|\*\*\* |^\w+Error\b"
    error += f"|{_OF_A_SYMBOL}"
    start = next((at for at, line in enumerate(lines) if re.search(error, line)), -_QUOTED_LINES)
    raised = [at for at, line in enumerate(lines) if re.match(r"[\w.]+(?:Error|Exception): ", line)]
    start = raised[-1] if raised and "Traceback (most recent" in output else start
    return tuple(e for e in lines[start:][:_QUOTED_LINES] if not re.match("-- |See also", e))


def _read(text: str, reader: OutputReader, errors: BuildErrorReader) -> Iterator[Lack | Finding]:
    stated = [(error, problem) for error in errors.read(text) for problem in error.problems]
    for finding in reader.read(text):
        if finding.caused_by:
            continue
        error, problem = _source_of(finding, stated)
        finding = _without_line_numbers(finding)
        if error and not error.first and re.search(_FOLLOW_ON, error.message):
            continue
        if finding.id == "cuda.toolkit-missing" and (parts := list(_cuda_targets(finding, stated))):
            yield from parts
            continue
        if need := _need_of(finding, error, problem):
            known = dependency_of(need) or dependency_named(finding.subject.partition("::")[0])
            known = known or by_library(need.path or need.name)
            if known or finding.severity is Severity.ERROR:
                summary = finding.summary.removesuffix(", which may be why it failed")
                yield Lack(need, known, replace(finding, severity=Severity.ERROR, summary=summary))
                for name in need.parts:  # such as Vulkan's glslc, which has a package of its own
                    if (program := by_program(name)) and program is not known:
                        tool = BuildNeed(name, "tool", "missing", asked_by=need.asked_by)
                        yield _of_need(tool, program, reader)
                continue
        yield finding


def _cuda_targets(
    finding: Finding, stated: list[tuple[BuildError, BuildProblem]]
) -> Iterator[Lack]:
    """CMake defines CUDA::cublas only if the toolkit has that library."""
    for error, problem in stated:
        if problem.name == "CUDA" and problem.parts and (known := by_library(problem.parts[0])):
            name = f"CUDA::{problem.parts[0]}"
            summary = f"The build links to {name}, and the toolkit lacks {known.name}"
            need = BuildNeed(name, "package", "missing", asked_by=error.place)
            yield Lack(need, known, replace(finding, subject=name, summary=summary))


def _source_of(
    finding: Finding, stated: list[tuple[BuildError, BuildProblem]]
) -> tuple[BuildError | None, BuildProblem | None]:
    for error, problem in stated:
        if finding.subject in (problem.name, problem.path, file_name(problem.path)):
            return error, problem
    quoted = (each for each in stated if each[0].line.text.strip() in "\n".join(finding.evidence))
    return next(quoted, (None, None))


def _need_of(
    finding: Finding, error: BuildError | None, problem: BuildProblem | None
) -> BuildNeed | None:
    is_version = bool(problem and problem.kind == "version" and problem.wanted)
    if not (finding.id in _NOT_FOUND or is_version) or (
        problem and problem.kind == "broken compiler"
    ):
        return None
    need = BuildNeed(finding.subject, "package", "wrong" if is_version else "missing")
    if not (error and problem):
        is_header = bool(re.search(r"\.(?:h|hpp|cuh)$", finding.subject))
        return replace(need, kind="header") if is_header else need
    if finding.id in (TOOL_MISSING, TOOL_VERSION) or problem.kind in ("program", "compiler"):
        need = replace(need, kind="tool")
    elif finding.id == "python.package-missing":
        return replace(need, kind="python", asked_by=error.place, message=error.message)
    elif finding.id == "python.headers-missing":
        need = replace(need, kind="header", version=problem.found, asked_by=error.place)
        return replace(need, message=error.message)
    wanted = (
        f"<={problem.wanted.lstrip('<=')}" if problem.too_new and is_version else problem.wanted
    )
    return replace(
        need, version=problem.found, path=problem.path.rstrip("."), wanted=wanted,
        asked_by=error.place, message=error.message, parts=problem.parts,
    )  # fmt: skip


def _of_need(need: BuildNeed, known: Dependency | None, reader: OutputReader) -> Lack | Finding:
    is_tool = need.kind in ("tool", "compiler")
    read = reader.read(need.message) if need.kind in ("header", "library") and need.message else ()
    explained = next((_without_line_numbers(e) for e in read if e.severity is Severity.ERROR), None)
    if explained and explained.id in (VERSION, TOOL_VERSION, INCOMPLETE, "python.unsupported"):
        return explained
    if explained and explained.id == TOOL_MISSING and not known:
        return Lack(replace(need, kind="tool"), by_program("gcc"), explained)
    problem = BuildProblem("version", wanted=need.wanted, found=need.version)
    if need.state == "wrong":
        id = TOOL_VERSION if is_tool and need.name != "protoc" else VERSION
        summary = version_summary(need.name, problem)
        if need.name == "protoc":
            summary = f"protoc {need.version} does not fit the headers, which are {need.wanted[2:]}"
        fix: tuple[str, ...] = (f"Install {need.name} {wanted_words(problem)}".strip() + ".",)
    else:
        id = known.missing_id if known else TOOL_MISSING if is_tool else MISSING
        id = TOOL_MISSING if is_tool and id == MISSING else id
        id = "python.package-missing" if need.kind == "python" else id
        summary = f"The build needs {described(need, known)}, and did not find it"
        fix = explained.fix if explained else (f"Install {known.name if known else need.name}.",)
    said = [row("It says", line) for line in own_words(need.message.strip().split("\n", 1)[-1])[:1]]
    finding = Finding(
        Severity.ERROR, subject=need.name, summary=summary, evidence=tuple(said), fix=fix,
        observed=True, id=id,
    )  # fmt: skip
    return Lack(need, known, finding)


def described(need: BuildNeed, known: Dependency | None) -> str:
    """ "gsl/gsl_rng.h from GSL", "-lfoo", "a Fortran compiler"."""
    if need.kind == "compiler":
        return f"a {need.name} compiler"
    bare = need.kind == "library" and not re.search(r"^lib.*\.|/|^-l", need.name)
    name = (
        f"-l{need.name}" if bare else need.path or need.name if need.kind == "tool" else need.name
    )
    return f"{name} from {known.name}" if known and need.kind in ("header", "library") else name


def _without_line_numbers(finding: Finding) -> Finding:
    """They count in an output that the user has not seen."""
    lines = [re.sub(r"^Line \d+ +", row("", ""), each) for each in finding.evidence]
    if lines and lines[0] != finding.evidence[0]:
        lines = lines[1:] if lines[1:] and "/Modules/" in lines[0] else lines
        lines[0] = row("It says", lines[0].strip())
    return replace(finding, evidence=tuple(lines))
