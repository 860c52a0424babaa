"""Checks a file against a transcript: who attached these very bytes, and where."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from social_harness._attachment import Attachment
from social_harness._conversation import Source, attachments_in
from social_harness._errors import Invalid
from social_harness._files import FilePath
from social_harness.institutions._audit._replay import Logged, Replay, replay
from social_harness.norms._internal import Type


@dataclass(frozen=True)
class Provenance:
    """One place where a member signed a file's hash and size.

    `entry` is a number in the conversation's log, `member` a principal's id, and `time` the relay's, in
    seconds since 1970. In the opening, `step` is None and `field` names a parameter.
    """

    conversation: str
    entry: int
    member: str
    time: float
    step: str | None
    field: str
    type: str
    """The media type that the member gave for the file."""


def provenance(source: Source, file: FilePath | bytes) -> list[Provenance]:
    """Every place where a transcript shows that this file was attached, the earliest first.

    Raises `Invalid` if there is none, or if the transcript is not sound.
    """
    wanted, played = Attachment.of(file), replay(source)
    if found := list(attachings(played, wanted)):
        return found
    raise Invalid(f"{source}: {not_attached([played], wanted)}")


def not_attached(replays: Iterable[Replay], wanted: Attachment) -> str:
    """What to say of a file that was not found."""
    closed = any(entry.closed for played in replays for entry in played.entries)
    caveat = ", unless it is in a private field that was left closed" if closed else ""
    return f"no entry attaches a file with the hash {wanted.hash}{caveat}"


def attachings(played: Replay, wanted: Attachment) -> Iterator[Provenance]:
    """Each place where this file was attached. An entry that changed nothing is passed over."""
    for step, entry, types in _entries_that_count(played):
        for name, value in entry.fields.items():
            for each in attachments_in(types, {name: value}):
                if (each.hash, each.size) == (wanted.hash, wanted.size):
                    yield Provenance(played.id, entry.seq, entry.member, entry.time, step, name, each.type)


def _entries_that_count(played: Replay) -> Iterator[tuple[str | None, Logged, Mapping[str, Type]]]:
    yield None, played.opening, played.norm.params
    for stage in played.stages:
        for entry in stage.entries:
            if stage.step and entry.act and not entry.ignored:
                yield stage.step, entry, played.norm.steps[stage.step].acts[entry.act].fields
