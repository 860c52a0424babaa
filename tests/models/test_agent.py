import pytest

from social_harness import Policy
from social_harness.models import Model, ModelAgent
from tests.models.endpoint import endpoint, fails, says
from tests.runtime.society import SLOTS, meet, society, willing

EVERY_SLOT = says({"move": {"act": "available", "free": "all", "note": None}})


async def invite(*script, witnessed=(), **settings):
    with endpoint(*script) as server:
        async with society(willing, ModelAgent(Model("tiny", server.url), **settings)) as (ada, bo):
            for subject, value in witnessed:
                bo.memory.witness(subject, value)
            outcome = await meet(ada, bo)
            prompts = [request["messages"][-1]["content"] for request in server.requests]
            return outcome, prompts, bo.firewall.spent()


async def test_one_word_offers_every_option_and_the_call_is_charged():
    outcome, [prompt], spent = await invite(EVERY_SLOT)
    assert outcome.end == "booked" and list(outcome.history[0].fields["free"]) == SLOTS
    assert "\nslots: 2030-03-04T09:00Z " in prompt and prompt.endswith('free: "all" or some of the slots')
    assert (spent.calls, spent.tokens) == (1, 35)


@pytest.mark.parametrize(
    "reply",
    [
        says({"move": {"act": "available", "free": ["2031-01-01T09:00:00Z"]}}),
        says({"move": {"act": ["available"], "free": "all"}}),
        says({"move": {"act": "book", "slot": "all"}}),
        says({"move": "all"}),
        says('{"move": {"act": "av', finish="length"),
        fails(404),
    ],
)
async def test_a_bad_reply_is_explained_and_tried_again(reply):
    outcome, (first, second), _ = await invite(reply, EVERY_SLOT)
    assert outcome.end == "booked"
    assert "refused" not in first and "refused" in second


async def test_it_is_shown_only_the_memories_that_it_was_given():
    witnessed = [("lift", "broken"), ("salary", "meagre")]
    _, [prompt], _ = await invite(EVERY_SLOT, witnessed=witnessed, recall=["lift"])
    assert '"broken" according to Bo' in prompt and "meagre" not in prompt


async def test_a_thinking_model_answers_within_the_default_allowance_and_pays_for_its_thoughts():
    def thinks_up_to_the_cap(request):
        status, body, headers = EVERY_SLOT
        read = len(str(request["messages"])) // 3
        usage = {"prompt_tokens": read, "completion_tokens": 20, "total_tokens": read + request["max_tokens"]}
        return status, body | {"usage": usage}, headers

    outcome, [_], spent = await invite(thinks_up_to_the_cap)
    assert outcome.end == "booked"
    assert 6000 < spent.tokens <= Policy().budgets.call.tokens


async def test_a_wait_that_outlasts_the_turn_is_not_begun_and_costs_nothing():
    with endpoint(fails(429, Retry_After="120")) as server:
        async with society(willing, ModelAgent(Model("tiny", server.url))) as (ada, bo):
            params = {"title": "Review", "slots": SLOTS, "within": "1m"}
            outcome = await ada.run("group-meeting", roles={"invitees": ["Bo"]}, params=params)
            assert bo.firewall.spent()[:2] == (3, 0)
    assert outcome.end != "booked"
