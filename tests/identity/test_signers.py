"""Agents and principals whose keys are kept elsewhere."""

import asyncio
import json
import threading

import anyio
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from social_harness import (
    Contacts,
    Harness,
    Identity,
    InputError,
    Move,
    Policy,
    Principal,
    Refused,
    Relay,
    audit,
)
from social_harness._clock import in_thread
from social_harness.messaging import serve
from tests.runtime.society import meet, society, willing


class MockKms:
    """Holds a key as a key management service would. It can be slow, be down, or hang."""

    def __init__(self, delay_s=0.05):
        self.key, self.delay_s, self.trouble, self.loops = Ed25519PrivateKey.generate(), delay_s, None, set()
        self.public_key = self.key.public_key().public_bytes_raw()

    async def sign(self, message):
        self.loops.add(asyncio.get_running_loop())
        await anyio.sleep(1e6 if self.trouble == "hangs" else self.delay_s)
        if self.trouble == "down":
            raise ConnectionError("no route")
        return bytes(64) if self.trouble == "garbles" else self.key.sign(message)


def team_with(*signers):
    return [
        Principal.generate(name).agent(signer=kms)
        for name, kms in zip(["Ada", "Bo", "Cy"], signers, strict=False)
    ]


async def replier(turn):
    return Move("reply", value=turn.me)


async def test_members_with_signers_book_a_meeting_that_audits_as_sound(tmp_path):
    team = team_with(MockKms(), MockKms(2), None)
    async with society(willing, willing, willing, team=team) as (ada, bo, cy):
        outcome = await meet(ada, bo, cy)
        theirs = await anext(bo.outcomes())
    assert (outcome.end, outcome.reports["Bo"]) == ("booked", [("book", "applied")])
    theirs.transcript.save(tmp_path / "bo.jsonl")
    assert audit(outcome.transcript).sound
    assert audit(tmp_path / "bo.jsonl").sound


async def test_every_kind_of_entry_can_be_signed_elsewhere():
    team = team_with(MockKms(), MockKms(), MockKms())
    async with society(replier, replier, ..., team=team) as (ada, bo, cy):
        names, first = await ada.all_reduce(["Bo", "Cy"], "Who?", sorted)  # commitments, reveals, a timeout
        assert (names, first.silent, first.declined) == (["Ada", "Bo"], ["Cy"], [])
        await bo.leave(first.outcome.id)
        async with Harness(cy.identity, relay=cy._relay):  # which knows nobody
            second = await ada.gather(
                ["Bo", "Cy"], "And now?", continues=first.outcome.id
            )  # a link, declines
    assert (sorted(second.declined), second.outcome.left) == (["Bo", "Cy"], ["Bo"])
    assert audit(second.outcome.transcript).sound


@pytest.mark.parametrize("trouble", ["down", "hangs", "garbles"])
async def test_a_signer_in_trouble_is_tried_again_and_the_agent_is_asked_once(trouble, caplog):
    team = team_with(None, kms := MockKms())
    async with society(None, replier, team=team) as (ada, bo):
        kms.trouble = trouble
        asyncio.get_running_loop().call_later(60, setattr, kms, "trouble", None)
        assert (await ada.gather(["Bo"], "Who?")).values == {"Bo": "Bo"}
        assert (await anext(bo.outcomes())).calls == 1
    assert caplog.text.count("cannot sign an entry") == 1


async def test_so_is_one_that_should_sign_our_refusal_of_a_stranger():
    ada, bo = team_with(None, kms := MockKms())
    async with Harness(ada, relay=(relay := Relay())) as asker, Harness(bo, relay=relay):
        kms.trouble = "down"
        asyncio.get_running_loop().call_later(10, setattr, kms, "trouble", None)
        assert len((await asker.gather([bo], "Who?")).declined) == 1


async def test_a_conversation_ends_for_a_member_whose_signer_never_comes_back():
    team = team_with(None, kms := MockKms(), None)
    async with society(willing, willing, willing, team=team) as (ada, bo, cy):
        kms.trouble = "down"
        outcome = await meet(ada, bo, cy)
        assert (await anext(bo.outcomes())).end == outcome.end
        assert [said.act for said in outcome.history if said.member == "Bo"] == ["silent"]
        with pytest.raises(Refused, match="the signer failed: ConnectionError"):
            await bo.gather(["Ada"], "Who?")


@pytest.mark.parametrize("stop_after_s", [0.5, 1.5, 2.5, 3.5])
async def test_a_restart_while_the_signer_works_gives_one_answer(tmp_path, stop_after_s):
    ada, bo = team = team_with(None, MockKms(1))
    common = {"relay": Relay(), "contacts": team, "policy": Policy.of(version=2)}
    async with Harness(ada, replier, **common) as asker:
        async with Harness(bo, replier, journal=tmp_path / "bo", **common):
            asking = asyncio.create_task(asker.all_reduce(["Bo"], "Who?", sorted))
            await anyio.sleep(stop_after_s)
        async with Harness(bo, replier, journal=tmp_path / "bo", **common):
            names, replies = await asking
    assert names == ["Ada", "Bo"]
    assert audit(replies.outcome.transcript).findings == []


@pytest.mark.parametrize(
    ("trouble", "says"), [("down", "no route"), ("hangs", "within 10 s"), ("garbles", "not a raw Ed25519")]
)
async def test_a_signer_that_does_not_work_says_so_at_the_start(trouble, says):
    [ada] = team_with(kms := MockKms())
    kms.trouble = trouble
    with pytest.raises(Refused, match=says):
        await Harness(ada, relay=Relay()).open()


def test_what_is_no_signer_is_refused():
    ada, kms = Principal.generate("Ada"), MockKms()
    with pytest.raises(InputError, match="Ed25519PrivateKey is no signer"):
        ada.agent(signer=kms.key)
    for wrong in (
        kms.key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo),
        bytes(32),
    ):
        kms.public_key = wrong
        with pytest.raises(InputError, match="32 raw bytes"):
            Principal("Ada", kms)


@pytest.mark.realtime
async def test_it_logs_in_to_a_server_and_a_blocking_client_runs_in_a_thread():
    kms, threads = MockKms(), set()
    kms.sign = lambda message: threads.add(threading.current_thread()) or kms.key.sign(message)
    team = team_with(MockKms(0), kms)
    async with serve(Relay(), "127.0.0.1:0") as url, society(None, replier, team=team, relay=url) as (ada, _):
        assert (await ada.gather(["Bo"], "Who?")).values == {"Bo": "Bo"}
    assert threads
    assert threading.current_thread() not in threads


def test_a_script_uses_a_principal_with_a_signer_like_any_other(tmp_path):
    ada = Principal("Ada", MockKms(0))
    agent = ada.agent(signer=MockKms(0))
    helper = agent.delegate("Helper", scopes=["gather"], signer=MockKms(0))
    contacts = Contacts([ada])
    contacts.revoke(ada.revoke(agent.card))
    assert (helper.card.principal, contacts.revoked(helper.card, helper.card.expires)) == (ada.id, True)
    with pytest.raises(InputError, match="nothing to save"):
        ada.save(tmp_path / "ada.key")


async def test_in_an_event_loop_nothing_waits_for_a_signer_but_a_thread():
    bo = Principal("Bo", kms := MockKms())
    with pytest.raises(InputError, match="would block the event loop"):
        bo.agent()
    team = [Identity.generate("Ada"), await in_thread(lambda: bo.agent(signer=MockKms()))]
    options = {
        "policy": Policy.of(approvals={"acts": ["reply"]}),
        "approver": lambda request: request.grant(bo),
    }
    async with society(None, replier, team=team, **options) as (ada, theirs):
        assert (await ada.gather(["Bo"], "Who?")).values == {"Bo": "Bo"}
        await in_thread(theirs.memory.witness, "venue", "Hall")
        assert theirs.memory.recall("venue").answer == "Hall"
    assert kms.loops == {asyncio.get_running_loop()}


def test_an_agents_file_has_no_signing_key_and_needs_the_same_signer(tmp_path):
    [ada], path = team_with(kms := MockKms(0)), tmp_path / "ada.key"
    ada.save(path)
    assert json.loads(path.read_text())["format"] == "social-harness/remote-agent-key"
    assert Identity.load(path, signer=kms).card == ada.card
    with pytest.raises(InputError, match="load it with `signer=`"):
        Identity.load(path)
    with pytest.raises(InputError, match="another key"):
        Identity.load(path, signer=MockKms())
