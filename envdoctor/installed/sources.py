"""Reads the Python files of one folder. They are parsed, never run."""

import ast
import os
import re
import warnings
from collections.abc import Iterable

from envdoctor.host import Host
from envdoctor.model.fact import known

MAX_FILES = 200
_LARGEST = 1 << 20


def python_files(host: Host, folder: str) -> dict[str, str]:
    """The text of the first files, by path."""
    names = [name for name in host.names(folder) if name.endswith(".py")][:MAX_FILES]
    paths = (os.path.join(folder, name) for name in names)
    return {path: known(host.read_text(path, _LARGEST), "") for path in paths}


def parsed(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the code, such as a bad escape
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def plain_imports(texts: Iterable[str]) -> set[str]:
    """The top-level modules on import lines that are not indented, and so are not optional."""
    line = re.compile(r"\n(?:from +(\w+)[\w.]* +import\b|import +([\w., ]+))")
    found = (match[1] or match[2] for text in texts for match in line.finditer(f"\n{text}"))
    return {re.split(r"[. ]", name.strip())[0] for names in found for name in names.split(",")}
