"""Compares any number of snapshots, and keeps in memory only what differs."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from envdoctor import catalogue
from envdoctor.engine.collect import NOT_EXAMINED
from envdoctor.facts.compilers import Compilers
from envdoctor.facts.locks import Locks
from envdoctor.facts.python import is_numerical
from envdoctor.facts.system import System
from envdoctor.model.comparison import SECTIONS, Comparison, Difference, Variant
from envdoctor.model.diagnosis import Diagnosis, Skipped
from envdoctor.model.fact import Absent, Unknown, known
from envdoctor.model.finding import Finding
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.variables import is_allowed
from envdoctor.redact.folders import without_numbers
from envdoctor.redact.names import is_ordinary
from envdoctor.snapshots.diff_trees import (
    NOT_RECORDED,
    Groups,
    Neutral,
    TreeBuilder,
    TreeDifference,
    join,
    members,
    tree_differences,
)

UNREADABLE, NOT_JUDGED = "could not be read", "not judged"
_VARIABLES, _TARGET = "target.env", "target"
# The first prefix that matches gives a fact's section and its rank there.
_PLACES = {
    "nvidia.driver": "driver", "nvidia.gpus": "driver", "nvidia.": "driver",
    "drm.": "driver", "pci.": "driver", "kernel.": "driver", "loader.": "libraries",
    "cud": "libraries", "blas": "libraries", "opencl.": "libraries", "allocator": "libraries",
    "build": "libraries", "compiler": "libraries", "python.packages": "packages",
    "python.": "packages", _VARIABLES: "variables", "limits.": "limits", "network": "limits",
    "system": "system", "": "other",
}  # fmt: skip
_TITLES = {
    "nvidia.driver": "driver", "nvidia.gpus": "GPU", "nvidia.module": "kernel module",
    "nvidia.libraries": "driver library", "pci.gpus": "PCI card", "loader.images": "",
    "cuda.toolkits": "toolkit", "python.packages": "package", "python.interpreter": "Python",
    "python.frameworks": "framework", "python.modules": "module", "limits.rlimits": "ulimit",
    "limits.disks": "folder", "limits.shm": "/dev/shm", _VARIABLES: "", _TARGET: "examined with",
    "system": "", "blas.libraries": "BLAS", "blas.products": "BLAS product of",
    "cudnn.installs": "cuDNN", "build.compilers": "compiler", "cuda.search_paths": "search path",
    "opencl.icds": "OpenCL driver", "opencl.platforms": "OpenCL", "opencl.kernels": "OpenCL kernel",
    "nvidia.nodes": "device file", "nvidia.nvml": "NVML", "nvidia.cuinit": "CUDA start-up",
    "nvidia.kernel-runs": "test kernel", "nvidia.fabric": "NVSwitch", "drm.gpus": "GPU",
    "drm.software": "GPU software", "loader.preloads": "preload", "pci.peers": "GPU link",
    "python.live-imports": "import", "python.overlaps": "shared files of", "limits.cpus": "CPUs",
    "python.conda": "conda package",
    "python.profiles": "profile of",
    "python.extensions": "extension", "limits.build_locks": "build lock",
}  # fmt: skip
_SILENT_FIELDS = (
    "devices", "cards", "images", "loads", "toolkits", "packages", "frameworks", "modules",
    "folders", "folder", "version", "libraries", "installs", "products", "compilers", "tools",
    "others", "paths", "icds", "platforms", "runs", "nodes", "image", "events", "locks", "overlaps",
    "extensions", "settings", "interfaces", "profiles",
)  # fmt: skip

_NOT_COMPARED = ("shell.settings",)  # it says where a variable is set; its value is compared
_SAME_SIZE = 0.005  # identical machines differ by a few pages of RAM, and so do their limits


class _Machine(NamedTuple):
    name: str
    hostname: str
    home: str
    cwd: str | None
    platform: str


class Comparer:
    def __init__(self) -> None:
        self._machines: list[_Machine] = []
        self._trees = TreeBuilder()
        self._facts: dict[str, Groups] = {}
        self._unknown: dict[str, Unknown] = {}
        self._findings: dict[tuple[str, str], tuple[Finding, Groups]] = {}
        self._unjudged: dict[str, int] = {}
        self._crashes: dict[str, Skipped] = {}

    def add(self, name: str, snapshot: Snapshot, diagnosis: Diagnosis | None = None) -> None:
        """Without a diagnosis, only the facts are compared."""
        target, system = snapshot.target, known(snapshot.get(System), System())
        bit, home = 1 << len(self._machines), system.home or target.env.get("HOME", "")
        home = home.rstrip("/\\")
        self._machines.append(_Machine(name, system.hostname, home, target.cwd, target.platform))
        for key, value in _target_values(snapshot).items():
            join(self._facts.setdefault(key, {}), self._trees.tree(value), bit)
        for key, fact in snapshot.facts.items():
            unexamined = isinstance(fact, Unknown) and fact.reason.startswith(NOT_EXAMINED)
            if key not in _NOT_COMPARED and not unexamined:
                join(self._facts.setdefault(key, {}), self._tree(key, snapshot), bit)
        for key in snapshot.foreign:
            if key not in snapshot.facts:
                self._unknown.setdefault(key, Unknown("no installed plug-in knows this fact"))
        if diagnosis:
            self._add_verdicts(diagnosis, bit)

    def result(self) -> Comparison:
        names = [machine.name for machine in self._machines]
        nodes = cache(lambda mask: tuple(names[index] for index in members(mask)))
        found = [*self._finding_rows(), *self._fact_rows()]
        found.sort(key=lambda row: SECTIONS.index(row[0]))
        differences = tuple(
            Difference(section, label, path, tuple(Variant(v, nodes(m)) for v, m in groups))
            for section, label, path, groups in ((*row[:3], self._ordered(row[3])) for row in found)
        )
        alike = _identical_groups(len(names), {frozenset(row[3].values()) for row in found})
        return Comparison(tuple(names), differences, tuple(map(nodes, alike)), self._skipped())

    def _tree(self, key: str, snapshot: Snapshot) -> Any:
        fact = snapshot.facts[key]
        if isinstance(fact, Absent | Locks):  # a lock file is no part of the machine
            return None
        if isinstance(fact, Unknown):
            if fact.crashed or key not in self._unknown:
                self._unknown[key] = fact
            return UNREADABLE
        if isinstance(fact, Compilers) and snapshot.target.purpose == "train":
            return self._trees.tree(_unread_versions_marked(fact), snapshot.unrecorded.get(key, ()))
        return self._trees.fact_tree(key, snapshot)

    def _add_verdicts(self, diagnosis: Diagnosis, bit: int) -> None:
        seen = set()
        for finding in diagnosis.findings:
            key = finding.id, finding.subject
            if key not in seen:
                seen.add(key)
                join(self._findings.setdefault(key, (finding, {}))[1], finding.severity.value, bit)
        for each in diagnosis.skipped:
            join(self._unjudged, each.id, bit)
            if each.crashed:
                self._crashes.setdefault(each.reason, each)

    def _finding_rows(self) -> Iterator[tuple[str, str, tuple[str, ...], Groups]]:
        everyone = (1 << len(self._machines)) - 1
        merged: dict[tuple[str, str], tuple[Finding, Groups]] = {}
        for (id, subject), (finding, groups) in self._findings.items():
            shared = sum(groups.values()) == everyone
            for level, mask in groups.items():
                for index in members(mask):
                    key = id, subject if shared else self._neutral(index, subject)
                    join(merged.setdefault(key, (finding, {}))[1], level, 1 << index)
        for path, (finding, groups) in sorted(merged.items(), key=lambda row: _urgency(row[1][0])):
            rest = everyone & ~sum(groups.values())
            unjudged = rest & self._unjudged.get(finding.id, 0)
            groups |= {v: m for v, m in ((NOT_JUDGED, unjudged), (None, rest & ~unjudged)) if m}
            if len(groups) > 1:
                yield "findings", finding.summary, path, groups

    def _fact_rows(self) -> Iterator[tuple[str, str, tuple[str, ...], Groups]]:
        prefixes = list(_PLACES)
        ranks = {key: [key.startswith(p) for p in prefixes].index(True) for key in self._facts}
        for key in sorted(self._facts, key=lambda key: (ranks[key], key)):
            section = _PLACES[prefixes[ranks[key]]]
            found = tree_differences(self._facts[key], self._neutral_for(key))
            for steps, groups in sorted(found, key=_detail):
                groups = _near_sizes_joined(groups) if section == "limits" else groups
                if len(groups) > 1:
                    yield section, _label(key, steps), (key, *(s for s, _ in steps)), groups

    def _neutral_for(self, key: str) -> Neutral:
        def with_working_folder(index: int, text: str) -> str:
            return "." if text == self._machines[index].cwd else self._neutral(index, text)

        return with_working_folder if key == "limits.disks" else self._neutral

    def _neutral(self, index: int, text: str) -> str:
        _, hostname, home, *_ = self._machines[index]
        if home and home in text:
            text = re.sub(rf"(?<![\w./]){re.escape(home)}(?![\w.-])", "~", text)
        short = hostname.partition(".")[0]
        if short and short in text and not is_ordinary(short):
            word = rf"(?<![^\W_]){re.escape(short)}(?![^\W_])"
            text = re.sub(word, "$HOSTNAME", text.replace(hostname, short))
        if "GPU-" in text or "MIG-" in text:
            text = re.sub(r"(?<=GPU-|MIG-)[0-9a-f]{8}(-[0-9a-f]+)*", "UUID", text)
        return without_numbers(text) if "NAME" in text else text

    def _ordered(self, groups: Groups) -> list[tuple[Any, int]]:
        return sorted(groups.items(), key=lambda item: _commonest_first(item[1]))

    def _skipped(self) -> tuple[Skipped, ...]:
        everyone, skipped = (1 << len(self._machines)) - 1, dict(self._crashes)
        for key, unknown in self._unknown.items():
            if self._facts.get(key, {}).keys() <= {UNREADABLE}:
                skipped.pop(unknown.reason, None)  # a check that only passed the crash on
                skipped[key] = Skipped(key, unknown.reason, unknown.crashed)
        partial = [key for key, groups in self._facts.items() if sum(groups.values()) != everyone]
        nothing_shared = self._facts.keys() - partial <= {_VARIABLES, _TARGET}
        for key in partial:
            if nothing_shared or self._is_gap(sum(self._facts[key].values()), everyone):
                skipped.setdefault(key, Skipped(key, "not in every snapshot", nothing_shared))
        return tuple(skipped.values())

    def _is_gap(self, having: int, everyone: int) -> bool:
        """Whether a machine lacks a fact that another one of the same platform has."""
        platforms = {self._machines[index].platform for index in members(having)}
        return any(self._machines[i].platform in platforms for i in members(everyone & ~having))


def _target_values(snapshot: Snapshot) -> dict[str, Any]:
    """The variables and the options, which are compared like facts."""
    target = snapshot.target
    unrecorded = filter(is_allowed, snapshot.unrecorded.get(_TARGET, ()))
    options = {"--for": target.purpose, "--need": target.needs, "PATH": target.paths}
    return {
        _VARIABLES: {**dict.fromkeys(unrecorded, NOT_RECORDED), **target.env},
        _TARGET: {**options, "-v": target.verbose},
    }


def _unread_versions_marked(fact: Compilers) -> Compilers:
    """Before training, build tools are asked for their versions only under -v, or by 0.1.0."""
    unread: Any = NOT_RECORDED
    tools = (replace(tool, version=tool.version or unread) for tool in fact.tools)
    return replace(fact, tools=tuple(tools))


def _urgency(finding: Finding) -> tuple[bool, int]:
    return finding.caused_by is not None, -finding.severity.weight


def _detail(difference: TreeDifference) -> tuple[bool, int]:
    """What came, went or changed its version goes first; a framework before other packages."""
    name, is_field = difference.steps[-1] if difference.steps else ("", False)
    item = next((name for name, is_field in difference.steps if not is_field), "")
    weight = (
        0
        if "key-package" in catalogue.project_entry(item).traits
        else 1
        if is_numerical(item)
        else 2
    )
    return is_field and name not in ("version", "release"), weight


def _commonest_first(mask: int) -> tuple[int, int]:
    return -mask.bit_count(), mask & -mask


def _label(key: str, steps: tuple[tuple[str, bool], ...]) -> str:
    title = _TITLES.get(key, key.removeprefix("limits.").replace(".", " "))
    words = [
        name.replace("_", " ") if is_field else re.sub(r"(?<!\S)#(\d+)$", r"(no. \1)", name)
        for name, is_field in steps
        if not (is_field and name in _SILENT_FIELDS)
    ]
    return " ".join([title, *words]).strip() or key


def _near_sizes_joined(groups: Groups) -> Groups:
    joined: Groups = {}
    first = 0
    for size in sorted(value for value in groups if type(value) is int and value >= 10_000):
        first = first if size - first <= first * _SAME_SIZE else size
        join(joined, first, groups[size])
    sized = sum(joined.values())
    return joined | {value: mask for value, mask in groups.items() if not mask & sized}


def _identical_groups(count: int, splits: set[frozenset[int]]) -> list[int]:
    signatures: list[list[int]] = [[] for _ in range(count)]
    for masks in splits:
        for number, mask in enumerate(masks):
            for index in members(mask):
                signatures[index].append(number)
    groups: Groups = {}
    for index, signature in enumerate(signatures):
        join(groups, tuple(signature), 1 << index)
    return sorted(groups.values(), key=_commonest_first)
