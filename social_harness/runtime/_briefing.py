"""Puts together what an agent is shown on its turn."""

from datetime import UTC, datetime
from typing import Any

from social_harness._conversation import ASKERS_MAX, Asker
from social_harness._moves import Menu
from social_harness.runtime._opening import Origin
from social_harness.runtime._outcome import Conversation, Outcome
from social_harness.runtime._seat import Seat
from social_harness.runtime._side import Side
from social_harness.runtime._turn import Turn
from social_harness.runtime._view import View


class Withdraw(Exception):
    """The policy takes us out of the conversation."""


async def describe(seat: Seat, side: Side, view: View, menu: Menu, until: float) -> tuple[Turn, Origin]:
    """The turn, and the origin of whatever the agent opens during it."""
    fold, norm = seat.fold, seat.fold.norm
    step = fold.step
    assert step
    view.until = seat.clock() + (until - seat.clock()) / 2  # a slow screen leaves the agent half
    # An unknown norm's descriptions are the opener's text.
    about = norm.about if norm.bundled else await view.text(fold.opener, norm.about)
    schema = await view.schema(menu)
    params, history = await view.params(), await view.history()
    schema = await view.choices(schema)
    if view.objection:
        raise Withdraw(view.objection)
    origin = _origin(seat, view)

    async def start(*args: Any, **options: Any) -> Conversation:
        with origin.current():
            return await side.start(*args, **options)

    async def run(*args: Any, **options: Any) -> Outcome:
        with origin.current():
            return await side.run(*args, **options)

    turn = Turn(
        conversation=seat.id,
        norm=norm.name,
        about=about,
        step=step.name,
        me=view.names[seat.me],
        role=fold.role_of(seat.me),
        roles=view.roles,
        opener=view.names[fold.opener],
        params=params,
        history=history,
        schema=schema,
        deadline=datetime.fromtimestamp(until, UTC),
        brief="\n".join(filter(None, [side.brief, seat.brief])),
        asked_by=view.asked_by,
        memory=side.memory,
        open=run,
        start=start,
    )
    return turn, origin


def _origin(seat: Seat, view: View) -> Origin:
    """Whoever the agent has heard from may be why it opens another conversation.

    The opener's own list gets half of the room, so that it cannot crowd the opener out.
    """
    replica = seat.replica
    heard = dict.fromkeys(member for member in (replica.opener, *view.authors) if member != seat.me)
    askers = (
        *replica.terms.asked_by[: ASKERS_MAX // 2],
        *(Asker(replica.cards[m].chain, seat.id) for m in heard),
    )
    return Origin(seat.id, askers[:ASKERS_MAX])
