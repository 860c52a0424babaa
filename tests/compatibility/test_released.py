"""Today's library beside the released one. Ola and Oz run the release, and Nan and Ned run today's."""

import anyio
import pytest

from social_harness import Move, Norm
from tests.compatibility import parts
from tests.compatibility.parts import Member
from tests.public_api import listing
from tests.threads.circle import multicast_of_version

pytestmark = pytest.mark.realtime

EVERYONE = ["Nan", "Ned", "Ola", "Oz"]
POLL = {"slots": ["2030-03-05 15:00", "2030-03-05 16:00"]}
EVERY_MIX = [
    pytest.param(relay, opener, marks=pytest.mark.slow, id=f"{relay}-relay-{version}-opener")
    for relay in ("today", "released")
    for version, opener in (("released", "Ola"), ("today", "Nan"))
]
ONE_MIX_QUICK = [pytest.param(*EVERY_MIX[0].values, id=EVERY_MIX[0].id), *EVERY_MIX[1:]]


def others(opener):
    return [name for name in EVERYONE if name != opener]


def clean(end):
    return {"sound": True, "complete": True, "end": end, "findings": []}


@pytest.fixture
def converse(released, today, folder):
    """Holds one conversation among all four. Each version then audits the other's transcripts."""

    async def run(relay, opener, opening, bids=None):
        results = {}

        async def take_part(version, url):
            arguments = {"names": version.names, "bids": bids or {}, "opener": opener, "opening": opening}
            results.update(await version.run(parts.take_part, folder=folder, url=url, **arguments))

        host = {"released": released, "today": today}[relay]
        async with host.relay() as url, anyio.create_task_group() as tasks:
            tasks.start_soon(take_part, released, url)
            tasks.start_soon(take_part, today, url)
        audits = await released.run(parts.audits, folder=folder, names=today.names)
        audits |= await today.run(parts.audits, folder=folder, names=released.names)
        return results, audits

    return run


def assert_all_booked(results, audits):
    booked = {
        "end": "booked",
        "effects": ["applied"],
        "reports": {name: ["applied"] for name in EVERYONE},
        "booked": ["15:00"],
        "wallet": [],
    }
    assert results == dict.fromkeys(EVERYONE, booked)
    assert audits == dict.fromkeys(EVERYONE, clean("booked"))


@pytest.mark.parametrize(("relay", "opener"), ONE_MIX_QUICK)
async def test_members_of_both_versions_book_one_meeting(converse, relay, opener):
    opening = {"norm": "group-meeting", "roles": {"invitees": others(opener)}, "params": POLL}
    assert_all_booked(*await converse(relay, opener, opening))


@pytest.mark.parametrize(("relay", "opener"), EVERY_MIX)
async def test_they_read_each_others_private_answers(converse, relay, opener):
    opening = {"norm": "group-meeting-private", "roles": {"invitees": others(opener)}, "params": POLL}
    assert_all_booked(*await converse(relay, opener, opening))


@pytest.mark.parametrize(("relay", "seller"), EVERY_MIX)
async def test_they_open_each_others_sealed_bids_and_endorse_an_irreversible_sale(converse, relay, seller):
    winner = {"Ola": "Ned", "Nan": "Oz"}[seller]  # of the other version
    bids = dict.fromkeys(others(seller), 10) | {winner: 70}
    opening = {"norm": "sealed-bid-auction", "roles": {"bidders": others(seller)}, "params": {"item": "Desk"}}
    results, audits = await converse(relay, seller, opening, bids)
    assert {name: result["wallet"] for name, result in results.items() if result["wallet"]} == {
        seller: [["deliver", winner, None]],
        winner: [["pay", seller, 70]],
    }
    assert (
        results[seller]["reports"] == results[winner]["reports"] == {seller: ["applied"], winner: ["applied"]}
    )
    assert audits == dict.fromkeys(EVERYONE, clean("sold"))


@pytest.mark.slow
@pytest.mark.parametrize(("moment", "calls"), [("admitting", 1), ("thinking", 1), ("offered", 0)])
async def test_a_meeting_in_a_released_journal_is_finished_after_an_upgrade(
    released, today, folder, moment, calls
):
    nan = Member(folder, "Nan")
    ned = Member(folder, "Ned")
    ola = Member(folder, "Ola")
    may_book = anyio.Event()

    async def organiser(turn):
        await may_book.wait()
        return await nan.agent(turn)

    async with today.relay() as url, nan.harness(url, agent=organiser) as hers, ned.harness(url) as rival:
        meeting = await hers.start("group-meeting", roles={"invitees": ["Ola"]}, params=POLL)
        assert await released.run(parts.crash, folder=folder, url=url, name="Ola", moment=moment) == moment
        async with ola.harness(url) as upgraded:
            with anyio.fail_after(120):
                second = await rival.run(
                    "group-meeting", roles={"invitees": ["Ola"]}, params=POLL | {"within": 3}
                )
                may_book.set()
                outcome = await anext(each async for each in upgraded.outcomes() if each.id == meeting.id)
                reports = (await meeting.outcome()).reports
    assert second.end == "unbooked"  # both slots were held for Nan
    assert (outcome.end, outcome.calls, ola.result(outcome)["booked"]) == ("booked", calls, ["15:00"])
    assert reports["Ola"] == [("book", "applied")]
    assert await released.run(parts.audits, folder=folder, names=["Ola"]) == {"Ola": clean("booked")}


@pytest.fixture
def with_ola(released, folder):
    """Runs `script` with Nan's harness, while Ola runs the release and answers `count` conversations."""

    async def run(host, count, script):
        result = {}

        async def ola(url):
            result.update(await released.run(parts.answer, folder=folder, url=url, name="Ola", count=count))

        async with (
            host.relay() as url,
            Member(folder, "Nan").harness(url) as nan,
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(ola, url)
            with anyio.fail_after(120):
                await script(nan, url)
        return result

    return run


@pytest.mark.slow
@pytest.mark.parametrize("relay", ["today", "released"])
async def test_a_released_member_declines_a_norm_of_version_2_and_the_opener_is_told_why(
    request, with_ola, relay
):
    async def script(nan, url):
        params = {"question": "New?", "within": "1h"}
        outcome = await nan.run(Norm.parse(multicast_of_version(2)), roles={"members": "Ola"}, params=params)
        assert outcome.status == "ended"
        assert outcome.why.endswith(
            "Declined to take part: Ola. Could not read the opening, most likely because "
            "their release does not know version 2 of the norm language: Ola."
        )
        assert (await nan.gather(["Ola"], "Still there?")).values == {"Ola": "from Ola"}

    result = await with_ola(request.getfixturevalue(relay), 1, script)
    assert (result["statuses"], len(result["prompts"])) == (["ended"], 1)


@pytest.mark.slow
@pytest.mark.parametrize("relay", ["today", "released"])
async def test_a_released_member_takes_part_in_a_thread_without_its_history(
    request, with_ola, released, folder, relay
):
    async def agent(turn):
        turns.append(turn)
        return Move("reply", value="from Ned")

    async def script(nan, url):
        async with Member(folder, "Ned").harness(url, agent=agent) as ned:
            first = await nan.multicast(["Ned", "Ola"], "First")
            second = await nan.multicast(["Ned", "Ola"], "Second", continues=first.outcome.id)
            assert second.values == {"Ned": "from Ned", "Ola": "from Ola"}
            await ned.leave(first.outcome.id)
            third = await nan.multicast(["Ned", "Ola"], "Third", within="1h", continues=second.outcome.id)
        assert (third.values, third.outcome.left) == ({"Ola": "from Ola"}, ["Ned"])
        third.outcome.transcript.save(folder / "Nan.jsonl")

    turns = []
    result = await with_ola(request.getfixturevalue(relay), 3, script)
    assert result["statuses"] == ["ended"] * 3  # so a decline that gives a reason counts for it too
    assert "First" not in result["prompts"][1]
    assert "from Ola" in turns[1].prompt
    assert await released.run(parts.audits, folder=folder, names=["Nan"]) == {"Nan": clean("done")}


def extends(line, old):
    """Whether `line` is the released line `old`, perhaps with more flags, or more arguments with defaults."""
    if old.startswith("social-harness"):
        return set(old.split()) <= set(line.split()) and f"{line} ".startswith(old.partition(" --")[0] + " ")
    name, _, arguments = line.removesuffix(")").partition("(")
    old_name, _, old_arguments = old.removesuffix(")").partition("(")
    now = arguments.split(", ") if arguments else []
    then = old_arguments.split(", ") if old_arguments else []
    added = [each for each in now if each not in then]
    positional = then[: then.index("*")] if "*" in then else then
    return (
        name == old_name
        and set(then) <= set(now)
        and now[: len(positional)] == positional
        and all(each == "*" or each.endswith("=") for each in added)
    )


@pytest.mark.parametrize(
    ("line", "old", "kept"),
    [
        ("f(a, b=, *, c=)", "f(a)", True),
        ("f(a, b)", "f(a)", False),
        ("f(b=, a=)", "f(a=)", False),
        ("f(a)", "f(a, *, b=)", False),
        ("g(a)", "f(a)", False),
        ("social-harness id show --all --json", "social-harness id show --json", True),
        ("social-harness id show --all", "social-harness id show --json", False),
    ],
)
def test_a_line_of_the_api_may_only_gain_what_is_optional(line, old, kept):
    assert extends(line, old) == kept


def test_every_released_name_argument_and_flag_is_still_there(released):
    lines = listing()
    promised = (released.root / "tests/public_api.txt").read_text().splitlines()
    assert "social_harness.Harness" in promised
    assert [
        old for old in promised if old not in lines and not any(extends(line, old) for line in lines)
    ] == []
