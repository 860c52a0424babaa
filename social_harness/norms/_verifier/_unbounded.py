"""A scope for groups of every size.

Members and each open type are uninterpreted sorts, and `all` is a quantifier. A sum or a maximum is a new
function of the variables around it. All that the solver is told of such a function is true of every finite
set, so whatever it proves is true. It is not told everything, so it may fail to prove what is.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import islice, permutations, product
from typing import Any

import z3

from social_harness.norms._language._scope import ItemFunction
from social_harness.norms._language._types import ATOMS, DIGEST, MEMBER, Type
from social_harness.norms._norm import Norm
from social_harness.norms._verifier._counting import Combinations, Sum, lone, name_witnesses, ordered, signs
from social_harness.norms._verifier._logic import Logic, identity, symbolic
from social_harness.norms._verifier._symbolic import Arguments, SymbolicScope, SymbolicSet, as_set

RELATED_MAX = 12  # sums that are compared with one another in a proof: those nearest to the claim

# Which lemmas to use. Too many lose the solver as surely as too few.
QUICK_METHODS = ("signs", "combined", "pairs")
METHODS = ("combined lone", "combined pairs")

_DEFINED = re.compile(r"\b(?:sum|best|rank|product)!\d+")


class UnboundedScope(SymbolicScope):
    """Any number of members in each role of many, and any number of values of each open type."""

    def __init__(self, logic: Logic, norm: Norm) -> None:
        super().__init__(logic)
        self._multiples: list[tuple[Any, Any]] = []
        """The products in a loop whose first side is the same for every item."""
        self._bound: list[Any] = []
        self._made: dict[Hashable, Any] = {}
        self._sums: dict[str, Sum] = {}
        self._axioms: dict[str, Any] = {}
        self._winners: dict[str, Any] = {}
        self._role = z3.Function("role", self._sort(MEMBER), logic.int)
        self._codes = {role: code for code, role in enumerate(norm.roles, 1)}
        self._first = {role: z3.Const(logic.name("member"), self._sort(MEMBER)) for role in norm.roles}
        self._single = {role for role, count in norm.roles.items() if count == "one"}
        self.facts += [self._role(self.lift(None, MEMBER)) == 0]
        self.facts += [self._role(self._first[role]) == code for role, code in self._codes.items()]
        self.values = {
            role: self._first[role] if role in self._single else self._everyone_in(role)
            for role in norm.roles
        } | {"everyone": self._everyone_in(*norm.roles)}

    def _everyone_in(self, *roles: str) -> SymbolicSet:
        """The set of the members of these roles. It can be listed only if each is a role of one."""
        type_ = Type("member", labels=frozenset(roles))
        items = [self._first[role] for role in roles] if self._single.issuperset(roles) else None
        return SymbolicSet(type_, lambda member: self.belongs(member, type_), items)

    def _once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """What `make` gave the first time that this key was asked for."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def _sort(self, type: Type) -> Any:
        if not _open(type):
            return self.logic.bool if type.kind == "bool" else self.logic.int
        name = f"{type.kind}.{type.sort}"
        return self._once(name, lambda: z3.DeclareSort(name, self.logic.context))

    def _variable(self, name: str, sort: Any) -> Any:
        return self._once((name, identity(sort)), lambda: z3.Const(name, sort))

    def lift(self, value: Any, type: Type) -> Any:
        return self._variable("none", self._sort(type)) if value is None and _open(type) else value

    def belongs(self, value: Any, type: Type) -> Any:
        if type.kind == "member":
            return self.any(
                self.logic.equal(value, self._first[role])
                if role in self._single
                else self.logic.equal(self._role(value), self._codes[role])
                for role in sorted(type.labels)
            )
        return self.negate(self.equal(value, None, type)) if _open(type) else super().belongs(value, type)

    def unknown(self, name: str, type: Type, arguments: Arguments) -> Any:
        sorts = [self._sort(each) for each in (*(kind for _, kind in arguments), type)]
        function = self._once(("unknown", name), lambda: z3.Function(self.logic.name("value"), *sorts))
        return function(*(self.logic.term(self.lift(value, kind)) for value, kind in arguments))

    def new_digest(self) -> Any:
        digest = z3.Const(self.logic.name("digest"), self._sort(DIGEST))
        self.facts.append(self.belongs(digest, DIGEST))
        return digest

    def rank(self, moment: Any, type: Type) -> Any:
        def define() -> Any:
            sort = self._sort(type)
            name = self.logic.name("rank")
            rank = z3.Function(name, sort, self.logic.int)
            back = z3.Function(f"un{name}", self.logic.int, sort)
            x = self._variable("item", sort)
            none = self.lift(None, type)
            self._axioms[name] = z3.ForAll(
                [x], z3.And(back(rank(x)) == x, rank(none) <= rank(x)), patterns=[rank(x)]
            )
            return rank

        return self._once(("rank", type.sort), define)(self.lift(moment, type))

    # Going through sets that cannot be listed.

    def _under(self, items: SymbolicSet, body: ItemFunction) -> tuple[Any, Any, Any]:
        """A new variable, the condition that it is in the set, and the body for it."""
        item = self._variable(f"x{len(self._bound)}", self._sort(items.type))
        self._bound.append(item)
        try:
            return item, items.has(item), body(item)
        finally:
            self._bound.pop()

    def _used(self, terms: list[Any]) -> list[Any]:
        """The variables of the loops around us that occur in these terms."""
        return [
            each
            for each in self._bound
            if any(not z3.substitute(t, (each, self._variable("probe", each.sort()))).eq(t) for t in terms)
        ]

    def _closed(self, variable: Any, *values: Any) -> tuple[list[Any], Any, tuple[Any, ...], list[Any]]:
        """Rename variables by position, so that equal aggregates get one function wherever they stand."""
        terms = [self.logic.term(value) for value in values]
        used = self._used(terms)
        item = self._variable("item", variable.sort())
        outer = tuple(self._variable(f"outer{index}", each.sort()) for index, each in enumerate(used))
        pairs = [(variable, item), *zip(used, outer, strict=True)]
        return used, item, outer, [z3.substitute(term, *pairs) for term in terms]

    def every(self, items: Any, test: ItemFunction) -> Any:
        if as_set(items).items is not None:
            return super().every(items, test)
        item, present, holds = self._under(items, test)
        return self.logic.forall([item], self.logic.implies(present, holds))

    def total(self, items: Any, body: ItemFunction) -> Any:
        if as_set(items).items is not None:
            return super().total(items, body)
        earlier = len(self._multiples)
        variable, present, number = self._under(items, body)
        used, item, outer, (part,) = self._closed(variable, self.logic.choose(present, number, 0))
        function = self._sum(part, item, outer)
        if not self._bound and (multiples := self._multiples[earlier:]):
            laws = [self._taken_out(factor, rest, variable, present) for factor, rest in multiples]
            self._axioms[function.name()] = z3.And(laws)
        return function(*used)

    def _taken_out(self, factor: Any, rest: Any, variable: Any, present: Any) -> Any:
        """The law that a factor can be taken out of a sum, as from `sum(share[m] * cost for m in ...)`."""
        terms = (self.logic.choose(present, each, 0) for each in (rest, factor * rest))
        _, item, _, parts = self._closed(variable, *terms)
        without, within = (self._sum(part, item, ())() for part in parts)
        return factor * without == within

    def _sum(self, part: Any, item: Any, outer: tuple[Any, ...]) -> Any:
        """The function of the `outer` variables that adds up `part` over every `item`."""

        def define() -> Any:
            name = self.logic.name("sum")
            function = z3.Function(name, *(each.sort() for each in outer), self.logic.int)
            self._sums[name] = Sum(function(*outer), part, item, outer)
            return function

        return self._once(("sum", identity(item), identity(part)), define)

    def product(self, one: Any, other: Any) -> Any:
        """A factor can be moved into a sum, as from `price * sum(units)`, and the solver is told so."""
        if not (symbolic(one) and symbolic(other)):
            return one * other
        if self._used([one, other]):
            if len(self._bound) == 1:
                self._multiples += [(a, b) for a, b in ((one, other), (other, one)) if not self._used([a])]
            return one * other
        laws = [
            factor * found.value == self._sum(factor * found.part, found.item, ())()
            for factor, rest in ((one, other), (other, one))
            for name in dict.fromkeys(_DEFINED.findall(rest.sexpr()))
            if (found := self._sums.get(name)) and not found.outer
        ]

        def define() -> Any:  # with a name, the laws are brought into just the proofs that mention it
            product = z3.Const(name := self.logic.name("product"), self.logic.int)
            self._axioms[name] = z3.And(product == one * other, *laws)
            return product

        return self._once(("product", identity(one), identity(other)), define) if laws else one * other

    def size(self, items: Any) -> Any:
        size = super().size(items)
        if items is self.values["everyone"] and items.items is None and len(self._codes) > 1:
            many = [self.size(self.values[role]) for role in self._codes if role not in self._single]
            self._axioms[size.decl().name()] = size == sum(many) + len(self._single)
        return size

    def peak(self, items: Any, body: ItemFunction) -> Any:
        if as_set(items).items is not None:
            return super().peak(items, body)
        return self._winner(items, body)[1]

    def best(self, items: Any, body: ItemFunction) -> Any:
        # Terms in a list are not in the order that breaks ties, so only words can be gone through.
        return self._winner(items, body)[0] if _open(as_set(items).type) else super().best(items, body)

    def _winner(self, items: SymbolicSet, body: ItemFunction) -> tuple[Any, Any]:
        """An item with the greatest score, and that score. Only date-times break ties as the fold does."""
        logic = self.logic
        type_ = items.type
        variable, *parts = self._under(items, body)
        used, item, outer, (present, score) = self._closed(variable, *parts)

        def define() -> Any:
            name = logic.name("best")
            function = z3.Function(name, *(each.sort() for each in outer), item.sort())
            winner = function(*outer)
            if not outer:
                self._winners[name] = winner
            found, top = (z3.substitute(term, (item, winner)) for term in (present, score))
            beaten = score <= top
            if type_.kind == "date-time":
                beaten = z3.And(
                    beaten, z3.Or(score < top, self.rank(winner, type_) <= self.rank(item, type_))
                )
            facts = [logic.forall([item], logic.implies(present, logic.all([found, beaten])))]
            if _open(type_):
                facts.append(logic.any([found, self.equal(winner, None, type_)]))
            self._axioms[name] = logic.forall(outer, logic.all(facts))
            return function, present, score  # the terms are kept so that their identities stay theirs

        winner = self._once(("best", identity(item), identity(present), identity(score)), define)[0](*used)
        found, top = (z3.substitute(logic.term(part), (variable, winner)) for part in parts)
        return winner, logic.choose(found, top, 0)

    # What the solver is told.

    def formulas_for(self, goal: Any, facts: list[Any], method: str) -> list[Any]:
        """Formulas that can hold if `goal` and `facts` can, with the lemmas that `method` names."""
        witnesses: list[Any] = []
        if method != "signs" and symbolic(goal):
            goal = name_witnesses(self.logic, goal, witnesses)
        formulas = [goal, *facts]
        names = dict[str, None]()
        for formula in formulas:
            self._mention(formula, names)
        sums = [name for name in names if name in self._sums]
        formulas += [self._axioms[name] for name in names if name in self._axioms]
        if "combined" in method:
            witnesses += [self._winners[name] for name in names if name in self._winners]
            closed = list(
                islice((each for name in sums for each in self._instances(name, witnesses)), 2 * RELATED_MAX)
            )
            if "lone" in method:
                formulas += [signs(each.item, each) for each in closed]
                formulas += [lone(each, self.logic.name("item")) for each in closed]
            # The sort with the fewest sums is the cheapest, and its lemmas often settle which way a run went.
            for sort, _ in reversed(Counter(identity(each.item) for each in closed).most_common()):
                alike = [each for each in closed if identity(each.item) == sort][:RELATED_MAX]
                formulas += list(Combinations(self.logic, formulas, alike).lemmas())
        formulas += self._lemmas(signs, sums, 1)
        if "pairs" in method:
            formulas += self._lemmas(ordered, sums[:RELATED_MAX], 2)
        return formulas

    def _instances(self, name: str, witnesses: list[Any]) -> Iterator[Sum]:
        """A sum with its outer variables replaced by witnesses, in every way that fits their sorts."""
        found = self._sums[name]
        choices = ([each for each in witnesses if each.sort() == outer.sort()] for outer in found.outer)
        return map(found.at, product(*choices))

    def _mention(self, formula: Any, names: dict[str, None]) -> None:
        """Add to `names` the sums, winners, ranks and products that a formula uses, at any remove."""
        if not symbolic(formula):
            return
        # Searching z3's own printout is far quicker than walking the term from Python.
        found, _ = self._once(
            ("names", identity(formula)), lambda: (_DEFINED.findall(formula.sexpr()), formula)
        )
        for name in found:
            if name not in names:
                names[name] = None
                self._mention(name in self._sums and self._sums[name].part, names)
                self._mention(self._axioms.get(name), names)

    def _lemmas(self, lemma: Callable[..., Any], names: list[str], count: int) -> list[Any]:
        """A lemma for each ordered choice of `count` of the named sums."""

        def state(chosen: tuple[str, ...]) -> Any:
            self.logic.spend()
            sums = [self._apart(name, place) for place, name in enumerate(chosen)]
            if not all(each.item.eq(sums[0].item) for each in sums):
                return True
            return self.logic.forall([v for each in sums for v in each.outer], lemma(sums[0].item, *sums))

        return [self._once((lemma, each), partial(state, each)) for each in permutations(names, count)]

    def _apart(self, name: str, place: int) -> Sum:
        """A sum whose outer variables no other in the same lemma has."""

        def rename() -> Sum:
            outer = self._sums[name].outer
            new = tuple(self._variable(f"outer{place}.{i}", each.sort()) for i, each in enumerate(outer))
            return self._sums[name].at(new, new)

        return self._once(("apart", name, place), rename)  # type: ignore[no-any-return]


def _open(type: Type) -> bool:
    """Whether a type has no fixed list of values, and so needs an uninterpreted sort."""
    return type.kind in ATOMS and type.kind != "word"
