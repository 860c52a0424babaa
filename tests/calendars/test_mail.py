"""Bookings that reach their owner's calendar as e-mailed invitations."""

import socket
import ssl
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import recurring_ical_events

from social_harness import InputError
from social_harness.scheduling import CalendarFeed, CalendarFile, CombinedCalendar, Event, Mail
from tests.calendars.ics import vcalendar
from tests.calendars.post import PostOffice, calendar_in, until
from tests.calendars.server import web
from tests.calendars.test_caldav import later, store
from tests.calendars.test_calendar import effect
from tests.relay.services import certificate

ADA, AGENT = "ada@example.org", "agent@example.org"
SPRING = "2038-03-01", "2038-06-01"
START = datetime(2038, 3, 9, 14, tzinfo=UTC)
MEETING = Event(
    START,
    START + timedelta(minutes=30),
    "Café, review",
    "u1",
    organiser="did:key:ben",
    booking="c1",
    guests=("Ben", "Zoë"),
    place="Room 4",
    agenda="Budget\nHiring",
    attendees=("did:key:ben",),
)

pytestmark = pytest.mark.filterwarnings("ignore:.*(login_data|Requiring AUTH)")


@pytest.fixture
def post():
    with PostOffice() as office:
        yield office


@pytest.fixture
def start(tmp_path):
    """Gives the calendar as an agent finds it when it starts."""

    def start(url, *login, others=()):
        mail = Mail(url, *login, sender=AGENT, record=tmp_path / "sent.json")
        bookings = CalendarFile(tmp_path / "a.ics", create=True)
        return CombinedCalendar([*others, bookings], mail=mail, email=ADA, zone="Europe/Berlin")

    return start


async def sent(calendar, **edit):
    await store(calendar, **edit)
    await calendar.send_invitations()


async def test_a_booking_is_sent_in_the_background_as_a_valid_invitation(post, start):
    await store(start(post.url), add=[MEETING, replace(later(MEETING, hours=1), uid="own", booking="")])
    post.wait_for(1)
    [message], [envelope] = post.messages, post.envelopes
    assert (envelope.mail_from, envelope.rcpt_tos) == (message["From"], [message["To"]]) == (AGENT, [ADA])
    assert message["Subject"] == "Invitation: Café, review" and envelope.content.isascii()
    assert "Tue 09 Mar 2038, 15:00 to 15:30 CET" in message.get_body("plain").get_content()
    [event] = calendar_in(message).events
    assert (event["UID"], event.start, event.end, post.notices) == (
        "u1",
        START,
        MEETING.end,
        [("REQUEST", 0)],
    )
    assert (event["ORGANIZER"], event["ATTENDEE"]) == (f"mailto:{AGENT}", f"mailto:{ADA}")
    assert (event["LOCATION"], event["DESCRIPTION"]) == ("Room 4", "With Ben, Zoë.\n\nBudget\nHiring")
    assert "DTSTAMP" in event and b"did:key" not in event.to_ical()


async def test_updates_and_cancellations_count_up_across_restarts_and_are_sent_once(post, start):
    moved = later(MEETING, days=1)
    for edit in ({"add": [MEETING]}, {"change": [(MEETING, moved)]}, {"remove": [moved]}, {"add": [moved]}):
        await sent(start(post.url), **edit)
        await start(post.url).send_invitations()
    assert post.notices == [("REQUEST", 0), ("REQUEST", 1), ("CANCEL", 2), ("REQUEST", 3)]
    events = [calendar_in(message).events[0] for message in post.messages]
    assert [(each["UID"], each.start.day) for each in events] == [("u1", 9), *[("u1", 10)] * 3]
    assert events[2]["STATUS"] == "CANCELLED" and events[2]["ATTENDEE"] == f"mailto:{ADA}"


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "UTC"])
async def test_a_series_and_its_exceptions_mean_the_same_to_another_reader(post, start, zone):
    calendar, clock = start(post.url), ZoneInfo(zone)
    first = replace(MEETING, start=START.astimezone(clock), end=MEETING.end.astimezone(clock))

    async def agree(**edit):
        await sent(calendar, **edit)
        invitation, booked = calendar_in(post.messages[-1]), calendar.events(*SPRING)
        read = recurring_ical_events.of(invitation).between((2038, 3, 1), (2038, 6, 1))
        assert sorted((each.start, each.end, each["LOCATION"]) for each in read) == [
            (each.start, each.end, each.place) for each in booked
        ]
        assert "RRULE" in invitation.events[0] and "RDATE" not in invitation.events[0]
        assert not invitation.get_missing_tzids()
        assert {each["SEQUENCE"] for each in invitation.events} == {len(post.messages) - 1}
        assert all("ORGANIZER" in each and "ATTENDEE" in each for each in invitation.events)
        return booked

    weeks = await agree(add=[later(first, weeks=week) for week in (0, 1, 2, 4, 5, 6, 7)])
    weeks = await agree(
        change=[(weeks[0], later(weeks[0], days=1)), (weeks[4], replace(weeks[4], place="Zoom"))]
    )
    weeks = await agree(remove=weeks[:1] + weeks[3:4])
    await sent(calendar, remove=weeks)
    assert post.notices[-1] == ("CANCEL", 3)


async def test_an_outage_fails_no_booking_and_loses_no_mail(start, caplog):
    post = PostOffice()
    calendar = start(post.url)
    brief, moved = replace(later(MEETING, hours=2), uid="brief"), later(MEETING, days=1)
    await store(calendar, add=[MEETING, brief])
    await store(calendar, change=[(MEETING, moved)], remove=[brief])
    await calendar.refresh()
    with pytest.raises(InputError, match="cannot send mail"):
        await calendar.send_invitations()
    until(lambda: "invitations are waiting" in caplog.text)
    with post:
        await start(post.url).refresh()
        post.wait_for(1)
        await calendar.send_invitations()
    assert post.notices == [("REQUEST", 0)] and calendar_in(post.messages[0]).events[0].start == moved.start
    assert caplog.text.count("invitations are waiting") == 1


async def test_a_mute_server_delays_nothing(start):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        calendar, began = start(f"smtp://127.0.0.1:{mute.getsockname()[1]}"), time.monotonic()
        for hour in (14, 15):
            await calendar.apply(effect("book", f"k{hour}", slot=f"2038-03-09T{hour}:00:00Z"))
            await calendar.refresh()
        assert time.monotonic() - began < 5 and len(calendar.events(*SPRING)) == 2


async def test_a_message_that_may_have_arrived_is_cancelled_and_holds_up_no_other(post, start):
    post.verdict = lambda message: (
        "451 Later" if message["Subject"] == "Invitation: Café, review" else "250 OK"
    )
    calendar = start(post.url)
    with pytest.raises(InputError, match="451"):
        await sent(calendar, add=[MEETING, replace(later(MEETING, hours=1), uid="u2", title="Other")])
    await sent(calendar, remove=[MEETING])
    assert post.notices == [("REQUEST", 0), ("CANCEL", 1)]


async def test_nothing_is_said_of_the_past_or_of_a_booking_that_cannot_be_read(post, start, tmp_path):
    calendar = start(post.url)
    await sent(calendar, add=[MEETING, replace(later(MEETING, days=-6000), uid="old")])
    path = tmp_path / "a.ics"
    path.write_bytes(path.read_bytes().replace(b"20380309T1430", b"20380230T1430"))
    await calendar.refresh()
    await calendar.send_invitations()
    path.unlink()
    with pytest.raises(InputError, match=r"a\.ics"):
        await calendar.send_invitations()
    assert post.notices == [("REQUEST", 0)]


async def test_a_damaged_record_stops_mail_but_no_booking(post, start, tmp_path):
    (tmp_path / "sent.json").write_text('{"version":2,"meetings":{}}')
    calendar = start(post.url)
    with pytest.raises(InputError, match=r"sent\.json: cannot read"):
        await sent(calendar, add=[MEETING])
    assert calendar.events(*SPRING) == [MEETING] and post.messages == []


async def test_the_feeds_copy_of_a_meeting_that_we_moved_or_cancelled_takes_no_time(post, start):
    answer = 200, vcalendar()
    with web(lambda asked: answer) as service:
        calendar = start(post.url, others=[CalendarFeed(service.url)])
        await sent(calendar, add=[MEETING])
        answer = 200, calendar_in(post.messages[0]).to_ical().decode()
        await sent(calendar, change=[(MEETING, moved := later(MEETING, days=1))])
        assert calendar.events(*SPRING) == [moved]
        await sent(calendar, remove=[moved])
        assert (
            calendar.events(*SPRING)
            == start(post.url, others=[CalendarFeed(service.url)]).events(*SPRING)
            == []
        )


@pytest.mark.parametrize(
    "text",
    [
        "Hi\r\nBcc: eve@example.org\r\n\r\n.\r\nQUIT",
        "=?utf-8?q?Hi=0ABcc:_eve@example.org?=",
        "Hi\nEND:VEVENT\nBEGIN:VEVENT\nATTENDEE:mailto:eve@example.org\x1b[2J\u2028",
        "é" * 2000,
    ],
    ids=["header", "encoded", "icalendar", "long"],
)
async def test_others_text_stays_text(post, start, text):
    await sent(start(post.url), add=[replace(MEETING, title=text, place=text, agenda=text, guests=(text,))])
    [message], [envelope] = post.messages, post.envelopes
    [event] = calendar_in(message).events
    assert (envelope.rcpt_tos, message["Bcc"], event["ATTENDEE"]) == ([ADA], None, f"mailto:{ADA}")
    assert message["Subject"].isprintable() and "\x1b" not in message.get_body("plain").get_content()


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's certificate, where loopback is treated like any other host."""
    monkeypatch.setattr("social_harness.scheduling._mail._server.is_loopback", lambda host: False)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate(tmp_path, "mail"))
    return context


@pytest.mark.parametrize(("scheme", "option"), [("smtp", "tls_context"), ("smtps", "ssl_context")])
async def test_the_password_goes_only_to_a_verified_server(start, tls, scheme, option, tmp_path, monkeypatch):
    with PostOffice(**{option: tls}, auth_require_tls=False, auth_required=True) as post:
        calendar = start(post.url.replace("smtp", scheme), "agent", "s3cret")
        with pytest.raises(InputError, match="certificate"):
            await sent(calendar, add=[MEETING])
        assert post.logins == []
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "mail.crt"))
        await calendar.send_invitations()
    assert post.notices == [("REQUEST", 0)]


async def test_a_server_without_tls_is_given_nothing(start, tls):
    with PostOffice(auth_require_tls=False) as post, pytest.raises(InputError, match="STARTTLS"):
        await sent(start(post.url, "agent", "s3cret"), add=[MEETING])
    assert post.logins == post.messages == []


async def test_a_wrong_password_is_not_tried_at_every_refresh(start, caplog):
    with PostOffice(auth_require_tls=False) as post:
        calendar = start(post.url, "agent", "wrong-s3cret")
        await store(calendar, add=[MEETING])
        until(lambda: "check the address, the user name and password" in caplog.text)
        tried = len(post.logins)
        await calendar.refresh()
        time.sleep(0.2)
    assert len(post.logins) == tried and "s3cret" not in caplog.text


def test_wrong_settings_are_named(tmp_path):
    def combine(url="smtp://127.0.0.1", *login, sender=AGENT, email=ADA):
        mail = Mail(url, *login, sender=sender, record=tmp_path / "sent.json")
        CombinedCalendar([CalendarFile(tmp_path / "a.ics", create=True)], mail=mail, email=email)

    for arguments, options, cause in [
        (["localhost:587"], {}, "not a mail server's address"),
        (["smtp://agent:s3cret@127.0.0.1"], {}, "not a mail server's address"),
        (["smtp://127.0.0.1", "agent"], {}, "both or neither"),
        ([], {"sender": "Ada@Example.org"}, "to itself"),
        ([], {"email": ""}, "no address"),
    ]:
        with pytest.raises(InputError, match=cause) as error:
            combine(*arguments, **options)
        assert "s3cret" not in str(error.value)
