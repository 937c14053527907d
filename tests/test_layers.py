"""Imports point one way."""

import ast
import graphlib
import re
from functools import cache
from importlib.util import resolve_name

import pytest
from support.doctor import CHECKOUT

from envdoctor.api.examination import registry

# Each may import its own package and those of later rows.
LAYERS = [
    {"__main__", "__init__"},
    {"cli", "testing"},
    {"api"},
    {"render", "cluster", "logs"},
    {"snapshots", "targets"},
    {"engine", "redact"},
    {"installing"},
    {"probes"},
    {"scripts"},
    {"installed"},
    {"building"},
    {"loader", "profiles", "buildfiles", "lockfiles"},
    {"plugin"},
    {"host", "binary", "running"},
    {"facts", "workers"},
    {"catalogue"},
    {"data"},
    {"importer"},
    {"model"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
READS_THE_MACHINE = {"subprocess", "ctypes", "socket", "shutil", "glob", "pathlib", "psutil"}


@cache
def import_statements(path):
    nodes = ast.walk(ast.parse(path.read_text()))
    return [each for each in nodes if isinstance(each, ast.Import | ast.ImportFrom)]


def imports(path):
    for node in import_statements(path):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def ours(path):
    names = (name.split(".")[1] for name in imports(path) if name.startswith("envdoctor."))
    return {name for name in names if name != "__version__"}


@pytest.mark.parametrize("package", sorted(DEPTH))
def test_a_layer_imports_only_those_below_it(package):
    for path in (CHECKOUT / "envdoctor").rglob("*.py"):
        if path.relative_to(CHECKOUT / "envdoctor").parts[0].removesuffix(".py") == package:
            above = {name for name in ours(path) - {package} if DEPTH[name] <= DEPTH[package]}
            assert not above, path


def test_workers_import_nothing_of_ours():
    assert not [path for path in (CHECKOUT / "envdoctor/workers").glob("*.py") if ours(path)]


def test_checks_see_only_values_and_do_no_io():
    for path in (CHECKOUT / "checks").rglob("*.py"):
        assert ours(path) <= {"model", "facts", "plugin", "catalogue"}, path
        assert not {name.partition(".")[0] for name in imports(path)} & READS_THE_MACHINE, path
        assert "envdoctor.plugin.Host" not in imports(path), path


def test_no_modules_import_each_other():
    paths = [path for top in ("envdoctor", "checks") for path in (CHECKOUT / top).rglob("*.py")]
    modules = {".".join(p.relative_to(CHECKOUT).with_suffix("").parts): p for p in paths}
    graph = {}
    for name, path in modules.items():
        graph[name] = set()
        for node in import_statements(path):
            if isinstance(node, ast.ImportFrom):
                source = "." * node.level + (node.module or "")
                source = resolve_name(source, name.rpartition(".")[0])
                graph[name] |= {source, *(f"{source}.{each.name}" for each in node.names)}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(modules)


def test_a_rule_lies_beside_the_page_of_its_id():
    for check in registry().checks:
        stem = check.role.name.replace("-", "_")
        places = rf"{stem}(_\w+)?|python\.framework_broken"  # a failed import can have any id
        assert re.fullmatch(rf"envdoctor_checks\.({places})", check.function.__module__)
        assert (CHECKOUT / "checks" / f"{stem.replace('.', '/')}.toml").is_file()
