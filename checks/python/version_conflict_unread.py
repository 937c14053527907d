"""Packages whose versions could not be checked."""

from collections.abc import Iterator

from envdoctor.facts.conda import CondaPackages
from envdoctor.facts.python import Modules, Packages, Unread
from envdoctor.facts.python_files import Extensions
from envdoctor.plugin import Unknown, check, whole_machine

from ..job.imports import JobImports, about_packages
from .conda_needs import CondaGaps
from .requirements import Unmet
from .unread import unknown


@check("python.version-conflict", when=whole_machine)
def packages_unread(
    packages: Packages, modules: Modules | None, extensions: Extensions | None, imports: JobImports
) -> Iterator[Unknown]:
    """The metadata, modules and compiled files of the numerical packages were all read."""
    unread = [*packages.unread, *(modules.unread if modules else ())]
    if extensions:
        unread += extensions.unreadable
        unread += [
            Unread(name, "too large to read for its NumPy ABI") for name in extensions.unread
        ]
    return (unknown(each, imports) for each in unread)


@check("python.version-conflict", when=about_packages)
def requirements_unread(
    unmet: Unmet, conda: CondaPackages | None, gaps: CondaGaps | None, imports: JobImports
) -> Iterator[Unknown]:
    """Every requirement, and every record of conda's, could be read."""
    for each in conda.unread if conda else ():
        yield Unknown(each.reason, asked=imports.includes_package(each.package))
    yield from unmet.unknown(is_installed=True)
    yield from gaps.unknown(is_installed=True) if gaps else ()
