"""libsodium must make and accept exactly the signatures that the first release did with OpenSSL.

Members who disagree on one signature disagree on a log. Ordinary signers never make the signatures on which
libraries differ, so these are built here with the curve's arithmetic written out.
"""

import hashlib
import json
from base64 import b64decode
from collections import Counter
from functools import cache
from itertools import count, product
from random import Random

import base58
import pytest
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from nacl.bindings import crypto_sign_open

from social_harness import Invalid
from social_harness.identity import Signed, _keys
from social_harness.identity._keys import Key, Statement, did_of, public_key
from tests.wire import make_vectors

P = 2**255 - 19
L = 2**252 + 27742317777372353535851937790883648493
D = -121665 * pow(121666, -1, P) % P
ZERO = (0, 1)

RFC_8032 = [  # section 7.1, tests 1 to 3: the seed, the key, the message, R and S
    (
        "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60",
        "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a",
        "",
        "e5564300c360ac729086e2cc806e828a84877f1eb8e5d974d873e06522490155",
        "5fb8821590a33bacc61e39701cf9b46bd25bf5f0595bbe24655141438e7a100b",
    ),
    (
        "4ccd089b28ff96da9db6c346ec114e0f5b8a319f35aba624da8cf6ed4fb8a6fb",
        "3d4017c3e843895a92b70aa74d1b7ebc9c982ccf2ec4968cc0cd55f12af4660c",
        "72",
        "92a009a9f0d4cab8720e820b5f642540a2b27b5416503f8fb3762223ebdb69da",
        "085ac1e43e15996e458f3613d0f11d8c387b2eaeb4302aeeb00d291612bb0c00",
    ),
    (
        "c5aa8df43f9f837bedb7442f31dcb7b166d38535076f094b85ce3a2e0b4458f7",
        "fc51cd8e6218a1a38da47ed00230f0580816ed13ba3303ac5deb911548908025",
        "af82",
        "6291d657deec24024827e69c3abe01a30ce548a284743a445e3680d7db5ac3ac",
        "18ff9b538d16f290ae67f760984dc6594a7c15e9716ed28dc027beceea1ec40a",
    ),
]


class Note(Statement, frozen=True):
    purpose = "note"
    text: str


TAG = b"social-harness/1/note\n"


def add(one, other):
    (a, b), (c, d) = one, other
    k = D * a * b * c * d
    return (a * d + b * c) * pow(1 + k, -1, P) % P, (b * d + a * c) * pow(1 - k, -1, P) % P


@cache
def times(n, point):
    half = times(n // 2, point) if n else ZERO
    return add(add(half, half), point if n % 2 else ZERO)


def point_at(y):
    """The point with this y and an even x, or None if the curve has none."""
    square = (y * y - 1) * pow(D * y * y + 1, -1, P) % P
    root = pow(square, (P + 3) // 8, P)
    roots = (root, root * pow(2, (P - 1) // 4, P) % P)
    return next(((P - x if x % 2 else x, y) for x in roots if x * x % P == square), None)


def raw(number):
    return number.to_bytes(32, "little")


def spelt(point):
    return raw(point[1] | point[0] % 2 << 255)


BASE = point_at(4 * pow(5, -1, P) % P)
EIGHTH = next(t for y in count(2) if (p := point_at(y)) and times(4, t := times(L, p)) != ZERO)
SMALL = [times(n, EIGHTH) for n in range(8)]
SECRET, NONCE = 0xA11CE, 0xB0B  # small, since the arithmetic here is slow
KEY, R = times(SECRET, BASE), times(NONCE, BASE)
ODD_SPELLINGS = [raw(y | sign << 255) for y in (1, P - 1, *range(P, 2**255)) for sign in (0, 1)]
OFF_THE_CURVE = [raw(y) for y in range(2, 20) if not point_at(y)]


def signature(key, r, message, secret=SECRET, nonce=NONCE):
    """What a signer computes, whatever it passes off as its key and its R."""
    challenge = int.from_bytes(hashlib.sha512(r + key + message).digest(), "little")
    return r + raw((nonce + challenge * secret) % L)


def openssl(key, signature, message):
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, message)
    except InvalidSignature:
        return False
    return True


def released(key, signature, message):
    """What the first release said."""

    def weak(point):
        y = int.from_bytes(point, "little") % 2**255
        return y >= P or y in [y for _, y in SMALL]

    if weak(key):
        return "bad key"
    fit = len(signature) == 64 and not weak(signature[:32]) and int.from_bytes(signature[32:], "little") < L
    return "good" if fit and openssl(key, signature, message) else "bad signature"


def ours(key, signature, message):
    did = did_of(key)
    try:
        Signed(did, message.removeprefix(TAG).decode(), signature).verify(Note)
    except Invalid as error:
        return {
            f"{did!r} is not a usable Ed25519 did:key": "bad key",
            "the note's signature does not verify": "bad signature",
        }[str(error)]
    return "good"


def notes(number):
    return [TAG + b'{"text":"%d"}' % each for each in range(number)]


def signed_as(keys, rs, messages, **scalars):
    return [(key, signature(key, r, m, **scalars), m) for key, r, m in product(keys, rs, notes(messages))]


def verdicts(cases):
    """How often each verdict came, once we and the release have agreed on every one."""
    said = [ours(*case) for case in cases]
    assert said == [released(*case) for case in cases]
    return Counter(said)


def mixed(point):
    """The point plus each one of small order, beginning with itself."""
    return [spelt(add(point, small)) for small in SMALL]


@pytest.mark.parametrize("vector", RFC_8032, ids=["test 1", "test 2", "test 3"])
def test_a_vector_of_rfc_8032(vector):
    seed, key, message, r, s = map(bytes.fromhex, vector)
    assert (Key(seed).id, Key(seed).seed) == (did_of(key), seed)
    public_key(did_of(key)).verify(r + s, message)
    with pytest.raises(InvalidSignature):
        public_key(did_of(key)).verify(r + s, message + b"!")


def test_signatures_have_the_bytes_that_openssl_gives():
    random = Random(0)
    for length in (*range(200), 100_000):
        seed = random.randbytes(32)
        theirs, signed = Ed25519PrivateKey.from_private_bytes(seed), Key(seed).sign(Note("x" * length))
        assert signed.signer == did_of(theirs.public_key().public_bytes_raw())
        assert signed.signature == theirs.sign(TAG + signed.body.encode())


def test_the_signatures_in_the_wire_vectors_get_the_released_verdicts():
    def signed_in(value):
        if isinstance(value, dict) and value.keys() == {"signer", "body", "signature"}:
            yield value["signer"], value["body"], value["signature"]
        elif isinstance(value, dict | list):
            for part in value.values() if isinstance(value, dict) else value:
                yield from signed_in(part)

    seen = Counter()
    everything = set(signed_in(json.loads(make_vectors.FILE.read_text())))
    for (signer, body, text), purpose in product(everything, ("grant", "opening", "entry", "receipt")):
        key, message = base58.b58decode(signer[9:])[2:], f"social-harness/1/{purpose}\n{body}".encode()
        try:
            public_key(did_of(key)).verify(b64decode(text), message)
            verdict = "good"
        except (Invalid, InvalidSignature) as error:
            verdict = "bad key" if isinstance(error, Invalid) else "bad signature"
        assert verdict == released(key, b64decode(text), message)
        seen[verdict] += 1
    assert seen["good"] > 20 and seen["bad signature"] > 20


def test_a_signature_that_passes_only_the_cofactored_equation_is_refused():
    assert verdicts(signed_as([spelt(KEY)], mixed(R)[:1], 8)) == {"good": 8}
    assert verdicts(signed_as([spelt(KEY)], mixed(R)[1:], 8)) == {"bad signature": 56}


@pytest.mark.parametrize("leniency", ["cofactored", "large S", "small R"])
def test_a_libsodium_that_takes_more_signatures_is_not_used(leniency, monkeypatch):
    def lenient(signed, key):
        r, s, message = signed[:32], int.from_bytes(signed[32:64], "little"), signed[64:]
        taken = {
            "cofactored": r in mixed(R) and signed[:64] == signature(key, r, message),
            "large S": s >= L and openssl(key, r + raw(s % L), message),
            "small R": r in map(spelt, SMALL) and openssl(key, signed[:64], message),
        }
        if not taken[leniency]:
            crypto_sign_open(signed, key)

    monkeypatch.setattr(_keys, "crypto_sign_open", lenient)
    monkeypatch.setattr(_keys, "_open", _keys._strict_opener())
    cases = signed_as([spelt(KEY)], mixed(R), 1) + signed_as([spelt(KEY)], map(spelt, SMALL), 1, nonce=0)
    key, good, message = cases[0]
    cases.append((key, good[:32] + raw(int.from_bytes(good[32:], "little") + L), message))
    assert verdicts(cases) == {"good": 1, "bad signature": 16}


def test_a_key_of_mixed_order_is_good_just_where_the_cofactorless_equation_holds():
    found = verdicts(signed_as(mixed(KEY)[1:], mixed(R), 8))
    assert found.keys() == {"good", "bad signature"} and 30 < found["good"] < 90  # one in eight of 448


def test_a_key_of_small_order_is_refused_though_openssl_takes_it():
    cases = signed_as(map(spelt, SMALL), mixed(R), 2, secret=0)
    assert any(openssl(*case) for case in cases)
    assert verdicts(cases) == {"bad key": 128}


def test_an_r_of_small_order_is_refused_though_openssl_takes_it():
    cases = signed_as(mixed(KEY), map(spelt, SMALL), 2, nonce=0)
    assert any(openssl(*case) for case in cases)
    assert verdicts(cases) == {"bad signature": 128}


def test_a_point_that_is_not_in_its_canonical_spelling_is_refused():
    assert verdicts(signed_as(ODD_SPELLINGS, mixed(R), 1, secret=0)).keys() == {"bad key"}
    assert verdicts(signed_as(mixed(KEY), ODD_SPELLINGS, 1, nonce=0)).keys() == {"bad signature"}


def test_a_point_off_the_curve_makes_a_bad_signature():
    cases = signed_as(OFF_THE_CURVE, [spelt(R)], 2) + signed_as([spelt(KEY)], OFF_THE_CURVE, 2)
    assert verdicts(cases).keys() == {"bad signature"}


def test_s_must_be_below_the_order_and_a_signature_have_64_bytes():
    [(key, good, message)] = signed_as([spelt(KEY)], [spelt(R)], 1)
    s = int.from_bytes(good[32:], "little")
    others = [good[:32] + raw(each) for each in (0, L - 1, L, 2**256 - 1, *range(s + L, 2**256, L))]
    others += [b"", good[:63], good + b"\0"]
    assert verdicts([(key, other, message) for other in others]).keys() == {"bad signature"}
    with pytest.raises(InvalidSignature):  # libsodium takes the two as one string, and would see no change
        public_key(did_of(key)).verify(good + message[:1], message[1:])


def test_no_bit_of_a_signature_or_a_key_can_change():
    [(key, good, message)] = signed_as([spelt(KEY)], [spelt(R)], 1)
    flipped = [(int.from_bytes(key + good) ^ 1 << bit).to_bytes(96) for bit in range(96 * 8)]
    assert "good" not in verdicts([(each[:32], each[32:], message) for each in flipped])
