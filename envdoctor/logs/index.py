"""Rules out the lines in which a phrase or regex cannot be, from the words that each line has.

A set of lines is an int, whose bit N is 1 for line N. So `&` and `|` combine thousands at once.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain

from envdoctor.logs.needs import GAP, Need, alternatives_of
from envdoctor.logs.words import LETTERS, Words, lower_bytes, parts_of, without_marks

# Up to 1/_DENSE of the lines, plus _FEW, are handled one by one. More are quicker taken together.
_DENSE, _FEW = 20, 100
_ONE = ord("1")


class Index:
    def __init__(self, text: str) -> None:
        """`text` is in lower case, with single spaces and no blank lines."""
        data = text.encode(errors="replace")
        numbers: dict[bytes, list[int]] = defaultdict(list)
        for number, line in enumerate(data.translate(LETTERS).split(b"\n")):
            for word in line.split():
                numbers[word].append(number)
        data = without_marks(data)
        self._numbers, self.words = numbers, Words(numbers, data)
        self._one_line = data.replace(b"\n", b" ")
        self._starts = [0, *accumulate(len(line) + 1 for line in data.split(b"\n"))]
        self._count = len(self._starts) - 1
        self._all = (1 << self._count) - 1
        self._with_part: dict[bytes, int] = {}
        self._near_part: dict[tuple[bytes, int], int] = {}
        self._with_phrase: dict[str, int] = {}

    def with_phrase(self, phrase: str) -> int:
        """The lines that it may lie in. Any of its spaces may be a line break."""
        if phrase not in self._with_phrase:
            needle = without_marks(lower_bytes(phrase)).strip()
            lines = self._near_words(phrase, phrase.strip().count(" "), self._all)
            if lines and needle and not (needle.isalpha() and parts_of(phrase)):
                lines = self._holding(needle, lines)
            self._with_phrase[phrase] = lines
        return self._with_phrase[phrase]

    def with_match(self, pattern: str) -> int:
        """The lines that a match may lie in."""
        found = 0
        for needs, breaks in alternatives_of(pattern):
            found |= self._meeting(needs, breaks, self._all)
        return found

    def _near_words(self, phrase: str, reach: int, among: int) -> int:
        """The lines that have each word of the phrase within `reach` lines."""
        for part in parts_of(phrase):
            among = among and among & self._near(part, reach)
        return among

    def near_match(self, pattern: str, reach: int, among: int) -> int:
        """The lines that have all that a match needs within `reach` lines."""
        return self._meeting([tuple(e.needs for e in alternatives_of(pattern))], reach, among)

    def finds(self, pattern: str) -> bool:
        """Whether a regex matches the text without quotes and emphasis, with spaces for breaks."""
        search, starts = re.compile(pattern.encode()).search, self._starts
        spans = runs(self.with_match(pattern))
        return any(search(self._one_line, starts[first], starts[after]) for first, after in spans)

    def size_of(self, lines: int) -> int:
        """In bytes."""
        return sum(self._starts[after] - self._starts[first] for first, after in runs(lines))

    def of(self, numbers: Iterable[int]) -> int:
        digits = bytearray(b"0") * self._count
        for number in numbers:
            digits[number] = _ONE
        digits.reverse()
        return int(digits, 2)

    def widened(self, lines: int, reach: int) -> int:
        if reach >= self._count:
            return lines and self._all
        done = 0
        while done < reach:
            step = min(done + 1, reach - done)
            lines |= lines << step | lines >> step
            done += step
        return lines & self._all

    def _meeting(self, needs: Sequence[Need], reach: int, among: int) -> int:
        for need in needs:
            if not among:
                break
            if isinstance(need, str):
                among = self._near_literal(need, reach, among)
            else:
                among, before = 0, among
                for choice in need:
                    among |= self._meeting(choice, reach, before)
        return among

    def _near_literal(self, literal: str, reach: int, among: int) -> int:
        among = self._near_words(literal, reach, among) if self.words.may_hold(literal) else 0
        for piece in literal.split(GAP):
            if among and len(piece.strip()) > 1 and not piece.strip().isalpha():
                among &= self.widened(self.with_phrase(piece), reach)
        return among

    def _near(self, part: bytes, reach: int) -> int:
        if part not in self._with_part:
            numbers = map(self._numbers.__getitem__, self.words.having(part))
            self._with_part[part] = self.of(chain.from_iterable(numbers))
        if (part, reach) not in self._near_part:
            self._near_part[part, reach] = self.widened(self._with_part[part], reach)
        return self._near_part[part, reach]

    def _holding(self, needle: bytes, among: int) -> int:
        find, starts, many = self._one_line.find, self._starts, self._count // _DENSE + _FEW
        found: list[int] = []
        for first, after in [(0, self._count)] if among.bit_count() > many else runs(among):
            at = starts[first]
            while (at := find(needle, at, starts[after])) >= 0:
                first = bisect_right(starts, at) - 1
                found += range(first, bisect_right(starts, at + len(needle) - 1, first))
                at = max(at + 1, starts[first + 1] - len(needle))
                if len(found) > many:
                    return among
        return self.of(found) if found else 0


def runs(lines: int) -> Iterator[tuple[int, int]]:
    """The first line of each run, and the line after its last."""
    return map(re.Match.span, re.finditer("11*", f"{lines:b}"[::-1]))
