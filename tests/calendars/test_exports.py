"""What calendar programs really write. The files in `exports/` are invented, each with one reported trait."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from social_harness import InputError
from social_harness.scheduling import CalendarFile
from tests.calendars.ics import save, vevent
from tests.calendars.test_calendar import at, effect
from tests.calendars.test_editing import edit, moved
from tests.calendars.test_reading import HOUR, WEEK, busy

EXPORTS = Path(__file__).with_name("exports")
CASES = json.loads((EXPORTS / "expected.json").read_text())["cases"]
MONDAY = ["15 09:00-15 10:00"]


@pytest.fixture
def read(tmp_path):
    return lambda *parts: busy(save(tmp_path / "a.ics", *parts))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["trait"])
def test_an_export_is_read_as_its_owner_sees_it(case):
    found = CalendarFile(EXPORTS / case["file"], zone=case["owner_tz"]).busy(*case["window"])
    assert [[f"{time:%Y-%m-%dT%H:%M:%SZ}" for time in span] for span in found] == case["busy"]


@pytest.mark.parametrize(
    ("series", "sequence", "stays"),
    [
        (["RRULE:FREQ=WEEKLY", "EXDATE:20270322T090000Z"], 1, False),
        (["RRULE:FREQ=WEEKLY", "EXDATE;VALUE=DATE:20270322"], 1, False),
        (["RRULE:FREQ=WEEKLY;UNTIL=20270322T085959Z"], 1, False),
        (["RRULE:FREQ=WEEKLY;COUNT=1"], 1, False),
        (["RRULE:FREQ=WEEKLY", "EXDATE:20270322T090000Z"], 2, True),
        (["RRULE:FREQ=WEEKLY;COUNT=2"], 1, True),
        (["RDATE:20270322T090000Z"], 1, True),
    ],
)
def test_a_changed_occurrence_goes_only_if_a_later_series_deleted_it(read, series, sequence, stays):
    change = vevent("RECURRENCE-ID:20270322T090000Z", "DTSTART:20270320T120000Z", f"SEQUENCE:{sequence}")
    assert read(change, vevent(*HOUR, *series, "SEQUENCE:2")) == MONDAY + ["20 12:00-20 13:00"] * stays


@pytest.mark.parametrize("status", ["FREE", "free", "BUSY", "TENTATIVE", "OOF", "WORKINGELSEWHERE"])
def test_outlooks_show_as(read, status):
    lines = f"X-MICROSOFT-CDO-BUSYSTATUS:{status}", "X-MICROSOFT-CDO-INTENDEDSTATUS:FREE"
    assert read(vevent(*HOUR, *lines)) == MONDAY * (status.upper() != "FREE")


def test_travel_surrounds_each_occurrence_even_from_outside_the_window(read):
    travel = "X-APPLE-TRAVEL-DURATION;VALUE=DURATION:PT5H", "X-APPLE-TRAVEL-RETURN-DURATION:PT30M"
    series = "DTSTART:20270308T040000Z", "DURATION:PT1H", "RRULE:FREQ=WEEKLY", *travel
    assert read(vevent(*series)) == ["15 00:00-15 05:30", "21 23:00-22 00:00"]
    assert read(vevent(*series, "TRANSP:TRANSPARENT")) == []


async def test_a_booking_that_its_owner_gave_travel_can_be_moved_and_released(tmp_path):
    calendar = CalendarFile(save(tmp_path / "a.ics"))
    await calendar.apply(effect("book", slot=at("11:00")))
    text = calendar.path.read_bytes().replace(b"END:VEVENT", b"X-APPLE-TRAVEL-DURATION:PT1H\r\nEND:VEVENT")
    calendar.path.write_bytes(text)
    _, booked = calendar.events(*WEEK)
    await edit(calendar, change=[(booked, moved(booked))])
    assert busy(calendar.path) == ["16 13:00-16 14:30"]
    await calendar.apply(effect("release", "r", slot=at("14:00"), booking="c1"))
    assert busy(calendar.path) == []


def test_an_event_with_travel_is_not_moved_to_make_room(tmp_path):
    event = vevent(*HOUR, "X-APPLE-TRAVEL-DURATION:PT1H", "X-SOCIAL-HARNESS-MOVE-COST:1")
    events = CalendarFile(save(tmp_path / "a.ics", event)).events(*WEEK)
    assert [each.move_cost for each in events] == [None, None]


@pytest.mark.parametrize(
    ("tzid", "zone"),
    [
        ('"(UTC+01:00) Amsterdam, Berlin, Bern, Rom, Stockholm, Wien"', "Europe/Berlin"),
        ("(UTC-05:00) Eastern Time (US & Canada)", "America/New_York"),
        ("(GMT-08.00) Pacific Time (US & Canada)/Tijuana", "America/Los_Angeles"),
        ('"(GMT) Greenwich Mean Time : Dublin, Edinburgh, Lisbon, London"', "Europe/London"),
        ('"(UTC+00:00) Monrovia, Reykjavik"', "UTC"),
        ('"(UTC-07:00) Arizona"', "America/Phoenix"),
        ('"(UTC-07:00) Chihuahua, La Paz, Mazatlan"', "America/Mazatlan"),
        ('"(UTC+10:00) Canberra, Melbourne, Sydney"', "Australia/Sydney"),
        ('"(UTC+09:00) 大阪、札幌、東京"', "Asia/Tokyo"),
        ('"(UTC) Coordinated Universal Time"', "UTC"),
        ("tzone://Microsoft/Utc", "UTC"),
        ("Eastern Standard Time 1", "America/New_York"),
        ("Romance Standard Time\0\0\0", "Europe/Paris"),
        ("europe/paris", "Europe/Paris"),
        ("GMT+05:30", "Asia/Kolkata"),
        ('"(UTC-03:30)"', "-03:30"),
        ("UTC+2", "+02:00"),
        ("GMT -0500", "-05:00"),
        ("UTC-11", "-11:00"),
        ("Etc/GMT+5", "-05:00"),
    ],
)
def test_zones_that_the_file_does_not_define(tmp_path, tzid, zone):
    clock = datetime.strptime(zone, "%z").tzinfo if zone[0] in "+-" else ZoneInfo(zone)
    event = vevent(f"DTSTART;TZID={tzid}:20270115T100000", "DURATION:PT1H", "RDATE:20270715T100000")
    found = CalendarFile(save(tmp_path / "a.ics", event)).events("2027-01-01", "2028-01-01")
    assert [each.start for each in found] == [datetime(2027, month, 15, 10, tzinfo=clock) for month in (1, 7)]


@pytest.mark.parametrize("tzid", ["(UTC+01:00) Hauptsitz", "GMT +0100 (Standard) / GMT +0200 (Daylight)"])
def test_summer_time_is_never_guessed(read, tzid):
    with pytest.raises(InputError, match="never defines"):
        read(vevent(f'DTSTART;TZID="{tzid}":20270316T100000', "DURATION:PT1H"))


@pytest.mark.parametrize(
    "loose",
    [
        "LOCATION",
        "EXDATE;VALUE=DATE:",
        "X-APPLE-RADIUS=49.9",
        "ORGANIZER;CN=Ada Love\nlace, Countess:mailto:ada@example.org",
        'X-APPLE-STRUCTURED-LOCATION;X-ADDRESS="1 Row\n2000 Sydney";X-TITLE=Flat\n4:geo:1,2',
        "DESCRIPTION:Notes\nBegin: 10 am\nDuration: 1 hour\nEnd: noon\nStatus: Cancelled\n20270316 is next",
        "DESCRIPTION:Notes\nEND OF MESSAGE\nDuration 30 min",
    ],
)
def test_a_loose_line_that_holds_no_time_is_passed_over(read, loose):
    start = HOUR[0], "DURATION:PT1H"
    assert read(vevent(loose, *start)) == read(vevent(*start, loose)) == MONDAY


@pytest.mark.parametrize(
    "broken",
    [
        "DTEND;TZID=Europe/Ber\nlin:20270315T110000",
        "DTE\nND:20270315T110000Z",
        "DT END:20270315T110000Z",
        "dtend;value=date-time",
        "DTEND 20270315T110000Z",
        "RRULE\n:FREQ=DAILY",
        "RRULE:FREQ=WEEKLY;\nBYDAY=MO,TU",
        "RRULE:FREQ=WEEKLY;BYDAY=MO,\nTU",
        "RDATE:20270316T100000Z,\n20270317T100000Z",
    ],
)
def test_a_loose_line_that_may_hold_a_time_is_an_error(read, broken):
    with pytest.raises(InputError, match=r"a\.ics:4: .* is not a line"):
        read(vevent("DTSTART:20270101T100000Z", "SUMMARY:Call", broken))


@pytest.mark.parametrize("parts", ["COUNT=-1", "COUNT=0", "COUNT=;BYDAY=;UNTIL="])
def test_parts_of_a_rule_that_say_nothing(read, parts):
    assert read(vevent("DTSTART:20270104T090000Z", "DURATION:PT1H", f"RRULE:FREQ=WEEKLY;{parts}")) == MONDAY


LOST = "DTSTART;TZID=Lost:20230912T110000", "DURATION:PT1H"
SOUND = "DTSTART:20230912T110000Z", "DURATION:PT1H"


@pytest.mark.parametrize(
    ("lines", "doubtful", "clear"),
    [
        (LOST, ["2023-09-11", "2023-09-13"], ["2023-09-10", "2023-09-14"]),
        ([*LOST, "RRULE:FREQ=MONTHLY"], ["2030-05-12"], ["2023-08-12", "2030-05-20"]),
        ([*LOST, "RRULE:FREQ=WEEKLY;COUNT=3"], ["2023-09-26"], ["2023-10-03"]),
        ([*LOST, "RDATE:20250101T100000"], ["2025-01-01"], ["2024-01-01"]),
        ([*LOST, "RECURRENCE-ID;RANGE=THISANDFUTURE:20230912T110000Z"], ["2040-01-01"], ["2023-01-01"]),
        ([*LOST, "STATUS:CANCELLED"], [], ["2023-09-12"]),
        ([*SOUND, "RECURRENCE-ID;TZID=Lost:20230901T110000"], ["2023-09-12"], ["2023-10-01"]),
        ([*SOUND, "RRULE:FREQ=OFTEN;UNTIL=20240101"], ["2023-12-31"], ["2024-01-04"]),
        ([*SOUND, "RRULE:FREQ=OFTEN"], ["2040-01-01"], ["2023-01-01"]),
        ([*SOUND, "RRULE:FREQ=DAILY;COUNT=5", "EXDATE:never"], ["2023-09-16"], ["2023-09-19"]),
        ([*SOUND, "DTSTART:20230920T110000Z"], ["2023-09-20"], ["2023-09-23"]),
        ([*SOUND, "X-APPLE-TRAVEL-DURATION:P999999D"], ["2023-09-06"], ["2023-09-01"]),
        ([SOUND[0], "DURATION:long"], ["2040-01-01"], ["2023-01-01"]),
        ([SOUND[0], "DTEND:later"], ["2040-01-01"], ["2023-01-01"]),
        (["DTSTART:20230230T100000Z", "DTEND:20230230T110000Z"], ["2023-03-02"], ["2024-02-01"]),
        (["DTEND:20230912T110000Z"], ["1999-01-01"], ["2023-09-14"]),
        (["DTSTART;TZID=Asia/Tokyo:00010101T000000"], [], ["2023-01-01"]),
    ],
)
def test_a_bad_event_is_an_error_only_for_the_time_that_it_could_take(tmp_path, lines, doubtful, clear):
    calendar = CalendarFile(save(tmp_path / "a.ics", vevent(*lines, "SUMMARY:Lawyer")))

    def on(day):
        start = datetime.fromisoformat(day).replace(tzinfo=UTC)
        return calendar.busy(start, start + timedelta(days=1))

    for day in doubtful:
        with pytest.raises(InputError, match=r"a\.ics:4: "):
            on(day)
    assert not any(map(on, clear)) and "Lawyer" in calendar.secrets()


async def test_a_bad_occurrence_long_ago_spoils_neither_its_series_nor_a_booking(tmp_path):
    series = vevent("DTSTART:20230904T090000Z", "DURATION:PT1H", "RRULE:FREQ=WEEKLY")
    periods = "BEGIN:VFREEBUSY\nFREEBUSY:20230101T100000Z/20230101T250000Z\nEND:VFREEBUSY"
    path = save(tmp_path / "a.ics", series, vevent("RECURRENCE-ID:20230911T090000Z", *LOST), periods)
    await CalendarFile(path).apply(effect("book", slot=at("11:00")))
    assert busy(path) == [*MONDAY, "16 11:00-16 11:30"]
