"""Turns matched messages into findings, and puts causes before their symptoms."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from envdoctor.engine.pages import step
from envdoctor.facts.log import LogSystem
from envdoctor.logs.events.system import system_of
from envdoctor.logs.match import MAX_QUOTES, Hit, weakness
from envdoctor.logs.search import Quote, Values
from envdoctor.logs.signatures import Signatures
from envdoctor.logs.steps import fitting_steps
from envdoctor.logs.whole import WholeLog
from envdoctor.model.finding import Finding, Severity, row
from envdoctor.model.page import Page
from envdoctor.model.shell import Command, quote
from envdoctor.redact.output import safe_part

_SEVERITIES = {"proves": Severity.ERROR, "note": Severity.NOTE}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_MAX_EVIDENCE = 400  # characters of a quoted line
_EARLY_LINES = 20  # threads and ranks may print a follow-on error this far ahead of its cause


class Lead(NamedTuple):
    """A finding, with what decides its rank."""

    finding: Finding
    line: int | None = None  # of the log, if a message shows it
    follow_on: bool = False  # an error that any earlier failure can cause
    incidental: bool = False
    overrules: tuple[str, ...] = ()  # ids that it explains even where they are proved
    checked: bool = False  # a check found it, in pasted facts or on this machine
    first: bool = False  # it is the failure of the rank that failed first


def leads_from_hits(
    log: WholeLog, hits: Sequence[Hit], signatures: Signatures, pages: Mapping[str, Page]
) -> list[Lead]:
    """One for each id, however many ranks and wrappers repeat it."""
    by_id: dict[str, list[Hit]] = {}
    for hit in hits:
        by_id.setdefault(hit.signature.id, []).append(hit)
    shapes = Counter(log.only.shapes() if log.only and hits else ())
    leads = []
    for id, group in by_id.items():
        best = min(group, key=_hit_order)
        signature, page = best.signature, pages.get(id, Page(id, ""))
        severity = _SEVERITIES.get(signature.strength, Severity.WARNING)
        finding = Finding(
            severity,
            subject=next(_filled(signature.subject, best.values), signatures.cause(id).subject),
            summary=next(_filled(signature.summary, best.values), signature.summary[-1]),
            evidence=tuple(_evidence(best, group, shapes)),
            fix=_fix(system_of(log), best, page, severity),
            observed=True,
            id=id,
        )
        peers = [hit for hit in group if hit.signature.strength == signature.strength]
        overrules = tuple(other for hit in peers for other in hit.signature.explains)
        line = best.quotes[0].number
        leads.append(
            Lead(finding, line, signature.strength == "follows", signature.incidental, overrules)
        )
    return leads


def with_events(
    hits: Sequence[Hit], findings: Iterable[Finding], signatures: Signatures
) -> tuple[list[Hit], list[Lead]]:
    """What is left of both, once each line and each id has only its best explanation.

    A rule knows the structure around a line, so it outranks a signature that is no more certain.
    A plug-in's signature knows its site, so it always stays.
    """
    proved = [hit for hit in hits if hit.signature.strength == "proves"]
    taken = {hit.quotes[0].number for hit in proved if hit.signature.from_plugin}
    leads = []
    owners: dict[int, str] = {}
    for finding in findings:
        lines = _quoted_lines(finding)
        outranked = any(e.signature.id == finding.id or e.quotes[0].number in lines for e in proved)
        if taken.isdisjoint(lines) and (finding.severity is Severity.ERROR or not outranked):
            evidence = tuple(safe_part(each, 0, _MAX_EVIDENCE) for each in finding.evidence)
            leads.append(Lead(replace(finding, evidence=evidence), (*lines, None)[0]))
            owners |= dict.fromkeys(lines, finding.id)
    ids = {lead.finding.id for lead in leads if lead.finding.severity is not Severity.NOTE}

    def stands(hit: Hit) -> bool:
        id, owner = hit.signature.id, owners.get(hit.quotes[0].number)
        deeper = hit.signature.strength == "proves" and owner in signatures.cause(id).explains
        return hit.signature.from_plugin or (id not in ids and (owner is None or deeper))

    return list(filter(stands, hits)), leads


def _quoted_lines(finding: Finding) -> list[int]:
    return [int(line.split()[1]) for line in _quotes(finding)]


def merged(leads: Sequence[Lead], findings: Iterable[Finding]) -> list[Lead]:
    """Add what checks found. If the log has the same id, the more certain finding wins."""
    result = list(leads)
    places = {lead.finding.id: index for index, lead in enumerate(leads)}
    for finding in findings:
        if finding.id not in places:
            result.append(Lead(finding, checked=True))
            continue
        own = result[places[finding.id]]
        if finding.severity is Severity.NOTE:
            continue
        evidence = tuple(dict.fromkeys(own.finding.evidence + finding.evidence))
        if own.finding.severity is Severity.ERROR or own.checked:
            own = own._replace(finding=replace(own.finding, evidence=evidence))
        else:
            finding = replace(finding, evidence=evidence, observed=True, caused_by=None)
            own = Lead(finding, own.line, overrules=own.overrules, checked=True, first=own.first)
        result[places[finding.id]] = own
    return result


def ranked(leads: Sequence[Lead], signatures: Signatures) -> tuple[Finding, ...]:
    """Causes before their symptoms; then the most severe; then the first in the log."""
    ordered = sorted(leads, key=_order)
    causes: dict[int, int] = {}
    for accounts_for in (_explains, _precedes_follow_on):
        for index, cause in enumerate(ordered):
            for other, symptom in enumerate(ordered):
                free = other not in causes and other not in _ancestry(index, causes)
                if free and accounts_for(cause, symptom, signatures):
                    causes[other] = index
    # A cause takes the place of its most urgent symptom.
    urgency: dict[int, int] = {}
    for index in range(len(ordered)):
        urgency.setdefault(_ancestry(index, causes)[-1], index)
    places = sorted(
        range(len(ordered)), key=lambda i: (len(_ancestry(i, causes)), urgency.get(i, i))
    )
    return tuple(_placed(index, ordered, causes) for index in places)


def _placed(index: int, leads: Sequence[Lead], causes: Mapping[int, int]) -> Finding:
    """Symptoms are shown by their summaries alone, so a cause that quotes nothing quotes theirs."""
    finding = leads[index].finding
    if not _quotes(finding):
        symptoms = (leads[other].finding for other, cause in causes.items() if cause == index)
        quotes = [line for each in symptoms for line in _quotes(each)][:MAX_QUOTES]
        finding = replace(finding, evidence=(*quotes, *finding.evidence))
    return replace(finding, caused_by=leads[causes[index]].finding.id if index in causes else None)


def _quotes(finding: Finding) -> list[str]:
    return [line for line in finding.evidence if re.match(r"Line \d+\b", line)]


def _order(lead: Lead) -> tuple[int, ...]:
    weight, unseen = lead.finding.severity.weight, not lead.finding.observed
    return -weight, not lead.first, lead.incidental, lead.follow_on, unseen, lead.line or 0


def _explains(cause: Lead, symptom: Lead, signatures: Signatures) -> bool:
    one, other = cause.finding, symptom.finding
    if Severity.NOTE in (one.severity, other.severity) or (
        cause.follow_on and not symptom.follow_on
    ):
        return False
    if other.caused_by == one.id or other.id in cause.overrules:
        return True
    if cause.checked and symptom.line is None:
        return False  # both are from checks, which have set `caused_by` already
    sure_enough = one.severity.weight >= other.severity.weight or cause.checked
    known = signatures.cause(one.id)
    same = other.id in known.explains_same_subject and other.subject in (one.subject, *one.affects)
    return sure_enough and (other.id in known.explains or same)


def _precedes_follow_on(cause: Lead, symptom: Lead, _: Signatures) -> bool:
    if cause.line is None or symptom.line is None or cause.finding.severity is Severity.NOTE:
        return False
    in_time = cause.line <= symptom.line + (0 if cause.follow_on else _EARLY_LINES)
    return symptom.follow_on and in_time and not cause.incidental


def _ancestry(index: int, causes: Mapping[int, int]) -> list[int]:
    return [index, *(_ancestry(causes[index], causes) if index in causes else ())]


def _hit_order(hit: Hit) -> tuple[int, bool, tuple[int, int], int]:
    return weakness(hit.signature), hit.signature.incidental, hit.quotes[0][:2], -len(hit.values)


def _evidence(best: Hit, group: Sequence[Hit], shapes: Counter[str]) -> Iterator[str]:
    quotes: dict[str, Quote] = {}
    for hit in (best, *group):
        for each in hit.quotes:
            quotes.setdefault(each.shape, each)
    for number, _, text, shape in sorted(list(quotes.values())[:MAX_QUOTES]):
        yield row(f"Line {number}", text + (f"  ({shapes[shape]} times)" * (shapes[shape] > 1)))


def _fix(system: LogSystem, hit: Hit, page: Page, severity: Severity) -> tuple[str, ...]:
    own = tuple(_filled(hit.signature.fix, hit.values))
    if page.on_windows and system.platform == "win32":
        posix = any(isinstance(each, Command) for each in own)
        return own if own and not posix else tuple(page.on_windows)
    confirm = page.confirm if severity is Severity.WARNING else ()
    return fitting_steps((*confirm, *(own or page.fixes)), system)


def _filled(templates: Iterable[str], values: Values) -> Iterator[str]:
    """The templates whose values are all there. In a command, each value stays one word."""
    for template in map(step, templates):
        if all(name in values for name in _PLACEHOLDER.findall(template)):
            if isinstance(template, Command):
                yield Command(_PLACEHOLDER.sub(lambda name: quote(values[name[1]]), template))
            else:
                yield _PLACEHOLDER.sub(lambda name: values[name[1]], template)
