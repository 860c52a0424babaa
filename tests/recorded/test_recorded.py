import pytest

from social_harness import Norm
from tests.recorded.record import FOLDER, conversations, wire_tags


@pytest.mark.parametrize("name", Norm.names())
def test_a_bundled_norm_keeps_its_hash_schemas_outcomes_and_verdicts(name):
    assert conversations(name) == (FOLDER / "norms" / f"{name}.txt").read_text()


def test_the_wire_tags_stay():
    assert wire_tags() == (FOLDER / "wire-tags.txt").read_text()
