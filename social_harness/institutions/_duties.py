"""Judges duties: the rules that read private fields, and that the fold therefore cannot enforce.

An auditor holds only some private fields. A rule is run as its speaker's harness ran it, and gives no
verdict if it needs a field that is closed, so a breach that is found holds whatever the closed fields say.
Of another member's reply only the copy sealed to the speaker counts, since a hostile author may have told
other readers something else. The fields that the run touched are all that evidence has to open.

This module reaches into the fold for its scope and its reading of private fields: a second reading of its
own could disagree with the speaker's, and convict an honest member.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from social_harness._conversation import Act, Secret
from social_harness._errors import Invalid
from social_harness._json import decode
from social_harness.norms._internal import Body, Fold, ForEach, Rule, Scope, Step, Type

Opened = set[tuple[int, Secret]]
"""Private fields, each with the number of its entry."""

_PRUNED_MAX = 64  # fields that we try to do without, at one run of the rule each


@dataclass
class Reply:
    """An accepted act, the fold as it stood just before, and what is open of it by reader and field."""

    seq: int
    author: str
    act: Act
    step: Step
    before: Fold
    copies: dict[str, dict[str, Secret]] = field(default_factory=dict)

    def open(self, secrets: Sequence[Secret], context: str) -> None:
        """The author's own copy of a field also opens what the other readers were given of it."""
        sealed = {part.reader: part.commitments for part in self.act.parts}
        for secret in secrets:
            self.copies.setdefault(secret.reader, {})[secret.field] = secret
            if secret.reader == self.author:
                value: Any = decode(secret.value, object)
                split = self.step.to == "each" and isinstance(value, dict)
                for reader, commitments in sealed.items():
                    share = secret.share(reader, {reader: value.get(reader)} if split else value)
                    if share.commitment(context) in commitments:
                        self.copies.setdefault(reader, {})[secret.field] = share

    def wholes(self, name: str) -> list[Secret]:
        """The open copies of a field that should hold all of it."""
        readers = [self.author] if self.step.to == "each" else self.copies
        return [secret for reader in readers if (secret := self.copies.get(reader, {}).get(name))]

    def read(self, secret: Secret) -> Any:
        type_ = self.step.acts[self.act.name].fields[secret.field]
        return self.before._universe.read(type_, decode(secret.value, object))


class Duties:
    """Is told of each accepted act that has private fields or duties."""

    def __init__(self) -> None:
        self._replies: dict[tuple[int, str], Reply] = {}

    def judge(self, reply: Reply) -> tuple[str, Opened] | None:
        """The first duty that this act can be shown to break, and the private fields that show it."""
        self._replies[reply.before.visit, reply.author] = reply
        act = reply.step.acts[reply.act.name]
        for name in act.fields:
            wholes = reply.wholes(name)
            for secret in wholes:
                try:
                    value = reply.read(secret)
                except Invalid as error:
                    return f"`{act.name}.{name}`: {error}", {(reply.seq, secret)}
                if value != reply.read(wholes[0]):
                    told = {(reply.seq, secret), (reply.seq, wholes[0])}
                    return f"`{act.name}.{name}` says different things to different readers", told
        for rule in act.rules:
            if not rule.public and (breach := self._breach(reply, rule, None)):
                for spare in sorted(breach[1], key=place_of)[:_PRUNED_MAX]:
                    breach = self._breach(reply, rule, breach[1] - {spare}) or breach
                return breach
        return None

    def _breach(self, reply: Reply, rule: Rule, only: Opened | None) -> tuple[str, Opened] | None:
        sight = _Sight(reply, self._replies, only)
        with suppress(_Closed):
            if why := sight.complaint(rule):
                return why, sight.used
        return None


def place_of(opened: tuple[int, Secret]) -> tuple[int, str, str]:
    return opened[0], opened[1].reader, opened[1].field


class _Closed(Exception):
    """The answer depends on something that was not opened."""


class _Partial:
    """A value of which only part is known. Any use that a subclass does not provide for is `_Closed`."""

    def _whole(self, *_: object) -> Any:
        raise _Closed

    __eq__ = __le__ = __ge__ = __or__ = __ror__ = __contains__ = __iter__ = __len__ = __getattr__ = _whole


class _Entries(_Partial):
    """A map that is looked up one key at a time."""

    def __init__(self, find: Body) -> None:
        self.find = find


class _Filtered(_Partial):
    """A set with a test that some of its items leave undecided."""

    def __init__(self, items: Any, test: Body) -> None:
        self.items, self.test = items, test


class _Sight(Scope):
    """What the author of `reply` could see when it spoke, as far as we can tell from `only`."""

    def __init__(self, reply: Reply, replies: Mapping[tuple[int, str], Reply], only: Opened | None) -> None:
        super().__init__(reply.before._scope.values)
        self._reply, self._replies, self._only = reply, replies, only
        self.used: Opened = set()

    def complaint(self, rule: Rule) -> str | None:
        reply, me = self._reply, {"me": self._reply.author}
        if rule.field is None:
            fields = {name: self._own(reply, name) for name in rule.expr.locals - {"me"}}
            if rule.expr.run(self, fields | me):
                return None
            return f"`{reply.act.name}` requires `{rule.expr.source}`, which does not hold"
        value, domain, where = self._own(reply, rule.field), rule.expr.run(self, me), ""
        if isinstance(value, _Entries):
            if not isinstance(domain, ForEach):
                raise _Closed
            find, inner = value.find, domain.inner
            if (key := self._failure(domain.keys, lambda key: inner(key).holds(self, find(key)))) is None:
                return None
            value, domain, where = find(key[0]), inner(key[0]), f"for {key[0]}, "
        if domain.holds(self, value):
            return None
        return f"`{reply.act.name}.{rule.field}`: {where}{domain.complaint(self, value)}"

    def _own(self, reply: Reply, name: str) -> Any:
        """A field of the speaker's own. It signed every copy, so any copy can be held against it."""
        type_ = reply.step.acts[reply.act.name].fields[name]
        if not reply.step.private:
            return reply.before._universe.read(type_, reply.act.fields.get(name, ""))
        if reply.step.to == "each" and type_.kind == "map" and type_.key.kind == "member":
            return _Entries(lambda key: self._entry(reply, name, key))
        return self._use(reply, next(iter(reply.wholes(name)), None))

    def _entry(self, reply: Reply, name: str, key: str) -> Any:
        secret = reply.copies.get(key, {}).get(name) or next(iter(reply.wholes(name)), None)
        if key not in (entries := self._use(reply, secret)):
            raise _Closed
        return entries[key]

    def _use(self, reply: Reply, secret: Secret | None) -> Any:
        try:
            return reply.read(self._note(reply, secret))
        except Invalid:
            raise _Closed from None

    def _note(self, reply: Reply, secret: Secret | None) -> Secret:
        if secret is None or (self._only is not None and (reply.seq, secret) not in self._only):
            raise _Closed
        self.used.add((reply.seq, secret))
        return secret

    def cell(self, table: Any, member: Any, name: str, type: Type) -> Any:
        reply, me = self._replies.get((table.visit, member)), self._reply.author
        if not reply or not reply.step.private or name not in reply.step.acts[reply.act.name].fields:
            return super().cell(table, member, name, type)
        if (reply.step.name, member) in self._reply.act.unread:
            return type.default
        if member == me:
            return self._own(reply, name)
        if all(part.reader != me for part in reply.act.parts):
            return type.default
        secret = self._note(reply, reply.copies.get(me, {}).get(name))
        act, sent = reply.step.acts[reply.act.name], {name: decode(secret.value, object)}
        return reply.before._overheard(member, act, sent).get(name, type.default)

    def lookup(self, table: Any, key: Any, type: Type) -> Any:
        return table.find(key) if isinstance(table, _Entries) else super().lookup(table, key, type)

    def select(self, items: Any, test: Body) -> Any:
        used, memo = set(self.used), dict(self.memo)
        try:
            return super().select(items, test)
        except _Closed:
            self.used, self.memo = used, memo
            return _Filtered(items, test)

    def every(self, items: Any, test: Body) -> bool:
        if isinstance(items, _Filtered):
            return self.every(items.items, lambda item: not items.test(item) or test(item))
        return self._failure(items, test) is None

    def _failure(self, items: Any, test: Body) -> tuple[Any] | None:
        """One item that fails settles it, and then only that item's fields have to be opened."""
        used, memo, closed = set(self.used), dict(self.memo), False
        for item in sorted(items):
            try:
                if test(item):
                    continue
            except _Closed:
                closed = True
            else:
                self.used, self.memo = used, memo
                test(item)
                return (item,)
        if closed:
            raise _Closed
        return None
