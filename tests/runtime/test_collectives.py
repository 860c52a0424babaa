from dataclasses import dataclass

import anyio
import pytest

from social_harness import InputError, Move, Policy, Refused, Relay, audit
from tests.runtime.society import society


@dataclass
class Venue:
    name: str
    seats: int


def says(value):
    async def agent(turn):
        return Move("reply", value=value)

    return agent


def heard(outcome):
    return {said.member: said.fields for said in outcome.history if said.fields}


async def test_gather_gives_typed_replies_and_names_the_silent():
    async with society(None, says(Venue("Hall", 80)), says({"name": "Loft"}), ...) as (ada, *_):
        began = anyio.current_time()
        replies = await ada.gather(["Bo", "Cy", "Di"], "Which venue?", reply=Venue, within="2m")
        assert anyio.current_time() - began == pytest.approx(120, abs=2)
    assert replies.values == {"Bo": Venue("Hall", 80)}
    assert sorted(replies.silent) == ["Cy", "Di"]


@pytest.mark.parametrize(("method", "visible"), [("gather", {"Bo"}), ("multicast", {"Bo", "Cy"})])
async def test_who_sees_the_answers(method, visible):
    async with society(None, says("tea"), says("coffee")) as (ada, bo, _):
        replies = await getattr(ada, method)(["Bo", "Cy"], "Drink?")
        assert heard(await anext(bo.outcomes())).keys() == visible
    assert replies.values == {"Bo": "tea", "Cy": "coffee"}


async def test_scatter_gives_each_its_own_part():
    async def double(turn):
        (part,) = turn.history[0].fields["parts"].values()
        return Move("reply", value=2 * part)

    async with society(None, double, double) as (ada, *_):
        replies = await ada.scatter({"Bo": 1, "Cy": 20}, "Double it", reply=int)
        with pytest.raises(InputError, match="parts"):
            await ada.scatter({"Bo": object()}, "Double it")
    assert replies.values == {"Bo": 2, "Cy": 40}


async def test_all_gather_includes_the_opener():
    async with society(says("a"), says("b")) as (ada, _):
        assert (await ada.all_gather(["Bo"], "Letter?")).values == {"Ada": "a", "Bo": "b"}


async def test_all_to_all_delivers_each_value_to_its_reader_alone():
    async def greets(turn):
        others = [name for name in turn.roles["members"] if name != turn.me]
        return Move("reply", values={name: f"{turn.me} to {name}" for name in others})

    async with society(greets, greets, greets) as (ada, *_):
        replies = await ada.all_to_all(["Bo", "Cy"], "Greet everyone")
    assert (replies.values, replies.silent) == ({"Bo": "Bo to Ada", "Cy": "Cy to Ada"}, [])
    assert "Bo to Cy" not in str(replies.outcome.history)


async def test_all_reduce_opens_no_answer_before_all_are_committed():
    async def last(turn):
        await anyio.sleep(30)
        return Move("reply", value=100 + len(turn.history))

    async with society(says(1), says(2), last, ...) as (ada, *_):
        total, replies = await ada.all_reduce(["Bo", "Cy", "Di"], "Estimate?", sum, reply=int)
    assert (total, replies.silent) == (103, ["Di"])
    assert audit(replies.outcome.transcript).findings == []


async def answered(reply, value):
    async with society(None, says(value)) as (ada, _):
        return (await ada.gather(["Bo"], "Well?", reply=reply)).values


async def test_pydantic_models_arrive_as_they_were_sent():
    pydantic = pytest.importorskip("pydantic")

    class Aliased(pydantic.BaseModel):
        full_name: str = pydantic.Field("nobody", alias="fullName")

    class Renamed(pydantic.BaseModel):
        full_name: str = pydantic.Field("nobody", serialization_alias="fullName")

    class Strict(pydantic.BaseModel, strict=True):
        pair: tuple[int, int]

    for value in Aliased(fullName="Bo"), Renamed(full_name="Bo"), Strict(pair=(1, 2)):
        assert await answered(type(value), value) == {"Bo": value}
        assert await answered(list[type(value)], [value]) == {"Bo": [value]}


async def test_keys_need_not_be_text():
    assert await answered(dict[int, str], {1: "one"}) == {"Bo": {1: "one"}}


async def test_a_reply_that_trips_its_types_own_check_is_silence(caplog):
    @dataclass
    class Positive:
        number: int

        def __post_init__(self):
            assert self.number > 0

    assert await answered(Positive, {"number": 0}) == {}
    assert "the reply of Bo does not fit its type" in caplog.text


@pytest.mark.parametrize("method", ["gather", "multicast"])
async def test_a_team_may_include_the_asker(method):
    async with society(None, says("tea")) as (ada, bo):
        for us in "Ada", ada.identity, ada.identity.card:
            replies = await getattr(ada, method)([us, bo.identity], "Drink?")
            assert (replies.values, replies.silent) == ({"Bo": "tea"}, [])


@pytest.mark.parametrize("schema", [{"type": "array", "items": True}, {}])
async def test_a_schema_that_allows_any_item_lists_no_options(schema):
    async def agent(turn):
        return Move("reply", value=[turn.options("reply", "value")])

    async with society(agent, agent) as (ada, _):
        replies = await ada.gather(["Bo"], "Anything?", reply=schema)
    assert replies.values == {"Bo": [[]]}


async def test_a_json_schema_will_do_for_a_type():
    schema = {"type": "integer", "maximum": 9}
    assert [await answered(schema, value) for value in (7, 10)] == [{"Bo": 7}, {}]


async def test_parts_can_be_addressed_by_identity_or_card():
    async def echo(turn):
        return Move("reply", value=turn.history[0].fields["parts"][turn.me])

    async with society(None, echo, echo) as (ada, bo, cy):
        replies = await ada.scatter({bo.identity: "b", cy.identity.card: "c"}, "Say it back")
    assert replies.values == {"Bo": "b", "Cy": "c"}


async def test_parts_that_the_principal_does_not_approve_are_not_sent():
    async with society(None, says("?"), policy=Policy.of(approvals={"acts": ["send"]})) as (ada, bo):
        replies = await ada.scatter({"Bo": "the secret"}, "Look at this")
        assert "the secret" not in str((await anext(bo.outcomes())).history)
    assert replies.outcome.history[0].act == "silent"


async def test_a_collective_that_was_abandoned_does_not_pass_for_silence():
    async def unplugs(turn):
        await anyio.sleep(1)
        relay.close()

    async with society(None, unplugs, relay=(relay := Relay())) as (ada, _):
        with pytest.raises(Refused, match="the gather was abandoned"):
            await ada.gather(["Bo"], "Well?")
