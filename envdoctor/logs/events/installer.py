"""Reads the output of pip, uv, conda, mamba, poetry and pixi."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

from envdoctor.facts.log import LogLine
from envdoctor.facts.log_installer import InstallEvent, Installs
from envdoctor.facts.python import normalised
from envdoctor.logs.events import installer_build, installer_conda, installer_pip, installer_prose
from envdoctor.logs.events.reader import Reader

_PARTS = (installer_pip, installer_prose, installer_conda, installer_build)
_PYTHON = (
    r"-cp(3)(\d\d?)-(?:cp|none)|Using C?Python (3)\.(\d\d?)|current Python version \((3)\.(\d\d?)"
    r"|[/\\][Pp]ython([23])\.?(\d\d?)[/\\](?:[Ll]ib[/\\])?(?:site|dist)-packages"
    r"|-cpython-(3)(\d\d?)\b|include/python(3)\.(\d\d?)"
)
_DESCRIPTIONS = {
    "network": "{installer} could not reach its index: check the network, the proxy and the"
    " certificates",
    "no-package": "{installer} found no package named {name}: check the spelling, and whether it"
    " needs another index or channel",
    "no-release": "{installer} found no release that meets {need}: check the version number,"
    " and the index",
    "yanked": "{need} was withdrawn by its authors: ask for another release",
    "build": "the build of {name} from source failed: its first error is in the build's output",
}


def read(lines: Sequence[LogLine]) -> Iterator[InstallEvent]:
    lines = [line for line in lines if line.text.strip()]
    events = sorted((e for part in _PARTS for e in part.read(lines)), key=lambda e: e.line.number)
    pythons = list(_pythons(lines)) if events else []
    installed_at = {
        normalised(name): event.line.number
        for event in events
        if event.kind == "installed" and not event.found
        for name in event.offered
    }
    for event in events:
        end = (event.line, *event.output)[-1].number
        at = bisect_right(pythons, end, key=lambda each: each[0])
        names = [each.key for each in event.needs] or [event.need.key]
        recovered = event.kind not in ("unmet", "leftover") and all(
            installed_at.get(name, 0) > event.line.number for name in names
        )
        python = event.python or (pythons[at - 1][1] if at else "")
        yield replace(event, python=python, recovered=recovered)


def _pythons(lines: Sequence[LogLine]) -> Iterator[tuple[int, str]]:
    sign = re.compile(_PYTHON)
    for line in lines:
        if (found := sign.search(line.text)) and "not a supported wheel" not in line.text:
            yield line.number, ".".join(filter(None, found.groups()))


def describe(event: InstallEvent) -> str:
    words = "" if event.recovered else _DESCRIPTIONS.get(event.kind, "")
    name = event.need.name or "a package"
    return words.format(installer=event.installer, name=name, need=event.need)


READER = Reader(
    Installs,
    tuple(each for part in _PARTS for each in part.PHRASES),
    read,
    describe,
    outcomes=("Successfully installed",),
)
