"""`explain` on the errors of compilers and linkers: real ones where the tool is here."""

import os
import random
import shutil
import subprocess

import pytest

import envdoctor
from envdoctor.facts.log import LogLine
from envdoctor.logs.events import compiler, linker
from envdoctor.model.demangle import qualified_name

MISSING, VERSION = "build.dependency-missing", "build.dependency-version"
TOOL, INCOMPLETE = "build.tool-version", "build.source-incomplete"
PIP = "Building wheel for spam (pyproject.toml) ... error\n"


def verdict(text):
    """The id and the own words of the first finding."""
    diagnosis = envdoctor.explain(text)
    assert not [each.reason for each in diagnosis.skipped if each.crashed]
    for finding in diagnosis.findings:
        if finding.severity.value != "note":
            return finding.id, " ".join((finding.subject, finding.summary, *finding.fix))
    return None, " ".join(each.reason for each in diagnosis.skipped)


def build(folder, script, files):
    for tool in {step.split()[0] for step in script.split(" && ")}:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    env = {**os.environ, "LC_ALL": "C.UTF-8"}
    done = subprocess.run(script, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode
    return f"{script.split(' && ')[-1]}\n{done.stderr}"


CV = "#include <string>\nnamespace cv { int imread(const std::string&)"
REAL = {
    "known header": ("gcc -nostdinc -c a.c", {"a.c": '#include "gsl/gsl_rng.h"'}, MISSING, "GSL"),
    "unknown header": ("gcc -c a.c", {"a.c": "#include <frob/frob.h>"}, MISSING, "frob/frob.h"),
    "own header": ("gcc -c a.c", {"a.c": '#include "util/mine.h"'}, None, "own header"),
    "own mistake": ("gcc -c a.c", {"a.c": "int f() { return x; }"}, None, "own source"),
    "cudnn": ("gcc -nostdinc -c a.c", {"a.c": "#include <cudnn.h>"}, "cudnn.missing", "cuDNN"),
    "blas": ("gcc -nostdinc -c a.c", {"a.c": "#include <cblas.h>"}, "blas.missing", "OpenBLAS"),
    "libc": ("gcc -nostdinc -c a.c", {"a.c": "#include <stdio.h>"}, "build.tool-missing", "stdio"),
    "submodule": (
        "g++ -nostdinc -Ithird_party/glm -c a.cpp", {"a.cpp": "#include <glm/glm.hpp>"},
        INCOMPLETE, "third_party/glm",
    ),
    "generated": ("g++ -c a.cpp", {"a.cpp": '#include "net.pb.h"'}, INCOMPLETE, "protoc"),
    "vendored source": ("gcc -c extern/x/x.c", {}, INCOMPLETE, "extern/x"),
    "mistyped source": ("gcc -c mian.c", {}, None, "command"),
    "dropped header": ("g++ -c a.cpp", {"a.cpp": "#include <THC/THC.h>"}, VERSION, "too new"),
    "probe": ("gcc -c conftest.c", {"conftest.c": "#include <frob.h>"}, None, ""),
    "standard": ("g++ -std=c++98 -std=c++47 -c a.cpp", {"a.cpp": ""}, TOOL, "too old"),
    "processor": ("gcc -march=znver99 -c a.c", {"a.c": ""}, TOOL, "-march=znver99"),
    "mistyped option": ("gcc -Wal -c a.c", {"a.c": ""}, None, "command"),
    "guard": ("gcc -c a.c", {"a.c": "#error Eigen 3.4 or later is needed"}, VERSION, "too old"),
    "c++17 guard": ("g++ -c a.cpp", {"a.cpp": "#error C++17 is required"}, TOOL, "-std=c++17"),
    "own assertion": (
        "g++ -c a.cpp", {"a.cpp": 'static_assert(0, "size must be at least 4");'}, None, "own",
    ),
    "own guard": ("gcc -c a.c", {"a.c": "#error define SIZE first"}, None, "own source"),
    "old standard": (
        "g++ -std=c++14 -c vendor/a.cpp",
        {"vendor/a.cpp": "#include <optional>\nstd::optional<int> a;"}, TOOL, "C++17",
    ),
    "member": ("g++ -c a.cpp", {"a.cpp": "namespace at {} int a = at::old;"}, VERSION, "PyTorch"),
    "own member": ("g++ -c a.cpp", {"a.cpp": "namespace my {} int a = my::old;"}, None, "own"),
    "inside a dependency": (
        "g++ -Ienv/site-packages/torch/include -c a.cpp",
        {"a.cpp": "#include <c10/a.h>", "env/site-packages/torch/include/c10/a.h": "int a = b;"},
        VERSION, "inside PyTorch",
    ),
    "own use of a template": (
        "g++ -fsyntax-only a.cpp",
        {"a.cpp": "#include <algorithm>\nstruct A {} a[2]; void f() { std::sort(a, a + 2); }"},
        None, "template",
    ),
    "instruction": ("gcc -c a.c", {"a.c": 'asm("vfrob %eax");'}, TOOL, "binutils"),
    "own intrinsic": (
        "gcc -c a.c", {"a.c": "#include <immintrin.h>\nvoid f() { _mm256_zeroall(); }"}, None, "",
    ),
    "own assembly": ("gcc -c a.s", {"a.s": "vfrob %eax"}, None, "own source"),
    "fortran module": ("gfortran -c a.f90", {"a.f90": "use netcdf\nend"}, MISSING, "netCDF"),
    "own fortran module": ("gfortran -c a.f90", {"a.f90": "use grid\nend"}, None, "own"),
    "dropped gpu": ("nvcc -arch=sm_20 -c a.cu", {"a.cu": ""}, "gpu.arch-unsupported", "too new"),
    "library": ("gcc a.c -lfrob", {"a.c": "int main() {}"}, MISSING, "libfrob.so"),
    "gold": ("ld.gold -lnvinfer_plugin", {}, MISSING, "TensorRT"),
    "not linked": ("gcc a.c", {"a.c": "int gsl_a(); int main() { gsl_a(); }"}, MISSING, "GSL"),
    "own symbol": ("gcc a.c", {"a.c": "int mine(); int main() { mine(); }"}, None, "defines mine"),
    "abi": (
        "g++ -D_GLIBCXX_USE_CXX11_ABI=0 -shared -fPIC -o libopencv_core.so b.cpp"
        " && g++ a.cpp -o a -L. -lopencv_core",
        {"a.cpp": CV + '; } int main() { cv::imread(""); }', "b.cpp": CV + " { return 0; } }"},
        VERSION, "-D_GLIBCXX_USE_CXX11_ABI=0",
    ),
    "pic": (
        "gcc -fno-pic -c a.c && ar rc liba.a a.o && gcc -shared -u f liba.a",
        {"a.c": "int g; int *f() { return &g; }"}, VERSION, "liba.a was compiled without -fPIC",
    ),
    "lfs": ("gcc -shared libq.so", {"libq.so": "version 1 2"}, INCOMPLETE, "git lfs pull"),
    "damaged library": (
        "gcc -shared conda/libq.so", {"conda/libq.so": "version 1 2"}, "loader.bad-binary", "libq",
    ),
    "indirect library": (
        "gcc -shared -fPIC -o libq.so q.c && gcc -shared -fPIC -o libp.so p.c -L. -lq"
        " && gcc a.c -L. -lp -Wl,-rpath-link,.",
        {"q.c": "void q() {}", "p.c": "void q(); void p() { q(); }",
         "a.c": "void p(), q(); int main() { p(); q(); }"}, MISSING, "Add -lq ",
    ),
}  # fmt: skip


@pytest.mark.parametrize("script, files, id, words", REAL.values(), ids=REAL)
def test_real_tools(tmp_path, script, files, id, words):
    found, said = verdict(build(tmp_path, script, files))
    assert (found, words in said) == (id, True), said


# Tools and languages that are not at hand.
WRITTEN = [
    (
        "a.c:1:10: fatal error: 'portaudio.h' file not found\n/opt/homebrew/",
        MISSING,
        "brew install",
    ),
    ("clang: error: unsupported option '-fopenmp'", MISSING, "libomp"),
    ("fatal error: cusparse.h: No such file or directory", "cuda.toolkit-missing", "cuSPARSE"),
    ("a.c:1:10: 致命错误：hdf5.h：没有那个文件或目录", MISSING, "HDF5"),
    (
        "a.c:1:10: schwerwiegender Fehler: zlib.h: Datei oder Verzeichnis nicht gefunden",
        MISSING,
        "zlib",
    ),
    (
        "a.c(3): fatal error C1083: 无法打开包括文件: “mpi.h”: No such file or directory",
        MISSING,
        "MPI",
    ),
    (
        "1>C:\\p\\a.c(3,1): error C1083: Cannot open include file: 'io.h': No such file",
        "build.tool-missing",
        "SDK",
    ),
    (
        "C:\\p\\a.c(3): fatal error C1083: Cannot open include file: 'unistd.h': No such file",
        MISSING,
        "Linux",
    ),
    ('a.cpp(9): error C2039: "old": 不是 "cv" 的成员', VERSION, "cv::old"),
    ("a.cpp(9): error C2143: syntax error: missing ';' before '}'", None, "own source"),
    ("cl : Command line error D8021 : invalid numeric argument '/Wno-cpp'", TOOL, "MSVC"),
    ('a.cu(3): error: namespace "at" has no member "old"', VERSION, "at::old"),
    (
        "a.c:9:2: error: ‘PyLongObject’ {aka ‘struct _longobject’} has no member named ‘ob_digit’",
        "python.unsupported",
        "3.12",
    ),
    ("a.c:9:2: error: no member named 'elsize' in 'struct _PyArray_Descr'", VERSION, "NumPy 2.0"),
    (
        PIP + "a.c:9:2: error: ‘_PyFrob’ undeclared (first use in this function)",
        "python.unsupported",
        "spam",
    ),
    (
        "a.c:9:2: error: ‘MPI_COMM_WORLD’ undeclared (first use in this function)",
        None,
        "own source",
    ),
    (PIP + "a.c:9:2: error: bad pointer [-Wincompatible-pointer-types]", TOOL, "too new"),
    ("a.c:9:2: error: bad pointer [-Wincompatible-pointer-types]", None, "own source"),
    ("a.cpp:1:10: fatal error: filesystem: No such file or directory", TOOL, "gcc 9"),
    (
        "a.pb.h:12:2: error: This file was generated by a newer version of protoc\n#error This",
        VERSION,
        "newer than",
    ),
    ("c++: fatal error: Getötet signal terminated program cc1plus", "limits.memory", "MAX_JOBS"),
    ("nvcc fatal   : Unsupported gpu architecture 'compute_89'", "gpu.arch-unsupported", "too old"),
    (
        "a.c:1:10: fatal error: yaml.h: No such file or directory\nSuccessfully installed a-1",
        None,
        "",
    ),
    (
        'a.cu(9): error: no suitable conversion function from "const '
        'at::DeprecatedTypeProperties" to "c10::ScalarType" exists',
        VERSION,
        "too new",
    ),
    (
        "a.c:3:4: warning: implicit declaration of function ‘_mm256_set_m128’\na.c:3:4: "
        "error: incompatible type",
        TOOL,
        "too old",
    ),
    (
        "/usr/lib/gcc/x/9/include/fmaintrin.h:6:1: error: inlining failed in call to "
        "‘always_inline’ ‘__m256 _mm256_fmadd_ps(__m256)’: target specific option mismatch",
        "cpu.feature-missing",
        "FMA",
    ),
    (
        "c++ -I/e/torch/include -c a.cpp\na.cpp:1:10: fatal error: ATen/new.h: No such file "
        "or directory",
        VERSION,
        "PyTorch",
    ),
    (
        "/var/lib/dkms/nvidia/470/build/nvidia/nv-mmap.c:4:1: fatal error: stdarg.h: No "
        "such file or directory",
        "driver.module-not-loaded",
        "",
    ),
    (
        "ptxas /tmp/a-1, line 3; error   : Feature '.bf16' requires .target sm_80 or higher",
        "gpu.arch-unsupported",
        "float16",
    ),
    ("LINK : fatal error LNK1158: cannot run 'rc.exe'", "build.tool-missing", "SDK"),
    ("clang: error: the clang compiler does not support '-march=native'", TOOL, "ARCHFLAGS"),
    ("error: ‘AT_CHECK’ was not declared in this scope", VERSION, "PyTorch 1.5"),
    ("error: unrecognized arguments: '--fast'", None, ""),
    ("a.c(3): fatal error C1083: Cannot open include file: 'utils/a.h': No such file", None, "own"),
    ("a.py:3: error: Name 'cv' is not defined", None, ""),
    ("ld: library 'hdf5' not found", MISSING, "HDF5"),
    ("ld.lld: error: unable to find library -lzstd", MISSING, "Zstandard"),
    ("/usr/bin/ld: -lgsl kann nicht gefunden werden", MISSING, "GSL"),
    ("/usr/bin/ld: 找不到 -lgsl", MISSING, "GSL"),
    ("LINK : fatal error LNK1181: cannot open input file 'geos_c.lib'", MISSING, "GEOS"),
    (
        "LINK : fatal error LNK1104: cannot open file 'python311.lib'",
        "python.headers-missing",
        "Python",
    ),
    (
        'a.obj : error LNK2019: unresolved external symbol "void __cdecl cv::f(int)" '
        "(?f@cv@@YAXH@Z)",
        MISSING,
        "cv::f ",
    ),
    ("a.obj : error LNK2038: mismatch detected for 'RuntimeLibrary': value 'MT'", VERSION, "/MD"),
    (
        "a.lib(a.obj) : fatal error LNK1112: module machine type 'x86' conflicts",
        "loader.bad-binary",
        "processor",
    ),
    (
        'Undefined symbols for architecture arm64:\n  "_png_read", referenced from:',
        MISSING,
        "libpng",
    ),
    ("nvlink error   : Undefined reference to '_ZN2my4stepEv' in 'a.o'", None, "my::step"),
    ("/usr/bin/ld: /opt/libx.so: undefined reference to `f@GLIBCXX_3.4.30'", VERSION, "gcc 12.1"),
    (
        "ld: warning: libz.so.1, needed by /opt/libx.so, not found\nld: /opt/libx.so: "
        "undefined reference to `f'",
        MISSING,
        "libz.so.1",
    ),
    ("m.c:(.text+0x23): undefined reference to `sqrtf'", MISSING, "-lm"),
    ("m.cc:(.text+0x23): undefined reference to `log(char const*)'", None, "defines log"),
    ("/usr/bin/ld: skipping incompatible /lib32/libm.so when searching for -lm", None, ""),
    ("ld: /lib64/libc.so.6: unknown type [0x13] section `.relr.dyn'", TOOL, "binutils"),
]


@pytest.mark.parametrize("text, id, words", WRITTEN)
def test_other_tools_and_languages(text, id, words):
    found, said = verdict(text)
    assert (found, words in said) == (id, True), said


def test_an_error_that_follows_from_the_users_own_is_no_finding(tmp_path):
    source = "int a = ;\nnamespace cv {} int b = cv::gone;"
    assert verdict(build(tmp_path, "g++ -c a.cpp", {"a.cpp": source}))[0] is None


@pytest.mark.parametrize(
    "symbol, name",
    [
        ("_ZNK3c105Error4whatEv", "c10::Error::what"),
        ("__ZN3c105ErrorC2Ev", "c10::Error::Error"),
        ("_ZTVN2cv3MatE", "cv::Mat"),
        ("_ZN2cv4nameB5cxx11Ev", "cv::name"),
        ("_ZSt4cout", "std::cout"),
        ("_Z4stepP4Grid", "step"),
        ("?imread@cv@@YAXXZ", "cv::imread"),
        ("??1Mat@cv@@QEAA@XZ", "cv::Mat::~Mat"),
        ("dgemm_", "dgemm_"),
    ],
)
def test_qualified_names(symbol, name):
    assert qualified_name(symbol) == name


def test_no_damaged_log_makes_a_reader_or_a_rule_raise():
    chance, events = random.Random(7), 0
    texts = [text for text, _, _ in WRITTEN]
    for _ in range(300):
        text = "\n".join(chance.sample(texts, 3))
        for _ in range(chance.randrange(6)):
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(" \n:'(@/\\9") + text[at + chance.randrange(12) :]
        lines = [LogLine(*each) for each in enumerate(text.split("\n"), 1)]
        events += len([*compiler.read(lines), *linker.read(lines)])
        verdict(text)
    assert events > 300
