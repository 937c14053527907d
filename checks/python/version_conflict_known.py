"""Pairs of releases that are known not to work together, though their requirements allow it."""

from collections.abc import Iterable, Iterator

from envdoctor.catalogue.schema import Break
from envdoctor.facts.python import Package
from envdoctor.facts.python_installs import InstalledFiles
from envdoctor.facts.python_ranges import contains
from envdoctor.model.paths import is_within
from envdoctor.plugin import Command, Finding, Severity, check, row

from ..advice.installer import Installer, Steps
from ..job.imports import JobImports, about_packages
from ..matrix.breaks import KnownBreak, known_breaks
from .excuses import packager_of
from .installed import place_of
from .requirements import CONFLICT, MISSING, Unmet, severity_of_misfit


@check(CONFLICT, when=about_packages)
def known_to_break(
    unmet: Unmet, installer: Installer, imports: JobImports, files: InstalledFiles | None
) -> Iterator[Finding]:
    """The catalogue lists an installed release as failing with another one."""
    # Of two versions in one folder, this may be the one that the other finding's fix removes.
    twins = files.twins if files and imports.question == "environment" else ()
    doubled = {each.packages[0].name for each in twins}
    for package in (e for e in unmet.packages.by_name().values() if e.name not in doubled):
        yield from break_findings(package, None, installer, imports)


def break_findings(
    package: Package, rows: Iterable[Break] | None, installer: Installer, imports: JobImports
) -> Iterator[Finding]:
    """For these rows about the package, or for the catalogue's."""
    for known in known_breaks(package, rows):
        other = installer.packages.get(known.other)
        if not (contains(known.failing, other.version) if other else _lacks(known, installer)):
            continue
        # What its own requirements forbid is reported as that.
        if any(
            e.asker.name == package.name and not e.is_met for e in installer.demands_on(known.other)
        ):
            continue
        if not (severity := _severity(known, other, imports)):
            continue
        verb = "does not import" if known.row.when == "import" else "partly fails"
        yield Finding(
            severity,
            id=CONFLICT if other else MISSING,
            subject=place_of(other) if other else known.other,
            summary=f"{package.label} {verb} "
            + (f"with {other.label}" if other else f"without {known.other}"),
            evidence=(
                *([row("It loads", f"{other.label} in {other.location}")] if other else []),
                *([row("Why", known.why)] if known.why else []),
                *([row("Unless", "you have patched it.")] if known.row.often_patched else []),
                row("Source", known.row.source),
            ),
            fix=_fix(known, installer),
        )


def _fix(known: KnownBreak, installer: Installer) -> Steps:
    name, wanted = known.package.name, known.other + "".join(known.working[:1])
    steps = installer.satisfy(wanted, asker="" if known.row.is_last else name)
    if known.row.is_last and not any(isinstance(each, Command) for each in steps):
        return *steps, f"No later {name} fixes it. Patch it, or give it an environment of its own."
    return "Install versions that work together:", *steps


def _lacks(known: KnownBreak, installer: Installer) -> bool:
    """Only in a plain venv does a package without metadata surely lack its files too."""
    python, packages = installer.interpreter, installer.packages
    if not (known.row.uses and python and python.kind == "venv" and packages.complete):
        return False
    module = known.row.uses.replace(":", ".").partition(".")[0]
    inside = all(is_within(each.location, python.prefix) for each in packages.packages)
    return inside and known.row.when == "import" and not packages.providers(module)


def _severity(known: KnownBreak, other: Package | None, imports: JobImports) -> Severity | None:
    certain = known.row.stops_import
    severity = severity_of_misfit(known.package, certain, imports)
    if imports.question == "import" and certain:  # the real import reports it
        return None
    packager = packager_of(known.package)
    if severity and other and packager and packager == packager_of(other):
        if packager != "conda":
            return Severity.NOTE
        certain = False  # a packager may have patched it
    return Severity.WARNING if severity is Severity.ERROR and not certain else severity
