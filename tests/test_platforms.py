"""On other platforms the doctor runs, gives what it can, and skips the rest with the reason."""

import json
import subprocess
import sys
from dataclasses import replace

from support.build import write
from support.doctor import CHECKOUT, PLAIN_ENV, doctor
from support.environments import install
from support.parts import part, program

from envdoctor.engine.collect import collect
from envdoctor.engine.evaluate import evaluate
from envdoctor.engine.registry import load
from envdoctor.host import Host
from envdoctor.targets.arguments import make_target


def test_an_aarch64_python_under_qemu_examines_its_machine(tmp_path):
    root, python = part("aarch64"), write(tmp_path / "bin/python")
    # The script stands as sys.executable, so that the doctor's children are emulated too.
    python.write_text(
        f"#!/bin/sh\nexec {program('qemu-aarch64-static')} -L {root} -0 {python} "
        f'-E PYTHONHOME={root}/usr {root}/usr/bin/python3 "$@"\n'
    )
    python.chmod(0o755)
    write(tmp_path / "pyvenv.cfg", f"home = {root}/usr/bin\ninclude-system-site-packages = false")
    # Debian's psutil has no RECORD, and without one its extensions are not examined.
    debian = root / "usr/lib/python3/dist-packages"
    files = {str(e.relative_to(debian)): e.read_bytes() for e in debian.glob("psutil/*.*")}
    install(tmp_path / "lib/python3.11/site-packages", "psutil", "5.9.4", files)
    folders = [str(CHECKOUT), f"{root}/pure"]
    start = f"import sys; sys.path += {folders}; import envdoctor.cli.main as m; m.main()"

    command = [python, "-c", start, "check", "--python", python, "--format", "json"]
    env = {**PLAIN_ENV, "ENVDOCTOR_DEADLINE": "60"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert done.stdout, done.stderr
    whole = json.loads(done.stdout)
    assert "(aarch64)" in " ".join(whole["areas"][0]["lines"])
    assert not [each for each in whole["skipped"] if each["crashed"]]
    assert not [each for each in whole["findings"] if each["severity"] == "error"]
    assert {"loader.library-missing", "python.version-conflict"} <= set(whole["passed"])


def test_a_musl_program_is_skipped_with_the_reason_and_is_not_called_healthy(tmp_path):
    build = [program("musl-gcc"), "-xc", "-", "-o", tmp_path / "app"]
    subprocess.run(build, input="int main(void) { return 0; }", text=True, check=True)
    done = doctor("check", tmp_path / "app")
    assert done.returncode == 3 and "musl's loader" in " ".join(done.stdout.split())


def test_the_probes_that_serve_macos_run_and_the_rest_are_skipped_by_name():
    registry = load("envdoctor.render.areas", platform="darwin")
    with Host() as host:
        target = replace(make_target(host, python=sys.executable), platform="darwin")
        diagnosis = evaluate(registry, collect(registry, host, target, registry.facts.values()))
    assert not [each for each in diagnosis.skipped if each.crashed]
    assert "not examined on darwin" in {each.reason for each in diagnosis.skipped}
    assert {"limits.disk", "python.version-conflict"} <= set(diagnosis.passed)
