"""Trouble is retried, or reported in words that say what is wrong and what to do."""

import re
import sqlite3
from contextlib import closing
from typing import ClassVar

import anyio
import msgspec
import pytest

from social_harness import Error, Identity, InputError, Move, Policy, Principal
from social_harness.scheduling import CalendarFile
from tests.recovery.town import FOUR, HOUR, MINUTE, THREE, disk, poll

ENTRY_LIMIT = 1_048_576

# A full disk

MOMENTS = ["arrival", "admission", "turn", "end", "calendar write", "effect done", "finish"]


@pytest.mark.parametrize(
    ("moment", "seconds", "journal"),
    [
        *((moment, 30, True) for moment in MOMENTS),
        ("end", 5 * HOUR, True),  # long past the time bound
        ("calendar write", 5 * HOUR, True),
        ("calendar write", 30, False),
    ],
)
@pytest.mark.slow
async def test_a_full_disk_is_waited_out(town, ada, cy, caplog, moment, seconds, journal):
    principal = Principal.generate("Bo")
    bo = town.person("Bo", identity=principal.agent(), journal=journal)
    filled = []
    written = []

    def reach(this):
        if this == moment and not filled:
            filled.append(this)
            fill(seconds)

    async def approver(request):
        reach("admission")
        return request.grant(principal)

    async def invitee(turn):
        reach("turn")
        return await bo.agent(turn)

    async def organiser(turn):
        await anyio.sleep(1)
        reach("end")
        return await ada.agent(turn)

    class Watched(CalendarFile):
        async def apply(self, effect):
            reach("calendar write")
            await super().apply(effect)
            written.append(effect.key)
            reach("effect done")

    def on_outcome(outcome):
        bo.outcomes.append(outcome)
        reach("finish")

    bo.calendar = Watched(town.folder / "bo.ics", create=True)
    options = {  # Bo knows only Cy, so he is asked whether to admit Ada's meeting
        "contacts": [cy.identity],
        "policy": Policy.of(admission={"strangers": "ask"}),
        "approver": approver,
        "on_outcome": on_outcome,
    }
    with disk() as fill:
        async with bo.harness(invitee, **options), ada.harness(organiser) as hers, cy.harness() as later:
            reach("arrival")
            meeting = await poll(hers, bo, slots=[THREE, FOUR])
            await anyio.sleep(seconds + 5 * MINUTE)
            assert filled == [moment]
            assert ada.booked == bo.booked == [THREE]
            assert len(written) == 1
            assert (await (await poll(later, bo, slots=[FOUR], within=60)).outcome()).end == "booked"
    assert [record.message for record in caplog.records if record.exc_info] == []
    assert await bo.in_log(meeting) == ["say", "say"]  # one answer and one report
    if journal:
        async with bo.harness(**options):  # finds nothing left to do
            await anyio.sleep(MINUTE)
    assert [outcome.status for outcome in bo.outcomes if outcome.id == meeting.id] == ["ended"]


def assert_explains(error, path, cause):
    assert str(path) in str(error)
    assert re.search(cause, str(error).replace(str(path), ""))
    assert error.hint


async def test_opening_on_a_full_disk_says_so_and_sends_nothing(ada, bo):
    async with bo.harness() as his, ada.harness():
        with disk() as fill, pytest.raises(InputError) as caught:
            fill()
            await poll(his, ada)
        await anyio.sleep(5 * MINUTE)
        assert (bo.network.sent, ada.outcomes) == ([], [])
        assert (await (await poll(his, ada)).outcome()).end == "booked"
    assert_explains(caught.value, bo.journal, "full|space|room")


@pytest.mark.parametrize("used_before", [False, True])
async def test_starting_on_a_full_disk_says_so_and_harms_nothing(ada, bo, used_before):
    if used_before:
        async with bo.harness():
            pass
    with disk() as fill, pytest.raises(InputError) as caught:
        fill()
        async with bo.harness():
            pass
    assert_explains(caught.value, bo.journal, "full|space|room")
    async with bo.harness() as his, ada.harness():
        assert (await (await poll(his, ada)).outcome()).end == "booked"


# A damaged journal


async def use_journal(bo, ada):
    """Leaves one meeting in Bo's journal that is over, and one that is not."""
    async with bo.harness(), ada.harness(ada.after(MINUTE)) as hers:
        await (await poll(hers, bo)).outcome()
        await poll(hers, bo, slots=[FOUR])
        await anyio.sleep(5)
    return bo.journal.read_bytes()


async def assert_refuses_to_start(bo, damaged):
    bo.journal.write_bytes(damaged)
    with pytest.raises(InputError) as caught:
        async with bo.harness():
            pass
    assert_explains(caught.value, bo.journal, "damaged")
    assert bo.journal.read_bytes() == damaged


@pytest.mark.parametrize("kept", [0.1, 0.5, 0.9])
async def test_a_truncated_journal_is_reported_and_left_as_it_is(ada, bo, kept):
    whole = await use_journal(bo, ada)
    await assert_refuses_to_start(bo, whole[: int(len(whole) * kept)])


async def test_garbage_in_any_table_of_a_journal_is_reported_at_the_start(ada, bo):
    whole = await use_journal(bo, ada)
    with closing(sqlite3.connect(bo.journal)) as db:
        (size,) = db.execute("PRAGMA page_size").fetchone()
        pages = [page for (page,) in db.execute("SELECT rootpage FROM sqlite_master WHERE rootpage")]
    assert pages
    for page in pages:
        await assert_refuses_to_start(bo, whole[: (page - 1) * size] + b"\xa5" * size + whole[page * size :])


# Limits of the wire format


async def test_too_many_members_are_refused_with_the_limit(ada):
    others = [Identity.generate(f"M{number}") for number in range(500)]
    async with ada.harness() as hers:
        with pytest.raises(InputError, match=r"\b500\b"):
            await hers.gather(others, "Agreed?")
    assert ada.network.sent == []


def assert_gives_both_sizes(message, characters):
    """Encoding makes the real size larger than what the caller gave, but not by more than a few times."""
    numbers = {int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*\d", message)}
    assert ENTRY_LIMIT in numbers, message
    assert any(ENTRY_LIMIT < number < 5 * characters for number in numbers), message


@pytest.mark.parametrize(
    ("norm", "characters"),
    [("gather", 300_000), ("multicast", 900_000), ("all-reduce", 900_000)],
    ids=["private", "public", "sealed"],
)
async def test_a_move_that_is_too_large_is_refused_with_its_real_size(ada, cy, norm, characters):
    refusals = []

    async def wordy(turn):
        if turn.refused:
            refusals.append(turn.refused)
        return Move("reply", value="In short, yes." if turn.refused else "x" * characters)

    async def brief(turn):
        return Move("reply", value="Yes.")

    async with ada.harness(brief) as hers, cy.harness(wordy, effects=[]):
        outcome = await hers.run(norm, roles={"members": ["Cy"]}, params={"question": "Agreed?"})
    assert [said.fields["value"] for said in outcome.history if said.member == "Cy"] == ["In short, yes."]
    (refusal,) = refusals
    assert_gives_both_sizes(refusal, characters)


class Attachment(msgspec.Struct):
    purpose: ClassVar[str] = "attachment"
    text: str


async def test_an_opening_that_is_too_large_is_refused_with_its_real_size(ada, cy):
    attachment = ada.identity.sign(Attachment("x" * 900_000))
    async with ada.harness() as hers:
        with pytest.raises(Error) as caught:
            await hers.start(
                "gather", roles={"members": ["Cy"]}, params={"question": "Agreed?"}, attestations=[attachment]
            )
    assert_gives_both_sizes(str(caught.value), 900_000)
