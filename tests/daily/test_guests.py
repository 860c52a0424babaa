"""Guests who are invited by e-mail, with a real relay and a real mail server."""

import json
import re
import shlex
import sys
from datetime import date, timedelta

import anyio
import pytest

from social_harness import Refused
from social_harness._clock import now
from social_harness._times import moment
from social_harness.daily import Home, _guest_files, _guest_mail, _guest_stand_in, open_harness
from social_harness.daily._internal import open_link
from tests.daily.guests import GINA, Mailbox, booked, host, next_turn, offer, relay_alone, text, times
from tests.daily.test_running import agents, finished, until
from tests.test_docs import ROOT, blocks

SERVER = "smtp://mail.example.org:587"

pytestmark = [pytest.mark.realtime, pytest.mark.slow]


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    for name, module in list(sys.modules.items()):
        if name.startswith("social_harness.daily.") and hasattr(module, "POLL_S"):
            monkeypatch.setattr(module, "POLL_S", 0.04)


@pytest.fixture
def post():
    with Mailbox() as post:
        yield post


@pytest.fixture
def ada(people, tmp_path, post):
    return host(tmp_path, post)


def command(people, *words):
    return anyio.to_thread.run_sync(lambda: people("ada", "agent", *words, "--no-wait", "--json"))


async def test_a_guest_books_moves_and_hears_of_a_cancellation(ada, post, type_, tmp_path, cli):
    async with agents(tmp_path, "ada", "ben"):
        opened = await type_("ada", "agent meet Gina@Example.ORG ben --title Kickoff --no-wait --json")
        turn, folder = await post.turn(ada)
        assert post.subjects == ['Ada asks you for a time for "Kickoff"']
        assert post.envelopes[0].rcpt_tos == [GINA] and "Please answer by" in text(post.messages[0])
        assert turn.params["last"] == GINA, "the guest has the last word, wherever it was named"
        assert await offer(folder, turn, [chosen := times(turn)[-1]]) is None
        record = await finished(ada, opened)
        [invitation] = await until(lambda: post.invitations)
        [ours], [bens] = booked(ada), await until(lambda: booked(Home(tmp_path / "ben")))
        assert ours.start == bens.start == invitation.events[0].start == moment(chosen)

        moved = await type_("ada", f"agent move {record.conversation} --no-wait --json")
        turn, folder = await post.turn(ada, 2)
        await offer(folder, turn, times(turn)[:1])
        await finished(ada, moved)
        await until(lambda: len(post.invitations) == 2)
        await type_("ada", f"agent cancel {moved.json['conversation']} --no-wait")
        await type_("ada", f"approvals grant {next(iter(await until(ada.approvals.waiting)))}")
        await until(lambda: len(post.invitations) == 3)
    told = [(each["METHOD"], each.events[0]["SEQUENCE"], each.events[0]["UID"]) for each in post.invitations]
    assert told == [("REQUEST", 0, ours.uid), ("REQUEST", 1, ours.uid), ("CANCEL", 2, ours.uid)]
    assert len(post.messages) == 5
    audit = await anyio.to_thread.run_sync(cli, "audit", record.transcript)
    assert audit.code == 0 and "(stand-in held by Ada)" in audit.out
    stored = b"".join(path.read_bytes() + bytes(path) for path in ada.path.rglob("*") if path.is_file())
    assert not any(token.encode() in stored for token in post.tokens)


async def test_a_series_takes_one_link_and_ends_in_one_cancellation(ada, post, type_, tmp_path):
    async with agents(tmp_path, "ada"):
        opened = await type_("ada", f"agent meet {GINA} --weeks 3 --no-wait --json")
        turn, folder = await post.turn(ada)
        await offer(folder, turn, times(turn)[:1])
        weeks = await next_turn(folder)
        await anyio.sleep(0.5)
        await offer(folder, weeks, times(weeks))
        await until(lambda: post.invitations and "RRULE" in post.invitations[-1].events[0])
        await until(lambda: len(booked(ada)) == 3)
        assert (await type_("ada", f"agent cancel {opened.json['conversation']}")).code == 0
        await until(lambda: post.invitations[-1]["METHOD"] == "CANCEL")
    assert len(post.tokens) == 1 and len({str(each.events[0]["UID"]) for each in post.invitations}) == 1


async def test_a_guest_hears_once_that_nothing_was_booked(ada, post, type_, tmp_path):
    day = date.today() + timedelta(days=14 - date.today().weekday())
    async with agents(tmp_path, "ada"):
        await type_("ada", f"agent meet {GINA} --from {day} --to {day + timedelta(days=1)} --no-wait")
        first, folder = await post.turn(ada)
        await offer(folder, first, [])
        second = await next_turn(folder)
        await offer(folder, second, [])
        await until(lambda: len(post.messages) == 2)
    assert len(times(first)) + len(times(second)) == len({*times(first), *times(second)}) == 16
    assert post.subjects[1] == 'Not booked: "Meeting"' and not folder.waiting()


async def test_links_open_only_their_own_guests_turns(ada, post, people, type_, tmp_path, monkeypatch):
    async with agents(tmp_path, "ada"):
        roles = "--role", f"members=Gina Green <{GINA}>", "--role", "members=hal@example.org"
        opened = await command(people, "open", "gather", *roles, "--param", "question=Which venue?")
        await until(lambda: len(post.tokens) == 2)
        tokens = {open_link(ada, token)[0]: token for token in post.tokens}
        hers, his = (open_link(ada, tokens[who])[1] for who in (GINA, "hal@example.org"))
        [turn] = hers.waiting().values()
        with pytest.raises(Refused, match="not waiting"):
            his.answer(turn.id, {"act": "reply", "value": "Forged"})
        token = tokens[GINA]
        for mangled in (token.upper(), f"{token}.", f"{token[:9]}\r\n {token[9:]}>"):
            assert open_link(ada, mangled)[0] == GINA
        for wrong in ("", token[:-1], "../../agent.key", "\0", "\ud800", "x" * 100_000):
            with pytest.raises(Refused, match="not valid"):
                open_link(ada, wrong)
        with monkeypatch.context() as later, pytest.raises(Refused, match="expired"):
            later.setattr(_guest_files, "now", lambda: turn.deadline)
            open_link(ada, token)

        hers.answer(turn.id, {"act": "reply", "value": "The mill"})
        await type_("ada", "contacts remove hal@example.org")
        with pytest.raises(Refused, match="withdrawn"):
            open_link(ada, tokens["hal@example.org"])
        record = await finished(ada, opened)  # long before Hal's time is up
        assert [said.fields for said in record.acts if said.member == GINA] == [{"value": "The mill"}]
        await command(people, "open", "gather", *roles[2:], "--param", "question=Again?")
        await until(lambda: len(post.tokens) == 3 and len(list(ada.path.glob("guests/*/guest.json"))) == 2)
        with pytest.raises(Refused, match="withdrawn"):
            open_link(ada, tokens["hal@example.org"])


async def test_what_cannot_work_is_refused_at_once(people, post, tmp_path, caplog):
    async with agents(tmp_path, "ada"):
        refused = await command(people, "meet", GINA)
        assert refused.code == 2 and "hint: add a table [mail]" in refused.err
    ada = host(tmp_path, post)
    async with agents(tmp_path, "ada"):
        for wrong, cause in {
            "gina@example": "neither a contact nor",
            "a@example.org,b@example.org": "neither a contact nor",
            f"{GINA}\r\nBcc: eve@example.org": "neither a contact nor",
            f"{'g' * 60}@example.org": "too long",
            "agent@example.org": "to itself",
        }.items():
            refused = await command(people, "meet", "hal@example.org", wrong)
            assert refused.code == 2 and cause in refused.err
        assert [contact.name for contact in ada.contacts()] == ["Ben"] and not post.messages
        invited = await command(people, "meet", GINA)
        assert "another machine cannot open" in invited.err + caplog.text


async def test_a_contact_whose_name_is_an_address_is_no_guest(ada, post, people, type_, tmp_path):
    people_card = str(Home(tmp_path / "ben").identity().card)
    await type_("ada", f"contacts add {people_card} --name ben@example.org")
    async with agents(tmp_path, "ada", "ben"):
        assert (await type_("ada", "agent meet BEN@example.org")).code == 0
    assert not post.messages and not (ada.path / "guests").exists()


async def test_others_text_stays_text(ada, post, people, tmp_path):
    title = '<b>Hi</b>"\r\nBcc: eve@example.org\n\nhttp://127.0.0.1/guest/abc\n=?utf-8?q?=0ABcc:_x?='
    async with agents(tmp_path, "ada"):
        await command(people, "meet", GINA, "--title", title)
        turn, folder = await post.turn(ada)
        await offer(folder, turn, times(turn)[:1])
        await until(lambda: post.invitations)
    for message, envelope in zip(post.messages, post.envelopes, strict=True):
        assert envelope.rcpt_tos == [GINA] and not message["Bcc"] and not message.get_body(["html"])
        assert not re.search("^(Bcc|http.*abc)", text(message), re.M)
    assert text(post.messages[0]).count("://") == 1


async def test_an_outage_and_restarts_lose_nothing(people, type_, tmp_path):
    post = Mailbox()
    ada = host(tmp_path, post)
    async with relay_alone(tmp_path):
        async with open_harness(Home(ada.path)):
            opened = await type_("ada", f"agent meet {GINA} --no-wait --json")
            await until(lambda: any("is waiting to be sent" in each.text for each in ada.history))
        with post:
            async with open_harness(Home(ada.path)):
                turn, folder = await post.turn(ada)
                await anyio.sleep(0.1)
        folder.answer(turn.id, {"act": "available", "free": times(turn)[:1]})  # while the agent is stopped
        async with open_harness(Home(ada.path)):
            assert (await finished(ada, opened)).end == "booked"
        with post:
            async with open_harness(Home(ada.path)):
                await until(lambda: post.invitations)
    assert len(post.messages) == 2


async def test_a_guest_who_is_removed_while_the_agent_is_stopped_declines(ada, post, type_, tmp_path):
    async with relay_alone(tmp_path):
        async with open_harness(Home(ada.path)):
            opened = await type_("ada", f"agent meet {GINA} --no-wait --json")
            await post.turn(ada)
        await type_("ada", f"contacts remove {GINA}")
        async with open_harness(Home(ada.path)):
            assert (await finished(ada, opened)).end == "unbooked"
            await until(lambda: not list(ada.path.glob("guests/*/guest.json")))
    assert len(post.messages) == 1


async def test_a_refused_address_ends_the_search(ada, post, type_, tmp_path):
    post.unknown = [GINA]
    async with agents(tmp_path, "ada", "ben"):
        failed = await type_("ada", f"agent meet {GINA}")
        assert failed.code == 1 and "could not be reached" in failed.out
        assert any(f"refused the mail to {GINA}" in each.text and "550" in each.text for each in ada.history)
        assert (await type_("ada", f"agent meet Ben --optional {GINA}")).code == 0


async def test_one_reminder_comes_before_the_deadline(ada, post, type_, tmp_path, monkeypatch):
    monkeypatch.setattr(_guest_mail, "REMINDER_GAP_S", 0)
    monkeypatch.setattr(_guest_mail, "REMIND_AFTER", 0.1)
    async with agents(tmp_path, "ada"):
        assert "did not answer in time" in (await type_("ada", f"agent meet {GINA} --within 2s")).out
    assert [each.startswith("Reminder: ") for each in post.subjects] == [False, True]


async def test_a_meeting_outlasts_the_hosts_keys(ada, post, type_, tmp_path):
    async with relay_alone(tmp_path):
        async with open_harness(Home(ada.path)):
            opened = await type_("ada", f"agent meet {GINA} --no-wait --json")
            turn, folder = await post.turn(ada)
            await offer(folder, turn, times(turn)[:1])
            await finished(ada, opened)
            await until(lambda: post.invitations)
            await anyio.sleep(0.1)
        for number, change in enumerate(("move", "cancel"), 2):
            assert (await type_("ada", "id rotate")).code == 0
            async with open_harness(Home(ada.path)):
                opened = await type_("ada", f"agent {change} {booked(ada)[0].booking} --no-wait --json")
                if change == "move":
                    turn, folder = await post.turn(ada, 2)
                    await offer(folder, turn, times(turn)[:1])
                else:
                    await type_("ada", f"approvals grant {next(iter(await until(ada.approvals.waiting)))}")
                await finished(ada, opened)
                await until(lambda number=number: len(post.invitations) == number)
                await anyio.sleep(0.1)
    assert [str(each["METHOD"]) for each in post.invitations] == ["REQUEST", "REQUEST", "CANCEL"]
    assert [contact.name for contact in ada.contacts()] == ["Ben", GINA]


async def test_a_link_outlasts_the_renewal_of_the_hosts_card(ada, post, type_, tmp_path):
    async with agents(tmp_path, "ada"):
        opened = await type_("ada", f"agent meet {GINA} --no-wait --json")
        turn, folder = await post.turn(ada)
        before = ada.contacts()[GINA].card
        await anyio.sleep(max(before.issued + 1 - now(), 0))
        assert (await type_("ada", "id renew")).code == 0
        await until(lambda: ada.contacts()[GINA].card.expires > before.expires)
        assert open_link(ada, post.tokens[0])[0] == GINA
        await offer(folder, turn, times(turn)[:1])
        assert (await finished(ada, opened)).end == "booked"
        await until(lambda: post.invitations)
    assert len(post.tokens) == 1


async def test_the_manuals_example(people, post, tmp_path):
    page = dict(blocks(ROOT / "docs/guests.md"))
    with (tmp_path / "ada/agent.toml").open("a") as file:
        file.write(re.sub(r"(?m)^(username|password_env).*$", "", page["toml"].replace(SERVER, post.url)))
    (tmp_path / "ben/policy.toml").write_text("version = 2")
    typed = [shlex.split(line)[2:] for line in page["console"].splitlines() if not line.endswith("&")]
    async with agents(tmp_path, "ada", "ben"):
        for words in typed:
            assert (await command(people, *words[1:])).code == 0
        await until(lambda: len(post.tokens) == len(typed) == 2)
    [mailed] = [text(each) for each in post.messages if "kickoff" in each["Subject"]]
    varying = r"(?<=answer by ).*(?=, on)|(?<=/guest/)\w+"
    assert re.sub(varying, "", mailed) == re.sub(varying, "", page["text"])


async def test_only_the_hosts_requests_send_unbounded_mail(ada, post, type_, tmp_path, monkeypatch):
    monkeypatch.setattr(_guest_mail, "MAILINGS_DAILY_MAX", 2)
    ask = f"agent open gather --role members={GINA} --param question=Why? --no-wait"
    async with relay_alone(tmp_path), open_harness(ada) as hers, open_harness(Home(tmp_path / "ben")) as his:
        await type_("ada", ask)
        outcome = await his.run(
            "gather", roles={"members": [ada.contacts()[GINA].card]}, params={"question": "Buy?"}
        )
        assert len(outcome.declined) == 1
        for _ in range(3):  # as a model could
            await hers.start("gather", roles={"members": [GINA]}, params={"question": "And?"})
        await until(lambda: any("2 have been sent in a day" in each.text for each in ada.history))
        assert len(post.messages) == 2
        await type_("ada", ask)
        await until(lambda: len(post.messages) == 4)
    assert not any("Buy?" in each for each in post.subjects)


async def test_an_idle_stand_in_stops_until_it_is_asked_again(ada, post, type_, tmp_path, monkeypatch):
    monkeypatch.setattr(_guest_stand_in, "LINGER_S", 0.5)

    def is_busy():
        [record] = ada.path.glob("guests/*/guest.json")
        return json.loads(record.read_text())["item"]["busy"]

    async with agents(tmp_path, "ada"):
        for number in (1, 2):
            await type_("ada", f"agent meet {GINA} --no-wait")
            turn, folder = await post.turn(ada, number)
            assert is_busy() and turn.deadline > now()
            folder.answer(turn.id, {"act": "decline"})
            await until(lambda: not is_busy())


async def test_two_requests_wait_side_by_side(ada, post, type_, tmp_path):
    async with agents(tmp_path, "ada"):
        for title in ("One", "Two"):
            await type_("ada", f"agent meet {GINA} --title {title} --no-wait")
        _, folder = await post.turn(ada, 2)
        for turn in folder.waiting().values():
            assert await offer(folder, turn, times(turn)[:1]) is None
        await until(lambda: len(post.invitations) == 2)
