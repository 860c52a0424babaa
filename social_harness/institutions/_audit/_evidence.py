"""Evidence: as few signed entries as prove one finding to a stranger, offline.

It states no charge and names nobody. `verify` works both out from the signatures, with the same examiner
as an audit, so there is nothing in the file to take on trust.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from social_harness._conversation import Replica, Secret
from social_harness._errors import InputError, Invalid
from social_harness._files import FilePath, read_text, write_atomically
from social_harness._json import Wire, decode, encode
from social_harness.firewall._internal import Verified, plain
from social_harness.firewall._internal import verify as verify_claim
from social_harness.identity import Signed
from social_harness.institutions._audit._examiner import Examiner, Proof, answer_in
from social_harness.institutions._audit._findings import Finding
from social_harness.messaging import Fork, Record
from social_harness.messaging._internal import Entry, Log
from social_harness.norms._internal import place_of

FORMAT = "social-harness/evidence"
VERSION = 1
BYTES_MAX = 64 << 20


class _Exhibit(Wire, frozen=True):
    """The signed material for one kind of proof. Its `tag` is stored in files, and so never changes.

    Each kind has a `verify`, which returns what it proves or raises `Invalid`.
    """


class TwoAnswers(_Exhibit, frozen=True, tag="answers"):
    """Proof that a member signed two different answers to one turn.

    It holds both entries, the conversation's key, and the opening, which binds the agent's key to its
    principal.
    """

    key: bytes
    opening: Record
    entries: tuple[Signed, Signed]

    def verify(self) -> Finding:
        replica = Replica(Log(self.opening), self.key)
        records = [Record(self.opening.time, entry) for entry in self.entries]
        (author, _), (again, _) = (replica.log.extend(record) for record in records)
        one, other = (answer_in(replica.key, record) for record in records)
        if author != again or not one or not other or one[0] != other[0] or one == other:
            raise Invalid("these are not one member's different answers to one turn")
        why = f"it signed two different answers to turn {one[0]} of conversation {replica.id[:12]}"
        return Finding("fault", None, why, author.principal, "two answers")


class Violation(_Exhibit, frozen=True, tag="deed"):
    """Proof that one entry broke the norm, or declined an effect to which its author had consented.

    `records` is the log as far as the author had seen it, and then that entry. `opened` has the private
    fields that the proof needs, by their place in `records`.
    """

    key: bytes
    records: tuple[Record, ...]
    opened: dict[int, tuple[Secret, ...]] = {}  # noqa: RUF012  (msgspec copies it)

    def verify(self) -> Finding:
        if len(self.records) < 2:
            raise Invalid("it holds no entry")
        examiner = Examiner(Replica(Log(self.records[0]), self.key))
        for seq, record in enumerate(self.records[1:], 1):
            _, proof = examiner.apply(record, self.opened.get(seq, ()))
        if not proof:
            raise Invalid("its last entry is within the rules, as far as it shows")
        found = proof.finding
        replica = examiner.replica
        why = f"{found.why} ({replica.norm.name} {replica.id[:12]})"
        return Finding(found.kind, None, why, found.principal, found.charge)


class TwoHistories(_Exhibit, frozen=True, tag="histories"):
    """Proof that a relay signed two different logs of one conversation."""

    fork: Fork

    def verify(self) -> Finding:
        return Finding(
            "fault", None, "the relay signed two histories of one conversation", self.fork.verify(), "fork"
        )


class TwoClaims(_Exhibit, frozen=True, tag="claims"):
    """Proof that an agent contradicted itself.

    A later claim replaces an earlier one, so only two for the same moment contradict each other.
    """

    claims: tuple[Signed, Signed]

    def verify(self) -> Finding:
        one, other = (verify_claim(encode(claim)) for claim in self.claims)
        if occasion(one) != occasion(other) or plain(one.claim.value or "") == plain(other.claim.value or ""):
            raise Invalid("these are not one issuer's different claims for one subject and moment")
        said = f"{one.claim.value!r:.80} and {other.claim.value!r:.80}"
        why = f"it attested both {said} of {one.claim.subject!r:.80} for the same moment"
        return Finding("fault", None, why, one.card.principal, "contradiction")


def occasion(heard: Verified) -> tuple[str, str, str, int]:
    """Who made a claim, about what, and for which moment. Claims that share all this must agree."""
    return heard.card.principal, heard.card.agent, plain(heard.claim.subject), heard.claim.at_ms


class _EvidenceFile(Wire, frozen=True):
    """The JSON that `Evidence.save` writes."""

    format: str
    version: int
    exhibit: TwoAnswers | Violation | TwoHistories | TwoClaims


@dataclass(frozen=True, repr=False)
class Evidence:
    """Proof of one finding, which anyone can check offline. `review` collects it from transcripts."""

    _exhibit: TwoAnswers | Violation | TwoHistories | TwoClaims

    @property
    def id(self) -> str:
        """A hash of its content, which tells one piece of evidence from another."""
        return hashlib.sha256(encode(self._exhibit)).hexdigest()

    def verify(self) -> Finding:
        """What this proves, and against whom. Raises `Invalid` if it proves nothing."""
        return self._exhibit.verify()

    @classmethod
    def of_fork(cls, fork: Fork) -> Self:
        """Evidence against a relay that signed two histories, from a member's `outcome.fork`."""
        return cls(TwoHistories(fork))

    def save(self, path: FilePath) -> None:
        """Write this to a JSON file.

        Evidence against a member holds the conversation's key, with which its entries can be read.
        """
        write_atomically(path, encode(_EvidenceFile(FORMAT, VERSION, self._exhibit)) + b"\n")

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a file that `save` wrote. Nothing in it is to be believed before `verify`."""
        text = read_text(path, BYTES_MAX)
        try:
            fields = decode(text, dict[str, Any])
            if fields.get("format") != FORMAT:
                raise Invalid("it names another format")
            if fields.get("version") != VERSION:
                cause = f"evidence version {fields.get('version')!r:.20} is unknown"
                raise InputError(cause, place=path, hint="upgrade social-harness")
            return cls(decode(text, _EvidenceFile).exhibit)
        except Invalid as error:
            hint = "`social-harness institution evidence` writes it from transcripts"
            raise InputError(f"this is no evidence file: {error}", place=path, hint=hint) from None

    def __repr__(self) -> str:
        return f"<Evidence: {self._exhibit.__struct_config__.tag}>"


def extract(proof: Proof, key: bytes, records: Sequence[Record], places: Mapping[str, int]) -> Evidence:
    """Cut a log down to what one proof needs. `places` gives the number of the entry with each head."""
    seq = proof.finding.entry
    assert seq is not None
    last = records[seq]
    if proof.first is not None:
        return Evidence(TwoAnswers(key, records[0], (records[proof.first].entry, last.entry)))
    seen = places[decode(last.entry.body, Entry).seen] + 1
    opened: dict[int, tuple[Secret, ...]] = {}
    for place, secret in sorted(proof.opened, key=place_of):
        opened[min(place, seen)] = (*opened.get(min(place, seen), ()), secret)
    return Evidence(Violation(key, (*records[:seen], last), opened))
