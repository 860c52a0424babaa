"""Encryption: bodies under the conversation's key, and private parts sealed to one reader each."""

import hashlib
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from social_harness._errors import Invalid
from social_harness.identity import Card, Identity
from social_harness.identity._internal import Random

_HPKE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)
_NONCE_BYTES = 12
_public_key = lru_cache(maxsize=4096)(X25519PublicKey.from_public_bytes)


class ConversationKey:
    """Encrypts the bodies of one conversation, so that its members can read them and the relay cannot.

    The opening pins `hash`, so a ciphertext means the same to every member. The author's key is associated
    data, so nobody can pass off another's ciphertext as its own.
    """

    def __init__(self, secret: bytes) -> None:
        if len(secret) != 32:
            raise Invalid("a conversation key has 32 bytes")
        self.secret = secret
        self.hash = commitment("key", secret)
        self._cipher = ChaCha20Poly1305(secret)

    def encrypt(self, plaintext: bytes, author: str, random: Random) -> bytes:
        nonce = random(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plaintext, author.encode())

    def decrypt(self, body: bytes, author: str) -> bytes:
        try:
            return self._cipher.decrypt(body[:_NONCE_BYTES], body[_NONCE_BYTES:], author.encode())
        except (InvalidTag, ValueError):
            raise Invalid("the body does not decrypt") from None


def commitment(context: str, plaintext: bytes) -> str:
    """Binds `plaintext` to `context`, and hides it if it holds a salt."""
    return hashlib.sha256(f"social-harness/1/commitment/{context}\n".encode() + plaintext).hexdigest()


def seal(plaintext: bytes, reader: Card, context: str) -> bytes:
    """Encrypt for one reader. The box opens only in the same `context`."""
    return _HPKE.encrypt(plaintext, _public_key(reader.encryption_key), info=_info(context))


def unseal(box: bytes, reader: Identity, context: str) -> bytes:
    """Open what `seal` made for this reader, or raise `Invalid`."""
    try:
        return _HPKE.decrypt(box, reader.decryption_key, info=_info(context))
    except (InvalidTag, ValueError):
        raise Invalid("the sealed part does not open") from None


def _info(context: str) -> bytes:
    return f"social-harness/1/seal/{context}".encode()
