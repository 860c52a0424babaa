"""The transcript: a header, a line for each entry, and the exporter's signed footer, as JSON Lines.

The footer signs values, not lines, so a file that an editor or `jq` has respaced still verifies.
"""

import hashlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from social_harness._conversation._bodies import Secret
from social_harness._conversation._forgery import first_forgery
from social_harness._errors import InputError, Unavailable
from social_harness._files import FilePath, encoding_of, file_errors, write_atomically
from social_harness._json import Wire, encode
from social_harness.identity import Identity, Signed, Statement
from social_harness.identity._internal import signs_at_once
from social_harness.messaging import Record
from social_harness.messaging._internal import ENTRY_BYTES_MAX, Milliseconds

FORMAT = "social-harness/transcript"
VERSION = 2  # the latest; it has the lines of version 1, and may have a stand-in or a norm of version 2

_LINE_CHARACTERS_MAX = 8 * ENTRY_BYTES_MAX

log = logging.getLogger("social_harness")


class Header(Wire, frozen=True):
    """A transcript's first line."""

    format: str
    version: int
    key: bytes  # the conversation's, so that an exporter cannot hide a public act


class Line(Wire, frozen=True):
    """One entry of the log, with any private fields that the exporter opens."""

    seq: int
    time: Milliseconds
    head: str  # redundant, but it tells which entry was changed
    entry: Signed
    opened: tuple[Secret, ...] = ()


class Footer(Wire, frozen=True):
    """A transcript's last line: the relay's word for the log, and the exporter's for this copy."""

    receipt: Signed
    export: Signed


class Export(Statement, frozen=True):
    """The exporter's word that this is all of its copy, what it opened, and how it saw the end."""

    purpose = "transcript"
    head: str
    opened: str
    end: str | None


class Openings:
    """A running hash of the private fields that a transcript opens."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def add(self, line: Line) -> None:
        if line.opened:
            self._hash.update(encode([line.seq, line.opened]))

    def digest(self) -> str:
        return self._hash.hexdigest()


@dataclass(frozen=True, repr=False)
class Transcript:
    """One member's signed copy of a conversation. An audit needs nothing else."""

    _exporter: Identity
    _key: bytes
    _records: Sequence[Record]
    _heads: Sequence[str]
    _receipt: Signed
    _end: Callable[[], str | None]  # put off, since finding it may mean evaluating a stranger's norm
    _secrets: Mapping[int, Sequence[Secret]] = field(default_factory=dict)
    _unchecked: Mapping[int, Signed] = field(default_factory=dict)  # see `Replica.unchecked`
    _version: Callable[[], int] = field(default=lambda: 1)  # put off as `_end` is
    _presigned: dict[Export, Signed] = field(default_factory=dict, compare=False)

    def lines(self, *, reveal: bool | Callable[[int, str], bool] = False) -> Iterator[bytes]:
        """The lines of the transcript's file, each with its newline.

        Private fields stay closed unless `reveal` is true. It can also be a function that is given an entry's
        number and a field's name, and says whether to open that field.
        """
        yield encode(Header(FORMAT, self._version(), self._key)) + b"\n"
        lines = self._lines(reveal)
        if forgery := first_forgery(self._unchecked):
            log.error("the relay sent a bad entry %d, so the transcript stops there: %s", *forgery)
            # There is no footer: no receipt covers just these entries, and our word must not cover more.
            yield from (encode(line) + b"\n" for line in lines[: forgery.seq])
            return
        yield from (encode(line) + b"\n" for line in lines)
        export = self._export(lines)
        signed = self._presigned.get(export) or self._exporter.sign(export)
        yield encode(Footer(self._receipt, signed)) + b"\n"

    def _lines(self, reveal: bool | Callable[[int, str], bool]) -> list[Line]:
        lines = []
        for seq, (record, head) in enumerate(zip(self._records, self._heads, strict=True)):
            secrets = self._secrets.get(seq, ()) if reveal else ()
            opened = tuple(s for s in secrets if not callable(reveal) or reveal(seq, s.field))
            lines.append(Line(seq, record.time, head, record.entry, opened))
        return lines

    def _export(self, lines: Sequence[Line]) -> Export:
        openings = Openings()
        for line in lines:
            openings.add(line)
        return Export(self._heads[-1], openings.digest(), self._end())

    def save(self, path: FilePath, *, reveal: bool | Callable[[int, str], bool] = False) -> None:
        """Write `lines` to a file. Whoever gets it can read all that was public among the members."""
        write_atomically(path, self.lines(reveal=reveal))

    def __repr__(self) -> str:
        return f"<Transcript of {len(self._records)} entries>"


async def presign(transcript: Transcript) -> None:
    """Have a signer sign the closed and the open copy now, so that they can be saved and audited anywhere."""
    if signs_at_once(transcript._exporter) or transcript._presigned:
        return
    try:
        for export in {transcript._export(transcript._lines(reveal)): None for reveal in (False, True)}:
            transcript._presigned[export] = await transcript._exporter.asign(export)
    except Unavailable as error:  # the outcome must not wait for it
        log.warning("a transcript is unsigned for now, so save it from a thread: %s", error)


Source = Transcript | FilePath


@dataclass(frozen=True)
class TranscriptLines:
    """A transcript's lines in memory, so that what was checked is what gets stored or sent."""

    name: str
    lines: Sequence[str]

    def __str__(self) -> str:
        return self.name


def read_lines(source: Source | TranscriptLines) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers, one at a time."""
    if isinstance(source, TranscriptLines):
        yield from enumerate(source.lines, 1)
        return
    if isinstance(source, Transcript):
        yield from enumerate((line.decode() for line in source.lines(reveal=True)), 1)
        return
    with file_errors(source):
        with Path(source).open("rb") as start:
            encoding = encoding_of(start.read(2))
        with Path(source).open(encoding=encoding, errors="replace") as file:
            for number, text in enumerate(iter(partial(file.readline, _LINE_CHARACTERS_MAX), ""), 1):
                if len(text) == _LINE_CHARACTERS_MAX:
                    cause = f"the line is longer than the limit of {_LINE_CHARACTERS_MAX:,} characters"
                    raise InputError(cause, place=f"{source}:{number}")
                if not text.isspace():
                    yield number, text
