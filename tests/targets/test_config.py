import pytest
from support.build import write

from envdoctor.host import Host
from envdoctor.model.errors import InputError
from envdoctor.model.sizes import GIB, MIB, TIB
from envdoctor.model.target import Needs, Policy
from envdoctor.targets.config import Config, parse_need_flags, read_config, with_needs, with_policy

FULL = """
[tool.envdoctor]
gpus = 8
gpu-memory = "40G"
shm = "16 GiB"
disk = { "/ckpt" = "1.5t", out = "1G" }
require = ["limits.shm"]
fail_on = "warning"

[tool.envdoctor.ignore]
"gpu.mixed" = "the small card drives the display"
limits.memlock = "one node only"
"""


def flags(*given):
    return with_needs(Needs(), parse_need_flags(given), "/job")


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "job").mkdir(exist_ok=True)
    (tmp_path / "job/pyproject.toml").write_bytes(text.encode(encoding))
    return read_config(Host(tmp_path), "/job")


@pytest.mark.parametrize("size", ["16G", "16GB", "16 GiB", "16g", "16384M", str(16 * GIB)])
def test_sizes_parse_as_people_type_them(size):
    assert flags(f"shm={size}") == Needs(shm=16 * GIB)


def test_flags_repeat_and_hold_several_needs():
    found = flags("gpus=8, gpu-memory=40G,disk=/a:1G,", "disk=/b:2G", "memory=1.5t")
    assert found == Needs(8, 40 * GIB, 3 * TIB // 2, None, {"/a": GIB, "/b": 2 * GIB})


@pytest.mark.parametrize(
    "value, expected",
    [
        ("5G", {"/job": 5 * GIB}),
        ("out:5G", {"/job/out": 5 * GIB}),
        ("/a,b:c:5G", {"/a,b:c": 5 * GIB}),
        ("/a:1G,/b:512M", {"/a": GIB, "/b": 512 * MIB}),
    ],
)
def test_a_disk_need_reads_the_same_as_a_flag_and_as_an_argument(value, expected):
    assert flags(f"disk={value}").disk == expected
    assert with_needs(Needs(), {"disk": value}, "/job").disk == expected


@pytest.mark.parametrize(
    "flag, message",
    [
        ("gpu=8", "Did you mean gpus?"),
        ("memroy=1G", "Did you mean memory?"),
        ("zzz=1", "The keys are gpus"),
        ("gpus", "NAME=VALUE"),
        ("gpus=-1", "whole number"),
        ("shm=lots", "not a size"),
        ("shm=1,5G", "not a size"),
        ("disk=/ckpt", "not a size"),
        ("memory=200", "Write it like 200G"),
        ("disk=s3://bucket/ckpt:1G", "is a URL"),
    ],
)
def test_a_bad_need_says_what_is_wrong(flag, message):
    with pytest.raises(InputError, match=message):
        flags(flag)


@pytest.mark.parametrize(
    "text, encoding",
    [(FULL, "utf-8"), (FULL, "utf-8-sig"), (FULL, "utf-16"), (FULL.replace("\n", "\r\n"), "utf-8")],
)
def test_pyproject_gives_needs_and_waivers_however_it_was_saved(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == Config(
        Needs(8, 40 * GIB, None, 16 * GIB, {"/ckpt": 3 * TIB // 2, "/job/out": GIB}),
        Policy(("gpu.mixed", "limits.memlock"), ("limits.shm",), "warning"),
    )


@pytest.mark.parametrize(
    "text, message",
    [
        ('[tool.envdoctor]\nshmm = "1G"', "Did you mean shm?"),
        ('[tool.envdoctor]\nignore = ["gpu.mixed"]', "needs a reason"),
        ('[tool.envdoctor]\nignore = { "gpu.mixed" = " " }', "needs a reason"),
        ("[tool.envdoctor]\nrequire = 3", "list of ids"),
        ("[tool.envdoctor]\nfail_on = false", "error, warning or never"),
        ("[tool.envdoctor]\ngpus = true", "whole number"),
        ("[tool.envdoctor]\nshm = 16G", "not valid TOML"),
        ("[tool]\nenvdoctor = 3", "must be a table"),
        (FULL.replace("\n", "\r"), "not valid TOML"),
        (FULL + "\n" * MIB, "larger than 1 MiB"),
    ],
    ids=range(10),
)
def test_a_bad_table_is_an_error_that_names_the_file(tmp_path, text, message):
    with pytest.raises(InputError, match=f"/job/pyproject.toml: .*{message}"):
        read(tmp_path, text)


def test_a_broken_file_without_our_table_is_not_ours_to_stop_on(tmp_path):
    assert read(tmp_path, 'dependencies = ["envdoctor==0.1",\n[[[') == Config()


def test_the_nearest_file_that_has_the_table_holds(tmp_path):
    write(tmp_path / "pyproject.toml", "[tool.envdoctor]\ngpus = 2")
    assert read(tmp_path, '[project]\nname = "inner"').needs.gpus == 2
    assert read(tmp_path, "[tool.envdoctor]").needs.gpus is None


def test_flags_outrank_the_file(tmp_path):
    needs, policy = read(tmp_path, FULL)[:2]
    needs = with_needs(needs, parse_need_flags(["gpus=1,disk=/ckpt:1G"]), "/job")
    assert (needs.gpus, needs.shm, needs.disk) == (1, 16 * GIB, {"/ckpt": GIB, "/job/out": GIB})
    assert with_policy(policy, "limits.shm", ["gpu.mixed"], "never") == Policy(
        ("limits.memlock", "limits.shm"), ("gpu.mixed",), "never"
    )
