"""Decides who plays each turn: the calendar's rules, a model, an MCP host or the person."""

import logging
from collections.abc import Callable
from typing import Any

import anyio

from social_harness._async import call_back
from social_harness.daily._home import Home
from social_harness.runtime import Harness, Outcome, Turn
from social_harness.runtime._internal import remembers
from social_harness.scheduling import CalendarAgent
from social_harness.scheduling._internal import PROPOSAL, ROLL_CALL

log = logging.getLogger("social_harness")


class Router:
    """The agent of a home. `given` takes the place of the one that the settings name."""

    def __init__(self, home: Home, given: Callable[[Turn], Any] | None) -> None:
        calendar = home.calendar()
        self._by_rule = calendar and CalendarAgent(calendar)
        self._agent = given or home.agent()
        self.remembers = remembers(self._agent)
        if home.brief() and isinstance(self._agent, CalendarAgent):
            log.warning("there is no model to read `brief`; put your wishes under [calendar.prefer]")

    async def __call__(self, turn: Turn) -> Any:
        by_rule = self._by_rule if turn.norm in (ROLL_CALL, PROPOSAL) else None
        return await call_back(by_rule or self._agent, turn)

    def heard(self, harness: Harness, outcome: Outcome) -> None:
        """Is told of every outcome."""

    async def serve(self, harness: Harness) -> None:
        """Runs for as long as the harness does."""
        await anyio.sleep_forever()
