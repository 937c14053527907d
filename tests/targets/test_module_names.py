import pytest

from envdoctor.host import Host
from envdoctor.targets.module_names import could_be_module


@pytest.mark.parametrize(
    ("word", "is_module"),
    [("ruamel.yaml", True), ("scipy.signal", True), ("config.yaml", False), ("torch.py", False)],
)
def test_a_word_with_a_file_s_ending_must_be_a_well_known_module(tmp_path, word, is_module):
    assert could_be_module(Host(), word, str(tmp_path / word)) == is_module
