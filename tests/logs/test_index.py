"""A search through the index finds all that a search of the whole text does."""

import random
import re

import pytest

from envdoctor.api.explain import signatures
from envdoctor.logs.events import system
from envdoctor.logs.index import Index, runs
from envdoctor.logs.needs import alternatives_of
from envdoctor.logs.reports.report_lines import FAILURE
from envdoctor.logs.signatures import regex
from envdoctor.logs.whole import WholeLog

ENTRIES = signatures().entries
FAR = {each for entry in ENTRIES for each in (entry.anywhere, entry.unless_anywhere) if each}


def shuffled_log(seed, entries):
    """Their messages, with a line break in place of some spaces."""
    seeded = random.Random(seed)
    texts = [text for each in entries for text in (each.example, each.near_miss)]
    seeded.shuffle(texts)
    text = re.sub(" ", lambda _: seeded.choice(" " * 12 + "\n"), "\n".join(texts))
    return WholeLog([text]).only


@pytest.mark.parametrize("seed", range(2))
def test_every_place_of_every_phrase_is_found(seed):
    log = shuffled_log(seed, ENTRIES)
    for phrase in {phrase for each in ENTRIES for phrase in each.says}:
        everywhere = list(log.places(phrase, (0, len(log.text))))

        assert list(log.own_places(phrase, -1)) == everywhere, phrase
        assert log.words.may_hold_some([phrase]) or not everywhere, phrase


@pytest.mark.parametrize("part", range(12))
def test_every_match_of_a_regex_is_found(part):
    entries = ENTRIES[part::12]
    log = shuffled_log(part, entries)
    own = {pattern for each in entries for pattern in (each.pattern, each.near) if pattern}
    for pattern in {*own, *FAR, FAILURE, *system.PATTERNS}:
        everywhere = [each.span() for each in regex(pattern).finditer(log.text)]

        assert [each.span() for each in log.own_matches(pattern)] == everywhere, pattern


def test_the_lines_that_lack_a_word_or_its_symbols_are_ruled_out():
    index = Index("gcc -werror a.c\na.c: error: no\nstep 1\nstep 2\nstep 3\nout of\nmemory\nstep 4")

    assert list(runs(index.with_phrase("error:"))) == [(1, 2)]
    assert list(runs(index.with_phrase("out of memory"))) == [(5, 7)]
    assert list(runs(index.with_match(r"\b(?:gcc|clang)\b.*error"))) == [(0, 1)]
    assert not index.with_match("gcc.*memory")


@pytest.mark.parametrize(
    "pattern, breaks",
    [
        ("a.*b$", 0),
        (r"a[^\n]+b", 0),
        (r"a b\s+c", 2),
        (r"a\W{1,4}b", 4),
        (r"a(?:\n.*){3}(?! b)", 4),
        (r"a[^x]{2}", 2),
    ],
)
def test_the_line_breaks_that_a_match_can_hold_are_counted(pattern, breaks):
    assert [each.breaks for each in alternatives_of(pattern)] == [breaks]


@pytest.mark.parametrize("pattern", [r"a[\s\S]*b", "(?s)a.b", "a(?s:.)b", r"a\Z", r"(a)\1"])
def test_a_match_that_has_no_bound_is_searched_in_all_lines(pattern):
    assert alternatives_of(pattern)[0].breaks > 10**6
