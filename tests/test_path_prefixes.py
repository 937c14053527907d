"""A folder whose name only starts like another's, as cuda-12 does like cuda, is not inside it."""

import pytest

from envdoctor.building.cmake.cache import gone_paths
from envdoctor.facts.build_run import BuildNeed, BuildRun, BuildStep
from envdoctor.facts.toolkits import Selector, Toolkit, Toolkits
from envdoctor.installed.editables import _paths_in_hook
from envdoctor.plugin import Target, Version
from envdoctor.testing import run_check


@pytest.mark.parametrize(("folder", "gone"), [("build", False), ("build-deps", True)])
def test_a_gone_path_is_excused_only_in_the_build_folder(tmp_path, folder, gone):
    cache = {"Z_LIBRARY": ("FILEPATH", f"{tmp_path}/{folder}/libz.a")}
    assert bool(gone_paths(cache, f"{tmp_path}/build")) == gone


@pytest.mark.parametrize(("used", "compiler"), [("/cuda", "g++-15"), ("/cuda-12", "g++-12")])
def test_a_build_s_toolkit_is_that_of_its_nvcc(used, compiler):
    listed = (
        Toolkit(root, None, f"{root}/bin/nvcc", gcc_max=Version(gcc))
        for root, gcc in (("/cuda-13", 15), ("/cuda-12", 12))
    )
    toolkits = Toolkits(tuple(listed), (Selector("CUDA_HOME", "/cuda", "/cuda-13"),))
    nvcc = BuildNeed("nvcc", "tool", "found", path=f"{used}/bin/nvcc")
    said = "error: #error -- unsupported GNU version! gcc versions later than 12 are not supported!"
    run = BuildRun("make", BuildStep("make", 2, f"host_config.h:143:2: {said}\n"), (nvcc,))
    target = Target(purpose="build", command=("make",))
    (finding,) = run_check("build.failed", run, toolkits, target=target).errors
    assert compiler in finding.fix[0]


def test_an_editable_s_hook_leads_only_into_its_own_source():
    hook = "MAPPING = {'a': '/src/app/a'}\nCACHE = '/src/app-cache'\n"
    assert _paths_in_hook(hook, "/src/app") == ["/src/app/a"]
