"""Which imports land in the user's own files, and which in installed packages."""

import os
from collections.abc import Mapping

from envdoctor.host import Host
from envdoctor.installed.modules import COMPILED, entries_of, module_file, package_or_file
from envdoctor.model.record import record


@record
class Location:
    """Where the examined Python finds a top-level module, without the script's folder."""

    file: str = ""  # empty for a namespace package
    folders: tuple[str, ...] = ()  # of a package
    fixed: bool = False  # built in, or imported at start-up: no file can hide it
    own: bool = False  # it lies in the user's project, as an editable install may


class Project:
    """The search path of one script. `located` maps a name that is not there to None."""

    def __init__(self, host: Host, located: Mapping[str, Location | None]) -> None:
        self._host, self._located = host, located
        self.first: list[str] = []  # folders that come before the installed packages
        self.last: list[str] = []
        self.not_own: set[str] = set()  # the user means the installed module of these names
        self.asked: set[str] = set()
        self.outranked: dict[str, str] = {}  # plain folders that lose to an installed package

    def is_absent(self, name: str) -> bool:
        """Whether the module is known not to be there."""
        return not self.top(name) and self._located.get(name, True) is None

    def is_late_own(self, dotted: str) -> bool:
        """Whether a module that is not installed lies in a folder that is on the path by now."""
        return self._located.get(dotted.partition(".")[0]) is None and bool(self.top(dotted))

    def top(self, dotted: str) -> Location | None:
        """The user's own top-level module that an import of `dotted` reaches."""
        name, *below = dotted.split(".")
        self.asked.add(name)
        installed = self._located.get(name)
        if name in self.not_own or (installed and installed.fixed):
            return None
        found = self.within(self.first, name)
        if found and found.file:
            return found
        # A plain folder may hold only data or logs.
        inside = self.within(found.folders, below[0]) if found and below else None
        if installed and installed.file:
            if found and inside and inside.file:
                self.outranked[name] = found.folders[0]
            return installed if installed.own else None
        own = installed.folders if installed and installed.own else ()
        found = self.within([*self.first, *map(os.path.dirname, own), *self.last], name)
        if not found or found.file:
            return found
        if below and (inside := self.within(found.folders, below[0])):
            return found if inside.file or self._has_code(inside) else None
        return found if not below and not installed and self._has_code(found) else None

    def within(self, folders: list[str] | tuple[str, ...], name: str) -> Location | None:
        """As Python's path finder: the first package or module, else all plain folders."""
        plain = []
        for folder in folders:
            path = os.path.join(folder, name)
            if file := module_file(self._host, folder, name):
                return Location(file, (path,) if package_or_file(file) == path else (), own=True)
            if name in entries_of(self._host, folder) and self._host.is_dir(path):
                plain.append(path)
        return Location("", tuple(plain), own=True) if plain else None

    def modules_first(self) -> dict[str, Location]:
        """The user's top-level modules that would win over installed ones."""
        found = {}
        for folder in reversed(self.first):
            for entry in entries_of(self._host, folder):
                name = entry.removesuffix(".py")
                if name.isidentifier() and (own := self.within([folder], name)) and own.file:
                    found[name] = own
        return found

    def _has_code(self, plain: Location) -> bool:
        names = (name for folder in plain.folders for name in entries_of(self._host, folder))
        return any(name.endswith((".py", *COMPILED)) for name in names)
