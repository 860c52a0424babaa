"""Notifications go through Apprise to real servers on loopback."""

import json
import logging
import re
import signal
import sys
import time
from datetime import datetime
from pathlib import Path

import anyio
import pytest

from social_harness import VirtualClock
from social_harness._clock import now
from social_harness._times import stamp
from social_harness.daily import Home, open_harness
from social_harness.daily._file_queue import pack
from social_harness.daily._history import HistoryRecord
from social_harness.daily._internal import status, waiting_turns
from social_harness.daily._notify_services import inert
from tests.calendars.post import PostOffice
from tests.daily.receivers import leave_request, notify, notifying, receiver
from tests.daily.test_running import agents, finished, request, until
from tests.daily.test_stopping import started

pytest.importorskip("apprise")
pytestmark = pytest.mark.slow

INBOX = "http://127.0.0.1:8471"
MEETING = """\
BEGIN:VEVENT
UID:{id}
DTSTART:209901{day}T130000Z
DURATION:PT30M
SUMMARY:Merger
X-SOCIAL-HARNESS-BOOKING:{id}
END:VEVENT
"""
MARKUP = (
    "<b>x</b> [a](http://evil.example) **b** <!channel> <@U1> @everyone evil.example &lt; `c`"
    "\r\nBcc: eve@evil.example"
)


@pytest.fixture
def ada(people, tmp_path):
    return tmp_path / "ada"


@pytest.fixture
def service():
    with receiver() as server:
        yield server


def titles(service):
    return [message["title"] for message in service.messages]


@pytest.mark.realtime
async def test_each_item_is_announced_once_with_its_link_and_no_private_text(type_, tmp_path, service):
    ben = notify(tmp_path / "ben", service.url)
    async with agents(tmp_path, "ada"):
        async with open_harness(Home(ben.path)):
            await type_("ada", "agent meet Ben --title Merger --no-wait")
            await type_("ada", "agent open gather --role members=Ben --param question=Salary? --no-wait")
            approval, [turn] = await request(ben), await until(waiting_turns(ben).waiting)
            await until(lambda: len(service.messages) == 2)
        async with open_harness(Home(ben.path)):
            await anyio.sleep(1.3)
    assert sorted((each["title"], each["message"]) for each in service.messages) == [
        ("A request waits for your answer", f"Your inbox has the request.\n{INBOX}/turns/{turn}"),
        ("A request waits for your approval", f"Your inbox has the request.\n{INBOX}/approvals/{approval}"),
    ]


@pytest.mark.realtime
async def test_a_peers_markup_stays_text_in_every_format(type_, people, tmp_path, service):
    from markdown_it import MarkdownIt

    with PostOffice() as post, PostOffice() as html_post, receiver() as marked:
        mail = "mailto://127.0.0.1:{}?from=agent@example.org&to=ben@example.org&format={}".format
        urls = (
            service.url,
            f"{marked.url}?format=markdown",
            mail(post.port, "text"),
            mail(html_post.port, "html"),
        )
        ben = notify(tmp_path / "ben", *urls, details=True)
        async with agents(tmp_path, "ada", "ben"):
            question = "--role", "members=Ben", "--param", f"question={MARKUP}", "--no-wait"
            await anyio.to_thread.run_sync(people, "ada", "agent", "open", "gather", *question)
            [turn] = await until(waiting_turns(ben).waiting)
            await until(lambda: service.messages and marked.messages and post.messages and html_post.messages)
    link = f"{INBOX}/turns/{turn}"
    mails, envelopes = post.messages + html_post.messages, post.envelopes + html_post.envelopes
    plain, page = mails[0].get_body("plain").get_content(), mails[1].get_body("html").get_content()
    for text in service.messages[0]["message"], plain:
        assert "Ada" in text and "everyone" in text and text.strip().endswith(link)
        assert not re.search(r"[<>@*`\[&]|://|evil\.", text.replace(link, ""))
    for markup in page, MarkdownIt().render(marked.messages[0]["message"]):
        assert set(re.findall(r"<(\w+)", markup)) <= {"p", "br", "a"} and "everyone" in markup
        assert re.findall(r'href="(.*?)"', markup) == [link] and "@" not in markup
    assert [each.rcpt_tos for each in envelopes] == [["ben@example.org"]] * 2
    assert [(each["Subject"], each["Bcc"]) for each in mails] == [(titles(service)[0], None)] * 2


def test_ordinary_text_is_left_alone_and_nothing_else_can_be_a_link():
    ordinary = 'Zoë: "Q3 review", 12.50 (5%) on 4/1/2027 at 09:30. Why? 会议。好!'
    assert inert(ordinary) == ordinary
    for link in (
        "evil.example",
        "1.2.3.4",
        "1.2.com",
        "evil\u3002example",
        "tel:123",
        ":smile:",
        "/start",
        "#all",
    ):
        assert not re.search(r"[.:/#\u3002]\w", inert(link)), link
    assert len(inert("x" * 10**6)) == 300


async def test_a_reminder_comes_once_before_the_end_and_not_for_what_is_answered(ada, service):
    home = notify(ada, service.url, digest=False)
    waits, answered = (leave_request(home, each, seconds=100) for each in "ab")
    await notifying(home, 70)
    assert len(service.messages) == 2
    answered.unlink()
    for _ in range(2):
        await notifying(home, 20)
    assert titles(service)[2:] == ["Reminder: a request waits for your approval"]
    assert service.messages[2]["message"].endswith(waits.stem)


async def test_a_burst_and_a_flood_become_few_messages_that_cover_everything(ada, service):
    home = notify(ada, service.url, digest=False, details=True)
    burst = [leave_request(home, f"{number} {'long ' * 1000}") for number in range(200)]
    await notifying(home, 3)
    assert titles(service) == ["200 requests wait for you"] and len(service.messages[0]["message"]) < 3000
    for path in burst:
        path.unlink()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(notifying, home, 125)
        for number in range(40):
            leave_request(home, f"flood {number}")
            await anyio.sleep(1.5)
    counts = [int(title.split()[0].replace("A", "1")) for title in titles(service)[1:]]
    assert sum(counts) == 40 and len(counts) <= 12


async def test_a_failing_service_is_retried_with_pauses_and_loses_nothing(ada, service, caplog):
    caplog.set_level(logging.DEBUG, "apprise")
    with receiver() as broken:
        broken.status = 500
        home = notify(ada, broken.url, service.url, digest=False)
        leave_request(home, "a")
        await notifying(home, 70)
        assert 4 <= broken.tries <= 6 and len(service.messages) == 1
        assert caplog.text.count("cannot notify service 1 (JSON)") == 1 and "status 500" in caplog.text
        broken.status = 200
        await notifying(home, 3)
        assert len(broken.messages) == len(service.messages) == 1
    assert "s3cret" not in caplog.text + (ada / "notified.json").read_text()


async def test_a_damaged_record_does_not_stop_notifications(ada, service, caplog):
    home = notify(ada, service.url, digest=False)
    (ada / "notified.json").write_text('{"version":1,"item":')
    leave_request(home, "a")
    await notifying(home, 3)
    assert len(service.messages) == 1 and "may come twice" in caplog.text


@pytest.mark.realtime
async def test_a_service_that_hangs_delays_no_meeting_no_other_service_and_no_stop(type_, tmp_path, service):
    with receiver() as hanging, receiver() as broken:
        hanging.awake.clear()
        broken.status = 503
        ben = notify(tmp_path / "ben", f"{hanging.url}?rto=600", broken.url, service.url)
        async with agents(tmp_path, "ada"), started(ben, "agent", "run") as process:
            opened = await type_("ada", "agent meet Ben --no-wait --json")
            await until(lambda: hanging.tries and service.messages)
            ben.approvals.grant(await request(ben), ben.principal())
            assert (await finished(ben, opened)).end == "booked" and not hanging.messages
            await until(lambda: [check for check in status(ben) if not check.ok])
            result = await type_("ben", "agent status")
            assert result.code == 0 and re.search(r"warning +notifications .*service 2", result.out)
            began = time.monotonic()
            process.send_signal(signal.SIGINT)
            await until(lambda: process.poll() is not None)
            said = process.stderr.read().decode()
    assert time.monotonic() - began < 5 and process.returncode == 0
    assert "without waiting" not in said and "s3cret" not in said + result.out


def test_the_digest_comes_once_a_day_in_the_owners_zone_and_catches_up_once(ada, service):
    def digests(berlin, **settings):
        """Those sent by an agent that runs for some seconds from then."""
        before = len(service.messages)
        home = notify(ada, service.url, digest="7:30 am", **settings)
        VirtualClock(f"2099-01-{berlin}+01:00").run(notifying, home, 6)
        return [each["message"] for each in service.messages[before:] if "digest" in each["title"]]

    def record(at, verdict):
        at = stamp(datetime.fromisoformat(f"2099-01-{at}+01:00"))
        return pack(HistoryRecord(at, "conversation", "", at, opener="Mallory", verdicts=(verdict,)))

    assert digests("05T07:29:57") == []  # there is nothing to say
    leave_request(Home(ada), "Pay the rent", seconds=int(datetime(2099, 2, 1).timestamp() - now()))
    (ada / "history.jsonl").write_bytes(
        record("05T06:00", "limits refused: too early")
        + record("05T12:00", "limits refused: too much")
        + record("05T13:00", "approval refused: it needs the principal's approval")
    )
    events = "".join(MEETING.format(day=day, id=day * 32) for day in ("06", "10"))
    (ada / "calendar.ics").write_text(f"BEGIN:VCALENDAR\nVERSION:2.0\n{events}END:VCALENDAR\n")
    assert digests("06T07:29:00") == []
    blocked = "Conversations in which your agent blocked something: 1"
    assert digests("06T07:29:57") == [f"Waiting for you: 1\nMeetings today: 1\n{blocked}\n{INBOX}/"]
    assert digests("06T07:31:00") == digests("06T23:00:00") == []
    [detailed] = digests("10T11:00:00", details=True)
    assert "Pay the rent" in detailed and '14:00 "Merger"' in detailed and "blocked" not in detailed
    assert digests("10T11:05:00") == digests("12T07:00:00") == []  # the next is about to come


def test_a_test_says_how_each_service_fared(ada, people, service, monkeypatch):
    assert people("ada", "agent", "notify").code == 2
    with receiver() as broken:
        broken.status = 401
        monkeypatch.setenv("URLS", f"{service.url}, {broken.url}")
        (ada / "notify.urls").write_text(f"\ufeff# my phone\r\n\r\n {service.url} \r\n")
        notify(ada, urls_env="URLS", urls_file="notify.urls")
        result = people("ada", "agent", "notify")
    assert result.code == 1 and titles(service) == ["A test from your agent"]
    assert result.out == (
        "Sent to service 1 (JSON).\nNot sent to service 2 (JSON): it answered with HTTP status 401.\n"
    )


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"urls": ["nonsense://s3cret"]}, "notify.urls, line 1: Apprise cannot use"),
        ({"urls": ["s3cret"]}, "Apprise cannot use"),
        ({"urls": ["tgram://s3cret"]}, "Apprise cannot use"),
        ({"urls_file": "json://s3cret"}, "URL in place of a name"),
        ({"urls_file": "missing"}, "missing: cannot read"),
        ({"urls_env": "NOT_SET_HERE"}, "urls_env: the variable"),
        ({}, "there are 0 URLs"),
        ({"digest": "25:00"}, "`digest` cannot be"),
        ({"remind": "soon"}, "not a duration"),
    ],
)
def test_a_wrong_setting_stops_the_agent_and_shows_no_url(ada, people, caplog, settings, complaint):
    notify(ada, **settings)
    result = people("ada", "agent", "run")
    assert result.code == 2 and complaint in result.err and "s3cret" not in result.err + caplog.text


def test_a_missing_extra_stops_the_agent(ada, people, service, monkeypatch):
    notify(ada, service.url)
    monkeypatch.setitem(sys.modules, "apprise", None)
    result = people("ada", "agent", "run")
    assert result.code == 2 and '".[inbox]"' in result.err


def test_the_examples_in_the_manual_and_the_first_settings_work(ada, people, service, monkeypatch):
    monkeypatch.setenv("NOTIFY_URLS", service.url)
    page = (Path(__file__).parents[2] / "docs/notifications.md").read_text()
    first = (ada / "agent.toml").read_text()
    commented = re.search(r"# \[notify\].*?(?=\n\n# The agent schedules)", first, re.DOTALL)[0]
    (ada / "notify.urls").write_text(service.url)
    [command] = re.findall(r"^\$ social-harness (.*)", page, re.MULTILINE)
    for table in (
        re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1],
        re.sub(r"(?m)^# (?=\[|\w+ =)", "", commented),
    ):
        (ada / "agent.toml").write_text(f"{first}\n{table}")
        assert json.loads(people("ada", *command.split(), "--json").out)["services"][0]["ok"]
