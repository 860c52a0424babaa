"""Every bundled norm reaches each of its ends between real harnesses, whose agents are scripted."""

import pytest

from social_harness import Move, Policy, Principal, audit
from social_harness.norms import Norm
from tests.runtime.society import MONDAY, NAMES, SLOTS, Ledger, society

MEETING = {"slots": SLOTS[1:]}
BOOKED = {"booking": "an-earlier-conversation"}
QUESTION = {"question": "Why?"}
CASE = {"charter": "c0ffee", "within": 60}
PARAMS = {
    "amendment": CASE
    | {
        "wording": "Less",
        "wording_hash": "beef",
        "changes": [],
        "entrenched": [],
        "weight": dict.fromkeys(NAMES[:3], 1),
    },
    "appeal": CASE | {"case": "beef", "grounds": "Unfair"},
    "case": CASE
    | {"office": "court", "complaint": "Rude", "exhibits": [], "measure": "warn", "norms": [], "seconds": 60},
    "lift": CASE | {"office": "court", "case": "beef", "grounds": "Enough"},
    "notice": {},
    "alternating-offers": {"item": "A lamp", "list_price": 10},
    "bounded-chat": {"topic": "Lunch"},
    "cancel": BOOKED | {"slot": MONDAY},
    "contract-net": {"task": "Dig", "budget": 5},
    "meeting": MEETING | {"last": "Bo"},
    ("meeting", "moved"): MEETING | BOOKED | {"last": "Bo", "old": MONDAY},
    "meeting-notice": {},
    "meeting-proposal": BOOKED | MEETING | {"old": MONDAY},
    "meeting-roll-call": BOOKED
    | MEETING
    | {"meeting": "m", "purpose": "move", "earliest": MONDAY, "latest": MONDAY}
    | {"round": 1, "answer_within": 60, "within": 60},
    "meeting-series": BOOKED | MEETING,
    "reschedule": BOOKED | MEETING | {"old": MONDAY},
    "sealed-bid-auction": {"item": "A lamp"},
    "weighted-vote": {},
    **dict.fromkeys(["all-gather", "all-reduce", "all-to-all", "gather", "multicast", "scatter"], QUESTION),
}

# The acts that everyone uses when it can, best first; and the effects that must be applied.
SCRIPTS = {
    ("all-gather", "done"): ("reply", ""),
    ("all-reduce", "done"): ("reply", ""),
    ("all-reduce-meeting", "booked"): ("available", "book book book"),
    ("all-reduce-meeting", "unbooked"): ("", ""),
    ("all-to-all", "done"): ("reply", ""),
    ("alternating-offers", "agreed"): ("accept offer", "deliver pay"),
    ("alternating-offers", "no_deal"): ("offer quit", ""),
    ("amendment", "adopted"): ("yes", ""),
    ("amendment", "rejected"): ("no", ""),
    ("amendment", "no_quorum"): ("", ""),
    ("appeal", "overturned"): ("admit overturn", ""),
    ("appeal", "affirmed"): ("contest affirm", ""),
    ("bounded-chat", "closed"): ("say", ""),
    ("cancel", "cancelled"): ("cancel release", "release release release"),
    ("cancel", "kept"): ("keep", ""),
    ("case", "upheld"): ("admit uphold", ""),
    ("case", "dismissed"): ("contest dismiss", ""),
    ("contract-net", "completed"): ("propose accept done approve", "pay"),
    ("contract-net", "disputed"): ("propose accept done", ""),
    ("contract-net", "failed"): ("propose accept failure", ""),
    ("gather", "done"): ("reply", ""),
    ("group-meeting", "booked"): ("available book", "book book book"),
    ("group-meeting", "postponed"): ("postpone", ""),
    ("group-meeting", "unbooked"): ("ask_again", ""),
    ("group-meeting-private", "booked"): ("available propose", "book book book"),
    ("group-meeting-private", "postponed"): ("postpone", ""),
    ("group-meeting-private", "unbooked"): ("propose", ""),
    ("invitation", "booked"): ("invite accept", "book book book"),
    ("invitation", "dropped"): ("invite decline", ""),
    ("invitation-on-behalf", "booked"): ("ask invite accept", "book book book"),
    ("invitation-on-behalf", "dropped"): ("ask refuse", ""),
    ("lift", "lifted"): ("lift", ""),
    ("lift", "kept"): ("keep", ""),
    ("meeting", "booked"): ("available", "book book book"),
    ("meeting", "moved"): ("rank available", "book book book release release release"),
    ("meeting", "unbooked"): ("decline available", ""),
    ("meeting-notice", "sent"): ("noted", ""),
    ("meeting-proposal", "agreed"): ("agree", ""),
    ("meeting-proposal", "kept"): ("keep", ""),
    ("meeting-roll-call", "answered"): ("here", ""),
    ("meeting-roll-call", "unanswered"): ("", ""),
    ("meeting-series", "booked"): ("available", "book_weekly book_weekly book_weekly"),
    ("meeting-series", "unbooked"): ("", ""),
    ("multicast", "done"): ("reply", ""),
    ("notice", "delivered"): ("received", ""),
    ("office-hours", "booked"): ("available allocate accept", "book book book_each"),
    ("office-hours", "unbooked"): ("available allocate decline", ""),
    ("reschedule", "moved"): ("available move", "book book book release release release"),
    ("reschedule", "kept"): ("available keep", ""),
    ("scatter", "done"): ("send reply", ""),
    ("sealed-bid-auction", "sold"): ("bid", "deliver pay"),
    ("sealed-bid-auction", "unsold"): ("pass", ""),
    ("weighted-vote", "adopted"): ("motion yes", "amend amend amend"),
    ("weighted-vote", "rejected"): ("motion no", ""),
    ("weighted-vote", "no_quorum"): ("motion", ""),
    ("weighted-vote", "lapsed"): ("", ""),
}


def fill(schema, index=0):
    """The highest number, every option, or the option at `index`."""
    if options := schema.get("anyOf"):
        return fill(options[0], index)
    match schema.get("type"):
        case "integer":
            return schema["maximum"]
        case "array":
            return schema["items"].get("enum", [])
        case "object":
            return {name: fill(each, i) for i, (name, each) in enumerate(schema["properties"].items())}
    return schema["enum"][index] if "enum" in schema else "Something"


def test_no_end_is_left_out():
    assert SCRIPTS.keys() == {(name, end) for name in Norm.names() for end in Norm.load(name).ends}


@pytest.mark.parametrize(("name", "end"), SCRIPTS)
async def test_each_end_is_reached(name, end):
    norm, (acts, effects) = Norm.load(name), SCRIPTS[name, end]

    async def scripted(turn):
        act = next((act for act in acts.split() if act in turn.acts), None)
        return act and Move(act, **{field: fill(schema) for field, schema in turn.acts[act].items()})

    async def approve(request):
        return request.grant(next(each for each in principals if each.id == request.principal))

    size = sum(1 if count == "one" else 2 for count in norm.roles.values()) + (len(norm.roles) == 1)
    principals = [Principal.generate(person) for person in NAMES[:size]]
    team = [principal.agent() for principal in principals]
    unseated = iter(team)
    roles = {
        role: [next(unseated)] if count == "one" else list(unseated) for role, count in norm.roles.items()
    }
    ledger = Ledger(*norm.effects)
    policy = Policy.of(standing=[{"do": "amend", "openers": ["Ada"]}])
    async with society(
        *[scripted] * len(team), team=team, effects=[ledger], approver=approve, policy=policy
    ) as (ada, *others):
        outcome = await ada.run(name, roles=roles, params=PARAMS.get((name, end), PARAMS.get(name, MEETING)))
        theirs = [await anext(other.outcomes()) for other in others]
    assert {each.end for each in (outcome, *theirs)} == {end}
    assert sorted(effect.do for effect in ledger.applied) == effects.split()
    assert set(acts.split()[:1]) <= {said.act for said in outcome.history}
    report = audit(outcome.transcript)
    assert (report.sound, report.complete, report.end) == (True, True, end)
