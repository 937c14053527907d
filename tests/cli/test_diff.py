import json
import sys
from dataclasses import replace

import pytest
from support.doctor import doctor
from support.nodes import gpu_uuid, node, saved, with_fact

from envdoctor.facts.blas import Blas, BlasLibrary
from envdoctor.facts.compilers import Compilers, Tool
from envdoctor.facts.images import Image, Images, Load
from envdoctor.facts.python import Package, Packages
from envdoctor.model.fact import Unknown
from envdoctor.model.version import Version
from envdoctor.render.diff import diff_markdown, diff_text
from envdoctor.snapshots.diff import Comparer


def compared(*snapshots):
    comparer = Comparer()
    for number, snapshot in enumerate(snapshots):
        comparer.add(f"n{number}", snapshot)
    return comparer.result()


def rows(*snapshots):
    found = compared(*snapshots).differences
    return {each.label: [variant.value for variant in each.variants] for each in found}


def loading(path):
    return Images((Image("torch", "framework", (Load("libcudnn.so.9", path),)),))


def test_two_snapshots_of_an_unchanged_machine_do_not_differ(tmp_path):
    for name in ("a.json", "b.json"):
        doctor("snapshot", "-o", tmp_path / name)

    done = doctor("diff", tmp_path / "a.json", tmp_path / "b.json")

    assert (done.returncode, done.stdout[:15]) == (0, "No differences.")
    assert "paste." not in doctor("diff", "-v", tmp_path / "a.json", tmp_path / "b.json").stdout


@pytest.mark.parametrize("options", [[], ["--redact"], ["--for", "train", "--need", "shm=1M"]])
def test_one_file_is_a_drift_check(tmp_path, options):
    env = {"HOME": tmp_path / "mkowalski"}
    doctor("snapshot", *options, "-o", tmp_path / "a.json", env=env)

    same = doctor("diff", tmp_path / "a.json", env=env)
    drifted = doctor("diff", tmp_path / "a.json", env={**env, "NCCL_DEBUG": "INFO"})

    assert same.returncode == 0, same.stdout
    assert drifted.returncode == 1
    assert "NCCL_DEBUG: none -> INFO" in drifted.stdout


def test_the_module_of_a_snapshot_is_examined_again(tmp_path):
    doctor("snapshot", "no_such_module", "-o", tmp_path / "a.json")

    done = doctor("diff", tmp_path / "a.json")

    assert (done.returncode, done.stdout[:15]) == (0, "No differences."), done.stdout


def test_names_uuids_and_free_memory_are_no_difference():
    def own(name, user, seed):
        env = {"TMPDIR": f"/local/{name}", "CUDA_VISIBLE_DEVICES": gpu_uuid(seed, 0)}
        return node(name, loading(f"/home/{user}/cudnn.so"), user=user, seed=seed, env=env)

    assert rows(own("gpu01", "ann", 1), own("gpu02", "bert", 2)) == {}


def test_a_shared_folder_named_after_one_node_is_no_difference():
    env = {"TMPDIR": "/net/gpu01/tmp"}

    assert rows(node("gpu01", env=env), node("gpu02", env=env)) == {}


def test_differences_come_in_the_order_that_they_matter(tmp_path):
    before = node("n1", loading("/a/cudnn.so"), purpose="train")
    after = node(
        "n2", loading("/b/cudnn.so"), purpose="train", driver="575.51.03", torch="2.7.0",
        shm=64 << 20, env={"OMP_NUM_THREADS": "1"},
    )  # fmt: skip

    files = saved(tmp_path / "a.json", before), saved(tmp_path / "b.json", after)
    answer = json.loads(doctor("diff", *files, "--format", "json").stdout)

    sections = list(dict.fromkeys(each["section"] for each in answer["differences"]))
    assert sections == ["findings", "driver", "libraries", "packages", "variables", "limits"]
    assert "came, " in doctor("diff", *files).stdout
    assert "went, " in doctor("diff", *reversed(files)).stdout


def test_a_folder_is_grouped_and_the_odd_ones_are_named(tmp_path):
    for number in range(1, 65):
        driver = "550.54" if number in (7, 12, 33) else "570.86"
        saved(
            tmp_path / f"gpu{number:02}.json", node(f"gpu{number:02}", driver=driver, seed=number)
        )
    (tmp_path / "notes.txt").write_text("not a snapshot")

    done = doctor("diff", tmp_path)

    assert done.returncode == 1
    assert "61 nodes have driver 570.86; gpu[07,12,33] have 550.54" in done.stdout
    assert "in 2 groups" in done.stdout


def test_one_more_package_is_one_difference():
    before = node()
    more = Packages((Package("aaa", "1.0"), *before.get(Packages).packages))

    assert rows(before, with_fact(before, more.fact_key, more)) == {"package aaa": [None, "1.0"]}


def test_a_new_version_is_not_told_again_by_its_folder():
    assert rows(node(), node(nccl="2.21.5")) == {"package nvidia-nccl-cu12": ["2.26.2", "2.21.5"]}


def test_a_missing_gpu_and_a_smaller_shm_are_differences():
    found = rows(node(), node(gpus=7, shm=63 << 30))

    assert found["GPU 7"] == ["NVIDIA A100-SXM4-80GB", None]
    assert found["/dev/shm size"] == [64 << 30, 63 << 30]


def test_a_long_path_shows_the_entries_that_differ_and_a_new_order_counts():
    folders = [f"/opt/software/package{number}/lib" for number in range(5)]

    def text(entries):
        lists = (folders, entries)
        return diff_text(compared(*(node(env={"CPATH": ":".join(each)}) for each in lists)))

    assert "CPATH: ... -> /old:..." in text(["/old", *folders])
    assert "1 difference." in text(folders[::-1])


def test_what_could_not_be_read_never_passes_for_equal():
    hung = with_fact(node(), "nvidia.driver", Unknown("it hung", crashed=True))

    assert rows(node(), hung) == {"driver": ["570.86.10", "could not be read"]}
    assert compared(hung, hung).exit_status() == 3
    assert compared(node(), replace(node(), facts={})).exit_status() == 3


def test_values_stay_text():
    comparison = compared(node(), node(env={"CC": "<b>`x`|\x1b[2J"}))

    assert "\x1b" not in diff_text(comparison)
    assert r"&lt;b&gt;\`x\`\|" in diff_markdown(comparison)


def test_files_of_the_same_name_go_by_their_folders(tmp_path):
    saved(tmp_path / "old/n.json", node())
    saved(tmp_path / "new/n.json", node(driver="575.51"))

    assert "old/n.json -> new/n.json" in doctor("diff", "old", "new", cwd=tmp_path).stdout


def test_a_folder_without_snapshots_is_a_bad_call(tmp_path):
    done = doctor("diff", tmp_path)

    assert done.returncode == 2
    assert "holds no snapshot" in done.stderr


def test_a_fact_of_pastes_or_of_another_platform_is_no_gap():
    linux = with_fact(node(), "paste.statements", Unknown("not examined on linux"))
    windows = with_fact(node(), "limits.shm", Unknown("not examined on win32"))
    windows = replace(windows, target=replace(windows.target, platform="win32"))

    assert diff_text(compared(linux, linux)) == "No differences."
    assert compared(linux, windows).skipped == ()


def test_each_fact_that_was_not_compared_is_counted_and_listed_once():
    closed = node()
    for key in ("kernel.log", "nvidia.module"):
        closed = with_fact(closed, key, Unknown("permission denied"))
    comparison = compared(closed, closed)

    assert "2 facts could not be compared" in diff_text(comparison)
    assert diff_text(comparison, verbose=True).count("Could not compare ") == 2


def test_a_library_is_labelled_by_who_uses_it():
    def with_numpys(path):
        both = BlasLibrary("openblas", "/s.so", "system"), BlasLibrary("openblas", path, "numpy")
        return node("n", Blas(both))

    assert list(rows(with_numpys("/a.so"), with_numpys("/b.so"))) == ["BLAS openblas of numpy path"]


def as_the_first_release_wrote_it(path, folder):
    """Remove what it did not record. It also left the names of folders in redacted paths."""
    document = json.loads(path.read_text().replace("/NAME/", f"/{folder}/"))
    facts, target = document["facts"], document["target"]
    del facts["python.lost"], target["python_origin"], target["env"]["PMI_SIZE"]
    for name in ("cpu_time", "may_start_any"):
        del facts["limits.rlimits"]["value"][name]
    for package in facts["python.packages"]["value"]["packages"]:
        del package["from_url"]
        package["installer"] = ""
    path.write_text(json.dumps(document))


@pytest.mark.parametrize("options", [[], ["--redact"]])
def test_what_an_older_release_did_not_record_is_no_difference(tmp_path, options):
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    env = {"PMI_SIZE": "2", "CPATH": "/scratch/mkowalski/include"}
    doctor("snapshot", *options, "--python", sys.executable, "-o", new, env=env)
    old.write_text(new.read_text())
    as_the_first_release_wrote_it(old, "mkowalski")

    same = doctor("diff", old, "--python", sys.executable, env=env)
    drifted = doctor("diff", old, "--python", sys.executable, env={**env, "NCCL_DEBUG": "INFO"})

    assert (same.returncode, same.stderr) == (0, ""), same.stdout
    assert doctor("diff", new, old).returncode == 0
    assert "NCCL_DEBUG: none -> INFO" in drifted.stdout and "1 difference." in drifted.stdout
    assert "from an older envdoctor" in doctor("check", "-v", "--from", old).stdout


def test_a_version_that_is_not_read_before_training_is_no_difference():
    def having(cmake, gcc=12):
        compilers = (Tool("gcc", Version(gcc), "/usr/bin/gcc"),)
        return Compilers(compilers, (Tool("cmake", cmake, "/usr/bin/cmake"),))

    first_release = node("a", having(Version(3, 25)), purpose="train")

    assert not rows(first_release, node("a", having(None), purpose="train"))
    assert list(rows(first_release, node("a", having(None, 13), purpose="train"))) == [
        "compiler gcc"
    ]
    assert list(rows(node("a", having(Version(3, 25))), node("a", having(None)))) == [
        "compiler cmake"
    ]


def test_another_python_than_the_snapshots_is_said_once(tmp_path):
    before = node()
    before = replace(before, target=replace(before.target, python="/opt/job/bin/python"))

    said = doctor("diff", saved(tmp_path / "a.json", before)).stderr

    assert said.count("/opt/job/bin/python") == said.count("Give --python") == 1


@pytest.mark.parametrize("order", [("plain", "redacted"), ("redacted", "plain")])
def test_a_redacted_snapshot_does_not_differ_from_a_plain_one(tmp_path, order):
    env = {"LD_LIBRARY_PATH": "/scratch/mkowalski/lib"}
    doctor("snapshot", "-o", tmp_path / "plain", env=env)
    doctor("snapshot", "--redact", "-o", tmp_path / "redacted", env=env)

    done = doctor("diff", *(tmp_path / name for name in order))

    piped = doctor("diff", "-", tmp_path / order[1], input=(tmp_path / order[0]).read_text())

    assert (done.returncode, piped.returncode) == (0, 0), done.stdout + piped.stderr


def test_a_new_folder_does_not_make_the_other_redacted_ones_differ(tmp_path):
    env = {"LD_LIBRARY_PATH": "/vault/kowalski/lib"}
    doctor("snapshot", "--redact", "-o", tmp_path / "a.json", env=env)

    done = doctor("diff", "--format", "json", tmp_path / "a.json", env={"CPATH": "/x/jdoe", **env})

    assert [each["label"] for each in json.loads(done.stdout)["differences"]] == ["CPATH"]
