"""What could not be examined is listed as such, and never among the checks that passed."""

import os
import sys
import sysconfig
from dataclasses import replace

import pytest
from packaging.markers import Marker
from packaging.version import InvalidVersion
from support.build import library, write
from support.environments import OWN_TAG, Environment
from support.lock_seeds import ENVIRONMENT

from envdoctor.api import examination
from envdoctor.facts.conda import CondaPackage, CondaPackages
from envdoctor.facts.driver import Driver
from envdoctor.facts.gpus import Gpu, Gpus
from envdoctor.facts.python import Package, Packages
from envdoctor.facts.python_markers import Markers
from envdoctor.facts.python_requirements import applies, parse_requirement
from envdoctor.model.snapshot import Snapshot
from envdoctor.plugin import Absent, Host, Target, Unknown, Version
from envdoctor.probes.python.interpreter import interpreter
from envdoctor.probes.python.locks import compared
from envdoctor.testing import check_host, run_check

MISSING, CONFLICT = "python.package-missing", "python.version-conflict"
DAMAGED, MISMATCH = "python.install-damaged", "python.wheel-mismatch"
NO_MEANING = 'python_version ~= "3"'
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
NUMPY_1 = "_ARRAY_API\0numpy.core.multiarray failed to import"
with_numpy_1 = pytest.mark.skipif(sys.version_info >= (3, 13), reason="NumPy 1 ends at Python 3.12")


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path)


def unjudged(env, *ids):
    """The ids that could not run, in an environment with no finding."""
    found = check_host(Host(), env.target(), *ids)
    assert not found.findings and not found.unmet
    assert set(found.passed) == set(ids) - {each.id for each in found.skipped}
    return {each.id for each in found.skipped}


def locked(folder, text, capability=None, name="needs"):
    write(folder / name, text)
    target = Target(cwd="/", locks=(f"/{name}",), only_locks=True)
    python, _, conda = ENVIRONMENT
    python = replace(python, markers={**python.markers, "platform_machine": "x86_64"})
    facts = [python, Packages(()), compared(Host(folder), target, python, Packages(()), conda)]
    if capability:
        gpu = Gpu(0, "A", Version.find(capability))
        facts += [Driver(Version(570, 26), Version(12, 8)), Gpus((gpu,))]
    return examination.judge(Snapshot.of(target, *facts))


@pytest.mark.parametrize(
    ("line", "ids"),
    [
        (f"gone; {NO_MEANING}", {MISSING}),
        (f"base>=2; {NO_MEANING}", {CONFLICT}),
        ("gone>=dev", {MISSING}),
        ("base>=dev", {CONFLICT}),
        ("base[bad]", {MISSING}),
        (f"base>=1; {NO_MEANING}", set()),  # it is met either way
        (f"gone; {NO_MEANING} and os_name == 'nt'", set()),
        (f"gone; {NO_MEANING} and extra == 'test'", set()),
        ("gone; sys_platform == 'darwin' and platform_release >= '20'", set()),
    ],
)
def test_a_requirement_that_cannot_be_judged(env, line, ids):
    env.install("base", "1.0", requires=["gone>=dev; extra == 'bad'"])
    env.install("a", "1.0", requires=[line])
    assert unjudged(env, MISSING, CONFLICT) == ids


def test_the_rest_of_a_marker_may_decide(env):
    env.install("a", "1.0", requires=[f"gone; {NO_MEANING} or os_name == 'posix'"])
    assert [each.subject for each in env.problems(MISSING)] == ["gone"]


def test_a_kernel_marker_is_judged_by_the_recorded_kernel_only(env):
    markers = interpreter(Host(), env.target()).markers
    assert markers["platform_release"] == os.uname().release
    wanted = parse_requirement("a; 'microsoft' in platform_release")
    assert applies(wanted, {**markers, "platform_release": "5.15.1-microsoft-WSL2"}) is True
    older = {"sys_platform": "linux", "platform_system": "Linux"}
    assert applies(wanted, older) is None
    assert applies(parse_requirement("a; platform_system == 'Linux'"), older) is True


def test_a_kernel_release_that_is_no_version_is_in_no_range(monkeypatch):
    def as_before_packaging_26(*_):
        raise InvalidVersion("6.8.0-45-generic")

    markers = {"platform_release": "6.8.0-45-generic"}
    assert Markers(markers).verdict("platform_release >= '20'") is False
    monkeypatch.setattr(Marker, "evaluate", as_before_packaging_26)
    assert Markers(markers).verdict("platform_release >= '20'") is False


@pytest.mark.parametrize(
    ("marker", "status"),
    [
        (NO_MEANING, 3),
        (f"{NO_MEANING} or os_name == 'posix'", 1),
        ("sys_platform == 'darwin' and platform_release >= '20'", 0),
    ],
)
def test_a_marker_in_a_lock_file(tmp_path, marker, status):
    assert locked(tmp_path, f"gone==1; {marker}").exit_status() == status


def test_a_lock_whose_platforms_cannot_be_judged_is_not_for_another(tmp_path):
    text = f"lock-version = '1.0'\nenvironments = ['{NO_MEANING}']\npackages = []\n"
    assert locked(tmp_path, text, name="pylock.toml").exit_status() == 3


@pytest.mark.parametrize(
    ("versions", "is_valid"),
    [(">=3.99 <4", False), ("3.99", False), (">='3.99'", False), (">=3.6.*", True), (">=3,", True)],
)
def test_a_requires_python_that_is_not_valid(env, versions, is_valid):
    env.install("a", "1.0", requires=[f"a\nRequires-Python: {versions}"])
    assert bool(unjudged(env, "python.unsupported")) != is_valid


@pytest.mark.parametrize(
    ("installer", "record", "ids"),
    [
        ("pip", None, {DAMAGED, MISMATCH}),
        ("pip", "", {DAMAGED, MISMATCH}),
        ("rpm", None, {DAMAGED}),
        ("debian", "a/__init__.py,,\n", {DAMAGED}),
        ("pip", "a/__init__.py,,\n", set()),
    ],
)
def test_a_package_with_no_list_of_files(env, installer, record, ids):
    env.install("a", "1.0")
    write(env.site / "a-1.0.dist-info/INSTALLER", installer)
    (path := env.site / "a-1.0.dist-info/RECORD").unlink()
    if record is not None:
        path.write_text(record)
    assert unjudged(env, DAMAGED, MISMATCH) == ids


def test_a_project_s_own_egg_info_needs_no_list_of_files(env):
    write(env.root / "src/a.egg-info/PKG-INFO", "Name: a\nVersion: 1.0\n")
    env.see(env.root / "src")
    assert not unjudged(env, DAMAGED, MISMATCH)


@with_numpy_1
@pytest.mark.parametrize(("more", "count"), [("", 1), ("\0numpy._core", 0)])
def test_the_numpy_abi_is_read_from_all_of_a_large_file(env, more, count):
    text = (NUMPY_1 + more).replace("\0", "\\0")
    code = f'const struct {{ char a[65 << 20], b[99]; }} constants = {{"a", "{text}"}};'
    env.install("numpy", "2.2.6")
    files = {"search/__init__.py": "import numpy", f"search/_c{SUFFIX}": ""}
    env.install("search", "1.0", files, tag=OWN_TAG)
    built = library(env.site / f"search/_c{SUFFIX}", code)
    record = env.site / "search-1.0.dist-info/RECORD"
    record.write_text(f"search/__init__.py,,\nsearch/{built.name},,{built.stat().st_size}\n")
    assert len(env.problems(CONFLICT)) == count
    built.unlink()


@with_numpy_1
@pytest.mark.parametrize(("source", "count"), [("import numpy", 1), ("import json", 0)])
def test_the_numpy_abi_is_read_where_only_an_extra_declares_numpy(env, source, count):
    env.install("numpy", "2.2.6")
    files = {"search/__init__.py": source, f"search/_c{SUFFIX}": NUMPY_1}
    env.install("search", "1.0", files, ["numpy; extra == 'test'"], tag=OWN_TAG)
    assert len(env.problems(CONFLICT)) == count


@pytest.mark.parametrize(
    ("text", "capability", "verdict"),
    [
        ("tensorflow[and-cuda]==2.21.0", "5.0", "error"),
        ("tensorflow[and-cuda]==2.21.0", "6.1", ""),
        ("tensorflow[and-cuda]==2.21.0", "12.0", ""),  # by its PTX
        ("tensorflow[and-cuda]==2.21.0+own", "5.0", "warning"),
        ("onnxruntime-gpu==1.22.0", "5.0", "warning"),  # a second-hand row
        ("tensorflow[and-cuda]==2.18.0", "5.0", "unknown"),
        ("tensorflow-cpu==2.21.0", "5.0", ""),
    ],
)
def test_a_pin_is_held_against_the_gpus_of_its_release(tmp_path, text, capability, verdict):
    found = locked(tmp_path, text, capability)
    said = [each.severity.value for each in found.findings if each.id == "gpu.arch-unsupported"]
    assert "".join(said + ["unknown" for _ in found.skipped]) == verdict


@pytest.mark.parametrize(("line", "ids"), [("b>=2", {CONFLICT}), ("b", set())])
def test_an_installed_version_that_is_not_valid(env, line, ids):
    env.install("a", "1.0", requires=[line])
    env.install("b", "1.0custom")
    assert unjudged(env, MISSING, CONFLICT) == ids


@pytest.mark.parametrize(
    ("spec", "ids"),
    [("b[version='>=2']", {CONFLICT}), ("c[when=__linux]", {MISSING}), ("b >=1", set())],
)
def test_a_spec_of_conda_s_that_is_not_understood(spec, ids):
    records = CondaPackage("a", "1.0", depends=(spec,)), CondaPackage("b", "1.0", depends=())
    facts = Packages(()), CondaPackages("/env", records)
    assert {id for id in (MISSING, CONFLICT) if run_check(id, *facts).skipped} == ids


@pytest.mark.skipif(sys.platform != "linux", reason="libraries are resolved only on Linux")
def test_an_extension_that_cannot_be_read_has_no_verdict_on_its_libraries(env):
    env.install("a", "1.0", {"a/__init__.py": "", f"a/_c{SUFFIX}": ""}, tag=OWN_TAG)
    path = library(env.site / f"a/_c{SUFFIX}")
    assert not unjudged(env, "loader.library-missing")
    path.unlink()
    path.mkdir()  # unreadable for root too
    assert check_host(Host(), env.target(), "loader.library-missing").exit_status() == 3


def test_a_record_that_cannot_be_read_gives_no_pass(env):
    env.install("a", "1.0")
    os.truncate(env.site / "a-1.0.dist-info/RECORD", 257 << 20)
    assert check_host(Host(), env.target(), DAMAGED, MISSING).exit_status() == 3


@pytest.mark.parametrize(("driver", "count"), [(Unknown("it hangs"), 1), (Absent("none"), 0)])
def test_pins_are_not_passed_for_a_driver_that_does_not_answer(tmp_path, driver, count):
    write(tmp_path / "needs", "torch==2.14.1+cu126")
    target = Target(cwd="/", locks=("/needs",), only_locks=True)
    python, _, conda = ENVIRONMENT
    packages = Packages((Package("torch", "2.14.1+cu126", requirements=()),))
    found = compared(Host(tmp_path), target, python, packages, conda)
    snapshot = Snapshot.of(target, python, packages, found)
    facts = {**snapshot.facts, Driver.fact_key: driver, Gpus.fact_key: driver}
    assert len(examination.judge(replace(snapshot, facts=facts)).skipped) == count


@with_numpy_1
@pytest.mark.parametrize(("file", "count"), [("_internal_testing.py", 0), ("latest.py", 1)])
def test_numpy_in_a_package_s_tests_is_no_need_of_the_package(env, file, count):
    env.install("numpy", "2.2.6")
    files = {"a/__init__.py": "", f"a/{file}": "import numpy", f"a/_c{SUFFIX}": NUMPY_1}
    env.install("a", "1.0", files, tag=OWN_TAG)
    assert len(env.problems(CONFLICT)) == count
