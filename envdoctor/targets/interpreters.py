"""Chooses the Python to examine when the user names none, and says why it is that one."""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from envdoctor.host import Host
from envdoctor.host.pythons import (
    ACTIVE_VARIABLES,
    interpreter_in,
    is_python,
    project_folder,
    shebang_program,
)
from envdoctor.model.errors import InputError
from envdoctor.model.fact import known
from envdoctor.model.paths import is_within


class Choice(NamedTuple):
    path: str | None
    origin: str  # as in Target.python_origin
    refusal: str = ""  # why there is no path
    active: str | None = None  # the usual one, where that is another


def default_interpreter(
    host: Host, env: Mapping[str, str], scripts: Iterable[str], in_caller: bool
) -> Choice:
    """`in_caller`: we run inside the user's own program, whose Python wins over PATH."""
    usual = _usual_interpreter(host, env, in_caller)
    choices = [_script_interpreter(host, env, script, usual) for script in scripts] or [usual]
    if len({_environment_of(host, each.path) for each in choices if each.path}) > 1:
        raise InputError("These scripts run in different Pythons. Check them one at a time.")
    choice = min(choices, key=lambda each: each.path is not None)
    paths = {_environment_of(host, each) for each in (choice.path, usual.path) if each}
    return choice._replace(active=usual.path) if len(paths) > 1 else choice


def _usual_interpreter(host: Host, env: Mapping[str, str], in_caller: bool) -> Choice:
    # The private environment of pipx or uv is not the user's environment.
    private = sys.prefix if _is_tool_environment(host) else None
    folders = [each for each in _path_folders(env) if not (private and is_within(each, private))]
    active = [
        Choice(found, name)
        for name in ACTIVE_VARIABLES
        if env.get(name) not in (None, "", private) and (found := interpreter_in(host, env[name]))
    ]
    first = _first_on_path(host, folders)
    on_path = [each for each in active if os.path.dirname(each.path or "") in folders]
    if active and not on_path:
        return active[0]  # as in a Dockerfile that sets the variable alone
    for each in on_path:
        if os.path.dirname(each.path or "") == os.path.dirname(first or ""):
            return each
    if in_caller:
        return Choice(sys.executable, "caller")
    if first:
        return Choice(first, "PATH")
    return Choice(sys.executable, "envdoctor")


def _path_folders(env: Mapping[str, str]) -> list[str]:
    return [os.path.normpath(each) for each in env.get("PATH", os.defpath).split(os.pathsep)]


def _first_on_path(host: Host, folders: list[str]) -> str | None:
    # On Linux `python` may be 2.7. On Windows `python3` is often only a link to the Store.
    names = ("python", "python3") if sys.platform == "win32" else ("python3", "python")
    found = (host.which(name, {"PATH": folder}) for folder in folders for name in names)
    return next((each for each in found if isinstance(each, str)), None)


def _is_tool_environment(host: Host) -> bool:
    marks = ("pipx_metadata.json", "uv-receipt.toml")
    in_uv_cache = re.search(r"[\\/](archive|environments)-v\d+[\\/]", sys.prefix)
    return bool(in_uv_cache) or any(host.exists(os.path.join(sys.prefix, m)) for m in marks)


def _script_interpreter(host: Host, env: Mapping[str, str], script: str, usual: Choice) -> Choice:
    origin, line = "script", f"the #! line of {os.path.basename(script)}"
    if script.endswith(".ipynb"):
        from envdoctor.scripts.kernels import find_kernel
        from envdoctor.scripts.notebook import read_notebook

        name = read_notebook(host, script).kernel or "python3"
        program: str | None = find_kernel(host, env, name, usual.path)[0].program
        origin, line = "kernel", f"the kernel {name} of {os.path.basename(script)}"
    else:
        program = shebang_program(host, script)
    if not program:
        return usual
    ask = "Give --python to say which Python to examine"
    if not is_python(program.removesuffix(".exe")):
        return Choice(None, origin, f"{line} starts {program}, which is not a Python. {ask}")
    if "/" in program and not _is_trusted(host, env, program, script, usual):
        reason = f"{line} names {program}, which came with the script and so is not started"
        return Choice(None, origin, f"{reason}. {ask}")
    # One that is not there is a finding of its own, and `python SCRIPT` would still work.
    path = known(host.which(program, env), None)
    return Choice(path, origin) if path else usual


def _is_trusted(
    host: Host, env: Mapping[str, str], program: str, script: str, usual: Choice
) -> bool:
    """Whether it is safe to start: it is on PATH, is active, or lies outside the project."""
    if not os.path.isabs(program):
        return False
    folder = host.realpath(os.path.dirname(program))
    own = [*filter(os.path.isabs, _path_folders(env)), os.path.dirname(usual.path or "")]
    if folder in map(host.realpath, own) or not host.exists(program):
        return True
    folders = (os.path.dirname(each) for each in (script, host.realpath(script)))
    trees = {project_folder(host, env, each) for each in folders} - {"/"}
    return not any(is_within(path, t) for path in (folder, host.realpath(program)) for t in trees)


def _environment_of(host: Host, python: str) -> tuple[str, str]:
    """The same for `python` and `python3` of one environment."""
    return host.realpath(os.path.dirname(python)), host.realpath(python)
