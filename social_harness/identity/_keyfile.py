"""Key files: private to their owner, and encrypted if there is a passphrase."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from social_harness._errors import InputError, Invalid
from social_harness._files import FilePath, read_text, write_atomically
from social_harness._json import Wire, decode, encode

W = TypeVar("W", bound=Wire)

SIGNED_ELSEWHERE = "remote-agent"
"""The kind of file for an agent whose key is with a signer. The others are "principal" and "agent"."""

_NONCE = bytes(12)  # each file has its own salt, and so its own key


class KeyLocked(InputError):
    """The key file needs a passphrase, and got none or a wrong one."""


class KeyDamaged(InputError):
    """The file is no key file, or its key cannot be used."""


class _KeyFile(Wire, frozen=True, forbid_unknown_fields=False):  # so that a later version is named as such
    """A key file's JSON. `secret` is encrypted if there is a `salt`, and plain otherwise."""

    format: str
    version: int
    secret: bytes = b""
    salt: bytes | None = None


def save_secret(path: FilePath, kind: str, secret: Wire, passphrase: str | None, overwrite: bool) -> None:
    """Write a key file. `kind` says whose key it is, so that no kind can be loaded as another."""
    if Path(path).exists() and not overwrite:
        raise InputError("a file is already there, and a lost key cannot be made again", place=path)
    data = encode(secret)
    salt = None
    if passphrase:
        salt = os.urandom(16)
        data = _cipher(passphrase, salt).encrypt(_NONCE, data, kind.encode())
    write_atomically(
        path, encode(_KeyFile(f"social-harness/{kind}-key", 1, data, salt)) + b"\n", private=True
    )


@contextmanager
def load_secret(path: FilePath, kind: str, shape: type[W], passphrase: str | None) -> Iterator[W]:
    """Read a key file of this `kind`, and yield its secret as a `shape`.

    If the block raises `Invalid` or `ValueError` over the secret, that is reported as damage to the file.
    """
    text = read_text(path, 100_000)
    if os.name == "posix" and Path(path).stat().st_mode & 0o077:
        raise InputError("other users can read this key file", place=path, hint=f"run: chmod 600 {path}")
    try:
        file = decode(text, _KeyFile)
        if file.format != f"social-harness/{kind}-key":
            hint = (
                "load it with `signer=`" if file.format == f"social-harness/{SIGNED_ELSEWHERE}-key" else None
            )
            raise InputError(f"this is {file.format!r:.50}, not the {kind}'s key", place=path, hint=hint)
        if file.version != 1:
            raise InputError(f"version {file.version} is unknown", place=path, hint="upgrade social-harness")
        data = file.secret
        if file.salt is not None:
            if not passphrase:
                raise KeyLocked("this key needs its passphrase", place=path)
            data = _cipher(passphrase, file.salt).decrypt(_NONCE, data, kind.encode())
        yield decode(data, shape)
    except InvalidTag:
        raise KeyLocked("the passphrase is wrong", place=path) from None
    except InputError:
        raise
    except (Invalid, ValueError) as error:
        raise KeyDamaged(f"this is no key file, or a damaged one: {error}", place=path) from None


def _cipher(passphrase: str, salt: bytes) -> ChaCha20Poly1305:
    """The cipher for one file. Its key is slow to derive, so that guessing passphrases is slow."""
    # Keyboards compose accents differently, and a terminal's bytes need not be UTF-8.
    typed = unicodedata.normalize("NFKC", passphrase).encode(errors="surrogateescape")
    return ChaCha20Poly1305(Scrypt(salt, length=32, n=2**17, r=8, p=1).derive(typed))
