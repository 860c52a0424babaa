"""What notifications say.

They pass through other people's servers and show on locked screens. So without `details` they have only our
own words, counts and links. Even a deadline is left out, since it can be the start of a meeting.
"""

from collections.abc import Sequence
from datetime import datetime, time, timedelta
from typing import NamedTuple

from social_harness._errors import InputError
from social_harness._local_times import localised
from social_harness._text import quote
from social_harness._times import stamp
from social_harness.daily._headings import notification_heading
from social_harness.daily._history import blocked
from social_harness.daily._home import Home
from social_harness.daily._notify_services import Message
from social_harness.daily._places import inbox_url, waiting_turns

LISTED_MAX = 5  # of each kind, in one message


class Item(NamedTuple):
    """An approval or a turn that waits. Its `details` are private, and the first is a heading."""

    path: str
    needs: str
    expires: float
    details: Sequence[str]


def waiting_items(home: Home) -> list[Item]:
    """The approvals and turns that wait, the most urgent first."""
    approvals = [
        Item(f"/approvals/{id}", "approval", request.expires, request.plain or [request.summary])
        for id, request in home.approvals.waiting().items()
    ]
    turns = [
        Item(f"/turns/{id}", "answer", turn.deadline, [notification_heading(turn)])
        for id, turn in waiting_turns(home).waiting().items()
    ]
    return sorted(approvals + turns, key=lambda item: item.expires)


class Texts:
    """Writes one home's messages. Its methods read files, and `digest` may wait for a calendar's server."""

    def __init__(self, home: Home, details: bool) -> None:
        self._home = home
        self._details = details
        self._zone = home.zone()

    def one(self, item: Item, *, reminder: bool) -> Message:
        """The message about a single item."""
        title = f"A request waits for your {item.needs}"
        lines = ["It expires soon." if reminder else "Your inbox has the request."]
        if self._details:
            deadline = datetime.fromtimestamp(item.expires, self._zone)
            lines = [*self._private(item.details), f"Answer by {deadline:%a %d %b %H:%M %Z}."]
        return self._message(f"Reminder: {title.lower()}" if reminder else title, lines, item.path)

    def several(self, new: Sequence[Item], expiring: Sequence[Item]) -> Message:
        """One message about many items."""
        lines = [
            *self._section("New", [item.details[0] for item in new]),
            *self._section("Expiring soon", [item.details[0] for item in expiring]),
        ]
        return self._message(f"{len(new) + len(expiring)} requests wait for you", lines, "/")

    def digest(self, waiting: Sequence[Item], since: float, until: float) -> Message | None:
        """The daily summary, or None if there is nothing to say."""
        lines = [
            *self._section("Waiting for you", [item.details[0] for item in waiting]),
            *self._meetings(until),
            *self._blocked(since, until),
        ]
        return self._message("Your agent's daily digest", lines, "/") if lines else None

    def test(self) -> Message:
        return self._message("A test from your agent", ["Notifications reach you here."], "/")

    def _meetings(self, at: float) -> list[str]:
        """The lines about the meetings that agents have booked, from that time to the end of its day."""
        start = datetime.fromtimestamp(at, self._zone)
        midnight = datetime.combine(start.date() + timedelta(days=1), time(), self._zone)
        try:
            calendar = self._home.calendar()
            meetings = [each for each in calendar.events(start, midnight) if each.booking] if calendar else []
        except InputError:
            return ["Your calendar cannot be read."]
        listed = [f"{each.start.astimezone(self._zone):%H:%M} {quote(each.title)}" for each in meetings]
        return self._section("Meetings today", listed)

    def _blocked(self, since: float, until: float) -> list[str]:
        """The conversations of that time in which the firewall stopped something, each with one reason."""
        found = []
        try:
            for record in self._home.history:
                if stamp(since) <= record.at < stamp(until) and (reasons := blocked(record)):
                    found.append(f"Opened by {quote(record.opener)}: {reasons[0]}")
        except InputError:
            return ["Your history cannot be read."]
        return self._section("Conversations in which your agent blocked something", found)

    def _section(self, heading: str, details: Sequence[str]) -> list[str]:
        listed = (f"• {line}" for line in self._private(details))
        return [f"{heading}: {len(details)}", *listed] if details else []

    def _private(self, lines: Sequence[str]) -> list[str]:
        """The one way by which private text gets into a message."""
        if not self._details:
            return []
        more = [f"and {len(lines) - LISTED_MAX} more"] if len(lines) > LISTED_MAX else []
        return [localised(line, self._zone) for line in lines[:LISTED_MAX]] + more

    def _message(self, title: str, lines: list[str], path: str) -> Message:
        return Message(title, lines, inbox_url(self._home) + path)
