"""The BLAS libraries and OpenMP runtimes that the system, NumPy and the target load."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

from envdoctor.facts.blas import SYSTEM, Alternative, Blas, BlasLibrary
from envdoctor.facts.images import Images, Load, family
from envdoctor.facts.python import Interpreter
from envdoctor.installed.modules import first_module_file, package_or_file
from envdoctor.loader.binaries import Binary, binary_at
from envdoctor.loader.glibc import Linker
from envdoctor.loader.identify import identify, version_in_name
from envdoctor.loader.owners import owners_of
from envdoctor.plugin import Host, Target, Version, known, probe, whole_machine

_DEFAULTS = ("libblas.so.3", "libopenblas.so.0", "libflexiblas.so.3")
_INSTALLED = (
    "libopenblas.so.0", "libblis.so.4", "libblis.so.3", "libatlas.so.3", "libmkl_rt.so.2",
    "libmkl_rt.so",
)  # fmt: skip
_RUNTIMES = ("libgomp.so.1", "libomp.so.5", "libomp.so", "libiomp5.so")
# The module through which each package gets to its BLAS.
_EXTENSIONS = {"numpy": "linalg/_umath_linalg*.so", "scipy": "linalg/_fblas*.so"}
_MARKERS = {
    "flexiblas_get_version": "flexiblas",
    "gotoblas_init": "openblas",
    "openblas_get_config": "openblas",
    "openblas_get_config64_": "openblas",
    "scipy_openblas_get_config": "openblas",
    "scipy_openblas_get_config64_": "openblas",
    "MKL_Get_Version_String": "mkl",
    "bli_info_get_version_str": "blis",
    "ATL_buildinfo": "atlas",
    "dgemm_": "other",
}
_KERNELS = ("SANDYBRIDGE", "HASWELL", "ZEN", "SKYLAKEX", "COOPERLAKE", "SAPPHIRERAPIDS")
_VERSION_TEXTS = {
    "openblas": rb"OpenBLAS (\d+\.\d+\.\d+)",
    "blis": rb"\0(\d\.\d\.\d)(?:-[\w-]+)?\0",
    "atlas": rb"\0(3\.\d+\.\d+)\0",
}


@probe(on=("linux",))
def linux(host: Host, target: Target, python: Interpreter | None, images: Images | None) -> Blas:
    linker = Linker(host, target.env, target.cwd)
    used: dict[str, Iterable[Load]] = {i.name: i.loads for i in (images.images if images else ())}
    if whole_machine(target):
        used = {**_system_loads(linker), **_package_loads(host, linker, python), **used}
    libraries = [each for user, loads in used.items() for each in _blas_among(host, loads, user)]
    in_use = {each.path for each in libraries if each.user == SYSTEM}
    alternatives = tuple(_alternatives(host))
    if whole_machine(target) and (target.verbose or not in_use):  # the rest is only inventory
        libraries += [
            each for each in _installed(host, linker, alternatives) if each.path not in in_use
        ]
    runtimes = [each for user, loads in used.items() for each in _runtimes(host, loads, user)]
    return Blas(tuple(dict.fromkeys(libraries)), tuple(dict.fromkeys(runtimes)), alternatives)


@probe
def by_name(host: Host, python: Interpreter | None, images: Images | None) -> Blas:
    """Where libraries are not ELF files: those that wheels bundle or programs load, by name."""
    files = [
        (load.path, image.name)
        for image in (images.images if images else ())
        for load in image.loads
        if load.path
    ]
    for package in _EXTENSIONS:
        folder = _package_folder(host, python, package)
        for inside in (f"{folder}.libs", f"{folder}/.libs", f"{folder}/.dylibs") if folder else ():
            files += [(path, package) for path in host.glob(inside, "*")]
    kinds = {"openblas": "openblas", "mkl_rt": "mkl"}
    found = [
        BlasLibrary(kind, path, user)
        for path, user in files
        for word, kind in kinds.items()
        if word in os.path.basename(path).lower()
    ]
    return Blas(tuple(found))


def _system_loads(linker: Linker) -> dict[str, Iterable[Load]]:
    process = linker.start(None)
    if name := next((name for name in _DEFAULTS if process.look_up(name).path), None):
        process.dlopen(name)
    runtimes = [process.look_up(name) for name in _RUNTIMES]
    return {SYSTEM: [load for load in (*process.loads, *runtimes) if load.path]}


def _package_loads(
    host: Host, linker: Linker, python: Interpreter | None
) -> dict[str, Iterable[Load]]:
    found: dict[str, Iterable[Load]] = {}
    for package, pattern in _EXTENSIONS.items():
        folder = _package_folder(host, python, package)
        if python and folder and (modules := host.glob(folder, pattern)):
            process = linker.start(python.executable or None)
            process.dlopen(modules[0])
            found[package] = process.loads
    return found


def _package_folder(host: Host, python: Interpreter | None, package: str) -> str | None:
    file = first_module_file(host, python.sys_path if python else (), package)
    return os.path.dirname(file) if package_or_file(file) != file else None


def _blas_among(host: Host, loads: Iterable[Load], user: str) -> Iterator[BlasLibrary]:
    found = []
    for load in loads:
        if load.path and (library := _library(host, load.path)):
            found.append(replace(library, user=user))
        elif user in _EXTENSIONS and not load.path and re.search("blas|lapack|mkl", load.name):
            yield BlasLibrary("missing", load.name, user)
    # A libblas.so.3 is often a thin front for the real one, and MKL comes in several layers.
    real = [each for each in found if each.kind != "other"] or found
    layers = [each for each in real if each.kind == "mkl"]
    yield from (each for each in real if each not in layers[1:])


def _installed(
    host: Host, linker: Linker, alternatives: tuple[Alternative, ...]
) -> Iterator[BlasLibrary]:
    process = linker.start(None)
    paths = [process.look_up(name).path for name in _INSTALLED]
    paths += [p for each in alternatives if each.name.startswith("libblas.") for p in each.choices]
    found = {each.kind: each for path in paths if path and (each := _library(host, path))}
    yield from (each for each in found.values() if each.kind != "other")


def _runtimes(host: Host, loads: Iterable[Load], user: str) -> Iterator[BlasLibrary]:
    for load in loads:
        if load.path and "omp" in family(load.name):
            for trait in identify(host, load.path).traits:
                if trait.startswith("openmp-"):
                    yield BlasLibrary(trait, load.real or load.path, user, threading="openmp")


def _library(host: Host, path: str) -> BlasLibrary | None:
    binary = known(binary_at(host, path), None)
    return host.memo(("blas", binary), lambda: _identify(host, binary)) if binary else None


def _identify(host: Host, binary: Binary) -> BlasLibrary | None:
    exported = binary.exports(_MARKERS)
    kind = next((kind for symbol, kind in _MARKERS.items() if symbol in exported), None)
    if not kind or not binary.elf:
        return None
    if kind == "mkl":
        return BlasLibrary(kind, binary.real, version=_mkl_version(host, binary.real))
    if kind == "other":
        if any(re.search("blas|atlas|blis|mkl", name) for name in binary.elf.needed):
            return BlasLibrary(kind, binary.real)
        if binary.holds(b"libblis"):  # built as libblas, it exports nothing of its own
            kind = "blis"
        elif binary.holds(b"DGEMM ") and _threading(binary) == "serial":
            return BlasLibrary("reference", binary.real, "", version_in_name(binary.real), "serial")
    tables = binary.exports(f"gotoblas_{name}" for name in _KERNELS)
    return BlasLibrary(
        kind,
        binary.real,
        version=_stated_version(binary, kind),
        threading=_threading(binary),
        kernels=tuple(name.partition("_")[2] for name in tables) if kind == "openblas" else None,
    )


def _stated_version(binary: Binary, kind: str) -> Version | None:
    if pattern := _VERSION_TEXTS.get(kind):
        for piece in binary.pieces(".rodata"):
            if match := re.search(pattern, piece):
                return Version.parse(match[1].decode())
    named = re.search(r"-r(\d+\.\d+\.\d+)", os.path.basename(binary.real))  # before OpenBLAS 0.3.4
    return Version.parse(named[1]) if named else None


def _threading(binary: Binary) -> Literal["serial", "pthreads", "openmp"]:
    if binary.elf and any(family(name) in ("gomp", "omp", "iomp5") for name in binary.elf.needed):
        return "openmp"
    if binary.exports(["blas_thread_init"]):  # OpenBLAS's, and far quicker than a list of imports
        return "pthreads"
    return "pthreads" if any(each.name == "pthread_create" for each in binary.imports) else "serial"


def _mkl_version(host: Host, path: str) -> Version | None:
    """MKL's version, from its package or folder. The library tells it only when it is run."""
    if "libmkl" not in os.path.basename(path):
        return None
    owner = owners_of(host, [path], False).get(path) or ""
    match = re.search(r"\bmkl[ /](20\d\d\.\d+(?:\.\d+)?)", f"{owner} {path}")
    return Version.parse(match[1]) if match else None


def _alternatives(host: Host) -> Iterator[Alternative]:
    for name in host.names("/etc/alternatives"):
        match = re.fullmatch(r"(lib\w*(?:blas|lapack|blis)\w*\.so\.\d+)(-.+)?", name)
        if match and (target := host.readlink(link := f"/etc/alternatives/{name}")):
            # update-alternatives records each choice as a path on a line of its own.
            recorded = host.text(f"/var/lib/dpkg/alternatives/{name}").splitlines()[2:]
            files = (line for line in recorded if line.endswith(f"/{match[1]}"))
            yield Alternative(
                name, target, host.is_dangling(link), tuple(filter(host.is_file, files))
            )
