"""Packs transcripts into the attestations of `notice` conversations, and unpacks them.

A reader checks each transcript for itself, so a notice gains nothing from who sent it.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated

from msgspec import Meta

from social_harness._conversation import ATTESTATIONS_MAX, TranscriptLines
from social_harness._errors import Invalid
from social_harness.identity import Identity, Signed, Statement

NOTICE = "notice"
"""The bundled norm by which members pass an institution's decisions on."""

PIECE_BYTES = 256 << 10  # twice in base64, and with 500 seats, it still fits in an opening
PIECES_MAX = 128
_UNFINISHED_BYTES_MAX = 2 * PIECES_MAX * PIECE_BYTES  # of all senders together
_LINES_MAX = PIECES_MAX * PIECE_BYTES // 256  # no entry has so short a line


class Piece(Statement, frozen=True):
    """Part of the transcript of one decision, for the institution that `charter` founded."""

    purpose = "decision"
    charter: str
    conversation: str
    index: Annotated[int, Meta(ge=0)]
    count: Annotated[int, Meta(ge=1, le=PIECES_MAX)]
    data: Annotated[bytes, Meta(max_length=PIECE_BYTES)]


def pack(sender: Identity, charter: str, transcripts: Iterable[tuple[str, bytes]]) -> Iterator[list[Signed]]:
    """Cut transcripts into signed pieces, and yield those of each notice, in as few as will hold them."""
    notice: list[Signed] = []
    size = 0
    for conversation, data in transcripts:
        parts = [data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES)]
        for index, part in enumerate(parts):
            if size + len(part) > PIECE_BYTES or len(notice) == ATTESTATIONS_MAX:
                yield notice
                notice = []
                size = 0
            notice.append(sender.sign(Piece(charter, conversation, index, len(parts), part)))
            size += len(part)
    if notice:
        yield notice


def unpack(attestations: Iterable[Signed]) -> list[Piece]:
    """The pieces in one notice. Raises `Invalid` if they hold more than `pack` puts into one."""
    pieces = []
    for signed in attestations:
        with suppress(Invalid):  # a notice may carry other things too
            pieces.append(signed.verify(Piece))
    if sum(len(piece.data) for piece in pieces) > PIECE_BYTES:
        raise Invalid(f"a notice carries at most {PIECE_BYTES:,} bytes of transcripts")
    return pieces


def lines_of(data: bytes) -> TranscriptLines:
    """A transcript that came in notices. Lines beyond any sound one's number stay joined, to save memory."""
    lines = data.decode(errors="replace").split("\n", _LINES_MAX)
    return TranscriptLines("a notice", [f"{line}\n" for line in lines if line])


class Assembler:
    """Puts pieces back together into transcripts.

    It keeps at most one unfinished transcript for each sender, so that no sender can spoil another's. When
    there is no room, the largest gives way.
    """

    def __init__(self) -> None:
        self._unfinished: dict[str, tuple[str, dict[int, bytes]]] = {}

    def add(self, sender: str, piece: Piece) -> bytes | None:
        """Keep a piece. Returns the whole transcript if this completes it, and None otherwise."""
        if piece.count == 1:
            return piece.data
        conversation, parts = self._unfinished.pop(sender, ("", {}))
        parts = parts if conversation == piece.conversation else {}
        if piece.index < piece.count:
            parts[piece.index] = piece.data
        if all(index in parts for index in range(piece.count)):
            return b"".join(parts[index] for index in range(piece.count))
        self._unfinished[sender] = piece.conversation, parts
        self._make_room()
        return None

    def _make_room(self) -> None:
        sizes = {sender: sum(map(len, parts.values())) for sender, (_, parts) in self._unfinished.items()}
        while sum(sizes.values()) > _UNFINISHED_BYTES_MAX:
            largest = max(sizes, key=sizes.__getitem__)
            del sizes[largest], self._unfinished[largest]
