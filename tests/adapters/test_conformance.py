"""What every adapter must do, checked against the real package and a scripted model on loopback."""

import json
from contextlib import asynccontextmanager
from dataclasses import replace
from decimal import Decimal

import msgspec
import pytest

from social_harness import Harness, Identity, Norm, Policy
from social_harness.messaging import Relay
from tests.adapters.meetings import SLOTS, booked, busy_at, group, only, sensible
from tests.adapters.model_server import READ, WRITTEN, model_server, moving, offered, prompt
from tests.adapters.runtimes import RUNTIMES

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("runtime", RUNTIMES)]

DIGIT = {"type": "integer", "minimum": 0, "maximum": 9}
QUOTE = Norm.parse("""
version = 2
norm = "quote"
start = "quote"
opener = "buyer"
roles = { buyer = "one", seller = "one" }
types.Line = { what = "text(20)", count = "int(1, 9)", price = "decimal(0.01, 99.99)" }
ends.done = []

[steps.quote]
by = "seller"
within = "10m"
acts.offer.fields.lines = "list_of(Line, 2)"
next = [{ go = "answer" }]

[steps.answer]
by = "buyer"
within = "10m"
acts.accept.fields.total = "exactly(sum(line.count * line.price for line in quote.lines))"
acts.refuse = {}
next = [{ go = "done" }]
""")


def replying(*values):
    """A model that gives these values in order, and the last from then on."""
    left = list(values)
    return moving(lambda _: {"act": "reply", "value": left.pop(0) if len(left) > 1 else left[0]})


@asynccontextmanager
async def asking(runtime, script):
    """`ask(question)` gives the runtime's answer as a peer receives it, or None if it was silent."""
    ada, bo, relay = Identity.generate("Ada"), Identity.generate("Bo"), Relay()
    with model_server(script) as model, runtime(model.url) as agent:
        model.spent = []

        def metered(turn):
            return agent(replace(turn, spend=lambda **cost: model.spent.append(cost["tokens"])))

        async with (
            Harness(ada, relay=relay, contacts=[bo]) as asker,
            Harness(bo, metered, relay=relay, contacts=[ada]),
        ):

            async def ask(question, within="10m", reply=DIGIT):
                params = {"question": question, "reply": reply, "within": within}
                outcome = await asker.run("gather", roles={"members": ["Bo"]}, params=params)
                assert outcome.end == "done"
                return outcome.history[0].fields.get("value")

            yield ask, model


async def test_a_legal_move_is_played_and_paid_for(runtime):
    async with asking(runtime, replying(3)) as (ask, model):
        assert await ask("Which room?") == 3
    assert "Which room?" in prompt(model.requests[0])
    unmetered = runtime.__name__ in ("function", "a2a")
    assert model.spent == ([] if unmetered else [READ + WRITTEN])


async def test_an_open_schema_goes_in_the_prompt_where_no_provider_can_close_it(runtime):
    counts = {"type": "object", "additionalProperties": {"type": "integer"}}
    async with asking(runtime, replying({"tea": 2})) as (ask, model):
        assert await ask("What shall I order?", reply=counts) == {"tea": 2}
    [request] = model.requests
    assert "additionalProperties" in prompt(request)
    assert "additionalProperties" not in json.dumps(
        [request.get("response_format"), request.get("output_config")]
    )


async def test_an_illegal_move_is_refused_with_a_reason(runtime):
    corrected = moving(lambda request: {"act": "reply", "value": 4 if told(request) else 44})

    def told(request):  # by the harness, or first by the runtime's own check of the schema
        return "was refused" in prompt(request) or "tool_use_id" in json.dumps(request["messages"])

    async with asking(runtime, corrected) as (ask, model):
        assert await ask("Which room?") == 4
    assert len(model.requests) == 2


async def test_a_model_that_stays_illegal_is_silent(runtime):
    async with asking(runtime, moving(lambda _: {"act": "book"})) as (ask, _):
        assert await ask("Which room?") is None


async def test_a_hang_ends_at_the_deadline(runtime):
    async with asking(runtime, replying(3)) as (ask, model):
        answer = model.script
        model.script = lambda request: model.closing.wait(60) and answer(request)
        assert await ask("Which room?", within="2s") is None
        model.script = replying(5)
        assert await ask("Which floor?") == 5


async def test_an_exception_costs_only_that_turn(runtime):
    async with asking(runtime, lambda _: 1 / 0) as (ask, model):
        assert await ask("Which room?") is None
        assert model.requests
        model.script = replying(5)
        assert await ask("Which floor?") == 5


async def test_conversations_share_no_context(runtime):
    async with asking(runtime, replying(3)) as (ask, model):
        assert await ask("Where is the aardvark?") == 3
        first = len(model.requests)
        assert await ask("Where is the zebra?") == 3
    later = json.dumps(model.requests[first:])
    assert "zebra" in later
    assert "aardvark" not in later


async def test_it_organises_a_meeting(runtime):
    calendars = {"Ada": busy_at(SLOTS[0])}
    with (
        model_server(moving(lambda request: sensible(offered(request)))) as model,
        runtime(model.url) as agent,
    ):
        async with group({"Ada": agent, "Bo": None}, calendars) as harnesses:
            outcome = await harnesses["Ada"].run(
                "group-meeting", roles={"invitees": ["Bo"]}, params={"slots": SLOTS}
            )
    assert (outcome.end, outcome.moves["own"]) == ("booked", 1)
    assert booked(calendars["Ada"]) == booked(calendars["Bo"]) == [SLOTS[1]]


async def test_a_nested_reply_type_survives_the_runtime(runtime):
    class Room(msgspec.Struct):
        floor: int

    class Venue(msgspec.Struct):
        rooms: list[Room]
        note: str | None = None

    with model_server(replying({"rooms": [{"floor": 2}]})) as model, runtime(model.url) as agent:
        async with group({"Ada": None, "Bo": agent}, {}) as harnesses:
            replies = await harnesses["Ada"].gather(["Bo"], "Which venue?", reply=Venue)
    assert replies.values == {"Bo": Venue([Room(2)])}
    assert "floor" in json.dumps(model.requests[0])


async def test_decimals_and_records_survive_the_runtime(runtime):
    lines = [{"what": "Ink", "count": 3, "price": 19.99}, {"what": "Paper", "count": 1, "price": 5}]

    def choose(request):
        shapes = offered(request)[0]["properties"]
        if "total" in shapes:
            return {"act": "accept", "total": only(shapes["total"])}
        return {"act": "offer", "lines": lines}

    options = {"policy": Policy.of(version=2, admission={"norms": [QUOTE.hash]})}
    with model_server(moving(choose)) as model, runtime(model.url) as agent:
        async with group({"Ada": agent, "Bo": agent}, {}, Ada=options, Bo=options) as harnesses:
            outcome = await harnesses["Ada"].run(QUOTE, roles={"seller": "Bo"})
    offer, answer = (said.fields for said in outcome.history)
    assert [repr(line["price"]) for line in offer["lines"]] == ["Decimal('19.99')", "Decimal('5.00')"]
    assert (answer, outcome.calls) == ({"total": Decimal("64.97")}, 1)
    assert "19.99" in prompt(model.requests[-1])
