"""What any release stored opens whole. Each folder `vN` was written by `make.py`, and never changes."""

from contextlib import closing
from datetime import timedelta

import anyio
import pytest

from social_harness import Card, Contacts, Move, Norm, Relay, VirtualClock, audit
from social_harness.daily import Home
from social_harness.identity import Signed
from social_harness.institutions import Evidence
from tests.formats.make import FIRST, PASSPHRASE, SECOND, START, running, served
from tests.relay.conftest import has_postgres  # noqa: F401
from tests.relay.services import Postgres


def test_keys_and_contacts(folder):
    ada, bo = Home(folder / "ada"), Home(folder / "bo")
    for home, name, passphrase in (ada, "Ada", PASSPHRASE), (bo, "Bo", None):
        assert home.principal(passphrase).agent().card.principal == home.identity().card.principal
        assert ada.contacts().label(home.identity().card) == name
    card, revocation = (folder / "revoked.txt").read_text().split()
    (told := Contacts()).revoke(Signed.parse("revocation", revocation))
    for contacts in told, ada.contacts():
        assert contacts.revoked(Card.parse(card), FIRST.timestamp())


def test_settings_policy_and_norm(folder, cli):
    home = Home(folder / "ada")
    assert (str(home.zone()), home.policy().disclosure.secrets) == ("UTC", ("Project Heron",))
    assert (home.policy().budgets.day.calls, home.policy().budgets.day.money) == (500, 5.0)
    assert Norm.load(folder / "split-bill.toml").hash == (folder / "split-bill.hash").read_text().strip()
    assert cli("norm", "check", folder / "split-bill.toml").code == 0


def test_history_transcript_and_evidence(folder):
    (record,) = Home(folder / "bo").history
    report = audit(record.transcript)
    assert (report.sound, report.complete, report.end, record.end) == (True, True, "booked", "booked")
    finding = Evidence.load(folder / "evidence.json").verify()
    assert (finding.charge, finding.principal) == (
        "unhonoured",
        Home(folder / "ada").identity().card.principal,
    )


def test_a_charter_and_its_ruling(folder):
    (club,) = Home(folder / "ada").institutions()
    (sanction,) = club.sanctions
    assert (sanction.measure, sanction.principal) == ("suspend", club.charter.principal("Cy"))
    assert sanction.stands(FIRST.timestamp())


async def carry_on(folder):
    with closing(Relay(folder / "relay.db")) as relay:
        async with running(folder, relay, ada=None, bo=None) as (ada, _):
            outcome = await anext(ada.outcomes())
            await anyio.sleep(60)
            assert ada.memory.recall("bridge/north").answer == "open"
            assert ada.firewall.trust("Di").level == "blocked"
            assert ada.firewall.spent_in_total().calls >= 2
    assert outcome.end == "booked" and audit(outcome.transcript).sound
    for name in "ada", "bo":
        events = Home(folder / name).calendar().events(START, START + timedelta(days=7))
        assert [event.start for event in events if event.title != "Meeting"] == [FIRST, SECOND]


def test_journals_and_a_relay_store_finish_the_conversation_that_they_were_in(folder):
    VirtualClock(START + timedelta(days=2)).run(carry_on, folder)


@pytest.mark.slow
@pytest.mark.realtime
@pytest.mark.usefixtures("has_postgres")
async def test_a_relay_store_in_postgres_delivers_what_was_waiting(folder):
    with Postgres() as server:
        server.sql((folder / "relay.sql").read_text())
        async with served(folder, "bo", server.url(), lambda turn: Move("reply", value="Yes")) as bo:
            with anyio.fail_after(30):
                outcome = await anext(bo.outcomes())
    assert (outcome.opener, outcome.params["question"], outcome.status) == ("Ada", "Lunch?", "ended")
