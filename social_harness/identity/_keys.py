"""Ed25519 keys, written as `did:key`, and the statements that they sign.

Every signature in the library is made over what `to_sign` gives, and checked by `signed_body`.
The arithmetic is libsodium's, which takes half as long as OpenSSL's.
"""

import base64
import hashlib
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from typing import ClassVar, NoReturn, Self, TypeVar

import base58
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from nacl.bindings import crypto_sign, crypto_sign_open, crypto_sign_seed_keypair
from nacl.exceptions import BadSignatureError

from social_harness._errors import Invalid
from social_harness._json import Wire, decode, encode

Random = Callable[[int], bytes]
"""Returns that many random bytes, like `os.urandom`."""

DID_KEY = re.compile("did:key:z[1-9A-HJ-NP-Za-km-z]{47}")
"""What a key looks like as text. The alphabet is base58's."""

_DID = "did:key:z"
_MULTICODEC = b"\xed\x01"  # an Ed25519 public key
_FIELD = 2**255 - 19
_Y_MASK = 2**255 - 1
_ORDER = 2**252 + 27742317777372353535851937790883648493
_Y_OF_ORDER_8 = 0x7A03AC9277FDC74EC6CC392CFA53202A0F67100D760B3CBA4FD84D3D706A17C7
_SMALL_ORDER = {0, 1, _FIELD - 1, _Y_OF_ORDER_8, _FIELD - _Y_OF_ORDER_8}

# Signatures by one key on the empty message, each as R and S, which some libraries accept and we must not.
_PROBE_KEY = "aeae40a263ec0295d8c55577fc9930479e2c47f364e4341f134565b5beeba183"
_PROBES = (
    # It passes only the cofactored equation.
    "bdaaea0efbca7a5befdc8b211fdbccf24cd388ffce75c04f389a72ffb2de0b3c"
    "660b1e0641f215e5177d0e2e0c2463d2d8f7a9fc9a5bf7a7ac07c0ab4dfece07",
    # S is not below the order of the group.
    "305515f1043585a4102374dee024330db32c7700318a3fb0c7658d004d21f4c3"
    "ad3f62fd01e4f31474299a6d0b7cdefdfc48e3ce91526dc822f45a0720c3141f",
    # R is of small order.
    "0100000000000000000000000000000000000000000000000000000000000000"
    "a61bd743f8eab90595e58aac53e7c9b3ce076885d23eb41b8ea30a538053710e",
)


class Statement(Wire, frozen=True):
    """The base of everything that gets signed.

    Each subclass names a `purpose`, which is signed with it, so one kind of statement never passes for
    another.
    """

    purpose: ClassVar[str]


S = TypeVar("S", bound=Statement)
W = TypeVar("W", bound=Wire)


class Signed(Wire, frozen=True):
    """A statement exactly as it was signed. Nothing in it is to be believed before `verify`."""

    signer: str
    body: str
    signature: bytes

    def verify(self, kind: type[S]) -> S:
        """Check the signature, and return the statement as a `kind`.

        Raises `Invalid` unless `signer` signed it for the purpose of that kind.
        """
        return decode(signed_body(self, kind), kind)

    def digest(self) -> bytes:
        """A SHA-256 hash of the signer, signature and body, which identifies this signed statement."""
        return hashlib.sha256(self.signer.encode() + b"\n" + self.signature + self.body.encode()).digest()

    def line(self, label: str) -> str:
        """This as one line of text, to paste into a message. `label` says what it is, as in "revocation"."""
        return to_line(label, self)

    @classmethod
    def parse(cls, label: str, line: str) -> Self:
        """Read what `line` wrote with this label, or raise `Invalid`. The signature is not checked."""
        return from_line(label, line, cls)


class PublicKey:
    """The public half of a key, as `public_key` reads it from an id."""

    def __init__(self, raw: bytes) -> None:
        self._raw = raw

    def verify(self, signature: bytes, message: bytes) -> None:
        """Raise `InvalidSignature` unless this key signed the message."""
        if len(signature) != 64:
            raise InvalidSignature
        try:
            _open(bytes(signature) + message, self._raw)
        except BadSignatureError:
            raise InvalidSignature from None


class Key:
    """A private signing key. Its `id` is the public half."""

    def __init__(self, seed: bytes | None = None) -> None:
        public, self._secret = crypto_sign_seed_keypair(os.urandom(32) if seed is None else bytes(seed))
        self.id = did_of(public)

    def __reduce__(self) -> NoReturn:
        raise TypeError("cannot pickle a private key")

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def seed(self) -> bytes:
        """The 32 secret bytes from which this key can be made again."""
        return self._secret[:32]

    def sign(self, statement: Statement) -> Signed:
        """Sign a statement's JSON, together with its purpose."""
        body, message = to_sign(statement)
        return Signed(self.id, body, crypto_sign(message, self._secret)[:64])

    async def asign(self, statement: Statement) -> Signed:
        return self.sign(statement)


def signed_body(signed: Signed, kind: type[Statement]) -> bytes:
    """Check a signature, and return the JSON that it covers without parsing that. Raises `Invalid`."""
    body = signed.body.encode()
    try:
        public_key(signed.signer).verify(signed.signature, _tag(kind) + body)
    except InvalidSignature:
        raise Invalid(f"the {kind.purpose}'s signature does not verify") from None
    return body


def to_sign(statement: Statement) -> tuple[str, bytes]:
    """A statement's JSON, and the message that its signature covers."""
    body = encode(statement).decode()
    if not body.isascii():  # an opening has to be ASCII, and carries its members' names
        body = re.sub(r"[^\0-\x7f]+", lambda run: json.dumps(run[0])[1:-1], body)
    return body, _tag(type(statement)) + body.encode()


def did_of(raw: bytes) -> str:
    """The id of the public key with these raw bytes."""
    return _DID + base58.b58encode(_MULTICODEC + raw).decode()


def fingerprint(key: str) -> str:
    """128 bits of a key's hash, in groups that two people can read to each other."""
    return hashlib.sha256(key.encode()).digest()[:16].hex(" ", 2)


@lru_cache(maxsize=4096)
def public_key(did: str) -> PublicKey:
    """The public key that a `did:key` spells. Raises `Invalid` if it is malformed or weak.

    Each key has exactly one spelling, so comparing ids compares keys.
    """
    try:
        raw = base58.b58decode(did[len(_DID) :]) if did.startswith(_DID) and len(did) == 56 else b""
    except ValueError:
        raw = b""
    if len(raw) != 34 or not raw.startswith(_MULTICODEC) or _weak(raw[2:]):
        raise Invalid(f"{did!r:.70} is not a usable Ed25519 did:key")
    return PublicKey(raw[2:])


def to_line(label: str, value: Wire) -> str:
    """A value as one line of text: the label, the version of the format, a colon, and JSON in base64."""
    return f"{label}1:{base64.urlsafe_b64encode(encode(value)).decode().rstrip('=')}"


def from_line(label: str, line: str, kind: type[W]) -> W:
    """Read what `to_line` wrote, or raise `Invalid`.

    Mail programs wrap, indent and quote long lines, so all of that is passed over.
    """
    if not isinstance(line, str):
        raise Invalid(f"a {label} is a line of text, not {line!r:.70}")
    head, _, text = "".join(line[:100_000].split()).replace(">", "").strip("\ufeff\"'`<").partition(":")
    if head.lower() != f"{label}1":
        raise Invalid(f"a {label} starts with `{label}1:`; another number there needs a later release")
    try:
        return decode(base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True), kind)
    except (ValueError, Invalid):
        raise Invalid(f"the {label} is cut off or damaged") from None


@cache
def _tag(kind: type[Statement]) -> bytes:
    """What is signed in front of a statement, to bind the signature to this library and this purpose."""
    return f"social-harness/1/{kind.purpose}\n".encode()


def _number(raw: bytes) -> int:
    return int.from_bytes(raw, "little")


def _weak(point: bytes) -> bool:
    """Whether a curve point is of small order, or is not in its canonical encoding.

    Libraries disagree on these points, and with some of them one signature fits every message.
    """
    y = _number(point) & _Y_MASK
    return y >= _FIELD or y in _SMALL_ORDER


def _open_with_openssl(signed: bytes, key: bytes) -> None:
    if _weak(signed[:32]) or _number(signed[32:64]) >= _ORDER:
        raise InvalidSignature
    Ed25519PublicKey.from_public_bytes(key).verify(signed[:64], signed[64:])


def _strict_opener() -> Callable[[bytes, bytes], object]:
    """What checks a signature followed by its message, by exactly the rules of the wire format.

    Those are libsodium's own, in its releases up to 1.0.22 at least. But PyNaCl can be linked to any version
    or build, and a member with a more lenient one would read a log differently from the others.
    """
    for probe in _PROBES:
        with suppress(BadSignatureError):
            crypto_sign_open(bytes.fromhex(probe), bytes.fromhex(_PROBE_KEY))
            return _open_with_openssl
    return crypto_sign_open


_open = _strict_opener()
