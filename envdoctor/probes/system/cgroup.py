"""Control groups, v1, v2 and hybrid. The tightest limit among a group's ancestors holds."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from envdoctor.facts.limits import Cgroup
from envdoctor.host.mounts import mounts
from envdoctor.model.paths import is_within
from envdoctor.model.record import record
from envdoctor.plugin import Absent, Host, Target, Unknown, probe

_UNIFIED = ""  # v2's line in /proc/PID/cgroup names no controller
_NO_LIMIT = 1 << 62  # v1 writes the largest page count that it can hold
_HARD_LIMITS = {"memory": ("memory.max", "memory.limit_in_bytes"), "pids": ("pids.max",)}
_RECLAIMABLE = {
    "memory.current": ("active_file", "inactive_file", "slab_reclaimable"),
    "memory.usage_in_bytes": ("total_active_file", "total_inactive_file"),
}


@record
class _Bound:
    limit: int
    file: str
    used: int | None


@probe
def no_cgroup() -> Cgroup | Absent:
    return Absent("only Linux has control groups")


@probe(on=("linux",))
def cgroup(host: Host, target: Target) -> Cgroup | Absent | Unknown:
    text = host.read_text(f"/proc/{target.pid or 'self'}/cgroup")
    if not isinstance(text, str):
        return text
    lines = (line.split(":", 2) for line in text.splitlines() if line.count(":") >= 2)
    groups = {name: path for _, names, path in lines for name in names.split(",")}
    if not groups:
        return Absent("the process is in no control group")
    memory, cpu, pids = (_group_folders(host, groups, name) for name in ("memory", "cpu", "pids"))
    if not (memory or cpu or pids):
        return Unknown("the job's control group is not visible under /sys/fs/cgroup")
    found = Cgroup(
        _version(groups),
        oom_kills=_oom_kills(host, memory[0]) if memory else 0,
        cpu_quota=min(filter(None, (_quota(host, folder) for folder in cpu)), default=None),
        unread=tuple(
            name
            for name, folders in (("memory", memory), ("pids", pids))
            if (folders or name in groups) and not _is_readable(host, folders, name)
        ),
    )
    if bounds := [bound for folder in memory for bound in _memory_bounds(host, folder)]:
        limit, file, free = _tightest(bounds)
        found = replace(found, memory_limit=limit, memory_file=file, memory_free=free)
    if bounds := [bound for folder in memory for bound in _high_bounds(host, folder)]:
        limit, file, _ = _tightest(bounds)
        found = replace(found, memory_high=limit, memory_high_file=file)
    if bounds := [bound for folder in pids for bound in _pids_bounds(host, folder)]:
        limit, file, free = _tightest(bounds)
        found = replace(found, pids_limit=limit, pids_file=file, pids_free=free)
    return found


def _version(groups: dict[str, str]) -> Literal["v1", "v2", "hybrid"]:
    if _UNIFIED not in groups:
        return "v1"
    return "hybrid" if groups.keys() & {"memory", "cpu", "pids"} else "v2"


def _group_folders(host: Host, groups: dict[str, str], controller: str) -> list[str]:
    """The folders of the group and of its visible ancestors, innermost first."""
    legacy = controller in groups
    path = groups.get(controller if legacy else _UNIFIED)
    if path is None or ".." in path.split("/"):  # outside our cgroup namespace
        return []
    for mount in reversed(mounts(host)):
        if mount.filesystem != ("cgroup" if legacy else "cgroup2"):
            continue
        # A container has only its own part of the tree mounted.
        if (not legacy or controller in mount.options) and is_within(path, mount.root):
            parts = [part for part in path[len(mount.root) :].split("/") if part]
            return [posixpath.join(mount.point, *parts[:n]) for n in range(len(parts), -1, -1)]
    return []


def _is_readable(host: Host, folders: list[str], controller: str) -> bool:
    """A limit's file may be missing: v2 has none where the controller is off."""
    if not folders or not host.is_dir(folders[0]):
        return False
    files = (f"{folder}/{name}" for folder in folders for name in _HARD_LIMITS[controller])
    return not any(isinstance(host.read_text(file), Unknown) for file in files)


def _high_bounds(host: Host, folder: str) -> Iterator[_Bound]:
    if (limit := _number(host.text(f"{folder}/memory.high"))) is not None:
        yield _Bound(limit, f"{folder}/memory.high", None)


def _tightest(bounds: list[_Bound]) -> tuple[int, str, int | None]:
    """The lowest limit, its file, and the least that is left under any of the limits."""
    tightest = min(bounds, key=lambda each: each.limit)
    left = (max(each.limit - each.used, 0) for each in bounds if each.used is not None)
    return tightest.limit, tightest.file, min(left, default=None)


def _memory_bounds(host: Host, folder: str) -> Iterator[_Bound]:
    stat = _counters(host, f"{folder}/memory.stat")
    for name in _HARD_LIMITS["memory"]:
        if (limit := _number(host.text(f"{folder}/{name}"))) is not None:
            yield _Bound(limit, f"{folder}/{name}", _memory_used(host, folder, stat))
    # v1 also reports the limit of the ancestors that a container cannot see.
    if (limit := stat.get("hierarchical_memory_limit")) is not None:
        file = f"{folder}/memory.stat"
        if not any(limit == each for each in _legacy_limits(host, folder)):
            yield _Bound(limit, file, _memory_used(host, folder, stat))


def _legacy_limits(host: Host, folder: str) -> Iterator[int | None]:
    while text := host.text(f"{folder}/memory.limit_in_bytes"):
        yield _number(text)
        folder = folder.rpartition("/")[0]


def _memory_used(host: Host, folder: str, stat: dict[str, int]) -> int | None:
    for name, cache in _RECLAIMABLE.items():
        if (used := _number(host.text(f"{folder}/{name}"))) is not None:
            return max(used - sum(stat.get(kind, 0) for kind in cache), 0)
    return None


def _oom_kills(host: Host, folder: str) -> int:
    files = ("memory.events", "memory.oom_control")
    return sum(_counters(host, f"{folder}/{name}").get("oom_kill", 0) for name in files)


def _pids_bounds(host: Host, folder: str) -> Iterator[_Bound]:
    if (limit := _number(host.text(f"{folder}/pids.max"))) is not None:
        yield _Bound(limit, f"{folder}/pids.max", _number(host.text(f"{folder}/pids.current")))


def _quota(host: Host, folder: str) -> float | None:
    words = host.text(f"{folder}/cpu.max").split()
    words = words or [host.text(f"{folder}/cpu.cfs_{name}_us") for name in ("quota", "period")]
    quota, period = _number(words[0]), _number(words[-1])
    return quota / period if quota and period else None


def _counters(host: Host, path: str) -> dict[str, int]:
    pairs = (line.partition(" ") for line in host.text(path).splitlines())
    return {name: count for name, _, text in pairs if (count := _number(text)) is not None}


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and int(text) < _NO_LIMIT else None
