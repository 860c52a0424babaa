"""Chooses as much of a conversation as fits in so many characters.

What fits is left as it is. Otherwise the parameters and each member's move in the latest round share the room
evenly, and so do the fields of one move, and the parts of one value. Nobody can then push out another's
answer by a long one, or hide a price behind a long note. Older moves get what is left, the latest first.

A value is cut before it is quoted, so cutting cannot let text out of its quotation marks.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from social_harness._json import encode
from social_harness._text import printable

if TYPE_CHECKING:
    from social_harness.runtime._turn import Said

CUT = "[cut]"
"""Ends a text that was cut. A value with no room for its parts becomes the start of its JSON, as a text."""

LEAST = 40  # characters for a move's fields, below which it is better left out
_MOVES_AT_ONCE = 64  # that are measured together

Fields = Mapping[str, Any]


class Excerpt(NamedTuple):
    """`history` is the end of the conversation's, and `size` is no less than the lines of a prompt take."""

    params: Fields
    history: list["Said"]
    size: int


def excerpt(params: Fields, history: Sequence["Said"], room: int) -> Excerpt:
    """`room` must be at least twice `LEAST`."""
    if (size := _whole_size(params, history, room)) <= room - LEAST:
        return Excerpt(params, list(history), size)
    latest = _latest_round(history, room // 2 - LEAST)
    room_for_fields = room - sum(map(_heading_size, latest))
    sizes = [_size(said.fields, room) for said in latest]
    share = fair_share([_size(params, room), *sizes], room_for_fields)
    params = _fit(params, share)
    left = room_for_fields - _size(params, room)
    kept = []
    for said, size in zip(latest, sizes, strict=True):
        said, size = _fit_move(said, size, share, room)
        kept.append(said)
        left -= size
    for index in reversed(range(len(history) - len(latest))):
        said = history[index]
        if (allowed := left - _heading_size(said)) < LEAST:
            break
        said, size = _fit_move(said, _size(said.fields, room), allowed, room)
        kept.append(said)
        left = allowed - size
    return Excerpt(params, kept[::-1], room - left)


def fair_share(sizes: Iterable[int], room: int) -> int:
    """The most that each thing can be allowed, if all must fit in `room` and the small ones stay whole."""
    ordered, left = sorted(sizes), room
    for index, size in enumerate(ordered):
        if size > (share := left // (len(ordered) - index)):
            return share
        left -= size
    return room


def cut(value: Any, room: int) -> Any:
    """The value if it takes at most `room` characters once quoted, or else a text with its beginning."""
    if _quoted_size(value, room) <= room:
        return value
    text = (value if isinstance(value, str) else encode(value).decode())[:room]
    while text and (size := _quoted_size(text + CUT, room)) > room:  # an escape takes several characters
        text = text[: len(text) * room // size]
    return text + CUT


def _whole_size(params: Fields, history: Sequence["Said"], room: int) -> int:
    """What it all takes uncut, which is exact only if it is within `room`.

    Most conversations fit whole, and measuring many moves in one piece is far quicker than one by one.
    """
    size, end = _size(params, room), len(history)
    while end > 0 and size <= room:
        moves = history[max(end - _MOVES_AT_ONCE, 0) : end]
        rows = [(said.step, said.member, said.act, said.fields) for said in moves]
        # The sum of each move's `_heading_size` and `_size`, allowing for the list's own punctuation.
        size += _quoted_size(rows, room) + len(rows) - 1 + sum([len(said.fields) for said in moves])
        end -= _MOVES_AT_ONCE
    return size


def _fit_move(said: "Said", size: int, allowed: int, room: int) -> tuple["Said", int]:
    """A move whose fields take `size`, cut down to what is `allowed`, and the size of those that are left."""
    if size <= allowed:
        return said, size
    said = replace(said, fields=_fit(said.fields, allowed))
    return said, _size(said.fields, room)


def _latest_round(history: Sequence["Said"], room: int) -> list["Said"]:
    """The last moves, back to where a member speaks again or `room` runs out. The latest is first."""
    latest: dict[str, Said] = {}
    for said in reversed(history):
        room -= _heading_size(said) + LEAST
        if said.member in latest or room < 0:
            break
        latest[said.member] = said
    return list(latest.values())


def _fit(fields: Fields, room: int) -> Fields:
    if _size(fields, room) <= room:
        return fields
    room_for_values = room - _size(dict.fromkeys(fields, 0), room)
    share = fair_share((_quoted_size(value, room) for value in fields.values()), room_for_values)
    if share < _quoted_size(CUT, room):  # there is no room even for their names
        return {CUT: cut(fields, room - _size({CUT: 0}, room))}
    return {name: _fit_value(value, share) for name, value in fields.items()}


def _fit_value(value: Any, room: int) -> Any:
    """Like `cut`, but a mapping or a list keeps its shape if each of its parts can have some room."""
    if isinstance(value, Mapping | list) and _quoted_size(value, room) > room >= len(value):
        parts = list(value.values()) if isinstance(value, Mapping) else value
        empty = dict.fromkeys(value, 0) if isinstance(value, Mapping) else [0] * len(value)
        share = fair_share((_quoted_size(part, room) for part in parts), room - _quoted_size(empty, room))
        if share >= LEAST:
            parts = [_fit_value(part, share) for part in parts]
            return dict(zip(value, parts, strict=True)) if isinstance(value, Mapping) else parts
    return cut(value, room)


def _quoted_size(value: Any, room: int) -> int:
    """Exact only if it is within `room`, since spelling out the escapes of a huge value is slow."""
    text = encode(value).decode()
    return len(text if len(text) > room else printable(text))


def _size(fields: Fields, room: int) -> int:
    """Parameters stand on lines of their own, which takes one more character for each."""
    return _quoted_size(fields, room) + len(fields)


def _heading_size(said: "Said") -> int:
    return len(printable(encode([said.step, said.member, said.act]).decode())) + 3
