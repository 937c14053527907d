"""Every build of a framework that can be installed, and whether a machine can run it."""

from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from typing import Literal

from envdoctor import catalogue
from envdoctor.facts.driver import Driver
from envdoctor.facts.gpus import Gpu, Gpus
from envdoctor.facts.python import Interpreter
from envdoctor.facts.system import System
from envdoctor.model.record import record
from envdoctor.plugin import Target, Version

from .architectures import architecture, can_compile_for, card, runs_on, target_name
from .cudnn import dropped_by_cudnn
from .driver import driver_floor, gpu_driver_floor, own_driver, releases
from .frameworks import default_build, machine_code
from .rows import within

Kind = Literal["system", "python", "libc", "gpu", "driver"]
KINDS: tuple[Kind, ...] = ("system", "python", "libc", "gpu", "driver")  # as they are tested
_PLATFORMS = {"win32": "windows", "darwin": "macos"}
_TAG_SYSTEMS = {"manylinux": "linux", "win": "windows", "macosx": "macos"}
_PROCESSORS = {"amd64": "x86_64", "arm64": "aarch64"}


@record
class Machine:
    """None is for what is not known, and rules nothing out."""

    platform: str = "linux"
    processor: str = "x86_64"
    python: Version | None = None
    libc: Version | None = None  # of glibc; on macOS, that system's version
    musl: bool = False
    driver: Version | None = None
    capabilities: tuple[Version, ...] = ()
    gfx: tuple[str, ...] = ()
    rocm: Version | None = None  # None: it is not installed


@record
class Build:
    """The releases from `first` to `release`, in one flavour, for one system and processor."""

    flavour: str
    name: str  # as it is installed: jax[cuda12]
    first: Version
    release: Version
    platform: str = ""  # this and the next are empty if it is compiled as it installs
    processor: str = ""
    libc: Version | None = None
    python_first: Version | None = None
    python_last: Version | None = None
    runtime: Version | None = None
    index_url: str = ""  # empty for PyPI
    tag: str = ""  # on PyTorch's index
    targets: tuple[str, ...] = ()
    sm_first: Version | None = None
    sm_last: Version | None = None
    cudnn: Version | None = None
    driver: Version | None = None
    system_rocm: bool = False
    note: str = ""
    second_hand: bool = False

    @property
    def requirement(self) -> str:
        return f"{self.name}=={self.release}{'.*' if len(self.release.parts) < 3 else ''}"

    @property
    def cuda(self) -> Version | None:
        return self.runtime if self.flavour == "cuda" else None

    @property
    def purpose(self) -> str:
        """Such as "CUDA 12.6". The minor is left out where the build takes any."""
        if not self.runtime:
            return "the CPU"
        release = self.runtime if self.tag or self.index_url else self.runtime.major
        return f"{'CUDA' if self.cuda else 'ROCm'} {release}"


@record
class Obstacle:
    kind: Kind
    text: str  # it follows the build's name: "needs driver 580 or later"
    least: Version | None = None


def capability_of(gpu: Gpu) -> Version | None:
    """The compute capability from the driver, or else from the card's name."""
    row = None if gpu.capability else card(gpu.name)
    return row.capability if row else gpu.capability


def machine_of(
    target: Target | None,
    interpreter: Interpreter | None,
    system: System | None,
    driver: Driver | None,
    gpus: Gpus | None,
) -> Machine:
    """With no `driver`, the newest is assumed."""
    markers, system = interpreter.markers if interpreter else {}, system or System()
    platform = "win32" if target and target.windows else markers.get("sys_platform", "linux")
    platform = _PLATFORMS.get(platform, platform)
    processor = (markers.get("platform_machine") or system.machine or "x86_64").lower()
    version = driver.version if driver else None
    if version is None:
        levels = [driver.cuda] if driver and driver.cuda else [row.cuda for row in releases()]
        rows = (own_driver(each, platform) or driver_floor(each, platform) for each in levels)
        version = max((row.version for row in rows if row), default=None)
    devices = (gpus.visible or gpus.devices) if gpus else ()
    return Machine(
        platform,
        _PROCESSORS.get(processor, processor),
        interpreter.version if interpreter else None,
        _macos(system) if platform == "macos" else system.libc_version,
        system.libc == "musl",
        version,
        tuple(dict.fromkeys(filter(None, map(capability_of, devices)))),
    )


@cache
def builds(framework: str) -> tuple[Build, ...]:
    found = []
    for build in _variants(framework):
        for row in catalogue.releases(framework).wheels:
            first, last = max(build.first, row.first), min(build.release, row.last)
            if row.flavour not in (None, build.flavour) or not first.at_most(last):
                continue
            tags = [tag for tag in row.platforms if fnmatchcase(tag, build.platform or "*")]
            for platform, processor, libc in map(_parse_tag, tags if row.platforms else [""]):
                whole = replace(
                    build, first=first, release=last, platform=platform, processor=processor,
                    libc=libc and max(libc, build.libc or libc), python_first=row.python_first,
                    python_last=build.python_last or row.python_last,
                    second_hand=build.second_hand or row.second_hand,
                )  # fmt: skip
                found += _with_machine_code(framework, whole) if build.tag else [whole]
    return tuple(found)


def published_builds(
    framework: str, release: Version, cuda: Version, processor: str
) -> list[Build]:
    """The maker's builds of a release for this CUDA, or else for its major."""
    rows = [b for b in builds(framework) if not b.tag and within(release, b.first, b.release)]
    rows = [b for b in rows if b.cuda and b.cuda.major == cuda.major and b.processor == processor]
    return [each for each in rows if each.cuda == cuda] or rows


def fitting_builds(
    framework: str, machine: Machine, flavour: str = "cuda", release: Version | None = None
) -> list[Build]:
    """Those that run there, of `release` if given. The newest is first, in its safest build."""

    def merit(build: Build) -> tuple[Version, bool, bool, float]:
        own = build.cuda and own_driver(build.cuda, machine.platform)
        in_full = not build.cuda or bool(own and machine.driver and machine.driver >= own.version)
        age = build.runtime.major + build.runtime.minor / 100 if build.runtime else 0
        return build.release, in_full, not build.second_hand, age if in_full else -age

    found = [b for b in builds(framework) if b.flavour == flavour and not obstacle(b, machine)]
    if release:
        found = [replace(b, release=release) for b in found if within(release, b.first, b.release)]
    return sorted(found, key=merit, reverse=True)


def best_build(
    framework: str, machine: Machine, flavour: str = "cuda", release: Version | None = None
) -> Build | None:
    return next(iter(fitting_builds(framework, machine, flavour, release)), None)


def obstacle(build: Build, machine: Machine) -> Obstacle | None:
    """The first reason why the machine cannot install or run the build."""
    here = machine.platform, machine.processor
    if build.platform and (machine.musl or (build.platform, build.processor) != here):
        system = "Linux with musl" if machine.musl else _system_name(machine.platform)
        return Obstacle("system", f"has no wheel for {system} on {machine.processor}")
    if machine.python and not within(machine.python, build.python_first, build.python_last):
        return Obstacle("python", f"has no wheel for Python {machine.python.cut(2)}")
    if machine.libc and build.libc and machine.libc < build.libc:
        name = "macOS" if machine.platform == "macos" else "glibc"
        return Obstacle("libc", f"needs {name} {build.libc} or later", build.libc)
    if build.cuda:
        return _cuda_obstacle(build, build.cuda, machine)
    if build.flavour == "rocm" and build.runtime:
        if lacking := [each for each in machine.gfx if build.targets and each not in build.targets]:
            return Obstacle("gpu", f"has no code for {lacking[0]}")
        if build.system_rocm and not (machine.rocm and machine.rocm.major == build.runtime.major):
            return Obstacle("driver", f"needs ROCm {build.runtime.major} to be installed")
    return None


def _cuda_obstacle(build: Build, cuda: Version, machine: Machine) -> Obstacle | None:
    floors = [driver_floor(cuda, machine.platform)]
    for gpu in machine.capabilities:
        code = [each for each in build.targets if runs_on(each, gpu, cuda)]
        served = code if build.targets else can_compile_for(cuda, gpu)
        dropped = build.cudnn and dropped_by_cudnn(build.cudnn, gpu)
        in_range = architecture(gpu) and within(gpu, build.sm_first, build.sm_last)
        if dropped or not (served and in_range):
            return Obstacle("gpu", f"has no code for {target_name(gpu)}")
        floors.append(gpu_driver_floor(gpu, machine.platform))
        if code and all(each.startswith("compute_") for each in code):
            floors.append(own_driver(cuda, machine.platform))  # an older one cannot read its PTX
    least = max([build.driver or Version(0), *(each.version for each in floors if each)])
    if machine.driver is None or machine.driver < least:
        return Obstacle("driver", f"needs driver {least} or later", least)
    return None


def _variants(framework: str) -> Iterator[Build]:
    """Builds that are not yet joined with their wheels, so `platform` is a glob."""
    for row in catalogue.releases(framework).builds:
        for pattern in row.only or ("",):
            yield Build(
                row.flavour, row.requirement, row.first, row.last, pattern, runtime=row.runtime,
                index_url=row.index_url, targets=row.targets, sm_first=row.sm_first,
                sm_last=row.sm_last, driver=row.driver, system_rocm=row.system_rocm, note=row.note,
                python_last=row.python_last, second_hand=row.second_hand,
            )  # fmt: skip
    for each in catalogue.entry(framework).index_builds:
        for pattern in ("manylinux*", "win*"):
            yield Build(
                "cuda", framework, each.first, each.last, pattern, libc=each.glibc,
                runtime=each.cuda, index_url=each.index_url, tag=each.tag, cudnn=each.cudnn,
                second_hand=each.second_hand,
            )  # fmt: skip


def _with_machine_code(framework: str, build: Build) -> list[Build]:
    """An index build with its GPUs; none if they are not on record for this processor."""
    code = build.cuda and machine_code(framework, build.release, build.cuda, build.processor)
    if not code:
        return []
    default = default_build(framework, build.release, build.platform, build.processor)
    index_url = "" if default and default.tag == build.tag else build.index_url
    unsure = build.second_hand or code.second_hand
    return [replace(build, targets=code.targets, index_url=index_url, second_hand=unsure)]


def _parse_tag(tag: str) -> tuple[str, str, Version | None]:
    """The system, the processor and the least glibc or macOS of a wheel's platform tag."""
    system, *rest = tag.replace("x86_64", "amd64").split("_")
    if not rest:
        return "", "", None
    least = Version(*map(int, rest[:-1])) if rest[:-1] else None
    return _TAG_SYSTEMS[system], _PROCESSORS.get(rest[-1], rest[-1]), least


def _macos(system: System) -> Version | None:
    """Darwin 20 to 24 are macOS 11 to 15. Later ones come out too low, but above any need."""
    darwin = Version.find(system.kernel)
    return darwin and (Version(darwin.major - 9) if darwin.major >= 20 else Version(10, 15))


def _system_name(platform: str) -> str:
    return "macOS" if platform == "macos" else platform.capitalize()
