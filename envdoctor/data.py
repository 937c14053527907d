"""Reads what ships inside a package: TOML data, and the source of workers."""

import os
import sys
from functools import cache
from typing import Any

try:
    import tomli as tomllib  # the same parser, but compiled: a run is 3% shorter
except ImportError:
    if sys.version_info < (3, 11):
        raise
    import tomllib  # type: ignore[no-redef]

parse_toml = tomllib.loads
TomlError = tomllib.TOMLDecodeError


@cache
def read_toml(package: str, name: str, key: str = "", having: str = "") -> dict[str, Any]:
    """`read_toml(__package__, "matrix/driver.toml")`. The result is shared: do not change it.

    Parsing is slow. With `key`, a top-level array or table, the rest of the file may be left out;
    and so may its rows, one to a line, that lack the text `having`.
    """
    text = _text(package, name)
    for opening, closing in ((f"\n{key} = [\n", "\n]\n"), (f"\n[{key}]\n", "\n[")):
        if body := text.partition(opening)[2].partition(closing)[0]:
            rows = [line for line in body.split("\n") if having in line]
            return parse_toml("\n".join([opening, *rows, closing.strip("\n[")]))
    return parse_toml(text)


@cache
def _text(package: str, name: str) -> str:
    # The module's loader also reads from a zip, and costs no import as importlib.resources does.
    module: Any = sys.modules[package]
    raw: bytes = module.__spec__.loader.get_data(os.path.join(module.__path__[0], *name.split("/")))
    return raw.decode()


@cache
def read_source(module: str) -> str:
    """A module's source, without importing it."""
    from importlib.util import find_spec

    spec: Any = find_spec(module)
    source: str = spec.loader.get_source(module)
    return source
