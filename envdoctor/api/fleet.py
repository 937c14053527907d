"""Both ends of `envdoctor fleet`: the one that asks, and the one that runs on each node."""

import json
import os
import shlex
import signal
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple
from zipimport import zipimporter

from envdoctor.api import examination
from envdoctor.api.snapshot import take_snapshot
from envdoctor.cluster import wire
from envdoctor.cluster.job_place import place_in_job
from envdoctor.cluster.launchers import Launch
from envdoctor.cluster.merge import describe_node, merge
from envdoctor.cluster.replies import NodeReplies
from envdoctor.cluster.request import FAILURE, HELLO, SNAPSHOT, Request, pack
from envdoctor.cluster.run import run_launcher
from envdoctor.engine.registry import describe
from envdoctor.facts.fleet import Fleet, Node
from envdoctor.host.machine import own_import_path
from envdoctor.model.comparison import Comparison
from envdoctor.model.diagnosis import Diagnosis
from envdoctor.model.errors import InputError
from envdoctor.model.hostlist import compress, natural
from envdoctor.model.snapshot import Snapshot
from envdoctor.redact.output import safe
from envdoctor.redact.snapshot import scrub
from envdoctor.snapshots import files, store
from envdoctor.snapshots.batch import Batch
from envdoctor.snapshots.codec import encode
from envdoctor.snapshots.diff import Comparer
from envdoctor.targets.config import Config

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_STARTER = os.path.join(_PACKAGE, "cli", "fleet_start.py")
_NEWS_SECONDS, _REMINDER_SECONDS = 1, 10
_DELIVERY_SECONDS = 1


class Survey(NamedTuple):
    fleet: Fleet
    diagnosis: Diagnosis
    comparison: Comparison
    not_saved: tuple[str, ...]  # why, for each snapshot that could not be written
    stale: tuple[str, ...]  # nodes that did not answer, and have a file from an earlier run


def survey(
    launch: Launch,
    request: Request,
    nodes: Sequence[str] = (),
    remote: str | None = None,
    folder: str | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Survey:
    if folder:  # fail now, not after the wait
        files.make_folder(folder)
        for name in nodes or launch.nodes:
            files.check_replaceable(files.path_for_node(folder, name))
    replies = NodeReplies(request.run, nodes or launch.nodes, launch.labelled, exact=bool(nodes))
    command = [*_start_command(remote), "fleet", "--collect", pack(request)]
    launcher = os.path.basename(launch.words[0])
    progress(f"Examining the nodes through {launcher}")
    on_line = _with_progress(replies, progress)
    status = run_launcher(launch.argv(command), launch.env, request.timeout, on_line)
    found = {node.name: node for node in replies.missing_nodes(timed_out=status is None)}
    batch = Batch(examination.registry())
    comparer, diagnoses, not_saved = Comparer(), {}, []
    for name in sorted(replies.snapshots, key=natural):
        try:
            document = store.parse_document(
                replies.snapshots[name].text(store.MAX_BYTES), "The node's reply"
            )
            snapshot = batch.read(document, "The node's reply")
        except InputError as error:
            found[name] = Node(name, "failed", (str(error),))
            continue
        if folder:
            try:
                kept = _with_facts_of(document, scrub(snapshot, {})) if remote else document
                files.write_document(kept, files.path_for_node(folder, name))
            except InputError as error:  # the other nodes' results are still wanted
                not_saved.append(str(error))
        found.setdefault(name, describe_node(name, snapshot))
        diagnoses[name] = examination.judge_findings(snapshot)
        comparer.add(name, snapshot)
    everyone = tuple(found[name] for name in sorted(found, key=natural))
    fleet = Fleet(
        everyone, launcher, status, request.timeout, replies.lost_ranks(), replies.last_lines()
    )
    fleet = safe(fleet)
    diagnosis = merge(examination.registry(), fleet, diagnoses, request.policy)
    silent = (name for name in found if name not in diagnoses)
    stale = tuple(e for e in silent if folder and os.path.isfile(files.path_for_node(folder, e)))
    return Survey(fleet, safe(diagnosis), safe(comparer.result()), tuple(not_saved), stale)


def _with_facts_of(document: store.Document, snapshot: Snapshot) -> store.Document:
    """`--remote` may start an older envdoctor, which leaves in what this one takes out."""
    clean = store.to_document(snapshot)
    return document | {key: clean[key] for key in ("target", "trials", "facts")}


def answer(request: Request) -> None:
    """Examine this node and print the reply. Errors are sent too, as a failed rank may stop all."""
    sender = wire.new_id()

    def send(kind: str, text: str) -> None:
        for line in wire.frames(request.run, sender, kind, text):
            os.write(1, f"{line}\n".encode())  # whole, as ranks share the pipe

    if sys.platform != "win32":  # ssh leaves its command running when it is stopped
        signal.signal(signal.SIGALRM, lambda *_: sys.exit(0))
        signal.alarm(int(request.timeout) + 2)
    send(HELLO, json.dumps(encode(place_in_job(os.environ))))
    required = tuple(id for id in request.policy.require if not id.startswith("fleet."))
    config = Config(request.needs, replace(request.policy, require=required), request.locks)
    try:
        snapshot = take_snapshot(request.purpose, request.python, config=config)
        document = store.to_document(snapshot, python_named=bool(request.python))
    except Exception as error:
        send(FAILURE, safe(str(error) if isinstance(error, InputError) else describe(error)))
    else:
        send(SNAPSHOT, json.dumps(document, separators=(",", ":")))
    if "SLURM_STEP_NODELIST" in os.environ:
        # If any task was killed, srun drops the output still on its way when the last task ends.
        time.sleep(_DELIVERY_SECONDS)


def _start_command(remote: str | None) -> list[str]:
    """The command for a node. By default it is this envdoctor, isolated from PYTHONPATH."""
    if remote is None:
        if isinstance(loader := __spec__.loader, zipimporter):  # the single file has all it needs
            return [sys.executable, "-I", os.path.abspath(loader.archive)]
        # Last comes our own PYTHONPATH, through which a module system may give our dependencies.
        folders = dict.fromkeys([*own_import_path(), *filter(os.path.isabs, sys.path)])
        return [sys.executable, "-I", _STARTER, pack(list(folders))]
    try:
        return shlex.split(remote)
    except ValueError as error:
        raise InputError(f"--remote is not a command: {error}.") from None


def _with_progress(replies: NodeReplies, progress: Callable[[str], None]) -> Callable[[str], None]:
    told, when = 0, time.monotonic()

    def on_line(line: str) -> None:
        nonlocal told, when
        replies.on_line(line)
        answered = len(replies.snapshots)
        if time.monotonic() - when >= (_NEWS_SECONDS if answered != told else _REMINDER_SECONDS):
            told, when, waiting = answered, time.monotonic(), replies.unanswered()
            rest = f"; waiting for {compress(waiting)}" if waiting else ""
            progress(f"Nodes that have answered: {answered}{rest}")

    return on_line
