"""Whether a person's agent is doing its work, from the report that `_health` describes."""

import time
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

import anyio

from social_harness._clock import now
from social_harness._errors import Error, InputError, one_line
from social_harness.daily._health import (
    CALENDAR_PATIENCE_S,
    FROZEN_S,
    RELAY_PATIENCE_S,
    ask_for_a_look,
    calendar_trouble,
    is_inbox_running,
    is_reporting,
    read_report,
)
from social_harness.daily._home import Home, settings
from social_harness.daily._lock import is_running
from social_harness.daily._notified import load_notified
from social_harness.daily._places import waiting_turns
from social_harness.daily._team import visiting

CARD_SOON_S = 14 * 86_400

_ANSWER_S = 8  # for a fresh look, which may first wait for one that hangs
_ASK_AGAIN_S = 2


class Check(NamedTuple):
    """One thing that must work, such as "relay", and a sentence on how it stands."""

    name: str
    ok: bool
    detail: str

    @property
    def vital(self) -> bool:
        """Whether the agent cannot work without it. Any other check that is not `ok` is a warning."""
        return self.name in ("agent", "relay", "calendar")


def status(home: Home) -> list[Check]:
    """The checks as the running agent last reported them. It returns at once, and asks for a new look."""
    checks = _reported(home)
    if checks[0].ok:
        ask_for_a_look(home, unless_within_s=_ASK_AGAIN_S)
    return checks + _notes(home, running=checks[0].ok)


def fresh_status(home: Home, wait_s: float) -> list[Check]:
    """Like `status`, but of what is so after the call began. Bad news has `wait_s` in which to turn good."""
    parts, began = _parts(home), time.monotonic()
    asked = ask_for_a_look(home)
    while True:
        findings, _ = read_report(home)  # first, so that the checks are at least as fresh
        checks, waited = _reported(home), time.monotonic() - began
        fresh = all(part in findings and findings[part].answers >= asked for part in parts)
        if fresh and all(check.ok for check in checks):
            break
        if waited >= wait_s:
            if fresh or not checks[0].ok:
                break
            if not is_reporting(home):
                checks = [checks[0], *anyio.run(_look_ourselves, home)]
                break
            if waited >= wait_s + _ANSWER_S:
                checks[0] = Check("agent", False, "It is running, but does not answer.")
                break
        if fresh:
            ask_for_a_look(home, unless_within_s=_ASK_AGAIN_S)
        time.sleep(0.05)
    if (inbox := is_inbox_running(home)) is not None:
        checks.append(Check("inbox", inbox, "It is running." if inbox else "It is not running."))
    return checks + _notes(home, running=checks[0].ok)


def _parts(home: Home) -> list[str]:
    return ["relay", "calendar"] if settings(home).calendar else ["relay"]


def _reported(home: Home) -> list[Check]:
    if not is_running(home):
        return [Check("agent", False, "It is not running. `social-harness agent run` starts it.")]
    findings, age_s = read_report(home)
    if age_s <= FROZEN_S:
        known = [_check(part, findings[part].trouble) for part in ("relay", "calendar") if part in findings]
        return [Check("agent", True, "It is running."), *known]
    if is_reporting(home):
        return [Check("agent", False, "It does not answer. Its process is frozen, or its disk is full.")]
    return [Check("agent", True, "It is running, but makes no report: it is starting, or is an old release.")]


def _check(part: str, trouble: str) -> Check:
    good, bad = ("answers", "reached") if part == "relay" else ("can be read", "read")
    return Check(part, not trouble, f"It cannot be {bad}: {trouble}" if trouble else f"It {good}.")


async def _look_ourselves(home: Home) -> list[Check]:
    """Check the relay and calendar from here, for an agent that makes no report."""
    relay = f"it has not answered for {RELAY_PATIENCE_S} s"
    try:
        with anyio.move_on_after(RELAY_PATIENCE_S):
            async with visiting(home.relay(), home.identity()):
                relay = ""
    except Error as error:
        relay = one_line(error)
    if "calendar" not in _parts(home):
        return [_check("relay", relay)]
    trouble = f"it has not answered for {CALENDAR_PATIENCE_S} s"
    try:
        with anyio.move_on_after(CALENDAR_PATIENCE_S):
            if calendar := home.calendar():
                trouble = await calendar_trouble(calendar)
    except InputError as error:
        trouble = one_line(error)
    return [_check("relay", relay), _check("calendar", trouble)]


def _notes(home: Home, *, running: bool) -> list[Check]:
    """The checks that are not vital. A file that cannot be read spoils only its own."""
    looks: dict[str, Callable[[Home], tuple[bool, str]]] = {"waiting": _waiting, "card": _card}
    if running:
        looks["notifications"] = _notifications
    checks = []
    for name, look in looks.items():
        try:
            checks.append(Check(name, *look(home)))
        except InputError as error:
            checks.append(Check(name, False, one_line(error)))
    return checks


def _waiting(home: Home) -> tuple[bool, str]:
    count = len(home.approvals.waiting()) + len(waiting_turns(home).waiting())
    return True, {0: "Nothing waits", 1: "1 request waits"}.get(count, f"{count} requests wait") + " for you."


def _card(home: Home) -> tuple[bool, str]:
    expires = home.identity().card.expires
    day = f"{datetime.fromtimestamp(expires, home.zone()):%d %b %Y}"
    if expires > now() + CARD_SOON_S:
        return True, f"It is valid until {day}."
    return False, f"It {'expires' if expires > now() else 'expired'} on {day}. Run `social-harness id renew`."


def _notifications(home: Home) -> tuple[bool, str]:
    if not settings(home).notify:
        return True, "They are off. A table [notify] in agent.toml turns them on."
    failing = [f"{each.label}: {each.trouble}" for each in load_notified(home).values() if each.trouble]
    return not failing, f"They fail for {'; and for '.join(failing)}." if failing else "They are on."
