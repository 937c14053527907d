"""Finds editable installs whose source is gone: by .pth file, import hook or egg-link."""

import ast
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from envdoctor.data import TomlError, parse_toml
from envdoctor.facts.python import Package, normalised
from envdoctor.facts.python_installs import DeadEditable
from envdoctor.host import Host
from envdoctor.installed.manifests import Manifest
from envdoctor.installed.sources import parsed
from envdoctor.model.fact import Absent
from envdoctor.model.paths import is_within

_MAX_FOLDERS = 300  # searched for a project that was moved


def dead_editables(
    host: Host, manifests: Iterable[Manifest], sites: Iterable[str], cwd: str | None
) -> Iterator[DeadEditable]:
    links = [(each.package, list(_links(host, each))) for each in manifests if each.package.source]
    for site in sites:
        links += (_egg_link(host, file) for file in host.glob(site, "*.egg-link"))
    for package, targets in links:
        gone = [(link, path) for link, path in targets if _is_gone(host, path)]
        # Of several paths, some may never have been there.
        if gone and (len(gone) == len(targets) or _is_gone(host, package.source)):
            yield DeadEditable(package, *gone[0], _project_folder(host, package, cwd))


def _is_gone(host: Host, path: str) -> bool:
    """setuptools names a module without its .py."""
    return all(isinstance(host.stat(each), Absent) for each in (path, f"{path}.py"))


def _links(host: Host, manifest: Manifest) -> Iterator[tuple[str, str]]:
    """Each file that leads to the source, with the path that it names."""
    found = False
    for name in (name for name in manifest.sizes if "/" not in name):
        file, paths = manifest.path(name), []
        if name.endswith(".pth"):
            lines = map(str.rstrip, host.text(file).splitlines())
            paths = [line for line in lines if line and not line.startswith(("#", "import"))]
        elif name.endswith(".py"):
            paths = _paths_in_hook(host.text(file), manifest.package.source)
        found = found or bool(paths)
        yield from ((file, manifest.path(path)) for path in paths)
    if not found:
        yield os.path.join(manifest.package.metadata, "direct_url.json"), manifest.package.source


def _paths_in_hook(text: str, source: str) -> list[str]:
    """Each build back end writes a hook of its own, with the paths as string literals."""
    nodes = ast.walk(tree) if (tree := parsed(text)) else ()
    strings = (node.value for node in nodes if isinstance(node, ast.Constant))
    return [each for each in strings if isinstance(each, str) and is_within(each, source)]


def _egg_link(host: Host, file: str) -> tuple[Package, list[tuple[str, str]]]:
    """Its lines are the folder of the .egg-info, and the way from there to setup.py."""
    site, name = os.path.split(file)
    first, way, *_ = *map(str.strip, host.text(file).splitlines()), "", ""
    folder = os.path.normpath(os.path.join(site, first))
    source = os.path.normpath(os.path.join(folder, way))
    package = Package(normalised(name.removesuffix(".egg-link")), "", site, file, source=source)
    return package, [(file, folder)]


def _project_folder(host: Host, package: Package, cwd: str | None) -> str:
    places = islice(_likely_folders(host, package.source, cwd), _MAX_FOLDERS)
    return next((each for each in places if package.name in project_names(host, each)), "")


def _likely_folders(host: Host, old: str, cwd: str | None) -> Iterator[str]:
    """Its old place; the working folder; a new name beside the old; a move one folder down."""
    parent, name = os.path.split(old)
    yield old
    if cwd:
        yield from (cwd, os.path.dirname(cwd), os.path.join(cwd, name))
    beside = [os.path.join(parent, each) for each in host.names(parent) if each[0] != "."]
    yield from (os.path.join(each, name) for each in beside)
    yield from beside


def project_names(host: Host, folder: str) -> set[str]:
    """The distribution names that a folder's build files state."""
    names = []
    try:
        tables = parse_toml(host.text(os.path.join(folder, "pyproject.toml")))
        names += [tables.get("project", {}).get("name")]
        names += [tables.get("tool", {}).get("poetry", {}).get("name")]
    except (TomlError, AttributeError):
        pass  # pip cannot install from it either
    for file in ("setup.py", "setup.cfg"):
        names += re.findall(r"""\bname *= *["']?([\w.-]+)""", host.text(os.path.join(folder, file)))
    return {normalised(name) for name in names if isinstance(name, str)}
