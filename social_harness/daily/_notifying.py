"""Tells the person, through Apprise, that something waits for them."""

import anyio

from social_harness.daily._home import Home


class Notifier:
    """Made before the agent starts, so that a wrong setting stops it with a clear message."""

    def __init__(self, home: Home) -> None:
        self._home = home

    async def serve(self) -> None:
        """Runs in the agent for as long as the harness does."""
        await anyio.sleep_forever()
