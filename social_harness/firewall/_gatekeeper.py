"""A firewall as the runtime meets it: it gives a gate to each conversation that it admits."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable

from social_harness._clock import Clock, now
from social_harness._exposure import Exposure
from social_harness._files import FilePath
from social_harness._intervals import IntervalSet
from social_harness._moves import Option
from social_harness._sqlite import Database
from social_harness._times import seconds
from social_harness.firewall import _admission, _facts, _startup
from social_harness.firewall._attachments import AttachmentGate
from social_harness.firewall._cancellations import honour_cancellations
from social_harness.firewall._claim_gate import hear_claims, open_memory
from social_harness.firewall._claim_memory import ClaimMemory
from social_harness.firewall._context import Context
from social_harness.firewall._firewall import Firewall
from social_harness.firewall._gate import Gate
from social_harness.firewall._guards._guard import OPENING, Place
from social_harness.firewall._invitation import Invitation
from social_harness.firewall._policy import Limit, Policy
from social_harness.firewall._protocols import AnyScreen, Handler
from social_harness.firewall._state import FirewallState
from social_harness.firewall._statements import AnyApprover
from social_harness.identity import Card, Contacts, Identity

Outlook = Callable[[], Awaitable[Exposure]]
Upload = Callable[[AttachmentGate, float], Awaitable[None]]
"""Sends an opening's attachments through this gate, which may wait for the principal until that time."""


class Gatekeeper(Firewall):
    """Admits or refuses conversations, others' and our own. `db` is the journal's database."""

    def __init__(
        self,
        card: Card,
        policy: Policy | None = None,
        contacts: Contacts | None = None,
        handlers: Iterable[Handler] = (),
        approver: AnyApprover | None = None,
        screen: AnyScreen | None = None,
        *,
        db: Database,
        clock: Clock = now,
    ) -> None:
        policy = Policy() if policy is None else policy
        contacts = Contacts() if contacts is None else contacts
        super().__init__(FirewallState(card, policy, contacts, handlers, approver, screen, db, clock))
        self._memory: ClaimMemory | None = None
        self._hour = 0
        self._read: Counter[str] = Counter()  # by party, the openings of this hour

    def inspect(self, around: _startup.Surroundings) -> None:
        """Report what is misspelt in the policy, or cannot work in this harness. May raise `InputError`."""
        self._state.agent_remembers = around.agent_remembers
        _startup.report(self.policy, around)

    def resolve(self, limits: Iterable[Limit]) -> tuple[Limit, ...]:
        """A conversation's limits as its mandate has them. Raises `InputError` if one names no contact."""
        return self._state.resolve(limits, "limits.to")

    def open_memory(self, identity: Identity, path: FilePath | None) -> ClaimMemory:
        """The claim memory, which from now on hears the claims in admitted openings. The caller closes it."""
        self._memory = open_memory(self._state, identity, path, self.check_text)
        return self._memory

    def resume(self, conversations: Collection[str]) -> None:
        """Call this at the start, with the conversations that are to go on. Their holds stay, however old."""
        self._state.underway.resume(conversations)

    def reconnected(self) -> None:
        """Call this on reaching the relay, so that old conversations can settle before new ones answer."""
        for timeline in self._state.timelines:
            timeline.holds.reconnected()

    async def contested(self, patience_s: float) -> IntervalSet:
        """The principal's time that open conversations want, once those that are about to end have ended."""
        queues = [each.holds for each in self._state.timelines if each.handles(["book"])]
        await self._state.underway.outwait([id for queue in queues for id in queue.wanted()], patience_s)
        return IntervalSet(span for queue in queues for times in queue.wanted().values() for span in times)

    @property
    def hosts(self) -> frozenset[str]:
        """The principals that `trust.hosts` names."""
        return self._state.hosts

    def party(self, opener: Card) -> str:
        """Whose share of our threads and memory an opener's conversations take."""
        return self._state.party(opener)

    def turn_away(self, opener: Card, waiting: int) -> str | None:
        """Why we refuse whatever this card opens, if we do. It costs little, and so comes before any reading.

        `waiting` is how many of its party's openings are still to be read.
        """
        state = self._state
        if self.policy.unsafe_allow_all or opener.agent == state.card.agent:
            return None
        if waiting > self.policy.admission.per_peer_open:
            return f"{state.mention(opener)} {_admission.TOO_MANY_OPEN}"
        if reason := state.shunned(opener):
            return reason
        if reason := _admission.unwanted_stranger(state, opener, state.trust(opener)):
            return reason
        # `admit` counts too, and durably, but only the openings that get so far.
        if (hour := int(state.clock() // _admission.HOUR)) != self._hour:
            self._hour, self._read = hour, Counter()
        self._read[party := state.party(opener)] += 1
        if self._read[party] > self.policy.admission.per_peer_hourly:
            return f"{state.mention(opener)} {_admission.TOO_MANY_HOURLY}"
        return None

    def note_refusal(self, conversation: str, opener: Card, why: str) -> None:
        """Record the verdict on an opening that was turned away."""
        self._state.store.note(conversation, "admission", "refused", self._state.contacts.label(opener), why)

    async def propose(
        self, invitation: Invitation, exposure: Outlook, returns: Outlook, upload: Upload
    ) -> None:
        """Clear an opening of ours before it is sent, and reserve what it promises. Raises `Refused`.

        `exposure` works out what it can cost us, and `returns` what the others may have to do for us.
        """
        context = Context(self._state, invitation)
        gate, approval_s = Gate(context), seconds(self.policy.approvals.within)
        if not context.enforced:
            await upload(gate.attachments, self._state.clock())
            return
        if reason := _admission.objection(context) or (context.by_agent and _admission.overreach(context)):
            raise context.refuse("outbound", reason)
        if carried := set(invitation.mandate.facts or ()) - _facts.allowed(context):
            raise context.refuse(
                "facts", f"this turn has seen the fact {min(carried)!r}, which may not go there"
            )
        gate.text.clear_opening()
        await upload(gate.attachments, self._state.clock() + approval_s)
        option = Option("the opening", consents=invitation.consents)
        proposal = await gate.propose(option, invitation.params, Place(OPENING, 0), lambda *move: exposure())
        if approved := gate.needs_approval(proposal):
            until = self._state.clock() + approval_s
            await gate.ask(f"open {context.id}", proposal, await returns(), until)
        gate.commit(proposal, approved=approved)

    def abandon(self, conversation: str) -> None:
        """Release what an opening reserved, now that the relay has refused it."""
        self._state.store.release(conversation)

    async def admit(self, invitation: Invitation) -> Gate:
        """Decide whether to take part, or raise `Refused`. Call it in order of arrival, for our own too."""
        state, context = self._state, Context(self._state, invitation)
        gate = Gate(context)
        # The place in the queue is taken before anything waits, so that no later conversation slips ahead.
        for guard in gate.times:
            guard.join()
        state.underway.parties[context.id] = context.party
        if invitation.resumed and state.store.has_admitted(context.id):
            return gate  # we may have promised something, so today's policy cannot take us out
        try:
            reason = await self._judge(context)
            if invitation.attestations:
                await honour_cancellations(context)
                if self._memory:
                    await hear_claims(context, self._memory)
        except BaseException:
            state.leave(context.id)
            raise
        # No agent is called, no move is sent and no effect begins without a commit of its own.
        with state.store.unsynced(), state.store.together():
            if context.opened_by_us and invitation.consents and context.enforced:
                for guard in gate.times:
                    guard.hold_opening()
            state.store.remember_admission(context.id, context.expires + _admission.REMEMBERED)
            context.note("admission", "allowed", reason)
        return gate

    async def _judge(self, context: Context) -> str:
        """Why we take part. Raises `Refused` if we do not."""
        if not context.enforced:
            return "every gate is open"
        if context.opened_by_us and context.invitation.opener.agent == self._state.card.agent:
            return f"we opened this {context.invitation.norm}"
        if context.invitation.took_part:
            return "the log shows that we took part in it, so we may have promised something"
        if reason := _admission.objection(context):
            raise context.refuse("admission", reason)
        return await _admission.admit(context)
