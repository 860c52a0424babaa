"""Questions and answers between one person's processes, as files in a private folder.

Files need no port and no password, and they outlive whichever process stops first.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import anyio
import msgspec

from social_harness._clock import now
from social_harness._errors import InputError, Invalid
from social_harness._files import file_errors, write_atomically
from social_harness._json import decode, encode
from social_harness._storage_errors import may_pass

T = TypeVar("T")
Question = TypeVar("Question")
Answer = TypeVar("Answer")

POLL_S = 0.2
_IDLE_POLL_S = 1.5
_LIVELY_S = 10

log = logging.getLogger("social_harness")


class _Versioned(msgspec.Struct):
    version: int
    item: msgspec.Raw = msgspec.Raw(b"null")


def typed_json(value: object) -> bytes:
    """JSON for a value that a person may have typed. Raises `InputError` if some text in it is not UTF-8."""
    try:
        return encode(value)
    except UnicodeError as error:
        raise InputError(f"some text is not UTF-8: {error}", hint="check the terminal's encoding") from None


class LaterVersion(InputError):
    """A later release wrote the file. Unlike a damaged one, it is worth keeping."""


def pack(item: object, version: int = 1) -> bytes:
    """One line of JSON that holds the item and the version of its format."""
    return typed_json({"version": version, "item": item}) + b"\n"


def unpack(data: bytes, kind: type[T], place: object, latest: int = 1) -> T:
    """The item that `pack` stored. Raises `InputError` if it is damaged, or its version is past `latest`."""
    try:
        stored = decode(data, _Versioned)
        if not 1 <= stored.version <= latest:
            raise LaterVersion(
                f"version {stored.version} is unknown", place=place, hint="upgrade social-harness"
            )
        return decode(bytes(stored.item), kind)
    except Invalid as error:
        raise InputError(f"this is damaged: {error}", place=place, hint="delete it") from None


async def when_there_is_room(write: Callable[[], None]) -> None:
    """Write, and keep trying for as long as the disk is full."""
    warned = False
    while True:
        try:
            return write()
        except InputError as error:
            if not may_pass(error):
                raise
            if not warned:
                log.warning("will keep trying: %s: %s", error.place, error.cause)
                warned = True
        await anyio.sleep(POLL_S)


class Pace:
    """The pauses of a loop that looks for changes: short for a while after one, and otherwise longer."""

    def __init__(self) -> None:
        self._seen: object = None
        self._changed_at = now()

    async def pause(self, seen: object) -> None:
        """Wait before the next look. `seen` is whatever the loop has just found."""
        if seen != self._seen:
            self._seen, self._changed_at = seen, now()
        await anyio.sleep(POLL_S if now() < self._changed_at + _LIVELY_S else _IDLE_POLL_S)


class FileQueue(Generic[Question, Answer]):
    """A folder in which one process leaves `ID.question`, and another replies with `ID.answer`.

    `latest` is the latest version of the questions' format.
    """

    def __init__(self, folder: Path, question: type[Question], answer: type[Answer], latest: int = 1) -> None:
        self._latest = latest
        self._folder = folder
        self._question = question
        self._answer = answer

    def ask(self, id: str, question: Question, version: int | None = None) -> None:
        """Leave a question, in the latest version unless another is given."""
        data = pack(question, version or self._latest)
        write_atomically(self._folder / f"{id}.question", data, private=True)

    def answer(self, id: str, answer: Answer) -> None:
        """Leave the answer to a question."""
        write_atomically(self._folder / f"{id}.answer", pack(answer), private=True)

    def unanswered(self) -> list[str]:
        """The ids of the questions that have no answer yet."""
        asked = sorted(self._folder.glob("*.question"))
        return [path.stem for path in asked if not path.with_suffix(".answer").exists()]

    def answered(self) -> list[str]:
        """The ids of the questions whose answers have not been cleared."""
        return [path.stem for path in self._folder.glob("*.answer")]

    def open_questions(self) -> list[Question]:
        """The questions that have no answer yet."""
        return [question for id in self.unanswered() if (question := self.question(id)) is not None]

    def question(self, id: str) -> Question | None:
        """The question with that id, unless it has been taken."""
        return _read(self._folder / f"{id}.question", self._question, self._latest)

    def reply(self, id: str) -> Answer | None:
        """The answer to a question, if there is one yet."""
        return _read(self._folder / f"{id}.answer", self._answer)

    async def wait(self, id: str) -> Answer:
        """The answer to a question, once there is one."""
        while (answer := self.reply(id)) is None:
            await anyio.sleep(POLL_S)
        return answer

    def take(self, id: str) -> bool:
        """Remove a question. Of two processes that try, exactly one is told True."""
        return _remove(self._folder / f"{id}.question")

    def clear(self, id: str) -> None:
        """Remove a question and its answer."""
        self.take(id)
        self.withdraw_answer(id)

    def withdraw_answer(self, id: str) -> None:
        """Remove an answer, so that its question is open again."""
        _remove(self._folder / f"{id}.answer")

    def sweep(self, is_over: Callable[[Question], bool]) -> None:
        """Clear the questions that are over, and any that is damaged, since its asker can put it again."""
        for id in [path.stem for path in self._folder.glob("*.question")]:
            with suppress(InputError):
                self.reply(id)
                if not ((question := self.question(id)) and is_over(question)):
                    continue
            self.clear(id)


def _read(path: Path, kind: type[T], latest: int = 1) -> T | None:
    with file_errors(path):
        try:
            return unpack(path.read_bytes(), kind, path, latest)
        except FileNotFoundError:
            return None


def _remove(path: Path) -> bool:
    with file_errors(path, "remove"):
        try:
            path.unlink()
        except FileNotFoundError:
            return False
    return True
