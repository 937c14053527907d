"""The mount table, as a process sees it."""

from envdoctor.host.machine import Host
from envdoctor.host.stalls import unescaped
from envdoctor.model.paths import is_within
from envdoctor.model.record import record


@record
class Mount:
    point: str
    root: str  # the folder of the file system that is mounted there
    filesystem: str
    options: tuple[str, ...]  # of the mount and of the file system


def mounts(host: Host, pid: int | None = None) -> list[Mount]:
    """The mounts in the order that they were made, so a later one hides an earlier one."""
    path = f"/proc/{pid or 'self'}/mountinfo"
    return host.memo(path, lambda: _parse(host.text(path)))


def mount_of(table: list[Mount], path: str) -> Mount | None:
    above = [each for each in reversed(table) if is_within(path, each.point)]
    return max(above, key=lambda each: len(each.point), default=None)


def _parse(text: str) -> list[Mount]:
    table = []
    for line in text.split("\n"):
        before, _, after = line.partition(" - ")
        own, shared = before.split(" "), after.split(" ")
        if len(own) >= 6 and len(shared) >= 3:
            options = (*own[5].split(","), *shared[2].split(","))
            table.append(Mount(unescaped(own[4]), unescaped(own[3]), shared[0], options))
    return table
