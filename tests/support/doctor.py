"""Runs this checkout's doctor as a user would, in a process of its own."""

import json
import os
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

from envdoctor.engine.registry import builtin_checks
from support.forked import Forker

CHECKOUT = Path(__file__).parents[2]
_START = f"import sys; sys.path.append({str(CHECKOUT)!r}); import envdoctor.cli.main as m; m.main()"
DOCTOR = [sys.executable, "-I", "-c", _START]
PLAIN_ENV = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
_READ_AT_THE_START = ("LD_", "LANG", "LC_", "PYTHON", "MALLOC_", "GLIBC_")
# `run` reads /proc/self/environ. A snapshot must agree with a later run that has other hashes.
_NEVER_FORKED = {"run", "snapshot"}


@cache
def _forker():
    return Forker(CHECKOUT, PLAIN_ENV)


def doctor(*arguments, env=None, fresh=False, **options):
    """The environment is PLAIN_ENV with `env` laid over it. `fresh` starts a new interpreter."""
    arguments, given = [*map(str, arguments)], {k: str(v) for k, v in (env or {}).items()}
    env = {**PLAIN_ENV, **given}
    if not (
        fresh
        or os.environ.get("ENVDOCTOR_TEST_FRESH")
        or _NEVER_FORKED.intersection(arguments[:2])
        or any(name.startswith(_READ_AT_THE_START) for name in given)
        or options.keys() - {"cwd", "input"}
    ):
        return _forker().run(arguments, env, timeout=300, **options)
    command = [*DOCTOR, *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=300, **options)


def problems(*arguments, **options):
    """The errors and warnings of a run, in order. A crashed probe or check fails the test."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    done = doctor(*arguments[:end], "--format", "json", *arguments[end:], **options)
    assert done.stdout, done.stderr
    answer = json.loads(done.stdout)
    assert not [each for each in answer["skipped"] if each.get("crashed")]
    return [each for each in answer["findings"] if each["severity"] != "note"]


def text_of(finding):
    """All the words of a finding, as JSON or as an object."""
    fields = finding if isinstance(finding, dict) else vars(finding)
    return "\n".join([fields["subject"], fields["summary"], *fields["evidence"], *fields["fix"]])


def after_fix(finding, command, env=None, **options):
    """Type a JSON finding's commands into a shell, and then the command that had failed."""
    env = {**PLAIN_ENV, **{name: str(value) for name, value in (env or {}).items()}}
    assert finding["commands"]
    script = "\n".join([*finding["commands"], command])
    return subprocess.run(
        ["bash", "-ec", script], env=env, capture_output=True, text=True, timeout=900, **options
    )


def rules(name):
    """A module of checks/, for testing its tables. Checks themselves are run by id."""
    return import_module(f"{builtin_checks().__name__}.{name}")
