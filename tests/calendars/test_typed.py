"""Hours, zones, dates and lengths as people type them: each is read rightly, or asked about."""

import random
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from social_harness import InputError, VirtualClock
from social_harness.daily import Home
from social_harness.scheduling import Calendar
from social_harness.scheduling._zone_names import warn_once
from tests.calendars.ics import save, vevent

WEEK = "2027-03-15", "2027-03-22"
JULY = "--from", "2027-07-05", "--to", "2027-07-06"
NOW = "2027-03-02T23:30:00Z"  # in Berlin it is already Wednesday the 3rd


@pytest.fixture(autouse=True)
def _as_in_a_new_process():
    warn_once.cache_clear()


def week(hours):
    return Calendar(hours=hours).free(*WEEK)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("1-5pm", "13:00-17:00"),
        ("2:00-4:30pm", "14:00-16:30"),
        ("02:00-04:30 P.M.", "14:00-16:30"),
        ("11-1pm", "11:00-13:00"),
        ("9-5pm", "09:00-17:00"),
        ("8-10pm", "20:00-22:00"),
        ("08:00-10pm", "08:00-22:00"),
        ("9am-5", "09:00-17:00"),
        ("9a-5p", "09:00-17:00"),
        ("10-2am", "22:00-02:00"),
        ("22-6", "22:00-06:00"),
        ("7-11", "07:00-11:00"),
        ("5:00-9:00", "05:00-09:00"),
        ("13:00-17:00, 5:00-9:00", "05:00-09:00, 13:00-17:00"),
        ("9h-17h30", "09:00-17:30"),
        ("9-12, 1-5", "09:00-12:00, 13:00-17:00"),
        ("9-12:30 and 1:30-5", "09:00-12:30, 13:30-17:00"),
        ("13-17, 8-11", "08:00-11:00, 13:00-17:00"),
        ("10am-noon", "10:00-12:00"),
        ("noon till 5", "12:00-17:00"),
        ("6pm-midnight", "18:00-24:00"),
        ("midnight to 6", "00:00-06:00"),
        ("Mon and Wed 9-17", "Mon,Wed 09:00-17:00"),
        ("Tues. & Thurs.: 9-17", "Tue,Thu 09:00-17:00"),
        ("Mondays through Thursdays from 9 until 17", "Mon-Thu 09:00-17:00"),
        ("9-17 Mon-Thu", "Mon-Thu 09:00-17:00"),
        ("9-12, 1-5 on Mon/Tue, 10-14 Sat", "Mon,Tue 09:00-12:00, 13:00-17:00; Sat 10:00-14:00"),
        ("9-17 Mon; Tue 10-12", "Mon 09:00-17:00; Tue 10:00-12:00"),
        ("9-17, Sat 10-12", "Mon-Fri 09:00-17:00; Sat 10:00-12:00"),
        ("Mon 9-12; 13-17", "Mon 09:00-12:00, 13:00-17:00"),
        ("every day 9-17", "Mon-Sun 09:00-17:00"),
        ("weekends all day", "Sat,Sun 00:00-24:00"),
    ],
)
def test_hours_are_read(typed, meant, caplog):
    assert week(typed) == week(meant) != [] and not caplog.text


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("9-5", "09:00-17:00 or 09:00-05:00"),
        ("1-5", "13:00-17:00 or 01:00-05:00"),
        ("11-10", "11:00-22:00 or 11:00-10:00"),
        ("9-12, 7-9", "19:00-21:00 or 07:00-09:00"),
        ("9-midnight", "21:00-00:00 or 09:00-00:00"),
        ("9-17 Mon-Thu, Sat 10-14", "put a ;"),
        ("Mon 9-12, 13-17 Fri", "put a ;"),
        ("Mon-Fri except Wed 9-17", "not working hours"),
        ("9-17 CET", "not working hours"),
        ("9-13pm", "not working hours"),
        ("9-12-17", "not working hours"),
    ],
)
def test_unclear_hours_are_asked_about(tmp_path, cli, typed, said):
    files = save(tmp_path / "a.ics"), save(tmp_path / "b.ics")
    for command in (("id", "new", "Ada", "--home", tmp_path / "ada"), ("schedule", *files, *JULY)):
        result = cli(*command, "--tz", "UTC", "--hours", typed)
        assert result.code == 2 and said in result.err


# What the release at 38a7913 read, and the other reading that a warning names.
RELEASED = [
    ("1-5", "01:00-05:00", "13:00-17:00"),
    ("2:00 to 4:30", "02:00-04:30", "14:00-16:30"),
    ("5-9", "05:00-09:00", "17:00-21:00"),
    ("11-10", "11:00-10:00", "11:00-22:00"),
    ("9-12am", "09:00-00:00", "21:00-00:00"),
    ("9-12, 7-8", "09:00-12:00, 07:00-08:00", "19:00-20:00"),
    ("9-17, 5:00-8:00", "09:00-17:00, 05:00-08:00", "17:00-20:00"),
    ("5:00-9:00", "05:00-09:00", ""),
    ("530-1130", "05:30-11:30", ""),
    ("01-05", "01:00-05:00", ""),
    ("4-13", "04:00-13:00", ""),
    ("11:00-10:00", "11:00-10:00", ""),
    ("22.00\u201306.00", "22:00-06:00", ""),
    ("9 AM - 5 PM", "09:00-17:00", ""),
]


@pytest.mark.parametrize("seed", range(40))
def test_released_hours_keep_their_reading(seed, caplog):
    chance = random.Random(seed)
    days = chance.sample(["Mon", "tu", "Wednesday:", "thu-fri", "weekends"], chance.randint(1, 3))
    rows = [RELEASED[seed % len(RELEASED)], *chance.choices(RELEASED, k=len(days) - 1)]
    stored, meant = (
        chance.choice(["; ", ", ", " "]).join(f"{day} {row[n]}" for day, row in zip(days, rows, strict=True))
        for n in (0, 1)
    )
    assert week(stored) == week(stored) == week(meant)
    named = [reading for _, taken, other in rows if other for reading in (taken.split()[-1], other)]
    assert len(caplog.records) == bool(named) and all(reading in caplog.text for reading in named)


@pytest.mark.parametrize(
    ("stored", "meant", "warning"),
    [
        ("9-17 Sat, Sun 10-12", "Mon-Fri 09:00-17:00; Sat,Sun 10:00-12:00", "put a ;"),
        ("Mon 9am-5pmTue 9-12", "Mon 09:00-17:00; Tue 09:00-12:00", ""),
        ("9-17".ljust(500) + "or so", "09:00-17:00", "500 characters"),
        ("Mon 1-5pm; Tue 1-5", "Mon 13:00-17:00; Tue 01:00-05:00", "13:00-17:00"),  # Monday is corrected
    ],
)
def test_odd_released_hours_still_open(stored, meant, warning, caplog):
    assert week(stored) == week(meant)
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


def test_a_command_prefixes_a_warning_and_prints_it_once(tmp_path):
    files = save(tmp_path / "a.ics"), save(tmp_path / "b.ics")
    program = sys.executable, "-c", "from social_harness.cli import main; main()"
    words = "calendar", "busy", *files, *JULY, "--tz", "GMT+1", "--tz", "GMT+1"
    result = subprocess.run([*program, *words], capture_output=True, text=True, check=True)
    [line] = result.stderr.splitlines()
    assert line.startswith("warning: 'GMT+1'")


def test_preferences_are_read_like_hours():
    calendar = Calendar(prefer={"1-5pm Tue": 1})
    assert [calendar.preference(f"2027-03-16T{hour}:00:00Z", {}) for hour in ("02", "14")] == [0.5, 1]


@pytest.fixture
def busy(tmp_path, cli):
    """Runs `calendar busy` on an event at noon UTC in July."""
    file = save(tmp_path / "a.ics", vevent("DTSTART:20270705T120000Z", "DTEND:20270705T123000Z"))
    return lambda zone: cli("calendar", "busy", file, *JULY, "--tz", zone)


@pytest.mark.parametrize(
    ("zone", "clock", "warning"),
    [
        ("GMT+1", "13:00", "Europe/London"),
        ("utc-5", "07:00", "America/New_York"),
        ("GMT", "12:00", "Europe/London"),
        ("Etc/GMT+1", "11:00", "UTC-01:00"),
        ("+05:30", "17:30", ""),
        ("UTC-09:30", "02:30", ""),
        ("CET", "14:00", ""),
        ("HST", "02:00", ""),
        ("UTC", "12:00", ""),
    ],
)
def test_zones_are_read(busy, caplog, zone, clock, warning):
    assert f"2027-07-05 {clock} to" in busy(zone).out
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


@pytest.mark.parametrize(
    ("zone", "places"),
    [
        ("EST", "America/New_York"),
        ("mst", "America/Denver"),
        ("PST", "America/Los_Angeles"),
        ("PT", "America/Los_Angeles"),
        ("CST", "America/Chicago"),
        ("CEST", "Europe/Paris"),
        ("IST", "Asia/Kolkata"),
        ("BST", "Europe/London"),
        ("Eastern Time", "America/New_York"),
        ("India", "Asia/Kolkata"),
        ("new york", "America/New_York"),
        ("Europe/Berln", "Europe/Berlin"),
    ],
)
def test_other_names_get_their_places_with_the_likeliest_first(busy, zone, places):
    result = busy(zone)
    assert result.code == 2 and f"such as {places}" in result.err


@pytest.mark.parametrize("zone", ["Mars", "GMT+25", "SGT", "Asia/Mumbai", ""])
def test_no_place_is_made_up(busy, zone):
    result = busy(zone)
    assert result.code == 2 and "Area/City" in result.err


def test_est_is_asked_about_when_typed_but_still_opens_when_stored(tmp_path, cli, caplog):
    result = cli("id", "new", "Ada", "--tz", "EST", "--home", tmp_path)
    assert result.code == 2 and "America/New_York" in result.err
    Home(tmp_path).create("Ada", zone="EST")
    assert datetime(2027, 7, 5, 12, tzinfo=UTC).astimezone(Home(tmp_path).zone()).hour == 7
    assert sum("America/New_York" in message for message in caplog.messages) == 1


def window(start, end="2100-01-01"):
    """The edges, on her own clock, of the window that someone in Berlin asks about at `NOW`."""
    calendar = Calendar(zone="Europe/Berlin")

    async def ask():
        return calendar.free(start, end)

    [edges] = VirtualClock(NOW).run(ask)
    return [f"{edge.astimezone(calendar.zone):%Y-%m-%d %H:%M}".removesuffix(" 00:00") for edge in edges]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("now", "2027-03-03 00:30"),
        ("today", "2027-03-03"),
        ("Tomorrow", "2027-03-04"),
        ("tomorrow 2pm", "2027-03-04 14:00"),
        ("2.30 p.m. tomorrow", "2027-03-04 14:30"),
        ("tomorrow at noon", "2027-03-04 12:00"),
        ("tomorrow at 14", "2027-03-04 14:00"),
        ("the day after tomorrow", "2027-03-05"),
        ("wednesday", "2027-03-03"),
        ("next wednesday", "2027-03-10"),
        ("next monday", "2027-03-08"),
        ("last wed", "2027-02-24"),
        ("9:30 sat", "2027-03-06 09:30"),
        ("next week", "2027-03-08"),
        ("friday next week", "2027-03-12"),
        ("next month", "2027-04-01"),
        ("in 2 weeks", "2027-03-17"),
        ("two weeks from now", "2027-03-17"),
        ("in a month", "2027-04-03"),
        ("3 days ago", "2027-02-28"),
        ("in 2 hours", "2027-03-03 02:30"),
        ("in 720 hours", "2027-04-02 01:30"),  # the clocks change in between
        ("5th March 2027", "2027-03-05"),
        ("the 5th of March", "2027-03-05"),
        ("Sept. 5th, 2027 at 3pm", "2027-09-05 15:00"),
        ("3 March", "2027-03-03"),
        ("29 Feb", "2028-02-29"),
        ("25/02/2027", "2027-02-25"),
        ("2/25/2027 9:00", "2027-02-25 09:00"),
        ("03.03.2027", "2027-03-03"),
        ("2027-03-05 9am EST", "2027-03-05 15:00"),
        ("tomorrow 09:00 UTC+2", "2027-03-04 08:00"),
        # As our own commands print them.
        ("Fri 2027-03-05 09:00", "2027-03-05 09:00"),
        ("Fri 2027-03-05 09:00 America/New_York", "2027-03-05 15:00"),
        ("Fri 2027-03-05 09:00 UTC+05:30", "2027-03-05 04:30"),
        ("Fri 05 Mar 09:00 CET", "2027-03-05 09:00"),
        ("Fri 05 Mar 2027 09:00 -03", "2027-03-05 13:00"),
        ("Monday 5 July 2027 at 09:00:30 CEST", "2027-07-05 09:00"),
    ],
)
def test_dates_are_read_on_the_owners_clock(typed, meant):
    assert window(typed)[0] == meant


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("05/03/2027", "2027-03-05 or 2027-05-03"),
        ("25/02/27", "2025-02-27 or 2027-02-25"),
        ("Mon 2027-03-05 09:00", "is a Friday"),
        ("monday tomorrow", "is a Thursday"),
        ("tomorrow at 9", "09:00 or 21:00"),
        ("friday midnight", "00:00 or 24:00"),
        ("tomorrow 2:30", "02:30 or 14:30"),
        ("2027-07-05 09:00 EST", "America/New_York"),
        ("2027-07-05 09:00 IST", "Asia/Kolkata"),
        *(
            (junk, "not a date")
            for junk in (
                *("", "5", "may", "a", "5 a", "soon", "March 2027", "2027-13-05", "31/02/2027", "tomorrow 9"),
                *("2 weeks", "in 1.5 weeks", "tomorrow 25:00", "in 2 hours 3pm", "in 99999999999 days"),
                *("next friday 5 March 2027 sunday", "Fri 2027-03-05 09:00 to 10:00", "tomorrow 9:00-10:00"),
            )
        ),
    ],
)
def test_unclear_dates_are_asked_about(typed, said):
    with pytest.raises(InputError, match=said):
        window(typed)


def test_an_end_is_completed_from_the_start():
    assert window("monday", "friday") == ["2027-03-08", "2027-03-12"]
    assert window("tomorrow 2pm", "5pm") == ["2027-03-04 14:00", "2027-03-04 17:00"]
    assert window("28 Dec", "3 Jan") == ["2027-12-28", "2028-01-03"]


def test_next_friday_names_its_other_meaning(caplog):
    assert window("next friday")[0] == "2027-03-05" and "2027-03-12" in caplog.text


def test_an_abbreviation_tells_the_two_halves_of_a_repeated_hour_apart():
    edges = Calendar(zone="Europe/Berlin").free("Sun 31 Oct 2027 02:30 CEST", "Sun 31 Oct 2027 02:30 CET")
    assert edges == [tuple(datetime(2027, 10, 31, hour, 30, tzinfo=UTC) for hour in (0, 1))]


def test_plain_dates_do_not_wait_for_the_date_library():
    program = (
        f"from social_harness.scheduling import *; Calendar().busy(*{WEEK}); import sys; print(*sys.modules)"
    )
    assert b"dateparser" not in subprocess.check_output([sys.executable, "-c", program])


@pytest.fixture
def meet(tmp_path, cli):
    flags = "--from", "Mon 15th March 2027", "--to", "16/03/2027", "--tz", "UTC", "--hours", "1-5pm"
    files = save(tmp_path / "a.ics"), save(tmp_path / "b.ics")
    return lambda length: cli("schedule", *files, *flags, "--minutes", length)


@pytest.mark.parametrize(
    ("length", "end"),
    [("45", "13:45"), ("1h", "14:00"), *((each, "14:30") for each in ("90m", "1h30", "1.5h", "1:30"))],
)
def test_lengths_are_read(meet, length, end):
    assert f"Mon 2027-03-15 13:00 to {end}" in meet(length).out


@pytest.mark.parametrize("length", ["", "0", "-5", "1.5", "90s", "25h", "1:75", "long"])
def test_other_lengths_get_examples(meet, length):
    result = meet(length)
    assert result.code == 2 and "--minutes" in result.err and "1h30" in result.err
