"""Turns what the user asked for into a Target, or into an error that says what is wrong."""

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence

from envdoctor.host import Host
from envdoctor.host.pythons import interpreter_in, is_python_script
from envdoctor.model.errors import InputError, suggestion
from envdoctor.model.fact import Absent, Unknown, known
from envdoctor.model.target import PURPOSES, Purpose, Target
from envdoctor.model.typed_command import split_variables
from envdoctor.targets.interpreters import Choice, default_interpreter
from envdoctor.targets.locks import as_lock
from envdoctor.targets.module_names import could_be_module, is_meant_as_module

StrPath = str | os.PathLike[str]


def make_target(
    host: Host,
    paths: Iterable[StrPath] = (),
    *,
    purpose: str | None = None,
    python: StrPath | None = None,
    pid: int | None = None,
    live: bool = False,
    verbose: bool = False,
    what_if: Iterable[str] = (),
    in_caller: bool = False,
    command: Iterable[str] = (),
) -> Target:
    """`in_caller`: a function of the Python API was called, in the user's own program."""
    env, cwd = _process_setting(host, pid) if pid is not None else (dict(os.environ), _own_cwd())
    env.update(_assignment(each) for each in what_if)
    if isinstance(command, str):
        raise InputError("Give the command as a list of words.")
    command = tuple(command)
    if command and purpose not in ("build", "install"):
        raise InputError("A command needs the purpose build or install.")
    if purpose == "build":
        env = split_variables(command, env)[0]
    names = [_name_of(path) for path in paths]
    if is_install(purpose, names, command):
        purpose = "install"
    locks: tuple[str, ...] = ()
    if names and purpose in (None, "train"):
        as_locks = host.patiently(lambda: {e: as_lock(host, absolute(e)) for e in names})
        names = [name for name in names if not as_locks[name]]
        locks = tuple(dict.fromkeys(filter(None, as_locks.values())))
    modules: list[str] = []
    if names and purpose in (None, "train"):
        modules = host.patiently(
            lambda: [e for e in names if could_be_module(host, e, absolute(e))]
        )
    found = host.patiently(lambda: [_existing(host, e) for e in names if e not in modules])
    source = None
    if purpose == "build":
        # A build file stands for its tree.
        found = [os.path.dirname(path) if _is_document(host, path) else path for path in found]
        folders = [path for path in dict.fromkeys(found) if host.is_dir(path)]
        if len(folders) > 1:
            raise InputError("--for build takes one source folder.")
        source = folders[0] if folders else cwd
        found = [path for path in found if path != source]
    for path in found if purpose != "install" else ():
        if _is_document(host, path) and not path.endswith((".py", ".ipynb")):
            raise InputError(
                f"{path} is text, not a program, a library or a lock file. For a log, use "
                "`envdoctor explain`; for a snapshot, --from."
            )
    scripts = tuple(path for path in dict.fromkeys(found) if is_python_script(host, path))
    if python is None:
        choice = host.patiently(lambda: default_interpreter(host, env, scripts, in_caller))
    else:
        named = host.patiently(lambda: _named_interpreter(host, _name_of(python), env))
        choice = Choice(named, "option")
    for name in modules:
        if not is_meant_as_module(host, name, env, cwd, choice.path):
            _existing(host, name)
    imports = None
    if modules or (scripts and purpose in (None, "train")):
        from envdoctor.targets.script_imports import certain_imports

        tops = (name.partition(".")[0].replace("-", "_") for name in modules)
        imports = tuple(sorted({*certain_imports(host, scripts, cwd), *tops}))
    return Target(
        env, _purpose(purpose), tuple(dict.fromkeys(found)), source, choice.path, pid, cwd,
        live=live, verbose=verbose, python_origin=choice.origin, python_refusal=choice.refusal,
        modules=tuple(dict.fromkeys(modules)), active_python=choice.active,
        scripts=scripts, imports=imports, command=command, locks=locks,
    )  # fmt: skip


def is_install(purpose: str | None, paths: Sequence[str], command: Sequence[str]) -> bool:
    """Whether an install is to be judged: a command, a saved report, or wheels."""
    wheels = all(each.lower().endswith(".whl") for each in paths)
    return (
        bool(paths or command) if purpose == "install" else bool(paths and wheels and not purpose)
    )


def refuse_install(target: Target) -> None:
    """For a report or a snapshot, which would seem to pass a wheel that it has not judged."""
    if is_install(target.purpose, target.paths, target.command):
        raise InputError("Only `envdoctor check` judges a wheel or a report of pip.")


def _name_of(path: StrPath) -> str:
    try:
        return os.fsdecode(path)
    except TypeError:
        raise InputError(f"{path!r} is not a path.") from None


def _is_document(host: Host, path: str) -> bool:
    """Text that nothing would try to load. Text in a library's place is a fault to report."""
    if re.search(r"(?i)\.(so(\.[\w.]+)?|dll|pyd|exe)$", path):
        return False
    head = known(host.read_head(path, 256), b"")
    runnable = head.startswith(b"#!") or (sys.platform != "win32" and host.can(path, os.X_OK))
    return bool(head) and not runnable and not re.search(rb"[\0-\x08\x7f]", head)


def _purpose(name: str | None) -> Purpose | None:
    for purpose in (None, *PURPOSES):
        if name == purpose:
            return purpose
    raise InputError(f"The purpose is build, train or install, not {name!r}.")


def _own_cwd() -> str | None:
    try:
        return os.getcwd()
    except OSError:
        return None


def absolute(path: str) -> str:
    path = os.path.expanduser(path)
    if not os.path.isabs(path):
        path = os.path.join(_own_cwd() or "/proc/self/cwd", path)
    # Taking out ".." would be wrong after a link to a folder.
    return path if ".." in path.split("/") else os.path.normpath(path)


def _process_setting(host: Host, pid: int) -> tuple[dict[str, str], str | None]:
    if sys.platform != "linux":
        raise InputError("--pid works on Linux only.")
    raw = host.read_bytes(f"/proc/{pid}/environ")
    if isinstance(raw, Absent):
        raise InputError(f"There is no process {pid}.")
    if isinstance(raw, Unknown):
        raise InputError(f"Cannot examine process {pid}: {raw.reason}. Run as its user.")
    ids = re.search(r"(?m)^Uid:\s+(\d+).*\nGid:\s+(\d+)", host.text(f"/proc/{pid}/status"))
    if ids is None:
        raise InputError(f"There is no process {pid}.")
    if int(ids[1]) != os.geteuid():
        host.run_children_as(int(ids[1]), int(ids[2]))
    pairs = (os.fsdecode(entry).partition("=") for entry in raw.split(b"\0"))
    env = {name: value for name, equals, value in pairs if name and equals}
    return env, host.readlink(f"/proc/{pid}/cwd")


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise InputError(f"--env takes NAME=VALUE, not {text!r}.")
    return (name.upper() if sys.platform == "win32" else name), value


def _existing(host: Host, path: str) -> str:
    """An absolute path; or a bare library name, which the loader model then looks up."""
    full = absolute(path)
    found = host.stat(full)
    if isinstance(found, Unknown):
        raise InputError(f"{found.reason[0].upper()}{found.reason[1:]}.")
    if host.is_file(full) or host.is_dir(full):
        return full
    if not isinstance(found, Absent):
        raise InputError(f"{path} is not a file or a folder.")
    if host.is_dangling(full):
        raise InputError(f"{path} is a broken link to {host.readlink(full)}.")
    if re.fullmatch(r"lib[\w+.-]+\.so(\.[\w.]+)?", path):
        return path
    on_path = known(host.which(path, os.environ), None) if os.sep not in path else None
    near = f" Did you mean {on_path}?" if on_path else _nearby(host, full)
    raise InputError(f"{path} does not exist.{near}")


def _nearby(host: Host, path: str) -> str:
    folder, name = os.path.split(path)
    return suggestion(name, host.names(folder)[:2000], closeness=0.75)


def _named_interpreter(host: Host, name: str, env: Mapping[str, str]) -> str:
    path = absolute(name)
    if mount := host.stall_behind(path):
        raise InputError(f"{mount} does not answer.")
    bare = os.path.basename(name) == name
    if found := interpreter_in(host, path) or (bare and known(host.which(name, env), None)):
        return found
    if host.is_file(path) and host.can(path, os.X_OK):
        return path
    if host.is_dangling(path):
        raise InputError(f"{name} is a broken link to {host.readlink(path)}. Recreate the venv.")
    hint = "" if host.exists(path) else _nearby(host, path)
    hint = hint or " Give a python program, or the folder of a venv or conda environment."
    raise InputError(f"There is no Python interpreter at {name}.{hint}")
