"""The examined Python environment, read without importing anything from it."""

import re
from collections.abc import Mapping
from dataclasses import field
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from envdoctor import catalogue
from envdoctor.model.fact import VOLATILE, Fact
from envdoctor.model.record import record
from envdoctor.model.version import Version

_FLAVOURS = {
    *(f"cu{major}" for major in range(10, 20)),
    "cpu", "gpu", "rocm", "headless", "contrib", "directml", "openvino", "training", "full",
}  # fmt: skip


@lru_cache(maxsize=1 << 12)
def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@cache
def watched_modules() -> Mapping[str, str]:
    """The import names whose copies are listed, each with the project that installs it."""
    return {each.name: each.project for each in catalogue.entries() if each.watched}


@cache
def numerical_names() -> tuple[frozenset[str], tuple[str, ...]]:
    """The names of numerical and GPU distributions, and the prefixes of more such names."""
    numerical = (each for each in catalogue.entries() if each.numerical)
    names = [name for e in numerical for name in (e.project, *e.distributions, *e.related)]
    prefixes = tuple(name[:-1] for name in names if name.endswith("*"))
    return frozenset(name for name in names if not name.endswith("*")), prefixes


def is_numerical(name: str) -> bool:
    """Whether a normalised name is that of a numerical or GPU package."""
    names, prefixes = numerical_names()
    return name in names or name.startswith(prefixes)


def cuda_of_tag(text: str) -> Version | None:
    """The CUDA release in a version or a name: 12.1 for 2.3.0+cu121, 12 for cupy-cuda12x."""
    match = re.search(r"(?<![a-z])cu(?:da)?(1\d|[7-9])(\d)?(?!\d)", text)
    return Version(*(int(part) for part in match.groups() if part)) if match else None


@cache
def project_of(name: str) -> str:
    """A distribution's name without its flavour: cupy, for cupy-cuda12x."""
    first, *rest = name.split("-")
    plain = "-".join([first, *(word for word in rest if word not in _FLAVOURS)])
    return next((own for other, own in _other_names() if fnmatchcase(plain, other)), plain)


@cache
def _other_names() -> list[tuple[str, str]]:
    return [(name, each.project) for each in catalogue.entries() for name in each.distributions]


def modules_of(name: str) -> list[str]:
    """What a distribution is likely to be imported as."""
    return [catalogue.project_entry(project_of(name)).name.replace("-", "_")]


@record
class Installers:
    """The installers that can change an environment.

    A program is a name on PATH, a path, or empty if there is none.
    """

    has_pip: bool = False
    has_ensurepip: bool = False
    uv: str = ""
    uv_project: str = ""  # the folder of the uv.lock that the environment follows
    conda: str = ""  # conda, mamba or micromamba
    conda_forge: bool = False  # its Python came from that channel
    conda_packages: tuple[str, ...] = ()  # by conda's names
    pixi: str = ""
    pixi_manifest: str = ""
    pixi_environment: str = ""
    poetry: str = ""
    poetry_project: str = ""  # the folder of the poetry.lock that the environment follows
    locked: tuple[str, ...] = field(default=(), metadata=VOLATILE)  # name==version, in either lock
    read_only: tuple[str, ...] = ()  # folders of packages that this user cannot write to


@record
class Interpreter(Fact, key="python.interpreter"):
    path: str  # as the user runs it
    version: Version
    executable: str = ""  # the real program behind links and shims
    prefix: str = ""
    sys_path: tuple[str, ...] = ()  # in import order, without the script's folder
    include: str = ""  # where Python.h belongs
    has_headers: bool | None = None
    kind: str = ""  # venv or conda; empty for an installation of its own
    base_prefix: str = ""  # the installation that a venv was made from
    user_site: str = ""  # empty if it is switched off
    python_path: Mapping[str, str] = field(default_factory=dict)  # sys.path entry: as it is written
    # Of PEP 508. A diff has the version, the processor and the kernel from other fields.
    markers: Mapping[str, str] = field(default_factory=dict, metadata=VOLATILE)
    extension_suffixes: tuple[str, ...] = ()
    installer: str = "pip"  # uv, in a venv that uv made without pip
    externally_managed: bool = False  # pip refuses to change it (PEP 668)
    put_first_by: Mapping[str, str] = field(default_factory=dict)  # sys.path entry: its .pth file
    installers: Installers | None = None


@record
class Package:
    name: str  # normalised: nvidia-cudnn-cu12
    version: str  # as published: 2.14.1+cu130
    location: str = ""  # the sys.path entry that holds it
    metadata: str = ""  # its .dist-info or .egg-info
    requires: tuple[str, ...] = ()  # of a numerical package: its Requires-Dist that name others
    installer: str = ""  # pip, uv, conda
    source: str = ""  # the project folder of an editable install
    from_url: bool = False  # installed from a folder, a file or a repository, not from an index
    # These follow from the release, so `diff` leaves them out. None: the metadata was not read.
    requirements: tuple[str, ...] | None = field(default=None, metadata=VOLATILE)  # Requires-Dist
    requires_python: str = field(default="", metadata=VOLATILE)
    modules: tuple[str, ...] = field(default=(), metadata=VOLATILE)  # top-level, as imported

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def build(self) -> tuple[Version | None, str]:
        """Equal for two spellings of one version."""
        return Version.find(self.version), self.version.partition("+")[2]


@record
class Unread:
    package: str  # empty for a folder on sys.path
    reason: str


@record
class Packages(Fact, key="python.packages"):
    packages: tuple[Package, ...]  # in import order; a name may repeat
    complete: bool = True  # a partial list proves presence, never absence
    unread: tuple[Unread, ...] = ()
    # Required distributions without metadata, each with the module of its name that is there.
    unlisted: Mapping[str, str] = field(default_factory=dict, metadata=VOLATILE)
    # Before training: the script's imports that no folder on sys.path has.
    absent_imports: tuple[str, ...] = field(default=(), metadata=VOLATILE)

    def get(self, name: str) -> Package | None:
        """The copy that is imported."""
        return next((package for package in self.packages if package.name == name), None)

    def by_name(self) -> dict[str, Package]:
        """The copy of each that is imported."""
        found: dict[str, Package] = {}
        for package in self.packages:
            found.setdefault(package.name, package)
        return found

    def providers(self, module: str) -> list[Package]:
        """Those that install a top-level module. Several share a namespace such as google."""
        return [each for each in self.by_name().values() if module in each.modules]

    def rivals(self) -> list[list[Package]]:
        """Numerical packages in one folder that are flavours of one project."""
        groups: dict[tuple[str, str], dict[str, Package]] = {}
        for each in self.packages:
            if is_numerical(each.name):
                group = groups.setdefault((each.location, project_of(each.name)), {})
                group.setdefault(each.name, each)
        return [list(group.values()) for group in groups.values() if len(group) > 1]


@record
class Module:
    """One copy of a numerical package's top-level module."""

    name: str  # as it is imported: cv2
    path: str  # its folder or its file
    entry: str  # the sys.path entry that holds it, or the working folder
    version: str = ""
    package: str = ""  # the distribution; empty if no metadata goes with it


@record
class Modules(Fact, key="python.modules"):
    modules: tuple[Module, ...]  # in import order; a name may repeat
    local: tuple[Module, ...] = ()  # in the working folder; only saved snapshots have it
    standard: tuple[Module, ...] = ()  # the standard library's, where `local` has one of that name
    unread: tuple[Unread, ...] = ()

    def get(self, name: str) -> Module | None:
        """The copy that is imported."""
        return next((module for module in self.modules if module.name == name), None)


@record
class Framework:
    name: str  # as it is imported, which is also its name in the catalogue
    version: str
    flavour: str = ""  # cuda, rocm, xpu or cpu; empty if not known
    cuda: Version | None = None  # what it was built for
    cudnn: Version | None = None
    architectures: tuple[str, ...] = ()  # sm_80, compute_90
    folder: str = ""  # its import package
    package: str = ""  # the distribution: onnxruntime-gpu

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}".strip()


@record
class Frameworks(Fact, key="python.frameworks"):
    """The copy of each framework that would be imported."""

    frameworks: tuple[Framework, ...]

    def get(self, name: str) -> Framework | None:
        return next((each for each in self.frameworks if each.name == name), None)
