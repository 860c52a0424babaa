"""The attachments that one reader has met in a log, with the keys to their blobs.

A key travels beside the value that names the attachment, and so reaches exactly that value's readers, at the
same moment: in the terms, in a public or revealed act, or in a private field's secret.
"""

from collections.abc import Mapping
from typing import Any

from social_harness._attachment import Attachment, named_by
from social_harness.norms._internal import Type


def attachments_in(types: Mapping[str, Type], values: Mapping[str, Any]) -> list[Attachment]:
    """The attachments that these fields or parameters name.

    A private field may hold a value of any shape. One that names no attachment is passed over.
    """
    found: list[Any] = []
    for name, type in types.items():
        if "attachment" in type.kinds:
            type.map(values.get(name), attachment=found.append)
    return list(filter(None, map(named_by, found)))


class AttachmentKeys:
    """For each attachment, the first key that each member gave for it."""

    def __init__(self) -> None:
        self._keys: dict[Attachment, dict[str, bytes]] = {}

    def note(
        self, author: str, types: Mapping[str, Type], values: Mapping[str, Any], keys: Mapping[str, bytes]
    ) -> None:
        """Keep the `keys`, given by hash, that `author` sent for the attachments in these values."""
        for attachment in attachments_in(types, values) if keys else ():
            if key := keys.get(attachment.hash):
                self._keys.setdefault(attachment, {}).setdefault(author, key)

    def of(self, attachment: Attachment) -> dict[str, bytes]:
        """The keys that were given for an attachment, by author and in the order of the log."""
        return dict(self._keys.get(attachment, {}))
