import subprocess
import sys

import pytest
from support.build import library, write
from support.doctor import PLAIN_ENV, text_of
from support.standin_frameworks import Environment

from envdoctor.facts.gpus import Gpu, Gpus
from envdoctor.facts.live_imports import Attempt, LiveImports
from envdoctor.facts.python import Framework, Frameworks
from envdoctor.plugin import Host, Target
from envdoctor.testing import check_host, run_check

BROKEN = "python.framework-broken"
IDS = (BROKEN, "cpu.feature-missing", "loader.library-missing", "loader.symbol-missing")


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "venv")


def importing(environment, code):
    """A CPU build of a stand-in torch, whose import runs this code."""
    environment.torch("2.8.0", code=code)
    write(environment.site / "torch/version.py", "__version__ = '2.8.0'\ncuda = None\n")
    return environment


def opening(environment, path):
    return importing(environment, f"import ctypes; ctypes.CDLL({str(path)!r})")


@pytest.mark.parametrize(
    "body, id, signal",
    [
        ("*(volatile int *)0 = 1;", BROKEN, "SIGSEGV"),
        ("abort();", BROKEN, "SIGABRT"),
        ("raise(4);", "cpu.feature-missing", "SIGILL"),
    ],
)
def test_a_crash_names_the_library_that_it_happened_in(environment, tmp_path, body, id, signal):
    code = f"void abort(void); int raise(int); __attribute__((constructor)) void c(void) {{{body}}}"
    crasher = library(tmp_path / "libkernels.so", code)

    (finding,) = opening(environment, crasher).findings(*IDS, live=True)

    assert (finding.id, finding.observed) == (id, True)
    assert finding.summary == f"torch 2.8.0 crashed with {signal} at import, in libkernels.so"
    assert str(crasher) in text_of(finding)


def test_a_missing_library_that_only_the_import_shows_is_reported(environment):
    (finding,) = opening(environment, "libunheardof.so.3").findings(*IDS, live=True)

    assert (finding.id, finding.subject) == ("loader.library-missing", "libunheardof.so.3")


def test_an_undefined_symbol_names_its_file(environment, tmp_path):
    needy = library(tmp_path / "libneedy.so", "extern int gone; int f(void) { return gone; }")

    (finding,) = opening(environment, needy).findings(*IDS, live=True)

    assert (finding.id, finding.subject) == ("loader.symbol-missing", str(needy))


def test_a_failure_that_the_loader_checks_predict_is_reported_once(environment):
    gone = environment.wheel("cufft", "libcufft.so.11")
    code = "import ctypes, os; ctypes.CDLL(os.path.dirname(__file__) + '/_C.abi3.so')"
    environment.torch("2.8.0", gone, code=code)
    gone.unlink()

    findings = environment.findings(*IDS, live=True)

    assert [each.subject for each in findings] == ["nvidia-cufft-cu12", "libcufft.so.11"]


@pytest.mark.parametrize(
    "code, words",
    [
        ("raise ValueError('no luck')", "ValueError: no luck"),
        ("import os; os._exit(0)", "status 0"),
    ],
)
def test_any_other_failure_is_quoted(environment, code, words):
    (finding,) = importing(environment, code).findings(*IDS, live=True)

    assert finding.id == BROKEN
    assert words in text_of(finding)


def test_an_import_that_hangs_meets_its_deadline(environment):
    importing(environment, "import time; time.sleep(600)")
    target, said = Target(env=PLAIN_ENV, python=str(environment.python), live=True), []

    (finding,) = check_host(Host(deadline=0.5, progress=said.append), target, BROKEN).findings

    assert finding.summary == "torch 2.8.0 did not answer in 3 s at import"
    assert "Importing torch 2.8.0" in said


def test_nothing_is_imported_without_live_and_a_good_import_is_quiet(environment, tmp_path):
    mark = tmp_path / "imported"
    importing(environment, f"open({str(mark)!r}, 'w')")

    assert not environment.findings(*IDS) and not mark.exists()
    assert not environment.findings(*IDS, live=True) and mark.exists()


@pytest.mark.parametrize("seen, faults", [(0, 1), (1, 0)])
def test_a_framework_that_sees_none_of_the_drivers_gpus(seen, faults):
    live = LiveImports(attempts=(Attempt("jax", ("import", "cudnn", "gpu"), gpus=seen),))
    facts = live, Frameworks((Framework("jax", "0.10.2", "cuda"),)), Gpus((Gpu(0, "card"),))

    assert len(run_check(BROKEN, *facts, target=Target(live=True)).findings) == faults


NO_FILE = ": cannot open shared object file: No such file or directory"


@pytest.mark.parametrize(
    "message, id, subject",
    [
        ("libcuda.so.1" + NO_FILE, "driver.missing", "libcuda.so.1"),
        ("libopenblas.so.0" + NO_FILE, "blas.missing", "libopenblas.so.0"),
        ("libtorch_cuda.so" + NO_FILE, "python.version-conflict", "libtorch_cuda.so"),
        ("libz.so.1: 无法打开共享对象文件", "loader.library-missing", "libz.so.1"),
        ("libcudnn.so.*[0-9] not found in the system path", "cudnn.missing", "torch"),
        ("Invalid handle. Cannot load symbol cudnnCreate", "cudnn.missing", "torch"),
        ("Could not load symbol cudnnCreate. Error code 127", "cudnn.version-mismatch", "torch"),
        ("cuDNN error: CUDNN_STATUS_VERSION_MISMATCH", "cudnn.version-mismatch", "torch"),
        ("/a b/x.so: undefined symbol: _ZN3c105ErrorC2Ev", "python.version-conflict", "x.so"),
        ("/l/libc.so.6: version `GLIBC_2.38' not found", "loader.symbol-missing", "libc.so.6"),
        ("/a/x.so: file too short", "loader.bad-binary", "/a/x.so"),
        ("CUDA error: no kernel image is available", "gpu.arch-unsupported", "torch"),
        ("CUDA error: out of memory", "gpu.memory-low", "torch"),
        ("ValueError: numpy.dtype size changed", "python.version-conflict", "numpy"),
        ("RuntimeError: could not load library of fonts", BROKEN, "torch"),
    ],
)
def test_the_signatures_of_explain_give_a_failure_its_id(message, id, subject):
    live = LiveImports(attempts=(Attempt("torch", (), "import", "exception", message=message),))

    (finding,) = run_check(id, live, Frameworks(()), target=Target(live=True)).findings

    assert finding.subject == subject


def test_a_healthy_live_run_does_not_load_the_signatures():
    code = f"""
import sys
from envdoctor.facts.live_imports import Attempt, LiveImports
from envdoctor.facts.python import Frameworks
from envdoctor.plugin import Target
from envdoctor.testing import run_check

live = LiveImports(attempts=(Attempt("torch", ("import",)),))
verdict = run_check({BROKEN!r}, live, Frameworks(()), target=Target(live=True))
print(*verdict.passed, "envdoctor.logs.signatures" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{BROKEN} False\n"
