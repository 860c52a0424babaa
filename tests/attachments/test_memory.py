import sys

import pytest

from tests.relay.conftest import has_postgres  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")]


@pytest.mark.parametrize(("store", "in_memory"), [("sqlite", False), ("sqlite", True), ("postgres", False)])
def test_fifty_megabytes_reach_five_members_in_bounded_memory(store, in_memory, request):
    from benchmarks.attachments import measure

    if store == "postgres":
        request.getfixturevalue("has_postgres")
    extra = measure(store, 50, in_memory)["extra_memory_mb"]
    assert max(extra.values()) < 100
    assert (
        max(extra["sender"], extra["relay"], 0 if in_memory else extra["reader"]) < 50
    )  # less than the file
