"""Commands that change a Python environment, written for that environment's own installer.

Each public method returns the steps that follow a sentence such as "Install that NumPy:". If no
command is safe, the step is a sentence.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import field

from envdoctor import catalogue
from envdoctor.facts.install import InstallAdvice
from envdoctor.facts.python import (
    Interpreter,
    Package,
    Packages,
)
from envdoctor.facts.python_demands import Demand
from envdoctor.facts.python_requirements import parse_version
from envdoctor.model.record import record
from envdoctor.plugin import Target, derived

from .constraints import Constraints
from .installer_tools import Steps as Steps
from .installer_tools import Tools, joined, name_in
from .version_changes import Change, fitting, meeting, moving

TORCH_INDEX = "https://download.pytorch.org/whl"
_TORCH_PACKAGES = ("torch", "torchvision", "torchaudio", "torchcodec", "xformers")


@record
class Installer(Tools):
    target: Target
    interpreter: Interpreter | None = None
    packages: Packages = Packages((), complete=False)
    memo: dict[int, Constraints] = field(default_factory=dict)  # by the id of `packages`

    def install(self, *requirements: str, index_url: str = "", keep: str = "") -> Steps:
        """`keep` pins an installed package that the installer must not change on the way."""
        return self._add(requirements, index_url, keep=[keep] if keep else [])

    def install_apart(self, requirement: str, folder: str) -> Steps:
        """Put a wheel into a folder that no Python searches. Empty without pip or uv."""
        words = ("install", "--upgrade", "--only-binary=:all:", "--target", folder, requirement)
        if self.interpreter and self._tools.has_pip:
            return (self.command(self._python, "-m", "pip", *words),)
        if self.interpreter and self._tools.uv:
            return (self.command(self._tools.uv, "pip", *words, "--python", self._python),)
        return ()

    def demands_on(self, name: str) -> list[Demand]:
        """What the installed packages require of this one."""
        return self._constraints.demands_on(name)

    def fitting(self, requirement: str, ignoring: Sequence[str] = ()) -> str | None:
        """The requirement, narrowed to what installed packages accept. None if nothing is left."""
        return fitting(self._constraints, requirement, ignoring)

    def satisfy(self, *requirements: str, asker: str = "") -> Steps:
        """Meet what the package `asker` needs, and break no other. If that cannot be, change it."""
        needs = [(asker, each) for each in requirements]
        return self._apply(meeting(self._constraints, needs))

    def meet(self, demands: Sequence[Demand]) -> Steps:
        """As `satisfy`, for the requirements of several packages."""
        return self._apply(meeting(self._constraints, [(e.asker.name, e.text) for e in demands]))

    def move(self, later: Mapping[str, bool]) -> Steps:
        """Change each package to a later release, or to an earlier one, that the others accept."""
        return self._apply(moving(self._constraints, later))

    def update(self, *names: str) -> Steps:
        """To the latest releases that the others accept, though some may be there already."""
        tools, limits = self._tools, self._constraints
        managed = tools.uv_project or tools.poetry or tools.pixi_manifest or self._refusal(names)
        if managed or any(self._is_conda(name) or self._is_local(name) for name in names):
            return self.move({names[0]: True})
        wanted = [name + (limits.narrowed(name, "", names) or "") for name in names]
        # uv's --upgrade would take all that they depend on along.
        options = [f"--upgrade-package={e}" for e in names] if self._uses_uv else ["--upgrade"]
        return self._complete(self._pip("install", *options, *wanted, *limits.guards(names)), names)

    def solve(self, prefix: str, *specs: str) -> Steps:
        """Make a conda environment consistent. pixi's lock file already says how."""
        return self.conda(*specs, prefix=prefix, reinstall=bool(self._tools.pixi_manifest))

    def restore_conda(self, *names: str) -> Steps:
        """Put back distributions that conda installed and that something else removed."""
        return self.conda(*map(self._conda_spec, names), reinstall=True)

    def upgrade(self, *names: str) -> Steps:
        local = [name for name in names if self._is_local(name)]
        listed = [name for name in names if name not in local]
        steps = self._add(listed, "", upgrade=True) if listed else ()
        return *steps, *([f"Build {joined(local)} again, from newer source."] if local else [])

    def reinstall(self, *names: str) -> Steps:
        """Put back the files of installed packages, in the same version and build."""
        found = (self.packages.get(name) or Package(name, "") for name in names)
        return self.restore(*found)

    def restore(self, *packages: Package, after_removing: Sequence[str] = ()) -> Steps:
        """Reinstall these exact copies. `after_removing` names all that share their files."""
        names = [each.name for each in packages]
        if refusal := self._refusal([*names, *after_removing]):
            return refusal
        dropped = [name for name in after_removing if name not in names]
        if self._tools.pixi_manifest:
            return *self._edit_manifest(remove=dropped), *self._pixi_reinstall(packages)
        steps = self._remove(after_removing)
        by_index: dict[str, list[str]] = {}
        for each in packages:
            index = _index_url(each)
            if each.installer == "conda":
                spec = self._conda_spec(f"{each.name}=={each.version.partition('+')[0]}")
                steps += self.conda(spec, reinstall=True)
            elif index is None or each.source or each.from_url:
                steps += (f"Install {each.label} again from where you got it: no index has it.",)
            else:
                pin = f"{each.name}=={each.version}" if each.version else each.name
                by_index.setdefault(index, []).append(pin)
        for index, pins in by_index.items():
            force = ("--no-cache-dir", "--force-reinstall", "--no-deps")
            steps += self._pip("install", *force, *pins, *_index_option(index))
        return self._complete(steps, [*names, *after_removing], lasting=not dropped)

    def pip_install(
        self,
        calls: Sequence[Sequence[str]],
        names: Sequence[str],
        after_removing: Sequence[str] = (),
    ) -> Steps:
        """`pip install` with each list of arguments as it is. `names` are those that change."""
        if refusal := self._refusal(names):
            return refusal
        installs = (step for words in calls for step in self._pip("install", *words))
        removal = self._pip("uninstall", "-y", *after_removing) if after_removing else ()
        return self._complete((*removal, *installs), names)

    def uninstall(self, *names: str) -> Steps:
        if refusal := self._refusal(names):
            return refusal
        if self._tools.pixi_manifest:
            return self._edit_manifest(remove=names)
        return self._complete(self._remove(names), names, lasting=False)

    def uninstall_from_user_site(self, *names: str) -> Steps:
        """Empty if it cannot be done: uv, and pip in a venv, do not touch the user site."""
        if not self._tools.has_pip or (self.interpreter and self.interpreter.kind == "venv"):
            return ()
        return self._pip("uninstall", "-y", *names)

    def replace(
        self, remove: Sequence[str], *requirements: str, index_url: str = "", deps: bool = True
    ) -> Steps:
        """Install wheels over other builds, which pip would call "already satisfied"."""
        names = [*remove, *map(name_in, requirements)]
        if refusal := self._refusal(names):
            return refusal
        if self._tools.pixi_manifest:
            return self._edit_manifest(remove, requirements, index_url)
        options: Steps = ()
        if not deps:
            # With a single command, the old copy stays if the download fails.
            options, same = ("--force-reinstall", "--no-deps"), set(map(name_in, requirements))
            remove = [name for name in remove if name not in same or self._is_conda(name)]
        words = (*options, *requirements, *_index_option(index_url))
        steps = *self._remove(remove), *self._pip("install", *words)
        return self._complete(steps, names, lasting=False)

    def rebuild(self, package: Package) -> Steps:
        """Compile it against what is installed. Empty unless its source is known to exist."""
        version = parse_version(package.version)
        managed = package.installer == "conda" or self._tools.pixi_manifest
        if managed or self._refusal([package.name]):
            return ()
        if package.source:
            what: Steps = ("--editable", package.source)
        elif (
            version and catalogue.project_entry(package.name).source_build and not package.from_url
        ):
            # Unpinned, the installer would fall back to any release that has a source archive.
            what = ("--no-binary", package.name, f"{package.name}=={version.public}")
        else:
            return ()
        options = ("--force-reinstall", "--no-deps", "--no-cache-dir", "--no-build-isolation")
        return self._complete(self._pip("install", *options, *what), [package.name])

    def editable(self, folder: str) -> Steps:
        """Install the project in this folder in editable mode, and change nothing else."""
        return self._complete(self._pip("install", "--no-deps", "--editable", folder), [])

    @property
    def _constraints(self) -> Constraints:
        if id(self.packages) not in self.memo:
            self.memo[id(self.packages)] = Constraints(self.packages, self.interpreter)
        return self.memo[id(self.packages)]

    def _apply(self, change: Change) -> Steps:
        if not change.install:
            return change.remarks
        tools, names = self._tools, list(map(name_in, change.install))
        pins = [self._constraints.locked_pin(each, tools.locked) for each in change.install]
        keep = [*change.keep, *change.guards]
        if all(pins) and not change.remarks:  # it has only drifted from the project's lock file
            return self._complete(self._pip("install", *pins, *keep), names)
        if tools.uv_project or tools.poetry_project or tools.pixi_manifest:
            keep = list(change.keep)  # their solvers see all of the project
        elif all(map(self._is_conda, names)):
            keep = list(change.keep)
        return *self._add(change.install, self._torch_index(names), keep), *change.remarks

    def _torch_index(self, names: Sequence[str]) -> str:
        """PyPI has one build of torch and its companions, which may not be the installed one."""
        torch = self.packages.get("torch")
        own = all(name in _TORCH_PACKAGES for name in names)
        return (_index_url(torch) or "") if torch and own else ""

    def _add(
        self,
        requirements: Sequence[str],
        index_url: str,
        keep: Sequence[str] = (),
        upgrade: bool = False,
    ) -> Steps:
        names = list(map(name_in, requirements))
        if refusal := self._refusal(names):
            return refusal
        tools, kept = self._tools, list(keep)
        from_conda = [each for each in requirements if self._is_conda(name_in(each))]
        wheels = [each for each in requirements if each not in from_conda]
        steps: Steps = ()
        if from_conda:
            pins = [*from_conda, *(each for each in kept if self._is_conda(name_in(each)))]
            steps = self.conda(*(self._conda_spec(each, upgrade) for each in pins))
        if not wheels:
            return self._complete(steps, names)
        if upgrade and (tools.pixi_manifest or tools.uv_project or tools.poetry):
            wheels = [self._newer(each) for each in wheels]
        if tools.pixi_manifest:
            if index_url:
                return *steps, *self._edit_manifest((), wheels, index_url)
            return *steps, *self._pixi_add(wheels, "--pypi")
        # An index that `uv add` writes would override PyPI for all of the project's packages.
        if tools.uv_project and tools.uv and not index_url:
            return (self.command(tools.uv, "add", "--project", tools.uv_project, *wheels, *kept),)
        if tools.poetry and not index_url:
            return (self._poetry_add(*wheels, *kept),)
        options = (*(("--upgrade",) if upgrade else ()), *wheels, *kept, *_index_option(index_url))
        return self._complete((*steps, *self._pip("install", *options)), names, lasting=False)

    def _is_local(self, name: str) -> bool:
        """Whether it came from a folder or URL. The index may have another project of its name."""
        package = self.packages.get(name)
        return bool(package and (package.source or package.from_url))


@derived
def installer(
    target: Target, interpreter: Interpreter | None, packages: Packages | None
) -> Installer:
    return Installer(target, interpreter, packages or Packages((), complete=False))


@derived
def install_advice(installer: Installer) -> InstallAdvice:
    def steps(arguments: Sequence[str]) -> Steps:
        plain = [each for each in arguments if not each.startswith("-")]
        options = set(arguments).difference(plain)
        if not options:
            return installer.install(*plain)
        if options <= {"-U", "--upgrade"}:
            return installer.upgrade(*plain)
        return installer.pip_install([arguments], list(map(name_in, plain)))

    return InstallAdvice(steps)


def conda_prefix_of(library: str) -> str:
    """The prefix of the conda environment that contains this file."""
    match = re.match(r"(.+)[/\\](?:lib|Lib|Library|bin)[/\\]", library.split("-packages")[0])
    return re.sub(r"[/\\](Library|targets[/\\][\w-]+)$", "", match[1]) if match else ""


def _index_url(package: Package) -> str | None:
    """The URL of its index: empty for PyPI, which has no local tags, and None if unknown."""
    tag = package.version.partition("+")[2]
    if package.name in _TORCH_PACKAGES and re.fullmatch(r"cpu|xpu|cu\d+|rocm[\d.]+", tag):
        return f"{TORCH_INDEX}/{'nightly/' if '.dev' in package.version else ''}{tag}"
    return None if tag else ""


def _index_option(url: str) -> Steps:
    return ("--index-url", url) if url else ()
