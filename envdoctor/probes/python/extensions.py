"""Reads from compiled packages which Python, NumPy and torch they were built for."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from envdoctor.facts.python import Interpreter, Modules, Package, Packages, Unread, is_numerical
from envdoctor.facts.python_demands import extras_of
from envdoctor.facts.python_files import Extension, Extensions
from envdoctor.facts.python_installs import reads_installs
from envdoctor.facts.python_requirements import (
    applies,
    lower_bound,
    parse_requirement,
    required_name,
)
from envdoctor.loader.binaries import Binary, binary_at
from envdoctor.model.record import record
from envdoctor.plugin import Host, Target, Unknown, Version, known, probe
from envdoctor.probes.python.metadata import (
    headers,
    recorded_code,
    requirements,
    values,
)

_MAX_FOLDERS = 50_000  # walked for a package that has no RECORD
_MAX_BYTES = 2 << 30  # searched in one package
_LARGEST_WHOLE = 512 << 20  # of a file that has no section of constants to pick out
_SMALL_FILE = 1 << 20
_TEST_FILE = r"(?:^|_)(?:conf)?test(?:s|ing)?(?:_|\.py$)"
_TORCH_SYMBOLS = (
    "_ZN3c10",
    "_ZNK3c10",
    "_ZN2at",
    "_ZNK2at",
    "_ZN5torch",
    "_ZNK5torch",
    "_ZN6caffe2",
)
_FIRST_PYTHON_WITHOUT_NUMPY_1 = Version(3, 13)


@record
class _Context:
    python: Version
    suffixes: tuple[str, ...]
    has_numpy_2: bool
    torch: str  # its folder
    markers: tuple[tuple[str, str], ...]
    reads_all: bool  # every package may have been built for NumPy 1, whatever it requires


@record
class _Read:
    extension: Extension | None = None
    too_large: bool = False
    failure: Unknown | None = None


@probe
def extensions(
    host: Host, target: Target, interpreter: Interpreter, packages: Packages, modules: Modules
) -> Extensions:
    numpy, torch = modules.get("numpy"), modules.get("torch")
    release = numpy and Version.find(numpy.version)
    has_numpy_2 = bool(release and release.major >= 2)
    context = _Context(
        interpreter.version.cut(2),
        interpreter.extension_suffixes,
        has_numpy_2,
        torch.path if torch else "",
        tuple(interpreter.markers.items()),
        has_numpy_2 and reads_installs(target),
    )
    reads = {
        each.name: host.memo(("extension", each, context), partial(_read, host, each, context))
        for each in _imported(packages, modules)
    }
    return Extensions(
        tuple(read.extension for read in reads.values() if read.extension),
        tuple(name for name, read in reads.items() if read.too_large),
        tuple(Unread(name, read.failure.reason) for name, read in reads.items() if read.failure),
    )


def _imported(packages: Packages, modules: Modules) -> list[Package]:
    """One of each name, without those whose module another copy hides."""
    hidden = {(m.package, m.entry) for m in modules.modules if m != modules.get(m.name)}
    first: dict[str, Package] = {}
    for package in packages.packages:
        if (package.name, package.location) not in hidden:
            first.setdefault(package.name, package)
    return [each for each in first.values() if not each.name.startswith("nvidia-")]


def _read(host: Host, package: Package, context: _Context) -> _Read:
    tags = values(host.text(os.path.join(package.metadata, "WHEEL")), "Tag")
    if tags and all(tag.endswith("-any") for tag in tags):
        return _Read()
    needs = requirements(host, package.metadata, known(headers(host, package.metadata), ""))
    names = set(map(required_name, needs))
    built_here = any("-linux_" in tag for tag in tags)
    # Some wheels do not say that they need NumPy, or say so only for an extra.
    declared = any(required_name(each) == "numpy" and not extras_of(each) for each in needs)
    undeclared = context.reads_all and not declared and _imports_numpy(host, package)
    if not (built_here or undeclared or is_numerical(package.name) or names & {"numpy", "torch"}):
        return _Read()
    needs += ["numpy"] if undeclared else []
    ours = any(tag.startswith("cp{}{}-cp".format(*context.python.parts)) for tag in tags)
    reads_numpy = context.has_numpy_2 and _may_have_numpy_1_abi(package, needs, ours, context)
    # An extension that is compiled in place often does not say that it needs torch.
    may_use_torch = built_here or "torch" in names or "numpy" not in names
    may_use_torch = may_use_torch or package.name.startswith("torch")
    reads_torch = bool(context.torch) and may_use_torch and package.name not in ("torch", "numpy")
    if ours and not (reads_numpy or reads_torch):
        return _Read()
    sizes = _compiled_files(host, package)
    if isinstance(sizes, Unknown):
        return _Read(failure=sizes)
    files = sorted(sizes, key=sizes.__getitem__)
    blank = Extension(package.name, package.version, "", package.location)
    if foreign := _for_another_python(blank, files, context):
        return _Read(foreign)
    read = _numpy_abi(host, blank, files, sizes) if reads_numpy else _Read()
    for path in reversed(_without_alternatives(files)) if reads_torch else ():
        lacks = _torch_lacks(host, path, files, context.torch)
        if isinstance(lacks, Unknown):
            read = replace(read, failure=lacks)
        elif lacks:
            return _Read(replace(blank, path=path, torch_lacks=lacks))
    return read


def _imports_numpy(host: Host, package: Package) -> bool:
    """Whether a file in its top folder, tests apart, does so, or it is a bare extension module."""
    from envdoctor.installed.sources import plain_imports, python_files

    for module in package.modules:
        folder = os.path.join(package.location, module)
        texts = python_files(host, folder) if host.is_dir(folder) else {}
        texts = texts or {module: host.text(f"{folder}.py")}
        named = (path for path, text in texts.items() if "numpy" in text)
        own = (texts[path] for path in named if not re.search(_TEST_FILE, os.path.basename(path)))
        if "numpy" in plain_imports(own):
            return True
        if not any(texts.values()) and host.glob(package.location, f"{module}.*so"):
            return True
    return False


def _may_have_numpy_1_abi(
    package: Package, needs: list[str], ours: bool, context: _Context
) -> bool:
    # torch imports without NumPy, and is judged by its release.
    if package.name in ("numpy", "torch") or (
        ours and context.python >= _FIRST_PYTHON_WITHOUT_NUMPY_1
    ):
        return False
    parsed = (parse_requirement(each) for each in needs if required_name(each) == "numpy")
    asked = [each for each in parsed if each and applies(each, dict(context.markers)) is not False]
    if any((lower_bound(each) or Version(0)).major >= 2 for each in asked):
        return False
    return bool(asked) or not (needs or ours)  # a distribution may strip the requirements


def _compiled_files(host: Host, package: Package) -> dict[str, int] | Unknown:
    """Their sizes by path. Libraries that a wheel only bundles are left out."""
    if host.is_file(os.path.join(package.metadata, "RECORD")) and not package.source:
        if isinstance(code := recorded_code(host, package, python=False), Unknown):
            return code
        return {
            os.path.normpath(os.path.join(package.location, path)): recorded.size or 0
            for path, recorded in code.items()
            if path.endswith((".so", ".pyd")) and ".libs/" not in path
        }
    listed = host.text(os.path.join(package.metadata, "top_level.txt")).split()
    tops = [name for name in listed if name.isidentifier()] or [package.name.replace("-", "_")]
    folders = [os.path.join(package.source or package.location, name) for name in tops]
    if isinstance(paths := _walk(host, folders), Unknown):
        return paths
    found = {path: known(host.stat(path), None) for path in paths}
    return {path: status.st_size for path, status in found.items() if status}


def _walk(host: Host, folders: list[str]) -> list[str] | Unknown:
    found = []
    for count, folder in enumerate(folders):  # the list grows, breadth first
        if count == _MAX_FOLDERS:
            return Unknown(f"{folders[0]} has more than {_MAX_FOLDERS} folders")
        if isinstance(names := host.listdir(folder), Unknown):
            return names
        for name in known(names, None) or ():
            path = os.path.join(folder, name)
            if name.endswith((".so", ".pyd")):
                found.append(path)
            elif name.isidentifier() and name not in ("tests", "__pycache__"):
                # A link may lead back up the tree.
                folders += [path] if host.is_dir(path) and not host.readlink(path) else []
    return found


def _for_another_python(blank: Extension, files: list[str], context: _Context) -> Extension | None:
    tag = re.compile(r"\.(?:cpython-|cp)(3)(\d+)(t?)[a-z]*-[\w-]+\.(?:so|pyd)$")
    tagged = [(path, match) for path in files if (match := tag.search(path))]
    if not tagged or any(match[0] in context.suffixes for _, match in tagged):
        return None
    path, match = tagged[-1]
    same_version = Version(int(match[1]), int(match[2])) == context.python
    built_for = f"{match[1]}.{match[2]}{match[3]}"
    return replace(blank, path=path, python=match[0][1:] if same_version else built_for)


def _numpy_abi(host: Host, blank: Extension, files: list[str], sizes: dict[str, int]) -> _Read:
    """A package is built as a whole, so the first file that uses NumPy's C API decides."""
    suspects: list[Extension] = []
    failure, budget = None, _MAX_BYTES
    for path in files:
        seen: set[bytes] = set()
        for piece in _constants(host, path, sizes[path]):
            if isinstance(piece, Unknown):
                failure = piece
                break
            if (budget := budget - len(piece)) < 0:
                return _Read(too_large=True)
            seen.update(re.findall(rb"numpy\._?core(?:\.multiarray(?: failed)?)?", piece))
            if any(each.startswith(b"numpy._core") for each in seen):
                return _Read(replace(blank, path=path, numpy=2))
        # Cython may leave only the message of the import, and pybind11 only the import.
        has_message = b"numpy.core.multiarray failed" in seen
        pieces = _constants(host, path, sizes[path]) if seen else ()  # few files name NumPy at all
        has_import = any(b"_ARRAY_API" in each for each in pieces if isinstance(each, bytes))
        old = replace(blank, path=path, numpy=1, numpy_at_import=has_message)
        if has_message and has_import:
            return _Read(old)
        if has_message or has_import:
            suspects.append(old)
    return _Read(
        max(suspects, key=lambda each: each.numpy_at_import, default=None), failure=failure
    )


def _constants(host: Host, path: str, size: int) -> Iterator[bytes | Unknown]:
    """The parts of a file that hold its strings."""
    binary = binary_at(host, path) if size > _SMALL_FILE else None
    if isinstance(binary, Binary) and ".rodata" in binary.sections:
        yield from binary.pieces(".rodata", size)
    else:
        content = host.read_bytes(path, _LARGEST_WHOLE)
        yield content if isinstance(content, bytes | Unknown) else b""


def _without_alternatives(files: list[str]) -> list[str]:
    """A package with a file for each release of torch picks one, or none, when it is imported."""
    patterns = {path: re.sub(r"(torch|pt)[-_]?\d[\d._]*", r"\1*", path) for path in files}
    counts = Counter(patterns.values())
    return [path for path in files if counts[patterns[path]] == 1]


def _torch_lacks(host: Host, path: str, own: list[str], torch: str) -> tuple[str, ...] | Unknown:
    binary, folder = binary_at(host, path), os.path.join(torch, "lib")
    if isinstance(binary, Unknown):
        return binary
    if not (isinstance(binary, Binary) and binary.elf):
        return ()
    of_torch = re.compile(r"lib(c10|torch)(_(cpu|cuda|hip|xpu|python)\w*)?\.so").fullmatch
    needed, shipped = list(filter(of_torch, binary.elf.needed)), host.names(folder)
    if not needed or "libc10.so" not in shipped:
        return ()
    if absent := [name for name in needed if name not in shipped]:
        return tuple(absent)
    wanted = {each.name for each in binary.imports if each.name.startswith(_TORCH_SYMBOLS)}
    providers = [os.path.join(folder, name) for name in filter(of_torch, shipped)]
    for each in [*providers, *own]:
        provider = binary_at(host, each)
        if isinstance(provider, Binary) and provider.elf:
            wanted -= set(provider.exports(wanted))
        elif each in providers:  # torch itself is damaged, which is another finding
            return ()
        if not wanted:
            break
    return tuple(sorted(wanted)[:3])
