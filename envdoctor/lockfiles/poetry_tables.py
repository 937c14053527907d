"""Dependencies as Poetry writes them, in pyproject.toml and in poetry.lock.

See https://python-poetry.org/docs/dependency-specification/. poetry-core is not used, as importing
it puts its own copy of `packaging` first on sys.path.
"""

import re
from collections.abc import Iterator
from typing import Any

from envdoctor.facts.python import normalised
from envdoctor.facts.python_markers import is_marker
from envdoctor.facts.python_requirements import parse_version
from envdoctor.lockfiles.document import Document, Table, shown
from envdoctor.lockfiles.markers import is_range
from envdoctor.lockfiles.model import NAME, Want
from envdoctor.lockfiles.sources import under, with_url


def pep440(constraint: str, python: bool = False) -> str:
    """Such as >=1.2,<2 for ^1.2. Raises ValueError. For `python`, a bare 3.9 is any 3.9."""
    alternatives = []
    for each in re.split(r"\|\|?", constraint):
        clauses = re.split(r"[\s,]+", re.sub(r"([<>=!~^])\s+", r"\1", each.strip(" ,")))
        alternatives.append(",".join(filter(None, (_clause(c, python) for c in clauses))))
    if not is_range(versions := "||".join(alternatives)):
        raise ValueError(constraint)
    return versions if all(alternatives) else ""


def _clause(text: str, python: bool) -> str:
    version = text.lstrip("<>=!~^")
    operator = text[: len(text) - len(version)]
    if re.fullmatch(r"[xX*]?(\.[xX*])*", version) and not operator:
        return ""
    stem = re.sub(r"(\.[xX*])+$", "", version)
    if operator in ("", "=", "==", "!="):
        series = stem != version or (python and stem.count(".") < 2)
        return f"{'!=' if operator == '!=' else '=='}{stem}{'.*' if series else ''}"
    if not (parsed := parse_version(stem)):
        raise ValueError(text)
    release = parsed.release
    if operator == "^":
        place = min(next((n for n, part in enumerate(release) if part), len(release) - 1), 2)
    elif operator == "~" or (operator == "~=" and len(release) == 1):
        place = min(len(release) - 1, 1)
    else:
        return operator + parsed.public
    return f">={parsed.public},<{'.'.join(map(str, [*release[:place], release[place] + 1]))}"


def versions_at(document: Document, key: str, value: Any, python: bool = False) -> str:
    try:
        return pep440(document.typed(value, str, key), python)
    except ValueError:
        problem = f"{shown(value)} is not a range of versions"
        raise document.error_at((key, str(value)), problem) from None


def dependencies(document: Document, table: Table) -> Iterator[tuple[Want, bool]]:
    """Each dependency in a table of them, and whether it is optional."""
    for name, value in table.items():
        for each in value if isinstance(value, list) else [value]:
            if name.lower() != "python":
                spec = each if isinstance(each, dict) else {"version": each}
                yield _want(document, name, spec), document.get(spec, "optional", bool, name)


def _want(document: Document, name: str, spec: Table) -> Want:
    def text(key: str) -> str:
        return document.get(spec, key, str, name)

    if not re.fullmatch(NAME, name):
        raise document.error_at((name,), f"{shown(name)} is not the name of a package")
    platform = text("platform") and f"sys_platform == {text('platform')!r}"
    marker = " and ".join(f"({each})" for each in (text("markers"), platform) if each)
    if not is_marker(marker):
        raise document.error_at((name, "markers"), f"{shown(marker)} is not a marker")
    want = Want(
        normalised(name),
        versions_at(document, name, spec.get("version", "*")),
        extras=tuple(map(normalised, document.items(spec, "extras", str, name))),
        marker=marker,
        python=versions_at(document, name, spec.get("python", "*"), python=True),
        editable=document.get(spec, "develop", bool, name),
    )
    if text("git"):
        revision = text("rev") or text("tag") or text("branch")
        return want._replace(url=git_url(text("git"), text("subdirectory")), revision=revision)
    if place := text("url") or (text("path") and under(document.folder, text("path"))):
        return with_url(want, place)
    return want


def git_url(address: str, subdirectory: str = "") -> str:
    """As pip takes it, also for git@host:owner/name."""
    if "://" not in address:
        address = f"ssh://{address.replace(':', '/', 1)}"
    inner = f"#subdirectory={subdirectory}" if subdirectory else ""
    return f"git+{address.removeprefix('git+')}{inner}"
