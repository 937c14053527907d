"""Libraries that the extension modules of installed packages need."""

from collections.abc import Iterator
from dataclasses import replace

from envdoctor.facts.images import Images, base_name
from envdoctor.facts.python_installs import (
    ExtensionLibraries,
    InstalledFiles,
    Unloadable,
    import_names,
    whole_environment,
)
from envdoctor.facts.shell import ShellSettings
from envdoctor.facts.system import System
from envdoctor.plugin import Finding, Severity, Unknown, check, row

from ..advice.installer import Installer
from ..advice.search_order import listed
from ..advice.shared_libraries import install_library
from ..job.imports import JobImports
from ..matrix.sonames import provider_of
from ..python.faults import Fault, findings
from ..python.unread import without_record
from .bad_binary import bad_binary
from .library_missing import library_missing
from .symbol_missing import symbol_missing


@check("loader.library-missing", when=whole_environment)
def extensions_load(
    found: ExtensionLibraries,
    files: InstalledFiles | None,
    settings: ShellSettings | None,
    system: System | None,
    installer: Installer,
) -> Iterator[Finding | Unknown]:
    """The libraries that each package's binaries need are found, and are new enough."""
    yield from findings(library_faults(found, settings, system, installer))
    yield from (Unknown(each.reason, asked=True) for each in found.unread)
    yield from without_record(files) if files else ()
    for each in found.unloadable:
        # A back end for software that few machines have is not worth a word.
        loads = [load for load in each.image.loads if provider_of(load.name)]
        if each.optional and loads:
            yield Finding(
                Severity.NOTE,
                subject=loads[0].requester or loads[0].name,
                summary=f"A part of {each.package.label} needs {listed(e.name for e in loads)}",
                evidence=(
                    *(row("Not found", f"{e.name}, for {e.requester}") for e in loads[:10]),
                    "The rest of it loads. This matters only if you use that part.",
                ),
                fix=install_library(loads[0].name, system, installer),
            )


def library_faults(
    found: ExtensionLibraries,
    settings: ShellSettings | None,
    system: System | None,
    installer: Installer,
) -> Iterator[Fault]:
    """The loader's own rules judge them. A library that several packages lack is one fault."""
    needed = [each for each in found.unloadable if not each.optional]
    images, everything = Images(tuple(each.image for each in needed)), JobImports(None)
    target = installer.target
    by_id = {
        "loader.library-missing": library_missing(target, images, system, everything, installer),
        "loader.symbol-missing": symbol_missing(target, images, settings, everything, installer),
        "loader.bad-binary": bad_binary(installer, images, settings, system, everything),
    }
    for id, results in by_id.items():
        for finding in (each for each in results if isinstance(each, Finding)):
            packages = [each.package for each in needed if _concerns(each, finding.subject)]
            labels = listed(each.label for each in packages) or "A package"
            summary = f"{labels} cannot be imported: {finding.summary}"
            yield Fault(import_names(packages), replace(finding, id=id, summary=summary))


def _concerns(unloadable: Unloadable, subject: str) -> bool:
    files = (name for load in unloadable.image.loads for name in (load.name, load.path or ""))
    return base_name(subject) in map(base_name, files)
