from datetime import datetime

import anyio
import httpx
import pytest

from social_harness import InputError, Refused
from social_harness.scheduling import CalDAV
from tests.calendars.ics import vcalendar, vevent
from tests.calendars.server import radicale, request
from tests.calendars.test_calendar import WEEK, at, effect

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
