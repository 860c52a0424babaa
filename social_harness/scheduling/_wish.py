"""What an organiser wants, in a form that a later harness can take up again."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from social_harness._clock import now
from social_harness._errors import InputError
from social_harness.identity import Card
from social_harness.runtime import Outcome
from social_harness.scheduling._calendar import Calendar, instant
from social_harness.scheduling._events import Event
from social_harness.scheduling._hours import Interval

ROUNDS_MAX = 16


class Search(NamedTuple):
    """What each round says of the whole search, since only conversations outlast a restart.

    Its times travel as numbers. As dates, every firewall would take them for times that were asked about.
    """

    id: int
    window: Interval
    weeks: int = 1
    skip: Collection[date] = ()
    keep_trying: bool = False

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Search":
        """The search to which a round belongs."""
        window = instant(params["earliest"]), instant(params["latest"])
        return cls(params["search"], window, params["weeks"], skipped(params), params["keep_trying"])

    def params(self) -> dict[str, Any]:
        """The parameters from which `of` reads it back."""
        earliest, latest = (int(each.timestamp()) for each in self.window)
        return {"search": self.id, "earliest": earliest, "latest": latest, **self.terms()}

    def terms(self) -> dict[str, Any]:
        """Those of the parameters that a roll call has too."""
        skip = sorted(day.toordinal() for day in self.skip)
        return {"weeks": self.weeks, "skip": skip, "keep_trying": self.keep_trying}


@dataclass(frozen=True, kw_only=True)
class Wish:
    """The meeting that an organiser wants."""

    required: Sequence[Card]
    optional: Sequence[Card] = ()
    minutes: int
    title: str
    place: str = ""
    agenda: str = ""
    within: int
    """The seconds that each member has for an answer."""
    brief: str = ""
    moving: Event | None = None
    """The booked meeting for which this is a new time."""
    quorum: int | None = None
    """How many invitees are enough, whoever they are."""
    plain: bool = False
    """Whether to use only the norms of the first release."""
    per_round: int | None = None
    keep_trying: bool = False
    """Whether to go on by ourselves if a required member is away, or our own harness stops."""
    resumes: bool = False
    """Whether to go on after our own harness has stopped, even if we do not wait for others."""
    search: Search | None = None
    """It is set, for a wish that keeps trying or resumes, once the window is known."""
    opened: Callable[[str], object] = lambda conversation: None
    """Is told the id of each round."""

    @property
    def last(self) -> Card:
        """Who has the last word. That is a guest if there is one, since it then has the least to do."""
        return next((card for card in reversed(self.required) if card.host), self.required[-1])

    def __post_init__(self) -> None:
        if not 1 <= self.within <= 7 * 86_400:
            raise InputError("`within`, the time for an answer, is from one second to seven days")


def wish_in(outcome: Outcome, within: int) -> Wish:
    """The new meeting that a round or a roll call was about."""
    params, cards = outcome.params, outcome._particulars.cards
    invitees = sorted(outcome.roles["invitees"], key=lambda name: name == params["last"])
    return Wish(
        required=[cards[name] for name in invitees if name not in params["optional"]],
        optional=[cards[name] for name in invitees if name in params["optional"]],
        minutes=params["minutes"],
        title=params["title"],
        place=params["place"],
        agenda=params["agenda"],
        within=within,
    )


@contextmanager
def attending(calendar: Calendar, search: Search | None) -> Iterator[None]:
    """Mark a search as led by the caller during the block, so that `follow_up` leaves it alone."""
    id = search.id if search else 0
    calendar._searches[id] = None
    try:
        yield
    finally:
        calendar._searches.pop(id, None)


def new_id(calendar: Calendar) -> int:
    """An id for a new search: the time in milliseconds, so that it differs from any before a restart."""
    return max([int(now() * 1000), *(each + 1 for each in calendar._searches)])


def skipped(params: Mapping[str, Any]) -> set[date]:
    """The dates that the parameters of a round or a roll call leave out."""
    return set(map(date.fromordinal, params["skip"]))
