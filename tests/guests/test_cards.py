"""What a stand-in's card proves."""

import pytest
from msgspec.structs import replace

from social_harness import Card, Contacts, Harness, Identity, InputError, Invalid, Principal, Refused, Relay
from social_harness.identity._cards import Chain, Grant, Hosting
from social_harness.identity._internal import stand_in


def card_of(principal, hosting, **changes):
    """A card that `principal` signs for itself, with this mark."""
    grant = principal.agent(lifetime="1d").card.chain.grants[0].verify(Grant)
    return Card.verify(Chain((principal.sign(replace(grant, host=hosting, **changes)),)))


async def test_a_guest_has_the_same_stand_in_after_a_restart_and_nobody_elses(tmp_path):
    ada = Identity.generate("Ada")
    ada.save(tmp_path / "ada.key")
    dana = (await stand_in(ada, "dana", "Dana")).card
    assert (await stand_in(Identity.load(tmp_path / "ada.key"), "dana", "Dana")).card == dana
    assert Card.parse(str(dana)).host == ada.card
    others = [await stand_in(ada, "eve", "Dana"), await stand_in(Identity.generate("Ada"), "dana", "Dana")]
    assert len({dana.principal, ada.card.principal, *(each.card.principal for each in others)}) == 4


def test_an_ordinary_card_keeps_its_bytes():
    card = Identity.generate("Ada").card
    assert card.host is None
    assert '"host"' not in card.chain.grants[0].body


async def test_the_mark_cannot_be_stripped_or_pinned_on_another():
    ada, mal = Identity.generate("Ada"), Principal.generate("Mal")
    dana = await stand_in(ada, "dana", "Dana")
    [signed] = dana.card.chain.grants
    stripped = replace(signed, body=signed.body.partition(',"host"')[0] + "}")
    with pytest.raises(Invalid, match="does not verify"):
        Card.verify(Chain((stripped,)))
    assert dana.delegate("Helper").card.host == ada.card
    assert card_of(mal, ada.sign(Hosting(mal.id, ada.card.chain))).host == ada.card
    for hosting in (signed.verify(Grant).host, mal.sign(Hosting(mal.id, ada.card.chain))):
        with pytest.raises(Invalid, match="has not signed for this stand-in"):
            card_of(mal, hosting)


def test_a_host_cannot_pass_off_a_contacts_stand_in_as_an_ordinary_principal():
    ada, dana = Identity.generate("Ada"), Principal.generate("Dana")
    contacts = Contacts([card_of(dana, ada.sign(Hosting(dana.id, ada.card.chain)))])
    with pytest.raises(InputError, match="is a stand-in"):
        contacts.add(dana.agent())


async def test_a_stand_in_has_no_more_than_its_host_and_hosts_nobody():
    guest = Principal.generate("Dana")
    for options in ({"scopes": ["gather"]}, {"lifetime": "1h"}):
        ada = Principal.generate("Ada").agent(**options)
        with pytest.raises(Invalid, match="widens its host's scopes or outlasts"):
            card_of(guest, ada.sign(Hosting(guest.id, ada.card.chain)))
    with pytest.raises(InputError, match="a host cannot be a stand-in"):
        await stand_in(await stand_in(ada, "dana", "Dana"), "eve", "Eve")


async def test_revoking_a_host_revokes_its_stand_ins_and_a_host_can_revoke_one():
    owner = Principal.generate("Ada")
    ada = owner.agent()
    dana, eve = [(await stand_in(ada, name, name)).card for name in ("Dana", "Eve")]
    contacts, later = Contacts(), ada.card.expires - 1
    contacts.revoke(ada.revoke(dana))
    assert [contacts.revoked(card, later) for card in (dana, eve, ada.card)] == [True, False, False]
    contacts.revoke(owner.revoke(ada.card))
    assert contacts.revoked(eve, later)


async def test_a_closed_relay_admits_the_stand_ins_of_only_those_who_may_vouch():
    ada, bo = Identity.generate("Ada"), Identity.generate("Bo")
    relay = Relay(admit=Contacts([bo], vouchers=[ada]))
    async with Harness(await stand_in(ada, "dana", "Dana"), relay=relay) as dana:
        assert await dana.start("gather", roles={"members": [ada]}, params={"question": "Well?"})
    with pytest.raises(Refused, match="does not admit"):
        await Harness(await stand_in(bo, "eve", "Eve"), relay=relay).open()
