"""The `depends` and `constrains` of conda's packages that are not met."""

from collections.abc import Iterator
from typing import NamedTuple

from envdoctor.facts.conda import CondaPackage, CondaPackages, conda_names
from envdoctor.facts.conda_specs import matches, spec_name
from envdoctor.facts.python import Package, normalised
from envdoctor.facts.system import System
from envdoctor.model.record import record
from envdoctor.plugin import Finding, Severity, Unknown, derived, row

from ..advice.installer import Installer
from ..job.imports import JobImports
from .requirement_findings import NO_CHANGE
from .requirements import ROWS_SHOWN, Unmet


class Gap(NamedTuple):
    asker: CondaPackage
    spec: str
    found: CondaPackage | None
    severity: Severity
    why: str = ""

    @property
    def name(self) -> str:
        return spec_name(self.spec)


@record
class CondaGaps:
    prefix: str
    gaps: tuple[Gap, ...]  # the worst first
    undecided: tuple[Gap, ...] = ()  # specs of a form that is not understood

    def unknown(self, is_installed: bool) -> Iterator[Unknown]:
        for each in self.undecided:
            if bool(each.found) == is_installed:
                yield Unknown(f"cannot evaluate {each.asker.label}'s requirement {each.spec[:80]}")


@derived
def conda_gaps(
    conda: CondaPackages, unmet: Unmet, system: System | None, imports: JobImports
) -> CondaGaps:
    records = {each.name: each for each in conda.packages}
    if system and system.libc == "glibc" and system.libc_version:
        records["__glibc"] = CondaPackage("__glibc", str(system.libc_version))
    used = {name for each in imports.packages for name in conda_names(each)}
    wheels = [each for each in unmet.packages.by_name().values() if each.installer != "conda"]
    stand_ins = {name: each for each in wheels for name in conda_names(each.name)}
    gaps: list[Gap] = []
    undecided: list[Gap] = []
    for asker in conda.packages:
        if imports.question == "environment" or normalised(asker.name) in used:
            for spec, found, is_sure in _unmet(asker, records):
                wheel = stand_ins.get(normalised(spec_name(spec)))
                (gaps if is_sure else undecided).append(_gap(asker, spec, found, wheel, imports))
    gaps.sort(key=lambda each: -each.severity.weight)
    return CondaGaps(conda.prefix, tuple(gaps), tuple(undecided))


def _unmet(
    asker: CondaPackage, records: dict[str, CondaPackage]
) -> Iterator[tuple[str, CondaPackage | None, bool]]:
    """Each spec that may be unmet, what is installed, and whether it surely is unmet."""
    for specs, is_needed in ((asker.depends or (), True), (asker.constrains, False)):
        for spec in specs:
            name = spec_name(spec)
            if found := records.get(name):
                if not (fits := matches(spec, found)):
                    yield spec, found, fits is False
            # A name like __cuda stands for a part of the machine; brackets may hold a condition.
            elif is_needed and not name.startswith("__"):
                yield spec, None, "[" not in spec


def _gap(
    asker: CondaPackage,
    spec: str,
    found: CondaPackage | None,
    wheel: Package | None,
    imports: JobImports,
) -> Gap:
    if wheel:  # the requirements in the packages' own metadata judge its version
        return Gap(
            asker, spec, found, Severity.NOTE, f"{wheel.label} from a wheel stands in for it."
        )
    if (asker.name, spec_name(spec)) == ("python", "pip"):
        return Gap(
            asker, spec, found, Severity.NOTE, "conda adds pip by default. Python runs without it."
        )
    if imports.question == "import":
        return Gap(asker, spec, found, Severity.NOTE)
    certain = imports.question == "environment" or not found
    return Gap(asker, spec, found, Severity.ERROR if certain else Severity.WARNING)


def gap_findings(prefix: str, gaps: list[Gap], installer: Installer) -> Iterator[Finding]:
    """One for each severity, as one run of the solver mends them all."""
    for severity in dict.fromkeys(each.severity for each in gaps):
        group = [each for each in gaps if each.severity is severity]
        first, others = group[0], len({each.name for each in group}) - 1
        found = first.found and f"{first.found.version} {first.found.build}".strip()
        state = f"but it is {found}" if found else "which is not installed"
        rows = [
            row("Asked", f"{each.spec}, by {each.asker.label}{'. ' * bool(each.why)}{each.why}")
            for each in group[:ROWS_SHOWN]
        ]
        yield Finding(
            severity,
            subject=first.name,
            summary=f"conda's {first.asker.label} needs {first.spec}, {state}"
            + (f" (and {others} more like it)" if others else ""),
            evidence=(*rows, row("In", f"{prefix}/conda-meta")),
            fix=_fix(prefix, group, installer),
            affects=tuple(each.name for each in group),
        )


def _fix(prefix: str, gaps: list[Gap], installer: Installer) -> tuple[str, ...]:
    if gaps[0].severity is Severity.NOTE:
        return NO_CHANGE
    specs = {each.name: each.spec for each in reversed(gaps)}
    if "__glibc" in specs:
        return ("It was made on a newer Linux. Create the environment again on this machine.",)
    return "Let the solver complete the environment:", *installer.solve(prefix, *specs.values())
