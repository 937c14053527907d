"""A pass needs every line to be accounted for."""

import subprocess

import pytest
from support.doctor import doctor
from support.pastes import collect_env, nvcc, pip_list, smi

import envdoctor

REPORTS = {
    "collect_env": collect_env(pins=["numpy==1.26.4"]),
    "nvidia-smi": smi(),
    "several": smi() + nvcc("12.4") + pip_list("numpy==1.26.4", "exceptiongroup==1.2.0"),
}
NOTE = "Could not find cuda drivers on your machine, GPU will not be used.\n"
ADVICE = "max file descriptors [4096] for elasticsearch process is too low, increase to [65535]\n"
FAILURES = [
    "Aborted",
    "Terminated",
    "ninja: build stopped: subcommand failed.",
    "srun: error: node3: task 0: Exited with exit code 1",
    "slurmstepd: error: *** JOB 5 ON node3 CANCELLED AT 2025-03-01T10:00:00 DUE TO TIME LIMIT ***",
    "make[2]: *** [Makefile:12: all] Error 2",
    "trainer-1 exited with code 1",
    "    Exit Code:    1",
    "trainer-7d9f   0/1     CrashLoopBackOff   5   3m",
    "mpirun noticed that process rank 0 with PID 7 on node n1 exited on signal 6 (Aborted).",
    "##[error]Process completed with exit code 1.",
    "error: subprocess-exited-with-error",
    "error[E0425]: cannot find value `x` in this scope",
    "ERROR: Build did NOT complete successfully",
    "FAILED tests/test_fit.py::test_loss - assert 1 == 2",
    "Process finished with exit code -1073740791 (0xC0000409)",
    "python.exe has stopped working",
    "EXIT_CODE=1",
    "Status: Failed",
    "Hi, my job hangs after the first step",
    "loss became NaN",
    "torchrun: ChildFailedError",
    "worker[3]: Shutting Down",
    "Trace/BPT trap: 5",
    "** BUILD INTERRUPTED **",
]
NO_WORD_OF_TROUBLE = [
    "the solver diverged at step 12",
    "solver: residual grew without bound",
    "Giving the GPU back, too hot",
    "Abgebrochen",
    "計算を中止しました",
    "[12:00:01] watchdog bit",
]
AROUND = [
    "Hi all,",
    "Here is my environment:",
    "Does this look right?",
    "Thanks in advance!",
    "Is anything wrong here?",
    "Any help is appreciated.",
    "Best regards,\nSam",
    "### System Info",
    "```",
    "<details>",
    "$ nvidia-smi",
    "(base) sam@node3:~/work$ python -m torch.utils.collect_env",
    "[sam@login1 ~]$",
    "PS C:\\Users\\sam> nvidia-smi",
    "!nvidia-smi",
    "Mon Mar  3 10:00:00 2025",
]


def status(text):
    return envdoctor.explain(text).exit_status()


@pytest.mark.parametrize("failure", FAILURES + NO_WORD_OF_TROUBLE)
def test_a_failure_beside_a_healthy_report_is_no_pass(failure):
    for report in REPORTS.values():
        for text in (
            f"{report}{failure}\n",
            f"{failure}\n{report}",
            f"{report}{failure}\n{report}",
        ):
            diagnosis = envdoctor.explain(text)

            assert diagnosis.exit_status() == 3, text
            assert failure.split()[-1] in diagnosis.skipped[0].reason


@pytest.mark.parametrize(
    "first, failures", [(NOTE, FAILURES + NO_WORD_OF_TROUBLE), (ADVICE, FAILURES)]
)
def test_a_note_or_a_start_up_warning_explains_no_failure(first, failures):
    assert status(first) == 0
    assert [each for each in failures if status(first + each) != 3] == []


def test_a_warning_in_a_log_with_no_sign_of_failure_is_the_whole_answer():
    done = doctor("explain", "-", input=f"{ADVICE}started\ndone\n")

    assert done.returncode == 0
    assert "limits.open-files" in done.stdout and "ould not" not in done.stdout


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_an_unknown_failure_beside_a_finding_does_not_read_as_a_broken_tool(form):
    done = doctor("explain", "-", "--format", form, input=f"{ADVICE}started\nAborted\n")

    assert done.returncode == 3 and "limits.open-files" in done.stdout
    assert "the cause of the failure in line 3 was not found" in done.stdout
    assert "could not run" not in done.stdout.lower()


@pytest.mark.parametrize("form", ["text", "markdown", "json"])
@pytest.mark.parametrize("ending", ["Killed", "exit code 137"])
def test_a_failure_with_only_a_suspected_cause_does_not_read_as_healthy(ending, form):
    done = doctor("explain", "-", "--format", form, input=f"{smi()}{ending}\n")
    words = " ".join(done.stdout.split())

    assert done.returncode == 0
    assert "The log shows a failure" in words
    assert "No problems found" not in words and "fit together" not in words


def test_a_suspicion_from_a_warning_does_not_explain_a_later_failure():
    warning = "UserWarning: No CUDA GPUs are available\n  return count() > 0\n"

    assert status(warning) == 0
    assert status(warning + "KeyError: 'label'") == 3
    assert status("RuntimeError: No CUDA GPUs are available\nmake: *** [run] Error 1") == 0


@pytest.mark.parametrize("words", AROUND)
def test_greetings_and_prompts_around_a_healthy_report_still_pass(words):
    assert [status(f"{words}\n{each}{words}\n") for each in REPORTS.values()] == [0, 0, 0]


def test_the_names_of_counters_are_no_failures():
    report = """==============NVSMI LOG==============
Driver Version                            : 550.54.15
CUDA Version                              : 12.4
Attached GPUs                             : 1
GPU 00000000:01:00.0
    Product Name                          : Tesla T4
    Clocks Event Reasons
        HW Slowdown                       : Not Active
    ECC Errors
        Volatile
            DRAM Uncorrectable            : 0
    Remapped Rows
        Remapping Failure Occurred        : No
"""

    assert status(report) == 0


@pytest.mark.parametrize("command", ["gcc --version", "gcc -v", "ldd /bin/sh", "uname -a"])
def test_what_real_tools_print_is_part_of_a_report(command):
    assert status(f"{smi()}$ {command}\n{subprocess.getoutput(command)}\n") == 0


@pytest.mark.parametrize("form", ["text", "markdown", "json"])
def test_a_pass_says_how_little_it_covers_and_a_failure_takes_it_back(form):
    healthy = doctor("explain", "-", "--format", form, input=smi())
    failed = doctor("explain", "-", "--format", form, input=smi() + "Aborted\n")

    assert (healthy.returncode, failed.returncode) == (0, 3)
    assert "fit together" in healthy.stdout
    assert "No problems found" not in failed.stdout and "Aborted" in failed.stdout


@pytest.mark.parametrize(
    "line, is_failure",
    [
        ("train_error: 1.251", False),
        ("epoch 3, test error: 0.12, loss: 0.4", False),
        ("mean absolute error: 3.2e-05 - val_loss: 0.4", False),
        ("error: 1.5 is not a whole number", True),
        ("ERROR: 404", True),
        ("PASSED test_fit.py::test_retry[error: no answer]", False),
        ("test_fit.py::test_retry[error: no answer] PASSED [ 50%]", False),
        ("test_fit.py::test_retry[error: no answer] FAILED [ 50%]", True),
    ],
)
def test_an_error_that_is_measured_or_tested_is_not_called_the_failure(line, is_failure):
    reason = envdoctor.explain(line).skipped[0].reason

    assert reason.startswith("the cause of the failure") == is_failure


@pytest.mark.parametrize("steps", [1, 100_000])
@pytest.mark.parametrize(
    "line", ["No CUDA GPUs are available", "CUDA error: no CUDA-capable device is detected"]
)
def test_a_job_that_finds_no_gpu_and_finishes_is_not_said_to_have_failed(line, steps):
    worked = f"{line}\n" + "epoch 1 loss 0.3\n" * steps
    finished = envdoctor.explain(worked + "Training finished\n")

    assert finished.warnings and not finished.not_checked
    for ending in ("Killed\ndone\n", "the job hangs here\n"):
        assert envdoctor.explain(worked + ending).not_checked


@pytest.mark.parametrize(
    "ending, is_failure",
    [
        ("Epoch 1/2\n", False),
        ("Successfully installed idna-3.10\n", False),
        ("", True),
        ("Epoch 1/2\nrank 1 died\n", True),
        ("exit code 1\nupload finished\n", True),
    ],
)
def test_an_error_after_which_the_job_works_on_only_may_be_a_failure(ending, is_failure):
    diagnosis = envdoctor.explain(f"error: the first attempt gave no answer\n{ending}")

    assert diagnosis.exit_status() == 3
    assert diagnosis.skipped[0].reason.startswith("the cause of the failure") == is_failure
