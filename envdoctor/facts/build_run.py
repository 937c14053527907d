"""What the user's build command did in a scratch place, and what trials of its lines showed."""

from collections.abc import Mapping
from dataclasses import field
from typing import Literal

from envdoctor.model.fact import VOLATILE, Fact
from envdoctor.model.record import record

Kind = Literal[
    "tool",  # a program, by its file name
    "compiler",  # named by its language: C, C++, CUDA, Fortran
    "package",  # as CMake, meson or pkg-config names it
    "header",  # as it is included
    "library",  # as -l names it, or a path
    "python",  # a distribution
    "submodule",  # an empty one, by its path
    "lfs",  # a pointer in place of a file, by its path
    "file",  # another input, by its path
    "cache",  # what the build folder remembers, by the variable's name
]
State = Literal[
    "found",
    "missing",  # and the build needs it
    "wrong",  # it is there, but the build cannot use this version
    "optional",  # not found, and the build goes on without it
    "generated",  # not there yet: the build makes or downloads it
    "unchecked",  # not found, and it is not known whether the build makes it
]


@record
class BuildNeed:
    """A tool or dependency that the build asks for."""

    name: str
    kind: Kind
    state: State
    version: str = ""
    path: str = ""
    wanted: str = ""  # a version, perhaps with an operator
    parts: tuple[str, ...] = ()  # the components that are asked for
    asked_by: str = ""  # a file, perhaps with :LINE
    message: str = ""  # the tool's own words on why it is missing or wrong
    elsewhere: tuple[str, ...] = ()  # folders with a copy that the build does not search


@record
class BuildStep:
    """A command that was run, with its output and errors together."""

    title: str  # "cmake", "Compiling src/a.c"
    status: int | None = 0  # None: it ran out of time
    output: str = field(default="", metadata=VOLATILE)


@record
class GpuTargets:
    """Recorded when nvcc refuses an architecture."""

    supported: tuple[str, ...]  # as nvcc lists them: 75, 80
    variables: Mapping[str, str]  # those that hold a list of architectures


@record
class HiddenPackage:
    """A package that the build imports, and that its isolated environment lacks."""

    name: str
    version: str = ""  # in the user's own environment
    lacking: tuple[str, ...] = ()  # the build's requirements that the user's environment lacks


@record
class TorchBuild:
    """The torch whose cpp_extension the build imported."""

    version: str
    cuda: str = ""  # the release that it was built for
    home: str = ""  # the toolkit that it chose


@record
class StaleFolder:
    """A build folder of meson that remembers something else than there is now."""

    folder: str
    what: str  # "source folder", "build folder" or "compiler"
    was: str
    now: str = ""


@record
class BuildRun(Fact, key="build.run"):
    """Paths are those of the user's tree, not of the scratch place."""

    system: str  # CMake, make, meson, configure, pip
    configure: BuildStep
    needs: tuple[BuildNeed, ...] = ()
    failed_trials: tuple[BuildStep, ...] = ()
    unchecked: tuple[str, ...] = ()  # what matters and was not reached, and why
    sources: int = 0  # that the build compiles
    scanned: int = 0  # of those, how many had their headers looked up
    compiled: int = field(default=0, metadata=VOLATILE)  # and how many were compiled as well
    linked: bool = field(default=False, metadata=VOLATILE)  # every link was made, with its objects
    source_folder: str = ""
    build_folder: str = ""
    isolated: bool = False  # an installer builds in an environment of its own
    hidden: HiddenPackage | None = None
    torch: TorchBuild | None = None
    stale: StaleFolder | None = None
    later_errors: tuple[str, ...] = field(default=(), metadata=VOLATILE)  # each in the tool's words
    cache_files: tuple[str, ...] = ()  # what CMake remembers of earlier runs
    checkout: str = ""  # the top of the git checkout, if the tree is in one
    searched: tuple[str, ...] = ()  # the conda environment and NVIDIA's wheels, if it looks there
    gpu_targets: GpuTargets | None = None


@record
class PackageSources(Fact, key="build.package-sources"):
    """What the system's package manager knows of."""

    nvidia: bool = False  # NVIDIA's CUDA repository
    needs_update: bool = False  # apt has no lists yet, as in a new container
