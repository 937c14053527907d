"""Packages that were built for another torch."""

import re
from collections.abc import Iterator

from envdoctor.facts.python import (
    Framework,
    Frameworks,
    Interpreter,
    Modules,
    Package,
    cuda_of_tag,
    modules_of,
    normalised,
)
from envdoctor.facts.python_files import Extension, Extensions
from envdoctor.facts.python_installs import ExtensionLibraries, import_names
from envdoctor.facts.python_requirements import lower_bound, parse_requirement, parse_version
from envdoctor.model.record import record
from envdoctor.plugin import Finding, Severity, Target, Version, check, derived, row, whole_machine

from ..advice.framework_install import COMPANIONS
from ..advice.installer import TORCH_INDEX, Installer
from ..job.imports import JobImports
from ..matrix.frameworks import companion, companion_fits, default_build
from .excuses import packager_of
from .faults import Fault, findings
from .installed import Installed, place_of
from .version_conflict import pinned_by, unmet
from .version_conflict_abi import modules_with

_ANOTHER = "was built for another torch"


@record
class _Mismatch:
    severity: Severity
    claim: str  # follows the package's name
    why: str


@record
class TorchFaults:
    """A fault names modules only where the loader model agrees that they cannot be imported."""

    faults: tuple[Fault, ...]


@check("python.version-conflict", when=whole_machine)
def built_for_another_torch(found: TorchFaults) -> Iterator[Finding]:
    """By its metadata, its version's tag or its symbols, a package does not fit this torch."""
    return findings(found.faults)


@derived
def torch_faults(
    installer: Installer,
    imports: JobImports,
    frameworks: Frameworks,
    installed: Installed,
    modules: Modules | None,
    extensions: Extensions | None,
    interpreter: Interpreter | None,
    libraries: ExtensionLibraries | None,
) -> TorchFaults:
    torch = frameworks.get("torch")
    version = torch and Version.find(torch.version)
    if not (torch and version):
        return TorchFaults(())
    compiled = {each.package: each for each in (extensions.extensions if extensions else ())}
    unlisted = {n: Package(n, each.version, each.location) for n, each in compiled.items()}
    faults = []
    for package in (unlisted | installed.by_name).values():
        extension = compiled.get(package.name)
        mismatches = [
            _by_requirement(package, version, installed, interpreter, imports),
            _by_series(package, torch, version),
            _by_tag(package, version),
            _by_cuda(package, torch, modules),
            _by_symbols(extension),
        ]
        found = sorted(filter(None, mismatches), key=lambda each: -each.severity.weight)
        if found and package.name != "torch":
            lacks = extension.torch_lacks if extension else ()
            files = (extension.path,) if extension else ()
            names = modules_with(extension) if extension else modules_of(package.name)
            absent = _absent_libraries(package, lacks, libraries or ExtensionLibraries())
            severity = found[0].severity
            severity = imports.severity(*names) if severity is Severity.ERROR else severity
            finding = Finding(
                Severity.ERROR if absent else severity,
                subject=extension.path if extension and lacks else place_of(package),
                summary=f"{package.label} {found[0].claim}, but torch is {torch.version}",
                evidence=(
                    *(row("It loads", path) for path in files),
                    *(row("Why", each.why) for each in found),
                ),
                fix=_fix(package, torch, version, bool(extension), installer),
                affects=(*files, *lacks, *absent),
            )
            faults.append(Fault(import_names([package] if absent else []), finding))
    return TorchFaults(tuple(faults))


def _absent_libraries(
    package: Package, lacks: tuple[str, ...], libraries: ExtensionLibraries
) -> list[str]:
    """Those that only this build of the package needs. They go with it, so none is to install."""
    own: set[str] = set()
    others: set[str] = set()
    for each in (each for each in libraries.unloadable if not each.optional):
        names = (load.name for load in each.image.loads if not load.path)
        (own if each.package.name == package.name else others).update(names)
    of_torch = own.intersection(lacks)
    # The file that lacks a library of torch may be an optional one, and another file at fault.
    if not of_torch and all(each.endswith(".so") for each in lacks):
        return []
    return sorted(of_torch | (own - others))


def _by_requirement(
    package: Package,
    torch: Version,
    installed: Installed,
    interpreter: Interpreter | None,
    imports: JobImports,
) -> _Mismatch | None:
    for other, versions in unmet(package, installed, interpreter):
        if other.name == "torch":
            pinned = pinned_by("torch", versions) if versions.startswith("==") else None
            if pinned and pinned.cut(2) == torch.cut(2):
                severity = Severity.NOTE  # patch releases keep their ABI
            else:
                asked = imports.question == "environment" and not packager_of(package)
                certain = asked or package.name in COMPANIONS
                severity = Severity.ERROR if certain else Severity.WARNING
            return _Mismatch(severity, f"needs torch{versions}", f"It requires torch{versions}.")
    return None


def _by_series(package: Package, torch: Framework, version: Version) -> _Mismatch | None:
    """Use the matrix for a release whose metadata does not pin torch."""
    asked = filter(None, map(parse_requirement, package.requires))
    if package.name not in COMPANIONS or any(
        normalised(each.name) == "torch" and each.specifier for each in asked
    ):
        return None
    own, wanted = Version.find(package.version), companion(package.name, version)
    parsed = map(parse_version, (package.version, torch.version))
    is_release = all(each and not each.is_prerelease for each in parsed)
    if (
        not (own and wanted and is_release)
        or companion_fits(package.name, own, version) is not False
    ):
        return None
    why = f"torch {version.cut(2)} needs {package.name} {wanted.series}."
    return _Mismatch(Severity.WARNING if wanted.second_hand else Severity.ERROR, _ANOTHER, why)


def _by_tag(package: Package, torch: Version) -> _Mismatch | None:
    """Read tags such as 2.1.2+pt21cu121 and 2.7.4+cu12torch2.6cxx11abiFALSE."""
    tag = package.version.partition("+")[2]
    match = tag and re.search(r"(?:pt|torch)([12])\.?(\d{1,2})(?!\d)", tag)
    if not match or (built := Version(int(match[1]), int(match[2]))) == torch.cut(2):
        return None
    return _Mismatch(Severity.WARNING, f"was built for torch {built}", f"Its tag is {tag}.")


def _by_cuda(package: Package, torch: Framework, modules: Modules | None) -> _Mismatch | None:
    module = modules.get(package.name) if modules else None
    tag = (module.version if module else package.version).partition("+")[2]
    is_companion = package.name in COMPANIONS
    if not (is_companion or re.search(r"(pt|torch)\d", tag) or package.name == "xformers"):
        return None
    cuda = cuda_of_tag(tag)
    severity = Severity.ERROR if is_companion else Severity.WARNING
    if cuda and torch.cuda and cuda.major != torch.cuda.major:
        why = f"torch was built for CUDA {torch.cuda}, and the major versions must agree."
        return _Mismatch(severity, f"was built for CUDA {cuda}", why)
    if cuda and torch.flavour in ("cpu", "rocm", "xpu"):
        return _Mismatch(
            severity, f"was built for CUDA {cuda}", "This torch has no CUDA libraries."
        )
    if tag.endswith("cpu") and torch.flavour == "cuda":
        return _Mismatch(Severity.WARNING, "is a CPU-only build", "Its operators fail on a GPU.")
    return None


def _by_symbols(extension: Extension | None) -> _Mismatch | None:
    if not (extension and extension.torch_lacks):
        return None
    why = f"It needs {extension.torch_lacks[0]}, which this torch does not have."
    # Many packages skip their GPU part if torch has none.
    optional = extension.torch_lacks[0].endswith(".so") and extension.package not in COMPANIONS
    return _Mismatch(Severity.WARNING if optional else Severity.ERROR, _ANOTHER, why)


def _fix(
    package: Package, torch: Framework, version: Version, is_compiled: bool, installer: Installer
) -> tuple[str, ...]:
    name, series = package.name, version.cut(2)
    # A torch that was compiled here, or is a nightly, has no companion on any index.
    own = parse_version(torch.version)
    is_release = own and not own.is_prerelease
    keep = f"torch=={own.public}" if own else ""
    if name in COMPANIONS and is_release and (wanted := companion(name, version)):
        pin, index = f"{name}=={wanted.series}.*", _index(torch, version, installer.target)
        have = Version.find(package.version)
        # Another build of the same series would count as "already satisfied".
        if package.installer != "conda" and (index or (have and have.cut(2) == wanted.series)):
            steps = installer.replace([name], pin, index_url=index, deps=False)
        else:
            steps = installer.install(pin, keep=keep)
        return "Install the one that matches this torch:", *steps
    if is_compiled or "+" in package.version or name in COMPANIONS:
        if steps := installer.rebuild(installer.packages.get(name) or package):
            return (
                f"Install its wheel for torch {series}, or compile it against this torch:",
                *steps,
            )
    elif is_release and (release := parse_version(package.version)) and not package.from_url:
        # Without a floor, the search may end at a placeholder from before the first real release.
        if all(version >= floor for floor in _torch_floors(package)):
            steps = installer.install(f"{name}>{release.public}", keep=keep)
            return "Install a later release that supports this torch, if there is one:", *steps
    return (
        f"Install a release of {name} that was made for torch {series} (see its release notes). "
        f"If there is none, install the torch that {package.label} was made for.",
    )


def _torch_floors(package: Package) -> list[Version]:
    asked = filter(None, map(parse_requirement, package.requires))
    floors = (lower_bound(each) for each in asked if normalised(each.name) == "torch")
    return list(filter(None, floors))


def _index(torch: Framework, version: Version, target: Target) -> str:
    """The vendor's index, unless a plain install on Linux gives the same kind of build."""
    tag = torch.version.partition("+")[2]
    if not re.fullmatch(r"cpu|xpu|cu\d+|rocm[\d.]+", tag):
        return ""
    # The processor is not known here, and PyPI has had CUDA builds for aarch64 the shortest.
    default = default_build("torch", version, machine="aarch64")
    if default and default.tag == tag and not target.windows:
        return ""
    return f"{TORCH_INDEX}/{tag}"
