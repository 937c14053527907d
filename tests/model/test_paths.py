import pytest

from envdoctor.model.paths import is_within


@pytest.mark.parametrize(
    ("path", "folder", "expected"),
    [
        ("/env/lib", "/env", True), ("/env", "/env/", True), ("/env", "/", True),
        ("C:\\env\\Lib", "C:\\env", True), ("/env2/lib", "/env", False), ("/env", "", False),
    ],
)  # fmt: skip
def test_a_path_is_within_a_folder(path, folder, expected):
    assert is_within(path, folder) == expected
