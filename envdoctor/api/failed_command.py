"""Explains a command that `envdoctor run` saw fail."""

import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

from envdoctor.api import examination
from envdoctor.api.explain import UNEXPLAINED, explain_chunks
from envdoctor.host import Host
from envdoctor.host.pythons import is_python, shebang_program
from envdoctor.model.diagnosis import Diagnosis
from envdoctor.model.errors import InputError
from envdoctor.model.fact import Unknown, known
from envdoctor.model.finding import row
from envdoctor.model.shell import Command
from envdoctor.model.target import Policy
from envdoctor.running.command import Ending
from envdoctor.running.kernel import KernelWatch
from envdoctor.targets.arguments import make_target
from envdoctor.targets.command_python import program_of, python_of_command

_CRASHES = ("SIGSEGV", "SIGILL", "SIGBUS", "SIGABRT", "SIGFPE", "SIGTRAP")
# Windows says nothing when a program ends with one of these.
_NT_STATUSES = {
    0xC0000005: "access violation",
    0xC000001D: "illegal instruction",
    0xC000007B: "invalid image format",
    0xC00000FD: "stack overflow",
    0xC0000135: "DLL not found",
    0xC0000139: "entry point not found",
    0xC0000142: "DLL initialization failed",
    0xC0000374: "heap corruption",
    0xC0000409: "stack buffer overrun, or abort",
}
_KILL_WORDS = r"(?i)killed|sigkill|signal:? 9\b|(?:code|status)\W{1,4}(?:-9|137)\b|unexpectedly"
_MAX_KERNEL_LINES = 6


def check_python(python: str) -> None:
    """Raises InputError if there is no such interpreter."""
    with examination.this_machine() as host:
        make_target(host, python=python)


def explain_failure(
    command: Sequence[str], ending: Ending, watch: KernelWatch, python: str | None
) -> tuple[list[str], Diagnosis | None]:
    """How it ended, in lines that are read as the end of its output, and the verdict."""
    outputs = [relay.recording.text() for relay in ending.relays]
    with examination.this_machine() as host:
        program = program_of(host, command)
        chosen = python or python_of_command(host, command)
        if ending.refusal:
            notes = [_refusal(host, command[0], ending.refusal)]
            if not program:
                return notes, None
        else:
            notes = [_how_it_ended(command[0], ending.status)]
            notes += _kernel_notes(command, ending, watch, outputs)
    # A plain status says nothing new, and must not be quoted in place of the command's own error.
    plain = any(outputs) and notes[0].endswith(f"status {ending.status}")
    read = (*outputs, *(notes[1:] if plain else notes))
    text = "".join(each.removesuffix("\n") + "\n" for each in read if each)
    python = known(chosen, None)
    if isinstance(chosen, Unknown):
        diagnosis = _without_environment(text, chosen)
    else:
        diagnosis = explain_chunks([text], here=True, python=python)
    did_not_load = ending.refusal or any(each.id.startswith("loader.") for each in diagnosis.errors)
    crashed = _signal(ending.status) in _CRASHES or ending.status in _NT_STATUSES
    if program and (did_not_load or crashed):
        diagnosis = _with_program(diagnosis, program, python)
    return notes, diagnosis


def _signal(status: int) -> str:
    """Its name. A shell script reports its child's as 128 and its number."""
    names = {each.value: each.name for each in signal.Signals}
    return names.get(-status if status < 0 else status - 128, "") if sys.platform != "win32" else ""


def _how_it_ended(name: str, status: int) -> str:
    if status in _NT_STATUSES:
        return f"{name} exited with status 0x{status:08X} ({_NT_STATUSES[status]})"
    if status < 0:
        died = f"{name} was terminated by {_signal(status) or f'signal {-status}'}"
        return f"{died}: {signal.strsignal(-status)}"
    if _signal(status) in (*_CRASHES, "SIGKILL"):
        after = f"as after {_signal(status)}: {signal.strsignal(status - 128)}"
        return f"{name} exited with status {status}, {after}"
    return f"{name} exited with status {status}"


def _refusal(host: Host, name: str, error: OSError) -> str:
    path = name if os.path.dirname(name) else known(host.which(name, os.environ), "")
    if isinstance(error, FileNotFoundError):
        if not host.is_file(path):
            return f"{name}: {error.strerror if path else 'command not found'}"
        if interpreter := shebang_program(host, path):
            return f"{path}: {interpreter}: bad interpreter: {error.strerror}"
        return f"{path}: cannot execute: required file not found"
    return f"{name}: cannot execute: {'Is a directory' if host.is_dir(path) else error.strerror}"


def _kernel_notes(
    command: Sequence[str], ending: Ending, watch: KernelWatch, outputs: Sequence[str]
) -> Iterator[str]:
    """Other jobs share the kernel, and maybe the control group, so a line must name ours."""
    death = _signal(ending.status)
    killed = death == "SIGKILL" or any(re.search(_KILL_WORDS, each[-20_000:]) for each in outputs)
    kills = watch.new_oom_kills() if killed else 0
    if kills:
        rise = f"oom_kill rose by {kills} in {watch.counter_file}"
        yield f"A process of this job was killed by the OOM killer: {rise}"
    # In a container the kernel knows other pids, so a name has to do.
    names = "|".join(re.escape(os.path.basename(word)[:15]) for word in command[:20] if word)
    ties = [rf"(?:\[|process |pid=){ending.pid}\b"]
    if death in _CRASHES:
        ties.append(rf"^(?:traps: )?(?:{names})\[\d+\]")
    if killed:
        ties.append(r"Killed process \d+" if kills else rf"Killed process \d+ \((?:{names})\)")
    ours = [each for each in watch.new_messages() if re.search("|".join(ties), each)]
    yield from (f"kernel: {each}" for each in ours[-_MAX_KERNEL_LINES:])


def _without_environment(text: str, why: Unknown) -> Diagnosis:
    """A fix for the active Python would change an environment that may not have run."""
    diagnosis = explain_chunks([text])
    if not any(each.id.startswith("python.") for each in diagnosis.findings):
        return explain_chunks([text], here=True)
    here = row("Here", f"Not examined: {why.reason}. Name it with --python.")
    findings = (
        replace(each, evidence=(*each.evidence, here), fix=_without_guesses(each.fix))
        for each in diagnosis.findings
    )
    return replace(diagnosis, findings=tuple(findings))


def _without_guesses(steps: Sequence[str]) -> tuple[str, ...]:
    """A command for whichever `python` is active becomes a part of the sentence before it."""
    kept: list[str] = []
    for step in steps:
        if kept and isinstance(step, Command) and step.startswith("python "):
            kept[-1] = f"{kept[-1]} `{step}`, with that environment active."
        else:
            kept.append(step)
    return tuple(kept)


def _with_program(diagnosis: Diagnosis, program: str, python: str | None) -> Diagnosis:
    """Adds what the program would load. What is wrong there is known better than from a log."""
    with examination.this_machine() as host:
        if is_python(program.lower().removesuffix(".exe")):
            return diagnosis  # the libraries that matter come with its imports
        try:
            target = make_target(host, [program], python=python, verbose=True)
        except InputError:
            return diagnosis
        found = examination.verdict_on(host, target, Policy())[1]
    problems = (*found.errors, *found.warnings)
    ids = {each.id for each in problems}
    findings = (*problems, *(each for each in diagnosis.findings if each.id not in ids))
    loads = [replace(a, lines=(*a.lines, *a.details), details=()) for a in found.areas]
    diagnosis = replace(
        diagnosis,
        findings=tuple(sorted(findings, key=lambda each: each.severity.value != "error")),
        areas=() if found.errors else tuple(each for each in loads if each.name == "Loads"),
    )
    if not found.errors:
        return diagnosis
    skipped = tuple(each for each in diagnosis.skipped if each.id != UNEXPLAINED)
    return replace(diagnosis, skipped=skipped, unmet=())
