from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import anyio
import httpx
import pytest

from social_harness import Error, InputError, Refused
from social_harness.scheduling import CalDAV
from social_harness.scheduling._events import Edit
from tests.calendars.ics import vcalendar, vevent
from tests.calendars.server import passed_on, radicale, request, web
from tests.calendars.test_calendar import WEEK, at, effect, event

pytestmark = pytest.mark.slow

DAILY = vcalendar(vevent("DTSTART:20270316T100000Z", "DURATION:PT1H", "RRULE:FREQ=DAILY;COUNT=3"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with radicale(tmp_path_factory.mktemp("radicale"), "ada", "ben") as url:
        yield url


@pytest.fixture
def url(server, tmp_path):
    request("MKCALENDAR", url := f"{server}/ada/{tmp_path.name}/", "ada")
    return url


async def test_books_once_releases_and_cancels(url):
    calendar = CalDAV(url.rstrip("/"), "ada", "secret")
    request("PUT", f"{url}lab%20meeting@é.ics", "ada", DAILY)
    with pytest.raises(Refused, match="not free"):  # though our copy had not seen it yet
        await calendar.apply(effect("book", slot=at("10:30")))
    for each in (calendar, CalDAV(url, "ada", "secret")):
        await each.apply(effect("book", slot=at("11:00"), title="Café <&>"))
    assert request("GET", url, "ada").text.count("SUMMARY:Café <&>") == 1
    assert (len(calendar.events(*WEEK)), calendar.authority("c1")) == (4, {"ada-id"})
    await calendar.apply(effect("release", "r", slot=at("11:00"), booking="c1"))
    await calendar.cancel("one", datetime.fromisoformat(at("10:00", 17)).timestamp())
    assert [event.start.day for event in CalDAV(url, "ada", "secret").events(*WEEK)] == [16, 18]


async def test_several_bookings_are_undone_if_one_is_refused(url):
    calendar = CalDAV(url, "ada", "secret")
    both = effect("book_each", slots={"a": at("08:00"), "b": at("09:00")})
    await calendar.apply(both)
    first, second = calendar.events(*WEEK)
    request("DELETE", f"{url}{first.uid}.ics", "ada")
    request("DELETE", f"{url}{second.uid}.ics", "ada")
    request("PUT", f"{url}{second.uid}.ics", "ada", DAILY)  # the second booking's place is taken
    with pytest.raises(Refused, match="another program"):
        await calendar.apply(both)
    assert {event.uid for event in calendar.events(*WEEK)} == {"one"}


async def store(calendar, **parts):
    await calendar._change(calendar._store, Edit(**parts))


def later(event, **by):
    return replace(event, start=event.start + timedelta(**by), end=event.end + timedelta(**by))


async def test_a_weekly_series_is_one_resource_through_all_its_changes(url):
    calendar, weeks = CalDAV(url, "ada", "secret"), ("2027-03-15", "2027-05-01")
    first = event("09:00", uid="a/b ü", booking="c1", place="Room 4")
    berlin = ZoneInfo("Europe/Berlin")
    first = replace(first, start=first.start.astimezone(berlin), end=first.end.astimezone(berlin))
    series = [later(first, weeks=week) for week in (0, 1, 3, 4)]
    await store(calendar, add=series)
    assert calendar.events(*weeks) == series and request("GET", url, "ada").text.count("BEGIN:VEVENT") == 1
    moved = later(series[2], hours=2)
    await store(calendar, remove=[series[1]], change=[(series[2], moved)])
    assert CalDAV(url, "ada", "secret").events(*weeks) == [first, moved, series[3]]
    await store(calendar, remove=calendar.events(*weeks), add=[first])
    assert calendar.events(*weeks) == [first]
    await store(calendar, remove=[first])
    assert "VEVENT" not in request("GET", url, "ada").text


@contextmanager
def behind(server, url, interfere):
    """The calendar as seen through a server that answers in the real one's place when `interfere` does."""
    with web(lambda asked: interfere(asked) or passed_on(asked, server)) as front:
        yield CalDAV(url.replace(server, front.url), "ada", "secret"), front.asked


@pytest.mark.parametrize(("status", "kind"), [(403, Refused), (500, Error)])
@pytest.mark.parametrize("tags", [True, False])
async def test_what_was_written_is_undone_if_a_later_write_fails(server, url, status, kind, tags):
    def interfere(asked):
        if asked.method == "PUT" and "last" in asked.path:
            return status, ""
        return passed_on(asked, server)[:2] if asked.method == "PUT" and not tags else None

    with behind(server, url, interfere) as (calendar, asked):
        await store(calendar, add=(before := [event("08:00", uid="goes"), event("10:00", uid="moves")]))
        new = [event("12:00", uid="new"), event("13:00", uid="last")]
        with pytest.raises(Error, match=f"^the server answered {status}") as error:
            await store(calendar, remove=before[:1], change=[(before[1], later(before[1], hours=1))], add=new)
        assert type(error.value) is kind and calendar.events(*WEEK) == before
    for write in (each.headers for each in asked if each.method in ("PUT", "DELETE")):
        assert write["schedule-reply"] == "F" and (write["if-none-match"] or '"' in write["if-match"])


async def test_undoing_spares_what_another_program_has_written_since(server, url):
    def interfere(asked):
        if asked.method == "PUT" and "last" in asked.path:
            request("PUT", f"{url}one.ics", "ada", DAILY)
            return 403, ""
        return None

    with behind(server, url, interfere) as (calendar, _):
        with pytest.raises(Error, match="only part") as error:
            await store(calendar, add=[event("08:00", uid="one"), event("09:00", uid="last")])
        assert not isinstance(error.value, Refused) and len(calendar.events(*WEEK)) == 3


def test_finds_the_users_only_calendar_or_lists_them(server):
    request("MKCALENDAR", f"{server}/ben/work/", "ben")
    request("PUT", f"{server}/ben/work/one.ics", "ben", DAILY)
    assert len(CalDAV(f"{server}/.well-known/caldav", "ben", "secret").busy(*WEEK)) == 3
    request("MKCALENDAR", f"{server}/ben/home/", "ben")
    with pytest.raises(InputError, match=r"2 calendars\nhint: .*/ben/home/"):
        CalDAV(server, "ben", "secret")


async def test_a_calendar_that_cannot_be_read_is_never_free(url):
    with pytest.raises(InputError, match="password"):
        CalDAV(url, "ada", "wrong")
    with pytest.raises(InputError, match="separately") as error:
        CalDAV(url.replace("//", "//ada:secret@"))
    assert "secret" not in str(error.value)
    calendar = CalDAV(url, "ada", "secret")
    request("DELETE", url, "ada")
    with pytest.raises(Refused, match="404"):
        await calendar.apply(effect("book", slot=at("11:00")))
    with pytest.raises(InputError, match="404"):
        calendar.slots(*WEEK)


@pytest.fixture
def requests(monkeypatch):
    """The methods of the requests that are sent."""
    sent, stream = [], httpx.Client.stream
    monkeypatch.setattr(
        httpx.Client, "stream", lambda *args, **kw: sent.append(args[1]) or stream(*args, **kw)
    )
    return sent


async def test_conversations_that_wait_together_share_a_fetch(url, requests):
    calendar = CalDAV(url, "ada", "secret")
    request("PUT", f"{url}one.ics", "ada", DAILY)
    requests.clear()
    async with anyio.create_task_group() as tasks:
        for _ in range(50):
            tasks.start_soon(calendar.refresh)
    assert requests.count("PROPFIND") <= 2
    assert calendar.available([at("10:00"), at("11:00")], {}) == [at("11:00")]


async def test_a_server_that_failed_is_not_asked_again_on_the_event_loop(url, requests):
    calendar = CalDAV(url, "ada", "secret")
    request("DELETE", url, "ada")
    with pytest.raises(InputError, match="404"):
        await calendar.refresh()
    requests.clear()
    for question in (calendar.secrets, lambda: calendar.available([at("10:00")], {})):
        with pytest.raises(InputError, match="404"):
            question()
    assert requests == []
    request("MKCALENDAR", url, "ada")
    await calendar.refresh()
    assert calendar.available([at("10:00")], {})
