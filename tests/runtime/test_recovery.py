"""Restarts, and relays that misbehave. The simulator mixes these at random; here each stands alone."""

import sqlite3
from contextlib import closing
from random import Random

import anyio
import pytest

from social_harness import Contacts, Harness, InputError, Move, Refused, Relay, audit
from social_harness._clock import now
from social_harness.messaging import Disconnected, Quota
from tests.runtime.society import MEETING, SLOTS, Ledger, meet, people, society, willing
from tests.simulator.network import Network


def after(seconds, agent=willing):
    async def slow(turn):
        await anyio.sleep(seconds)
        return await agent(turn)

    return slow


def network():
    network = Network(Random(0), None)
    network.heal()
    return network


def invite(harness, **params):
    return harness.start("group-meeting", roles={"invitees": ["Bo"]}, params=MEETING | params)


async def test_a_restarted_member_keeps_its_word_and_is_not_asked_twice(tmp_path):
    async with society(after(60), ...) as (ada, bo):
        again = {
            "relay": ada._relay,
            "contacts": bo.contacts,
            "effects": [bo.ledger],
            "journal": tmp_path / "bo.db",
        }
        async with Harness(bo.identity, willing, **again):
            await invite(ada)
            await anyio.sleep(10)
        await anyio.sleep(86400)
        async with Harness(bo.identity, willing, **again) as restarted:
            outcome = await anext(restarted.outcomes())
        async with Harness(bo.identity, willing, **again):
            await anyio.sleep(600)
    assert (outcome.end, outcome.calls, len(bo.ledger.applied)) == ("booked", 0, 1)


async def test_without_its_journal_a_member_takes_no_consent_on_trust():
    async with society(after(60), ...) as (ada, bo):
        async with Harness(bo.identity, willing, relay=ada._relay, contacts=bo.contacts):
            await invite(ada)
            await anyio.sleep(10)
        async with bo:
            (change,) = (await anext(bo.outcomes())).effects
    assert (change.status, bo.ledger.applied) == ("declined", [])


async def test_a_journal_has_one_owner_and_a_version(tmp_path):
    (ada, bo), path = people(2), tmp_path / "journal.db"

    async def refusal(identity, path):
        with pytest.raises(InputError) as caught:
            await Harness(identity, relay=Relay(), journal=path).__aenter__()
        return str(caught.value)

    async with Harness(ada, relay=Relay(), journal=path):
        assert "in use" in await refusal(ada, path)
    assert path.stat().st_mode & 0o077 == 0
    assert "another principal" in await refusal(bo, path)
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")
    assert "upgrade" in await refusal(ada, path)
    (notes := tmp_path / "notes.txt").write_text("Not a database, and not to be lost.\n" * 9)
    assert "not a journal" in await refusal(ada, notes)
    assert notes.read_text().startswith("Not a database")
    assert "a file" in await refusal(ada, tmp_path)
    Relay(store := tmp_path / "relay.db").close()
    before = store.read_bytes()
    assert "this database is not a journal" in await refusal(ada, store)
    assert store.read_bytes() == before


async def test_opening_on_a_relay_that_is_away_says_so():
    async with society(willing, willing, relay=(relay := Relay())) as (ada, _):
        relay.close()
        with pytest.raises(Disconnected, match="closed"):
            await invite(ada)


async def test_a_harness_starts_without_its_relay_but_not_if_it_is_turned_away():
    team, relay = people(2), Relay()
    with pytest.raises(Refused, match="does not admit"):
        await Harness(team[0], relay=Relay(admit=Contacts(team[1:]))).__aenter__()
    relay.close()
    async with Harness(team[0], relay=relay, contacts=team) as ada:
        with pytest.raises(Disconnected, match=r"cannot reach the relay: .*closed"):
            await invite(ada)


async def test_an_opening_that_the_relay_refused_is_not_sent_later():
    async with society(willing, willing, relay=Relay(quota=Quota(openings_per_day=1))) as (ada, bo):
        await meet(ada, bo)
        with pytest.raises(Refused, match="1 openings a day"):
            await invite(ada)
        await anyio.sleep(2 * 86_400)
        assert len(bo.ledger.applied) == 1
        assert (await meet(ada, bo)).end == "booked"


async def test_without_its_journal_a_member_does_not_answer_a_sealed_step_anew():
    async def one(turn):
        return Move("reply", value=1)

    async def restart():
        async with Harness(bo.identity, one, relay=ada._relay, contacts=bo.contacts):
            await anyio.sleep(10)
        async with bo:
            await anyio.sleep(3600)

    async with society(after(60, one), ...) as (ada, bo), anyio.create_task_group() as tasks:
        tasks.start_soon(restart)
        total, replies = await ada.all_reduce(["Bo"], "How many?", sum, reply=int)
    assert (total, replies.silent) == (1, ["Bo"])
    assert audit(replies.outcome.transcript).findings == []


async def test_a_conversation_is_abandoned_if_the_relay_never_returns():
    async with society(after(60), willing, relay=(relay := Relay())) as (ada, bo):
        await invite(ada)
        await anyio.sleep(10)
        relay.close()
        outcome = await anext(bo.outcomes())
    assert (outcome.status, outcome.end, bo.ledger.applied) == ("abandoned", None, [])
    assert not audit(outcome.transcript).complete


async def test_a_fork_is_caught_and_proved():
    async with society(after(300), after(10), after(20), relay=(net := network())) as (ada, bo, _):
        await ada.start("group-meeting", roles={"invitees": ["Bo", "Cy"]}, params=MEETING)
        await anyio.sleep(5)
        net.routes = {"Bo": net.twin(net.relay)}
        net.cut({"Bo"})
        await anyio.sleep(30)
        net.heal()
        outcome = await anext(bo.outcomes())
    assert (outcome.status, outcome.fork.verify()) == ("abandoned", net.relay.key)


async def test_a_rollback_is_caught():
    async with society(after(300), after(10), after(20), relay=(net := network())) as (ada, bo, _):
        await ada.start("group-meeting", roles={"invitees": ["Bo", "Cy"]}, params=MEETING)
        earlier = net.twin(net.relay)
        await anyio.sleep(30)
        net.relay = earlier
        net.cut()
        assert "lost entries" in (await anext(bo.outcomes())).why


@pytest.mark.parametrize(("offset", "why"), [(3600, "ahead"), (-3600, "behind")])
async def test_a_relay_that_lies_about_time_is_caught(offset, why):
    relay = Relay(clock=lambda: now() + lie)
    lie = 0
    async with society(willing, after(400), relay=relay) as (ada, bo):
        await invite(ada)
        lie = offset
        outcome = await anext(bo.outcomes())
    assert (outcome.status, bo.ledger.applied) == ("abandoned", [])
    assert why in outcome.why


@pytest.mark.parametrize(("seller_stays", "status"), [(True, "applied"), (False, "in doubt")])
async def test_a_payment_waits_for_its_counterparty_to_endorse_the_end(seller_stays, status):
    async def haggles(turn):
        await anyio.sleep(10)
        return Move("accept") if turn.role == "buyer" else Move("offer", price=40)

    wallet = Ledger("pay", "deliver", reversible=False)
    async with society(..., haggles, effects=[wallet]) as (ada, bo):
        shop = [Ledger("deliver")]
        async with Harness(
            ada.identity, haggles, relay=bo._relay, contacts=bo.contacts, effects=shop
        ) as seller:
            await seller.start(
                "alternating-offers", roles={"buyer": "Bo"}, params={"item": "Desk", "list_price": 50}
            )
            await anyio.sleep(60 if seller_stays else 15)
        (change,) = (await anext(bo.outcomes())).effects
    assert (change.status, len(wallet.applied)) == (status, int(seller_stays))


async def test_a_handler_that_fails_leaves_its_effect_in_doubt():
    class Broken(Ledger):
        async def apply(self, effect):
            raise OSError("the disk is full")

    seen = []
    async with society(willing, willing, effects=[Broken()], on_outcome=seen.append) as (ada, bo):
        outcome = await meet(ada, bo)
        await anext(bo.outcomes())
    assert outcome.reports == {"Ada": [("book", "in doubt")], "Bo": [("book", "in doubt")]}
    assert ["disk is full" in each.effects[0].why for each in seen] == [True, True]


async def test_the_old_slot_is_kept_if_the_new_one_could_not_be_booked():
    class Full(Ledger):
        async def apply(self, effect):
            if effect.do == "book":
                raise Refused("the slot is taken")
            await super().apply(effect)

    async def moves(turn):
        return Move("move", slot=SLOTS[1]) if "move" in turn.acts else await willing(turn)

    calendar, params = Full("book", "release"), {"booking": "0" * 64, "old": SLOTS[0], "slots": SLOTS[1:]}
    async with society(moves, moves, effects=[calendar]) as (ada, _):
        outcome = await ada.run("reschedule", roles={"invitees": ["Bo"]}, params=params)
    assert [(change.do, change.status, change.why) for change in outcome.effects] == [
        ("book", "declined", "the slot is taken"),
        ("release", "declined", "it follows the effect book, which was not applied"),
    ]
    assert calendar.applied == []
