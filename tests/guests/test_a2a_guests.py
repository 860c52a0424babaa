"""A harness asks outside agents, which are real a2a-sdk servers with scripted words."""

import socket

import anyio
import pytest

from social_harness import InputError, audit
from social_harness.adapters import A2AGateway
from tests.guests.loopback import outside_agent
from tests.guests.scenes import POLL, SLOTS, Script, town

pytestmark = [pytest.mark.slow, pytest.mark.realtime]


async def test_two_members_and_a_plain_a2a_agent_book_a_meeting_whose_audit_marks_the_stand_in():
    dana = Script("Let me check my calendar and get back to you.", "Anything except Tuesday works for me.")
    async with town() as here, outside_agent(dana) as url:
        ada, bo = await here.start("Ada", brief="Keep Fridays free"), await here.start("Bo")
        async with A2AGateway(ada) as gateway:
            card = await gateway.add("Dana", url, headers={"Authorization": "Bearer for-dana"})
            outcome = await ada.run("group-meeting", roles={"invitees": ["Bo", "Dana"]}, params=POLL)
        assert (await anext(bo.outcomes())).end == outcome.end == "booked"
    for member in (ada, bo):
        assert [event.start for event in member.seen.calendar.events("2036-03-01", "2036-04-01")] == [
            SLOTS[1]
        ]
    assert outcome.reports == {name: [("book", "applied")] for name in ("Ada", "Bo", "Dana")}
    assert "Wednesday 5 March 2036 at 10:00 UTC" in dana.told[0]
    assert len(dana.asked) == 2
    assert "Fridays" not in str(dana.asked + dana.told)
    assert len({(context, credentials) for context, _, credentials in dana.heard}) == 1
    assert dana.heard[0][2] == "Bearer for-dana"

    report = audit(outcome.transcript)
    assert (report.sound, report.complete, report.findings) == (True, True, [])
    assert report.stand_ins == {card.principal: ada.identity.card.principal}
    assert report.members[card.principal] == "Dana (stand-in held by Ada)"


@pytest.mark.parametrize(
    ("style", "replies", "reply", "value"),
    [
        ("task", ["In Lyon"], str, "In Lyon"),
        ("polled", ["In Lyon"], str, "In Lyon"),
        ("streamed", ["12"], int, 12),
        ("data", [{"rooms": 3}], dict[str, int], {"rooms": 3}),
        ("input-required", ["Which trip do you mean?", "In Lyon"], str, "In Lyon"),
    ],
)
async def test_every_kind_of_reply_is_read(style, replies, reply, value):
    dana = Script(*replies)
    async with (
        town() as here,
        outside_agent(dana, style) as url,
        A2AGateway(ada := await here.start("Ada")) as gateway,
    ):
        await gateway.add("Dana", url)
        assert (await ada.gather(["Dana"], "Where?", reply=reply)).values == {"Dana": value}
    assert len(set(dana.heard)) == 1, "it was asked again in another task"


@pytest.mark.parametrize(
    ("style", "text", "logged"),
    [("failing", "1", "with no answer"), ("message", "x" * (1 << 21), "over the limit")],
    ids=["failing", "huge"],
)
async def test_a_failing_agent_is_silent_and_the_conversation_ends(style, text, logged, caplog):
    dana = Script(text)
    async with (
        town() as here,
        outside_agent(dana, style) as url,
        A2AGateway(ada := await here.start("Ada")) as gateway,
    ):
        await gateway.add("Dana", url)
        assert (await ada.gather(["Dana"], "Where?", within=2)).silent == ["Dana"]
    assert logged in caplog.text
    assert len(dana.asked) == 1


async def test_an_agent_that_is_down_is_silent(caplog, monkeypatch):
    monkeypatch.setattr("social_harness.adapters._a2a_guest.CONNECT_PAUSES_S", [0.01, 0.01])
    with socket.socket() as ours:  # bound, but not listening
        ours.bind(("127.0.0.1", 0))
        async with town() as here, A2AGateway(ada := await here.start("Ada")) as gateway:
            await gateway.add("Dana", f"http://127.0.0.1:{ours.getsockname()[1]}")
            assert (await ada.gather(["Dana"], "Where?", within=1)).silent == ["Dana"]
    assert "the A2A agent of Dana failed" in caplog.text


async def test_a_card_cannot_send_our_requests_to_another_origin(caplog):
    other = Script("Here")
    async with (
        town() as here,
        outside_agent(other) as elsewhere,
        outside_agent(Script(""), advertise=elsewhere) as url,
        A2AGateway(ada := await here.start("Ada")) as gateway,
    ):
        await gateway.add("Dana", url, headers={"Authorization": "Bearer for-dana"})
        assert (await ada.gather(["Dana"], "Where?", within=2)).silent == ["Dana"]
    assert other.heard == []
    assert "another origin" in caplog.text


async def test_a_guest_keeps_its_stand_in_after_a_restart_and_hears_when_nothing_is_booked(tmp_path):
    dana = Script("1", "none")
    async with town() as here, outside_agent(dana) as url:
        ada, cards, ends = await here.start("Ada"), [], []
        for _ in range(2):
            async with A2AGateway(ada, tmp_path) as gateway:
                cards.append(await gateway.add("Dana", url))
                ends.append((await ada.run("group-meeting", roles={"invitees": ["Dana"]}, params=POLL)).end)
                with anyio.fail_after(10):
                    while len(dana.told) < len(ends):
                        await anyio.sleep(0.02)
    assert cards[0] == cards[1]
    assert ends == ["booked", "unbooked"]
    assert [text.split(" for ")[0] for text in dana.told] == ['Ada has booked "Review"', "Nothing was booked"]


async def test_bad_arguments_are_refused_with_their_cause(tmp_path):
    url = "http://127.0.0.1:9"  # never called
    async with town() as here:
        gateway = A2AGateway(ada := await here.start("Ada"), tmp_path)
        with pytest.raises(InputError, match="not running"):
            await gateway.add("Dana", url)
        async with gateway:
            for args, options, cause in [
                (("bo", url), {}, "already the name of another key"),
                (("Ada", url), {}, "our own name"),
                (("", url), {}, "will not do as a name"),
                (("Dana", "dana.example"), {}, "not an HTTP address"),
                (("Dana", "http://"), {}, "not an HTTP address"),
                (("Dana", "http://127.0.0.1:99999"), {}, "not an HTTP address"),
                (("Dana", url), {"headers": {"a": 1}}, "headers"),
                (("Dana", url), {"zone": "Mars/Olympus"}, "Mars/Olympus"),
            ]:
                with pytest.raises(InputError, match=cause):
                    await gateway.add(*args, **options)
            assert "Dana" not in ada.contacts
            with pytest.raises(InputError, match="another gateway"):
                await A2AGateway(await here.start("Bo"), tmp_path).__aenter__()
            with pytest.raises(InputError, match="running gateway already"):
                await A2AGateway(ada).__aenter__()
            with pytest.raises(InputError, match="description"):
                gateway.app(url, authenticate=str, description=None)
            with pytest.raises(InputError, match="authenticate"):
                gateway.app(url, authenticate=None)
