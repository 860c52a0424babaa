"""A file of a later version is refused and left as it is, and the first release's are brought up to date."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from social_harness import Harness, Identity, InputError, Norm, Policy, Relay, VirtualClock, audit
from social_harness.cli._service_variables import load_variables
from social_harness.daily import Home
from social_harness.daily._attaching import host_folders
from social_harness.daily._guest_files import GuestFolder, _read_link
from social_harness.daily._internal import team as teams
from social_harness.daily._internal import waiting_turns
from social_harness.daily._opening import take_requests
from social_harness.daily._team._state import read_state
from social_harness.firewall import _store
from tests.compatibility.conftest import released  # noqa: F401
from tests.daily.receivers import notifying, receiver
from tests.formats.conftest import handed_out, readdress
from tests.formats.make import FIRST, SOON
from tests.formats.trade import a2a_client, member
from tests.threads.circle import multicast_of_version


def make_later(path):
    """Write the first version in the file as 99, and return its bytes."""
    later, count = re.subn(rb'(version"? ?[=:] ?)\d+', rb"\g<1>99", path.read_bytes(), count=1)
    assert count
    path.write_bytes(later)
    return later


def assert_refused(path, read):
    before = path.read_bytes()
    with pytest.raises(InputError, match=r"(?s)99.*upgrade social-harness"):
        read()
    assert path.read_bytes() == before


IN_A_HOME = {
    "eve/agent.toml": lambda home, path: home.zone(),
    "eve/policy.toml": lambda home, path: home.policy(),
    "eve/contacts.toml": lambda home, path: home.editing_contacts().__enter__(),
    "eve/agent.key": lambda home, path: home.identity(),
    "eve/team.json": lambda home, path: read_state(home),
    "eve/history.jsonl": lambda home, path: list(home.history),
    "eve/transcripts/*": lambda home, path: audit(path),
    "eve/invitations.json": lambda home, path: VirtualClock(SOON).run(home.calendar().send_invitations),
    "eve/service-env.toml": lambda home, path: load_variables(path),
    "eve/inbox-env.toml": lambda home, path: load_variables(path),
    "eve/guests/*/guest.json": lambda home, path: GuestFolder(home, path.parent.name).load(),
    "eve/guests/links/*": lambda home, path: _read_link(path),
    "eve/mcp/*/norms": lambda home, path: host_folders(home)[0].norms(),
    "fay/approvals/*.question": lambda home, path: home.approvals.waiting(),
    "fay/turns/*.question": lambda home, path: waiting_turns(home).waiting(),
}


@pytest.mark.parametrize("pattern", IN_A_HOME)
def test_a_later_file_in_a_home(team, pattern):
    make_later(path := min(team.glob(pattern)))
    assert_refused(path, lambda: IN_A_HOME[pattern](Home(team / pattern[:3]), path))


@pytest.mark.slow
def test_a_later_record_of_notifications_is_kept_while_they_go_on(team, caplog):
    pytest.importorskip("apprise")
    later = make_later(team / "fay/notified.json")
    with receiver() as service:
        readdress(team, "json", service.url)
        VirtualClock(SOON).run(notifying, Home(team / "fay"), 5)
    assert len(service.messages) == 2 and "version 99 is unknown" in caplog.text
    assert (team / "fay/notified.json").read_bytes() == later


def test_a_later_invitation(team):
    with pytest.raises(InputError, match="of a later version"):
        teams.read_invitation(handed_out(team)["invitation"].replace("invitation1:", "invitation2:"))


@pytest.mark.parametrize(
    ("name", "read"), [("review.toml", Norm.load), ("ivy.toml", Policy.load), ("ivy.key", Identity.load)]
)
def test_a_later_file_of_a_program(trade, name, read):
    make_later(path := trade / name)
    assert_refused(path, lambda: read(path))


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


@pytest.mark.parametrize(
    ("name", "statement"),
    [
        ("shop.db", "PRAGMA user_version = 99"),
        ("shop.db", "UPDATE firewall_version SET version = 99"),
        ("shop.db-claims", "PRAGMA user_version = 99"),
        ("gateway/tasks.db", "PRAGMA user_version = 99"),
        ("relay.db", "UPDATE relay SET version = 99"),
    ],
)
@pytest.mark.slow
def test_a_later_database(trade, name, statement):
    pytest.importorskip("a2a")

    async def main():
        with closing(Relay(trade / "relay.db")) as relay:
            async with member(trade, "shop", relay) as shop, a2a_client(shop, trade):
                pass

    sql(trade / name, statement)
    assert_refused(trade / name, lambda: VirtualClock(SOON).run(main))


# Upgrading. `test_formats.py` shows that the first release's conversations, trust and claims carry on.

KEPT = "records", "sent", "effects", "firewall_trust", "firewall_admitted", "firewall_counters"


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        return list(db.iterdump())


def open_and_close(home):
    """On a relay that knows nothing, so that only the upgrade changes the journal."""

    async def main():
        async with Harness(home.identity(), relay=Relay(), journal=home.path / "journal.db"):
            pass

    VirtualClock(SOON).run(main)


@pytest.mark.parametrize("stop", [None, *range(1, len(_store._TO_VERSION_2), 3)])
def test_a_journal_is_upgraded_whole_or_not_at_all_and_only_once(first_release, monkeypatch, stop):
    journal = (ada := Home(first_release / "ada")).path / "journal.db"
    sql(journal, "INSERT INTO firewall_holds VALUES ('open', 'Cy', 1.9e9, 2e9, 2e9)")  # it was left with none
    kept = {table: sql(journal, f"SELECT * FROM {table}") for table in KEPT}
    [told] = sql(journal, "SELECT start, stop, peer FROM firewall_told")
    if stop:
        before = [line for line in dump(journal) if "firewall" in line]
        with monkeypatch.context() as patch, pytest.raises((InputError, sqlite3.Error), match="interrupted"):
            patch.setattr(_store, "_TO_VERSION_2", (*_store._TO_VERSION_2[:stop], "SELECT interrupted"))
            open_and_close(ada)
        assert [line for line in dump(journal) if "firewall" in line] == before

    for _ in range(2):
        open_and_close(ada)
        assert sql(journal, "SELECT * FROM firewall_version") == [(2,)]
        assert sql(journal, "SELECT * FROM firewall_holds") == [("open", "Cy", 1.9e9, 2e9, 2e9, "time")]
        assert sql(journal, "SELECT * FROM firewall_charged") == [("time", *told)]
        assert {table: sql(journal, f"SELECT * FROM {table}") for table in KEPT} == kept


def test_a_history_of_the_first_release_takes_new_lines_and_its_booking_is_still_known(first_release):
    bo = Home(first_release / "bo")
    [first] = bo.history
    bo.history.note("contacts", "Ada has new keys.")
    assert [record.text for record in bo.history] == [first.text, "Ada has new keys."]
    [event] = [each for each in bo.calendar().events(SOON, FIRST.replace(hour=10)) if each.title == "First"]
    assert (event.booking, event.guests) == (first.conversation, ("Ada",))


def leave(path, **item):
    path.parent.mkdir()
    path.write_text(json.dumps({"version": 1, "item": item}))


async def test_requests_that_the_first_release_left_waiting(first_release):
    """Its fixtures have none, so they are written here as it wrote them."""
    bo, expires = Home(first_release / "bo"), 2**32
    principal, errand = bo.principal(), {"norm": "gather", "roles": {"members": ["Ada"]}, "params": {}}
    leave(
        bo.path / "approvals/1.question", principal=principal.id, subject="s", summary="Go?", expires=expires
    )
    leave(bo.path / "errands/1.question", expires=expires, errand=errand)
    assert [request.summary for request in bo.approvals.waiting().values()] == ["Go?"]
    assert [request.roles for _, request in take_requests(bo)] == [errand["roles"]]


def test_contacts_stay_at_version_1_unless_the_first_release_would_misread_them(first_release, saved_team):
    for home, version in (Home(first_release / "ada"), 1), (Home(saved_team / "eve"), 2):
        before = (home.path / "contacts.toml").read_text()
        with home.editing_contacts():
            pass
        assert (home.path / "contacts.toml").read_text() == before
        assert before.startswith(f"version = {version}\n")


GOING_BACK = """
import time
time.time = lambda: {now}

import anyio
from social_harness import Harness, Identity, InputError, Norm, Policy, Relay, audit
from social_harness.daily import Home

async def open_journal():
    async with Harness(Identity.load("{trade}/ivy.key"), relay=Relay(), journal="{trade}/ivy.db"):
        pass

eve, fay = Home("eve"), Home("fay")
readers = [eve.contacts, fay.approvals.waiting, lambda: list(eve.history), lambda: anyio.run(open_journal)]
readers += [lambda: Norm.load("{trade}/review.toml"), lambda: Policy.load("{trade}/ivy.toml")]
for read in [*readers, lambda: audit("{trade}/review.jsonl"), lambda: audit("{with_a_guest}")]:
    try:
        print(read())
    except InputError as error:
        print(error.hint)
"""


@pytest.mark.slow
def test_the_first_release_asks_for_an_upgrade_and_misreads_nothing(released, saved_team, trade):  # noqa: F811
    with_a_guest = [record.transcript for record in Home(saved_team / "eve").history][-1]
    journal = (trade / "ivy.db").read_bytes()
    program = GOING_BACK.format(trade=trade, with_a_guest=with_a_guest, now=SOON.timestamp())
    command = [sys.executable, "-P", "-c", program]
    environment = os.environ | {"PYTHONPATH": str(released.root)}
    said = subprocess.check_output(command, cwd=saved_team, env=environment, text=True)
    assert said.splitlines() == ["upgrade social-harness"] * 8
    assert (trade / "ivy.db").read_bytes() == journal


@pytest.mark.parametrize("version", [1, 2])
async def test_the_transcript_of_a_declined_opening_has_the_version_of_any_other(version):
    relay, ada, bo = Relay(), Identity.generate("Ada"), Identity.generate("Bo")
    async with Harness(ada, relay=relay, contacts=[bo]) as opener, Harness(bo, relay=relay) as stranger:
        norm = Norm.parse(multicast_of_version(version))
        await opener.run(norm, roles={"members": "Bo"}, params={"question": "Well?"})
        declined = await anext(stranger.outcomes())
    assert (declined.status, json.loads(next(declined.transcript.lines()))["version"]) == (
        "declined",
        version,
    )
