import gc
import os
import signal
import sys
from collections import Counter

import pytest

# Slow, though they have few tests.
SLOW_FILES = """
    test_windows.py test_install.py test_gpu_selftest.py test_fleet_slurm.py test_preflight.py
    test_stock_torch.py test_no_secrets.py test_install_gpu.py test_survival_children.py
""".split()

# A shell's background job ignores Ctrl-C, and so would each program that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Without bytecode, each worker compiles the tests, and each step of a build compiles its backend.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, as some tests only wait for a deadline."""
    return (yield) + ("PYTEST_XDIST_AUTO_NUM_WORKERS" not in os.environ)


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would undo the order below


def pytest_collection_modifyitems(items):
    """The files that take longest start first, so that no worker is left alone with one."""
    counts = Counter(item.path for item in items)
    items.sort(key=lambda item: (item.path.name not in SLOW_FILES, -counts[item.path], item.path))


def pytest_collection_finish():
    gc.freeze()  # the tests stay to the end, so searching them for garbage is wasted


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where every part has been installed, a skip means that something is not being tested."""
    report = yield
    if report.skipped and os.environ.get("ENVDOCTOR_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipping is not allowed: {report.longrepr}"
    return report
