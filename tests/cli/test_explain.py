import json
import subprocess
import sys

import pytest
from support.doctor import CHECKOUT, PLAIN_ENV, doctor, problems

NO_IMAGE = "CUDA error: no kernel image is available for execution on the device\n"


def output_of(*command, **env):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, env={**PLAIN_ENV, **env}, **options).stdout


def test_a_powershell_log_gives_the_cause_its_line_and_status_1(tmp_path):
    log = tmp_path / "job.log"
    log.write_text(f"start\n\x1b[31m{NO_IMAGE}", "utf-16", newline="\r\n")

    done = doctor("explain", log)

    assert done.returncode == 1
    assert "gpu.arch-unsupported" in done.stdout and "Line 2" in done.stdout


def test_a_suspicion_fails_only_when_asked_to():
    text = "RuntimeError: No CUDA GPUs are available"

    assert doctor("explain", "-", input=text).returncode == 0
    assert doctor("explain", "-", "--fail-on", "warning", input=text).returncode == 1


def test_an_unknown_error_is_said_to_be_unknown():
    done = doctor("explain", "-", input="ValueError: bad shape\n")

    assert done.returncode == 3
    assert done.stdout.startswith("Could not tell: the cause of the failure in line 1 was not")


@pytest.mark.parametrize(
    "what, words",
    [
        (".", "holds no log"),
        ("job.log", "job.log does not exist."),
        (sys.executable, "is binary"),
        ("driver.to-old", "Did you mean driver.too-old?"),
        ("CUDA error: out of memory", "pipe it"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(what, words, tmp_path):
    done = doctor("explain", what, cwd=tmp_path)

    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr


def test_an_id_prints_its_page():
    assert "Usual causes" in doctor("explain", "Limits.SHM").stdout
    answer = json.loads(doctor("explain", "limits.shm", "--format", "json").stdout)
    assert answer["page"]["id"] == "limits.shm"


@pytest.mark.parametrize(
    "code, id",
    [
        ("import ctypes; ctypes.CDLL('libcudnn.so.1')", "cudnn.missing"),
        ("import ctypes; ctypes.CDLL('/etc/passwd')", "loader.bad-binary"),
        ("import ctypes; ctypes.CDLL('libm.so.6').gone", "loader.symbol-missing"),
        ("open('/dev/full', 'wb', 0).write(b'x')", "limits.disk"),
        ("[open('/dev/null') for _ in (r.setrlimit(7, (9, 9)) or range(20))]", "limits.open-files"),
        ("r.setrlimit(r.RLIMIT_AS, (2**30, 2**30)); bytearray(2**31)", "limits.memory"),
        (
            "import subprocess; subprocess.run('nvcc', env={'PATH': '/none'})",
            "cuda.toolkit-missing",
        ),
    ],
)
def test_real_failures_of_python_and_the_loader_are_explained(code, id):
    log = output_of(sys.executable, "-c", f"import resource as r; {code}")

    assert problems("explain", "-", input=log)[0]["id"] == id


def test_only_here_examines_this_machine():
    log = (
        "CalledProcessError: Command '['gcc', '/t/main.c', '-O3']' returned non-zero exit status 1"
    )
    (suspected,) = problems("explain", "-", input=log)
    answer = json.loads(doctor("explain", "-", "--here", "--format", "json", input=log).stdout)
    (examined,) = [each for each in answer["findings"] if each["id"] == suspected["id"]]

    assert not any(line.startswith("Here") for line in suspected["evidence"])
    assert any(line.startswith("Here") for line in examined["evidence"])


def test_a_plain_check_imports_nothing_of_explain():
    code = "import sys, envdoctor.cli.check, envdoctor.api.examination as a; "
    code += "a.registry(); print(*sys.modules)"
    modules = output_of(sys.executable, "-c", code, PYTHONPATH=str(CHECKOUT)).split()

    assert "envdoctor.api" in modules
    assert [each for each in modules if "explain" in each or "signatures" in each] == []


TEMPLATES = ("caffe", "pytorch", "tensorflow", "jax", "paddle", "vllm")
FORMS = [("--format", form) for form in ("text", "markdown", "json")]


@pytest.fixture(scope="module")
def without_a_gpu(tmp_path_factory):
    """A snapshot of this machine, less any NVIDIA driver that it has."""
    document = json.loads(doctor("snapshot", "-v").stdout)
    for key in document["facts"]:
        if key.startswith(("nvidia.", "pci.")):
            document["facts"][key] = {"absent": "no NVIDIA driver"}
    path = tmp_path_factory.mktemp("own") / "a.json"
    path.write_text(json.dumps(document, indent=1))
    return path


def quoted_lines(text):
    found = json.loads(doctor("explain", "-", "--format", "json", input=text).stdout)["findings"]
    return [line for each in found for line in each["evidence"] if line.startswith("Line ")]


@pytest.mark.parametrize(
    "command",
    [
        *((*verb, *form) for verb in (("report",), ("check", "-v")) for form in FORMS),
        *(("report", "--template", name) for name in TEMPLATES),
    ],
)
def test_our_own_inventory_is_no_complaint_but_the_log_round_it_is(command, without_a_gpu):
    own = doctor(*command, "--from", without_a_gpu).stdout

    (line,) = quoted_lines(own + NO_IMAGE)

    assert own and "no kernel image" in line


def test_a_users_template_is_no_complaint_but_a_programs_like_words_are(without_a_gpu, tmp_path):
    (tmp_path / "t.txt").write_text("* My driver: {area:driver}\n{area:gpus}\n")
    own = doctor("report", "--template", tmp_path / "t.txt", "--from", without_a_gpu).stdout

    assert "no NVIDIA driver" in own and not quoted_lines(own)
    assert quoted_lines(own + "RuntimeError: no NVIDIA driver\n")


def test_a_snapshot_is_judged_and_not_read_as_a_log(without_a_gpu):
    assert doctor("explain", without_a_gpu).stdout == doctor("--from", without_a_gpu).stdout
    assert len(quoted_lines(f"{without_a_gpu.read_text()}\n{NO_IMAGE}")) == 1
    assert "diff FILE" in doctor("explain", without_a_gpu, "--here").stderr


def test_here_examines_the_interpreter_that_is_named():
    named = ("explain", "-", "--python", "/gone/python")

    assert "no Python interpreter at /gone" in doctor(*named, "--here", input=NO_IMAGE).stderr
    assert "needs --here" in doctor(*named, input=NO_IMAGE).stderr


def test_an_empty_pipe_is_told_of_standard_error():
    assert "2>&1" in doctor("explain", "-", input="").stdout
    assert "2>&1" not in doctor("explain", "-", input="It went wrong\n").stdout
