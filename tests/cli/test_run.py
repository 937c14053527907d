"""`envdoctor run`, with real processes and a real terminal."""

import fcntl
import json
import os
import re
import select
import shlex
import shutil
import signal
import struct
import subprocess
import sys
import termios
import time
import venv
from subprocess import PIPE

import psutil
import pytest
from support.doctor import DOCTOR, PLAIN_ENV, doctor, text_of
from support.environments import Environment
from support.installs import Site
from support.parts import program

RUN = [*DOCTOR, "run", "--"]
KNOWN = "CUDA driver version is insufficient for CUDA runtime version"
PATIENCE = 120


def python(code):
    return [sys.executable, "-Ic", code]


def start(command, **options):
    options = {"env": PLAIN_ENV, "stdin": PIPE, "stdout": PIPE, "stderr": PIPE, **options}
    return subprocess.Popen([*RUN, *command], **options)


def explained(*command, options=(), **more):
    done = doctor("run", "--format", "json", *options, "--", *command, **more)
    return done, json.loads(done.stderr[done.stderr.rindex("\n{\n") :])


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def compiled(path, source, *options):
    command = [program("gcc"), "-o", path, "-xc", "-", *options]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def test_on_success_it_adds_nothing_and_changes_no_byte():
    data = bytes(range(256)) * 4000
    child = start(["sh", "-c", f"cat; echo {KNOWN} >&2"])
    assert child.communicate(data) == (data, f"{KNOWN}\n".encode())
    assert child.returncode == 0


def test_success_loads_no_check_and_no_probe():
    command = [DOCTOR[0], "-Ximporttime", *RUN[1:], "true"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "envdoctor.running" in imported
    assert not re.search(r"envdoctor\.(engine|probes|logs)|psutil", imported)


def test_options_after_the_command_are_its_own():
    assert doctor("run", "echo", "--help", "--", "-v").stdout == "--help -- -v\n"


def test_output_is_passed_on_before_its_line_ends():
    child = start(["sh", "-c", "printf 10%%; read x"])
    assert os.read(child.stdout.fileno(), 99) == b"10%"
    assert child.communicate(b"\n") == (b"", b"")


def test_streams_that_lead_to_one_place_keep_their_order():
    script = "for n in $(seq 300); do echo $n; echo $n. >&2; done"
    out = start(["sh", "-c", script], stderr=subprocess.STDOUT).communicate()[0]
    assert out.decode() == "".join(f"{n}\n{n}.\n" for n in range(1, 301))


@pytest.mark.parametrize("env", [{"A": "b=c"}, {"LC_CTYPE": "C"}, {"PYTHONPATH": "/nowhere"}])
def test_the_environment_is_exactly_the_users(env):
    out = start(["/usr/bin/env"], env=env).communicate()[0].decode()
    assert dict(line.split("=", 1) for line in out.splitlines()) == env


def test_open_files_and_ignored_signals_are_exactly_the_users():
    look = "sh -c 'ls /proc/$$/fd; exec grep -E \"Sig(Ign|Blk)\" /proc/self/status' 7</dev/null"
    alone, wrapped = (
        subprocess.check_output(["bash", "-c", f"trap '' HUP; {before} {look}"])
        for before in ("", shlex.join(RUN))
    )
    assert wrapped == alone and b"7\n" in alone


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_closed_stream_stays_closed(closed, tmp_path):
    script = "for n in 0 1 2; do [ -e /proc/$$/fd/$n ] && s=$s$n; done; touch x$s; exit 9"
    look = f"sh -c '{script}' {closed}"
    for before in ("", shlex.join(RUN)):
        assert subprocess.run(["bash", "-c", f"{before} {look}"], cwd=tmp_path).returncode == 9
    assert len(list(tmp_path.iterdir())) == 1


def test_a_failure_is_explained_on_standard_error_with_the_commands_status():
    done = doctor("run", "--", "sh", "-c", f"echo result; echo {KNOWN} >&2; exit 42")
    assert (done.returncode, done.stdout) == (42, "result\n")
    assert done.stderr.startswith(KNOWN) and "driver." in done.stderr and "Here" in done.stderr


def test_the_status_survives_a_failure_of_the_explaining():
    done = doctor("run", "--", "sh", "-c", "exit 42", env={"ENVDOCTOR_DEADLINE": "soon"})
    assert done.returncode == 42 and "ENVDOCTOR_DEADLINE" in done.stderr


def test_the_status_survives_ctrl_c_during_the_explaining(tmp_path):
    slow = tmp_path / "python"
    slow.write_text(f"#!/bin/sh\ntouch {tmp_path}/examined\nexec sleep 600\n")
    slow.chmod(0o755)
    command = [*RUN[:-1], "--python", slow, "sh", "-c", f"echo {KNOWN}; exit 42"]
    child = subprocess.Popen(command, env=PLAIN_ENV, stdout=PIPE, stderr=PIPE)
    until((tmp_path / "examined").exists)
    child.send_signal(signal.SIGINT)
    assert (child.communicate()[1], child.returncode) == (b"", 42)


def test_an_early_cause_survives_a_long_output_in_bounded_memory():
    flood = "yes 'step 12 of 99, warning: slow reader' | head -c"
    script = f"{flood} 20000000; echo; echo {KNOWN}; {flood} 200000000; echo >&2; read x; exit 1"
    child = start(["sh", "-c", script], stdout=subprocess.DEVNULL)
    child.stderr.read(1)
    assert psutil.Process(child.pid).memory_info().rss < 80 << 20
    assert "driver." in child.communicate(b"\n")[1].decode()


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT", "SIGUSR1"])
def test_a_signal_reaches_the_command(name):
    wait = f"s.pthread_sigmask(0, [s.{name}]); print(flush=True); s.sigwait([s.{name}])"
    child = start(python(f"import signal as s; {wait}; print('saved')"))
    child.stdout.readline()
    child.send_signal(getattr(signal, name))
    assert (*child.communicate(), child.returncode) == (b"saved\n", b"", 0)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_killing_it_kills_the_command_and_is_no_failure_to_explain(number):
    child = start(["sh", "-c", "echo $$; exec sleep 600"])
    command = psutil.Process(int(child.stdout.readline()))
    child.send_signal(number)
    assert (child.communicate()[1], child.returncode) == (b"", -number)
    until(lambda: not command.is_running() or command.status() == psutil.STATUS_ZOMBIE)


def test_a_silent_crash_names_the_signal_and_what_the_program_loads(tmp_path):
    compiled(tmp_path / "libmath.so", "int f(void) { return *(volatile int *)0; }", "-shared")
    link = (f"-L{tmp_path}", "-lmath", f"-Wl,-rpath,{tmp_path}")
    compiled(tmp_path / "app", "int f(void); int main(void) { return f(); }", *link)
    done = doctor("run", "--", "./app", cwd=tmp_path)
    assert done.returncode == -signal.SIGSEGV
    assert "SIGSEGV" in done.stderr and str(tmp_path / "libmath.so") in done.stderr

    (tmp_path / "libmath.so").unlink()
    done, answer = explained("./app", cwd=tmp_path)
    (finding,) = answer["findings"]
    assert (done.returncode, finding["id"]) == (127, "loader.library-missing")
    assert "Not found now" not in text_of(finding)


def test_a_silent_kill_suggests_memory():
    done, answer = explained("sh", "-c", "kill -9 $$")
    assert done.returncode == -signal.SIGKILL
    assert [each["id"] for each in answer["findings"]] == ["limits.memory"]


@pytest.mark.parametrize(
    ("content", "mode", "status", "says"),
    [
        (None, 0, 127, "No such file"),
        (b"echo", 0o644, 126, "Permission denied"),
        (b"\x7fELF\0\0", 0o755, 126, "Exec format error"),
        (b"#!/gone/bin/python\n", 0o755, 127, "/gone/bin/python: bad interpreter"),
        (b"exit 0", 0o755, 0, ""),
    ],
)
def test_a_command_that_cannot_start(tmp_path, content, mode, status, says):
    if content:
        (tmp_path / "job").write_bytes(content)
        (tmp_path / "job").chmod(mode)
    done = doctor("run", "--", "./job", cwd=tmp_path)
    assert done.returncode == status and says in done.stderr
    assert "Could not explain" not in done.stderr


@pytest.mark.parametrize("name", ["no-such-program", ""])
def test_an_unknown_command(name):
    done = doctor("run", "--", name)
    assert (done.returncode, done.stderr) == (127, f"envdoctor: {name}: command not found\n")


def test_a_bad_call_runs_nothing(tmp_path):
    assert doctor("run").returncode == 2
    assert doctor("run", "--python", "/gone", "--", "touch", tmp_path / "ran").returncode == 2
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("way", ["python", "launcher", "script", "option"])
def test_it_examines_the_python_that_the_command_names(tmp_path, way):
    venv.create(tmp_path / "env", symlinks=True)
    own, mark = tmp_path / "env/bin/python", tmp_path / "starts"
    site = next(tmp_path.glob("env/lib/*/site-packages"))
    (site / "count.pth").write_text(f"import os; open({str(mark)!r}, 'a').write('x')\n")
    job = tmp_path / "job"
    job.write_text(f"#!{own}\nraise SystemExit({KNOWN!r})")
    job.chmod(0o755)
    command = {
        "python": [own, job], "launcher": ["env", "A=b", "timeout", "99", own, job],
        "script": [job], "option": ["sh", "-c", str(job)],
    }[way]  # fmt: skip
    subprocess.run(command, capture_output=True)
    by_the_command = len(mark.read_text())
    explained(*command, options=("--python", own) if way == "option" else ())
    assert len(mark.read_text()) > 2 * by_the_command


def test_a_daemon_does_not_hold_it_up_and_can_still_write(tmp_path):
    os.mkfifo(tmp_path / "go")
    child = start(["sh", "-c", "(read x <go; echo later) & echo now"], cwd=tmp_path)
    try:
        assert child.wait(PATIENCE) == 0
    finally:
        (tmp_path / "go").write_text("\n")
    assert child.communicate() == (b"now\nlater\n", b"")


def test_a_reader_that_leaves_ends_the_command_as_usual():
    child = start(["yes"])
    child.stdout.read(2)
    child.stdout.close()
    assert (child.wait(PATIENCE), child.stderr.read()) == (-signal.SIGPIPE, b"")


def test_lost_output_is_no_success():
    with open("/dev/full", "wb") as full:
        child = start(["echo", "result"], stdout=full)
    assert b"No space left" in child.communicate()[1] and child.returncode == 1


class Terminal:
    """An interactive shell on a pty."""

    def __init__(self):
        self.fd, inner = os.openpty()
        self.resize(100)
        self.shell = subprocess.Popen(
            [program("setsid"), "-c", "bash", "--norc", "--noediting"], stdin=inner, stdout=inner,
            stderr=inner, env={**PLAIN_ENV, "PS1": "ready> ", "TERM": "xterm", "HISTFILE": ""},
        )  # fmt: skip
        os.close(inner)
        self._unread = ""
        self.expect("ready> ")

    def resize(self, columns):
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def run(self, code, after=""):
        self.type(f"{shlex.join([*RUN, *python(code)])} {after} # typed\n")
        self.expect("# typed\r\n")

    def expect(self, text):
        """Returns what came before it."""
        while text not in self._unread:
            assert select.select([self.fd], [], [], PATIENCE)[0], self._unread
            self._unread += os.read(self.fd, 65536).decode()
        before, _, self._unread = self._unread.partition(text)
        return before


@pytest.fixture
def terminal():
    made = Terminal()
    yield made
    os.close(made.fd)
    made.shell.wait(PATIENCE)


def test_only_streams_that_are_terminals_get_one(terminal):
    code = r"import os; print([os.isatty(n) for n in range(3)], end='\r\033[1mbar\n')"
    terminal.run(code)
    assert terminal.expect("ready> ") == "[True, True, True]\r\x1b[1mbar\r\n"
    terminal.run(code, "| cat")
    assert terminal.expect("ready> ").startswith("[True, False, True]")


def test_the_window_size_follows(terminal):
    size = "os.get_terminal_size().columns"
    terminal.run(
        f"import os, signal as s; s.signal(s.SIGWINCH, lambda *_: os.write(1, b'%d ' % {size}));"
        f" print({size}); os.read(0, 9)"
    )
    terminal.expect("100\r\n")
    terminal.resize(133)
    terminal.expect("133 ")
    terminal.type("\n")
    terminal.expect("ready> ")


def test_pdb_works(terminal):
    terminal.run("import pdb; answer = 6; pdb.set_trace(); pass")
    terminal.expect("(Pdb) ")
    terminal.type("p answer * 7\n")
    terminal.expect("42\r\n")
    terminal.type("c\n")
    assert "envdoctor" not in terminal.expect("ready> ")


def test_curses_gets_single_keys(terminal):
    terminal.run(
        "import curses; print(curses.wrapper(lambda w: w.addstr('press') or w.getch()) * 1000)"
    )
    terminal.expect("press")
    terminal.type("a")
    terminal.expect("97000\r\n")
    terminal.expect("ready> ")
    assert termios.tcgetattr(terminal.fd)[3] & termios.ICANON


def test_ctrl_c_arrives_once_and_is_not_explained(terminal):
    terminal.run(
        "import signal as s; s.pthread_sigmask(0, [2]); print('working'); s.sigwait([2]);"
        f" print('again:', s.sigtimedwait([2], 1)); exit({KNOWN!r})"
    )
    terminal.expect("working")
    terminal.type("\x03")
    assert terminal.expect("ready> ").endswith(f"again: None\r\n{KNOWN}\r\n")


def test_ctrl_z_and_fg(terminal):
    terminal.run("print('working'); print(input() * 2)")
    terminal.expect("working")
    for _ in range(2):
        terminal.type("\x1a")
        assert "Stopped" in terminal.expect("ready> ")
        terminal.type("fg\n")
        job = psutil.Process(terminal.shell.pid).children(recursive=True)
        until(lambda job=job: all(each.status() == psutil.STATUS_SLEEPING for each in job))
    terminal.type("on\n")
    terminal.expect("onon")


def test_the_fix_is_for_the_environment_of_the_command_and_its_installer(tmp_path):
    site = Site(tmp_path)
    uv = subprocess.run(["uv", "venv", "-p", site.python, tmp_path / "bare"], env=site.env)
    assert uv.returncode == 0
    site.publish("pyyaml", "6.0", {"yaml.py": ""})
    words = (tmp_path / "bare/bin/python", "-c", "import yaml")
    (line,) = explained(*words, env=site.env)[1]["findings"][0]["commands"]
    subprocess.run(["bash", "-c", line], env=site.env, check=True)
    assert subprocess.run(words, env=site.env).returncode == 0


@pytest.mark.parametrize(
    ("module", "id"), [("cv2", "python.install-damaged"), ("yaml", "python.package-missing")]
)
def test_a_module_whose_files_are_gone_is_not_called_uninstalled(tmp_path, module, id):
    env = Environment(tmp_path)
    env.install("opencv-python-headless", "4.10.0", {"cv2/__init__.py": "ready = 1"})
    shutil.rmtree(env.site / "cv2")
    found = explained(env.python, "-c", f"import {module}", env=env.env)[1]["findings"]
    assert [each["id"] for each in found if not each["caused_by"]] == [id]


def test_a_fix_is_not_written_for_a_python_that_did_not_run(tmp_path):
    env = Environment(tmp_path)
    env.lend_pip(tmp_path)
    job = f"{env.python} -c 'import yaml'"

    named = explained("bash", "-c", job, env=env.env)[1]["findings"][0]
    hidden = explained("bash", "-c", f"PY={job.replace(' ', '; $PY ', 1)}", env=env.env)[1]

    assert named["commands"] == [f"{env.python} -m pip install PyYAML"]
    assert [(e["id"], e["commands"]) for e in hidden["findings"]] == [(named["id"], [])]
    assert "--python" in text_of(hidden["findings"][0])


def test_a_failure_in_a_deleted_folder_is_explained(tmp_path):
    (gone := tmp_path / "gone").mkdir()
    job = f"rmdir {gone}; echo RuntimeError: CUDA out of memory.; exit 7"

    done, answer = explained("sh", "-c", job, cwd=gone)

    assert done.returncode == 7 and "gpu.memory-low" in [e["id"] for e in answer["findings"]]
