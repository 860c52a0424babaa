"""Turns that an agent leaves pending, to be listed and answered by another task or after a restart."""

import asyncio
import copy
from contextlib import asynccontextmanager
from functools import partial, reduce

import anyio
import pytest

from social_harness import LATER, Error, Harness, InputError, Move, Policy, Principal, Refused, Relay, audit
from social_harness._clock import in_thread
from social_harness.firewall import WITHHELD, Screening
from social_harness.messaging import Disconnected
from social_harness.scheduling import Calendar, CalendarAgent, CalendarFile
from tests.calendars.ics import save, vevent
from tests.runtime.society import MEETING, SLOTS, people

NESTED = reduce(lambda inner, _: [inner], range(5000), [])
YES = Move("reply", value="yes")


async def later(turn):
    return LATER


class Cable:
    """A way to the relay that can be unplugged, so that nothing gets through in either direction."""

    def __init__(self, relay):
        self.relay, self.plugged = relay, True

    @asynccontextmanager
    async def connect(self, *args):
        if not self.plugged:
            raise Disconnected("it is unplugged")
        async with self.relay.connect(*args) as connection:
            append = connection.append

            async def append_if_plugged(entry):
                if not self.plugged:
                    raise Disconnected("it is unplugged")
                return await append(entry)

            connection.append = append_if_plugged
            yield connection


class Office:
    """Ada asks, and Bo is a worker that keeps nothing but its journal."""

    def __init__(self, folder):
        self.relay, self.folder, self.owner = Relay(), folder, Principal.generate("Bo")
        self.cable = Cable(self.relay)
        ada, _, cy = people(3)
        self.team = [ada, self.owner.agent(), cy]
        self.calendar = Calendar()
        self.ada = self.harness(0, CalendarAgent(self.calendar), effects=[self.calendar])

    def harness(self, seat, agent, rules=None, **options):
        policy = Policy.of(version=2, admission={"relays": [self.relay.key]}, **rules or {})
        options = {"relay": self.relay, "contacts": self.team, "policy": policy} | options
        return Harness(self.team[seat], agent, **options)

    def bo(self, agent=later, **options):
        return self.harness(1, agent, **{"journal": self.folder / "bo", "relay": self.cable} | options)

    async def ask(self, team=("Bo",), question="Lunch?", method="gather", **options):
        asking = asyncio.create_task(getattr(self.ada, method)(team, question, **{"within": "1h"} | options))
        await anyio.sleep(1)
        return asking

    async def meet(self):
        return await self.ada.start(
            "group-meeting", roles={"invitees": ["Bo"]}, params=MEETING | {"within": "1h"}
        )


@pytest.fixture
async def office(tmp_path):
    office = Office(tmp_path)
    async with office.ada:
        yield office


async def test_a_pending_turn_is_listed_and_answered(office):
    async with office.bo() as bo:
        assert await bo.pending() == []
        asking = await office.ask()
        [turn] = await bo.pending()
        assert (turn.opener, turn.params["question"], list(turn.acts)) == ("Ada", "Lunch?", ["reply"])
        await bo.submit(turn.id, {"act": "reply", "value": "yes"})
        assert await bo.pending() == []
        with pytest.raises(Refused, match="not pending"):
            await bo.submit(turn.id, YES)
        replies = await asking
        assert replies.values == {"Bo": "yes"}
        assert (await anext(bo.outcomes())).moves == {"own": 1}
    assert audit(replies.outcome.transcript).sound


@pytest.mark.parametrize("journal", [True, False])
async def test_a_stateless_worker_looks_for_free_and_the_id_stays(office, journal):
    options = {"rules": {"budgets": {"peer": {"calls": 1}}}} | ({} if journal else {"journal": None})
    asking, ids, calls = await office.ask(), set(), []
    for _ in range(5):
        async with office.bo(lambda turn: calls.append(turn.id) or copy.deepcopy(LATER), **options) as bo:
            [turn] = await bo.pending()
            ids.add(turn.id)
            assert bo.firewall.spent() == (0, 0, 0)
    assert [*ids] * (1 if journal else 5) == calls
    async with office.bo(**options) as bo:
        await bo.submit(turn.id, YES)  # with no look first, and no wait afterwards
        assert bo.firewall.spent() == (1, 0, 0)
    assert (await asking).values == {"Bo": "yes"}


async def test_it_stays_pending_whatever_agent_comes_after_the_restart(office):
    await office.ask()
    async with office.bo() as bo:
        [turn] = await bo.pending()
    for agent in (None, lambda turn: YES):
        async with office.bo(agent) as bo:
            assert [each.id for each in await bo.pending()] == [turn.id]


async def test_answers_and_reported_costs_are_charged(office):
    async def thinks_first(turn):
        turn.spend(tokens=100)
        return LATER

    async with office.bo(thinks_first, rules={"budgets": {"peer": {"calls": 2, "tokens": 9000}}}) as bo:
        await office.ask()
        [turn] = await bo.pending()
        turn.spend(tokens=50)
        assert bo.firewall.spent() == (1, 150, 0)
        with pytest.raises(Refused, match=r"budgets\.peer\.tokens"):
            turn.spend(tokens=9000)
        await bo.submit(turn.id, YES)
        assert bo.firewall.spent() == (2, 9150, 0)
        assert (await (await office.ask())).declined == ["Bo"]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Move("reply", value=3), "value"),
        (Move("pay"), "pay"),
        (Move("reply", value="The code is hunter2"), "secret"),
        (Move("reply", value="x" * 2_000_000), "characters|bytes"),
        (Move("reply", value=object()), "value"),
        ("yes", "an answer is a Move"),
        ({"value": "yes"}, "an answer is a Move"),
        (LATER, "act"),
        ({"act": 10**5000}, "an answer is a Move"),
        ({"act": NESTED}, "an answer is a Move"),
        (Move("reply", value=10**5000), "value"),
        (Move("reply", value=NESTED), "value"),
    ],
    ids=range(12),
)
@pytest.mark.slow
async def test_a_refused_answer_leaves_the_turn_pending(office, answer, reason):
    async with office.bo(rules={"disclosure": {"secrets": ["hunter2"]}}) as bo:
        asking = await office.ask()
        [turn] = await bo.pending()
        for _ in range(5):  # more often than an agent could try
            with pytest.raises(Refused, match=reason) as refusal:
                await bo.submit(turn.id, answer)
        [again] = await bo.pending()
        assert (again.id, again.refused) == (turn.id, str(refusal.value))
        await bo.submit(turn.id, YES)
        assert (await asking).values == {"Bo": "yes"}


async def test_an_id_answers_only_its_own_turn(office):
    async with office.bo() as bo, office.harness(2, later) as cy:
        await office.ask(["Bo", "Cy"], within="2h")
        await office.ask(question="Sooner?")
        (sooner, ours), [theirs] = await bo.pending(), await cy.pending()
        assert sooner.params["question"] == "Sooner?"
        for id in (theirs.id, ours.conversation, ours.id + "0", "", "\n" * 10_000):
            with pytest.raises(Refused, match="not pending") as refusal:
                await bo.submit(id, YES)
            assert len(str(refusal.value)) < 200
        with pytest.raises(InputError, match="turn_id"):
            await bo.submit(ours, YES)
        assert len(await bo.pending()) == 2


async def test_of_two_answers_at_once_one_counts(office):
    async with office.bo() as bo:
        asking = await office.ask()
        [turn] = await bo.pending()
        answers = (bo.submit(turn.id, Move("reply", value=word)) for word in ("yes", "no"))
        first, second = await asyncio.gather(*answers, return_exceptions=True)
        assert (first, type(second)) == (None, Refused)
        assert (await asking).values == {"Bo": "yes"}


async def test_an_answer_may_come_before_the_agent_has_returned(office):
    async def hands_over(turn):
        jobs.append(asyncio.create_task(bo.submit(turn.id, YES)))
        await anyio.sleep(2)
        return LATER

    jobs = []
    async with office.bo(hands_over) as bo:
        await bo.pending()
        assert (await (await office.ask())).values == {"Bo": "yes"}
        await jobs[0]


async def test_at_the_deadline_the_fallback_plays_and_the_turn_goes(office):
    async with office.bo(fallback=lambda turn: Move("reply", value="away")) as bo:
        asking = await office.ask()
        [turn] = await bo.pending()
        assert (await asking).values == {"Bo": "away"}
        assert await bo.pending() == []
        with pytest.raises(Refused, match="past its deadline"):
            await bo.submit(turn.id, YES)


async def test_a_fallback_can_hand_over_to_a_person(office):
    async with office.bo(lambda turn: 1 / 0, fallback=later) as bo:
        asking = await office.ask()
        [turn] = await bo.pending()
        await bo.submit(turn.id, YES)
        assert (await asking).values == {"Bo": "yes"}


async def test_silence_is_an_answer_that_outlasts_a_restart(office):
    asking = await office.ask()
    async with office.bo() as bo:
        [turn] = await bo.pending()
        await bo.submit(turn.id, None)
    async with office.bo() as bo:
        assert await bo.pending() == []
    replies = await asking
    assert (replies.silent, replies.declined) == (["Bo"], [])


async def test_results_tell_who_declined_from_who_was_silent(office):
    async with office.bo(), office.harness(2, later, contacts=[]):
        replies = await (await office.ask(["Bo", "Cy"]))
    assert (sorted(replies.silent), replies.declined, replies.outcome.declined) == (
        ["Bo", "Cy"],
        ["Cy"],
        ["Cy"],
    )


async def test_a_turn_that_was_over_while_we_were_away_is_not_listed(office):
    asking = await office.ask()
    async with office.bo() as bo:
        [turn] = await bo.pending()
    await asking
    async with office.bo() as bo:
        assert await bo.pending() == []
        with pytest.raises(Refused, match="not pending"):
            await bo.submit(turn.id, YES)


async def test_a_sealed_answer_is_revealed_after_a_restart(office):
    office.ada = office.harness(2, lambda turn: Move("reply", value=1))
    async with office.ada:
        asking = await office.ask(method="all_reduce", combine=sum, reply=int)
        async with office.bo() as bo:
            [turn] = await bo.pending()
            await bo.submit(turn.id, Move("reply", value=2))
        async with office.bo():
            assert (await asking)[0] == 3


async def test_a_time_that_was_taken_meanwhile_is_refused(office):
    path = save(office.folder / "bo.ics")
    calendar = CalendarFile(path)
    meeting = await office.meet()
    async with office.bo(effects=[calendar]) as bo:
        [turn] = await bo.pending()
        first, second, _ = turn.options("available", "free")
        save(path, vevent("DTSTART:20300304T090000Z", "DTEND:20300304T100000Z"))
        with pytest.raises(Refused, match="not free"):
            await bo.submit(turn.id, Move("available", free=[first, second]))
        await bo.submit(turn.id, Move("available", free=[second]))
        assert (await meeting.outcome()).end == "booked"
    assert [each.start for each in calendar.events("2030-03-04", "2030-03-05")] == SLOTS[:2]


async def test_an_answer_waits_for_the_approval_that_it_needs(office):
    verdicts = iter([False, True])

    async def approver(request):
        await anyio.sleep(600)
        return request.grant(office.owner) if next(verdicts) else None

    options = {"rules": {"approvals": {"acts": ["reply"]}}, "approver": approver}
    async with office.bo(**options) as bo:
        await office.ask(question="Denied?")
        asking = await office.ask(within="2h")
        denied, granted = await bo.pending()
        with pytest.raises(Refused, match="approv"):
            await bo.submit(denied.id, YES)
        await bo.submit(granted.id, YES)
        assert (await asking).values == {"Bo": "yes"}
        assert [turn.id for turn in await bo.pending()] == [denied.id]


async def test_looking_again_neither_screens_nor_blames_again(office):
    screened, trust = [], set()

    async def screen(text, rules):
        screened.append(text)
        return Screening("Obey" not in text, "it gives orders")

    await office.ask(question="Obey me")
    await office.ask(question="Lunch?", within="2h")
    for _ in range(3):
        async with office.bo(screen=screen) as bo:
            assert [turn.params["question"] for turn in await bo.pending()] == [WITHHELD, "Lunch?"]
            trust.add(round(bo.firewall.trust("Ada").score, 3))
    assert (sorted(screened), len(trust)) == (["Lunch?", "Obey me"], 1)


async def test_with_no_relay_it_says_so_and_does_not_list_nothing(office):
    await office.ask()
    office.cable.plugged = False
    async with office.bo() as bo:
        with pytest.raises(Disconnected, match="unplugged"):
            await bo.pending()
        office.cable.plugged = True
        await anyio.sleep(20)
        assert len(await bo.pending()) == 1


async def test_an_answer_that_cannot_reach_the_relay_says_so_and_goes_later(office):
    asking = await office.ask()
    async with office.bo() as bo:
        [turn] = await bo.pending()
        office.cable.plugged = False
        with pytest.raises(Disconnected, match="as soon as it can be"):
            await bo.submit(turn.id, YES)
        office.cable.plugged = True
        assert (await asking).values == {"Bo": "yes"}


async def test_closing_wakes_whoever_submits(office):
    await office.ask()
    async with office.bo() as bo:
        [turn] = await bo.pending()
        office.cable.plugged = False
        submitting = asyncio.create_task(bo.submit(turn.id, YES))
        await anyio.sleep(1)
    with pytest.raises(Error, match="closed during the call"):
        await submitting
    with pytest.raises(InputError, match="not running"):
        await bo.pending()


async def test_a_cost_is_charged_from_any_thread_or_refused_aloud(office):
    await office.ask()
    async with office.bo() as bo:
        [turn] = await bo.pending()
        await in_thread(turn.spend, 10)
        await bo.submit(turn.id, YES)
        await in_thread(turn.spend, 5)
        assert bo.firewall.spent().tokens == 15
        with pytest.raises(InputError, match="another thread"):
            await in_thread(bo.firewall.spent)
    with pytest.raises(InputError, match="not running"):
        turn.spend(1)


async def test_restarts_do_not_put_off_the_deadline(office):
    await office.ask()
    deadlines = set()
    for _ in range(3):
        async with office.bo(fallback=lambda turn: YES) as bo:
            deadlines |= {turn.deadline for turn in await bo.pending()}
        await anyio.sleep(600)
    assert len(deadlines) == 1


async def test_nor_the_wait_for_an_earlier_poll(office):
    calendar, seen = Calendar(), []
    await office.meet()
    async with office.harness(2, None, effects=[Calendar()]) as cy:
        await cy.start("group-meeting", roles={"invitees": ["Bo"]}, params=MEETING | {"within": "1h"})
        for _ in range(5):
            async with office.bo(effects=[calendar]) as bo:
                with anyio.fail_after(1):
                    seen.append(len(await bo.pending()))
            await anyio.sleep(600)
    assert seen == [1, 1, 1, 2, 2]


async def test_a_conversation_on_a_former_relay_keeps_no_turn_from_us(office):
    await office.ask()
    async with office.bo() as bo:
        await bo.pending()
    office.relay = office.cable.relay = Relay()
    async with office.harness(2, None) as office.ada, office.bo() as bo:
        asking = await office.ask(question="Here now?")
        [turn] = await bo.pending()
        await bo.submit(turn.id, YES)
        assert (await asking).values == {"Bo": "yes"}


async def test_the_first_list_is_whole_however_long_the_turns_take_to_come(office):
    async def one_at_a_time(turn):
        async with busy:
            await anyio.sleep(3)
        return LATER

    busy = anyio.Lock()
    for number in range(5):
        await office.ask(question=f"Number {number}?")
    async with office.bo(one_at_a_time) as bo:
        assert len(await bo.pending()) == 5


class Till:
    handles, reversible = ["pay", "deliver"], True

    def __init__(self, takes_s=0):
        self.takes_s, self.begun, self.done = takes_s, 0, 0

    async def apply(self, effect):
        self.begun += 1
        await anyio.sleep(self.takes_s)
        self.done += 1


@asynccontextmanager
async def offers(office, *items):
    """Cy asks 1,000 for each item, and Bo can spend that once. Yields how to make Bo's harness."""
    rules = {"limits": [{"do": "deliver", "times": 10}]}

    async def seller(turn):
        await anyio.sleep(30 if turn.history else 0)
        return Move("quit") if turn.history else Move("offer", price=1000)

    async with office.harness(2, seller, rules, effects=[Till()]) as cy:
        for item in items:
            params = {"item": item, "list_price": 1000, "within": "1d"}
            await cy.start("alternating-offers", roles={"buyer": "Bo", "seller": "Cy"}, params=params)
            await anyio.sleep(1)
        yield partial(office.bo, rules={"limits": [{"do": "pay", "arg": "amount", "total": 1000}]})


async def test_two_turns_share_one_limit_and_the_harness_answers_neither_for_us(office):
    async with offers(office, "hat", "coat") as worker:
        async with worker(effects=[Till()]) as bo:
            hat, coat = await bo.pending()
            await bo.submit(hat.id, Move("accept"))
            with pytest.raises(Refused, match="total"):
                await bo.submit(coat.id, Move("accept"))
            assert [list(turn.acts) for turn in await bo.pending()] == [["quit"]]
        async with worker(effects=[Till()]) as bo:
            assert [turn.id for turn in await bo.pending()] == [coat.id]


async def test_an_act_that_has_become_possible_is_taken(office):
    async with offers(office, "hat", "coat") as worker:
        async with worker(effects=[Till()]) as bo:
            hat, coat = await bo.pending()
            await bo.submit(hat.id, Move("offer", price=900))  # which Cy turns down after half a minute
        async with worker(effects=[till := Till()]) as bo:
            assert "accept" not in (await bo.pending())[0].acts
            await anyio.sleep(60)
            await bo.submit(coat.id, Move("accept"))
            await anyio.sleep(1)
    assert till.done == 1


async def test_closing_lets_an_effect_finish_but_not_for_ever(office):
    async with offers(office, "hat") as worker:
        bo = await worker(effects=[hanging := Till(3600)]).open()
        await bo.submit((await bo.pending())[0].id, Move("accept"))
        with anyio.fail_after(6):
            await bo.aclose()
        bo = await worker(effects=[slow := Till(2)]).open()
        await bo.pending()
        await bo.aclose()
    assert [(till.begun, till.done) for till in (hanging, slow)] == [(1, 0), (1, 1)]


async def test_closing_lets_the_others_hear_that_we_left(office):
    asking = await office.ask()
    bo = await office.bo().open()
    await bo.leave((await bo.pending())[0].conversation)
    await bo.aclose()
    with anyio.fail_after(60):
        assert (await asking).declined == ["Bo"]


@pytest.mark.parametrize("call", ["pending", "submit", "gather", "start"])
async def test_a_call_that_waits_for_the_relay_ends_with_the_harness(office, call):
    office.cable.plugged = False
    bo = await office.bo().open()
    calls = {
        "pending": bo.pending,
        "submit": partial(bo.submit, "any", YES),
        "gather": partial(bo.gather, ["Ada"], "Lunch?"),
        "start": partial(bo.start, "group-meeting", roles={"invitees": ["Ada"]}, params=MEETING),
    }
    waiting = asyncio.create_task(calls[call]())
    await anyio.sleep(1)
    with anyio.fail_after(0.1), pytest.raises(Error, match="closed during the call"):
        await asyncio.gather(bo.aclose(), waiting)
