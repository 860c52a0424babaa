"""Several calendars of one person."""

from datetime import datetime

import anyio
import pytest

from social_harness import Error, InputError, Refused
from social_harness.scheduling import CalDAV, Calendar, CalendarFile, CombinedCalendar
from tests.calendars.ics import save, vevent
from tests.calendars.server import radicale, request, web
from tests.calendars.test_caldav import later, store
from tests.calendars.test_caldav_services import service
from tests.calendars.test_calendar import WEEK, at, effect, event

BOOK = effect("book", slot=at("14:00"), title="Review")
RELEASE = effect("release", "r", slot=at("14:00"), booking="c1")


def hour(clock, uid, *lines):
    return vevent(f"DTSTART:20270316T{clock}00Z", "DURATION:PT1H", f"SUMMARY:{uid}", *lines, uid=uid)


def uids(calendar):
    return [each.uid for each in calendar.events(*WEEK)]


@pytest.fixture
def work(tmp_path):
    return CalendarFile(save(tmp_path / "work.ics", hour("0900", "standup")))


@pytest.fixture
def home(tmp_path):
    movable = hour("1100", "gym", "X-SOCIAL-HARNESS-MOVE-COST:2", "X-SOCIAL-HARNESS-ORGANISER:coach")
    return CalendarFile(save(tmp_path / "home.ics", movable))


async def test_all_count_as_busy_and_the_first_is_booked(work, home):
    both = CombinedCalendar([work, home], hours="Tue 9-12")
    assert both.slots(*WEEK) == [at("10:00"), at("10:30")] and both.secrets() == {"standup", "gym"}
    both = CombinedCalendar([work, home])
    with pytest.raises(Refused, match="not free"):
        await both.apply(effect("book", slot=at("11:30")))
    for _ in range(2):
        await both.apply(BOOK)
    assert (len(uids(work)), uids(home)) == (2, ["gym"])


async def test_one_that_cannot_be_written_is_passed_over_and_never_moved(work, home):
    both = CombinedCalendar([home, work])
    assert both.events(*WEEK)[1].move_cost == 2 and "gym" not in both._index().fixed
    home.path.chmod(0o444)
    assert both.events(*WEEK)[1].move_cost is None and "gym" in both._index().fixed
    await both.apply(BOOK)
    assert (len(uids(work)), uids(home)) == (2, ["gym"])
    work.path.chmod(0o444)
    with pytest.raises(Refused, match="read-only"):
        await both.apply(effect("book", "other", slot=at("15:00")))


async def test_a_change_goes_to_the_calendar_that_has_the_event(work, home):
    await home.apply(BOOK)
    both, before = CombinedCalendar([work, home]), work.path.read_bytes()
    _, gym, booked = both.events(*WEEK)
    await store(both, change=[(gym, later(gym, hours=1))], remove=[booked], add=[booked])
    await both.cancel("gym", datetime.fromisoformat(at("12:00")).timestamp())
    for _ in range(2):  # the second time as after a crash
        await CombinedCalendar([CalendarFile(work.path), CalendarFile(home.path)]).apply(RELEASE)
    assert (work.path.read_bytes(), uids(home)) == (before, [])
    with pytest.raises(Refused, match="no booking"):
        await both.apply(effect("release", "another", slot=at("14:00"), booking="c1"))


async def test_a_move_in_one_is_undone_if_the_booking_in_another_fails(work, home):
    both = CombinedCalendar([work, home])
    _, gym = before = both.events(*WEEK)
    with pytest.raises(Refused, match="already has"):
        await store(both, change=[(gym, later(gym, hours=1))], add=[event("11:00", uid="standup")])
    assert both.events(*WEEK) == before


async def test_one_that_cannot_be_read_leaves_no_time_free(work, home):
    both = CombinedCalendar([work, home])
    home.path.write_text("BEGIN:VCALENDAR\n")
    with pytest.raises(InputError, match=r"home\.ics"):
        await both.refresh()
    with pytest.raises(InputError, match=r"home\.ics"):
        both.available([at("14:00")], {})
    with pytest.raises(Refused, match=r"home\.ics"):
        await both.apply(BOOK)


async def test_the_index_is_kept_until_one_changes(work, home):
    both = CombinedCalendar([work, home])
    index = both._index()
    await both.refresh()
    assert both._index() is index
    save(home.path, vevent("DTSTART:20270316T140000Z", "DURATION:PT1H", "SUMMARY:No UID", uid=""))
    assert both.available([at("11:00"), at("14:00")], {}) == [at("11:00")] and "No UID" in both.secrets()


def test_an_event_that_two_have_takes_the_time_of_both_and_stays_put(work, home):
    save(work.path, hour("0900", "gym"))
    both = CombinedCalendar([work, home])
    assert len(both.busy(*WEEK)) == 2 and "gym" in both._index().fixed


async def test_harnesses_that_share_the_files_never_book_one_time_twice(work, home):
    async def book(number):
        both = CombinedCalendar([CalendarFile(work.path), CalendarFile(home.path)])
        try:
            await both.apply(effect("book", f"k{number}", slot=at(f"{14 + number % 3}:00")))
        except Error as error:
            assert "not free" in str(error)

    async with anyio.create_task_group() as tasks:
        for number in range(9):
            tasks.start_soon(book, number)
    assert [each.start.hour for each in work.events(*WEEK)] == [9, 14, 15, 16]


def test_what_would_be_ignored_is_refused(work):
    for calendars, cause in [
        ([], "no calendars"),
        ([work, Calendar()], "cannot be combined"),
        ([CalendarFile(work.path, hours="9-17")], "own hours"),
    ]:
        with pytest.raises(InputError, match=cause):
            CombinedCalendar(calendars)


async def test_a_shared_calendar_that_the_server_lets_us_only_read_is_passed_over(work):
    read = "<current-user-privilege-set><privilege><read/></privilege></current-user-privilege-set>"
    with web(lambda asked: service(asked, more=read)) as server:
        shared = CalDAV(f"{server.url}/home/work/")
        await CombinedCalendar([shared, work]).apply(BOOK)
    assert len(uids(work)) == 2 and "one" in shared._index().fixed


@pytest.mark.slow
async def test_a_server_and_a_file(home, tmp_path):
    with radicale(tmp_path, "ada") as address:
        request("MKCALENDAR", url := f"{address}/ada/work/", "ada")
        both = CombinedCalendar([CalDAV(url, "ada", "secret"), home])
        await both.apply(BOOK)
        assert "SUMMARY:Review" in request("GET", url, "ada").text
        for _ in range(2):
            await CombinedCalendar([home, CalDAV(url, "ada", "secret")]).apply(RELEASE)
        await both.refresh()
        assert uids(both) == ["gym"]
