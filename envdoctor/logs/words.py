"""Rules out the phrases and regexes that a text cannot hold, from the words that it has.

The answer "no" is always right, so it changes how long a search takes and never what it finds.
Spaces, quotes and emphasis are not compared, as cleaning a log changes those.
"""

import re
import string
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from envdoctor.logs.needs import Need, alternatives_of
from envdoctor.logs.text import holds

LETTERS = bytes(e if chr(e) in string.ascii_lowercase + "\n" else 32 for e in range(256))
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_TELLING = 3  # bytes of a part of a word, with the spaces that mark its ends
_LONG = 9  # letters; few words have so many
_SAMPLE = 1 << 15  # characters
_SHORT = 50_000  # bytes of distinct lines, in which a search for symbols costs little


class Letters:
    """Searches the text for each answer, which is the quickest way for a few."""

    def __init__(self, data: bytes, shapes: bytes | None = None) -> None:
        """`data` is the text in lower case, and `shapes` its `distinct_lines` if they are known."""
        self._data, self._shapes = without_marks(data), shapes and without_marks(shapes)
        self._phrases: dict[str, bool] = {}
        self._symbols: dict[bytes, bool] = {}

    @cached_property
    def text(self) -> str:
        """In lower case, without quotes and emphasis."""
        return self._data.decode()

    def may_hold(self, phrase: str) -> bool:
        if phrase not in self._phrases:
            self._phrases[phrase] = self._may_hold(phrase)
        return self._phrases[phrase]

    def may_match(self, pattern: str) -> bool:
        """`pattern` is written as in a signature."""
        return any(all(map(self._meets, each.needs)) for each in alternatives_of(pattern))

    def _may_hold(self, phrase: str) -> bool:
        return all(map(self._has_symbols, _runs_of(phrase)))

    def _has_symbols(self, run: bytes) -> bool:
        if run not in self._symbols:
            if self._shapes:
                possible = holds(self._shapes, run.translate(_ZEROS))
                self._symbols[run] = possible and run in self._data
            else:
                self._symbols[run] = holds(self._data, run)
        return self._symbols[run]

    def _meets(self, need: Need) -> bool:
        if isinstance(need, str):
            return self.may_hold(need)
        return any(all(map(self._meets, choice)) for choice in need)


class Words(Letters):
    """Knows the distinct words, which is the quickest way for thousands of answers."""

    def __init__(self, words: Iterable[bytes], data: bytes, shapes: bytes | None = None) -> None:
        super().__init__(data, shapes)
        self._words = set(words)
        self._forward = sorted(self._words)
        self._joined = b" ".join(self._forward)
        self._backward = sorted(self._joined[::-1].split())
        self._long = b" ".join([word for word in self._forward if len(word) >= _LONG])
        self._having: dict[bytes, list[bytes]] = {}

    @classmethod
    def of(cls, text: str) -> "Words":
        data = lower_bytes(text)
        shapes = distinct_lines(data)
        return cls(shapes.translate(LETTERS).split(), data, shapes)

    def may_hold_some(self, phrases: Iterable[str]) -> list[str]:
        has = self._words.issuperset
        return [each for each in phrases if has(_inner_words(each)) and self.may_hold(each)]

    def having(self, part: bytes) -> list[bytes]:
        """The words that have one of `parts_of`."""
        if part not in self._having:
            self._having[part] = list(self._search(part))
        return self._having[part]

    def _search(self, part: bytes) -> Iterable[bytes]:
        letters = part.strip()
        if len(part) == len(letters) + 2:
            return self._words & {letters}
        if part.startswith(b" "):
            return _starting(letters, self._forward)
        if part.endswith(b" "):
            return [each[::-1] for each in _starting(letters[::-1], self._backward)]
        return _holding(part, self._long if len(part) >= _LONG else self._joined)

    def _may_hold(self, phrase: str) -> bool:
        parts = parts_of(phrase)
        if not all(map(self.having, parts)):
            return False
        costly = self._shapes is None or len(self._shapes) > _SHORT
        return bool(parts and costly) or super()._may_hold(phrase)


def lower_bytes(text: str) -> bytes:
    return text.lower().encode(errors="replace")


def without_marks(data: bytes) -> bytes:
    """Without Markdown's emphasis, and the quotes that cleaning makes of it."""
    return data.replace(b"*", b"").replace(b"`", b"").replace(b"'", b"")


def distinct_lines(data: bytes) -> bytes:
    """With zeros for digits. Many logs repeat a few lines with other numbers."""
    return b"\n".join(set(data.translate(_ZEROS).replace(b"\r", b"\n").split(b"\n")))


def is_repetitive(text: str) -> bool:
    sample = lower_bytes(text[len(text) // 2 :][:_SAMPLE])
    return len(distinct_lines(sample)) < len(sample) // 3


@cache
def parts_of(phrase: str) -> list[bytes]:
    """Its words, with a space at each end that is sure: the first and last may be cut."""
    spaced = re.sub(rb"\s+", b"  ", lower_bytes(phrase).translate(LETTERS))
    parts = (each for each in re.findall(rb" ?[a-z]+ ?", spaced) if len(each) >= _TELLING)
    return sorted(parts, key=lambda each: (each.count(b" "), len(each)), reverse=True)


@cache
def _runs_of(phrase: str) -> list[bytes]:
    return sorted(re.findall(rb"""[^\s'"`*]+""", lower_bytes(phrase)), key=len, reverse=True)


@cache
def _inner_words(phrase: str) -> list[bytes]:
    return list(filter(None, re.split(b"[ \n]", lower_bytes(phrase).translate(LETTERS))[1:-1]))


def _starting(start: bytes, ordered: list[bytes]) -> list[bytes]:
    return ordered[bisect_left(ordered, start) : bisect_left(ordered, start + b"~")]


def _holding(part: bytes, words: bytes) -> Iterator[bytes]:
    end = 0
    while (at := words.find(part, end)) >= 0:
        end = words.find(b" ", at) + 1 or len(words) + 1
        yield words[words.rfind(b" ", 0, at) + 1 : end - 1]
