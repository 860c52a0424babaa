"""No peer can take more than a stated share of our event loop, disk, memory, threads or list of outcomes."""

import gc
import sys
import threading
import tracemalloc
from collections import Counter
from contextlib import AsyncExitStack, contextmanager

import anyio
import pytest

from social_harness import Move, Norm, Policy, Principal, audit
from social_harness.firewall import Screening
from tests.recovery.town import HOUR, MINUTE, THREE, poll
from tests.runtime.society import Ledger, willing

pytestmark = pytest.mark.slow

MIB = 1 << 20


async def agrees(turn):
    return Move("reply", value="yes")


def ask(harness, person, question="Agreed?"):
    return harness.start("gather", roles={"members": [person.identity]}, params={"question": question})


# The event loop

NAMES = [f"x{number}" for number in range(50)]
COSTLY = (
    "count(a for a in xs if count(b for b in xs if count(c for c in xs if a != c and b != c) > 0) > 0) > 0"
)
COMPARISONS = len(NAMES) ** 3  # that evaluating it takes, each of them at least one function call


def costly_norm(place):
    rules = {each: COSTLY if each == place else "len(xs) > 0" for each in ("opening", "act", "edge")}
    return Norm.parse(f"""
        norm = "costly"
        start = "ask"
        opener = "asker"
        types = {{ Name = "name" }}
        roles = {{ asker = "one", members = "many" }}
        params = {{ xs = "some_of(Name)" }}
        require = ["{rules["opening"]}"]
        ends = {{ done = [], failed = [] }}

        [steps.ask]
        by = "members"
        within = "5m"
        acts.yes = {{ require = ["{rules["act"]}"] }}
        acts.no = {{}}
        next = [{{ if = "{rules["edge"]}", go = "done" }}, {{ go = "failed" }}]
    """)


async def open_and_leave(opener, norm, person):
    """The opener has gone before `person` starts, so that all work from then on is that person's."""
    async with opener.harness() as harness:
        return await harness.start(norm, roles={"members": [person.identity]}, params={"xs": NAMES})


@contextmanager
def counting_calls(*, other_threads):
    """Counts the function calls of this thread, and perhaps of those that are started meanwhile."""
    calls = Counter()

    def count(frame, event, argument):
        calls[event] += 1

    sys.setprofile(count)
    threading.setprofile(count if other_threads else None)
    try:
        yield calls
    finally:
        sys.setprofile(None)
        threading.setprofile(None)


async def test_a_strangers_norm_is_neither_parsed_nor_evaluated(town, bo, monkeypatch):
    norm = costly_norm("opening")
    await open_and_leave(town.person("Eve", stranger=True), norm, bo)
    parsed = []
    parse = Norm.parse

    def spy(text, *args, **options):
        parsed.append(text)
        return parse(text, *args, **options)

    monkeypatch.setattr(Norm, "parse", spy)
    with counting_calls(other_threads=True) as calls:
        async with bo.harness() as his:
            outcome = await anext(his.outcomes())
    assert calls["call"] < COMPARISONS
    assert norm.text not in parsed
    assert (outcome.status, audit(outcome.transcript).sound) == ("declined", True)


@pytest.mark.parametrize("place", ["opening", "act", "edge"])
async def test_a_contacts_costly_norm_is_evaluated_off_the_event_loop(ada, bo, place):
    async def agent(turn):
        return Move("yes")

    norm = costly_norm(place)
    await open_and_leave(ada, norm, bo)
    with counting_calls(other_threads=False) as calls:
        async with bo.harness(agent, policy=Policy.of(admission={"norms": [norm.hash]})) as his:
            outcome = await anext(his.outcomes())
    assert (outcome.end, [said.act for said in outcome.history]) == ("done", ["yes"])
    assert calls["call"] < COMPARISONS


# Openings that we decline


async def test_a_stranger_gets_a_decline_and_we_get_an_outcome(town, bo):
    async with bo.harness() as his, town.person("Eve", stranger=True).harness() as hers:
        meeting = await poll(hers, bo, title="Lunch", minutes=45)
        outcome = await anext(his.outcomes())
    assert await bo.in_log(meeting) == ["decline"]
    assert (outcome.status, outcome.norm) == ("declined", "group-meeting")
    assert outcome.roles == {"organiser": [outcome.opener], "invitees": ["Bo"]}
    assert outcome.params["minutes"] == 45
    assert [f"{slot:%Y-%m-%d %H:%M}" for slot in outcome.params["slots"]] == [THREE]
    assert audit(outcome.transcript).sound


@pytest.mark.parametrize("stranger", [True, False], ids=["stranger", "contact"])
async def test_declined_openings_are_not_kept_in_the_journal(town, bo, stranger):
    eve = town.person("Eve", stranger=stranger)
    policy = Policy() if stranger else Policy.of(admission={"refuse": ["gather"]})
    async with bo.harness(policy=policy), eve.harness() as hers:
        before = bo.journal_bytes()
        for _ in range(20):
            await (await ask(hers, bo, "\N{GRINNING FACE}" * 20_000)).outcome()
        await anyio.sleep(MINUTE)
    async with bo.harness(policy=policy):  # which must not take them for new ones
        await anyio.sleep(MINUTE)
    assert [outcome.status for outcome in bo.outcomes] == ["declined"] * 20
    assert bo.journal_bytes() - before < 20 * 2000


async def test_all_strangers_together_get_two_thousand_declines_an_hour(town, ada, cy):
    town.jump(HOUR - town.clock() % HOUR)
    for name in ("Eve", "Mal"):
        async with town.person(name, stranger=True).harness() as theirs:
            for _ in range(1010):
                await ask(theirs, cy)
    async with cy.harness(agrees), ada.harness() as hers:
        assert (await hers.gather(["Cy"], "Agreed?")).values == {"Cy": "yes"}
        await anyio.sleep(5 * MINUTE)
        statuses = Counter(outcome.status for outcome in cy.outcomes)
        assert 2000 <= statuses["declined"] < 2015  # the allowance refills while they are being read
        assert (statuses["ended"], cy.network.sent.count("decline")) == (1, statuses["declined"])
        town.jump(2 * HOUR)
        async with town.person("Sam", stranger=True).harness() as theirs:
            question = await ask(theirs, cy)
            await anyio.sleep(5 * MINUTE)
    assert cy.told(question) == ["declined"]


# Large logs


@pytest.mark.parametrize("restart", [False, True])
async def test_noise_is_kept_only_up_to_a_limit_and_the_meeting_is_still_booked(town, ada, bo, cy, restart):
    async with ada.harness() as hers, AsyncExitStack() as running:
        await running.enter_async_context(bo.harness(bo.after(MINUTE)))
        meeting = await poll(hers, bo, cy, quorum=1)
        await cy.make_noise(meeting, count=24, size=780_000)  # 1 MiB each, once encoded
        await anyio.sleep(2 * MINUTE)
        assert bo.journal_bytes() < 10 * MIB
        if restart:
            await running.aclose()
            await running.enter_async_context(bo.harness())
        await anyio.sleep(15 * MINUTE)
    assert ada.booked == bo.booked == [THREE]
    assert bo.journal_bytes() < 10 * MIB
    (outcome,) = bo.outcomes
    report = audit(outcome.transcript)
    assert (outcome.end, report.sound, report.complete) == ("booked", True, False)


async def test_noise_does_not_stay_in_memory(town, ada, bo, cy):
    async with ada.harness() as hers:
        meeting = await poll(hers, bo, cy, quorum=1)
    await cy.make_noise(meeting, count=40, size=780_000)
    tracemalloc.start()
    try:
        async with bo.harness():
            await anyio.sleep(MINUTE)
            assert bo.network.sent == ["say"]  # so he has read it all
            town.relay.close()
            gc.collect()
            held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 20 * MIB


async def test_large_legal_moves_are_all_kept(ada, bo):
    norm = Norm.parse("""
        norm = "drafts"
        start = "write"
        roles = { members = "many" }
        params = { draft = "schema()" }
        ends = { done = [] }

        [steps.write]
        by = "members"
        within = "5m"
        acts.send.fields.text = "json(draft)"
        next = [{ go = "write", max = 15 }, { go = "done" }]
    """)

    async def writer(turn):
        return Move("send", text="x" * 600_000)

    options = {"policy": Policy.of(admission={"norms": [norm.hash]}), "effects": []}
    async with bo.harness(writer, **options) as his, ada.harness(writer, **options):
        outcome = await his.run(norm, roles={"members": ["Ada", "Bo"]}, params={"draft": {"type": "string"}})
    report = audit(outcome.transcript)
    assert [said.act for said in outcome.history] == ["send"] * 32
    assert (report.sound, report.complete, report.end) == (True, True, "done")
    assert bo.journal_bytes() > 32 * 600_000


# Threads


class Trap:
    """Holds every thread that passes while it is set, until the block ends."""

    def __init__(self):
        self.is_set = True
        self.caught = []
        self._opened = threading.Event()

    def __enter__(self):
        return self

    def __exit__(self, *raised):
        self._opened.set()

    def around(self, function):
        def trapped(*args):
            if self.is_set:
                self.caught.append(threading.current_thread())
                self._opened.wait()
            return function(*args)

        return trapped

    async def count_once_full(self):
        """How many it has caught, a little while after the fortieth."""
        with anyio.move_on_after(30):
            while len(self.caught) < 40:
                await anyio.sleep(0.05)
        await anyio.sleep(0.3)
        return len(self.caught)


def offers(turn):
    return Move("available", free=turn.options("available", "free"))


@pytest.mark.parametrize(
    ("callback", "peers"),
    [("agent", 1), ("handler", 1), ("screen", 1), ("approver", 1), ("agent", 3)],
    ids=["agent", "handler", "screen", "approver", "strangers"],
)
async def test_one_peers_hung_calls_leave_threads_for_the_others(town, ada, callback, peers):
    principal = Principal.generate("Bo")
    bo = town.person("Bo", identity=principal.agent())
    crowd = [town.person(f"Eve{number}", stranger=peers > 1) for number in range(peers)]
    trap = Trap()
    handler = Ledger()
    options = {"agent": willing, "effects": [handler]}
    approvals = {}
    if callback == "agent":
        options["agent"] = trap.around(offers)
    elif callback == "handler":
        handler.apply = trap.around(handler.applied.append)
    elif callback == "screen":
        options["screen"] = trap.around(lambda text, rules: Screening(True))
    else:
        options["approver"] = trap.around(lambda request: request.grant(principal))
        approvals = {"acts": ["available"], "per_peer_daily": 100}
    policy = Policy.of(admission={"strangers": "admit"}, approvals=approvals)

    async with bo.harness(policy=policy, **options), ada.harness() as hers, AsyncExitStack() as running:
        with trap:
            for eve in crowd:
                theirs = await running.enter_async_context(eve.harness(willing, effects=[Ledger()]))
                for number in range(45 // peers):
                    await poll(theirs, bo, title=f"{eve.identity.card.name}'s meeting {number}")
            assert await trap.count_once_full() == 40
            trap.is_set = False
            outcome = await (await poll(hers, bo, title="Review", within=8)).outcome()
    assert outcome.reports.get("Bo") == [("book", "applied")]


async def test_a_thread_that_outlives_its_turn_counts_until_it_returns(town, ada, cy):
    trap = Trap()
    async with cy.harness(trap.around(lambda turn: Move("reply", value="yes"))), ada.harness() as hers:
        with trap:
            first = [await ask(hers, cy, f"Question {number}?") for number in range(40)]
            assert await trap.count_once_full() == 40
            town.freeze(5 * MINUTE)
            for question in first:
                await question.outcome()
            last = await ask(hers, cy)
            await anyio.sleep(1)
            assert len(trap.caught) == 40
        assert [said.act for said in (await last.outcome()).history] == ["reply"]


# Outcomes that nobody has read


@pytest.mark.parametrize(
    ("crowd", "stranger", "refused"),
    [(1, True, []), (300, True, []), (300, False, ["gather"]), (1, False, [])],
    ids=["a stranger", "many strangers", "many declined contacts", "a contact"],
)
async def test_a_flood_of_outcomes_pushes_out_only_its_own_oldest(town, ada, cy, crowd, stranger, refused):
    flooders = [town.person(f"Eve{number}", stranger=stranger) for number in range(crowd)]
    policy = Policy.of(admission={"refuse": refused})

    async def agent(turn):
        return await (agrees if "reply" in turn.acts else cy.agent)(turn)

    async with cy.harness(agent, policy=policy) as harness:
        async with ada.harness() as hers:
            meeting = await poll(hers, cy)
            await anyio.sleep(MINUTE)
        flood = []
        for eve in flooders:
            async with eve.harness(contacts=[]) as theirs:
                for _ in range(300 // crowd):
                    flood.append((await ask(theirs, cy)).id)
                    await anyio.sleep(1)
        unread = []
        with anyio.move_on_after(MINUTE):
            async for outcome in harness.outcomes():
                unread.append(outcome.id)
    assert unread == [meeting.id, *flood[-255:]]
