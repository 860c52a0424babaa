"""What an organiser sends to members who may be away: cancellations, and roll calls that wait for them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from social_harness._clock import now
from social_harness.firewall import Cancellation
from social_harness.identity import Card, Signed
from social_harness.runtime import Harness, Outcome
from social_harness.scheduling._calendar import Calendar
from social_harness.scheduling._norms import NOTICE, ROLL_CALL

NOTICE_MAX = 64  # cancellations, for which an opening has room
WAIT_MAX_S = 2_500_000  # by default a firewall admits nothing that could last over 30 days

_LIFETIME = "3650d"

Occurrence = tuple[str, datetime]
"""A meeting's booking id, and its start."""


async def call_off(
    harness: Harness,
    calendar: Calendar,
    title: str,
    occurrences: Sequence[Occurrence],
    members: Collection[Card],
    missed: str = "",
) -> None:
    """Take meetings out of our calendar, and tell the members so in a form that keeps until they read it.

    If it stands in for a conversation that they `missed`, a member who denied that one keeps the meeting.
    """
    statements = [Cancellation.of(booking, start, lifetime=_LIFETIME) for booking, start in occurrences]
    await pass_on(
        harness, title, [await harness.identity.asign(each) for each in statements], members, missed
    )
    for booking, start in occurrences:
        await calendar.cancel(booking, start.timestamp())


async def pass_on(
    harness: Harness, title: str, signed: Sequence[Signed], members: Collection[Card], missed: str = ""
) -> None:
    """Send signed cancellations. It returns once the members who are present have honoured them."""
    for at in range(0, len(signed) if members else 0, NOTICE_MAX):
        await harness.run(
            NOTICE,
            roles={"readers": members},
            params={"title": title[:200], "missed": missed},
            attestations=signed[at : at + NOTICE_MAX],
        )


async def call_roll(harness: Harness, members: Iterable[Card], params: Mapping[str, Any]) -> None:
    """Wait for members until the meeting begins. The answers come to `follow_up`, even after a restart."""
    roles = {"invitees": list(members)}
    await harness.start(ROLL_CALL, roles=roles, params={**params, "within": wait_until(max(params["slots"]))})


def wait_until(start: datetime) -> int:
    """The seconds that a turn may last if its answer is of use until then."""
    return int(min(max(start.timestamp() - now(), 60), WAIT_MAX_S))


def cards(outcome: Outcome, names: Iterable[str]) -> list[Card]:
    """The cards of some of a conversation's members, who need not be among our contacts."""
    return [outcome._particulars.cards[name] for name in names]
