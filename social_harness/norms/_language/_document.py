"""A norm's TOML: its keys, its hash, and the line on which a key stands."""

import hashlib
import json
import re
from typing import Any, Literal

import msgspec

from social_harness._errors import InputError
from social_harness._files import parse_toml
from social_harness.norms._errors import NormError

BYTES_MAX = 32 * 1024
NESTING_MAX = 24
DOTS_MAX = 200  # on one line: tomllib needs memory quadratic in the length of a dotted key


class _Table(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """A table of the TOML, as it is written. `docs/norm-reference.md` says what each key means."""


class ActTable(_Table):
    """`[steps.STEP.acts.NAME]`."""

    about: str = ""
    fields: dict[str, str] = {}
    require: list[str] = []
    should: list[str] = []
    approval: Literal["principal"] | None = None
    holds: str | None = None


class EdgeTable(_Table):
    """One item of a step's `next`."""

    go: str
    test: str | None = msgspec.field(default=None, name="if")
    max: int | None = None
    about: str = ""


class StepTable(_Table):
    """`[steps.NAME]`."""

    next: list[EdgeTable]
    by: str | None = None
    acts: dict[str, ActTable] = {}
    wait: str | int | None = None
    about: str = ""
    within: str | int | None = None
    to: str = "all"
    mode: Literal["together", "turns", "sealed"] = "together"


class EffectTable(_Table):
    """One item of an end's list."""

    do: str
    who: str
    args: dict[str, str | int | bool] = {}
    consent: list[str] = []


class ClaimTable(_Table):
    """`[prove.NAME]`."""

    then: str
    given: list[str] = []
    about: str = ""


class NormDocument(_Table):
    """A whole norm of the right shape, with its expressions still as text."""

    norm: str
    start: str
    roles: dict[str, Literal["one", "many"]]
    steps: dict[str, StepTable]
    ends: dict[str, list[EffectTable]]
    version: int = 1
    about: str = ""
    opener: str | None = None
    require: list[str] = []
    types: dict[str, str | list[str] | dict[str, str]] = {}
    params: dict[str, str] = {}
    defaults: dict[str, Any] = {}
    world: dict[str, str] = {}
    define: dict[str, str] = {}
    prove: dict[str, ClaimTable] = {}


def read_toml(text: str, place: str) -> dict[str, Any]:
    """Parse a text that may be hostile, within limits on size, nesting and numbers. Raises `NormError`."""
    if len(text) > BYTES_MAX or len(text.encode(errors="replace")) > BYTES_MAX:
        raise NormError(f"a norm may have at most {BYTES_MAX:,} bytes", place=place)
    if re.search("[\ud800-\udfff]", text):
        raise NormError("this is not UTF-8 text", place=place)
    if any(line.count(".") > DOTS_MAX for line in text.split("\n")):
        raise NormError(f"a line has more than {DOTS_MAX} dots", place=place)
    try:
        raw = parse_toml(text.removeprefix("\ufeff"), place)
    except InputError as error:
        unclosed = "Unclosed" in error.cause and "straight quotes" in str(error.hint)
        hint = "a comma or a closing bracket is missing here or just before" if unclosed else error.hint
        raise NormError(error.cause, place=error.place, hint=hint) from None
    level: list[Any] = [raw]
    for _ in range(NESTING_MAX):
        tables = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        level = [item for table in tables for item in table]
        if any(isinstance(item, int) and item.bit_length() > 64 for item in level):
            raise NormError("a number is too large", place=place)
    if level:
        raise NormError("the TOML is nested too deeply", place=place)
    return raw


def fingerprint(raw: dict[str, Any]) -> str:
    """A norm's hash. Comments and the order of tables do not count; `about` does, because models read it."""
    # JSON has no dates, and as a string one would hash like that string, which a norm reads otherwise.
    # TOML has no null, so nothing else is written like this pair.
    text = json.dumps(raw, sort_keys=True, separators=(",", ":"), default=lambda date: [None, str(date)])
    return hashlib.sha256(text.encode()).hexdigest()


def line_of(text: str, path: str, quote: str = "") -> int:
    """The line that best matches a dotted key, or the next one that holds `quote`."""
    wanted = re.findall(r"[\w-]+", path)
    table = list[str]()
    best = 0
    found = 0
    lines = text.split("\n")
    for number, line in enumerate(lines):
        head = line.strip().partition("#")[0].partition("=")[0]
        if head.startswith("["):
            key = table = re.findall(r"[\w-]+", head)
        elif "=" in line and not head.startswith("{"):
            key = table + re.findall(r"[\w-]+", head.partition("(")[0])
        else:
            continue
        shared = next(
            (i for i, (a, b) in enumerate(zip(key, wanted, strict=False)) if a != b),
            min(len(key), len(wanted)),
        )
        if shared > best:
            best = shared
            found = number
    later = (number for number in range(found, len(lines)) if quote and quote in lines[number])
    return next(later, found) + 1
