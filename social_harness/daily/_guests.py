"""People who are invited by e-mail, and answer through a link."""

from collections.abc import Iterable

import anyio

from social_harness._errors import Refused
from social_harness.daily._home import Home
from social_harness.daily._turns import TurnFolder
from social_harness.runtime import Harness


class Guests:
    """Runs the stand-ins of a home's guests."""

    def __init__(self, home: Home) -> None:
        self._home = home

    async def serve(self, harness: Harness) -> None:
        """Runs in the agent for as long as the harness does."""
        await anyio.sleep_forever()

    async def welcome(self, harness: Harness, names: Iterable[str]) -> None:
        """Make sure that each e-mail address among these names is a contact whose stand-in is running."""


def open_link(home: Home, token: str) -> tuple[str, TurnFolder]:
    """The address and the turns of the guest who was sent this link. Raises `Refused` with the reason."""
    raise Refused("this link is not valid")
