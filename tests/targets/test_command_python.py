import shlex
import venv

import pytest
from support.build import write

from envdoctor.host import Host
from envdoctor.model.fact import Unknown
from envdoctor.targets.command_python import python_of_command


@pytest.fixture
def python_of(tmp_path, monkeypatch):
    for name in ("a", "b", "project/.venv"):
        venv.create(tmp_path / name, symlinks=True)
    for name in ("uv", "conda", "poetry", "docker"):
        write(tmp_path / "tools" / name, mode=0o755)
    (tmp_path / "project/src").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}/tools:/usr/bin:/bin")
    monkeypatch.setenv("HOME", str(tmp_path))

    def ask(line):
        found = python_of_command(Host(), shlex.split(line))
        if isinstance(found, Unknown):
            return "unknown"
        return found and found.removeprefix(f"{tmp_path}/").removesuffix("/bin/python")

    return ask


@pytest.mark.parametrize(
    "line, expected",
    [
        ("bash -c 'a/bin/python job.py'", "a"),
        ("sh -ec 'cd project && A=1 timeout 9 .venv/bin/python job.py | tee log'", "project/.venv"),
        ("bash -c '. ~/b/bin/activate; python3 job.py'", "b"),
        ("uv run --no-project -p a/bin/python job.py", "a"),
        ("uv run --project=project job.py", "project/.venv"),
        ("sh -c 'cd project/src; uv run pytest -p xdist'", "project/.venv"),
        ("conda run -p b python job.py", "b"),
        ("bash -c 'rm -r a/bin/python; echo b/bin/activate'", None),
        ("gcc -c a.c", None),
        ("bash -c 'a/bin/python one.py; b/bin/python two.py'", "unknown"),
        ("bash -c 'conda activate lab; python job.py'", "unknown"),
        ("bash -c 'source $NO_SUCH/bin/activate; python job.py'", "unknown"),
        ("bash -c 'export PATH=/opt/lab/bin:$PATH; python job.py'", "unknown"),
        ("bash -c 'PY=a/bin/python; $PY job.py'", "unknown"),
        ("uv run --with numpy job.py", "unknown"),
        ("poetry run python job.py", "unknown"),
        ("docker run image python job.py", "unknown"),
    ],
)
def test_the_python_that_a_command_runs(python_of, line, expected):
    assert python_of(line) == expected


@pytest.mark.parametrize(
    "place, expected",
    [
        ('"$(dirname "$0")"', "project/.venv"),
        ("$(dirname ${BASH_SOURCE[0]})", "project/.venv"),
        ('"$(dirname "$1")"', "unknown"),
    ],
)
def test_a_script_that_goes_to_its_own_folder(python_of, tmp_path, place, expected):
    write(tmp_path / "project/job.sh", f"cd {place}\n. .venv/bin/activate\npython job.py\n")
    assert python_of("bash project/job.sh") == expected


@pytest.mark.parametrize("line", ["./job.sh", "bash -x job.sh --epochs 3"])
def test_a_shell_script_is_read(python_of, tmp_path, line):
    text = (
        "#!/bin/bash\n# . b/bin/activate\nsource \\\n  a/bin/activate  # it's new\npython job.py\n"
    )
    write(tmp_path / "job.sh", text, mode=0o755)
    assert python_of(line) == "a"
