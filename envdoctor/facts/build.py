"""What a source tree asks for, and what a build of it would take."""

from typing import Literal

from envdoctor.facts.compilers import Tool
from envdoctor.facts.toolkits import Selector, Toolkit
from envdoctor.model.fact import Fact
from envdoctor.model.record import record
from envdoctor.model.version import Version

Role = Literal[
    "nvcc",  # a path, or the bare name that PATH resolves
    "toolkit",  # a root folder
    "cuda",  # "on": the build compiles CUDA. "with-gpu": if it sees a GPU. "off": only from 0.1.0
    "host-compiler",
    "compiler",  # of the C or C++ sources
    "include-folder",
    "library-folder",
    "header",
    "library",  # as -l names it; only snapshots of 0.1.0 have "any-blas" and "any-lapack"
    "architecture",  # sm_80, compute_90, native; else as it was written
    "tool",  # cmake, ninja or make, as a name or a path
    "cmake-minimum",
    "cuda-minimum",
    "framework",  # the build is an extension of it
    "unchecked-compiler",  # -allow-unsupported-compiler
    "jit",  # a script compiles kernels as it runs
]


@record
class BuildSetting:
    role: Role
    value: str
    name: str = ""  # the variable or flag that gives it
    file: str = ""  # empty: it comes from the environment
    line: int = 0
    certain: bool = True  # False under a condition that could not be decided
    by: str = ""  # "nvcc" or "host", where only that one is given the flag

    @property
    def cached(self) -> bool:
        return self.file.endswith(("CMakeCache.txt", "CMakeCUDACompiler.cmake"))


@record
class Source(Fact, key="build.source"):
    """The settings of a source tree and of the environment, strongest first. Nothing is run."""

    folder: str = ""
    system: str = ""  # torch, setuptools, cmake, make, meson, configure or several; else empty
    settings: tuple[BuildSetting, ...] = ()
    cache: str = ""  # the CMakeCache.txt that the next build would reuse
    unread: tuple[str, ...] = ()  # why some of its files could not be read
    isolated: bool = False  # it has a pyproject.toml, so pip may bring build tools of its own
    commands: tuple[str, ...] = ()  # the usual ways to build such a tree, the likeliest first

    def all(self, role: Role, *values: str) -> list[BuildSetting]:
        found = (each for each in self.settings if each.role == role)
        return [each for each in found if not values or each.value in values]

    def needs(self, role: Role, *values: str) -> BuildSetting | None:
        """The strongest such setting that surely applies."""
        return next((each for each in self.all(role, *values) if each.certain), None)


@record
class Pick:
    """The file that an #include or a -l takes."""

    name: str  # cuda_runtime.h, -lcudart
    by: str = "host"  # or nvcc
    path: str | None = None
    rule: str = ""  # a variable, a flag, "toolkit" or "default"
    entry: str = ""  # the entry of that rule, as it is written
    file: str = ""  # where the source tree says so
    line: int = 0
    version: Version | None = None
    elsewhere: str | None = None  # when none is found: a copy that the search does not reach


@record
class Build(Fact, key="build.plan"):
    """The tools and files that a build would take."""

    chosen_by: BuildSetting | None = None  # what decides the toolkit
    nvcc: Selector | None = None
    toolkit: Toolkit | None = None
    named: tuple[tuple[BuildSetting, Selector, Toolkit | None], ...] = ()  # by the source tree
    host_compiler: Tool | None = None
    host_chosen_by: BuildSetting | None = None  # None: nvcc's own default
    gone: tuple[BuildSetting, ...] = ()  # compilers and tools that are named and not there
    picks: tuple[Pick, ...] = ()
    nvcc_targets: tuple[str, ...] = ()  # as nvcc lists them; empty if it was not asked
    glibc: Version | None = None  # of the host compiler's headers
    # Functions that glibc declares noexcept and the toolkit does not; None if not compared.
    clashing: tuple[str, ...] | None = None
    compiler: Tool | None = None  # the C++ compiler whose search lists gave the picks

    def pick(self, name: str, by: str = "host") -> Pick | None:
        return next((each for each in self.picks if (each.name, each.by) == (name, by)), None)


@record
class TrialBuild(Fact, key="build.trial"):
    """A small CUDA program, compiled and linked with the build's tools."""

    failed_at: Literal["", "compile", "link"] = ""
    errors: tuple[str, ...] = ()
