"""The public face of a relay: its settings, its store, and the way in for members in this process."""

import os
import re
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager

from social_harness._clock import Clock, now
from social_harness._errors import InputError
from social_harness._files import FilePath
from social_harness._times import Duration, seconds
from social_harness.identity import Contacts, Identity
from social_harness.identity._internal import Random
from social_harness.messaging._relay._quota import Quota
from social_harness.messaging._relay._sequencer import Sequencer
from social_harness.messaging._relay._stores._sqlite import SqliteStore
from social_harness.messaging._relay._stores._store import Store
from social_harness.messaging._wire._transport import Connection


class Relay:
    """A relay inside this process.

    It keeps its logs and its key in memory, unless `store` is the path of a SQLite file or a `postgresql://`
    URL. A relay on PostgreSQL works only inside `serve`.

    With `admit`, only those contacts and whoever they vouch for may connect. With `retention`, a
    conversation is deleted, with its attachments, once it has been idle for that long.
    """

    pinned = True
    """Whether a harness can be sure that it reaches the right relay. In one process it always can."""

    def __init__(
        self,
        store: FilePath | None = None,
        *,
        admit: Contacts | None = None,
        quota: Quota | None = None,
        retention: Duration | None = None,
        clock: Clock = now,
        random: Random = os.urandom,
    ) -> None:
        retention_s = None if retention is None else seconds(retention)
        if retention_s == 0:
            raise InputError("a retention of 0 would keep nothing", hint="leave it out to keep everything")
        _expect(Contacts, admit, place="admit")
        _expect(Quota, quota, place="quota")
        self.admit = admit
        self._store = _open(store, random(32))
        self._sequencer = Sequencer(self._store, lambda: self.admit, quota or Quota(), retention_s, clock)

    @property
    def key(self) -> str:
        """The public key that signs this relay's receipts."""
        return self._sequencer.key.id

    def connect(
        self, identity: Identity, since: int, following: Mapping[str, int]
    ) -> AbstractAsyncContextManager[Connection]:
        """Connect a member in this process, with no socket between, while the block runs.

        A harness calls this for you. `Transport.connect` explains the arguments and the errors.
        """
        self._check_served()
        return self._sequencer.session(identity.card, since, following)

    def transfer(self, identity: Identity) -> AbstractAsyncContextManager[object]:
        """Like `connect`, for a connection that carries attachments.

        Only a harness can use what it gives. A `Transport` that wraps this one passes the call on.
        """
        self._check_served()
        return self._sequencer.transfer(identity.card)

    def _check_served(self) -> None:
        if self._store.shared and not self._sequencer.served:
            hint = "run `social-harness relay serve` on it, and give members its ws:// address"
            raise InputError("a relay on PostgreSQL must be served", hint=hint)

    def close(self) -> None:
        """Break every connection and let go of the store."""
        self._sequencer.close()
        self._store.close()


def sequencer_of(relay: Relay) -> Sequencer:
    """The working part of a relay, for a server to share."""
    return relay._sequencer


def _expect(kind: type, value: object, *, place: str) -> None:
    if value is not None and not isinstance(value, kind):
        raise InputError(f"expected {kind.__name__}(...), not {value!r:.70}", place=place)


def _open(store: FilePath | None, seed: bytes) -> Store:
    """Open the store that a path or URL names. `seed` makes the relay's key if the store is new."""
    if not isinstance(store, str | os.PathLike | None):
        raise InputError(f"expected a path or a postgresql:// URL, not {store!r:.70}", place="store")
    url = store.strip() if isinstance(store, str) else ""
    if not (scheme := re.match(r"([A-Za-z][\w+.-]+)://", url)):
        return SqliteStore(store, seed)
    if scheme[1].lower() not in ("postgresql", "postgres"):
        hint = "give the path of a file, or a postgresql:// URL"
        raise InputError(f"a relay cannot keep its store in {scheme[0]}", hint=hint)
    try:
        from social_harness.messaging._relay._stores._postgres import PostgresStore
    except ImportError:
        hint = "install social-harness with its `postgres` extra"
        raise InputError("a PostgreSQL store needs psycopg", hint=hint) from None
    return PostgresStore("postgresql://" + url[scheme.end() :], seed)
