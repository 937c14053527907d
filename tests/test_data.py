"""tomli is quicker than Python's own copy of it, and takes a newer TOML. Either must do."""

import subprocess
import sys

import pytest
from support.doctor import CHECKOUT, DOCTOR, PLAIN_ENV

from envdoctor.data import TomlError, parse_toml
from envdoctor.host import Host
from envdoctor.installed.editables import project_names

if sys.version_info >= (3, 11):

    @pytest.mark.parametrize("folder", ["checks", "envdoctor"])
    def test_both_parsers_read_our_data_alike(folder):
        import tomllib

        texts = [path.read_text("utf-8") for path in (CHECKOUT / folder).rglob("*.toml")]

        assert texts and list(map(parse_toml, texts)) == list(map(tomllib.loads, texts))

    def test_the_doctor_does_without_tomli():
        command = [*DOCTOR[:-1], f"import sys; sys.modules['tomli'] = None; {DOCTOR[-1]}"]

        done = subprocess.run(command, env=PLAIN_ENV, capture_output=True, text=True)

        assert done.returncode in (0, 1) and "checks passed" in done.stdout


@pytest.mark.parametrize("value", ["[" * 5000, "9" * 5000, "]"], ids=["deep", "long", "wrong"])
def test_all_that_cannot_be_parsed_is_one_error(tmp_path, value):
    with pytest.raises(TomlError):
        parse_toml(f"x = {value}")
    (tmp_path / "pyproject.toml").write_text(f"x = {value}")
    assert project_names(Host(), str(tmp_path)) == set()
