"""Markers and version ranges, as lock files use them."""

from collections.abc import Collection, Mapping
from functools import lru_cache

from packaging.specifiers import SpecifierSet

from envdoctor.facts import python_markers
from envdoctor.facts.python_requirements import parse_version


class Markers(python_markers.Markers):
    """Keeps the markers that it could not evaluate, so that the comparison does not pass."""

    def __init__(self, values: Mapping[str, str]) -> None:
        super().__init__(values)
        self.undecided: set[str] = set()

    def hold(self, marker: str, extras: Collection[str] = (), groups: Collection[str] = ()) -> bool:
        if (verdict := self.verdict(marker, extras, groups)) is None:
            self.undecided.add(marker)
        return bool(verdict)

    def python_is(self, versions: str) -> bool:
        return allows(versions, self.values["python_full_version"])


def is_range(versions: str) -> bool:
    try:
        return bool(_alternatives(versions))
    except ValueError:
        return False


def allows(versions: str, version: str) -> bool:
    """A pre-release counts, as it does for an installed package in pip."""
    if not versions:
        return True
    parsed = parse_version(version)
    if not parsed:
        return versions.lstrip("=") == version
    try:
        return any(each.contains(parsed, prereleases=True) for each in _alternatives(versions))
    except ValueError:  # a number too long for Python, which `packaging` reads only now
        return False


def same_version(one: str, other: str) -> bool:
    return one == other or (parse_version(one) or one) == parse_version(other)


@lru_cache(maxsize=1 << 12)
def _alternatives(versions: str) -> tuple[SpecifierSet, ...]:
    return tuple(SpecifierSet(each) for each in versions.split("||"))
