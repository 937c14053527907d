"""Runs the checks on a snapshot, and builds the diagnosis."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TypeGuard

from envdoctor.engine.causes import explanations
from envdoctor.engine.inject import Values
from envdoctor.engine.rank import rank
from envdoctor.engine.registry import Part, Registry
from envdoctor.engine.remedies import with_remedy
from envdoctor.model.diagnosis import Area, Diagnosis, Skipped
from envdoctor.model.fact import Absent, Missing, Unknown, known
from envdoctor.model.finding import Finding, Severity
from envdoctor.model.record import record
from envdoctor.model.runnable import Runnables
from envdoctor.model.shell import Command
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.target import Policy, Target
from envdoctor.plugin import (
    Detail,
    for_build_command,
    for_imports,
    for_locks,
    for_profiles,
    for_versions,
    whole_machine,
)

_AREA_ORDER = (
    "System", "Compilers", "Driver", "GPUs", "Toolkit", "cuDNN", "BLAS", "OpenCL", "Allocator",
    "Python", "Imports", "Lock", "Network", "Limits", "Build", "Loads",
)  # fmt: skip


@record
class Verdicts:
    findings: list[Finding]
    skipped: list[Skipped]
    judged: set[str]  # the ids of which some check reached a verdict
    not_applicable: dict[str, str]
    asked: list[str]  # the ids that could not verify something that the user asked about


def applicable(parts: Iterable[Part], target: Target) -> list[Part]:
    if for_versions(target):
        return [part for part in parts if part.role.when is for_versions]
    if for_build_command(target):  # what is predicted must not contradict the real tool
        return [part for part in parts if part.role.when in (for_build_command, for_profiles)]
    if target.only_locks:  # other faults of the machine are no answer
        return [part for part in parts if part.role.when is for_locks]
    return [part for part in parts if part.role.when(target)]


def run_checks(registry: Registry, snapshot: Snapshot, checks: Iterable[Part]) -> Verdicts:
    """The findings of these checks, not yet ranked."""
    values = Values(registry, snapshot)
    verdicts = Verdicts([], [], set(), {}, [])
    for check in checks:
        id, results = check.role.name, values.yielded_by(check)
        for result in results:
            if _is_finding(result):
                fix = _without_empty_steps(result.fix)
                verdicts.findings.append(replace(result, id=result.id or id, fix=fix))
            elif isinstance(result, Absent):
                verdicts.not_applicable[id] = result.reason
            elif isinstance(result, Unknown):
                verdicts.skipped.append(Skipped(id, result.reason, result.crashed))
                if result.asked:
                    verdicts.asked.append(id)
            else:
                verdicts.skipped.append(Skipped(id, f"{check.label} yielded {result!r}", True))
        verdicts.judged.update(each.id or id for each in results if _is_finding(each))
        if not results:
            verdicts.judged.add(id)
    return verdicts


def _is_finding(value: object) -> TypeGuard[Finding]:
    """A plug-in's mistake must cost only its own check."""
    if not isinstance(value, Finding) or not isinstance(value.severity, Severity):
        return False
    lists = (value.evidence, value.fix, value.affects)
    return all(isinstance(each, tuple | list) for each in lists) and all(
        isinstance(each, str) for each in chain((value.id, value.subject, value.summary), *lists)
    )


def _without_empty_steps(fix: Sequence[str]) -> tuple[str, ...]:
    """Where no command is safe, the reason takes its place after "Install it:"."""
    steps: list[str] = []
    for step in fix:
        if steps and steps[-1].endswith(":") and Command not in (type(steps[-1]), type(step)):
            step = f"{steps.pop()} {step}"
        steps.append(step)
    return tuple(steps)


def evaluate(registry: Registry, snapshot: Snapshot) -> Diagnosis:
    """Judge a snapshot under its own policy. Nothing is read from this machine."""
    # What a project requires of its jobs has no bearing on which versions run.
    policy = Policy() if for_versions(snapshot.target) else snapshot.policy
    checks = applicable(registry.checks, snapshot.target)
    waived = set(policy.ignore) - set(policy.require)
    verdicts = run_checks(registry, snapshot, (e for e in checks if e.role.name not in waived))
    # An ignored check may also find faults of other ids.
    ignored = run_checks(registry, snapshot, (e for e in checks if e.role.name in waived))
    kept = [e for e in (*verdicts.findings, *ignored.findings) if e.id not in policy.ignore]
    explains = explanations(registry, {each.id for each in kept})
    findings = rank((with_remedy(each, snapshot) for each in kept), explains)
    skipped = list(dict.fromkeys([*registry.broken, *_lost_facts(snapshot, verdicts.skipped)]))
    unsure = {each.id for each in skipped}
    required = dict.fromkeys([*policy.require, *verdicts.asked])
    unmet = [id for id in required if id in unsure or id not in verdicts.judged]
    for id in unmet:
        if id not in unsure:
            why = verdicts.not_applicable.get(id) or "it needs another command or option"
            skipped.append(Skipped(id, f"does not apply here: {why}"))
    faulty = {each.id for each in findings if each.severity is not Severity.NOTE}
    passed = sorted(verdicts.judged - faulty - unsure)
    areas = describe_areas(registry, snapshot, findings)
    is_old = "Package.requirements" in snapshot.unrecorded.get("python.packages", ())
    gaps = tuple(_not_checked(snapshot, is_old))
    diagnosis = Diagnosis(findings, tuple(skipped), tuple(passed), tuple(unmet), areas, gaps)
    if for_versions(snapshot.target):
        builds = known(Values(registry, snapshot).lookup(Runnables), Runnables()).each
        return replace(diagnosis, builds=builds)
    return diagnosis


def _not_checked(snapshot: Snapshot, is_old: bool) -> Iterator[str]:
    """What this run does not check, though a reader might assume that it does."""
    target = snapshot.target
    if for_versions(target):
        yield "faults of this machine, or whether these builds fit the installed packages"
        return
    if for_build_command(target):
        from envdoctor.facts.build_run import BuildRun  # other runs do not import it

        if not (isinstance(run := snapshot.get(BuildRun), BuildRun) and run.linked):
            yield "errors that only the whole build shows, such as undefined symbols"
        yield "whether the result runs here"
        return
    if target.locks:
        yield "the hashes and contents of installed files"
    if for_imports(target):
        yield "what packages import only when they are used"
        if target.scripts:
            yield "optional imports, and those by a computed name"
    if target.purpose == "build":
        yield "the project's own dependencies (give its build command after --)"
        if not target.live:
            yield "a trial compile (--live)"
    elif whole_machine(target):
        if target.purpose == "train":
            yield "Python packages that the job does not import"
        elif target.purpose or target.pasted or is_old:
            yield "Python packages other than numerical ones"
        else:
            yield "the contents of installed files"
        if not target.live:
            yield "real imports and GPU kernels (--live)"
    elif target.paths and not target.scripts:
        yield "libraries that a program opens while it runs (--pid)"
    if not whole_machine(target):
        yield "the rest of this machine"


def describe_areas(
    registry: Registry, snapshot: Snapshot, findings: tuple[Finding, ...], *others: Target
) -> tuple[Area, ...]:
    """The areas that apply to the snapshot's target, or to another."""
    values = Values(registry, snapshot)
    by_name: dict[str, list[Part]] = {name: [] for name in _AREA_ORDER}
    for part in registry.areas:
        if any(applicable([part], each) for each in (snapshot.target, *others)):
            by_name.setdefault(part.role.name, []).append(part)
    areas = (_area(name, parts, values, findings) for name, parts in by_name.items())
    return tuple(area for area in areas if area.lines or area.details)


def _area(name: str, parts: list[Part], values: Values, findings: tuple[Finding, ...]) -> Area:
    said = [item for part in parts for item in values.yielded_by(part)]
    lines = [item for item in said if isinstance(item, str) and not isinstance(item, Detail)]
    unknown = [f"unknown: {item.reason}" for item in said if isinstance(item, Unknown)]
    status = "unknown" if unknown else "ok" if lines else "absent"
    if not lines and not unknown:
        lines = [item.reason or "none" for item in said if isinstance(item, Missing)][:1]
    prefixes = tuple(prefix for part in parts for prefix in part.role.ids)
    severities = {each.severity for each in findings if each.id.startswith(prefixes)}
    worst = [level.value for level in (Severity.ERROR, Severity.WARNING) if level in severities]
    details = tuple(item for item in said if isinstance(item, Detail))
    return Area(name, (*worst, status)[0], tuple(dict.fromkeys(lines + unknown)), details)


def _lost_facts(snapshot: Snapshot, skipped: list[Skipped]) -> list[Skipped]:
    """Add the probes that crashed unnoticed, because every check could do without them."""
    reasons = {each.reason for each in skipped}
    lost = []
    for key, fact in snapshot.facts.items():
        if isinstance(fact, Unknown) and fact.crashed and fact.reason not in reasons:
            reasons.add(fact.reason)
            lost.append(Skipped(f"probe.{key}", fact.reason, crashed=True))
    if not snapshot.facts and not snapshot.target.pasted and skipped:
        lost.append(Skipped("snapshot", "it has no facts", crashed=True))
    return skipped + lost
