"""Signed cancellations that an opening carries. They need no turn, so they count however late they are read.

An organiser's cancellation removes the event. An attendee's says only that this attendee will not come.
"""

from collections.abc import Sequence
from contextlib import suppress

from social_harness._errors import Invalid, Refused
from social_harness._json import decode
from social_harness._storage_errors import may_pass
from social_harness._text import quote
from social_harness._times import stamp
from social_harness.firewall._context import Context
from social_harness.firewall._effects import persist
from social_harness.firewall._negotiator import negotiates
from social_harness.firewall._statements import Cancellation
from social_harness.firewall._underway import SETTLING_S
from social_harness.identity import Signed

NOTICE = "meeting-notice"
ATTESTATIONS_MAX = 64
CANCELLING = "*", "cancel"  # the scopes that let a key sign a cancellation

_FAR_S = 2**34


def cancellations_among(attestations: Sequence[Signed]) -> list[tuple[Signed, Cancellation]]:
    """Those that are cancellations, each with what it says. No signature is checked."""
    found = []
    for signed in attestations[:ATTESTATIONS_MAX]:
        with suppress(Invalid):  # a statement of another kind
            found.append((signed, decode(signed.body, Cancellation)))
    return found


async def honour_cancellations(context: Context) -> None:
    """Carry out an opening's cancellations. Each counts only if its signer has authority over the event."""
    carried = cancellations_among(context.invitation.attestations)
    if carried and (missed := context.params.get("missed")) and context.has_denied(missed):
        context.note("authority", "disregarded", "the principal denied this change, and keeps the meeting")
        return
    if carried and not context.opened_by_us:
        await _await_bookings(context, [cancellation for _, cancellation in carried])
    for signed, _ in carried:
        try:
            await _honour(context, signed, signed.verify(Cancellation))
        except (Invalid, Refused) as error:
            context.note("authority", "disregarded", str(error))
        except Exception as error:  # the event stays, which is the safe side
            if may_pass(error):
                raise
            context.note("authority", "failed", f"a cancellation could not be carried out: {error}")


async def _await_bookings(context: Context, cancellations: Sequence[Cancellation]) -> None:
    """Wait for the conversations that book these events, since one who was away hears of both at once."""
    starts = [(each.start, each.start + 1) for each in cancellations]
    earlier = {each.event for each in cancellations}.union(
        *(timeline.holds.holding(starts) for timeline in context.state.timelines)
    )
    await context.state.underway.outwait(earlier - {context.id}, 4 * SETTLING_S)


async def _honour(context: Context, signed: Signed, cancellation: Cancellation) -> None:
    """Carry out one cancellation whose signature is good, or raise `Refused`."""
    state, event = context.state, f"the event {quote(cancellation.event[:80])}"
    if is_notice := context.invitation.known_as == NOTICE:
        start = stamp(min(max(cancellation.start, 0), _FAR_S))  # the signer can have put any number there
        event = f"the meeting {quote(cancellation.event[:8])} at {start}"
    card = next((card for card in context.invitation.members if card.agent == signed.signer), None)
    signer = card.principal if card else signed.signer
    name = contact.name if (contact := state.contacts.get(signer)) else signer
    if state.contacts.revoked(card, state.clock()) if card else state.retired(signer):
        raise Refused(f"the key that cancelled {event} is revoked")
    if card and card.scopes.isdisjoint(CANCELLING):
        raise Refused(f"the card of the key that cancelled {event} does not cover `cancel`")
    if cancellation.expires < state.clock():
        raise Refused(f"the cancellation of {event} has expired")
    await context.refresh()
    owners = [
        resource
        for resource in state.resources
        if (authority := resource.authority(cancellation.event)) is not None
        and (signer in authority or signed.signer == state.card.principal)
    ]
    for resource in owners:
        await persist(resource.cancel, cancellation.event, cancellation.start)
    if owners:
        context.note("authority", "allowed", f"{event} was cancelled by {name}, who has authority over it")
        return
    attended = [
        calendar
        for calendar in filter(negotiates, state.resources)
        if calendar._attends(cancellation.event, cancellation.start, signer)
    ]
    if not attended and is_notice and (context.opened_by_us or signer == state.card.principal):
        return  # we sent it, or it passes on our own drop-out, so our calendar has it already
    if not attended:
        raise Refused(f"{name} has no authority to cancel {event}")
    for calendar in attended:
        await persist(calendar._excuse, cancellation.event, cancellation.start, signer)
    context.note("authority", "allowed", f"{name} has dropped out of {event}")
