"""Finds the libraries that the binaries of installed packages need, and that ld.so would not find.

Single symbols are looked up only between two wheels, which were not built together.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from envdoctor.facts.images import Image, Load
from envdoctor.facts.python import Interpreter, Package, Unread
from envdoctor.facts.python_installs import Unloadable
from envdoctor.installed.manifests import Manifest
from envdoctor.installed.shipped import Shipped
from envdoctor.loader.binaries import binary_at
from envdoctor.loader.glibc import Linker, Process
from envdoctor.loader.package_sources import Sources
from envdoctor.model.fact import Unknown, known

# Small images leave out the libraries of the others, such as Tk, on purpose.
_STANDARD = ("_ssl", "_hashlib", "_ctypes", "_sqlite3", "_bz2", "_lzma", "zlib")
_GPU_LIBRARY = re.compile(r"lib(cu(?!rl|ps|rses)|nv|nccl|npp|amdhip|hip|roc|hsa|MIOpen|ze_|sycl)")
_NOT_IMPORTED = re.compile(r"(^|/)(tests?|[^/]*\.libs|\.dylibs)/")


class LibrarySearch:
    def __init__(self, linker: Linker, interpreter: Interpreter, manifests: list[Manifest]) -> None:
        self._linker, self._host, self._interpreter = linker, linker.host, interpreter
        # A package that needs another wheel's library loads that first, by its path.
        self._shipped = Shipped(linker, interpreter.executable or None, manifests)
        self.unread: list[Unread] = []

    def of_package(self, manifest: Manifest) -> Unloadable | None:
        inside = {name: manifest.in_site(name) or "" for name in manifest.binaries}
        names = [name for name, path in inside.items() if path and not _NOT_IMPORTED.search(path)]
        modules = {name: module for name in names if (module := self._module(inside[name]))}
        if not (modules or any(name.endswith(".py") and s for name, s in manifest.sizes.items())):
            return None  # a wheel of libraries alone is judged with the packages that use it
        # Without extension modules, it opens its libraries with ctypes.
        roots = {manifest.path(name): modules.get(name, "") for name in modules or names}
        loadable = list(filter(self._is_loadable, roots))
        if not loadable:
            return None
        process = self._load(loadable)
        unbound = self._shipped.unbound(manifest, loadable, process.loads)
        failing = self._failing(loadable, process)
        failing |= {root: [] for root in unbound if root not in failing}
        if not failing:
            return None
        site = manifest.path(names[0].removesuffix(inside[names[0]]))
        sources = Sources(self._host, site, {inside[name].partition("/")[0] for name in names})
        # Of a module's builds, such as one for each MPI, the package picks one that loads.
        working = {module for path, module in roots.items() if path not in failing}
        needed = [p for p in failing if roots[p] not in working and sources.is_essential(roots[p])]
        if not (needed or working) and not all(map(_is_for_gpu, failing.values())):
            needed = list(failing)
        if needed:
            image = self._image(manifest.package, needed)
            lacks = dict(pair for root in needed for pair in unbound.get(root, ()))
            loads = tuple(dict.fromkeys((*image.loads, *lacks.values())))
            image = replace(image, loads=loads, unresolved=(*image.unresolved, *lacks))
            return Unloadable(manifest.package, image)
        # A module that users import, such as PyQt6.QtGui, is worth a note. A back end is not.
        named = (p for p in failing if roots[p].count(".") == 1 and roots[p] not in working)
        misses = {load.name: load for path in named for load in failing[path] if not load.path}
        image = Image(manifest.package.name, "libraries", tuple(misses.values()))
        return Unloadable(manifest.package, image, optional=True) if misses else None

    def of_python(self) -> Unloadable | None:
        """The standard modules that pip and most packages need, which a system upgrade breaks."""
        python = self._interpreter
        paths = [
            os.path.join(folder, name + suffix)
            for folder in python.sys_path
            if folder.endswith("lib-dynload")
            for name in _STANDARD
            for suffix in python.extension_suffixes[:1]
        ]
        loadable = list(filter(self._is_loadable, filter(self._host.is_file, paths)))
        if not (failing := self._failing(loadable, self._load(loadable))):
            return None
        modules = ("ssl", "hashlib", "ctypes", "sqlite3", "bz2", "lzma", "zlib", *_STANDARD)
        package = Package(
            "A standard module of Python", str(python.version), python.base_prefix, modules=modules
        )
        return Unloadable(package, self._image(package, list(failing)))

    def _module(self, path: str) -> str:
        """The dotted name of an extension module that this Python would import, or nothing."""
        folder, _, file = path.rpartition("/")
        name, dot, rest = file.partition(".")
        suffixes = self._interpreter.extension_suffixes
        is_library = rest == "so" and name.startswith("lib")
        if is_library or not (dot + rest).endswith(suffixes[:-1]) and dot + rest not in suffixes:
            return ""
        return f"{folder}/{name}".strip("/").replace("/", ".")

    def _load(self, paths: list[str]) -> Process:
        process = self._linker.start(self._interpreter.executable or None)
        for path in paths:
            process.dlopen(path)
        return process

    def _failing(self, roots: list[str], process: Process) -> dict[str, list[Load]]:
        """The roots that cannot be loaded, each with the libraries that are at fault."""
        misses = list(filter(self._is_miss, process.loads))
        outdated = list(self._outdated(process))
        failing = {}
        for root in roots if misses or outdated else ():
            paths, names = process.needs_of(root)
            found = [load for load in misses if load.name in names]
            found += [provider for asker, provider in outdated if asker in paths]
            if found:
                failing[root] = found
        return failing

    def _is_loadable(self, path: str) -> bool:
        """A damaged or foreign file is another finding, and a linker script is none."""
        binary = known(found := binary_at(self._host, path), None)
        if why := found.reason if isinstance(found, Unknown) else binary and binary.unread:
            self.unread.append(Unread("", why if path in why else f"{path}: {why}"))
        own = known(binary_at(self._host, self._interpreter.executable), None)
        if not (binary and binary.elf and own and own.header):
            return False
        return binary.elf.header.architecture == own.header.architecture

    def _is_miss(self, load: Load) -> bool:
        if load.optional or not load.requester or (load.path and not load.damage):
            return False
        return os.path.basename(load.name) not in self._shipped

    def _outdated(self, process: Process) -> Iterator[tuple[str, Load]]:
        """Each file that asks for a symbol version, with the loaded library that lacks it."""
        for load in process.loads:
            binary = known(binary_at(self._host, load.path), None) if load.path else None
            for need in binary.version_needs.values() if binary and load.when != "start" else ():
                provider = process.look_up(need.file) if process.has(need.file) else None
                file = provider and known(binary_at(self._host, provider.path or ""), None)
                if provider and file and file.versions and not need.weak:
                    if need.name not in file.versions.values() and need.file not in self._shipped:
                        yield load.path or "", provider

    def _image(self, package: Package, paths: list[str]) -> Image:
        image = self._load(paths).image(package.name, "libraries")
        versions = tuple(each for each in image.unresolved if each.are_versions)
        providers = {each.provider for each in versions}
        loads = (e for e in image.loads if self._is_miss(e) or (e.path and e.path in providers))
        return replace(image, loads=tuple(loads), unresolved=versions, package=package.name)


def _is_for_gpu(loads: list[Load]) -> bool:
    return any(_GPU_LIBRARY.match(load.name) for load in loads)
