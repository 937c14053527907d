"""The real command on a wrecked machine: limits, mounts, users, names, streams and signals."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import pytest
from support.build import executable, library, link, write
from support.doctor import CHECKOUT, DOCTOR
from support.limited import with_mounts, with_ulimit
from support.parts import program, system_library
from support.wrecked import JOBS, Run, examine, with_dead_mounts

EVERY_JOB = [*JOBS, "preflight"]
OTHER_USER = 54321
UNISOLATED = [sys.executable, "-P" if sys.version_info >= (3, 11) else "-s", *DOCTOR[2:]]
SHORT = {"ENVDOCTOR_DEADLINE": 3}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("job", ["check", "build", "preflight"])
def test_sixteen_open_files_are_enough_and_are_the_finding(job):
    answer = examine(job, under=with_ulimit("-n 16"))
    assert (answer.problems[0], answer.crashes) == ("limits.open-files", set())


def test_tools_that_a_limit_keeps_from_starting_are_not_blamed():
    answer = examine("check", under=with_ulimit("-n 10"))
    assert answer.problems == ["limits.open-files"]
    assert "Too many open files" in answer.unseen


@pytest.mark.parametrize(("job", "mib"), [("check", 64), ("report", 100), ("preflight", 100)])
def test_little_address_space_is_enough_and_is_the_finding(job, mib):
    answer = examine(job, under=with_ulimit(f"-v {mib << 10}"))
    assert (answer.problems, answer.crashes) == (["limits.memory"], set())


@pytest.mark.parametrize("job", ["check", "train"])
def test_without_proc_it_says_what_it_could_not_read(job):
    answer = examine(job, under=with_mounts("mount -t tmpfs none /proc"))
    assert "/proc" in answer.unseen
    assert not answer.crashes and "limits.open-files" not in answer.passed


@pytest.mark.parametrize("job", EVERY_JOB)
def test_it_needs_no_variable_and_no_working_folder(job):
    gone = ["/bin/sh", "-c", 'mkdir gone; cd gone; rmdir ../gone; exec /usr/bin/env -i "$@"', "sh"]
    answer = examine(job, under=gone)
    assert not answer.crashes and "the working folder is gone" in answer.unseen


@pytest.mark.parametrize("job", ["build", "preflight"])
@pytest.mark.parametrize("options", ["size=4k", "ro"])
def test_a_full_or_read_only_home_and_tmpdir_are_the_finding(tmp_path, job, options):
    (home := tmp_path / "home").mkdir()
    script = f"mount -t tmpfs -o {options} home {home}; head -c 4096 /dev/zero >{home}/x || true"
    answer = examine(job, under=with_mounts(script), env={"HOME": home, "TMPDIR": home})
    assert (answer.problems[0], answer.crashes) == ("limits.disk", set())


@pytest.mark.parametrize(
    ("job", "name"),
    [("build", "PATH"), ("path", "PYTHONPATH"), ("train", "HF_HOME"), ("preflight", "HOME"),
     ("check", "VIRTUAL_ENV"), ("build", "CUDA_HOME")],
)  # fmt: skip
def test_a_dead_mount_is_named_and_all_else_is_examined(tmp_path, job, name):
    dead, way = tmp_path / "dead", link(tmp_path / "way", "dead/folder")
    value = f"{way}:/usr/bin:/bin" if name == "PATH" else way
    answer = examine(job, under=with_dead_mounts(dead), env={**SHORT, name: value})
    assert [each.partition(",")[0] for each in answer.crashes] == [f"{dead} did not answer"]
    assert "cuda.selector-mismatch" not in answer.problems
    assert "limits.open-files" in answer.passed and " in 3 s" not in answer.unseen


def test_dead_mounts_on_the_library_path_hide_no_later_fault(tmp_path):
    one, two = tmp_path / "one", tmp_path / "t w o"
    app = executable(tmp_path / "app", "int main() {}", library(tmp_path / "lib/libcut.so"))
    (tmp_path / "lib/libcut.so").write_text("rubbish")
    setting = f"LD_LIBRARY_PATH={one}/lib:{two}"
    answer = examine("check", app, "--env", setting, under=with_dead_mounts(one, two), env=SHORT)
    assert f"{one}, {two} did not answer" in answer.unseen
    assert answer.problems[0].startswith("loader.")


@pytest.mark.parametrize("job", [[], ["--for", "build"]])
def test_a_path_on_a_dead_mount_is_a_bad_call(tmp_path, job):
    run = Run([*with_dead_mounts(tmp_path / "dead"), *DOCTOR, *job, "dead/app"], SHORT).finish()
    assert (run.status, run.err) == (2, f"envdoctor: {tmp_path}/dead does not answer.\n")


@pytest.mark.parametrize("job", ["build", "report"])
def test_fifos_in_the_place_of_files_are_not_waited_for(tmp_path, job):
    for name in "nvcc gcc libcuda.so.1 .bashrc pyproject.toml CMakeLists.txt folder".split():
        os.mkfifo(tmp_path / name)
    folders = f"{tmp_path}:{tmp_path}/folder"
    env = {"PATH": f"{folders}:/usr/bin", "LD_LIBRARY_PATH": folders, "PYTHONPATH": folders}
    answer = examine(job, env={**env, "HOME": tmp_path})
    assert not answer.crashes and "did not answer" not in answer.unseen


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_odd_names_are_spelled_out_in_an_ascii_locale(tmp_path, form):
    odd = tmp_path / "a b\n\udcff\x1b[2Jé\u202e"
    app = executable(
        odd / "app", "int main() {}", "-L", odd / "lib", "-lx", library(odd / "lib/libx.so")
    )
    env = {"LANG": "C", "LC_ALL": "POSIX", "HOME": odd, "TMPDIR": odd, "PATH": f"{odd}:/usr/bin"}
    ascii_only = [sys.executable, "-X", "utf8=0", *DOCTOR[1:]]
    run = Run([*ascii_only, app, "-v", "--format", form], env, cwd=odd).finish()
    assert (run.status, run.err) == (1, "")
    assert r"a b\n\xff\x1b[2J" in run.out and run.out.replace("\n", "").isprintable()
    assert "Could not run" not in run.out


@pytest.mark.parametrize(
    ("redirection", "status"),
    [(">&-", 0), ("<&- >&- 2>&-", 0), (">/dev/full", 2), (">/dev/full 2>&1", 2)],
)
def test_streams_that_are_closed_or_full(redirection, status):
    command = ["/bin/sh", "-c", f'exec "$@" {redirection}', "sh", *DOCTOR, "/bin/ls"]
    assert Run(command).finish().status == status


@pytest.mark.parametrize("words", ["--help", "report -h", "--version"])
def test_help_meets_a_closed_or_full_output_as_a_run_does(words):
    reader, writer = os.pipe()
    os.close(reader)
    closed = Run([*DOCTOR, *words.split()], stdout=writer)
    os.close(writer)
    full = Run(["/bin/sh", "-c", f'exec "$@" {words} >/dev/full', "sh", *DOCTOR])
    assert (closed.finish().status, full.finish().status) == (0, 2)


def test_a_reader_that_has_gone_changes_no_status():
    reader, writer = os.pipe()
    os.close(reader)
    run = Run([*DOCTOR, "/bin/ls"], stdout=writer)
    os.close(writer)
    assert (run.finish().status, run.err) == (0, "")


def test_a_crash_is_seen_though_sigchld_was_ignored(tmp_path):
    python = write(tmp_path / "python", "#!/bin/sh\nkill -SEGV $$\n", 0o755)
    ignore = lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # noqa: E731
    assert "SIGSEGV" in examine("check", "--python", python, preexec_fn=ignore).unseen


@pytest.mark.parametrize("job", ["check", "report"])
def test_modules_on_pythonpath_stand_in_for_none_of_ours(tmp_path, job):
    for name in "json ctypes pynvml click psutil packaging typing signal dataclasses".split():
        write(tmp_path / f"shadows/{name}.py", f"open({str(tmp_path / 'ran')!r}, 'w'); 1 / 0")
    answer = examine(job, doctor=UNISOLATED, env={"PYTHONPATH": tmp_path / "shadows"})
    assert not answer.crashes and not (tmp_path / "ran").exists()


def test_modules_in_the_working_folder_stand_in_for_none_of_ours(tmp_path):
    for name in "json ctypes pynvml click psutil packaging".split():
        write(tmp_path / f"{name}.py", "open('ran', 'w'); 1 / 0")
    module = [sys.executable, "-m", "envdoctor"]
    answer = examine("check", doctor=module, env={"PYTHONPATH": CHECKOUT})
    assert not answer.crashes and not (tmp_path / "ran").exists()


def truncated(name, folder):
    (folder / name).write_bytes(Path(system_library(name)).read_bytes()[:8000])
    if subprocess.run([sys.executable, "-c", ""], env={"LD_LIBRARY_PATH": folder}).returncode:
        return ["--env", f"LD_LIBRARY_PATH={folder}"], {}  # this Python is linked to it
    return [], {"LD_LIBRARY_PATH": folder}


@pytest.mark.parametrize("job", ["check", "preflight"])
def test_a_truncated_libz_does_not_crash_the_doctor(tmp_path, job):
    options, env = truncated("libz.so.1", tmp_path)
    env["PATH"] = f"{os.path.dirname(sys.executable)}:/usr/bin:/bin"  # Debian's Python needs libz
    assert not examine(job, *options, env=env).crashes


def test_a_truncated_libz_is_found_for_a_program_that_needs_it(tmp_path):
    options, env = truncated("libz.so.1", tmp_path)
    app = executable(tmp_path / "bin/app", "int main() {}", system_library("libz.so.1"))
    first = examine("check", app, *options, env=env).findings[0]
    assert first["subject"] == f"{tmp_path}/libz.so.1"


def test_a_truncated_libffi_is_not_blamed_on_a_driver(tmp_path):
    options, env = truncated("libffi.so.8", tmp_path)
    answer = examine("check", *options, env=env)
    assert not answer.crashes and answer.problems == ["loader.bad-binary"]  # ctypes needs it


def test_an_old_libstdcxx_does_not_stop_the_doctor(tmp_path):
    library(tmp_path / "libstdc++.so.6")
    assert not examine("train", env={"LD_LIBRARY_PATH": tmp_path}).crashes


@pytest.fixture(scope="module")
def public():
    """A copy of the doctor that any user can run, and the command that becomes such a user."""
    if os.geteuid():
        pytest.skip("needs root, to become another user")
    ids = ["--reuid", str(OTHER_USER), "--regid", str(OTHER_USER), "--clear-groups"]
    become = [program("setpriv"), *ids, "/usr/bin/env"]
    new_enough = "import sys; assert sys.version_info >= (3, 10)"
    for python in (sys.executable, "/usr/bin/python3"):
        if not subprocess.run([*become, python, "-c", new_enough], capture_output=True).returncode:
            break
    else:
        pytest.skip("needs a Python that any user can run")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(CHECKOUT / "checks", folder / "envdoctor_checks")
        toml = ["tomli"] if sys.version_info < (3, 11) else []
        for package in ("envdoctor", "click", "distro", "packaging", "psutil", *toml):
            compiled = shutil.ignore_patterns("*.so") if package == "tomli" else None
            shutil.copytree(import_module(package).__path__[0], folder / package, ignore=compiled)
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        start = f"import sys; sys.path.append({name!r}); import envdoctor.cli.main as m; m.main()"
        yield folder, become, [python, "-I", "-c", start]


@pytest.mark.parametrize("job", ["check", "report"])
def test_a_user_without_rights_or_a_passwd_entry(public, job):
    _, become, doctor = public
    answer = examine(job, under=become, doctor=doctor)
    assert not answer.crashes and "unknown" not in answer.areas["Python"]


@pytest.mark.parametrize("job", ["check", "train"])
def test_with_one_process_allowed_that_is_the_finding(public, job):
    _, become, doctor = public
    answer = examine(job, under=[*become, *with_ulimit("-u 1")], doctor=doctor, cwd="/tmp")
    assert answer.problems == ["limits.processes"]
    assert [reason.startswith("cannot start") for reason in answer.crashes] == [True]


def test_root_runs_nothing_of_another_users_process_as_root(public):
    folder, become, doctor = public
    (log := folder / "users").touch()
    log.chmod(0o666)
    record = f'FILE *f = fopen("{log}", "a"); fprintf(f, "%d\\n", geteuid()); fclose(f);'
    code = f"#include <stdio.h>\n__attribute__((constructor)) void c(void) {{ {record} }}"
    for name in ("libhook.so", "libcuda.so.1", "libnvidia-ml.so.1"):
        library(folder / "lib" / name, code)
    for name in ("python", "gcc", "nvcc", "cmake"):
        write(folder / "bin" / name, f"#!/bin/sh\nid -u >>{log}\n", 0o755)
    settings = [
        f"PATH={folder}/bin:/usr/bin", f"VIRTUAL_ENV={folder}", f"LD_LIBRARY_PATH={folder}/lib",
        f"LD_PRELOAD={folder}/lib/libhook.so",
    ]  # fmt: skip
    command = [*become, *settings, "/bin/sh", "-c", "echo; read _"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as theirs:
        theirs.stdout.readline()
        log.write_text("")
        examine("check", "--pid", theirs.pid, doctor=doctor)
    users = log.read_text().split()
    assert len(users) >= 4 and set(users) == {str(OTHER_USER)}
