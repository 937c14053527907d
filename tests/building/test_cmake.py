"""`check --for build -- cmake ...`, with the real CMake."""

import json
import shutil
import subprocess
import zipfile

import pytest
from support.doctor import doctor
from support.environments import wheel
from support.parts import program
from support.tried_builds import MAIN, commands, shell, table, tried, write

CONFIGURE = "cmake -S . -B build"


@pytest.fixture
def project(tmp_path):
    program("cmake")

    def make(body, languages="C", **files):
        head = f"cmake_minimum_required(VERSION 3.18)\nproject(demo {languages})\n"
        return write(tmp_path / "my tree", {"CMakeLists.txt": head + body, "main.c": MAIN, **files})

    return make


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
def test_what_the_build_makes_or_leaves_out_is_no_fault(project, generator):
    tree = project(
        """
        file(WRITE ${PROJECT_SOURCE_DIR}/written.h "")
        find_package(Absent CONFIG)
        add_custom_target(stamp COMMAND ${CMAKE_COMMAND} -P ${PROJECT_SOURCE_DIR}/stamp.cmake)
        add_library(own STATIC own.c)
        add_executable(app app.c)
        add_dependencies(app stamp)
        target_include_directories(app PRIVATE ${PROJECT_BINARY_DIR})
        target_link_libraries(app own m)
        add_executable(extra EXCLUDE_FROM_ALL extra.c)
        """,
        **{
            "stamp.cmake": 'file(WRITE release.h "#define RELEASE 0")',
            "app.c": '#include "written.h"\n#include <release.h>\nint main() { return RELEASE; }',
            "own.c": "int own;",
            "extra.c": "#include <nowhere.h>",
        },
    )
    diagnosis = tried(tree, [*CONFIGURE.split(), "-G", generator])
    assert (diagnosis.exit_status(), diagnosis.findings) == (0, ())
    assert "optional not found: Absent" in table(diagnosis)
    assert table(diagnosis)[-1].startswith("sources 2;")


def test_all_that_is_missing_is_listed_at_once(project):
    tree = project(
        """
        find_package(Ceres CONFIG REQUIRED PATHS /nowhere NO_DEFAULT_PATH)
        ceres_helper(x)
        find_package(Optional CONFIG)
        find_library(GLPK glpk REQUIRED NO_DEFAULT_PATH)
        set(CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR})
        find_package(LMDB REQUIRED)
        if(NOT TARGET Ceres::ceres)
          message(FATAL_ERROR "Internal error 7")
        endif()
        """,
        "NONE",
        **{
            "FindLMDB.cmake": "include(FindPackageHandleStandardArgs)\n"
            "find_package_handle_standard_args(LMDB DEFAULT_MSG LMDB_LIBRARY)"
        },
    )
    diagnosis = tried(tree, CONFIGURE)
    (finding,) = diagnosis.findings
    assert finding.summary == "The build lacks Ceres, GLPK and LMDB"
    assert "MISSING LMDB, for CMakeLists.txt:9" in table(diagnosis)
    assert "unchecked packages that the project asks for later" in table(diagnosis)
    assert commands(finding)[-1].endswith("install libceres-dev libglpk-dev liblmdb-dev")


def test_a_package_that_is_too_old(project):
    version = 'set(PACKAGE_VERSION "1.4.0")\nset(PACKAGE_VERSION_COMPATIBLE FALSE)'
    files = {"old/FooConfig.cmake": "", "old/FooConfigVersion.cmake": version}
    tree = project("find_package(Foo ${WANTED} REQUIRED PATHS old)", "NONE", **files)
    (finding,) = tried(tree, f"{CONFIGURE} -DWANTED=2.1").findings
    assert finding.id == "build.dependency-version"
    assert finding.summary == "The build needs Foo 2.1 or later, but found 1.4.0"
    assert f"found Foo 1.4.0, {tree}/old" in table(tried(tree, CONFIGURE))


def test_another_failure_is_quoted(project):
    tree = project('message(FATAL_ERROR "Choose one of BLUE and RED")', "NONE")
    (finding,) = tried(tree, CONFIGURE).findings
    assert (finding.id, finding.subject) == ("build.failed", "CMakeLists.txt:3")
    assert "Choose one of BLUE and RED" in finding.summary


@pytest.mark.parametrize("option", ["-DCMAKE_TOOLCHAIN_FILE=none.cmake", "-Snowhere"])
def test_errors_that_follow_from_a_wrong_option_are_no_missing_tools(project, option):
    (finding,) = tried(project(""), f"cmake -B build {option}").findings
    assert finding.id == "build.failed"


def test_a_missing_compiler_does_not_hide_a_missing_package(project):
    body = "enable_language(Fortran)\nfind_package(Ceres CONFIG REQUIRED NO_DEFAULT_PATH)"
    (finding,) = tried(project(body, "NONE"), f"env FC=/gone/gfortran {CONFIGURE}").findings
    assert finding.id == "build.tool-missing"
    assert finding.summary == "The build lacks gfortran and Ceres"


def test_a_variable_that_names_a_compiler_that_is_gone(project):
    (finding,) = tried(project(""), CONFIGURE, CC="/gone/gcc").findings
    assert (finding.id, commands(finding)) == ("build.tool-missing", ["unset CC"])


def test_the_options_of_an_existing_cache_count(project):
    tree = project(
        'if(STRICT AND EXISTS ${PROJECT_SOURCE_DIR}/flag)\nmessage(FATAL_ERROR "No")\nendif()',
        "NONE",
    )
    shell(tree, f"{CONFIGURE} -DSTRICT=ON")
    assert tried(tree / "build", "cmake ..").exit_status() == 0
    (tree / "flag").touch()
    for folder, command in ((tree / "build", "cmake .."), (tree, "cmake --build build")):
        assert [each.id for each in tried(folder, command).findings] == ["build.failed"]


def test_a_moved_build_folder_is_stale_and_the_fix_works(project, tmp_path):
    shell(project("", "NONE"), CONFIGURE)
    tree = shutil.copytree(tmp_path / "my tree", tmp_path / "copy")
    (finding,) = tried(tree, CONFIGURE).findings
    assert finding.id == "build.stale-cache"
    shell(tree, *commands(finding), CONFIGURE)


def test_a_cache_that_names_a_library_that_has_moved(project, tmp_path):
    tree = project(
        "find_library(FOO foo)\nadd_executable(app main.c)\ntarget_link_libraries(app ${FOO})"
    )
    write(tmp_path, {"v1/libfoo.a": "!<arch>\n"})
    shell(tree, CONFIGURE, CMAKE_LIBRARY_PATH=tmp_path / "v1")
    now = (tmp_path / "v1").rename(tmp_path / "v2")
    (finding,) = tried(tree, CONFIGURE, CMAKE_LIBRARY_PATH=now).findings
    assert finding.id == "build.stale-cache"
    assert "v1/libfoo.a as FOO" in finding.summary


def test_a_preset_with_a_build_folder_outside_the_tree(project):
    presets = [
        {"name": "base", "hidden": True, "binaryDir": "${sourceParentDir}/out/${presetName}"},
        {"name": "plain", "inherits": "base"},
        {"name": "full", "inherits": "base", "cacheVariables": {"FULL": "ON"}},
    ]
    text = "\ufeff" + json.dumps({"version": 3, "configurePresets": presets})
    body = "if(FULL)\nfind_package(Absent CONFIG REQUIRED)\nendif()"
    tree = project(body, "NONE", **{"CMakePresets.json": text})
    assert tried(tree, "cmake --preset plain").exit_status() == 0
    assert [each.subject for each in tried(tree, "cmake --preset=full").findings] == ["Absent"]
    assert [each.id for each in tried(tree, "cmake --preset other").findings] == ["build.failed"]


def test_an_empty_submodule_counts_only_if_the_build_needs_it(project):
    modules = '[submodule "z"]\r\n\tpath = libs/zed\r\n'
    tree = project(
        "if(ZED)\nadd_subdirectory(libs/zed)\nendif()", "NONE", **{".gitmodules": modules}
    )
    (tree / "libs/zed").mkdir(parents=True)
    shell(tree, "git init -q")
    assert tried(tree, CONFIGURE).exit_status() == 0
    (finding,) = tried(tree, f"{CONFIGURE} -DZED=ON").findings
    assert (finding.id, finding.subject) == ("build.source-incomplete", "libs/zed")
    assert commands(finding) == ["git submodule update --init --recursive"]


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("bazel build", "cannot be tried"),
        ("cmake -P run.cmake", "does not configure"),
        ("cmake --build build", "not configured yet"),
        ("cmake .. && make", "give one command"),
        ("CC=gcc", "has no program"),
    ],
)
def test_other_commands_are_refused(project, command, reason):
    diagnosis = tried(project(""), command)
    assert diagnosis.exit_status() == 3
    assert reason in diagnosis.skipped[0].reason


@pytest.mark.parametrize(
    ("folder", "id"), [("lmdb-install", "build.dependency-missing"), ("own", "build.failed")]
)
def test_a_fallback_that_fails_is_blamed_on_the_absent_package(project, folder, id):
    body = f"""
        set(CMAKE_MODULE_PATH ${{PROJECT_SOURCE_DIR}})
        find_package(LMDB)
        add_library(a INTERFACE)
        target_include_directories(a INTERFACE ${{PROJECT_BINARY_DIR}}/{folder})
        install(TARGETS a EXPORT all)
        install(EXPORT all DESTINATION lib)
    """
    tree = project(body, "NONE", **{"FindLMDB.cmake": 'message(STATUS "Could NOT find LMDB")'})
    assert [each.id for each in tried(tree, CONFIGURE).findings] == [id]


def test_a_program_among_a_packages_parts_is_installed_too(project):
    body = "set(CMAKE_FIND_ROOT_PATH /nowhere)\n"
    for kind in ("PROGRAM", "LIBRARY", "INCLUDE"):
        body += f"set(CMAKE_FIND_ROOT_PATH_MODE_{kind} ONLY)\n"
    tree = project(body + "find_package(Vulkan COMPONENTS glslc REQUIRED)")
    (finding,) = tried(tree, CONFIGURE).findings
    assert commands(finding)[-1].endswith("libvulkan-dev glslc")


@pytest.mark.parametrize("command", ["make -j 2 -C build", "cmake --build build -- -j 2"])
def test_a_target_that_is_named_to_make_is_tried(project, command):
    body = "add_executable(app main.c)\nadd_executable(extra EXCLUDE_FROM_ALL extra.c)"
    tree = project(body, **{"extra.c": "#include <nowhere.h>"})
    shell(tree, CONFIGURE)
    assert [tried(tree, f"{command} {each}").exit_status() for each in ("", "app")] == [0, 0]
    assert "nowhere.h" in tried(tree, f"{command} extra").errors[0].summary


@pytest.fixture
def too_old(project, tmp_path_factory):
    """A tree that needs a later CMake, and variables that lead pip to a stand-in for its wheel."""
    if subprocess.run(["/usr/bin/python3", "-m", "pip", "-V"], capture_output=True).returncode:
        pytest.skip("needs the system's pip")
    home = tmp_path_factory.mktemp("my home")
    with zipfile.ZipFile(wheel(home, "cmake", "9.1"), "a") as file:
        entry = zipfile.ZipInfo("cmake/data/bin/cmake")
        entry.external_attr = 0o100755 << 16
        file.writestr(entry, "#!/bin/sh\necho cmake version 9.1\n")
    tree = project("", **{"CMakeLists.txt": "cmake_minimum_required(VERSION 9.1)\n"})
    env = {"HOME": home, "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": home.as_uri()}
    return tree, {**env, "PIP_CONFIG_FILE": "/dev/null"}


def commands_for(tree, env, *words):
    said = doctor("check", "--for", "build", "--format", "json", *words, env=env, cwd=tree).stdout
    (found,) = (each for each in json.loads(said)["findings"] if each["id"] == "build.tool-version")
    return found["commands"]


def test_a_newer_cmake_needs_no_environment(too_old):
    tree, env = too_old
    typed = commands_for(tree, env, "--", *CONFIGURE.split())
    shell(tree, *typed, "cmake --version | grep 9.1", **env)
    assert commands_for(tree, env) == typed


def test_path_is_no_cure_for_a_cmake_that_is_named_by_its_path(too_old):
    tree, env = too_old
    assert not commands_for(tree, env, "--", program("cmake"), "-B", "build")
