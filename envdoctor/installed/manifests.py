"""The list of files of each installed package, from its RECORD or from conda-meta."""

import csv
import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from envdoctor.facts.python import Interpreter, Package, Packages, Unread, normalised
from envdoctor.host import Host
from envdoctor.model.fact import Absent, Unknown, known
from envdoctor.model.paths import is_within

_LONGEST_LIST = 256 << 20
_BINARY = re.compile(r"\.(?:so(?:\.\d+)*|pyd|dll|dylib)$")
_IN_SITE = re.compile(r"(?i)lib/(?:python[\d.]+t?/)?site-packages/")


class Manifest:
    """`sizes` has each file by its path under `root`, without bytecode. A size may be None."""

    def __init__(
        self, package: Package, root: str, sizes: dict[str, int | None], conda_spec: str = ""
    ) -> None:
        self.package, self.root, self.sizes, self.conda_spec = package, root, sizes, conda_spec
        self.replaced_by: Package | None = None

    def path(self, relative: str) -> str:
        return os.path.normpath(os.path.join(self.root, relative))

    def in_site(self, relative: str) -> str | None:
        """The file's path under site-packages, or None if it lies outside."""
        if not self.conda_spec:
            return None if relative.startswith(("..", "/")) else relative
        match = _IN_SITE.match(relative)
        return relative[match.end() :] if match else None

    @cached_property
    def binaries(self) -> list[str]:
        likely = (
            name for name in self.sizes if ".so" in name or name.endswith(("pyd", "dll", "dylib"))
        )
        return list(filter(is_binary, likely))


class Manifests:
    """`imported` leaves out the copies that an earlier folder of sys.path hides."""

    def __init__(self, host: Host, interpreter: Interpreter, packages: Packages) -> None:
        self._host = host
        self.unread: list[Unread] = []
        conda = list(self._of_conda(interpreter.prefix)) if interpreter.kind == "conda" else []
        by_conda = _conda_packages(host, conda, packages)
        first = packages.by_name()
        own = [
            each
            for each in packages.packages
            if each.location == first[each.name].location and each.metadata not in by_conda
        ]
        # Their installer may drop or change files, and its own list is not read.
        self.of_system = [each.name for each in own if _is_from_system(each)]
        self.unlisted: list[str] = []  # the others that have no list of files
        self.wheels = list(filter(None, (self._of_wheel(e) for e in own if not _is_from_system(e))))
        self.imported = [*self.wheels, *conda]

    def shared(self, own: Manifest, relative: str) -> bool:
        """Whether another package lists the same file, and so may have written it."""
        path = own.path(relative)
        return any(
            each is not own and path[len(each.root) + 1 :].replace(os.sep, "/") in each.sizes
            for each in self.imported
            if is_within(path, each.root) and not each.replaced_by
        )

    def _of_wheel(self, package: Package) -> Manifest | None:
        text = self._host.read_text(os.path.join(package.metadata, "RECORD"), _LONGEST_LIST)
        if isinstance(text, Unknown):
            self.unread.append(Unread(package.name, text.reason))
            return None
        if isinstance(text, Absent) or not text.strip():
            # An .egg-info in a project is that of its source, which nothing installed.
            if package.metadata.endswith(".dist-info") or "-packages" in package.location:
                self.unlisted.append(package.name)
            return None
        try:
            # Bytecode and headers are three quarters of torch's rows, and no import needs them.
            lines = [e for e in text.splitlines() if ".h," not in e and ".pyc," not in e]
            # virtualenv lists the __pycache__ folders, and some wheels list every folder.
            lines = [e for e in lines if "__pycache__" not in e and "/," not in e]
            rows = (row for row in csv.reader(lines) if len(row) == 3)
            sizes = {name.replace("\\", "/"): _size(size) for name, _, size in rows}
        except csv.Error as error:
            self.unread.append(Unread(package.name, f"cannot read its RECORD: {error}"))
            return None
        return Manifest(package, package.location, sizes)

    def _of_conda(self, prefix: str) -> Iterator[Manifest]:
        for file in self._host.glob(prefix, "conda-meta/*.json"):
            raw = self._host.read_bytes(file, _LONGEST_LIST)
            if isinstance(raw, Absent):
                continue
            try:
                yield _conda_manifest(prefix, file, known(raw, b""))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                reason = raw.reason if isinstance(raw, Unknown) else f"{file} is not conda's JSON"
                self.unread.append(Unread(os.path.basename(file).rsplit("-", 2)[0], reason))


def manifests_of(host: Host, interpreter: Interpreter, packages: Packages) -> Manifests:
    key = "manifests", interpreter.prefix, packages.packages
    return host.memo(key, lambda: Manifests(host, interpreter, packages))


def is_binary(name: str) -> bool:
    return bool(_BINARY.search(name))


def _size(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 19 else None


def _conda_manifest(prefix: str, file: str, raw: bytes) -> Manifest:
    listed = json.loads(raw)
    # conda writes the prefix into some files, which changes their size.
    exact = {
        each["_path"]: int(each["size_in_bytes"])
        for each in (listed.get("paths_data") or {}).get("paths") or ()
        if each.get("path_type") == "hardlink"
        and each.get("size_in_bytes")
        and not each.get("prefix_placeholder")
    }
    names = (name.replace("\\", "/") for name in listed.get("files") or ())
    sizes = {name: exact.get(name) for name in names if not name.endswith((".pyc", ".pyo"))}
    name, version, build = os.path.basename(file).removesuffix(".json").rsplit("-", 2)
    package = Package(name, version, prefix, file, installer="conda")
    return Manifest(package, prefix, sizes, f"{name}={version}={build}")


def _conda_packages(host: Host, conda: list[Manifest], packages: Packages) -> set[str]:
    """The metadata folders that conda installed. Also notes which of its packages pip replaced."""
    listed = {each.metadata: each for each in packages.packages}
    found: set[str] = set()
    for manifest in conda:
        for folder in _metadata_of(manifest):
            package = listed.get(manifest.path(folder))
            if package and not _was_reinstalled(host, manifest, folder, package):
                found.add(package.metadata)
                modules = (*manifest.package.modules, *package.modules)
                manifest.package = replace(manifest.package, modules=modules)
            else:
                manifest.replaced_by = _successor(manifest, folder, packages)
    return found


def _metadata_of(manifest: Manifest) -> Iterator[str]:
    """The .dist-info and .egg-info that a conda package puts into site-packages."""
    for name in manifest.sizes:
        if name.endswith(("-info/METADATA", "-info/PKG-INFO", ".egg-info")):
            metadata = name if name.endswith(".egg-info") else os.path.dirname(name)
            if "/" not in (manifest.in_site(metadata) or "/"):
                yield metadata


def _successor(manifest: Manifest, metadata: str, packages: Packages) -> Package | None:
    """A wheel of the same name, or with the same modules, as pillow-simd is to pillow."""
    inside = (manifest.in_site(name) or "" for name in manifest.sizes)
    modules = {name.removesuffix("/__init__.py") for name in inside if name.endswith("__init__.py")}
    name = normalised(os.path.basename(metadata).partition("-")[0])
    for each in packages.packages:
        if each.installer != "conda" and is_within(each.location, manifest.root):
            if each.name == name or not modules.isdisjoint(each.modules):
                return each
    return None


def _was_reinstalled(host: Host, manifest: Manifest, folder: str, package: Package) -> bool:
    """Some conda packages keep the INSTALLER of the pip that built them, so RECORD decides."""
    if package.installer not in ("pip", "uv"):
        return False
    status = known(host.stat(manifest.path(f"{folder}/RECORD")), None)
    return bool(status and manifest.sizes.get(f"{folder}/RECORD") not in (None, status.st_size))


def _is_from_system(package: Package) -> bool:
    """A distribution splits packages and drops files, but may leave the wheel's RECORD."""
    if package.installer in ("pip", "uv") and "/python3/dist-packages" not in package.location:
        return False
    systems = ("/usr/lib/", "/usr/lib64/", "/nix/store/", "/gnu/store/")
    return package.installer in ("conda", "rpm", "debian") or package.location.startswith(systems)
