"""Searches one passage of a log for phrases and regexes."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import accumulate, chain, compress, count, repeat
from operator import mul, or_
from typing import NamedTuple

from envdoctor.logs.index import Index, runs
from envdoctor.logs.needs import alternatives_of
from envdoctor.logs.signatures import regex
from envdoctor.logs.text import Line, Passage, cleaned, without_codes, without_prefixes
from envdoctor.logs.words import Words, is_repetitive
from envdoctor.redact.output import safe_part

REACH = 500  # characters on each side of a phrase that count as its line
_WRAPPED = 40  # a phrase may run on from a line this long
_SLACK = 256  # a line that is cut in two may lose another prefix than it would whole
_QUOTE_WIDTH = 240
_QUOTES = {"`": "'", "\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}
_SPACES = "\t\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_NO_DIGITS = str.maketrans("", "", "0123456789")
_FRAME = " \u2502"  # rich draws a box round a traceback

Values = dict[str, str]
Span = tuple[int, int]
LineFilter = Callable[[Sequence[str]], Iterable[bool]]  # whether to keep each line


class Quote(NamedTuple):
    number: int  # of its first line in the input
    offset: int  # of that line in its passage; it orders the states of a progress bar
    text: str
    shape: str  # the same for lines that differ only in their numbers


def keep_all(lines: Sequence[str]) -> list[bool]:
    return [True] * len(lines)


class Log:
    """One passage: its lines that are not blank, as one text with single spaces and plain quotes.

    Nothing is cleaned until it is asked for, and the words alone rule out most passages.
    """

    def __init__(self, passage: Passage, keep: LineFilter = keep_all) -> None:
        self.passage, self._keep = passage, keep

    @cached_property
    def words(self) -> Words:
        """A cheap test of whether the passage may hold a phrase, or match a regex."""
        return self.by_word.words if self._is_varied else Words.of(self._without_codes)

    @cached_property
    def _is_varied(self) -> bool:
        """Such a passage mostly needs the index anyway, and that lists all its words."""
        return not is_repetitive(self._without_codes) and self.keeps_all

    @cached_property
    def by_word(self) -> Index:
        """The same test for each line of `text`. It gives sets of lines."""
        return Index(self._lower)

    @cached_property
    def written(self) -> list[Line]:
        """The lines with their spacing, and with those that `keep` drops."""
        return list(map(Line, self.numbers, self.bare))

    @cached_property
    def numbers(self) -> Sequence[int]:
        """The numbers of those lines."""
        text, first = self.passage.text, self.passage.number
        if "\r" in text:  # the states of a progress bar share a number
            return [line.number for line in cleaned(text, first)]
        return range(first, first + len(self.bare))

    @cached_property
    def kept(self) -> list[Line]:
        """The lines that `keep` keeps, with their spacing."""
        return list(compress(self.written, self._keeps))

    @cached_property
    def text(self) -> str:
        return _with_plain_quotes("\n".join(filter(None, self._spaced)))

    @cached_property
    def _spaced(self) -> list[str]:
        """`bare` with single spaces. A line that `keep` drops is blank."""
        return list(_single_spaced(list(map(mul, self.bare, self._keeps))))

    @cached_property
    def _rows(self) -> list[int]:
        """For each line of `text`, its index in `bare`."""
        return list(compress(count(), self._spaced))

    @cached_property
    def own(self) -> range:
        """The offsets in `text` that belong to this passage, without its margins."""
        before, after = (
            len(_plain(compress(lines, self._keep(lines)))) + 1 for lines in self._margins
        )
        return range(max(before - _SLACK, 0), len(self.text) - after + _SLACK)

    @cached_property
    def own_lines(self) -> range:
        """The same, as indexes of `written`."""
        before, after = map(len, self._margins)
        return range(before - 1, min(len(self.bare) - after + 1, len(self.bare)))

    @cached_property
    def _without_codes(self) -> str:
        return without_codes(self.passage.text)

    @cached_property
    def bare(self) -> list[str]:
        """The texts of `written`, which are much cheaper without their numbers."""
        return without_prefixes(self._without_codes)

    @cached_property
    def _keeps(self) -> list[bool]:
        return list(self._keep(self.bare))

    @property
    def keeps_all(self) -> bool:
        return all(self._keeps)

    @cached_property
    def _margins(self) -> list[list[str]]:
        margins = (self.passage.before, self.passage.after)
        return [without_prefixes(without_codes(margin)) for margin in margins]

    def with_phrases(self, phrases: Iterable[str]) -> int:
        """The lines of `text` that have one, in any letter case, spaced or wrapped in any way."""
        possible = filter(self._has_stars, self.words.may_hold_some(phrases))
        return reduce(or_, (self._with_phrase(_plain([each])) for each in possible), 0)

    def _with_phrase(self, phrase: str) -> int:
        lines = self.by_word.with_phrase(phrase)
        if not lines or "'" not in phrase:
            return lines
        # The index is blind to quotes, and other languages have their own.
        texts = ((range(*run), "".join(self.texts[slice(*run)])) for run in runs(lines))
        quoted = (run for run, text in texts if "'" in text or not text.isascii())
        return self.by_word.of(chain.from_iterable(quoted))

    def has_row(self, pattern: str) -> bool:
        """Whether it may match the text in lower case, without quotes and emphasis."""
        if not self.words.may_match(pattern):
            return False
        if self._is_varied:
            return self.by_word.finds(pattern)
        return bool(re.search(pattern, self.words.text))

    def _has_stars(self, phrase: str) -> bool:
        """`words` is blind to stars, which are all that some phrases have."""
        return all(map(self._without_codes.__contains__, re.findall(r"\*+", phrase)))

    def as_written(self, lines: int, margins: bool) -> Iterator[tuple[int, str]]:
        """The number and text of each, and with `margins` of those that a rule may look at."""
        margin = margins * max(len(self.passage.before), len(self.passage.after))
        if margins and not margin:
            yield from compress(zip(self.numbers, self.bare, strict=True), self._keeps)
            return
        done, starts, rows = 0, self._starts, self._rows
        for first, after in runs(lines):
            first = self.index(max(starts[first] - margin, 0))
            last = min(self.index(starts[after] - 1 + margin), len(rows) - 1)
            part = slice(max(rows[first], done), done := rows[last] + 1)
            pairs = zip(self.numbers[part], self.bare[part], strict=True)
            yield from compress(pairs, self._keeps[part])

    @cached_property
    def texts(self) -> list[str]:
        """`text`, line by line."""
        return self.text.split("\n")

    @cached_property
    def lower(self) -> list[str]:
        """The same in lower case, each with its line end: a space if it may be wrapped."""
        lines = self._lower.split("\n")
        return [line + (" " if len(line) >= _WRAPPED else "\n") for line in lines]

    @cached_property
    def _lower(self) -> str:
        # Offsets must hold in both, and this one letter has a lower case of two characters.
        return self.text.replace("\u0130", "i").lower()

    @cached_property
    def _flat(self) -> str:
        return "".join(self.lower)

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.lower))]

    def index(self, offset: int) -> int:
        """The index of the line that an offset in `text` lies in."""
        return bisect_right(self._starts, offset) - 1

    def around(self, span: Span, lines: int = 0) -> Span:
        """The span's own lines and some more, but only so much of a long one."""
        (start, end), starts, reach = span, self._starts, REACH + 200 * lines
        first = starts[max(bisect_right(starts, start) - 1 - lines, 0)]
        last = starts[min(bisect_right(starts, end - 1) + lines, len(starts) - 1)] - 1
        return max(first, start - reach), min(last, end + reach)

    def places(self, phrase: str, within: Span) -> Iterator[Span]:
        return _places(self._flat, phrase, within)

    def own_places(self, phrase: str, among: int) -> Iterator[Span]:
        """Where the phrase is in these lines, if it starts in the passage's own part."""
        for first, after in runs(among & self.by_word.with_phrase(phrase)):
            flat, starts = self._flat, self._starts
            end = min(starts[after], self.own.stop + len(phrase))
            yield from _places(flat, phrase, (max(starts[first] - 1, self.own.start), end))

    def search(self, pattern: str, span: Span) -> Iterator[re.Match[str]]:
        return regex(pattern).finditer(self.text, *span)

    def own_matches(self, pattern: str, lines: int = 0) -> Iterator[re.Match[str]]:
        """`lines` saves asking the index again."""
        if not self.words.may_match(pattern):
            return
        ahead = max(each.breaks for each in alternatives_of(pattern))
        for first, after in runs(lines or self.by_word.with_match(pattern)):
            starts, own = self._starts, self.own
            end = starts[min(after + ahead, len(starts) - 1)] - 1
            for match in self.search(pattern, (max(starts[first], own.start), end)):
                if match.start() >= min(starts[after], own.stop):
                    break
                yield match

    def shape(self, offset: int) -> str:
        return shape_of(self._spaced[self._rows[self.index(offset)]])

    def shapes(self) -> Iterator[str]:
        return map(shape_of, filter(None, self._spaced))

    def quote(self, span: Span) -> Quote:
        """The lines of a span as they were written, cut to the part around it."""
        first, last = self.index(span[0]), self.index(span[1] - 1)
        base = self._starts[first]
        text = " ".join(self._spaced[row] for row in self._rows[first : last + 1])
        shown = safe_part(text, span[0] - base, _QUOTE_WIDTH)
        return Quote(self.numbers[self._rows[first]], base, shown, self.shape(base))


def wraps(phrase: str) -> int:
    """The most line ends that can lie inside the phrase."""
    return min(phrase.count(" "), 1 + len(phrase) // _WRAPPED)


def shape_of(line: str) -> str:
    """The line without its digits, so that repeats of a message are equal."""
    return " ".join(line[:REACH].translate(_NO_DIGITS).split())


def values_of(match: re.Match[str]) -> Values:
    return {name: value.replace("\n", " ") for name, value in match.groupdict().items() if value}


def _places(text: str, phrase: str, within: Span) -> Iterator[Span]:
    needle, (start, end) = phrase.lower(), within
    while (at := text.find(needle, start, end)) >= 0:
        start = at + len(needle)
        yield at, start


def _plain(lines: Iterable[str]) -> str:
    return _with_plain_quotes("\n".join(filter(None, _single_spaced(list(lines)))))


def _with_plain_quotes(text: str) -> str:
    for quote, straight in _QUOTES.items():
        text = text.replace(quote, straight)
    return text


def _single_spaced(lines: Sequence[str]) -> Iterator[str]:
    text = "\n".join(lines)
    for space in _SPACES:
        text = text.replace(space, " ")
    return map(str.strip, re.sub("   *", " ", text).split("\n"), repeat(_FRAME, len(lines)))
