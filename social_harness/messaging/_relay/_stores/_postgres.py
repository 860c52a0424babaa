"""A store that several relay processes share. PostgreSQL does the ordering, replication and failover.

A process has three connections: one writes, one reads, and one listens for the others' commits. They are
opened and given up together, for as long as `watch` runs. So after any failure nothing is read or written
until we listen again, to whichever server is then the primary.
"""

import os
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import Any, TypeVar

import anyio
import psycopg
from psycopg.conninfo import conninfo_to_dict

from social_harness._clock import in_thread
from social_harness._errors import InputError
from social_harness.messaging._relay._stores._sql import Sql, SqlStore, prepare
from social_harness.messaging._relay._stores._store import Page
from social_harness.messaging._wire._transport import Disconnected

T = TypeVar("T")

_DEFAULTS = {  # the URL may say otherwise
    "application_name": "social-harness relay",
    "target_session_attrs": "read-write",
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
_SESSION = """
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '10s';  -- a frozen relay must let go of its locks
    SET lock_timeout = '15s';
    SET enable_seqscan = off;  -- a plan made while the tables were empty would be kept as they grow
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') <> 'remote_apply'"""
_PREPARING = 0x5348_5231  # an advisory lock, for relays that start at once on an empty database
_NEWS_AT_ONCE = 90  # a notification holds 8,000 bytes
_HEARTBEAT_S = 2
_ANSWER_S = 20


class _Connection:
    for_update = " FOR UPDATE"

    def __init__(self, settings: dict[str, Any]) -> None:
        self.raw = psycopg.connect(**settings, autocommit=True)
        self.raw.execute(_SESSION)
        self.raw.add_notice_handler(self._notice)
        self.pid, self.turn = self.raw.info.backend_pid, anyio.Lock(fast_acquire=True)
        self.in_use = threading.Lock()
        self._socket = socket.socket(fileno=socket.dup(self.raw.fileno()))
        self._cursor = self.raw.cursor(binary=True)
        self._warning: str | None = None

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
        self.run("SELECT pg_notify('social_harness', news) FROM unnest(%b::text[]) news", payloads)

    def atomically(self, work: Callable[[Sql], T]) -> T:
        with self.raw.transaction():
            result = work(self)
            self._warning = None
        if self._warning:  # a cancelled wait for the standby is reported as a success with a warning
            raise psycopg.OperationalError(self._warning)
        return result

    def _notice(self, notice: psycopg.errors.Diagnostic) -> None:
        if notice.severity_nonlocalized == "WARNING":
            self._warning = notice.message_primary

    def close(self) -> None:
        with suppress(OSError), self._socket:
            self._socket.shutdown(socket.SHUT_RDWR)  # frees a thread that waits for a silent server
        with self.in_use:
            self.raw.close()


class PostgresStore(SqlStore):
    shared = True

    def __init__(self, url: str, seed: bytes) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):  # its message would quote the password
            hint = "write it like postgresql://user@host:5432/database, with %-escapes in a password"
            raise InputError("this is no PostgreSQL URL", place="the store", hint=hint) from None
        self._settings: dict[str, Any] = _DEFAULTS | given
        self._reader: _Connection | None = None
        self._writer: _Connection | None = None
        self._failure = "it is not being watched"
        place = f"PostgreSQL at {given.get('host') or os.environ.get('PGHOST', 'the local socket')}"

        def prepared(sql: Sql) -> bytes:
            sql.run("SELECT 1 FROM pg_advisory_xact_lock(?)", _PREPARING)
            query = "SELECT 1 FROM pg_tables WHERE tablename = 'relay' AND schemaname = current_schema()"
            return prepare(sql, seed, empty=not sql.run(query), place=place)

        try:
            connection = _Connection(self._settings)
            try:
                self.seed = connection.atomically(prepared)
            finally:
                connection.close()
        except psycopg.Error as error:
            hint = "check that the server is up, and that the database exists and is the relay's own"
            raise InputError(_gist(error), place=place, hint=hint) from None

    async def _reading(self, work: Callable[[Sql], T]) -> T:
        return await self._run(self._reader, work)

    async def _writing(self, work: Callable[[Sql], T]) -> T:
        return await self._run(self._writer, lambda sql: sql.atomically(work))

    async def _run(self, connection: _Connection | None, work: Callable[[_Connection], T]) -> T:
        if connection is None:
            raise self._failed()

        def alone() -> T:
            with connection.in_use:
                return work(connection)

        async with connection.turn:
            try:
                with anyio.fail_after(_ANSWER_S):
                    return await in_thread(alone, abandon=True)
            except (psycopg.Error, TimeoutError) as error:
                if connection in (self._reader, self._writer):
                    self._failure = _gist(error)
                    self.close()
                raise self._failed() from None

    def _failed(self) -> Disconnected:
        error = Disconnected("the relay's store is unavailable")  # members need not learn its address
        error.add_note(self._failure)
        return error

    async def watch(
        self, grew: Callable[[str, int], None], arrived: Callable[[str], None], ready: Callable[[], None]
    ) -> None:
        async with AsyncExitStack() as stack:
            stack.callback(self.close)
            with self._failing():
                listener = await psycopg.AsyncConnection.connect(**self._settings, autocommit=True)
                stack.push_async_callback(listener.close)
                await listener.execute("LISTEN social_harness")
                self._writer = writer = await in_thread(_Connection, self._settings, abandon=True)
                # A primary that restarts shows commits which its standby never got. Once a later commit
                # has been confirmed, it has them all, and we may sign receipts for them.
                await self._writing(self._claim)
                self._reader = await in_thread(_Connection, self._settings, abandon=True)
                ready()
                while True:
                    async for notice in listener.notifies(timeout=_HEARTBEAT_S):
                        for news in notice.payload.split() if notice.pid != writer.pid else ():
                            name, _, length = news.partition("=")
                            grew(name, int(length)) if length.isdecimal() else arrived(name)
                    await self.arrivals()

    def _claim(self, sql: Sql) -> None:
        if sql.run("UPDATE relay SET arrivals = arrivals RETURNING seed") != [(self.seed,)]:
            raise psycopg.OperationalError("the database now holds another relay's key")

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            self._failure = _gist(error)
            raise self._failed() from None

    def close(self) -> None:
        connections, self._reader, self._writer = (self._reader, self._writer), None, None
        for connection in filter(None, connections):
            connection.close()


def _gist(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or f"no answer in {_ANSWER_S} s"
