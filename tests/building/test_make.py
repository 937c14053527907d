"""The dry run of real make, and real configure scripts."""

import subprocess

import pytest
from support.doctor import problems
from support.parts import program
from support.plans import plan_of, tree

MAIN = "int main(void) { return 0; }\n"
PC = "Name: a\nDescription: a\nVersion: 1.0\nCflags: -DFROM_PC\nLibs: -lm\n"


def run(folder, line):
    subprocess.run(line, shell=True, cwd=folder, check=True, capture_output=True)


def test_options_targets_and_substitutions_reach_the_lines(tmp_path):
    program("pkg-config")
    makefile = """\
$(info I am no command)
X := $(shell touch written; echo -DFROM_SHELL)
export PKG_CONFIG_PATH = $(CURDIR)/../pc
other: ; false
app: a.c
\tmkdir -p out && cd out && $(CC) $(X) $(Y) `pkg-config --cflags a` \\
\t  -DS='"a; b"' ../*.c -o $@ 2>&1 | tee log
"""
    tree(tmp_path, {"p/my.mk": makefile, "p/a.c": MAIN, "pc/a.pc": PC, "p/out/x": ""})
    plan = plan_of(tmp_path, "make -sj4 -C p -f my.mk Y=-DY app")
    assert plan.sources["p/a.c"][1:5] == ("-DFROM_SHELL", "-DY", "-DFROM_PC", '-DS="a; b"')
    assert (plan.status, plan.programs) == (0, {"mkdir", "tee"})


@pytest.mark.parametrize("call", ["$(MAKE) -C {}", "cd {} && $(MAKE)", "make -C {}"])
def test_a_recursive_make_may_need_what_an_earlier_one_makes(tmp_path, call):
    calls = "".join(f"\t{call.format(each)}\n" for each in ("../lib", "app"))
    depends = "%.d: %.c\n\t$(CC) -MM $< > $@\n-include l.d\n"
    files = {
        "p/Makefile": f"MAKEFLAGS += --no-print-directory\nall:\n{calls}",
        "lib/Makefile": f"libl.a: l.o\n\tar rc $@ $^\n{depends}",
        "p/app/Makefile": "app: a.o ../../lib/libl.a\n\t$(CC) -o $@ $^\n",
        "lib/l.c": "",
        "p/app/a.c": MAIN,
    }
    plan = plan_of(tree(tmp_path, files), "make", "p")
    assert (plan.status, plan.unchecked, len(plan.links)) == (0, [], 1)
    assert set(plan.sources) == {"lib/l.c", "p/app/a.c"}


def test_a_file_that_nothing_makes_stops_the_build(tmp_path):
    files = {"Makefile": "app: a.o gone.c\n\t$(CC) -o $@ $^\n", "a.c": MAIN}
    plan = plan_of(tree(tmp_path, files), "make")
    assert plan.status == 2 and "'gone.c'" in plan.configure.output


def test_a_built_tree_is_judged_as_a_clean_one(tmp_path):
    run(tree(tmp_path, {"Makefile": "a: a.o\n", "a.c": MAIN}), "make")
    plan = plan_of(tmp_path, "make")
    assert (list(plan.sources), len(plan.links)) == (["a.c"], 1)


def test_a_tool_whose_failure_is_ignored_is_not_needed(tmp_path):
    recipe = "\tone || true\n\tif which two; then two; fi\n\twhich three && three\n\tfour > a.h\n"
    files = {"Makefile": f"all: tags\n{recipe}tags:\n\t-five\n"}
    plan = plan_of(tree(tmp_path, files), "make")
    assert plan.programs == {"four"} and "a.h" in plan.made


@pytest.mark.parametrize(("tool", "status"), [("sh", 0), ("no-such-tool", 1)])
def test_a_recipe_that_only_tests_is_run(tmp_path, tool, status):
    guard = f"@command -v {tool} >/dev/null || {{ echo {tool} is required; exit 1; }}"
    assert plan_of(tree(tmp_path, {"Makefile": f"all:\n\t{guard}\n"}), "make").status == status


@pytest.mark.parametrize(("tools", "unchecked"), [("sh ls cat", 1), ("sh ls sh", 0)])
def test_tests_past_the_limit_are_said_to_be_unchecked(tmp_path, monkeypatch, tools, unchecked):
    monkeypatch.setattr("envdoctor.building.make.recipes._MAX_GUARDS", 2)
    guards = "".join(f"\tcommand -v {each} || exit 1\n" for each in tools.split())
    plan = plan_of(tree(tmp_path, {"Makefile": f"all:\n{guards}"}), "make")
    assert len(plan.unchecked) == unchecked


def test_a_failed_lookup_is_only_a_suspect(tmp_path):
    program("pkg-config")
    lookups = "A := $(shell pkg-config --libs absent; pkg-config --libs quiet 2>/dev/null)\nall:\n"
    plan = plan_of(tree(tmp_path, {"Makefile": lookups}), "make")
    assert ([each.name for each in plan.suspects], plan.faults) == (["absent"], {})


def test_a_failed_lookup_counts_once_a_header_is_missed(tmp_path):
    program("pkg-config")
    makefile = "CFLAGS = $(shell pkg-config --cflags absent)\na.o:\n"
    tree(tmp_path, {"Makefile": makefile, "a.c": MAIN})
    assert problems("--for", "build", "--", "make", cwd=tmp_path) == []
    tree(tmp_path, {"a.c": "#include <its_header.h>\n"})
    (found,) = problems("--for", "build", "--", "make", cwd=tmp_path)
    assert "absent" in found["summary"]


def test_an_empty_folder_is_named(tmp_path):
    (tmp_path / "dep").mkdir()
    plan = plan_of(tree(tmp_path, {"Makefile": "all:\n\t$(MAKE) -C dep\n\tcp a b\n"}), "make")
    assert plan.status == 2 and "/dep'" in plan.configure.output


def test_a_folder_that_a_recipe_would_unpack_is_unchecked(tmp_path):
    files = {"Makefile": "all:\n\ttar xf dep.tar\n\t$(MAKE) -C dep\n"}
    plan = plan_of(tree(tmp_path, files), "make")
    assert plan.status == 0 and plan.unchecked


def test_a_bundled_librarys_script_is_configured(tmp_path):
    files = {
        "Makefile": "all:\n\tcd dep && ./configure\n\t$(MAKE) -C dep\n",
        "dep/configure": "#!/bin/sh\necho 'all: d.o' > Makefile\n",
        "dep/d.c": "",
    }
    plan = plan_of(tree(tmp_path, files), "make")
    assert (plan.status, plan.unchecked, list(plan.sources)) == (0, [], ["dep/d.c"])


CONFIGURE_AC = """\
AC_INIT([p], [1])
AC_PROG_CC
AC_CHECK_HEADERS([optional.h])
AS_IF([test -n "$with_more"], [
  AC_CHECK_HEADER([first.h], [], [AC_MSG_ERROR([please install the first library])])
  AC_CHECK_LIB([second], [f], [], [AC_MSG_ERROR([not found])])
  PKG_CHECK_MODULES([A], [a >= 2])
  PKG_CHECK_MODULES([B], [third])
  AC_MSG_ERROR([this follows from those])
])
AC_ARG_WITH([more])
"""


def test_configure_goes_on_past_the_first_missing_thing(tmp_path):
    program("pkg-config")
    tree(tmp_path, {"configure.ac": CONFIGURE_AC, "a.pc": PC})
    run(tmp_path, f"{program('aclocal')} && {program('autoconf')}")
    plan = plan_of(tmp_path, "./configure --with-more", PKG_CONFIG_PATH=str(tmp_path))
    assert plan.faults == {**dict.fromkeys(("first.h", "second", "third"), "missing"), "a": "wrong"}
    assert (plan.rows["a"].version, plan.rows["a"].wanted) == ("1.0", ">= 2")


def test_a_makefile_with_absolute_paths_is_remade_only_in_the_copy(tmp_path):
    script = (
        '#!/bin/sh\nprintf "a: a.o\\nMakefile: configure\\n\\ttouch $PWD/Makefile\\n" >Makefile\n'
    )
    tree(tmp_path, {"configure": script, "a.c": MAIN})
    assert list(plan_of(tmp_path, "./configure").sources) == ["a.c"]
    run(tmp_path, "./configure && touch -d yesterday Makefile")
    assert list(plan_of(tmp_path, "make").sources) == ["a.c"]


@pytest.mark.parametrize(("line", "unchecked"), [("./mycc -c a.c", 1), ("install -c a.c b.c", 0)])
def test_the_sources_of_an_unknown_compiler_are_unchecked(tmp_path, line, unchecked):
    tree(tmp_path, {"Makefile": f"all:\n\t{line}\n\t{line}\n", "a.c": "", "mycc": "#!/bin/sh\n"})
    assert len(plan_of(tmp_path, "make").unchecked) == unchecked
