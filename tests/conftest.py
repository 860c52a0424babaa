import asyncio
import gc
import json
import logging
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from social_harness import VirtualClock
from social_harness.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# By default a tenth of the tests' time goes on collecting garbage, among all that the suite has imported.
gc.set_threshold(50_000)

LONGEST = {"test_docs.py", "test_overhead.py", "test_simulator.py", "test_year.py"}


def pytest_asyncio_loop_factories(item):
    """Run async tests on the virtual clock, unless they are marked `realtime`."""
    if item.get_closest_marker("realtime"):
        return {"real": asyncio.new_event_loop}
    return {"virtual": VirtualClock().new_event_loop}


def pytest_collection_modifyitems(items):
    """Begin with the longest tests, so that no worker is left to run them alone at the end."""
    items.sort(key=lambda item: item.path.name not in LONGEST)


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def shared():
    """The folder beside the checkout that holds the paper's instances, which the project does not ship."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("there is no shared/ beside the checkout")
    return folder


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run `social-harness` in this process."""

    def run(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        return Result(stop.value.code, *capsys.readouterr())

    yield run
    logging.getLogger("social_harness").setLevel(logging.NOTSET)  # the benchmarks silence it
