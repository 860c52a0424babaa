"""The scope's primitives over guesses, and a step's replies before anybody has given them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from social_harness.norms._foresight._guesses import (
    Atom,
    Entries,
    Guess,
    Impossible,
    Items,
    Maybe,
    Number,
    Token,
    anything,
    as_items,
    assume,
    confine,
    either,
    ends,
    entry,
    exclude,
    options,
    restrict,
    settled,
)
from social_harness.norms._language._parts import ActSpec, Step
from social_harness.norms._language._scope import ItemFunction, Row, Scope
from social_harness.norms._language._types import ATOMS, INT, Listing, Type, set_of

ITEMS_BOUND = 10**9  # no set is larger, since a conversation could not afford to build it


class TooMuchWork(Exception):
    """The evaluation has used up its steps."""


class Effort:
    """Counts the steps of an evaluation. No clock is read, so that a move always gets the same answer."""

    def __init__(self, steps: int) -> None:
        self._left = steps

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        if self._left < 0:
            raise TooMuchWork


class GuessingScope(Scope):
    """Evaluates over guesses and plain values. Where all that it reads is known, so is its answer."""

    def __init__(self, values: Mapping[str, Any], role_of: Mapping[str, str], effort: Effort) -> None:
        super().__init__(values)
        self.role_of = role_of
        self.effort = effort

    def given(self, values: Mapping[str, Any]) -> "GuessingScope":
        """A scope in which these names have other values, and which remembers nothing."""
        return GuessingScope({**self.values, **values}, self.role_of, self.effort)

    def reconsider(self) -> None:
        """Forget what was worked out, since guesses may have narrowed since then.

        Atoms are kept. What we assumed of one, such as that the winner is us, is recorded nowhere else.
        """
        self.memo = {key: result for key, result in self.memo.items() if isinstance(result[0], Atom)}

    def anything(self, type: Type, owner: Token = None) -> Any:
        self.effort.spend(type.volume * (len(self.role_of) if "member" in type.kinds else 1))
        return anything(type, self.role_of, owner)

    # Truth.

    def all(self, truths: Iterable[Any]) -> Any:
        unknown = []
        for truth in truths:
            self.effort.spend()
            if isinstance(truth, Maybe):
                unknown.append(truth)
            elif not truth:
                return False

        def learn(holds: bool, only: Token) -> None:
            if holds:  # if not, we cannot tell which of them failed
                for truth in unknown:
                    self.effort.spend()
                    truth.learn(True, only)

        return Maybe(learn) if len(unknown) > 1 else unknown[0] if unknown else True

    def any(self, truths: Iterable[Any]) -> Any:
        return self.negate(self.all(map(self.negate, truths)))

    def negate(self, truth: Any) -> Any:
        if isinstance(truth, Maybe):
            return Maybe(lambda holds, only: truth.learn(not holds, only))
        return not truth

    def choose(self, truth: Any, one: Any, other: Any, type: Type) -> Any:
        return either([one, other], type) if isinstance(truth, Maybe) else one if truth else other

    def equal(self, one: Any, other: Any, type: Type) -> Any:
        one = settled(one)
        other = settled(other)
        if not (isinstance(one, Guess) or isinstance(other, Guess)):
            return one == other
        if type.kind == "int":
            return self.all([one <= other, other <= one])
        if type.kind == "set":
            return self.all([self.subset(one, other), self.subset(other, one)])
        if type.kind not in ATOMS:
            return Maybe()

        def learn(holds: bool, only: Token) -> None:
            for this, that in ((one, other), (other, one)):
                if holds:
                    restrict(this, options(that), only)
                elif not isinstance(that := settled(that), Guess):
                    exclude(this, [that], only)

        ours = options(one)
        theirs = options(other)
        return False if ours and theirs and ours.isdisjoint(theirs) else Maybe(learn)

    def before(self, one: Any, other: Any, type: Type) -> Any:
        one = settled(one)
        other = settled(other)
        return (
            Maybe()
            if isinstance(one, Guess) or isinstance(other, Guess)
            else super().before(one, other, type)
        )

    def fits(self, shape: Any, value: Any) -> Any:
        return Maybe()

    # Sets. An item is a plain value, except that a set of numbers may have guesses as items.

    def _each(self, items: Any) -> Iterator[tuple[Any, Any]]:
        """What may be in a set, each with whether it is. One last guess stands for any unlisted items."""
        source = as_items(items)
        self.effort.spend(len(source.listed))
        yield from list(source.listed.items())
        if source.others:
            yield self.anything(source.others), Maybe()

    def _gather(self, pairs: Iterable[tuple[Any, Any]], type: Type, unlisted: bool = False) -> Any:
        """The set of these values, each of which is in it if its truth holds."""
        ways: dict[Any, list[Any]] = {}
        for value, present in pairs:
            if not isinstance(value := settled(value), Atom):
                ways.setdefault(value, []).append(present)
                continue
            unlisted = unlisted or value.options is None
            for option in value.options or ():
                ways.setdefault(option, []).append(self.all([present, self.equal(value, option, type)]))
        found = {item: self.any(truths) for item, truths in ways.items() if item is not None}
        listed = {item: present for item, present in found.items() if present is not False}
        return settled(Items(listed, type if unlisted else None))

    def has(self, items: Any, item: Any) -> Any:
        item = settled(item)
        if not (isinstance(items, Guess) or isinstance(item, Guess)):
            return item in items
        if isinstance(item, int | Number):
            return self._has_number(as_items(items), item)
        source = as_items(items)
        if not isinstance(item, Guess):
            if item is None:
                return False
            return source.listed.get(item, Maybe() if source.others else False)
        self.effort.spend(len(source.listed))
        sure = {each for each, present in source.listed.items() if present is True}
        possible = None if source.others else set(source.listed)

        def learn(holds: bool, only: Token) -> None:
            if holds:
                restrict(item, possible, only)
            else:
                exclude(item, sure, only)

        if (could_be := options(item)) is not None and could_be <= sure:
            return True
        return False if possible is not None and possible.isdisjoint(could_be or possible) else Maybe(learn)

    def _has_number(self, items: Items, number: Any) -> Any:
        tests = [
            (each, self.all([there, self.equal(each, number, INT)])) for each, there in self._each(items)
        ]
        if not isinstance(found := self.any(test for _, test in tests), Maybe):
            return found
        near = either([each for each, test in tests if test is not False], INT)
        return Maybe(lambda holds, only: confine(number, *ends(near), only) if holds else None)

    def subset(self, one: Any, other: Any) -> Any:
        found = self.every(one, lambda item: self.has(other, item))
        wider = as_items(other)
        if not (isinstance(found, Maybe) and isinstance(one, Items)) or wider.others:
            return found

        def learn(holds: bool, only: Token) -> None:
            found.learn(holds, only)
            if (
                holds
                and one.may_narrow(only)
                and not any(isinstance(each, int | Number) for each in wider.listed)
            ):
                kept = [item for item in wider.listed if one.others or item in one.listed]
                one.listed = {item: one.listed.get(item, Maybe()) for item in kept}
                one.others = None

        return Maybe(learn)

    def collect(self, items: Iterable[Any], type: Type) -> Any:
        return self._gather(((item, True) for item in items), type)

    def union(self, one: Any, other: Any, type: Type) -> Any:
        unlisted = bool(as_items(one).others or as_items(other).others)
        return self._gather([*self._each(one), *self._each(other)], type, unlisted)

    def select(self, items: Any, test: ItemFunction) -> Any:
        source = as_items(items)
        tests = ((item, self.all([there, test(item)])) for item, there in list(source.listed.items()))
        return settled(Items({item: there for item, there in tests if there is not False}, source.others))

    def image(self, items: Any, body: ItemFunction, type: Type) -> Any:
        if as_items(items).others:
            return self.anything(set_of(type))
        return self._gather(((body(item), there) for item, there in self._each(items)), type)

    def every(self, items: Any, test: ItemFunction) -> Any:
        return self.all(self.any([self.negate(there), test(item)]) for item, there in self._each(items))

    def every_item(self, listing: Listing, test: ItemFunction) -> Any:
        """An item that is not in the list is never read, so it can be narrowed as if it were."""
        tests = [test(item) for item in listing.items]

        def learn(holds: bool, only: Token) -> None:
            for at, passes in enumerate(tests if holds else ()):
                try:
                    assume(passes, only=only)
                except Impossible:
                    confine(listing.size, 0, at, only)

        return all(passes is True for passes in tests) or Maybe(learn)

    def size(self, items: Any) -> Any:
        return self.total(items, lambda item: 1)

    def total(self, items: Any, body: ItemFunction) -> Any:
        low = 0
        high = 0
        times = ITEMS_BOUND if as_items(items).others else 1
        for item, there in self._each(items):
            least, most = ends(body(item))
            if isinstance(item, Guess):  # it may be one with another item, or stand for many
                least, most = min(least, 0) * times, max(most, 0) * times
            elif there is not True:
                least, most = min(least, 0), max(most, 0)
            low += least
            high += most
        return settled(Number(low, high))

    def peak(self, items: Any, body: ItemFunction) -> Any:
        scores = [(ends(body(item)), there is True) for item, there in self._each(items)]
        highs = [high for (_, high), _ in scores]
        if sure := [low for (low, _), there in scores if there]:
            return settled(Number(max(sure), max(highs)))
        return settled(Number(min([0, *(low for (low, _), _ in scores)]), max([0, *highs])))

    def best(self, items: Any, body: ItemFunction) -> Any:
        if not isinstance(items, Guess):
            scores = {item: settled(body(item)) for item, _ in self._each(items)}
            if not any(isinstance(score, Guess) for score in scores.values()):
                return super().best(items, scores.get)
        return self._one_of(items)

    def extreme(self, items: Any, last: bool) -> Any:
        return self._one_of(items) if isinstance(items, Guess) else super().extreme(items, last)

    def _one_of(self, items: Any) -> Atom:
        """Any item of a set, or None if it may be empty."""
        source = as_items(items)
        nothing = [] if any(there is True for there in source.listed.values()) else [None]
        return Atom(None if source.others else frozenset([*source.listed, *nothing]))

    # Maps and tables.

    def tabulate(self, keys: Any, body: ItemFunction, type: Type) -> Any:
        if not isinstance(keys, Guess):
            return {key: body(key) for key, _ in self._each(keys)}
        return Entries(lambda key: self.choose(self.has(keys, key), body(key), type.item.default, type.item))

    def lookup(self, table: Any, key: Any, type: Type) -> Any:
        if (keys := options(key)) is None:
            if isinstance(table, Guess):
                return self.anything(type)
            keys = frozenset([*table, None])
        self.effort.spend(len(keys) * type.volume)
        return either([entry(table, each, type) for each in keys], type)

    def keyed(self, table: Any, keys: Any, type: Type) -> Any:
        return Maybe()

    def cell(self, table: Any, member: Any, name: str, type: Type) -> Any:
        members = options(member)
        assert members  # members can always be listed
        self.effort.spend(len(members) * type.volume)
        if isinstance(table, Replies):
            return either([table.cell(each, name, type) for each in members], type)
        return either([Scope.cell(self, table, each, name, type) for each in members], type)


class Replies:
    """Stands in for a step's table: whatever its speakers could say, or silence.

    `scope` is what the step's rules read. Unless it is `ruled`, nothing is taken from them, and each field
    can be any value of its type. `known` has the rows that are no guesses.
    """

    def __init__(
        self, step: Step, scope: GuessingScope, known: Mapping[str, Row] | None = None, *, ruled: bool = True
    ) -> None:
        self.digest = Atom(None)
        self._step = step
        self._scope = scope
        self._known = known or {}
        self._ruled = ruled
        self._rows: dict[str, tuple[Atom, dict[str, Row]]] = {}
        self._cells: dict[tuple[str, str, frozenset[Any]], Any] = {}

    @cached_property
    def speaker(self) -> Any:
        """The step's `by`, which is a set if it has many speakers."""
        by = self._step.by
        if self._known and self._step.single:
            return next(iter(self._known))
        return by.run(self._scope, {}) if self._ruled else self._scope.anything(by.type)

    def cell(self, member: str | None, name: str, type: Type) -> Any:
        """The act or a field of one member. Asking again gives the same guess, so that it can narrow."""
        if member is None:
            return "silent" if name == "act" else type.default
        if member in self._known:
            return self._known[member].get(name, type.default)
        if member not in self._rows:
            self._rows[member] = self._guess_row(member)
        act, rows = self._rows[member]
        if name == "act":
            return act
        assert act.options
        if (key := (member, name, act.options)) not in self._cells:
            self._cells[key] = either(
                [rows[each].get(name, type.default) for each in sorted(act.options)], type
            )
        return self._cells[key]

    def _guess_row(self, member: str) -> tuple[Atom, dict[str, Row]]:
        """Which act a member may make, and its fields in each."""
        scope = self._scope
        rows: dict[str, Row] = {"silent": {}}
        speakers = scope.collect([self.speaker], self._step.by.type) if self._step.single else self.speaker
        if scope.has(speakers, member) is not False:
            for act in self._step.acts.values():
                try:
                    rows[act.name] = self._guess_fields(member, act)
                except Impossible:
                    continue
        return Atom(frozenset(rows)), rows

    def _guess_fields(self, member: str, act: ActSpec) -> Row:
        """Only rules that every reader enforces are assumed. A hostile speaker ignores its duties."""
        token = object()
        scope = self._scope.given({})  # what it works out holds for this act alone
        row = {name: scope.anything(type, token) for name, type in act.fields.items()}
        for rule in act.rules if self._ruled else ():
            if rule.public and rule.field is None:
                assume(rule.expr.run(scope, {**row, "me": member}), only=token)
            elif rule.public and rule.field:
                assume(rule.expr.run(scope, {"me": member}).holds(scope, row[rule.field]), only=token)
            elif rule.field and not rule.expr.private_reads:
                # The reader of a private field takes a value that is outside its domain as missing.
                type = act.fields[rule.field]
                try:
                    assume(rule.expr.run(scope, {"me": member}).holds(scope, row[rule.field]), only=token)
                    row[rule.field] = either([row[rule.field], type.default], type)
                except Impossible:
                    in_part = type.kind in ("map", "record")  # the reader keeps the parts that are legal
                    row[rule.field] = scope.anything(type) if in_part else type.default
        return row
