"""What a healthy job prints is no finding, and the same words in a failure still are."""

import tracemalloc

import pytest

from envdoctor import explain
from envdoctor.logs.forms.block import SIZE
from envdoctor.logs.forms.traces import without_traces

OOM = "CUDA error: out of memory"
GONE = "./app: error while loading shared libraries: libgone.so.1: cannot open shared object file\n"
NO_BLAS = "probe.c:(.text+0x5): undefined reference to `dgemm_'\n"
NO_MKL = "gcc -c a.c\na.c:1:10: fatal error: mkl.h: No such file or directory\n"
IGNORED = "make: [Makefile:4: a.o] Error 1 (ignored)\n"
STOPS = "make: *** [Makefile:9: app] Error 1\n"
GTEST = f"[ RUN      ] Pool.Full\n{OOM}\n"
GTEST_OK = "[       OK ] Pool.Full (0 ms)\n"
CTEST = f"1: Test command: /b/pool\n2: Test command: /b/io\n1: {OOM}\n2: fine\n"
CTEST_ENDS = "1/2 Test #2: io .....{}  0.01 sec\n2/2 Test #1: pool ...{}  0.02 sec\n".format
LAST_TEST = f'"pool" start time: May 1\nOutput:\n{OOM}\nTest {{}}.\n"pool" end time: May 1\n'.format
CARGO = f"running 1 test\nthread 'full' panicked at a.rs:1:6:\n{OOM}\ntest result: {{}}.\n".format
CONFIG_LOG = (
    "configure:20: checking whether the C compiler works\n"
    "configure:21: gcc -march=next conftest.c >&5\n"
    "/usr/bin/ld: cannot find -lnccl: No such file or directory\n"
    f"{NO_BLAS}configure:21: $? = 1\nconfigure:22: result: no\n"
    "configure: failed program was:\n" + "| #define A 1\n" * 20
)
NEXT_CHECK = "configure:30: checking for portaudio.h\nconfigure:30: result: no\n"
MESON = f'Running compile:\nstderr:\n{NO_BLAS}-----------\nChecking if "blas" links: NO \n'
CMAKE_ERROR = (
    "Determining if the {} failed with the following output:\n"
    "/usr/bin/cc CMakeFiles/cmTC_1a.dir/probe.c.o -o cmTC_1a\n"
    f"{NO_BLAS}gmake: *** [Makefile:127: cmTC_1a/fast] Error 2\n"
).format
CMAKE_YAML = (
    '    kind: "try_compile-v1"\n      variable: "{}"\n      stdout: |\n'
    f"        {NO_BLAS}      exitCode: 2\n"
).format
LOOKUP = "    71:\t./app: error: symbol lookup error: undefined symbol: hook (fatal)\n"
NO_CUPY = (
    'Traceback (most recent call last):\n  File "<string>", line 1, in <module>\n'
    "ModuleNotFoundError: No module named 'cupy'\n"
)
NO_SMI = "build.sh: line 1: nvidia-smi: command not found\n"
GPU, BLAS, DRIVER = "gpu.memory-low", "blas.missing", "driver.missing"

# A healthy log, a failure that is much like it, and the failure's cause.
PAIRS = {
    "googletest": (GTEST + GTEST_OK, GTEST + "[  FAILED  ] Pool.Full (0 ms)\n", GPU),
    "googletest crash": (GTEST + GTEST_OK, GTEST + "[ RUN      ] Pool.Full\n" + GTEST_OK, GPU),
    "googletest ranks": (GTEST + GTEST_OK, "[ RUN      ] Pool.Full\n" + GTEST + GTEST_OK, GPU),
    "ctest": (
        CTEST + CTEST_ENDS("***Failed", "   Passed"),
        CTEST + CTEST_ENDS("   Passed", "***Failed"),
        GPU,
    ),
    "LastTest.log": (LAST_TEST("Passed"), LAST_TEST("Failed") + LAST_TEST("Passed"), GPU),
    "cargo test": (CARGO("ok"), CARGO("FAILED") + CARGO("ok"), GPU),
    "config.log": (
        CONFIG_LOG + NEXT_CHECK + "configure: exit 0\n",
        CONFIG_LOG + "configure:23: error: C compiler cannot create executables\n",
        "build.dependency-missing",
    ),
    "config.log, a later check": (
        CONFIG_LOG + "configure:40: creating ./config.status\n",
        CONFIG_LOG + NEXT_CHECK + "configure:31: error: portaudio.h not found\n",
        "build.dependency-missing",
    ),
    "meson-log.txt": (MESON, MESON + "\nmeson.build:3:0: ERROR: Problem encountered: no\n", BLAS),
    "CMakeError.log": (
        CMAKE_ERROR("function dgemm_ exists"),
        CMAKE_ERROR("C compiler works"),
        BLAS,
    ),
    "CMakeConfigureLog": (CMAKE_YAML("HAVE_DGEMM"), CMAKE_YAML("CMAKE_C_COMPILER_WORKS"), BLAS),
    "make -j": (NO_MKL + IGNORED, NO_MKL + IGNORED + STOPS, BLAS),
    "make needs what it ignored": (
        NO_MKL + IGNORED + "gcc b.c -o app\n",
        f"{NO_MKL}{IGNORED}gcc a.o -o app\ngcc: error: a.o: No such file or directory\n{STOPS}",
        BLAS,
    ),
    "set -x": (f"+ grep -q '{OOM}' out\n", f"+ echo '{OOM}'\n{OOM}\n", GPU),
    "set -x variable": (f"12:00:01 + SIGN='{OOM}'\n", f"++ ./app\n+ OUT='{OOM}'\n", GPU),
    "set -x, several lines": (
        f"+ HELP='If you see\n{OOM}\nthen use a smaller batch'\n",
        f"+ echo 'tis time\n+ ./app\n{OOM}\nin layer 'fc'\n",
        GPU,
    ),
    "set -x, several lines of output": (
        f"+ printf '%s' 'it'\\''s\n{OOM}' 3\n",
        f"++ ./app\n+ OUT='step 1\n{OOM}'\n",
        GPU,
    ),
    "|| true": (f"+ nvidia-smi\n{NO_SMI}+ true\n+ ls\n", f"+ nvidia-smi\n{NO_SMI}+ ls\n", DRIVER),
    "while true": (
        f"12:00:01 + ./app\n{OOM}\n12:00:02 + true\n12:00:02 + ls\n",
        f"+ true\n+ ./app\n{OOM}\n+ true\n+ ./app\n",
        GPU,
    ),
    "|| true after work": (
        f"+ ./app\n{OOM}\n+ true\n+ ls\n",
        "+ ./app\n" + "loading\n" * 20 + f"{OOM}\n+ true\n+ ls\n",
        GPU,
    ),
    "cmake --trace": (
        f"/src/CMakeLists.txt(4):  set(SIGN {OOM} )\n",
        f"/src/pool.cu(4): {OOM}\n",
        GPU,
    ),
    "python -vv": ("#   clear[2] ENOSPC\n", "#   clear[2] a\nwrite: ENOSPC\n", "limits.disk"),
    "LD_DEBUG": (LOOKUP + "    71:\tcalling fini: ./app [0]\n", LOOKUP, "loader.symbol-missing"),
    "a word inside a name": (
        "if(requiredPackagesNotFound)\n",
        "PackagesNotFoundError: The following packages are not available from current channels:\n"
        "  - cudatoolkit=99\n",
        "python.no-wheel",
    ),
    "configure goes on": (
        NO_CUPY + "checking for zlib.h... yes\n",
        NO_CUPY + "checking for zlib.h... yes\nconfigure: error: no bindings can be built\n",
        "python.package-missing",
    ),
}


def ids(text):
    return [each.id for each in explain(text).findings]


@pytest.mark.parametrize("name", PAIRS)
def test_noise_is_no_finding_and_hides_no_later_failure(name):
    noise = PAIRS[name][0]

    assert ids(noise) == []
    assert ids(noise + GONE) == ["loader.library-missing"]


@pytest.mark.parametrize("name", PAIRS)
def test_a_failure_that_is_like_the_noise_is_found(name):
    _, failure, cause = PAIRS[name]

    assert cause in ids(failure)


def test_an_error_that_make_ignored_is_not_blamed_for_a_later_one():
    failure = "gcc -c b.c\nb.c:1:10: fatal error: portaudio.h: No such file or directory\n" + STOPS

    assert ids(NO_MKL + IGNORED + failure) == ids(failure) == ["build.dependency-missing"]


def test_a_passed_test_stays_whole_where_a_long_log_is_cut():
    steps = "step 17 of the run went well\n"
    before = steps * ((SIZE - 1000) // len(steps))

    assert ids(before + GTEST + steps * 100 + GTEST_OK) == []


@pytest.mark.parametrize("name", [name for name in PAIRS if "set -x" in name or "true" in name])
def test_a_traced_command_stays_whole_where_a_long_log_is_cut(name):
    noise, failure, cause = PAIRS[name]
    command = "+ : " + "x" * 250 + "\n"

    for text, causes in (noise, []), (failure, [cause]):
        for inside in range(5, len(text), len(text) // 4):
            count, rest = divmod(SIZE - inside - 1, len(command))
            assert ids(command * count + " " * rest + "\n" + text + command) == causes


def test_a_line_at_level_info_is_not_called_a_failure():
    line = (
        "{}0000 00:00:17.8 55 dso_loader.cc:73] Could not load dynamic library 'libcuda.so.1'; "
        "dlerror: libcuda.so.1: cannot open shared object file: No such file or directory\n"
    ).format

    assert explain(line("F")).not_checked and not explain(line("I")).not_checked


def test_an_exception_is_not_blamed_for_a_later_check_of_configure():
    failure = "checking for portaudio.h... no\nconfigure: error: portaudio.h not found\n"

    assert ids(NO_CUPY + failure) == ["build.dependency-missing"]


def test_a_trial_of_configure_with_no_checking_line_is_not_called_the_failure():
    trial = f"configure:9: result: gcc -E\nconfigure:10: gcc -E a.c\n{NO_MKL}configure:10: $? = 1\n"
    start = "configure:8: checking how to run the C preprocessor\n" + trial

    assert ids(start + NEXT_CHECK + "configure: exit 0\n") == []
    assert BLAS in ids(start + "configure:11: error: C preprocessor fails sanity check\n")


@pytest.mark.parametrize("lines", [200, 100_000])
def test_an_exception_that_a_traced_script_gets_past_is_no_cause_at_any_distance(lines):
    start = ("+ python -c x\n" + NO_CUPY + "+ test -n x\n" * lines) * 2
    configured = "config.status: creating Makefile\n"

    assert ids(start + configured) == []
    assert ids(start + configured + GONE) == ["loader.library-missing"]
    assert ids(start + STOPS + configured) == ids(start) == ["python.package-missing"]


def test_an_exception_that_an_install_answered_is_not_blamed_for_a_later_build():
    start = f"+ python -c x\n{NO_CUPY}+ pip install cupy\nSuccessfully installed cupy-13.0\n"

    assert ids(f"{start}+ make\n{NO_MKL}{STOPS}") == [BLAS]


def test_the_warning_before_a_bare_stop_of_configure_is_its_reason():
    start = (
        "checking for CAIRO... no\n"
        "configure: WARNING: --enable-cairo requested, but Cairo/X11 support was not found\n"
    )
    (finding,) = explain(start + "configure: error: Cannot continue\n").findings

    assert "cairo" in finding.summary.lower() and "X11" not in finding.summary
    assert not explain(start + "configure: error: bad value for --with-level\n").errors


def test_an_endless_traced_command_takes_no_more_memory_than_its_text():
    text = "+ echo " + "'a' " * 250_000 + "\n"
    tracemalloc.start()
    try:
        without_traces(text, last=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < 10 * len(text)
