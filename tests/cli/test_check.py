"""The contract of `envdoctor check`."""

import fcntl
import json
import os
import pty
import struct
import subprocess
import sys
import termios

import pytest
from support.build import executable, library, write
from support.doctor import CHECKOUT, DOCTOR, PLAIN_ENV, doctor, problems

import envdoctor
from envdoctor.api.examination import registry
from envdoctor.cli.common import progress_line

BROKEN = ("--env", "LD_PRELOAD=/gone/libhook.so", "--fail-on", "warning")


def test_a_plain_run_shows_each_area_within_80_columns():
    done = doctor()
    names = {line[6:15].strip() for line in done.stdout.splitlines()}
    assert {"System", "Driver", "GPUs", "Toolkit", "cuDNN", "BLAS", "OpenCL", "Allocator"} <= names
    assert {"Python", "Limits"} <= names
    assert all(len(line) <= 80 or " " not in line.strip() for line in done.stdout.splitlines())
    assert (done.returncode, done.stderr) == (0, "")


def test_json_is_one_object_with_the_contracts_keys():
    answer = json.loads(doctor(*BROKEN, "--format", "json").stdout)
    keys = {"id", "severity", "subject", "summary", "evidence", "fix", "caused_by"}
    assert answer["schema"] == 1
    assert keys <= answer["findings"][0].keys()
    assert all({"id", "reason"} <= each.keys() for each in answer["skipped"])


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (BROKEN, 1),
        ((*BROKEN, "--fail-on", "never"), 0),
        ((*BROKEN, "--ignore", "allocator.preload-broken"), 0),
        (("--require", "allocator.preload-broken"), 0),
        (("/bin/sh", "--require", "cuda.compiler-unsupported"), 3),
        (("/bin/sh", *BROKEN, "--require", "cuda.compiler-unsupported"), 1),
    ],
)
def test_exit_status(arguments, status):
    assert doctor(*arguments).returncode == status


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--ignore", "driver.to-old"), "Did you mean driver.too-old?"),
        (("--python", "/usr/bin/pyhton3"), "Did you mean python3?"),
        (("--python", "/nowhere/at/all"), "venv"),
        (("reprot",), "Did you mean report?"),
        (("./missing",), "does not exist"),
        (("/dev/null",), "not a file"),
        (("--for", "fun"), "build"),
        (("--for", "build", "cmake", "-S", "."), "goes after --"),
        (("--for", "build", "sh"), "goes after --"),
        (("--for", "build", "no-such-folder"), "does not exist"),
        (("--for", "install", "torch"), "-- pip install"),
        (("--for", "install", "gone.whl"), "does not exist"),
        (("--", "sh", "-c", "make"), "needs --for"),
        (("--need", "gpu=1"), "Did you mean gpus?"),
        (("--env", "LD_PRELOAD"), "NAME=VALUE"),
        (("--pid", "99999999"), "no process"),
        (("--pid", "abc"), "--pid takes the number of a process, as `ps` or `pgrep NAME` shows"),
        (("--pid", "0"), "not '0'"),
        (("fleet", "--timeout", "2m"), "--timeout takes a whole number of seconds"),
        (("--from", "x.json", "--live"), "--live"),
    ],
)
def test_a_bad_call_gets_one_line_and_exit_2(arguments, words):
    done = doctor(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr


def on_a_terminal(**env):
    ours, theirs = pty.openpty()
    with subprocess.Popen([*DOCTOR, "/bin/sh"], stdout=theirs, env={**PLAIN_ENV, **env}):
        text = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    return text


def test_colour_is_for_terminals_only():
    assert b"\x1b[" in on_a_terminal()
    assert b"\x1b[" not in on_a_terminal(NO_COLOR="1")
    assert "\x1b[" not in doctor(*BROKEN).stdout


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_a_name_inside_a_binary_stays_text(tmp_path, form):
    name = "lib\x1b[2J<b>`x`|\n.so"
    program = executable(tmp_path / "app", "int main() {}", library(tmp_path / "x", soname=name))
    out = doctor(program, "--format", form).stdout
    assert "\x1b" not in out and "x1b" in out
    assert form == "text" or "<b>" not in out.partition("```")[0]


def test_diagnose_gives_the_findings_that_the_command_prints(tmp_path):
    program = executable(tmp_path / "app", "int main() {}", library(tmp_path / "a/b/c/libgone.so"))
    diagnosis = envdoctor.diagnose(program)
    assert [each.summary for each in diagnosis.errors] == [problems(program)[0]["summary"]]
    assert not envdoctor.diagnose(program, ignore=["loader.library-missing"]).findings
    with pytest.raises(ValueError, match="does not exist"):
        envdoctor.diagnose(tmp_path / "missing")


def test_a_run_imports_no_framework_and_no_numpy():
    code = "import sys, envdoctor; envdoctor.diagnose(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=CHECKOUT, text=True).split()
    assert not {"numpy", "torch", "pyopencl", "pynvml"} & set(modules)


def test_an_uninstalled_checkout_runs_as_a_module():
    command = [sys.executable, "-m", "envdoctor", "--version"]
    out = subprocess.check_output(command, cwd=CHECKOUT, text=True)
    assert out == f"envdoctor {envdoctor.__version__}\n"


def test_the_active_environment_is_the_default(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    assert f"{tmp_path}/venv/bin/python" in doctor(env={"VIRTUAL_ENV": tmp_path / "venv"}).stdout
    assert f"{tmp_path}/venv/bin/python" in doctor("--python", tmp_path / "venv").stdout


def test_in_a_job_each_finding_names_its_node():
    env = {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "gpu07"}
    assert "gpu07: LD_PRELOAD" in doctor("--for", "train", *BROKEN, env=env).stdout
    assert problems("--for", "train", *BROKEN, env=env)[0]["nodes"] == ["gpu07"]
    assert "nodes" not in problems("--for", "train", *BROKEN)[0]


def test_each_listed_id_can_be_named_and_has_a_meaning():
    listed = json.loads(doctor("--list", "--format", "json").stdout)["checks"]
    assert {each["id"] for each in listed} >= set(registry().ids())
    registry().validate_ids(each["id"] for each in listed)
    assert all(each["meaning"].endswith(".") for each in listed)


def test_a_text_file_is_a_bad_call_and_a_build_file_stands_for_its_tree(tmp_path):
    notes = write(tmp_path / "Makefile", "all:\n")
    done = doctor(notes)
    assert done.returncode == 2 and "explain" in done.stderr
    assert problems("--for", "build", notes) == problems("--for", "build", tmp_path)


def test_a_python_script_says_which_python_was_examined(tmp_path):
    script = write(tmp_path / "train.py", "import torch\n")
    assert sys.executable in doctor(script, "--python", sys.executable).stdout


def test_a_need_of_gpu_memory_is_unmet_where_it_cannot_be_had():
    assert doctor("--need", "gpu_memory=900T").returncode == 1


def test_a_python_that_cannot_be_examined_is_not_healthy():
    assert doctor("--python", "/bin/ls").returncode == 3


def test_help_is_a_command_too():
    assert "--template" in doctor("help", "report").stdout


@pytest.mark.parametrize("path", [None, ["/bin/sh"]])
def test_diagnose_refuses_what_is_no_path(path):
    with pytest.raises(envdoctor.InputError):
        envdoctor.diagnose(path)


@pytest.mark.parametrize(
    ("purpose", "command"), [(None, ["pip", "install", "x"]), ("install", "pip install x")]
)
def test_diagnose_refuses_a_command_that_it_would_not_try(purpose, command):
    with pytest.raises(envdoctor.InputError, match="command"):
        envdoctor.diagnose(purpose=purpose, command=command)


@pytest.mark.parametrize("words", [["build", "--", "make"], ["install"]])
def test_a_need_is_refused_where_it_would_not_be_measured(words):
    done = doctor("check", "--need", "gpus=8", "--for", *words)

    assert done.returncode == 2 and "cannot be used with --need" in done.stderr


@pytest.mark.parametrize("name", ["report", "snapshot"])
def test_only_check_takes_a_wheel(name, tmp_path):
    (wheel := tmp_path / "ops-1.0-py3-none-any.whl").touch()

    done = doctor(name, wheel)

    assert (done.returncode, done.stdout) == (2, "")
    assert "`envdoctor check`" in done.stderr


@pytest.mark.parametrize(("columns", "width"), [(30, 29), (200, 79)])
def test_the_progress_line_fits_the_terminal(monkeypatch, columns, width):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    with open(ours, "rb", 0) as screen, open(theirs, "w") as terminal:
        monkeypatch.setattr(sys, "stderr", terminal)
        with progress_line() as say:
            say("Importing " + "module, " * 20)
        assert max(map(len, screen.read(1000).split(b"\r"))) == width
