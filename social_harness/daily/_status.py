"""Whether a person's agent is doing its work."""

from typing import NamedTuple

import anyio

from social_harness.daily._home import Home
from social_harness.daily._lock import is_running
from social_harness.runtime import Harness


class Check(NamedTuple):
    """One thing that must work, such as "relay", and a sentence on how it stands."""

    name: str
    ok: bool
    detail: str


def status(home: Home) -> list[Check]:
    """It returns at once, from what the running agent has written."""
    alive = is_running(home)
    return [Check("agent", alive, "It is running." if alive else "It is not running.")]


async def report_health(home: Home, harness: Harness) -> None:
    """Runs in the agent for as long as the harness does."""
    await anyio.sleep_forever()
