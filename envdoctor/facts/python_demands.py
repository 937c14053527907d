"""What the installed packages require of each other, with markers and extras worked out."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from envdoctor.facts.python import Package, Packages, modules_of, normalised, project_of
from envdoctor.facts.python_requirements import (
    applies,
    parse_requirement,
    parse_version,
    required_name,
)

if TYPE_CHECKING:
    from packaging.requirements import Requirement

Lookup = Callable[[str], Package | None]


class Demand(NamedTuple):
    """One requirement that holds in this environment."""

    asker: Package
    name: str  # normalised
    requirement: "Requirement"
    found: Package | None  # the installed copy
    extra: str = ""  # the asker's extra that has it
    extra_for: str = ""  # the package that asks for that extra

    @property
    def versions(self) -> str:
        """Such as >=1.22,<2.1. Empty if any will do."""
        return range_text(map(str, self.requirement.specifier))

    @property
    def text(self) -> str:
        """The requirement without its marker, as an installer takes it."""
        extras = ",".join(sorted(self.requirement.extras))
        return f"{self.name}{extras and f'[{extras}]'}{self.versions}"

    @property
    def is_met(self) -> bool:
        """A pre-release counts, as it does for pip. A version that is not valid is no fault."""
        if not (self.found and self.requirement.specifier):
            return bool(self.found)
        version = parse_version(self.found.version)
        return not version or self.requirement.specifier.contains(version, prereleases=True)


class Undecided(NamedTuple):
    """A requirement that may be unmet: it is not valid, or its marker cannot be evaluated."""

    asker: Package
    line: str
    is_installed: bool  # the package that it names
    extra: str = ""


def range_text(clauses: Iterable[str]) -> str:
    """Clauses in a fixed order, with the lower bound first."""
    return ",".join(sorted(set(clauses), key=lambda each: ("=~><!".find(each[0]), each)))


def demands(
    packages: Packages, markers: Mapping[str, str], roots: Iterable[str] | None = None
) -> list[Demand]:
    """Those of every package, or of `roots` (such as "jax[cuda12]") and of all that they need."""
    by_name = packages.by_name()
    return list(follow(by_name.get, markers, by_name if roots is None else roots))


def follow(lookup: Lookup, markers: Mapping[str, str], roots: Iterable[str]) -> Iterator[Demand]:
    """The requirements of the roots, then theirs, and so on. Each package is looked up late."""
    return (e for e in with_undecided(lookup, markers, roots) if isinstance(e, Demand))


def with_undecided(
    lookup: Lookup, markers: Mapping[str, str], roots: Iterable[str]
) -> Iterator[Demand | Undecided]:
    waiting = []
    for root in roots:
        name, _, extras = root.rstrip("]").partition("[")
        waiting += [
            (name, normalised(e.strip()), "") for e in dict.fromkeys(["", *extras.split(",")])
        ]
    seen = {(name, extra) for name, extra, _ in waiting}
    for name, extra, extra_for in waiting:
        if not (asker := lookup(name)):
            continue
        for line in asker.requires if asker.requirements is None else asker.requirements:
            if extra not in (extras_of(line) or ("",)):
                continue
            requirement = parse_requirement(line)
            holds = applies(requirement, markers, extra) if requirement else None
            if holds is None and asker.requirements is not None:
                found = lookup(needed := required_name(line))
                if not (requirement and Demand(asker, needed, requirement, found).is_met):
                    yield Undecided(asker, line, bool(found), extra)
            if not (requirement and holds):
                continue
            needed = normalised(requirement.name)
            if needed != name:  # an extra may gather others of the same package
                yield Demand(asker, needed, requirement, lookup(needed), extra, extra_for)
            for each in ("", *sorted(map(normalised, requirement.extras))):
                if (needed, each) not in seen:
                    seen.add((needed, each))
                    by = extra_for if needed == name else name
                    waiting.append((needed, each, by if each else ""))


@lru_cache(maxsize=1 << 12)
def extras_of(line: str) -> tuple[str, ...]:
    """The extras that a requirement is for. Most are never asked for, and so need no parsing."""
    marker = line.partition(";")[2]
    if "extra" not in marker:
        return ()
    extras = re.findall(r"""\bextra\s*==\s*['"]([^'"]*)""", marker)
    # In `A or extra == "x"`, A alone may call for it.
    plain = " and " not in marker and marker.count(" or ") >= len(extras)
    return () if plain else tuple(map(normalised, extras))


def imported_packages(packages: Packages, modules: Iterable[str]) -> list[str]:
    """The distributions that these top-level imports are sure to run."""
    wanted = set(modules)
    providers: dict[str, list[str]] = {}
    for each in packages.by_name().values():
        # Some editable installs, and older snapshots, do not list their modules.
        for module in wanted.intersection(each.modules or modules_of(each.name)):
            providers.setdefault(module, []).append(each.name)
    found = []
    for module, names in sorted(providers.items()):
        # Of the many packages in a namespace such as google, an import runs only some.
        alone = len(set(map(project_of, names))) == 1
        found += [name for name in names if alone or module in modules_of(name)]
    return found
