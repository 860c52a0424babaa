"""A stand-in's calendar, whose every change is told to the guest."""

from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime, tzinfo
from pathlib import Path

from social_harness._guests._words import Wording
from social_harness._text import Prose, say
from social_harness._times import moment
from social_harness.firewall import Effect
from social_harness.scheduling import CalendarFile

Tell = Callable[[str, str, str], Awaitable[None]]
"""Gives the guest some news: its text, its conversation, and a key that is the same if it is repeated.

It raises `Unavailable` if the guest cannot be reached.
"""


class Diary(CalendarFile):
    """A guest's meetings, as far as they were booked through its stand-in.

    The record of who organised each keeps anybody else from calling it off. An effect counts as applied
    once the guest has been told of it.
    """

    handles = ("book", "release")  # type: ignore[assignment]

    def __init__(self, path: Path, zone: tzinfo, tell: Tell) -> None:
        super().__init__(path, zone=zone, create=True)
        self._tell = tell
        self._words = Wording(zone)

    def secrets(self) -> Iterable[str]:
        """No titles, since the guest may speak of its own meetings."""
        return ()

    async def apply(self, effect: Effect) -> None:
        await super().apply(effect)
        args, organiser = effect.args, Prose(effect.names[effect.opener])
        when = self._words.time(moment(args["slot"]))
        if effect.do == "book":
            news = say(
                "{} has booked {} for {}. It lasts {} minutes.",
                *(organiser, args.get("title") or "Meeting", when, args.get("minutes", 30)),
            )
        else:
            news = say("{} has cancelled the meeting on {}.", organiser, when)
        await self._tell(str(news), effect.conversation, effect.key)

    async def cancel(self, event: str, start: float) -> None:
        """Tell the guest, and then remove the meeting. Otherwise a retry would find nothing to tell of."""
        if any(each.start.timestamp() == start for each in self.events(*_instants(start, start + 1))):
            when = self._words.time(*_instants(start))
            await self._tell(f"Its organiser has cancelled the meeting on {when}.", event, f"{event} {start}")
        await super().cancel(event, start)


def _instants(*seconds: float) -> list[datetime]:
    return [datetime.fromtimestamp(each, UTC) for each in seconds]
