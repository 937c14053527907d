"""CMakeCache.txt: moving it to the scratch place, and what it says was found."""

import glob
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from envdoctor.building.scratch import Scratch
from envdoctor.facts.build_run import BuildNeed
from envdoctor.model.paths import is_within

_IDENTITY = ("CMAKE_CACHEFILE_DIR", "CMAKE_HOME_DIRECTORY")
_VERSION = r"\d+(?:\.\d+)+"


class Entry(NamedTuple):
    type: str
    value: str


Cache = Mapping[str, Entry]


def read_cache(folder: str) -> dict[str, Entry]:
    entries = re.findall(
        r'(?m)^"?([^#/\n"][^\n"]*?)"?:([A-Z]+)=(.*)', text_of(f"{folder}/CMakeCache.txt")
    )
    return {name: Entry(kind, value) for name, kind, value in entries}


def text_of(path: str) -> str:
    with suppress(OSError), open(path, encoding="utf-8", errors="surrogateescape") as file:
        return file.read()
    return ""


def move_cache(scratch: Scratch, cache: Cache, source: str, build: str) -> None:
    """Make the copy's cache name the copy. One from elsewhere keeps just what CMake will refuse."""
    recorded = [_real(scratch, cache[name].value) for name in _IDENTITY if name in cache]
    if len(recorded) == 2 and recorded != [_real(scratch, build), _real(scratch, source)]:
        cache = {name: cache[name] for name in _IDENTITY}  # the rest would lead CMake there
    _write(scratch, cache, build)


def keep_only_options(scratch: Scratch, cache: Cache, build: str) -> None:
    """Forget all that an earlier run detected, and the paths that are gone."""
    shutil.rmtree(f"{build}/CMakeFiles", ignore_errors=True)
    gone = gone_paths(cache, scratch.outward(build))
    kept = {
        name: entry
        for name, entry in cache.items()
        if entry.type not in ("INTERNAL", "STATIC") and name not in gone
        if "NOTFOUND" not in entry.value and name != "CMAKE_MAKE_PROGRAM"
    }
    _write(scratch, kept if is_from(cache, build, scratch) else {}, build)


def is_from(cache: Cache, build: str, scratch: Scratch) -> bool:
    return _real(scratch, cache[_IDENTITY[0]].value) == _real(scratch, build)


def _real(scratch: Scratch, path: str) -> str:
    return os.path.realpath(scratch.outward(path))


def gone_paths(cache: Cache, build: str) -> dict[str, str]:
    return {
        name: value
        for name, (kind, value) in cache.items()
        if kind in ("FILEPATH", "PATH", "STRING") and re.fullmatch(r"/[^;]+", value)
        if not (
            name.startswith("CMAKE_INSTALL") or is_within(value, build) or os.path.exists(value)
        )
    }


def _write(scratch: Scratch, cache: Cache, build: str) -> None:
    path = f"{build}/CMakeCache.txt"
    with suppress(FileNotFoundError):
        os.unlink(path)  # it may be a link to the user's
    with open(path, "w", encoding="utf-8", errors="surrogateescape") as file:
        for name, (kind, value) in cache.items():
            file.write(f'"{name}":{kind}={scratch.inward(value)}\n')


def found_in(build: str, output: str) -> Iterator[BuildNeed]:
    """The compilers and packages that the configure step looked for."""
    cache = read_cache(build)
    for file in sorted(glob.glob(f"{glob.escape(build)}/CMakeFiles/*/CMake*Compiler.cmake")):
        said = dict(
            re.findall(r'set\(CMAKE_\w+?_(COMPILER|COMPILER_VERSION) "(.*)"', text_of(file))
        )
        if os.path.isfile(path := said.get("COMPILER", "")) and said.get("COMPILER_VERSION"):
            yield BuildNeed(os.path.basename(path), "tool", "found", said["COMPILER_VERSION"], path)
    found: dict[str, BuildNeed] = {}
    for name, (_, value) in cache.items():
        if package := re.fullmatch(r"FIND_PACKAGE_MESSAGE_DETAILS_(.+)", name):
            version = re.search(r"\[v(\d[^(\]]*)", value)
            path = re.search(r"\[(/[^\];]+)", value)
            need = BuildNeed(
                package[1],
                "package",
                "found",
                version[1] if version else "",
                path[1] if path else "",
            )
        elif name.endswith("_DIR") and (config := _config_file(value, name[:-4])):
            text = text_of(re.sub(r"(-?)[cC]onfig\.cmake$", _version_file, config))
            version = re.search(rf'set ?\(PACKAGE_VERSION "?({_VERSION})', text)
            need = BuildNeed(name[:-4], "package", "found", version[1] if version else "", value)
        elif name.endswith("_MODULE_NAME") and value and f"{name[:-12]}_LDFLAGS" in cache:
            version_, prefix = (
                cache.get(name[:-12] + end, Entry("", "")).value for end in ("_VERSION", "_PREFIX")
            )
            need = BuildNeed(value, "package", "found", version_, prefix)
        else:
            continue
        if not found.get(need.name, need).version or need.name not in found:
            found[need.name] = need
    for name, need in found.items():
        if name.rpartition("_")[0] not in found:  # MPI_C is a part of MPI
            yield need
    for name, version in re.findall(rf"(?m)^--   Found ([\w.+-]+), version ({_VERSION})", output):
        if name not in found:
            yield BuildNeed(name, "package", "found", version)
    absent = re.findall(r"(?m)^-- Could NOT find ([\w+-]+)", output)
    absent += re.findall(r"(?m)^--   (?:No package|Package) '([^']+)'.* found", output)
    absent += re.findall(r'package configuration file provided by\s+"([^"]+)"', output)
    for name in dict.fromkeys(absent):
        if name not in found and name.rpartition("_")[0] not in absent:
            yield BuildNeed(name, "package", "optional")


def _config_file(folder: str, package: str) -> str:
    files = (f"{folder}/{package}Config.cmake", f"{folder}/{package.lower()}-config.cmake")
    return next(filter(os.path.isfile, files), "")


def _version_file(match: re.Match[str]) -> str:
    return "-config-version.cmake" if match[1] else "ConfigVersion.cmake"
