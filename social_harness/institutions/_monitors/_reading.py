"""What several monitors read out of replays: remarks, times and stand-ins."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from social_harness.firewall._internal import plain
from social_harness.institutions._audit._replay import Logged, Replay, Stage


class Remark(NamedTuple):
    """Something that a member said, and who could read it. `place` is a conversation and an entry."""

    time: float
    place: tuple[str, int]
    author: str
    hearers: frozenset[str]
    text: str


def remark_of(played: Replay, entry: Logged, text: str, audiences: dict[object, frozenset[str]]) -> Remark:
    """What an entry said, as heard by its readers or, if it was public, by all the other members.

    One conversation's remarks share their `audiences`, since each can be hundreds of members.
    """
    if (key := (entry.member, entry.readers)) not in audiences:
        audiences[key] = frozenset(entry.readers or played.cards) - {entry.member}
    return Remark(entry.time, (played.id, entry.seq), entry.member, audiences[key], plain(text))


def remarks_in(replays: Sequence[Replay]) -> list[Remark]:
    """All the free text in these conversations, in order of time."""
    remarks = []
    for played in replays:
        said: list[tuple[str | None, Logged]] = [(None, played.opening)]
        said += [
            (s.step, entry) for s in played.stages for entry in s.entries if entry.act and not entry.ignored
        ]
        audiences: dict[object, frozenset[str]] = {}
        for step, entry in said:
            if text := ". ".join(filter(None, values_of(played, step, entry, "text"))):
                remarks.append(remark_of(played, entry, text, audiences))
    return sorted(remarks, key=lambda remark: remark.time)


def stand_ins_of(replays: Sequence[Replay]) -> set[str]:
    """The members of these conversations who are stand-ins."""
    return {who for played in replays for who in played.audit.stand_ins}


def can_hold(played: Replay, stage: Stage, kind: str) -> bool:
    """Whether an act in this stage can have a value of that kind, at any depth."""
    types = played.norm.steps[stage.step].columns.values() if stage.step else ()
    return any(kind in type_.kinds for type_ in types)


def values_of(played: Replay, step: str | None, entry: Logged, kind: str) -> list[str]:
    """The values of one `kind`, "date-time" or "text", in an opening or an accepted act."""
    types = played.norm.steps[step].acts[entry.act].fields if step and entry.act else played.norm.params
    found: list[Any] = []
    for name, value in entry.fields.items():
        if name in types and types[name].kind != "schema":
            types[name].map(value, **{"text" if kind == "text" else "moment": found.append})
    return found
