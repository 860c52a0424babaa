"""A relay that changes what it sends to Bo. Bo acts on nothing that the relay has not signed for."""

from contextlib import asynccontextmanager

import anyio
import pytest
from msgspec.structs import replace

from social_harness import Invalid, Move, Relay, audit
from social_harness.identity._keys import Key
from social_harness.messaging._internal import Log, Receipt
from tests.institutions.table import Table
from tests.runtime.society import Ledger, meet, people, society, willing
from tests.runtime.test_recovery import after

KEY = Key(bytes(32))


class Crooked:
    """Sends Bo `change(batch, first)` for each batch, where `first` is the first that it had for Bo."""

    def __init__(self, change):
        self.relay, self.change, self.first = Relay(random=bytes), change, None

    @asynccontextmanager
    async def connect(self, identity, since, following):
        async with self.relay.connect(identity, since, following) as connection:
            receive = connection.receive

            async def changed():
                batch = await receive()
                self.first = self.first or batch
                return self.change(batch, self.first)

            if identity.card.name == "Bo":
                connection.receive = changed
            yield connection


def receipt_of_opening(batch):
    return KEY.sign(Receipt(batch.conversation, 0, Log(batch.records[0]).heads[0]))


def stale(batch, first):
    return replace(batch, receipt=receipt_of_opening(first))


def foreign(batch, first):
    return replace(batch, receipt=Key().sign(batch.receipt.verify(Receipt))) if batch.seq else batch


def garbled(batch, first):
    records = tuple(replace(each, entry=replace(each.entry, signature=bytes(64))) for each in batch.records)
    return replace(batch, records=records) if batch.seq else batch


@pytest.mark.parametrize(
    ("change", "why"),
    [(stale, "does not cover all that was sent"), (foreign, "not from the relay"), (garbled, "bad entry 1")],
)
async def test_what_the_relay_has_not_signed_for_is_not_acted_on(change, why):
    async with society(after(10), after(10), relay=Crooked(change)) as (ada, bo):
        await meet(ada, bo)
        outcome = await anext(bo.outcomes())
    assert (outcome.status, bo.ledger.applied) == ("abandoned", [])
    assert why in outcome.why
    assert audit(outcome.transcript).sound


async def test_the_first_receipt_too_must_cover_all_that_came_with_it(caplog):
    outcomes = []
    async with society(willing, ..., relay=Crooked(stale), on_outcome=outcomes.append) as (ada, bo):
        await meet(ada, bo)
        async with bo:
            await anyio.sleep(3600)
    assert [audit(outcome.transcript).sound for outcome in outcomes] == [True]
    assert "does not cover all that was sent" in caplog.text


async def test_skipped_entries_are_asked_for_again(caplog):
    skipped = []

    def skip(batch, first):
        if batch.seq and not skipped:
            skipped.append(batch)
            return replace(batch, seq=batch.seq + 1, records=batch.records[1:])
        return batch

    async with society(after(10), after(10), relay=Crooked(skip)) as (ada, bo):
        await meet(ada, bo)
        outcome = await anext(bo.outcomes())
    assert (outcome.end, len(bo.ledger.applied), audit(outcome.transcript).complete) == ("booked", 1, True)
    assert "some entries were skipped" in caplog.text


@pytest.mark.parametrize(
    ("flaw", "why"),
    [("id", "belongs to another conversation"), ("relay", "names another relay"), ("seat", "no seat in it")],
)
async def test_an_opening_that_is_not_for_us_here_calls_no_agent(flaw, why, caplog):
    ada, bo, cy = team = people(3)
    guest, key = cy if flaw == "seat" else bo, Key() if flaw == "relay" else KEY
    table, asked = Table(ada, "gather", {"members": [guest]}, {"question": "Well?"}, relay=key), []

    def swap(batch, first):
        if batch is not first:
            return batch
        receipt = key.sign(Receipt(table.id, 0, Log(table.records[0]).heads[0]))
        id = batch.conversation if flaw == "id" else table.id
        return replace(batch, conversation=id, records=tuple(table.records), receipt=receipt)

    async def noting(turn):
        asked.append(turn.conversation)
        return await willing(turn)

    async with society(willing, noting, ..., team=team, relay=Crooked(swap)) as (opener, member, _):
        await meet(opener, member)
        second = await meet(opener, member)
    assert (asked, second.end) == ([second.id], "booked")
    assert why in caplog.text


async def test_an_opener_is_told_if_its_own_opening_comes_back_wrong():
    relay = Crooked(lambda batch, first: replace(batch, receipt=Key().sign(batch.receipt.verify(Receipt))))
    async with society(willing, willing, relay=relay) as (ada, bo):
        with pytest.raises(Invalid, match="receipt is not from the relay"):
            await meet(bo, ada)


async def test_a_move_is_not_signed_once_the_relay_is_caught():
    async with society(willing, after(100), after(10), relay=Crooked(garbled)) as (ada, bo, cy):
        outcome = await meet(ada, bo, cy, quorum=1)
        assert (await anext(bo.outcomes())).status == "abandoned"
    assert {said.member: said.act for said in outcome.history}["Bo"] == "silent"


async def test_nothing_is_paid_on_an_endorsement_from_a_relay_that_is_caught():
    async def haggles(turn):
        return Move("accept") if turn.role == "buyer" else Move("offer", price=40)

    def after_the_end(batch, first):
        return garbled(batch, first) if batch.seq > 2 else batch

    wallet, params = Ledger("pay", reversible=False), {"item": "Desk", "list_price": 50}
    async with society(*[after(10, haggles)] * 2, effects=[wallet], relay=Crooked(after_the_end)) as (
        ada,
        bo,
    ):
        await ada.run("alternating-offers", roles={"buyer": "Bo"}, params=params)
        (change,) = (await anext(bo.outcomes())).effects
    assert (change.status, wallet.applied) == ("in doubt", [])
    assert "it cannot be undone, and the relay sent a bad entry" in change.why
