"""`envdoctor.explain`: finds causes in a log, and runs the checks on the reports pasted in it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import islice
from operator import not_

from envdoctor.api import examination
from envdoctor.engine.inject import Values
from envdoctor.engine.pages import load_pages
from envdoctor.facts.install import InstallAdvice
from envdoctor.logs.clean import CleanLog
from envdoctor.logs.events import system
from envdoctor.logs.events.judge import EventJudge, Events
from envdoctor.logs.findings import Lead, leads_from_hits, merged, ranked, with_events
from envdoctor.logs.forms.block import Source
from envdoctor.logs.forms.wrapped import words_of
from envdoctor.logs.here import checked_on_machine
from envdoctor.logs.match import Hit, Hits, Matcher
from envdoctor.logs.ranks.blame import blamed, unknown_cause
from envdoctor.logs.ranks.failures import failures_in
from envdoctor.logs.ranks.first import first_of
from envdoctor.logs.reports import own_findings, paste
from envdoctor.logs.reports.own_inventory import inventory
from envdoctor.logs.reports.report_lines import FAILURE
from envdoctor.logs.reports.sheet import MAX_MACHINES
from envdoctor.logs.search import Log
from envdoctor.logs.signatures import Signatures, load_signatures, regex
from envdoctor.logs.text import CHUNK
from envdoctor.logs.unexplained import ends_at_work, failure_in, trouble_in, unknown_line_in
from envdoctor.logs.whole import WholeLog
from envdoctor.model.diagnosis import Area, Diagnosis, Skipped
from envdoctor.model.errors import InputError
from envdoctor.model.finding import Finding, Severity
from envdoctor.model.page import Page
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.target import Needs, Policy
from envdoctor.redact.output import public, safe_part
from envdoctor.targets.arguments import make_target

EMPTY = "the input is empty"
UNEXPLAINED = "explain"  # the id under which a log without a known cause is skipped
_SNAPSHOT = r'\s*\{[^{}]{0,200}"envdoctor_snapshot"'
_MILD = r"(?i:(?<!NCCL )warn)|^I\d{4} "  # a warning, or glog's level INFO
_UNPROVED = (
    "whether this is why the job failed. The log shows a failure, but does not prove its cause"
)
_FITS = Area("Report", "ok", ("The versions given fit together. Nothing else was checked.",))


@public
def explain(text: str) -> Diagnosis:
    """Name the causes that a log or a pasted report shows. Nothing is probed.

    With no finding and an `exit_status()` of 3, nothing in the text was recognised.
    """
    if not isinstance(text, str):
        raise InputError(f"explain takes the log's text, not {type(text).__name__}.")
    return explain_chunks([text])


def explain_chunks(
    chunks: Iterable[str], here: bool = False, python: str | None = None
) -> Diagnosis:
    """`chunks` is read several times, so it cannot be an iterator."""
    return explain_logs([Source("", chunks)], here, python)


@public
def explain_logs(
    sources: Sequence[Source], here: bool = False, python: str | None = None, may_fork: bool = False
) -> Diagnosis:
    """Several logs are judged together, as the parts of one job."""
    rest = iter(sources[0].chunks)
    start = next(rest, "")
    if len(sources) == 1 and re.match(_SNAPSHOT, start):
        from envdoctor.snapshots import store

        start += "".join(islice(rest, store.MAX_BYTES // CHUNK))
        if not re.search(r"\n\}\s*\S", start):  # else a log follows it
            if here:
                raise InputError("--here needs a log. `envdoctor diff FILE` takes a snapshot.")
            document = store.parse_document(start, "The input")
            return examination.judge(
                store.from_document(document, examination.registry(), "The input")
            )
    with closing(CleanLog(sources, _vocabulary)) as log:
        return log.with_places(_explain_log(log, here, python, may_fork), UNEXPLAINED)


def _explain_log(log: CleanLog, here: bool, python: str | None, may_fork: bool) -> Diagnosis:
    known = signatures()
    pages, broken_pages = _pages()
    broken = [*examination.registry().broken, *known.broken, *broken_pages]
    far = (each for entry in known.entries for each in (entry.anywhere, entry.unless_anywhere))
    whole = WholeLog(log, _is_not_ours, (*filter(None, far), FAILURE, *system.PATTERNS), may_fork)
    events = EventJudge(whole, examination.registry())
    hits, pasted = _read(whole, known, events)
    hits, from_events = with_events(hits, events.findings(), known)
    leads = merged([*from_events, *leads_from_hits(whole, hits, known, pages)], pasted.findings)
    if first := first_of(failures_in(log)):
        leads = blamed(leads, first)
    unknown = unknown_cause(first) if first and not any(lead.first for lead in leads) else ""
    skipped = [*broken, *events.crashed, *pasted.skipped]
    if here and leads:
        snapshot, machine = _examine_for(leads, known, python)
        advice = Values(examination.registry(), snapshot).lookup(InstallAdvice)
        leads = checked_on_machine(leads, snapshot, machine, known, advice)
        skipped += machine.skipped
    findings = ranked(leads, known)
    # A paste lacks most facts, so of the skipped checks only those that crashed are reported.
    crashed = [each for each in skipped if each.crashed]
    ids = {each.id for each in findings}
    passed = tuple(id for id in pasted.passed if id not in ids)
    diagnosis = Diagnosis(findings, tuple(dict.fromkeys(crashed)), passed)
    if diagnosis.errors:
        return diagnosis
    # A suspect line that is no mere warning is the failure itself, and points to a cause.
    said = [hit.quotes[0] for hit in _suspects(diagnosis, hits)]
    failed = not all(re.search(_MILD, e.text) or ends_at_work(whole, e.number) for e in said)
    failed |= any(lead.finding.severity is Severity.WARNING for lead in from_events)
    failed |= any(lead.first and lead.finding.severity is Severity.WARNING for lead in leads)
    failed &= not (unknown and first and first.lost)  # a suspect line cannot outweigh that
    if not failed and (
        reason := unknown or _decisive(events) or _unexplained(diagnosis, whole, hits)
    ):
        skipped = [Skipped(UNEXPLAINED, reason), *diagnosis.skipped]
        return replace(diagnosis, skipped=tuple(skipped), unmet=(UNEXPLAINED,))
    errors = (hit.quotes[0] for hit in hits if regex(FAILURE).search(hit.quotes[0].text))
    if failed or diagnosis.warnings and not all(ends_at_work(whole, e.number) for e in errors):
        return replace(diagnosis, not_checked=(_UNPROVED,))  # the status is 0, so say it in words
    return replace(diagnosis, areas=(_FITS,) if passed and not findings and not crashed else ())


@cache
def signatures() -> Signatures:
    return load_signatures(examination.registry())


@cache
def _pages() -> tuple[dict[str, Page], list[Skipped]]:
    broken: list[Skipped] = []
    return load_pages(examination.registry(), broken), broken


@cache
def _vocabulary() -> set[str]:
    """Words that logs often have."""
    return words_of(
        " ".join(f"{e.example} {e.near_miss} {' '.join(e.says)}" for e in signatures().entries)
    )


def _is_not_ours(lines: Sequence[str]) -> Iterator[bool]:
    """False for each line of envdoctor's own inventory, which is not an error message."""
    areas = (each.role.name for each in examination.registry().areas)
    return map(not_, inventory(lines, areas))


def _read(whole: WholeLog, known: Signatures, events: EventJudge) -> tuple[list[Hit], Diagnosis]:
    """The known messages, and the verdict on the reports."""
    matcher, reports = Matcher(whole, known.entries), paste.Paste()
    listed: dict[Finding, None] = {}

    def read(log: Log) -> tuple[Hits, Events, paste.Reports, list[Finding]]:
        has_ours = log.words.may_hold_some(own_findings.SIGNS)
        ours = list(own_findings.listed_findings(log.bare)) if has_ours else []
        return matcher.read(log), events.read(log), paste.reports_of(log), ours

    def add(read: tuple[Hits, Events, paste.Reports, list[Finding]]) -> None:
        hits, found, pasted, ours = read
        matcher.add(hits)
        events.add(found)
        reports.add(pasted)
        listed.update(dict.fromkeys(ours))

    whole.read(read, add)
    return matcher.hits(), _judged(reports, list(listed))


def _judged(reports: paste.Paste, listed: Sequence[Finding]) -> Diagnosis:
    """A paste may show a machine that works beside one that does not."""
    judged = [examination.judge(snapshot) for snapshot in reports.snapshots()]
    # Our own report saw the machine itself, so its finding for an id wins.
    ids = {each.id for each in listed}
    found = (each for one in judged for each in one.findings if each.id not in ids)
    skipped = [each for one in judged for each in one.skipped]
    if reports.machines.too_many:
        reason = f"the text describes more than {MAX_MACHINES} machines, and not all were judged"
        skipped.append(Skipped(UNEXPLAINED, reason, crashed=True))
    return Diagnosis(
        tuple(dict.fromkeys((*listed, *found))),
        tuple(skipped),
        tuple(dict.fromkeys(id for one in judged for id in one.passed)),
    )


def _suspects(diagnosis: Diagnosis, hits: Sequence[Hit]) -> list[Hit]:
    """The messages behind the warnings, without those that stop nothing."""
    ids = {each.id for each in diagnosis.warnings}
    return [hit for hit in hits if hit.signature.id in ids and not hit.signature.incidental]


def _decisive(events: EventJudge) -> str:
    """The first failure that a reader recognised, though no rule knows its cause."""
    if not events.failure:
        return ""
    line, words = events.failure
    quote = safe_part(" ".join(line.text.split()), 0, 240)
    return f"the cause of the failure in line {line.number} was not found: {quote} ({words})"


def _unexplained(diagnosis: Diagnosis, whole: WholeLog, hits: Sequence[Hit]) -> str:
    """Why a text with no proved cause must not pass; empty if it may."""
    notes = {each.id for each in diagnosis.findings if each.severity is Severity.NOTE}
    # A suspicion that --here has turned into a note explains its line no more.
    valid = (e for e in hits if e.signature.strength == "note" or e.signature.id not in notes)
    explained = {quote.shape for hit in valid for quote in hit.quotes}
    if (failure := failure_in(whole, explained)) or _suspects(diagnosis, hits):
        return failure
    if diagnosis.warnings:
        return trouble_in(whole, explained)
    if diagnosis.findings or diagnosis.passed:
        return unknown_line_in(whole, explained)  # "No problems found" needs every line to be known
    empty = not any(line.text for log in whole for line in log.written)
    return EMPTY if empty else "no known message or report was found"


def _examine_for(
    leads: Sequence[Lead], known: Signatures, python: str | None
) -> tuple[Snapshot, Diagnosis]:
    """Examine this machine for the job that the log was trying to do."""
    causes = [known.cause(each.id) for each in ranked(leads, known)]
    purpose = next((cause.purpose for cause in causes if cause.purpose), None)
    needs = Needs(gpus=1 if any(cause.needs_gpu for cause in causes) else None)
    with examination.this_machine() as host:
        target = replace(make_target(host, purpose=purpose, python=python), needs=needs)
        return examination.verdict_on(host, target, Policy())
