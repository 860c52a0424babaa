"""The state of one conversation, as a pure function of its log.

A conversation has no referee. Every member feeds the same entries, in the same order, to a `Fold` of its own,
and so all come to the same state: who has the floor, what has been said, and how it ended. The log can say
four things, and each has a method: `act`, `commit`, `timeout` and `withdraw`. An entry that is illegal raises
`Illegal` and changes nothing. Nothing here reads a clock: time moves only when the log says `timeout`.

A norm is a graph of *steps*, and each arrival at a step is a *visit*. A visit is made of *turns*. In a turn
some members have the *floor*, and it ends when the last of them has spoken or withdrawn, or at a timeout.
The step's mode says how many turns a visit has:

    together    one, for all the speakers
    turns       one for each speaker, in order of id
    sealed      two: all commit to a hash of their act, and then those who committed reveal it

A step that *waits* has one turn, in which nobody has the floor, and which only a timeout ends.

The acts of a visit are collected on the side, where no rule can read them. When its last turn ends, they
become the step's `Table` in a new `Scope`, in place of those of the previous visit. The first edge whose
condition holds then leads to the next step, or to an end, where `effects` says what each member should do.
A scope is replaced and never changed, so it can remember what it has worked out, and a `snapshot` is cheap.

Members see different private fields, and must still agree. So whether an entry counts, who speaks next and
which edge is taken all depend on public data alone, and the loader refuses a norm in which they would not.
A rule that needs private data is a *duty*: the speaker's own fold checks it beforehand, in `check`, and an
auditor can judge it afterwards (`_duties`), but an act that breaks it still counts.

Nor may one member's fold give up where another's goes on. So an opening is refused if the norm could take
too much work with its members and parameters (`_workload`), and after that no expression can fail.
"""

from collections import deque
from collections.abc import Collection, Iterable, Mapping
from copy import copy
from dataclasses import replace
from itertools import takewhile
from typing import Any, Literal, Self

import msgspec

from social_harness._errors import suggest
from social_harness._moves import Menu
from social_harness.norms._dues import Due, due_of
from social_harness.norms._errors import Illegal, brief
from social_harness.norms._graph import Position
from social_harness.norms._language._jsonschema import breadth
from social_harness.norms._language._parts import ActSpec, Step
from social_harness.norms._language._scope import SILENT, Row, Scope, Table
from social_harness.norms._language._types import write_all
from social_harness.norms._language._universe import Universe
from social_harness.norms._next_round import next_round
from social_harness.norms._norm import Norm
from social_harness.norms._params import Roles, check_opener, opening_values
from social_harness.norms._rules import enforce, option_for, read_fields, read_private_fields
from social_harness.norms._workload import workload

FOLD_VERSION = 2
"""The latest that we can follow. An opening states the lowest that it needs, so older members can join."""

LOOKAHEAD_OPERATIONS_MAX = 30_000  # since whoever asks `acts_ahead_of` does so on the event loop

Fields = dict[str, Any]


class TurnRecord(msgspec.Struct, frozen=True, gc=False):  # every member keeps one for every other's turn
    """What one member did with one turn. `fields` has what this replica could read."""

    visit: int
    step: str
    member: str
    act: str
    fields: Fields


class Fold:
    """A conversation as one reader has followed it. Raises `Illegal` if the norm forbids this opening."""

    def __init__(self, norm: Norm, roles: Roles, params: Mapping[str, Any], opener: str) -> None:
        if norm.graph.endless:
            raise Illegal(f"the norm might never end: {norm.graph.endless}")
        universe, values = opening_values(norm, roles, params, opener)
        check_opener(norm, universe, opener)
        work = workload(norm)
        self._universe = universe.after_opening(work.growing_sorts)
        self._universe.afford(work.visit_cost, work.visits_max)
        self._scope = Scope({**values, **{name: Table() for name in norm.steps}})

        self.norm = norm
        self.opener = opener
        self.members = tuple(sorted(universe.role_of))
        self.roles = {name: sorted(roles[name]) for name in norm.roles}
        self.params: Fields = write_all(norm.params, values)
        self._check_params()
        self.operations = self._universe.operations(work.visit_cost)
        """A bound on the work of one visit to a step, in elementary operations."""
        schemas = (values[name] for name, type in norm.params.items() if type.kind == "schema")
        self.schema_breadth = max([norm.compiled.schema_breadth, *map(breadth, schemas)])
        """The work of checking an act against a schema is not among the operations. It grows with this."""
        self.seconds_max = norm.graph.longest(self._visit_seconds_max)
        """How long the conversation can last, if each timeout comes on its deadline."""

        self.step: Step | None = None
        """The step that is open, or None once the conversation has ended."""
        self.within: float = 0
        """The seconds allowed for this turn."""
        self.end: str | None = None
        self.why = ""
        """How it came to that end, in a sentence."""
        self.phase: Literal["speak", "commit", "reveal"] = "speak"
        self.visit = 0
        self.turn = 0
        self.history: list[TurnRecord] = []
        self._keeps_history = True
        self._silent_in = 0  # the latest visit in which somebody was silent
        self.commitments: dict[str, str] = {}
        """The hashes that members have committed to in this visit to a sealed step."""
        self._floor: dict[str, None] = {}  # an ordered set
        self._waiting = False  # for the timeout that ends a step with no speakers
        self._queue: deque[str] = deque()  # those yet to have the floor, in `turns` mode
        self._called: list[str] = []  # those who were given a turn, and are not yet in the history
        self._sole_speaker: str | None = None  # in a step for one member
        self._rows: dict[str, Row] = {}  # this visit's acts so far
        self._withdrawn: set[str] = set()
        self._foreseen: list[str] = []  # see `_next_round`
        self._foreseen_in = 0  # the turn in which we last looked
        self._position = Position(norm.graph.start)
        self._owners: list[frozenset[str]] = []  # of each effect at the end
        self._enter(norm.steps[norm.graph.start])
        self._advance()

    def _check_params(self) -> None:
        """Raises `Illegal` unless the parameters are in their domains and meet the norm's `require`."""
        norm = self.norm
        scope = self._scope
        for name, domain in norm.compiled.params.items():
            legal = domain.run(scope, {})
            if not legal.holds(scope, scope.values[name]):
                raise Illegal(f"parameter `{name}`: {legal.complaint(scope, scope.values[name])}")
        for condition in norm.compiled.require:
            if not condition.run(scope, {}):
                raise Illegal(f"the norm opens only if `{condition.source}`")
        for step in norm.graph.steps.values():
            if self._within(step) <= 0:
                raise Illegal(f"parameter `{step.within}`: a deadline must be at least one second")

    def _within(self, step: Step) -> float:
        """The seconds that a step allows for each turn."""
        return self.params[step.within] if isinstance(step.within, str) else step.within or 0

    def _visit_seconds_max(self, step: Step) -> float:
        speakers = 1 if step.single else sum(len(self.roles[role]) for role in step.roles)
        return self._within(step) * {"together": 1, "sealed": 2, "turns": speakers}[step.mode]

    @property
    def deadlines(self) -> list[float]:
        """The seconds that each step allows."""
        return [self._within(step) for step in self.norm.graph.steps.values()]

    @property
    def speakers(self) -> Collection[str]:
        """Who has the floor now."""
        return self._floor.keys()

    @property
    def scope(self) -> Scope:
        """What the norm's rules read during this visit."""
        return self._scope

    @property
    def universe(self) -> Universe:
        """What reads JSON as this conversation's values."""
        return self._universe

    def role_of(self, member: str) -> str:
        return self._universe.role_of[member]

    def acts_ahead_of(self, member: str) -> int:
        """How many acts must still come before this member can have the floor again, or there is an end."""
        line = self._queue if member in self._queue else [*self._queue, *self._next_round()]
        return len(self._floor) + sum(each not in self._withdrawn for each in takewhile(member.__ne__, line))

    def _next_round(self) -> list[str]:
        """In `turns` mode, the speakers of the next visit to this step. Empty until they are certain."""
        if not (step := self.step) or step.mode != "turns" or self.operations > LOOKAHEAD_OPERATIONS_MAX:
            return []
        if not self._foreseen and self._foreseen_in != self.turn:
            awaited, self._foreseen_in = {*self._floor, *self._queue}, self.turn
            self._foreseen = next_round(self.norm, self._position, self._scope, step, self._rows, awaited)
        return self._foreseen

    def is_bystander(self, member: str) -> bool:
        """Whether others' acts in this step tell this member only that they were made, and that to no effect.

        So it is for those who answer a gather: they can read no other answer, and there is only one way on,
        to an end at which nobody does anything. After the first visit, an old act could pass for a new one.
        """
        step = self.step
        if not (step and step.reader and step.mode == "together" and len(step.acts) == len(step.next) == 1):
            return False
        idle = step.next[0].go in self.norm.ends and not self.norm.ends[step.next[0].go]
        return idle and self.visit == 1 and member not in (self.opener, step.reader.run(self._scope, {}))

    def snapshot(self) -> Self:
        """The fold as it stands, for asking about this turn later. Feed entries to the original only."""
        frozen = copy(self)  # cheap, since a scope is replaced and never changed
        frozen._floor = dict(self._floor)
        return frozen

    def forget_history(self) -> None:
        """Keep no `history` from now on, since it grows with the log. No rule reads it."""
        self._keeps_history = False
        self.history.clear()

    # What the log can hold.

    def act(self, member: str, name: str, fields: Mapping[str, Any]) -> None:
        """Accept an act, or a reveal, by public rules alone. `fields` is what this replica can see."""
        act = _act_of(step := self._speaking(member), name)
        if self.phase == "commit":
            raise Illegal("this step is sealed: everyone commits before anyone reveals")
        if step.private:
            row = read_private_fields(self._universe, self._scope, member, act, fields) if fields else {}
        else:
            row = read_fields(self._universe, act, fields)
            enforce(self._scope, member, act, row, public_only=True)
        row["act"] = name
        self._rows[member] = row
        self._leave_floor(member)

    def commit(self, member: str, digest: str) -> None:
        """Accept a commitment in a sealed step. The caller checks the reveal against `commitments`."""
        self._speaking(member)
        if self.phase != "commit" or not isinstance(digest, str):
            raise Illegal("this is not the time for a commitment")
        self.commitments[member] = digest
        self._leave_floor(member)

    def timeout(self) -> None:
        """The deadline has passed: whoever still has the floor is silent."""
        self._open_step()
        self._floor = {}
        self._waiting = False
        self._advance()

    def withdraw(self, member: str) -> None:
        """From now on this member is silent, and is never waited for. What it has said stands."""
        self._open_step()
        if not isinstance(member, str) or member not in self._universe.role_of or member in self._withdrawn:
            raise Illegal(f"{brief(member)} is not taking part")
        self._withdrawn.add(member)
        if member in self._floor:
            self._leave_floor(member)

    # What a speaker asks before it speaks.

    def check(
        self, member: str, name: str, fields: Mapping[str, Any], without: Iterable[tuple[str, str]] = ()
    ) -> Fields:
        """A move's fields in canonical form, if it keeps the public rules and the speaker's duties.

        `without` names private replies, by step and author, that the speaker could not open. Their fields
        read as missing.
        """
        act = _act_of(self._speaking(member), name)
        row = read_fields(self._universe, act, fields)
        unread = {(step, author) for step, author in without}
        if unread:
            unread &= self.private_inputs(member, name)
        scope = self._scope_without(unread) if unread else self._scope
        enforce(scope, member, act, row, public_only=False)
        return write_all(act.fields, row)

    def _scope_without(self, replies: Collection[tuple[str, str]]) -> Scope:
        """The scope as if these replies, by step and author, had had no fields."""
        values = dict(self._scope.values)
        for step in {step for step, _ in replies}:
            rows = {
                author: {"act": row["act"]} if (step, author) in replies else row
                for author, row in values[step].rows.items()
            }
            values[step] = replace(values[step], rows=rows)
        return Scope(values)

    def private_inputs(self, member: str, name: str) -> set[tuple[str, str]]:
        """The private replies that this act's duties read, each as its step and author."""
        inputs = set()
        rules = _act_of(self._open_step(), name).rules
        for read in {each for rule in rules for each in rule.expr.private_reads}:
            rows = self._scope.values[read.step].rows
            authors = rows.keys()
            if read.row is not None:
                authors &= {member if read.row == "me" else self._scope.values[read.row]}
            acts = self.norm.steps[read.step].acts
            inputs |= {(read.step, author) for author in authors if acts[rows[author]["act"]].fields}
        return inputs

    def split(self, member: str, name: str, fields: Mapping[str, Any]) -> dict[str, Fields] | None:
        """Each reader's share of a private act, the author's included. None if the step is public."""
        act = _act_of(step := self._open_step(), name)
        if not step.private:
            return None
        shares: dict[str, Fields] = {}
        if step.reader:
            if reader := step.reader.run(self._scope, {}):  # a computed member may be nobody
                shares[reader] = dict(fields)
        else:
            for field, type_ in act.fields.items():
                if type_.kind == "map" and type_.key.kind == "member":
                    for reader, entry in fields.get(field, {}).items():
                        shares.setdefault(reader, {})[field] = {reader: entry}
        return shares | {member: dict(fields)}

    def menu(self, member: str) -> Menu:
        """Every move that this member may make in this step. A `require` over fields can still refuse one."""
        return Menu.of([option_for(self._scope, member, act) for act in self._open_step().acts.values()])

    # The outcome.

    @property
    def owners(self) -> frozenset[str]:
        """The members who have an effect at this end."""
        return frozenset().union(*self._owners)

    def effects(self, member: str) -> list[Due]:
        """What this member's harness should now do, in order. Private args need that member's replica."""
        effects = self.norm.ends[self.end] if self.end else ()
        return [
            due_of(member, effect, number, self._scope, self.opener)
            for number, effect in enumerate(effects)
            if member in self._owners[number]
        ]

    def values(self) -> Fields:
        """The norm's public definitions, as they stand."""
        public = self.norm.compiled.public
        return {name: expr.type.write(expr.run(self._scope, {})) for name, expr in public.items()}

    # Whose turn it is, and for which acts. Each of these raises `Illegal`.

    def _open_step(self) -> Step:
        if self.step is None:
            raise Illegal(f"the conversation has ended as `{self.end}`, and nobody may speak again")
        return self.step

    def _speaking(self, member: str) -> Step:
        if self.step and isinstance(member, str) and member in self._floor:
            return self.step
        raise Illegal(f"{brief(member)} does not have the floor in step `{self._open_step().name}`")

    # Moving on.

    def _leave_floor(self, member: str) -> None:
        del self._floor[member]
        if not self._floor:
            self._advance()

    def _advance(self) -> None:
        """Go on until someone has the floor, a wait has begun, or the conversation has ended."""
        while (step := self.step) and not self._floor and not self._waiting:
            if self._queue:
                self._record(step, self._called)
                self._called = [member := self._queue.popleft()]
                self._floor = {} if member in self._withdrawn else {member: None}
            elif self.phase == "commit":
                self.phase = "reveal"
                self._give_floor(sorted(self.commitments))
            else:
                self._close(step)
        self.turn += 1

    def _give_floor(self, members: Iterable[str]) -> None:
        """Those who have withdrawn are passed over, so that nobody waits for them."""
        self._floor = {member: None for member in members if member not in self._withdrawn}

    def _enter(self, step: Step) -> None:
        """Begin a visit. In `turns` mode nobody has the floor until `_advance` calls the first speaker."""
        by = step.by.run(self._scope, {})
        speakers = sorted({by} - {None} if step.single else by)
        self.step = step
        self.visit += 1
        self.phase = "commit" if step.mode == "sealed" else "speak"
        self.within = self._within(step)
        self._waiting = step.waits
        self.commitments = {}
        self._rows = {}
        self._foreseen = []
        self._sole_speaker = by if step.single else None
        self._queue = deque(speakers if step.mode == "turns" else ())
        self._called = [] if step.mode == "turns" else speakers
        self._give_floor(self._called)

    def _record(self, step: Step, members: Iterable[str]) -> None:
        """Add these members' turns to the history, as silence for any who made no act."""
        for member in members:
            if (row := self._rows.get(member, SILENT)) is SILENT:
                self._silent_in = self.visit
            if self._keeps_history:
                fields = write_all(step.acts[row["act"]].fields, row) if len(row) > 1 else {}
                self.history.append(TurnRecord(self.visit, step.name, member, row["act"], fields))

    def _close(self, step: Step) -> None:
        """End a visit: let the rules see its acts, and follow an edge to the next step or to an end."""
        self._record(step, self._called)
        table = Table(self._rows, self._sole_speaker, self.visit)
        scope = Scope({**self._scope.values, step.name: table})
        self._scope = scope
        edge = self.norm.graph.follow(self._position, scope)
        if edge.go in self.norm.steps:
            self._enter(self.norm.steps[edge.go])
            return
        self.step, self.within = None, 0
        self.end = edge.go
        self.phase = "speak"
        self._owners = [effect.who.run(scope, {}) for effect in self.norm.ends[edge.go]]
        acts = ", ".join(sorted({row["act"] for row in self._rows.values()}))
        how = f"the answer was {acts}" if acts else "everyone waited" if step.waits else "nobody answered"
        if acts and self._silent_in == self.visit:
            how += ", and not everyone answered"
        self.why = edge.about or f"It ended as {edge.go} after the step {step.name}, in which {how}."


def _act_of(step: Step, name: str) -> ActSpec:
    if isinstance(name, str) and name in step.acts:
        return step.acts[name]
    hint = suggest(name if isinstance(name, str) else "", step.acts)
    raise Illegal(f"step `{step.name}` has no act {brief(name)}; {hint}")
