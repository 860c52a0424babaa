"""Guarded tools, with no framework: Bo's agent calls them while it answers Ada."""

import asyncio
import contextvars
import inspect
import math
import threading
import typing
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial

import anyio
import msgspec
import pytest

from social_harness import Harness, Identity, InputError, Move, Policy, Principal, Refused, Relay, guarded
from social_harness.runtime import _tools

DONE = Move("reply", value="done")
EACH = {"do": "wire", "arg": "amount", "each": 100}
TOTAL = {"do": "wire", "arg": "amount", "total": 100}


@pytest.fixture(autouse=True)
def _only_this_tests_tools():
    before = dict(_tools.GUARDED)
    _tools.GUARDED.clear()
    yield
    _tools.GUARDED.clear()
    _tools.GUARDED.update(before)


@pytest.fixture
def bank():
    return Bank()


class Bank:
    """Has the tool `wire` as a plain function and as an async one, and lists the amounts that they sent."""

    def __init__(self):
        self.sent = []

        @guarded
        def wire(amount, to="Ada"):
            self.sent.append(amount)

        self.wire = wire

        @guarded
        async def wire(amount, to="Ada"):
            self.sent.append(amount)

        self.wire_async = wire


def refusal(tool, *args, **options):
    """Why the call was refused, or None if it ran."""
    try:
        tool(*args, **options)
    except Refused as error:
        return str(error)
    return None


async def refusal_of(call):
    try:
        await call
    except Refused as error:
        return str(error)
    return None


class Office:
    """Bo, whose agent does what the test says, and his contacts. He can be started more than once."""

    def __init__(self):
        self.principal = Principal.generate("Bo")
        self.me, self.relay = self.principal.agent(), Relay()
        self.others = [Identity.generate("Ada"), Identity.generate("Cy")]
        self.questions, self.answer, self.work = [], True, None

    async def approver(self, request):
        self.questions.append(request.summary)
        yes = await self.answer() if callable(self.answer) else self.answer
        return request.grant(self.principal) if yes else None

    async def agent(self, turn):
        self.result = self.work(turn)
        if inspect.isawaitable(self.result):
            self.result = await self.result
        return DONE

    @asynccontextmanager
    async def open(self, *limits, agent=None, adas=None, journal=None, effects=(), version=2, **policy):
        ada, cy = self.others
        policy = Policy.of(version=version, limits=limits, **policy)
        settings = {"policy": policy, "approver": self.approver, "journal": journal, "effects": effects}
        async with (
            Harness(
                self.me, agent or self.agent, relay=self.relay, contacts=self.others, **settings
            ) as self.bo,
            Harness(ada, relay=self.relay, contacts=[self.me], **adas or {}) as self.ada,
            Harness(cy, relay=self.relay, contacts=[self.me]) as self.cy,
        ):
            yield self

    async def turn(self, work=None, asker=None):
        """What `work(turn)` gives, in a turn of Bo's that `asker` asked for."""
        self.work = work
        replies = await (asker or self.ada).gather(["Bo"], "Well?")
        assert replies.values == {"Bo": "done"}
        return getattr(self, "result", None)

    async def attempt(self, tool, *args, asker=None, **options):
        """Why a call in a turn of its own was refused, or None if it ran."""
        if inspect.iscoroutinefunction(tool):
            return await self.turn(lambda _: refusal_of(tool(*args, **options)), asker)
        return await self.turn(lambda _: refusal(tool, *args, **options), asker)

    def recorded(self, decision="allowed"):
        verdicts = self.bo.firewall.verdicts()
        return [each.reason for each in verdicts if (each.gate, each.decision) == ("effects", decision)]


def office(*limits, **settings):
    return Office().open(*limits, **settings)


def in_thread(function, *args):
    return asyncio.to_thread(function, *args)


# Where a call comes from.


async def test_a_call_outside_any_turn_is_refused(bank):
    async with office(EACH) as here:
        assert await here.attempt(bank.wire, 1) is None
        assert "no turn is in context" in refusal(bank.wire, 2)
        assert "no turn is in context" in await refusal_of(bank.wire_async(3))
    assert bank.sent == [1]


@pytest.mark.realtime
async def test_a_thread_needs_the_turns_context(bank):
    async def work(turn):
        run = partial(asyncio.get_running_loop().run_in_executor, None)
        return await run(refusal, bank.wire, 1), await run(
            contextvars.copy_context().run, refusal, bank.wire, 2
        )

    async with office(EACH) as here:
        without, within = await here.turn(work)
    assert "no turn is in context" in without
    assert (within, bank.sent) == (None, [2])


@pytest.mark.realtime
async def test_a_task_left_behind_is_refused_even_during_a_later_turn(bank):
    go = anyio.Event()

    async def later():
        await go.wait()
        return [
            refusal(bank.wire, 1),
            await refusal_of(bank.wire_async(1)),
            await in_thread(refusal, bank.wire, 1),
        ]

    async with office(EACH) as here:
        [left] = await here.turn(lambda _: [asyncio.create_task(later())])
        reasons = await here.turn(lambda _: go.set() or left)
    assert ["is over" in reason for reason in reasons] == [True] * 3
    assert bank.sent == []


async def test_a_question_is_withdrawn_when_its_turn_ends(bank):
    async def work(turn):
        left = asyncio.create_task(refusal_of(bank.wire_async(1)))
        await anyio.sleep(1)
        return [left]

    async with office() as here:
        here.answer = anyio.sleep_forever
        [left] = await here.turn(work)
        with anyio.fail_after(1):
            assert "is over" in await left
    assert (len(here.questions), bank.sent) == (1, [])


WAYS = {
    "async tool": lambda bank, amount: refusal_of(bank.wire_async(amount)),
    "plain tool in a thread": lambda bank, amount: in_thread(refusal, bank.wire, amount),
    "async tool on another loop": lambda bank, amount: in_thread(
        asyncio.run, refusal_of(bank.wire_async(amount))
    ),
}


@pytest.mark.realtime
@pytest.mark.parametrize("way", WAYS)
async def test_limits_and_approvals_hold_on_any_thread_or_loop(bank, way):
    async with office(EACH, approvals={"effects": ["wire"]}) as here:
        assert await here.turn(lambda _: WAYS[way](bank, 100)) is None
        assert "at most 100" in await here.turn(lambda _: WAYS[way](bank, 101))
        here.answer = False
        assert "did not give it" in await here.turn(lambda _: WAYS[way](bank, 5))
        assert here.recorded() == ['the tool wire {"amount":100,"to":"Ada"}']
    assert (bank.sent, len(here.questions)) == ([100], 2)


async def test_a_plain_agent_can_wait_for_an_approval(bank):
    reasons = []

    def agent(turn):
        reasons.extend([refusal(bank.wire, 100), refusal(bank.wire, 101)])
        return DONE

    async with office(EACH, agent=agent, approvals={"effects": ["wire"]}) as here:
        await here.turn()
    assert reasons[0] is None
    assert "at most 100" in reasons[1]
    assert (bank.sent, len(here.questions)) == ([100], 1)


async def test_a_plain_tool_on_the_event_loop_cannot_wait_for_an_approval(bank):
    async with office() as here:
        assert "make it async" in await here.attempt(bank.wire, 1)
    assert (bank.sent, here.questions) == ([], [])


async def test_an_agent_that_blocks_the_loop_for_its_thread_does_not_hang_the_harness(bank, monkeypatch):
    monkeypatch.setattr(_tools, "LOOP_BLOCKED_S", 0.05)

    def work(turn):
        with ThreadPoolExecutor() as pool:
            return pool.submit(contextvars.copy_context().run, refusal, bank.wire, 1).result()

    async with office(EACH) as here:
        assert "event loop is blocked" in await here.turn(work)
        assert here.recorded() == []
    assert bank.sent == []


async def test_an_uncaught_refusal_is_the_reason_for_a_retry(bank):
    told = []

    async def agent(turn):
        told.append(turn.refused)
        bank.wire(5 if turn.refused else 500)
        return DONE

    async with office(EACH, agent=agent) as here:
        await here.turn()
    assert "at most 100" in told[1]
    assert bank.sent == [5]


async def test_an_approver_cannot_use_the_turns_tools(bank):
    reasons = []

    @guarded
    async def publish():
        pass

    async def answer():
        reasons.append(refusal(bank.wire, 1))
        return True

    async with office(EACH) as here:
        here.answer = answer
        assert await here.attempt(publish) is None
    assert "no turn is in context" in reasons[0]


async def test_an_effect_handler_cannot_use_the_tools_of_the_turn_that_opened_its_conversation(bank):
    class Handler:
        handles, reversible = ("pay", "deliver"), True

        def __init__(self, then):
            self.then = then

        async def apply(self, effect):
            self.then()

    async def seller(turn):
        return Move("offer", price=10)

    async def buyer(turn):
        if "accept" in turn.acts:
            return Move("accept")
        roles = {"seller": "Ada", "buyer": "Bo"}
        outcomes.append(
            await turn.open("alternating-offers", roles=roles, params={"item": "Ink", "list_price": 10})
        )
        return DONE

    outcomes = []
    adas = {"agent": seller, "effects": [Handler(list)]}
    effects = [Handler(partial(bank.wire, 10))]
    async with office(EACH, EACH | {"do": "pay"}, agent=buyer, adas=adas, effects=effects) as here:
        await here.turn()
        assert "no turn is in context" in here.recorded("refused")[0]
    assert (outcomes[0].end, bank.sent) == ("agreed", [])


# Signatures.


def test_a_tool_keeps_what_frameworks_inspect():
    async def wire(amount: "Decimal", /, *, memo: str = "") -> "Bank":
        """Send money."""

    tool = guarded(wire)
    assert (tool.__name__, tool.__doc__) == ("wire", "Send money.")
    assert inspect.signature(tool) == inspect.signature(wire)
    assert inspect.iscoroutinefunction(tool)
    assert typing.get_type_hints(tool, tool.__globals__) == {"amount": Decimal, "memo": str, "return": Bank}


def test_what_cannot_be_guarded_is_rejected():
    def generator():
        yield

    async def stream():
        yield

    def _run(self):
        pass

    for tool in (generator, stream, _run, Bank, partial(print), staticmethod(print), "wire"):
        with pytest.raises(InputError, match="hint"):
            guarded(tool)


@dataclass
class Order:
    amount: Decimal
    to: str = "Ada"


class Struct(msgspec.Struct):
    amount: int


@dataclass
class RunContext:
    key: str = "secret"


def signatures():
    """Functions, how to call each with an amount, and the arguments that are recorded for 7."""

    @dataclass
    class Account:
        key: str = "secret"

        @guarded
        def wire(self, amount):
            pass

    yield Account().wire, lambda f, n: f(n), '{"amount":7}'

    class Account:
        def wire(self, order: Order):
            pass

    yield guarded(Account().wire), lambda f, n: f(Order(Decimal(n))), '{"amount":"7","to":"Ada"}'

    @guarded
    def wire(memo="rent", *, amount):
        pass

    yield wire, lambda f, n: f(amount=n), '{"amount":7,"memo":"rent"}'

    @guarded
    def wire(amount, *memos):
        pass

    yield wire, lambda f, n: f(n, "a", "b"), '{"amount":7,"memos":["a","b"]}'

    @guarded
    def wire(**options):
        pass

    yield wire, lambda f, n: f(amount=n), '{"amount":7}'

    @guarded
    def wire(amount, /, **options):
        pass

    yield wire, lambda f, n: f(n, amount=1), '{"**amount":1,"amount":7}'

    @guarded
    def wire(args):
        pass

    yield wire, lambda f, n: f({"amount": n, "lock": threading.Lock()}), '{"amount":7,"lock":"<lock>"}'
    yield wire, lambda f, n: f(Struct(n)), '{"amount":7}'

    @guarded
    def wire(ctx: "RunContext[str]", order: Struct):
        pass

    yield wire, lambda f, n: f(RunContext(), Struct(n)), '{"amount":7}'

    @guarded
    def wire(ctx, amount):
        pass

    yield wire, lambda f, n: f(RunContext(), n), '{"amount":7}'

    @guarded
    def wire(amount, details: dict):
        pass

    yield wire, lambda f, n: f(n, {"amount": 1}), '{"amount":7,"details":{"amount":1}}'


async def test_the_amount_is_found_in_any_signature():
    cases = list(signatures())
    async with office(EACH) as here:
        for tool, call, recorded in cases:
            assert await here.attempt(call, tool, 7) is None, recorded
            assert "could be 101" in await here.attempt(call, tool, 101), recorded
        assert here.recorded() == [f"the tool wire {recorded}" for _, _, recorded in cases]


async def test_a_default_amount_is_limited_too():
    @guarded
    def wire(amount=500):
        pass

    async with office(EACH) as here:
        assert "could be 500" in await here.attempt(wire)


async def test_an_argument_that_contains_itself_is_refused(bank):
    loop = []
    loop.append(loop)
    async with office(EACH) as here:
        assert "nested" in await here.attempt(bank.wire, 1, loop)


# Limits.


@pytest.mark.parametrize(
    "amount",
    [
        -1,
        -0.01,
        math.nan,
        math.inf,
        -math.inf,
        True,
        "5",
        None,
        [5],
        object(),
        1j,
        *map(Decimal, ["NaN", "sNaN", "-1", "Inf"]),
    ],
    ids=lambda amount: "object" if type(amount) is object else repr(amount),
)
@pytest.mark.parametrize("limit", [EACH, TOTAL], ids=["each", "total"])
async def test_what_is_no_amount_is_refused(bank, limit, amount):
    async with office(limit) as here:
        assert await here.attempt(bank.wire, amount)
        assert await here.attempt(bank.wire, 100) is None
    assert bank.sent == [100]


@pytest.mark.parametrize("kind", [float, Decimal])
async def test_fractions_add_up_exactly(bank, kind):
    async with office(TOTAL | {"total": 0.3}) as here:
        for amount in ("0.1", "0.1", "0.1", "1e-9", "0"):
            await here.attempt(bank.wire, kind(amount))
    assert bank.sent == [kind("0.1")] * 3 + [0]


async def test_a_total_is_shared_by_all_peers_and_frees_up_after_its_period(bank):
    async with office(TOTAL | {"per": "1d"}) as here:
        assert await here.attempt(bank.wire, 60) is None
        await anyio.sleep(86_000)
        assert "total = 100" in await here.attempt(bank.wire, 41, "Cy", asker=here.cy)
        assert await here.attempt(bank.wire, 40) is None
        await anyio.sleep(1000)
        assert "total = 100" in await here.attempt(bank.wire, 61)
        assert await here.attempt(bank.wire, 60) is None


async def test_times_counts_calls(bank):
    async with office({"do": "wire", "times": 2}) as here:
        reasons = [await here.attempt(bank.wire, amount) for amount in (0, 1000, 0)]
    assert "times = 2" in reasons[2]
    assert bank.sent == [0, 1000]


async def test_to_bounds_the_recipient(bank):
    async with office(EACH | {"to": ["Cy"]}) as here:
        assert await here.attempt(bank.wire, 1, "Cy") is None
        for recipient in ("Ada", "Eve", "", None, ["Cy", "Eve"], object()):
            assert "does not allow wire towards" in await here.attempt(bank.wire, 2, recipient), recipient
    assert bank.sent == [1]


async def test_a_tool_with_no_recipient_deals_with_the_other_members():
    @guarded
    def wire(amount, memo=""):
        pass

    async with office(EACH | {"to": ["Cy"]}) as here:
        assert await here.attempt(wire, 1, asker=here.cy) is None
        assert "towards Ada" in await here.attempt(wire, 1)
        assert "towards Ada" in await here.attempt(wire, 1, "Ada", asker=here.cy)


async def test_a_recipient_is_seen_beside_what_json_cannot_hold():
    @guarded
    def wire(args):
        pass

    @guarded
    def post(to):
        pass

    async with office({"do": "wire", "to": ["Ada"]}, {"do": "post", "to": ["Ada"]}) as here:
        assert "Eve" in await here.attempt(wire, {"to": "Eve", "session": object()})
        assert "does not allow" in await here.attempt(post, {"name": "Eve"})


async def test_a_total_survives_a_restart(bank, tmp_path):
    here = Office()
    async with here.open(TOTAL, journal=tmp_path / "journal"):
        assert await here.attempt(bank.wire, 60) is None
    async with here.open(TOTAL, journal=tmp_path / "journal"):
        assert "total = 100" in await here.attempt(bank.wire, 41)
        assert await here.attempt(bank.wire, 40) is None


@pytest.mark.realtime
@pytest.mark.parametrize("asked", [[], ["wire"]], ids=["unasked", "approved"])
async def test_concurrent_calls_cannot_overspend(bank, asked):
    async def agent(turn):
        await asyncio.gather(*(way(bank, 15) for way in [*WAYS.values()] * 3))
        return DONE

    async with office(TOTAL, agent=agent, approvals={"effects": asked}) as here:
        here.answer = partial(asyncio.sleep, 0.05, True)
        await asyncio.gather(here.turn(), here.turn(asker=here.cy))
    assert bank.sent == [15] * 6


def chat(opener, **options):
    """Bo opens a conversation in which he has one turn."""
    roles = {"seller": "Bo", "buyer": "Ada"}
    return opener("alternating-offers", roles=roles, params={"item": "Ink", "list_price": 9}, **options)


@asynccontextmanager
async def selling(work, *limits, **settings):
    async def agent(turn):
        await work(turn)
        return Move("quit")

    async with office(*limits, agent=agent, **settings) as here:
        yield here


async def test_a_conversations_limit_tightens_the_policy_there_alone(bank):
    async def work(turn):
        for amount in (101, 30, 30):
            await refusal_of(bank.wire_async(amount))

    async with selling(work, EACH) as here:
        for limits in ([TOTAL | {"total": 50}], [TOTAL | {"total": 50}], [EACH | {"each": 999}]):
            await chat(here.bo.run, limits=limits)
    assert bank.sent == [30, 30, 30, 30]


@pytest.mark.parametrize("route", ["turn.open", "harness.run"])
async def test_what_the_agent_opens_shares_the_conversations_limit(bank, route):
    reasons = []

    async def work(turn):
        reasons.append(await refusal_of(bank.wire_async(20)))
        if len(reasons) < 3:
            await chat(turn.open if route == "turn.open" else here.bo.run, limits=[TOTAL])

    async with selling(work, EACH) as here:
        await chat(here.bo.run, limits=[TOTAL | {"total": 50}])
    assert "`total = 50` of this conversation" in reasons[2]
    assert bank.sent == [20, 20]


async def test_only_the_principals_own_limit_is_a_permission(bank):
    async def work(turn):
        if turn.brief != "inner":
            await bank.wire_async(1)
            await chat(turn.open, limits=[EACH], brief="inner")
        else:
            await refusal_of(bank.wire_async(2))

    async with selling(work) as here:
        here.answer = False
        await chat(here.bo.run, limits=[EACH])
    assert (bank.sent, len(here.questions)) == ([1], 1)


# Failures.


@pytest.mark.realtime
@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.parametrize(("error", "refunded"), [(Refused, True), (OSError, False)])
async def test_only_a_tool_that_refuses_is_refunded(bank, error, refunded, threaded):
    @guarded
    def wire(amount):
        raise error("the bank is shut")

    def fail():
        with pytest.raises(error, match="the bank is shut"):
            wire(100)

    async with office(TOTAL) as here:
        await here.turn(lambda _: in_thread(fail) if threaded else fail())
        assert "the bank is shut" in here.recorded("refused" if refunded else "failed")[0]
        assert (await here.attempt(bank.wire, 100) is None) == refunded


async def test_a_tool_that_is_cancelled_stays_spent(bank):
    @guarded
    async def wire(amount):
        await anyio.sleep_forever()

    async def work(turn):
        with anyio.move_on_after(1):
            await wire(100)

    async with office(TOTAL) as here:
        await here.turn(work)
        assert "total = 100" in await here.attempt(bank.wire, 1)


async def test_a_tool_within_a_tool_passes_the_gate_and_its_refusal_refunds_only_itself():
    sent = []

    @guarded
    def receipt():
        pass

    @guarded
    def wire(amount):
        sent.append(amount)
        receipt()

    async with office(TOTAL, {"do": "receipt", "times": 1}) as here:
        reasons = [await here.attempt(wire, 50) for _ in range(3)]
    assert reasons[0] is None
    assert "times = 1" in reasons[1]
    assert "total = 100" in reasons[2]
    assert sent == [50, 50]


# Authority.


@pytest.mark.parametrize("version", [1, 2])
async def test_a_tool_with_no_limit_needs_an_approval(bank, version):
    async with office(version=version) as here:
        assert await here.attempt(bank.wire_async, 1) is None
        here.answer = False
        assert "did not give it" in await here.attempt(bank.wire_async, 2)
    assert (bank.sent, len(here.questions)) == ([1], 2)


@pytest.mark.parametrize("version", [1, 2])
async def test_a_standing_authority_covers_only_its_openers(bank, version):
    async with office(version=version, standing=[{"do": "wire", "openers": ["Ada"]}]) as here:
        here.answer = False
        assert await here.attempt(bank.wire_async, 1) is None
        assert here.questions == []
        assert "did not give it" in await here.attempt(bank.wire_async, 2, asker=here.cy)


async def test_a_standing_authority_does_not_lift_a_limit(bank):
    async with office(EACH, standing=[{"do": "wire", "openers": ["Ada"]}]) as here:
        assert "at most 100" in await here.attempt(bank.wire_async, 101)


@pytest.mark.parametrize("approvals", [{"effects": ["wire"]}, {"commitments": True}], ids=str)
async def test_approvals_are_asked_within_a_limit_and_cannot_lift_it(bank, approvals):
    async with office(EACH, approvals=approvals) as here:
        assert await here.attempt(bank.wire_async, 100) is None
        assert "at most 100" in await here.attempt(bank.wire_async, 101)
    [question] = here.questions
    assert f"approvals.{next(iter(approvals))}" in question


async def test_a_yes_covers_one_call_and_a_no_covers_its_repeats(bank):
    async def work(turn):
        return [await refusal_of(bank.wire_async(amount)) for amount in (1, 1, 2)]

    async with office() as here:
        assert await here.turn(work) == [None] * 3
        assert len(here.questions) == 3
        here.answer = False
        assert all(await here.turn(work))
        assert len(here.questions) == 5


async def test_an_absent_principal_leaves_time_to_answer_the_turn(bank):
    async with office() as here:
        here.answer = anyio.sleep_forever
        assert "no answer came in time" in await here.attempt(bank.wire_async, 1)


async def test_the_question_names_the_tool_its_arguments_with_whom_and_who_asked(bank):
    async def agent(turn):
        if turn.norm == "gather":
            await chat(turn.open)
            return DONE
        await bank.wire_async(70, to="acct-9")
        return Move("quit")

    async with office(agent=agent) as here:
        await here.turn(asker=here.cy)
    assert here.questions == [
        'Carry out wire (amount: 70, to: "acct-9") for the alternating-offers that you opened at the '
        "request of Cy? (no limit, resource or standing authority covers it) That conversation is with Ada."
    ]


@dataclass
class Basket:
    amount: int = 1
    items: list = field(default_factory=list)


@pytest.mark.realtime
@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.parametrize(
    "change", [lambda basket: setattr(basket, "amount", 999), lambda basket: basket.items.append("gold")]
)
async def test_arguments_that_change_during_an_approval_stop_the_call(change, threaded):
    basket, sent = Basket(), []

    async def wire(basket):
        sent.append(basket)

    tool = guarded(wire)

    def wire(basket):
        sent.append(basket)

    call = partial(in_thread, guarded(wire)) if threaded else tool

    async def answer():
        change(basket)
        return True

    async with office({"do": "wire", "times": 1}, approvals={"effects": ["wire"]}) as here:
        here.answer = answer
        assert "were changed" in await here.turn(lambda _: refusal_of(call(basket)))
        assert sent == []
        assert await here.turn(lambda _: refusal_of(call(Basket()))) is None  # it had spent nothing


# Slips in a policy.


@pytest.mark.parametrize(
    ("policy", "hint"),
    [
        ({"limits": [EACH | {"do": "wrie"}]}, "wire"),
        ({"limits": [EACH | {"arg": "amuont"}]}, "amount"),
        ({"limits": [EACH | {"do": "order", "arg": "amuont"}]}, "amount"),
        ({"approvals": {"effects": ["wier"]}}, "wire"),
        ({"standing": [{"do": "wires", "openers": ["Ada"]}]}, "wire"),
    ],
)
async def test_a_misspelt_name_stops_the_start(bank, policy, hint):
    @guarded
    def order(ctx: RunContext, order: Order):
        pass

    with pytest.raises(InputError, match=f"did you mean '{hint}'"):
        async with office(*policy.pop("limits", ()), **policy):
            pass


@pytest.mark.parametrize("slip", [{"do": "wrie"}, {"arg": "amuont"}])
async def test_a_misspelt_name_in_a_conversations_limit_is_reported(bank, slip):
    async with office() as here:
        with pytest.raises(InputError, match="did you mean"):
            await chat(here.bo.run, limits=[EACH | slip])


async def test_a_question_from_a_conversation_with_nobody_else_names_nobody(bank):
    async def agent(turn):
        await bank.wire_async(70, to="acct-9")
        return DONE

    async with office(agent=agent) as here:
        await here.bo.all_gather([here.bo.identity], "Pay the bill.")
    [question] = here.questions
    assert question.endswith("(no limit, resource or standing authority covers it)")


@pytest.mark.parametrize("kind", ["wire", "wire_async"])
@pytest.mark.parametrize("failure", ["paid", Move("dance"), RuntimeError("the model is down")], ids=repr)
async def test_a_retried_turn_does_not_pay_again(bank, kind, failure, caplog):
    async def agent(turn):
        for amount in (5, 5, 7):  # the second payment of 5 is meant
            if inspect.isawaitable(sent := getattr(bank, kind)(amount)):
                await sent
        if isinstance(failure, Exception):
            raise failure
        return failure

    async with office(TOTAL, agent=agent) as here:
        await here.ada.gather(["Bo"], "Pay up.")
        assert bank.sent == [5, 5, 7]
        assert "gave no move that could be sent" in caplog.text
        await here.ada.gather(["Bo"], "Pay up.")
    assert bank.sent == [5, 5, 7] * 2


async def test_a_retry_gets_the_earlier_receipt_and_runs_only_what_is_new():
    receipts, seen = iter("ABCD"), []

    @guarded
    async def wire(amount):
        return next(receipts)

    async def agent(turn):
        seen.append([await wire(amount) for amount in ([1, 1, 2] if turn.refused else [1])])
        return DONE if turn.refused else "paid"

    async with office(agent=agent) as here:
        await here.ada.gather(["Bo"], "Pay up.")
    assert (seen, len(here.questions)) == ([["A"], ["A", "B", "C"]], 3)
