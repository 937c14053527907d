"""Real pip and uv, tried against real venvs and wheels."""

import json
import os
import signal
import subprocess
import sysconfig
import time

import pytest
from support.build import library, write
from support.doctor import DOCTOR, doctor, text_of
from support.environments import Environment, install, torch_files
from support.installs import Site, listing, project_files

import envdoctor
from envdoctor.model.shell import Command

CONFLICT, DUPLICATE = "python.version-conflict", "python.duplicate-install"
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
UV, PIP = "uv pip install", "python -m pip install"
CORE = "import core; print(core.__version__)"


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.have("core", "1.0")
    site.have("plots", "1.0", None, ["core<2"])
    site.publish("core", "2.0")
    return site


def test_a_broken_requirement_is_found_and_the_advised_command_works(site):
    site.publish("tool", "1.0", None, ["core"])
    site.publish("tool", "2.0", None, ["core>=2"])
    found = site.fault(f"{UV} tool", CONFLICT)
    assert "plots 1.0" in found.summary
    assert site.type(found, f"import tool; {CORE}") == "1.0"


def test_what_is_asked_for_by_name_is_kept_and_the_other_package_moves(site):
    site.publish("plots", "2.0", None, ["core>=2"])
    assert site.type(site.fault(f"{UV} -U core", CONFLICT), CORE) == "2.0"


def test_no_command_is_given_where_none_is_safe(site):
    found = site.fault(f"{UV} core==2.0", CONFLICT)
    assert found.fix and not any(isinstance(step, Command) for step in found.fix)


@pytest.mark.parametrize(("older", "advised"), [("1.0", False), ("3.0", True)])
def test_a_second_step_does_not_take_a_package_far_back(site, older, advised):
    for name in ("wire", "markup"):
        site.publish(name, "3.0")
        site.have(name, "3.1")
    site.have("web", "3.1", None, ["wire>=3.1"])
    site.have("pages", "1.0", None, ["markup>=3.1"])
    site.publish("web", older, None, ["wire", "markup<3.1"])
    site.publish("pages", "1.1", None, ["markup"])
    found = site.fault(f"{UV} wire==3.0", CONFLICT)
    assert any(isinstance(step, Command) for step in found.fix) == advised


def test_a_conflict_that_is_there_already_is_not_reported(site):
    site.install("old", "1.0", None, ["core<1"])
    site.publish("core", "1.5")
    assert "core 1.0 -> 1.5" in site.passes(f"{UV} core==1.5")
    assert "plots" in text_of(site.fault(f"{UV} core==2.0", CONFLICT))


def test_the_environment_is_the_one_that_the_command_names(site, tmp_path):
    (tmp_path / "other").mkdir()
    other = Environment(tmp_path / "other")
    assert str(other.site) in site.passes(f"{UV} -p {other.python} core==2.0")
    assert not (other.root / "venv/.lock").exists()
    assert "add        core 2.0" in site.passes(f"{UV} --target=libs core==2.0")
    install(site.cwd / "libs", "plots", "1.0", None, ["core<2"])
    site.fault(f"{UV} --target libs core==2.0", CONFLICT)


def test_an_extension_is_left_behind_by_numpy_2(site):
    old = {f"fast/_c{SUFFIX}": b"numpy.core.multiarray failed to import\0_ARRAY_API"}
    site.have("numpy", "1.26.4")
    site.publish("numpy", "2.2.6")
    site.publish("tool", "1.0", None, ["numpy"])
    site.install("fast", "1.0", old, ["numpy"], tag="cp3-abi3-linux_x86_64")
    found = site.fault(f"{UV} -U tool", CONFLICT)
    assert "fast 1.0 was built for NumPy 1" in found.summary
    assert site.type(found, "import tool, numpy; print(numpy.__version__)") == "1.26.4"


@pytest.mark.parametrize("symbol", ["_ZN3c103oldEv", "_ZN3c103newEv"])
def test_the_new_torch_s_symbols_decide_whether_an_extension_is_left_behind(site, tmp_path, symbol):
    old = library(tmp_path / "old/libc10.so", "void _ZN3c103oldEv(void) {}")
    new = library(tmp_path / "new/libc10.so", f"void {symbol}(void) {{}}")
    code = "void _ZN3c103oldEv(void); void f(void) { _ZN3c103oldEv(); }"
    files = {f"ops/_C{SUFFIX}": library(tmp_path / "ops.so", code, str(old)).read_bytes()}
    site.install("ops", "1.0", files, ["torch"], tag="cp3-abi3-linux_x86_64")
    for put, version, c10 in ((site.install, "2.13.0+cpu", old), (site.publish, "2.14.1+cpu", new)):
        put("torch", version, {**torch_files(version), "torch/lib/libc10.so": c10.read_bytes()})
    errors = site.check(f"{UV} torch==2.14.1").errors
    assert ["ops 1.0" in each.summary for each in errors] == [True] * ("new" in symbol)


@pytest.mark.parametrize(
    ("path", "theirs", "ours", "clashes"),
    [
        ("nvml.py", "new = 1", "old = 1", True),
        ("nvml.py", "same = 1", "same = 1", False),
        ("tests/util.py", "a = 1", "b = 1", False),
        ("space/__init__.py", "__import__('pkg_resources').declare_namespace(__name__)", "", False),
        ("space/__init__.py", "from space.core import run", "", True),
    ],
)
def test_two_distributions_that_write_one_file(site, path, theirs, ours, clashes):
    site.install("bindings", "12.0", {path: theirs})
    site.publish("fork", "7.0", {path: ours})
    assert [each.id for each in site.check(f"{UV} fork").errors] == [DUPLICATE] * clashes


def test_sync_removes_a_package_that_shares_files_with_one_that_stays(site):
    site.have("vision", "1.0", {"cv/core.py": "gui = 1"})
    site.have("vision-lite", "1.0", {"cv/core.py": "gui = 0"})
    write(site.cwd / "all.txt", "vision-lite==1.0\n")
    assert "Removing vision 1.0" in site.fault("uv pip sync all.txt", DUPLICATE).summary


@pytest.mark.parametrize("tool", [UV, PIP])
def test_a_source_build_that_fails_is_found_and_a_wheel_is_advised(site, tool):
    site.publish("native", "1.0")
    site.publish_source("native", "2.0", "raise SystemExit('error: it does not compile')")
    found = site.fault(f"{tool} native", "python.no-wheel")
    assert found.subject == "native"
    assert site.type(found, "import native; print(native.__version__)") == "1.0"


def test_a_header_that_a_source_build_lacks_gets_this_system_s_command(site):
    said = "a.c:1:10: fatal error: libpq-fe.h: No such file or directory"
    site.publish_source("native", "2.0", f"raise SystemExit({said!r})")
    found = site.fault(f"{UV} native", "python.no-wheel")
    (line,) = (step for step in found.fix if isinstance(step, Command))
    assert line.endswith("apt-get install libpq-dev")


def test_a_source_archive_that_builds_is_no_finding(site):
    site.publish_source("plain", "1.0")
    assert "plain 1.0" in site.passes(f"{UV} plain")


def test_a_refusal_is_explained(site):
    assert "core" in text_of(site.fault(f"{UV} plots core==2.0", CONFLICT))
    assert site.fault(f"{UV} misspelt", "python.no-wheel").subject == "misspelt"
    assert site.check(f"{UV} --no-such-option core").exit_status() == 3


@pytest.mark.parametrize(
    "asked", [f"{UV} networks==99", f"{UV} networks>=99", f"{PIP} networks==99"]
)
def test_a_release_that_does_not_exist_is_named(site, asked):
    site.publish("networks", "1.0")
    assert "99" in site.fault(asked, "python.no-wheel").summary


def test_a_target_in_pip_conf_is_the_folder_that_is_examined(site):
    settings = f"[global]\ntarget = elsewhere\n[install]\ntarget = {site.cwd}/libs\n"
    site.env["PIP_CONFIG_FILE"] = str(write(site.root / "pip.conf", settings))
    assert f"{site.cwd}/libs" in site.passes(f"{PIP} core==2.0")


def test_profiles_are_applied_to_what_an_install_would_leave(site):
    profile = '[[breaks]]\nfails_with = "core>=1.5"\n'
    site.publish("core", "1.5")
    site.publish("tool", "1.0", {"envdoctor_profiles/tool.toml": profile}, ["core"])
    site.passes(f"{UV} tool")
    assert "the profile of tool 1.0" in text_of(site.fault(f"{UV} tool core==1.5", CONFLICT))
    write(site.cwd / "app.toml", profile)
    write(site.cwd / "pyproject.toml", '[tool.envdoctor]\nprofile = "app.toml"\n')
    assert "the profile of app" in text_of(site.fault(f"{UV} core==1.5", CONFLICT))


@pytest.mark.parametrize("command", [f"{UV} .", f"{UV} -r deps/all.txt", f"{PIP} -e ."])
def test_a_local_project_is_built_in_a_copy(site, command):
    for path, text in project_files("mine", "0.1", ["core>=2"]).items():
        write(site.cwd / path, text)
    write(site.cwd / "deps/all.txt", "-r own.txt\n")
    (site.cwd / "deps/own.txt").write_text("-e .  # the project\r\n", encoding="utf-16")
    found = site.fault(command, CONFLICT)
    assert "plots" in found.summary and "envdoctor-" not in text_of(found)


def test_uv_add_is_run_on_a_copy(site):
    head = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.10"\n'
    write(site.cwd / "pyproject.toml", f"{head}dependencies = []\n")
    site.publish("tool", "1.0", None, ["core<2"])
    site.publish("tool", "2.0", None, ["core>=2"])
    assert "core 2.0, tool 2.0" in site.passes("uv add tool")  # into a .venv that is yet to be made
    site.env["UV_PROJECT_ENVIRONMENT"] = site.env["VIRTUAL_ENV"]
    assert site.type(site.fault("uv add tool", CONFLICT), f"import tool; {CORE}") == "1.0"


def test_a_pin_that_cannot_be_built_is_loosened(site):
    site.publish("native", "1.2")
    site.publish_source("native", "1.0", "raise SystemExit('error: it does not compile')")
    found = site.fault(f"{UV} native==1.0", "python.no-wheel")
    assert site.type(found, "import native; print(native.__version__)") == "1.2"


def test_the_python_function_takes_a_command(site, monkeypatch):
    monkeypatch.setattr(os, "environ", site.env)
    diagnosis = envdoctor.diagnose(purpose="install", command=[*UV.split(), "core==2.0"])
    assert [each.id for each in diagnosis.errors] == [CONFLICT]


@pytest.mark.parametrize("command", ["poetry add x", "pip uninstall x", "sudo pip install x"])
def test_another_command_is_not_run(site, command):
    diagnosis = site.check(command)
    assert diagnosis.exit_status() == 3 and "uv pip install" in diagnosis.skipped[0].reason


@pytest.mark.parametrize("variable", ["INDEX_SECRET", ""])
def test_a_password_is_not_shown_and_the_command_still_works(site, variable):
    site.publish("tool", "1.0", None, ["core"])
    site.publish("tool", "2.0", None, ["core>=2"])
    site.env |= {variable: "hunter2pass"} if variable else {}
    index = "--extra-index-url=http://ci:hunter2pass@127.0.0.1:9/simple"  # unused: no-index is set
    words = (*UV.split(), "tool", index)
    done = doctor("check", "--for", "install", "--format", "json", "--", *words, env=site.env)
    assert "hunter2" not in done.stdout + done.stderr
    (line,) = json.loads(done.stdout)["findings"][0]["commands"]
    env = {**site.env, "INDEX_LOGIN": "ci:hunter2pass"}
    assert index in subprocess.check_output(["bash", "-c", f"echo {line}"], env=env, text=True)


@pytest.mark.parametrize("ending", ["Ctrl-C", "deadline"])
def test_a_build_that_hangs_leaves_nothing_behind(site, ending):
    mark = site.root / "pid"
    step = f"open({str(mark)!r}, 'w').write(str(os.getpid())); __import__('time').sleep(300)"
    site.publish_source("slow", "1.0", step)
    before = listing(site.root / "venv")
    code = "import envdoctor.installing.installer as i; i.DEADLINES = 0.5; import"
    start = (
        DOCTOR
        if ending == "Ctrl-C"
        else [*DOCTOR[:-1], DOCTOR[-1].replace("; import", f"; {code}")]
    )
    words = [*start, "check", "--for", "install", "--", *UV.split(), "slow"]
    env = {**site.env, "TMPDIR": str(site.temp)}
    with subprocess.Popen(words, env=env, cwd=site.cwd, stdout=subprocess.PIPE, text=True) as child:
        while ending == "Ctrl-C" and child.poll() is None and not mark.exists():
            time.sleep(0.05)
        if ending == "Ctrl-C":
            child.send_signal(signal.SIGINT)
        said = child.communicate()[0]
    assert child.returncode in ((130, -2) if ending == "Ctrl-C" else (3,))
    assert ending == "Ctrl-C" or "did not finish" in said
    assert listing(site.root / "venv") == before and not os.listdir(site.temp)


def test_a_comment_that_ends_in_a_backslash_hides_no_requirement(site):
    for path, text in project_files("mine", "0.1", []).items():
        write(site.cwd / path, text)
    write(site.cwd / "all.txt", "# see C:\\\ncore==2.0\n-e .\n")
    assert "plots" in site.fault(f"{UV} -r all.txt", CONFLICT).summary
