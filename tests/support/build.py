"""Compiles small real libraries and programs."""

import re
import subprocess
from pathlib import Path

from support.parts import program

_BUILT = {}  # the bytes of each library, by all that decides them


def _compile(path, code, flags, compiler):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    language = "c++" if compiler.endswith("++") else "c"
    source = ["-w", f"-x{language}", "-", "-xnone", "-Wl,--no-as-needed"]
    command = [program(compiler), *source, "-o", path, *map(str, flags)]
    subprocess.run(command, input=code, text=True, check=True)
    return path


def library(path, code="int nothing;", *flags, soname=None, compiler="gcc"):
    """A shared library. Its soname is its file name unless one is given."""
    naming = f"-Wl,-soname,{soname or Path(path).name}"
    path, flags = Path(path), ["-shared", "-fPIC", naming, *flags]
    inputs = (compiler, code, *map(_content, flags))
    if inputs in _BUILT:
        path.unlink(missing_ok=True)  # as ld does
        write(path, mode=0o755).write_bytes(_BUILT[inputs])
    else:
        _compile(path, code, flags, compiler)
        if None not in inputs and '#include "' not in code:
            _BUILT[inputs] = path.read_bytes()
    return path


def _content(flag):
    """What a flag gives to the output. None if that may depend on a file that was not made here."""
    if isinstance(flag, Path):
        content = flag.read_bytes() if flag.is_file() else None
        return content if content in _BUILT.values() else None
    return None if "/" in re.sub(r"-rpath,[^,]*", "", flag) else flag


def executable(path, code="int main(void) { return 0; }", *flags, compiler="gcc"):
    return _compile(path, code, flags, compiler)


def write(path, text="", mode=0o644):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def link(path, target):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path
