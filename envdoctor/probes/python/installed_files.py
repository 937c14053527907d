"""Compares every installed package with its list of files, and with the examined Python."""

import os
import time
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from envdoctor import catalogue
from envdoctor.facts.python import Frameworks, Interpreter, Package, Packages, Unread
from envdoctor.facts.python_installs import (
    Damage,
    ExtensionLibraries,
    InstalledFiles,
    Leftover,
    Twins,
    reads_installs,
)
from envdoctor.facts.system import System
from envdoctor.loader.glibc import Linker
from envdoctor.plugin import Absent, Host, Target, Unknown, probe
from envdoctor.probes.python.leftovers import renamed_folders, without_metadata
from envdoctor.probes.python.metadata import headers, values

if TYPE_CHECKING:
    from envdoctor.installed.manifests import Manifest

_WAITS = 3  # of host.deadline: a network file system may be slow to list


@probe(waits=_WAITS)
def installed_files(
    host: Host, target: Target, interpreter: Interpreter, packages: Packages, system: System | None
) -> InstalledFiles | Absent:
    if not reads_installs(target):
        return Absent("the files of packages are not asked about")
    from envdoctor.installed.damage import DamageSearch
    from envdoctor.installed.editables import dead_editables
    from envdoctor.installed.foreign import Platform
    from envdoctor.installed.manifests import manifests_of

    manifests = manifests_of(host, interpreter, packages)
    twins = tuple(_twins(host, packages, manifests.wheels))
    sites = {host.realpath(e): e for e in reversed(interpreter.sys_path) if e.endswith("-packages")}
    bare = [each for site in sites.values() for each in without_metadata(host, site)]
    leftovers = [each for site in sites.values() for each in renamed_folders(host, site)]
    leftovers += [each for each in bare if isinstance(each, Leftover)]
    stale = {each.metadata for group in twins for each in group.packages}
    stale.update(*(each.paths for each in leftovers))
    single = [each for each in manifests.imported if each.package.metadata not in stale]
    search = DamageSearch(host, manifests, interpreter.prefix)
    glibc = system.libc_version if system and system.libc == "glibc" else None
    platform = Platform(host, interpreter, glibc)
    damaged, foreign, unread = [], [], list(manifests.unread)
    for each in _while_there_is_time(host, single, unread):
        # Each remedy that is tried runs the probes again.
        damaged.append(host.memo(("damage", each.package), partial(search.damage_of, each)))
        if not each.conda_spec:
            foreign.append(platform.mismatch(each, _tags(host, each.package)))
    # The list of packages leaves out some of those that have no metadata.
    listed = {path for each in damaged if each for path in (each.package.metadata, *each.missing)}
    damaged += [
        e
        for e in bare
        if isinstance(e, Damage) and listed.isdisjoint((e.package.metadata, *e.missing))
    ]
    return InstalledFiles(
        tuple(filter(None, damaged)),
        tuple(leftovers),
        tuple(dead_editables(host, manifests.wheels, sites.values(), target.cwd)),
        twins,
        tuple(filter(None, foreign)),
        tuple(dict.fromkeys([*unread, *search.unread])),
        tuple(manifests.unlisted),
        tuple(manifests.of_system),
    )


@probe(on=("linux",), waits=_WAITS)
def extension_libraries(
    host: Host,
    target: Target,
    interpreter: Interpreter,
    packages: Packages,
    files: InstalledFiles,
    frameworks: Frameworks | None,
    system: System | None,
) -> ExtensionLibraries | Unknown:
    if system and system.libc == "musl":
        return Unknown("musl's loader is not modelled")
    from envdoctor.installed.libraries import LibrarySearch
    from envdoctor.installed.manifests import manifests_of

    manifests = manifests_of(host, interpreter, packages).imported
    search = LibrarySearch(Linker(host, target.env, target.cwd), interpreter, manifests)
    # A framework has an image of its own, which follows its preloading.
    modelled = {
        each.name
        for each in (frameworks.frameworks if frameworks else ())
        if catalogue.entry(each.name).loading
    }
    foreign = {each.package.name for each in files.foreign if each.file}
    unread: list[Unread] = []
    found = [
        search.of_package(each)
        for each in _while_there_is_time(host, manifests, unread)
        if not (each.replaced_by or each.package.name in foreign)
        and modelled.isdisjoint(each.package.modules)
    ]
    unloadable = tuple(filter(None, [search.of_python(), *found]))
    return ExtensionLibraries(unloadable, (*unread, *search.unread))


def _while_there_is_time(
    host: Host, manifests: "list[Manifest]", unread: list[Unread]
) -> "Iterator[Manifest]":
    """Stops before the probe's deadline, which would lose all that it has found."""
    due = time.monotonic() + host.deadline * (_WAITS - 1)
    for count, each in enumerate(manifests):
        if time.monotonic() > due:
            left = f"{len(manifests) - count} packages were not examined"
            unread.append(Unread("", f"{left}, as time ran out; raise ENVDOCTOR_DEADLINE"))
            return
        yield each


def _tags(host: Host, package: Package) -> list[str]:
    return values(host.text(os.path.join(package.metadata, "WHEEL")), "Tag")


def _twins(host: Host, packages: Packages, wheels: "list[Manifest]") -> Iterator[Twins]:
    from envdoctor.installed.damage import misfits

    first = packages.by_name()
    groups: dict[str, dict[object, Package]] = {}
    for each in packages.packages:
        if each.location == first[each.name].location and not each.location.startswith("/usr/lib"):
            groups.setdefault(each.name, {})[each.build] = each
    for name, by_build in groups.items():
        copies = list(by_build.values())
        if len(copies) > 1 and len(copies := [e for e in copies if headers(host, e.metadata)]) > 1:
            listed = {e.package: misfits(host, e) for e in wheels if e.package.name == name}
            best = [each for each, count in listed.items() if count == min(listed.values())]
            is_clear = len(best) == 1 and (len(listed) == len(copies) or not listed[best[0]])
            yield Twins(tuple(copies), best[0] if is_clear else None)
