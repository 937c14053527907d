"""`envdoctor check SCRIPT`, in real venvs. Fixes are typed, and the script is then run."""

import json
import os
from pathlib import Path

import pytest
from support.build import library, write
from support.doctor import text_of
from support.environments import Environment, wheel
from support.parts import part

import envdoctor
from envdoctor.model.fact import Unknown
from envdoctor.model.shell import Command
from envdoctor.scripts.child import Child

MISSING, CONFLICT = "python.package-missing", "python.version-conflict"


@pytest.fixture
def env(tmp_path, monkeypatch):
    made = Environment(tmp_path)
    made.env |= {
        "VIRTUAL_ENV": str(tmp_path / "venv"),
        "PATH": f"{made.python.parent}:/usr/bin:/bin",
    }
    monkeypatch.setattr(os, "environ", made.env)
    monkeypatch.chdir(made.cwd)
    return made


def check(code, name="train.py", **options):
    write(Path(name).absolute(), code)
    diagnosis = envdoctor.diagnose(name, **options)
    assert not [each for each in diagnosis.skipped if each.crashed]
    return diagnosis


def package(env, name, code, version="1.0", requires=()):
    env.install(name, version, {f"{name}/__init__.py": code}, requires)


def commands(finding):
    return " ; ".join(each for each in finding.fix if isinstance(each, Command))


def is_cured(env, finding):
    return env.run("import train", after=finding.fix).returncode == 0


def notebook(*cells, kernel="python3"):
    cells = [{"cell_type": "code", "source": each} for each in cells]
    return json.dumps({"cells": cells, "metadata": {"kernelspec": {"name": kernel}}})


def test_a_healthy_script_passes_and_nothing_of_the_project_runs_or_changes(env):
    package(env, "alpha", "open('alpha.log', 'w')\ntry: import helper\nexcept ImportError: pass")
    package(env, "unused", "raise RuntimeError", requires=["absent"])
    mark = f"open({str(env.root / 'ran')!r}, 'w')\n"
    write(env.cwd / "helper.py", mark)
    write(env.cwd / "src/mine/__init__.py", mark + "import alpha")
    env.see(env.cwd / "src")  # as an editable install does
    env.env["PYTHONPATH"] = "."

    diagnosis = check(mark + "import helper, mine\ndef never():\n    import wandb")

    assert diagnosis.exit_status() == 0 and not diagnosis.warnings
    assert "imported: alpha 1.0" in next(e.lines for e in diagnosis.areas if e.name == "Imports")
    assert not (env.root / "ran").exists()
    assert len([each for each in env.cwd.rglob("*") if each.is_file()]) == 3


def test_each_independent_failure_is_reported_once_with_its_chain(env, tmp_path):
    crasher = "void abort(void); __attribute__((constructor)) void c(void) { abort(); }"
    package(env, "base", "")
    package(env, "middle", "from base import gone")
    package(env, "top", "import middle")
    package(env, "odd", "raise ValueError('no luck')")
    package(
        env, "fatal", f"import ctypes; ctypes.CDLL({str(library(tmp_path / 'libk.so', crasher))!r})"
    )

    diagnosis = check("import top, middle, fatal, odd, odd.sub, sklearn.svm, sklearn, unheard")

    by_subject = {each.subject: each for each in diagnosis.errors}
    assert len(diagnosis.errors) == len(by_subject) == 5
    assert by_subject["base"].summary == (
        "train.py imports top 1.0, which imports middle 1.0, which needs base.gone, "
        "which base 1.0 does not have"
    )
    assert "crashed with SIGABRT at import, in libk.so" in by_subject["fatal"].summary
    assert "ValueError: no luck" in text_of(by_subject["odd"])
    assert commands(by_subject["scikit-learn"]).endswith("install scikit-learn")
    assert not commands(by_subject["unheard"])


@pytest.mark.parametrize(
    "declared, installed, others",
    [
        ("base", "2.0", [("asker", "2.0", "")]),  # removed, and the asker has moved on
        ("base", "1.0", [("base", "1.5", "name = 1")]),  # not there yet
        ("base>=1.2", "2.0", [("base", "1.5", "name = 1")]),  # a new major, and no later asker
        ("base>=1.2,<1.6", "1.0", [("base", "1.5", "name = 1"), ("base", "1.7", "")]),
    ],
)
def test_a_skew_that_no_table_knows_is_cured(env, declared, installed, others):
    package(env, "asker", "from base import name", requires=[declared])
    package(env, "base", "", installed)
    for name, version, code in others:
        wheel(env.root / "wheels", name, version, {f"{name}/__init__.py": code})
    env.lend_pip(env.root / "wheels")

    (finding,) = check("import asker").errors

    assert finding.id == CONFLICT and is_cured(env, finding)


def test_a_name_that_its_package_calls_removed_is_brought_back(env):
    code = "def __getattr__(name):\n    raise AttributeError(f'`{name}` has been removed in V2.')"
    package(env, "base", code, "2.1")
    wheel(env.root / "wheels", "base", "1.5", {"base/__init__.py": "Old = 1"})
    env.lend_pip(env.root / "wheels")

    (finding,) = check("import base\nbase.Old").errors

    assert finding.id == CONFLICT and is_cured(env, finding)


def test_a_package_in_a_shared_namespace_is_named(env):
    env.install("protos", "1.0", {"google/rpc/__init__.py": "import google.protobuf"}, ["protobuf"])
    env.install("google-auth", "1.0", {"google/auth/__init__.py": ""})
    (finding,) = check("import google.auth, google.rpc").errors
    assert finding.summary.startswith("train.py imports protos 1.0, which needs google.protobuf")
    assert commands(finding).endswith("install protobuf")


def test_all_absent_requirements_are_installed_at_once(env):
    package(env, "torch", "import first, second", requires=["first", "two>=1"])
    wheel(env.root / "wheels", "first", "1.0")
    wheel(env.root / "wheels", "two", "1.0", {"second.py": ""})
    env.lend_pip(env.root / "wheels")

    (finding,) = check("import torch").errors

    assert (finding.id, finding.subject) == (MISSING, "first") and is_cured(env, finding)


@pytest.mark.parametrize("file, severity", [("__init__.py", "error"), ("late.py", "warning")])
def test_a_damaged_package_that_still_imports(env, file, severity):
    env.install("alpha", "1.0", {f"alpha/{each}.py": "A = 1" for each in ("__init__", "late", "b")})
    (env.site / "alpha" / file).unlink()
    (finding,) = envdoctor.diagnose("alpha").findings
    assert (finding.id, finding.severity) == ("python.install-damaged", severity)


def test_a_lazy_object_is_not_woken(env):
    package(env, "web", "class Lazy:\n    __class__ = property(lambda _: 1 / 0)\nsettings = Lazy()")
    assert check("from web import settings\nsettings.DEBUG").exit_status() == 0


def test_a_library_that_ctypes_does_not_find_is_named(env):
    code = "from ctypes.util import find_library\nassert find_library('unheard'), 'not found'"
    package(env, "alpha", code)
    (finding,) = check("import alpha").errors
    assert (finding.id, finding.subject) == ("loader.library-missing", "libunheard")


def test_a_hang_is_an_error_that_shows_the_line(env, monkeypatch):
    package(env, "slow", "import time\ntime.sleep(600)")
    monkeypatch.setattr("envdoctor.scripts.child.PATIENCE", 0.3)

    (finding,) = check("import slow").errors

    assert "did not answer in 3 s" in finding.summary and "py, line 2" in text_of(finding)


@pytest.mark.parametrize(
    "file, code",
    [("random.py", "import alpha"), ("alpha.py", "import alpha\nalpha.Generator()")],
)
def test_a_file_that_hides_a_module_is_named_and_not_run(env, file, code):
    package(env, "alpha", "from random import Random as Generator")
    write(env.cwd / file, f"open({str(env.root / 'ran')!r}, 'w')")

    (finding,) = check(code).errors

    assert (finding.id, finding.subject) == ("python.module-shadowed", str(env.cwd / file))
    assert not (env.root / "ran").exists() and is_cured(env, finding)


def test_an_own_module_with_an_installed_name_is_fine_if_it_is_the_one_meant(env):
    package(env, "evaluate", "def load(): pass")
    write(env.cwd / "evaluate.py", "def score(): pass")
    write(env.cwd / "statistics.py")
    assert check("from evaluate import score").exit_status() == 0


@pytest.mark.parametrize(
    "code, status",
    [
        ("import importlib.util; importlib.util.find_spec('datasets')", 0),
        ("import datasets", 0),
        ("import datasets; datasets.Dataset", 1),
    ],
)
def test_a_hidden_package_counts_if_another_cannot_import_without_it(env, code, status):
    package(env, "datasets", "class Dataset: pass")
    package(env, "alpha", code)
    write(env.cwd / "datasets.py", "def mine(): pass")
    assert check("import alpha").exit_status() == status


def test_a_plain_folder_that_loses_to_an_installed_package(env):
    package(env, "datasets", "")
    write(env.cwd / "datasets/mine.py")
    (finding,) = check("import datasets.mine").errors
    assert finding.id == "python.module-shadowed" and is_cured(env, finding)


def test_a_package_is_not_let_import_a_file_of_the_project(env):
    package(env, "alpha", "import mine")
    write(env.cwd / "src/mine.py", f"open({str(env.root / 'ran')!r}, 'w')")
    hook = f"""import sys, importlib.machinery as m
class Finder:
    find_spec = lambda name, *_: m.PathFinder.find_spec(name, [{str(env.cwd / "src")!r}])
sys.meta_path.append(Finder)"""
    write(env.site / "hook.py", hook)
    write(env.site / "hook.pth", "import hook")  # as setuptools' editable installs do
    assert check("import alpha").exit_status() == 3 and not (env.root / "ran").exists()


def test_a_failure_after_a_call_that_configures_the_package_is_not_certain(env):
    env.install("web", "1.0", {"web/__init__.py": "setup = int", "web/db.py": "raise KeyError"})
    assert check("import web\nweb.setup()\nimport web.db").exit_status() == 3


def test_what_the_script_does_to_make_an_import_work_is_repeated(env):
    package(env, "base", "")
    package(env, "alpha", "import os, base\nos.environ['BACKEND'], base.float")
    code = "import os, base\nos.environ['BACKEND'] = 'jax'\nbase.float = float\nimport alpha"
    assert check(code).exit_status() == 0


def test_all_libraries_that_an_extension_lacks_are_named(env, tmp_path):
    gone = [library(tmp_path / f"libunheard{each}.so.1") for each in "ab"]
    needy = library(tmp_path / "libneedy.so", "int nothing;", "-Wl,--no-as-needed", *gone)
    package(env, "alpha", "from . import _core")
    (env.site / "alpha/_core.so").write_bytes(needy.read_bytes())
    for each in gone:
        each.unlink()

    (finding,) = check("import alpha").errors

    assert finding.id == "loader.library-missing"
    assert "libunhearda.so.1, libunheardb.so.1" in finding.summary


def test_an_older_library_that_an_earlier_import_loaded_is_cured_by_a_preload(env, tmp_path):
    def versioned(folder, *names):
        script = write(tmp_path / "map", "".join(f"V_{n} {{ {n}; }};" for n in names))
        code = "".join(f"int {each};" for each in names)
        return library(env.site / folder / "libshared.so.1", code, f"-Wl,--version-script={script}")

    old, new = versioned("old", "a"), versioned("new", "a", "b")
    uses = "extern int b; int f(void) { return b; }"
    user = library(env.site / "libuser.so", uses, new, f"-Wl,-rpath,{new.parent}")
    for name, path in (("first", old), ("second", user)):
        package(env, name, f"import ctypes; ctypes.CDLL({str(path)!r})")

    (finding,) = check("import first, second").errors

    assert (finding.id, finding.subject) == ("loader.symbol-missing", str(old))
    assert is_cured(env, finding)


def test_a_syntax_error_is_no_pass(env):
    diagnosis = check("import os\nprint(")
    assert diagnosis.exit_status() == 3
    assert any("train.py, line 2 has a syntax error" in each.reason for each in diagnosis.skipped)
    for found, status in ((diagnosis, "unknown"), (check("import os"), "ok")):
        assert [each.status for each in found.areas if each.name == "Imports"] == [status]


def test_syntax_is_judged_by_the_examined_python(env):
    python = next(part("python27").rglob("bin/python2.7"))
    (finding,) = check("print 'old'\nimport unheard", python=python).errors
    assert finding.subject == "unheard"
    (finding,) = check("print(f'{1}')", python=python).errors
    assert finding.id == "python.unsupported"


def test_a_notebook_that_installs_a_package_itself_is_no_fault(env):
    cells = "%pip install -q scikit-learn", "import sklearn"
    assert check(notebook(*cells), "nb.ipynb").exit_status() == 0
    assert check(notebook(*cells[::-1]), "nb.ipynb").exit_status() == 1
    assert check(notebook("!pip install -r r.txt", cells[1]), "nb.ipynb").exit_status() == 3


def test_a_notebook_runs_in_its_kernel(env, tmp_path):
    other = Environment(write(tmp_path / "other/mark").parent)
    spec = tmp_path / "home/.local/share/jupyter/kernels/lab/kernel.json"
    write(spec, json.dumps({"argv": [str(other.python), "-m", "some_kernel"]}))
    package(env, "alpha", "")
    text = notebook("import alpha", kernel="Lab")

    (finding,) = check(text, "nb.ipynb").errors
    assert (finding.id, finding.subject) == ("python.wrong-environment", str(other.python))

    other.python.unlink()
    (finding,) = check(text, "nb.ipynb").errors
    assert (finding.id, finding.subject) == ("python.env-broken", str(other.python))


def test_a_kernel_that_came_with_the_notebook_is_not_started(env):
    python = write(env.cwd / "bin/python", f"#!/bin/sh\ntouch {env.root}/ran", 0o755)
    write(env.cwd / "kernels/lab/kernel.json", json.dumps({"argv": [str(python)]}))
    env.env["JUPYTER_PATH"] = str(env.cwd)
    assert check(notebook("import os", kernel="lab"), "nb.ipynb").exit_status() == 3
    assert not (env.root / "ran").exists()


def test_a_module_or_a_distribution_can_be_named(env):
    env.install("some-kit", "1.0", {"kit/__init__.py": "import unheard"})
    for name in ("kit", "some-kit"):
        (finding,) = envdoctor.diagnose(name).errors
        assert finding.summary == "some-kit 1.0 needs unheard, which is not installed"
    (finding,) = envdoctor.diagnose("scikit-learn").errors
    assert commands(finding).endswith("install scikit-learn")


@pytest.mark.parametrize("word", ["trian.py", "sub/train", "servr", "ls"])
def test_a_mistyped_path_is_not_taken_for_a_module(env, word):
    write(env.cwd / "server")
    with pytest.raises(envdoctor.InputError, match="does not exist"):
        envdoctor.diagnose(word)


def test_before_training_nothing_is_imported_without_live(env):
    package(env, "alpha", "raise ValueError")
    ids = [
        {e.id for e in check("import alpha", purpose="train", live=live).errors} for live in (0, 1)
    ]
    assert ids[1] - ids[0] == {"python.framework-broken"}


@pytest.mark.parametrize("both", [False, True])
def test_a_package_installed_by_the_name_of_an_import_is_replaced(env, both):
    right = {"docx/__init__.py": "Document = 1"}
    wheel(env.root / "wheels", "python-docx", "1.0", right)
    if both:
        env.install("python-docx", "1.0", right)
    package(env, "docx", "import exceptions")
    env.lend_pip(env.root / "wheels")

    (finding,) = check("from docx import Document").errors

    assert finding.subject == "python-docx" and is_cured(env, finding)


def test_a_namesake_that_the_project_lists_stays(env):
    package(env, "jwt", "")
    write(env.cwd / "requirements.txt", "jwt\n")

    (finding,) = check("from jwt import encode").errors

    assert finding.subject == "jwt" and "uninstall" not in commands(finding)


@pytest.mark.parametrize("line, is_named", [("rare-part", True), ("rare-part @ file:///x", False)])
def test_a_module_from_an_extra_is_named_by_the_package_that_needs_it(env, line, is_named):
    package(env, "alpha", "import rare_part", requires=[f"{line} ; extra == 'all'"])

    (finding,) = check("import alpha").errors

    assert finding.id == MISSING and commands(finding).endswith("install rare-part") == is_named


def test_a_missing_module_is_found_behind_a_message_that_hides_it(env):
    code = "try: import rare_part\nexcept ImportError: raise ImportError('Install it') from None"
    package(env, "alpha", code, requires=["rare-part ; extra == 'all'"])

    (finding,) = check("import alpha").errors

    assert finding.id == MISSING and commands(finding).endswith("install rare-part")


def test_a_script_goes_back_to_the_major_release_that_its_project_names(env):
    package(env, "base", "", "1.7")
    wheel(env.root / "wheels", "base", "0.3", {"base/__init__.py": "", "base/old.py": ""})
    env.lend_pip(env.root / "wheels")
    write(env.cwd / "requirements.txt", "base>=0.2\n")

    (finding,) = check("import base.old").errors

    assert finding.id == CONFLICT and is_cured(env, finding)


def test_named_modules_need_not_work_in_one_process_but_those_of_a_script_must(env):
    package(env, "alpha", "")
    package(env, "beta", "import sys\nassert 'alpha' not in sys.modules")
    package(env, "gamma", "assert False")

    (named,) = envdoctor.diagnose("alpha", "beta", "gamma").errors
    (in_script,) = check("import alpha, beta").errors

    assert named.subject == "gamma"
    assert in_script.subject == "beta" and "import alpha, beta'" in in_script.fix[0]


def test_a_deep_expression_in_a_function_hides_no_import(env):
    deep = f"import unheard\ndef f(a):\n    return {'+'.join('a' * 400)}\n"
    assert [each.id for each in check(deep).errors] == [MISSING]


def test_a_notebook_that_runs_one_that_is_gone_is_still_checked(env):
    diagnosis = check(notebook("import unheard", "%run gone.ipynb"), "nb.ipynb")
    assert MISSING in [each.id for each in diagnosis.errors]


def test_syntax_that_the_examined_python_did_not_judge_is_no_pass(env, monkeypatch):
    monkeypatch.setattr(Child, "parse", lambda *_, **__: Unknown("it did not answer"))
    assert check("import os").exit_status() == 3
