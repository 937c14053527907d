"""A cmake that is older than the project's first line allows."""

from collections.abc import Iterator

from envdoctor.facts.compilers import Compilers
from envdoctor.plugin import Finding, Severity, Unknown, Version, check, for_build, row

from ..advice.installer import Installer
from .other_cmake import cmake_apart
from .plan import Plan


@check("build.tool-version", when=for_build)
def cmake_version(plan: Plan, compilers: Compilers) -> Iterator[Finding | Unknown]:
    """cmake is at least the version that CMakeLists.txt requires."""
    setting, cmake = plan.source.needs("cmake-minimum"), compilers.get("cmake")
    least = Version.find(setting.value) if setting else None
    if least and cmake and not (cmake.version or cmake.silence):
        yield plan.unverified(f"cannot tell the version of {cmake.path}")
    if setting and least and cmake and cmake.version and cmake.version < least:
        yield Finding(
            Severity.WARNING if plan.source.isolated else Severity.ERROR,
            subject=cmake.path,
            summary=f"The build needs cmake {least} or later, and {cmake.path} is {cmake.version}",
            evidence=(row("Needed by", plan.place(setting)),),
            fix=_fix(plan.installer, least),
        )


def _fix(installer: Installer, least: Version) -> tuple[str, ...]:
    if installer.interpreter and installer.interpreter.kind in ("venv", "conda"):
        step = "Install a newer one into the Python environment, and activate that environment:"
        return step, *installer.install(f"cmake>={least}")
    by_hand = (f"Install CMake {least} or later, and put it first on PATH.",)
    return cmake_apart(installer, f">={least},<{least.major + 1}") or by_hand
