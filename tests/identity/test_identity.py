import base64
import copy
import json
import pickle
import stat

import anyio
import base58
import pytest
from msgspec.structs import replace
from nacl.signing import SigningKey

from social_harness import Card, Contacts, Identity, InputError, Invalid, Principal
from social_harness._clock import now
from social_harness.identity import Signed
from social_harness.identity._cards import CardVerifier, Chain, Grant
from social_harness.identity._keys import Key, Statement, _tag


class Note(Statement, frozen=True):
    purpose = "note"
    text: str


class Cheque(Note, frozen=True):
    purpose = "cheque"


def test_a_key_is_written_as_the_did_key_method_says():
    # The first Ed25519 vector of the did:key specification has a seed of zeros.
    assert Key(bytes(32)).id == "did:key:z6MkiTBz1ymuepAQ4HEHYSF1H8quG5GLVVQR3djdX3mDooWp"


def test_a_signature_covers_its_purpose_signer_and_bytes():
    signed = Key().sign(Note("hello"))
    assert signed.verify(Note) == Note("hello")
    with pytest.raises(Invalid):
        signed.verify(Cheque)
    for changed in [{"body": signed.body + " "}, {"signer": Key().id}, {"signature": signed.signature[:-1]}]:
        with pytest.raises(Invalid):
            replace(signed, **changed).verify(Note)


def test_a_signature_has_no_second_spelling():
    signed = Key().sign(Note("hello"))
    s = int.from_bytes(signed.signature[32:], "little") + 2**252 + 27742317777372353535851937790883648493
    with pytest.raises(Invalid):
        replace(signed, signature=signed.signature[:32] + s.to_bytes(32, "little")).verify(Note)


@pytest.mark.parametrize(
    "point",
    [
        "01" + "00" * 31,
        "01" + "00" * 30 + "80",
        "00" * 32,
        "ec" + "ff" * 30 + "7f",
        "ee" + "ff" * 30 + "7f",
        "c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a",
        "26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05",
    ],
)
def test_a_key_for_which_one_signature_fits_every_message_is_refused(point):
    did = "did:key:z" + base58.b58encode(b"\xed\x01" + bytes.fromhex(point)).decode()
    with pytest.raises(Invalid, match="not a usable"):
        Signed(did, '{"text":"anything"}', b"\x01" + bytes(63)).verify(Note)


def test_a_card_survives_being_mailed():
    card = Identity.generate("Ada").card
    line = str(card)
    assert Card.parse("".join(f"> {line[i : i + 70]}\r\n" for i in range(0, len(line), 70))) == card
    with pytest.raises(InputError, match="cut off or damaged"):
        Card.parse(line[:-20])
    with pytest.raises(InputError, match="later release"):
        Card.parse(line.replace("card1", "card2"))


def test_delegation_only_narrows():
    ada = Principal.generate("Ada")
    agent = ada.agent(scopes=["group-meeting", "invitation"], lifetime="1d")
    helper = agent.delegate("helper", scopes=["invitation"], lifetime="2d")
    assert (helper.card.principal, helper.card.expires) == (ada.id, agent.card.expires)
    with pytest.raises(Invalid, match="does not cover"):
        helper.card.check(now(), "group-meeting")
    with pytest.raises(InputError, match="widens"):
        helper.delegate("greedy", scopes=["*"])
    with pytest.raises(InputError, match="1 to 4 grants"):
        helper.delegate("a").delegate("b").delegate("c")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"expires": 4_000_000_000}, "outlasts"),
        ({"principal": Key().id}, "another principal"),
        ({"encryption_key": bytes(32)}, "encryption key"),
        ({"agent": "did:web:example.org"}, "did:key"),
    ],
)
def test_a_forged_grant_is_refused(change, cause):
    agent = Identity.generate("Ada")
    first, second = agent.delegate("helper").card.chain.grants
    with pytest.raises(Invalid, match=cause):
        Card.verify(Chain((first, agent.sign(replace(second.verify(Grant), **change)))))
    with pytest.raises(Invalid, match="not signed by the agent before"):
        Card.verify(Chain((first, Key().sign(second.verify(Grant)))))


async def test_a_card_expires():
    card = Principal.generate("Ada").agent(lifetime="1h").card
    card.check(now())
    await anyio.sleep(3600)
    with pytest.raises(Invalid, match="expired"):
        card.check(now())


def test_a_revocation_binds_from_its_time_and_only_from_above():
    ada = Principal.generate("Ada")
    agent, other = ada.agent(), ada.agent()
    helper, contacts = agent.delegate("helper"), Contacts()
    contacts.revoke(helper._revoke(agent.card.agent, None))
    contacts.revoke(Principal.generate("Mallory")._revoke(agent.card.agent, None))
    assert not contacts.revoked(agent.card, now())
    contacts.revoke(ada.revoke(agent.card, effective="2020-01-02"))
    assert [contacts.revoked(who.card, now()) for who in (agent, helper, other)] == [True, True, False]
    assert not contacts.revoked(agent.card, 1_500_000_000)
    contacts.revoke(ada.retire())
    assert contacts.revoked(other.card, now())


def test_names_come_from_contacts():
    ada, impostor = Identity.generate("Ada"), Identity.generate("Ada\x1b[2J)")
    contacts = Contacts({"Ada L": ada})
    assert contacts.label(ada.card) == "Ada L"
    assert contacts.label(impostor.card) == f"Ada 2J (unverified {impostor.card.principal[-8:]})"
    with pytest.raises(InputError, match="already the name of another key"):
        contacts.add(impostor, "ada  l")
    with pytest.raises(InputError, match="did you mean"):
        contacts["Ada M"]


async def test_an_owner_vouches_for_its_team():
    owner = Principal.generate("Acme")
    sales, support = owner.team("sales", "support", lifetime="1d")
    assert sales.card.principal != support.card.principal
    assert Contacts(vouchers=[owner]).knows(sales.card, now())
    assert not Contacts([owner]).knows(sales.card, now())
    assert not Contacts(vouchers=[owner]).knows(sales.card, now() + 86400)
    with pytest.raises(InputError, match="voucher is for another"):
        Principal.generate("Mallory").agent(vouchers=sales.card.chain.vouchers)


async def test_an_older_card_never_replaces_a_newer_one():
    ada = Principal.generate("Ada")
    old = ada.agent()
    await anyio.sleep(5)
    new = ada.agent()
    assert Contacts([old, new, old, old.delegate("Ada")])["ada"].card == new.card


def test_contacts_read_back_as_people_save_them(tmp_path):
    ada, acme, path = Principal.generate('Ada "A" Ł'), Principal.generate("Acme"), tmp_path / "contacts.toml"
    agent = ada.agent()
    contacts = Contacts([agent], vouchers=[acme])
    contacts.revoke(ada.revoke(agent.card))
    contacts.save(path)
    text = path.read_text().replace("vouches = true", 'Vouches = " Yes"').replace("\n", "\r\n")
    path.write_bytes(text.encode("utf-8-sig"))
    loaded = Contacts.load(path)
    assert list(loaded) == list(contacts)
    assert loaded.revoked(agent.card, now())
    path.write_text(text.replace("card =", "cart ="))
    with pytest.raises(InputError, match="did you mean 'card'"):
        Contacts.load(path)


def test_a_key_file_is_private_and_never_overwritten(tmp_path):
    ada, path = Identity.generate("Ada"), tmp_path / "agent.key"
    ada.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert Identity.load(path).sign(Note("x")) == ada.sign(Note("x"))
    with pytest.raises(InputError, match="already there"):
        Identity.generate("Bob").save(path)
    with pytest.raises(InputError, match="not the principal's key"):
        Principal.load(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2, "new": 1}))
    with pytest.raises(InputError, match="upgrade"):
        Identity.load(path)
    path.chmod(0o644)
    with pytest.raises(InputError, match="chmod 600"):
        Identity.load(path)


def test_a_passphrase_protects_a_key(tmp_path):
    ada, path = Principal.generate("Ada"), tmp_path / "principal.key"
    ada.save(path, passphrase="caf\u00e9")
    assert Principal.load(path, passphrase="cafe\u0301").id == ada.id
    for passphrase, cause in [(None, "needs its passphrase"), ("tea", "wrong")]:
        with pytest.raises(InputError, match=cause):
            Principal.load(path, passphrase=passphrase)


@pytest.mark.parametrize("part", ["seed", "decryption_key", "card"])
def test_a_key_file_with_a_part_of_another_is_damaged(tmp_path, part):
    owner, secrets, path = Principal.generate("Ada"), [], tmp_path / "agent.key"
    for _ in range(2):
        owner.agent().save(path, overwrite=True)
        secrets.append(json.loads(base64.b64decode((file := json.loads(path.read_text()))["secret"])))
    mixed = json.dumps(secrets[0] | {part: secrets[1][part]}).encode()
    path.write_text(json.dumps(file | {"secret": base64.b64encode(mixed).decode()}))
    with pytest.raises(InputError, match=r"agent\.key: .*damaged.*do not match the card"):
        Identity.load(path)


def test_a_revocation_that_would_bind_nobody_is_not_made():
    agent = Identity.generate("Ada")
    for holder in Principal.generate("Bo"), agent.delegate("helper"):
        with pytest.raises(InputError, match="'Ada' was not delegated from this key"):
            holder.revoke(agent.card)


@pytest.mark.parametrize("name", [" ", "A" * 65, "Ada\x1b[2J", "Ada\u202e", "Ada (Unverified 12345678)"])
def test_a_name_that_could_mislead_leaves_the_contact_as_it_was(name):
    contacts = Contacts([ada := Identity.generate("Ada")])
    with pytest.raises(InputError, match="will not do as a name"):
        contacts.add(ada, name)
    assert contacts.label(ada.card) == "Ada"


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        ('principal = "{bo.principal}"\ncard = "{ada}"', "the card is another principal's"),
        ('principal = "{ada.principal}"', "it has the same key as 'Ada'"),
    ],
)
def test_a_card_or_key_pasted_under_the_wrong_contact_is_refused(tmp_path, listed, cause):
    ada, bo, path = Identity.generate("Ada").card, Identity.generate("Bo").card, tmp_path / "contacts.toml"
    Contacts([ada]).save(path)
    path.write_text(f"{path.read_text()}[contacts.Bo]\n{listed.format(ada=ada, bo=bo)}\n")
    with pytest.raises(InputError, match=f"contact 'Bo': {cause}"):
        Contacts.load(path)


def test_a_padded_card_is_verified_but_not_kept():
    verify, key, chain = CardVerifier(8), Key(), Identity.generate("Eve").card.chain
    body = key.sign(replace(chain.grants[0].verify(Grant), principal=key.id)).body + " " * 5000
    padded = Chain((Signed(key.id, body, SigningKey(key.seed).sign(_tag(Grant) + body.encode()).signature),))
    assert verify(chain) is verify(chain)
    assert verify(padded).principal == key.id
    assert verify(padded) is not verify(padded)


def test_a_private_key_can_be_copied_but_never_pickled():
    principal = Principal.generate("Ada", random=lambda size: bytearray(range(size)))
    assert copy.deepcopy(principal).agent().card.principal == principal.id
    with pytest.raises(TypeError, match="private key"):
        pickle.dumps(principal)


@pytest.mark.parametrize("when", [5, 1.5, b"2030-03-05", ["2030-03-05"]])
def test_a_time_of_the_wrong_type_is_named(when):
    ada = Principal.generate("Ada")
    with pytest.raises(InputError, match="is not a time"):
        ada.revoke(ada.agent().card, effective=when)
