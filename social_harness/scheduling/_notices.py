"""What an organiser sends to members who may be away: cancellations, and roll calls that wait for them."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from social_harness._clock import now
from social_harness._errors import Invalid
from social_harness.firewall import Cancellation
from social_harness.identity import Card, Signed
from social_harness.runtime import Conversation, Harness, Outcome
from social_harness.scheduling._calendar import Calendar
from social_harness.scheduling._norms import NOTICE, ROLL_CALL

NOTICE_MAX = 64  # cancellations, for which an opening has room
WAIT_MAX_S = 2_500_000  # by default a firewall admits nothing that could last over 30 days

_LIFETIME = "3650d"

log = logging.getLogger("social_harness")

Occurrence = tuple[str, datetime]
"""A meeting's booking id, and its start."""


async def call_off(
    harness: Harness,
    calendar: Calendar,
    title: str,
    occurrences: Sequence[Occurrence],
    members: Collection[Card],
    missed: str = "",
    *,
    linger: bool = True,
) -> None:
    """Take meetings out of our calendar, and tell the members so in a form that keeps until they read it.

    If it stands in for a conversation that they `missed`, a member who denied that one keeps the meeting.
    With `linger` it returns only once the members who are present have honoured that.
    """
    statements = [Cancellation.of(booking, start, lifetime=_LIFETIME) for booking, start in occurrences]
    signed = [await harness.identity.asign(each) for each in statements]
    sent = await pass_on(harness, title, signed, members, missed)
    # Before any wait, or a harness that stopped in it would keep a meeting that the others have given up.
    for booking, start in occurrences:
        await calendar.cancel(booking, start.timestamp())
    for conversation in sent if linger else ():
        await conversation.outcome()


async def pass_on(
    harness: Harness, title: str, signed: Sequence[Signed], members: Collection[Card], missed: str = ""
) -> list[Conversation]:
    """Send signed cancellations. It returns once the relay has them."""
    for card in (unreachable := [card for card in members if not can_join(card, NOTICE)]):
        log.warning(
            "cannot tell %r of a cancellation: its card has expired, or is for other norms", card.name
        )
    members = [card for card in members if card not in unreachable]
    return [
        await harness.start(
            NOTICE,
            roles={"readers": members},
            params={"title": title[:200], "missed": missed},
            attestations=signed[at : at + NOTICE_MAX],
        )
        for at in range(0, len(signed) if members else 0, NOTICE_MAX)
    ]


async def call_roll(harness: Harness, members: Iterable[Card], params: Mapping[str, Any]) -> None:
    """Wait for members until the meeting begins. The answers come to `follow_up`, even after a restart."""
    roles = {"invitees": list(members)}
    await harness.start(ROLL_CALL, roles=roles, params={**params, "within": wait_until(max(params["slots"]))})


def wait_until(start: datetime) -> int:
    """The seconds that a turn may last if its answer is of use until then."""
    return int(min(max(start.timestamp() - now(), 60), WAIT_MAX_S))


def can_join(card: Card, norm: str) -> bool:
    """Whether a card is still valid, and its scopes cover a norm."""
    try:
        card.check(now(), norm)
    except Invalid:
        return False
    return True


def cards(outcome: Outcome, names: Iterable[str]) -> list[Card]:
    """The cards of some of a conversation's members, who need not be among our contacts."""
    return [outcome._particulars.cards[name] for name in names]
