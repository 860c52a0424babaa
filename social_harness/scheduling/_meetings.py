"""Whole meetings in one call."""

from collections.abc import Mapping
from contextlib import AsyncExitStack, closing
from datetime import timedelta
from typing import Any

import anyio

from social_harness._errors import InputError
from social_harness._intervals import IntervalSet
from social_harness._times import Duration, moment, seconds
from social_harness.firewall import Policy
from social_harness.identity import Identity
from social_harness.messaging import Relay
from social_harness.runtime import Harness, Outcome
from social_harness.runtime._internal import is_us
from social_harness.scheduling._agent import CalendarAgent
from social_harness.scheduling._calendar import Calendar, When
from social_harness.scheduling._candidates import SHORTLIST
from social_harness.scheduling._dates import typed_window
from social_harness.scheduling._events import seconds_of
from social_harness.scheduling._hours import OFFICE_HOURS
from social_harness.scheduling._norms import POLL

DAYS_MAX = 1100
POLL_SLOTS = 256


async def schedule(
    calendars: Mapping[str, Calendar],
    start: When,
    end: When,
    minutes: int = 30,
    *,
    title: str = "Meeting",
    quorum: int | None = None,
) -> Outcome:
    """Book a meeting among calendars that are all at hand, each with its own agent. The first organises.

    Times within everyone's office hours are polled first. Returns the outcome of the last poll.
    """
    if len(calendars) < 2:
        raise InputError("a meeting needs at least two calendars")
    organiser, *invitees = calendars
    polls = _polls(list(calendars.values()), start, end, minutes)
    identities = {name: Identity.generate(name) for name in calendars}
    # Whoever holds all the calendars has nothing to hide from any of them.
    policy = Policy.of(trust={"trusted": list(calendars)}, holds={"per_peer": "520w", "total": "520w"})
    params = {"title": title, "minutes": minutes, "quorum": len(invitees) if quorum is None else quorum}
    async with AsyncExitStack() as stack:
        relay = stack.enter_context(closing(Relay()))
        harnesses = {
            name: await stack.enter_async_context(
                Harness(
                    identities[name],
                    CalendarAgent(calendar),
                    relay=relay,
                    contacts=identities,
                    policy=policy,
                    effects=[calendar],
                )
            )
            for name, calendar in calendars.items()
        }
        for slots in polls:
            outcome = await harnesses[organiser].run(
                POLL, roles={"invitees": invitees}, params=params | {"slots": slots}
            )
            if outcome.end != "unbooked":
                break
    return outcome


def _polls(calendars: list[Calendar], start: When, end: When, minutes: int) -> list[list[str]]:
    """The slots to offer, poll by poll, with those in everyone's office hours first.

    A common gap begins where someone's own does, so trying everyone's starts misses none.
    """
    low, high = typed_window(start, end, calendars[0].zone)
    if high - low > timedelta(days=DAYS_MAX):
        raise InputError(f"the window is longer than {DAYS_MAX:,} days", hint="ask about a shorter time")
    starts = {slot for calendar in calendars for slot in calendar.slots(low, high, minutes)}
    slots = usual = _fitting(calendars[0], starts, minutes)
    for zone in {calendar.zone for calendar in calendars}:
        usual = _fitting(Calendar(zone=zone, hours=OFFICE_HOURS), usual, minutes)
    groups = sorted(usual), sorted(slots - usual)
    return [each[at : at + POLL_SLOTS] for each in groups for at in range(0, len(each), POLL_SLOTS)] or [[]]


def _fitting(calendar: Calendar, slots: set[str], minutes: int) -> set[str]:
    """The slots that are free. Unlike `available`, this is not held to the work that a peer may cause."""
    spans = {slot: span for slot in slots if (span := calendar.span(slot, {"minutes": minutes}))}
    if not spans:
        return set()
    window = min(spans), moment(max(spans)) + timedelta(minutes=minutes)
    free = IntervalSet(seconds_of(*interval) for interval in calendar.free(*window))
    return {slot for slot, span in spans.items() if not free.missing(span)}


async def hold_office_hours(
    harness: Harness, calendar: Calendar, start: When, end: When, *, gather: Duration = "10m", **params: Any
) -> Outcome:
    """Wait for a request, gather others for a while, then seat everyone who asked in one allocation.

    A request is any multicast to us. This reads `harness.outcomes()`; `params` go to the norm.
    """
    students: dict[str, None] = {}
    wait_s = seconds(gather)
    with anyio.CancelScope() as gathering:
        async for outcome in harness.outcomes():
            ours = is_us(outcome.opener, harness.identity.card, harness.contacts)
            if (outcome.norm, outcome.status) == ("multicast", "ended") and not ours:
                students[outcome.opener] = None
                gathering.deadline = min(gathering.deadline, anyio.current_time() + wait_s)
    await calendar.refresh()
    # By default a firewall answers a short list in full, so more are offered only if they are needed.
    slots = calendar.shortlist(start, end, params.get("minutes", 30), count=max(SHORTLIST, len(students)))
    return await harness.run(
        "office-hours", roles={"students": list(students)}, params={"slots": slots} | params
    )
