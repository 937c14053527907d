"""Finding and reading projects' profiles, good and bad."""

import json
import os

import pytest
from support.build import write
from support.environments import install

from envdoctor.api.report import load_template
from envdoctor.facts.profiles import Profiles
from envdoctor.facts.python import Interpreter
from envdoctor.model.errors import InputError
from envdoctor.model.snapshot import Snapshot
from envdoctor.plugin import Absent, Host, Target, Version
from envdoctor.probes.python.packages import packages
from envdoctor.probes.python.profiles import profiles
from envdoctor.targets.config import read_config
from envdoctor.testing import run_check

GOOD = '[needs]\ncompute_capability = "8.0"\n'


def find(root, host=None):
    host, target = host or Host(root), Target(cwd="/work/sub")
    python = Interpreter("python", Version(3, 11), sys_path=("/site",))
    return profiles(host, target, packages(host, target, python))


def shipped(root, text, name="demo", **options):
    install(root / "site", name, "1.0", {"envdoctor_profiles/demo.toml": text}, **options)
    (profile,) = find(root).profiles
    return profile


def in_tree(root, text):
    write(root / "work/pyproject.toml", f'[project]\nname = "Demo"\n[tool.envdoctor]\n{text}')
    (profile,) = find(root).profiles
    return profile


@pytest.mark.parametrize(
    "raw",
    [
        GOOD,
        "\ufeff\r\n" + GOOD.replace("\n", "\r\n"),
        GOOD.encode("utf-16"),
        '[Needs]\nCompute-Capability = "8.0"',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, raw):
    profile = shipped(tmp_path, raw, requires=["torch>=2", 'jax; extra == "jax"'])
    assert (profile.label, profile.problems) == ("demo 1.0", ())
    assert (profile.needs.compute_capability, profile.needs.frameworks) == (Version(8), ("torch",))


@pytest.mark.parametrize("name, text", [("demo-cu12", ""), ("py-demo", 'project = "Py_Demo"')])
def test_the_distribution_may_have_another_name(tmp_path, name, text):
    profile = shipped(tmp_path, text, name)
    assert (profile.name, profile.project, profile.problems) == ("demo", name, ())


def test_a_profile_without_its_package_is_not_applied(tmp_path):
    profile = shipped(tmp_path, GOOD, "other")
    assert "is not installed" in profile.problems[0] and not profile.needs.compute_capability


@pytest.mark.parametrize("place", ["envdoctor_profiles", "src/envdoctor_profiles"])
def test_an_editable_install_is_read_in_its_source(tmp_path, place):
    url = json.dumps({"url": "file:///code", "dir_info": {"editable": True}})
    install(tmp_path / "site", "demo", "1.0", {"demo-1.0.dist-info/direct_url.json": url})
    write(tmp_path / "code" / place / "demo.toml", GOOD)
    (profile,) = find(tmp_path).profiles
    assert profile.needs.compute_capability and not profile.in_tree


def test_the_source_tree_comes_before_the_installed_copy(tmp_path):
    shipped(tmp_path, GOOD)
    profile = in_tree(tmp_path, "profile.needs.driver = 550")
    assert (profile.label, profile.in_tree, profile.needs.driver) == (
        "demo 1.0",
        True,
        Version(550),
    )


def test_packages_without_a_profile_cost_no_file_call(tmp_path, monkeypatch):
    def calls(count):
        for number in range(count):
            install(tmp_path / "site", f"package{number}", "1.0")
        host, target = Host(tmp_path), Target(cwd="/")
        found = packages(host, target, Interpreter("python", Version(3), sys_path=("/site",)))
        made, locate = [], host.locate
        monkeypatch.setattr(host, "locate", lambda *a, **k: made.append(a) or locate(*a, **k))
        assert isinstance(profiles(host, target, found), Absent)
        return len(made)

    assert 0 < calls(1) == calls(30)


@pytest.mark.parametrize(
    "text, message",
    [
        ("[needs", "not valid TOML"),
        ("x = " + "[" * 5000, "not valid TOML"),
        ("#" * 70_000, "larger than 64 KiB"),
        ("need = 1", "Did you mean needs?"),
        ("needs = 1", "needs must be a table"),
        ("needs.cuda = 12.10", "needs.cuda must be a string"),
        ("needs.compute_capability = 80", 'such as "8.0"'),
        ("needs.frameworks = ['pytorch']", "The choices are torch"),
        ('needs.advice = "\\u001b[2J"', "must be plain text"),
        ("project = 'a; rm b'", "not the name of a distribution"),
        ("live.start = 'print(1)'", "is not read from a profile"),
        ("report.template = 1", "must be a string"),
        ("sources = 1", "sources must be"),
        ("breaks = 1", "breaks must be a list"),
        ("breaks = [1]", "breaks[0] must be a table"),
        ("breaks = [{fails_with='numpy @ https://example.org/a.whl'}]", "a name and a range"),
        ("breaks = [{fails_with='numpy>=2 --index-url x'}]", "a name and a range"),
        ("breaks = [{fails_with='numpy===$(id'}]", "cannot use"),
        ("breaks = [{fails_with='numpy>=2', versions='1.0'}]", "must be a range"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named_and_stops_no_job(tmp_path, text, message):
    profile = shipped(tmp_path, text)
    diagnosis = run_check("profile.malformed", Profiles((profile,)), target=Target(purpose="train"))
    assert message in diagnosis.findings[0].summary
    assert diagnosis.exit_status("warning") == 0


def test_the_rest_of_a_profile_still_applies(tmp_path):
    profile = shipped(tmp_path, f"from_the_future = 1\n{GOOD}")
    assert profile.problems and profile.needs.compute_capability


def test_a_pipe_in_its_place_is_not_opened(tmp_path):
    install(tmp_path / "site", "demo", "1.0", {"envdoctor_profiles/notes.txt": ""})
    os.mkfifo(tmp_path / "site/envdoctor_profiles/demo.toml")
    assert find(tmp_path).profiles[0].problems


@pytest.mark.parametrize("setting", ['"../private.toml"', '"/private.toml"', '"link.toml"', "1"])
def test_a_tree_cannot_name_a_file_outside_it(tmp_path, setting):
    write(tmp_path / "private.toml", "hunter2 = 1")
    write(tmp_path / "work/README").with_name("link.toml").symlink_to("../private.toml")
    profile = in_tree(tmp_path, f"gpus = 2\nprofile = {setting}")
    (found,) = run_check("profile.malformed", Profiles((profile,))).findings
    assert found.severity == "warning" and "in this tree" in found.summary
    assert read_config(Host(tmp_path), "/work").needs.gpus == 2


def template_of(root, text):
    profile = shipped(root, f"report.template = '''{text}'''" if text else "")
    return load_template("Demo", lambda: Snapshot.of(Target(), Profiles((profile,))))


def test_its_template_is_never_markdown(tmp_path):
    assert not template_of(tmp_path, "# Title\n![](https://example.org/{driver})").is_markdown


@pytest.mark.parametrize(
    "text, message",
    [
        ("{variable:AWS_SECRET_ACCESS_KEY}", "not among the variables"),
        ("{file:/etc/passwd}", "report.template line 1: there is no placeholder"),
        ("", "has no report template"),
    ],
)
def test_its_template_can_ask_only_for_what_any_report_may_show(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        template_of(tmp_path, text)


@pytest.mark.parametrize("most, said", [(1, ["only 1 are read"]), (2, [])])
def test_profiles_past_the_limit_are_not_dropped_in_silence(tmp_path, monkeypatch, most, said):
    monkeypatch.setattr("envdoctor.probes.python.profiles.MAX_PROFILES", most)
    for name in ("one", "two"):
        install(tmp_path / "site", name, "1.0", {f"envdoctor_profiles/{name}.toml": GOOD})
    assert [text[-15:] for each in find(tmp_path).profiles for text in each.problems] == said
