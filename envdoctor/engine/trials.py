"""Tries each remedy on the model of the machine, so that only one that works is offered."""

import os
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

from envdoctor.engine.collect import collect
from envdoctor.engine.evaluate import Verdicts, applicable, run_checks
from envdoctor.engine.registry import Registry
from envdoctor.host import Host
from envdoctor.model.edit import Remedy, split_list
from envdoctor.model.finding import Finding, Severity
from envdoctor.model.paths import is_within
from envdoctor.model.snapshot import Snapshot, Trial
from envdoctor.model.target import Target

MAX_EXAMINATIONS = 12  # past this, remedies are worded as suggestions
_SYSTEM = ("/usr", "/lib", "/lib64", "/opt", "/run/opengl-driver", "/var/lib", "/.singularity.d")
_ONLY_READ = ("CPATH", "LIBRARY_PATH")
_SHARED = ("/", "/usr", "/usr/local")  # too wide to count as one untrusted project


def try_remedies(registry: Registry, host: Host, target: Target, snapshot: Snapshot) -> Snapshot:
    if target.pid:  # what a process has mapped does not change with a variable
        return snapshot
    before = run_checks(registry, snapshot, applicable(registry.checks, target))
    return replace(snapshot, trials=tuple(_trials(registry, host, target, before)))


def _trials(registry: Registry, host: Host, target: Target, before: Verdicts) -> Iterator[Trial]:
    examined: dict[tuple[Remedy, str], Verdicts] = {}
    for finding in sorted(before.findings, key=lambda each: -each.severity.weight):
        for remedy in finding.remedies:
            if not _prepare_safe_trial(host, target, remedy):
                break
            key = remedy, finding.id
            if key not in examined:
                if len(examined) == MAX_EXAMINATIONS:
                    return
                examined[key] = _examine(registry, host, _changed(target, remedy, finding), finding)
            cured = _is_cured(finding, before, examined[key])
            yield Trial(finding.id, finding.subject, remedy, cured)
            if cured:
                break


def _prepare_safe_trial(host: Host, target: Target, remedy: Remedy) -> bool:
    """A remedy may name a file that came with a PATH or a source tree. Trying it must not run that.

    Libraries are kept from the children, and the model judges them. Programs are not tried at all.
    """
    loading = ("PATH",) if target.windows else ("LD_LIBRARY_PATH", "LD_PRELOAD")
    binaries = [path for path in target.paths if path not in target.scripts]
    near = [os.path.dirname(os.path.dirname(path)) for path in binaries]
    near += map(os.path.dirname, target.scripts)
    for edit in remedy:
        had = split_list(edit.name, target.env.get(edit.name, ""), target.windows)
        given = split_list(edit.name, edit.value, target.windows)
        for path in (each for each in given if edit.action != "remove" and each not in had):
            if not os.path.isabs(path):
                continue
            if edit.name in loading:
                # A binary's RPATH can lead anywhere.
                anywhere = bool(binaries) and not _lies_in(host, path, _SYSTEM)
                if anywhere or _lies_in(host, path, (target.source, target.cwd, *near), _SHARED):
                    host.distrust(path)
            elif edit.name not in _ONLY_READ and _lies_in(host, path, (target.source,), _SHARED):
                return False
    return True


def _lies_in(
    host: Host, path: str, folders: Iterable[str | None], excluded: Container[str] = ()
) -> bool:
    def plain(each: str) -> str:
        return os.path.normcase(each).replace(os.sep, "/")

    return any(
        is_within(plain(form(path)), plain(form(folder)))
        for folder in folders
        if folder and folder not in excluded
        for form in (str, host.realpath)
    )


def _changed(target: Target, remedy: Remedy, finding: Finding) -> Target:
    env = target.env
    for edit in remedy:
        env = edit.applied(env, target.windows)
    return replace(target, env=env, live=target.live and finding.observed, verbose=False)


def _examine(registry: Registry, host: Host, target: Target, finding: Finding) -> Verdicts:
    """Run the finding's own checks, and the loader's, which show what the change would break."""
    checks = [
        check
        for check in applicable(registry.checks, target)
        if check.role.name == finding.id or check.role.name.startswith("loader.")
    ]
    snapshot = collect(registry, host, target, registry.facts_for(checks))
    return run_checks(registry, snapshot, checks)


def _is_cured(finding: Finding, before: Verdicts, after: Verdicts) -> bool:
    """The finding is gone, its check still reached a verdict, and nothing new went wrong."""
    others = {(each.id, each.subject) for each in before.findings} - {(finding.id, finding.subject)}
    counts = finding.severity is Severity.NOTE
    left = {(f.id, f.subject) for f in after.findings if counts or f.severity is not Severity.NOTE}
    newly_unsure = {each.id for each in after.skipped} - {each.id for each in before.skipped}
    return left <= others and finding.id not in newly_unsure
