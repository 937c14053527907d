"""What is known of each framework and package, from checks/catalogue/NAME.toml."""

import os
from collections.abc import Container
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from envdoctor.catalogue.parse import parse_entry, parse_table
from envdoctor.catalogue.schema import Entry, Trait
from envdoctor.data import names_in, parse_toml
from envdoctor.model.errors import InputError

if TYPE_CHECKING:
    from envdoctor.catalogue.release_schema import Releases

_HOME = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
# These files have a table for each of many packages, which starts from these keys.
_SHORT_ENTRIES = {"_others": {}, "_breaks": {"numerical": False, "watched": False}}
_RELEASES = "\n[releases]"  # a file's last table, which is long, and which most runs do not need


@lru_cache(maxsize=1 << 12)
def entry(name: str) -> Entry:
    """By import name. A package that is not in the catalogue gets an entry of defaults."""
    return _by_name().get(name) or Entry(name, name, numerical=False, watched=False)


def project_entry(project: str) -> Entry:
    """As `entry`, by the name of the distribution without its flavour."""
    return _by_project().get(project) or entry(project)


@cache
def entries() -> tuple[Entry, ...]:
    """All of them, in the order in which they are shown."""
    found = (each for stem in _stems() for each in _read(stem))
    return tuple(sorted(found, key=lambda each: (each.rank, each.name)))


def frameworks() -> list[Entry]:
    return [each for each in entries() if each.build]


def with_trait(trait: Trait) -> list[Entry]:
    return [each for each in entries() if trait in each.traits]


def frameworks_among(modules: Container[str]) -> list[str]:
    """The names of those that are frameworks. It reads only their own files."""
    return [stem for stem in _stems() if stem in modules and _read(stem)[0].build]


@cache
def releases(name: str) -> "Releases":
    """What can be installed of a framework, by its import name. Empty for any other name."""
    from envdoctor.catalogue.release_schema import Releases

    if name not in _stems():
        return Releases()
    try:
        data = parse_toml(_text(name))
        table, sources = data.get("releases", {}), data.get("sources", {})
        return parse_table(Releases, table, f"{name}.releases", sources)
    except ValueError as error:
        raise InputError(f"{_path(name)}: {error}") from None


@cache
def _by_name() -> dict[str, Entry]:
    return {each.name: each for each in entries()}


@cache
def _by_project() -> dict[str, Entry]:
    return {each.project: each for each in reversed(entries())}


@cache
def _folder() -> str:
    """A checkout has checks/, which a wheel and the zip file have as envdoctor_checks/."""
    installed, checkout = (os.path.join(_HOME, each) for each in ("envdoctor_checks", "checks"))
    in_checkout = os.path.isdir(checkout) and not os.path.isdir(installed)
    return os.path.join(checkout if in_checkout else installed, "catalogue")


@cache
def _stems() -> list[str]:
    names = names_in(_folder())
    stems = (name.removesuffix(".toml") for name in names if name.endswith(".toml"))
    return sorted(filter(str.isidentifier, stems))


def _path(stem: str) -> str:
    return os.path.join(_folder(), f"{stem}.toml")


def _text(stem: str) -> str:
    loader: Any = __spec__.loader  # it also reads from a zip file
    raw: bytes = loader.get_data(_path(stem))
    return raw.decode()


@cache
def _read(stem: str) -> list[Entry]:
    try:
        data = parse_toml(_text(stem).partition(_RELEASES)[0].rstrip())
        if stem not in _SHORT_ENTRIES:
            return [parse_entry(stem, data)]
        shared = {**_SHORT_ENTRIES[stem], "sources": data.pop("sources")}
        return [parse_entry(name, {**shared, **table}) for name, table in data.items()]
    except ValueError as error:
        raise InputError(f"{_path(stem)}: {error}") from None
