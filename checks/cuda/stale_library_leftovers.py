"""Leftovers of another or a removed CUDA release, on search paths and in a build."""

import posixpath
import re
from collections.abc import Iterator

from envdoctor.facts.build import Pick
from envdoctor.facts.cuda_paths import CudaPath, CudaPaths
from envdoctor.facts.system import System
from envdoctor.facts.toolkits import Toolkit
from envdoctor.model.paths import is_within
from envdoctor.model.shell import powershell
from envdoctor.plugin import Edit, Finding, Severity, Version, check, for_build, row, whole_machine

from ..advice.system_packages import as_root
from ..build.libraries import needed_picks, remove_from_search, why_picked
from ..build.plan import Plan, Steps, where

_RUNTIME_FILES = ("cuda_runtime.h", "-lcudart")
_RUN_TIME = ("LD_LIBRARY_PATH", "ld.so.conf")


def _differs(version: Version | None, release: Version | None) -> bool:
    return bool(version and release and release.cut(len(version.parts)) != version)


@check("cuda.stale-library", when=for_build)
def picked_by_build(plan: Plan, paths: CudaPaths | None) -> Iterator[Finding]:
    """A build takes cuda_runtime.h and -lcudart from the same release as its nvcc."""
    toolkit = plan.toolkit
    if not toolkit or not toolkit.release:
        return
    asked = [each[0] for each in needed_picks(plan, *_RUNTIME_FILES)]
    if plan.asks_cuda and (header := plan.build.pick("cuda_runtime.h", "nvcc")):
        asked.append(header)
    foreign = [
        pick
        for pick in dict.fromkeys((*asked, *(plan.build.picks if plan.is_cuda else ())))
        if pick.name in _RUNTIME_FILES
        and pick.rule != "toolkit"
        and _differs(pick.version, toolkit.release)
    ]
    for version in dict.fromkeys(pick.version for pick in foreign):
        picks = [pick for pick in foreign if pick.version == version]
        pick = picks[0]
        entries = [
            each
            for each in (paths.paths if paths else ())
            if each.toolkit and each.toolkit.release == version and each.rule != "PATH"
        ]
        remedies, fix = _replacement(plan, picks, toolkit)
        others = dict.fromkeys(each.path for each in picks if each.path != pick.path)
        yield Finding(
            _pick_severity(plan, pick, toolkit.release, pick in asked),
            subject=pick.path or "",
            summary=f"{pick.name} would come from CUDA {version}, but nvcc is from {toolkit.label}",
            evidence=(
                row("It takes", pick.path or ""),
                *(row("And", path or "") for path in others),
                row("Not", f"the one in {_own_folder(toolkit, pick)}, which matches your nvcc"),
                row("Why", why_picked(plan, pick)),
            ),
            remedies=remedies,
            fix=(*fix, "Do a clean build: files that are already built use the other release."),
            affects=tuple(each.toolkit.root for each in entries if each.toolkit),
        )


def _pick_severity(plan: Plan, pick: Pick, release: Version, used: bool) -> Severity:
    if used and pick.version:
        compatible = pick.version.major == release.major >= 11
        return Severity.WARNING if compatible else Severity.ERROR
    # A distribution's own toolkit is always on the default search path, and builds pass -I and -L.
    return Severity.NOTE if pick.rule == "default" and plan.source.system else Severity.WARNING


def _own_folder(toolkit: Toolkit, pick: Pick) -> str:
    folders = toolkit.library_folders if pick.name[0] == "-" else (toolkit.include,)
    return next(filter(None, folders), toolkit.root)


def _replacement(plan: Plan, picks: list[Pick], toolkit: Toolkit) -> Steps:
    env = dict(plan.target.env)
    edits: list[Edit] = []
    fix: list[str] = []
    for pick in {(each.name, each.rule): each for each in picks}.values():
        right = _own_folder(toolkit, pick)
        remedies, steps = remove_from_search(plan, pick)
        if remedies:
            edits += remedies[0]
            if right not in env.get(pick.rule, "").split(":"):
                edits.append(Edit("prepend", pick.rule, right))
        elif pick.rule == "default":
            flag = ("-L" if pick.name[0] == "-" else "-I") + right
            fix.append(f"Give the compiler {flag}, or remove the release that owns {pick.path}.")
        elif not pick.file and pick.entry in env.get(pick.rule, ""):
            env[pick.rule] = env[pick.rule].replace(pick.entry, right)
            edits.append(Edit("set", pick.rule, env[pick.rule]))
        elif not pick.file and is_within(pick.entry, env.get(pick.rule, "")):
            edits.append(Edit("set", pick.rule, toolkit.root))
        else:
            fix += steps
    return (tuple(dict.fromkeys(edits)),) if edits else (), tuple(fix)


@check("cuda.stale-library", when=whole_machine)
def on_search_paths(plan: Plan, paths: CudaPaths, system: System | None) -> Iterator[Finding]:
    """No search path leads to a half-removed toolkit, or to another release than nvcc's."""
    active, groups = plan.toolkit, dict[str, list[CudaPath]]()
    for path in paths.paths:
        if path.toolkit and not (active and path.toolkit.root == active.root):
            groups.setdefault(path.toolkit.root, []).append(path)
    for entries in groups.values():
        other = entries[0].toolkit
        assert other
        foreign = active is not None and _differs(other.release, active.release)
        half_removed = bool(other.dangling or other.missing) and not other.runtime_only
        # conda and pip have their own release on purpose. An nvcc later on PATH is never run.
        own = other.kind in ("pip", "conda") and all(e.rule in _RUN_TIME for e in entries)
        if own or not (foreign or half_removed) or all(each.rule == "PATH" for each in entries):
            continue
        harm = _harm(plan, paths, entries, half_removed) if foreign or other.dangling else ""
        serious = harm and plan.target.purpose != "train" and plan.is_cuda
        state = "half removed"
        if active and not half_removed:
            state = f"not the release of your nvcc, {active.release}"
        evidence = [row("On", _origin(plan, each)) for each in entries]
        if half_removed and other.missing:
            evidence.append(row("It lacks", ", ".join(other.missing)))
        evidence += [row("Broken", f"the link {each}") for each in other.dangling[:3]]
        remedies, fix = _cleanup(entries, system)
        yield Finding(
            Severity.WARNING if serious else Severity.NOTE,
            subject=other.root,
            summary=f"{where(other)} is on a search path, and is {state}",
            evidence=(*evidence, *([row("Why", harm)] if harm else ())),
            remedies=remedies,
            fix=fix,
        )


def _harm(plan: Plan, paths: CudaPaths, entries: list[CudaPath], half_removed: bool) -> str:
    """What can go wrong because of these entries, or empty if nothing."""
    other, release = entries[0].toolkit, plan.toolkit.release if plan.toolkit else None
    assert other
    for entry in entries:
        first = next(each for each in paths.paths if each.rule == entry.rule and each.toolkit)
        is_first = first.toolkit == other
        compiles = entry.rule not in (*_RUN_TIME, "PATH")
        linkable = entry.rule != "LIBRARY_PATH" or "cudart" in other.linkable
        if (
            compiles
            and linkable
            and (half_removed or is_first)
            and not (plan.building and not half_removed)
        ):
            return "A build can take its files in place of the toolkit's own."
        if is_first and entry.rule == "LD_LIBRARY_PATH" and release and other.release:
            if release.major == other.release.major >= 11 and other.release < release:
                return "Programs built with your nvcc load its older libraries instead."
    return "A build or a dlopen can still pick up what is left of it." if half_removed else ""


def _origin(plan: Plan, path: CudaPath) -> str:
    if path.rule == "ld.so.cache":
        return f"ld.so.cache, as {path.entry}"
    return f"{path.file or path.rule + plan.shell.set_in(path.rule, path.entry)}: {path.entry}"


def _cleanup(entries: list[CudaPath], system: System | None) -> Steps:
    edits = tuple(
        Edit("unset", e.rule) if e.rule.startswith("CUDA_") else Edit("remove", e.rule, e.entry)
        for e in entries
        if not e.rule.startswith(("ld.so", "the registry"))
    )
    remedies = (edits,) if edits else ()
    if keys := [each.file for each in entries if each.rule == "the registry"]:
        removals = (powershell("reg", "delete", key) for key in keys)
        return remedies, ("As administrator, delete its key:", *removals)
    lines = [each.file for each in entries if each.file]
    refresh = as_root(system, "ldconfig")
    if lines:
        return remedies, (f"Delete {' and '.join(lines)}, then:", refresh)
    if any(each.rule == "ld.so.cache" for each in entries):
        return remedies, ("Rebuild the cache:", refresh)
    return (edits,), ()


@check("cuda.stale-library", when=whole_machine)
def removed(plan: Plan, paths: CudaPaths, system: System | None) -> Iterator[Finding]:
    """No search path or ld.so.cache entry names a CUDA release that has been removed."""
    groups: dict[str, list[CudaPath]] = {}
    for path in paths.paths:
        if not path.toolkit:
            folder = posixpath.dirname(path.entry) if path.rule == "ld.so.cache" else path.entry
            root = re.sub(r"(/targets/[^/]+)?/(bin|lib|include|extras)\w*(/.*)?$", "", folder)
            root = re.sub(r"(?i)(\\(bin|lib|include|extras)\w*(\\.*)?|\\)$", "", root)
            groups.setdefault(root if "cuda" in root.lower() else folder, []).append(path)
    for root, entries in groups.items():
        remedies, fix = _cleanup(entries, system)
        rules = list(dict.fromkeys(each.rule for each in entries))
        yield Finding(
            Severity.NOTE,
            subject=root,
            summary=f"The CUDA files of {root} are gone, but still listed in {', '.join(rules)}",
            evidence=tuple(row("On", _origin(plan, each)) for each in entries),
            remedies=remedies,
            fix=fix,
        )
