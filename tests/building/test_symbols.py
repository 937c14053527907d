"""Undefined symbols in small projects. Each verdict is held against the real build."""

import subprocess

import pytest
from support.doctor import PLAIN_ENV
from support.parts import part, program
from support.tried_builds import commands, shell, table, tried, write

from envdoctor.building.trials import symbols

FILES = {
    "main.c": "double wave(double);\nint main(int n, char **v) { return wave(n) > 2; }\n",
    "wave.c": "#include <math.h>\ndouble wave(double x) { return cos(x); }\n",
}
OBJECTS = "cc -c main.c wave.c"


def makefile(*recipe):
    return {"Makefile": "all:\n" + "".join(f"\t{line}\n" for line in recipe)}


def builds(tree, line, **env):
    done = subprocess.run(line, shell=True, cwd=tree, env={**PLAIN_ENV, **env}, capture_output=True)
    return done.returncode == 0


def is_verified(diagnosis):
    linked = any(line.endswith("compiled and linked") for line in table(diagnosis))
    assert linked != ("undefined symbols" in " ".join(diagnosis.not_checked))
    return linked


@pytest.fixture
def tree(tmp_path):
    program("make")
    return write(tmp_path / "tree", FILES)


@pytest.mark.parametrize(
    "recipe",
    [
        ["cc main.c wave.c {}"],
        [OBJECTS, "mkdir bin", "cc -fuse-ld=gold main.o wave.o -o bin/app {}"],
        [OBJECTS, "ar rcs libwave.a wave.o", "ranlib libwave.a", "cc main.o -o a -L. -lwave {}"],
        ["cc -shared -fPIC wave.c -o libwave.so {}", "cc main.c -o app -L. -lwave"],
        ["cc -shared -fPIC wave.c -o libwave.so -Wl,-z,defs {}"],
    ],
)
def test_a_link_that_lacks_libm(tree, recipe):
    write(tree, makefile(*(line.format("") for line in recipe)))
    (finding,) = tried(tree, "make").errors
    assert "libm.so" in finding.summary and "-lm" in finding.fix[0]
    assert not builds(tree, "make")
    write(tree, makefile(*(line.format("-lm").replace("mkdir", "mkdir -p") for line in recipe)))
    diagnosis = tried(tree, "make")
    assert diagnosis.exit_status() == 0 and is_verified(diagnosis)
    assert builds(tree, "make")


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
@pytest.mark.parametrize("kind", ["STATIC", "SHARED"])
@pytest.mark.parametrize(("libraries", "status"), [("", 1), ("m", 0)])
def test_cmake_s_targets_are_linked_in_order(tree, generator, kind, libraries, status):
    program("cmake")
    program("ninja")
    text = f"""cmake_minimum_required(VERSION 3.10)
        project(p C)
        add_executable(app main.c)
        add_library(wave {kind} wave.c)
        set_target_properties(wave PROPERTIES VERSION 1.2 SOVERSION 1)
        target_link_libraries(wave {libraries})
        target_link_libraries(app wave)
    """
    diagnosis = tried(write(tree, {"CMakeLists.txt": text}), ["cmake", "-Bb", "-G", generator])
    assert (diagnosis.exit_status(), is_verified(diagnosis)) == (status, not status)
    assert builds(tree, f"cmake -Bb -G '{generator}' && cmake --build b") == (not status)
    assert tried(tree, "cmake --build b").exit_status() == status


@pytest.mark.parametrize(("arguments", "status"), [("", 1), ("'-lm'", 0)])
def test_meson(tree, arguments, status):
    program("ninja")
    path = f"{part('backends')}/env/bin:{PLAIN_ENV['PATH']}"
    text = f"""project('p', 'c')
        wave = shared_library('wave', 'wave.c', link_args: [{arguments}])
        executable('app', 'main.c', link_with: wave)
    """
    diagnosis = tried(write(tree, {"meson.build": text}), "meson setup b", PATH=path)
    assert (diagnosis.exit_status(), is_verified(diagnosis)) == (status, not status)
    assert builds(tree, "meson setup b && ninja -C b", PATH=path) == (not status)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("double absent(void);\ndouble wave(double x) { return absent(); }", "absent"),
        ("#include <zlib.h>\ndouble wave(double x) { return *zlibVersion(); }", "zlibVersion"),
        ("int cblas_sdot();\ndouble wave(double x) { return cblas_sdot(); }", "BLAS"),
        ("double wave(double x) { return x; }\nint main(void) { return 0; }", "main"),
    ],
)
def test_other_symbols_are_named_and_nothing_is_installed(tree, body, named):
    write(tree, {"wave.c": body, **makefile("cc main.c wave.c -o app")})
    diagnosis = tried(tree, "make")
    (finding,) = diagnosis.errors
    assert named in finding.summary and not commands(finding)
    assert not [line for line in table(diagnosis) if line.startswith("MISSING")]
    assert not builds(tree, "make")


@pytest.mark.parametrize(
    "recipe",
    [
        ["cc -O2 -ffunction-sections -Wl,--gc-sections idle.c wave.c"],
        ["cc -shared -fPIC wave.c -o libwave.so"],
        [OBJECTS, "cc *.o -o app -lm"],
        [OBJECTS, "cc `find . -name '*.o'` -o app -lm"],
        [OBJECTS, "objcopy --redefine-sym cos=abs wave.o", "cc main.o wave.o -o app"],
        [OBJECTS, "test -f no || cc -c -Iown wave.c", "cc main.o wave.o -o app"],
        [OBJECTS, "cc -c -Iown wave.c", "cc main.o wave.o -o app"],
        [OBJECTS, "echo -lm > libraries", "cc main.o wave.o -o app @libraries"],
        [OBJECTS, "cc main.o wave.o -o app || cc main.o wave.o -o app -lm"],
        [OBJECTS, "-cc main.o wave.o -o optional"],
        ["CPATH=own cc -c main.c wave.c", "cc main.o wave.o -o app"],
    ],
)
def test_a_build_that_works_gets_no_alarm(tree, recipe):
    more = {"idle.c": "int main(void) { return 0; }", "own/math.h": "#define cos(x) x"}
    write(tree, {**more, "libraries": "", **makefile(*recipe)})
    diagnosis = tried(tree, "make")
    assert diagnosis.exit_status() == 0 and not diagnosis.findings
    assert is_verified(diagnosis) == ("idle.c" in recipe[0])
    assert builds(tree, "make")


def test_a_link_that_lacks_an_object_of_the_project_is_no_pass(tree):
    diagnosis = tried(write(tree, makefile(OBJECTS, "cc main.o -o app -lm")), "make")
    assert diagnosis.exit_status() == 3 and "wave" in diagnosis.skipped[0].reason


def test_an_archive_keeps_the_members_that_it_came_with(tree):
    shell(tree, "cc -c wave.c", "ar rc libwave.a wave.o", "rm wave.[co]")
    write(tree, makefile("cc -c main.c", "ar r libwave.a main.o", "cc libwave.a -o app -lm"))
    assert tried(tree, "make").exit_status() == 0
    assert builds(tree, "make")


@pytest.mark.parametrize("option", ["-o {}/app", "-Wl,-Map={}/map", "-MD -MF {}/deps"])
def test_nothing_is_written_outside_the_copy(tree, tmp_path_factory, option):
    outside = tmp_path_factory.mktemp("outside")
    write(tree, makefile(f"cc main.c wave.c -lm {option.format(outside)}"))
    diagnosis = tried(tree, "make")
    assert diagnosis.exit_status() == 0 and not is_verified(diagnosis)
    assert not list(outside.iterdir())


def test_past_the_budget_the_last_line_names_undefined_symbols(tree, monkeypatch):
    monkeypatch.setattr(symbols, "cpu_left", lambda _: 0)
    diagnosis = tried(write(tree, makefile("cc main.c wave.c")), "make")
    assert diagnosis.exit_status() == 0 and not is_verified(diagnosis)
