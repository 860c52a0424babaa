"""The effect gate: the only way from a conversation to the principal's calendar, wallet or tools.

It also knows when the principal must be asked, since the same rule holds for consenting to an effect, for
carrying it out and for calling a guarded tool.
"""

import hashlib
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import anyio
import msgspec

from social_harness._async import call_back
from social_harness._errors import Refused, Unavailable
from social_harness._exposure import Between, Exactly, Prospect, Unbounded
from social_harness._json import canonical, leaves
from social_harness._storage_errors import may_pass
from social_harness._text import Prose
from social_harness._times import seconds
from social_harness.firewall import _facts, _questions
from social_harness.firewall._clearance import Clearance
from social_harness.firewall._context import Context
from social_harness.firewall._guards._guard import OPENING, Guard, Place
from social_harness.firewall._guards._limits import LimitGuard
from social_harness.firewall._guards._text import secret_in
from social_harness.firewall._guards._time._guard import RELEASE
from social_harness.firewall._inbound import WITHHELD
from social_harness.firewall._negotiator import negotiates
from social_harness.firewall._policy import TOOL_RECIPIENTS, lists
from social_harness.firewall._protocols import PRIOR, Effect, Resource
from social_harness.firewall._underway import SETTLING_S

RECIPIENT = "to"  # the argument that says whom an effect is towards
ANYBODY = "anybody"
RETRY_PAUSES_S = 1, 2, 4, 8, 15, 30

_LISTED = "`approvals.effects` lists it"
_UNGUARDED = "no limit, resource or standing authority covers it"
_STANDING = "the policy gives the opener a standing authority"


Heed = Callable[[], Awaitable[None]]
"""Called after each wait before an effect. It raises if something has happened that calls the effect off."""


async def _go_on() -> None:
    pass


class InDoubt(Exception):
    """An effect may not be carried out now, but its handler may have done so before a restart."""


class EffectPlace(NamedTuple):
    """Where an effect stands in its norm, and the move by which we consented to it, if we did."""

    end: str
    number: int
    consent: Place | None


class EffectGate:
    """Authorises one conversation's effects and tool calls, and has the handlers carry them out."""

    def __init__(self, context: Context, guards: Sequence[Guard], limits: LimitGuard) -> None:
        self._context = context
        self._state = context.state
        self._guards = guards
        self._limits = limits
        self._grounds: dict[str, str] = {}  # by key, until the effect has been carried out

    def towards(self, prospect: Prospect, otherwise: Sequence[str] = ()) -> Prospect:
        """A prospect with all of its counterparties as `named`.

        They are whoever its arguments name, with its `to` even if that is no member. If they name nobody,
        the effect is a dealing with those in `otherwise`, or else with all the other members.
        """
        parties = set(prospect.named)
        for name, bound in prospect.args.items():
            if name.casefold() == RECIPIENT:
                known = isinstance(bound, Exactly) or bound.listed()
                parties.update(map(self._principal, bound.listed()) if known else [ANYBODY])
        parties.discard(self._state.card.principal)
        return msgspec.structs.replace(
            prospect, named=tuple(sorted(parties or otherwise or self._context.others))
        )

    def doubt(
        self, prospects: Iterable[Prospect], *, principals_own: bool = False, tool: bool = False
    ) -> str | None:
        """Why version 2 would not take an agent's consent to these effects without the principal's.

        The principal's own opening is authority enough, unless it leaves an argument for others to choose
        freely. Only limits bound a `tool`, even one that is named like an effect of a resource or a stock.
        """
        guards = [self._limits] if tool else self._guards
        for prospect in prospects:
            if lists(self._context.policy.approvals.effects, prospect.do):
                return _LISTED
            guarded = any(guard.permits(prospect) for guard in guards)
            chosen_later = any(isinstance(each, Between | Unbounded) for each in prospect.args.values())
            if not ((principals_own and not chosen_later) or guarded or self._has_standing(prospect.do)):
                return _UNGUARDED
        return None

    def would_stop_halfway(self, prospects: Sequence[Prospect]) -> bool:
        """Whether these change a commitment without authority, and would leave more behind if that failed.

        The principal must then decide before we consent, or a denied move would leave it both meetings.
        """
        priors = ((each.do, each.args.get(PRIOR)) for each in prospects)
        unauthorised = any(
            isinstance(prior, Exactly) and not self._may_move(do, prior.value) for do, prior in priors
        )
        return unauthorised and any(each.do != RELEASE for each in prospects)

    # An effect of the norm's.

    async def apply(
        self, effect: Effect, place: EffectPlace, heed: Heed = _go_on, attached: Mapping[str, Any] = {}
    ) -> None:
        """Carry out an effect, or raise `Refused`. After any other error it is in doubt.

        `attached` has the arguments that hold attachments, in the form in which the handler can fetch them.
        """
        context = self._context
        # An effect is tried again if the disk is full, and the principal should not be asked each time.
        if effect.key not in self._grounds:
            self._grounds[effect.key] = await self._begin(effect, place, heed)
        handler = self._state.handlers[effect.do]
        if isinstance(handler, Resource):  # a title is read again later, by people and by their agents
            withheld = (
                name for name, arg in effect.args.items() if isinstance(arg, str) and arg in context.withheld
            )
            effect = replace(effect, args={**effect.args, **dict.fromkeys(withheld, WITHHELD)})
        if negotiates(handler):
            handler._overhear(context.poll())
        try:
            await persist(handler.apply, replace(effect, args={**effect.args, **attached}), heed=heed)
        except Exception as error:
            if not may_pass(error):
                del self._grounds[effect.key]
                self.failed(effect, error)
            raise
        self._state.accounts.settle(context.id, place.end, place.number)
        context.note("effects", "allowed", f"{effect.do}: {self._grounds.pop(effect.key)}")

    def failed(self, effect: Effect, error: BaseException) -> None:
        """Record that an effect failed. Only a refusal proves that nothing changed, and so gets a refund."""
        if refused := isinstance(error, Refused):
            self._state.accounts.refund(effect.key)
        why = str(error) if refused else f"{type(error).__name__}: {error}"
        self._context.note("effects", "refused" if refused else "failed", f"{effect.do}: {why}")

    async def _begin(self, effect: Effect, place: EffectPlace, heed: Heed) -> str:
        """Authorise an effect, and record that it is going to its handler. Returns the ground for it."""
        context, store, subject = self._context, self._state.store, _subject(effect)
        begun = store.has_begun(context.id, subject)
        try:
            if effect.do not in self._state.handlers:
                raise context.refuse("effects", f"nothing here carries out {effect.do}")
            if not context.enforced:
                return "every gate is open"
            ground = await self._authorise(effect, place, heed, begun)
        except Refused as error:
            if begun:
                raise InDoubt(f"it was begun before a restart, and is now refused: {error}") from None
            raise
        store.remember_begun(context.id, subject, context.expires)
        return ground

    async def _authorise(self, effect: Effect, place: EffectPlace, heed: Heed, begun: bool) -> str:
        """Return the ground on which an effect may go ahead, or raise `Refused`.

        For an effect that was `begun` before a restart, the principal is not asked again.
        """
        context = self._context

        # 1. It must lie within what was cleared when we consented.
        clearance = place.consent and Clearance.find(self._state.store, context.id, place.consent)
        exposure = clearance.exposure if clearance else ()
        here = (each for each in exposure if (each.end, each.index) == (place.end, place.number))
        cleared = next(
            (each for each in here if each.consented and each.covers(effect.do, effect.args)), None
        )
        if clearance and not cleared:
            raise context.refuse("effects", f"{effect.do}: it goes beyond what was cleared when we consented")
        certain = Prospect.certain(effect.do, effect.args, effect.counterparties)
        prospect = self.towards(certain, otherwise=cleared.named if cleared else ())

        # 2. What no consent or approval makes up for.
        await self._await_predecessors(effect)
        await context.refresh()
        await heed()
        guards_doubt = self._check(effect, prospect, reserved=bool(clearance))

        # 3. Our consent or a standing authority, or else the principal's approval.
        ground, doubt = self._ground(effect, prospect, place.consent, clearance or None, guards_doubt)
        if doubt and not begun:
            await self._ask(effect, _questions.about_effect(context, prospect, doubt), doubt)
            await heed()
            self._check(effect, prospect, reserved=bool(clearance))  # the principal may have taken a while
        self._limits.spend(effect, prospect)
        placed = msgspec.structs.replace(prospect, end=place.end, index=place.number)
        for guard in self._guards:
            guard.begin(effect, placed, reserved=bool(clearance))
        if begun:
            return "it was authorised before a restart"
        return "the principal approved it" if doubt else ground

    async def _await_predecessors(self, effect: Effect) -> None:
        """Wait for the conversations that must be settled first, such as the booking that this one changes.

        One who was away settles several conversations at once.
        """
        context = self._context
        earlier = set[str]().union(*(guard.predecessors(effect) for guard in self._guards))
        if (prior := effect.args.get(PRIOR)) and prior != context.id:
            earlier.add(str(prior))
        if earlier:
            await self._state.underway.outwait(earlier, seconds(context.policy.approvals.within) + SETTLING_S)

    def _check(self, effect: Effect, prospect: Prospect, reserved: bool) -> str | None:
        """Raises `Refused`, or gives any doubt that a guard has."""
        self._check_keys(effect)
        doubts = [guard.authorise(effect, prospect, reserved) for guard in self._guards]
        return next(filter(None, doubts), None)

    def _check_keys(self, effect: Effect) -> None:
        context, state = self._context, self._state
        parties = [context.cards[each] for each in effect.counterparties if each in context.cards]
        for card in (state.card, context.invitation.opener, *parties):
            if state.contacts.revoked(card, state.clock()):
                raise context.refuse("effects", f"{effect.do}: the key of {state.mention(card)} is revoked")

    def _ground(
        self,
        effect: Effect,
        prospect: Prospect,
        consent: Place | None,
        clearance: Clearance | None,
        guards_doubt: str | None,
    ) -> tuple[str, str | None]:
        """What entitles the conversation to this effect, and why the principal must be asked all the same."""
        context = self._context
        listed = _LISTED if lists(context.policy.approvals.effects, effect.do) else None
        told = clearance and clearance.approved and self.would_stop_halfway(clearance.exposure)
        if not (told or self._may_move(effect.do, effect.args.get(PRIOR))):
            return "", "it changes a prior commitment, over which the opener has no authority"
        if not consent and context.has_unaccepted_stand_in():  # a host could have outvoted us by itself
            return "", "no act of ours consented to it, and a stand-in's host is not in `trust.hosts`"
        if not consent:
            return _STANDING, listed if self._has_standing(effect.do) else "no act of ours consented to it"
        if context.policy.version == 1:
            return "our agent consented to it", guards_doubt or listed
        if clearance and clearance.approved:
            return "the principal approved the move that consented to it", guards_doubt
        own = context.is_principals_own and consent.step == OPENING
        return "our agent consented to it", guards_doubt or self.doubt([prospect], principals_own=own)

    def _may_move(self, do: str, prior: object) -> bool:
        """Whether the opener has authority over the `prior` commitment, or there is no such commitment.

        An agent's consent never moves one, nor does an opener who acts for another.
        """
        context, handler = self._context, self._state.handlers.get(do)
        if (
            not (isinstance(handler, Resource) and prior)
            or (authority := handler.authority(str(prior))) is None
        ):
            return True
        if context.invitation.asked_by or context.by_agent or not context.opener_has_scope:
            return False
        return context.opened_by_us or context.invitation.opener.principal in authority

    def _has_standing(self, do: str) -> bool:
        """Whether a `[[standing]]` rule lets the opener bring about this effect in this norm."""
        context, invitation = self._context, self._context.invitation
        names = {invitation.norm_hash, invitation.known_as}
        return context.opener_has_scope and any(
            lists([rule.do], do)
            and invitation.opener.principal in openers
            and (not rule.norms or lists(rule.norms, *names))
            for rule, openers in self._state.standing
        )

    async def _ask(self, effect: Effect, question: Prose, doubt: str, until: float | None = None) -> None:
        context = self._context
        try:
            await context.approve(_subject(effect), question, until)
        except Refused as error:
            raise context.refuse("effects", f"{effect.do}: {doubt}; {error}") from None

    def _principal(self, who: object) -> str:
        contact = self._state.contacts.get(str(who))
        return contact.principal if contact else str(who)

    # A call of a guarded tool.

    def check_tool(self, effect: Effect) -> str | None:
        """Judge a call. Raises `Refused`, or returns the reason if the principal must be asked."""
        context = self._context
        if not context.enforced:
            return None
        prospect = self._tool_prospect(effect)
        self._check_keys(effect)
        if _facts.seen(context) and not context.audience.keys() >= set(prospect.named):
            raise self.refuse_tool(effect, "this turn has seen facts that its recipient may not learn")
        if leak := secret_in(context.policy, "\n".join(map(str, leaves(list(effect.args.values()))))):
            raise leak.refusal(context, "effects", f"{effect.do}: an argument")
        self._limits.authorise_tool(effect, prospect)
        asked = context.policy.approvals.commitments and not context.is_principals_own
        return self.doubt([prospect], tool=True) or ("`approvals.commitments` is on" if asked else None)

    async def approve_tool(self, effect: Effect, doubt: str, until: float) -> None:
        question = _questions.about_tool(self._context, self._tool_prospect(effect), doubt)
        await self._ask(effect, question, doubt, until)
        self.check_tool(effect)  # the principal may have taken a while

    def refuse_tool(self, effect: Effect, why: str) -> Refused:
        return self._context.refuse("effects", f"{effect.do}: {why}")

    def record_tool(self, effect: Effect) -> None:
        """Count and record a call that is about to be made."""
        context, prospect = self._context, self._tool_prospect(effect)
        with self._state.store.together():
            self._limits.spend(effect, prospect)
            context.note("effects", "allowed", f"the tool {effect.do} {canonical(effect.args).decode()}")

    def _tool_prospect(self, effect: Effect) -> Prospect:
        """A call as a prospect, with its counterparties.

        Those are any contacts that its arguments name, and its recipients. With no argument for a recipient,
        the other members count as its recipients.
        """
        contacts, me = self._state.contacts, self._state.card.principal
        given = [value for name, value in effect.args.items() if name.casefold() in TOOL_RECIPIENTS]
        recipients = {self._principal(each) for each in leaves(given) if each != ""} - {me}
        texts = (each for each in leaves(list(effect.args.values())) if isinstance(each, str))
        named = {contact.principal for text in texts if (contact := contacts.get(text))} - {me}
        return Prospect.certain(
            effect.do, effect.args, sorted(named.union(recipients or self._context.others))
        )


def _subject(effect: Effect) -> str:
    """Names exactly this effect, with these arguments."""
    return f"effect {effect.key} {effect.do} {hashlib.sha256(canonical(effect.args)).hexdigest()}"


async def persist(change: Callable[..., object], *args: object, heed: Heed = _go_on) -> None:
    """Have a handler make a change, and give one that is `Unavailable` a minute to come back."""
    for pause_s in RETRY_PAUSES_S:
        with suppress(Unavailable):
            await call_back(change, *args, abandon=False)
            return
        await anyio.sleep(pause_s)
        await heed()
    await call_back(change, *args, abandon=False)
