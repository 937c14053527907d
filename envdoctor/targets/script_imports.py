"""The installed modules that a script is certain to import. Its files are parsed, never run."""

import os
import sys
from collections.abc import Iterable, Iterator

from envdoctor.host import Host
from envdoctor.scripts.follow import Follower
from envdoctor.scripts.plan import Step
from envdoctor.scripts.project import Project


def certain_imports(host: Host, scripts: Iterable[str], cwd: str | None = None) -> tuple[str, ...]:
    """Top-level names. The script's own modules are followed; optional imports are left out."""
    # The examined Python's version is not known yet, so a branch on it may or may not run.
    system = {"linux": "Linux", "win32": "Windows", "darwin": "Darwin"}.get(sys.platform, "")
    markers = {"sys_platform": sys.platform, "os_name": os.name, "platform_system": system}
    follower = Follower(host, markers, cwd or "", sure_only=True)
    plans = (follower.script(script, Project(host, {})) for script in scripts)
    found = {name for plan in plans for name in _needed(plan.steps)}
    return tuple(sorted(found - sys.stdlib_module_names - {"envdoctor"}))


def _needed(steps: Iterable[Step]) -> Iterator[str]:
    stand_ins = set()
    for step in steps:
        if (step.kind, step.module) == ("patch", "sys.modules"):
            stand_ins.add(step.name)
        elif step.sure and step.is_import and not (step.after_setup or step.top in stand_ins):
            yield step.top
