"""Real micromamba and conda, with a channel in a folder."""

import json
import subprocess

import pytest
from support.build import write
from support.conda_channel import SITE, lend_python, publish
from support.environments import install
from support.installs import Site, listing
from support.parts import part, program
from support.standin_driver import A100, LIB, Machine


@pytest.mark.parametrize("tool", ["micromamba", "conda"])
def test_conda_would_break_a_package_that_pip_installed(tmp_path, tool):
    site, channel, prefix = Site(tmp_path), tmp_path / "channel", tmp_path / "root/envs/work"
    for version in ("1.0", "1.5", "2.0"):
        publish(channel, "core", version)
        publish(channel, "net", version)
    write(tmp_path / "home/.condarc", f"channels: [{channel.as_uri()}]\n")
    site.env |= {"MAMBA_ROOT_PREFIX": f"{tmp_path}/root", "MAMBA_EXE": program("micromamba")}
    site.env |= {
        "CONDA_EXE": str(part("conda") / "bin/conda"),
        "CONDA_PKGS_DIRS": f"{tmp_path}/pkgs",
    }
    site.env |= {"CONDA_ENVS_PATH": str(prefix.parent), "CONDA_NO_PLUGINS": "true"}
    site.env["CONDA_SOLVER"] = "classic"
    made = [program("micromamba"), "create", "-qy", "-p", prefix, "core=1.0"]
    subprocess.run(made, env=site.env, check=True)
    lend_python(prefix)
    install(prefix / SITE, "plots", "1.0", None, ["core<2"])
    before = listing(prefix, tmp_path / "home/.conda")
    found = site.fault(f"{tool} install -n work core>1.0", "python.version-conflict")
    assert "plots" in found.summary and f"{tool} install -n work 'core>1.0' 'core<2'" in found.fix
    if tool == "micromamba":
        assert "add        core 2.0" in site.passes(f"{tool} create -y -n work core")
        assert site.check(f"{tool} install -n work core=9").errors
        assert (
            site.fault(f"{tool} install -n work misspelt", "python.no-wheel").subject == "misspelt"
        )
    assert listing(prefix, tmp_path / "home/.conda") == before
    if tool == "micromamba":  # it writes over a copy of pip's, whose metadata stays
        install(prefix / SITE, "net", "1.0")
        install(prefix / SITE, "client", "1.0", None, ["net<2"])
        assert "client" in site.fault(f"{tool} install -n work net", found.id).summary
        assert "net 1.0 -> 1.5" in site.passes(f"{tool} install -n work net=1.5")


def test_a_conda_build_of_torch_is_judged_by_its_build_string(tmp_path):
    site, channel = Site(tmp_path), tmp_path / "channel"
    rows = [("python", "3.11.7", "0", [])]
    for cuda in ("12.9", "13.0"):
        build = f"cuda{cuda.replace('.', '')}_py311_0"
        rows.append(("cuda-version", cuda, "0", []))
        rows.append(("pytorch", f"2.{cuda[:2]}.0", build, ["python", f"cuda-version {cuda}"]))
    packages = {
        f"{name}-{version}-{build}.conda": dict(
            name=name, version=version, build=build, build_number=0, depends=needs
        )
        for name, version, build, needs in rows
    }
    write(channel / "linux-64/repodata.json", json.dumps({"packages.conda": packages}))
    write(channel / "noarch/repodata.json", "{}")
    machine = Machine(tmp_path / "machine").install("570.86.10", [A100])
    site.env |= {"MAMBA_EXE": program("micromamba"), "LD_LIBRARY_PATH": str(machine.real(LIB))}
    command = f"micromamba create -n work -c {channel.as_uri()} pytorch"
    found = site.fault(command, "driver.too-old")
    assert f"{command} 'cuda-version==12.*' 'pytorch=*=cuda*'" in found.fix


def test_an_environment_without_python_has_no_site_packages(tmp_path):
    site, channel, prefix = Site(tmp_path), tmp_path / "channel", tmp_path / "work"
    packages = {
        f"{name}-{version}-0.conda": dict(name=name, version=version, build="0", build_number=0)
        for name, version in (("python", "3.12.1"), ("pip", "25.0"), ("zlib", "1.3"))
    }
    write(channel / "linux-64/repodata.json", json.dumps({"packages.conda": packages}))
    write(channel / "noarch/repodata.json", "{}")
    site.env["MAMBA_EXE"] = program("micromamba")
    options = f"-p {prefix} --override-channels -c {channel.as_uri()} zlib"
    said = site.passes(f"micromamba create {options}")
    assert str(prefix) in said and "site-packages" not in said
    said = site.passes(f"micromamba create {options} python")
    assert f"{prefix}/lib/python3.12/site-packages" in said
    write(prefix / "conda-meta/history")
    assert "site-packages" not in site.passes(f"micromamba install {options}")
