"""Known messages, from the data files beside the built-in checks and from plug-ins."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from envdoctor.engine.causes import Cause, cause_tables, load_causes
from envdoctor.engine.pages import data_files, with_tuples
from envdoctor.engine.registry import BUILTIN_CHECKS, Registry
from envdoctor.logs.terms import spelled_out
from envdoctor.logs.xids import xid_signatures
from envdoctor.model.diagnosis import Skipped
from envdoctor.model.version import Version

STRENGTHS = ("proves", "suggests", "follows", "note", "harmless")
_FIRST_WITH_MINOR_COMPATIBILITY = 11
_CATCH_ALL = ".+"
_REGEXES = ("match", "pattern", "unless", "near", "unless_near", "anywhere", "unless_anywhere")


def _cuda_older(have: Version, want: Version) -> bool:
    return have.major < want.major or (have < want and want.major < _FIRST_WITH_MINOR_COMPATIBILITY)


COMPARISONS: Mapping[str, Callable[[Version, Version], bool]] = {
    "differ": lambda have, want: have != want,
    "older": lambda have, want: have < want,
    "newer": lambda have, want: have > want,
    "cuda-older": _cuda_older,
}


class Signature(NamedTuple):
    """One message in all its wordings. docs/explain.md describes the fields."""

    example: str
    near_miss: str
    source: str
    id: str = ""
    strength: str = ""
    says: tuple[str, ...] = ()
    pattern: str = ""
    unless: str = ""
    near: str = ""
    unless_near: str = ""
    anywhere: str = ""
    unless_anywhere: str = ""
    capture: str = ""
    compare: str = ""
    lookup: str = ""
    table: str = ""
    match: str = ""
    subject: tuple[str, ...] = ()
    summary: tuple[str, ...] = ()
    fix: tuple[str, ...] = ()
    explains: tuple[str, ...] = ()
    incidental: bool = False
    latest: str = ""
    from_plugin: bool = False  # set as it is loaded


class Signatures(NamedTuple):
    entries: list[Signature]
    causes: dict[str, Cause]
    broken: list[Skipped]

    def cause(self, id: str) -> Cause:
        return self.causes.get(id, Cause())


@cache
def regex(pattern: str) -> re.Pattern[str]:
    return re.compile(regex_source(pattern), re.IGNORECASE | re.MULTILINE)


def regex_source(pattern: str) -> str:
    """A space also matches a line break, as terminals and CMake wrap long messages."""
    return spelled_out(pattern).replace(" ", r"\s")


def load_signatures(registry: Registry) -> Signatures:
    """In the order in which a table's rows are tried: a plug-in's, ours, then the catch-alls."""
    entries: list[Signature] = []
    broken: list[Skipped] = []
    for package in reversed(registry.packages):
        theirs = package.__name__ != BUILTIN_CHECKS
        for found in data_files(package, "signatures", _parse, broken):
            try:
                # Compiling costs more than a whole run, and tests compile the built-in ones.
                _compile(found if theirs else [])
            except re.error as error:
                reason = f"the signature pattern {error.pattern!r} is bad: {error}"
                broken.append(Skipped(f"plugin.{package.__name__}", reason, crashed=True))
            else:
                entries += (each._replace(from_plugin=theirs) for each in found)
    entries += map(_signature, xid_signatures(BUILTIN_CHECKS))
    entries.sort(key=lambda entry: entry.match == _CATCH_ALL)
    ids = {*registry.ids(), *(entry.id for entry in entries if entry.id)}
    return Signatures(entries, load_causes(registry, ids), broken)


def _compile(entries: list[Signature]) -> None:
    for entry in entries:
        for field in (*_REGEXES, "capture"):
            regex(getattr(entry, field))


def _parse(data: dict[str, Any]) -> list[Signature]:
    cause_tables(data)  # raises if one is wrong
    return [_signature(row) for row in data.get("signature", ())]


def _signature(row: dict[str, Any]) -> Signature:
    entry = Signature(**with_tuples(Signature, row))
    if not (all(entry.says) and (entry.says or (entry.table and entry.match))):
        raise ValueError(f"{entry.example!r} needs `says`, or `table` and `match`")
    if not entry.lookup and entry.strength not in STRENGTHS:
        raise ValueError(f"the strength of {entry.example!r} is not one of {', '.join(STRENGTHS)}")
    if entry.strength not in ("", "harmless") and not (entry.id and entry.summary):
        raise ValueError(f"{entry.example!r} needs an id and a summary")
    if entry.compare and entry.compare not in COMPARISONS:
        raise ValueError(f"there is no comparison {entry.compare!r}")
    return entry
