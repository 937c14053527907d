"""Imports that failed in a child: those of a script or module, and the frameworks under --live."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from envdoctor.facts.gpus import Gpus
from envdoctor.facts.images import Image, Images, base_name
from envdoctor.facts.live_imports import Attempt, LiveImports
from envdoctor.facts.python import Framework, Frameworks
from envdoctor.facts.script_imports import ImportFailure, ImportRun, Raised, ScriptImports
from envdoctor.model.record import record
from envdoctor.plugin import (
    Command,
    Finding,
    Severity,
    Target,
    Unknown,
    check,
    derived,
    for_imports,
    row,
)

from ..advice.installer import Installer
from .failed_import import FailedImport
from .failed_import_cause import BROKEN, Causes
from .script_faults import script_faults

# Each of these has a check here, so that --require and the trial of a remedy find it.
_IDS = (
    "python.env-broken", "python.module-shadowed", "python.wrong-environment",
    "python.duplicate-install", "python.wheel-mismatch", "python.install-damaged",
    "python.unsupported", "python.package-missing", "python.version-conflict",
    "loader.library-missing", "loader.symbol-missing", "loader.bad-binary", "cpu.feature-missing",
    "driver.missing", "cudnn.missing", "cudnn.version-mismatch", "gpu.arch-unsupported",
    "gpu.memory-low", "blas.missing",
)  # fmt: skip
_DOING = {"import": "at import", "cudnn": "as it loads its GPU libraries", "gpu": "on the GPU"}
_SHOWN_LINES = 4


def _imports_something(target: Target) -> bool:
    return target.live or for_imports(target)


@record
class _Failures:
    findings: tuple[Finding, ...]
    gaps: tuple[Unknown, ...]

    def of(self, id: str) -> Iterator[Finding]:
        return (each for each in self.findings if (each.id if each.id in _IDS else BROKEN) == id)


@derived
def failures(
    scripts: ScriptImports | Unknown | None,
    live: LiveImports | Unknown | None,
    frameworks: Frameworks | None,
    images: Images | None,
    causes: Causes,
    installer: Installer,
) -> _Failures:
    """Each cause once. One that the loader checks predict is left to them and their fix."""
    found: list[Finding | Unknown] = [each for each in (scripts, live) if isinstance(each, Unknown)]
    for run in scripts.runs if isinstance(scripts, ScriptImports) else ():
        found += script_faults(run, causes, installer)
    for attempt in live.attempts if isinstance(live, LiveImports) else ():
        if attempt.failed:
            found += _of_framework(attempt, _framework(attempt, frameworks), causes, installer)
    faulty = [name for image in (images.images if images else ()) for name in _faulty_files(image)]
    unique: dict[object, Finding] = {}
    for each in found:
        if isinstance(each, Finding) and not _is_among(each.subject, faulty):
            commands = [step for step in each.fix if isinstance(step, Command)]
            key = each.id, each.subject, each.severity, *commands
            first = unique.setdefault(key, each)
            if first.summary != each.summary:
                unique[key] = replace(first, evidence=(*first.evidence, row("Also", each.summary)))
    return _Failures(tuple(unique.values()), tuple(e for e in found if isinstance(e, Unknown)))


def _of_framework(
    attempt: Attempt, framework: Framework, causes: Causes, installer: Installer
) -> Iterator[Finding | Unknown]:
    failed = FailedImport(attempt.failure or _as_recorded(attempt), ImportRun(""), installer)
    finding = causes.of(failed, _DOING[attempt.failed])
    # With the framework as its subject, it folds under a cause that the other checks find.
    if finding.id.startswith(("cudnn.", "gpu.", BROKEN)):
        finding = replace(finding, subject=framework.folder or framework.name)
    if attempt.how == "timeout" and attempt.failed != "import":  # the GPU may only be busy
        yield Unknown(f"{framework.label} did not finish its test", asked=True)
        finding = replace(finding, severity=Severity.WARNING)
    yield finding


def _as_recorded(attempt: Attempt) -> ImportFailure:
    """A saved snapshot may have only the message."""
    name, how, message = attempt.framework, attempt.how or "exception", attempt.message
    kind, _, text = message.partition(": ")
    error = Raised(kind, text) if kind.isidentifier() else Raised("OSError", message)
    raised = (error,) if how == "exception" else ()
    failure = ImportFailure(name, f"import {name}", (), how, attempt.ending, raised)
    return replace(failure, printed="" if raised else message, file=attempt.file)


def _faulty_files(image: Image) -> list[str]:
    faulty = [e for e in image.loads if not e.optional and (e.damage or not e.path)]
    names = [load.name for load in faulty if load.family != "cuda"]
    for each in image.unresolved:
        names += [each.requester, each.provider or each.requester]
    return list(map(base_name, names))


def _is_among(file: str, names: list[str]) -> bool:
    """Whether the file has one of these names. libcudnn.so.9.1.0 counts as libcudnn.so.9."""
    return any(re.fullmatch(rf"{re.escape(name)}(\.\d+)*", base_name(file)) for name in names)


def _framework(attempt: Attempt, frameworks: Frameworks | None) -> Framework:
    found = frameworks.get(attempt.framework) if frameworks else None
    return found or Framework(attempt.framework, "")


@check(BROKEN, when=_imports_something)
def import_fails(
    found: _Failures, live: LiveImports | None, frameworks: Frameworks | None, gpus: Gpus | None
) -> Iterator[Finding | Unknown]:
    """A package fails when it is imported or used, for a reason that no other check covers."""
    yield from found.of(BROKEN)
    yield from found.gaps
    for attempt in live.attempts if live else ():
        framework = _framework(attempt, frameworks)
        if attempt.gpus == 0 and framework.flavour == "cuda" and gpus and gpus.visible:
            said = attempt.message.splitlines()[-_SHOWN_LINES:]
            yield Finding(
                Severity.WARNING,  # a symptom of many faults, which must come before it
                subject=framework.folder or framework.name,
                summary=f"{framework.label} sees no GPU, though the driver lists some",
                evidence=tuple(row("It said", line[:300]) for line in said if line.strip()),
                fix=("Fix any other problem listed here first: it is the likely cause.",),
                observed=True,
            )


def _check_for(id: str) -> Callable[..., Iterator[Finding]]:
    @check(id, when=_imports_something)
    def failed_in_child(found: _Failures) -> Iterator[Finding]:
        """A package that was really imported failed in this way."""
        return found.of(id)

    return failed_in_child


# A check has one id, and the registry finds checks among a module's names.
globals().update({id: _check_for(id) for id in _IDS})
