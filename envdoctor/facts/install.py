"""What an install command would do to an environment."""

from collections.abc import Callable, Sequence

from envdoctor.facts.python import Framework, Package
from envdoctor.model.fact import Fact
from envdoctor.model.record import record


@record
class Change:
    name: str
    old: str = ""  # its version; empty if it is added
    new: str = ""  # empty if it is removed


@record
class Clash:
    """Files that two distributions both list."""

    changed: Package  # the one that is installed or removed
    other: Package
    files: tuple[str, ...]
    deleted: bool = False  # they go with the one that is removed; else they are overwritten


@record
class Install(Fact, key="python.install"):
    """No probe gives it. It stands beside the facts of the environment that would result."""

    installer: str  # pip, uv, micromamba; or the file that was read
    folder: str = ""
    changes: tuple[Change, ...] = ()
    builds_before: tuple[Framework, ...] = ()
    builds_after: tuple[Framework, ...] = ()
    clashes: tuple[Clash, ...] = ()
    stranded: tuple[Package, ...] = ()  # pip's packages, which a new Python would not see
    for_old_torch: tuple[Package, ...] = ()  # linked to torch, whose new files were not read
    failure: str = ""  # what the installer printed when it failed
    failed_build: str = ""  # the package from an index that it could not build
    asks_for_cpu: bool = False  # the command names a CPU build


@record
class InstallAdvice:
    """`steps(arguments)` does `pip install ARGUMENTS` with the environment's own installer."""

    steps: Callable[[Sequence[str]], tuple[str, ...]]
