"""Installed wheels that were built for another Python, processor, system or C library."""

from collections.abc import Iterator
from dataclasses import replace

from envdoctor.facts.python import Interpreter, Package
from envdoctor.facts.python_files import Extensions
from envdoctor.facts.python_installs import (
    ForeignBuild,
    InstalledFiles,
    import_names,
    whole_environment,
)
from envdoctor.facts.shell import ShellSettings
from envdoctor.plugin import (
    Absent,
    Edit,
    Finding,
    Severity,
    Unknown,
    check,
    row,
    whole_machine,
)

from ..advice.installer import Installer
from ..advice.search_order import listed
from ..job.imports import JobImports
from .faults import Fault, findings
from .unread import without_record
from .version_conflict_abi import modules_with

_FILES_SHOWN = 5


@check("python.wheel-mismatch", when=whole_environment)
def built_for_another(
    files: InstalledFiles, settings: ShellSettings | None, installer: Installer
) -> Iterator[Finding | Unknown]:
    """Each wheel's tags and binaries fit the examined Python."""
    yield from findings(foreign_faults(files.foreign, settings, installer))
    yield from without_record(files)
    if tagged := [each for each in files.foreign if not each.file]:
        yield Finding(
            Severity.NOTE,
            subject=tagged[0].package.metadata,
            summary=f"The wheel tags of {listed(e.package.name for e in tagged)} do not fit here",
            evidence=tuple(
                row("Tagged", f"{e.package.label} for {e.built_for}: {', '.join(e.tags)}")
                for e in tagged[:10]
            ),
            fix=("No file in them shows a mismatch. If one does not work, reinstall it.",),
        )


@check("python.wheel-mismatch", when=whole_machine)
def numerical_for_another_python(
    extensions: Extensions,
    interpreter: Interpreter,
    files: InstalledFiles | Absent | Unknown,
    settings: ShellSettings | None,
    installer: Installer,
    imports: JobImports,
) -> Iterator[Finding]:
    """Where not every package is examined, the numerical ones have extensions for this Python."""
    builds = []
    all_examined = isinstance(files, InstalledFiles) and whole_environment(installer.target)
    for each in () if all_examined else extensions.extensions:
        if each.python:
            package = installer.packages.get(each.package) or Package(each.package, each.version)
            package = replace(package, location=each.location, modules=tuple(modules_with(each)))
            here = f"Python {interpreter.version.cut(2)}"
            builds.append(ForeignBuild(package, f"Python {each.python}", here, each.path))
    builds.sort(key=lambda each: not imports.includes(*each.package.modules))
    for modules, finding in foreign_faults(tuple(builds), settings, installer):
        yield replace(finding, severity=imports.severity(*modules))


def foreign_faults(
    builds: tuple[ForeignBuild, ...], settings: ShellSettings | None, installer: Installer
) -> Iterator[Fault]:
    """One for each folder, as packages are copied from another machine together."""
    by_location: dict[str, list[ForeignBuild]] = {}
    for each in builds:
        if each.file:
            by_location.setdefault(each.package.location, []).append(each)
    interpreter = installer.interpreter
    for location, foreign in by_location.items():
        first, packages = foreign[0], [each.package for each in foreign]
        others = f" and {len(foreign) - 1} more were" if len(foreign) > 1 else " was"
        evidence = [row("It finds", each.file) for each in foreign[:_FILES_SHOWN]]
        evidence += [row("Tagged", ", ".join(first.tags))] if first.tags else []
        edit, fix = None, ("Install the builds that fit:", *installer.restore(*packages))
        if interpreter and (written := interpreter.python_path.get(location)) is not None:
            origin = settings.set_in("PYTHONPATH", written) if settings else ""
            evidence.append(row("Why", f"{location} is on PYTHONPATH{origin}."))
            edit, fix = Edit("remove", "PYTHONPATH", written), _install_own(packages, installer)
        finding = Finding(
            Severity.ERROR,
            subject=first.file,
            summary=f"{first.package.label}{others} built for {first.built_for}, "
            f"but this is {first.here}",
            evidence=tuple(evidence),
            fix=fix,
            remedies=((edit,),) if edit else (),
            affects=tuple(each.file for each in foreign),
        )
        yield Fault(import_names(packages), finding)


def _install_own(packages: list[Package], installer: Installer) -> tuple[str, ...]:
    """For those that the environment has no copy of. Only an index's packages are named."""
    location = packages[0].location
    own = {each.name for each in installer.packages.packages if each.location != location}
    lacking = [each for each in packages if each.name not in own]
    if not lacking:
        return ()
    if any(e.installer not in ("pip", "uv") or e.from_url or "+" in e.version for e in lacking):
        return (f"Then install {listed(each.name for each in lacking)} for this Python.",)
    pins = (f"{each.name}=={each.version}" for each in lacking)
    return "Then install them for this Python:", *installer.install(*pins)
