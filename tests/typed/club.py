"""A user's typed program: a club keeps its members' keys, reads its norms, and audits a case."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import assert_type

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from social_harness import (
    Card,
    Contacts,
    Harness,
    Identity,
    InputError,
    Invalid,
    Move,
    Norm,
    Policy,
    Principal,
    Relay,
    Transcript,
    VirtualClock,
    audit,
)
from social_harness.firewall import Cancellation
from social_harness.identity import Chain, Contact, Signed, Signer, Statement
from social_harness.institutions import (
    Access,
    Audit,
    Charter,
    Circling,
    Evidence,
    Finding,
    Instigator,
    Institution,
    Logged,
    Monitor,
    Motion,
    Office,
    Probing,
    Procedures,
    Provenance,
    Replay,
    Review,
    ReviewedTranscript,
    Sanction,
    Stage,
    Stalling,
    Suspicion,
    monitor,
    provenance,
    replay,
    review,
    to_html,
)
from social_harness.norms import Bounds, NormError, Report, check, describe, diagram, simulate


class MockKms:
    def __init__(self) -> None:
        self._key = Ed25519PrivateKey.generate()
        self.public_key = self._key.public_key().public_bytes_raw()

    async def sign(self, data: bytes) -> bytes:
        return self._key.sign(data)


class MockToken:
    """A signer need not be async."""

    _key = Ed25519PrivateKey.generate()
    public_key = _key.public_key().public_bytes_raw()

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message)


def keys() -> None:
    kms: Signer = MockKms()
    ada = Principal("Ada", kms)
    ada.agent(signer=(token := MockToken()), scopes=["gather"]).save(Path("ada.key"))
    card = assert_type(Identity.load("ada.key", signer=token).card, Card)
    assert Card.verify(assert_type(card.chain, Chain)).principal == assert_type(ada.id, str)

    contacts = Contacts({"Ada from accounts": str(card)})
    assert_type(contacts.add(Principal.generate("Lab"), vouches=True), Contact)
    assert assert_type([contact.name for contact in contacts], list[str])
    contacts.revoke(ada.revoke(card))

    statement: Statement = Cancellation.of("the lecture", "2030-03-04 09:00")
    line = ada.sign(statement).line("cancellation")
    try:
        assert assert_type(Signed.parse("cancellation", line).verify(Cancellation), Cancellation) == statement
        Contacts.load("missing.toml")
    except Invalid as error:
        print("a forgery:", error)
    except InputError as error:
        print(assert_type(error.place, str | None), error.cause, error.hint)


def read_a_norm(text: str) -> None:
    try:
        norm = Norm.parse(text)
    except NormError as error:
        print(error.place, error.cause)
        return
    report = assert_type(check(norm, within="10s"), Report)
    print(assert_type(norm.hash, str), assert_type(report.bounds, Bounds | None))
    print(describe(norm), diagram(norm), assert_type(simulate(norm, members=3), list[str] | None))


def short_notice(conversations: Sequence[Replay]) -> Iterator[Suspicion]:
    for played in conversations:
        opening = assert_type(played.opening, Logged)
        if any(0 < assert_type(stage, Stage).within < 900 for stage in played.stages):
            yield Suspicion("short notice", (opening.member,), "it left little time", ((played.id, 0),))


def look_into(transcript: Transcript, relay: str) -> None:
    transcript.save("case.jsonl")
    assert assert_type(audit("case.jsonl", relays=[relay]), Audit).sound
    result = assert_type(review([Path("case.jsonl"), transcript]), Review)
    assert assert_type(result.copies[0], ReviewedTranscript).audit.complete
    for evidence in result.evidence:
        evidence.save("evidence.json")
        print(assert_type(Evidence.load("evidence.json").verify(), Finding).charge)
    usual: list[Monitor] = [Probing(askers=2), Instigator(within="1d"), Stalling(), Circling(words=4)]
    suspicions = monitor([replay(transcript)], usual) + monitor(result.replays, [short_notice, Stalling()])
    Path("case.html").write_text(to_html(result, suspicions))


def who_sent(file: Path, transcript: Transcript) -> list[str]:
    return [assert_type(found, Provenance).member for found in provenance(transcript, file)]


def who_looked(accesses: Sequence[Access]) -> set[str]:
    return {access.reader for access in accesses}


async def main() -> None:
    relay, team = Relay(), {name: Identity.generate(name) for name in ("Ada", "Bo", "Cy")}
    offices = {"court": {"holders": ["Cy"], "scopes": ["warn", "suspend"]}}
    charter = Charter.of("The club", members=team, offices=offices, procedures={"relays": [relay.key]})
    assert assert_type(charter.offices["court"], Office).holders
    assert assert_type(charter.procedures, Procedures).relays == (relay.key,)
    club = {name: Institution(charter) for name in team}
    moves = {"Bo": Move("contest", statement="It was a joke."), "Cy": Move("uphold")}

    def harness(name: str) -> Harness:
        policy, own = Policy.of(version=2), [club[name]]
        return Harness(
            team[name], lambda turn: moves[name], relay=relay, contacts=team, policy=policy, institutions=own
        )

    async with harness("Ada") as ada, harness("Bo"), harness("Cy"):
        motion: Motion = club["Ada"].complaint("Ada", "Bo", "Threats.", measure="suspend", lasts="7d")
        case = await ada.run(**motion)
        for notice in club["Ada"].notices(ada.identity):
            await ada.run(**notice)
    assert assert_type(club["Ada"].sanctions[0], Sanction).measure == "suspend"
    look_into(case.transcript, relay.key)


if __name__ == "__main__":
    keys()
    read_a_norm(Norm.load("gather").text)
    VirtualClock().run(main)
