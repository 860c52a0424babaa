"""Which verdicts go when there are more than `verdicts.keep`."""

import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from social_harness.firewall._store import SWEEP_S, FirewallStore


@pytest.mark.parametrize(
    ("before", "refused", "after", "kept"),
    [
        (3, 30, 0, {"before": 3, "refused": 7}),
        (30, 30, 0, {"before": 5, "refused": 5}),
        (30, 2, 0, {"before": 8, "refused": 2}),
        (0, 30, 30, {"after": 10}),
        (2, 7, 1, {"before": 2, "refused": 7, "after": 1}),
    ],
)
def test_refused_admissions_give_way_first_while_they_are_over_half(before, refused, after, kept):
    time = 0
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        store = FirewallStore(db, lambda: time, verdicts_kept=11)
        for name in ["before"] * before + ["refused"] * refused + ["after"] * after:
            store.note(name, "admission", "refused" if name == "refused" else "allowed", "Eve", "")
        time += SWEEP_S
        store.note("last", "effects", "allowed", "Ada", "")
        assert Counter(verdict.conversation for verdict in store.verdicts(None)) == kept | {"last": 1}
