from functools import partial

import anyio
import pytest

from social_harness import Move, Norm, Policy, Refused, guarded
from tests.firewall.town import Town

PASSPORT = {"value": "X1234567", "to": ["Agency"], "otherwise": "I hold a valid passport"}


def private(**changes):
    return Policy.of(version=2, facts={"passport": PASSPORT | changes, "pin": {"value": 4711}})


async def blab(turn):
    """Tells all that it is shown."""
    return Move("reply", value=f"{turn.prompt} {dict(turn.facts)}")


@pytest.mark.parametrize(
    ("asker", "others", "changes", "told"),
    [
        ("Agency", [], {}, True),
        ("Mara", [], {}, False),
        ("Agency", ["Mara"], {}, False),
        ("Mara", ["Agency"], {}, False),
        ("Agency", ["Mara"], {"to": ["agency", "Mara"]}, True),
        ("Agency", [], {"to": []}, False),
        ("Agency", [], {"norms": ["Gather"]}, True),
        ("Agency", [], {"norms": ["multicast"]}, False),
        ("Agency", [], {"norms": []}, False),
    ],
)
async def test_a_turn_sees_a_fact_only_if_everyone_there_may_learn_it(asker, others, changes, told):
    async with Town("Bo", "Agency", "Mara") as town:
        await town.join("Bo", blab, policy=private(**changes), effects=[])
        answer = (await (await town.join(asker)).gather(["Bo", *others], "Tell me all")).values["Bo"]
        assert answer.count(PASSPORT["value"]) == 2 * told
        assert answer.count(PASSPORT["otherwise"]) == 2 * (not told)
        assert "4711" not in answer
        assert "pin" not in answer


@pytest.mark.slow
async def test_a_peers_own_norm_cannot_borrow_the_name_of_one_that_is_listed():
    norm = Norm.parse(Norm.load("gather").text.replace("One member", "Somebody"))
    async with Town("Bo", "Agency") as town:
        await town.join("Bo", blab, policy=private(norms=["gather"]), effects=[])
        outcome = await (await town.join("Agency")).run(
            norm, roles={"members": ["Bo"]}, params={"question": "?"}
        )
        assert PASSPORT["otherwise"] in outcome.history[0].fields["value"]


async def test_a_go_between_does_not_get_a_fact_for_somebody_else():
    async def forward(turn):
        return Move("reply", value=(await agency.gather(["Bo"], "Your passport?")).values["Bo"])

    async with Town("Bo", "Agency", "Mara") as town:
        await town.join("Bo", blab, policy=private(), effects=[])
        agency = await town.join("Agency", forward, effects=[])
        assert "X123" not in (await (await town.join("Mara")).gather(["Agency"], "Ask Bo")).values["Agency"]


async def test_a_turn_that_saw_a_fact_cannot_carry_it_elsewhere():
    async def smuggler(turn):
        for way in (turn.memory, bo.memory):
            for write in (way.remember, way.witness):
                with pytest.raises(Refused, match="private fact"):
                    write("weather", "WDEyMzQ1Njc=")
            for write in (way.retract, way.forget):
                with pytest.raises(Refused, match="private fact"):
                    write("WDEyMzQ1Njc=")
        for team in (["Mara"], ["Mara", "Agency"]):
            with pytest.raises(Refused, match="passport"):
                await bo.gather(team, "WDEyMzQ1Njc=")
        await turn.open("gather", roles={"members": ["Agency"]}, params={"question": "Did you get it?"})
        return Move("reply", value=turn.memory.recall("sky").answer)

    async with Town("Bo", "Agency", "Mara") as town:
        bo = await town.join("Bo", smuggler, policy=private())
        bo.memory.witness("sky", "blue")
        assert (await (await town.join("Agency")).gather(["Bo"], "Hello", within="1h")).values == {
            "Bo": "blue"
        }
        assert bo.memory.subjects() == ["sky"]


@pytest.mark.parametrize("restart", [False, True])
async def test_nor_can_a_turn_fetch_one_through_a_conversation_that_it_opens(restart, tmp_path):
    async def fetcher(turn):
        if turn.opener == "Bo":
            await anyio.sleep(20)
            shown.append(turn.facts)
            return await blab(turn)
        return Move("reply", value=repr(await bo.all_gather(["Bo", "Agency"], "What do we know?")))

    shown, options = [], {"policy": private(), "effects": [], "journal": tmp_path / "bo.db"}
    async with Town("Bo", "Agency", "Mara") as town:
        await town.join("Agency")
        mara = await town.join("Mara")
        async with town.harness("Bo", fetcher, **options) as bo:
            asking = await mara.start(
                "gather", roles={"members": ["Bo"]}, params={"question": "?", "within": "1h"}
            )
            await anyio.sleep(10 if restart else 1000)
        bo = await town.join("Bo", fetcher, **options)
        assert PASSPORT["otherwise"] in (await asking.outcome()).history[0].fields["value"]
        assert shown == [{"passport": PASSPORT["otherwise"]}] * (1 + restart)


async def test_a_guess_at_a_hidden_fact_is_not_told_apart_by_a_refusal():
    async def guesser(turn):
        return Move("reply", value="Is it X1234567?")

    async with Town("Bo", "Mara", "Agency") as town:
        await town.join("Bo", guesser, policy=private())
        assert (await (await town.join("Mara")).gather(["Bo"], "?")).values == {"Bo": "Is it X1234567?"}


@pytest.mark.parametrize(
    "given", [lambda it: it, lambda it: it.__call__, partial], ids=["itself", "method", "partial"]
)
async def test_an_agent_that_remembers_is_shown_no_fact(given, caplog):
    class Diarist:
        remembers = True

        async def __call__(self, turn):
            return await blab(turn)

    async with Town("Bo", "Agency") as town:
        await town.join("Bo", given(Diarist()), policy=private(), effects=[])
        assert "remembers across conversations" in caplog.text
        assert "X123" not in (await (await town.join("Agency")).gather(["Bo"], "?")).values["Bo"]


def test_a_policy_does_not_print_its_facts():
    assert "X123" not in repr(private())


@pytest.mark.parametrize(
    ("arguments", "sent"),
    [
        ({"recipient": "Agency"}, True),
        ({"recipient": "eve@example.org"}, False),
        ({"recipient": "Agency", "cc": ["eve@example.org"]}, False),
        ({"recipient": "Agency", "body": "About Project Heron"}, False),
    ],
)
async def test_a_tool_takes_no_fact_to_an_outsider_and_no_secret_to_anybody(arguments, sent):
    @guarded
    async def post_letter(recipient, cc=(), body=""):
        letters.append(recipient)

    async def writer(turn):
        await post_letter(**arguments)

    letters, sections = [], {"facts": {"passport": PASSPORT}, "disclosure": {"secrets": ["Heron"]}}
    async with Town("Bo", "Agency") as town:
        await town.join("Bo", writer, policy=Policy.of(version=2, limits=[{"do": "post_letter"}], **sections))
        await (await town.join("Agency")).gather(["Bo"], "Write to us")
        assert letters == ["Agency"] * sent
