import json
import re
import shutil
from pathlib import Path

import pytest

from tests.calendars.server import free_port
from tests.daily.guests import Mailbox
from tests.formats.everyday import time_from
from tests.formats.make import SOON

HERE = Path(__file__).parent


def saved(pattern):
    """A fixture that gives a copy of each folder that matches, in turn."""

    @pytest.fixture(params=sorted(HERE.glob(pattern)), ids=lambda path: path.relative_to(HERE).parts[0])
    def copy(request, tmp_path):
        top = shutil.copytree(request.param, tmp_path / "-".join(request.param.relative_to(HERE).parts))
        for secret in [*top.rglob("*.key"), *top.rglob("*-env.toml")]:
            secret.chmod(0o600)  # git does not keep this
        return top

    return copy


folder, first_release = saved("v[0-9]*"), saved("v1")
trade, saved_team = saved("v*/trade"), saved("v*/team")


def handed_out(team):
    """The lines that people were given: an invitation, a guest's link and so on."""
    return json.loads((team / "handed-out.json").read_text())


def readdress(team, scheme, url):
    """Have the homes use that server, in place of the one with which they were made."""
    for path in team.glob("*/agent.toml"):
        path.write_text(re.sub(rf'{scheme}://[^"]*', url, path.read_text()))


@pytest.fixture
def post():
    with Mailbox() as post:
        yield post


@pytest.fixture
def team(saved_team, post):
    """The team's folders, soon after they were written. No relay or notification service is running."""
    readdress(saved_team, "smtp", post.url)
    for scheme in "ws", "json":
        readdress(saved_team, scheme, f"{scheme}://127.0.0.1:{free_port()}")
    with time_from(SOON):
        yield saved_team
