import json
import shlex

import pytest
from support.build import write
from support.doctor import DOCTOR, doctor
from support.parts import part, program
from support.standin_driver import A100, LIB, Machine


def fleet(*arguments, **options):
    done = doctor("fleet", "--format", "json", *arguments, **options)
    assert done.stdout, done.stderr
    answer = json.loads(done.stdout)
    errors = [each for each in answer["findings"] if each["severity"] == "error"]
    return done.returncode, {node["name"]: node["state"] for node in answer["nodes"]}, errors


def pdsh(nodes, script=""):
    """Real pdsh, whose exec module runs every "node" here."""
    return [
        "--",
        program("pdsh"),
        "-R",
        "exec",
        "-w",
        nodes,
        "sh",
        "-c",
        f'{script}\nexec "$@"',
        "-",
    ]


def mpirun(ranks, script, *options):
    local = ["--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo"]
    wrapper = ["sh", "-c", f'R=$OMPI_COMM_WORLD_RANK; {script}\nexec "$@"', "-"]
    return ["--", program("mpirun"), *local, "-np", ranks, *options, *wrapper]


def test_the_same_finding_on_several_nodes_is_given_once(tmp_path):
    launcher = pdsh("a[1-3]", "echo Last login: today; [ %h = a2 ] || export LD_PRELOAD=/gone.so")

    status, states, _ = fleet("--fail-on", "warning", "-o", tmp_path, *launcher)
    text = doctor("fleet", *launcher).stdout

    assert (status, list(states)) == (1, ["a1", "a2", "a3"])
    assert text.count("allocator.preload-broken") == 1
    assert "a[1,3]: " in text
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a1.json", "a2.json", "a3.json"]


def test_an_old_snapshot_of_a_silent_node_is_kept_and_named(tmp_path):
    doctor("snapshot", "-o", tmp_path / "a2.json")
    launcher = pdsh("a[1-3]", "[ %h = a1 ] || exit 1")

    done = doctor("fleet", "-o", tmp_path, *launcher)

    assert "The snapshot of a2 in" in done.stderr and "earlier run" in done.stderr
    assert (tmp_path / "a2.json").exists()


def test_nodes_that_hang_or_cannot_be_reached_are_named():
    script = "case %h in a2) sleep 60;; a3) echo no route; exit 255;; esac"

    status, states, errors = fleet("--timeout", "8", *pdsh("a[1-3]", script))

    assert (status, states) == (1, {"a1": "examined", "a2": "silent", "a3": "silent"})
    assert errors[0]["nodes"] == ["a2", "a3"]
    assert "--exclude=a[2-3]" in errors[0]["fix"][-1]
    assert "a3: no route" in " ".join(errors[0]["evidence"])


def test_a_node_whose_driver_lists_a_gpu_fewer_is_named(tmp_path):
    for name, count in (("a1", 2), ("a2", 1), ("a3", 2)):
        Machine(tmp_path / name).install(gpus=[A100] * count)

    _, _, errors = fleet(*pdsh("a[1-3]", f"export LD_LIBRARY_PATH={tmp_path}/%h{LIB}"))

    assert [each["nodes"] for each in errors if each["id"] == "fleet.gpu-missing"] == [["a2"]]


def test_a_node_that_stops_midway_died():
    _, states, _ = fleet(*pdsh("a[1-2]", '[ %h = a1 ] || { "$@" | head -n 8; exit; }'))

    assert states == {"a1": "examined", "a2": "died"}


@pytest.mark.parametrize("waiver", [["--fail-on", "never"], ["--ignore", "fleet.no-answer"]])
def test_no_waiver_lets_a_lost_node_pass(waiver):
    assert fleet(*waiver, *pdsh("a[1-2]", "[ %h = a1 ] || exit 0"))[0] == 3


def test_a_node_says_why_it_could_not_be_examined():
    status, states, errors = fleet("--python", "/gone/python", *pdsh("a1"))

    assert (status, states) == (1, {"a1": "failed"})
    assert "/gone/python" in " ".join(errors[0]["evidence"])


@pytest.mark.parametrize("option", [["--remote", "envdoctr"], ["--python", "/gone/python"]])
def test_when_every_node_fails_the_command_is_suspected(option):
    _, _, (error,) = fleet(*option, *pdsh("a[1-2]"))

    assert option[0] in error["fix"][0]
    assert "--exclude" not in " ".join(error["fix"])


def test_a_nodes_pythonpath_cannot_stop_the_collector(tmp_path):
    write(tmp_path / "click.py", "raise SystemExit(9)")

    assert fleet(*pdsh("a1", f"export PYTHONPATH={tmp_path}"))[1] == {"a1": "examined"}


def test_needs_in_pyproject_reach_nodes_that_cannot_see_it(tmp_path):
    write(tmp_path / "pyproject.toml", '[tool.envdoctor]\nshm = "100T"\n')

    _, _, errors = fleet(*pdsh("a1", "cd /"), cwd=tmp_path)

    assert [each["id"] for each in errors] == ["limits.shm"]


def test_the_lock_in_pyproject_is_compared_on_each_node(tmp_path):
    write(tmp_path / "pyproject.toml", '[tool.envdoctor]\nlock = "requirements.txt"\n')
    write(tmp_path / "requirements.txt", "click==0.1\n")

    _, _, errors = fleet(*pdsh("a1", "cd /"), cwd=tmp_path)

    assert [(each["id"], each["nodes"]) for each in errors] == [("python.lock-drift", ["a1"])]


@pytest.mark.parametrize("options", [[], ["--tag-output"]])
def test_mpirun_ranks_count_once_a_node(options):
    found = fleet(*mpirun(4, "export ENVDOCTOR_NODE=m$((R / 2))", *options))

    assert found == (0, {"m0": "examined", "m1": "examined"}, [])


def test_a_rank_that_never_starts_is_missed():
    status, _, errors = fleet(*mpirun(2, "[ $R = 0 ] || exit 0"))

    assert status == 1
    assert "rank1" in errors[0]["summary"]


def test_torchrun_is_told_that_the_command_is_no_script():
    torchrun = [part("torch") / "bin/python", "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]

    status, states, errors = fleet("--need", "shm=100T", "--", *torchrun, *local)

    assert (status, list(states.values())) == (1, ["examined"])
    assert [each["id"] for each in errors] == ["limits.shm"]


def test_a_path_with_spaces_survives_a_launcher_that_uses_a_shell(tmp_path):
    # A stand-in for ssh: like it, it joins the words after the host and hands them to a shell.
    ssh = write(tmp_path / "ssh", '#!/bin/sh\nshift\nexec sh -c "$*"\n', 0o755)
    starter = tmp_path / "my tools" / "env doctor"
    write(starter, f'#!/bin/sh\nexec {shlex.join(DOCTOR)} "$@"\n', 0o755)

    status, states, _ = fleet("--remote", shlex.quote(str(starter)), "--", ssh, "box")

    assert (status, list(states.values())) == (0, ["examined"])


def test_listed_nodes_must_answer_under_any_launcher():
    status, states, _ = fleet("--nodes", "x[1-2]", "--", "env", "ENVDOCTOR_NODE=x1")

    assert (status, states) == (1, {"x1": "examined", "x2": "silent"})


@pytest.mark.parametrize("launcher", [["true"], ["false"], ["sh", "-c", '"$@"; exit 4', "-"]])
def test_a_launcher_that_fails_or_starts_nothing_is_never_healthy(launcher):
    status, _, errors = fleet("--", *launcher)

    assert (status, errors[0]["id"], errors[0]["nodes"]) == (1, "fleet.no-answer", [])


def test_what_a_launcher_prints_holds_no_secret_or_escape_code():
    script = "printf 'bad \\033[2J https://bob:hunter2pass@localhost/x\\n'"

    text = doctor("fleet", "--", "sh", "-c", script).stdout

    assert "bad \\x1b[2J" in text
    assert "hunter2pass" not in text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "no Slurm allocation"),
        (["--", "no-such-launcher"], "Cannot start the launcher"),
        (["--nodes", "a[1-", "--", "true"], "not a list of nodes"),
        (["--need", "gpu=8", "--", "true"], "Did you mean gpus?"),
        (["--for", "install", "--", "true"], "--for build or train"),
        (["-o", "/dev/null/x", "--", "true"], "Cannot make the folder"),
    ],
)
def test_a_bad_call_exits_2(arguments, words):
    done = doctor("fleet", *arguments)

    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


def test_the_help_offers_no_purpose_that_is_refused():
    assert "--for [build|train] " in doctor("fleet", "--help").stdout
