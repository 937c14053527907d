"""Tells the name of a module from a mistyped file name."""

import os
import re
from collections.abc import Mapping

from envdoctor.data import read_toml
from envdoctor.engine.registry import builtin_checks
from envdoctor.host import Host, Reply
from envdoctor.model.errors import suggestion
from envdoctor.model.fact import Absent
from envdoctor.workers import SAFE_ENV

_FILE_ENDINGS = """
    py pyc pyw ipynb so dll pyd dylib exe bin out o a txt toml yml yaml json lock log in cfg ini sh
    md c cc cpp cu whl zip gz pt onnx
""".split()


def could_be_module(host: Host, word: str, path: str) -> bool:
    """`path` is the word as an absolute path. One that exists is never a module."""
    if not re.fullmatch(r"(?!\d)\w[\w-]*(?:\.(?!\d)\w+)*", word):
        return False
    if not isinstance(host.stat(path), Absent) or host.is_dangling(path):
        return False
    is_file_name = "." in word and word.rpartition(".")[2].lower() in _FILE_ENDINGS
    return not is_file_name or any(word in row["modules"].split() for row in _well_known())


def is_meant_as_module(
    host: Host, word: str, env: Mapping[str, str], cwd: str | None, python: str | None
) -> bool:
    """A word that is a program's name, or nearly a file's, must be known as a module."""
    names = host.names(cwd)[:2000] if cwd else []
    top = word.partition(".")[0]
    is_program = isinstance(host.which(word, env), str)
    if f"{top}.py" in names or not (is_program or suggestion(word, names, closeness=0.75)):
        return True
    if any(
        top in row["modules"].split() or word == row.get("requirement") for row in _well_known()
    ):
        return True
    top = top.replace("-", "_")
    safe = {**env, **SAFE_ENV}
    reply = python and host.worker(
        "envdoctor.workers.locate", {"names": [top]}, safe, python=python, cwd=cwd
    )
    found = isinstance(reply, Reply) and reply.merged.get("located", {}).get(top)
    return bool(found) or bool("." in word and cwd and host.is_dir(os.path.join(cwd, top)))


def _well_known() -> list[dict[str, str]]:
    return list(read_toml(builtin_checks().__name__, "matrix/modules.toml")["distributions"])
