"""After 365 daily updates, the prompt and the counted work of an update are no larger than after 30."""

import pytest

from benchmarks.long_thread import DEFAULT, FEW_VERDICTS, counts

pytestmark = pytest.mark.slow

# Each of the four connections to SQLite gathers weak references to 200 cursors before it drops them, so the
# count rises and falls by up to 70,000. Keeping one id a day each would take 150,000.
SLACK_BYTES = 75_000


def assert_no_growth(young, old):
    for measure in ("prompt characters", "function calls", "SQL statements"):
        assert 0 < old[measure] <= young[measure], measure
    assert old["Python's bytes"] <= young["Python's bytes"] + SLACK_BYTES
    assert old["SQLite steps"] <= young["SQLite steps"] * 1.01  # they vary a little with the random ids


async def test_a_year_of_updates_costs_no_more_than_a_month(tmp_path):
    assert_no_growth(*await counts(3000, DEFAULT, tmp_path))


async def test_nor_does_a_year_of_short_ones_and_a_journal_in_memory_does_not_grow():
    young, old = await counts(20, FEW_VERDICTS, None)
    assert_no_growth(young, old)
    assert old["journals' bytes"] <= young["journals' bytes"] * 1.05  # and so do the pages
