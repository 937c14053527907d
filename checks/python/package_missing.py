"""Packages that an installed one requires, or that a job imports, and that are not installed."""

from collections.abc import Iterator

from envdoctor.facts.python import Packages, normalised
from envdoctor.facts.python_requirements import required_name
from envdoctor.plugin import Finding, Severity, Unknown, check, for_train, row

from ..advice.installer import Installer, Steps
from ..job.imports import about_packages
from ..matrix import modules
from ..matrix.api_changes import changes
from .conda_needs import CondaGaps, gap_findings
from .requirement_findings import absent_findings
from .requirements import MISSING, Unmet


@check(MISSING, when=about_packages)
def requirement_absent(
    unmet: Unmet, conda: CondaGaps | None, installer: Installer
) -> Iterator[Finding | Unknown]:
    """An installed package requires another, by its own metadata or by conda's, that is absent."""
    gaps = [each for each in conda.gaps if not each.found] if conda else []
    if conda:
        yield from gap_findings(conda.prefix, gaps, installer)
        yield from conda.unknown(is_installed=False)
    reported = frozenset(normalised(e.name) for e in gaps if e.severity is not Severity.NOTE)
    yield from absent_findings(unmet, installer, reported)
    yield from unmet.unknown(is_installed=False)


@check(MISSING, when=for_train)
def import_absent(packages: Packages, installer: Installer) -> Iterator[Finding]:
    """The job's script imports a module that is not installed."""
    has_hooks = any(each.source for each in packages.packages)  # an editable install may find it
    for module in packages.absent_imports:
        requirement = modules.requirement_for(module)
        is_listed = packages.providers(module) or packages.get(required_name(requirement or module))
        if (has_hooks and (is_listed or not requirement)) or module in changes():
            continue
        fix: Steps = (f"Install the package that provides {module}; see the project's README.",)
        if modules.depends_on_platform(module):
            fix = (f"Install the build of {requirement} that suits this machine.",)
        elif requirement and not is_listed:
            fix = ("Install it:", *installer.satisfy(requirement))
        yield Finding(
            Severity.ERROR if requirement else Severity.WARNING,
            subject=required_name(requirement) or module,
            summary=f"The job imports {module}, which is not installed",
            evidence=(row("Not in", installer.target.python or "this Python"),),
            fix=fix,
        )
