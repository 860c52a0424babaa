"""Calendars that a service publishes at a secret address."""

import ssl
import threading
from itertools import count

import anyio
import httpx
import pytest

from social_harness import InputError, Refused
from social_harness.scheduling import CalendarFeed, CalendarFile, CombinedCalendar
from tests.calendars.ics import vcalendar
from tests.calendars.server import web
from tests.calendars.test_calendar import WEEK, at, effect
from tests.calendars.test_combined import BOOK, RELEASE, hour, uids
from tests.relay.services import certificate

PATH = "/ical/private-s3cret/basic.ics?key=s3cret"
ICS = vcalendar(hour("0900", "standup"))


@pytest.fixture
def service():
    with web(lambda asked: server.answer(asked)) as server:
        server.answer, server.feed = (lambda asked: (200, ICS)), server.url + PATH
        yield server


async def test_it_is_read_only(service):
    feed = CalendarFeed(service.feed)
    assert uids(feed) == ["standup"] and "standup" in feed._index().fixed
    with pytest.raises(Refused, match="read-only") as error:
        await feed.apply(BOOK)
    assert "s3cret" not in str(error.value) and [asked.path for asked in service.asked] == [PATH]


async def test_it_is_fetched_at_intervals_and_before_a_booking(service, tmp_path):
    both = CombinedCalendar([CalendarFeed(service.feed), CalendarFile(tmp_path / "a.ics", create=True)])
    service.answer = lambda asked: (200, vcalendar(hour("1400", "new")))
    await both.refresh()
    assert uids(both) == ["standup"] and len(service.asked) == 1
    with pytest.raises(Refused, match="not free"):
        await both.apply(BOOK)


@pytest.mark.parametrize(
    ("given", "sent"), [("ETag", "If-None-Match"), ("Last-Modified", "If-Modified-Since")]
)
async def test_requests_are_conditional(service, given, sent):
    service.answer = lambda asked: (304, "") if asked.headers[sent] == "é" else (200, ICS, {given: "é"})
    feed = CalendarFeed(service.feed, every=0)
    index = feed._index()
    await feed.refresh()
    assert service.asked[-1].headers[sent] == "é" and feed._index() is index


async def test_an_answer_that_differs_only_in_its_stamps_is_not_read_again(service):
    seconds = count(10)
    service.answer = lambda asked: (200, ICS.replace("T000000Z", f"T0000{next(seconds)}Z"))
    feed = CalendarFeed(service.feed, every=0)
    index = feed._index()
    await feed.refresh()
    assert feed._index() is index and len(service.asked) == 2


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((200, f"<html>Sign in to see {PATH}</html>"), "login page"),
        ((200, ""), "not a calendar"),
        ((200, ICS[:-30]), "cut off"),
        ((200, ICS, {"Content-Length": 9999}), "cannot reach"),
        ((200, ICS + " " * 2000), "larger than"),
        ((304, ""), "304"),
        ((404, PATH), "404"),
        ((429, ""), "429"),
        ((302, "", {"Location": PATH}), "without end"),
        ((302, "", {"Location": f"ftp://127.0.0.1{PATH}"}), "unencrypted"),
        (None, "cannot reach"),
    ],
)
async def test_a_feed_in_trouble_is_never_free_nor_given_away(service, answer, cause, caplog, monkeypatch):
    monkeypatch.setattr("social_harness.scheduling._http.BYTES_MAX", 2000)
    caplog.set_level("DEBUG")
    feed = CalendarFeed(service.feed, every=0)
    service.answer = lambda asked: answer
    with pytest.raises(InputError, match=cause) as error:
        await feed.refresh()
    with pytest.raises(InputError, match=cause):
        feed.available([at("14:00")], {})
    assert "s3cret" not in str(error.value) + caplog.text
    service.answer = lambda asked: (200, ICS)
    await feed.refresh()
    assert feed.available([at("09:00"), at("14:00")], {}) == [at("14:00")]


def test_an_answer_that_takes_too_long_is_given_up(service, monkeypatch):
    monkeypatch.setattr("social_harness.scheduling._http.REQUEST_S_MAX", 0)
    with pytest.raises(InputError, match="takes more than"):
        CalendarFeed(service.feed)


async def test_a_slow_feed_does_not_hold_up_the_loop(service):
    feed, asked, done = CalendarFeed(service.feed, every=0), threading.Event(), threading.Event()
    service.answer = lambda _: asked.set() or (done.wait(5) and (200, ICS))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(feed.refresh)
        while not asked.is_set():
            await anyio.sleep(0.01)
        assert uids(feed) == ["standup"]
        done.set()


def test_webcal_is_https_with_a_checked_certificate_and_may_redirect(service, tmp_path, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*(files := certificate(tmp_path)))
    with web(lambda asked: (302, "", {"Location": service.feed}), tls=tls) as front:
        url = f" WEBCAL://127.0.0.1:{front.server_port}{PATH}\r\n"
        with pytest.raises(InputError, match="certificate"):
            CalendarFeed(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
        assert uids(CalendarFeed(url)) == ["standup"]


def test_addresses_that_are_never_asked(service):
    feed = CalendarFeed(service.feed)
    feed._url = httpx.URL(f"https://example.org{PATH}")  # judged here, and never fetched
    feed._admit(httpx.URL("https://example.net/"))
    for url in (f"http://example.org{PATH}", service.feed, f"https://localhost{PATH}"):
        with pytest.raises(InputError) as error:
            feed._admit(httpx.URL(url))
        assert "s3cret" not in str(error.value)
    with pytest.raises(InputError, match="not a feed's address") as error:
        CalendarFeed(PATH)
    assert "s3cret" not in str(error.value)


def as_exchange_wraps(uid):
    return f"040000008200E00074C5B7101A82E008{'0' * 40}2D0000007643616C2D55696401000000{uid.encode().hex()}00"


@pytest.mark.parametrize("spelt", [str, as_exchange_wraps])
async def test_our_own_record_of_a_meeting_wins_over_the_feeds_copy(service, tmp_path, spelt):
    bookings = CalendarFile(tmp_path / "a.ics", create=True)
    both = CombinedCalendar([CalendarFeed(service.feed, every=0), bookings])
    await both.apply(BOOK)
    [booked] = bookings.events(*WEEK)
    copy = bookings.path.read_text().replace(booked.uid, spelt(booked.uid))
    for stale in (copy.replace("T14", "T16"), copy):
        service.answer = lambda asked, text=stale: (200, text)
        await both.refresh()
        assert both.events(*WEEK) == [booked] and both.authors("Review") == both.authority("c1") == {"ada-id"}
    await both.apply(RELEASE)
    # With no mail to take it back, the copy is one of the owner's own events.
    assert both.authority("c1") is None and not both.authority(booked.uid) and len(both.busy(*WEEK)) == 1
    with pytest.raises(Refused, match="no booking"):
        await both.apply(effect("release", "another", slot=at("14:00"), booking="c1"))
