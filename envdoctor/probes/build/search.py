"""Searches for the headers and libraries of CUDA, cuDNN and BLAS as the build would."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from envdoctor.facts.build import Build, Pick, Role, Source
from envdoctor.facts.toolkits import ON_PATH
from envdoctor.loader import linktime
from envdoctor.loader.identify import identify
from envdoctor.loader.linktime import Folder
from envdoctor.plugin import Host, Target
from envdoctor.probes.build.compilers import Search

_BLAS = ("openblas", "mkl_rt", "blis", "flexiblas", "blas")
_CHECKED = (
    r"cu(dart|blas|blasLt|fft|rand|sparse|solver|dnn)(_static)?|nvrtc|cuda"
    r"|(open|c|flexi|f77)?blas|lapacke?|[st]?atlas|mkl_rt|blis"
)
_PREFIX_VARIABLES = (
    "CMAKE_PREFIX_PATH", "CUDNN_ROOT", "CUDNN_ROOT_DIR", "CUDNN_HOME", "CUDNN_PATH", "MKLROOT",
    "CONDA_PREFIX",
)  # fmt: skip


def picks(host: Host, target: Target, source: Source, build: Build, own: Search) -> Iterator[Pick]:
    for by in ("host", "nvcc") if build.toolkit and build.toolkit.nvcc else ("host",):
        implied = _implied(target, source, build, by)
        flags = [*_flags(source, "include-folder", by), *implied[0]]
        includes = linktime.include_search(host, flags, target.env, own.includes)
        if source.system == "cmake" and by == "host":  # CMake gives -isystem, which CPATH outranks
            includes.sort(key=lambda folder: folder.rule != "CPATH")
        flags = [*_flags(source, "library-folder", by), *implied[1]]
        libraries = linktime.library_search(flags, target.env, own.libraries)
        for name in _wanted(source):
            pick = linktime.find(host, name, libraries if name[0] == "-" else includes, by)
            if pick.path:
                yield _identified(host, pick, pick.path)
            else:
                yield replace(pick, elsewhere=_elsewhere(host, target, build, name))


def _wanted(source: Source) -> list[str]:
    headers = [
        "cuda_runtime.h",
        "cudnn.h",
        *(s.value for s in source.all("header", "cblas.h", "mkl.h")),
    ]
    asked = [each.value for each in source.all("library") if re.fullmatch(_CHECKED, each.value)]
    libraries = ["cudart", "cudnn", *_BLAS, *asked]
    return list(dict.fromkeys([*headers, *(f"-l{name}" for name in libraries)]))


def _flags(source: Source, role: Role, by: str) -> Iterator[Folder]:
    for each in source.all(role):
        if each.value and each.by in ("", by):
            yield Folder(each.value, each.name, each.value, each.file, each.line)


def _implied(
    target: Target, source: Source, build: Build, by: str
) -> tuple[list[Folder], list[Folder]]:
    """The -I and -L that nvcc or the build system adds by itself."""
    includes: list[Folder] = []
    libraries: list[Folder] = []

    def add(prefix: str, rule: str) -> None:
        includes.append(Folder(f"{prefix}/include", rule, prefix))
        libraries.extend(Folder(f"{prefix}/{name}", rule, prefix) for name in ("lib64", "lib"))

    toolkit, selector = build.toolkit, build.nvcc
    if source.system == "torch" and selector:
        # torch follows neither links nor scripts: it takes the folder above nvcc's.
        above = os.path.dirname(os.path.dirname(selector.value))
        add(above if selector.name == ON_PATH else selector.value, "toolkit")
    if toolkit and (by == "nvcc" or source.system == "cmake" or source.needs("toolkit")):
        if toolkit.root != "/usr":
            includes += [Folder(toolkit.include, "toolkit")] if toolkit.include else []
            libraries += [Folder(folder, "toolkit") for folder in toolkit.library_folders]
            libraries += [Folder(f"{each}/stubs", "toolkit") for each in toolkit.library_folders]
    if source.system in ("cmake", "torch", "setuptools"):
        for name in _PREFIX_VARIABLES:
            for prefix in filter(os.path.isabs, target.env.get(name, "").split(":")):
                add(prefix, name)
    return includes, libraries


def _identified(host: Host, pick: Pick, path: str) -> Pick:
    folder = os.path.dirname(path)
    if pick.name == "cuda_runtime.h":
        return replace(pick, version=linktime.cuda_release_of_headers(host, folder))
    if pick.name == "cudnn.h":
        return replace(pick, version=linktime.cudnn_version_of_headers(host, folder))
    if pick.name == "-lcudart":
        return replace(pick, version=linktime.cuda_release_of_library(host, path))
    if pick.name == "-lcudnn":
        return replace(pick, version=identify(host, path).version)
    return pick


def _elsewhere(host: Host, target: Target, build: Build, name: str) -> str | None:
    """A copy in a usual place. For a library, it may lack the plain name that -l needs."""
    toolkit = build.toolkit
    prefix = os.path.dirname(os.path.dirname(target.python or "/usr/bin/python"))
    homes = [prefix, "/opt/OpenBLAS", *host.glob(prefix, "lib/python*/*-packages/nvidia/cudnn")]
    if not name.startswith("-l"):
        folders = [*(f"{home}/include" for home in homes), "/usr/include/openblas"]
        folders[:0] = [toolkit.include] if toolkit and toolkit.include else []
        return linktime.find(host, name, map(Folder, folders)).path
    own = toolkit.library_folders if toolkit else ()
    folders = [
        *own,
        *(f"{folder}/stubs" for folder in own),
        *filter(os.path.isabs, target.env.get("LD_LIBRARY_PATH", "").split(":")),
        *(f"{home}/lib" for home in homes),
        f"/usr/lib/{os.uname().machine}-linux-gnu",
        "/usr/lib64",
    ]
    if path := linktime.find(host, name, map(Folder, folders)).path:
        return path
    stem = f"lib{name[2:]}.so."
    files = (f"{f}/{file}" for f in folders for file in host.names(f) if file.startswith(stem))
    return next(filter(host.is_file, files), None)
