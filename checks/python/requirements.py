"""The requirements of installed packages that are not met, and how much each matters."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from envdoctor.facts.conda import CondaPackages, conda_names
from envdoctor.facts.python import Interpreter, Package, Packages, is_numerical
from envdoctor.facts.python_demands import Demand, Undecided, with_undecided
from envdoctor.facts.python_ranges import contains
from envdoctor.facts.python_requirements import parse_version
from envdoctor.model.paths import is_within
from envdoctor.model.record import record
from envdoctor.plugin import Severity, Unknown, derived

from ..advice.constraints import is_framework
from ..job.imports import JobImports
from ..matrix.breaks import checks_at_import, known_breaks
from .excuses import Excuse, Excuses, is_the_systems_choice
from .installed import Installed

MISSING, CONFLICT = "python.package-missing", "python.version-conflict"
ROWS_SHOWN = 12


class Shortfall(NamedTuple):
    demand: Demand
    severity: Severity
    why: str  # what makes it more or less than a plain unmet requirement


@record
class Unmet:
    packages: Packages
    shortfalls: tuple[Shortfall, ...]  # the worst first
    removed: tuple[str, ...] = ()  # conda's, which something else removed
    undecided: tuple[Undecided, ...] = ()

    def unknown(self, is_installed: bool) -> Iterator[Unknown]:
        """The requirements that could not be judged, of installed packages or of absent ones."""
        for each in self.undecided:
            if each.is_installed == is_installed:
                yield Unknown(f"cannot evaluate {each.asker.label}'s requirement {each.line[:80]}")


@derived
def unmet_requirements(
    packages: Packages,
    installed: Installed,
    interpreter: Interpreter | None,
    conda: CondaPackages | None,
    imports: JobImports,
) -> Unmet:
    listed = (*installed.by_name.values(), *packages.packages)
    if conda:
        listed = tuple(_marked_as_conda_s(listed, conda))
    return judge(replace(packages, packages=listed), interpreter, conda, imports)


def _marked_as_conda_s(packages: Iterable[Package], conda: CondaPackages) -> Iterator[Package]:
    """Some of conda's packages have no INSTALLER file, or that of the tool that built them."""
    records = {(name, each.version) for name, each in conda.by_name().items()}
    for each in packages:
        names = conda_names(each.name) if is_within(each.location, conda.prefix) else ()
        is_recorded = any((name, each.version) in records for name in names)
        yield replace(each, installer="conda") if is_recorded else each


def judge(
    packages: Packages,
    interpreter: Interpreter | None,
    conda: CondaPackages | None = None,
    imports: JobImports | None = None,
) -> Unmet:
    """Without `imports`, the whole environment is asked about."""
    excuses, found = Excuses(packages, interpreter, conda), []
    by_name, imports, undecided = packages.by_name(), imports or JobImports(None), []
    for demand in with_undecided(by_name.get, interpreter.markers if interpreter else {}, by_name):
        if isinstance(demand, Undecided):
            undecided += [demand] if imports.includes_package(demand.asker.name) else []
            continue
        if _has_no_version(demand) and imports.includes_package(demand.asker.name):
            undecided.append(Undecided(demand.asker, demand.text, True))
        can_tell = demand.found or (packages.complete and demand.asker.requirements is not None)
        if demand.is_met or not can_tell or is_the_systems_choice(demand):
            continue
        failure = _known_failure(demand)
        if severity := _severity(demand, bool(failure), imports):
            excuse = excuses.of(demand, bool(failure))
            why = f"{excuse.why[0].upper()}{excuse.why[1:]}." if excuse else failure
            found.append(Shortfall(demand, lessened(severity, excuse), why))
    found.sort(key=lambda each: -each.severity.weight)
    return Unmet(packages, tuple(found), conda.removed if conda else (), tuple(undecided))


def _has_no_version(demand: Demand) -> bool:
    """Whether a range is asked of a package whose version is not valid."""
    found, is_read = demand.found, demand.asker.requirements is not None
    if not (found and is_read and demand.requirement.specifier) or parse_version(found.version):
        return False
    return not is_the_systems_choice(demand)


def severity_of_misfit(package: Package, certain: bool, imports: JobImports) -> Severity | None:
    """For a package whose requirement is out of range. None if that is not what was asked about."""
    if imports.question == "environment":
        return Severity.ERROR
    if not imports.includes_package(package.name):
        return None
    if imports.question == "import":  # the real import gives the verdict
        return Severity.NOTE
    if imports.question == "other" and not is_numerical(package.name):
        return None
    return Severity.ERROR if certain else Severity.WARNING


def lessened(severity: Severity, excuse: Excuse | None) -> Severity:
    return min(severity, excuse.at_most, key=lambda each: each.weight) if excuse else severity


def _severity(demand: Demand, certain: bool, imports: JobImports) -> Severity | None:
    asker, question = demand.asker, imports.question
    by_framework = is_framework(asker)
    if question == "job" and not imports.includes_package(asker.name):
        # The job may yet import it, under a condition.
        if demand.found and is_numerical(asker.name) and is_numerical(demand.name):
            return Severity.WARNING if certain or not imports.modules else Severity.NOTE
        return Severity.WARNING if by_framework and not (demand.found or imports.modules) else None
    if question == "other" and not (demand.found and is_numerical(demand.name)):
        return None
    # A framework imports some of its requirements late, as torch does sympy for an optimizer.
    if question == "import" and by_framework and not demand.found:
        return Severity.ERROR if asker.name in imports.packages else None
    return severity_of_misfit(asker, certain or not demand.found, imports)


def _known_failure(demand: Demand) -> str:
    if not demand.found:
        return ""
    if checks_at_import(demand.asker, demand.name):
        return f"{demand.asker.name} checks this when it is imported, and refuses to start."
    for known in known_breaks(demand.asker):
        if known.other == demand.name and contains(known.failing, demand.found.version):
            if known.row.stops_import:
                return known.why
    return ""
