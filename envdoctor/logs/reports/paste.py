"""Finds the reports in a text, and turns them into the facts that probes would give."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from envdoctor import catalogue
from envdoctor.facts.compilers import Compilers
from envdoctor.facts.driver import Driver, KernelModule
from envdoctor.facts.gpu_selection import VARIABLE, select
from envdoctor.facts.gpus import Gpus
from envdoctor.facts.images import Images
from envdoctor.facts.pasted import Statements
from envdoctor.facts.python import Frameworks, Interpreter, Package, Packages
from envdoctor.facts.toolkits import Selector, Toolkit, Toolkits
from envdoctor.logs.reports import (
    clinfo,
    cmake,
    collect_env,
    compilers,
    driver_files,
    issue_forms,
    ldd,
    module_log,
    nvidia_smi,
    nvidia_smi_query,
    own_report,
    packages,
    prompt,
    show_config,
    torch_projects,
    variables,
)
from envdoctor.logs.reports.frameworks import frameworks_of
from envdoctor.logs.reports.sheet import Machines, Sheet
from envdoctor.logs.search import Log
from envdoctor.model.fact import Fact
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.target import Target

_READERS = (
    collect_env, nvidia_smi, nvidia_smi_query, driver_files, compilers, cmake, packages, ldd,
    module_log, clinfo, variables, torch_projects, prompt, show_config, issue_forms, own_report,
)  # fmt: skip
_MAX_LINE = 4000
_WINDOWS_PATH = r"\b[A-Za-z]:\\\w"


class Reports(NamedTuple):
    """What one part of a text adds."""

    sheets: Sequence[Sheet] = ()
    windows: bool = False  # it has a path of Windows


def reports_in(
    lines: Sequence[str], own: range | None = None, may_hold: Callable[[str], bool] = bool
) -> Reports:
    """Blocks that start outside the `own` lines belong to another part.

    `may_hold` saves the search for an anchor that the lines are known to lack.
    """
    own = own or range(len(lines))
    parts = plain(lines)
    start, end = (sum(map(len, parts[:index])) + index for index in (own.start, own.stop))
    text = "\n".join(parts)
    lower = text.lower()
    sheets = [
        sheet
        for reader in _READERS
        if hasattr(reader, "ROWS") or any(e in lower for e in filter(may_hold, reader.ANCHORS))
        for sheet in reader.read(text)
        if start <= sheet.at < end
    ]
    windows = ":\\" in text and bool(re.search(_WINDOWS_PATH, text))
    return Reports(sorted(sheets, key=lambda each: each.at), windows)


class Paste:
    """The machines that a text describes. A long text is read in parts."""

    def __init__(self) -> None:
        self.machines = Machines()
        self._windows = False

    def add(self, reports: Reports) -> None:
        for sheet in reports.sheets:
            self.machines.add(sheet)
        self._windows |= reports.windows

    def snapshots(self) -> list[Snapshot]:
        """One for each machine, or state of a machine, in the order of the text."""
        earlier, last = self.machines.earlier, self.machines.last
        if self._windows and not earlier and not last.platform:
            last.platform = "win32"
        return [each for each in map(_snapshot, (*earlier, last)) if each.facts]


def reports_of(log: Log) -> Reports:
    if not (log.passage.before or log.passage.after):
        return reports_in(log.bare, log.own_lines)
    if _may_hold_a_report(log):
        return reports_in(log.bare, log.own_lines, log.words.may_hold)
    return Reports()


def _may_hold_a_report(log: Log) -> bool:
    """A report has one of its reader's ANCHORS, in lower case, or a line that fits its ROWS."""
    anchors = log.words.may_hold_some(each for reader in _READERS for each in reader.ANCHORS)
    # The index lacks the lines of our own reports.
    if anchors and (not log.keeps_all or log.with_phrases(anchors)):
        return True
    rows = (each for reader in _READERS for each in getattr(reader, "ROWS", ()))
    return any(map(log.has_row, rows))


def snapshot_of(lines: Sequence[str]) -> Snapshot | None:
    """The facts of the last machine that the lines describe; None if they hold no report."""
    paste = Paste()
    paste.add(reports_in(lines))
    return next(reversed(paste.snapshots()), None)


def plain(lines: Sequence[str]) -> list[str]:
    """Without the padding and emphasis that differ from one paste of a report to the next."""
    text = "\n".join(" ".join(line[:_MAX_LINE].split()) for line in lines)
    return text.replace("**", "").replace("`", "").split("\n")


def _snapshot(sheet: Sheet) -> Snapshot:
    gpus = list(sheet.gpus.values())
    if any(sheet.sees_gpu.values()) and not select(sheet.env.get(VARIABLE), gpus).gpus:
        sheet.env.pop(VARIABLE, None)  # a GPU is in use, so the list or the variable is partial
    target = Target(
        sheet.env,
        purpose="build" if sheet.building else None,
        pasted=True,
        platform=sheet.platform or "linux",
    )
    return Snapshot.of(target, *filter(None, (*_hardware(sheet), *_software(sheet))))


def _hardware(sheet: Sheet) -> Iterator[Fact | None]:
    yield sheet.system
    yield sheet.opencl
    if sheet.driver or sheet.driver_cuda or sheet.module:
        yield Driver(sheet.driver or sheet.module, sheet.driver_cuda)
    if sheet.module:
        yield KernelModule(loaded=True, version=sheet.module)
    if sheet.gpus:
        gpus = [sheet.gpus[index] for index in sorted(sheet.gpus)]
        shown = select(sheet.env.get(VARIABLE), gpus).gpus
        yield Gpus(tuple(replace(gpu, visible=gpu in shown) for gpu in gpus), source="nvml")


def _software(sheet: Sheet) -> Iterator[Fact | None]:
    frameworks = frameworks_of(sheet)
    listed = dict(sheet.packages)
    for each in frameworks:
        entry = catalogue.entry(each.name)
        named_alike = entry.role == "training" and entry.project == each.name
        if each.version and not each.package and named_alike:
            listed.setdefault(each.name, Package(each.name, each.version))
    if listed:
        yield Packages(tuple(listed.values()), complete=False)
    if frameworks:
        yield Frameworks(frameworks)
    if sheet.python:
        yield Interpreter("", sheet.python)
    if sheet.toolkits:
        yield _toolkits(sheet)
    if sheet.compilers:
        first = "msvc" if sheet.platform == "win32" else "gcc"
        yield Compilers(tuple(sorted(sheet.compilers.values(), key=lambda c: c.family != first)))
    if sheet.images:
        yield Images(tuple(sheet.images.values()))
    statements = Statements(
        tuple(name for name, sees in sheet.sees_gpu.items() if sees),
        tuple(name for name, sees in sheet.sees_gpu.items() if not sees),
        sheet.driver_libraries,
        sheet.cuda,
        sheet.cudnn,
        sheet.from_source,
        sheet.extensions,
        sheet.numba_cuda,
    )
    yield statements if statements != Statements() else None


def _toolkits(sheet: Sheet) -> Toolkits:
    by_root: dict[str, Toolkit] = {}
    selectors = []
    for name, kit in sheet.toolkits.items():
        kit = next((each for each in by_root.values() if each.release == kit.release), kit)
        if by_root.get(kit.root, kit) is not kit:  # two releases, and no path to tell them apart
            kit = replace(kit, root=f"the folder of {name}")
        by_root[kit.root] = kit
        selectors.append(Selector(name, kit.root, kit.root))
    return Toolkits(tuple(by_root.values()), tuple(selectors))
