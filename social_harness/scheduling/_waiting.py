"""Puts a search aside until those whom it needs are back.

It waits in a roll call, which holds nobody's time and which the journal keeps. So the roll call says all
that is needed to go on, and `_resuming` does that when it has been answered.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from social_harness._clock import now
from social_harness.identity import Card
from social_harness.runtime import Harness, Outcome
from social_harness.scheduling import _results as results
from social_harness.scheduling._calendar import Calendar
from social_harness.scheduling._norms import MEETING
from social_harness.scheduling._notices import call_roll, cards
from social_harness.scheduling._wish import ROUNDS_MAX, Wish


async def wait_if_away(harness: Harness, calendar: Calendar, wish: Wish, last: Outcome) -> Outcome:
    """Wait if a search's `last` round lacked somebody. Returns that outcome, which then says so."""
    if last.norm != MEETING or not (_is_patient(wish) and results.cut_short(last)):
        return last
    if not await wait_to_search(harness, calendar, wish, last):
        return last
    away = results.absent(last, results.required(last)[1:])
    state = "It stays for now." if wish.moving else "It is not booked yet."
    when = f"on the return of {results.listing(away)}" if away else "as soon as it can"
    return replace(last, why=f"{state} Your agent will ask again {when}.")


async def wait_to_search(harness: Harness, calendar: Calendar, wish: Wish, last: Outcome) -> bool:
    """Have the search go on after its `last` round once all are there. False if it may not."""
    search, old, rounds = wish.search, wish.moving, last.params["round"]
    if not (search and last._particulars.principals_own and rounds < ROUNDS_MAX):
        return False
    away = results.absent(last, results.required(last)[1:])
    # A stand-in answers a roll call at once, so waiting for a silent guest only means asking it over again.
    if (away and not _is_patient(wish)) or (last.stand_ins.keys() & away and not search.keep_trying):
        return False
    if search.window[1].timestamp() <= now() or (old and not calendar._occurrence(old.booking, old.start)):
        return False
    params: dict[str, Any] = {"earliest": search.window[0], "latest": search.window[1]}
    params |= {"round": rounds, "answer_within": wish.within}
    if old:
        params |= {"purpose": "move", "meeting": old.booking, "booking": old.booking, "slots": [old.start]}
        await call_roll(harness, wish.required, params)
    else:
        params |= {"purpose": "book", "meeting": last.id, "booking": last.id, "slots": [search.window[1]]}
        params |= {"title": wish.title, "place": wish.place, "agenda": wish.agenda, "minutes": wish.minutes}
        params |= {"optional": wish.optional, **search.terms()}
        # The last invitee sifts the times first. So if that one is away again, the others give nothing away.
        params["last"] = cards(last, away)[0] if away else wish.last
        await call_roll(harness, [*wish.required, *wish.optional], params)
    return True


def _is_patient(wish: Wish) -> bool:
    """Whether a search waits for members who are away. A move always does."""
    return bool(wish.moving or (wish.search and wish.search.keep_trying))


async def wait_to_repeat(
    harness: Harness,
    booking: str,
    members: Iterable[Card],
    optional: Sequence[Card],
    starts: Sequence[datetime],
    within: int,
    rounds: int = 0,
) -> None:
    """Have those later weeks of a meeting asked for, once all who are required are there."""
    if starts and rounds < ROUNDS_MAX:
        params: dict[str, Any] = {"purpose": "repeat", "meeting": booking, "booking": booking}
        params |= {"slots": starts, "earliest": min(starts), "latest": max(starts), "optional": optional}
        await call_roll(harness, members, params | {"round": rounds, "answer_within": within})
