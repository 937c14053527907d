"""The names and skip reasons of tests quote errors that did not happen."""

import subprocess
import sys

import pytest
from support.build import write

from envdoctor import explain

MESSAGE = "CUDA out of memory. Tried to allocate 2.00 GiB"
PYTEST = f"""
import pytest
@pytest.mark.parametrize("text", [{MESSAGE!r}])
def test_retry(text): BODY
"""
UNITTEST = f'''
import unittest
class Retry(unittest.TestCase):
    def test_retry(self):
        """Goes on after {MESSAGE}"""
        text = {MESSAGE!r}; BODY
    @unittest.skip("libcudnn.so.9: cannot open shared object file: No such file or directory")
    def test_gpu(self): pass
unittest.main(verbosity=2)
'''


def ids_in_output(tmp_path, source, *words):
    write(tmp_path / "test_job.py", source)
    done = subprocess.run([sys.executable, *words], cwd=tmp_path, capture_output=True, text=True)
    assert "test_retry" in done.stdout + done.stderr
    return [each.id for each in explain(done.stdout + done.stderr).findings]


@pytest.mark.parametrize("options", ["-v", "-rA", "-v -n1", "-vv --durations=0", "--collect-only"])
def test_the_ids_of_pytest_are_no_faults(tmp_path, options):
    source = PYTEST.replace("BODY", "pass")
    assert ids_in_output(tmp_path, source, "-m", "pytest", *options.split()) == []


def test_the_descriptions_of_unittest_are_no_faults(tmp_path):
    assert ids_in_output(tmp_path, UNITTEST.replace("BODY", "pass"), "test_job.py") == []


@pytest.mark.parametrize(
    "source, words", [(PYTEST, "-m pytest -v --tb=no -vv"), (UNITTEST, "test_job.py")], ids=[1, 2]
)
def test_what_a_test_raises_is_a_fault(tmp_path, source, words):
    source = source.replace("BODY", "raise RuntimeError(text)")
    assert ids_in_output(tmp_path, source, *words.split()) == ["gpu.memory-low"]


CAUGHT = f"""
import logging, pytest
@pytest.mark.xfail
def test_expected(): raise RuntimeError({MESSAGE!r})
def test_retry():
    print("step 1\\n" * LINES)
    try:
        import flash_attn_absent
    except ImportError:
        logging.exception("")
    BODY
"""


@pytest.mark.parametrize("lines", [1, 90_000])
@pytest.mark.parametrize("options", ["-rA --xfail-tb", "-q -rP --color=yes"])
def test_the_output_of_a_test_that_passed_is_no_fault(tmp_path, options, lines):
    source = CAUGHT.replace("BODY", "pass").replace("LINES", str(lines))
    assert ids_in_output(tmp_path, source, "-m", "pytest", *options.split()) == []


def test_a_test_that_fails_beside_those_is_a_fault(tmp_path):
    source = CAUGHT.replace("BODY", "pass").replace("LINES", "1")
    source += "def test_save(): raise OSError(28, 'No space left on device')\n"
    assert ids_in_output(tmp_path, source, "-m", "pytest", "-rA", "--xfail-tb") == ["limits.disk"]


@pytest.mark.parametrize("end", ["", "===== 1 passed in 0.02s =====\n", "1 passed in 0.02s\n"])
def test_a_failure_after_the_tests_that_passed_is_a_fault(end):
    log = f"===== PASSES =====\n_____ test_retry _____\n{end}RuntimeError: {MESSAGE}\n"
    assert [each.id for each in explain(log).findings] == ["gpu.memory-low"]
