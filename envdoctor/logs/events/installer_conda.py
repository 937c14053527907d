"""Reads the refusals of conda's two solvers, of mamba and of pixi."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from envdoctor.facts.log import LogLine
from envdoctor.facts.log_installer import InstallEvent
from envdoctor.facts.log_requirement import NAME, Need, clashing, need_of
from envdoctor.logs.events.installer_block import blocks, joined, naming

_UNSOLVED = (
    "UnsatisfiableError", "PackagesNotFound", "ResolvePackageNotFound", "Could not solve for",
    "problems while solving", "Cannot solve the request", "following packages are incompatible",
    "following specifications were", "not available from current",
)  # fmt: skip
PHRASES = (*_UNSOLVED, "virtual package")
_SOLVED = r"## Package Plan ##|^Transaction$"  # conda retries with fewer pins
_END = rf"{_SOLVED}|^critical +libmamba Could|^Current channels|^Next steps|^Note that strict"
_NOT_FOUND = r"PackagesNotFound|ResolvePackageNotFound|not available from current"
_PIN = r"pin(?:-\d+)?"  # how mamba shows that the environment keeps its Python
_ABSENT = r"does not exist|missing on the system|no candidates were found"


def read(lines: Sequence[LogLine]) -> Iterator[InstallEvent]:
    yield from _unfit_machine(lines)
    start = "|".join(_UNSOLVED)
    # The name of the exception also shows in conda's source lines and in its own summary.
    for block in blocks(
        lines, rf"^(?!critical +libmamba Could| *raise |.*import ).*\b(?:{start})", _END
    ):
        if re.search(_SOLVED, block[-1].text):
            continue
        text = joined(block)
        event = InstallEvent(
            block[0], "pixi" if "Cannot solve the" in text else "conda", "conflict"
        )
        if re.search(_NOT_FOUND, block[0].text):
            needs: list[Need] = []
            absent = _listed(block)
        else:
            needs, absent = _tree(block)
            if not needs and not absent:
                needs, absent = _problems(block, text)
        event = _explained(event, needs, absent, text)
        names = [each.name for each in event.needs[:2]] or [event.need.name]
        words = [each.spec for each in event.needs[:2]] + event.requires.split()[:1]
        yield replace(event, details=naming(block[1:], *names, *words))


def _unfit_machine(lines: Sequence[LogLine]) -> Iterator[InstallEvent]:
    """pixi compares a solved environment with the machine before it installs."""
    start = r"Virtual package '__|has a mismatching virtual package|minimal virtual package req"
    for block in blocks(lines, start, r"\]$|help:"):
        text = joined(block[:6])
        asked = re.search(r"'(__\w+) ?([^']{0,60})'(?: to be at least version '([\d.]+)')?", text)
        if asked:
            here = re.search(rf"(?:[\[ ]{asked[1]}=|system has version ')(\d[\d.]*)", text)
            requires = f"{asked[1]} {f'>={asked[3]}' if asked[3] else asked[2]}".strip()
            found = here[1] if here and asked[1] != "__archspec" else ""
            yield InstallEvent(block[0], "pixi", "machine", requires=requires, found=found)
        elif other := re.search(r"does not support '([\w-]{1,40})'", text):
            yield InstallEvent(block[0], "pixi", "machine", found=other[1])


def _explained(
    event: InstallEvent, needs: list[Need], absent: list[Need], text: str
) -> InstallEvent:
    here = re.search(r"Your installed (?:version|CUDA driver) is: (\d[\d.]*|not available)", text)
    if here:
        # The classic solver blames the system even where its version is fine.
        virtual = (each for each in needs if each.name.startswith("__"))
        absent += [e for e in virtual if here[1] == "not available" or not e.allows(here[1])]
    pair = clashing(each for each in needs if not each.name.startswith("__"))
    system = next((each for each in absent if each.name.startswith("__")), None)
    if system and not pair:
        found = here[1] if here and here[1][0].isdigit() else ""
        requires = f"{system.name} {system.spec}".strip()
        return replace(
            event, kind="system", need=need_of(system.by), requires=requires, found=found
        )
    pythons = [each for each in (*(pair or ()), *absent) if each.name == "python" and each.by]
    if len(pythons) == 1 or (pythons and not pair):
        own = next((each.pin for each in needs if each.name == "python" and not each.by), "")
        specs = (
            e.spec for e in (*needs, *absent) if e.name == "python" and e.asker == pythons[0].asker
        )
        offered, python = tuple(dict.fromkeys(specs)), ".".join(own.split(".")[:2])
        need = need_of(pythons[0].by)
        return replace(event, kind="python-build", need=need, offered=offered, python=python)
    absent = [each for each in absent if not each.name.startswith("_")]  # conda's own markers
    if absent and not pair:
        return replace(event, kind="no-package", need=absent[0], needs=tuple(absent))
    return replace(event, needs=pair or tuple(needs))


def _listed(block: Sequence[LogLine]) -> list[Need]:
    found = (re.match(r"\s*- (\S+)", line.text) for line in block)
    return [need_of(each[1]) for each in found if each and "://" not in each[1]]


def _nodes(block: Sequence[LogLine]) -> list[tuple[int, str]]:
    """The column and the text of each node. pixi wraps them, and draws no branch to the first."""
    nodes: list[tuple[int, str]] = []
    for line in block:
        if found := re.match(r"([\s│|]*)(?:[├└]─|[|`]-) (.*)", line.text):
            nodes.append((len(found[1]), found[2]))
        elif found := re.search(r"request because of: (?!The following)(.*)", line.text):
            nodes.append((-1, found[1]))
        elif nodes and len(nodes[-1][1]) < 1000 and not nodes[-1][1].endswith((".", ";")):
            nodes[-1] = (nodes[-1][0], f"{nodes[-1][1]} {line.text.strip(' │')}")
    return nodes


def _tree(block: Sequence[LogLine]) -> tuple[list[Need], list[Need]]:
    """All needs, and those that nothing provides. Each is asked for by the top of its branch."""
    needs, absent = [], []
    parents: list[tuple[int, str]] = []
    for column, text in _nodes(block):
        opens = parents and re.search(r"(?:requires?|options):?$", parents[-1][1])
        while parents and not opens and parents[-1][0] >= column:
            parents.pop()
        top = need_of(parents[0][1]) if parents else Need("")
        is_pin = re.fullmatch(_PIN, top.name)
        need = need_of(text, "" if is_pin else f"{top.name} {top.pin}".strip())
        if bare := re.match(r"No candidates were found for (.+)", text):
            absent.append(need_of(bare[1]))
        elif re.search(_ABSENT, text):
            absent.append(need)
        elif not re.fullmatch(_PIN, need.name):
            if not (parents and re.search(r"options:?$", parents[-1][1])):  # those are releases
                needs.append(need)
        parents.append((column, text))
    return needs, absent


def _problems(block: Sequence[LogLine], text: str) -> tuple[list[Need], list[Need]]:
    """From the list of old mamba releases, or the chains of conda's classic solver."""
    needs, absent = [], []
    package = rf"({NAME}?)-(\d[^\s-]*)-\S+"
    for line in block:
        entry = line.text.strip(" -")
        if found := re.match(
            rf"nothing provides (?:requested )?(.+?)(?: needed by {package})?$", entry
        ):
            absent.append(need_of(found[1], f"{found[2]} {found[3]}" if found[2] else ""))
        elif found := re.match(rf"package {package} requires (.+), but none", entry):
            needs.append(need_of(found[3], f"{found[1]} {found[2]}"))
        elif " -> " in entry:
            first, *_, last = entry.split(" -> ")
            top = need_of(first)
            needs.append(need_of(last, f"{top.name} {top.pin}".strip()))
        elif re.fullmatch(rf"(?:Your python: )?(?:[\w/-]+::)?{NAME}(?:=|\[version)\S+", entry):
            needs.append(need_of(entry.removeprefix("Your python: ")))
    return needs, absent
