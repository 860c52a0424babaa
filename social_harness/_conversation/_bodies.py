"""What entries say once they are decrypted. The relay sees none of this."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta

from social_harness._json import Wire, canonical, encode, leaves
from social_harness.identity import Chain, Signed
from social_harness.messaging._internal import BlobKey, Hash, commitment

ASKERS_MAX = 16
ATTESTATIONS_MAX = 64

Keys = Annotated[dict[Hash, BlobKey], Meta(min_length=1)]
"""The key to each attachment's blob, by the attachment's hash."""

Status = Literal["applied", "declined", "in doubt"]

Reason = Literal["version", "left", "link"]
"""Why a member declines: it lacks the opening's version, has left the thread, or finds the link false."""


class Asker(Wire, frozen=True):
    """Someone on whose request the opener says that it acts, and where it was asked."""

    card: Chain
    conversation: str


class Terms(Wire, frozen=True):
    """The body of the opening. Members are named by principal."""

    fold: int
    norm: str
    roles: dict[str, list[str]]
    params: dict[str, Any]
    asked_by: Annotated[tuple[Asker, ...], Meta(max_length=ASKERS_MAX)] = ()
    attestations: Annotated[tuple[Signed, ...], Meta(max_length=ATTESTATIONS_MAX)] = ()
    keys: Keys = {}  # noqa: RUF012  (msgspec copies it)


class Decline(Wire, frozen=True):
    """The body of a decline, if it has one. It has no free text, and never tells of a member's policy."""

    reason: Reason | None = None


class Secret(Wire, frozen=True):
    """One private field, as one reader got it. Showing this to an auditor reveals no other."""

    reader: str
    field: str
    value: str  # JSON
    salt: bytes
    keys: Keys = {}  # noqa: RUF012  (msgspec copies it)

    def __hash__(self) -> int:
        return hash((self.reader, self.field, self.value, self.salt))  # a dict has none

    def commitment(self, context: str) -> str:
        return commitment(f"field/{context}", encode(self))

    def share(self, reader: str, value: Any) -> "Secret":
        """Make another reader's copy of this field from the author's own copy.

        Its salt follows from this one's, so that the author, who keeps only its own copy, can still prove
        what that reader was told.
        """
        salt = bytes.fromhex(commitment(f"salt/{reader}", self.salt))[: len(self.salt)]
        return Secret.of(reader, self.field, value, salt, self.keys)

    @staticmethod
    def of(reader: str, field: str, value: Any, salt: bytes, keys: Mapping[str, bytes]) -> "Secret":
        """One reader's copy of a field. It gets only the `keys` of the attachments that its value names."""
        named = {each for each in leaves(value) if each in keys} if keys else ()
        return Secret(
            reader, field, encode(value).decode(), salt, {each: keys[each] for each in sorted(named)}
        )


class Part(Wire, frozen=True):
    """One reader's secrets, sealed to it, and a commitment to each that every member can see."""

    reader: str
    commitments: tuple[str, ...]
    box: bytes


class Body(Wire, frozen=True):
    """The body of a `say` entry."""


class Act(Body, frozen=True, tag="act"):
    """A move. In a public step it has `fields`, and in a private step a part for each reader."""

    name: str
    fields: dict[str, Any] = {}  # noqa: RUF012  (msgspec copies it)
    parts: tuple[Part, ...] = ()
    unread: tuple[tuple[str, str], ...] = ()  # private inputs, by step and author, that did not open
    approval: Signed | None = None
    salt: bytes = b""  # in a sealed step, so that its commitment hides it
    keys: Keys = {}  # noqa: RUF012  (msgspec copies it)

    def subject(self, context: str) -> str:
        """What a principal signs to approve exactly this act, here."""
        hidden = [(part.reader, part.commitments) for part in self.parts]
        return commitment(f"approval/{context}", canonical([self.name, self.fields, hidden]))


class Commit(Body, frozen=True, tag="commit"):
    """The first half of a sealed step: a commitment to the bytes of the act that will follow."""

    digest: str


class Endorse(Body, frozen=True, tag="endorse"):
    """The author has seen this end. The entry's `seen` says which one."""


class ReportedEffect(Wire, frozen=True):
    """One effect in a report, and what became of it."""

    do: Annotated[str, Meta(max_length=64)]
    status: Status


class EffectsReport(Body, frozen=True, tag="report"):
    """What became of the author's effects, in the norm's order. It endorses the end too."""

    results: Annotated[tuple[ReportedEffect, ...], Meta(max_length=64)]
