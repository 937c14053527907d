"""Wires the reading of a log, the signatures, the importers and the checks together."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, islice

from envdoctor import api
from envdoctor.engine.explain import Lead, leads_of, merged, ranked
from envdoctor.engine.explain_here import settled
from envdoctor.engine.logtext import CHUNK, chunks_of, cleaned
from envdoctor.engine.logtext_excerpt import excerpt
from envdoctor.engine.pages import load_pages
from envdoctor.engine.signatures import Signatures, load_signatures
from envdoctor.engine.signatures_match import Log, find_hits
from envdoctor.engine.targets import make_target
from envdoctor.importers.own_findings import is_bare_id, listed_findings
from envdoctor.importers.own_inventory import inventory
from envdoctor.importers.paste import ANCHORS, snapshots_of
from envdoctor.model.diagnosis import Diagnosis, Skipped
from envdoctor.model.errors import InputError
from envdoctor.model.record import replace
from envdoctor.model.target import Needs, Policy

UNEXPLAINED = "explain"  # the id under which a log without a known cause is skipped
_SNAPSHOT = r'\s*\{[^{}]{0,200}"envdoctor_snapshot"'
_FAILURE = (
    r"^Traceback \(most|^[\w.]*(?:Error|Exception): |\b(?:fatal|error|panic): |^CMake Error"
    r"|Check failed|Segmentation fault|\(core dumped\)"
)


def explain(text: str) -> Diagnosis:
    """Name the causes that a log or a pasted report shows. Nothing is probed.

    With no finding and an `exit_status()` of 3, nothing in the text was recognised.
    """
    if not isinstance(text, str):
        raise InputError(f"explain takes the log's text, not {type(text).__name__}.")
    return explain_chunks(chunks_of(text))


def explain_chunks(
    chunks: Iterable[str], here: bool = False, python: str | None = None
) -> Diagnosis:
    rest = iter(chunks)
    start = next(rest, "")
    if re.match(_SNAPSHOT, start):
        from envdoctor.engine import store

        start += "".join(islice(rest, store.MAX_BYTES // CHUNK))
        if not re.search(r"\n\}\s*\S", start):  # else a log follows it
            if here:
                raise InputError("--here needs a log. `envdoctor diff FILE` takes a snapshot.")
            document = store.parse_document(start, "The input")
            return api.judge(store.from_document(document, api.registry(), "The input"))
    return _explain_log(chain([start], rest), here, python)


def _explain_log(chunks: Iterable[str], here: bool, python: str | None) -> Diagnosis:
    known = signatures()
    broken = [*api.registry().broken, *known.broken]
    pages = load_pages(api.registry(), broken)
    passages, whole = excerpt(chunks, known.phrases(), ANCHORS)
    lines = cleaned(passages)
    texts = [line.text for line in lines]
    ours = inventory(texts, (each.role.name for each in api.registry().areas))
    others = (line for line, own in zip(lines, ours, strict=True) if not own)
    log = Log([line for line in others if not is_bare_id(line.text)])
    pasted = _judge_reports(texts)
    leads = leads_of(log, find_hits(log, known.entries), known, pages, whole)
    leads = merged(leads, pasted.findings)
    machine = _examine_for(leads, known, python) if here and leads else Diagnosis()
    findings = ranked(settled(leads, machine, known) if here else leads, known)
    # A paste lacks most facts, so only the checks that crashed are worth a word.
    crashed = [each for each in (*broken, *pasted.skipped, *machine.skipped) if each.crashed]
    ids = {each.id for each in findings}
    passed = tuple(id for id in pasted.passed if id not in ids)
    diagnosis = Diagnosis(findings, tuple(dict.fromkeys(crashed)), passed)
    return diagnosis if diagnosis.fails("warning") else _without_cause(diagnosis, log, any(texts))


@cache
def signatures() -> Signatures:
    return load_signatures(api.registry())


def _judge_reports(lines: Sequence[str]) -> Diagnosis:
    """A paste may show a machine that works beside one that does not."""
    judged = [api.judge(snapshot) for snapshot in snapshots_of(lines)]
    # Our own report saw the machine itself, so its word on an id stands.
    listed = listed_findings(lines)
    ids = {each.id for each in listed}
    found = (each for one in judged for each in one.findings if each.id not in ids)
    return Diagnosis(
        tuple(dict.fromkeys((*listed, *found))),
        tuple(each for one in judged for each in one.skipped),
        tuple(dict.fromkeys(id for one in judged for id in one.passed)),
    )


def _without_cause(diagnosis: Diagnosis, log: Log, had_text: bool) -> Diagnosis:
    """A failure that we cannot explain must not pass for health."""
    if failures := log.anywhere(_FAILURE):
        number, text = log.quote(failures[-1].span())
        reason = f"no known cause was found for line {number}: {text}"
    elif not (diagnosis.findings or diagnosis.passed):
        reason = "no known message or report was found" if had_text else "the input is empty"
    else:
        return diagnosis
    skipped = (Skipped(UNEXPLAINED, reason), *diagnosis.skipped)
    return replace(diagnosis, skipped=skipped, unmet=(UNEXPLAINED,))


def _examine_for(leads: Sequence[Lead], known: Signatures, python: str | None) -> Diagnosis:
    """Examine this machine for the job that the log was trying to do."""
    causes = [known.cause(each.id) for each in ranked(leads, known)]
    purpose = next((cause.purpose for cause in causes if cause.purpose), None)
    needs = Needs(gpus=1 if any(cause.needs_gpu for cause in causes) else None)
    with api.this_machine() as host:
        target = replace(make_target(host, purpose=purpose, python=python), needs=needs)
        return api.verdict_on(host, target, Policy())[1]
