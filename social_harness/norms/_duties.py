"""Judges duties: the rules that read private fields, and that the fold therefore cannot enforce.

An auditor holds only some private fields. A rule is run as its speaker's harness ran it, and gives no
verdict if it needs a field that is closed, so a breach that is found holds whatever the closed fields say.
Of another member's reply only the copy sealed to the speaker counts, since a hostile author may have told
other readers something else. The fields that the run touched are all that evidence has to open.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from social_harness._errors import Invalid
from social_harness._json import decode
from social_harness.norms._fold import Fold
from social_harness.norms._language._domains import ForEach
from social_harness.norms._language._parts import ActRule, Step
from social_harness.norms._language._scope import ItemFunction, Scope
from social_harness.norms._language._types import Type
from social_harness.norms._language._universe import Universe
from social_harness.norms._norm import Norm
from social_harness.norms._rules import read_private_fields

_PRUNED_MAX = 64  # fields that we try to do without, at one run of the rule each


class FieldCopy(Protocol):
    """One private field as one reader was sent it. It must be hashable."""

    @property
    def reader(self) -> str: ...
    @property
    def field(self) -> str: ...
    @property
    def value(self) -> str:
        """As JSON text."""


C = TypeVar("C", bound=FieldCopy)

Opened = set[tuple[int, C]]
"""Copies of private fields, each with the number of its entry."""


def place_of(opened: tuple[int, FieldCopy]) -> tuple[int, str, str]:
    """A key that puts opened fields in the same order for every auditor."""
    seq, copy = opened
    return seq, copy.reader, copy.field


@dataclass(slots=True, kw_only=True)
class AcceptedAct(Generic[C]):
    """An act that the fold has accepted, as far as an auditor can see it."""

    seq: int
    author: str
    name: str
    public_fields: Mapping[str, Any]
    readers: Collection[str]
    """Those to whom private fields were sealed."""
    unread: Collection[tuple[str, str]]
    """The private replies, by step and author, that the author said it could not open."""
    copies: Mapping[str, Mapping[str, C]]
    """The private fields that are open to the auditor, by reader and field."""


@dataclass(slots=True)
class _Reply(Generic[C]):
    """An accepted act, with what its author's fold read it by."""

    act: AcceptedAct[C]
    step: Step
    scope: Scope
    universe: Universe

    @property
    def types(self) -> Mapping[str, Type]:
        return self.step.acts[self.act.name].fields

    def wholes(self, name: str) -> list[C]:
        """The open copies of a field that should hold all of it."""
        copies = self.act.copies
        readers = [self.act.author] if self.step.to == "each" else copies
        return [copy for reader in readers if (copy := copies.get(reader, {}).get(name))]

    def read(self, copy: C) -> Any:
        """A copy's value. Raises `Invalid` if it has the wrong shape."""
        return self.universe.read(self.types[copy.field], decode(copy.value, object))


def has_duties(norm: Norm) -> bool:
    """Whether the norm has any rule that the fold does not enforce."""
    return any(not rule.public for step in norm.steps.values() for rule in step.rules())


class DutyJudge(Generic[C]):
    """Finds broken duties in one conversation. It must see every accepted act, in the order of the log."""

    def __init__(self) -> None:
        self._replies: dict[tuple[int, str], _Reply[C]] = {}  # by visit and author

    def judge(self, before: Fold, accepted: AcceptedAct[C]) -> tuple[str, Opened[C]] | None:
        """The first duty that this act can be shown to break, and the private fields that show it.

        `before` is a snapshot of the fold from just before it took the act.
        """
        assert before.step
        reply = _Reply(accepted, before.step, before.scope, before.universe)
        self._replies[before.visit, accepted.author] = reply
        act = reply.step.acts[accepted.name]
        for name in act.fields:
            wholes = reply.wholes(name)
            for copy in wholes:
                try:
                    value = reply.read(copy)
                except Invalid as error:
                    return f"`{act.name}.{name}`: {error}", {(reply.act.seq, copy)}
                if copy.value != wholes[0].value and value != reply.read(wholes[0]):
                    told = {(reply.act.seq, copy), (reply.act.seq, wholes[0])}
                    return f"`{act.name}.{name}` says different things to different readers", told
        for rule in act.rules:
            if not rule.public and (breach := self._breach(reply, rule, None)):
                # Evidence should open as little as it can, so try to do without each field.
                for spare in sorted(breach[1], key=place_of)[:_PRUNED_MAX]:
                    breach = self._breach(reply, rule, breach[1] - {spare}) or breach
                return breach
        return None

    def _breach(
        self, reply: _Reply[C], rule: ActRule, only: Opened[C] | None
    ) -> tuple[str, Opened[C]] | None:
        """Why the reply breaks this rule and the fields that show it, if it can be shown from `only`."""
        scope = _AuditorScope(reply, self._replies, only)
        with suppress(_NotOpened):
            if why := scope.complaint(rule):
                return why, scope.used
        return None


class _NotOpened(Exception):
    """The answer depends on something that was not opened."""


class _Partial:
    """A value of which only part is known. Any use that a subclass does not provide for is `_NotOpened`."""

    def _whole(self, *_: object) -> Any:
        raise _NotOpened

    __eq__ = __le__ = __ge__ = __or__ = __ror__ = __contains__ = __iter__ = __len__ = __getattr__ = _whole


class _PartialMap(_Partial):
    """A map that is looked up one key at a time."""

    def __init__(self, find: ItemFunction) -> None:
        self.find = find


class _PartialSet(_Partial):
    """A set with a test that some of its items leave undecided."""

    def __init__(self, items: Any, test: ItemFunction) -> None:
        self.items = items
        self.test = test


class _AuditorScope(Scope, Generic[C]):
    """What the author of `reply` could see when it spoke, as far as we can tell from `only`."""

    def __init__(
        self, reply: _Reply[C], replies: Mapping[tuple[int, str], _Reply[C]], only: Opened[C] | None
    ) -> None:
        super().__init__(reply.scope.values)
        self._reply = reply
        self._replies = replies
        self._only = only
        self.used: Opened[C] = set()

    def complaint(self, rule: ActRule) -> str | None:
        """Why the reply breaks the rule, or None if it keeps it. Raises `_NotOpened` if we cannot tell."""
        reply = self._reply
        me = {"me": self._reply.act.author}
        if rule.field is None:
            fields = {name: self._own_field(reply, name) for name in rule.expr.locals - {"me"}}
            if rule.expr.run(self, fields | me):
                return None
            return f"`{reply.act.name}` requires `{rule.expr.source}`, which does not hold"
        value = self._own_field(reply, rule.field)
        domain = rule.expr.run(self, me)
        where = ""
        if isinstance(value, _PartialMap):
            if not isinstance(domain, ForEach):
                raise _NotOpened
            find = value.find
            inner = domain.inner
            failure = self._failure(domain.keys, lambda key: inner(key).holds(self, find(key)))
            if failure is None:
                return None
            (key,) = failure
            value = find(key)
            domain = inner(key)
            where = f"for {key}, "
        if domain.holds(self, value):
            return None
        return f"`{reply.act.name}.{rule.field}`: {where}{domain.complaint(self, value)}"

    def _own_field(self, reply: _Reply[C], name: str) -> Any:
        """A field of the speaker's own. It signed every copy, so any copy can be held against it."""
        type_ = reply.types[name]
        if not reply.step.private:
            return reply.universe.read(type_, reply.act.public_fields.get(name, ""))
        if reply.step.to == "each" and type_.kind == "map" and type_.key.kind == "member":
            return _PartialMap(lambda key: self._entry(reply, name, key))
        return self._value_of(reply, next(iter(reply.wholes(name)), None))

    def _entry(self, reply: _Reply[C], name: str, key: str) -> Any:
        """One member's entry in a map that was split among its readers."""
        copy = reply.act.copies.get(key, {}).get(name) or next(iter(reply.wholes(name)), None)
        if key not in (entries := self._value_of(reply, copy)):
            raise _NotOpened
        return entries[key]

    def _value_of(self, reply: _Reply[C], copy: C | None) -> Any:
        """A copy's value. One that is malformed shows nothing about this rule."""
        try:
            return reply.read(self._rely_on(reply, copy))
        except Invalid:
            raise _NotOpened from None

    def _rely_on(self, reply: _Reply[C], copy: C | None) -> C:
        """Count a copy among the evidence, or raise `_NotOpened` if it is not to be had."""
        if copy is None or (self._only is not None and (reply.act.seq, copy) not in self._only):
            raise _NotOpened
        self.used.add((reply.act.seq, copy))
        return copy

    def cell(self, table: Any, member: Any, name: str, type: Type) -> Any:
        """A field of an earlier reply, as the speaker's own fold read it."""
        reply = self._replies.get((table.visit, member))
        me = self._reply.act.author
        if not reply or not reply.step.private or name not in reply.types:
            return super().cell(table, member, name, type)
        if (reply.step.name, member) in self._reply.act.unread:
            return type.default
        if member == me:
            return self._own_field(reply, name)
        if me not in reply.act.readers:
            return type.default
        copy = self._rely_on(reply, reply.act.copies.get(me, {}).get(name))
        act = reply.step.acts[reply.act.name]
        sent = {name: decode(copy.value, object)}
        return read_private_fields(reply.universe, reply.scope, member, act, sent).get(name, type.default)

    def lookup(self, table: Any, key: Any, type: Type) -> Any:
        return table.find(key) if isinstance(table, _PartialMap) else super().lookup(table, key, type)

    def select(self, items: Any, test: ItemFunction) -> Any:
        """A filter that needs a closed field is put off, since `every` may not need all of it."""
        used = set(self.used)
        memo = dict(self.memo)
        try:
            return super().select(items, test)
        except _NotOpened:
            self.used = used
            self.memo = memo
            return _PartialSet(items, test)

    def every(self, items: Any, test: ItemFunction) -> bool:
        if isinstance(items, _PartialSet):
            return self.every(items.items, lambda item: not items.test(item) or test(item))
        return self._failure(items, test) is None

    def _failure(self, items: Any, test: ItemFunction) -> tuple[Any] | None:
        """One item that fails settles it, and then only that item's fields have to be opened."""
        used = set(self.used)
        memo = dict(self.memo)
        closed = False
        for item in sorted(items):
            try:
                if test(item):
                    continue
            except _NotOpened:
                closed = True
            else:
                self.used = used
                self.memo = memo
                test(item)
                return (item,)
        if closed:
            raise _NotOpened
        return None
