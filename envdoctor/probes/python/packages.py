"""The installed packages, and which copy of each numerical module an import would get."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from envdoctor import catalogue
from envdoctor.facts.python import (
    Interpreter,
    Module,
    Modules,
    Package,
    Packages,
    Unread,
    is_numerical,
    normalised,
    project_of,
    watched_modules,
)
from envdoctor.facts.python_requirements import required_name
from envdoctor.installed.modules import folder_listing, module_file, package_or_file
from envdoctor.plugin import Host, Target, Unknown, known, probe
from envdoctor.probes.python.metadata import assigned, headers, requirements, values
from envdoctor.probes.python.requirements import only_the_job, with_requirements

_VERSION_FILES = ("version.py", "_version.py", "version/__init__.py", "__init__.py")
_VERSION_NAMES = ("__version__", "full_version", "version", "_release_version", "_version")


class _Listed(NamedTuple):
    package: Package
    failure: str = ""  # why its metadata could not be read


@probe
def packages(host: Host, target: Target, interpreter: Interpreter) -> Packages:
    listed = _listed(host, interpreter)
    if only_the_job(target) and listed.complete:
        listed = replace(listed, absent_imports=_absent(host, interpreter, target.imports or ()))
    return with_requirements(host, target, interpreter, listed)


def _absent(host: Host, interpreter: Interpreter, names: Iterable[str]) -> tuple[str, ...]:
    left = set(names)
    for entry in interpreter.sys_path if left else ():
        there = known(folder_listing(host, entry), None)
        if not there and host.is_file(entry):  # a zip file, which may hold anything
            return ()
        left -= {name.partition(".")[0] for name in there or ()}
    return tuple(sorted(left))


def _listed(host: Host, interpreter: Interpreter) -> Packages:
    found: list[Package] = []
    unread: list[Unread] = []
    for entry in _distinct_entries(host, interpreter):
        if isinstance(listing := folder_listing(host, entry), Unknown):
            unread.append(Unread("", listing.reason))
        for each in host.memo(("python packages", entry), partial(_packages_in, host, entry)):
            found.append(each.package)
            if each.failure:
                unread.append(Unread(each.package.name, each.failure))
    return Packages(tuple(found), all(each.package for each in unread), tuple(unread))


@probe
def modules(host: Host, interpreter: Interpreter, installed: Packages) -> Modules:
    numerical = [each for each in installed.packages if is_numerical(each.name)]
    entries = _distinct_entries(host, interpreter)
    found = [
        _with_version(host, module, numerical)
        for entry in entries
        for module in _modules_in(host, entry, interpreter, watched_modules())
    ]
    found += _editable_modules(host, numerical, found)
    unread = tuple(each for entry in entries for each in _unreadable_modules(host, entry))
    return Modules(tuple(found), unread=unread)


def _unreadable_modules(host: Host, entry: str) -> Iterator[Unread]:
    for name in filter(watched_modules().get, known(folder_listing(host, entry), None) or ()):
        if isinstance(status := host.stat(os.path.join(entry, name, "__init__.py")), Unknown):
            yield Unread(watched_modules()[name], status.reason)


def _distinct_entries(host: Host, interpreter: Interpreter) -> list[str]:
    """sys.path without second names for a folder, such as a venv's lib64."""
    by_folder: dict[str, str] = {}
    for entry in interpreter.sys_path:
        by_folder.setdefault(host.realpath(entry), entry)
    return list(by_folder.values())


def _packages_in(host: Host, entry: str) -> list[_Listed]:
    names = known(folder_listing(host, entry), None) or []
    # pip renames what it is about to remove to "~umpy", and leaves that if it is interrupted.
    stems = {
        name: name.rpartition(".")[0]
        for name in names
        if name.endswith((".dist-info", ".egg-info")) and name[0].isalnum()
    }
    if entry.endswith(".egg"):
        stems["EGG-INFO"] = os.path.basename(entry).removesuffix(".egg")
    found = (_package(host, entry, name, stem) for name, stem in stems.items())
    return [package for package in found if package]


def _package(host: Host, entry: str, folder: str, stem: str) -> _Listed | None:
    """Only numerical packages have their metadata read; the folder's name gives the rest."""
    name, version, *_ = *re.split(r"-(?=\d)|-py(?=\d)", stem), ""
    package = Package(normalised(name), version, entry, os.path.join(entry, folder))
    if version and not is_numerical(package.name):
        return _Listed(_with_origin(host, package))
    head = headers(host, package.metadata)
    if isinstance(head, Unknown):
        return _Listed(package, head.reason if is_numerical(package.name) else "")
    if not head:  # an empty folder that an uninstall left; or a zipped egg, which is as named
        return _Listed(package) if version and host.is_file(entry) else None
    needs = requirements(host, package.metadata, head) if is_numerical(package.name) else []
    package = replace(
        _with_origin(host, package),
        version=(values(head, "Version") or [version])[0],
        requires=tuple(
            each for each in needs if is_numerical(required_name(each)) and "@" not in each
        ),
    )
    return _Listed(package)


def _with_origin(host: Host, package: Package) -> Package:
    installer = host.text(os.path.join(package.metadata, "INSTALLER"))[:20]
    # In a conda package, direct_url.json names the folder where the package was built.
    url = "" if installer == "conda" else host.text(f"{package.metadata}/direct_url.json")
    return replace(package, installer=installer, source=_editable_source(url), from_url=bool(url))


def _editable_source(text: str) -> str:
    if '"editable"' not in text:
        return ""
    from urllib.parse import unquote, urlsplit

    try:
        origin = json.loads(text)
        path = unquote(urlsplit(origin["url"]).path) if origin["dir_info"]["editable"] else ""
    except (ValueError, LookupError, TypeError):
        return ""
    return path and os.path.normpath(path.lstrip("/") if os.name == "nt" else path)


def _modules_in(
    host: Host, entry: str, interpreter: Interpreter, wanted: Iterable[str]
) -> Iterator[Module]:
    for name in wanted:
        if file := module_file(host, entry, name, interpreter.extension_suffixes):
            yield Module(name, package_or_file(file), entry)


def _editable_modules(
    host: Host, numerical: list[Package], on_path: list[Module]
) -> Iterator[Module]:
    """Editable installs that are on no sys.path entry."""
    taken = {host.realpath(module.path) for module in on_path}
    by_project = {project: name for name, project in watched_modules().items()}
    for package in numerical:
        if package.source and (name := by_project.get(project_of(package.name))):
            folders = (os.path.join(package.source, sub, name) for sub in ("", "src", "python"))
            folder = next((f for f in folders if host.is_file(os.path.join(f, "__init__.py"))), "")
            if folder and host.realpath(folder) not in taken:
                yield _with_version(host, Module(name, folder, package.location), numerical)


def _with_version(host: Host, module: Module, numerical: list[Package]) -> Module:
    owners = [
        each
        for each in numerical
        if project_of(each.name) == watched_modules()[module.name]
        and (each.location == module.entry or _is_source_of(each, module))
    ]
    if len(owners) == 1 and "tag-in-files" not in catalogue.entry(module.name).traits:
        version = owners[0].version
    else:  # metadata is missing, is that of several installs, or may lack the build tag
        version = _stated_version(host, module.path)
        owners.sort(key=lambda each: each.version.partition("+")[0] != version.partition("+")[0])
    return replace(
        module,
        version=version or (owners[0].version if owners else ""),
        package=owners[0].name if owners else "",
    )


def _is_source_of(package: Package, module: Module) -> bool:
    return bool(package.source) and module.path.startswith(os.path.join(package.source, ""))


def _stated_version(host: Host, folder: str) -> str:
    for file in _VERSION_FILES:
        text = host.text(os.path.join(folder, file))
        for name in _VERSION_NAMES if text else ():
            if (version := assigned(text, name))[:1].isdigit():
                return version
    return ""
