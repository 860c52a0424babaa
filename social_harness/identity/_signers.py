"""Keys that are kept elsewhere, such as in a key management service, and used through a `Signer`."""

import asyncio
from collections.abc import Awaitable
from typing import Protocol

import anyio
from cryptography.exceptions import InvalidSignature

from social_harness._async import call_back
from social_harness._clock import running_loop
from social_harness._errors import InputError, Invalid, Unavailable
from social_harness._pace import give_way
from social_harness.identity._keys import Signed, Statement, did_of, public_key, to_sign

SIGNING_S = 10  # for one signature, after which the signer counts as having failed


class Signer(Protocol):
    """An Ed25519 private key that this process can use but does not hold."""

    @property
    def public_key(self) -> bytes:
        """The 32 raw bytes of the key's public half."""

    def sign(self, message: bytes, /) -> Awaitable[bytes] | bytes:
        """The 64 bytes of the signature on the whole message, by pure Ed25519. It may raise anything."""


class RemoteKey:
    """Does a `Key`'s work through a signer, and believes none of its signatures unchecked.

    A signer's client usually belongs to one event loop. So a thread's call goes to the loop in which the key
    was last used, or else made.
    """

    def __init__(self, signer: Signer) -> None:
        raw = getattr(signer, "public_key", None)
        if not (isinstance(raw, bytes) and callable(getattr(signer, "sign", None))):
            hint = "a signer has `public_key`, which is bytes, and `async def sign(message)`"
            raise InputError(f"a {type(signer).__name__} is no signer", place="signer", hint=hint)
        self.id = did_of(raw)
        try:
            public_key(self.id)
        except Invalid:
            cause = f"these {len(raw):,} bytes are no usable Ed25519 key"
            hint = "give the 32 raw bytes, as from `public_bytes_raw()`, and not PEM or DER"
            raise InputError(cause, place="signer.public_key", hint=hint) from None
        self._signer = signer
        self._loop = running_loop()

    async def asign(self, statement: Statement) -> Signed:
        """Raises `Unavailable` if the signer fails, is late, or signs with another key."""
        self._loop = asyncio.get_running_loop()
        body, message = to_sign(statement)
        try:
            with anyio.move_on_after(SIGNING_S) as waiting:
                signature = await call_back(self._signer.sign, message)
        except Exception as error:
            raise Unavailable(f"the signer failed: {error!r:.300}") from error
        if waiting.cancelled_caught:
            raise Unavailable(f"the signer did not answer within {SIGNING_S} s")
        await give_way()  # a signer's answers come in bursts
        # A bad signature would be journalled as our one answer to a turn, which no relay would ever take.
        try:
            public_key(self.id).verify(signature, message)
        except (InvalidSignature, TypeError):
            raise Unavailable(
                "the signer's answer is not a raw Ed25519 signature by its `public_key`"
            ) from None
        return Signed(self.id, body, bytes(signature))

    def sign(self, statement: Statement) -> Signed:
        """Wait for a signature, which only code outside an event loop may do."""
        if running_loop():
            hint = "make the call in a thread, as in `await asyncio.to_thread(principal.agent)`"
            raise InputError("waiting for the key's signer here would block the event loop", hint=hint)
        if self._loop and self._loop.is_running():
            signing = asyncio.run_coroutine_threadsafe(self.asign(statement), self._loop)
            try:
                return signing.result(2 * SIGNING_S)
            except TimeoutError:
                signing.cancel()
                raise Unavailable("the signer's event loop is blocked, or has stopped") from None
        return asyncio.run(self.asign(statement))
