import json
from base64 import b64decode
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from social_harness import Card, Invalid
from social_harness._conversation import BODIES, Replica, Secret
from social_harness._json import decode
from social_harness.identity import Signed
from social_harness.identity._cards import Chain
from social_harness.messaging import Record
from social_harness.messaging._internal import Entry, Log
from social_harness.messaging._wire._frames import REPLIES
from tests.wire import make_vectors as book
from tests.wire.by_the_book import b64, digest, head, text

PUBLISHED = json.loads(book.FILE.read_text())
KEY, BASE = b64decode(PUBLISHED["key"]), PUBLISHED["base"]


def replay(records):
    first, *rest = (decode(json.dumps(record), Record) for record in records)
    replica = Replica(Log(first), KEY)
    return replica, [replica.apply(record) for record in rest]


def verdict(vector, base):
    given = vector["input"]
    try:
        if vector["kind"] == "card":
            Card.verify(decode(json.dumps(given), Chain))
            return "accept"
        replica, events = replay(base[: given["after"]] + given["records"])
        replica.log.check(decode(json.dumps(given["receipt"]), Signed))
    except Invalid:
        return "reject"
    assert (replica.log.heads[-1], replica.fold.end) == (vector["head"], vector["end"])
    return "ignored" if events[-1].ignored else "counts"


@pytest.mark.parametrize("vector", PUBLISHED["vectors"], ids=lambda vector: vector["name"])
def test_a_published_vector(vector):
    assert verdict(vector, BASE) == vector["expect"]


def test_the_published_vectors_are_those_that_the_script_makes():
    fresh = book.make()
    assert [(v["name"], verdict(v, fresh["base"])) for v in fresh["vectors"]] == [
        (v["name"], v["expect"]) for v in PUBLISHED["vectors"]
    ]


def test_a_private_field_written_by_the_book_opens():
    replica, _ = replay(BASE[:3])
    event = replica.apply(decode(text(BASE[3]), Record), [Secret(book.ada.id, "amount", "7", bytes(16))])
    assert event.fields == {"amount": 7}


ANY_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text(max_size=8)
    | st.sampled_from(["act", "guess", "quit", "bet", "report", "host", book.ada.id, book.bo.id, b64(KEY)]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=6), inner, max_size=3),
    max_leaves=6,
)


def mutated(data, value):
    """The same value, with one part somewhere inside it replaced or removed."""
    if not isinstance(value, dict | list) or not value or data.draw(st.integers(0, 5)) == 0:
        return data.draw(ANY_JSON)
    copy = value.copy()
    key = data.draw(st.sampled_from(list(copy) if isinstance(copy, dict) else range(len(copy))))
    if data.draw(st.integers(0, 5)) == 0:
        del copy[key]
    else:
        copy[key] = mutated(data, copy[key])
    return copy


@settings(max_examples=300)
@given(st.integers(1, 3), st.data())
@pytest.mark.slow
def test_no_body_that_a_member_signs_can_stop_a_reader(after, data):
    replica, _ = replay(BASE[:after])
    entry = decode(text(BASE[after]), Record).entry
    fields = json.loads(entry.body)
    body = json.loads(replica.key.decrypt(b64decode(fields["body"]), entry.signer))
    extras = (
        {"approval": BASE[0]["entry"], "unread": [["call", book.bo.id]]} if data.draw(st.booleans()) else {}
    )
    plaintext = json.dumps(mutated(data, body | extras)).encode()
    signed = book.bo_agent.sign("entry", fields | {"body": book.bo_agent.encrypt(KEY, plaintext)})
    replica, events = replay([*BASE[:after], book.record(signed, 2)])
    assert replica.log.heads[-1] == head([*BASE[:after], book.record(signed, 2)])
    assert replica.fold.turn == after + (not events[-1].ignored)


@settings(max_examples=300)
@given(st.sampled_from(["terms", "opening", "entry"]), st.data())
def test_any_other_damage_is_refused_and_nothing_else_is_raised(where, data):
    if where == "terms":
        terms = {"roles": {"host": [book.ada.id], "guest": [book.bo.id]}, "params": {}, "norm": book.NORM}
        terms["asked_by"] = [{"card": {"grants": [book.grant()]}, "conversation": ""}]
        changes = mutated(data, terms)
        records = [
            book.opening(
                **{k: v for k, v in changes.items() if k in terms} if isinstance(changes, dict) else {}
            )
        ]
    else:
        at, signer = (0, book.ada_agent) if where == "opening" else (1, book.bo_agent)
        body = json.dumps(mutated(data, json.loads(BASE[at]["entry"]["body"])))
        records = [*BASE[:at], book.record(signer.sign(where, body), at)]
    with suppress(Invalid):
        assert replay(records)[0].id == digest(records[0]["entry"])


@pytest.mark.parametrize("start", [b'{"x":', b'{"type":', b'{"type":"records","batch":', b"", b'{"body":'])
@pytest.mark.parametrize("kind", [REPLIES, Entry, BODIES], ids=["frame", "entry", "body"])
def test_deep_json_is_refused_before_any_parser_recurses(kind, start):
    with pytest.raises(Invalid) as refusal:
        decode(start + b"[" * 1_000_000, kind)
    assert "recursion" not in str(refusal.value)
