"""What is wrong with the files of installed packages. A sound package is not listed."""

from collections.abc import Iterable
from dataclasses import field

from envdoctor.facts.images import Image
from envdoctor.facts.python import Package, Unread, modules_of
from envdoctor.model.fact import VOLATILE, Fact
from envdoctor.model.record import record
from envdoctor.model.target import Target


def whole_environment(target: Target) -> bool:
    """Whether every installed package is asked about, as by plain `envdoctor`."""
    return not (target.purpose or target.paths or target.pid or target.modules or target.only_locks)


def reads_installs(target: Target) -> bool:
    """Whether the packages' files are examined: to judge all, or to explain a failed import."""
    named = target.scripts or target.modules
    return whole_environment(target) or bool(named and not target.purpose)


def import_names(packages: Iterable[Package]) -> frozenset[str]:
    return frozenset(name for each in packages for name in each.modules or modules_of(each.name))


@record
class CutFile:
    path: str
    size: int
    recorded: int


@record
class Damage:
    """A package that differs from its RECORD, or from its file in conda-meta."""

    package: Package
    missing: tuple[str, ...] = ()  # the first few that it needs to run
    missing_count: int = 0
    cut: tuple[CutFile, ...] = ()  # the first few
    cut_count: int = 0
    dropped: str = ""  # one missing file of those that it runs without, such as a test
    dropped_count: int = 0
    conda_spec: str = ""  # name=version=build, if conda-meta lists it
    replaced_by: str = ""  # the label of what pip installed in place of conda's package


@record
class Leftover:
    """What an interrupted installer left: ~orch, or a .dist-info folder without metadata."""

    paths: tuple[str, ...]
    package: Package | None = None  # that it was a part of, if that can be told
    hides: str = ""  # the installed package whose name an empty .dist-info has


@record
class DeadEditable:
    package: Package
    link: str  # the .pth file, finder or egg-link
    gone: str  # the path that it names
    project: str = ""  # a folder that has this project now


@record
class Twins:
    """Metadata of several versions of a package, in one folder."""

    packages: tuple[Package, ...]
    on_disk: Package | None = None  # the one whose RECORD fits the files best


@record
class ForeignBuild:
    package: Package
    built_for: str  # Python 3.10, aarch64, musl, glibc 2.39, macOS
    here: str  # the same of the examined Python
    file: str = ""  # a binary that shows it; empty if only the wheel's tags do
    tags: tuple[str, ...] = ()


@record
class InstalledFiles(Fact, key="python.installed-files"):
    damaged: tuple[Damage, ...] = ()
    leftovers: tuple[Leftover, ...] = ()
    dead_editables: tuple[DeadEditable, ...] = ()
    twins: tuple[Twins, ...] = ()
    foreign: tuple[ForeignBuild, ...] = ()
    unread: tuple[Unread, ...] = ()
    # Packages whose files were not examined: those without a RECORD, and those of apt or dnf.
    unlisted: tuple[str, ...] = field(default=(), metadata=VOLATILE)
    of_system: tuple[str, ...] = field(default=(), metadata=VOLATILE)


@record
class Unloadable:
    """Binaries of a package that lack a library, or a version or symbol of one."""

    package: Package
    image: Image  # only the loads that fail, and the libraries that lack something
    optional: bool = False  # the package is imported without them


@record
class ExtensionLibraries(Fact, key="python.extension-libraries"):
    unloadable: tuple[Unloadable, ...] = ()
    unread: tuple[Unread, ...] = ()


@record
class HiddenModule:
    """A file or folder of the user's that an import would take in place of the real module."""

    name: str
    path: str
    hides: str  # the real module's file or folder
    standard: bool = False
    own_project: bool = False  # it lies beside a pyproject.toml or setup.py of that name
    unbuilt: bool = False  # the real one has extension modules, and this has none
    lacks: str = ""  # a name that `used_by` takes from it, and that it does not define
    used_by: str = ""  # a file beside it that imports it
    free_name: str = ""  # a path that it can be renamed to


@record
class HiddenModules(Fact, key="python.hidden-modules"):
    hidden: tuple[HiddenModule, ...] = ()
    imported: tuple[str, ...] = ()  # by the files beside those
