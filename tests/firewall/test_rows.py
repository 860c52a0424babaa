"""What the firewall keeps at hand agrees with its journal, and what must be durable still is."""

import sqlite3
from contextlib import closing, contextmanager

import anyio
import pytest

from social_harness import Identity, InputError, Policy, Refused
from social_harness._clock import now
from social_harness._sqlite import transaction
from social_harness.firewall import _rows
from social_harness.firewall._gatekeeper import Gatekeeper
from social_harness.identity import Contacts
from social_harness.runtime._journal import Journal
from tests.firewall.town import ADA, BO, WEEK, calendar, invitation, offer

either = pytest.mark.parametrize("in_file", [False, True])


@contextmanager
def running(folder, policy=None, handlers=()):
    """Bo's firewall on a real journal, which is in memory if there is no folder."""
    with closing(Journal(folder / "bo.db" if folder else None, BO, now)) as journal:
        yield Gatekeeper(BO, policy, Contacts([ADA]), handlers, db=journal.db), journal.db


@either
async def test_a_close_that_is_rolled_back_releases_nothing_and_teaches_nothing(tmp_path, in_file):
    with running(in_file and tmp_path, handlers=[calendar()]) as (firewall, db):
        first, second = [await firewall.admit(invitation()) for _ in range(2)]
        await offer(first, WEEK[0])
        with pytest.raises(OSError, match="full"), transaction(db):
            first.close(ended=True, faulty=[ADA.principal])
            raise OSError("the disk is full")
        assert firewall.trust(ADA).score == 0.5
        with pytest.raises(Refused, match="is held"):
            await offer(second, WEEK[0])
        first.close(ended=True, faulty=[ADA.principal])
        assert firewall.trust(ADA).score == pytest.approx(1 / 6, abs=0.001)
        await offer(second, WEEK[0])


async def test_a_call_that_cannot_be_written_down_is_neither_made_nor_counted(tmp_path):
    with running(tmp_path) as (firewall, db):
        gate = await firewall.admit(invitation())
        db.execute("PRAGMA query_only = ON")
        with pytest.raises(sqlite3.OperationalError):
            async with gate.calls.reserve():
                pytest.fail("the agent was called")
        assert firewall.spent() == (0, 0, 0)


async def test_more_rows_than_are_kept_at_hand_still_count(tmp_path, monkeypatch):
    monkeypatch.setattr(_rows, "AT_HAND_MAX", 3)
    crowd, policy = (
        [Identity.generate("Eve").card for _ in range(7)],
        Policy.of(budgets={"peer": {"calls": 1}}),
    )
    for first in True, False:
        with running(tmp_path, policy) as (firewall, _):
            if first:
                async with (gate := await firewall.admit(invitation())).calls.reserve():
                    for card in crowd:
                        firewall.revise(card, "blocked")
                with pytest.raises(Refused, match=r"budgets\.peer\.calls"):
                    await gate.calls.reserve().__aenter__()
            assert {firewall.trust(card).level for card in crowd} == {"blocked"}
            assert firewall.spent(ADA).calls == 1
            with pytest.raises(Refused, match="cooldown"):
                await firewall.admit(invitation())


@either
async def test_a_sweep_drops_only_the_counters_that_have_lapsed(tmp_path, in_file):
    with running(in_file and tmp_path) as (firewall, _):
        for _ in range(2):
            await anyio.sleep(2 * 86_400)
            async with (await firewall.admit(invitation())).calls.reserve():
                pass
        assert (firewall.spent().calls, firewall.spent_in_total().calls) == (1, 2)


async def test_a_call_is_synced_before_it_is_made_and_its_refund_is_in_the_file_at_once(tmp_path):
    with running(tmp_path) as (firewall, db), closing(sqlite3.connect(tmp_path / "bo.db")) as reader:
        gate, statements = await firewall.admit(invitation()), []
        db.hold()
        connection = db.reach()
        connection.set_trace_callback(statements.append)
        query = "SELECT count, tokens FROM firewall_counters WHERE name = 'calls ever'"
        async with gate.calls.reserve() as spend:
            assert [each.split()[0] for each in statements] == ["INSERT"]
            assert connection.execute("PRAGMA synchronous").fetchone() == (2,)  # FULL
            assert reader.execute(query).fetchall() == [(1, 8000)]
            spend(tokens=700)
        assert reader.execute(query).fetchall() == [(1, 700)]
        assert db.execute("PRAGMA synchronous").fetchone() == (2,)  # for whoever writes next


async def test_in_memory_a_call_and_a_text_take_no_statement():
    with running(None) as (firewall, db):
        gate, statements = await firewall.admit(invitation()), []
        db.set_trace_callback(statements.append)
        async with gate.calls.reserve():
            assert await gate.inbound.read(ADA.principal, "Hello", None) == "Hello"
        assert statements == []


@either
async def test_costs_too_large_for_the_journal_are_refused_like_any_other(tmp_path, in_file):
    with running(in_file and tmp_path) as (firewall, _):
        async with (await firewall.admit(invitation())).calls.reserve() as spend:
            for _ in range(12):
                with pytest.raises(Refused, match="money"):
                    spend(money=10**12)
        assert firewall.spent().money > 9 * 10**12


@either
async def test_a_plain_agent_in_its_own_thread_can_ask_how_far_its_peer_is_trusted(tmp_path, in_file):
    with running(in_file and tmp_path) as (firewall, _):
        firewall.revise(ADA, "trusted")
        await firewall.admit(invitation())
        assert (await anyio.to_thread.run_sync(firewall.trust, ADA)).level == "trusted"
        with pytest.raises(InputError, match="another thread"):
            await anyio.to_thread.run_sync(firewall.revise, ADA, "blocked")
    assert firewall.trust(ADA).level == "trusted"
