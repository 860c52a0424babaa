"""The schema that an agent gets allows the same moves as before, but for those that promise busy time."""

import pytest
from jsonschema import Draft202012Validator

from social_harness import Refused
from social_harness._moves import Choice, Field, Menu, Opaque, Option, OrNull, PerKey, Subset
from social_harness.firewall._gatekeeper import Gatekeeper
from social_harness.firewall._internal import Place
from social_harness.identity import Contacts
from tests.firewall.town import ADA, BO, WEEK, calendar, invitation, nothing

BUSY, FREE, SPARE = WEEK[:3]


def turn(shape):
    domain = Opaque(shape) if isinstance(shape, dict) else shape
    return Menu.of([Option("offer", {"when": Field("Slot", domain)}, holds="when"), Option("pass")])


def some(*slots, least=0):
    return {"type": "array", "items": {"enum": list(slots)}, "uniqueItems": True, "minItems": least}


async def admitted(db):
    return await Gatekeeper(BO, None, Contacts([ADA]), [calendar(WEEK[1:])], db=db).admit(invitation())


@pytest.mark.parametrize(
    ("shape", "kept", "lost"),
    [
        (Choice([BUSY]), [], [BUSY]),
        (Choice([BUSY, FREE]), [FREE], [BUSY]),
        (OrNull(Choice([BUSY])), [None], [BUSY]),
        (Subset(Choice([BUSY])), [[]], [[BUSY]]),
        (Subset(Choice([BUSY, FREE])), [[], [FREE]], [[BUSY, FREE]]),
        (Subset(Choice([BUSY, FREE]), size=2), [], [[BUSY, FREE]]),
        (PerKey({"a": Choice([BUSY, FREE])}), [{"a": FREE}], [{"a": BUSY}]),
        (PerKey({"a": Choice([FREE]), "b": Choice([BUSY])}), [], [{"a": FREE, "b": BUSY}]),
        ({"const": BUSY}, [], [BUSY]),
        ({"anyOf": [{"const": BUSY}, {"const": FREE}]}, [FREE], [BUSY]),
        ({"anyOf": [{"enum": [BUSY]}, {"type": "null"}]}, [None], [BUSY]),
        ({"anyOf": [{"enum": [BUSY]}]}, [], [BUSY]),
        (some(BUSY), [[]], [[BUSY]]),
        (some(BUSY, least=1), [], [[BUSY]]),
        (some(BUSY, FREE, least=2), [], [[BUSY, FREE]]),
        (some(BUSY, FREE, SPARE, least=2), [[FREE, SPARE]], [[BUSY, FREE]]),
        (
            {"properties": {"at": {"enum": [BUSY, FREE]}, "why": True}},
            [{"at": FREE, "why": 1}],
            [{"at": BUSY}],
        ),
        ({"properties": {"at": {"const": BUSY}}, "required": ["at"]}, [], [{"at": BUSY}]),
        ({"properties": {"at": {"const": BUSY}}}, [{}, {"other": 1}, None], [{"at": BUSY}]),
        ({"properties": {"at": {"const": BUSY}}, "additionalProperties": False}, [{}], [{"at": BUSY}]),
    ],
)
async def test_only_busy_times_go_and_an_act_with_nothing_left_goes_too(db, shape, kept, lost):
    narrow = await (await admitted(db)).narrow(whole := turn(shape), "poll", nothing)
    for value in kept + lost:
        move = {"act": "offer", "when": value}
        assert Draft202012Validator(whole.to_json_schema()).is_valid(move)
        assert Draft202012Validator(narrow.to_json_schema()).is_valid(move) == (value in kept)
    assert list(narrow.options) == (["offer", "pass"] if kept else ["pass"])


async def test_an_act_that_was_narrowed_away_cannot_be_made(db):
    gate = await admitted(db)
    narrow = await gate.narrow(turn({"const": BUSY}), "poll", nothing)
    with pytest.raises(Refused, match="offer is not open to us"):
        await gate.clear(narrow, "offer", {"when": FREE}, Place("poll", 1), 0)
