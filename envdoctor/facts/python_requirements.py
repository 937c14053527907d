"""Requirements and versions of Python packages, as `packaging` reads them.

It is imported on first use, as many runs meet no requirement.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from envdoctor.facts.python import normalised
from envdoctor.model.version import Version

if TYPE_CHECKING:
    from packaging.requirements import Requirement
    from packaging.version import Version as PackageVersion


@lru_cache(maxsize=1 << 12)
def parse_requirement(text: str) -> "Requirement | None":
    """None for a line that cannot be read. Old wheels have >=3.6.* for >=3.6."""
    from packaging.requirements import InvalidRequirement, Requirement

    if ".*" in text:
        text = re.sub(r"([<>]=?\s*[\d.]+?)\.\*", r"\1", text)
    try:
        return Requirement(text)
    except (InvalidRequirement, RecursionError):
        return None


def required_name(requirement: str) -> str:
    """The normalised name in a requirement, without parsing the rest."""
    return normalised(re.split(r"[^\w.-]", requirement, maxsplit=1)[0])


def without_url(requirement: str) -> str:
    """The same requirement, with a placeholder for its URL."""
    if "@" not in requirement and "://" not in requirement:
        return requirement
    return re.sub(r"@\s*\S+|\S+://\S*", "@ hidden://url", requirement)


@lru_cache(maxsize=1 << 12)
def parse_version(text: str) -> "PackageVersion | None":
    from packaging.version import Version as PackageVersion

    try:
        return PackageVersion(text)
    except ValueError:
        return None


def applies(requirement: "Requirement", markers: Mapping[str, str], extra: str = "") -> bool | None:
    """Whether an install with this extra needs it. None if its marker cannot be evaluated."""
    if requirement.marker is None:
        return True
    if not markers:
        return None
    if markers.get("platform_release") or "platform_" not in str(requirement.marker):
        with suppress(ValueError, LookupError):
            return requirement.marker.evaluate({**markers, "extra": extra})
    from envdoctor.facts.python_markers import Markers

    return Markers(markers).verdict(str(requirement.marker), (extra,))


def lower_bound(requirement: "Requirement") -> Version | None:
    """The release that a requirement pins or starts from."""
    starts = (each for each in requirement.specifier if each.operator in ("==", ">=", "~=", ">"))
    return max(filter(None, (Version.find(each.version) for each in starts)), default=None)
