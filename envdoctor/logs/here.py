"""Confirms or rules out, on this machine, what a log suggests."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from envdoctor.facts.install import InstallAdvice
from envdoctor.facts.python import Interpreter, Packages, normalised
from envdoctor.logs.findings import Lead, merged
from envdoctor.logs.signatures import Signatures
from envdoctor.model.diagnosis import Diagnosis
from envdoctor.model.fact import known
from envdoctor.model.finding import Finding, Severity, row
from envdoctor.model.shell import Command, command, powershell
from envdoctor.model.snapshot import Snapshot

_OF_ANY_PACKAGE = ("python.package-missing", "python.version-conflict", "python.unsupported")


def checked_on_machine(
    leads: Sequence[Lead],
    snapshot: Snapshot,
    machine: Diagnosis,
    signatures: Signatures,
    advice: InstallAdvice | None = None,
) -> list[Lead]:
    """Add the machine's findings that concern the log, and turn what it rules out into notes."""
    ids = {lead.finding.id for lead in leads if lead.finding.severity is not Severity.NOTE}
    relevant = [
        replace(each, evidence=(row("Here", "Found on this machine:"), *each.evidence))
        for each in machine.findings
        if each.severity is not Severity.NOTE
        and ids & {each.id, *signatures.cause(each.id).explains}
        and not _is_about_other_packages(each, leads, snapshot)
    ]
    relevant += _damaged_providers(leads, snapshot, machine)
    found = {each.id for each in relevant}
    rest = [
        lead if lead.finding.id in found else _unconfirmed(lead, machine, signatures)
        for lead in leads
    ]
    completed = (_with_versions(lead, snapshot) for lead in merged(rest, relevant))
    return [_with_own_installer(lead, snapshot, advice) for lead in completed]


def _damaged_providers(
    leads: Sequence[Lead], snapshot: Snapshot, machine: Diagnosis
) -> Iterator[Finding]:
    """A module that a log calls missing may be installed, and have lost its files."""
    packages = known(snapshot.get(Packages), Packages(()))
    missing = [lead.finding for lead in leads if lead.finding.id == "python.package-missing"]
    for lack in missing:
        modules = re.findall(r"No module named '?(\w+)", " ".join(lack.evidence))
        owners = {owner.name for module in modules for owner in packages.providers(module)}
        for each in machine.errors:
            if each.id == "python.install-damaged" and owners & {*each.affects}:
                evidence = (row("Here", "Found on this machine:"), *each.evidence)
                yield replace(each, evidence=evidence, affects=(*each.affects, lack.subject))


def _with_own_installer(lead: Lead, snapshot: Snapshot, advice: InstallAdvice | None) -> Lead:
    """A log seldom shows which Python ran, or which installer its environment has."""
    python = known(snapshot.get(Interpreter), None)
    if lead.checked or not (python and isinstance(advice, InstallAdvice)):
        return lead
    write = powershell if snapshot.target.windows else command
    guesses = ("python", python.path, f"{python.prefix}/bin/python")
    starts = [f"{write(each, '-m', 'pip', 'install')} " for each in guesses]

    def rewritten(step: str) -> tuple[str, ...]:
        start = next((each for each in starts if step.startswith(each)), "")
        rest = step.removeprefix(start)
        # shlex would misread a backslash, in PowerShell or between $' and '.
        if not (start and isinstance(step, Command)) or "\\" in rest:
            return (step,)
        return advice.steps(shlex.split(rest))

    fix = tuple(new for step in lead.finding.fix for new in rewritten(step))
    return lead._replace(finding=replace(lead.finding, fix=fix))


def _is_about_other_packages(found: Finding, leads: Sequence[Lead], snapshot: Snapshot) -> bool:
    """An environment often has unmet requirements that have nothing to do with the failure."""
    same = [lead.finding for lead in leads if lead.finding.id == found.id]
    if found.id not in _OF_ANY_PACKAGE or not same:
        return False
    installed = known(snapshot.get(Packages), Packages(())).by_name()
    in_log = {word for each in same for word in _words(each)}
    named = {e.name for e in installed.values() if in_log & {e.name, *map(normalised, e.modules)}}
    if found.id == "python.package-missing":  # what is absent is on no list
        named |= in_log & set(map(normalised, (found.subject, *found.affects)))
    elif not named:
        return False
    return named.isdisjoint(_words(found))


def _words(finding: Finding) -> set[str]:
    texts = (finding.summary, *(e for e in (finding.subject, *finding.affects) if "/" not in e))
    return set(map(normalised, re.findall(r"[A-Za-z][\w-]*", " ".join(texts))))


def _with_versions(lead: Lead, snapshot: Snapshot) -> Lead:
    """A log seldom shows the versions of the packages that a finding names."""
    finding, packages = lead.finding, known(snapshot.get(Packages), None)
    if lead.checked or not packages or not finding.id.startswith("python."):
        return lead
    words = re.findall(r"[A-Za-z][\w-]*", " ".join((finding.subject, *finding.affects)))
    named = filter(None, (packages.get(name) for name in dict.fromkeys(map(normalised, words))))
    if not (labels := ", ".join(each.label for each in named)):
        return lead
    here = row("Here", f"{snapshot.target.python} has {labels}.")
    return lead._replace(finding=replace(finding, evidence=(*finding.evidence, here)))


def _unconfirmed(lead: Lead, machine: Diagnosis, signatures: Signatures) -> Lead:
    finding = lead.finding
    if finding.severity is Severity.NOTE:
        return lead
    unknown = [each.reason for each in machine.skipped if each.id == finding.id]
    if unknown or finding.id not in machine.passed:
        verdict = f"Could not tell: {(*unknown, 'no check for it applies to this machine')[0]}."
    elif not signatures.cause(finding.id).lasting and finding.severity is Severity.ERROR:
        verdict = "Not looked for: it depends on the program, and the log shows it."
    elif not signatures.cause(finding.id).lasting:
        verdict = "Could not tell: it depends on the program, which was not examined."
    elif finding.severity is Severity.ERROR:
        verdict = "Not found now. The program may have run with other settings, or elsewhere."
    else:
        verdict = f"The check {finding.id} passes on this machine, in this shell."
        summary = f"Ruled out here: {finding.summary}"
        finding = replace(finding, severity=Severity.NOTE, summary=summary, fix=())
    evidence = (*finding.evidence, row("Here", verdict))
    return lead._replace(finding=replace(finding, evidence=evidence))
