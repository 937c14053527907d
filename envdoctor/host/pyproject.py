"""Finds and parses the pyproject.toml that has a [tool.envdoctor] table."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from envdoctor.data import TomlError, parse_toml
from envdoctor.host.machine import Host
from envdoctor.model.errors import InputError
from envdoctor.model.fact import Unknown, known

MAX_PYPROJECT = 1 << 20


class Pyproject(NamedTuple):
    path: str
    table: Mapping[str, Any]  # [tool.envdoctor]
    project: Any  # [project], as it is written


def nearest_pyproject(host: Host, folder: str | None) -> Pyproject | None:
    """The nearest one at or above a folder. Raises InputError."""
    start = folder
    while folder:
        # One further up may belong to another user, so it is no error if we cannot read it.
        if found := pyproject_in(host, folder, must_read=folder == start):
            return found
        folder = None if folder == os.path.dirname(folder) else os.path.dirname(folder)
    return None


def pyproject_in(host: Host, folder: str, must_read: bool = False) -> Pyproject | None:
    path = os.path.join(folder, "pyproject.toml")
    raw = host.read_head(path, MAX_PYPROJECT + 1)
    if isinstance(raw, Unknown) and must_read and host.is_file(path):
        raise InputError(f"{raw.reason[0].upper()}{raw.reason[1:]}.")
    try:
        return _parsed(path, known(raw, b""))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parsed(path: str, raw: bytes) -> Pyproject | None:
    if not raw:
        return None
    import webencodings

    text = webencodings.decode(raw, "utf-8")[0]
    # A file without our table is not parsed, so another tool's mistake does not stop us.
    if not re.search(r"(?i)tool\W{1,20}envdoctor|envdoctor[\"' ]{0,20}(\.|=(?!=))", text):
        return None
    if len(raw) > MAX_PYPROJECT:
        raise InputError("it is larger than 1 MiB.")
    try:
        document = parse_toml(text)
    except TomlError as error:
        raise InputError(f"not valid TOML: {error}") from None
    table: Any = document
    for name in ("tool", "envdoctor"):
        table = {key.lower(): value for key, value in table.items()}.get(name)
        if table is None:
            return None
        if not isinstance(table, dict):
            raise InputError("tool.envdoctor must be a table.")
    return Pyproject(path, table, document.get("project"))
