"""Installed packages whose files are missing or cut short, and what interrupted installs leave."""

from collections.abc import Iterator
from dataclasses import replace

from envdoctor.facts.images import base_name
from envdoctor.facts.python import Package
from envdoctor.facts.python_installs import (
    Damage,
    DeadEditable,
    InstalledFiles,
    Leftover,
    import_names,
    whole_environment,
)
from envdoctor.plugin import Finding, Severity, Unknown, check, row

from ..advice.files import remove_command
from ..advice.installer import Installer
from ..advice.search_order import listed
from .faults import Fault, findings
from .unread import without_record


@check("python.install-damaged", when=whole_environment)
def files_damaged(files: InstalledFiles, installer: Installer) -> Iterator[Finding | Unknown]:
    """Each package has the files that it lists, and each editable install has its source."""
    yield from findings(damage_faults(files, installer))
    if slimmed := [e for e in files.damaged if e.dropped and not (e.missing or e.cut)]:
        yield Finding(
            Severity.NOTE,
            subject=slimmed[0].dropped,
            summary="Tests, docs, headers or programs were removed from "
            + listed(each.package.name for each in slimmed),
            evidence=tuple(
                row("Missing", _and_more(each.dropped, each.dropped_count)) for each in slimmed[:10]
            ),
            fix=("Imports do not need those files. If you do, reinstall the package.",),
        )
    if replaced := [each for each in files.damaged if each.replaced_by]:
        yield Finding(
            Severity.NOTE,
            subject=replaced[0].package.metadata,
            summary=f"pip replaced conda's {listed(each.package.name for each in replaced)}",
            evidence=tuple(
                row("Found", f"{each.replaced_by}, where conda lists {each.package.label}")
                for each in replaced[:10]
            ),
            fix=("Change each package with one installer: conda may write over pip's files.",),
        )
    for each in files.unread:
        yield Unknown(f"{each.package}: {each.reason}".removeprefix(": "), asked=True)
    yield from without_record(files)
    if files.of_system:
        yield Unknown(f"the files of the system's packages are not read: {listed(files.of_system)}")


def damage_faults(files: InstalledFiles, installer: Installer) -> Iterator[Fault]:
    for damage in files.damaged:
        if damage.missing or damage.cut:
            yield Fault(import_names(_failing_with(damage, installer)), _damaged(damage, installer))
    for dead in files.dead_editables:
        yield Fault(import_names([dead.package]), _dead_editable(dead, installer))
    harmless: list[str] = []
    for each in files.leftovers:
        if each.package and not installer.packages.get(each.package.name):
            yield Fault(import_names([each.package]), _half_removed(each, each.package, installer))
        elif each.hides:
            named = import_names([installer.packages.get(each.hides) or Package(each.hides, "")])
            yield Fault(named, _empty_metadata(each, installer))
        else:
            harmless += each.paths
    if harmless:
        finding = Finding(
            Severity.NOTE,
            subject=harmless[0],
            summary=f"An install or uninstall left {listed(map(base_name, harmless))} behind",
            evidence=tuple(row("Found", path) for path in harmless[:10]),
            fix=("No import uses them. Delete them:", remove_command(installer.target, *harmless)),
        )
        yield Fault(frozenset(), finding)


def _failing_with(damage: Damage, installer: Installer) -> list[Package]:
    """A lost module shows in the traceback. Lost data or libraries fail in the package's users."""
    paths = (*damage.missing, *(each.path for each in damage.cut))
    users = (
        () if all(e.endswith(".py") for e in paths) else installer.demands_on(damage.package.name)
    )
    return [damage.package, *(each.asker for each in users)]


def _and_more(first: str, count: int) -> str:
    return f"{first} and {count - 1} more" if count > 1 else first


def _damaged(damage: Damage, installer: Installer) -> Finding:
    package, paths = damage.package, (*(each.path for each in damage.cut), *damage.missing)
    count = damage.cut_count or damage.missing_count
    what = f"{_and_more(base_name(paths[0]), count)} {'are' if count > 1 else 'is'}"
    if damage.conda_spec:
        steps = installer.conda(damage.conda_spec, reinstall=True)
    elif package.source:
        steps = installer.editable(package.source)
    else:
        steps = installer.restore(package)
    return Finding(
        Severity.ERROR,
        subject=paths[0],
        summary=f"{package.label} is damaged: {what} {'cut short' if damage.cut else 'missing'}",
        evidence=(
            *(row("Cut", f"{e.path} has {e.size} of {e.recorded} bytes") for e in damage.cut),
            *(row("Missing", path) for path in damage.missing),
            row("Listed in", package.metadata),
        ),
        fix=(
            "Check that the disk is not full, and reinstall it:" if damage.cut else "Reinstall it:",
            *steps,
        ),
        affects=(package.name, package.metadata, *paths, *map(base_name, paths)),
    )


def _dead_editable(dead: DeadEditable, installer: Installer) -> Finding:
    name = dead.package.name
    fix: tuple[str, ...] = (
        f"If the project was moved, install it again from there with `pip install -e FOLDER`. "
        f"If it was deleted, uninstall {name}.",
    )
    if dead.project:
        fix = (f"The project is in {dead.project}. Install it from there:",)
        fix += installer.editable(dead.project)
    return Finding(
        Severity.ERROR,
        subject=dead.link,
        summary=f"{name} is an editable install of {dead.gone}, which is gone",
        evidence=(
            row("Named by", dead.link),
            row("Why", "An editable install holds only the path of its source."),
        ),
        fix=fix,
        affects=(dead.package.metadata,),
    )


def _half_removed(left: Leftover, package: Package, installer: Installer) -> Finding:
    return Finding(
        Severity.ERROR,
        subject=left.paths[0],
        summary=f"An upgrade or uninstall of {package.label} stopped half-way",
        evidence=(
            *(row("Found", path) for path in left.paths),
            row("Why", "pip renames a package's folders before it removes them."),
        ),
        fix=(
            "Delete what is left, and install it again:",
            remove_command(installer.target, *left.paths),
            *installer.restore(replace(package, metadata="")),
        ),
        affects=(package.name,),
    )


def _empty_metadata(left: Leftover, installer: Installer) -> Finding:
    return Finding(
        Severity.ERROR,
        subject=left.paths[0],
        summary=f"{left.hides} has a second .dist-info folder, which has no metadata",
        evidence=(
            row("Found", left.paths[0]),
            row("Why", f"Code that asks for the version of {left.hides} may get None."),
        ),
        fix=("Delete it:", remove_command(installer.target, *left.paths)),
    )
