"""The part of a relay that takes in blobs and hands them out, for the members of their conversations."""

from collections.abc import Callable

import anyio

from social_harness._clock import Clock
from social_harness._errors import Refused
from social_harness.identity import Card
from social_harness.messaging._relay._access import expiry_of
from social_harness.messaging._relay._quota import DAY_S, Quota, TokenBucket
from social_harness.messaging._relay._stores._store import Store
from social_harness.messaging._wire._blobs import NO_BLOB, Blob
from social_harness.messaging._wire._transport import NO_SEAT, Disconnected

_BLOB_BYTES_MIN = 16 << 10  # what a blob counts for at least, since each costs a commit of its own


class Depot:
    """Checks each piece against the seats and the quotas."""

    def __init__(self, store: Store, quota: Quota, clock: Clock) -> None:
        self._store = store
        self._quota = quota
        self._clock = clock
        self._bytes = TokenBucket(quota.attachment_bytes_per_day, DAY_S)
        self._turn = anyio.Lock()  # so that an entry never waits for the store behind more than one piece

    async def put(self, card: Card, blob: Blob, number: int, piece: bytes) -> None:
        if not piece or len(piece) != blob.piece_bytes(number):
            raise Refused(f"piece {number} of that attachment cannot have {len(piece):,} bytes")
        async with self._turn:
            if not await self._may_put(card, blob.conversation):
                raise Refused(NO_SEAT)
            # All of it is charged at the start, so that a refusal is quick. A piece sent again is free.
            is_new = number == 0 and not await self._store.has_blob(blob.name)
            cost = self._charge(card.principal, blob.size) if is_new else 0
            try:
                kept = await self._store.put_piece(card.agent, blob, number, piece, int(self._clock() * 1000))
            except Disconnected:  # the member will try again, and must not pay for our failure
                self._bytes.take(card.principal, -cost, self._clock())
                raise
        if not kept:
            raise Refused(f"the relay has no upload of yours that piece {number} continues")

    async def get(self, card: Card, blob: Blob, number: int) -> bytes:
        async with self._turn:
            piece = await self._store.piece(card.agent, blob, number)
        if piece is None:  # which is also all that someone without a seat is told
            raise Refused(NO_BLOB)
        return piece

    async def _may_put(self, card: Card, conversation: str) -> bool:
        """An opening's attachments come before it, from anyone who could open a conversation."""
        if await self._store.places(card.agent, [conversation]):
            return True
        return not expiry_of(card, self._clock()) and not await self._store.has_conversation(conversation)

    def _charge(self, principal: str, size: int) -> int:
        """Count a new blob against the quotas, and return its cost."""
        quota = self._quota
        if size > quota.attachment_bytes:
            raise Refused(f"it has {size:,} bytes, and this relay takes at most {quota.attachment_bytes:,}")
        cost = max(size, _BLOB_BYTES_MIN)
        if not self._bytes.take(principal, cost, self._clock()):
            raise Refused(f"over the quota of {quota.attachment_bytes_per_day:,} bytes of attachments a day")
        return cost


class DepotSession:
    """One agent's `Transfer` with the depot. `check_access` raises if its card would no longer be let in."""

    def __init__(self, depot: Depot, card: Card, check_access: Callable[[], None]) -> None:
        self._depot = depot
        self._card = card
        self._check_access = check_access

    async def put(self, blob: Blob, number: int, piece: bytes) -> None:
        self._check_access()
        await self._depot.put(self._card, blob, number, piece)

    async def get(self, blob: Blob, number: int) -> bytes:
        self._check_access()
        return await self._depot.get(self._card, blob, number)
