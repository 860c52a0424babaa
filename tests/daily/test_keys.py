import shutil
import textwrap

import pytest

from social_harness.identity import Card, Signed


def contacts(people, name):
    return {row["name"]: row for row in people(name, "contacts", "list", "--json").json["contacts"]}


def test_fingerprints_are_compared_before_anything_is_added(people):
    ben = people("ben", "id", "show", "--json").json
    assert contacts(people, "ada")["Ben"]["fingerprint"] == ben["fingerprint"]
    people("ada", "contacts", "remove", "ben")
    for wrong in ("0000", ""):
        assert people("ada", "contacts", "add", ben["card"], "--fingerprint", wrong).code == 1
    assert contacts(people, "ada") == {}
    people("ada", "contacts", "add", ben["card"], "--fingerprint", ben["fingerprint"].upper(), "--name", "B")
    assert list(contacts(people, "ada")) == ["B"]


def test_an_impostor_cannot_take_a_name(people):
    card = people("other", "id", "new", "Ben", "--tz", "UTC").out
    before = contacts(people, "ada")
    result = people("ada", "contacts", "add", card)
    assert (result.code, contacts(people, "ada")) == (2, before) and "another key" in result.err


@pytest.mark.parametrize(
    "saved",
    [
        lambda card: card.encode("utf-16"),
        lambda card: f"  {card} \r\n".encode("utf-8-sig"),
        lambda card: f"Hello Ada, here it is:\n{card}\nSee you soon\n".encode(),
        lambda card: textwrap.indent(textwrap.fill(card, 70) + "\n\nBen", "> ").encode(),
    ],
)
def test_a_card_as_it_arrives(people, tmp_path, saved):
    people("ada", "contacts", "remove", "Ben")
    (tmp_path / "card").write_bytes(saved(people("ben", "id", "show").out.strip()))
    people("ada", "contacts", "add", tmp_path / "card")
    assert list(contacts(people, "ada")) == ["Ben"]


def test_revoking_and_rotating(people):
    before = contacts(people, "ada")["Ben"]
    people("ada", "contacts", "add", people("ben", "id", "revoke", "--since", "1 Dec 2020").out)
    assert contacts(people, "ada")["Ben"]["card"] == "revoked"
    assert "revoked" in people("ben", "agent", "run").err
    people("ada", "contacts", "add", people("ben", "id", "rotate").out)
    after = contacts(people, "ada")["Ben"]
    assert after["card"].startswith("valid") and after["fingerprint"] == before["fingerprint"]
    people("ada", "contacts", "add", people("ben", "id", "revoke", "--everything").out)
    assert contacts(people, "ada")["Ben"]["card"] == "revoked"
    assert "retired" in people("ben", "id", "rotate").err


def test_a_passphrase_guards_only_the_principals_key(people, monkeypatch):
    monkeypatch.setenv("SOCIAL_HARNESS_PASSPHRASE", "correct horse")
    people("cy", "id", "new", "Cy", "--tz", "UTC")
    assert people("cy", "id", "rotate").code == 0
    monkeypatch.delenv("SOCIAL_HARNESS_PASSPHRASE")
    assert people("cy", "id", "show").code == 0
    assert "passphrase is needed" in people("cy", "id", "rotate").err


@pytest.mark.parametrize(
    ("name", "command", "cause"),
    [
        ("ada", "id new Ada", "already"),
        ("cy", "id new Cy --calendar missing.ics", "cannot read"),
        ("cy", "id new Cy --tz Mars", "not a time zone"),
        ("cy", "id new Cy --hours always", "not working hours"),
        ("cy", "id new Cy --relay nowhere", "nowhere"),
        ("cy", "id new C\udcff", "will not do"),
        ("ada", "agent meet Ben --title \udcff", "not UTF-8"),
        ("ada", "id revoke --since 9999-01-01", "future"),
        ("cy", "agent run", "id new"),
        ("cy", "approvals list", "id new"),
        ("ada", "contacts add ben.card", "not a card"),
        ("ada", "contacts add card1:eyJn", "cut off"),
        ("ada", "contacts remove Bne", "not a contact"),
        ("ada", "approvals grant 1234", "no request"),
        ("ada", "agent cancel 1234", "no conversation"),
        ("ada", "agent meet Ben --to 2020-01-01", "is past"),
        ("ada", "agent meet Ben --from 03/04/2031", "day first"),
    ],
)
def test_mistakes_are_named_and_change_nothing(people, tmp_path, name, command, cause):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before, result = files(), people(name, *command.split())
    assert (result.code, files()) == (2, before) and cause in result.err


def test_a_teams_file_with_your_own_card_adds_the_others(people, tmp_path):
    cards = [people(name, "id", "show").out for name in ("ada", "ben")]
    (tmp_path / "team").write_text("".join([*cards, people("cy", "id", "new", "Cy", "--tz", "UTC").out]))
    assert people("ada", "contacts", "add", tmp_path / "team").code == 0
    assert list(contacts(people, "ada")) == ["Ben", "Cy"]
    assert "your own card" in people("ada", "contacts", "add", cards[0]).err


@pytest.mark.slow
def test_rotating_with_only_the_principals_key_revokes_every_older_card(people, tmp_path):
    first = people("ben", "id", "show", "--json").json
    people("ben", "id", "rotate")  # of which Ada never hears
    (tmp_path / "new").mkdir()
    shutil.copy(tmp_path / "ben/principal.key", tmp_path / "new")
    recovered = people("new", "id", "rotate", "--json").json
    people("ada", "contacts", "add", recovered["revocation"])
    assert contacts(people, "ada")["Ben"]["card"] == "revoked"
    people("ada", "contacts", "add", recovered["card"], first["card"])
    assert contacts(people, "ada")["Ben"]["card"].startswith("valid")
    assert recovered["fingerprint"] == first["fingerprint"]
    by_id = people("new", "id", "revoke", "--card", first["card"]).out  # for a contact on the first release
    assert Card.parse(first["card"]).agent in Signed.parse("revocation", by_id).body


def test_a_revocation_that_reached_nobody_says_so(people):
    assert "have NOT been told" in people("ben", "id", "revoke").err


def test_a_damaged_agent_key_points_to_recovery(people, tmp_path):
    (tmp_path / "ada/agent.key").write_text("{")
    result = people("ada", "id", "show")
    assert result.code == 2 and "id recover" in result.err
