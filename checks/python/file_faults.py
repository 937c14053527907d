"""What the files say about the packages of a failed import."""

from collections.abc import Iterable
from dataclasses import replace

from envdoctor.facts.python import Interpreter, Modules
from envdoctor.facts.python_environment import Environment
from envdoctor.facts.python_files import Extensions
from envdoctor.facts.python_installs import ExtensionLibraries, HiddenModules, InstalledFiles
from envdoctor.facts.shell import ShellSettings
from envdoctor.facts.system import System
from envdoctor.model.record import record
from envdoctor.plugin import Finding, Severity, derived

from ..advice.installer import Installer
from ..loader.library_missing_extension import library_faults
from .duplicate_install import outside_faults
from .duplicate_install_versions import twin_faults
from .env_broken_changes import version_faults
from .faults import Fault
from .install_damaged_files import damage_faults
from .module_shadowed_files import hiding_faults
from .version_conflict_abi import numpy_faults
from .version_conflict_torch import TorchFaults
from .wheel_mismatch_files import foreign_faults
from .wrong_environment_paths import pip_faults


@record
class FileFaults:
    """Each finding is an error that has its id."""

    broken: tuple[Fault, ...] = ()  # the likeliest root cause first
    hidden: tuple[Fault, ...] = ()

    def of(self, modules: Iterable[str]) -> list[Finding]:
        """The faults of the packages that have these top-level modules."""
        return _among(self.broken, set(modules))

    def hiding(self, modules: Iterable[str]) -> list[Finding]:
        """The user's files that hide any of these top-level modules."""
        return _among(self.hidden, set(modules))


def _among(faults: tuple[Fault, ...], modules: set[str]) -> list[Finding]:
    return [each.finding for each in faults if each.modules & modules]


def _without_symbols(libraries: ExtensionLibraries | None) -> ExtensionLibraries:
    """Where a wheel lacks a symbol, the rules on versions and on the message give a better fix."""
    kept = []
    for each in libraries.unloadable if libraries else ():
        wheels = {e.path for e in each.image.loads if (e.owner or "").startswith("pip ")}
        if wheels.isdisjoint(lack.provider for lack in each.image.unresolved):
            kept.append(each)
    return ExtensionLibraries(tuple(kept))


@derived
def file_faults(
    interpreter: Interpreter | None,
    files: InstalledFiles | None,
    libraries: ExtensionLibraries | None,
    hidden: HiddenModules | None,
    environment: Environment | None,
    modules: Modules | None,
    extensions: Extensions | None,
    settings: ShellSettings | None,
    system: System | None,
    installer: Installer,
    torch: TorchFaults | None,
) -> FileFaults:
    if not interpreter:
        return FileFaults()
    files, environment = files or InstalledFiles(), environment or Environment()
    extensions, modules = extensions or Extensions(()), modules or Modules(())
    outside = outside_faults(interpreter, modules, extensions, settings, installer)
    by_id = [
        ("python.env-broken", version_faults(environment, interpreter, installer)),
        ("python.wrong-environment", pip_faults(environment, interpreter, installer)),
        ("python.wheel-mismatch", foreign_faults(files.foreign, settings, installer)),
        ("python.duplicate-install", outside),
        ("python.duplicate-install", twin_faults(files.twins, installer)),
        ("python.install-damaged", damage_faults(files, installer)),
        ("python.version-conflict", torch.faults if torch else ()),
        ("", library_faults(_without_symbols(libraries), settings, system, installer)),
        ("python.version-conflict", numpy_faults(extensions, installer)),
    ]
    broken = (
        Fault(names, replace(finding, id=finding.id or id))
        for id, faults in by_id
        for names, finding in faults
        if finding.severity is Severity.ERROR
    )
    hiding = (
        Fault(names, replace(finding, id="python.module-shadowed", severity=Severity.ERROR))
        for names, finding in hiding_faults(hidden or HiddenModules(), installer)
    )
    return FileFaults(tuple(broken), tuple(hiding))
