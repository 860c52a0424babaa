"""News of keys for those who are away for weeks, on the virtual clock."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import anyio
import pytest

from social_harness import Identity, Relay
from social_harness._clock import now
from social_harness.cli._agent import _serve
from social_harness.daily import Home, open_harness
from social_harness.daily._team import renew, spread
from social_harness.daily._team._letters import Letter, post

DAY = 86_400


def acquainted(folder):
    ada, ben = Home(folder / "ada"), Home(folder / "ben")
    hers, his = ada.create("Ada", zone="UTC"), ben.create("Ben", zone="UTC")
    for home, card in (ada, his), (ben, hers):
        with home.editing_contacts() as contacts:
            contacts.add(card)
    return ada, ben


async def visit(home):
    async with open_harness(home):
        await anyio.sleep(1)


@pytest.mark.slow
@pytest.mark.parametrize(("news", "retention"), [("rotation", None), ("rotation", "7d"), ("renewal", "7d")])
async def test_news_reaches_a_contact_who_is_away_for_weeks(tmp_path, monkeypatch, news, retention):
    with closing(Relay(retention=retention)) as relay:
        monkeypatch.setattr(Home, "relay", lambda _: relay)
        ada, ben = acquainted(tmp_path)
        old = ben.identity().card
        await visit(ada)
        new = ben.rotate(ben.principal())[0] if news == "rotation" else renew(ben, ben.principal())
        await spread(ben, ben.principal(), new)
        await anyio.sleep(40 * DAY)
        async with relay.connect(passer_by := Identity.generate("Cy"), 0, {}) as connection:
            await post(connection, Letter(), passer_by, passer_by.card)  # a relay tidies up when it writes
        await visit(ada)
        assert (ada.contacts()["Ben"].card == new) == (retention is None)
        await visit(ben)  # who sends again what the relay has deleted
        await visit(ada)
        assert ada.contacts()["Ben"].card == new != old
        assert ada.contacts().revoked(old, now()) == (news == "rotation")


@pytest.mark.slow
async def test_a_thiefs_flood_does_not_hide_a_rotation(tmp_path, monkeypatch):
    monkeypatch.setattr("social_harness.daily._team._upkeep.LETTERS_HOURLY", 5)
    with closing(Relay()) as relay:
        monkeypatch.setattr(Home, "relay", lambda _: relay)
        ada, ben = acquainted(tmp_path)
        stolen = ben.identity()

        async def flood():
            async with relay.connect(stolen, 0, {}) as connection:
                for _ in range(10):
                    await post(connection, Letter((stolen.card.chain,)), stolen, ada.identity().card)

        await flood()
        await anyio.sleep(60)
        new, _ = ben.rotate(ben.principal())
        await spread(ben, ben.principal(), new)
        await flood()
        async with open_harness(ada):
            await anyio.sleep(1)
            assert ada.contacts()["Ben"].card == stolen.card
            monkeypatch.setattr("social_harness.daily._team._upkeep.now", lambda: now() + 3600)
            await anyio.sleep(6)
        assert ada.contacts()["Ben"].card == new


def test_nobody_loses_anothers_change_of_the_contacts(tmp_path):
    Home(tmp_path).create("Ada", zone="UTC")

    def add(number):
        with Home(tmp_path).editing_contacts() as contacts:
            contacts.add(Identity.generate(f"Person {number}"))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(12)))
    assert len(list(Home(tmp_path).contacts())) == 12


@pytest.mark.realtime
@pytest.mark.slow
async def test_the_first_line_says_that_the_relay_is_dead(people, tmp_path, capsys):
    said = ""
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_serve, Home(tmp_path / "ada"))
        with anyio.fail_after(30):
            while "The agent of" not in (said := said + capsys.readouterr().err):
                await anyio.sleep(0.02)
        tasks.cancel_scope.cancel()
    assert "Ada cannot reach the relay" in said and "is running" not in said
