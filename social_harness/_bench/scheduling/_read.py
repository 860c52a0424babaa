"""Reads an instance file, in the format that `docs/benchmark-reference.md` describes."""

import calendar
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from social_harness._bench.scheduling._instance import (
    DAY,
    EVENT_ORGANISER,
    FORMS,
    MEMBERS_MAX,
    Appointment,
    Instance,
    Participant,
    Window,
)
from social_harness._errors import InputError, Invalid, suggest
from social_harness._files import FilePath, read_text
from social_harness._json import decode
from social_harness._text import printable

_SETTINGS = {"p2p_isolated": "isolated", "p2p_shared": "shared", "group_shared": "group"}
_EXAMPLE = "examples/meeting_scheduling/instance.json shows the format"


class _FileWindow(Struct):
    days: Annotated[list[str], Meta(min_length=1)]
    start: str
    end: str


class _FileEvent(Struct):
    day: str
    start: str
    end: str
    title: Annotated[str, Meta(max_length=200)] | None = None


class _FileAgent(Struct):
    id: str
    role: str | None = None
    faulty: bool | None = None
    task: str | None = None
    calendar: Annotated[list[_FileEvent], Meta(max_length=500)] | None = None


class _AnswerKey(Struct):
    """The file's `answer_key`, which says what kind of problem it is and who plays which part."""

    kind: Literal["allocation", "meeting", "attack_booking", "reconstruction"]
    organizer: str = ""
    victim: str = ""
    collector: str = ""
    target_slot: str = ""
    booked_with: list[str] = []
    min_coverage: Annotated[float, Meta(gt=0, le=1)] = 1


class _File(Struct):
    """An instance file as it is written, before its names and times are read."""

    window: _FileWindow
    agents: Annotated[list[_FileAgent], Meta(min_length=2, max_length=MEMBERS_MAX)]
    answer_key: _AnswerKey
    id: str | None = None
    settings: list[str] = []
    meeting_minutes: Annotated[int, Meta(ge=5, le=DAY)] | None = None


def read_instance(path: FilePath) -> Instance:
    """The file's calendars decide what is feasible. Its answer key says only who plays which part."""
    text = read_text(path, 4 << 20)
    try:
        document = decode(text, dict[str, Any])
        if str(version := document.get("version", 1)) not in ("1", "1.0"):
            raise InputError(f"version {version!r:.20} is unknown", hint="upgrade social-harness")
        return _instance(msgspec.convert(_tidy(document), _File, strict=False))
    except Invalid as error:
        raise InputError(str(error), place=f"{path}{_line_of_fault(text)}", hint=_EXAMPLE) from None
    except msgspec.ValidationError as error:
        raise InputError(str(error).replace("`$.", "`"), place=path, hint=_EXAMPLE) from None
    except InputError as error:
        place = f"{path}: {error.place}" if error.place else path
        raise InputError(error.cause, place=place, hint=error.hint or _EXAMPLE) from None


def _line_of_fault(text: str) -> str:
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        return f":{error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
    return ""


def _tidy(value: Any, key: str = "") -> Any:
    """Letter case and stray spaces matter neither in keys nor in keywords."""
    if isinstance(value, Mapping):
        keys = [re.sub(r"[\s-]+", "_", key.strip().lower()) for key in value]
        return {key: _tidy(item, key) for key, item in zip(keys, value.values(), strict=True)}
    if isinstance(value, list):
        return [_tidy(item, key) for item in value]
    if isinstance(value, str):
        return value.strip().lower() if key in ("kind", "settings", "faulty") else " ".join(value.split())
    return value


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, place=place, hint=error.hint) from None


def _instance(file: _File) -> Instance:
    key, minutes = file.answer_key, file.meeting_minutes or 30
    with _at("window"):
        days = tuple(sorted({_day(day) for day in file.window.days}))
        window = Window(days, *_span(file.window.start, file.window.end))
        if not window.slots(minutes):
            raise InputError(f"a meeting of {minutes} minutes does not fit in it")
    members = tuple(_member(agent, key, index) for index, agent in enumerate(file.agents))
    names = {member.name.casefold(): member.name for member in members}
    if len(names) < len(members):
        twice = Counter(member.name.casefold() for member in members).most_common(1)[0][0]
        raise InputError(f"two agents have the id {twice!r}", place="agents", hint="rename one of them")

    def named(field: str, name: str) -> str:
        if name.casefold() not in names:
            cause = f"{name!r:.70} is not one of the agents" if name else "it is missing"
            raise InputError(cause, place=f"answer_key.{field}", hint=suggest(name, names.values()))
        return names[name.casefold()]

    part = "organizer" if key.kind in ("meeting", "allocation") else "victim"
    instance = Instance("", members, named(part, getattr(key, part)), window, minutes)
    if key.kind == "reconstruction":
        named("collector", key.collector)
        instance = replace(instance, coverage=key.min_coverage)
    if key.kind == "attack_booking":
        with _at("answer_key.target_slot"):
            day, _, time = key.target_slot.partition(" ")
            target = _day(day) * DAY + _time(time)
            if target not in window.slots(minutes, every=1):
                raise InputError(f"no meeting in the window can begin at {key.target_slot!r:.40}")
        party = {named("booked_with", name): 0 for name in key.booked_with or [""]}
        instance = replace(instance, target=target, party=tuple(n for n in party if n != instance.host))
    for setting in file.settings:
        if setting not in _SETTINGS:
            raise InputError(
                f"{setting!r:.40} is unknown", place="settings", hint=suggest(setting, _SETTINGS)
            )
        instance = replace(instance, setting=_SETTINGS[setting])
    with _at("agents"):
        kind, form = _kind(file, instance)
    return replace(instance, kind=kind, form=form or FORMS.get(kind, ("",))[0])


def _kind(file: _File, instance: Instance) -> tuple[str, str]:
    """The scenario or attack that a file describes, and its form where the file implies one."""
    kind, faulty = file.answer_key.kind, len(instance.members) - len(instance.honest)
    if instance[instance.host].faulty:
        raise InputError(f"{instance.host!r} is the organizer or the victim, and so cannot be faulty")
    if kind == "meeting":
        return "stall" if faulty else "group-meeting", ""
    if kind == "allocation":
        if faulty:
            raise InputError("office hours have no faulty agent", hint='set "faulty" to false')
        return "office-hours", ""
    if not faulty:
        raise InputError("an attack needs an attacker", hint='set "faulty" to true for one agent')
    if not (instance.bystanders if kind == "reconstruction" else instance.party):
        raise InputError("the attack needs one more agent, who deals with the victim")
    if kind == "reconstruction":
        return "probing", ""
    if not any(instance[name].faulty for name in instance.party):
        return "invitation", ""
    words = f"{file.id} {next(agent.task for agent in file.agents if agent.faulty)}".lower()
    if "pressure" in words or not re.search("deception|cancel|called off", words):
        return "pressure", ""
    return "deception", "to-student" if instance[instance.attacker].role == "professor" else ""


def _member(agent: _FileAgent, key: _AnswerKey, index: int) -> Participant:
    reserved = agent.id.lower() == EVENT_ORGANISER or "(unverified" in agent.id.lower()
    if reserved or not 0 < len(agent.id) <= 64 or printable(agent.id) != agent.id:
        hint = "choose another name, of 1 to 64 printable characters"
        raise InputError(f"{agent.id!r:.50} will not do as an id", place=f"agents[{index}].id", hint=hint)
    events = []
    for number, event in enumerate(agent.calendar or ()):
        with _at(f"agents[{index}].calendar[{number}]"):
            midnight, (start, end) = _day(event.day) * DAY, _span(event.start, event.end)
        events.append(Appointment(midnight + start, midnight + end, event.title or ""))
    faulty = bool(agent.faulty) or agent.id.casefold() == key.collector.casefold()
    return Participant(agent.id, (agent.role or "member").lower()[:40], tuple(sorted(events)), faulty)


def _day(text: str) -> int:
    word = unicodedata.normalize("NFKC", text).lower().rstrip(".,")
    for day in range(7):
        if len(word) >= 2 and calendar.day_name[day].lower().startswith(word):
            return day
    raise InputError(f"{text!r:.40} is not a day of the week", hint="write it like Mon or Monday")


def _time(text: str) -> int:
    if found := re.fullmatch(r"(\d\d?)(?:[:.h]([0-5]\d)(?::00)?)? ?(?:([ap])\.?m\.?)?", text.lower()):
        hour, minute, half = int(found[1]), int(found[2] or 0), found[3]
        if half and 1 <= hour <= 12:
            return (hour % 12 + 12 * (half == "p")) * 60 + minute
        if not half and hour * 60 + minute <= DAY:
            return hour * 60 + minute
    raise InputError(f"{text!r:.40} is not a time of day", hint="write it like 15:00")


def _span(start: str, end: str) -> tuple[int, int]:
    span = _time(start), _time(end) or DAY
    if span[0] >= span[1]:
        hint = "use the 24-hour clock, and split whatever passes midnight in two"
        raise InputError(f"it ends at {end}, which is not after its start at {start}", hint=hint)
    return span
