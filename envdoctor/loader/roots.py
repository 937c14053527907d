"""Sorts the PATHs that a user gave into programs and libraries."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator

from envdoctor.binary.elf import ET_DYN
from envdoctor.host import Host
from envdoctor.loader.binaries import Binary, binary_at
from envdoctor.model.fact import Missing, known
from envdoctor.model.record import record

MAX_DEPTH, MAX_ENTRIES = 4, 20_000
_LIBRARY_NAME = r"\.so(\.\d[\w.]*)?$"
_NOT_PRODUCTS = ("CMakeFiles", "stubs", "__pycache__", "node_modules", "site-packages")


@record
class Roots:
    programs: list[str]
    libraries: list[str]  # named by the user, in that order
    found_libraries: list[str]  # in folders, each after those that it needs
    python_scripts: list[str]
    left_out: list[str]  # reasons


def roots_of(host: Host, paths: Iterable[str]) -> Roots:
    roots = Roots([], [], [], [], [])
    found: dict[Binary, str] = {}
    for path in paths:
        if not os.path.isabs(path):
            roots.libraries.append(path)
        elif host.is_dir(path):
            inside = dict(reversed(list(_binaries_in(host, path, roots.left_out))))
            if not inside:
                roots.left_out.append(f"{path} holds no programs or shared libraries")
            found.update(reversed(inside.items()))
        else:
            _sort_file(host, path, roots)
    roots.programs.extend(path for each, path in found.items() if each.elf and each.elf.is_program)
    libraries = {
        each: path for each, path in found.items() if not (each.elf and each.elf.is_program)
    }
    roots.found_libraries.extend(_needs_first(libraries))
    return roots


def _sort_file(host: Host, path: str, roots: Roots) -> None:
    binary = binary_at(host, path)
    if isinstance(binary, Missing):
        roots.left_out.append(binary.reason)
    elif binary.elf:
        (roots.programs if binary.elf.is_program else roots.libraries).append(path)
    elif re.search(_LIBRARY_NAME, path):
        roots.libraries.append(path)
    else:
        first_line = known(host.read_head(path, 256), b"").partition(b"\n")[0]
        is_script = first_line.startswith(b"#!")
        if path.endswith((".py", ".ipynb")) or (is_script and b"python" in first_line):
            roots.python_scripts.append(path)
        elif is_script:
            roots.left_out.append(f"{path} is a script: check the program that it starts")
        else:
            roots.programs.append(path)


def _binaries_in(host: Host, top: str, left_out: list[str]) -> Iterator[tuple[Binary, str]]:
    pending, seen = deque([(top, 0)]), 0
    while pending:
        folder, depth = pending.popleft()
        for name in host.names(folder):
            if (seen := seen + 1) > MAX_ENTRIES:
                left_out.append(f"only the first {MAX_ENTRIES} files of {top} were looked at")
                return
            path = os.path.join(folder, name)
            if host.is_dir(path):
                worthwhile = name[0] != "." and name not in _NOT_PRODUCTS
                if worthwhile and depth < MAX_DEPTH and not host.readlink(path):
                    pending.append((path, depth + 1))
            elif re.search(_LIBRARY_NAME, name) or host.can(path, os.X_OK):
                binary = known(binary_at(host, path), None)
                if binary and _is_loadable_kind(binary):
                    yield binary, path


def _is_loadable_kind(binary: Binary) -> bool:
    """Damaged ELF files count. Linker scripts, object files and GPU code do not."""
    if binary.elf:
        return binary.elf.is_program or (binary.elf.header.type == ET_DYN and bool(binary.elf.tags))
    return binary.header is not None


def _needs_first(libraries: dict[Binary, str]) -> list[str]:
    by_soname = {each.elf.soname: each for each in libraries if each.elf}
    ordered: dict[Binary, str] = {}
    entered: set[Binary] = set()
    pending = list(reversed(libraries))
    while pending:
        each = pending[-1]
        if each in entered:
            ordered.setdefault(pending.pop(), libraries[each])
        else:
            entered.add(each)
            needs = (by_soname.get(name) for name in (each.elf.needed if each.elf else ()))
            pending += [need for need in needs if need and need not in entered]
    return list(ordered.values())
