"""Finding a module in a folder, held against Python's own path finder."""

from importlib.machinery import EXTENSION_SUFFIXES, PathFinder

import pytest
from support.build import write

from envdoctor.host import Host
from envdoctor.installed.hiding import free_name
from envdoctor.installed.modules import module_file
from envdoctor.scripts.plan import Plan
from envdoctor.scripts.project import Location
from envdoctor.scripts.shadows import shadow_of

OWN = EXTENSION_SUFFIXES[0]


@pytest.mark.parametrize(
    "files",
    [
        "m.py", "m.pyc", f"m{OWN} m.py", "m/__init__.py m.py", f"m/__init__{OWN}", "m/__init__.pyc",
        "m/data.py", "m/data.py m.py", "m.cpython-27-other.so", "m.pyi", "m",
    ],
)  # fmt: skip
def test_it_finds_the_file_that_python_finds(tmp_path, files):
    for name in files.split():
        write(tmp_path / name)
    spec = PathFinder.find_spec("m", [str(tmp_path)])
    expected = (spec and spec.origin) or ""
    assert module_file(Host(), str(tmp_path), "m", EXTENSION_SUFFIXES) == expected


def test_a_new_name_does_not_hide_another_module_of_the_user_s(tmp_path):
    write(tmp_path / "my_random/__init__.py")
    assert free_name(Host(), str(write(tmp_path / "random.py"))) == str(tmp_path / "my_random2.py")


def test_unbuilt_source_is_known_also_in_a_package_of_many_folders(tmp_path):
    places = []
    for root in (tmp_path / "own/m", tmp_path / "site/m"):
        for number in range(60):
            write(root / f"part{number:02}/__init__.py")
        places.append(Location(str(write(root / "__init__.py")), (str(root),)))
    write(tmp_path / f"site/m/part59/fast{OWN}")
    assert shadow_of(Host(), "m", *places, Plan()).kind == "unbuilt"
