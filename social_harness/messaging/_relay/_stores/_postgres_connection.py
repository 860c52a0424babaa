"""One blocking connection to PostgreSQL. It is used from a thread, which works under any event loop."""

import socket
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import psycopg

from social_harness.messaging._relay._stores._sql import Sql
from social_harness.messaging._relay._stores._store import Page

T = TypeVar("T")

CHANNEL = "social_harness"

_SESSION = """
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '10s';  -- a frozen relay must let go of its locks
    SET lock_timeout = '15s';
    SET enable_seqscan = off;  -- a plan made while the tables were empty would be kept as they grow
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') <> 'remote_apply'"""
_NEWS_AT_ONCE = 90  # a notification holds 8,000 bytes


class PostgresConnection:
    """The `Sql` of PostgreSQL. `close` frees a thread that waits on it, even if the server hangs."""

    for_update = " FOR UPDATE"

    def __init__(self, settings: dict[str, Any]) -> None:
        self.raw = psycopg.connect(**settings, autocommit=True)
        self.raw.add_notice_handler(self._note_warning)
        self.pid = self.raw.info.backend_pid
        self.turn = anyio.Lock(fast_acquire=True)  # so that waiting takes no thread
        self.thread = anyio.CapacityLimiter(1)  # so that it never waits for a place in the common pool
        self.in_use = threading.Lock()  # a thread that was left behind may still be at work
        self._socket = socket.socket(fileno=socket.dup(self.raw.fileno()))
        self._cursor = self.raw.cursor(binary=True)
        self._warning: str | None = None

    def configure(self) -> None:
        """Set what a relay needs of its session. It comes before any other use."""
        self.raw.execute(_SESSION)

    def run(self, query: str, *values: object) -> list[Any]:
        self._cursor.execute(query.replace("?", "%s"), values)
        return self._cursor.fetchall() if self._cursor.rownumber is not None else []

    def among(self, query: str, values: Sequence[object], *first: object) -> list[Any]:
        return self.run(query.format("= ANY(%b)"), *first, list(values)) if values else []

    def insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            with self.raw.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)

    def advance(self, tips: Sequence[Sequence[object]]) -> None:
        self.run(
            """UPDATE conversations c SET length = t.length, head = t.head, time = t.time, bytes = t.bytes
            FROM unnest(%b::int8[], %b::int8[], %b::text[], %b::int8[], %b::int8[])
                AS t (arrival, length, head, time, bytes) WHERE c.arrival = t.arrival""",
            *map(list, zip(*tips, strict=True)),
        )

    def announce(self, pages: Iterable[Page], agents: Iterable[str]) -> None:
        news = [*(f"{page.conversation}={page.end}" for page in pages), *agents]
        payloads = [" ".join(news[at : at + _NEWS_AT_ONCE]) for at in range(0, len(news), _NEWS_AT_ONCE)]
        self.run(f"SELECT pg_notify('{CHANNEL}', news) FROM unnest(%b::text[]) news", payloads)

    def atomically(self, work: Callable[[Sql], T]) -> T:
        """Run `work` in one transaction, and raise unless the standby has it too."""
        with self.raw.transaction():
            result = work(self)
            self._warning = None
        if self._warning:  # a cancelled wait for the standby is reported as a success with a warning
            raise psycopg.OperationalError(self._warning)
        return result

    def _note_warning(self, notice: psycopg.errors.Diagnostic) -> None:
        if notice.severity_nonlocalized == "WARNING":
            self._warning = notice.message_primary

    def close(self) -> None:
        with suppress(OSError), self._socket:
            self._socket.shutdown(socket.SHUT_RDWR)
        with self.in_use:
            self.raw.close()
