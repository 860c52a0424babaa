from functools import partial

import anyio
import pytest

from tests.calendars.server import free_port


@pytest.fixture
def people(tmp_path, cli, monkeypatch):
    """Ada and Ben, who know each other. `people("ada", ...)` runs a command in her folder."""
    monkeypatch.delenv("SOCIAL_HARNESS_PASSPHRASE", raising=False)

    def run(name, *args):
        return cli(*args, "--home", tmp_path / name)

    new = "--tz", "Europe/Berlin", "--relay", f"ws://127.0.0.1:{free_port()}"
    cards = {name: run(name, "id", "new", name.title(), *new).out for name in ("ada", "ben")}
    assert (
        run("ada", "contacts", "add", cards["ben"]).code
        == run("ben", "contacts", "add", cards["ada"]).code
        == 0
    )
    return run


@pytest.fixture
def type_(people):
    """Like `people`, for a test whose agents run in its event loop meanwhile."""
    return lambda name, command: anyio.to_thread.run_sync(partial(people, name, *command.split()))
