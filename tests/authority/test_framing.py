"""A member who seals garbage for another cannot make that one break a duty."""

from itertools import product

import anyio
import msgspec
import pytest

from social_harness import Harness, Identity, Move, Norm, Relay
from social_harness._conversation._writer import Writer
from social_harness.institutions import review

SWAP = """
norm = "swap"
about = "Give each member a number, and echo the one that it gave you in the round before."
start = "swap"
roles = { members = "many" }
[steps.swap]
by = "members"
to = "each"
mode = "%s"
within = "1m"
acts.tell.fields.give = "{m: int(1, 9) for m in members}"
acts.tell.fields.echo = "{m: exactly(swap[m].give[me]) for m in members}"
next = [{ go = "swap", max = 2 }, { go = "done" }]
[ends]
done = []
"""
MODES = "together", "turns", "sealed"
ROUNDS = ["bad good good", "good bad good", "bad bad good", "good good bad", "bad silent good"]


def player(delay, silent_in=()):
    """It says exactly what its schema demands."""
    rounds = iter(range(1, 9))

    async def agent(turn):
        await anyio.sleep(delay)
        if next(rounds) in silent_in:
            return None
        echo = {name: shape["enum"][0] for name, shape in turn.acts["tell"]["echo"]["properties"].items()}
        return Move("tell", give=dict.fromkeys(echo, 7), echo=echo)

    return agent


def cast(monkeypatch, rounds, mara_first):
    """Bo and Mara, whose harness spoils its box for Bo in the bad rounds. Turns go in order of id."""
    pair = (Identity.generate("Bo"), Identity.generate("Mara"))
    while (pair[1].card.principal < pair[0].card.principal) != mara_first:
        pair = (Identity.generate("Bo"), Identity.generate("Mara"))
    bo, mara = (each.card.principal for each in pair)
    honest = Writer._part

    def part(writer, reader, share, own):
        made = honest(writer, reader, share, own)
        bad = (writer._me, reader, rounds[writer._replica.fold.visit - 1]) == (mara, bo, "bad")
        return msgspec.structs.replace(made, box=bytes(len(made.box))) if bad else made

    monkeypatch.setattr(Writer, "_part", part)
    return pair


def assert_bo_played_blamelessly(bo, outcomes):
    for copies in (outcomes[:1], outcomes[1:], outcomes):
        result = review([outcome.transcript for outcome in copies])
        assert result.sound and result.complete
        assert bo.card.principal not in [each.verify().principal for each in result.evidence]
    assert [said.act for said in outcomes[0].history if said.member == "Bo"] == ["tell"] * 3


@pytest.mark.parametrize(("mode", "rounds", "mara_first"), list(product(MODES, ROUNDS, [True, False])))
@pytest.mark.slow
async def test_garbage_in_a_private_loop_never_convicts_its_reader(monkeypatch, mode, rounds, mara_first):
    rounds, relay, his = rounds.split(), Relay(), []
    bo, mara = cast(monkeypatch, rounds, mara_first)
    hers = player(1 if mara_first else 3, [n for n, kind in enumerate(rounds, 1) if kind == "silent"])
    async with (
        Harness(bo, player(2), relay=relay, contacts=[mara], on_outcome=his.append),
        Harness(mara, hers, relay=relay, contacts=[bo]) as harness,
    ):
        outcome = await harness.run(Norm.parse(SWAP % mode), roles={"members": [mara, "Bo"]})
        await anyio.sleep(5)
    assert_bo_played_blamelessly(bo, [outcome, *his])


@pytest.mark.parametrize(("mode", "rounds"), list(product(MODES, ROUNDS[:2])))
async def test_nor_one_who_reads_both_rounds_before_it_is_asked(monkeypatch, tmp_path, mode, rounds):
    """Bo restarts in round two, after Mara has spoken in it."""
    relay, his, hers, asked = Relay(), [], [], anyio.Event()
    bo, mara = cast(monkeypatch, rounds.split(), mara_first=True)
    agents = iter([player(2)])

    async def stalls_in_round_two(turn):
        if agent := next(agents, None):
            return await agent(turn)
        asked.set()
        return await anyio.sleep_forever()

    his_harness = {
        "relay": relay,
        "contacts": [mara],
        "journal": tmp_path / "bo.db",
        "on_outcome": his.append,
    }
    async with Harness(mara, player(1), relay=relay, contacts=[bo], on_outcome=hers.append) as harness:
        async with Harness(bo, stalls_in_round_two, **his_harness):
            await harness.start(Norm.parse(SWAP % mode), roles={"members": [mara, "Bo"]})
            with anyio.fail_after(300):
                await asked.wait()
            await anyio.sleep(5)
        async with Harness(bo, player(2), **his_harness):
            await anyio.sleep(300)
    assert_bo_played_blamelessly(bo, [*hers, *his])
