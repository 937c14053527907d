"""Finds the program that a command starts, and the Python that it runs in."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from envdoctor.building.shell_lines import split, unquoted
from envdoctor.host import Host
from envdoctor.host.pythons import interpreter_in, is_python, shebang_program
from envdoctor.model.fact import Unknown, known
from envdoctor.targets.arguments import absolute

# These start the rest of their line in the same environment.
_LAUNCHERS = {
    "env", "time", "timeout", "nice", "nohup", "stdbuf", "taskset", "numactl", "srun", "mpirun",
    "mpiexec", "xvfb-run", "nsys", "ncu", "compute-sanitizer", "exec",
}  # fmt: skip
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_CONDAS = ("conda", "mamba", "micromamba")
# These choose an environment by rules of their own.
_MANAGERS = {
    "poetry", "pixi", "pipenv", "pdm", "hatch", "tox", "nox", "uvx", "pipx", "workon", "module",
    "docker", "podman", "apptainer", "singularity", "ssh",
}  # fmt: skip
_OWN_FOLDER = r'\$\(dirname (?:-- )?"?\$\{?(?:0|BASH_SOURCE(?:\[0\])?)\}?"?\)'
_LONGEST_SCRIPT = 1 << 20
_UNKNOWN = Unknown("the command chooses its own Python")

Python = str | Unknown | None  # None: it names none, so any that it starts is the active one


def program_of(host: Host, command: Sequence[str]) -> str | None:
    """The file that does the work. Links stay, as a venv's python is one."""
    cwd = absolute(".")
    words = _after_launchers(host, command, cwd)
    return _on_path(host, words[0], cwd) if words else None


def python_of_command(host: Host, command: Sequence[str]) -> Python:
    cwd = absolute(".")
    words = _after_launchers(host, command, cwd)
    if not words or (script := _shell_script(host, words, cwd)) is None:
        return _python_of(host, words, cwd)
    found = set(filter(None, _pythons_in(host, script, cwd)))
    folders = {os.path.dirname(each) for each in found if isinstance(each, str)}
    return _UNKNOWN if _UNKNOWN in found or len(folders) > 1 else min(found, key=str, default=None)


def _after_launchers(host: Host, words: Sequence[str], cwd: str) -> Sequence[str]:
    launched = False
    for index, word in enumerate(words):
        if os.path.basename(word) in _LAUNCHERS:
            launched = True
        elif not launched or _on_path(host, word, cwd):
            return words[index:]
    return ()


def _on_path(host: Host, name: str, cwd: str) -> str | None:
    place = os.path.join(cwd, name) if os.path.dirname(name) else name
    path = known(host.which(place, os.environ), "")
    return os.path.abspath(path) if path else None


def _shell_script(host: Host, words: Sequence[str], cwd: str) -> str | None:
    """The text that a shell is given. An installed program, such as a shim, is not read."""
    if os.path.basename(words[0]) in _SHELLS:
        options = list(takewhile(lambda word: re.match(r"[-+]|pipefail$", word), words[1:]))
        path = "".join(words[1 + len(options) :][:1])
        if any(re.fullmatch(r"-\w*c\w*", each) for each in options):
            return path
    else:
        path = _on_path(host, words[0], cwd) or ""
        is_installed = os.path.basename(os.path.dirname(path)) in ("bin", "shims", "condabin")
        if is_installed or os.path.basename(shebang_program(host, path) or "") not in _SHELLS:
            return None
    path = os.path.join(cwd, path)
    text = os.fsdecode(known(host.read_head(path, _LONGEST_SCRIPT), b""))
    return re.sub(_OWN_FOLDER, lambda _: os.path.dirname(path), text)


def _pythons_in(host: Host, script: str, cwd: str) -> Iterator[Python]:
    line = re.sub(r"(?m)(?:^|(?<=\s))#.*", "", script).replace("\\\n", " ").replace("\n", ";")
    activated = False
    for simple in split(line, cwd):
        words = [os.path.expanduser(os.path.expandvars(unquoted(each))) for each in simple.words]
        settings = list(takewhile(lambda word: re.match(r"\w+=", word), words))
        if not (words := words[len(settings) :]):
            continue
        if words[0] in ("source", ".") and "".join(words[1:2]).endswith("activate"):
            activated = True
            folder = os.path.dirname(os.path.join(simple.cwd, words[1]))
            is_named = not words[2:]  # conda's script takes the name of another environment
            yield (is_named and interpreter_in(host, os.path.dirname(folder))) or _UNKNOWN
        elif words[0].startswith("$"):
            yield _UNKNOWN
        elif rest := _after_launchers(host, words, simple.cwd):
            python = _python_of(host, rest, simple.cwd)
            if os.path.dirname(rest[0]) or isinstance(python, Unknown):
                yield python
            elif not activated:  # our PATH is the script's only until that changes it
                moved = re.search(r"\bPATH=", " ".join((*simple.assignments, *settings)))
                yield _UNKNOWN if moved else python


def _python_of(host: Host, words: Sequence[str], cwd: str) -> Python:
    name = os.path.basename(words[0]).lower().removesuffix(".exe") if words else ""
    if name == "uv":
        return _python_of_uv(host, _options(words), cwd)
    if name in _CONDAS and words[1:2] and words[1] in ("run", "activate"):
        given = _options(words)
        prefix = given.get("-p") or given.get("--prefix")
        return (prefix and interpreter_in(host, os.path.join(cwd, prefix))) or _UNKNOWN
    if name in _MANAGERS:
        return _UNKNOWN
    if not (program := _on_path(host, words[0], cwd) if words else None):
        return _UNKNOWN if is_python(name) and os.path.dirname(words[0]) else None
    if is_python(name):
        return program
    if is_python(named := shebang_program(host, program) or ""):
        return _on_path(host, named, cwd)
    prefix = os.path.dirname(os.path.dirname(program))
    is_environment = any(host.exists(os.path.join(prefix, m)) for m in ("pyvenv.cfg", "conda-meta"))
    return interpreter_in(host, prefix) if is_environment else None


def _python_of_uv(host: Host, given: dict[str, str], cwd: str) -> Python:
    if given.keys() & {"--with", "--with-requirements", "--isolated", "--script"}:
        return _UNKNOWN
    if named := given.get("-p") or given.get("--python"):
        path = os.path.join(cwd, named)
        return path if host.is_file(path) else interpreter_in(host, path) or _UNKNOWN
    folder = os.path.normpath(
        os.path.join(cwd, given.get("--directory", ""), given.get("--project", ""))
    )
    while not (found := interpreter_in(host, os.path.join(folder, ".venv"))):
        if folder == (folder := os.path.dirname(folder)):
            break
    return found


def _options(words: Sequence[str]) -> dict[str, str]:
    """Those of `TOOL SUBCOMMAND`, up to the command that it starts."""
    given, last = dict[str, str](), ""
    for word in words[3 if words[1:2] and words[1] == "pip" else 2 :]:
        if word.startswith("-"):
            name, equals, value = word.partition("=")
            given[name], last = value, "" if equals else name
        elif last:
            given[last], last = word, ""
        else:
            break
    return given
