"""Decides who plays each turn: the calendar's rules, an MCP host, a model or the person.

The rules answer the bundled norms about meetings, which they do at once, at no cost and without mistakes.
Any other turn goes to the first of these that is there: a host, the model or adapter, the rules if they have
a real answer, and the person. Whoever plays, the move passes the same gates.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from social_harness._async import call_back
from social_harness._errors import Invalid, Refused
from social_harness.daily._attaching import displace_temporary_agent
from social_harness.daily._home import Home, settings
from social_harness.daily._hosts import OPENED_BY_HOST, Hosts, Unanswered
from social_harness.runtime import LATER, Harness, Outcome, Turn
from social_harness.runtime._internal import remembers
from social_harness.scheduling import CalendarAgent
from social_harness.scheduling._internal import PROPOSAL, ROLL_CALL, is_scheduling

log = logging.getLogger("social_harness")


class Router:
    """The agent of a home. `given` takes the place of the one that the settings name, and of the person."""

    def __init__(self, home: Home, given: Callable[[Turn], Any] | None) -> None:
        config, calendar, policy = settings(home), home.calendar(), home.policy()
        self._by_rule = CalendarAgent(calendar) if calendar else None
        self._model = given or (home.agent() if config.model or config.adapter else None)
        self._is_given = given is not None
        self._config = config
        self._retries = policy.budgets.retries
        self.remembers = remembers(self._model)
        displace_temporary_agent(home)
        self._hosts = Hosts(home, policy)
        self._warn_of_the_unread()

    def _warn_of_the_unread(self) -> None:
        """Warn of a brief or an adapter that may be meant for polls, but would not be used for them."""
        config = self._config
        if config.brief and (not (self._model or self._hosts) or isinstance(self._model, CalendarAgent)):
            log.warning("there is no model to read `brief`; put your wishes under [calendar.prefer]")
        elif (config.brief or config.adapter) and self._by_rule and not (self._is_given or config.polls):
            log.warning(
                "`%s` no longer steers polls, which are answered by rule; in agent.toml, either put your "
                'wishes under [calendar.prefer] and set polls = "rule", or set polls = "model"',
                "brief" if config.brief else "adapter",
            )

    async def __call__(self, turn: Turn) -> Any:
        self._hosts.note(turn)
        scheduling, hosts_own = is_scheduling(turn), turn.brief.endswith(OPENED_BY_HOST)
        if self._by_rule and scheduling and not self._is_for_a_model(turn):
            return await self._by_rule(turn)
        if hosts_own or not self._is_given:
            with suppress(Unanswered):
                # The rules are no stand-in for a slow host, where the person has asked for a model's choice.
                return await self._hosts.play(turn, patiently=hosts_own or (scheduling and not self._model))
        if self._model:
            self._hosts.note_free_speech(turn)
            return await self._ask_model(self._model, turn, or_person=not (scheduling or self._is_given))
        if self._by_rule and scheduling:
            return await self._by_rule(turn)
        if self._by_rule:
            with suppress(Exception):  # an unreadable calendar or an odd norm must not hide a question
                if move := await self._by_rule._unless_at_a_loss(turn):
                    return move
        self._hosts.note_free_speech(turn)
        return LATER

    def _is_for_a_model(self, turn: Turn) -> bool:
        """Whether a turn about a meeting was meant for a model or a host, should there be one."""
        if turn.norm in (ROLL_CALL, PROPOSAL):  # these ask what is in the calendar, which no model knows
            return False
        has_own_brief = turn.brief != self._config.brief
        return self._is_given or has_own_brief or self._config.polls == "model"

    async def _ask_model(self, model: Callable[[Turn], Any], turn: Turn, *, or_person: bool) -> Any:
        """The model's move. With `or_person`, the turn waits for the person if the model keeps failing."""
        try:
            return await call_back(model, turn)
        except (Invalid, Refused):  # it answered, and the harness tells it what was wrong
            raise
        except Exception as error:
            if not or_person or (self._retries and not turn.refused):  # one failure may be chance
                raise
            log.warning("the model failed, so a turn waits for you in `agent questions`", exc_info=error)
            return LATER

    def heard(self, harness: Harness, outcome: Outcome) -> None:
        """Pass an outcome on to the hosts."""
        self._hosts.heard(harness, outcome)

    async def serve(self, harness: Harness) -> None:
        """Carry out the hosts' calls, for as long as the harness runs."""
        await self._hosts.serve(harness, share_waiting=not self._is_given)
