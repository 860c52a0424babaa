"""A file in a conversation. The log names it by hash, size and type, and its bytes are kept elsewhere."""

import hashlib
import io
import mimetypes
import os
import re
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol, Self

from social_harness._clock import in_thread
from social_harness._errors import Error, InputError, Invalid, Refused
from social_harness._files import FilePath, file_errors, replacing

MEDIA_TYPE = re.compile(r"[a-z0-9][a-z0-9.+_-]{0,19}/[a-z0-9][a-z0-9.+_-]{0,99}")
"""Of the types that a log can hold. It is a rule of the fold, so a change needs a new version of that."""

_UNKNOWN_TYPE = "application/octet-stream"
_BLOCK_BYTES = 256 << 10


class Holder(Protocol):
    """A place from which an attachment's bytes can be had. Nothing that it gives is trusted."""

    @property
    def origin(self) -> object:
        """What a person knows the file by: its path, or the card of whoever attached it. Otherwise None."""

    async def fetch(self, attachment: "Attachment", write: Callable[[bytes], object]) -> None:
        """Hand the content to `write`, bit by bit, or raise an `Error`."""


@dataclass(frozen=True)
class Attachment:
    """A file, as the value of a parameter, a field or an effect's argument.

    Make one with `Attachment.of`. One that a harness shows you can be fetched, or passed on, for as long as
    that harness runs. Its `hash` is the SHA-256 of its bytes, and its `type` is only its author's claim.
    """

    hash: str
    size: int
    type: str

    @classmethod
    def of(cls, content: FilePath | bytes, type: str | None = None) -> Self:
        """A file on this machine, or bytes. The file is read now, and again when it is sent.

        `type` is a media type such as "application/pdf". By default it is guessed from the file's name.
        """
        if not isinstance(content, bytes | str | os.PathLike):
            raise InputError(f"an attachment is made from a path or bytes, not {content!r:.70}")
        if isinstance(content, str) and ("\n" in content or "\0" in content):
            raise InputError(f"{content!r:.70} is not a path", hint="to attach a text, give `text.encode()`")
        if type is not None and not (isinstance(type, str) and MEDIA_TYPE.fullmatch(type)):
            raise InputError(
                f"{type!r:.70} is not a media type", hint='write it like "text/plain", in lower case'
            )
        local = _Local(content if isinstance(content, bytes) else Path(content).absolute())
        digest = _Digest()
        local.copy(digest.update)
        made = cls(digest.hexdigest(), digest.size, type or local.guess_type())
        held_by(made, [local])
        return made

    async def read(self) -> bytes:
        """Fetch the content into memory. It is returned only if it has the hash and size that are stated.

        Raises `Refused` if our policy forbids it or the relay does not have it, `Invalid` if it is not what
        was stated, and `Disconnected` if the relay stays out of reach.
        """
        await fetch_into(self, content := io.BytesIO())
        return content.getvalue()

    async def save(self, path: FilePath) -> None:
        """Like `read`, into a file and with little memory. If this raises, `path` is as it was before."""
        with replacing(path, private=True) as draft:
            await fetch_into(self, draft)
            await in_thread(os.fsync, draft.fileno())  # the slow part of closing it

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the reference, and never the way to the bytes."""
        return type(self), (self.hash, self.size, self.type)


def named_by(value: Any) -> Attachment | None:
    """The attachment that a value from a log or a model names, if it has the shape. It has no holder."""
    match value:
        case {"hash": str(hash), "size": int(size), "type": str(type), **more} if not more:
            return Attachment(hash, size, type)
    return None


def held_by(attachment: Attachment, holders: Sequence[Holder]) -> Attachment:
    """Note where an attachment's bytes are. It is no field, so no encoder, prompt or comparison sees it."""
    vars(attachment)["_holders"] = holders
    return attachment


def holders_of(attachment: Attachment) -> Sequence[Holder]:
    holders: Sequence[Holder] = vars(attachment).get("_holders", ())
    return holders


async def fetch_into(attachment: Attachment, file: IO[bytes]) -> Holder:
    """Fill a file from the first holder that has the true content, and return that one.

    If none has, raise the first's error.
    """
    errors: list[Error] = []
    for holder in holders_of(attachment):
        try:
            await _fetch_from(holder, attachment, file)
            return holder
        except (Invalid, Refused) as error:
            errors.append(error)
    first = errors[0] if errors else Refused("it is only a reference, and no key to its bytes came with it")
    raise type(first)(f"the attachment {attachment.hash:.12}: {first}")


async def _fetch_from(holder: Holder, attachment: Attachment, file: IO[bytes]) -> None:
    def write(data: bytes) -> None:
        digest.update(data)
        if digest.size <= attachment.size:
            file.write(data)

    digest = _Digest()
    file.seek(0)
    file.truncate()
    await holder.fetch(attachment, write)
    if (digest.hexdigest(), digest.size) != (attachment.hash, attachment.size):
        raise Invalid(f"its content has another hash, {digest.hexdigest():.12}, than the one that was stated")
    file.seek(0)


class _Digest:
    """The hash and the size of all that it has been given."""

    def __init__(self) -> None:
        self.size = 0
        self._hash = hashlib.sha256()
        self.hexdigest = self._hash.hexdigest

    def update(self, data: bytes) -> None:
        self.size += len(data)
        self._hash.update(data)


@dataclass(frozen=True, repr=False)
class _Local:
    """A `Holder` on this machine. Only `Attachment.of` makes one, so no JSON can name a path."""

    content: Path | bytes

    @property
    def origin(self) -> Path | None:
        return self.content if isinstance(self.content, Path) else None

    async def fetch(self, attachment: Attachment, write: Callable[[bytes], object]) -> None:
        await in_thread(self.copy, write)

    def copy(self, write: Callable[[bytes], object]) -> None:
        if isinstance(self.content, bytes):
            write(self.content)
            return
        with file_errors(self.content):
            if not stat.S_ISREG(self.content.stat().st_mode):  # a pipe or a device might never end
                raise InputError("this is not a file", place=self.content, hint="put a folder in an archive")
            with self.content.open("rb") as file:
                while block := file.read(_BLOCK_BYTES):
                    write(block)

    def guess_type(self) -> str:
        """From Python's own table, since the system's differs between machines."""
        name = self.origin.name if self.origin else ""
        if name.lower().endswith(".md"):
            return "text/markdown"
        guessed, compression = mimetypes.MimeTypes().guess_type(name)
        return guessed.lower() if guessed and not compression else _UNKNOWN_TYPE
