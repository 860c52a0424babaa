"""The turns and outcomes that wait for an MCP host.

A harness calls its agent, but a host calls tools. So each turn waits here until a host fetches and answers
it, or the harness cancels it at the deadline. Several hosts can share one inbox, each as a `reader` of its
own: all see every turn and every outcome, and the first answer to a turn stands.
"""

import secrets
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import anyio

from social_harness._async import Signal
from social_harness._attachment import Attachment
from social_harness._errors import InputError
from social_harness._json import encode
from social_harness._times import stamp
from social_harness.adapters._common import ToolResult
from social_harness.runtime import Harness, Outcome, Turn
from social_harness.runtime._internal import InSight

OUTCOMES_MAX = 256
OUTCOME_UNIT_BYTES = 256 << 10  # an outcome counts as one more for each of these


@dataclass
class _PendingTurn:
    """A turn that the host has yet to answer. `fetched` has the readers who were shown it."""

    turn: Turn
    fetched: set[str] = field(default_factory=set)
    move: Any = None
    answered: anyio.Event = field(default_factory=anyio.Event)


class _KeptOutcome(NamedTuple):
    """An outcome as the host reads it, whose room it takes and how much, and to whom it is no news."""

    result: ToolResult
    party: str
    weight: int
    read_by: set[str]


class HostInbox:
    """The turns and outcomes that wait for the host."""

    def __init__(self) -> None:
        self.turns: dict[str, _PendingTurn] = {}
        self.outcomes: dict[str, _KeptOutcome] = {}
        self.running: set[str] = set()
        self.awaited: set[str] = set()
        """The conversations that a host opened, and whose first outcome its tools wait for."""
        self._changed = Signal()

    async def ask(self, turn: Turn) -> Any:
        """Keep a turn for the host to fetch, and return its answer. The deadline cancels the wait."""
        # A new ticket each time, so that a late answer can never land on a later turn.
        ticket = f"turn-{secrets.token_hex(4)}"
        pending = _PendingTurn(turn)
        self.turns[ticket] = pending
        self.running.add(turn.conversation)
        self._changed.notify()
        try:
            await pending.answered.wait()
            return pending.move
        finally:
            self.turns.pop(ticket, None)

    async def collect(self, harness: Harness) -> None:
        """Keep the harness's outcomes for the host, as they come."""
        async for outcome in harness.outcomes():
            self.hear(harness, outcome)

    def hear(self, harness: Harness, outcome: Outcome, *, in_full: bool = True) -> None:
        """Keep an outcome for the host: in full, or only how it ended."""
        if outcome.id not in self.awaited:
            described = describe_outcome(outcome) if in_full else _describe_end(outcome)
            self.add_outcome(outcome.id, described, _party_of(outcome, harness))

    def add_outcome(self, conversation: str, outcome: ToolResult, party: str) -> None:
        """Keep an outcome as unread, in place of a provisional one."""
        self.running.discard(conversation)
        self.outcomes.pop(conversation, None)
        result = {"conversation": conversation, **outcome}
        weight = 1 + len(encode(result)) // OUTCOME_UNIT_BYTES
        self._make_room(party, weight)
        self.outcomes[conversation] = _KeptOutcome(result, party, weight, set())
        self._changed.notify()

    def _make_room(self, party: str, weight: int) -> None:
        """As in the harness, the party with the most gives way, so nobody can push out another's outcomes."""
        weights = Counter({party: weight})
        for kept in self.outcomes.values():
            weights[kept.party] += kept.weight
        while self.outcomes and weights.total() > OUTCOMES_MAX:
            oldest = max(self.outcomes, key=lambda id: weights[self.outcomes[id].party])
            dropped = self.outcomes.pop(oldest)
            weights[dropped.party] -= dropped.weight

    async def next(self, conversation: str, reader: str = "") -> ToolResult:
        """Wait for the most urgent turn, or else an outcome, in this conversation or, given "", in any.

        A turn stays here until it is answered, in case our reply to the host is lost.
        """
        while True:
            turns = {key: it for key, it in self.turns.items() if conversation in ("", it.turn.conversation)}
            if turns:
                ticket = min(turns, key=lambda key: turns[key].turn.deadline)
                turns[ticket].fetched.add(reader)
                return _describe_turn(ticket, turns[ticket].turn)
            unread = (id for id, kept in self.outcomes.items() if reader not in kept.read_by)
            if (ended := conversation or next(unread, "")) in self.outcomes:
                return self.read(ended, reader)
            await self._changed.wait()

    def read(self, conversation: str, reader: str) -> ToolResult:
        """A conversation's outcome, which now counts as read, or else the status "waiting"."""
        if kept := self.outcomes.get(conversation):
            kept.read_by.add(reader)
            return kept.result
        return {"status": "waiting", "conversation": conversation}

    def welcome(self, reader: str) -> None:
        """Mark the outcomes so far as read by a new reader, who would otherwise take them for its own."""
        for kept in self.outcomes.values():
            kept.read_by.add(reader)

    def held_by(self, reader: str) -> list[Turn]:
        """The turns that a reader has fetched and not answered."""
        return [pending.turn for pending in self.turns.values() if reader in pending.fetched]

    def attachments(self) -> Iterator[Attachment]:
        """Those in the turns and the outcomes that are here."""
        for pending in self.turns.values():
            yield from InSight(pending.turn.params, pending.turn.history, pending.turn.earlier).attachments()
        for kept in self.outcomes.values():
            yield from InSight(kept.result.get("params", {}), kept.result.get("history", ())).attachments()

    def known_id(self, conversation: str) -> str:
        """An id that the host gave, trimmed. Raises `InputError` unless it is of a recent conversation."""
        conversation = conversation.strip()
        if conversation in self.running or conversation in self.outcomes:
            return conversation
        hint = "give an id from open_conversation or wait_for_turn"
        raise InputError(f"there is no recent conversation {conversation!r:.80}", hint=hint)


def _party_of(outcome: Outcome, harness: Harness) -> str:
    """Whose room an outcome takes. Keys cost nothing, so all strangers share one, as all declines do."""
    if outcome.status == "declined":
        return "declined"
    if outcome.opener == harness.identity.card.name:
        return "ours"
    return f"contact {outcome.opener}" if harness.contacts.get(outcome.opener) else "strangers"


def _describe_turn(ticket: str, turn: Turn) -> ToolResult:
    return {
        "status": "your turn",
        "turn": ticket,
        "conversation": turn.conversation,
        "deadline": stamp(turn.deadline),
        "prompt": turn.prompt,
        "schema": turn.schema,
    }


def describe_outcome(outcome: Outcome) -> ToolResult:
    always = ("status", "norm", "end", "why", "opener", "roles", "params", "history", "effects", "reports")
    if_any = (name for name in ("provisional", "continues", "left") if getattr(outcome, name))
    return {name: getattr(outcome, name) for name in (*always, *if_any)}


def _describe_end(outcome: Outcome) -> ToolResult:
    why = "the rest is left out, since it may repeat one of your person's private facts"
    return {name: getattr(outcome, name) for name in ("status", "norm", "end", "opener")} | {"why": why}
