"""The doctor as users get it: installed outside the checkout, or as one file."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from support.build import write
from support.doctor import CHECKOUT, PLAIN_ENV
from support.parts import part, program


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def ask(*command, status=0, **env):
    command = [*map(str, command), "--format", "json"]
    done = subprocess.run(
        command, env={**PLAIN_ENV, **env}, cwd="/", capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def assert_works(*doctor):
    answer = ask(*doctor)
    assert "limits.disk" in answer["passed"] or answer["findings"]
    assert not [each for each in answer["skipped"] if each["crashed"]]
    broken = ask(*doctor, "--env", "LD_PRELOAD=/gone.so", "--fail-on", "warning", status=1)
    assert broken["findings"][0]["id"] == "allocator.preload-broken"
    assert ask(*doctor, "report")["schema"] == 1
    assert "limits.shm" in call(*doctor, "explain", "limits.shm")
    return answer


def install(python, folder, *what):
    """A pip of the venv's own, and bytecode for modules that never run, would take most time."""
    call(python, "-m", "venv", "--without-pip", folder)
    call(python, "-m", "pip", "--python", folder, "install", "-q", "--no-compile", *what)
    return folder / "bin/envdoctor"


def python(which):
    return sys.executable if which == "ours" else part("pythons") / which / "bin/python"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, so that building leaves nothing in the checkout."""
    copy = tmp_path_factory.mktemp("source")
    for name in ("envdoctor", "checks"):
        shutil.copytree(CHECKOUT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, copy)
    return copy


@pytest.fixture(scope="module")
def dist(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--outdir", folder, source)
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz"))}


def test_the_wheel_holds_every_file(source, dist):
    wanted = {
        f"{name}/{path.relative_to(source / folder)}"
        for folder, name in (("envdoctor", "envdoctor"), ("checks", "envdoctor_checks"))
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    assert wanted - set(zipfile.ZipFile(dist["wheel"]).namelist()) == set()


@pytest.mark.parametrize("which", ["oldest", "newest"])
@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_each_kind_of_install_works(source, dist, tmp_path, kind, which):
    what = dist.get(kind)
    if kind == "git":
        repository = shutil.copytree(source, tmp_path / "repository")
        git = (
            program("git"),
            "-C",
            repository,
            "-c",
            "user.name=test",
            "-c",
            "user.email=t@t.invalid",
        )
        for step in (["init"], ["add", "."], ["commit", "-m", "all"]):
            call(*git, *step)
        what = f"git+{repository.as_uri()}"
    assert_works(install(python(which), tmp_path / "venv", what))


def test_the_example_plugin_works_beside_a_broken_one(dist, tmp_path):
    example = shutil.copytree(CHECKOUT / "examples/plugin", tmp_path / "example")
    doctor = install(sys.executable, tmp_path / "venv", dist["wheel"], example)
    scratch = str(tmp_path / "scratch")

    finding = ask(doctor, status=1, SCRATCH=scratch)["findings"][0]
    call(doctor, "snapshot", "-o", tmp_path / "saved.json", env={**PLAIN_ENV, "SCRATCH": scratch})
    call("sh", "-c", finding["commands"][0])

    assert (finding["id"], finding["subject"]) == ("site.scratch-unusable", scratch)
    assert ask(doctor, "--from", tmp_path / "saved.json", status=1)["findings"][0] == finding
    assert finding["id"] in ask(doctor, "--require", finding["id"], SCRATCH=scratch)["passed"]

    site = next(tmp_path.glob("venv/lib/python*/site-packages"))
    write(site / "faulty.py", "import a_module_that_is_gone")
    write(site / "faulty-1.dist-info/entry_points.txt", "[envdoctor.plugins]\nfaulty = faulty\n")
    answer = ask(doctor, status=3, SCRATCH=scratch)
    assert finding["id"] in answer["passed"]
    assert answer["skipped"][0]["id"] == "plugin.faulty"
    assert "a_module_that_is_gone" in answer["skipped"][0]["reason"]


@pytest.fixture(scope="module")
def pyz(tmp_path_factory):
    path = tmp_path_factory.mktemp("pyz") / "envdoctor.pyz"
    # It compiles for every Python that it finds. Of pyenv's, none is run here.
    env = {**os.environ, **PLAIN_ENV, "PYENV_ROOT": str(path.parent)}
    call(sys.executable, CHECKOUT / "tools/build_pyz.py", path, python("newest"), env=env)
    return path


def test_building_the_single_file_without_pip_says_what_to_do(tmp_path):
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    build = [tmp_path / "bare/bin/python", CHECKOUT / "tools/build_pyz.py", tmp_path / "x.pyz"]

    ran = subprocess.run(build, capture_output=True, text=True)

    assert ran.returncode == 1
    assert "takes pip" in ran.stderr and "Traceback" not in ran.stderr


@pytest.mark.parametrize("which", ["ours", "oldest", "newest"])
def test_the_single_file_runs_on_a_bare_python(pyz, which):
    answer = assert_works(python(which), "-S", pyz)
    assert "limits.memory" in answer["passed"]

    naming = ask(python(which), "-S", pyz, "--for", "train", NCCL_SOCKET_IFNAME="lo")
    assert any("psutil" in each["reason"] for each in naming["skipped"])


def test_the_single_file_compiles_nothing_on_a_python_that_it_was_built_for(pyz, tmp_path):
    hook = "lambda event, args: event == 'compile' and print('compiled', args[1])"
    write(tmp_path / "sitecustomize.py", f"import sys; sys.addaudithook({hook})")

    output = call(python("newest"), pyz, "--version", env={**PLAIN_ENV, "PYTHONPATH": tmp_path})

    assert f"compiled {pyz}/__main__.py" in output
    assert f"compiled {pyz}/envdoctor/" not in output and f"compiled {pyz}/click" not in output


@pytest.mark.parametrize("tool", ["pipx", "uvx"])
def test_a_tool_install_examines_the_users_python_and_not_its_own(dist, tmp_path, tool):
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "work")
    homes = {
        name: str(tmp_path / name)
        for name in ("PIPX_HOME", "PIPX_BIN_DIR", "PIPX_MAN_DIR", "UV_CACHE_DIR")
    }
    env = {**os.environ, **homes, "PATH": f"{tmp_path}/work/bin:/usr/bin:/bin"}
    env = {
        name: value for name, value in env.items() if name not in ("VIRTUAL_ENV", "CONDA_PREFIX")
    }
    tools = part("pythons") / "tools/bin"
    if tool == "pipx":
        call(tools / "pipx", "install", dist["wheel"], env=env)
        doctor = [tmp_path / "PIPX_BIN_DIR/envdoctor"]
    else:
        doctor = [tools / "uvx", "--python", sys.executable, "--from", dist["wheel"], "envdoctor"]
    for active in ({}, {"VIRTUAL_ENV": f"{tmp_path}/work"}):
        assert f"{tmp_path}/work/bin/python" in call(*doctor, env={**env, **active}, cwd="/")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("envdoctor re", "report"),
        ("envdoctor check --ignore limits.sh", "limits.shm"),
        ("envdoctor --for t", "train"),
        ("envdoctor report --template py", "pytorch"),
    ],
)
def test_the_shell_completes_commands_options_and_ids(typed, offered):
    words = {"COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    env = {**PLAIN_ENV, **words, "_ENVDOCTOR_COMPLETE": "bash_complete"}
    assert f"plain,{offered}\n" in call(sys.executable, "-m", "envdoctor", env=env, cwd=CHECKOUT)
