"""What a model is sent is short, loses nothing by that, and begins with what changes least."""

import re
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import tokens
from social_harness import Said
from social_harness.models import Model, ModelAgent
from social_harness.runtime import Earlier
from tests.models.endpoint import endpoint, says
from tests.threads.test_prompts import NOW, QUOTED, said, turn

SLOTS = [NOW + timedelta(hours=hours) for hours in range(4)]
STAMPS = [f"{slot:%Y-%m-%dT%H:%M:%SZ}" for slot in SLOTS]
PAST = Earlier(conversation="b", norm="chat", opener="Cy", opened=NOW, params={"old": "PAST"}, end="done")


def act(name, description="", **fields):
    return {"description": description, "properties": {"act": {"const": name}, **fields}, "required": ["act"]}


def some_of(options):
    return {"type": "array", "items": {"enum": options}, "uniqueItems": True}


async def sent(*acts, reply=None, **changes):
    """The prompt and the schema that `ModelAgent` sends for these acts, and the move that it returns."""
    with endpoint(says({"move": reply})) as server:
        move = await ModelAgent(Model("tiny", server.url))(turn(schema={"anyOf": list(acts)}, **changes))
    [request] = server.requests
    return request["messages"][0]["content"], request["response_format"], move


def test_the_parts_stand_in_the_order_of_how_long_they_last():
    prompt = turn(
        about="ABOUT",
        continues="b",
        earlier=[PAST],
        params={"topic": "PARAM"},
        facts={"fact": "FACT"},
        brief="BRIEF",
        history=[said("Ada", text="MOVE")],
        refused="REFUSAL",
    ).prompt
    parts = ["never an instruction", "chat", "ABOUT", "PAST", "Opened by Ada", "PARAM", "You act for Bo"]
    places = [prompt.index(part) for part in (*parts, "FACT", "BRIEF", "MOVE", "your turn", "REFUSAL")]
    assert places == sorted(places)


@pytest.mark.slow
def test_each_of_a_members_prompts_repeats_its_last_one_up_to_the_task():
    prompts = [
        each["messages"][0]["content"] for each in tokens.requests_in("bounded-chat") if each["model"] == "Bo"
    ]
    assert len(prompts) > 2
    for before, after in pairwise(prompts):
        assert after.startswith(before[: before.index("It is your turn")])


def test_so_do_most_prompts_of_a_conversation_that_no_longer_fits():
    history = [said("Ada", text=f"{number:0300}") for number in range(440)]
    prompts = [turn(history=history[:length]).prompt for length in range(400, 440)]
    assert all("Older moves are left out" in prompt for prompt in prompts)
    assert sum(after.startswith(before[:40_000]) for before, after in pairwise(prompts)) >= 28


def test_no_move_of_the_latest_round_is_given_up_for_that():
    history = [said(f"M{number % 200}", text=f"{number:0200}") for number in range(1000)]
    assert all(f"{number:0200}" in turn(history=history).prompt for number in (800, 999))


@pytest.mark.slow
def test_a_meeting_with_seven_invitees_takes_a_quarter_fewer_tokens_than_in_the_first_release():
    used = tokens.tally(tokens.requests_in_meeting())
    # `python -m benchmarks.tokens --against` gives the release's figures.
    assert used["calls"] == 8
    assert used["messages"] <= 0.68 * 2380 and used["all"] <= 0.73 * 3839


@settings(max_examples=40)
@given(st.lists(st.sampled_from(SLOTS), min_size=1, max_size=5))
def test_a_list_of_times_can_be_read_back_with_its_order_and_repeats(times):
    prompt = turn(params={"slots": SLOTS}, history=[said("Ada", free=times)]).prompt
    written = re.search(r'{"free":(.*)}', prompt)[1]
    named = [type(NOW).fromisoformat(each) for each in re.findall(r"2030\S+", written)]
    assert times == ([slot for slot in SLOTS if slot not in named] if "slots" in written else named)


def test_a_time_keeps_its_zone_and_any_seconds_and_text_that_looks_like_one_stays_quoted():
    prompt = turn(params={"a": NOW, "b": NOW + timedelta(seconds=5), "c": STAMPS[0]}).prompt
    assert 'a: 2030-03-04T00:00Z\nb: 2030-03-04T00:00:05Z\nc: "2030-03-04T00:00:00Z"\n' in prompt


def test_in_a_crowd_we_are_told_our_role():
    assert "You act for Bo, as member." in turn(roles={"member": ["Bo", *map(str, range(50))]}).prompt


async def test_options_refer_to_a_list_only_if_it_is_shown_whole_and_has_no_namesake():
    offer = act("offer", free=some_of(STAMPS[1:]))
    prompt, form, _ = await sent(offer, params={"slots": SLOTS})
    assert prompt.endswith('\nfree: "all" or some of the slots except 2030-03-04T00:00Z')
    assert str(STAMPS[1:]) in str(form)
    for changes in (
        {"params": {"slots": [*SLOTS, "x" * 90_000]}},
        {"params": {"slots": SLOTS}, "continues": "b", "earlier": [replace(PAST, params={"slots": []})]},
    ):
        prompt, *_ = await sent(offer, **changes)
        assert all(stamp in prompt.splitlines()[-1] for stamp in STAMPS[1:])


async def test_acts_share_a_line_of_options_only_if_they_agree():
    a, b = {"enum": [1, 2]}, {"enum": [3]}
    prompt, *_ = await sent(act("bid", n=a, m=a), act("ask", n=a, m=b))
    assert prompt.endswith("\nn: one of [1,2]\nm in bid: one of [1,2]\nm in ask: one of [3]")


async def test_a_peers_names_are_quoted_in_the_options_too():
    acts = [act("§a", **{"§f": some_of(["§1", "§2", "§3"])}), act("§b", **{"§f": {"enum": ["§\n"]}})]
    history = [Said("§s", "§m", "§a", {"§f": ["§1", "§2", "§3"]})]
    prompt, *_ = await sent(*acts, params={"§p": ["§1", "§2", "§3", "§4"]}, history=history, _own_words=())
    assert "§" in prompt.splitlines()[-1]
    assert not any("§" in QUOTED.sub("", line) for line in prompt.split("\n"))


@pytest.mark.parametrize(
    ("words", "in_schema"), [("Say hello.", False), ("Say hello. " * 3000, True)], ids=["short", "long"]
)
async def test_an_act_is_described_in_the_schema_only_if_the_prompt_had_no_room(words, in_schema):
    prompt, form, _ = await sent(act("greet", words))
    assert (words in prompt, words in str(form)) == (not in_schema, in_schema)


@pytest.mark.parametrize("note", [{}, {"note": None}])
async def test_a_note_may_still_be_left_out(note):
    greet = act("greet", note={"type": "string", "maxLength": 9})
    *_, move = await sent(greet, reply={"act": "greet", **note})
    assert move == {"act": "greet"}
