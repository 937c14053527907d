"""What a framework that is not installed was built for, from its name, version and requirements."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial

from envdoctor import catalogue
from envdoctor.catalogue.schema import Entry
from envdoctor.facts.pins import BuildReader, Pin
from envdoctor.facts.python import Framework, Interpreter, cuda_of_tag, normalised, project_of
from envdoctor.facts.python_requirements import applies, lower_bound, parse_requirement
from envdoctor.plugin import Target, Version, derived

from ..matrix.frameworks import default_build, framework_builds, index_builds
from ..matrix.releases import published_builds

_Build = tuple[str, Version | None]  # the flavour, which is empty if not known, and the CUDA
_RUNTIME = r"nvidia-cuda-runtime(-cu\d+)?|cuda-toolkit|cuda-version|cudatoolkit"


@derived
def build_reader(target: Target, interpreter: Interpreter | None) -> BuildReader:
    markers = interpreter.markers if interpreter else {}
    return BuildReader(partial(_frameworks, {"sys_platform": target.platform, **markers}))


def _frameworks(markers: Mapping[str, str], pins: Sequence[Pin]) -> tuple[Framework, ...]:
    found = []
    for entry in catalogue.frameworks():
        if own := [each for each in pins if project_of(each.name) == entry.project]:
            pin = max(own, key=lambda each: bool(re.search("gpu|cuda|rocm", each.name)))
            flavour, cuda = next(filter(any, _clues(entry, pin, pins, markers)), ("", None))
            targets = _targets(entry, pin, cuda, markers) if cuda else ()
            found.append(
                Framework(entry.name, pin.version, flavour, cuda, None, targets, package=pin.name)
            )
    return tuple(found)


def _targets(entry: Entry, pin: Pin, cuda: Version, markers: Mapping[str, str]) -> tuple[str, ...]:
    """The GPUs that the maker's wheel lists, if the pin is of that very wheel."""
    version = Version.find(pin.version)
    if not version or pin.conda_build or "+" in pin.version or pin.name != entry.project:
        return ()
    rows = published_builds(entry.name, version, cuda, markers.get("platform_machine", "x86_64"))
    return next((each.targets for each in rows if not each.second_hand), ())


def _clues(
    entry: Entry, pin: Pin, pins: Sequence[Pin], markers: Mapping[str, str]
) -> Iterator[_Build]:
    """The surest comes first."""
    builder = entry.conda.build if entry.conda else ""
    build = next((each.conda_build for each in pins if each.name == builder), pin.conda_build)
    if build:
        flavour, cuda = _of_conda_build(build)
        yield flavour, cuda or (_runtime_among(pins) if flavour == "cuda" else None)
        return
    yield _of_tag(pin.version.partition("+")[2])
    folder = re.search(r"/(cpu|xpu|cu\d+|rocm[\d.]+)(?:/|$)", pin.index)
    yield _of_tag(folder[1] if folder else "")
    yield _of_tag(pin.name.partition("-")[2])
    version, platform = Version.find(pin.version) or Version(0), markers["sys_platform"]
    limit = entry.no_windows_gpu if platform == "win32" else None
    if platform == "darwin" or (limit and not (limit.last and version.at_most(limit.last))):
        yield "cpu", None
    if entry.build and entry.build.reader == "jax":
        yield _of_jax(pins)
    if cuda := _required_runtime(pin, markers):
        yield "cuda", cuda
    if entry.index_builds:
        yield _on_pypi(entry, version, pins, markers)
        return
    rules = entry.build.flavours if entry.build else ()
    named = next((each.name for each in rules if fnmatchcase(pin.name, each.package)), "")
    if named == "cpu":
        yield named, None
    official = {each.cuda_first for each in framework_builds(entry.name, version)}
    if named == "cuda" or "gpu" in pin.name or official:
        yield "cuda", official.pop() if len(official) == 1 else None


def _of_tag(tag: str) -> _Build:
    if cuda := cuda_of_tag(tag):
        return "cuda", cuda
    return next((each for each in ("cpu", "rocm", "xpu") if tag.startswith(each)), ""), None


def _of_conda_build(build: str) -> _Build:
    """py3.9_cuda11.3_cudnn8.2.0_0, cuda129_mkl_py311h1234_0 or cpu_mkl_py311h1234_0."""
    if re.search("cuda|gpu|cu1", build):
        dotted = re.search(r"cuda(\d{1,2}\.\d)", build)
        return "cuda", Version.find(dotted[1]) if dotted else cuda_of_tag(build)
    return "cpu" if re.search("cpu|^mkl|^eigen", build) else "", None


def _of_jax(pins: Sequence[Pin]) -> _Build:
    plugins = sorted(each.name for each in pins if re.match(r"jax-(cuda|rocm)\d", each.name))
    jaxlib = next((each.version for each in pins if each.name == "jaxlib"), "")
    found = _of_tag(plugins[-1].removeprefix("jax-") if plugins else jaxlib.partition("+")[2])
    other = any(each.name.startswith(("libtpu", "jax-metal")) for each in pins)
    return found if any(found) or other else ("cpu", None)


def _required_runtime(pin: Pin, markers: Mapping[str, str]) -> Version | None:
    for each in filter(None, map(parse_requirement, pin.requirements or ())):
        if re.fullmatch(_RUNTIME, name := normalised(each.name)) and applies(each, markers):
            bound = lower_bound(each)
            if cuda := bound.cut(2) if bound and bound.major > 10 else cuda_of_tag(name):
                return cuda
    return None


def _on_pypi(
    entry: Entry, version: Version, pins: Sequence[Pin], markers: Mapping[str, str]
) -> _Build:
    """A wheel with no tag, of a framework whose other builds are on its maker's index."""
    others = {each.project for each in catalogue.with_trait("owns-runtime-wheel")} - {entry.project}
    alone = not any(project_of(each.name) in others for each in pins)
    if alone and (cuda := _runtime_among(pins)):
        return "cuda", cuda
    platform, machine = markers["sys_platform"], markers.get("platform_machine", "x86_64")
    if build := default_build(entry.name, version, platform, machine):
        return "cuda", build.cuda
    return "cpu" if platform == "win32" or index_builds(entry.name, version) else "", None


def _runtime_among(pins: Sequence[Pin]) -> Version | None:
    versions = (Version.find(each.version) for each in pins if re.fullmatch(_RUNTIME, each.name))
    releases = {each.cut(2) for each in versions if each and each.major > 9}
    return releases.pop() if len(releases) == 1 else None
