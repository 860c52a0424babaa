"""Whoever answers a gather puts off checking the others' signatures. A relay gains nothing by that."""

import pytest
from msgspec.structs import replace

from social_harness import Move, Norm, Policy, audit
from social_harness._json import decode, encode
from social_harness.identity._keys import PublicKey
from social_harness.messaging._internal import Entry, Receipt, next_head
from tests.runtime.society import people, society
from tests.runtime.test_false_batches import KEY, Crooked
from tests.runtime.test_recovery import after

GATHER = Norm.load("gather").text.partition("[prove.")[0].replace('"gather"', '"poll"')
GATHER += """
[steps.first]
by = "asker"
within = "1m"
acts.reply.fields.value = "text(99)"
next = [{ go = "answer" }]
"""


async def replies(turn):
    return Move("reply", value=f"from {turn.me}")


def unsigned(entry):
    return replace(entry, signature=bytes(64))


def rewritten(**changes):
    return lambda entry: replace(entry, body=encode(replace(decode(entry.body, Entry), **changes)).decode())


def forging(victim, forge):
    """A relay that changes the victim's entries in what it sends to Bo, and signs for the result."""
    heads = {-1: ""}

    def change(batch, first):
        records = [
            replace(each, entry=forge(each.entry)) if each.entry.signer == victim.card.agent else each
            for each in batch.records
        ]
        for seq, record in enumerate(records, batch.seq):
            heads[seq] = next_head(heads[seq - 1], seq, record)
        receipt = KEY.sign(Receipt(batch.conversation, seq, heads[seq]))
        return replace(batch, previous=heads[batch.seq - 1], records=tuple(records), receipt=receipt)

    return Crooked(change)


async def bos_outcome(forge, *, norm="gather", asker="Ada"):
    """Cy answers last, and Bo is sent a forgery of that."""
    team = people(3)
    agents = after(1, replies), after(1, replies), after(10, replies)
    policy = {"admission": {"norms": [norm.hash]}} if isinstance(norm, Norm) else {}
    relay = forging(team[2], forge)
    async with society(*agents, team=team, relay=relay, policy=Policy.of(**policy)) as (ada, bo, _):
        opener, others = (ada, ["Bo", "Cy"]) if asker == "Ada" else (bo, ["Ada", "Cy"])
        outcome = await opener.run(norm, roles={"members": others}, params={"question": "Well?"})
        return outcome if opener is bo else await anext(bo.outcomes())


async def test_a_bystander_has_the_whole_outcome_and_a_complete_transcript():
    outcome = await bos_outcome(lambda entry: entry)
    assert (outcome.end, outcome.messages) == ("done", 3)
    said = {each.member: (each.act, each.fields) for each in outcome.history}
    assert said == {"Bo": ("reply", {"value": "from Bo"}), "Cy": ("reply", {})}
    assert audit(outcome.transcript).complete


@pytest.mark.parametrize(
    "forge",
    [rewritten(body=bytes(100)), rewritten(kind="decline"), rewritten(kind="timeout"), rewritten(turn=7)],
    ids=["an answer", "a decline", "a timeout", "a fault"],
)
async def test_a_relay_cannot_make_up_an_entry_for_a_bystander(forge):
    outcome = await bos_outcome(forge)
    assert (outcome.status, outcome.declined) == ("abandoned", [])
    assert "bad entry 2" in outcome.why
    assert audit(outcome.transcript).sound


async def test_a_bystander_never_passes_on_a_bad_signature(caplog):
    report = audit((await bos_outcome(unsigned)).transcript)
    assert (report.sound, report.complete, report.entries) == (True, False, 2)
    assert "the relay sent a bad entry 2, so the transcript stops there" in caplog.text


async def test_a_norm_of_ones_own_can_have_bystanders_too():
    assert (await bos_outcome(unsigned, norm=Norm.parse(GATHER))).status == "ended"


async def test_the_asker_checks_every_answer_at_once():
    assert (await bos_outcome(unsigned, asker="Bo")).status == "abandoned"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('to = "asker"\n', ""),
        ("next = [", 'acts.object.about = "Object."\nnext = ['),
        ("next = [", "next = [{ if = 'len(answered) < 2', go = 'done' }, "),
        ("done = []", 'done = [{ do = "book", who = "asker", consent = ["open"] }]'),
        ('start = "answer"', 'start = "first"'),
        ('by = "members"', 'by = "members"\nmode = "turns"'),
    ],
    ids=["public", "two acts", "two ways on", "an effect", "a later step", "in turns"],
)
async def test_where_an_act_can_matter_nobody_is_a_bystander(old, new):
    assert old in GATHER
    outcome = await bos_outcome(unsigned, norm=Norm.parse(GATHER.replace(old, new, 1)))
    assert outcome.status == "abandoned"


async def test_the_signatures_that_a_gather_checks_grow_in_step_with_its_members(monkeypatch):
    checked, verify = [], PublicKey.verify

    def noting(key, signature, message):
        checked.append(message.partition(b"\n")[0])
        verify(key, signature, message)

    monkeypatch.setattr(PublicKey, "verify", noting)
    async with society(*[replies] * 8) as (asker, *others):
        await asker.gather([other.identity for other in others], "Well?")
        assert [(await anext(other.outcomes())).end for other in others] == ["done"] * 7
    assert checked.count(b"social-harness/1/entry") == 2 * 7  # by the relay and by the asker
