"""The machine that a tried build ran on."""

from envdoctor.facts.build_run import BuildRun, PackageSources
from envdoctor.facts.compilers import Compilers
from envdoctor.facts.system import System
from envdoctor.facts.toolkits import Toolkit, Toolkits
from envdoctor.model.paths import is_within
from envdoctor.model.record import record
from envdoctor.plugin import Target, derived

from ..advice.installer import Installer


@record
class BuildMachine:
    """What a fix for a tried build needs to know."""

    run: BuildRun
    target: Target
    installer: Installer
    system: System
    sources: PackageSources
    toolkits: Toolkits
    compilers: Compilers

    @property
    def conda(self) -> str:
        """The environment that the build looks in, or else the active one."""
        searched = [each for each in self.run.searched if "-packages/nvidia" not in each]
        return searched[-1] if searched else self.target.env.get("CONDA_PREFIX", "")

    @property
    def environment(self) -> str:
        """The prefix of the Python environment, if it is one that the user may change."""
        python = self.installer.interpreter
        return python.prefix if python and python.kind in ("venv", "conda") else ""

    @property
    def site_packages(self) -> str:
        python = self.installer.interpreter
        folders = (each for each in python.sys_path if each.endswith("-packages")) if python else ()
        return next((each for each in folders if is_within(each, self.environment)), "")

    @property
    def toolkit(self) -> Toolkit | None:
        used = next((need.path for need in self.run.needs if need.name == "nvcc"), "")
        roots = [e.root for e in self.toolkits.selectors if is_within(used, e.value)]
        whole = [each for each in self.toolkits.toolkits if each.nvcc]
        own = (each for each in whole if each.nvcc == used or each.root in roots)
        return next(own, self.toolkits.active or next(iter(whole), None))


@derived
def build_machine(
    run: BuildRun,
    target: Target,
    installer: Installer,
    system: System | None,
    sources: PackageSources | None,
    toolkits: Toolkits | None,
    compilers: Compilers | None,
) -> BuildMachine:
    return BuildMachine(
        run, target, installer, system or System(), sources or PackageSources(),
        toolkits or Toolkits(), compilers or Compilers(),
    )  # fmt: skip
