"""The home folders that `everyday.py` wrote open whole, and their agents carry on."""

import json
import re
from contextlib import AsyncExitStack, closing
from datetime import timedelta
from pathlib import Path

import anyio
import pytest

import social_harness
from social_harness import Card, Refused, Relay, audit
from social_harness.cli._service_variables import load_variables
from social_harness.daily import Home, open_harness
from social_harness.daily._attaching import host_folders
from social_harness.daily._health import read_report
from social_harness.daily._internal import open_link
from social_harness.daily._internal import team as teams
from social_harness.daily._notified import load_notified
from social_harness.daily._opening import take_requests
from social_harness.daily._places import inbox_url
from social_harness.firewall import Effect
from social_harness.messaging import serve
from social_harness.scheduling import CalendarFile
from tests.daily.guests import GINA
from tests.daily.receivers import receiver
from tests.daily.test_running import until
from tests.formats.conftest import HERE, handed_out, readdress
from tests.formats.everyday import PASSPHRASE, begin, ended, grant_until, time_from, type_
from tests.formats.make import SOON, START


def meetings(home):
    return home.calendar().events(START, START + timedelta(days=30))


def test_contacts_with_a_guest_and_a_revocation_of_all_older_cards(team):
    contacts = Home(team / "eve").contacts()
    assert [contact.name for contact in contacts] == ["Hal", "Fay", GINA]
    assert contacts[GINA].card.host.name == "Eve"
    assert contacts.revoked(Card.parse(handed_out(team)["lost card"]), SOON.timestamp())
    assert not contacts.revoked(contacts["Hal"].card, SOON.timestamp())


def test_the_team_and_an_unused_invitation(team, cli):
    listed = cli("invite", "--list", "--home", team / "eve").out
    assert "Fay" in listed and "Gus" in listed
    signed, invitation = teams.read_invitation(handed_out(team)["invitation"])
    assert (invitation.name, signed.signer) == ("Gus", Home(team / "eve").identity().card.principal)
    assert Home(team / "fay").identity().card.vouched_by(SOON.timestamp()) == {signed.signer}


@pytest.mark.slow
def test_the_history_and_its_transcripts(team):
    records = [record for record in Home(team / "eve").history if record.conversation]
    assert [record.end for record in records] == ["booked", "booked", "booked", "cancelled", "booked"]
    reports = [audit(record.transcript) for record in records]
    assert [(each.sound, each.complete, each.end) for each in reports] == [
        (True, True, r.end) for r in records
    ]
    assert f"{GINA} (stand-in held by Eve)" in reports[-1].members.values()
    assert next(iter(Home(team / "fay").history)).kind == "contacts"


def test_bookings_in_a_calendar(team):
    eve, fay = Home(team / "eve"), Home(team / "fay")
    weekly = meetings(fay)
    assert [each.start - weekly[0].start for each in weekly] == [timedelta(weeks=n) for n in range(3)]
    assert {(each.title, each.place, each.agenda, each.organiser) for each in weekly} == {
        ("Weekly", "Room 4", "Plans", eve.identity().card.principal)
    }
    assert [each.guests for each in meetings(eve) if each.title == "Kickoff"] == [(GINA,)]


async def test_a_calendar_knows_a_release_that_it_has_carried_out(team):
    eve = Home(team / "eve")
    [record] = [each for each in eve.history if each.end == "cancelled"]
    me, args = eve.identity().card.principal, record.effects[0].args
    calendar = CalendarFile(eve.path / "calendar.ics")
    await calendar.apply(Effect("release", args, f"{record.conversation}/0/{me}", opener=me))
    with pytest.raises(Refused, match="no booking"):
        await calendar.apply(Effect("release", args, "another", opener=me))


def test_what_waits_for_the_owner_and_for_a_guest(team, cli):
    fay = Home(team / "fay")
    [(id, request)] = fay.approvals.waiting().items()
    assert request.plain[0] == 'Eve invites you to "Review"' and request.times
    assert "Which venue?" in cli("agent", "questions", "--home", fay.path).out
    [record] = load_notified(fay).values()
    assert f"/approvals/{id}" in record.told
    address, turns = open_link(Home(team / "eve"), handed_out(team)["link"].rpartition("/")[2])
    assert (address, [turn.params["question"] for turn in turns.waiting().values()]) == (
        GINA,
        ["Which venue?"],
    )


@pytest.mark.slow
def test_the_services_variables_and_the_inbox_password(team, cli, monkeypatch):
    pytest.importorskip("starlette")
    assert load_variables(team / "eve/service-env.toml") == {"MAIL_PASSWORD": "made up"}
    [(name, value)] = load_variables(team / "eve/inbox-env.toml").items()
    monkeypatch.setenv(name, value)
    assert cli("inbox", "--password", "--home", team / "eve").out.strip() == handed_out(team)["password"]
    assert (value, inbox_url(Home(team / "eve"))) == (PASSPHRASE, "https://eve.example.org")


def test_the_files_through_which_processes_talk(saved_team):
    eve = Home(saved_team / "eve")
    assert {part: each.trouble for part, each in read_report(eve)[0].items()} == {"relay": "", "calendar": ""}
    [host] = host_folders(eve)
    assert [norm.name for norm in host.norms()] == ["gather"]
    assert [call.tool for call in host.calls.open_questions()] == ["wait_for_turn"]
    with time_from(START):  # a command's request lapses within a minute
        assert [request.title for _, request in take_requests(eve)] == ["Late"]


@pytest.mark.slow
@pytest.mark.realtime
async def test_the_agents_carry_on_and_repeat_no_mail(team, post, monkeypatch):
    pytest.importorskip("apprise")
    monkeypatch.setenv("SOCIAL_HARNESS_PASSPHRASE", PASSPHRASE)
    eve, fay = Home(team / "eve"), Home(team / "fay")
    [kickoff] = [each for each in meetings(eve) if each.title == "Kickoff"]
    async with AsyncExitStack() as stack:
        relay = stack.enter_context(closing(Relay(team / "relay.db")))
        readdress(team, "ws", await stack.enter_async_context(serve(relay, "127.0.0.1:0")))
        readdress(team, "json", stack.enter_context(receiver()).url)
        for home in eve, fay:
            await stack.enter_async_context(open_harness(Home(home.path)))
        with anyio.fail_after(60):
            [question] = json.loads(await type_(fay, "agent questions --json"))["questions"]
            await type_(fay, f"agent answer {question['id']} Hall")
            _, turns = open_link(eve, handed_out(team)["link"].rpartition("/")[2])
            turns.answer(next(iter(turns.waiting())), {"act": "reply", "value": "Garden"})
            await grant_until("booked", 4, fay)
            await begin(eve, f"cancel {kickoff.booking}")
            await grant_until("cancelled", 2, eve)
            await until(lambda: len(post.messages) >= 3 and ended(eve, "done"))

    answers = eve.history.find(ended(eve, "done")[0]).acts
    assert {act.member: act.fields["value"] for act in answers} == {"Fay": "Hall", GINA: "Garden"}
    assert "Review" in [each.title for each in meetings(fay)]
    told = [
        (each["METHOD"], each.events[0]["SUMMARY"], each.events[0]["SEQUENCE"]) for each in post.invitations
    ]
    assert sorted(told) == [("CANCEL", "Kickoff", 1), ("CANCEL", "Kickoff", 1), ("REQUEST", "Review", 0)]
    assert len(post.messages) == 3
    assert kinds(team) <= kinds(*HERE.glob("v*/team")), "add these to `everyday.py`, and to docs/api.md"


def kinds(*teams):
    """The paths of the files in these teams' homes, without ids, and apart from locks and SQLite's logs."""
    paths = (
        path.relative_to(home) for team in teams for home in team.iterdir() for path in home.glob("**/*.*")
    )
    names = (re.sub(r"[0-9a-f]{10,}[\d-]*", "ID", str(path)) for path in paths)
    data = (name for name in names if not name.endswith(("lock", "-wal", "-shm")))
    # Answers share the fixture of their questions, and every calendar file may have marks beside it.
    return {re.sub(r"\.(question|answer)$|.*(?=\.released$)", "", name) for name in data}


def test_every_data_file_that_the_source_of_a_home_names_has_a_fixture():
    source = Path(social_harness.__file__).parent
    files = [*source.glob("daily/**/*.py"), *source.glob("_inbox/*.py"), *source.glob("cli/_service*.py")]
    pattern = r'"([\w-]+\.(?:jsonl?|toml|db|ics|key|url|salt))"'
    named = {name for file in files for name in re.findall(pattern, file.read_text())}
    assert {"team.json", "inbox.salt", "service-env.toml"} <= named, "the search has gone blind"
    assert named <= {path.name for path in HERE.glob("v*/team/**/*")}
