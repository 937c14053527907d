"""Wires the registry, the host and the engine together."""

import copy
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from envdoctor.engine.collect import collect
from envdoctor.engine.evaluate import applicable, evaluate
from envdoctor.engine.head_start import HeadStart
from envdoctor.engine.registry import Registry, load, rule_modules
from envdoctor.engine.trials import try_remedies
from envdoctor.facts.shell import ShellSettings
from envdoctor.host import Host
from envdoctor.host.machine import DEADLINE
from envdoctor.model.diagnosis import Diagnosis
from envdoctor.model.errors import InputError
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.target import Policy, Target
from envdoctor.redact.output import safe


def registry(target: Target | None = None) -> Registry:
    """Everything; or, more quickly, at least all that applies to a target."""
    return _registry(rule_modules(target) if target else None)


@cache
def _registry(rules: tuple[str, ...] | None) -> Registry:
    return load("envdoctor.render.areas", "envdoctor.api.known_messages", rules=rules)


def this_machine(progress: Callable[[str], None] = lambda _: None) -> Host:
    text = os.environ.get("ENVDOCTOR_DEADLINE") or str(DEADLINE)
    if not (text.replace(".", "", 1).isdecimal() and 0 < float(text) <= 3600):
        raise InputError(f"ENVDOCTOR_DEADLINE must be a number of seconds, not {text!r}.")
    return Host(deadline=float(text), progress=progress)


def examine(host: Host, target: Target, policy: Policy, everything: bool = False) -> Snapshot:
    """Gather the facts that the target's checks need, or all, and try the remedies."""
    return try_remedies(registry(target), host, target, _gather(host, target, policy, everything))


def verdict_on(
    host: Host,
    target: Target,
    policy: Policy,
    everything: bool = False,
    shown: Callable[[Snapshot], Snapshot] = lambda snapshot: snapshot,
    may_fork: bool = False,
) -> tuple[Snapshot, Diagnosis]:
    """Examine the host and judge it. `shown` may redact the snapshot before it is judged.

    `may_fork` is for a process of our own, not one that called the Python API.
    """
    found = _gather(host, target, policy, everything, may_fork)
    diagnosis = judge(snapshot := shown(found))
    if any(finding.remedies for finding in diagnosis.findings):
        diagnosis = judge(snapshot := shown(try_remedies(registry(target), host, target, found)))
    return snapshot, safe(diagnosis, target.env)


def _gather(
    host: Host, target: Target, policy: Policy, everything: bool, may_fork: bool = False
) -> Snapshot:
    if not (target.command or target.live or target.purpose == "install"):
        host.remember_answers()
    ahead = HeadStart(host, target)
    if may_fork:
        ahead.start()
    known = registry(target)
    if others := [id for id in (*policy.ignore, *policy.require) if id not in known.ids()]:
        registry().validate_ids(others)
    kinds = known.facts_for(applicable([*known.checks, *known.areas], target))
    if everything:
        kinds += [kind for kind in known.facts.values() if kind in known.probes]
    snapshot = collect(ahead.used_by(known), host, target, dict.fromkeys([*kinds, ShellSettings]))
    return replace(snapshot, policy=policy)


def judge(snapshot: Snapshot) -> Diagnosis:
    return evaluate(registry(snapshot.target), snapshot)


def judge_findings(snapshot: Snapshot) -> Diagnosis:
    """As `judge`, without the overview of areas."""
    checks_only = copy.copy(registry(snapshot.target))
    checks_only.areas = []
    return evaluate(checks_only, snapshot)
