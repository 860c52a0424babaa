"""The state of one conversation, as a pure function of its log.

Every member feeds the same entries, in the same order, to its own `Fold`. An entry that is illegal raises
and changes nothing. Whether it is illegal depends on public data alone, so replicas agree even though each
sees different private fields. Nothing here reads a clock: time moves only when the log says `timeout`.
"""

from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Self

from social_harness._errors import suggest
from social_harness._moves import Field, Menu, Option
from social_harness.norms._errors import Illegal, brief
from social_harness.norms._graph import Position
from social_harness.norms._language._domains import salvage
from social_harness.norms._language._expr import Cost
from social_harness.norms._language._functions import OPEN
from social_harness.norms._language._parts import Act, Effect, Rule, Step
from social_harness.norms._language._scope import SILENT, Row, Scope, Table
from social_harness.norms._language._types import plain
from social_harness.norms._norm import Norm
from social_harness.norms._params import Roles, check_opener, opening_values

FOLD_VERSION = 1
"""Goes up whenever some log would fold differently."""

NEW_ITEMS_MAX = 64  # in a set, beyond one for each member, that the opening did not list

Fields = dict[str, Any]


class Said(NamedTuple):
    """One member's turn. `fields` has what this replica could read."""

    visit: int
    step: str
    member: str
    act: str
    fields: Fields


class Due(NamedTuple):
    """An effect that one member's harness should carry out, if its own policy agrees."""

    do: str
    args: Fields
    counterparties: list[str]
    consent: str | None
    visit: int | None
    """The visit in which the member consented: 0 for the opening, and None if it did not."""


class Fold:
    """One replica of a conversation. Raises `Illegal` if the norm does not allow this opening."""

    def __init__(self, norm: Norm, roles: Roles, params: Mapping[str, Any], opener: str) -> None:
        if norm.graph.endless:
            raise Illegal(f"the norm might never end: {norm.graph.endless}")
        self._universe, values = opening_values(norm, roles, params, opener)
        check_opener(norm, self._universe, opener)
        self.norm, self.opener = norm, opener
        self.members = tuple(sorted(self._universe.role_of))
        self.roles = {name: sorted(roles[name]) for name in norm.roles}
        self.params: Fields = {name: plain(values[name]) for name in norm.params}
        self._scope = Scope({**values, **{name: Table() for name in norm.steps}})
        self._admit()
        self.operations = self._universe.operations(_profile(norm)[1])
        """A bound on the work of one visit to a step, in elementary operations."""
        self.seconds_max = norm.graph.longest(self._seconds)

        self.step: Step | None = None
        self.end: str | None = None
        self.why = ""
        self.phase: Literal["speak", "commit", "reveal"] = "speak"
        self.visit = self.turn = 0
        self.history: list[Said] = []
        self.commitments: dict[str, str] = {}
        self._floor: dict[str, None] = {}  # an ordered set
        self._queue: deque[str] = deque()  # those yet to have the floor, in `turns` mode
        self._chosen: list[str] = []
        self._rows: dict[str, Row] = {}
        self._withdrawn: set[str] = set()
        self._position = Position(norm.graph.start)
        self._owners: list[frozenset[str]] = []
        self._enter(norm.steps[norm.graph.start])
        self._advance()

    def _admit(self) -> None:
        norm, universe, scope = self.norm, self._universe, self._scope
        loose, cost, visits = _profile(norm)
        universe.widths = {
            sort: len(universe.known.get(sort, ())) + len(self.members) + NEW_ITEMS_MAX for sort in loose
        }
        universe.afford(cost, visits)
        for name, domain in norm.compiled.params.items():
            if not (legal := domain.run(scope, {})).holds(scope, scope.values[name]):
                raise Illegal(f"parameter `{name}`: {legal.complaint(scope, scope.values[name])}")
        for condition in norm.compiled.require:
            if not condition.run(scope, {}):
                raise Illegal(f"the norm opens only if `{condition.source}`")
        for step in norm.graph.steps.values():
            if self._within(step) <= 0:
                raise Illegal(f"parameter `{step.within}`: a deadline must be at least one second")

    def _within(self, step: Step) -> float:
        return self.params[step.within] if isinstance(step.within, str) else step.within or 0

    def _seconds(self, step: Step) -> float:
        speakers = 1 if step.single else sum(len(self.roles[role]) for role in step.roles)
        return self._within(step) * {"together": 1, "sealed": 2, "turns": speakers}[step.mode]

    @property
    def within(self) -> float:
        """The seconds allowed for this turn."""
        return self._within(self.step) if self.step else 0

    @property
    def deadlines(self) -> list[float]:
        """The seconds that each step allows."""
        return [self._within(step) for step in self.norm.graph.steps.values()]

    @property
    def speakers(self) -> Collection[str]:
        """Who has the floor now."""
        return self._floor.keys()

    def role_of(self, member: str) -> str:
        return self._universe.role_of[member]

    def snapshot(self) -> Self:
        """The fold as it stands, for asking about this turn later. Feed entries to the original only."""
        frozen = copy(self)  # cheap, since a scope is replaced and never changed
        frozen._floor = dict(self._floor)
        return frozen

    # What the log can hold.

    def act(self, member: str, name: str, fields: Mapping[str, Any]) -> None:
        """Accept an act, or a reveal, by public rules alone. `fields` is what this replica can see."""
        step, act = self._allowed(member, name)
        if self.phase == "commit":
            raise Illegal("this step is sealed: everyone commits before anyone reveals")
        if step.private:
            row = self._overheard(member, act, fields)
        else:
            row = self._read(act, fields)
            self._enforce(self._scope, member, act, row, public_only=True)
        row["act"] = name
        self._rows[member] = row
        self._done(member)

    def commit(self, member: str, digest: str) -> None:
        """Accept a commitment in a sealed step. The caller checks the reveal against `commitments`."""
        self._speaking(member)
        if self.phase != "commit" or not isinstance(digest, str):
            raise Illegal("this is not the time for a commitment")
        self.commitments[member] = digest
        self._done(member)

    def timeout(self) -> None:
        """The deadline has passed: whoever still has the floor is silent."""
        self._open_step()
        self._floor = {}
        self._advance()

    def withdraw(self, member: str) -> None:
        """From now on this member is silent, and is never waited for. What it has said stands."""
        self._open_step()
        if not isinstance(member, str) or member not in self._universe.role_of or member in self._withdrawn:
            raise Illegal(f"{brief(member)} is not taking part")
        self._withdrawn.add(member)
        if member in self._floor:
            self._done(member)

    # What a speaker asks before it speaks.

    def check(
        self, member: str, name: str, fields: Mapping[str, Any], without: Iterable[tuple[str, str]] = ()
    ) -> Fields:
        """A move's fields in canonical form, if it keeps the public rules and the speaker's duties.

        The private replies in `without` read as defaults.
        """
        _, act = self._allowed(member, name)
        scope, row = self._scope, self._read(act, fields)
        if (
            unread := {(step, author) for step, author in without} & self.private_inputs(member, name)
            if without
            else None
        ):
            values = dict(scope.values)
            for step in {step for step, _ in unread}:
                rows = values[step].rows.items()
                blanked = {m: {"act": said["act"]} if (step, m) in unread else said for m, said in rows}
                values[step] = replace(values[step], rows=blanked)
            scope = Scope(values)
        self._enforce(scope, member, act, row, public_only=False)
        return {field: plain(value) for field, value in row.items()}

    def private_inputs(self, member: str, name: str) -> set[tuple[str, str]]:
        """The private replies that this act's duties read, each as its step and author."""
        inputs = set()
        for secret in {each for rule in self._act(name).rules for each in rule.expr.secrets}:
            rows = self._scope.values[secret.step].rows
            author = member if secret.row == "me" else secret.row and self._scope.values[secret.row]
            authors = rows if secret.row is None else rows.keys() & {author}
            acts = self.norm.steps[secret.step].acts
            inputs |= {(secret.step, each) for each in authors if acts[rows[each]["act"]].fields}
        return inputs

    def split(self, member: str, name: str, fields: Mapping[str, Any]) -> dict[str, Fields] | None:
        """Each reader's share of a private act, the author's included. None if the step is public."""
        step, act = self._open_step(), self._act(name)
        if not step.private:
            return None
        shares: dict[str, Fields] = {}
        if step.to != "each":
            shares[self.roles[step.to][0]] = dict(fields)
        else:
            for field, type_ in act.fields.items():
                if type_.kind == "map" and type_.key.kind == "member":
                    for reader, entry in fields.get(field, {}).items():
                        shares.setdefault(reader, {})[field] = {reader: entry}
        return shares | {member: dict(fields)}

    def menu(self, member: str) -> Menu:
        """Every move that this member may make in this step. A `require` over fields can still refuse one."""
        return Menu.of([self._option(member, act) for act in self._open_step().acts.values()])

    def _option(self, member: str, act: Act) -> Option | None:
        """None if the member cannot make this act, whatever it puts in the fields."""
        env = {"me": member}
        for rule in act.rules:
            if not rule.field and rule.expr.locals <= {"me"} and not rule.expr.run(self._scope, env):
                return None
        fields = {}
        for rule in act.rules:
            if rule.field:
                domain = rule.expr.run(self._scope, env).offered()
                if domain is None:
                    return None
                type_ = act.fields[rule.field]
                fields[rule.field] = Field(type_.innermost, domain, required=type_.kind != "text")
        return Option(act.name, fields, act.about, act.holds, act.consents, act.approval)

    # The outcome.

    @property
    def owners(self) -> frozenset[str]:
        """The members who have an effect at this end."""
        return frozenset().union(*self._owners)

    def effects(self, member: str) -> list[Due]:
        """What this member's harness should now do, in order. Private args need that member's replica."""
        effects = self.norm.ends[self.end] if self.end else ()
        return [
            self._due(member, each) for each, who in zip(effects, self._owners, strict=True) if member in who
        ]

    def values(self) -> Fields:
        """The norm's public definitions, as they stand."""
        return {name: plain(made.run(self._scope, {})) for name, made in self.norm.compiled.public.items()}

    def _due(self, member: str, effect: Effect) -> Due:
        args = {name: plain(made.run(self._scope, {"me": member})) for name, made in effect.args.items()}
        named: set[str] = set()
        for name, made in effect.args.items():
            made.type.map(args[name], member=named.add)
        given = [
            (visit, each) for each in effect.consent if (visit := self._consent(member, each)) is not None
        ]
        visit, consent = max(given) if given else (None, next(iter(effect.consent), None))
        return Due(effect.do, args, sorted(named - {member}), consent, visit)

    def _consent(self, member: str, consent: str) -> int | None:
        if consent == "open":
            return 0 if member == self.opener else None
        step, _, act = consent.partition(".")
        table: Table = self._scope.values[step]
        return table.visit if table.rows.get(member, SILENT)["act"] == act else None

    # Judging one move.

    def _open_step(self) -> Step:
        if self.step is None:
            raise Illegal(f"the conversation has ended as `{self.end}`, and nobody may speak again")
        return self.step

    def _speaking(self, member: str) -> Step:
        step = self._open_step()
        if not isinstance(member, str) or member not in self._floor:
            raise Illegal(f"{brief(member)} does not have the floor in step `{step.name}`")
        return step

    def _act(self, name: str) -> Act:
        step = self._open_step()
        if not isinstance(name, str) or name not in step.acts:
            hint = suggest(name if isinstance(name, str) else "", step.acts)
            raise Illegal(f"step `{step.name}` has no act {brief(name)}; {hint}")
        return step.acts[name]

    def _allowed(self, member: str, name: str) -> tuple[Step, Act]:
        return self._speaking(member), self._act(name)

    def _read(self, act: Act, fields: Any) -> Row:
        if not isinstance(fields, dict | Mapping):
            raise Illegal(f"the fields must be an object, not {brief(fields)}")
        for field in fields:
            if field not in act.fields:
                hint = suggest(field if isinstance(field, str) else "", act.fields)
                raise Illegal(f"`{act.name}` has no field {brief(field)}; {hint}")
        row = {}
        for field, type_ in act.fields.items():
            if field not in fields and type_.kind != "text":
                raise Illegal(f"`{act.name}` needs the field `{field}`")
            try:
                row[field] = self._universe.read(type_, fields.get(field, ""))
            except Illegal as error:
                raise Illegal(f"`{act.name}.{field}`: {error}") from None
        return row

    def _enforce(self, scope: Scope, member: str, act: Act, row: Row, public_only: bool) -> None:
        env = {"me": member}
        for rule in act.rules:
            if public_only and not rule.public:
                continue
            if rule.field is None:
                if not rule.expr.run(scope, row | env):
                    raise Illegal(f"`{act.name}` requires `{rule.expr.source}`, which does not hold")
            elif not (domain := rule.expr.run(scope, env)).holds(scope, row[rule.field]):
                raise Illegal(f"`{act.name}.{rule.field}`: {domain.complaint(scope, row[rule.field])}")

    def _overheard(self, member: str, act: Act, fields: Any) -> Row:
        """The private fields that are well formed and, as far as any reader can tell, in their domains."""
        row: Row = {}
        for rule in act.rules if fields and isinstance(fields, Mapping) else ():
            if rule.field and rule.field in fields:
                try:
                    found = {rule.field: self._universe.read(act.fields[rule.field], fields[rule.field])}
                except Illegal:
                    continue
                if not rule.expr.secrets:
                    found = salvage(
                        self._scope, rule.expr.run(self._scope, {"me": member}), found, rule.field
                    )
                row |= found
        return row

    # Moving on.

    def _done(self, member: str) -> None:
        del self._floor[member]
        if not self._floor:
            self._advance()

    def _advance(self) -> None:
        """Go on until someone has the floor, or the conversation has ended."""
        while (step := self.step) and not self._floor:
            if step.mode == "turns":
                self._record(step, self._chosen)
                self._chosen = [self._queue.popleft()] if self._queue else []
            if step.mode == "turns" and self._chosen:
                self._give(self._chosen)
            elif self.phase == "commit":
                self.phase = "reveal"
                self._give(sorted(self.commitments))
            else:
                self._close(step)
        self.turn += 1

    def _give(self, members: Iterable[str]) -> None:
        self._floor = dict.fromkeys(member for member in members if member not in self._withdrawn)

    def _enter(self, step: Step) -> None:
        by = step.by.run(self._scope, {})
        self.step, self._speaker = step, by if step.single else None
        self.visit += 1
        self.phase = "commit" if step.mode == "sealed" else "speak"
        self.commitments, self._rows = {}, {}
        chosen = sorted({by} - {None} if step.single else by)
        self._chosen, self._queue = ([], deque(chosen)) if step.mode == "turns" else (chosen, deque())
        self._give(self._chosen)

    def _record(self, step: Step, members: Iterable[str]) -> None:
        for member in members:
            row = self._rows.get(member, SILENT)
            fields = {field: plain(value) for field, value in row.items() if field != "act"}
            self.history.append(Said(self.visit, step.name, member, row["act"], fields))

    def _close(self, step: Step) -> None:
        self._record(step, self._chosen)
        self._scope = scope = Scope(
            {**self._scope.values, step.name: Table(self._rows, self._speaker, self.visit)}
        )
        edge = self.norm.graph.follow(self._position, scope)
        if edge.go in self.norm.steps:
            self._enter(self.norm.steps[edge.go])
            return
        self.step, self.end, self.phase = None, edge.go, "speak"
        self._owners = [effect.who.run(scope, {}) for effect in self.norm.ends[edge.go]]
        acts = ", ".join(sorted({row["act"] for row in self._rows.values()}))
        self.why = edge.about or f"It ended as {edge.go} after the step {step.name}, in which " + (
            f"the answer was {acts}." if acts else "nobody answered."
        )


@lru_cache(maxsize=128)
def _profile(norm: Norm) -> tuple[set[str], Cost, int]:
    """The sorts in which speakers can bring new values, a bound on one visit's cost, and the most visits."""
    compiled, loose = norm.compiled, {"digest"}
    once = [*compiled.params.values(), *compiled.require, *compiled.public.values()]
    cost = Counter(compiled.shared_cost)
    for step in norm.steps.values():
        once += [step.by, *(edge.test for edge in step.next if edge.test)]
        for rule in step.rules():
            loose.update(_loose_sorts(rule))
            cost.update(rule.expr.cost if step.single else _for_each_member(rule.expr.cost))
    for effect in (effect for effects in norm.ends.values() for effect in effects):
        once.append(effect.who)
        for arg in effect.args.values():
            cost.update(arg.cost if effect.who.size == ("",) else _for_each_member(arg.cost))
    for made in once:
        cost.update(made.cost)
    cost["member",] += 1
    return loose, cost, int(norm.graph.longest(lambda step: 1))


def _loose_sorts(rule: Rule) -> Iterator[str]:
    if rule.field and (rule.expr.secrets or OPEN in rule.expr.names):
        yield from (leaf.sort for leaf in rule.expr.type.leaves() if leaf.sort)


def _for_each_member(cost: Cost) -> Cost:
    return Counter({(*term, "member"): count for term, count in cost.items()})
