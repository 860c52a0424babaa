"""An agent that schedules by rule, with no model."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from social_harness._times import stamp
from social_harness.runtime import Move, Turn
from social_harness.scheduling._calendar import Calendar
from social_harness.scheduling._seating import seat

_WAYS_OUT = ("decline", "refuse", "give_up", "keep")


class CalendarAgent:
    """Takes part in the bundled scheduling norms: offers what is free, and picks the earliest slot.

    It reads no free text, its principal's brief included. It acknowledges a multicast, and in other
    norms declines or stays silent.
    """

    def __init__(self, calendar: Calendar) -> None:
        self._calendar = calendar

    async def __call__(self, turn: Turn) -> Move | None:
        """The first legal act that the calendar lets us make, or else a way out."""
        await self._calendar.refresh()
        if turn.refused and "free" in turn.acts.get("available", ()):
            return Move("available", free=[])  # unlike silence, this keeps nobody waiting
        for act in turn.acts:
            if (fields := self._fields(turn, act)) is not None:
                return Move(act, **_only_values(turn, act) | fields)
        return next((Move(act) for act in _WAYS_OUT if act in turn.acts), None)

    def _fields(self, turn: Turn, act: str) -> dict[str, Any] | None:
        """What to say in that act, or None if it is not one to make now."""
        match act, turn.acts[act]:
            case "available", {"free": _}:
                return {"free": self._free(turn, turn.options(act, "free"))}
            case "book" | "invite" | "move" | "accept", {"slot": _}:
                free, offers = self._free(turn, turn.options(act, "slot")), _offers(turn).values()
                # If someone must be left out, it is whoever offered least: a staller gains nothing.
                best = max(free, key=lambda s: sum(len(each) for each in offers if s in each), default=None)
                return {"slot": best} if best else None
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
        said.member: sorted(map(_spelled, said.fields.get("free") or ()))
        for said in turn.history
        if said.step in polled
    }


def _spelled(slot: object) -> str:
    return stamp(slot) if isinstance(slot, datetime) else str(slot)
