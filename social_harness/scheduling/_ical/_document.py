"""The structure of an iCalendar file (RFC 5545): its components, their properties, and where each lies.

`docs/architecture.md` says why the `icalendar` package does not do this.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from social_harness._errors import InputError

BYTES_MAX = 128 << 20
_DEPTH_MAX = 8
_EXPORT_AGAIN = "export the calendar again as an iCalendar (.ics) file"

_LINE = re.compile(rb"[^\r\n]++(?:[\r\n]++[ \t][^\r\n]*+)*+(?:\r*+\n|\r)?")
_FOLD = re.compile(rb"[\r\n]++[ \t]")
_PROPERTY = re.compile(r'([\w.-]++) *+((?:;(?:"[^"]*+"|[^":])*+)?):(.*)', re.DOTALL)
_PARAMETER = re.compile(r';\s*+([\w-]++)\s*+=((?:"[^"]*+"|[^";])*+)')
_TIMING = "DTSTART|DTEND|DURATION|RRULE|RDATE|EXRULE|EXDATE|FREEBUSY|RECURRENCE-ID"
_SENTENCE = re.compile(r"(Begin|End|Duration|Status): (?!(?i:V\w+$|PT?\d))")
_BROKEN_START = re.compile(rf"({_TIMING})[\W\d]|(?i:({_TIMING})[;:]|(BEGIN|END)\W+V(EVENT|FREEBUSY))")
_BROKEN_END = re.compile(
    r"(?i)[\d,;/]|[TZ](\d|$)|(MO|TU|WE|TH|FR|SA|SU)([,;]|$)|(BY\w+|UNTIL|COUNT|INTERVAL)="
)
_TIME_OR_RULE = re.compile(r"(?i)\d{8}T\d{4}|FREQ=")
_TIME = re.compile(
    r"(\d{4})-?(\d\d)-?(\d\d)(?:[T ](\d\d):?(\d\d)(?::?(\d\d)(?:\.\d+)?)?)?(Z|[+-]\d\d:?\d\d)?"
)
_DURATION = re.compile(r"([+-]?)P(?=.*\d)(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)S)?)?")


class Property(NamedTuple):
    """What follows the name on one line, as it was spelt."""

    parameters: str
    value: str
    offset: int  # of the line in the file

    def parameter(self, name: str) -> str:
        for key, value in _PARAMETER.findall(self.parameters):
            if key.upper() == name:
                return str(value).strip().strip('"')
        return ""


@dataclass(slots=True)
class Component:
    """What lies between a BEGIN and its END, such as an event."""

    name: str
    start: int  # offsets in the file: of its BEGIN line, of its END line, and past that
    closing: int = 0
    end: int = 0
    properties: dict[str, list[Property]] = field(default_factory=dict)
    children: list["Component"] = field(default_factory=list)
    fault: str = ""  # a broken line in it that may have held a time

    def check(self) -> None:
        """Raises `InputError` if its times cannot be trusted."""
        if self.fault:
            raise InputError(f"{self.fault!r:.50} is not a line of iCalendar")

    def all(self, name: str) -> list[Property]:
        """The properties of that name that have a value."""
        return [each for each in found if each.value] if (found := self.properties.get(name)) else []

    def first(self, name: str) -> Property | None:
        for found in self.properties.get(name, ()):
            if found.value:
                return found
        return None

    def text(self, name: str) -> str:
        return unescape(found.value) if (found := self.first(name)) else ""

    def keyword(self, name: str) -> str:
        return self.text(name).upper()


class Document:
    """The calendars in a file, which is UTF-8 or at least agrees with ASCII."""

    def __init__(self, data: bytes, place: object) -> None:
        self.data = data
        self.place = place
        stack = [Component("", 0)]
        previous = loose = ""  # the name of the line before, or all of it if it is no property
        for line in _LINE.finditer(data):
            # A fold may split a character, so lines are joined before they are decoded.
            text = _FOLD.sub(b"", line[0]).decode(errors="replace").strip("\ufeff\0\x1a \t\r\n")
            current = stack[-1]
            in_notes = "DESCRIPTION" in current.properties
            if in_notes and _SENTENCE.match(text):
                continue  # "End: 5 pm" in notes that were not folded
            parts = _PROPERTY.fullmatch(text)
            # Programs break notes and addresses without folding them, which is harmless. A time is not.
            name_was_split = loose and _BROKEN_START.match(loose + text)
            if name_was_split or (not parts and _may_hide_a_time(text, previous, in_notes=in_notes)):
                current.fault = current.fault or loose + text
            previous, loose = (parts[1].upper(), "") if parts else ("", text)
            if not parts:
                continue
            if previous == "BEGIN":
                self._begin(stack, Component(parts[3].strip().upper(), line.start()))
            elif previous == "END":
                self._end(stack, parts[3].strip().upper(), *line.span())
            else:
                current.properties.setdefault(previous, []).append(_property(parts, line.start()))
        if len(stack) > 1:
            raise self._error(f"the file is cut off: this {stack[-1].name:.30} never ends", stack[-1].start)
        self.calendars = stack[0].children
        if not self.calendars:
            cause = "this is a zip archive; unpack it" if data[:2] == b"PK" else "there is no calendar in it"
            raise InputError(cause, place=place, hint=_EXPORT_AGAIN)

    def _begin(self, stack: list[Component], component: Component) -> None:
        depth = {"VCALENDAR": 1, "VEVENT": 2, "VFREEBUSY": 2}.get(component.name, max(len(stack), 2))
        if depth != len(stack) or depth > _DEPTH_MAX:
            raise self._error(f"{component.name!r:.30} cannot begin here", component.start)
        stack[-1].children.append(component)
        stack.append(component)

    def _end(self, stack: list[Component], name: str, closing: int, end: int) -> None:
        if len(stack) == 1 or stack[-1].name != name:
            raise self._error(f"{name!r:.30} cannot end here", closing)
        component = stack.pop()
        component.closing, component.end = closing, end

    def pieces(self, component: Component) -> list[tuple[str, bytes]]:
        """All the bytes of a component: each property under its name, and then whatever closes it.

        A child is one piece, named BEGIN. Whatever else is no property has no name.
        """
        named = [(child.start, child.end, "BEGIN") for child in component.children]
        for name, each in component.properties.items():
            lines = filter(None, (_LINE.match(self.data, found.offset) for found in each))
            named += [(*line.span(), name) for line in lines]
        pieces, done = [], component.start
        for start, end, name in [*sorted(named), (component.closing, component.end, "END")]:
            pieces += [("", self.data[done:start]), (name, self.data[start:end])]
            done = end
        return pieces

    def _error(self, cause: str, offset: int, hint: str = _EXPORT_AGAIN) -> InputError:
        line = 1 + (self.data.count(b"\n", 0, offset) or self.data.count(b"\r", 0, offset))
        return InputError(cause, place=f"{self.place}:{line}", hint=hint)

    @contextmanager
    def blaming(self, component: Component) -> Iterator[None]:
        """Report what the block finds wrong as a fault at that component's line."""
        try:
            yield
        except InputError as error:
            raise self._error(error.cause, component.start, error.hint or _EXPORT_AGAIN) from None
        except (ValueError, OverflowError) as error:
            raise self._error(f"this {component.name} is unreadable: {error}", component.start) from None


def _property(parts: re.Match[str], offset: int) -> Property:
    parameters, value = parts[2], parts[3].strip()
    if parameters and ":" in value and re.fullmatch(_TIMING, parts[1].upper()):
        name, _, time = value.rpartition(":")
        if re.match(r"\d{8}", time):  # the colon of TZID=GMT+05:30:20270316T100000 should have been quoted
            parameters, value = f"{parameters}:{name}", time
    return Property(parameters, value, offset)


def _may_hide_a_time(loose: str, previous: str, *, in_notes: bool) -> bool:
    """Whether a line that is no property may be one about times, or the rest of the `previous` one."""
    # Two events whose UIDs were cut short alike would pass for versions of one, so a UID counts too.
    continues = re.fullmatch(f"{_TIMING}|UID", previous) and _BROKEN_END.match(loose)
    return bool(continues or _BROKEN_START.match(loose) or (not in_notes and _TIME_OR_RULE.search(loose)))


def unescape(text: str) -> str:
    """A TEXT value without its backslashes."""
    return re.sub(r"\\(.)", lambda m: "\n" if m[1] in "nN" else m[1], text) if "\\" in text else text


def read_time(text: str) -> tuple[datetime, bool, timedelta | None]:
    """The time on the wall, whether it is a bare date, and its offset from UTC if it states one."""
    try:
        if parts := _TIME.fullmatch(text.strip().upper()):
            year, month, day, hour, minute, second = (int(part or 0) for part in parts.groups()[:6])
            wall = datetime(year, month, day, hour, minute, min(second, 59))
            return wall, not parts[4], read_offset(parts[7]) if parts[4] and parts[7] else None
    except ValueError:
        pass
    raise InputError(f"{text!r:.40} is not a date or time", hint="a time is written like 20270316T150000Z")


def read_offset(text: str) -> timedelta:
    """How far ahead of UTC an offset such as +0530 is."""
    if text == "Z":
        return timedelta()
    if not (parts := re.fullmatch(r"([+-])([01]\d):?([0-5]\d)(\d\d)?", text)):
        raise InputError(f"{text!r:.40} is not an offset from UTC")
    offset = timedelta(hours=int(parts[2]), minutes=int(parts[3]), seconds=int(parts[4] or 0))
    return -offset if parts[1] == "-" else offset


def read_duration(text: str) -> tuple[timedelta, timedelta]:
    """The days, which follow the wall clock, and the rest, which is exact (RFC 5545, 3.3.6)."""
    if not (parts := _DURATION.fullmatch(text.strip().upper())):
        raise InputError(f"{text!r:.40} is not a duration", hint="a duration is written like PT1H30M")
    sign = -1 if parts[1] == "-" else 1
    weeks, days, hours, minutes, seconds = (sign * int(part or 0) for part in parts.groups()[1:])
    return timedelta(weeks=weeks, days=days), timedelta(hours=hours, minutes=minutes, seconds=seconds)
