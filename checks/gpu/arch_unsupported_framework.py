"""A framework has no code for a GPU, according to its own list or the catalogue."""

from collections.abc import Iterator

from envdoctor import catalogue
from envdoctor.facts.driver import Driver
from envdoctor.facts.gpus import Gpus
from envdoctor.facts.images import Images
from envdoctor.facts.python import Framework, Frameworks, Interpreter, Packages
from envdoctor.facts.system import System
from envdoctor.model.record import record
from envdoctor.plugin import Finding, Severity, Target, Unknown, Version, check, row, whole_machine

from ..advice.framework_install import install_steps_for
from ..job.imports import JobImports
from ..job.workload import Workload
from ..matrix.architectures import announced_drop, parse_target, runs_on, target_name
from ..matrix.frameworks import framework_builds, machine_code
from ..matrix.releases import Build, capability_of, published_builds


@record
class _Mismatch:
    why: str
    certain: bool


@check("gpu.arch-unsupported", when=whole_machine)
def listed_architectures(
    target: Target,
    frameworks: Frameworks,
    gpus: Gpus,
    workload: Workload,
    images: Images | None,
    driver: Driver | None,
    interpreter: Interpreter | None,
    packages: Packages | None,
    system: System | None,
    imports: JobImports,
) -> Iterator[Finding | Unknown]:
    """A framework has no code for a GPU, according to its own list or the catalogue."""
    all_images = images.images if images else ()
    read = {image.name for image in all_images if any(load.gpu_code for load in image.loads)}
    processor = "aarch64" if system and system.machine == "aarch64" else "x86_64"
    models = {capability_of(gpu): gpu for gpu in reversed(gpus.visible)}
    for framework in frameworks.frameworks:
        judged_by_binaries = framework.name in read and not _compiles_kernels(framework)
        if framework.flavour != "cuda" or judged_by_binaries:
            continue
        for capability, gpu in models.items():
            mismatch = _mismatch(framework, capability, processor) if capability else None
            if not (
                target.pasted or mismatch or (capability and _is_on_record(framework, processor))
            ):
                yield Unknown(f"cannot tell whether {framework.label} has code for {gpu.name}")
            if capability and mismatch:
                steps = install_steps_for(
                    framework, driver, gpus, interpreter, packages, target, system
                )
                sm = target_name(capability)
                certain = mismatch.certain and workload.wants_gpu
                yield Finding(
                    imports.severity(framework.name) if certain else Severity.WARNING,
                    subject=gpu.label,
                    summary=f"{framework.label} has no code for {gpu.name} ({sm})",
                    evidence=(row("It needs", f"code that runs on {sm}"), row("Why", mismatch.why)),
                    fix=steps or (f"Install or compile a build of {framework.name} for {sm}.",),
                )


def _is_on_record(framework: Framework, processor: str) -> bool:
    """Whether its own list or the catalogue says which GPUs it runs on."""
    cuda, version = framework.cuda, Version.find(framework.version)
    if framework.architectures or not (cuda and version):
        return bool(framework.architectures)
    return bool(
        _compiles_kernels(framework)
        or machine_code(framework.name, version, cuda, processor)
        or any(each.sm_first for each in framework_builds(framework.name, version))
        or published_builds(framework.name, version, cuda, processor)
    )


def _compiles_kernels(framework: Framework) -> bool:
    return "compiles-kernels" in catalogue.entry(framework.name).traits


def _mismatch(framework: Framework, gpu: Version, processor: str) -> _Mismatch | None:
    cuda, version = framework.cuda, Version.find(framework.version)
    if targets := framework.architectures:
        runs = any(runs_on(each, gpu, cuda) for each in targets)
        return None if runs else _Mismatch(f"It was built for {' '.join(targets)}.", True)
    if cuda and (drop := announced_drop(cuda, gpu)):
        why = f"It was built with CUDA {cuda}, which starts at {target_name(drop.below)}."
        return _Mismatch(why, not drop.second_hand)
    if not (cuda and version):
        return None
    if code := machine_code(framework.name, version, cuda, processor):
        if any(runs_on(each, gpu, cuda) for each in code.targets):
            return None
        # The table says nothing of PTX, which may serve a newer GPU, nor of others' builds.
        too_old = all((each := parse_target(t)) and gpu < each.capability for t in code.targets)
        certain = too_old and not code.second_hand and "+cu" in framework.version
        why = f"The official build for CUDA {cuda} has {' '.join(code.targets)}."
        return _Mismatch(why, certain)
    for build in framework_builds(framework.name, version):
        if build.cuda_first.major == cuda.major and build.sm_first and gpu < build.sm_first:
            why = f"Its builds start at {target_name(build.sm_first)}."
            return _Mismatch(why, not (build.second_hand or build.tested))
    published = published_builds(framework.name, version, cuda, processor)
    if published and not any(_serves(each, gpu, cuda) for each in published):
        first = published[0]
        has = " ".join(first.targets) or f"{target_name(first.sm_first or gpu)} and later"
        return _Mismatch(f"The official build has {has}.", False)  # this may be another's
    return None


def _serves(build: Build, gpu: Version, cuda: Version) -> bool:
    if build.targets:
        return any(runs_on(each, gpu, cuda) for each in build.targets)
    return not build.sm_first or gpu >= build.sm_first
