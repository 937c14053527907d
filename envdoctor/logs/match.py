"""Matches signatures against the lines of a log."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, reduce
from itertools import chain, islice, product, starmap, zip_longest
from operator import or_
from typing import NamedTuple

from envdoctor.logs.index import runs
from envdoctor.logs.search import REACH, Log, Quote, Span, Values, values_of, wraps
from envdoctor.logs.signatures import COMPARISONS, STRENGTHS, Signature, regex
from envdoctor.logs.terms import spelled_out
from envdoctor.logs.whole import Found, WholeLog
from envdoctor.model.version import Version

MAX_QUOTES = 4
_NEAR_LINES = 12
_FLOOD = 500  # places of a phrase, from which one search of the whole passage comes first
_CLOSE = 300  # characters between two phrases that are searched as one stretch

_Phrased = tuple[Signature, list[str]]  # with those of its phrases that a passage may hold


class Hit(NamedTuple):
    signature: Signature
    values: Values
    quotes: tuple[Quote, ...]  # the phrase's line, then the other lines that the signature needs


class _Match(NamedTuple):
    signature: Signature
    span: Span  # of the phrase in the passage's text
    values: Values
    near: tuple[Span, ...] = ()
    far: tuple[Quote, ...] = ()


class Hits(NamedTuple):
    """What one passage adds."""

    first: dict[Signature, dict[str, Hit]]  # by the shape of the line
    latest: dict[tuple[Signature, str | None], Hit | None]


class Matcher:
    """Takes a log's passages in order, and keeps the first few hits of each signature."""

    def __init__(self, whole: WholeLog, signatures: Sequence[Signature]) -> None:
        self._whole = whole
        phrased = [each for each in signatures if each.says]
        self._faults = [each for each in phrased if each.strength != "harmless"]
        self._harmless = [each for each in phrased if each.strength == "harmless"]
        self._tables: dict[str, list[Signature]] = {}
        for row in signatures:
            self._tables.setdefault(row.table, []).append(row)
        self._kept = Hits({}, {})
        self._proved: set[str] = set()  # ids

    def hits(self) -> list[Hit]:
        """In the log's order."""
        kept = (hit for group in self._kept.first.values() for hit in group.values())
        hits = (*kept, *filter(None, self._kept.latest.values()))
        return sorted(hits, key=lambda hit: hit.quotes[0][:2])

    def add(self, hits: Hits) -> None:
        # A fork knows less, and that must not change the answer.
        new = [each for each in hits.first if not self._is_known(each)]
        for signature in new:
            self._kept.first.setdefault(signature, hits.first[signature])
        self._kept.latest.update(hits.latest)
        self._proved.update(e.id for e in new if e.strength == "proves" and not e.incidental)

    def read(self, log: Log) -> Hits:
        hits = Hits({}, {})
        possible = list(_possible(log, filter(self._can_match, self._faults)))
        wanted = [
            (signature, says, among)
            for signature, says in possible
            if not self._is_known(signature) and (among := _lines_for(log, signature, says))
        ]
        if not wanted:
            return hits
        harmless = list(_possible(log, self._harmless))
        skipped = _harmless_lines(log, harmless, reduce(or_, (among for *_, among in wanted)))
        lines: dict[int, list[_Match]] = {}
        tested: dict[Signature, set[Span]] = {}
        for signature, says, among in wanted:
            if signature.latest:
                spans = _spans(_places(log, says, among))
                hits.latest.update(self._latest(log, signature, spans, harmless))
            elif self._can_match(signature):
                spans = self._worth_testing(log, signature, _places(log, says, among & ~skipped))
                tested[signature] = set(spans)
                for match in self._matches(log, signature, spans, harmless):
                    lines.setdefault(log.index(match.span[0]), []).append(match)
        fresh = {i for i, on in lines.items() if not all(self._is_known(e.signature) for e in on)}
        # A known signature adds nothing, but may still overrule another on its line.
        for signature, says in possible if fresh else ():
            if signature.lookup and not signature.latest or self._is_known(signature):
                done = tested.get(signature, ())
                among = log.by_word.widened(log.by_word.of(fresh), max(map(wraps, says)))
                rest = (span for span in _spans(_places(log, says, among)) if span not in done)
                beside = [span for span in rest if log.index(span[0]) in fresh]
                for match in self._matches(log, signature, beside, harmless):
                    lines[log.index(match.span[0])].append(match)
        for index in sorted(fresh):
            for match in _strongest(lines[index]):
                group = hits.first.setdefault(match.signature, {})
                if len(group) < MAX_QUOTES and (shape := log.shape(match.span[0])) not in group:
                    group[shape] = _hit(log, match)
        return hits

    def _can_match(self, signature: Signature) -> bool:
        """False once a search of the whole log has shown that it cannot."""
        known = self._whole.known
        return known(signature.anywhere) is not False and not known(signature.unless_anywhere)

    def _is_known(self, signature: Signature) -> bool:
        """Whether a later hit of it would leave the causes as they are."""
        if signature.lookup or signature.latest:
            return False
        proved = signature.id in self._proved and not signature.explains
        return proved or signature in self._kept.first

    def _worth_testing(self, log: Log, signature: Signature, places: Iterator[Span]) -> list[Span]:
        """The spans that lie near a match of the pattern which may add a cause.

        Where a phrase fills a log, this reads the text once, and saves a test of each line.
        """
        first = list(islice(places, _FLOOD))
        if len(first) < 2 or not signature.pattern:
            return _spans(chain(first, places))
        pattern, table = regex(signature.pattern), signature.lookup

        @cache
        def is_new(key: str) -> bool:
            rows = self._rows(log, table, (key or "").replace("\n", " "))
            return not all(row.strength == "harmless" or self._is_known(row) for row in rows)

        def search(start: int, end: int) -> Iterator[Span]:
            matches = pattern.finditer(log.text, start, end)
            keyed = table in pattern.groupindex
            return (each.span() for each in matches if not keyed or is_new(each[table]))

        flood = len(first) == _FLOOD and signature.strength != "follows"
        if flood and not any(search(0, len(log.text))):
            return []
        worth = []
        for group, stretch in _stretches(log, signature, _spans(chain(first, places))):
            found = list(search(*stretch))
            ends = [end for _, end in found]
            for span in group if found else ():
                start, end = log.around(span, 1)
                index = bisect_left(ends, start)
                if index < len(found) and found[index][0] <= end:
                    worth.append(span)
        return worth

    def _rows(self, log: Log, table: str, key: str) -> Iterator[Signature]:
        """The rows of a table that the key may lead to in this passage."""
        for row in self._tables.get(table, ()):
            needs = (row.near, "" if row.says else row.pattern)
            if regex(row.match).fullmatch(key) and all(map(log.words.may_match, needs)):
                yield row
                if not (any(needs) or row.unless or _looks_beyond_line(row)):
                    return

    def _matches(
        self, log: Log, signature: Signature, spans: Iterable[Span], harmless: Sequence[_Phrased]
    ) -> Iterator[_Match]:
        own = filter(None, (self._match(log, signature, span, {}) for span in spans))
        return filter(None, (self._confirmed(log, each, harmless) for each in own))

    def _latest(
        self, log: Log, signature: Signature, spans: Iterable[Span], harmless: Sequence[_Phrased]
    ) -> Iterator[tuple[tuple[Signature, str | None], Hit | None]]:
        own = filter(None, (self._match(log, signature, span, {}) for span in spans))
        for value, last in {each.values.get(signature.latest): each for each in own}.items():
            match = self._confirmed(log, last, harmless)
            yield (signature, value), _hit(log, match) if match else None

    def _confirmed(self, log: Log, match: _Match, harmless: Sequence[_Phrased]) -> _Match | None:
        """None if a harmless message shares its line, or its table has no row for it."""
        line = log.around(match.span)
        for signature, phrases in harmless:
            for phrase in phrases:
                for span in islice(log.places(phrase, line), 1):
                    if self._match(log, signature, span, {}):
                        return None
        return self._looked_up(log, match) if match.signature.lookup else match

    def _looked_up(self, log: Log, match: _Match) -> _Match | None:
        """The match of the first table row that fits the captured library, number or name."""
        table = match.signature.lookup
        for row in self._tables.get(table, ()):
            if key := regex(row.match).fullmatch(match.values.get(table, "")):
                # Where a row has phrases, its pattern is there to narrow those.
                tests = row._replace(pattern="") if row.says else row
                if found := self._match(log, tests, match.span, {**match.values, **values_of(key)}):
                    return None if row.strength == "harmless" else found._replace(signature=row)
        return None

    def _match(self, log: Log, signature: Signature, span: Span, given: Values) -> _Match | None:
        own = _own_values(log, signature, span) if signature.pattern else {}
        if own is None or signature.unless and any(log.search(signature.unless, log.around(span))):
            return None
        window = log.around(span, _NEAR_LINES) if signature.near or signature.unless_near else span
        if signature.unless_near and any(log.search(signature.unless_near, window)):
            return None
        found = islice(log.search(signature.near, window), None if signature.compare else 1)
        nears = list(found) if signature.near else [None]
        if (
            not nears
            or signature.unless_anywhere
            and self._whole.anywhere(signature.unless_anywhere)
        ):
            return None
        fars = self._whole.anywhere(signature.anywhere) if signature.anywhere else [Found({}, None)]
        for near, far in product(nears, fars):
            values = {**given, **own, **(values_of(near) if near else {}), **far.values}
            if not signature.compare or _compares(signature.compare, values):
                values = {**_captured(log, signature.capture, span), **values}
                support = (near.span(),) if near and near[0] else ()
                return _Match(signature, span, values, support, (far.quote,) if far.quote else ())
        return None


def weakness(signature: Signature) -> int:
    return STRENGTHS.index(signature.strength)


def _possible(log: Log, signatures: Iterable[Signature]) -> Iterator[_Phrased]:
    """The signatures that the passage's words do not rule out."""
    for signature in signatures:
        phrases = log.words.may_hold_some(signature.says)
        if (
            phrases
            and log.words.may_match(signature.pattern)
            and log.words.may_match(signature.near)
        ):
            yield signature, phrases


def _lines_for(log: Log, signature: Signature, says: Sequence[str]) -> int:
    """The lines in which one of the phrases may be, with the words of its regexes nearby."""
    found = reduce(or_, map(log.by_word.with_phrase, says))
    reach = max(map(wraps, says))
    windows = (signature.pattern, _pattern_lines(signature)), (signature.near, _NEAR_LINES)
    for pattern, lines in windows:
        if found and pattern:
            found = log.by_word.near_match(pattern, reach + lines, found)
    return found


def _pattern_lines(signature: Signature) -> int:
    """The lines on each side of a phrase in which the pattern is tried."""
    # The loose patterns of the weakest rows would join the ends of unrelated lines.
    return 0 if signature.strength == "follows" else 1


def _places(log: Log, says: Iterable[str], among: int) -> Iterator[Span]:
    return chain.from_iterable(log.own_places(phrase, among) for phrase in says)


def _spans(places: Iterable[Span]) -> list[Span]:
    """In order. Of phrases that start at one place, the longest."""
    return list(dict(sorted(places)).items())


def _looks_beyond_line(signature: Signature) -> bool:
    near = signature.near or signature.unless_near
    return bool(near or signature.anywhere or signature.unless_anywhere or signature.compare)


def _harmless_lines(log: Log, harmless: Iterable[_Phrased], among: int) -> int:
    """The short lines that are harmless whatever surrounds them."""
    found: list[int] = []
    for signature, phrases in harmless:
        # A negative lookaround may see the next line, or the one before.
        if _looks_beyond_line(signature) or re.search(
            r"\(\?<?!|\\[AZ]", spelled_out(signature.pattern)
        ):
            continue
        unless = signature.unless if log.words.may_match(signature.unless) else ""
        likely = log.by_word.near_match(signature.pattern, 0, among)
        for phrase in phrases:
            lines = likely and likely & log.by_word.with_phrase(phrase)
            fitting = _fitting_lines(log, phrase.lower(), signature.pattern, lines)
            found += (i for i in fitting if not (unless and regex(unless).search(log.texts[i])))
    return log.by_word.of(found)


def _fitting_lines(log: Log, phrase: str, pattern: str, among: int) -> Iterator[int]:
    """The indexes of the short lines that hold the phrase and match the pattern."""
    search, lower = regex(pattern).search, log.lower
    # Noise mostly differs in what precedes its phrase, so equal ends are tried once.
    end_fits = cache(lambda end: search(end, 1))
    for index in chain.from_iterable(starmap(range, runs(among))):
        line = lower[index]
        if phrase in line and len(line) < REACH and (at := line.find(phrase, 0, -1)) >= 0:
            text = log.texts[index]
            if (at and end_fits(text[at - 1 :])) or search(text):
                yield index


def _stretches(
    log: Log, signature: Signature, spans: Sequence[Span]
) -> Iterator[tuple[Sequence[Span], Span]]:
    """Groups of close spans, each with the part of the text in which the pattern is tried."""
    lines = _pattern_lines(signature)
    first = 0
    for after, (span, following) in enumerate(zip_longest(spans, spans[1:]), 1):
        if (
            following is None
            or following[0] - span[1] > _CLOSE
            or (not lines and "\n" in log.text[span[0] : following[1]])
        ):
            yield spans[first:after], log.around((spans[first][0], span[1]), lines)
            first = after


def _strongest(matches: Sequence[_Match]) -> Iterator[_Match]:
    """The best matches of one line, where a wrapper often adds vague words to the real message."""
    in_order = sorted(matches, key=lambda each: each.span[0])
    rival = min((each.signature for each in in_order), key=weakness)
    for match in in_order:
        if weakness(match.signature) == weakness(rival) or rival.id in match.signature.explains:
            yield match


def _hit(log: Log, match: _Match) -> Hit:
    quotes = (*map(log.quote, (match.span, *match.near)), *match.far)
    return Hit(match.signature, match.values, quotes)


def _own_values(log: Log, signature: Signature, span: Span) -> Values | None:
    """The values of the pattern's match on the phrase, else on its line; None if it has none."""
    window = log.around(span, _pattern_lines(signature))
    matches = list(log.search(signature.pattern, window))
    for start, end in (span, log.around(span)) if matches else ():
        for match in matches:
            if match.start() < end and match.end() > start:
                return values_of(match)
    return None


def _captured(log: Log, pattern: str, span: Span) -> Values:
    for lines in (0, 2) if pattern else ():
        for match in log.search(pattern, log.around(span, lines)):
            return values_of(match)
    return {}


def _compares(name: str, values: Values) -> bool:
    have, want = Version.find(values.get("have", "")), Version.find(values.get("want", ""))
    return have is not None and want is not None and COMPARISONS[name](have, want)
