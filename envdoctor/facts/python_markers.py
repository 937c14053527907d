"""Environment markers. A comparison that has no meaning is neither true nor false."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from packaging.markers import Marker
from packaging.version import InvalidVersion

from envdoctor.facts.python import normalised

_SIDE = r"""(?:'[^']*'|"[^"]*"|\b[a-z][a-z_.]{0,40})"""
_COMPARISON = re.compile(rf"({_SIDE}\s*(?:[=!<>~]{{1,3}}|\bnot\s+in\b|\bin\b)\s*{_SIDE})")
_NAME = r"""['"]([^'"]*)['"]"""
_CHOICE = re.compile(
    rf"extra\s*([=!]=)\s*{_NAME}|{_NAME}\s*([=!]=|in|not\s+in)\s*(extras?|dependency_groups)"
)
_MAX_DEPTH = 100
_OF_THE_KERNEL = ("platform_release", "platform_version")


class Markers:
    """Evaluates markers for one interpreter."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = dict(values)
        self._known: dict[str, bool] = {"": True}

    def verdict(
        self, marker: str, extras: Collection[str] = (), groups: Collection[str] = ()
    ) -> bool | None:
        """None if it depends on a comparison that cannot be evaluated."""
        if not _has_choices(marker) and (whole := self._evaluated(marker)) is not None:
            return whole
        # `packaging` takes one extra at a time, is slow on uv's markers of many kilobytes, and
        # gives up on the whole marker for one comparison.
        try:
            logic, comparisons = _split(marker)
            results = [self._compared(each, extras, groups) for each in comparisons]
            # Markers have no `not`, so these two cases bound all others.
            if _result(logic.format(*(int(each is True) for each in results))):
                return True
            at_best = _result(logic.format(*(int(each is not False) for each in results)))
        except ValueError:
            return None
        return None if at_best else False

    def _compared(self, text: str, extras: Collection[str], groups: Collection[str]) -> bool | None:
        if choice := _choice(text):
            name, is_group, wanted = choice
            return (name in (groups if is_group else extras)) == wanted
        return self._evaluated(text, alone=True)

    def _evaluated(self, marker: str, alone: bool = False) -> bool | None:
        """`alone`: the marker is a single comparison."""
        if marker not in self._known:
            # For a value that was not recorded, `packaging` would take this machine's.
            if any(name in marker and not self.values.get(name) for name in _OF_THE_KERNEL):
                return None
            try:
                self._known[marker] = _parsed(marker).evaluate(self.values)
            except (ValueError, LookupError) as error:
                # Linux's 6.8.0-45-generic is no version. From 26, `packaging` says false too.
                if not (alone and "platform_release" in marker and type(error) is InvalidVersion):
                    return None
                self._known[marker] = False
        return self._known[marker]


@lru_cache(maxsize=1 << 12)
def is_marker(text: str) -> bool:
    try:
        if not _has_choices(text):
            return not text or bool(_parsed(text))
        logic, comparisons = _split(text)
        _result(logic.format(*[0] * len(comparisons)))
        return all(_choice(each) or _parsed(each) for each in comparisons)
    except (ValueError, RecursionError):
        return False


def _has_choices(marker: str) -> bool:
    return "extra" in marker or "dependency_groups" in marker


@lru_cache(maxsize=1 << 12)
def _split(marker: str) -> tuple[str, tuple[str, ...]]:
    """Its logic, such as ({0}&{1})|{0}, and its different comparisons. Raises ValueError."""
    parts = _COMPARISON.split(marker)
    numbers = {text: number for number, text in enumerate(dict.fromkeys(parts[1::2]))}
    if re.sub(r"and|or|[\s()]", "", "".join(parts[::2])):
        raise ValueError(marker)
    parts[1::2] = [f"{{{numbers[each]}}}" for each in parts[1::2]]
    return "".join("".join(parts).split()).replace("and", "&").replace("or", "|"), tuple(numbers)


@lru_cache(maxsize=1 << 12)
def _choice(comparison: str) -> tuple[str, bool, bool] | None:
    """The name that it tests, whether that is a group's, and whether it must be chosen."""
    if not (match := _CHOICE.fullmatch(comparison)):
        return None
    wanted = (match[1] or match[4]) in ("==", "in")
    return normalised(match[2] or match[3] or ""), match[5] == "dependency_groups", wanted


@lru_cache(maxsize=1 << 12)
def _result(logic: str) -> bool:
    """The value of a formula such as (1&0)|1. Raises ValueError."""

    def value(match: re.Match[str]) -> str:
        return str(int(any("0" not in each for each in match[1].split("|"))))

    logic = f"({logic})"
    for _ in range(_MAX_DEPTH):
        logic = re.sub(r"\(([01](?:[&|][01])*)\)", value, logic)
        if logic in ("0", "1"):
            return logic == "1"
    raise ValueError(logic)


@lru_cache(maxsize=1 << 12)
def _parsed(marker: str) -> Marker:
    return Marker(marker)
