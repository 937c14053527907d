"""A long log gives the same answer on two cores as on one, whatever becomes of the fork."""

import json
import os
import random
import subprocess
import sys

import pytest
from support.doctor import CHECKOUT, DOCTOR, PLAIN_ENV
from support.pastes import pip_list, smi

from envdoctor.api.explain import signatures

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs two cores of Linux"
)

# With small passages. It names those that its own process reads. `trouble` happens in the fork.
WATCHED = """
import os, sys
sys.path.append({checkout!r})
from envdoctor.logs import match, text
text.PASSAGE, text.MARGIN = 8192, 4096
parent, read = os.getpid(), match.Matcher.read
def watched(matcher, log):
    if os.getpid() == parent:
        print(log.passage.order, file=sys.stderr)
    else:
        {trouble}
    return read(matcher, log)
match.Matcher.read = watched
{start}
"""
MAIN = "import envdoctor.cli.main as m; m.main()"
ONE_CORE = f"os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); {MAIN}"
WORK = "".join(f"wrote part {number} of the table\n" for number in range(300))  # one passage
OOM = "RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB\n"
NO_HEADER = "src/fast.c:3:10: fatal error: zlib.h: No such file or directory\n"


def explained(log, trouble="pass", start=MAIN):
    """The answer, and the passages that the doctor's own process read."""
    code = WATCHED.format(checkout=str(CHECKOUT), trouble=trouble, start=start)
    command = [*DOCTOR[:3], code, "explain", "-", "--format", "json"]
    done = subprocess.run(
        command, input=log, env=PLAIN_ENV, capture_output=True, text=True, timeout=120
    )
    return json.loads(done.stdout), [int(each) for each in done.stderr.split()]


def ids(answer):
    return [each["id"] for each in answer["findings"]]


@pytest.mark.parametrize("seed", range(3))
def test_one_core_and_two_give_the_same_answer(seed):
    seeded = random.Random(seed)
    parts = [each.example + "\n" for each in seeded.sample(signatures().entries, 8)] * 2
    parts += [smi("470.82.01", "11.4"), pip_list("torch==2.5.1+cu124"), NO_HEADER]
    seeded.shuffle(parts)
    log = WORK.join(parts)

    (alone, read_alone), (together, read_here) = explained(log, start=ONE_CORE), explained(log)

    assert together == alone and ids(alone)
    assert set(read_here) < set(read_alone)


@pytest.mark.parametrize(
    "trouble", ["os.kill(os.getpid(), 9)", "log.passage.order == 6 and 1 / 0", "raise MemoryError"]
)
def test_what_the_fork_does_not_deliver_is_read_as_usual(trouble):
    answer, read_here = explained(WORK * 6 + OOM + WORK * 6, trouble)

    assert ids(answer) == ["gpu.memory-low"] and 6 in read_here
    assert read_here == sorted(set(read_here))


@pytest.mark.parametrize(
    "failure, ending",
    [
        ("./fit.sh: line 4:  9120 Killed   python fit.py\n", "JOB 5 DUE TO TIME LIMIT\n"),
        (NO_HEADER, "Successfully installed fast-1.0\n"),
    ],
)
def test_a_line_in_the_forks_half_is_judged_by_the_whole_log(failure, ending):
    log = WORK * 6 + failure + WORK * 12

    assert ids(explained(log)[0])
    assert not ids(explained(log + ending)[0])


def test_a_caller_of_the_python_api_is_not_forked():
    start = "import envdoctor; print(envdoctor.explain(sys.stdin.read()).exit_status())"
    status, read_here = explained(WORK * 6 + OOM + WORK * 6, start=start)

    assert status == 1 and read_here == list(range(len(read_here)))
