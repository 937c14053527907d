from importlib import import_module

import pytest

import envdoctor
from envdoctor.engine.pages import load_pages
from envdoctor.engine.registry import load
from envdoctor.logs.match import Matcher
from envdoctor.logs.signatures import load_signatures
from envdoctor.logs.whole import WholeLog

ROW = """
[[signature]]
id = "site.module-missing"
strength = "proves"
table = "library"
match = 'libsite\\.so.*'
summary = "Load the site module"
example = "libsite.so.1: cannot open shared object file"
near_miss = "libother.so.1: cannot open shared object file"
source = "our cluster"
"""


@pytest.fixture
def with_plugin(tmp_path, monkeypatch):
    def registry(name, text):
        file = tmp_path / tmp_path.name / name
        file.parent.mkdir(parents=True)
        file.write_text(text)
        (tmp_path / tmp_path.name / "__init__.py").touch()
        monkeypatch.syspath_prepend(tmp_path)
        known = load(plugins=False)
        known.add(import_module(tmp_path.name))
        return known

    return registry


def ids_in(text, known):
    whole = WholeLog([text])
    matcher = Matcher(whole, known.entries)
    matcher.add(matcher.read(whole.only))
    return [hit.signature.id for hit in matcher.hits()]


def test_a_plugins_row_is_tried_before_the_built_in_catch_all(with_plugin):
    known = load_signatures(with_plugin("signatures/site.toml", ROW))

    ids = ids_in("libsite.so.1: cannot open shared object file", known)

    assert ids == ["site.module-missing"]


@pytest.mark.parametrize(
    "text, words",
    [
        ("[[signature", "site.toml did not load"),
        (ROW.replace("summary", "sumary"), "sumary"),
        (ROW.replace("proves", "maybe"), "not one of proves"),
        (ROW.replace("libsite\\.so.*", "("), "is bad"),
    ],
    ids=["toml", "field", "strength", "pattern"],
)
def test_a_broken_file_is_reported_and_costs_only_itself(with_plugin, text, words):
    known = load_signatures(with_plugin("signatures/site.toml", text))

    assert [words in each.reason for each in known.broken] == [True]
    assert len(known.entries) == len(load_signatures(load(plugins=False)).entries)


def test_a_plugin_brings_its_own_page(with_plugin):
    text = '[[page]]\nid = "site.quota"\nmeaning = "Low."\nfixes = ["$ quota -s"]'

    assert load_pages(with_plugin("pages/site.toml", text), [])["site.quota"].fixes == ["quota -s"]


def test_a_plugin_shares_the_table_of_xids(with_plugin):
    wording = """
[[signature]]
says = ["site-monitor: event"]
lookup = "xid"
pattern = 'event (?P<xid>\\d+)'
example = "site-monitor: event 79"
near_miss = "site-monitor: event 0"
source = "our cluster"
"""
    row = ROW.replace('"library"', '"xid"').replace("libsite\\.so.*", "48")
    known = load_signatures(with_plugin("signatures/site.toml", wording + row))

    ids = ids_in("site-monitor: event 79\nNVRM: Xid (PCI:0000:3b:00): 48, pid=0", known)

    assert ids == ["gpu.hardware-fault", "site.module-missing"]


@pytest.mark.parametrize(
    "table, text",
    [
        ("package", "-- Could NOT find site (missing: DIR)\n-- Configuring incomplete, errors"),
        ("tool", "bash: site: command not found"),
        ("header", "a.c:1:10: fatal error: site.h: No such file or directory"),
        ("symbol", "ImportError: /env/ext.so: undefined symbol: site_init"),
    ],
)
def test_the_built_in_wordings_reach_a_plugins_rows(with_plugin, table, text):
    row = ROW.replace('"library"', f'"{table}"').replace("libsite\\.so.*", "site.*")
    known = load_signatures(with_plugin("signatures/site.toml", row))

    assert ids_in(text, known) == ["site.module-missing"]
    assert "site.module-missing" not in ids_in(text.replace("site", "other"), known)


def test_a_plugins_row_outranks_a_general_rule(with_plugin, monkeypatch):
    text = "a.c:1:10: fatal error: hdf5.h: No such file or directory"
    assert [each.id for each in envdoctor.explain(text).findings] == ["build.dependency-missing"]
    row = ROW.replace('"library"', '"header"').replace("libsite\\.so.*", "hdf5.h")
    known = load_signatures(with_plugin("signatures/site.toml", row))
    monkeypatch.setattr("envdoctor.api.explain.signatures", lambda: known)

    assert [each.id for each in envdoctor.explain(text).findings] == ["site.module-missing"]
