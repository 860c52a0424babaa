"""Whether to take part. Cheap checks come first, so that a stranger cannot make us verify or ask."""

from collections.abc import Sized
from operator import countOf

from social_harness._errors import Refused
from social_harness._text import Prose, listing, quote, say
from social_harness._times import seconds, stamp
from social_harness.firewall import _questions
from social_harness.firewall._cancellations import honour_cancellations
from social_harness.firewall._context import Context
from social_harness.firewall._policy import lists
from social_harness.firewall._state import FirewallState
from social_harness.firewall._trust import Trust
from social_harness.identity import Card

TOO_MANY_OPEN = "has more conversations open than `admission.per_peer_open`"
TOO_MANY_HOURLY = "opened more than `admission.per_peer_hourly`"

HOUR = 3600
NORMS_REMEMBERED = 256
REMEMBERED = 365 * 86_400  # how long a harness can be down, and still know what it had admitted


def unwanted_stranger(state: FirewallState, opener: Card, trust: Trust) -> str | None:
    """Why we refuse this opener, if it is a stranger and the policy keeps those out."""
    if state.policy.admission.strangers == "refuse" and _is_uninvited(state, opener, trust):
        return f"{state.mention(opener)} is a stranger: {trust.reason}"
    return None


def _is_uninvited(state: FirewallState, opener: Card, trust: Trust) -> bool:
    """A guest of our own may come in, though it is trusted no further than any stranger."""
    return trust.level == "stranger" and not state.is_our_guest(opener)


def objection(context: Context) -> str | None:
    """What speaks against a conversation, whoever opens it."""
    state, invitation, rules = context.state, context.invitation, context.policy.admission
    norms = invitation.known_as, *invitation.forerunners
    for card in (state.card, invitation.opener, *invitation.asked_by):
        for norm in norms:
            if reason := state.barred(card, norm):
                return reason
    if invitation.relay not in rules.relays and (rules.relays or not invitation.relay_pinned):
        return f"the relay {invitation.relay} is not in `admission.relays`"
    if invitation.opened > state.clock() + seconds(rules.clock_skew):
        return f"the relay's clock is ahead of ours: it says {stamp(invitation.opened)}"
    return _unwelcome(context) if context.asker else None


def _unwelcome(context: Context) -> str | None:
    invitation, rules = context.invitation, context.policy.admission
    for norm in (invitation.norm, *invitation.forerunners) if rules.refuse else ():
        for name in (norm, f"{norm}.{invitation.role}"):
            if lists(rules.refuse, name):
                return f"`admission.refuse` lists {name}"
    if len(invitation.members) > rules.members:
        return f"it has {len(invitation.members):,} members, more than `admission.members`"
    if invitation.seconds_max > seconds(rules.longest):
        return f"it could last {invitation.seconds_max / 86_400:,.1f} days, more than `admission.longest`"
    if invitation.deadlines and min(invitation.deadlines) < seconds(rules.shortest_step):
        return f"a step allows {min(invitation.deadlines):g} seconds, less than `admission.shortest_step`"
    params = {name.casefold(): value for name, value in invitation.params.items()} if rules.params else {}
    for name, bound in rules.params.items():
        value = params.get(name.casefold())
        size = len(value) if isinstance(value, Sized) else value
        if size is not None and not bound.min <= size <= bound.max:
            return f"{name} comes to {size}, outside `admission.params.{name}`"
    return None


def overreach(context: Context) -> str | None:
    """What speaks against an opening that our agent makes, and not our principal."""
    if context.invitation.effects and not context.is_listed:
        return "an agent cannot open a norm that has effects unless it is in `admission.norms`"
    limit = context.policy.admission.per_peer_hourly
    if not context.state.store.allow(f"openings for {context.peer}", limit, HOUR):
        return "the agent has opened more than `admission.per_peer_hourly`"
    return None


async def admit(context: Context) -> str:
    """Why we take part in someone else's conversation. Raises `Refused` if we do not."""
    state, invitation, rules = context.state, context.invitation, context.policy.admission
    name = state.mention(context.asker or invitation.opener)
    peer, trust = invitation.opener.principal, state.trust(invitation.opener)
    party = context.party if context.party and not context.opened_by_us else state.party(invitation.opener)
    if reason := unwanted_stranger(state, invitation.opener, trust):
        raise context.refuse("admission", reason)
    if state.clock() >= context.over:
        await honour_cancellations(context)  # they stand on their own signatures
        raise context.refuse("admission", "its time was over before we saw it")
    if any(map(state.budgets.cooling, {peer, party})):
        raise context.refuse("admission", f"{name} used up a budget, and `budgets.cooldown` has not passed")
    if countOf(state.underway.parties.values(), party) > rules.per_peer_open:
        raise context.refuse("admission", f"{name} {TOO_MANY_OPEN}")
    with state.store.unsynced():  # the verdict, or else the journal's record of the opening, follows
        allowed = state.store.allow(f"openings {party}", rules.per_peer_hourly, HOUR)
    if not allowed:
        raise context.refuse("admission", f"{name} {TOO_MANY_HOURLY}")
    if invitation.check_link and (reason := await invitation.check_link()):
        raise context.refuse("admission", reason)

    doubts = []
    if rules.strangers == "ask" and _is_uninvited(state, invitation.opener, state.trust(invitation.opener)):
        doubts.append(Prose("the opener is a stranger"))
    if not context.is_listed:
        await _verify(context)
        if invitation.effects:
            effects = listing(map(context.word, sorted(invitation.effects)))
            doubts.append(
                say("the norm {} is unknown and has the effects {}", Prose(invitation.norm_hash), effects)
            )
    if doubts:
        summary = _questions.about_admission(context, doubts)
        until = min(context.expires, state.clock() + seconds(context.policy.approvals.within))
        await context.approve(f"admit {context.id} {invitation.norm_hash}", summary, until)
    asked = "".join(f", asked by {context.name(card)}" for card in reversed(invitation.asked_by))
    return f"{invitation.norm} as {invitation.role}{asked}; {name} is {trust.level}: {trust.reason}"


async def _verify(context: Context) -> None:
    invitation, known = context.invitation, context.state.problems
    if context.policy.admission.unknown_norms == "refuse" or invitation.verify is None:
        raise context.refuse("admission", f"the norm {invitation.norm_hash} is not in `admission.norms`")
    if (problems := known.get(invitation.norm_hash)) is None:
        problems = known[invitation.norm_hash] = list(await invitation.verify())
        if len(known) > NORMS_REMEMBERED:
            del known[next(iter(known))]
    if problems:
        # The problem is told in the norm's own words, which nothing has screened. Only a verdict has them.
        context.note(
            "admission", "refused", f"the norm {quote(invitation.norm)} does not verify: {quote(problems[0])}"
        )
        raise Refused("the norm does not verify; the firewall's verdict says why")
