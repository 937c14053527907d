"""OpenCL is needed, but there is no loader, platform or device."""

import posixpath
from collections.abc import Iterator

from envdoctor.facts.gpus import Cards
from envdoctor.facts.images import Images, base_name
from envdoctor.facts.opencl import Icds, OpenCl
from envdoctor.facts.shell import ShellSettings
from envdoctor.facts.system import System
from envdoctor.model.paths import is_within
from envdoctor.plugin import Absent, Edit, Finding, Severity, Target, Unknown, check, row

from ..advice.installer import Installer
from ..advice.search_order import failure_severity
from ..advice.system_packages import file_command, install_steps, write_command
from ..job.imports import JobImports
from .demand import OpenClDemand

_SYSTEM_FOLDER = "/etc/OpenCL/vendors"
_DEVICE_FILTERS = (
    "POCL_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL",
)  # fmt: skip
_MESA_DRIVERS = {"amd": "radeonsi", "intel": "iris"}


@check("opencl.no-platform")
def no_platform(
    target: Target,
    opencl: OpenCl,
    demand: OpenClDemand,
    icds: Icds | None,
    system: System | None,
    cards: Cards | None,
    shell: ShellSettings | None,
    installer: Installer,
) -> Iterator[Finding | Absent | Unknown]:
    """OpenCL is wanted, and the loader offers no platform or no device."""
    if not demand.applies:
        yield Absent("the program does not use OpenCL")
        return
    if opencl.platforms is None or (opencl.failure and not opencl.platforms):
        yield Unknown("the OpenCL platforms could not be listed", asked=bool(demand.user))
        return
    if any(platform.devices is None or platform.devices for platform in opencl.platforms):
        return
    if not (demand.linked or target.pasted):
        yield Absent("there is no OpenCL device, and nothing asks for one")
        return
    icds = icds or Icds()
    what = "device" if opencl.platforms else "platform"
    lead = f"{demand.user} needs OpenCL, but there is no" if demand.user else "There is no OpenCL"
    yield Finding(
        Severity.ERROR if target.pasted else demand.severity(Severity.NOTE),
        subject=icds.place or "OpenCL",
        summary=f"{lead} {what}",
        evidence=tuple(_evidence(opencl, icds, target, shell)),
        fix=_fix(opencl, icds, target, system, cards, installer),
        remedies=tuple(_remedies(opencl, icds, target, cards)),
        observed=True,
    )


@check("opencl.no-platform")
def no_loader(
    target: Target, images: Images, system: System | None, imports: JobImports
) -> Iterator[Finding | Absent]:
    """A program asks for the OpenCL loader, which is not installed."""
    loads = [
        (i, load) for i in images.images for load in i.loads if load.family.lower() == "opencl"
    ]
    if not loads:
        yield Absent("nothing loads OpenCL")
    for image, load in loads:
        if not load.path and not load.optional and not load.others:
            yield Finding(
                failure_severity(image, imports),
                subject=load.name,
                summary=f"{base_name(load.requester or 'The program')} needs {load.name}, "
                "but OpenCL is not installed",
                evidence=(row("Asked by", load.requester),) if load.requester else (),
                fix=("Install the driver of your GPU, which includes OpenCL.dll.",)
                if target.windows
                else install_steps(
                    system,
                    "the loader and a driver, such as PoCL for the CPU",
                    debian="ocl-icd-libopencl1 pocl-opencl-icd",
                    fedora="ocl-icd pocl",
                    arch="ocl-icd pocl",
                ),
            )


def _evidence(
    opencl: OpenCl, icds: Icds, target: Target, shell: ShellSettings | None
) -> Iterator[str]:
    if icds.variable:
        origin = shell.set_in(icds.variable) if shell else ""
        yield row("It reads", f"{icds.place or 'nothing'}, because of {icds.variable}{origin}")
    elif icds.place:
        yield row("It reads", icds.place)
    if _lacks_slash(icds):
        yield row("Why", "This loader needs a slash at the end of the folder name.")
    elif (icds.place or icds.variable) and not icds.icds:
        yield row("Why", "No driver is registered there.")
    for path in icds.unread[:3]:
        yield row("Not", path + ("" if path.endswith(".icd") else ", whose name must end in .icd"))
    for icd in opencl.icds:
        if icd.state == "no-platform":
            yield row("Why", f"{icd.library} loads, but finds no hardware that it may use.")
        elif icd.state == "ok" and not opencl.platforms:
            yield row("Why", f"{icd.library} gives a platform, which this loader does not accept.")
    for platform in opencl.platforms or ():
        yield row("Platform", f"{platform.name}, with no device")
    for name in _filters(opencl, target):
        yield row("Filter", f"{name}={target.env[name]}{shell.set_in(name) if shell else ''}")
    if opencl.said:
        yield row("It said", opencl.said)


def _lacks_slash(icds: Icds) -> bool:
    return any(
        p.startswith(f"{icds.place}/") and p.endswith(".icd") for p in icds.unread if icds.place
    )


def _filters(opencl: OpenCl, target: Target) -> list[str]:
    loaded = any(icd.state in ("ok", "no-platform") for icd in opencl.icds)
    return [name for name in _DEVICE_FILTERS if loaded and name in target.env]


def _remedies(
    opencl: OpenCl, icds: Icds, target: Target, cards: Cards | None
) -> Iterator[tuple[Edit, ...]]:
    if _lacks_slash(icds):
        yield (Edit("set", icds.variable, f"{icds.place}/"),)
    if icds.variable:
        yield (Edit("unset", icds.variable),)
    if any(path.endswith(".icd") and path.startswith(_SYSTEM_FOLDER) for path in icds.unread):
        yield (Edit("set", "OCL_ICD_VENDORS", f"{_SYSTEM_FOLDER}/"),)
    for name in _filters(opencl, target):
        yield (Edit("unset", name),)
    if any(platform.name == "rusticl" for platform in opencl.platforms or ()):
        drivers = [name for vendor, name in _MESA_DRIVERS.items() if cards and cards.of(vendor)]
        yield (Edit("set", "RUSTICL_ENABLE", ",".join(drivers) or "llvmpipe"),)


def _fix(
    opencl: OpenCl,
    icds: Icds,
    target: Target,
    system: System | None,
    cards: Cards | None,
    installer: Installer,
) -> tuple[str, ...]:
    if target.windows:
        return ("Install the driver of your GPU, which registers its OpenCL platform.",)
    if _lacks_slash(icds):
        return ()
    if any(path.endswith(".icd") for path in icds.unread):
        if (prefix := target.env.get("CONDA_PREFIX")) and is_within(icds.place, prefix):
            install = installer.conda("ocl-icd-system", prefix=prefix, forge=True)
            return "Let this environment use the system's drivers permanently:", *install
        return (f"Or put the ICD file in {icds.place}.",) if icds.place else ()
    misnamed = [path for path in icds.unread if ".icd" in base_name(path).lower()]
    if misnamed and not icds.icds:
        path, name = misnamed[0], base_name(misnamed[0]).partition(".")[0]
        proper = posixpath.join(posixpath.dirname(path), f"{name}.icd")
        return "Rename the ICD file:", file_command(system, path, "mv", path, proper)
    if icds.unregistered and not icds.variable:
        library = icds.unregistered[0]
        name = library.removeprefix("lib").partition(".")[0].removesuffix("-opencl")
        return (
            f"{library} is installed; register it:",
            file_command(system, icds.place, "mkdir", "-p", icds.place),
            write_command(system, f"{icds.place}/{name}.icd", library),
        )
    cpu = install_steps(
        system, "PoCL, to run on the CPU", debian="pocl-opencl-icd", fedora="pocl", arch="pocl"
    )
    if any(each.name == "Portable Computing Language" for each in opencl.platforms or ()):
        return ("PoCL offers no device if it cannot write its cache: see POCL_CACHE_DIR.",)
    has_gpu = cards and any(card.vendor != "other" for card in cards.cards)
    gpu = "Install the OpenCL driver of your GPU's vendor, or use the CPU as follows."
    return (gpu, *cpu) if has_gpu else cpu
