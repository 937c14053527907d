"""Finds the facts, probes, checks and areas of the built-in packages and of plug-ins."""

import os
import sys
import typing
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from envdoctor.data import names_in
from envdoctor.model.diagnosis import Skipped
from envdoctor.model.errors import InputError, suggestion
from envdoctor.model.fact import Absent, Fact, Unknown
from envdoctor.model.target import Target
from envdoctor.plugin import Role

ENTRY_POINT = "envdoctor.plugins"
BUILTIN_CHECKS = "envdoctor_checks"
OTHER_DATA = ("catalogue", "matrix")  # its folders whose TOML files are not pages
_NOT_VALUES = (Absent, Unknown, type(None))


class Need(NamedTuple):
    """One parameter: the type that it asks for, and which of Absent, Unknown and None it takes."""

    kind: type
    accepts: tuple[type, ...]

    @classmethod
    def of(cls, annotation: Any) -> "Need":
        members = typing.get_args(annotation) or (annotation,)
        kinds = [member for member in members if member not in _NOT_VALUES]
        if len(kinds) != 1 or not isinstance(kinds[0], type):
            raise TypeError(f"{annotation} does not name exactly one class")
        return cls(kinds[0], tuple(member for member in members if member in _NOT_VALUES))


class Part(NamedTuple):
    """A probe, check, derivation or area."""

    function: Callable[..., Any]
    role: Role
    needs: dict[str, Need]

    @property
    def label(self) -> str:
        return f"{self.function.__module__}.{self.function.__name__}"


class Registry:
    def __init__(self, platform: str = sys.platform) -> None:
        self.platform = platform
        self.packages: list[ModuleType] = []
        self.facts: dict[str, type[Fact]] = {}
        self.probes: dict[type, Part] = {}
        self.derivations: dict[type, Part] = {}
        self.checks: list[Part] = []
        self.areas: list[Part] = []
        self.broken: list[Skipped] = []  # what could not be loaded
        self._added: set[str] = set()

    def add(self, package: ModuleType, name: str = "") -> None:
        """Register a package's modules, at any depth. One that fails does not stop the others."""
        self.packages.append(package)
        pending = [package.__name__]
        while pending:
            current = pending.pop()
            # Other platforms do not need these, and importing them takes time.
            if current == "envdoctor.probes.windows" and self.platform != "win32":
                continue
            try:
                module = import_module(current)
                inner = [each for each in _names_inside(module) if not each.startswith("_")]
                pending += [f"{current}.{each}" for each in reversed(inner)]
                self._add_module(module)
            except (Exception, SystemExit) as error:
                self.note_broken(name or package.__name__, f"{current} did not load", error)

    def add_rules(self, package: ModuleType, modules: Iterable[str]) -> None:
        """Register these modules of the built-in checks, and the derivations that they use."""
        self.packages.append(package)
        try:
            for name in modules:
                self._add_module(import_module(name))
            parts, seen = [*self.checks, *self.areas], set()
            for kind in (need.kind for part in parts for need in part.needs.values()):
                if kind.__module__.startswith(package.__name__):
                    self._add_module(sys.modules[kind.__module__])
                if kind in self.derivations and kind not in seen:
                    seen.add(kind)
                    parts.append(self.derivations[kind])
        except Exception as error:
            self.note_broken(package.__name__, "the checks did not load", error)

    def note_broken(self, name: str, what: str, error: BaseException) -> None:
        self.broken.append(Skipped(f"plugin.{name}", f"{what}: {describe(error)}", crashed=True))

    def facts_for(self, parts: Iterable[Part]) -> list[type[Fact]]:
        """The facts that these parts need, directly or not, each after those that it needs."""
        seen: set[type] = set()
        ordered: list[type[Fact]] = []

        def visit(part: Part) -> None:
            for kind, _ in part.needs.values():
                if kind not in seen:
                    seen.add(kind)
                    if maker := self.probes.get(kind) or self.derivations.get(kind):
                        visit(maker)
                    if issubclass(kind, Fact):
                        ordered.append(kind)

        for part in parts:
            visit(part)
        return ordered

    def ids(self) -> list[str]:
        return sorted({check.role.name for check in self.checks})

    def validate_ids(self, ids: Iterable[str]) -> None:
        for id in ids:
            if id not in self.ids() and not _has_page(id):
                hint = suggestion(id, self.ids()) or " `envdoctor check --list` shows them all."
                raise InputError(f"There is no check {id!r}.{hint}")

    def _add_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name in self._added:
            return
        self._added.add(name)
        for value in list(vars(module).values()):
            if type(value) is FunctionType:
                if value.__module__ == name and (role := getattr(value, "envdoctor_role", None)):
                    self._add_function(value, role)
            elif isinstance(value, type) and value.__module__ == name and issubclass(value, Fact):
                self._add_fact(value)

    def _add_fact(self, kind: type[Fact]) -> None:
        if self.facts.setdefault(kind.fact_key, kind) is not kind:
            raise ValueError(f"the fact key {kind.fact_key} is taken")

    def _add_function(self, function: FunctionType, role: Role) -> None:
        hints = dict(function.__annotations__)
        if str in map(type, hints.values()):
            hints = typing.get_type_hints(function)
        result = hints.pop("return", None)
        part = Part(function, role, {name: Need.of(hint) for name, hint in hints.items()})
        if role.kind == "check":
            self.checks.append(part)
        elif role.kind == "area":
            self.areas.append(part)
        elif role.kind == "derived":
            self.derivations[Need.of(result).kind] = part
        else:
            kind = Need.of(result).kind
            if not issubclass(kind, Fact):
                raise TypeError(f"the probe {function.__name__} does not return a Fact")
            self._add_fact(kind)
            if self.platform in role.platforms or not (role.platforms or kind in self.probes):
                self.probes[kind] = part


def _names_inside(module: ModuleType) -> list[str]:
    folders = getattr(module, "__path__", [])
    if module.__name__.startswith("envdoctor."):  # these folders are listed already
        names = (name.removesuffix(".py") for folder in folders for name in names_in(folder))
        return list(filter(str.isidentifier, names))
    import pkgutil

    return [each.name for each in pkgutil.iter_modules(folders)]


def _has_page(id: str) -> bool:
    """Some ids have no check, and come only from the output of a tool."""
    home, (family, _, name) = builtin_checks().__path__[0], id.partition(".")
    is_family = (
        family.isalpha() and family in names_in(home) and family not in (*OTHER_DATA, "messages")
    )
    return (
        is_family and "_" not in name and f"{name.replace('-', '_')}.toml" in names_in(home, family)
    )


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".rstrip(": ")


def rule_modules(target: Target) -> tuple[str, ...]:
    """The built-in modules that may have a check, an area or a derivation for this target."""
    table = import_module(f"{builtin_checks().__name__}._loading").ONLY_FOR
    return _modules_for(tuple((names, bool(needs(target))) for needs, names in table))


@cache  # `diff` asks for each of a thousand snapshots
def _modules_for(table: tuple[tuple[str, bool], ...]) -> tuple[str, ...]:
    rows = [(each.partition("*"), needed) for names, needed in table for each in names.split()]
    found = []
    for name, is_rule in _builtin_modules():
        named = (
            needed
            for (start, star, end), needed in rows
            if (name.startswith(start) and name.endswith(end) if star else name == start)
        )
        if next(named, is_rule):
            found.append(f"{BUILTIN_CHECKS}.{name}")
    return tuple(found)


@cache
def _builtin_modules() -> list[tuple[str, bool]]:
    """Each name, and whether it is a rule: named after a page beside it, or in job/."""
    home, found = builtin_checks().__path__[0], []
    for family in (each for each in names_in(home) if each.isalpha() and each not in OTHER_DATA):
        names = [each for each in names_in(home, family) if not each.startswith("_")]
        ids = tuple(each.removesuffix(".toml") + "_" for each in names if each.endswith(".toml"))
        for stem in (each.removesuffix(".py") for each in names if each.endswith(".py")):
            found.append((f"{family}.{stem}", family == "job" or f"{stem}_".startswith(ids)))
    return found


def load(
    *extra: str,
    platform: str = sys.platform,
    plugins: bool = True,
    rules: Iterable[str] | None = None,
) -> Registry:
    """The built-ins, which load by name so that stale metadata cannot hide them, then plug-ins.

    With `rules`, from `rule_modules`, only what one run needs is imported.
    """
    registry = Registry(platform)
    facts = ("envdoctor.facts",) if rules is None else ()  # for reading snapshots
    for name in (*facts, "envdoctor.probes", *extra):
        registry.add(import_module(name))
    if rules is None:
        registry.add(builtin_checks())
    else:
        registry.add_rules(builtin_checks(), rules)
    for entry in _entry_points() if plugins else ():
        try:
            package = import_module(entry.module)
        except (Exception, SystemExit) as error:
            registry.note_broken(entry.name, f"{entry.module} did not load", error)
        else:
            registry.add(package, entry.name)
    return registry


def builtin_checks() -> ModuleType:
    """A checkout uses its own rules, installed or not, and never another project's `checks`."""
    name, home = BUILTIN_CHECKS, os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    init = os.path.join(home, "checks", "__init__.py")
    installed = os.path.isdir(os.path.join(home, name))
    if name not in sys.modules and os.path.isfile(init) and not installed:
        spec = spec_from_file_location(name, init)
        assert spec and spec.loader
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return import_module(name)


def _entry_points() -> Iterator[Any]:
    # importlib.metadata takes 3% of a run, so it is imported only if there is a plug-in.
    seen = set()
    for folder in filter(_names_a_plugin, _metadata_folders()):
        from importlib.metadata import Distribution

        for entry in Distribution.at(folder).entry_points:
            if entry.group == ENTRY_POINT and entry.value not in seen:
                seen.add(entry.value)
                yield entry


def _metadata_folders() -> Iterator[str]:
    # The working folder may be an untrusted source tree, so only absolute entries count.
    for entry in filter(os.path.isabs, sys.path):
        with suppress(OSError):
            for name in sorted(os.listdir(entry)):
                if name.endswith((".dist-info", ".egg-info")):
                    yield f"{entry}{os.sep}{name}"


def _names_a_plugin(folder: str) -> bool:
    with suppress(OSError), open(os.path.join(folder, "entry_points.txt"), "rb", 0) as file:
        return ENTRY_POINT.encode() in file.read()
    return False
