"""What the rule-based agent says in a negotiation, and in the norms that follow a booking."""

from dataclasses import replace

from social_harness.firewall._internal import Poll, Progress
from social_harness.runtime import Move, Turn
from social_harness.scheduling._bargaining import USUAL_COST, told
from social_harness.scheduling._calendar import Calendar
from social_harness.scheduling._candidates import SHORTLIST
from social_harness.scheduling._slots import spelled


def negotiate(calendar: Calendar, turn: Turn) -> Move:
    """Offer what the firewall leaves us, with its costs; or if we have the last word, choose."""
    options = turn.options("available", "free")
    if turn.refused:
        # A denial leaves an act only its empty offer. Further rounds would ask the principal all over again.
        denied = not all(turn.options(act, "free") for act in ("available", "rank") if act in turn.acts)
        return Move("decline") if denied and "decline" in turn.acts else Move("available", free=[])
    poll = _poll(turn)
    if turn.step == "choose":
        ranks = calendar._bargainer.ranks(options, poll)
        return Move("available", free=sorted(ranks, key=lambda slot: (ranks[slot], slot))[:1])
    costs = calendar._bargainer.costs(options, poll.params)
    free = sorted(costs)
    if turn.step == "propose" and turn.params["doubtful"]:  # the point of sifting is a list that is short
        free = sorted(sorted(costs, key=lambda slot: (costs[slot], slot))[:SHORTLIST])
    if "rank" not in turn.acts or all(told(costs[slot]) == USUAL_COST for slot in free):
        return Move("available", free=free)
    return Move("rank", free=free, costs=[told(costs[s]) if s in free else 0 for s in poll.params["slots"]])


def repeat(calendar: Calendar, turn: Turn) -> Move:
    """Every later week that we can make."""
    options = [] if turn.refused else turn.options("available", "free")
    return Move("available", free=sorted(calendar._bargainer.costs(options, turn.params)))


def answer_proposal(calendar: Calendar, turn: Turn) -> Move:
    """Put an attendee's wish to the principal, if we could make any of its times."""
    meeting = calendar._occurrence(turn.params["booking"], turn.params["old"])
    if turn.refused or not (meeting and turn.opener in meeting.guests):
        return Move("keep")
    free = sorted(calendar.available(turn.options("agree", "free"), turn.params))
    return Move("agree", free=free) if free else Move("keep")


def answer_roll_call(calendar: Calendar, turn: Turn) -> Move:
    """Say which of the meetings that it asks about are in our calendar."""
    slots = sorted(turn.params["slots"])
    return Move("here", written=[bool(calendar._occurrence(turn.params["meeting"], slot)) for slot in slots])


def _poll(turn: Turn) -> Poll:
    """The turn as the firewall put it to the calendar."""
    replies = [
        replace(said, fields={**said.fields, "free": list(map(spelled, said.fields.get("free") or ()))})
        for said in turn.history
    ]
    params = {**turn.params, "slots": sorted(map(spelled, turn.params["slots"]))}
    return Poll(turn.conversation, turn.norm, params, Progress(turn.step, 0, replies), turn.me, (), None)
