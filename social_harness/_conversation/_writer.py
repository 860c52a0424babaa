"""Writes the entries that a `Replica` reads. It checks nothing: that is the fold's and the firewall's job."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec.structs import replace

from social_harness._conversation._bodies import Act, Body, Commit, Decline, Part, Secret, Terms
from social_harness._conversation._replica import Replica
from social_harness._errors import Invalid
from social_harness._json import encode
from social_harness.identity import Card, Identity, Signed
from social_harness.identity._internal import Random
from social_harness.messaging._internal import (
    ENTRY_BYTES_MAX,
    ConversationKey,
    Entry,
    Opening,
    Seat,
    commitment,
    seal,
)

Kind = Literal["say", "timeout", "decline"]

_SALT_BYTES = 16
_CIPHER_BYTES = 28  # that encryption adds: a nonce and a tag


def draft_opening(
    opener: Card,
    relay: str,
    cards: Iterable[Card],
    terms: Terms,
    random: Random,
    expires: int | None = None,
) -> Opening:
    """An opening with a new key for its conversation, ready to be signed."""
    key, agent = ConversationKey(random(32)), opener.agent
    seats = tuple(Seat(card.chain, seal(key.secret, card, f"key/{agent}")) for card in cards)
    return Opening(relay, seats, key.hash, key.encrypt(encode(terms), agent, random), expires)


class Writer:
    """Writes one member's entries for the replica's current turn."""

    def __init__(self, replica: Replica, identity: Identity, random: Random) -> None:
        self._replica, self.identity, self._random = replica, identity, random
        self._me = identity.card.principal

    def draft(self, name: str, fields: Mapping[str, Any], keys: Mapping[str, bytes] = {}) -> Act:
        """An act with its private fields sealed to their readers, ready for approval.

        `keys` has those of its attachments, by hash.
        """
        replica = self._replica
        shares = replica.fold.split(self._me, name, fields)
        if shares is None:
            return Act(name, dict(fields), unread=self._unread(name), keys=dict(keys))
        own = {
            field: Secret.of(self._me, field, value, self._random(_SALT_BYTES), keys)
            for field, value in fields.items()
        }
        parts = tuple(self._part(reader, share, own) for reader, share in shares.items())
        return Act(name, parts=parts, unread=self._unread(name))

    def commit(self, act: Act) -> tuple[Commit, bytes]:
        """The commitment to send now, and the bytes to reveal later."""
        plaintext = encode(replace(act, salt=self._random(_SALT_BYTES)))
        return Commit(commitment(f"act/{self._replica.context(self._me)}", plaintext)), plaintext

    def check_size(self, plaintext: bytes) -> None:
        """Raises `Invalid` if no relay would take the entry that says this."""
        replica = self._replica
        bare = encode(Entry(replica.id, "say", replica.fold.turn + 1, replica.id, b"123"))
        size = len(bare) + 4 * math.ceil((len(plaintext) + _CIPHER_BYTES) / 3)  # it travels as base64
        if size > ENTRY_BYTES_MAX:
            raise Invalid(
                f"once encrypted for its readers the move takes {size:,} bytes, which is larger than "
                f"the limit of {ENTRY_BYTES_MAX:,} bytes; make it {1.01 - ENTRY_BYTES_MAX / size:.0%} shorter"
            )

    def entry(self, kind: Kind, body: Body | Decline | bytes | None = None) -> Entry:
        """An entry with its body encrypted, ready to be signed."""
        replica, ciphertext = self._replica, b""
        if body is not None:
            plaintext = body if isinstance(body, bytes) else encode(body)
            ciphertext = replica.key.encrypt(plaintext, self.identity.card.agent, self._random)
        return Entry(replica.id, kind, replica.fold.turn, replica.log.heads[-1], ciphertext)

    def sign(self, kind: Kind, body: Body | bytes | None = None) -> Signed:
        """The same entry, signed with a key that is in this process."""
        return self.identity.sign(self.entry(kind, body))

    def say(self, body: Body | bytes) -> Signed:
        return self.sign("say", body)

    def _unread(self, name: str) -> tuple[tuple[str, str], ...]:
        unread = self._replica.unread
        return tuple(sorted(unread & self._replica.fold.private_inputs(self._me, name))) if unread else ()

    def _part(self, reader: str, share: Mapping[str, Any], own: Mapping[str, Secret]) -> Part:
        context = self._replica.context(self._me)
        secrets = tuple(
            own[field] if reader == self._me else own[field].share(reader, value)
            for field, value in share.items()
        )
        box = seal(encode(secrets), self._replica.cards[reader], context)
        if reader == self._me:
            self._replica.note_sealed(box, secrets)
        return Part(reader, tuple(secret.commitment(context) for secret in secrets), box)
