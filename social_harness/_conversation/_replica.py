"""One reader's copy of a conversation: the verified log, decrypted and folded under its norm.

A record that should never have been in the log (a bad signature, a stranger, a repeat) raises `Invalid`:
that is the relay's or the exporter's doing. A well-signed entry that the norm does not allow is a
member's doing. It stays in the log and changes nothing, and every reader agrees on that, because the
decision uses only what every member can see.

Such an entry is a *fault* only if its author signed it having seen the current turn begin. A late
answer, a race with a timeout, or an entry that a forking relay moved here from another history is not.

Every signature is checked, with one exception, without which a gather would cost each member as much as it
costs the asker. A *bystander* (`Fold.is_bystander`) puts off checking the signature of an act that counts
until its transcript is read. The relay cannot make such an act up, since it lacks the conversation's key, and
a member cannot get one past an honest relay. If any entry then fails to count, a forged one may be the cause,
so all are checked at once.
"""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self, cast

import msgspec

from social_harness._conversation._attached import AttachmentKeys
from social_harness._conversation._bodies import (
    Act,
    Commit,
    Decline,
    EffectsReport,
    Endorse,
    Reason,
    ReportedEffect,
    Secret,
    Terms,
)
from social_harness._conversation._forgery import first_forgery
from social_harness._conversation._links import read_link
from social_harness._errors import Invalid
from social_harness._json import decode
from social_harness.identity import Card, Chain, Identity, Signed
from social_harness.identity._internal import check_approval
from social_harness.messaging import Record
from social_harness.messaging._internal import ConversationKey, Entry, Log, commitment, read_entry, unseal
from social_harness.norms import Norm, NormError
from social_harness.norms._internal import FOLD_VERSION, Fold

BODIES = cast(type[Act], Act | Commit | Endorse | EffectsReport)
_SECRETS = tuple[Secret, ...]


class _Late(Invalid):
    """The entry would have counted had it come sooner, and a relay can hold any entry back."""


class UnknownVersion(Invalid):
    """The opening needs a fold that this release lacks. We have its `key`, and so can say that."""

    def __init__(self, version: int, key: ConversationKey) -> None:
        super().__init__(f"it needs version {version} of the fold, and this release has {FOLD_VERSION}")
        self.key = key


class _Versioned(msgspec.Struct):
    """What the terms of every version have in common. A later one may have keys that we do not know."""

    fold: int


@dataclass(slots=True)
class Judged:
    """What one entry after the opening meant."""

    seq: int
    time: int
    member: str
    kind: Literal["act", "commit", "timeout", "decline", "endorse", "report", "say"]  # "say" if unreadable
    turn: int  # the turn that it claims to answer
    step: str | None  # the step that was open when it arrived
    act: Act | None = None
    fields: dict[str, Any] = field(default_factory=dict)  # as far as this reader can see them
    opened: Sequence[Secret] = ()
    ignored: str | None = None  # why it changed nothing
    fault: bool = False
    repeats: int | None = None  # the entry in which this member had already answered this turn
    resent: bool = False  # and had said the same there


class Unsealed(NamedTuple):
    """What an opening holds for its members. Nothing in the terms has been checked yet."""

    key: ConversationKey
    terms: Terms


def unseal_opening(log: Log, reader: Identity | bytes) -> Unsealed:
    """Decrypt an opening, with a member's identity or with the conversation's key. Raises `Invalid`."""
    key = ConversationKey(reader if isinstance(reader, bytes) else _unseal_key(log, reader))
    if key.hash != log.opening.key_hash:
        raise Invalid("the conversation key is not the one that the opening pins")
    plaintext = key.decrypt(log.opening.body, log.opener.agent)
    try:
        terms = decode(plaintext, Terms)
    except Invalid:
        _check_version(decode(plaintext, _Versioned).fold, key)
        raise
    _check_version(terms.fold, key)
    return Unsealed(key, terms)


def _check_version(version: int, key: ConversationKey) -> None:
    if not 1 <= version <= FOLD_VERSION:
        raise UnknownVersion(version, key)


class Replica:
    """Reads a log entry by entry, and keeps what it means: the fold, and who has declined or endorsed.

    A member passes its identity, and an auditor the key. Making one compiles and runs the opening's norm,
    and raises `Invalid` if the opening is bad.
    """

    def __init__(
        self,
        log: Log,
        reader: Identity | bytes,
        verify_card: Callable[[Chain], Card] = Card.verify,
        unsealed: Unsealed | None = None,
    ) -> None:
        self.log = log
        self.id = log.id
        self.opener = log.opener.principal
        self.opened_at = log.time
        self.cards = {card.principal: card for card in log.cards.values()}
        self._reader = reader if isinstance(reader, Identity) else None
        self.key, self.terms = unsealed or unseal_opening(log, reader)
        terms = self.terms
        if {member for members in terms.roles.values() for member in members} != self.cards.keys():
            raise Invalid("the roles and the seats name different principals")
        try:
            self.norm = Norm.parse(terms.norm, place="its norm")
            self.fold = Fold(self.norm, terms.roles, terms.params, self.opener)
        except NormError as error:
            raise Invalid(str(error)) from None
        if terms.fold != self.norm.version:  # one that is too high would shut out older members for nothing
            raise Invalid(f"its norm needs version {self.norm.version} of the fold, not {terms.fold}")
        at, scope = log.time / 1000, self.norm.name
        for card in self.cards.values():
            card.check(at, scope)
        self.asked_by = [verify_card(asker.card) for asker in terms.asked_by]
        self._check_keys(terms)
        self.attached = AttachmentKeys()
        self.attached.note(self.opener, self.norm.params, self.fold.params, terms.keys)
        self.link = read_link(terms.attestations, log.opener.agent)
        self.continues = self.link.conversation if self.link else None
        self.thread = self.link.thread if self.link else self.id
        """The id of the conversation with which its thread began, as far as the opener says."""
        self.final_head: str | None = None
        """The head of the record with which it ended."""

        self.messages = 1  # what agents sent, the opening included, without our own bookkeeping
        self.spoke = {self.opener}
        self.declined: set[str] = set()
        self.reasons: dict[str, Reason | Literal["unread"]] = {}
        """Why members declined, as far as their entries show."""
        self.endorsed: set[str] = set()
        self.reports: dict[str, tuple[ReportedEffect, ...]] = {}
        self.unchecked: dict[int, Signed] = {}
        """By their places, the entries whose signatures we have put off checking."""
        self._unopened: set[tuple[str, int, str]] = set()  # private replies, by step, visit and author
        # By member and turn, the first answer's place and hash, packed since a log can be long.
        self._answers: dict[str, dict[int, bytes]] = {member: {} for member in self.cards}
        self.bystander: Card | None = None
        """Our own card, in a step in which we are a bystander."""
        self._sealed_by_us: dict[bytes, Sequence[Secret]] = {}  # by box; snapshots share it
        self._visit = -1
        self._begin_turn()

    @property
    def unread(self) -> set[tuple[str, str]]:
        """The private replies that the rules now read and that did not open, each as its step and author.

        An auditor judges our duties without these, and with all others. The rules read a step's latest
        *closed* visit, so a reply that arrives in the current one must neither add to them nor take away.
        """
        tables = self.fold.scope.values
        return {(step, author) for step, visit, author in self._unopened if tables[step].visit == visit}

    def context(self, author: str) -> str:
        """Binds a commitment or an approval to one member's place in this visit to this step."""
        return f"{self.id}/{self.fold.visit}/{author}"

    def note_sealed(self, box: bytes, secrets: Sequence[Secret]) -> None:
        """Our latest draft has these secrets in a box for ourselves, so we need not open that."""
        self._sealed_by_us.clear()
        self._sealed_by_us[box] = secrets

    def has_answered(self, member: str) -> bool:
        """Whether the log has an answer of this member's to the current turn, even one that did not count."""
        return self.fold.turn in self._answers[member]

    def transcript_version(self) -> int:
        """2 if an auditor of the first release would call this log unsound. It then asks to be upgraded."""
        cards = *self.cards.values(), *self.asked_by
        return 2 if self.norm.version > 1 or any(card.host for card in cards) else 1

    def snapshot(self) -> Self:
        """The current turn as it stands, for drafting a move while more entries come in."""
        frozen = copy(self)
        frozen.fold = self.fold.snapshot()
        frozen._unopened = set(self._unopened)
        return frozen

    def read_ahead(self, records: Sequence[Record]) -> None:
        """Save time on others' records that `apply` is about to get. See `Log.verify_ahead`."""
        if not self.bystander:
            self.log.verify_ahead(records)

    def apply(self, record: Record, opened: Sequence[Secret] = (), *, ours: bool = False) -> Judged:
        """Take in the next record. An auditor also passes the private fields that were opened for it."""
        aside = self.bystander is not None and record.entry.signer != self.bystander.agent
        author, entry = self.log.extend(record, verify=not (ours or aside))
        if aside and entry.kind == "say":
            self.unchecked[len(self.log) - 1] = record.entry
        elif aside:
            read_entry(record.entry)
        fold, member, heads = self.fold, author.principal, self.log.heads
        step = fold.step.name if fold.step else None
        event = Judged(len(heads) - 1, record.time, member, entry.kind, entry.turn, step)
        turn = fold.turn
        try:
            if entry.kind == "say":
                self._say(event, entry, self.key.decrypt(entry.body, author.agent), opened)
            elif fold.end is not None:
                raise Invalid("the conversation had ended")
            elif entry.kind == "decline":
                self._decline(author, entry)
            else:
                self._timeout(entry.turn, record.time)
        except Invalid as error:
            self._check_what_was_put_off()
            event.ignored = str(error)
            informed = (
                entry.seen in self._heads and member not in self.declined and not isinstance(error, _Late)
            )
            answered_twice = event.repeats is not None
            event.fault = not event.resent and (answered_twice or (entry.kind == "say" and informed))
        if fold.turn != turn:
            self._begin_turn()
        else:
            self._heads.add(heads[-1])
        return event

    def _check_what_was_put_off(self) -> None:
        """Check every signature in `unchecked` now. Raises `Invalid` if one is forged."""
        if forgery := first_forgery(self.unchecked):
            raise Invalid(f"in entry {forgery.seq}, {forgery.why}")
        self.unchecked = {}

    def _begin_turn(self) -> None:
        fold, log = self.fold, self.log
        self.deadline = log.time + round(fold.within * 1000)
        """The relay's time, in milliseconds, from which a timeout of the current turn counts."""
        self._heads = {log.heads[-1]}
        if fold.end is not None:
            self.final_head, self.bystander = log.heads[-1], None
        if self._visit != fold.visit:
            self._visit, self._entered = fold.visit, log.time
            us = self._reader and self._reader.card
            self.bystander = us if us and fold.is_bystander(us.principal) else None

    def _decline(self, author: Card, entry: Entry) -> None:
        member = author.principal
        if member in self.declined:
            raise Invalid("it had declined already")
        self.declined.add(member)
        self.fold.withdraw(member)
        if not entry.body and not entry.turn:  # it had no use of the key, and knew of no turn
            self.reasons[member] = "unread"
        elif entry.body:
            with suppress(Invalid):  # the first release ignores a body, so a bad one must not undo a decline
                if reason := decode(self.key.decrypt(entry.body, author.agent), Decline).reason:
                    self.reasons[member] = reason

    def _timeout(self, turn: int, time: int) -> None:
        if turn != self.fold.turn:
            raise Invalid("that turn was not open")
        if time < self.deadline:
            raise Invalid("the deadline had not passed")
        self.fold.timeout()

    def _say(self, event: Judged, entry: Entry, plaintext: bytes, opened: Sequence[Secret]) -> None:
        body: Act | Commit | Endorse | EffectsReport = decode(plaintext, BODIES)
        fold, member = self.fold, event.member
        if isinstance(body, Act):
            if body.keys:
                self._check_keys(body)
            event.kind, event.act = "act", body
            if not body.salt or fold.phase != "reveal":  # a reveal was counted at its commitment
                self.messages += 1
        elif isinstance(body, Commit):
            event.kind = "commit"
            self.messages += 1
        else:
            self._last_word(event, entry, body)
            return
        answer = event.seq.to_bytes(8) + hashlib.sha256(plaintext).digest()
        if (earlier := self._answers[member].setdefault(entry.turn, answer)) is not answer:
            event.repeats = first = int.from_bytes(earlier[:8])
            event.resent = earlier[8:] == answer[8:]
            raise Invalid(f"its author had already answered that turn, in entry {first}")
        if fold.end is not None:
            raise Invalid("the conversation had ended")
        if entry.turn != fold.turn:
            raise Invalid("that turn was not open")
        if entry.seen not in self._heads:  # consent given in one history must not count in another
            raise Invalid("its author had not seen this turn begin")
        if isinstance(body, Act):
            self._act(event, body, plaintext, opened)
        else:
            fold.commit(member, body.digest)
        self.spoke.add(member)

    def _last_word(self, event: Judged, entry: Entry, body: Endorse | EffectsReport) -> None:
        event.kind = "report" if isinstance(body, EffectsReport) else "endorse"
        if self.fold.end is None or entry.seen not in self._heads:
            raise Invalid("it speaks of an end that this log has not reached")
        self.endorsed.add(event.member)
        if isinstance(body, EffectsReport):
            self.reports.setdefault(event.member, body.results)

    def _act(self, event: Judged, act: Act, plaintext: bytes, opened: Sequence[Secret]) -> None:
        fold, member, step = self.fold, event.member, self.fold.step
        assert step
        revealing, private = fold.phase == "reveal", step.private
        if revealing and fold.commitments.get(member) != commitment(f"act/{self.context(member)}", plaintext):
            raise Invalid("it is not what its author had committed to")
        if act.fields if private else act.parts:
            raise Invalid(f"the fields of this step are {'private' if private else 'public'}")
        if (rule := step.acts.get(act.name)) and rule.approval:
            if act.approval is None:
                raise Invalid(f"the act {act.name} needs its principal's approval")
            # Others decide when a reveal is due, so its approval is judged from the start of the step.
            at, subject = self._entered if revealing else event.time, act.subject(self.context(member))
            check_approval(act.approval, member, subject, 0)
            try:
                check_approval(act.approval, member, subject, at / 1000)
            except Invalid as error:
                raise _Late(str(error)) from None
        fields, secrets, unread = act.fields, opened, False
        if self.bystander and member != self.bystander.principal:
            fold.act(member, act.name, {})  # no honest author has a part for us
            return
        if private:
            try:
                fields, secrets = self._open(act, self.context(member), opened)
            except Invalid:  # only its reader can tell, so this must not decide whether the act counts
                fields, secrets, unread = {}, (), True
        visit = fold.visit  # the act may close it
        fold.act(member, act.name, fields)
        event.fields, event.opened = fields, secrets
        if self.terms.fold > 1:
            keys = act.keys | {hash: key for secret in secrets for hash, key in secret.keys.items()}
            self.attached.note(member, step.acts[act.name].fields, fields, keys)
        if unread:
            self._unopened.add((step.name, visit, member))

    def _check_keys(self, part: Terms | Act | Secret) -> None:
        """The first release cannot read a part that has keys, and all members must agree on what counts."""
        if part.keys and self.terms.fold == 1:
            raise Invalid("version 1 of the fold has no attachments")

    def _open(
        self, act: Act, context: str, secrets: Sequence[Secret]
    ) -> tuple[dict[str, Any], Sequence[Secret]]:
        """The fields and secrets that we can read of a private act. An auditor brings the `secrets`."""
        parts = {part.reader: part for part in act.parts}
        if self._reader and (part := parts.get(self._reader.card.principal)):
            secrets = self._sealed_by_us.get(part.box) or decode(
                unseal(part.box, self._reader, context), _SECRETS
            )
            if any(secret.reader != part.reader for secret in secrets):
                raise Invalid("a private field is for another reader")
            # Otherwise the author could later open a value that we never saw, and frame us with it.
            if not len({secret.field for secret in secrets}) == len(secrets) == len(part.commitments):
                raise Invalid("the private fields are not all that their author committed to")
        for secret in secrets:
            self._check_keys(secret)
            if (
                secret.reader not in parts
                or secret.commitment(context) not in parts[secret.reader].commitments
            ):
                raise Invalid("a private field is not what its author committed to")
        return {secret.field: decode(secret.value, object) for secret in secrets}, secrets


def _unseal_key(log: Log, reader: Identity) -> bytes:
    for seat, card in zip(log.opening.seats, log.cards.values(), strict=True):
        if (card.agent, card.principal) == (reader.card.agent, reader.card.principal):
            return unseal(seat.key, reader, f"key/{log.opener.agent}")
    raise Invalid("we have no seat in it")
