"""Whether frameworks that are only pinned, not installed, can run on this driver and these GPUs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from envdoctor.facts.driver import Driver
from envdoctor.facts.gpus import Gpus
from envdoctor.facts.pins import BuildReader, Pin
from envdoctor.facts.python import Frameworks, Interpreter, Package, Packages
from envdoctor.facts.system import System
from envdoctor.model.record import record
from envdoctor.plugin import Finding, Target, Unknown, derived, known

from ..driver.too_old import for_runtime
from ..job.imports import JobImports
from ..job.workload import workload
from .arch_unsupported_framework import listed_architectures


@record
class GpuFit:
    target: Target
    reader: BuildReader
    driver: Driver | None
    gpus: Gpus | None
    system: System | None
    interpreter: Interpreter | None
    unknown: Unknown | None = None  # why the driver or the GPUs could not be examined

    def faults(self, pins: Sequence[Pin]) -> Iterator[Finding | Unknown]:
        """The ordinary checks' findings, each with its id. Nothing, on a machine with no driver."""
        target = replace(self.target, purpose="train")
        driver, gpus, system, python = self.driver, self.gpus, self.system, self.interpreter
        built, every = Frameworks(self.reader.frameworks(pins)), JobImports(None)
        packages = Packages(tuple(Package(each.name, each.version) for each in pins))
        job = workload(target, None, built, driver, gpus, None)
        for each in built.frameworks if driver or gpus else ():
            if not each.flavour:
                yield Unknown(f"it is not known which GPUs and drivers {each.label} is built for")
        if self.unknown and any(each.flavour == "cuda" for each in built.frameworks):
            yield Unknown(f"the pins were not held against the GPUs: {self.unknown.reason}")
        if driver:
            too_old = for_runtime(
                target, driver, job, system, gpus, None, built, python, packages, None, every
            )
            yield from _with_id("driver.too-old", too_old)
        if gpus:
            no_code = listed_architectures(
                target, built, gpus, job, None, driver, python, packages, system, every
            )
            yield from _with_id("gpu.arch-unsupported", no_code)


@derived
def gpu_fit(
    target: Target,
    reader: BuildReader,
    driver: Driver | Unknown | None,
    gpus: Gpus | Unknown | None,
    system: System | None,
    interpreter: Interpreter | None,
) -> GpuFit:
    unknown = next((each for each in (driver, gpus) if isinstance(each, Unknown)), None)
    found = known(driver, None), known(gpus, None)
    return GpuFit(target, reader, *found, system, interpreter, unknown)


def _with_id(id: str, results: Iterator[Finding | Unknown]) -> Iterator[Finding | Unknown]:
    return (replace(each, id=id) if isinstance(each, Finding) else each for each in results)
