"""Turns a model into a log, puts that through the real fold, and tells what happened as a short story."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import z3
from msgspec.structs import astuple

from social_harness.norms._dues import due_of
from social_harness.norms._errors import Illegal
from social_harness.norms._fold import Fold
from social_harness.norms._language._parts import Step
from social_harness.norms._language._scope import Scope
from social_harness.norms._language._types import ATOMS, BOOL, INT, MEMBER, OPAQUE, Listing, Type, write_all
from social_harness.norms._params import opening_values
from social_harness.norms._verifier._example import example
from social_harness.norms._verifier._logic import symbolic
from social_harness.norms._verifier._runs import Runs, SymbolicState, TrailLink
from social_harness.norms._verifier._small import SmallScope
from social_harness.norms._verifier._symbolic import SymbolicMap, as_set

_Moves = Mapping[str, tuple[str, dict[str, Any]]]

_EMPTY_FILE = {"hash": hashlib.sha256().hexdigest(), "size": 0, "type": "text/plain"}


class ModelRun(Fold):
    """The run that a model describes, as far as `state`. Raises `Illegal` if the fold disagrees with it."""

    def __init__(self, runs: Runs[SmallScope], state: SymbolicState, model: Any, with_world: bool) -> None:
        norm = runs.norm
        start = runs.start
        self._small = start
        self._model = model
        self._digests: dict[str, str] = {}
        self.breaches: set[tuple[int, str]] = set()  # visits in which a member ignored a duty
        roles = {
            role: [
                member for member in members if self._value(start.has(start.values["everyone"], member), BOOL)
            ]
            for role, members in start.members.items()
        }
        params = {name: self._value(start.values[name], type_) for name, type_ in norm.params.items()}
        opener = self._value(start.values["(opener)"], MEMBER)
        _, so_far = opening_values(norm, roles, write_all(norm.params, params), opener)
        self._fill(params, norm.compiled.params, Scope(so_far), {})
        super().__init__(norm, roles, write_all(norm.params, params), opener)
        facts = norm.compiled.world if with_world else {}
        self._world = {name: self._value(start.values[name], made.type.item) for name, made in facts.items()}
        self._honest = {m for m in self.members if with_world and self._value(runs.honest(m), BOOL)}
        self.with_world = with_world
        self._digests = {start.values[name].digest: self._scope.values[name].digest for name in norm.steps}
        visits = [link for link, when in state.trail.items() if link.step and self._value(when, BOOL)]
        for visit, link in enumerate(visits, 1):
            self._play(visit, link)
        if state.name != (self.step.name if self.step else self.end) or self.visit > len(visits) + 1:
            raise Illegal(f"the fold did not arrive at `{state.name}`")

    @property
    def claim_scope(self) -> Scope:
        """What a claim sees."""
        turns = Counter(said.member for said in self.history)
        known = {"(honest)": self._honest.__contains__, "(turns)": turns.__getitem__, "end": self.end}
        return Scope({**self._scope.values, **self._world, **known})

    def _value(self, value: Any, type: Type) -> Any:
        """What the model makes of a symbolic value, as the fold would hold it."""
        small = self._small
        if type.kind == "set":
            return frozenset(
                self._value(x, type.item) for x, has in small.each(value) if self._value(has, BOOL)
            )
        if type.kind == "map":
            keys = small.each(value.keys) if isinstance(value, SymbolicMap) else ()
            return {
                self._value(key, type.key): self._value(value.at(key), type.item)
                for key, has in keys
                if self._value(has, BOOL)
            }
        if type.kind == "record":
            return {name: self._value(value[name], part) for name, part in type.fields.items()}
        if type.kind == "list":
            size = self._value(value.size, INT)
            return Listing(size, tuple(self._value(each, type.item) for each in value.items[:size]))
        if type.kind in OPAQUE:
            return {"text": "", "schema": {}, "attachment": _EMPTY_FILE}.get(type.kind)
        if symbolic(value):
            found = self._model.eval(value, model_completion=True)
            value = z3.is_true(found) if type.kind == "bool" else found.as_long()
            value = small.logic.spellings[value] if type.kind in ATOMS else value
        return self._digests.get(value, value) if type.kind == "digest" else value

    def _fill(
        self, row: dict[str, Any], domains: Mapping[str, Any], scope: Scope, env: Mapping[str, Any]
    ) -> None:
        """The solver knows nothing of JSON, so such a field gets a value that fits its schema."""
        for name, made in domains.items():
            if "json" in made.type.kinds:
                row[name] = _with_json(row[name], made.run(scope, env))

    def _play(self, visit: int, link: TrailLink) -> None:
        """Put one visit's acts, as the model has them, through the fold."""
        step = link.step
        replies = link.replies
        assert step and replies
        speakers = sorted(self._value(as_set(link.speakers), Type("set", parts=(MEMBER,))))
        open_ = speakers or step.waits  # or else the fold has passed through the step by itself
        if open_ and (self.step is not step or self.visit != visit):
            raise Illegal(f"the fold did not arrive at `{step.name}`")
        moves = {}
        for member in speakers:
            name = self._value(replies.cell(member, "act", step.columns["act"]), step.columns["act"])
            if act := step.acts.get(name):
                row = {
                    f: self._value(replies.cell(member, f, type_), type_) for f, type_ in act.fields.items()
                }
                domains = {rule.field: rule.expr for rule in act.rules if rule.field}
                self._fill(row, domains, self._scope, {"me": member})
                moves[member] = name, row
        while open_ and self.step and self.visit == visit:
            self._turn(step, moves)
        self._digests[replies.digest] = self._scope.values[step.name].digest

    def _turn(self, step: Step, moves: _Moves) -> None:
        """Play one turn. Whoever has no move is timed out, and an honest member must keep its duties."""
        turn = self.turn
        for member in [member for member in self.speakers if member in moves]:
            name, row = moves[member]
            if self.phase == "commit":
                self.commit(member, "")
                continue
            fields = write_all(step.acts[name].fields, row)
            try:
                self.check(member, name, fields)
            except Illegal:
                if member in self._honest:
                    raise
                self.breaches.add((self.visit, member))
            kept = (made.run(self.claim_scope, {**row, "me": member}) for made in step.acts[name].should)
            if member in self._honest and not all(kept):
                raise Illegal(f"{member} is not honest")
            self.act(member, name, fields)
        if self.turn == turn:
            self.timeout()

    def story(self) -> list[str]:
        """The run in a few lines, for a report."""
        return list(self._lines())

    def _lines(self) -> Iterator[str]:
        norm = self.norm
        yield "members: " + ", ".join(member for members in self.roles.values() for member in members)
        if not norm.opener and any("(opener)" in step.by.names for step in norm.steps.values()):
            yield f"opened by {self.opener}"
        deadlines = {step.within for step in norm.steps.values()}
        types = {name: type_ for name, type_ in norm.params.items() if name not in deadlines}
        if params := self._listing(self.params, types):
            yield f"with {params}"
        facts = {name: made.type.item for name, made in norm.compiled.world.items()}
        if world := self._listing(write_all(facts, self._world), facts):
            yield f"where in truth {world}"
        if self.with_world:
            yield "hostile: " + (", ".join(m for m in self.members if m not in self._honest) or "nobody")
        visits: dict[tuple[int, str], list[str]] = {}
        for visit, step, member, act, fields in map(astuple, self.history):
            listing = self._listing(fields, norm.steps[step].columns)
            told = "is silent" if act == "silent" else f"{act}({listing})" if listing else act
            if (visit, member) in self.breaches:
                told += ", against a duty that binds only the honest"
            visits.setdefault((visit, step), []).append(f"{member} {told}")
        for number, ((_, step), turns) in enumerate(visits.items(), 1):
            yield f"{number}. {step}: {'; '.join(turns)}"
        if self.end:
            yield f"-> {self.end}"
            for number, (effect, owners) in enumerate(zip(norm.ends[self.end], self._owners, strict=True)):
                types = {name: made.type for name, made in effect.args.items()}
                for member in sorted(owners):
                    args = self._listing(due_of(member, effect, number, self._scope, self.opener).args, types)
                    yield f"   {member} does {effect.do}({args})"

    def _listing(self, values: Mapping[str, Any], types: Mapping[str, Type]) -> str:
        """`name=value` for each value that rules can read."""
        shown = [name for name in values if name in types and types[name].kind not in OPAQUE]
        return ", ".join(f"{name}={self._spell(values[name], types[name])}" for name in shown)

    def _spell(self, value: Any, type: Type) -> str:
        match type.kind:
            case "set" | "list":
                return f"[{', '.join(self._spell(each, type.item) for each in value)}]"
            case "map":
                entries = (
                    f"{self._spell(k, type.key)}: {self._spell(v, type.item)}" for k, v in value.items()
                )
                return "{" + ", ".join(entries) + "}"
            case "record":
                return f"{type}({self._listing(value, type.fields)})"
        return type.kind if type.kind in OPAQUE else self._small.labels.get(value, str(value))


def _with_json(value: Any, domain: Any) -> Any:
    """A value in which each JSON part is an example of its schema."""
    match domain.type.kind:
        case "map":
            return {key: _with_json(each, domain.inner(key)) for key, each in value.items()}
        case "record":
            return {name: _with_json(value[name], part) for name, part in domain.fields.items()}
        case "list":
            return Listing(value.size, tuple(_with_json(each, domain.item) for each in value.items))
    return example(domain.shape) if domain.type.kind == "json" else value
