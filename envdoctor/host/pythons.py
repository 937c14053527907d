"""Where an environment keeps its Python, and which program a script's #! line starts."""

import os
import re
import sys
from collections.abc import Mapping

from envdoctor.host.files import Files
from envdoctor.model.fact import known
from envdoctor.model.paths import is_within

ACTIVE_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX")
_PROJECT_MARKS = (".git", "pyproject.toml", "setup.py")
_INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")


def interpreter_in(files: Files, prefix: str) -> str | None:
    return next(filter(files.is_file, interpreter_paths(prefix)), None)


def interpreter_paths(prefix: str) -> list[str]:
    return [os.path.normpath(os.path.join(prefix, name)) for name in _INTERPRETERS]


def poetry_hash(project: str) -> str:
    """The HASH in NAME-HASH-py3.X, Poetry's name for the venv of the project at this real path."""
    import base64
    import hashlib

    digest = hashlib.sha256(os.fsencode(os.path.normcase(project))).digest()
    return base64.urlsafe_b64encode(digest).decode()[:8]


def is_python(program: str) -> bool:
    return bool(re.fullmatch(r"(python|pypy)[\d.]*[dmt]?", os.path.basename(program)))


def is_python_script(files: Files, path: str) -> bool:
    if path.endswith((".py", ".ipynb")):
        return files.is_file(path)
    return is_python(shebang_program(files, path) or "")


def shebang_program(files: Files, script: str) -> str | None:
    """The program on a script's #! line: a path, or a name that `env` looks up on PATH."""
    line = known(files.read_head(script, 256), b"").partition(b"\n")[0]
    if sys.platform == "win32" or not line.startswith(b"#!"):
        return None
    if not (words := os.fsdecode(line[2:]).split()):
        return None
    if os.path.basename(words[0]) != "env":
        return words[0]
    return next((word for word in words[1:] if word[0] != "-" and "=" not in word), None)


def python_of_script(files: Files, script: str) -> str:
    """The Python that an installed program such as pip starts; empty if it names none."""
    program = shebang_program(files, script) or ""
    # Where a path is too long for a #! line, or has spaces, pip starts Python through sh.
    if program == "/bin/sh":
        head = os.fsdecode(known(files.read_head(script, 4096), b""))
        started = re.search(r"""(?m)^'''exec' ["']?(/.*?)["']? "\$0\"""", head)
        program = started[1] if started else ""
    return program if is_python(program) else ""


def project_folder(files: Files, env: Mapping[str, str], folder: str) -> str:
    """The folder itself, or the outermost project around it, below the home folder."""
    tree = folder = files.realpath(folder)
    home = files.realpath(env.get("HOME") or "/")
    while not is_within(home, folder) and folder != os.path.dirname(folder):
        if any(files.exists(os.path.join(folder, mark)) for mark in _PROJECT_MARKS):
            tree = folder
        folder = os.path.dirname(folder)
    return tree
