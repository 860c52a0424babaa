"""The calendars that `id new` and `agent.toml` name."""

import json
import re
import socket

import anyio
import pytest

from social_harness import InputError
from social_harness.daily import Home
from social_harness.scheduling import CalendarFile
from tests.calendars.ics import save
from tests.calendars.post import PostOffice, calendar_in
from tests.calendars.server import free_port, web
from tests.calendars.test_caldav_services import python, service
from tests.calendars.test_calendar import WEEK, at
from tests.calendars.test_combined import BOOK, hour, uids
from tests.calendars.test_feed import ICS, PATH
from tests.daily.test_running import agents, until

ALSO = "[[calendar.also]]\n"
MAIL = '[calendar.mail]\nurl = "{}"\nsender = "agent@example.org"\n'


@pytest.fixture
def feed():
    with web(lambda asked: (200, ICS) if asked.path == PATH else (404, "")) as server:
        yield server.url + PATH


@pytest.fixture
def new(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def new(*calendars):
        flags = [word for calendar in calendars for word in ("--calendar", calendar)]
        return cli("id", "new", "Cy", "--tz", "UTC", "--email", "cy@example.org", "--home", "cy", *flags)

    return new


def configure(folder, more="", **replaced):
    path = folder / "agent.toml"
    text = path.read_text()
    for key, lines in replaced.items():
        text = re.sub(rf"(?m)^{key} = .*", lambda _, lines=lines: lines, text)
    path.write_text(text + more)
    return Home(folder)


async def test_all_are_read_and_the_first_that_can_be_written_is_booked(new, feed, tmp_path):
    save(tmp_path / "team.ics", hour("1000", "team")).chmod(0o444)
    save(tmp_path / "work.ics", hour("1100", "work"))
    save(tmp_path / "home.ics", hour("1200", "home"))
    assert new(feed, "team.ics", "work.ics", "home.ics", "work.ics").code == 0
    calendar = Home("cy").calendar()
    assert uids(calendar) == ["standup", "team", "work", "home"]
    await calendar.apply(BOOK)
    assert [len(uids(CalendarFile(f"{name}.ics"))) for name in ("team", "work", "home")] == [1, 2, 1]


async def test_a_feed_alone_is_kept_secret_and_booked_beside(new, feed, tmp_path, caplog):
    result = new(feed)
    caplog.clear()
    await Home("cy").calendar().apply(BOOK)
    assert len(uids(CalendarFile("cy/calendar.ics"))) == 1 and "[calendar.mail]" in caplog.text
    [holder] = [
        path for path in (tmp_path / "cy").iterdir() if path.is_file() and "s3cret" in path.read_text()
    ]
    assert (holder.name, holder.stat().st_mode & 0o077) == ("feed-1.url", 0)
    assert "s3cret" not in result.out + result.err + caplog.text


def test_a_wrong_calendar_makes_no_identity(new, feed, tmp_path):
    for wrong, cause in [
        ("wrok.ics", "wrok.ics"),
        (feed + "x", "404"),
        (f"ftp://localhost{PATH}", "webcal://"),
    ]:
        result = new(feed, wrong)
        assert result.code == 2 and cause in result.err and "s3cret" not in result.err
    assert not (tmp_path / "cy").exists()


def test_one_path_is_one_file(tmp_path):
    Home(tmp_path / "cy").create("Cy", calendar=(path := save(tmp_path / "work.ics")))
    assert Home(tmp_path / "cy").calendar().path == path


def test_the_examples_in_new_settings_are_usable_once_uncommented(new, feed, tmp_path, monkeypatch):
    monkeypatch.setenv("WORK_FEED", feed)
    monkeypatch.setenv("MAIL_PASSWORD", "s3cret")
    new()
    path = tmp_path / "cy/agent.toml"
    text = re.sub(r'(?m)^# (?=\[|[\w" ]+ = )', "", path.read_text())
    path.write_text(text.replace("mail.example.org:587", f"127.0.0.1:{free_port()}"))
    assert uids(Home("cy").calendar()) == ["standup"]


def test_a_token_command_is_text_or_a_list(new, tmp_path):
    new()
    with web(lambda a: service(a) if a.headers["authorization"] == "Bearer t" else (401, "")) as server:
        tables = [
            f'{ALSO}url = "{server.url}"\ntoken_command = {json.dumps(command)}\n'
            for command in ("echo\xa0t", python("print('t')"))
        ]
        assert uids(configure(tmp_path / "cy", "".join(tables)).calendar()) == ["one", "one"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (ALSO, "has one of"),
        (f'{ALSO}feed_env = "NOT_SET_HERE"', "is not set"),
        (f'{ALSO}feed_file = "FEED"', "is a secret"),
        (f'{ALSO}file = "FEED"', "not a file"),
        (f'{ALSO}url = "webcal://localhost{PATH}"', "is a feed"),
        (f'{ALSO}file = "calendar.ics"\nevery = "1m"', "only a feed"),
        (MAIL.format("localhost"), "not a mail server's address"),
    ],
)
def test_a_wrong_setting_is_named(new, feed, tmp_path, lines, cause):
    new()
    with pytest.raises(InputError, match=cause) as error:
        configure(tmp_path / "cy", lines.replace("FEED", feed)).calendar()
    assert "agent.toml" in str(error.value) and "s3cret" not in str(error.value)


@pytest.fixture(params=["caldav", "feed"])
def remote(request, new, tmp_path, monkeypatch):
    """Gives a home whose calendar is at that port, and what a healthy server there answers."""

    def remote(port):
        new()
        if request.param == "caldav":
            return configure(tmp_path / "cy", file=f'url = "http://127.0.0.1:{port}/"'), service
        monkeypatch.setenv("FEED", f"http://127.0.0.1:{port}{PATH}")
        return configure(tmp_path / "cy", f'{ALSO}feed_env = "FEED"\nevery = 0'), lambda asked: (200, ICS)

    return remote


async def test_a_server_that_is_down_at_the_start_is_waited_for(remote, caplog):
    home, healthy = remote(port := free_port())
    calendar = home.calendar()
    assert "offering no time" in caplog.text
    with pytest.raises(InputError, match="cannot reach"):
        calendar.available([at("14:00")], {})
    with web(lambda asked: (503, ""), port=port):
        assert Home(home.path).calendar()
    with web(healthy, port=port):
        await calendar.refresh()
    assert len(calendar.busy(*WEEK)) == 1


def test_a_server_that_hangs_does_not_hold_up_the_start(remote, caplog, monkeypatch):
    monkeypatch.setattr("social_harness.scheduling._remote.START_PATIENCE_S", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        assert remote(mute.getsockname()[1])[0].calendar() and "slow to answer" in caplog.text


@pytest.mark.parametrize("answer", [(401, ""), (404, ""), (200, "<html>Log in</html>")])
def test_a_server_that_turns_us_away_stops_the_start(remote, answer):
    with web(lambda asked: answer) as server, pytest.raises(InputError):
        remote(server.server_port)[0].calendar()


@pytest.mark.slow
@pytest.mark.realtime
async def test_an_agent_that_began_in_an_outage_books_and_sends_the_invitation(people, tmp_path, monkeypatch):
    monkeypatch.setenv("FEED", f"http://127.0.0.1:{(port := free_port())}{PATH}")
    (tmp_path / "ben/policy.toml").write_text("version = 2")
    with PostOffice() as post:
        settings = f'{ALSO}feed_env = "FEED"\nevery = 0\n{MAIL.format(post.url)}'
        configure(tmp_path / "ben", settings, email='email = "ben@example.org"')
        meet = "agent", "meet", "Ben", "--title", "Sync", "--within", "20s"
        async with agents(tmp_path, "ada", "ben"):
            with web(lambda asked: (200, ICS), port=port):
                assert (await anyio.to_thread.run_sync(people, "ada", *meet)).code == 0
                [message] = await until(lambda: post.messages)
    [event] = calendar_in(message).events
    assert event["SUMMARY"] == "Sync" and "Ada" in event["DESCRIPTION"]
