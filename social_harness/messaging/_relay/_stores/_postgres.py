"""A store that several relay processes share. PostgreSQL does the ordering, replication and failover.

A process has three connections: one writes, one reads, and one listens for the others' commits. They are
opened and given up together, for as long as `watch` runs. So after any failure nothing is read or written
until we listen again, to whichever server is then the primary.

A connection can also hang, with no error. So a heartbeat goes through all three: the writer sends an empty
notification, the listener must hear it, and the reader must answer a query.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from typing import Any, TypeVar

import anyio
import psycopg
from psycopg.conninfo import conninfo_to_dict

from social_harness._clock import in_thread
from social_harness._errors import InputError
from social_harness.messaging._relay._stores._postgres_connection import CHANNEL, PostgresConnection
from social_harness.messaging._relay._stores._sql import Sql, SqlStore, prepare
from social_harness.messaging._relay._stores._sql_blobs import add_tables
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
_PREPARING = 0x5348_5231  # an advisory lock, for relays that start at once on an empty database
_HEARTBEAT_S = 2
_HEARTBEAT_ANSWER_S = 5  # for each step of a heartbeat
_ANSWER_S = 20


class PostgresStore(SqlStore):
    """The `Store` in a PostgreSQL database. It has connections only while `watch` runs."""

    shared = True

    def __init__(self, url: str, seed: bytes) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):  # its message would quote the password
            hint = "write it like postgresql://user@host:5432/database, with %-escapes in a password"
            raise InputError("this is no PostgreSQL URL", place="the store", hint=hint) from None
        self._settings: dict[str, Any] = _DEFAULTS | given
        self._connections: list[PostgresConnection] = []
        self._reader: PostgresConnection | None = None
        self._writer: PostgresConnection | None = None
        self._failure = "it is not being watched"
        place = f"PostgreSQL at {given.get('host') or os.environ.get('PGHOST', 'the local socket')}"

        def prepared(sql: Sql) -> tuple[bytes, bool]:
            sql.run("SELECT 1 FROM pg_advisory_xact_lock(?)", _PREPARING)
            query = "SELECT 1 FROM pg_tables WHERE tablename = 'relay' AND schemaname = current_schema()"
            empty = not sql.run(query)
            return prepare(sql, seed, empty=empty, place=place), empty

        try:
            with closing(PostgresConnection(self._settings)) as connection:
                connection.configure()
                kept_seed, new = connection.atomically(prepared)
        except psycopg.Error as error:
            hint = "check that the server is up, and that the database exists and is the relay's own"
            raise InputError(_first_line(error), place=place, hint=hint) from None
        super().__init__(kept_seed, new=new)

    async def _reading(self, work: Callable[[Sql], T]) -> T:
        return await self._run(self._reader, work)

    async def _writing(self, work: Callable[[Sql], T]) -> T:
        return await self._run(self._writer, lambda sql: sql.atomically(work))

    async def _run(
        self,
        connection: PostgresConnection | None,
        work: Callable[[PostgresConnection], T],
        within_s: float | None = _ANSWER_S,
    ) -> T:
        """Run `work` in a thread. If it fails or takes too long, give up every connection."""
        if connection is None:
            raise self._unavailable()

        def alone() -> T:
            with connection.in_use:
                return work(connection)

        async with connection.turn:
            try:
                with anyio.fail_after(within_s):
                    return await anyio.to_thread.run_sync(
                        alone, abandon_on_cancel=True, limiter=connection.thread
                    )
            except psycopg.Error as error:
                raise self._give_up(connection, _first_line(error)) from None
            except TimeoutError:
                raise self._give_up(connection, f"no answer in {within_s} s") from None

    def _give_up(self, connection: PostgresConnection, why: str) -> Disconnected:
        if connection in self._connections:  # otherwise it failed because we had closed it
            self._failure = why
            self.close()
        return self._unavailable()

    def _unavailable(self) -> Disconnected:
        error = Disconnected("the relay's store is unavailable")  # members need not learn its address
        error.add_note(self._failure)
        return error

    async def watch(
        self, grew: Callable[[str, int], None], arrived: Callable[[str], None], ready: Callable[[], None]
    ) -> None:
        try:
            listener = await self._connect()
            await self._run(listener, lambda sql: sql.run(f"LISTEN {CHANNEL}"), _HEARTBEAT_ANSWER_S)
            writer = await self._connect()
            # A primary that restarts shows commits which its standby never got. Once a later commit
            # has been confirmed, it has them all, and we may sign receipts for them.
            await self._run(writer, lambda sql: sql.atomically(self._claim))
            reader = await self._connect()
            self._writer = writer
            self._reader = reader
            ready()
            heard = asyncio.Event()
            await _until_one_fails(
                lambda: self._listen(listener, writer.pid, heard, grew, arrived),
                lambda: self._beat(listener, heard),
            )
            raise self._unavailable()
        finally:
            self.close()
            self._arrivals.use_clock()  # we may come back to a backup, or to a standby that lagged

    async def _connect(self) -> PostgresConnection:
        try:
            connection = await in_thread(PostgresConnection, self._settings, abandon=True)
        except psycopg.Error as error:
            self._failure = _first_line(error)
            raise self._unavailable() from None
        self._connections.append(connection)
        await self._run(connection, PostgresConnection.configure, _HEARTBEAT_ANSWER_S)
        return connection

    def _claim(self, sql: Sql) -> None:
        """Check that the database is still ours, and that it can take entries."""
        if sql.run("UPDATE relay SET arrivals = arrivals RETURNING seed") != [(self.seed,)]:
            raise psycopg.OperationalError("the database now holds another relay's key")
        add_tables(sql)  # it may have been restored from a backup that is older than they are
        self._write_and_delete(sql)

    async def _listen(
        self,
        listener: PostgresConnection,
        our_pid: int,
        heard: asyncio.Event,
        grew: Callable[[str, int], None],
        arrived: Callable[[str], None],
    ) -> None:
        """Report the other processes' news, and set `heard` at each of our own heartbeats."""
        loop = asyncio.get_running_loop()

        def report(payload: str) -> None:
            self._arrivals.use_clock()
            for news in payload.split():
                name, _, length = news.partition("=")
                if length.isdecimal():
                    grew(name, int(length))
                else:
                    arrived(name)

        def pass_on(connection: PostgresConnection) -> None:
            for notice in connection.raw.notifies():
                if notice.pid != our_pid:
                    loop.call_soon_threadsafe(report, notice.payload)
                elif not notice.payload:
                    loop.call_soon_threadsafe(heard.set)

        await self._run(listener, pass_on, within_s=None)

    async def _beat(self, listener: PostgresConnection, heard: asyncio.Event) -> None:
        while True:
            await anyio.sleep(_HEARTBEAT_S)
            heard.clear()
            await self._run(self._writer, lambda sql: sql.run(f"NOTIFY {CHANNEL}"), _HEARTBEAT_ANSWER_S)
            with anyio.move_on_after(_HEARTBEAT_ANSWER_S):
                await heard.wait()
            if not heard.is_set():
                raise self._give_up(listener, f"LISTEN heard nothing in {_HEARTBEAT_ANSWER_S} s")
            await self._run(self._reader, lambda sql: sql.run("SELECT 1 FROM relay"), _HEARTBEAT_ANSWER_S)

    def close(self) -> None:
        self._reader = None
        self._writer = None
        while self._connections:
            self._connections.pop().close()


async def _until_one_fails(*jobs: Callable[[], Awaitable[None]]) -> None:
    """Run the jobs side by side, and return when one of them has raised `Disconnected`."""

    async def run(job: Callable[[], Awaitable[None]]) -> None:
        with suppress(Disconnected):
            await job()
        tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        for job in jobs:
            tasks.start_soon(run, job)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
