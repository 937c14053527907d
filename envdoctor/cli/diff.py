"""`envdoctor diff`."""

import os
import re
from collections.abc import Iterator

import click

from envdoctor.api import examination
from envdoctor.api.snapshot import take_snapshot
from envdoctor.cli import common
from envdoctor.model.errors import InputError
from envdoctor.model.hostlist import natural
from envdoctor.model.target import Policy, Target
from envdoctor.redact.folders import without_numbers
from envdoctor.redact.output import safe
from envdoctor.redact.snapshot import redact
from envdoctor.render.diff import diff_json, diff_markdown, diff_text
from envdoctor.snapshots.batch import Batch
from envdoctor.snapshots.diff import Comparer
from envdoctor.snapshots.store import (
    Document,
    file_identity,
    from_document,
    read_document,
    to_document,
)
from envdoctor.targets.config import Config

_PROGRESS_STEP = 200  # snapshots between two progress messages
_Input = tuple[str, str, Document]  # a node's name, the file's path, and its content


@click.command(short_help="Show what differs between machines.")
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(readable=False), metavar="A [B]..."
)
@common.python_option
@common.format_option()
@click.option("-v", "--verbose", is_flag=True, help="Show every difference.")
def diff(paths: tuple[str, ...], python: str | None, form: str, verbose: bool) -> int:
    """Show what differs among snapshots, the likeliest to matter first.

    One file is compared with this machine. With many files, or a folder, identical nodes are
    grouped. The exit status is 1 if there is a difference.
    """
    files = [file for path in paths for file in _files(path)]
    against_here = len(paths) == 1 and not os.path.isdir(paths[0])
    if python and not against_here:
        raise InputError("--python is for comparing one snapshot with this machine.")
    if len(files) == 1 and not against_here:
        raise InputError(f"{paths[0]} has only one snapshot. Give its file, not the folder.")
    piped: dict[str, Document] = {}
    documents, hint = _with_here(files[0], python) if against_here else (_saved(files, piped), "")
    comparer, mixed = _compared(documents)
    if mixed and not against_here:  # a name would differ from its own placeholder
        comparer, _ = _compared(_saved(files, piped), redacted=True)
    comparison = safe(comparer.result())
    if form == "json":
        common.echo(diff_json(comparison))
    else:
        common.echo((diff_markdown if form == "markdown" else diff_text)(comparison, verbose))
    if hint:
        common.tell(f"envdoctor: {hint}")
    return comparison.exit_status()


def _compared(documents: Iterator[_Input], redacted: bool = False) -> tuple[Comparer, bool]:
    """Also whether only some of them are redacted."""
    batch, comparer, kinds = Batch(examination.registry()), Comparer(), set()
    for name, path, document in documents:
        snapshot = batch.read(document, path)
        kinds.add(was_redacted := bool(document.get("redacted")))
        if snapshot.unrecorded if was_redacted else redacted:  # an older release hid fewer names
            snapshot = redact(snapshot)
        comparer.add(name, snapshot, examination.judge_findings(snapshot))
    return comparer, len(kinds) > 1


def _files(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    try:
        names = [name for name in os.listdir(path) if name.lower().endswith(".json")]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    files = [os.path.join(path, name) for name in sorted(names, key=natural) if name[0] != "."]
    if not (files := list(filter(os.path.isfile, files))):
        raise InputError(f"{path} holds no snapshot: none of its files ends in .json.")
    return files


def _saved(files: list[str], piped: dict[str, Document]) -> Iterator[_Input]:
    """`piped` keeps those that cannot be read a second time."""
    with common.progress_line() as progress:
        for number, (name, path) in enumerate(zip(_names(files), files, strict=True), 1):
            if number % _PROGRESS_STEP == 0:
                progress(f"Read {number} of {len(files)} snapshots")
            document = piped.get(path) or read_document(path)
            if path == "-" or not os.path.isfile(path):
                piped[path] = document
            yield name, path, document


def _names(files: list[str]) -> list[str]:
    """Name each node after its file. Use the whole paths if two files have the same name."""
    stems = [os.path.basename(path) for path in files]
    stems = [stem[:-5] if stem.lower().endswith(".json") else stem for stem in stems]
    for names in (stems, files):
        if len(set(names)) == len(files):
            return names
    return [f"{path} ({number})" for number, path in enumerate(files, 1)]


def _with_here(path: str, python: str | None) -> tuple[Iterator[_Input], str]:
    """The file, and this machine examined in the same way; and a hint if their Pythons differ."""
    document = read_document(path)
    saved = from_document(document, examination.registry(), path)
    target, ids = saved.target, examination.registry().ids()
    if not python and document.get("python_named"):
        python = _if_trusted(target.python or "", document.get("python_seal"))
    # The saved machine may have had a plug-in whose ids are not known here.
    policy = Policy(tuple(id for id in saved.policy.ignore if id in ids))
    locks = tuple(each for each in target.locks if os.path.isfile(each.partition("[")[0]))
    config = Config(target.needs, policy, locks=locks)
    paths = [*_paths_here(target), *target.modules]
    here = take_snapshot(target.purpose, python, config=config, paths=paths, verbose=target.verbose)
    if document.get("redacted"):
        saved, here = redact(saved), redact(here)
    inputs = (path, path, document), ("this machine", "this machine", to_document(here))
    return iter(inputs), _python_hint(saved.target.python, here.target.python)


def _python_hint(saved: str | None, here: str | None) -> str:
    if not saved or not here or without_numbers(saved) == without_numbers(here):
        return ""
    return (
        f"The snapshot examined the Python at {saved}, but this run examined {here}. "
        "Give --python to compare the same environment."
    )


def _paths_here(target: Target) -> Iterator[str]:
    """The saved PATHs. Those in the saved working folder are looked for in ours first."""
    source = [target.source] if target.source and target.source != target.cwd else []
    for path in (*target.paths, *source):
        within = path.removeprefix(os.path.join(target.cwd, "")) if target.cwd else path
        yield within if os.path.lexists(within) else path


def _if_trusted(python: str, identity: object) -> str | None:
    """The path if it is safe to start. An untrusted snapshot can name any program."""
    folder, name = os.path.split(python)
    on_path = os.path.isabs(folder) and folder in os.get_exec_path()
    named_here = identity and identity == file_identity(python)
    trusted = named_here or (on_path and re.fullmatch(r"python[\d.]*(\.exe)?", name))
    return python if trusted and os.path.isfile(python) else None
