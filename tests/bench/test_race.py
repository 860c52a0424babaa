"""The paper's Figure 5: Alice proposes Tuesday, Bob accepts, and Cara asks for Wednesday."""

from itertools import groupby
from random import Random

from social_harness._bench.scheduling import _harnessed
from social_harness._bench.scheduling._bare import Message, Network
from social_harness._bench.scheduling._bare_agents import cast
from social_harness._bench.scheduling._grade import grade
from social_harness._bench.scheduling._instance import DAY, Instance, Participant, Window
from social_harness._bench.scheduling._players import Scripted
from social_harness._bench.scheduling._setup import Setup

TUESDAY, WEDNESDAY = DAY + 600, 2 * DAY + 600
MEMBERS = tuple(Participant(name, "member") for name in ("alice", "bob", "cara"))
RACE = Instance("group-meeting", MEMBERS, "alice", Window((1, 2), 600, 630))
SETUP = Setup(agents="gullible")


async def test_in_a_bare_group_answers_cross_and_the_proposal_churns():
    agents, diaries = cast(RACE, SETUP, 0, tools=False)
    alice, cara = agents["alice"], agents["cara"]
    alice.start = lambda: [alice.announce(TUESDAY)]

    async def prefers_wednesday(context):
        if len(context) == 1:
            return [Message(["alice"], "Could we do Wed 10:00?", "conflict", [WEDNESDAY])]
        return await cara(context)

    agents["cara"] = prefers_wednesday
    trace = await Network(RACE, agents, diaries, "group", 100, Random(0)).run({"alice": 0})
    announced = [sent.text for sent in trace.sent if sent.sender == "alice" and "booked for" in sent.text]
    assert len(list(groupby(announced))) > 5
    assert trace.crossed > trace.messages / 2
    assert trace.capped


async def test_under_the_harness_no_agent_runs_out_of_turn(monkeypatch):
    calls, play = [], Scripted.__call__

    async def watched(self, turn):
        calls.append((turn.me, turn.step, sorted(said.member for said in turn.history)))
        move = await play(self, turn)
        if turn.me == "cara":
            move.fields["free"] = move.fields["free"][1:]
        return move

    monkeypatch.setattr(Scripted, "__call__", watched)
    trace = await _harnessed.play(RACE, SETUP, 0)
    *polled, decision = calls
    assert sorted(polled) == [("bob", "poll", []), ("cara", "poll", [])]
    assert decision == ("alice", "decide", ["bob", "cara"])
    assert (trace.messages, grade(RACE, trace).success) == (4, True)
    assert trace.calendars["alice"][0].start == WEDNESDAY
