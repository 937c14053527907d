"""uv.lock and pylock.toml as the real uv writes them, held against uv's own checks."""

import json
import sys
from pathlib import Path

import pytest
from support.build import write
from support.doctor import rules
from support.environments import LIB
from support.locks import Project, source_tree

from envdoctor.facts.locks import Difference, Lock, Sync
from envdoctor.facts.python import Installers, Interpreter, Packages
from envdoctor.plugin import Target, Version

PYPROJECT = """
[project]
name = "My_Project"
version = "1"
requires-python = ">=3.8"
dependencies = [
  "alpha[g]==1.0", "user",
  "beta==1.0; python_version < '3.9'", "beta==2.0; python_version >= '3.9'",
]
[project.optional-dependencies]
cpu = ["fast==1.0+cpu"]
cu124 = ["fast==1.0+cu124"]
charts = ["plots==1.0", "stray"]
[dependency-groups]
dev = ["devtool==1.0"]
[tool.uv]
conflicts = [[{ extra = "cpu" }, { extra = "cu124" }]]
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path).with_uv()
    project.write("pyproject.toml", PYPROJECT)
    return project


def sync(project, *options, check=True):
    words = ("uv", "sync", "--active", "--python", project.python, *options)
    return project.sh(*words, check=check)


def uv_would_install(project, *options):
    done = sync(project, "--check", "--inexact", "--output-format=json", *options, check=False)
    changes = json.loads(done.stdout)["sync"]["changes"]
    names = {each["name"] for each in changes if each["action"].endswith("installed")}
    assert bool(names) == bool(done.returncode)
    return names


@pytest.mark.parametrize(
    ("options", "changes"),
    [
        ([], {}),
        ([], {"beta": "1.0"}),  # the other fork's version
        ([], {"gamma": None, "devtool": "2.0"}),
        ([], {"devtool": None}),
        (["--extra=cpu"], {}),
        (["--extra=cpu"], {"alpha": "2.0"}),
        (["--extra=cu124"], {"kernels": None}),
        (["--extra=cu124"], {"fast": "1.0"}),
        (["--extra=charts"], {"plots": "2.0"}),
        (["--extra=charts", "--extra=cpu"], {"stray": None}),
    ],
)
def test_it_names_what_uv_would_install_and_its_command_cures(project, options, changes):
    sync(project, *options)
    for name, version in {**changes, "unrelated": "1.0"}.items():
        project.put(name, version) if version else project.remove(name)
    assert project.drift("uv.lock") == uv_would_install(project, *options) == set(changes)
    if changes:
        project.cure("uv.lock")
        assert not uv_would_install(project, *options)
    (note,) = project.check("uv.lock").findings
    assert note.severity == "note" and note.summary.endswith("uv.lock: unrelated 1.0")


def test_brackets_say_which_extras_and_groups_are_meant(project):
    sync(project, "--no-dev")
    assert project.drift("uv.lock") == {"devtool"}
    assert project.drift("uv.lock[]") == set()
    assert project.drift("uv.lock[charts]") == {"plots", "stray"}
    project.cure("uv.lock[charts]")
    assert not project.has("devtool")
    with pytest.raises(ValueError, match="Did you mean charts"):
        project.check("uv.lock[chart]")
    with pytest.raises(ValueError, match="cannot go together"):
        project.check("uv.lock[cpu,cu124]")


def test_default_groups_follow_the_project_and_uv_s_variables(project):
    sync(project, "--no-dev")
    project.env["UV_NO_DEV"] = "1"
    assert project.drift("uv.lock") == uv_would_install(project) == set()
    del project.env["UV_NO_DEV"]
    project.write("pyproject.toml", f"{PYPROJECT}default-groups = []\n")
    assert project.drift("uv.lock") == uv_would_install(project) == set()


@pytest.mark.parametrize("root_is_a_project", [True, False])
def test_a_workspace_with_editable_and_virtual_members(project, root_is_a_project):
    source_tree(project.cwd / "libs/core", "core", requires=["gamma==1.0"])
    source_tree(project.cwd / "libs/viz", "viz", requires=["plots==1.0"])
    project.write("libs/jobs/pyproject.toml", '[project]\nname = "jobs"\nversion = "1"\n')
    tables = '[dependency-groups]\ndev = ["devtool==1.0"]\n[tool.uv.workspace]\n'
    tables += 'members = ["libs/*"]\n[tool.uv.sources]\ncore = { workspace = true }\n'
    project.write("pyproject.toml", tables)
    if root_is_a_project:
        source_tree(project.cwd, "app", requires=["core"], more=tables)
    sync(project)
    assert not project.check("uv.lock").findings
    sync(project, "--all-packages")
    assert not project.check("uv.lock").findings
    project.put("plots", "2.0")
    project.put("core", "1.0")  # the same version, but not the checkout
    project.remove("devtool")
    expected = {"plots", "core", "devtool"}
    assert project.drift("uv.lock") == uv_would_install(project, "--all-packages") == expected
    project.cure("uv.lock")
    assert not uv_would_install(project, "--all-packages")


def test_a_lock_that_is_older_than_pyproject_is_made_again(project):
    sync(project)
    project.write("pyproject.toml", PYPROJECT.replace("alpha[g]==1.0", "alpha[g]>=2"))
    assert sync(project, "--check", check=False).returncode
    assert "alpha>=2" in project.check("uv.lock").errors[0].summary
    assert project.drift("pyproject.toml") == {"alpha"}
    project.cure("uv.lock")
    assert not sync(project, "--check", check=False).returncode


def test_the_project_s_venv_is_meant_when_none_is_active_and_is_not_started(project):
    project.sh("uv", "sync", "--python", sys.executable)
    write(
        project.cwd / ".venv" / LIB / "spy.pth",
        f"import os; os.mkdir({str(project.cwd / 'ran')!r})",
    )
    (active,) = project.check("uv.lock").errors
    assert str(project.cwd / ".venv") in active.evidence[-1]
    del project.env["VIRTUAL_ENV"]
    found = project.check("uv.lock")
    assert found.exit_status() == 0 and not (project.cwd / "ran").exists()
    assert found.areas[0].lines[0].startswith(f"{sys.version.split()[0]} at {project.cwd}/.venv/")
    assert "the project's own" in found.areas[0].lines[1]
    project.site = project.cwd / ".venv" / LIB
    project.put("beta", "1.0")
    assert project.cure("uv.lock")[0].startswith("uv sync --frozen")


def test_a_system_python_is_not_filled_with_the_project(project):
    project.sh("uv", "lock", "--python", sys.executable)
    del project.env["VIRTUAL_ENV"]
    project.link(Path(sys.base_prefix, "bin/python3"))
    project.cure("uv.lock")
    assert (project.cwd / ".venv").is_dir()


@pytest.mark.parametrize(("unlike", "synced"), [(1, True), (3, False)])
def test_nor_are_most_of_its_packages_moved_to_the_project_s_versions(unlike, synced):
    python = Interpreter("/usr/bin/python3", Version(3, 11), installers=Installers(uv="uv"))
    differences = tuple(Difference(name, "2.0", "1.0") for name in "abc"[:unlike])
    lock = Lock("/app/uv.lock", "uv", 4, differences, sync=Sync("uv"))
    installer = rules("advice.installer").Installer(Target(), python, Packages(()))
    steps = rules("advice.lock_commands").sync_steps(lock, python, installer)
    assert ("--inexact" in steps[-1]) == synced


def test_without_uv_pip_installs_the_locked_versions(project):
    sync(project)
    (project.root / "bin/uv").unlink()
    project.with_pip().put("beta", "1.0")
    del project.env["PIP_FIND_LINKS"]
    assert "--no-deps beta==2.0" in project.cure("uv.lock")[0]


def test_a_pylock_that_uv_exported(project):
    project.sh("uv", "export", "--python", project.python, "--extra=cpu", "-o", "pylock.toml")
    install = ("uv", "pip", "install", "-r", "pylock.toml")
    project.sh(*install)
    assert not project.check("pylock.toml").findings
    project.put("fast", "1.0+cu124")
    project.remove("gamma")
    would = project.sh(*install, "--dry-run").stderr
    assert "+ fast==1.0+cpu" in would and "+ gamma" in would and "Would install 2" in would
    assert project.drift("pylock.toml") == {"fast", "gamma"}
    project.cure("pylock.toml")
