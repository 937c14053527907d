"""Tests every built-in signature on its own example and near miss."""

import re

import pytest

from envdoctor.api import examination
from envdoctor.api.explain import signatures
from envdoctor.engine.pages import load_pages
from envdoctor.logs.findings import leads_from_hits, ranked
from envdoctor.logs.match import Matcher
from envdoctor.logs.signatures import regex
from envdoctor.logs.whole import WholeLog

KNOWN = signatures()
PAGES = load_pages(examination.registry(), [])
FINDINGS = [each for each in KNOWN.entries if each.id]
REGEXES = "match pattern unless near unless_near anywhere unless_anywhere capture".split()


def each_of(entries):
    return pytest.mark.parametrize("entry", entries, ids=lambda entry: entry.example[:60])


def hits_in(text, entries=KNOWN.entries):
    whole = WholeLog([text])
    matcher = Matcher(whole, entries)
    matcher.add(matcher.read(whole.only))
    return matcher.hits()


def findings_in(text):
    return ranked(leads_from_hits(WholeLog([text]), hits_in(text), KNOWN, PAGES), KNOWN)


def test_every_file_loads():
    assert KNOWN.broken == []
    assert len(FINDINGS) >= 250


def test_every_id_of_a_signature_has_a_cause_and_a_page():
    ids = {each.id for each in FINDINGS}
    explained = {id for each in (*FINDINGS, *KNOWN.causes.values()) for id in each.explains}
    explained |= {id for each in KNOWN.causes.values() for id in each.explains_same_subject}
    assert ids <= {id for id, cause in KNOWN.causes.items() if cause.subject != "the log"}
    assert ids | explained <= set(PAGES)


def test_every_table_has_both_rows_and_messages_that_look_them_up():
    assert {each.table for each in KNOWN.entries} == {each.lookup for each in KNOWN.entries}


@each_of([each for each in KNOWN.entries if each.table and each.says])
def test_a_row_with_a_wording_of_its_own_is_also_reached_by_each_of_its_numbers(entry):
    """The other rows have no wording, so their examples reach them through a look-up."""
    wording = {"cuda_error": "CUDA error: {}", "nvml_error": "nvmlInit returned {}"}[entry.table]
    numbers = [number for number in range(1000) if re.fullmatch(entry.match, str(number))]

    assert numbers
    for number in numbers:
        assert [hit.signature for hit in hits_in(wording.format(number))] == [entry]


@each_of(FINDINGS)
def test_the_example_gives_its_id_first_and_the_near_miss_does_not_match(entry):
    first = findings_in(entry.example)[0]

    assert entry in [hit.signature for hit in hits_in(entry.example)]
    assert first.id == entry.id
    assert not re.search(r"\{\w+\}", " ".join((first.subject, first.summary, *first.fix)))
    assert entry not in [hit.signature for hit in hits_in(entry.near_miss)]


@each_of([each for each in KNOWN.entries if each.lookup])
def test_a_wording_leads_to_a_row_of_its_table(entry):
    rows = [each._replace(says=(), pattern="") if each.says else each for each in KNOWN.entries]

    assert hits_in(entry.example, [entry, *rows])
    assert not hits_in(entry.near_miss, [entry, *rows])


@each_of([each for each in KNOWN.entries if each.strength == "harmless"])
def test_noise_is_excused_but_its_near_miss_is_not(entry):
    others = [each for each in KNOWN.entries if each is not entry]

    assert hits_in(entry.example, others)
    assert not hits_in(entry.example)
    assert hits_in(entry.near_miss)


@each_of(KNOWN.entries)
def test_a_signature_is_well_formed(entry):
    groups = {name for field in REGEXES for name in regex(getattr(entry, field)).groupindex}
    if entry.table:
        wordings = [each for each in KNOWN.entries if each.lookup == entry.table]
        groups |= {name for each in wordings for name in regex(each.pattern).groupindex}
    templates = " ".join((*entry.subject, *entry.summary, *entry.fix))

    assert set(re.findall(r"\{(\w+)\}", templates)) <= groups
    assert all(phrase == " ".join(phrase.split()) for phrase in entry.says)
    assert not any("`" in phrase for phrase in entry.says), "a log's backquotes are read as '"
    if entry.strength in ("suggests", "follows"):
        assert all(re.search(r"\b(may|probably)\b", each) for each in entry.summary)


def test_every_source_can_be_looked_up():
    """A page, or a program with the release in which the message can be read."""
    usable = r"https://.+|(?!printed by).*\S v?\d+(?:\.\d+)*\b.*"

    assert [each.source for each in KNOWN.entries if not re.fullmatch(usable, each.source)] == []


def test_no_signature_rests_on_a_word_that_fills_healthy_logs():
    common = {"cuda", "gpu", "gpus", "nvidia", "torch", "numpy", "error", "driver", "memory"}

    assert not common & {phrase.lower() for each in KNOWN.entries for phrase in each.says}


@each_of([each for each in FINDINGS if re.search(r"\{", each.summary[0])])
def test_the_example_fills_the_fullest_summary(entry):
    values = next(hit.values for hit in hits_in(entry.example) if hit.signature == entry)

    assert set(re.findall(r"\{(\w+)\}", entry.summary[0])) <= set(values)


def test_a_failed_probe_counts_only_if_the_build_does_not_end_well():
    probe = "/usr/bin/ld: cannot find /usr/lib64/libgomp.so.1.0.0: No such file or directory"
    success = "Successfully installed wheel-0.45.1"

    assert not findings_in(f"{probe}\n{success}")
    assert findings_in(f"{success}\n{probe}")
    assert findings_in(f"{probe}\n{success}\nmake: *** [all] Error 2")
