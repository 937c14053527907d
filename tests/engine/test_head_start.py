"""Facts that a fork works out are the usual ones, and nothing depends on the fork."""

import json
import os
import subprocess
import sys

import pytest
from support.build import link, write
from support.doctor import CHECKOUT, DOCTOR
from support.wrecked import PREFLIGHT, Run, examine, with_dead_mounts

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs two cores of Linux"
)

# It says on standard error if it lists the packages itself. `trouble` happens in the fork.
WATCHED = """
import os, sys, time
sys.path.append({checkout!r})
from envdoctor.probes.python import packages
parent, listed = os.getpid(), packages._listed
def watched(*arguments):
    if os.getpid() == parent:
        print("listed here", file=sys.stderr)
    else:
        {trouble}
    return listed(*arguments)
packages._listed = watched
{before}
import envdoctor.cli.main as m; m.main()
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The packages of an environment in which one needs a newer version of another."""
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    site = next(tmp_path.glob("env/lib/python*/site-packages"))
    write(site / "jax-0.4.30.dist-info/METADATA", "Version: 0.4.30\nRequires-Dist: six>=2\n")
    write(site / "six-1.0.dist-info/METADATA", "Version: 1.0\n")
    write(site / "jax/__init__.py")
    return site


def watched(*words, trouble="pass", before=""):
    """What was found, and whether the doctor's own process listed the packages."""
    code = WATCHED.format(checkout=str(CHECKOUT), trouble=trouble, before=before)
    run = Run([*DOCTOR[:3], code, "check", "--python", "env", "--format", "json", *words]).finish()
    said = json.loads(run.out)
    assert "python.version-conflict" in [each["id"] for each in said["findings"]]
    return [said[key] for key in ("findings", "passed", "skipped")], "listed here" in run.err


@pytest.mark.parametrize("words", [(), ("--for", "train")])
def test_one_core_and_two_find_the_same(site, words):
    alone, here = watched(*words, before="os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])")

    assert here
    assert watched(*words) == (alone, False)


@pytest.mark.parametrize(
    "trouble", ["os.kill(os.getpid(), 9)", "raise MemoryError", "time.sleep(600)"]
)
def test_what_a_fork_does_not_deliver_is_probed_for_as_usual(site, trouble):
    assert watched(trouble=trouble) == (watched()[0], True)


def test_a_process_with_another_thread_is_not_forked(site):
    before = "import threading; threading.Timer(600, int).start()"
    assert watched(before=before)[1]


def test_a_package_on_a_dead_mount_is_named(site, tmp_path):
    link(site / "numpy-2.0.dist-info", tmp_path / "dead/folder")
    under, env = with_dead_mounts(tmp_path / "dead"), {"ENVDOCTOR_DEADLINE": 3}

    answer = examine("train", "--python", "env", under=under, env=env)

    assert [each.partition(",")[0] for each in answer.crashes] == [
        f"{tmp_path}/dead did not answer"
    ]
    assert "python.version-conflict" in answer.problems


def test_the_python_api_does_not_fork_its_caller():
    code = "import os; os.fork = lambda: os._exit(9)\n" + PREFLIGHT[-1]
    code += "\nenvdoctor.diagnose(); envdoctor.report()"
    assert Run([*PREFLIGHT[:-1], code]).finish().status == 0
