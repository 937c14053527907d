"""Reads .dist-info and .egg-info. importlib.metadata costs too much, to import and to run."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor.facts.python import Package
from envdoctor.facts.python_requirements import without_url
from envdoctor.plugin import Host, Unknown, known

_USUAL_HEAD = 16 << 10
_LONGEST_HEAD = 16 << 20  # some headers hold the whole text of many licences
_LONGEST_RECORD = 256 << 20


class Recorded(NamedTuple):
    digest: str  # sha256=...
    size: int | None


def headers(host: Host, metadata: str) -> str | Unknown:
    """The header lines of a package's metadata; empty if there are none."""
    if metadata.endswith(".dist-info"):
        path = os.path.join(metadata, "METADATA")
    else:  # an .egg-info may be a single file
        path = os.path.join(metadata, "PKG-INFO") if host.is_dir(metadata) else metadata
    for count in (_USUAL_HEAD, _LONGEST_HEAD):
        raw = host.read_head(path, count)
        if not isinstance(raw, bytes):
            return raw if isinstance(raw, Unknown) else ""
        head, blank_line, _ = raw.replace(b"\r\n", b"\n").partition(b"\n\n")
        if blank_line or len(raw) < count:
            return head.removeprefix(BOM_UTF8).decode(errors="replace")
    return Unknown(f"the header of {path} is longer than {_LONGEST_HEAD >> 20} MiB")


def values(head: str, field: str) -> list[str]:
    """As in a mail header, a name may be in any case, and an indented line continues a value."""
    found = re.findall(rf"\n(?i:{field}):(.*(?:\n[ \t].*)*)", f"\n{head}")
    return [" ".join(value.split()) for value in found]


def requirements(host: Host, metadata: str, head: str) -> list[str]:
    """Its Requires-Dist lines. A URL is replaced, as it may hold a password."""
    lines = values(head, "Requires-Dist")
    if not lines and not metadata.endswith(".dist-info"):
        lines = list(_egg_requirements(host.text(os.path.join(metadata, "requires.txt"))))
    return [without_url(line) for line in lines if line]


def _egg_requirements(text: str) -> Iterator[str]:
    """requires.txt has a section [extra:marker] for each condition."""
    condition = ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            parts = (marker and f"({marker})", extra and f'extra == "{extra}"')
            condition = " and ".join(filter(None, parts))
        elif not line.startswith("#"):
            yield f"{line} ; {condition}" if condition else line


def top_level_modules(host: Host, package: Package) -> tuple[str, ...]:
    """The names that it can be imported by, from top_level.txt or else from RECORD."""
    names = host.text(os.path.join(package.metadata, "top_level.txt")).split()
    if not names:
        record = known(
            host.read_text(os.path.join(package.metadata, "RECORD"), _LONGEST_RECORD), ""
        )
        # One match takes all the following rows of its folder, of which torch has 15,000.
        code = r'\n"?(\w+)(?:/[^,\n]*|\.[\w-]+)?\.(?:py|so|pyd)"?,.*(?:\n\1/.*)*'
        names = re.findall(code, f"\n{record}")
    firsts = (name.partition("/")[0] for name in dict.fromkeys(names))
    return tuple(sorted({name for name in firsts if name.isidentifier() and name[:2] != "__"}))


def recorded_code(
    host: Host, package: Package, python: bool = True
) -> dict[str, Recorded] | Unknown:
    """The compiled files in a package's RECORD, and its Python modules, by relative path."""
    read = host.read_text(os.path.join(package.metadata, "RECORD"), _LONGEST_RECORD)
    if isinstance(read, Unknown):
        return read
    text = known(read, "")
    endings = r"pyd|dll|dylib|so[.\d]*" + ("|py" if python else "")
    found = {}
    # Searching for the ending is far quicker than parsing each of a framework's 15,000 rows.
    for match in re.finditer(rf'(\.(?:{endings}))"?,([^,\n]*),(\d{{0,18}})', text):
        stem = text[text.rfind("\n", 0, match.start()) + 1 : match.start()].lstrip('"')
        found[stem + match[1]] = Recorded(match[2], int(match[3]) if match[3] else None)
    return found


def assigned(text: str, name: str) -> str:
    """The string that Python source gives a name, as a variable or as a key; empty if none."""
    if not name or name not in text:
        return ""
    # With a NUL in the name's place, one compiled pattern serves every name.
    ways = r"""^\0(?::[^=\n]*)? *=|\(['"]\0['"],|['"]\0['"]:"""
    match = re.search(rf"""(?m)(?:{ways}) *['"]([^'"\n]*)['"]""", text.replace(name, "\0"))
    return match[1].replace("\0", name) if match else ""
