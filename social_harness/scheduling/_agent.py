"""An agent that schedules by rule, with no model."""

from collections.abc import Iterable
from typing import Any

from social_harness._errors import InputError
from social_harness.runtime import Move, Turn
from social_harness.scheduling._answers import answer_proposal, answer_roll_call, negotiate, repeat
from social_harness.scheduling._calendar import Calendar
from social_harness.scheduling._norms import MEETING, POLL, PROPOSAL, ROLL_CALL, SERIES, is_bundled
from social_harness.scheduling._seating import seat
from social_harness.scheduling._slots import spelled

ASK_AGAIN = "Ask again if nothing else will do."

_OWN_WAYS = {MEETING: negotiate, SERIES: repeat, PROPOSAL: answer_proposal, ROLL_CALL: answer_roll_call}
_WAYS_OUT = ("decline", "refuse", "give_up", "keep")


class CalendarAgent:
    """Takes part in the bundled scheduling norms: offers what is free, and picks the best or earliest slot.

    It reads no free text, its principal's brief included. It acknowledges a multicast, and in other
    norms declines or stays silent.
    """

    def __init__(self, calendar: Calendar) -> None:
        self._calendar = calendar

    async def __call__(self, turn: Turn) -> Move | None:
        """The first legal act that the calendar lets us make, or else a way out."""
        try:
            await self._calendar.refresh()
        except InputError:
            if turn.norm not in (MEETING, SERIES, POLL) or "available" not in turn.acts:
                raise
            return Move("available", free=[])  # it keeps nobody waiting, and the firewall has noted the cause
        if turn.norm in _OWN_WAYS and is_bundled(turn):
            return _OWN_WAYS[turn.norm](self._calendar, turn)
        if turn.refused and "free" in turn.acts.get("available", ()):
            return Move("available", free=[])  # unlike silence, this keeps nobody waiting
        for act in turn.acts:
            if (fields := self._fields(turn, act)) is not None:
                return Move(act, **_only_values(turn, act) | fields)
        return next((Move(act) for act in _WAYS_OUT if act in turn.acts), None)

    async def _unless_at_a_loss(self, turn: Turn) -> Move | None:
        """The move, or None where a person could do better: in place of a way out, or of a refused move."""
        move = await self(turn)
        if move is None or move.act in _WAYS_OUT:
            return None
        return None if turn.refused and move.fields != {"free": []} else move

    def _fields(self, turn: Turn, act: str) -> dict[str, Any] | None:
        """What to say in that act, or None if it is not one to make now."""
        match act, turn.acts[act]:
            case "available", {"free": _} if turn.norm == POLL and len(turn.roles["invitees"]) == 1:
                return self._favourites(turn)
            case "available", {"free": _}:
                return {"free": self._free(turn, turn.options(act, "free"))}
            case "book" | "invite" | "move" | "accept", {"slot": _}:
                free, offers = self._free(turn, turn.options(act, "slot")), _offers(turn).values()
                free.sort(key=lambda slot: -self._calendar.preference(slot, turn.params))
                # If someone must be left out, it is whoever offered least: a staller gains nothing.
                best = max(free, key=lambda s: sum(len(each) for each in offers if s in each), default=None)
                return {"slot": best} if best else None
            case "ask_again", _ if any(said.fields.get("note") == ASK_AGAIN for said in turn.history[-1:]):
                return {}
            case "propose", {"options": _}:
                return {"options": turn.options(act, "options")}
            case "allocate", {"seat": shape}:
                wishes = _offers(turn)
                seats, full = seat({guest: wishes.get(guest, []) for guest in shape["properties"]})
                return {"seat": seats, "full": full}
            case "ask" | "cancel", {"reason": _} if turn.opener == turn.me:
                return {}
            case "reply", {"value": {"type": "string"}} if turn.norm == "multicast":
                return {"value": "Received."}
            case "release", _ if "booking" in turn.params:
                return {}
        return None

    def _favourites(self, turn: Turn) -> dict[str, Any]:
        """The offer of a lone invitee: only what it likes best, since whatever it offers can be booked."""
        calendar, params = self._calendar, turn.params
        free = self._free(turn, turn.options("available", "free"))
        scores = {slot: calendar.preference(slot, params) for slot in free}
        disliked = any(calendar._bargainer.dislikes(spelled(slot), params) for slot in params["slots"])
        if not scores and disliked and not turn.history:  # this depends on our wishes, not on what is free
            return {"free": [], "note": ASK_AGAIN}
        return {"free": [slot for slot, score in scores.items() if score == max(scores.values())]}

    def _free(self, turn: Turn, slots: Iterable[str]) -> list[str]:
        return sorted(self._calendar.available(slots, turn.params))


def _only_values(turn: Turn, act: str) -> dict[str, Any]:
    """The fields that leave no choice."""
    fixed = {
        field: turn.options(act, field) for field, shape in turn.acts[act].items() if "items" not in shape
    }
    return {field: options[0] for field, options in fixed.items() if len(options) == 1}


def _offers(turn: Turn) -> dict[str, list[str]]:
    """The slots that each member last said it could attend."""
    polled = {said.step for said in turn.history if "free" in said.fields}
    return {
        said.member: sorted(map(spelled, said.fields.get("free") or ()))
        for said in turn.history
        if said.step in polled
    }
