"""The examination behind preflight(), in a process of its own."""

import json
import os
import signal
import sys
from dataclasses import replace
from functools import wraps
from typing import Any

from envdoctor.api import examination
from envdoctor.facts.python import Interpreter
from envdoctor.model.errors import InputError
from envdoctor.model.target import Needs, Policy, Target
from envdoctor.plugin import Absent, Host, Unknown
from envdoctor.probes.python import interpreter
from envdoctor.snapshots.codec import encode
from envdoctor.targets.locks import with_locks
from envdoctor.targets.script_imports import certain_imports


def main(request: dict[str, Any]) -> None:
    reply = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # a plug-in may print
    if sys.platform != "win32":
        # If the caller ignores it, so do we, and could not learn how our own children end.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    answer: dict[str, Any]
    try:
        answer = {"diagnosis": _examine(request)}
    except InputError as error:
        answer = {"bad_call": str(error)}
    with reply:
        reply.write(f"\n{json.dumps(answer)}")
    os._exit(0)  # without waiting for a thread that a plug-in started


def _examine(request: dict[str, Any]) -> Any:
    _import_from(tuple(request["sys_path"]))
    target = Target(
        request["env"], "train", python=sys.executable, pid=request["pid"], cwd=request["cwd"],
        needs=Needs(**request["needs"]), python_origin="caller",
    )  # fmt: skip
    policy = Policy(tuple(request["ignore"]), tuple(request["require"]))
    with examination.this_machine() as host:
        imports = {*request["frameworks"], *certain_imports(host, request["scripts"])}
        if imports or request["scripts"]:  # otherwise what the job imports is not known
            target = replace(target, imports=tuple(sorted(imports)))
        target = with_locks(host, target, request["locks"])
        return encode(examination.verdict_on(host, target, policy, may_fork=True)[1])


def _import_from(sys_path: tuple[str, ...]) -> None:
    """Use the caller's sys.path, which has the script's folder and what the script added."""
    probe = interpreter.interpreter

    @wraps(probe)
    def as_the_caller(host: Host, target: Target) -> Interpreter | Absent | Unknown:
        found = probe(host, target)
        return replace(found, sys_path=sys_path) if isinstance(found, Interpreter) else found

    interpreter.interpreter = as_the_caller  # before any registry finds it
