"""The firewall as one conversation meets it.

A few rules cover everything that a conversation can cost our principal.

*Work out the worst first.* Before we sign a move or an opening, its exposure is worked out: the effects that
it can bring upon us, with bounds on their arguments. Refusing only at the end would be too late, since the
other side has delivered by then.

*Guards set it aside.* Each guard protects one kind of thing: time, amounts under a limit, stock, or words. It
narrows the agent's menu, checks the move, and reserves in the journal what the move promises.

*What no guard bounds, the principal decides,* from a sentence that states the exposure.

*The end cannot exceed it.* The exposure is stored, and the effect gate refuses anything beyond it.

For each turn the runtime calls `wait`, `refresh` and `narrow`, and then the agent, whose cost `calls` counts.
It puts the agent's move to `clear` and `propose`, and to `ask` if that needs an approval. Then it calls
`commit`, and sends the move. Unless the principal was asked, nothing may wait between `propose` and sending.
"""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from functools import cached_property, partial
from typing import Any

from social_harness._attachment import Attachment
from social_harness._exposure import Exposure
from social_harness._moves import Menu, Opaque, Option
from social_harness._text import Prose, listing
from social_harness.firewall import _facts, _questions
from social_harness.firewall._attachments import AttachmentGate
from social_harness.firewall._calls import Calls
from social_harness.firewall._clearance import Clearance
from social_harness.firewall._context import Context
from social_harness.firewall._effects import EffectGate
from social_harness.firewall._guards._guard import OPENING, Guard, Objection, Place, Proposal
from social_harness.firewall._guards._limits import LimitGuard
from social_harness.firewall._guards._stock import NameGuard, StockGuard
from social_harness.firewall._guards._text import TextGuard
from social_harness.firewall._guards._time import _approved
from social_harness.firewall._guards._time._guard import TimeGuard
from social_harness.firewall._inbound import Inbound
from social_harness.firewall._invitation import Mandate
from social_harness.firewall._narrowing import affordable
from social_harness.firewall._plain import in_plain_words
from social_harness.firewall._policy import lists
from social_harness.firewall._protocols import PRIOR
from social_harness.firewall._statements import granted_times
from social_harness.firewall._trust import FAULT, FRUITLESS
from social_harness.identity import Signed

Foresee = Callable[[str, Mapping[str, Any]], Awaitable[Exposure]]
"""Works out the exposure of an act with these fields. The firewall itself knows nothing of norms."""


class Gate:
    """Puts one conversation's moves to the guards. `Gatekeeper.admit` gives one for each conversation.

    Values are plain JSON, members are principal ids, and times are seconds.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._state = context.state
        self.inbound = Inbound(context)
        self.calls = Calls(context, self.inbound)
        self.text = TextGuard(context)
        self.times = [TimeGuard(context, timeline) for timeline in context.timelines]
        self._limits = LimitGuard(context)
        self._guards = self._concerned() if context.enforced else []

    def _concerned(self) -> list[Guard]:
        """The guards that can have anything to say about this conversation's moves."""
        context, effects = self._context, self._context.invitation.effects
        guards: list[Guard] = [self.text] if self.text.counts else []
        stocks: list[Guard] = []
        if effects:
            guards += [self._limits] if self._limits.applies() else []
            concerned = (each for each in self._state.stocks if not set(each.handles).isdisjoint(effects))
            stocks = [StockGuard(context, stock) for stock in concerned]
        return [*guards, *(stocks or [NameGuard(context)]), *self.times]

    @cached_property
    def attachments(self) -> AttachmentGate:
        return AttachmentGate(self._context, self.inbound, self.text)

    @cached_property
    def effects(self) -> EffectGate:
        limits = self._limits  # which see every effect, whatever the norm declared
        guards = [limits, *(each for each in self._guards if each is not limits)] if self._guards else []
        return EffectGate(self._context, guards, limits)

    # What a turn is shown.

    @property
    def norm_is_ours(self) -> bool:
        return self._context.norm_is_ours

    @property
    def is_principals_own(self) -> bool:
        return self._context.is_principals_own

    def facts(self) -> dict[str, Any]:
        """The policy's facts as a turn is shown them."""
        return _facts.shown(self._context)

    @cached_property
    def mandate(self) -> Mandate:
        """What holds for any conversation that our agent opens from within this one."""
        seen = tuple(sorted(_facts.seen(self._context))) if self._context.enforced else ()
        return Mandate(True, self._context.invitation.mandate.limits, seen)

    async def wait(self, menu: Menu, deadline: float) -> None:
        """Let earlier conversations that want the same things finish, for part of the turn."""
        context = self._context
        # One who was away must enter a booking before it answers any question about it.
        if isinstance(prior := context.params.get(PRIOR), str):
            patience_s = (deadline - self._state.clock()) * context.policy.holds.wait
            await self._state.underway.outwait({prior} - {context.id, context.invitation.parent}, patience_s)
        for guard in self.times if context.enforced else ():
            await guard.wait(menu, deadline)

    async def refresh(self) -> None:
        """Let the guards see what has changed in resources that are kept elsewhere."""
        if self._guards and self._state.resources:
            await self._context.refresh()

    async def narrow(self, menu: Menu, step: str, foresee: Foresee) -> Menu:
        """The turn's menu without what we could not afford, promise or name."""
        objections = self._objections(step)
        reasons: dict[str, str] = {}  # by act, the latest

        async def fits(act: str, fields: Mapping[str, Any]) -> bool:
            exposure = await self._expose(foresee, act, fields)
            if why := next(filter(None, (objection(exposure) for objection in objections)), None):
                reasons[act] = why
            return not why

        options = []
        for whole in menu.options.values():
            option: Option | None = whole
            for guard in self._guards:
                option = option and guard.narrow(option)
            if option and objections:
                left = await affordable(option, partial(fits, option.act))
                if left != option:
                    how = "is offered only in part" if left else "is not offered"
                    self.note("limits", "narrowed", f"{option.act} {how}: {reasons.get(option.act)}")
                option = left
            options.append(option)
        return Menu.of(options)

    # A move, or an opening.

    async def clear(
        self,
        menu: Menu,
        act: str,
        fields: Mapping[str, Any],
        place: Place,
        until: float,
        attached: Collection[Attachment] = (),
    ) -> Mapping[str, Any]:
        """The fields to send, with any optional text that gives too much away emptied; or `Refused`."""
        if act not in menu.options:
            raise self._context.refuse("outbound", f"the act {act} is not open to us now")
        if not self._guards:
            return fields
        return await self.text.clear(menu.options[act], fields, place.visit, until, attached)

    async def propose(
        self, option: Option, fields: Mapping[str, Any], place: Place, foresee: Foresee
    ) -> Proposal:
        """Work out a move's exposure, and put it to every guard. Raises `Refused`."""
        exposure = (
            await self._expose(foresee, option.act, fields) if self._needs_exposure(option, place) else None
        )
        proposal = Proposal(option, fields, place, exposure)
        for guard in self._guards:
            guard.check(proposal)
        return proposal

    def needs_approval(self, proposal: Proposal) -> bool:
        """Whether the policy asks for an approval, whatever the norm says."""
        context = self._context
        if not context.enforced:
            return False
        effects = [each for each in proposal.exposure or () if each.consented]
        if (
            context.policy.approvals.commitments
            and not context.is_principals_own
            and (effects or proposal.held)
        ):
            return True
        if proposal.place.step != OPENING and self._is_listed(proposal.option.act):
            return True
        if not effects:
            return False
        if self.effects.would_stop_halfway(effects):
            return True
        own = context.is_principals_own and proposal.place.step == OPENING
        return context.policy.version > 1 and bool(self.effects.doubt(effects, principals_own=own))

    async def ask(self, subject: str, proposal: Proposal, returns: Exposure, until: float) -> Signed:
        """The principal's signature on a move or an opening, for which `subject` stands; or `Refused`."""
        context, times = self._context, _approved.choices(self.times, proposal)
        remarks = []
        if self.effects.would_stop_halfway([each for each in proposal.exposure or () if each.consented]):
            remarks.append(Prose("The opener has no authority of its own to change that meeting."))
        plain = [*in_plain_words(context, proposal, returns, times), *remarks]
        if not remarks and _approved.binding(self.times, proposal):
            remarks.append(Prose("Another of those times is taken only if this one has gone by then."))
        summary = listing([_questions.about_proposal(context, proposal, returns), *remarks], " ")
        return await context.approve(subject, summary, until, plain, times)

    async def widened(self, proposal: Proposal, legal: Menu, foresee: Foresee) -> Proposal:
        """A move as the principal is asked about it.

        A binding choice also lists the times that could replace its own, which may be gone by the answer.
        """
        if not (guard := _approved.binding(self.times, proposal)):
            return proposal
        act = proposal.option.act
        return _approved.with_reserves(
            guard, proposal, legal.options[act], await self._expose(foresee, act, {})
        )

    async def as_approved(
        self,
        asked: Proposal,
        approval: Signed,
        legal: Menu,
        narrow: Callable[[Menu], Awaitable[Menu]],
        until: float,
    ) -> Mapping[str, Any]:
        """An approved move's fields, without any times that the principal left out or that have gone."""
        if (only := granted_times(approval)) is not None:
            legal = _approved.limited(legal, asked.option, only)
        fields = await _approved.still_free(self.times, asked, partial(narrow, legal), until)
        return _approved.without_stale_costs(self._context, fields)

    def check_granted(self, proposal: Proposal, approval: Signed) -> None:
        """Raises `Refused` if a move could still take a time that the principal left out."""
        only = granted_times(approval)
        if only is not None and not _approved.takes_only(self.times, proposal, only):
            raise self._context.refuse("approval", "that could book a time which the principal has left out")

    def commit(self, proposal: Proposal, *, approved: bool) -> None:
        """Set aside all that a move promises, or raise `Refused` having set aside nothing."""
        context, store = self._context, self._state.store
        if approved:  # another turn may have taken something while the principal was asked
            for guard in self._guards:
                guard.check(proposal)
        may_promise = proposal.exposure is not None or proposal.option.holds
        if not self._guards or not (may_promise or self.times or self.text.counts):
            return  # most moves cost nothing, and so need no transaction
        step, visit = proposal.place
        with store.together():
            if may_promise:
                self._state.accounts.withdraw(context.id, step)
            for guard in self._guards:
                guard.reserve(proposal)
            if proposal.exposure is not None:
                clearance = Clearance(visit, tuple(proposal.exposure), approved)
                clearance.save(store, context.id, step, context.expires)

    def hold_again(self, promised: Any) -> None:
        """Hold, and enter in the ledger, what a move of ours promised before the journal lost it."""
        for guard in self.times if self._context.enforced else ():
            guard.hold_again(promised)

    def _needs_exposure(self, option: Option, place: Place) -> bool:
        """Whether a guard or a question would use this move's exposure, which is costly to work out."""
        policy = self._context.policy
        if not self._context.invitation.effects:
            return False
        asks = policy.version > 1 or policy.approvals.commitments or self._is_listed(option.act)
        asks = asks or PRIOR in self._context.params
        return (
            option.needs_approval
            or bool(self._guards and option.consents and asks)
            or bool(self._objections(place.step))
        )

    async def _expose(self, foresee: Foresee, act: str, fields: Mapping[str, Any]) -> Exposure:
        return [self.effects.towards(prospect) for prospect in await foresee(act, fields)]

    def _objections(self, step: str) -> list[Objection]:
        return [objection for guard in self._guards if (objection := guard.objection(step))]

    def _is_listed(self, act: str) -> bool:
        """Whether `approvals.acts` lists this act, or the act of an older norm whose work it does."""
        context, invitation = self._context, self._context.invitation
        if not context.policy.approvals.acts:
            return False
        acts = [act]
        if invitation.forerunners and act in ("available", "rank"):  # each commits us as these did in a poll
            acts += ["book", "move"] if context.opened_by_us else ["available"]
        norms = invitation.norm, *invitation.forerunners
        names = [*acts, *(f"{norm}.{each}" for norm in norms for each in acts)]
        return context.enforced and lists(context.policy.approvals.acts, *names)

    # Moves that the harness makes by itself.

    def may_make(self, option: Option) -> bool:
        """Whether we may make an act without asking an agent. Silence is always a second choice.

        It must commit us to nothing, and its meaning must not be a peer's: neither by a norm that the
        principal has not chosen, nor by a schema that leaves one thing to say.
        """
        context = self._context
        dictated = any(isinstance(field.domain, Opaque) for field in option.fields.values())
        if context.enforced and not (context.is_principals_own or (context.is_listed and not dictated)):
            return False
        return not (option.consents or option.needs_approval or self._is_listed(option.act))

    def fallback(self, menu: Menu) -> str | None:
        """The act to make when the agent gives none. It takes no fields."""
        safe = [act for act, option in menu.options.items() if option.bare and self.may_make(option)]
        wanted = self._context.policy.budgets.fallback
        return next((act for name in wanted for act in safe if lists([name], act)), None)

    # The end.

    def note(self, gate: str, decision: str, reason: str) -> None:
        """Record a verdict that the caller reached."""
        self._context.note(gate, decision, reason)

    def reversible(self, do: str) -> bool:
        """Whether an effect can be undone. One that nothing handles can, since it is refused at once."""
        handler = self._state.handlers.get(do)
        return handler is None or handler.reversible

    def cancellations(self) -> list[str]:
        """What was cancelled on the strength of the opening's attestations, each in a sentence."""
        if not self._context.invitation.attestations:
            return []
        verdicts = self._state.store.verdicts(self._context.id)
        return [each.reason for each in verdicts if (each.gate, each.decision) == ("authority", "allowed")]

    def close(
        self, *, ended: bool, faulty: Iterable[str] = (), fruitless: Collection[str] | None = None
    ) -> None:
        """Release what is set aside, and learn from how it went.

        `faulty` is whoever provably broke the norm. If the end asked nothing of us, `fruitless` has those
        who let a turn pass in silence.
        """
        context, state = self._context, self._state
        with state.store.together():
            if state.store.forget_admission(context.id):  # so that closing again teaches nothing twice
                self._learn(ended, set(faulty) - {state.card.principal}, fruitless)
            state.store.release(context.id)
        state.leave(context.id)

    def _learn(self, ended: bool, faulty: Collection[str], fruitless: Collection[str] | None) -> None:
        """Raise or lower our trust in the members, by how the conversation went."""
        context, state = self._context, self._state
        for principal in faulty:
            card = context.cards.get(principal)
            host = card and state.other_host(card)  # only a key's holder can sign such a fault
            for each in [principal, host.principal] if host else [principal]:
                state.reputations.learn(each, bad=FAULT)
            context.note("trust", "lowered", "it broke the norm", card)
        # A silent member and a censoring relay look alike, so a conversation with no end teaches nothing.
        if not (ended and context.peer) or context.peer in faulty:
            return
        if fruitless is None or not any(map(TimeGuard.holds_time, self.times)):
            state.reputations.learn(context.peer, good=1)
        elif context.peer in fruitless or context.others == [context.peer]:  # no third party can be the cause
            state.reputations.learn(context.peer, bad=FRUITLESS)
            context.note("trust", "lowered", "we held time for it, and nothing came of that")
