"""Adds to the list of packages what each requires, and the modules that it installs."""

from collections.abc import Iterable
from dataclasses import replace

from envdoctor import catalogue
from envdoctor.facts.python import (
    Interpreter,
    Package,
    Packages,
    Unread,
    is_numerical,
    modules_of,
    normalised,
    project_of,
)
from envdoctor.facts.python_demands import (
    Demand,
    Undecided,
    extras_of,
    follow,
    imported_packages,
    with_undecided,
)
from envdoctor.facts.python_ranges import contains
from envdoctor.installed.modules import first_module_file
from envdoctor.plugin import Host, Target, Unknown, for_imports, whole_machine
from envdoctor.probes.python.metadata import headers, requirements, top_level_modules, values


def asks_about_packages(target: Target) -> bool:
    return whole_machine(target) or bool(target.scripts or target.modules or target.locks)


def only_the_job(target: Target) -> bool:
    """The pre-flight runs on every start of a job, often from a slow disk."""
    return target.purpose == "train" and not target.live


def with_requirements(
    host: Host, target: Target, interpreter: Interpreter, listed: Packages
) -> Packages:
    """Before training, only the job's packages are read, unless a fix must respect the others."""
    if not asks_about_packages(target):
        return listed
    reader = _Reader(host, listed)
    if only_the_job(target):
        roots = reader.providers_of(_job_modules(target))
        found = list(follow(reader.get, interpreter.markers, roots))
        healthy = all(each.is_met for each in found) and not listed.absent_imports
        if healthy and not any(map(_may_break, reader.packages())):
            return reader.result(interpreter, roots, every_extra=False)
    every_extra = bool(target.locks) or for_imports(target)  # an import may need an optional one
    return reader.result(interpreter, listed.by_name(), every_extra)


def _may_break(package: Package) -> bool:
    rows = catalogue.project_entry(project_of(package.name)).breaks
    return any(contains(row.versions, package.version) for row in rows)


def _job_modules(target: Target) -> Iterable[str]:
    if target.imports is None and not target.modules:
        return [each.name for each in catalogue.frameworks()]
    return [name.partition(".")[0] for name in (*(target.imports or ()), *target.modules)]


class _Reader:
    """Reads the metadata of a package when it is first asked for."""

    def __init__(self, host: Host, listed: Packages) -> None:
        self._host, self._listed = host, listed
        self._by_name = listed.by_name()
        self._read: dict[str, Package] = {}
        self._unread: list[Unread] = []
        self._empty: list[Package] = []  # folders that an uninstall left

    def get(self, name: str) -> Package | None:
        if name not in self._read and name in self._by_name:
            if package := self._with_metadata(self._by_name[name]):
                self._read[name] = package
            else:
                self._empty.append(self._by_name.pop(name))
                others = (
                    e for e in self._listed.packages if e.name == name and e not in self._empty
                )
                if other := next(others, None):
                    self._by_name[name] = other
                    return self.get(name)
        return self._read.get(name)

    def packages(self) -> tuple[Package, ...]:
        return tuple(self._read.values())

    def providers_of(self, modules: Iterable[str]) -> list[str]:
        """A package is nearly always named like its module, which spares reading the others."""
        wanted = set(modules)
        likely = [name for name in self._by_name if wanted.intersection(modules_of(name))]
        likely += map(normalised, wanted)
        read = list(filter(None, map(self.get, dict.fromkeys(likely))))
        left = wanted.difference(*(each.modules for each in read))
        places = {each.location for each in self._listed.packages}
        left = {name for name in left if first_module_file(self._host, places, name)}
        # The rest mostly have the module in their name, as PyYAML and Pillow do.
        words = list(map(normalised, left))
        for name in sorted(self._by_name, key=lambda name: not any(w in name for w in words)):
            if left and (
                own := left.intersection(top_level_modules(self._host, self._by_name[name]))
            ):
                self.get(name)
                left -= own
        return imported_packages(Packages(self.packages()), wanted)

    def result(self, interpreter: Interpreter, roots: Iterable[str], every_extra: bool) -> Packages:
        found = list(with_undecided(self.get, interpreter.markers, roots))
        if not every_extra:
            self._drop_unused_extras(found)
        packages = tuple(
            self._read.get(each.name, each) if each is self._by_name.get(each.name) else each
            for each in self._listed.packages
            if each not in self._empty
        )
        absent = {each.name for each in found if isinstance(each, Demand) and not each.found}
        folders, suffixes = interpreter.sys_path, interpreter.extension_suffixes
        modules = {
            name: first_module_file(self._host, folders, _likely_module(name), suffixes)
            for name in sorted(absent)
        }
        return replace(
            self._listed,
            packages=packages,
            unread=tuple(dict.fromkeys([*self._listed.unread, *self._unread])),
            unlisted={name: path for name, path in modules.items() if path},
        )

    def _drop_unused_extras(self, found: list[Demand | Undecided]) -> None:
        """They are most of the lines, and would swell a snapshot."""
        used = {each.asker.name for each in found if each.extra}
        for name, package in self._read.items():
            if package.requirements and name not in used:
                kept = tuple(line for line in package.requirements if not extras_of(line))
                self._read[name] = replace(package, requirements=kept)

    def _with_metadata(self, package: Package) -> Package | None:
        head = headers(self._host, package.metadata)
        if isinstance(head, Unknown):
            self._unread.append(Unread(package.name, head.reason))
            return package
        if not head:
            return None if self._host.listdir(package.metadata) == [] else package
        return replace(
            package,
            version=(values(head, "Version") or [package.version])[0],
            requirements=tuple(requirements(self._host, package.metadata, head)),
            requires_python="".join(values(head, "Requires-Python")[:1]),
            modules=top_level_modules(self._host, package),
        )


def _likely_module(name: str) -> str:
    """Outside numerical packages, a word such as -contrib marks another project, not a build."""
    return modules_of(name)[0] if is_numerical(name) else name.replace("-", "_")
