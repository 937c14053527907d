"""The requirements of installed packages, held against `uv pip check` and real installers."""

import re
import subprocess

import pytest
from support.build import write
from support.doctor import after_fix, doctor, problems, rules, text_of
from support.environments import Environment, install, torch_files, wheel
from support.parts import part

from envdoctor import catalogue
from envdoctor.facts.conda import CondaPackage, CondaPackages
from envdoctor.facts.python import Interpreter, Package, Packages
from envdoctor.facts.python_requirements import parse_requirement
from envdoctor.host import Host
from envdoctor.model.shell import Command
from envdoctor.model.target import Target
from envdoctor.model.version import Version
from envdoctor.testing import check_host, run_check

IDS = MISSING, CONFLICT, UNSUPPORTED = (
    "python.package-missing", "python.version-conflict", "python.unsupported",
)  # fmt: skip


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path)


def add_header(env, package, line):
    (path,) = env.site.glob(f"{package}-*/METADATA")
    path.write_text(path.read_text().replace("\n\n", f"\n{line}\n\n", 1))


def verdicts(env, **options):
    return [(each.id, each.severity.value) for each in env.findings(*IDS, **options)]


def judged(*packages, kind="", **options):
    """For packages that are given as facts."""
    markers = {"sys_platform": "linux"}
    python = Interpreter("/v/bin/python", Version(3, 12), prefix="/v", kind=kind, markers=markers)
    facts = Packages(packages), python
    target = Target(platform="linux", **options)
    return [each for id in IDS for each in run_check(id, *facts, target=target).findings]


def package(name, version="1.0", *needs, location="/v/site", **more):
    return Package(name, version, location, f"{location}/{name}", requirements=needs, **more)


def test_it_names_the_packages_that_uv_pip_check_names(env):
    needs = [
        "absent", "Odd_Name.x (>=2)", "base>=2", "base<1,>0.1", "base!=1.5", "base~=1.4",
        "base==1.*", "base===1.5", "base (==1.5.0)", "base>1.5", "rc>=1", "rc>=2.0",
        "local==1.0", "local>1.0", "post==1.0", "post>1.0", "epoch<2", "absent; os_name == 'nt'",
        "absent; python_version >= '3'", "absent; extra == 'x'", "base[nothing]", "odd-name-x",
        "absent; python_version < '3' or sys_platform == 'linux'",
        "absent; python_version >= '3' or extra == 'x'", "absent @ https://example.org/a.whl",
    ]  # fmt: skip
    others = {"base": "1.5", "rc": "2.0rc1", "local": "1.0+cpu", "post": "1.0.post1"}
    for name, version in (others | {"epoch": "1!1.0", "odd_name_x": "1.0"}).items():
        env.install(name, version)
    for number, line in enumerate(needs):
        env.install(f"asker{number}", "1.0", requires=[line])
    for number, versions in enumerate((">=3.99", ">=3.8,<4", ">=3,!=3.0.*")):
        env.install(f"for{number}", "1.0")
        add_header(env, f"for{number}", f"Requires-Python: {versions}")
    uv = [part("pythons") / "tools/bin/uv", "pip", "check", "--python", env.python]
    said = subprocess.run(uv, env=env.env, capture_output=True, text=True).stderr
    theirs = set(re.findall(r"The package `(\w+)` requires", said))
    ours = re.findall(r"by ((?:asker|for)\d+)", " ".join(map(text_of, env.problems(*IDS))))
    assert len(theirs) > 12 and set(ours) == theirs


@pytest.mark.parametrize("asked, expected", [("b[Fast_IO]", ["c"]), ("b[all]", ["c"]), ("b", [])])
def test_an_extra_counts_when_a_package_asks_for_it(env, asked, expected):
    env.install("a", "1.0", requires=[asked])
    needs = ["c; extra == 'fast-io'", "b[fast-io]; extra == 'all'", "d; extra == 'test'"]
    env.install("b", "1.0", requires=needs)
    found = env.problems(MISSING)
    assert [each.subject for each in found] == expected
    assert all("that a asks for" in text_of(each) for each in found)


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbfName: a\r\nVersion: 1.0\r\nRequires-Dist: b>=1\r\n\r\nRequires-Dist: c\r\n",
        b"name: a\nversion: 1.0\nAuthor: J\xf6rg\nrequires-dist: b\n >=1",
    ],
)
def test_metadata_is_read_as_a_mail_header(env, text):
    write(env.site / "a-1.0.dist-info/METADATA").write_bytes(text)
    assert ["b>=1," in text_of(each) for each in env.problems(MISSING)] == [True]


def test_an_egg_s_conditions_hold_and_vendored_metadata_does_not_count(env):
    write(env.site / "a-1.0.egg-info/PKG-INFO", "Name: a\nVersion: 1.0\n")
    sections = "[:python_version >= '3']\nb\n\n[:os_name == 'nt']\nc\n\n[test]\nd\n"
    write(env.site / "a-1.0.egg-info/requires.txt", sections)
    install(env.site / "a/_vendor", "b", "1.0", requires=["e"])
    assert [each.subject for each in env.problems(MISSING)] == ["b"]


def test_the_empty_folder_that_an_uninstall_left_is_no_package(env):
    env.install("a", "1.0", requires=["b"])
    (env.site / "b-1.0.dist-info").mkdir()
    assert verdicts(env) == [(MISSING, "error")]


def test_a_requirement_that_cannot_be_read_is_named(env):
    env.install("a", "1.0", requires=["b >= one point two"])
    diagnosis = check_host(Host(), env.target(), MISSING, CONFLICT)
    assert ["b >= one point two" in each.reason for each in diagnosis.skipped] == [True]


def test_a_package_from_a_url_is_not_fetched_from_an_index(env):
    env.install("a", "1.0", requires=["b @ git+https://me:hunter2@example.org/b.git@main"])
    (found,) = env.problems(MISSING)
    assert "hunter2" not in repr(found) and not [e for e in found.fix if isinstance(e, Command)]


@pytest.mark.parametrize(
    "required, installed, expected",
    [
        ("opencv-python>=4", "opencv-python-headless", "note"),
        ("opencv-python>=5", "opencv-python-headless", "warning"),
        ("psycopg2", "psycopg2-binary", "note"),
        ("tensorflow", "tf-nightly", "note"),
        ("keras-contrib", "keras", "error"),
        ("nvidia-nccl-cu12", "six", "note"),
        ("nvidia-ml-py", "six", "error"),
        ("argparse", "six", "note"),
    ],
)
def test_another_build_or_a_gpu_part_is_no_error(env, required, installed, expected):
    env.install("a", "1.0", requires=[required])
    env.install(installed, "4.10")
    assert verdicts(env) == [(MISSING, expected)]


def test_the_system_s_packages_count_only_against_one_that_pip_put_over_them():
    debian = {"location": "/usr/lib/python3/dist-packages"}
    own = package("a", "1.0", "b<2", "c", **debian), package("b", "2.0", **debian)
    assert not judged(*own)
    added = package("b", "3.0", location="/usr/local/lib/python3.12/dist-packages", installer="pip")
    assert [each.severity for each in judged(added, *own)] == ["error"]
    assert [each.severity for each in judged(package("b", "3.0"), *own, kind="venv")] == ["note"]


def test_a_venv_is_not_failed_for_a_package_of_its_base():
    outside = package("a", "1.0", "b<2", location="/opt/python/site-packages", installer="pip")
    assert [e.severity for e in judged(package("b", "2"), outside, kind="venv")] == ["warning"]


@pytest.fixture
def job(env):
    env.install("torch", "2.14.1", torch_files("2.14.1+cpu"), ["sympy", "triton", "fsspec>=2"])
    env.install("sympy", "1.13", requires=["mpmath"])
    env.install("mpmath", "1.3")
    env.install("fsspec", "2.0")
    env.install("triton", "3.0")
    env.install("Pillow", "11.0", {"PIL/__init__.py": ""}, ["olefile"])
    return env


def test_before_training_only_what_the_job_imports_counts(job):
    assert verdicts(job, purpose="train") == []
    assert verdicts(job, purpose="train", imports=("torch",)) == []
    assert verdicts(job, purpose="train", imports=("PIL",)) == [(MISSING, "error")]
    (job.site / "fsspec-2.0.dist-info/METADATA").write_text("Version: 1.0\n")
    assert verdicts(job, purpose="train") == [(CONFLICT, "warning")]
    add_header(job, "mpmath", "Requires-Dist: gmpy2")
    assert verdicts(job, purpose="train") == [(MISSING, "error"), (CONFLICT, "warning")]


@pytest.mark.parametrize(
    "module, expected",
    [("sklearn", [("error", True)]), ("mine", [("warning", False)]), ("one", [])],
)
def test_a_job_s_own_import_is_absent(job, module, expected):
    write(job.site / "one.py")
    found = job.problems(MISSING, purpose="train", imports=("torch", module))
    assert [(e.severity, isinstance(e.fix[-1], Command)) for e in found] == expected


def test_a_healthy_job_has_only_its_own_metadata_read(job):
    class Watching(Host):
        def read_head(self, path, count):
            read.append(path)
            return super().read_head(path, count)

    read = []
    check_host(Watching(), job.target(purpose="train", imports=("torch",)), MISSING)
    names = {path.split("/")[-2].partition("-")[0] for path in read if path.endswith("METADATA")}
    assert names == {"torch", "sympy", "mpmath", "fsspec", "triton"}


def test_beside_a_real_import_only_a_framework_s_own_requirement_is_an_error():
    torch = package("torch", "2.14.1", "sympy", modules=("torch",))
    others = package("a", "1", "b<1", "c", modules=("a",)), package("b"), package("d", "1", "e")
    script = {"paths": ("/t.py",), "scripts": ("/t.py",)}
    assert not judged(torch, *others, imports=("b",), **script)
    assert [e.severity for e in judged(torch, *others, imports=("a",), **script)] == ["note"] * 2
    assert [e.severity for e in judged(torch, *others, imports=("torch",), **script)] == ["error"]


def test_an_import_of_a_namespace_is_not_one_of_all_its_packages():
    shared = [
        package(name, "1", "absent", modules=("google",)) for name in ("protobuf", "google-x")
    ]
    assert not judged(*shared, purpose="train", imports=("google",))


@pytest.mark.parametrize(
    "listed, imports, expected",
    [
        ("diffusers=0.25.0 huggingface-hub=0.26.2", None, "error"),
        ("diffusers=0.25.0 huggingface-hub=0.25.2", None, None),
        ("diffusers=0.29.0 huggingface-hub=0.26.2", None, None),
        ("diffusers=0.25.0 huggingface-hub=0.26.2", ("diffusers",), "error"),
        ("diffusers=0.25.0 huggingface-hub=0.26.2", ("json",), None),
        ("accelerate=0.32.1 huggingface-hub=0.20.3", None, "error"),
        ("tensorflow-cpu=2.20.0 protobuf=3.20.3", ("tensorflow",), "error"),
        ("tensorflow-cpu=2.20.0 protobuf=5.29.0", None, None),
        ("openai=1.40.0 httpx=0.28.1", None, "warning"),
        ("librosa=0.9.2 setuptools=82.0.0", None, "error"),
        ("tensorflow-hub=0.16.1 setuptools=84.0.0", None, "error"),
        ("librosa=0.9.2", None, "error"),
    ],
)
def test_a_known_break(listed, imports, expected):
    packages = [package(*each.split("=")) for each in listed.split()]
    found = judged(*packages, kind="venv", imports=imports, purpose=imports and "train")
    assert [each.severity for each in found] == ([expected] if expected else [])


def test_no_command_moves_torchvision_from_its_torch_or_asks_for_a_release_that_is_not_there():
    torch = package("torch", "2.5.1"), package("torchvision", "0.20.1", "torch==2.5.1")
    (found,) = judged(package("basicsr", "1.4.2"), *torch)
    assert found.severity == "warning" and not [e for e in found.fix if isinstance(e, Command)]


def test_a_range_that_its_package_checks_at_import_stops_a_job():
    packages = package("numba", "0.60.0", "numpy<2.1"), package("numpy", "2.2.6")
    assert [e.severity for e in judged(*packages, purpose="train", imports=("numba",))] == ["error"]


@pytest.mark.parametrize(
    ("jinja2", "signer", "count"), [("3.1.6", "2.2.0", 2), ("3.0.3", "2.0.1", 0)]
)
def test_each_break_of_one_release_is_reported(jinja2, signer, count):
    others = package("jinja2", jinja2), package("itsdangerous", signer)
    assert len(judged(package("flask", "1.1.2"), *others)) == count


def test_each_known_break_names_another_package_and_its_releases():
    for entry in catalogue.entries():
        for row in entry.breaks:
            clauses = parse_requirement(entry.project + row.versions).specifier
            first = min(each.version for each in clauses if each.operator in (">=", "=="))
            (known,) = rules("matrix.breaks").known_breaks(Package(entry.project, first), [row])
            assert known.other and known.why and known.working


@pytest.mark.parametrize(
    "versions, installer, expected",
    [(">=3.6.*", "pip", []), (">=4.0.*", "uv", ["error"]), ("<3.12", "uv", ["warning"])],
)
def test_requires_python(versions, installer, expected):
    found = judged(package("a", requires_python=versions, installer=installer))
    assert [each.severity for each in found] == expected


def test_a_wheel_that_no_build_of_its_release_could_replace_is_one_fault(env):
    files = {"a/_c.cpython-399-x86_64-linux-gnu.so": ""}
    env.install("a", "1.5", files, tag="cp399-cp399-linux_x86_64")
    add_header(env, "a", "Requires-Python: >=3.99")
    found = env.problems(UNSUPPORTED, "python.wheel-mismatch")
    assert [each.caused_by for each in found] == [None, UNSUPPORTED]


@pytest.mark.parametrize("versions, cure", [("<3.8", "2.0"), (">=3.99", "1.2")])
def test_a_release_for_another_python_is_replaced(env, tmp_path, versions, cure):
    env.install("a", "1.5")
    add_header(env, "a", f"Requires-Python: {versions}")
    for version in ("0.0.1", "1.2", "2.0"):
        wheel(tmp_path / "wheels", "a", version)
    env.use_uv(tmp_path / "wheels")
    (found,) = env.problems(UNSUPPORTED)
    assert env.run("import a; print(a.__version__)", found.fix).stdout == f"{cure}\n"


@pytest.mark.parametrize("module, related", [("olefile", True), ("yaml", False)])
def test_a_log_gets_only_the_unmet_requirement_that_it_is_about(job, module, related):
    log = f"ModuleNotFoundError: No module named '{module}'\n"
    said = doctor("explain", "-", "--here", "--python", job.python, input=log, env=job.env).stdout
    assert module in said and ("by pillow 11.0" in said) == related


def test_a_folder_whose_name_starts_as_conda_s_prefix_is_not_conda_s():
    conda = CondaPackages("/env", (CondaPackage("a", "1.0"),))
    packages = package("a", location="/env/site"), package("a", location="/env2/site")
    marked = rules("python.requirements")._marked_as_conda_s(packages, conda)
    assert [each.installer for each in marked] == ["conda", ""]


@pytest.mark.parametrize("with_uv", [True, False])
def test_a_log_s_pip_command_works_here_in_an_environment_without_pip(env, tmp_path, with_uv):
    wheel(tmp_path / "wheels", "pyyaml", "6.0", {"yaml.py": ""})
    env.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path / "wheels")}
    if with_uv:
        env.use_uv(tmp_path / "wheels")
    log = "ModuleNotFoundError: No module named 'yaml'\n"
    (found,) = problems("explain", "-", "--here", "--python", env.python, input=log, env=env.env)
    assert after_fix(found, f"{env.python} -c 'import yaml'", env.env).returncode == 0
