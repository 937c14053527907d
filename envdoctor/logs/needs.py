"""What every match of a signature's regex must contain, and how many lines it can span."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

from envdoctor.logs.signatures import regex_source

if sys.version_info >= (3, 11):
    from re import _parser as sre_parse  # type: ignore[attr-defined]
else:
    import sre_parse

_NO_LETTERS = (sre_parse.CATEGORY_SPACE, sre_parse.CATEGORY_DIGIT, sre_parse.CATEGORY_NOT_WORD)
_NEWLINES = (sre_parse.CATEGORY_SPACE, sre_parse.CATEGORY_NOT_DIGIT, sre_parse.CATEGORY_NOT_WORD)
_REPEATS = (sre_parse.MAX_REPEAT, sre_parse.MIN_REPEAT)
_SPACE = [(sre_parse.IN, [(sre_parse.CATEGORY, sre_parse.CATEGORY_SPACE)])]
_NEWLINE = ord("\n")
_ENDLESS = sys.maxsize
GAP = "\t"  # in a literal: no letter is here. A cleaned log has no tabs

# A literal, or a choice of which one must hold. Each of the choices is a list of needs.
Need = str | tuple[tuple["Need", ...], ...]
_Item = tuple[Any, Any]  # of a parsed regex


class Alternative(NamedTuple):
    needs: tuple[Need, ...]
    breaks: int  # the most line breaks that a match, or what it looks ahead at, can hold


@cache
def alternatives_of(pattern: str) -> list[Alternative]:
    """Every match fits one of them. `pattern` is written as in a signature."""
    parsed = sre_parse.parse(regex_source(pattern))
    endless = _ENDLESS if parsed.state.flags & sre_parse.SRE_FLAG_DOTALL else 0
    return [Alternative(tuple(_needs(e)), endless + _breaks(e)) for e in _choices(parsed.data)]


def _choices(items: Sequence[_Item]) -> Iterator[Sequence[_Item]]:
    if len(items) == 1 and items[0][0] is sre_parse.BRANCH:
        for choice in items[0][1][1]:
            yield from _choices(choice.data)
    else:
        yield items


def _needs(items: Iterable[_Item]) -> Iterator[Need]:
    """Parts that are not understood need nothing."""
    runs = [list(run) for _, run in groupby(items, lambda item: bool(_character(*item)))]
    for before, run, after in zip([[], *runs], runs, [*runs[1:], []], strict=False):
        if literal := "".join(_character(*item) for item in run):
            yield literal
            continue
        for index, (kind, value) in enumerate(run):
            # The text beside a choice belongs to it: "\b(?:dnf|yum) " needs a whole word.
            left, right = before * (index == 0), after * (index == len(run) - 1)
            if kind is sre_parse.BRANCH:
                yield tuple(tuple(_needs([*left, *choice.data, *right])) for choice in value[1])
            elif kind is sre_parse.SUBPATTERN:
                yield from _needs([*left, *value[-1].data, *right])
            elif kind in (*_REPEATS, sre_parse.ASSERT) and value[0] > 0:  # a lookahead has 1
                yield from _needs(value[-1].data)


def _character(kind: Any, value: Any) -> str:
    """A literal character, GAP for anything else that ends a word, or nothing."""
    if kind is sre_parse.LITERAL:
        return " " if value == _NEWLINE else chr(value)
    if kind is sre_parse.IN:
        return " " if [(kind, value)] == _SPACE else GAP * all(map(_is_no_letter, value))
    if kind in _REPEATS:
        inner = [_character(*item) for item in value[-1].data]
        return inner[0] if value[0] > 0 and inner in ([" "], [GAP]) else ""
    return GAP * (kind is sre_parse.AT and value is not sre_parse.AT_NON_BOUNDARY)


def _is_no_letter(item: _Item) -> bool:
    kind, value = item
    return not chr(value).isalpha() if kind is sre_parse.LITERAL else value in _NO_LETTERS


def _breaks(items: Iterable[_Item]) -> int:
    return sum(_breaks_in(*item) for item in items)


def _breaks_in(kind: Any, value: Any) -> int:
    """Parts that are not understood may hold any number."""
    if kind in (sre_parse.LITERAL, sre_parse.NOT_LITERAL):
        return int((value == _NEWLINE) == (kind is sre_parse.LITERAL))
    if kind is sre_parse.IN:
        return int(any(map(_has_newline, value)) != (value[0][0] is sre_parse.NEGATE))
    if kind is sre_parse.ANY or (kind is sre_parse.AT and value is not sre_parse.AT_END_STRING):
        return 0
    if kind is sre_parse.BRANCH:
        return max(_breaks(choice.data) for choice in value[1])
    if kind in _REPEATS:
        # A cleaned log has no blank lines.
        return 1 if value[-1].data == _SPACE else int(value[1]) * _breaks(value[-1].data)
    plain_group = kind is sre_parse.SUBPATTERN and not value[1] & sre_parse.SRE_FLAG_DOTALL
    if plain_group or kind in (sre_parse.ASSERT, sre_parse.ASSERT_NOT):
        return _breaks(value[-1].data)
    return _ENDLESS


def _has_newline(item: _Item) -> bool:
    kind, value = item
    if kind is sre_parse.RANGE:
        return bool(value[0] <= _NEWLINE <= value[1])
    return bool(value == _NEWLINE if kind is sre_parse.LITERAL else value in _NEWLINES)
