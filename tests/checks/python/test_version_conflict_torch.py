"""A CUDA add-on beside a stand-in for a CPU build of torch."""

from importlib.machinery import EXTENSION_SUFFIXES

import pytest
from support.build import library
from support.doctor import problems
from support.environments import OWN_TAG, Environment, torch_files

SUFFIX = EXTENSION_SUFFIXES[0]


def environment(root, name, *needs):
    env = Environment(root)
    c10 = library(root / "libc10.so").read_bytes()
    files = {**torch_files("2.5.1+cpu"), "torch/lib/libc10.so": c10}
    env.install("torch", "2.5.1+cpu", files, tag=OWN_TAG)
    needed = [library(root / each) for each in needs]
    module = library(root / "module", "void g(void) {}", "-Wl,--no-as-needed", *needed)
    files = {f"{name}/__init__.py": "from . import _C\n", f"{name}/_C{SUFFIX}": module.read_bytes()}
    env.install(name, "0.20.1", files, requires=["torch"], tag=OWN_TAG)
    return env


def causes(env, *words):
    found = problems("check", *words, "--python", env.python)
    return [e for e in found if not e["caused_by"] and "torch" != e["summary"].split()[0]]


@pytest.mark.parametrize("imported", [False, True])
@pytest.mark.parametrize("name", ["torchvision", "my_ops"])
def test_the_libraries_that_it_lacks_are_symptoms(tmp_path, name, imported):
    env = environment(tmp_path, name, "libcudart.so.99", "libc10_cuda.so")
    (found,) = causes(env, *[name] * imported)
    assert (found["id"], found["severity"]) == ("python.version-conflict", "error")
    assert "torch is 2.5.1+cpu" in found["summary"]


@pytest.mark.parametrize("imported", [False, True])
def test_a_library_that_is_not_torch_s_is_not_blamed_on_torch(tmp_path, imported):
    env = environment(tmp_path, "my_ops", "libgone.so.1")
    assert [each["id"] for each in causes(env, *["my_ops"] * imported)] == [
        "loader.library-missing"
    ]


def test_a_library_that_another_package_lacks_too_stays_a_cause(tmp_path):
    env = environment(tmp_path, "my_ops", "libgone.so.1", "libc10_cuda.so")
    module = library(tmp_path / "lab", "", "-Wl,--no-as-needed", tmp_path / "libgone.so.1")
    files = {"lab/__init__.py": "from . import _C\n", f"lab/_C{SUFFIX}": module.read_bytes()}
    env.install("lab", "1.0", files, tag=OWN_TAG)
    assert {each["id"] for each in causes(env)} == {
        "python.version-conflict",
        "loader.library-missing",
    }
