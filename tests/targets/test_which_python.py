"""Which Python is examined, with real venvs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.build import write
from support.doctor import CHECKOUT, PLAIN_ENV, after_fix, doctor, problems

from envdoctor.host import Host
from envdoctor.targets.script_imports import certain_imports


def venv(path, python=sys.executable):
    subprocess.run([python, "-m", "venv", "--without-pip", path], check=True)
    return path


def active(path):
    return {"VIRTUAL_ENV": path, "PATH": f"{path}/bin:/usr/bin:/bin"}


def script(path, line, mode=0o755):
    write(path, f"{line}\nimport json\n").chmod(mode)
    return path


def examined(*arguments, **options):
    answer = json.loads(doctor(*arguments, "--format", "json", **options).stdout)
    return " ".join(next(each for each in answer["areas"] if each["name"] == "Python")["lines"])


@pytest.fixture(scope="module")
def envs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("envs")
    return venv(folder / "one"), venv(folder / "two")


def test_with_none_active_it_is_the_one_that_the_shell_would_start(envs):
    said = examined(env={"PATH": f"{envs[0]}/bin:/usr/bin"})
    assert f"{envs[0]}/bin/python3" in said and "first on PATH" in said


def test_a_python_put_before_the_active_one_wins_as_in_the_shell(envs):
    env = active(envs[0])
    assert f"{envs[0]}/bin/python (venv) examined because VIRTUAL_ENV" in examined(env=env)
    assert str(envs[1]) in examined(env={**env, "PATH": f"{envs[1]}/bin:{env['PATH']}"})


def test_with_none_on_path_it_is_the_doctors_own_and_says_so(tmp_path):
    said = examined(env={"PATH": tmp_path})
    assert sys.executable in said and "PATH has no other" in said


def test_the_python_functions_examine_their_caller(envs):
    code = "import envdoctor; print(envdoctor.diagnose().areas, envdoctor.report(redact=False))"
    env = {**PLAIN_ENV, "PATH": f"{envs[0]}/bin:/usr/bin"}
    out = subprocess.check_output([sys.executable, "-c", code], cwd=CHECKOUT, env=env, text=True)
    assert out.count("it runs this program") == 2 and f"{envs[0]}/bin/python" not in out


def test_a_moved_venv_is_an_error_and_the_fix_works(tmp_path):
    old = venv(tmp_path / "old place")
    shutil.move(old, tmp_path / "new")
    (finding,) = problems(env=active(old), cwd=tmp_path)
    assert (finding["id"], finding["severity"]) == ("python.env-broken", "error")
    assert f"moved to {tmp_path}/new" in finding["summary"]
    assert problems("--for", "train", env=active(old))[0]["severity"] == "warning"
    assert not problems("/bin/sh", env=active(old))
    done = after_fix(finding, "python -c 'import sys; print(sys.prefix)'", env=active(old))
    assert done.stdout == f"{old}\n"
    assert not problems(env=active(old))


def test_a_venv_whose_base_is_gone_is_an_error_and_the_fix_keeps_its_packages(tmp_path):
    made, real = venv(tmp_path / "env"), Path(sys.executable).resolve()
    write(next(made.glob("lib/*/site-packages")) / "kept.py", "")
    for link in made.glob("bin/python*"):
        link.unlink()
        link.symlink_to(tmp_path / "miniforge3/bin/python3")
    env = {**active(made), "PATH": f"{made}/bin:{real.parent}:/usr/bin:/bin"}
    (finding,) = problems(env=env)
    assert "miniforge3" in finding["summary"]
    assert after_fix(finding, "python -c 'import kept'", env=env).returncode == 0


def test_a_conda_environment_may_have_no_python_but_must_be_there(tmp_path):
    assert not problems(env={"CONDA_PREFIX": tmp_path})
    assert problems(env={"CONDA_PREFIX": tmp_path / "gone"})[0]["id"] == "python.env-broken"


@pytest.mark.parametrize("line", ["#!{}/bin/python", "#! /usr/bin/env -S {}/bin/python3 -u\r"])
def test_a_script_runs_in_the_python_of_its_first_line(envs, tmp_path, line):
    train = script(tmp_path / "train.py", line.format(envs[1]))
    said = examined(train, env=active(envs[0]))
    assert str(envs[1]) in said and "#! line" in said
    assert str(envs[0]) in examined(train, "--python", envs[0])


@pytest.mark.parametrize(
    "place, line",
    [
        ("train.py", "#!{}/.venv/bin/python"),
        ("tools/train.py", "#!{}/.venv/bin/python"),
        ("train.py", "#!.venv/bin/python"),
        ("train.py", "#!/usr/bin/env /proc/self/cwd/.venv/bin/python"),
    ],
)
def test_a_python_that_came_with_the_script_is_not_started(tmp_path, place, line):
    write(tmp_path / ".venv/bin/python", f"#!/bin/sh\ntouch {tmp_path}/ran\n").chmod(0o755)
    write(tmp_path / "pyproject.toml", "")
    done = doctor(script(tmp_path / place, line.format(tmp_path)), cwd=tmp_path)
    assert done.returncode == 3 and "--python" in done.stdout
    assert "no Python interpreter" not in done.stdout
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("folder", [".", "s", "u"])
def test_a_python_beside_the_scripts_folder_is_examined_from_any_working_folder(tmp_path, folder):
    made = venv(tmp_path / "u")
    train = script(tmp_path / "s/a.py", f"#!{made}/bin/python")
    done = doctor(train, cwd=tmp_path / folder)
    assert done.returncode == 0 and f"{made}/bin/python" in done.stdout


def test_the_projects_own_venv_is_examined_once_it_is_active(tmp_path):
    made = venv(tmp_path / ".venv")
    train = script(tmp_path / "train.py", f"#!{made}/bin/python")
    assert doctor(train).returncode == 3
    assert doctor(train, env=active(made)).returncode == 0


@pytest.mark.parametrize("mode, severity", [(0o755, "error"), (0o644, "warning")])
def test_a_first_line_that_names_a_lost_python(tmp_path, mode, severity):
    (finding,) = problems(script(tmp_path / "train.py", "#!/gone/env/bin/python", mode))
    assert (finding["id"], finding["severity"]) == ("python.env-broken", severity)


def test_scripts_of_two_pythons_are_a_bad_call(envs, tmp_path):
    scripts = [script(tmp_path / f"{each.name}.py", f"#!{each}/bin/python") for each in envs]
    done = doctor(*scripts)
    assert done.returncode == 2 and "one at a time" in done.stderr


def test_certain_imports_follow_local_modules_and_leave_out_optional_ones(tmp_path):
    write(tmp_path / "model/__init__.py", "from . import layers\n")
    write(tmp_path / "model/layers.py", "from torch.nn import Linear\nimport model\n")
    write(tmp_path / "bad.py", "import (")
    code = """
import os, bad, envdoctor, numpy.linalg
from model import Net
try:
    import torchaudio
except ImportError:
    pass
if os.name == "nt":
    import jax
def later():
    import cupy
"""
    assert certain_imports(Host(), [str(write(tmp_path / "train.py", code))]) == ("numpy", "torch")


@pytest.mark.parametrize(
    "code, expected",
    [
        ("sys.modules['flash_attn'] = object()\nimport flash_attn", ()),
        ("sys.modules.setdefault('flash_attn', object())\nfrom flash_attn import ops", ()),
        ("import flash_attn\nsys.modules['flash_attn'] = object()", ("flash_attn",)),
        ("sys.modules['flash_attn.ops'] = object()\nimport flash_attn", ("flash_attn",)),
    ],
)
def test_a_module_that_the_script_stands_in_for_need_not_be_installed(tmp_path, code, expected):
    path = write(tmp_path / "train.py", f"import sys\n{code}\n")
    assert certain_imports(Host(), [str(path)]) == expected
