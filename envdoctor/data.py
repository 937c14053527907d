"""Reads what ships inside a package: TOML data, and the source of workers."""

import os
import sys
from functools import cache
from typing import Any

from envdoctor.importer import listing

try:
    import tomli as tomllib  # the same parser, but compiled: a run is 3% shorter
except ImportError:
    if sys.version_info < (3, 11):
        raise
    import tomllib  # type: ignore[no-redef]


class TomlError(ValueError):
    pass


def parse_toml(text: str) -> dict[str, Any]:
    """Raises TomlError, also where the parser meets Python's limits on nesting or on digits."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise TomlError(str(error)) from None


@cache
def read_toml(package: str, name: str) -> dict[str, Any]:
    """`read_toml(__package__, "matrix/driver.toml")`. The result is shared: do not change it."""
    # The module's loader also reads from a zip, and costs no import as importlib.resources does.
    module: Any = sys.modules[package]
    raw: bytes = module.__spec__.loader.get_data(os.path.join(module.__path__[0], *name.split("/")))
    return parse_toml(raw.decode())


@cache
def names_in(*parts: str) -> list[str]:
    """The entries of one of our own folders, which may lie in a zip file."""
    folder, archive = os.path.join(*parts), getattr(__spec__.loader, "archive", None)
    if not archive:
        return sorted(listing(folder) or os.listdir(folder))
    start = os.path.relpath(folder, archive).replace(os.sep, "/") + "/"
    inside = (name.removeprefix(start) for name in _members(archive) if name.startswith(start))
    return sorted({name.partition("/")[0] for name in inside if name})


@cache
def _members(archive: str) -> list[str]:
    from zipfile import ZipFile

    with ZipFile(archive) as file:
        return file.namelist()


@cache
def read_source(module: str) -> str:
    """A module's source, without importing it."""
    from importlib.util import find_spec

    spec: Any = find_spec(module)
    source: str = spec.loader.get_source(module)
    return source
