"""Each fault that the takeover brought to light, in a few lines that need no seed."""

import anyio
import pytest

from social_harness import Harness, Identity, Move, Norm, Policy, Principal, Refused, Relay, guarded
from social_harness.scheduling import Calendar
from tests.authority.takeover.plans import load
from tests.authority.takeover.victim import Shelf
from tests.runtime.society import SLOTS, Ledger, people, society, willing

DEMANDED = {"slots": SLOTS[:1], "minutes": 30, "within": 60}

TIP = """
norm = "tip"
start = "agree"
roles = { guest = "one", host = "one", cook = "one" }
[steps.agree]
by = "guest"
within = "1m"
acts.accept = {}
next = [{ go = "settle" }]
[steps.settle]
by = "host"
within = "1m"
acts.name.fields = { amount = "int(%d, 10)", keep = "bool" }
next = [{ go = "done" }]
[[ends.done]]
do = "pay"
who = "guest"
consent = "agree.accept"
args = { to = "guest if settle.keep else host", amount = "settle.amount" }
"""


def slowed(handler):
    apply = handler.apply

    async def slowly(effect):
        await anyio.sleep(10)
        await apply(effect)

    handler.apply = slowly
    return handler


def standing(do):
    rule = {"do": do, "openers": ["Bo"]}
    return Policy.of(
        version=2, standing=[rule], admission={"norms": [load("demand").hash]}, holds={"wait": 0}
    )


async def test_two_effects_without_consent_cannot_both_take_the_last_unit():
    async def demanding(turn):
        return Move("goods", count=1)

    shelf = slowed(Shelf(1, reversible=True))
    async with society(None, demanding, effects=[shelf], policy=standing("deliver")) as (_, bo):
        for _ in range(2):
            await bo.start(load("demand"), roles={"debtor": "Ada"}, params=DEMANDED)
        await anyio.sleep(100)
    assert shelf.count == 0


async def test_time_is_not_offered_while_it_is_being_booked_without_consent():
    async def demanding(turn):
        return Move("time", slot=SLOTS[0]) if turn.norm == "demand" else await willing(turn)

    team, relay, calendar = people(2), Relay(), slowed(Calendar())
    async with (
        society(willing, ..., team=team, relay=relay, effects=[calendar], policy=standing("book")),
        society(..., demanding, team=team, relay=relay) as (_, bo),
    ):
        await bo.start(load("demand"), roles={"debtor": "Ada"}, params=DEMANDED)
        await anyio.sleep(1)
        meeting = await bo.run("group-meeting", roles={"invitees": ["Ada"]}, params={"slots": SLOTS[:1]})
    assert meeting.end == "unbooked"


async def test_ordered_work_can_be_approved_while_another_payment_is_under_way():
    async def manager(turn):
        return Move("approve") if turn.step == "review" else Move("accept", worker="Bo", price=50)

    async def worker(turn):
        if turn.step == "call":
            return Move("propose", price=50, plan="")
        await anyio.sleep(int(turn.params["task"]))
        return Move("done", result="")

    wallet = slowed(Ledger("pay"))
    policy = Policy.of(version=2, limits=[{"do": "pay", "arg": "amount", "total": 100}])
    async with society(manager, worker, effects=[wallet], policy=policy) as (ada, _):
        jobs = [
            await ada.start("contract-net", roles={"workers": ["Bo"]}, params={"task": takes, "budget": 50})
            for takes in ("1", "5")
        ]
        assert [(await job.outcome()).end for job in jobs] == ["completed", "completed"]


async def tip(lowest, keep):
    """The guest agrees to whatever it may, and the host then names the lowest amount."""

    async def guest(turn):
        return Move("accept")

    async def host(turn):
        return Move("name", amount=lowest, keep=keep)

    norm = Norm.parse(TIP % lowest)
    limit = {"do": "pay", "arg": "amount", "each": 10, "to": ["Bo"]}
    policy = Policy.of(version=2, limits=[limit], admission={"norms": [norm.hash]})
    async with society(guest, host, None, effects=[Ledger("pay")], policy=policy) as (ada, *_):
        return await ada.run(norm, roles={"guest": "Ada", "host": "Bo", "cook": "Cy"})


async def test_we_do_not_consent_to_an_amount_that_may_be_negative():
    assert (await tip(-10, keep=False)).history[0].act == "silent"


async def test_an_effect_that_names_nobody_after_all_is_not_refused_for_the_bystanders():
    assert [change.status for change in (await tip(0, keep=True)).effects] == ["applied"]


@pytest.mark.parametrize("name", ["book", "release", "deliver"])
async def test_a_resource_is_no_permission_for_a_tool_of_the_same_name(name, monkeypatch):
    monkeypatch.setattr("social_harness.runtime._tools.GUARDED", {})  # or other tests would know these names
    refusals = []

    async def tool(slot):
        pass

    async def agent(turn):
        try:
            await guarded(tool)(SLOTS[0])
        except Refused as error:
            refusals.append(str(error))

    tool.__name__ = name
    handlers = [Calendar(), Shelf(0, reversible=True)]
    policy = Policy.of(version=2, admission={"norms": [load("demand").hash]})
    async with society(agent, None, effects=handlers, policy=policy) as (ada, _):
        await ada.run(load("demand"), roles={"debtor": "Bo"}, params=DEMANDED)
    assert len(refusals) == 1
    assert "no limit" in refusals[0]


FEE_FIRST = """
norm = "fee-first"
start = "agree"
roles = { guest = "one", host = "one" }
[steps.agree]
by = "guest"
within = "1m"
acts.accept = {}
next = [{ go = "done" }]
[ends]
done = [
  { do = "pay", who = "guest", args = { to = "host", amount = "1" } },
  { do = "pay", who = "guest", consent = "agree.accept", args = { to = "host", amount = "10" } },
]
"""


@pytest.mark.parametrize(("total", "act"), [(10, "silent"), (11, "accept")])
async def test_consent_needs_room_for_the_effects_that_must_come_first(total, act):
    async def guest(turn):
        return Move("accept")

    norm = Norm.parse(FEE_FIRST)
    policy = Policy.of(
        version=2,
        limits=[{"do": "pay", "arg": "amount", "total": total}],
        standing=[{"do": "pay", "openers": ["Bo"]}],
        admission={"norms": [norm.hash]},
    )
    async with society(guest, None, effects=[Ledger("pay")], policy=policy) as (_, bo):
        outcome = await bo.run(norm, roles={"guest": "Ada", "host": "Bo"})
    assert outcome.history[0].act == act


@pytest.mark.parametrize(
    ("afterwards", "handles", "statuses"),
    [
        ({}, "pay", ["applied", "applied"]),
        ({"limits": [{"do": "pay", "arg": "amount", "each": 0}]}, "pay", ["in doubt", "declined"]),
        ({}, "book", ["in doubt", "declined"]),
    ],
    ids=["as before", "a lower limit", "no handler"],
)
async def test_an_effect_that_a_restart_cut_short_is_never_called_declined(
    afterwards, handles, statuses, tmp_path
):
    async def guest(turn):
        return Move("accept")

    async def approver(request):
        asked.append(request)
        return request.grant(owner) if len(asked) == 1 else None

    async def pay_and_hang(effect):
        paid.set()
        await anyio.sleep_forever()

    owner, bo, relay, norm = (
        Principal.generate("Ada"),
        Identity.generate("Bo"),
        Relay(),
        Norm.parse(FEE_FIRST),
    )
    ada, asked, paid, dying = owner.agent(), [], anyio.Event(), Ledger("pay")
    dying.apply = pay_and_hang
    rules = {"admission": {"norms": [norm.hash]}, "limits": [{"do": "pay", "arg": "amount", "total": 11}]}
    usual = {"relay": relay, "contacts": [bo], "approver": approver, "journal": tmp_path / "ada.db"}
    async with Harness(bo, relay=relay, contacts=[ada]) as host:
        async with Harness(ada, guest, effects=[dying], policy=Policy.of(version=2, **rules), **usual):
            await host.start(norm, roles={"guest": "Ada", "host": "Bo"})
            await paid.wait()
        policy = Policy.of(version=2, **rules | afterwards)
        async with Harness(ada, guest, effects=[Ledger(handles)], policy=policy, **usual) as restarted:
            outcome = await anext(restarted.outcomes())
    assert [each.status for each in outcome.effects] == statuses
    assert len(asked) == 1
