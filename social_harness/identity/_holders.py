"""The two holders of private keys: a principal, and an agent that acts for one."""

import os
from collections.abc import Iterable
from datetime import datetime
from typing import Self, cast

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from social_harness._clock import now
from social_harness._errors import InputError, Invalid
from social_harness._files import FilePath
from social_harness._json import Wire
from social_harness._times import Duration, moment, seconds
from social_harness.identity._cards import Card, Chain, Grant, Revocation, Voucher
from social_harness.identity._keyfile import SIGNED_ELSEWHERE, load_secret, save_secret
from social_harness.identity._keys import Key, Random, Signed, Statement
from social_harness.identity._signers import RemoteKey, Signer


class _PrincipalSecret(Wire, frozen=True):
    """What a principal's key file holds."""

    name: str
    seed: bytes


class _AgentSecret(Wire, frozen=True):
    """What an agent's key file holds. The seed is empty if a signer has the key."""

    seed: bytes
    decryption_key: bytes
    card: Chain


class _Probe(Statement, frozen=True):
    """Means nothing. It is signed only to see that a signer works."""

    purpose = "probe"


class _KeyHolder:
    """What a principal and an agent can both do with a private key: sign, delegate and revoke.

    If a `Signer` has the key, whatever signs and is not async must be called outside the event loop.
    """

    def __init__(self, key: Key | Signer, random: Random) -> None:
        self._key = _usable(key)
        self._random = random

    def sign(self, statement: Statement) -> Signed:
        """Sign a statement with this key, so that anyone can check who made it."""
        return self._key.sign(statement)

    async def asign(self, statement: Statement) -> Signed:
        """Like `sign`, for a key that may be with a `Signer`. Raises `Refused` if the signer fails."""
        return await self._key.asign(statement)

    def revoke(self, card: Card, *, effective: datetime | str | None = None) -> Signed:
        """Sign a revocation of an agent that was delegated from this key, and of its sub-agents.

        It counts from now, or from `effective`, such as when the key was lost. Others honour it once they
        have passed it to `Contacts.revoke`.
        """
        if not isinstance(card, Card):
            raise InputError(f"expected a card, not {card!r:.70}", hint="an identity has one, as `.card`")
        if self._key.id not in card.lineage:
            raise InputError(f"the card of {card.name!r} was not delegated from this key")
        return self._revoke(card.agent, effective)

    def _revoke(self, key: str, effective: datetime | str | None) -> Signed:
        return self.sign(Revocation(key, int(moment(effective).timestamp() if effective else now())))

    def _grant(
        self,
        principal: str,
        name: str,
        scopes: Iterable[str],
        expires: float,
        above: Chain,
        signer: Signer | None,
    ) -> "Identity":
        """Make keys for a new agent, whose card is the chain `above` and one more grant, signed by us."""
        if not isinstance(name, str):
            raise InputError(f"a name is text, not {name!r:.70}")
        key = Key(self._random(32)) if signer is None else signer
        secret = X25519PrivateKey.from_private_bytes(self._random(32))
        names = tuple(sorted([scopes] if isinstance(scopes, str) else scopes))
        public = secret.public_key().public_bytes_raw()
        grant = Grant(principal, _usable(key).id, public, name.strip(), names, int(now()), int(expires))
        try:
            card = Card.verify(Chain((*above.grants, self.sign(grant)), above.vouchers))
        except Invalid as error:
            hint = "a name has 1 to 64 characters, and a delegation can only narrow"
            raise InputError(f"cannot make a card for {name!r:.70}: {error}", hint=hint) from None
        return Identity(key, secret, card, self._random)


class Principal(_KeyHolder):
    """A person or organisation. It signs cards, approvals and revocations; a running agent never needs it.

    Get one from `generate` or `load`. If a `Signer` keeps its key elsewhere, call `Principal(name, signer)`.
    """

    name: str
    id: str

    def __init__(self, name: str, signer: Signer) -> None:
        super().__init__(signer, os.urandom)
        self.name = name
        self.id = self._key.id

    @classmethod
    def generate(cls, name: str, *, random: Random = os.urandom) -> Self:
        """A principal with a new key. Save it, since a lost key cannot be made again."""
        return cls._holding(name, Key(random(32)), random)

    @classmethod
    def _holding(cls, name: str, key: Key, random: Random = os.urandom) -> Self:
        """A principal whose key is in this process. `Key` is private, so `__init__` does not name it."""
        principal = cls(name, cast(Signer, key))
        principal._random = random
        return principal

    def agent(
        self,
        name: str | None = None,
        *,
        scopes: Iterable[str] = ("*",),
        lifetime: Duration = "365d",
        vouchers: Iterable[Signed] = (),
        signer: Signer | None = None,
    ) -> "Identity":
        """Make keys for an agent that may act for this principal in the norms that `scopes` names.

        With a `signer`, the agent signs with that one's key, and only its key for decrypting is made here.
        """
        listed = tuple(vouchers) if isinstance(vouchers, Iterable) else None
        if listed is None or not all(isinstance(each, Signed) for each in listed):
            hint = "give a list of what `vouch` returns, even if there is only one"
            raise InputError(f"expected signed vouchers, not {vouchers!r:.70}", place="vouchers", hint=hint)
        above = Chain((), listed)
        return self._grant(self.id, name or self.name, scopes, now() + seconds(lifetime), above, signer)

    def vouch(self, principal: str, *, lifetime: Duration = "365d") -> Signed:
        """Sign a voucher for the principal with this id, who passes it to `agent` for its cards.

        Whoever lists us among the `vouchers` of its contacts then knows that principal too.
        """
        if not (isinstance(principal, str) and principal.startswith("did:key:")):
            raise InputError(
                f"{principal!r:.70} is not a principal's id", hint="a principal has one, as `.id`"
            )
        return self.sign(Voucher(principal, int(now() + seconds(lifetime))))

    def team(self, *names: str, lifetime: Duration = "365d") -> list["Identity"]:
        """Make an agent for each name, each with a new principal of its own that this one vouches for."""
        members = [Principal.generate(name, random=self._random) for name in names]
        return [
            member.agent(lifetime=lifetime, vouchers=[self.vouch(member.id, lifetime=lifetime)])
            for member in members
        ]

    def retire(self, *, effective: datetime | str | None = None) -> Signed:
        """Sign a revocation of this principal's own key, and with it of all its agents."""
        return self._revoke(self.id, effective)

    def save(self, path: FilePath, *, passphrase: str | None = None, overwrite: bool = False) -> None:
        """Write the private key to a file that only its owner can read, encrypted if given a passphrase.

        Raises `InputError` if a file is there already, unless `overwrite` is set.
        """
        if isinstance(self._key, RemoteKey):
            raise InputError("its signer has the key, so there is nothing to save", place=path)
        save_secret(path, "principal", _PrincipalSecret(self.name, self._key.seed), passphrase, overwrite)

    @classmethod
    def load(cls, path: FilePath, *, passphrase: str | None = None) -> Self:
        """Read a file that `save` wrote.

        Raises `InputError` if it is damaged, if other users can read it, or if the passphrase is wrong.
        """
        with load_secret(path, "principal", _PrincipalSecret, passphrase) as secret:
            return cls._holding(secret.name, Key(secret.seed))

    def __repr__(self) -> str:
        return f"<Principal {self.name!r} {self.id}>"


class Identity(_KeyHolder):
    """An agent's private keys, and the card that says whom it acts for.

    Get one from `Principal.agent`, `generate` or `load`.
    """

    card: Card

    def __init__(
        self, key: Key | Signer, secret: X25519PrivateKey, card: Card, random: Random = os.urandom
    ) -> None:
        super().__init__(key, random)
        self.card = card
        self.decryption_key = secret

    @classmethod
    def generate(cls, name: str, *, random: Random = os.urandom) -> "Identity":
        """Make an agent of a new principal, whose own key is thrown away.

        To approve or revoke anything later, make a `Principal` and call its `agent`.
        """
        return Principal.generate(name, random=random).agent()

    def delegate(
        self,
        name: str,
        *,
        scopes: Iterable[str] | None = None,
        lifetime: Duration | None = None,
        signer: Signer | None = None,
    ) -> "Identity":
        """Make keys for a sub-agent, with no more scopes and no longer a life than this one has."""
        card = self.card
        expires = card.expires if lifetime is None else min(card.expires, now() + seconds(lifetime))
        return self._grant(
            card.principal, name, card.scopes if scopes is None else scopes, expires, card.chain, signer
        )

    def save(self, path: FilePath, *, passphrase: str | None = None, overwrite: bool = False) -> None:
        """Write the keys and card to a file that only its owner can read, encrypted if given a passphrase.

        Raises `InputError` if a file is there already, unless `overwrite` is set.
        """
        seed = self._key.seed if isinstance(self._key, Key) else b""
        secret = _AgentSecret(seed, self.decryption_key.private_bytes_raw(), self.card.chain)
        save_secret(path, "agent" if seed else SIGNED_ELSEWHERE, secret, passphrase, overwrite)

    @classmethod
    def load(cls, path: FilePath, *, passphrase: str | None = None, signer: Signer | None = None) -> Self:
        """Read a file that `save` wrote. An agent that was made with a `signer` needs it again.

        Raises `InputError` if it is damaged, if other users can read it, or if the passphrase is wrong.
        """
        with load_secret(path, SIGNED_ELSEWHERE if signer else "agent", _AgentSecret, passphrase) as secret:
            card = Card.verify(secret.card)
            key = signer or Key(secret.seed)
            key_id = _usable(key).id
            if signer and key_id != card.agent:
                raise InputError("the signer has another key than this agent's", place=path)
            private = X25519PrivateKey.from_private_bytes(secret.decryption_key)
            if key_id != card.agent or private.public_key().public_bytes_raw() != card.encryption_key:
                raise Invalid("the keys do not match the card")
            return cls(key, private, card)

    def __repr__(self) -> str:
        return f"<Identity {self.card.name!r} for {self.card.principal}>"


def _usable(key: Key | Signer) -> Key | RemoteKey:
    """Either kind of key as something that has an `id`, and can sign statements."""
    return key if isinstance(key, Key) else RemoteKey(key)


def derived_secret(principal: Principal, use: str, salt: bytes) -> bytes:
    """A secret that only the holder of the principal's key can work out, so that it need not be stored."""
    if not isinstance(principal._key, Key):
        raise InputError("this principal's key is with a signer, so no secret can be derived from it")
    return HKDF(SHA256(), 32, salt, f"social-harness/1/{use}".encode()).derive(principal._key.seed)


def signs_at_once(identity: Identity) -> bool:
    """Whether its key is in this process, so that `sign` may be called anywhere."""
    return isinstance(identity._key, Key)


async def check_signer(identity: Identity) -> None:
    """Raise `Refused` if its key is with a signer that does not work."""
    if not signs_at_once(identity):
        await identity.asign(_Probe())
