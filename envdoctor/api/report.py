"""`envdoctor.report()`."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from envdoctor.api import examination
from envdoctor.engine.collect import collect
from envdoctor.engine.evaluate import describe_areas
from envdoctor.facts.profiles import Profile, Profiles
from envdoctor.facts.python import normalised
from envdoctor.model.diagnosis import Diagnosis
from envdoctor.model.errors import InputError, suggestion
from envdoctor.model.fact import known
from envdoctor.model.sizes import KIB
from envdoctor.model.snapshot import Snapshot
from envdoctor.plugin import whole_machine
from envdoctor.redact.output import public, safe
from envdoctor.redact.snapshot import redact as without_names
from envdoctor.redact.snapshot import scrub
from envdoctor.render.report import render_report
from envdoctor.render.report_fields import Source
from envdoctor.targets.arguments import StrPath, make_target, refuse_install
from envdoctor.targets.config import read_config

if TYPE_CHECKING:
    from envdoctor.render.report_template import Template

TEMPLATES = ("caffe", "pytorch", "tensorflow", "jax", "paddle", "vllm")
_ALIASES = {"torch": "pytorch", "tf": "tensorflow", "paddlepaddle": "paddle"}
MAX_TEMPLATE = 256 * KIB


@public
def report(
    template: StrPath | None = None, *, python: StrPath | None = None, redact: bool = True
) -> str:
    """The Markdown to paste into a bug report. It has no secrets, and imports no framework.

    `template` is a project's name, such as "pytorch" or one with a profile, or a template file.
    Raises InputError, a ValueError, for an unknown template or interpreter.
    """
    chosen = load_template(template, partial(profiles_here, python, in_caller=True))
    return render_report(examined(python, (), redact, in_caller=True), chosen, "markdown")


def examined(
    python: StrPath | None, paths: Iterable[StrPath], redact: bool, in_caller: bool = False
) -> Source:
    """Examine this machine. Names are replaced first, so the checks' own words stay intact."""
    with examination.this_machine() as host:
        target = make_target(host, paths, python=python, in_caller=in_caller)
        refuse_install(target)
        config = read_config(host, target.source or target.cwd)
        target = replace(target, needs=config.needs)
        shown = partial(without_names if redact else scrub, env=target.env)
        found = examination.verdict_on(host, target, config.policy, True, shown, not in_caller)
        return _source(*found, redact)


def judged(snapshot: Snapshot, redact: bool) -> Source:
    """As `examined`, for a saved snapshot."""
    snapshot = without_names(snapshot) if redact else snapshot
    return _source(snapshot, examination.judge(snapshot), redact)


def _source(snapshot: Snapshot, diagnosis: Diagnosis, redact: bool) -> Source:
    diagnosis = _with_every_area(snapshot, diagnosis)
    if not redact:
        return Source(snapshot, safe(diagnosis))
    # Why a plug-in did not load is no part of the snapshot, and may quote a path.
    skipped = (
        replace(each, reason=each.reason.partition(": ")[0])
        if each in examination.registry(snapshot.target).broken
        else each
        for each in diagnosis.skipped
    )
    return Source(snapshot, safe(replace(diagnosis, skipped=tuple(skipped))))


def _with_every_area(snapshot: Snapshot, diagnosis: Diagnosis) -> Diagnosis:
    """A report on one program still says what machine it is on."""
    if whole_machine(snapshot.target):
        return diagnosis
    machine = replace(snapshot.target, paths=(), pid=None)
    areas = describe_areas(
        examination.registry(snapshot.target), snapshot, diagnosis.findings, machine
    )
    return replace(diagnosis, areas=areas)


def profiles_here(python: StrPath | None, in_caller: bool = False) -> Snapshot:
    """A snapshot of this machine with no more than the projects' profiles."""
    with examination.this_machine() as host:
        target = make_target(host, python=python, in_caller=in_caller)
        read_config(host, target.cwd)  # to refuse a malformed pyproject.toml
        kinds = examination.registry().facts_for([examination.registry().probes[Profiles]])
        return scrub(collect(examination.registry(), host, target, [*kinds, Profiles]), target.env)


def load_template(
    name: StrPath | None, with_profiles: Callable[[], Snapshot] | None = None
) -> "Template | None":
    """A built-in template, else that of a project's profile, else a file."""
    if name is None:
        return None
    import pkgutil

    from envdoctor.render.report_template import parse_template
    from envdoctor.snapshots.store import read_user_text

    name = os.fspath(name)
    if (project := _ALIASES.get(name.lower(), name.lower())) in TEMPLATES:
        raw = pkgutil.get_data("envdoctor.render", f"templates/{project}.txt") or b""
        return parse_template(raw.decode(), project)
    path = os.path.expanduser(name)
    is_bare = bool(re.fullmatch(r"[\w-]+", name))
    found = known(with_profiles().get(Profiles), None) if with_profiles and is_bare else None
    profiles = found.profiles if found else ()
    for each in profiles:
        if normalised(name) in (normalised(each.name), each.project):
            return _template_of(each)
    if not name or (is_bare and not os.path.isfile(path)):
        names = [*TEMPLATES, *(each.project for each in profiles if each.template)]
        hint = suggestion(name, names) or (
            f" Give a file, an installed project that has a profile, or one of {', '.join(names)}."
        )
        raise InputError(f"There is no template {name!r}.{hint}")
    return parse_template(read_user_text(path, MAX_TEMPLATE, "a template"), name)


def _template_of(profile: Profile) -> "Template":
    from envdoctor.render.report_template import parse_template

    where = f"The profile of {profile.project} ({profile.path})"
    if not profile.template:
        why = f": {profile.problems[0].rstrip('.')}" if profile.problems else ""
        raise InputError(f"{where} has no report template{why}. Leave out --template.")
    # It is another's text, so it is always shown in a code block, and never as Markdown.
    return parse_template(profile.template, f"{where}, report.template")._replace(is_markdown=False)
