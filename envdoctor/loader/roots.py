"""Sorts the PATHs that a user gave into programs and libraries."""

import os
import re
from collections.abc import Iterable, Iterator

from envdoctor.binary.elf import ET_DYN, MAGIC
from envdoctor.host import Host
from envdoctor.loader.binaries import Binary, binary_at
from envdoctor.loader.folders import files_in
from envdoctor.model.fact import Missing, Unknown, known
from envdoctor.model.record import record

_LIBRARY_NAME = r"\.so(\.\d[\w.]*)?$"
# The first bytes of a library after an interrupted copy, or a checkout without Git LFS.
_DAMAGED_STARTS = (MAGIC, b"\0\0\0\0", b"version https://git-lfs")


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
                hint = "to check a script or a lock file in it, name that file"
                roots.left_out.append(f"{path} holds no programs or shared libraries; {hint}")
            found.update(reversed(inside.items()))
        else:
            _classify_file(host, path, roots)
    roots.programs.extend(path for each, path in found.items() if each.elf and each.elf.is_program)
    libraries = {
        each: path for each, path in found.items() if not (each.elf and each.elf.is_program)
    }
    roots.found_libraries.extend(_dependencies_first(libraries))
    return roots


def _classify_file(host: Host, path: str, roots: Roots) -> None:
    binary = binary_at(host, path)
    if isinstance(binary, Missing):
        roots.left_out.append(binary.reason)
    elif binary.unread:
        roots.left_out.append(f"{path} was not read: {binary.unread}")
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
    for path, mode, is_auxiliary in files_in(host, top, left_out):
        if not (mode & 0o111 or re.search(_LIBRARY_NAME, path)):
            continue
        binary = binary_at(host, path)
        if isinstance(binary, Unknown):
            left_out.append(binary.reason)
        elif isinstance(binary, Binary) and _is_loadable_kind(host, binary, path):
            if not (is_auxiliary and binary.elf):
                yield binary, path


def _is_loadable_kind(host: Host, binary: Binary, path: str) -> bool:
    """Damaged ELF files count. Linker scripts, object files and GPU code do not."""
    if binary.elf:
        return binary.elf.is_program or (binary.elf.header.type == ET_DYN and bool(binary.elf.tags))
    if binary.header or binary.unread:
        return True
    if not re.search(r"\.so(\.\d+)*$", path):
        return False
    start = known(host.read_head(path, 64), b"")
    return not start or start.startswith(_DAMAGED_STARTS)


def _dependencies_first(libraries: dict[Binary, str]) -> list[str]:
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
