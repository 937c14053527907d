import gc
import os
import signal
import sys

import pytest

# A shell's background job ignores Ctrl-C, and so would each program that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Without bytecode, each worker compiles the tests, and each step of a build compiles its backend.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, as some tests only wait for a deadline."""
    return (yield) + ("PYTEST_XDIST_AUTO_NUM_WORKERS" not in os.environ)


def pytest_collection_finish():
    gc.freeze()  # the tests stay to the end, so searching them for garbage is wasted


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where every part has been installed, a skip means that something is not being tested."""
    report = yield
    if report.skipped and os.environ.get("ENVDOCTOR_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipping is not allowed: {report.longrepr}"
    return report
