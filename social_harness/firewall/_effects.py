"""The effect gate: the only way from a conversation to the principal's calendar, wallet or anything else."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

import anyio

from social_harness._async import call_back
from social_harness._errors import Refused, Unavailable
from social_harness._intervals import Span
from social_harness._json import canonical, leaves
from social_harness._sqlite import may_pass
from social_harness._times import seconds
from social_harness.firewall._context import Context
from social_harness.firewall._holds import SETTLING_S
from social_harness.firewall._policy import lists
from social_harness.firewall._protocols import Effect, Resource

PRIOR = "booking"  # the argument by which an effect names an earlier commitment that it changes
RELEASE = "release"  # the one effect on a resource that gives time back
RETRY_PAUSES_S = 1, 2, 4, 8, 15, 30


async def apply(context: Context, effect: Effect, consented: bool) -> None:
    handler = context.state.handlers.get(effect.do)
    if handler is None:
        raise context.refuse("effects", f"nothing here carries out {effect.do}")
    # An effect is tried again if the disk is full, and the principal should not be asked each time.
    if effect.key not in context.grounds:
        ground = await _authorise(context, effect, consented) if context.enforced else "every gate is open"
        context.grounds[effect.key] = ground
    try:
        await persist(handler.apply, effect)
    except Exception as error:
        if not may_pass(error):
            del context.grounds[effect.key]
            refused = isinstance(error, Refused)
            why = str(error) if refused else f"{type(error).__name__}: {error}"
            context.note("effects", "refused" if refused else "failed", f"{effect.do}: {why}")
        raise
    context.note("effects", "allowed", f"{effect.do}: {context.grounds.pop(effect.key)}")


async def persist(change: Callable[..., object], *args: object) -> None:
    """Have a handler make a change, and give one that is `Unavailable` a minute to come back."""
    for pause_s in RETRY_PAUSES_S:
        with suppress(Unavailable):
            await call_back(change, *args, abandon=False)
            return
        await anyio.sleep(pause_s)
    await call_back(change, *args, abandon=False)


async def _authorise(context: Context, effect: Effect, consented: bool) -> str:
    await _await_predecessors(context, effect)
    await context.refresh()
    _check(context, effect)
    ground, doubt = _ground(context, effect, consented)
    if ground and not lists(context.policy.approvals.effects, effect.do):
        return ground
    args = canonical(effect.args)
    shown = args.decode()
    for principal, card in context.cards.items():
        shown = shown.replace(principal, context.name(card))
    summary = (
        f"Carry out {effect.do} {shown} for the {context.invitation.norm} of {context.name()}? ({doubt})"
    )
    try:
        await context.approve(f"effect {effect.key} {effect.do} {hashlib.sha256(args).hexdigest()}", summary)
    except Refused as error:
        raise context.refuse("effects", f"{effect.do}: {doubt}; {error}") from None
    _check(context, effect)  # the principal may have taken a while
    return "the principal approved it"


async def _await_predecessors(context: Context, effect: Effect) -> None:
    """A member that was away settles several conversations at once, and two kinds must go first.

    One is the conversation whose booking this effect changes. The other holds the very time that we hold
    here, which happens only if the journal was put back, and then one of the two holds is stale.
    """
    holds = context.state.holds
    holders = holds.holding(_taken(context, effect))
    earlier = holders - {context.id} if context.id in holders else set()
    if (prior := effect.args.get(PRIOR)) and prior != context.id:
        earlier.add(str(prior))
    if earlier:
        await holds.outwait(earlier, seconds(context.policy.approvals.within) + SETTLING_S)


def _check(context: Context, effect: Effect) -> None:
    """What no consent or approval makes up for."""
    state = context.state
    parties = [context.cards[each] for each in effect.counterparties if each in context.cards]
    for card in (state.card, context.invitation.opener, *parties):
        if state.contacts.revoked(card, state.clock()):
            raise context.refuse("effects", f"{effect.do}: the key of {context.name(card)} is revoked")
    if state.holds.of_others(context.id).meets(_taken(context, effect)):
        raise context.refuse("effects", f"{effect.do}: that time is held for another conversation")


def _ground(context: Context, effect: Effect, consented: bool) -> tuple[str | None, str]:
    """What entitles the conversation to this effect, and what to tell the principal if it is asked."""
    state, invitation, listed = context.state, context.invitation, "`approvals.effects` lists it"
    if not _may_move(context, effect):
        return None, "it changes a prior commitment, over which the opener has no authority"
    if consented:
        held = state.holds.of(context.id)
        if held and any(map(held.missing, _taken(context, effect))):
            return None, "it takes other time than we offered"
        return "our agent consented to it", listed
    for rule, openers in state.standing:
        # Anyone can give a norm any name, so only a bundled one is known by its name.
        names = invitation.norm_hash, *[invitation.norm] * invitation.bundled
        covered = lists([rule.do], effect.do) and (not rule.norms or lists(rule.norms, *names))
        if covered and invitation.opener.principal in openers:
            return "the policy gives the opener a standing authority", listed
    return None, "no act of ours consented to it"


def _may_move(context: Context, effect: Effect) -> bool:
    """An agent's consent never moves a prior commitment, nor does an opener who acts on another's request."""
    invitation, handler, prior = context.invitation, context.state.handlers[effect.do], effect.args.get(PRIOR)
    if not (isinstance(handler, Resource) and prior) or (authority := handler.authority(str(prior))) is None:
        return True
    direct = not invitation.asked_by and not invitation.parent
    return direct and (context.opened_by_us or invitation.opener.principal in authority)


def _taken(context: Context, effect: Effect) -> list[Span]:
    handler = context.state.handlers[effect.do]
    if not isinstance(handler, Resource) or effect.do == RELEASE:
        return []
    return [span for value in leaves(effect.args) if (span := handler.span(value, effect.args))]
