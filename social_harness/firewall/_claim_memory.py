"""What an agent remembers of others' claims.

A store that counts records is captured by whatever is repeated most, above all by its own reader. This one
counts principals. A claim stays exactly as its origin signed it, so a copy is the same claim whoever brings
it. Only `witness` signs. What the agent concludes goes through `remember`, and never gains any weight.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from fnmatch import fnmatchcase
from math import fsum, isclose
from typing import Self

from social_harness._clock import Clock, now
from social_harness._errors import InputError, Invalid, Refused
from social_harness._files import FilePath
from social_harness._json import encode
from social_harness._text import quote
from social_harness.firewall._claim import SUBJECT_CHARS_MAX, VALUE_CHARS_MAX, Claim, Verified, plain, verify
from social_harness.firewall._claim_store import ClaimStore
from social_harness.identity import Card, Contacts, Identity, Signed
from social_harness.identity._internal import counts_as

SKEW_S_MAX = 300  # a claim dated later than this would outrank its own retraction


@dataclass(frozen=True)
class Account:
    """One value for a subject, and the principals who stand behind it, under our names for them."""

    value: str
    origins: tuple[str, ...]
    authoritative: bool
    weight: float
    """Its share of the trust in the origins that decide: the authorities if any spoke, or else all."""


@dataclass(frozen=True)
class Recollection:
    """All accounts of a subject, the weightiest first. `str()` of it is one line, fit for a prompt."""

    subject: str
    accounts: tuple[Account, ...]

    @property
    def answer(self) -> str | None:
        """The value that outweighs each of the others. None if nobody credible spoke, or on a tie."""
        first, second, *_ = *(account.weight for account in self.accounts), 0.0, 0.0
        return None if isclose(first, second) else self.accounts[0].value

    @property
    def disputed(self) -> bool:
        """Whether more than one value has somebody behind it."""
        return sum(bool(account.origins) for account in self.accounts) > 1

    def __str__(self) -> str:
        def line(account: Account) -> str:
            if not account.origins:
                return f"{quote(account.value)} is your own note, which nobody backs"
            who = ", ".join(map(_name, account.origins)) + " (with authority)" * account.authoritative
            return f"{quote(account.value)} according to {who}, weight {account.weight:.2f}"

        head = f"{quote(self.subject)}{' is disputed' * self.disputed}"
        return f"{head}: {'; '.join(map(line, self.accounts)) or 'nothing is known'}"


class ClaimMemory:
    """One principal's memory of claims, in a SQLite file, or in memory if there is no `path`.

    A harness has one under its policy, as `harness.memory` and `turn.memory`.

    `authorities` maps patterns of subjects, such as "room/*", to the contacts whose word outranks all others
    there. Subjects that match a `private` pattern cannot be cited. `trust` scores an origin's card from 0
    to 1. `check` is given each text before it is cited, and raises `Refused` to keep it in. A stand-in's
    claims count only if we are its host, or its host is among `hosts`.
    """

    def __init__(
        self,
        identity: Identity,
        contacts: Contacts,
        path: FilePath | None = None,
        *,
        authorities: Mapping[str, Iterable[str]] | None = None,
        private: Iterable[str] = (),
        trust: Callable[[Card], float] = lambda card: 1.0,
        check: Callable[[str], object] = lambda text: None,
        clock: Clock = now,
        hosts: Iterable[str] = (),
    ) -> None:
        self._identity, self._contacts, self._me = identity, contacts, identity.card.principal
        self._trust, self._check, self._clock = trust, check, clock
        self._private = [_pattern(text) for text in _many(private)]
        self._authorities = [
            (_pattern(text), {self._principal(name) for name in _many(names)})
            for text, names in (authorities or {}).items()
        ]
        self._hosts = {
            self._me,
            *(who if who.startswith("did:") else self._principal(who) for who in _many(hosts)),
        }
        self._store = ClaimStore(path, self._me)
        self._sealed: Callable[[], bool] = lambda: False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the database. A harness does this for its own memory."""
        self._store.close()

    def witness(self, subject: str, value: str) -> None:
        """Sign what our principal knows first-hand. Never pass it a model's answer, or hearsay."""
        self._sign(subject, _text(value, "value", VALUE_CHARS_MAX))

    def retract(self, subject: str) -> None:
        """Take back what we witnessed. The retraction travels like a claim."""
        self._sign(subject, None)

    def hear(self, claim: Signed) -> bool:
        """Take in a claim, whoever brought it, and say whether it was news.

        Raises `Invalid` if it is not a genuine claim, and `Refused` if its origin does not count with us.
        """
        self._check_unsealed()
        heard, at = verify(encode(claim)), self._clock()
        if heard.claim.at_ms / 1000 > at + SKEW_S_MAX:
            raise Invalid("the claim is dated in the future")
        heard.card.check(at)
        if not self._is_independent(heard.card):
            raise Refused(
                f"the claim's origin, {self._label(heard.card)}, is a stand-in that we do not accept"
            )
        if not self._counts(heard.card, at):
            raise Refused(f"the claim's origin, {self._contacts.label(heard.card)}, is unknown or revoked")
        return self._store.add(heard, at, lambda card: self._contacts.revoked(card, at))

    def remember(self, subject: str, value: str) -> None:
        """Write down the agent's own conclusion.

        If it restates an account, it has that account's origins and falls with them. Otherwise it is kept
        as the subject's one note, with no origin and no weight.
        """
        self._check_unsealed()
        key, value = _key(subject), _text(value, "value", VALUE_CHARS_MAX)
        restated = plain(value) in {plain(each.claim.value or "") for each in self._standing(key)}
        self._store.set_note(key, None if restated else value)

    def recall(self, subject: str) -> Recollection:
        """Weigh each principal's latest word once, with the trust, contacts and revocations of now."""
        key = _key(subject)
        claims = [each for each in self._standing(key) if each.claim.value is not None]
        trust = {each.card.principal: self._trust_in(each.card) for each in claims}
        named = (principals for pattern, principals in self._authorities if fnmatchcase(key, pattern))
        authorities = {who for principals in named for who in principals if trust.get(who)}
        deciding = {who: trust[who] for who in authorities} or trust
        total = fsum(deciding.values()) or 1.0

        backers: dict[str, list[Verified]] = defaultdict(list)
        for each in claims:
            backers[plain(each.claim.value or "")].append(each)
        accounts = [
            Account(
                value=group[0].claim.value or "",
                origins=tuple(sorted(self._label(each.card) for each in group)),
                authoritative=any(each.card.principal in authorities for each in group),
                weight=fsum(deciding.get(each.card.principal, 0.0) for each in group) / total,
            )
            for group in backers.values()
        ]
        accounts.sort(key=lambda account: (-account.weight, account.value))
        if (note := self._store.note(key)) and plain(note) not in backers:
            accounts.append(Account(note, (), False, 0.0))
        return Recollection(key, tuple(accounts))

    def cite(self, subject: str) -> list[Signed]:
        """The claims on a subject as their origins signed them, dissent and retractions included.

        This is the only way out of the memory. Raises `Refused` if the subject is private or holds a secret.
        """
        key = _key(subject)
        if any(fnmatchcase(key, pattern) for pattern in self._private):
            raise Refused(f"the subject {key!r} is private")
        claims = self._standing(key)
        for each in claims:
            self._check(each.claim.subject)
            self._check(each.claim.value or "")
        return [each.signed for each in claims]

    def subjects(self) -> list[str]:
        """Every subject that takes up room, including those on which nothing stands any more."""
        return self._store.subjects()

    def forget(self, subject: str) -> None:
        """Make room by dropping all on a subject. Its retractions go too, so an old claim can come back."""
        self._check_unsealed()
        self._store.forget(_key(subject))

    def _check_unsealed(self) -> None:
        if self._sealed():
            raise Refused("this turn has seen a private fact, so it cannot change what other turns recall")

    def _standing(self, key: str) -> list[Verified]:
        """Each principal's latest word."""
        at, claims = self._clock(), sorted(self._store.claims(key), key=lambda each: each.order)
        latest = {each.card.principal: each for each in claims if self._counts(each.card, at)}
        return [each for each in latest.values() if at < each.card.expires]

    def _counts(self, card: Card, at: float) -> bool:
        # A thief chooses the dates that it signs, so a revocation takes all of a key's claims with it.
        known = card.principal == self._me or self._contacts.knows(card, at)
        return known and self._is_independent(card) and not self._contacts.revoked(card, at)

    def _is_independent(self, card: Card) -> bool:
        return card.principal == self._me or counts_as(card, self._contacts, self._hosts) is card

    def _sign(self, subject: str, value: str | None) -> None:
        subject = _text(subject, "subject", SUBJECT_CHARS_MAX)
        ours = [
            each.claim.at_ms for each in self._standing(plain(subject)) if each.card.principal == self._me
        ]
        at_ms = max(int(self._clock() * 1000), max(ours, default=0) + 1)
        self.hear(self._identity.sign(Claim(subject, value, at_ms, self._identity.card.chain)))

    def _trust_in(self, card: Card) -> float:
        return 1.0 if card.principal == self._me else max(0.0, min(self._trust(card), 1.0))

    def _label(self, card: Card) -> str:
        return self._identity.card.name if card.principal == self._me else self._contacts.label(card)

    def _principal(self, name: str) -> str:
        ours = name == self._me or plain(name) == plain(self._identity.card.name)
        return self._me if ours and not self._contacts.get(name) else self._contacts[name].principal


def sealed(memory: ClaimMemory, when: Callable[[], bool]) -> ClaimMemory:
    """The same memory, which cannot be changed through this object while `when` holds."""
    view = copy(memory)
    view._sealed = when
    return view


def closed_when_idle(memory: ClaimMemory) -> ClaimMemory:
    """The same memory, whose file the running event loop from now on keeps closed between uses."""
    memory._store.close_when_idle()
    return memory


def _key(subject: str) -> str:
    return plain(_text(subject, "subject", SUBJECT_CHARS_MAX))


def _text(text: str, what: str, chars_max: int) -> str:
    if not isinstance(text, str) or not text.strip() or len(text) > chars_max:
        raise InputError(f"a claim's {what} is a text of 1 to {chars_max:,} characters, not {text!r:.40}")
    return text.encode(errors="replace").decode()  # JSON can carry half of a surrogate pair; UTF-8 cannot


def _pattern(text: str) -> str:
    """Only `*` is special. If brackets were too, a private "[HR] *" would silently protect nothing."""
    return re.sub(r"[\[?]", r"[\g<0>]", plain(text))


def _many(names: Iterable[str]) -> Iterable[str]:
    return [names] if isinstance(names, str) else names


def _name(label: str) -> str:
    """A name that someone who is no contact has claimed is that person's text."""
    return str(quote(label)) if "(unverified " in label else label
