"""Installed packages that do not support this Python."""

from collections.abc import Iterator

from envdoctor.facts.python import Interpreter, Package, Packages
from envdoctor.facts.python_installs import InstalledFiles
from envdoctor.facts.python_ranges import contains, intersection
from envdoctor.facts.python_requirements import parse_requirement
from envdoctor.plugin import Finding, Severity, Unknown, check, row

from ..advice.installer import Installer
from ..job.imports import JobImports, about_packages
from .excuses import Excuse, Excuses
from .installed import place_of
from .requirement_findings import NO_CHANGE
from .requirements import ROWS_SHOWN, lessened, severity_of_misfit


@check("python.unsupported", when=about_packages)
def requires_another_python(
    packages: Packages,
    interpreter: Interpreter,
    files: InstalledFiles | None,
    installer: Installer,
    imports: JobImports,
) -> Iterator[Finding | Unknown]:
    """This Python is outside a package's Requires-Python."""
    python, excuses = str(interpreter.version), Excuses(packages, interpreter, None)
    groups: dict[Severity, list[Package]] = {}
    for package in packages.by_name().values():
        versions = package.requires_python
        if not (versions and (severity := severity_of_misfit(package, False, imports))):
            continue
        if not _is_range(versions):  # pip warns, and installs it on any Python
            yield Unknown(
                f"{package.label} has a Requires-Python that is not valid: {versions[:80]}"
            )
        elif not contains(versions, python):
            excuse = excuses.of_package(package)
            if package.installer == "uv" and _is_too_new(python, package):
                excuse = Excuse(Severity.WARNING, "uv ignores an upper bound, on purpose")
            groups.setdefault(lessened(severity, excuse), []).append(package)
    for severity, group in groups.items():
        first, others = group[0], len(group) - 1
        later = {each.name: _is_too_new(python, each) for each in group}
        foreign = [e.file for e in (files.foreign if files else ()) if e.package.name in later]
        yield Finding(
            severity,
            subject=place_of(first),
            summary=f"{first.label} needs Python {first.requires_python}, but this is {python}"
            + (f" (and {others} more like it)" if others else ""),
            evidence=tuple(
                row("Asked", f"Python {each.requires_python}, by {each.label} in {each.location}")
                for each in group[:ROWS_SHOWN]
            ),
            fix=NO_CHANGE
            if severity is Severity.NOTE
            else (
                "Install a release for this Python:",
                *installer.move(later),
                f"If there is none, make the environment with Python {first.requires_python}.",
            ),
            affects=(*map(place_of, group[1:]), *filter(None, foreign)),
        )


def _is_range(versions: str) -> bool:
    requirement = parse_requirement(f"any{versions}")
    return bool(requirement and requirement.name == "any")


def _is_too_new(python: str, package: Package) -> bool:
    return intersection(package.requires_python, f">{python}") is None
