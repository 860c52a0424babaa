"""A prompt has a stated size, whatever others say, and says what it leaves out."""

import json
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from social_harness import Move, Policy, Said, Turn
from social_harness.runtime import Earlier
from tests.runtime.society import society
from tests.threads.circle import Noting, ask

PROMPT_CHARS_MAX = 50_000
NOW = datetime(2030, 3, 4, tzinfo=UTC)
QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')


def turn(**changes):
    usual = {"conversation": "c", "norm": "chat", "step": "talk", "me": "Bo", "role": "member"}
    usual |= {"roles": {"member": ["Ada", "Bo"]}, "opener": "Ada", "params": {}, "deadline": NOW}
    return Turn(**usual | {"schema": {"anyOf": [{"properties": {"act": {"const": "say"}}}]}} | changes)


def said(member, **fields):
    return Said("talk", member, "say", fields)


def test_what_fits_is_shown_whole():
    prompt = turn(params={"question": "q" * 20_000}, history=[said("Ada", text="t" * 20_000)]).prompt
    assert json.dumps("q" * 20_000) in prompt
    assert json.dumps("t" * 20_000) in prompt
    assert "left out" not in prompt


def test_a_long_conversation_keeps_its_latest_moves():
    prompt = turn(history=[said("Ada", text=f"update {day}") for day in range(20_000)]).prompt
    assert 40_000 < len(prompt) <= PROMPT_CHARS_MAX
    assert "So far:\n(Older moves are left out.)\n" in prompt
    assert '"update 19999"' in prompt


def test_a_huge_value_hides_neither_the_field_beside_it_nor_another_member_nor_the_question():
    history = [said("Cy", note="a fair offer", price=5), said("Ada", note="x" * 900_000, price=900)]
    prompt = turn(params={"question": "Your price?"}, history=history, brief="Pay at most 10.").prompt
    assert len(prompt) <= PROMPT_CHARS_MAX
    for part in ('xx[cut]","price":900}', '"a fair offer"', '"Your price?"', "Pay at most 10."):
        assert part in prompt
    assert "A text that ends in [cut] was too long" in prompt


def test_nor_does_it_hide_its_neighbour_within_a_record_or_a_list():
    lines = [{"note": "x" * 90_000, "price": 4242}, {"note": "short", "price": 77}]
    prompt = turn(history=[said("Ada", value={"lines": lines, "total": 4319})]).prompt
    assert len(prompt) <= PROMPT_CHARS_MAX
    assert 'xx[cut]","price":4242},{"note":"short","price":77}],"total":4319}' in prompt


async def test_the_cache_tells_apart_turns_that_differ_only_in_what_the_prompt_cuts():
    async def reading_the_end(turn):
        return Move("reply", value=turn.history[0].fields["parts"]["Bo"][-3:])

    async with society(None, reading_the_end, policy=Policy.of(version=2, budgets={"cache": "1h"})) as (
        ada,
        _,
    ):
        for total in "100", "999":
            assert (await ada.scatter({"Bo": "x" * 60_000 + total}, "Total?")).values == {"Bo": total}


def test_the_principals_own_words_are_never_cut():
    assert "b" * 90_000 in turn(brief="b" * 90_000).prompt


SIZES = st.sampled_from([0, 1, 30, 3000, 60_000])
TEXTS = st.builds(
    lambda unit, size: unit * size, st.sampled_from(["§", '"§', "§\\", "\n§", "§\u202e"]), SIZES
)
VALUES = TEXTS | st.lists(TEXTS, max_size=2) | st.dictionaries(TEXTS, st.integers(), max_size=2)
FIELDS = st.dictionaries(st.sampled_from(["§a", "§b", "§" * 60]), VALUES) | st.just(
    {f"§{number}": number for number in range(3000)}
)


@st.composite
def histories(draw):
    fields, members = draw(FIELDS), draw(st.sampled_from([1, 3, 500]))
    count = draw(st.sampled_from([0, 2, 600] if len(repr(fields)) < 5000 else [0, 2, 5]))
    return [Said("§step", f"§{'m' * 60}{number % members}", "§act", fields) for number in range(count)]


@pytest.mark.slow
@settings(max_examples=150)
@given(TEXTS, FIELDS, histories(), st.sampled_from([1, 3000]), st.sampled_from([0, 1, 7]))
def test_no_input_passes_the_size_or_gets_out_of_its_quotation_marks(text, params, history, acts, earlier):
    option = {"description": text[: 60_000 // acts], "properties": {"act": {"const": "§act"}}}
    schema = {"anyOf": [option | {"properties": {"act": {"const": f"§{each}"}}} for each in range(acts)]}
    past = {"conversation": "b", "norm": "§", "opener": "§", "opened": NOW, "end": "§", "_own_words": ()}
    prompt = turn(
        about=text,
        refused=text,
        roles={"§role": [each.member for each in history]},
        params=params,
        history=history,
        schema=schema,
        continues="b",
        earlier=[Earlier(params=params, history=history, **past)] * earlier,
        _own_words=(),
    ).prompt
    assert len(prompt) <= PROMPT_CHARS_MAX
    assert not any("§" in QUOTED.sub("", line) for line in prompt.split("\n"))


async def test_between_real_members_the_agent_still_has_all_of_this_conversation():
    async def agent(turn):
        turns.append(turn)
        return Move("reply", value="fine")

    turns = []
    async with society(None, agent, policy=Policy.of(version=2)) as (ada, _):
        await ada.scatter({"Bo": "x" * 90_000}, "Review this")
    assert len(turns[0].prompt) <= PROMPT_CHARS_MAX
    assert turns[0].history[0].fields == {"parts": {"Bo": "x" * 90_000}}


async def test_long_updates_leave_room_for_the_present_one():
    bo, id = Noting(), None
    async with society(None, bo) as (ada, _):
        for letter in "abcd":
            id = await ask(ada, ["Bo"], letter * 20_000, id)
    assert "d" * 20_000 in bo.last.prompt
    assert "c" * 15_000 in bo.last.prompt
    assert "Some are left out" in bo.last.prompt
    assert len(bo.last.prompt) < 37_000
    assert [question[0] + question[-5:] for question in bo.questions] == ["a[cut]", "b[cut]", "c[cut]"]
