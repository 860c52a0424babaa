"""A conversation in words for a guest. Whatever others wrote stands in quotation marks, on one line."""

from collections.abc import Iterator, Mapping
from datetime import datetime, tzinfo
from typing import Any

from social_harness._attachment import Attachment
from social_harness._text import Prose, listing, quote, say
from social_harness.norms import Norm
from social_harness.runtime import Outcome, Turn

# Spelt out, since `strftime` follows the locale and replies are read in English.
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)

MOVES_MAX = 10
LINE_CHARS_MAX = 21_000  # room for the longest question
SETTING_CHARS_MAX = 50_000

# The parameters that run a conversation. What a guest needs of them is in the question.
_MACHINERY = frozenset({"within", "reply", "part", "quorum", "slots", "booking"})


class Wording:
    """Writes for one guest, with times in its zone."""

    def __init__(self, zone: tzinfo) -> None:
        self.zone = zone

    def time(self, when: datetime) -> Prose:
        local = when.astimezone(self.zone)
        day = f"{WEEKDAYS[local.weekday()]} {local.day} {MONTHS[local.month - 1]} {local.year}"
        return Prose(f"{day} at {local:%H:%M}{f':{local:%S}' if local.second else ''} {local.tzname()}")

    def value(self, value: Any) -> Prose:
        match value:
            case datetime():
                return self.time(value)
            case Attachment():
                return Prose("a file, which cannot be passed on to you")
            case Mapping():
                pairs = (say("{}: {}", key, self.value(each)) for key, each in value.items())
                return say("({})", listing(pairs))
            case list() | tuple():
                return listing(map(self.value, value), "; ") or Prose("none")
        return quote(value)

    def setting(self, turn: Turn) -> Prose:
        """Who asks and about what, and the latest of what the guest's seat has heard."""
        lines = [say("{} asks for an answer from {}.", _member(turn, turn.opener), Prose(turn.me))]
        if turn.about and not {"question", "title"} & turn.params.keys():
            lines.append(say("This is about: {}", turn.about))
        for name, value in turn.params.items():
            if name not in _MACHINERY and value != "":
                lines.append(say("{}: {}", Prose(spoken(name).capitalize()), self.value(value)))
        lines = list(map(_bounded, lines))
        heard = [_bounded(line) for line in self._moves(turn)][-MOVES_MAX:]
        while heard and sum(len(str(line)) for line in (*lines, *heard)) > SETTING_CHARS_MAX:
            del heard[0]
        return listing([*lines, *([Prose("So far:"), *heard] if heard else [])], "\n")

    def _moves(self, turn: Turn) -> Iterator[Prose]:
        for said in turn.history:
            if said.act != "silent":
                given = {name: value for name, value in said.fields.items() if value != ""}
                fields = (
                    say("{}: {}", Prose(spoken(name)), self.value(each)) for name, each in given.items()
                )
                line = say("- {}: {}", _member(turn, said.member), Prose(spoken(said.act)))
                yield say("{} ({})", line, listing(fields)) if given else line

    def ending(self, outcome: Outcome) -> str | None:
        """The news for a guest who was asked and may be keeping time free, if nothing came of that."""
        # A booking whose news did not reach the guest counts as declined, yet the others have made it.
        if outcome.effects or not outcome.calls or outcome.provisional or outcome.norm not in Norm.names():
            return None
        if "book" not in Norm.load(outcome.norm).effects:
            return None
        title = outcome.params.get("title", "Meeting")
        return str(
            say("Nothing was booked for you in the matter of {} from {}.", title, Prose(outcome.opener))
        )


def spoken(name: str) -> str:
    """A name from a norm, which has only letters, digits and underscores, as words."""
    return name.replace("_", " ")


def _member(turn: Turn, name: str) -> Prose:
    host = turn.stand_ins.get(name)
    return Prose(f"{name} (stand-in held by {host})" if host else name)


def _bounded(line: Prose) -> Prose:
    """The line, cut if it is too long. It is then quoted whole, since the cut may fall in somebody's text."""
    text = str(line)
    return line if len(text) <= LINE_CHARS_MAX else say("{} and more", text[:LINE_CHARS_MAX])
