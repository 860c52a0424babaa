"""The scope's primitives over formulas, for sets whose possible items can be listed."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from social_harness.norms._language._scope import ItemFunction, Scope
from social_harness.norms._language._types import ANY, ATOMS, BOOL, COMPOUNDS, INT, OPAQUE, Listing, Type
from social_harness.norms._verifier._logic import Logic, identity, symbolic

Arguments = tuple[tuple[Any, Type], ...]


def remembered(function: ItemFunction) -> ItemFunction:
    """The function with a memo, so that asking twice about one term builds one formula."""
    memo: dict[Hashable, tuple[Any, Any]] = {}

    def call(value: Any) -> Any:
        if (key := identity(value)) not in memo:
            memo[key] = function(value), value
        return memo[key][0]

    return call


class SymbolicSet:
    """A test for membership, which None never passes. `items`, if known, has every value that might."""

    def __init__(self, type: Type, has: ItemFunction, items: Sequence[Any] | None) -> None:
        self.type = type
        self.has = remembered(has)
        self.items = items


class SymbolicMap(NamedTuple):
    """A map as its set of keys and a function for its entries."""

    keys: SymbolicSet
    at: ItemFunction  # the default, for what is not a key


class SymbolicTable(NamedTuple):
    """A step's table."""

    cell: Callable[[Any, str, Type], Any]
    speaker: Any
    digest: Any


EMPTY = SymbolicSet(ANY, lambda item: False, ())


def as_set(value: Any) -> SymbolicSet:
    """A value as a symbolic set. The compiler's only constant set is the empty default."""
    return value if isinstance(value, SymbolicSet) else EMPTY


class SymbolicScope(Scope, ABC):
    """A scope whose primitives build formulas.

    `values` starts with the roles, and `facts` with what is known of them.
    """

    def __init__(self, logic: Logic) -> None:
        super().__init__({})
        self.logic = logic
        self.facts: list[Any] = []

    def given(self, values: Mapping[str, Any]) -> Self:
        """A scope in which these names have other values."""
        scope = copy.copy(self)
        scope.values = {**self.values, **values}
        scope.memo = {}
        return scope

    @abstractmethod
    def unknown(self, name: str, type: Type, arguments: Arguments) -> Any:
        """A function that the solver chooses, applied. Its result may be outside `type`."""

    @abstractmethod
    def new_digest(self) -> Any:
        """The digest of one more visit's replies."""

    def listed(self, type: Type) -> Sequence[Any] | None:
        """Every value of a type, in order, if they can be listed."""
        return sorted(type.labels) if type.kind == "word" else () if type == ANY else None

    def belongs(self, value: Any, type: Type) -> Any:
        """Whether a value is one of this type's, and not None."""
        return self.any(self.logic.equal(value, each) for each in self.listed(type) or ())

    def lift(self, value: Any, type: Type) -> Any:
        """A value as the solver should see it."""
        return value

    def fresh(self, name: str, type: Type, arguments: Arguments = ()) -> Any:
        """Any value of a type. It depends on `arguments` and on nothing else."""
        if type.kind in OPAQUE:
            return None
        if type.kind == "record":
            return {key: self.fresh(f"{name}.{key}", part, arguments) for key, part in type.fields.items()}
        if type.kind == "list":
            size = self.unknown(name, INT, arguments)
            items = (self.fresh(f"{name}[{at}]", type.item, arguments) for at in range(type.length))
            return Listing(self.logic.choose(self.all([size >= 0, size <= type.length]), size, 0), (*items,))
        if not type.parts:
            value = self.unknown(name, type, arguments)
            return self.choose(self.belongs(value, type), value, None, type) if type.kind in ATOMS else value

        def has(item: Any) -> Any:
            if (belongs := self.belongs(item, type.key)) is False:
                return False
            return self.all([belongs, self.unknown(name, BOOL, (*arguments, (item, type.key)))])

        def at(key: Any) -> Any:
            if (present := keys.has(key)) is False:
                return type.item.default
            value = self.fresh(f"{name}[]", type.item, (*arguments, (key, type.key)))
            return self.choose(present, value, type.item.default, type.item)

        keys = SymbolicSet(type.key, has, self.listed(type.key))
        return keys if type.kind == "set" else SymbolicMap(keys, remembered(at))

    def key(self, value: Any) -> Hashable:
        return identity(value)

    def all(self, truths: Iterable[Any]) -> Any:
        return self.logic.all(truths)

    def any(self, truths: Iterable[Any]) -> Any:
        return self.logic.any(truths)

    def negate(self, truth: Any) -> Any:
        return self.logic.negate(truth)

    def choose(self, truth: Any, one: Any, other: Any, type: Type) -> Any:
        if one is other or not symbolic(truth):
            return one if one is other or truth else other
        if type.kind == "set":
            a = as_set(one)
            b = as_set(other)
            return self._either(a, b, type.item, lambda x: self.logic.choose(truth, a.has(x), b.has(x)))
        if type.kind == "map":
            keys = self.choose(truth, _keys(one), _keys(other), Type("set", parts=(type.key,)))

            def at(key: Any) -> Any:
                first, second = (self.lookup(each, key, type.item) for each in (one, other))
                return self.choose(truth, first, second, type.item)

            return SymbolicMap(keys, at)
        if type.kind in COMPOUNDS:
            return type.merge([one, other], lambda both, part: self.choose(truth, both[0], both[-1], part))
        if type.kind in OPAQUE:
            return None
        return self.logic.choose(truth, self.lift(one, type), self.lift(other, type))

    def equal(self, one: Any, other: Any, type: Type) -> Any:
        if type.kind == "set":
            return self.all([self.subset(one, other), self.subset(other, one)])
        return type.kind in OPAQUE or self.logic.equal(self.lift(one, type), self.lift(other, type))

    def quotient(self, number: Any, divisor: int) -> Any:
        return number / divisor if symbolic(number) else number // divisor  # z3 divides integers in this way

    def fits(self, shape: Any, value: Any) -> Any:
        return True

    def has(self, items: Any, item: Any) -> Any:
        return item is not None and as_set(items).has(item)

    def subset(self, one: Any, other: Any) -> Any:
        return self.every(one, as_set(other).has)

    def collect(self, items: Iterable[Any], type: Type) -> Any:
        given = [item for item in items if item is not None]

        def has(value: Any) -> Any:
            return self._present(value, type, self.any(self.equal(value, each, type) for each in given))

        return SymbolicSet(type, has, self.listed(type) or given) if given else EMPTY

    def union(self, one: Any, other: Any, type: Type) -> Any:
        a = as_set(one)
        b = as_set(other)
        return self._either(a, b, type, lambda item: self.any([a.has(item), b.has(item)]))

    def select(self, items: Any, test: ItemFunction) -> Any:
        source = as_set(items)
        return SymbolicSet(
            source.type, lambda x: self.all(each(x) for each in (source.has, test)), source.items
        )

    def image(self, items: Any, body: ItemFunction, type: Type) -> Any:
        source = as_set(items)
        body = remembered(body)

        def has(value: Any) -> Any:
            missed = self.every(source, lambda item: self.negate(self.equal(body(item), value, type)))
            return self._present(value, type, self.negate(missed))

        listed = self.listed(type)
        if listed is None and source.items is not None:
            listed = [value for item, _ in self.each(source) if (value := body(item)) is not None]
        return SymbolicSet(type, has, listed)

    def each(self, items: Any) -> Iterator[tuple[Any, Any]]:
        """What may be in a listed set, each with the condition that it is."""
        source = as_set(items)
        assert source.items is not None
        for item in source.items:
            self.logic.spend()
            if (present := source.has(item)) is not False:
                yield item, present

    def every(self, items: Any, test: ItemFunction) -> Any:
        return self.all(self.logic.implies(present, test(item)) for item, present in self.each(items))

    def size(self, items: Any) -> Any:
        return self.total(items, lambda item: 1)

    def total(self, items: Any, body: ItemFunction) -> Any:
        logic = self.logic
        earlier = list[Any]()
        parts = []
        for item, present in self.each(items):
            repeated = logic.any(logic.equal(item, each) for each in earlier)  # two terms may be one value
            parts.append(logic.choose(logic.all([present, logic.negate(repeated)]), body(item), 0))
            earlier.append(item)
        return logic.sum(parts)

    def peak(self, items: Any, body: ItemFunction) -> Any:
        return self._greatest(items, body)[1]

    def best(self, items: Any, body: ItemFunction) -> Any:
        return self._greatest(items, body)[0]

    def extreme(self, items: Any, last: bool) -> Any:
        return self.best(items, lambda item: (1 if last else -1) * self.rank(item, as_set(items).type))

    def before(self, one: Any, other: Any, type: Type) -> Any:
        return self.rank(one, type) < self.rank(other, type)

    def rank(self, moment: Any, type: Type) -> Any:
        """A number that grows with a date-time."""
        return self.logic.term(moment)

    def tabulate(self, keys: Any, body: ItemFunction, type: Type) -> Any:
        def at(key: Any) -> Any:
            if (present := as_set(keys).has(key)) is False:
                return type.item.default
            return self.choose(present, body(key), type.item.default, type.item)

        return SymbolicMap(as_set(keys), remembered(at))

    def lookup(self, table: Any, key: Any, type: Type) -> Any:
        return table.at(key) if isinstance(table, SymbolicMap) and key is not None else type.default

    def keyed(self, table: Any, keys: Any, type: Type) -> Any:
        return self.equal(_keys(table), keys, Type("set", parts=(type.key,)))

    def cell(self, table: Any, member: Any, name: str, type: Type) -> Any:
        return silence(member, name, type) if member is None else table.cell(member, name, type)

    def _present(self, value: Any, type: Type, found: Any) -> Any:
        """Whether a value that was found is in a set, as None never is."""
        return found if type.kind == "int" else self.all([found, self.negate(self.equal(value, None, type))])

    def _either(self, one: SymbolicSet, other: SymbolicSet, type: Type, has: ItemFunction) -> SymbolicSet:
        """A set with the test `has`, whose possible items are those of both."""
        listed = self.listed(type)
        if listed is None and one.items is not None and other.items is not None:
            listed = list({identity(item): item for item in (*one.items, *other.items)}.values())
        return SymbolicSet(type, has, listed)

    def _greatest(self, items: Any, body: ItemFunction) -> tuple[Any, Any]:
        """The first item with the greatest score, and that score. The items must be listed in order."""
        best = None
        top = 0
        found = False
        for item, present in self.each(items):
            score = body(item)
            better = self.all([present, self.any([self.negate(found), score > top])])
            best = self.choose(better, item, best, as_set(items).type)
            top = self.logic.choose(better, score, top)
            found = self.any([found, present])
        return best, top


def silence(member: Any, name: str, type: Type) -> Any:
    """What a silent member's row holds."""
    return "silent" if name == "act" else type.default


def _keys(table: Any) -> SymbolicSet:
    return table.keys if isinstance(table, SymbolicMap) else EMPTY
