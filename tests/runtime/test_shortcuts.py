"""What is prepared once, or found by a quicker way, is still what each reader would have been shown."""

from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from social_harness import Harness, Move, Relay, Said
from social_harness.norms._internal import Type
from social_harness.runtime import _excerpt
from social_harness.runtime._strings import prose_in
from tests.runtime.society import society
from tests.threads.circle import Noting, ask

WORDS = st.sampled_from(["title", "description", "", "é\u202e\n", '"', "x" * 90])
VALUES = st.recursive(
    WORDS | st.integers(0, 999) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)
FIELDS = st.dictionaries(WORDS, VALUES, max_size=2)


@dataclass
class Offer:
    price: int


async def test_an_agent_that_changes_its_parameters_changes_nobody_elses():
    seen = []

    async def vandal(turn):
        seen.append([list(turn.params["reply"]), *(list(each.params["reply"]) for each in turn.earlier)])
        turn.params["reply"].clear()
        return Move("reply", value={"price": 3})

    async with society(None, vandal) as (ada, bo):
        first = await ada.gather(["Bo"], "Price?", reply=Offer)
        keywords = list(first.outcome.params["reply"])
        assert keywords
        assert list((await anext(bo.outcomes())).params["reply"]) == keywords
        first.outcome.params["reply"].clear()
        second = await ada.gather(["Bo"], "And now?", reply=Offer, continues=first.outcome.id)
    assert second.values == {"Bo": Offer(3)}
    assert seen == [[keywords], [keywords, keywords]]


@pytest.mark.parametrize("on_disk", [False, True])
async def test_a_move_with_no_fields_is_recalled_with_none(on_disk, tmp_path):
    bo, relay = Noting(), Relay()
    async with society(None, ..., Noting(), relay=relay) as (ada, away, _):
        journal = tmp_path / "bo" if on_disk else None
        async with Harness(away.identity, bo, relay=relay, contacts=away.contacts, journal=journal):
            first = await ask(ada, ["Bo", "Cy"], "First", how="gather")
            await ask(ada, ["Bo", "Cy"], "Second", first, how="gather")
    recalled = {said.member: said.fields for said in bo.last.earlier[0].history}
    assert recalled == {"Bo": {"value": "noted"}, "Cy": {}}


@settings(max_examples=50)
@given(VALUES)
def test_a_schemas_prose_is_all_that_its_type_takes_for_text(schema):
    texts = []
    Type("schema").map(schema, text=texts.append)
    assert prose_in(schema) == texts


@pytest.mark.slow
@settings(max_examples=25)
@given(FIELDS, st.lists(st.builds(Said, WORDS, WORDS, WORDS, FIELDS), max_size=3), st.integers(1, 50))
def test_an_excerpt_is_the_same_whether_moves_are_measured_together_or_singly(params, moves, times):
    history = moves * times
    whole = _excerpt.excerpt(params, history, 10**6).size
    rooms = [max(whole + spare, 2 * _excerpt.LEAST) for spare in (-1, 0, 39, 40, 41)]
    together = [_excerpt.excerpt(params, history, room) for room in rooms]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_excerpt, "_whole_size", lambda params, history, room: room)
        assert [_excerpt.excerpt(params, history, room) for room in rooms] == together
