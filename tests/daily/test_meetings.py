"""The commands for meetings, typed against running agents."""

import re
from datetime import date, timedelta

import pytest

from social_harness.daily import Home, _running
from tests.daily.test_running import agents, request, until

pytestmark = [pytest.mark.realtime, pytest.mark.slow]

MONDAY = date.today() + timedelta(days=35 - date.today().weekday())


def day(offset):
    return MONDAY + timedelta(days=offset)


@pytest.fixture
def homes(people, tmp_path):
    """Ada and Ben, who let each other book without asking."""
    for name in ("ada", "ben"):
        (tmp_path / name / "policy.toml").write_text("version = 2")
    return Home(tmp_path / "ada"), Home(tmp_path / "ben")


def add_event(home, start, end, title="Dentist"):
    path = home.path / "calendar.ics"
    event = f"BEGIN:VEVENT\nUID:{start}\nSUMMARY:{title}\nDTSTART:{start}\nDTEND:{end}\nEND:VEVENT\n"
    path.write_text(path.read_text().replace("END:VCALENDAR", f"{event}END:VCALENDAR"))


def starts(home):
    return [event.start for event in home.calendar().events(day(-20), day(60)) if event.booking]


async def test_a_series_is_listed_changed_by_date_and_cancelled_whole(homes, type_, tmp_path):
    ada, ben = homes
    async with agents(tmp_path, "ada", "ben"):
        options = f"--from {day(0)} --weeks 5 --skip {day(7)} --minutes 1h --place Room\x1b4 --agenda Plans"
        booked = await type_("ada", f"agent meet Ben --title Weekly {options} --json")
        id = booked.json["conversation"]
        assert booked.code == 0 and "booked in 4 of 4 weeks" in booked.json["text"]
        listed = (await type_("ben", "agent meetings")).out
        assert listed.count(id[:8]) == 4 and f"Mon {day(0)} 09:00 to 10:00  Weekly" in listed
        assert "with Ada" in listed and "agenda: Plans" in listed and "\x1b" not in listed
        assert "say which with --on" in (await type_("ada", f"agent move {id[:8]}")).err
        assert "not held on" in (await type_("ada", f"agent move {id[:8]} --on {day(7)}")).err
        before = starts(ada)
        assert (await type_("ada", f"agent move {id[:8]} --on {day(21)}")).code == 0
        [moved] = set(starts(ada)) - set(before)
        assert starts(ben) == starts(ada) and abs(moved - before[2]).days < 4
        assert (await type_("ben", f"agent drop {id[:8]} --on {day(28)}")).code == 0
        assert "Cancelled 3 dates" in (await type_("ada", f"agent cancel {id[:8]}")).out  # with the moved one
        assert starts(ada) == starts(ben) == []
    assert (
        "no authority"
        not in (await type_("ada", "agent history")).out + (await type_("ben", "agent history")).out
    )


async def test_the_command_reports_the_last_round(homes, type_, tmp_path):
    ada, ben = homes
    add_event(ben, f"{day(0):%Y%m%d}T000000", f"{day(4):%Y%m%d}T163000")
    async with agents(tmp_path, "ada", "ben"):
        booked = await type_("ada", f"agent meet Ben --from {day(0)} --brief Hurry --json")
        assert (booked.code, booked.json["end"]) == (0, "booked") and "no model" in booked.err
        failed = await type_("ada", f"agent meet Ben --from {day(0)}")
    assert (
        failed.code == 1 and "Ben offered none of your 79 times" in failed.out and "Dentist" not in failed.out
    )
    assert starts(ada) == starts(ben) and f"{starts(ada)[0].astimezone(ada.zone()):%a %H:%M}" == "Fri 16:30"


async def test_a_new_conflict_is_noticed_once_and_another_time_proposed(homes, type_, tmp_path, monkeypatch):
    ada, ben = homes
    monkeypatch.setattr(_running, "REFRESH_S", 0.05)

    def noticed():
        return [record.text for record in ben.history if record.kind == "conflict"]

    async with agents(tmp_path, "ada", "ben"):
        id = (await type_("ada", f"agent meet Ben --title Sync --from {day(0)} --json")).json["conversation"]
        add_event(ben, f"{day(0):%Y%m%d}T000000", f"{day(1):%Y%m%d}T000000")
        await until(noticed)
    async with agents(tmp_path, "ada", "ben"):
        [meeting] = (await type_("ben", "agent meetings --json")).json["meetings"]
        assert [each["title"] for each in meeting["conflicts"]] == ["Dentist"] and not meeting["ours"]
        assert "you organised" in (await type_("ada", f"agent propose {id[:8]}")).err
        await type_("ben", f"agent propose {id[:8]} --no-wait")
        waiting = await request(ada)
        assert re.search(
            r'"Sync".*\d\d:\d\d CES?T', " ".join((await type_("ada", "approvals list")).out.split())
        )
        await type_("ada", f"approvals grant {waiting}")
        await until(lambda: starts(ada) == starts(ben) and not ben.calendar().conflicts(day(-7), day(7)))
    [note] = noticed()
    assert f'"Dentist"; try `agent propose {id[:8]}`' in note and len(starts(ada)) == 1


async def test_a_cancellation_reaches_an_agent_that_was_stopped(homes, type_, tmp_path):
    ada, ben = homes
    async with agents(tmp_path, "ada"):
        async with _running.open_harness(Home(ben.path)):
            id = (await type_("ada", f"agent meet Ben --from {day(0)} --json")).json["conversation"]
        await type_("ada", f"agent cancel {id} --within 3s --no-wait")
        ada.approvals.grant(await request(ada), ada.principal())
        await until(lambda: not starts(ada))
        assert starts(ben)
        async with _running.open_harness(Home(ben.path)):
            await until(lambda: not starts(ben))


async def test_a_search_outlasts_a_restart_of_the_organisers_agent(people, type_, tmp_path):
    ada, ben = Home(tmp_path / "ada"), Home(tmp_path / "ben")
    async with agents(tmp_path, "ben"):
        async with _running.open_harness(Home(ada.path)):
            await type_("ada", f"agent meet Ben --from {day(0)} --weeks 3 --no-wait")
            first = await request(ben)
        assert "the first of 3 weekly ones" in ben.approvals.grant(first, ben.principal()).summary
        await until(lambda: starts(ben))
        async with _running.open_harness(Home(ada.path)):
            assert "would repeat" in ben.approvals.grant(await request(ben), ben.principal()).summary
            await until(lambda: len(starts(ada)) == len(starts(ben)) == 3)


async def test_the_owner_is_told_of_an_event_that_made_room(homes, type_, tmp_path):
    _, ben = homes
    add_event(ben, f"{day(0):%Y%m%d}T090000", f"{day(0):%Y%m%d}T170000", "Focus")
    with (ben.path / "agent.toml").open("a") as settings:
        settings.write("\n[calendar.movable]\nFocus = 1\n")
    async with agents(tmp_path, "ada", "ben"):
        booked = await type_("ada", f"agent meet Ben --from {day(0)} --to {day(1)} --json")
        record = await until(lambda: ben.history.find(booked.json["conversation"]))
    assert 'Your event "Focus" has moved' in record.text and "Focus" not in booked.out


def test_a_quorum_cannot_be_mixed_with_what_a_poll_lacks(people):
    result = people("ada", "agent", "meet", "Ben", "--quorum", "1", "--place", "Here")
    assert result.code == 2 and "--optional" in result.err
    assert "No meeting is coming" in people("ada", "agent", "meetings").out
