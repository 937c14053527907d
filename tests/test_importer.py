"""Our importer finds the file that Python's own would."""

import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder

import pytest

from envdoctor import importer

BUILT = EXTENSION_SUFFIXES[0]


@pytest.mark.parametrize(
    ("files", "is_ours"),
    [
        (["b/m.py"], True),
        (["a/m.py", "b/m/__init__.py"], True),
        (["a/m.py", "a/m/__init__.py"], True),
        (["a/m.py", f"a/m{BUILT}"], False),
        (["a/m/__init__.py", f"a/m/__init__{BUILT}"], False),
        (["a/m.pyc", "b/m.py"], False),
        (["a/m/data.txt", "b/m.py"], False),
        (["a/m", "b/m.py"], False),
        (["a", "b/m.py"], False),
        ([], False),
    ],
)
def test_it_agrees_with_python_or_leaves_the_module_to_it(tmp_path, monkeypatch, files, is_ours):
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    if not os.path.exists(tmp_path / "a"):
        (tmp_path / "a").mkdir()
    monkeypatch.setattr(sys, "path", [str(tmp_path / "a"), str(tmp_path / "b")])

    ours, theirs = importer._Finder.find_spec("m", None), PathFinder.find_spec("m")

    assert bool(ours) == is_ours
    if ours:
        assert (ours.origin, ours.cached) == (theirs.origin, theirs.cached)
        assert ours.submodule_search_locations == theirs.submodule_search_locations
