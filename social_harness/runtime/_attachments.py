"""Joins attachments to a conversation: shows those in its log, and uploads those that we add.

An `Attachment` that the harness shows knows the way to its bytes, and so does one made from a local file.
Plain JSON knows none, so a model can pass on only what its turn was shown.

Whatever we attach is copied, put to the firewall and uploaded under a new key, all before the entry that
names it is signed. A crash in between therefore leaves nothing in the log, and the agent is simply asked
again. That holds for another member's file too: its key alone would vouch for bytes that no gate has seen.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any, NamedTuple

from social_harness._attachment import Attachment, fetch_into, holders_of, named_by
from social_harness._errors import InputError, Invalid, Refused
from social_harness._files import file_errors
from social_harness._json import leaves
from social_harness.firewall._internal import AttachmentGate
from social_harness.identity import Card
from social_harness.identity._internal import Random
from social_harness.messaging._internal import BLOB_KEY_BYTES, Courier
from social_harness.runtime._turn import Earlier, Said

_IN_MEMORY_BYTES = 1 << 20  # of the copy that is checked and sent


@dataclass(frozen=True, repr=False)
class Uploaded:
    """A `Holder` at the relay: the blob that one member gave for an attachment."""

    courier: Courier
    gate: AttachmentGate
    conversation: str
    origin: Card
    key: bytes

    async def fetch(self, attachment: Attachment, write: Callable[[bytes], object]) -> None:
        if self.courier.closed:
            raise InputError(
                "the harness that showed this attachment has stopped", hint="fetch it inside `async with`"
            )
        self.gate.allow_fetch(self.origin, attachment)
        await self.courier.download(self.conversation, self.key, attachment.size, write)


def uploads_of(attachment: Attachment) -> list[Uploaded]:
    """Those of its holders that are at the relay."""
    return [each for each in holders_of(attachment) if isinstance(each, Uploaded)]


class InSight(NamedTuple):
    """What a turn is shown. It is searched for attachments only when a model names one."""

    params: Mapping[str, Any] = {}
    history: Iterable[Said] = ()
    earlier: Iterable[Earlier] = ()

    def attachments(self) -> Iterator[Attachment]:
        """Those of this conversation first, and the latest first, since it knows of the most holders."""
        values = [self.params, *(said.fields for said in self.history)]
        for value in reversed(values):
            yield from (each for each in leaves(value) if isinstance(each, Attachment) and holders_of(each))
        for each in self.earlier:
            yield from InSight(each.params, each.history).attachments()


class Enclosures:
    """The attachments of one move or opening of ours. Plain JSON may name only those that are `shown`."""

    def __init__(self, shown: InSight) -> None:
        self._shown = shown
        self._given: dict[str, Attachment] = {}  # by hash
        self._to_upload: dict[bytes, Attachment] = {}  # by key

    @property
    def given(self) -> Collection[Attachment]:
        """All that `take` has noted."""
        return self._given.values()

    def take(self, value: Any) -> Any:
        """Note a field's or parameter's attachment, and return it as the log holds it."""
        attachment = value if isinstance(value, Attachment) else named_by(value)
        if attachment and not holders_of(attachment):
            attachment = next((each for each in self._shown.attachments() if each == attachment), None)
        if not attachment:
            raise Invalid(
                f"{value!r:.100} is no attachment that we have: give the hash, size and type of one that "
                "this turn shows, or in Python give `Attachment.of(path)`"
            )
        self._given.setdefault(attachment.hash, attachment)
        return asdict(attachment)

    def assign_keys(self, me: str, conversation: str | None, random: Random) -> dict[str, bytes]:
        """The key for each attachment, by its hash. An opening has no `conversation` yet."""
        keys = {}
        for hash, attachment in self._given.items():
            ours = (
                each.key
                for each in uploads_of(attachment)
                if (each.origin.principal, each.conversation) == (me, conversation)
            )
            if not (key := next(ours, None)):
                key = random(BLOB_KEY_BYTES)
                self._to_upload[key] = attachment
            keys[hash] = key
        return keys

    async def upload(
        self, courier: Courier, conversation: str, visit: int, gate: AttachmentGate, until: float
    ) -> None:
        """Have the relay hold all that got a new key. Raises an `Error` that names the attachment."""
        for key, attachment in self._to_upload.items():
            # The original could change between the check and the upload, and a copy cannot.
            with file_errors(gettempdir(), "write"), SpooledTemporaryFile(_IN_MEMORY_BYTES) as copy:
                holder = await fetch_into(attachment, copy)
                await gate.clear(attachment, holder.origin, copy, visit, until)
                copy.seek(0)
                try:
                    await courier.upload(conversation, key, attachment.size, copy)
                except Refused as error:
                    raise Refused(f"the attachment {attachment.hash:.12}: {error}") from None
