from importlib.machinery import EXTENSION_SUFFIXES

import pytest
from support.build import library, write
from support.doctor import problems, rules, text_of
from support.environments import OWN_TAG, Environment

from envdoctor.facts.system import System
from envdoctor.model.target import Target

ID = "loader.library-missing"
SUFFIX = EXTENSION_SUFFIXES[0]


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    script = write(folder / "versions", "GLIBC_2.99 { f; };")
    needs = {
        "gone": library(folder / "libgone.so.1", "void f(void) {}"),
        "gpu": library(folder / "libcudart.so.99", "void f(void) {}"),
        "new": library(folder / "libm.so.6", "void f(void) {}", f"-Wl,--version-script={script}"),
    }
    code = "void f(void); void g(void) { f(); }"
    found = {name: library(folder / name, code, path).read_bytes() for name, path in needs.items()}
    return found | {
        "fine": library(folder / "fine").read_bytes(),
        "lib": needs["gone"].read_bytes(),
    }


def install(env, built, source, binaries):
    files = {f"lab/{name.replace('.*', SUFFIX)}": built[kind] for name, kind in binaries.items()}
    env.install("lab", "1.0", {"lab/__init__.py": f"{source}\n", **files}, tag=OWN_TAG)


@pytest.mark.parametrize(
    "source, binaries",
    [
        ("from . import _gui", {"_gui.*": "gone", "_core.*": "fine"}),
        ("import importlib", {"_gui.*": "gone"}),
        ("import ctypes", {"lib/lib_lab.so": "gone"}),
    ],
)
def test_a_library_that_the_package_needs_is_an_error(env, built, source, binaries):
    install(env, built, source, binaries)
    (found,) = env.problems(ID)
    assert (found.severity, found.subject) == ("error", "libgone.so.1")
    assert found.summary.startswith("lab 1.0 cannot be imported")
    assert not env.findings(ID, purpose="train")


@pytest.mark.parametrize(
    "source, binaries",
    [
        ("from . import _core", {"_gui.*": "gone", "_core.*": "fine"}),
        (
            "try:\n from . import _gui\nexcept ImportError:\n pass",
            {"_gui.*": "gone", "_c.*": "fine"},
        ),
        ("from . import _core", {"_core.*": "fine", "plugins/libplugin.so": "gone"}),
        ("import importlib", {"_cuda.*": "gpu"}),
        ("import ctypes", {"libcpu.so": "fine", "libother.so": "gone"}),
    ],
)
def test_an_optional_part_is_no_fault(env, built, source, binaries):
    install(env, built, source, binaries)
    assert not env.findings(ID)


def test_a_library_that_another_wheel_ships_is_taken_to_be_preloaded(env, built):
    install(env, built, "import runtime\nfrom . import _gui", {"_gui.*": "gone"})
    env.install("runtime", "1.0", {"runtime/lib/libgone.so.1": built["lib"]}, tag=OWN_TAG)
    assert not env.findings(ID)


def test_a_symbol_version_that_the_system_lacks(env, built):
    install(env, built, "from . import _core", {"_core.*": "new"})
    (found,) = env.problems(ID)
    assert found.id == "loader.symbol-missing" and "GLIBC_2.99" in text_of(found)


@pytest.mark.parametrize(
    "family, last",
    [
        ("debian", "apt-get install -y --reinstall libgl1"),
        ("fedora", "dnf install -y 'libGL.so.1()(64bit)'"),
        ("arch", "Install the package that has libGL.so.1 (on Debian and Ubuntu: libgl1)."),
    ],
)
def test_the_package_that_has_a_library(family, last):
    install_library = rules("advice.shared_libraries").install_library
    system, installer = System(family=family, is_root=True), rules("advice.installer").Installer
    assert install_library("libGL.so.1", system, installer(Target()))[-1] == last
    assert not install_library("libGL.so.2", system, installer(Target()))


def test_ignoring_one_id_hides_no_other_that_its_check_finds(env, built):
    install(env, built, "from . import _core", {"_core.*": "new"})
    ask = ("check", "--python", env.python, "--ignore")
    assert [each["id"] for each in problems(*ask, ID)] == ["loader.symbol-missing"]
    assert problems(*ask, "loader.symbol-missing") == []


def add_on(env, exported, link=(), sibling=""):
    """An extension that was built against a library of another wheel, which now has `exported`."""
    made = library(env.root / "libcore.so.1", "void _ZN4core4readEi(void) {}")
    code = """
    void _ZN4core4readEi(void);
    void (*use)(void) = _ZN4core4readEi;
    """
    module = library(env.root / "module", code, made, *link).read_bytes()
    now = library(env.root / "now/libcore.so.1", f"void {exported}(void) {{}}").read_bytes()
    files = {"core/__init__.py": "", "core/libcore.so.1": now}
    if sibling:
        other = library(env.root / "libmore.so", f"void {sibling}(void) {{}}")
        files["core/libmore.so"] = other.read_bytes()
    env.install("core", "2.0", files, tag=OWN_TAG)
    return {"add-on": module}


@pytest.mark.parametrize("link", [(), ("-Wl,-rpath,$ORIGIN/../core",)], ids=["preloaded", "found"])
def test_a_symbol_that_another_wheel_s_library_lacks(env, link):
    built = add_on(env, "_ZN4core4readEl", link)
    install(env, built, "import core\nfrom . import _ext", {"_ext.*": "add-on"})
    (found,) = env.problems(ID)
    assert (found.id, found.severity) == ("loader.symbol-missing", "error")
    assert found.subject.endswith("core/libcore.so.1")
    assert found.summary.startswith("lab 1.0 cannot be imported")
    assert "_ZN4core4readEi" in found.summary and "core 2.0" in text_of(found)


@pytest.mark.parametrize(
    "exported, sibling", [("_ZN4core4readEi", ""), ("_ZN4core4readEl", "_ZN4core4readEi")]
)
def test_a_symbol_that_some_wheel_defines_is_no_fault(env, exported, sibling):
    built = add_on(env, exported, sibling=sibling)
    install(env, built, "import core\nfrom . import _ext", {"_ext.*": "add-on"})
    assert not env.findings(ID)


def test_a_wheel_s_copy_of_a_library_that_is_found_elsewhere_is_not_judged(env):
    built = add_on(env, "_ZN4core4readEl", [f"-Wl,-rpath,{env.root}"])
    install(env, built, "from . import _ext", {"_ext.*": "add-on"})
    assert not env.findings(ID)


@pytest.mark.parametrize("has, fires", [("CORE_1", 1), ("CORE_2", 0)])
def test_a_symbol_version_that_another_wheel_s_library_lacks(env, has, fires):
    def core(version):
        script = write(env.root / version / "versions", f"{version} {{ f; }};")
        path = script.with_name("libcore.so.1")
        return library(path, "void f(void) {}", f"-Wl,--version-script={script}")

    module = library(env.root / "module", "void f(void); void g(void) { f(); }", core("CORE_2"))
    env.install("core", "2.0", {"core/libcore.so.1": core(has).read_bytes()}, tag=OWN_TAG)
    install(env, {"add-on": module.read_bytes()}, "from . import _ext", {"_ext.*": "add-on"})
    assert ["CORE_2" in each.summary for each in env.problems(ID)] == [True] * fires


def test_an_optional_module_may_lack_another_wheel_s_symbol(env, built):
    built = built | add_on(env, "_ZN4core4readEl")
    install(env, built, "from . import _core", {"_ext.*": "add-on", "_core.*": "fine"})
    assert not env.findings(ID)
