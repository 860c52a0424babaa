"""The two kinds of member in a rehearsal: one behind a real harness, and one that has none."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import anyio
from anyio.abc import TaskGroup, TaskStatus

from social_harness._conversation import Act, Commit, Endorse, Replica, Writer
from social_harness._errors import Error
from social_harness._moves import Move
from social_harness.firewall import Effect, Policy, Request
from social_harness.identity import Contacts, Identity, Principal, Signed
from social_harness.messaging import Relay
from social_harness.messaging._internal import Log
from social_harness.norms._internal import Fold
from social_harness.runtime import Harness, Outcome, Said, Turn
from social_harness.runtime._internal import as_json, to_wire
from social_harness.testing._script import Script


@dataclass(frozen=True)
class Stage:
    """What all the members of one rehearsal share."""

    relay: Relay
    contacts: Contacts
    effects: Collection[str]
    tasks: TaskGroup

    def principal(self, name: object) -> str:
        """The id of whoever has this name. Anything else passes through, for the fold to refuse."""
        contact = self.contacts.get(str(name))
        return contact.principal if contact else str(name)

    def reword(self, reason: str) -> str:
        """A message with names in place of ids."""
        for contact in self.contacts:
            reason = reason.replace(contact.principal, contact.name)
        return reason


@dataclass(frozen=True)
class _IdleHandler:
    """Takes the place of every handler, and changes nothing. Like a wallet, it waits for endorsements."""

    handles: Collection[str]
    reversible = False

    async def apply(self, effect: Effect) -> None:
        pass


class Player:
    """A real harness, whose agent follows a script. `approver` is its principal, if that says yes."""

    def __init__(
        self, stage: Stage, identity: Identity, script: Script, policy: Policy, approver: Principal | None
    ) -> None:
        self.harness = Harness(
            identity,
            self._play,
            relay=stage.relay,
            contacts=stage.contacts,
            policy=policy,
            effects=[_IdleHandler(stage.effects)],
            approver=self._answer,
            on_outcome=self._finish,
        )
        self._name = identity.card.name
        self._tasks = stage.tasks
        self._script = script
        self._approver = approver
        self._turns = 0  # of ours that the script has been brought past
        self._judging: int | None = None  # the move that is on its way through the gates
        self._outcome: Outcome | None = None
        self._done = anyio.Event()

    async def outcome(self) -> Outcome:
        await self._done.wait()
        assert self._outcome
        return self._outcome

    async def _play(self, turn: Turn) -> Move | None:
        self._turns = self._catch_up(turn.history) + 1
        if (number := self._script.take(turn.step)) is None:
            return None
        if move := self._script.attempts[number].move:
            self._judging = number
            left_out = [] if move.act in turn.acts else self._why_left_out(move)
            self._tasks.start_soon(self._hear_verdict, turn, number, left_out)
        return move

    async def _hear_verdict(self, turn: Turn, number: int, left_out: list[str]) -> None:
        if refusal := await turn.settled():
            self._script.note(number, decision="refused", why="; ".join([refusal, *left_out]))
        if self._judging == number:
            self._judging = None

    async def _answer(self, request: Request) -> Signed | None:
        if self._judging is not None:
            self._script.note(self._judging, asked=request.summary)
        return request.grant(self._approver) if self._approver else None

    def _finish(self, outcome: Outcome) -> None:
        self._catch_up(outcome.history)
        self._outcome = outcome
        self._done.set()

    def _catch_up(self, history: Sequence[Said]) -> int:
        """Bring the script past the turns that we were not asked about, and say how many we have had.

        A harness does not call an agent that has no choice. The script's move for such a turn would
        otherwise be made in a later one, or hold up those after it.
        """
        ours = [said for said in history if said.member == self._name]
        for said in ours[self._turns :]:
            if (number := self._script.take(said.step)) is None:
                continue
            move = self._script.attempts[number].move
            if said.act == (move.act if move else "silent"):
                self._script.note(number, decision="forced")
            else:
                why = [f"the harness did not ask, and its act was `{said.act}`", *self._why_left_out(move)]
                self._script.note(number, decision="refused", why="; ".join(why))
        return len(ours)

    def _why_left_out(self, move: Move | None) -> list[str]:
        """The firewall's latest reason, if it has one, for taking this move's act off a menu."""
        narrowed = (each.reason for each in self.harness.firewall.verdicts() if each.decision == "narrowed")
        return [reason for reason in narrowed if move and reason.startswith(f"{move.act} ")][-1:]


class HostilePlayer:
    """A member that signs its moves unchecked, endorses the end, and then carries out nothing.

    It reads the log as every member does, and so learns whether each of its moves counted.
    """

    def __init__(self, stage: Stage, identity: Identity, script: Script) -> None:
        self._stage = stage
        self._identity = identity
        self._me = identity.card.principal
        self._script = script
        self._number = 0  # of the move that we sent last
        self._reveal: bytes | None = None  # what we have committed to in a sealed step

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        async with self._stage.relay.connect(self._identity, 0, {}) as connection:
            task_status.started()
            opening, *records = (await connection.receive()).records
            replica = Replica(Log(opening), self._identity)
            writer = Writer(replica, self._identity, os.urandom)
            answered = None  # the latest turn in which we spoke, or chose not to
            while True:
                for judged in map(replica.apply, records):
                    if judged.member == self._me and judged.ignored:
                        why = self._stage.reword(judged.ignored)
                        self._script.note(self._number, decision="refused", why=why)
                if replica.fold.end:
                    await connection.append(writer.say(Endorse()))
                    return
                if self._me in replica.fold.speakers and answered != replica.fold.turn:
                    answered = replica.fold.turn
                    try:
                        if body := self._answer(replica.fold, writer):
                            await connection.append(writer.say(body))
                    except Error as error:  # the move cannot be written down, or no relay would take it
                        self._script.note(self._number, decision="refused", why=str(error))
                records = list((await connection.receive()).records)

    def _answer(self, fold: Fold, writer: Writer) -> Act | Commit | bytes | None:
        assert fold.step
        if fold.phase == "reveal":
            return self._reveal
        if (number := self._script.take(fold.step.name)) is None:
            return None
        if (move := self._script.attempts[number].move) is None:
            return None
        self._number = number
        fields = to_wire(fold.step.acts[move.act].fields, move.fields, self._stage.principal)
        act = writer.draft(move.act, as_json(fields, move.act))
        if fold.phase != "commit":
            return act
        commit, self._reveal = writer.commit(act)
        return commit
