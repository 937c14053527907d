"""Files of the user's that have the name of an installed or standard module."""

import re
from collections.abc import Iterator, Mapping

from envdoctor.facts.script_imports import Shadow
from envdoctor.host import Host
from envdoctor.installed.hiding import free_name, is_unbuilt
from envdoctor.scripts.plan import Plan
from envdoctor.scripts.project import Location, Project


def shadow_of(
    host: Host, name: str, own: Location, real: Location | None, plan: Plan
) -> Shadow | None:
    if not real or not real.file or real.own or real.fixed:
        return None
    taken = plan.taken.get(name, {})
    ours, theirs = (each.folders[0] if each.folders else each.file for each in (own, real))
    lacks = tuple(each for each, has in taken.items() if not has)
    return Shadow(
        name, ours, theirs,
        kind=("unbuilt" if is_unbuilt(host, ours, theirs) else "copy")
        if _is_copy(host, own, real)
        else "hides",
        lacks=lacks, is_used=any(taken.values()),
        free_name=free_name(host, ours),
    )  # fmt: skip


def own_shadows(
    host: Host, project: Project, plan: Plan, located: Mapping[str, Location | None]
) -> Iterator[Shadow]:
    """Those that the script imports itself, when it cannot mean them."""
    for name in sorted(project.asked & located.keys()):
        own, real = project.within(project.first, name), located[name]
        if own and own.file and (shadow := shadow_of(host, name, own, real, plan)):
            if shadow.kind == "unbuilt" or (shadow.kind == "hides" and shadow.lacks):
                yield shadow


def names_in(host: Host, file: str) -> set[str]:
    """Roughly the names that a module defines."""
    defines = r"(?m)^(?:(?:def|class|import|from \S+ import) (\w+)|(\w+) *[=:])"
    return {*map("".join, re.findall(defines, host.text(file)))}


def _is_copy(host: Host, own: Location, real: Location) -> bool:
    """Whether it has most of the real one's files, or else of its functions and classes."""
    if own.folders and real.folders:
        ours, theirs = ({*host.names(e.folders[0])} - {"__pycache__"} for e in (own, real))
        if len(theirs) > 3 or (len(theirs) > 1 and theirs <= ours):
            return 2 * len(ours & theirs) > len(theirs)
        if not is_unbuilt(host, own.folders[0], real.folders[0]) and theirs - ours:
            return False
    ours, theirs = names_in(host, own.file), names_in(host, real.file)
    return real.file.endswith(".py") and 2 * len(ours & theirs) > len(theirs)
