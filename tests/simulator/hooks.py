"""Every place at which the simulator reaches inside the library to cause a fault or to see what is stored."""

import sqlite3
from collections import defaultdict
from contextlib import closing
from copy import copy
from functools import partial
from unittest.mock import patch

from social_harness._clock import _VirtualLoop as VirtualLoop
from social_harness.identity import Signed
from social_harness.messaging import Record
from social_harness.runtime import _harness
from social_harness.runtime._journal import Journal
from tests.simulator.disk import FrailConnection, disk_full

__all__ = ["VirtualLoop"]


def frail_journal(nodes):
    """Stands in for `Journal`. It makes a real one, on connections that suffer its node's faults."""
    connect = partial(sqlite3.connect, factory=FrailConnection)

    def open_journal(path, *rest, **options):
        with patch.object(sqlite3, "connect", connect):
            journal = Journal(path, *rest, **options)
        node = journal.db.reach().node = next(node for node in nodes if node.journal == path)
        reopen = journal.db._reopen

        def reopen_frail():
            with patch.object(sqlite3, "connect", connect):
                db = reopen()
            db.node = node
            return db

        journal.db._reopen = reopen_frail
        return journal

    return open_journal


def frail_journals(nodes):
    """Within this block, the harnesses of `nodes` open frail journals."""
    return patch.object(_harness, "Journal", frail_journal(nodes))


def unfinished(journal):
    """The conversations that the journal at this path has still to see through."""
    with closing(sqlite3.connect(journal)) as db:
        return [id for (id,) in db.execute("SELECT id FROM conversations WHERE NOT finished")]


def store_of(relay):
    """The SQLite connection that holds a relay's store."""
    return relay._store._sql


def copy_store(original, relay):
    """Give `relay` the other's store, and with it what that knows about whether it may have been restored."""
    store_of(original).backup(store_of(relay))
    relay._store._arrivals = copy(original._store._arrivals)


def failing_commits(relay):
    """Within this block, the relay's disk is full."""

    def fail(work):
        raise disk_full()

    return patch.object(store_of(relay), "atomically", fail)


def stored_logs(relay):
    """The records of each conversation in a relay's store."""
    query = """SELECT id, records.time, signer, body, signature
        FROM records JOIN conversations USING (arrival) ORDER BY arrival, seq"""
    logs = defaultdict(list)
    for conversation, time, *entry in store_of(relay).execute(query):
        logs[conversation].append(Record(time, Signed(*entry)))
    return dict(logs)
