"""tomli is quicker than Python's own copy of it, and takes a newer TOML. Either must do."""

import subprocess
import sys

import pytest
from support.doctor import CHECKOUT, DOCTOR, PLAIN_ENV

from envdoctor.data import parse_toml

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
