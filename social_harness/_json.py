"""JSON that every member reads the same way.

Decoders differ on duplicate keys and on deep nesting, and members who disagree on what is malformed
disagree on the state of a conversation. So both are refused here, before anything else looks.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import accumulate
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from social_harness._errors import Invalid

T = TypeVar("T")

DEPTH_MAX = 32

_SCALARS = inspect.StrType, inspect.BytesType, inspect.IntType, inspect.BoolType, inspect.LiteralType
_MUTABLE = dict, list
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_THOUGHT = "(?:think|thinking|thought|reasoning)"
_THOUGHT_BEGINS = re.compile(rf"\s*[<\[]{_THOUGHT}[>\]]", re.IGNORECASE)
_THOUGHT_ENDS = re.compile(rf"[<\[]/{_THOUGHT}[>\]]", re.IGNORECASE)


class Wire(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The base of everything that is sent or stored. Bytes travel as base64."""


encode = msgspec.json.Encoder().encode
canonical = msgspec.json.Encoder(order="sorted").encode  # for hashing values that never travel as bytes


def decode(data: bytes | str, kind: type[T]) -> T:
    """Read untrusted JSON as `kind`, or raise `Invalid`. The caller limits the size."""
    try:
        raw = data.encode() if isinstance(data, str) else data
        parse, safe_start = _parser(kind)  # type: ignore[arg-type]
        if safe_start is None or not raw.startswith(safe_start):
            _check_depth(raw)
        value: T = parse(raw)
        if encode(value) != raw:  # our own spelling has no duplicates, so only others need the slow check
            json.loads(raw, object_pairs_hook=_refuse_duplicates, parse_int=str, parse_float=str)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise Invalid(f"malformed JSON: {str(error)[:200]}") from None
    return value


def object_in(reply: str) -> dict[str, Any]:
    """The JSON object in a model's reply, which may follow some thinking or stand in a code fence.

    Raises `Invalid` if there is none, or if there are two: one of them may be another member's text, quoted.
    """
    text = reply if reply.lstrip().startswith("{") else _THOUGHT_ENDS.split(reply)[-1]
    if _THOUGHT_BEGINS.match(text):
        raise Invalid("the answer ends before its thinking does")
    return decode(text[text.find("{") : text.rfind("}") + 1], dict[str, Any])


def copied(value: Any) -> Any:
    """A deep copy of dicts and lists, which its reader may change. It is far quicker than `deepcopy`."""
    if isinstance(value, dict):
        return {key: copied(item) if isinstance(item, _MUTABLE) else item for key, item in value.items()}
    if isinstance(value, list):
        return [copied(item) if isinstance(item, _MUTABLE) else item for item in value]
    return value


def leaves(value: Any) -> Iterator[Any]:
    """Every key and every scalar in a JSON value, however deep. Nulls are left out."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield key
            yield from leaves(item)
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from leaves(item)
    elif value is not None:
        yield value


@cache
def _parser(kind: type) -> tuple[Callable[[bytes], Any], bytes | None]:
    """What parses a kind, and how JSON must start for that alone to refuse deep nesting, if it ever does.

    The parser recurses in search of a union's tag, so that has to come first, and be a string.
    """
    info = inspect.type_info(kind)
    kinds, start = (info.types, b'{"type":"') if isinstance(info, inspect.UnionType) else ([info], b"")
    shallow = all(_is_shallow(each, DEPTH_MAX) for each in kinds)
    return msgspec.json.Decoder(kind).decode, start if shallow else None


def _is_shallow(kind: inspect.Type, levels: int) -> bool:
    """Whether no JSON of this type has more levels. For any type that is not listed here, it may."""
    match kind:
        case inspect.StructType(forbid_unknown_fields=True) if levels:
            return all(_is_shallow(field.type, levels - 1) for field in kind.fields)
        case inspect.VarTupleType(item_type=item) | inspect.DictType(value_type=item) if levels:
            return _is_shallow(item, levels - 1)
        case inspect.UnionType(types=(one, inspect.NoneType())):
            return _is_shallow(one, levels)
    return isinstance(kind, _SCALARS)


def _check_depth(raw: bytes) -> None:
    # `replace` skips from one bracket to the next, and so counts them five times as fast as `count`.
    brackets = len(raw) - len(raw.replace(b"[", b"").replace(b"{", b""))
    if brackets > DEPTH_MAX and max(_depths(raw), default=0) > DEPTH_MAX:
        raise Invalid(f"JSON is nested more than {DEPTH_MAX} deep")


def _depths(raw: bytes) -> Iterator[int]:
    """The depth of nesting after each bracket, found without parsing, so that no parser recurses first."""
    unescaped = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
    outside_strings = b"".join(unescaped.split(b'"')[::2])
    return accumulate(1 if byte in b"[{" else -1 for byte in outside_strings.translate(None, _NOT_BRACKETS))


def _refuse_duplicates(pairs: list[tuple[str, object]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
