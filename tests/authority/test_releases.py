"""A release is reported as applied only if it removed a booking, now or before a crash."""

from functools import partial

import pytest

from social_harness import Error, Refused, audit
from social_harness.scheduling import CalDAV, Calendar, CalendarFile
from tests.calendars.server import radicale, request
from tests.calendars.test_calendar import WEEK, at, effect
from tests.firewall import town

BOOK = effect("book", slot=at("11:00"))
RELEASE = effect("release", "r", slot=at("11:00"), booking="c1")


@pytest.fixture
def server(tmp_path):
    with radicale(tmp_path, "ada") as address:
        request("MKCALENDAR", url := f"{address}/ada/work/", "ada")
        yield partial(CalDAV, url, "ada", "secret")


@pytest.fixture(params=["memory", "file", pytest.param("server", marks=pytest.mark.slow)])
def start(request, tmp_path):
    """Gives the calendar as a harness finds it after a restart."""
    if request.param == "memory":
        calendar = Calendar()
        return lambda: calendar
    if request.param == "file":
        return partial(CalendarFile, tmp_path / "a.ics", create=True)
    return request.getfixturevalue("server")


async def test_a_release_that_removes_nothing_is_refused(start):
    await start().apply(BOOK)
    for booking, clock in [("unknown", "11:00"), ("c", "11:00"), ("c1", "12:00"), ("unknown", "12:00")]:
        with pytest.raises(Refused, match="no booking"):
            await start().apply(effect("release", "r", slot=at(clock), booking=booking))
    assert len(start().events(*WEEK)) == 1


async def test_a_release_that_worked_can_be_repeated_after_a_restart_but_a_second_one_is_refused(start):
    for change in (BOOK, RELEASE, RELEASE):
        await start().apply(change)
    assert start().events(*WEEK) == []
    with pytest.raises(Refused, match="no booking"):
        await start().apply(effect("release", "another", slot=at("11:00"), booking="c1"))


async def test_a_release_that_was_refused_leaves_no_mark(tmp_path):
    calendar = CalendarFile(tmp_path / "a.ics", create=True)
    await calendar.apply(BOOK)
    calendar.path.chmod(0o444)
    with pytest.raises(Refused, match="read-only"):
        await calendar.apply(RELEASE)
    assert list(tmp_path.iterdir()) == [calendar.path]


@pytest.mark.slow
async def test_on_a_server_that_keeps_no_marks_a_missing_booking_is_in_doubt(server, monkeypatch):
    monkeypatch.setattr(
        "social_harness.scheduling._caldav._webdav.WebDAVClient.set_property", lambda *_: None
    )
    calendar = server()
    for change in (BOOK, RELEASE, RELEASE):
        await calendar.apply(change)
    with pytest.raises(Error, match="cannot show whether") as error:
        await server().apply(RELEASE)
    assert not isinstance(error.value, Refused) and calendar.events(*WEEK) == []


@pytest.mark.parametrize(("digits", "said", "left"), [(12, "declined", 1), (64, "applied", 0)])
async def test_the_audit_says_released_only_if_the_meeting_is_gone(digits, said, left):
    async with town.Town("Ada", "Bo") as people:
        ada = await people.join("Ada", approver=people.approver("Ada"))
        await people.join("Bo")
        booked = await town.meet(ada, ["Bo"], town.WEEK[:1])
        params = {"booking": booked.id[:digits], "slot": town.WEEK[0]}
        outcome = await ada.run("cancel", roles={"invitees": ["Bo"]}, params=params)
    report = audit(outcome.transcript)
    assert list(report.effects.values()) == [[f"release: {said}"]] * 2 and report.findings == []
    assert [len(town.booked(calendar)) for calendar in people.calendars.values()] == [left] * 2
