"""The audit of many transcripts together: what no single copy shows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations
from os import PathLike
from pathlib import Path

from social_harness._conversation import Line, Replica, Source, Transcript
from social_harness._errors import InputError, Invalid
from social_harness._files import file_errors
from social_harness._json import encode
from social_harness.firewall._internal import plain
from social_harness.firewall._internal import verify as verify_claim
from social_harness.identity import Contacts, Signed
from social_harness.institutions._audit import Audit, Auditor
from social_harness.institutions._evidence import Answers, Claims, Evidence, extract, occasion
from social_harness.institutions._examiner import Examiner, Proof, answer_in
from social_harness.institutions._findings import Finding
from social_harness.institutions._replay import Recorder, Replay
from social_harness.messaging import Batch, Fork, Record
from social_harness.messaging._internal import Log


@dataclass(repr=False)
class Copy:
    """One transcript among those reviewed. An unsound one is replayed up to its first bad entry."""

    source: Source
    audit: Audit
    replay: Replay | None


@dataclass(repr=False)
class Review:
    copies: list[Copy] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    """What shows only when copies are put together, or in their attestations."""
    evidence: list[Evidence] = field(default_factory=list)
    """One piece for each thing that can be proved, whether one copy shows it or several."""
    replays: list[Replay] = field(default_factory=list)
    """The fullest authentic copy of each conversation, oldest first. Monitors read these."""

    @property
    def sound(self) -> bool:
        """Whether each copy is authentic, and no two of them tell different histories."""
        forked = any(finding.charge == "fork" for finding in self.findings)
        return not forked and all(copy.audit.sound for copy in self.copies)

    @property
    def complete(self) -> bool:
        return all(copy.audit.complete for copy in self.copies)

    @property
    def trusted(self) -> bool:
        return all(copy.audit.trusted for copy in self.copies)

    @property
    def names(self) -> dict[str, str]:
        return {
            who: name
            for copy in self.copies
            for who, name in (copy.audit.asked_by | copy.audit.members).items()
        }


@dataclass
class _Read:
    """An authentic copy, with what it takes to compare it."""

    replay: Replay
    replica: Replica
    lines: list[Line]
    proofs: list[Proof]
    receipt: Signed | None

    @property
    def records(self) -> tuple[Record, ...]:
        return tuple(Record(line.time, line.entry) for line in self.lines)

    def extends(self, other: "_Read") -> bool:
        return self.replica.log.heads[: len(other.lines)] == other.replica.log.heads


def review(
    sources: Source | Iterable[Source], *, contacts: Contacts | None = None, relays: Iterable[str] = ()
) -> Review:
    """Audit transcripts, or all the `.jsonl` files under folders, and compare copies of one conversation."""
    result, relays = Review(), [relays] if isinstance(relays, str) else list(relays)
    conversations: dict[str, list[_Read]] = defaultdict(list)
    for source in _expand(sources):
        auditor = Auditor(source, contacts, relays, recorder := Recorder())
        played = recorder.replay(report := auditor.run())
        result.copies.append(Copy(source, report, played))
        if report.sound and played and recorder.replica:
            receipt = auditor.footer.receipt if auditor.footer else None
            conversations[played.id].append(
                _Read(played, recorder.replica, recorder.lines, auditor.proofs, receipt)
            )
    for copies in conversations.values():
        # Without a receipt nothing vouches for the times or for what is left out.
        copies.sort(
            key=lambda read: (not read.receipt, -len(read.lines), -sum(len(x.opened) for x in read.lines))
        )
        _compare(copies, result)
        if copies[0].receipt and copies[0].replay.audit.trusted:
            result.replays.append(copies[0].replay)
    result.replays.sort(key=lambda played: (played.opening.time, played.id))
    attestations = (signed for copies in conversations.values() for signed in copies[0].replay.attestations)
    for evidence in _contradictions(attestations):
        _add(result, evidence)
    return result


def _expand(sources: Source | Iterable[Source]) -> Iterator[Source]:
    for source in sources if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]:
        if not isinstance(source, str | PathLike | Transcript):
            hint = "give a path, or an outcome's `transcript`"
            raise InputError(f"{source!r:.70} is not a transcript", hint=hint)
        if isinstance(source, Transcript):
            yield source
            continue
        with file_errors(source):
            folder = Path(source).is_dir()
            files = sorted(path for path in Path(source).rglob("*") if folder and _is_transcript(path))
        if folder and not files:
            raise InputError("this folder has no transcripts", place=source, hint="their names end in .jsonl")
        yield from files if folder else [source]


def _is_transcript(path: Path) -> bool:
    return path.suffix.lower() == ".jsonl" and not path.name.startswith(".") and path.is_file()


def _add(result: Review, evidence: Evidence) -> None:
    result.evidence.append(evidence)
    result.findings.append(evidence.verify())


def _compare(copies: Sequence[_Read], result: Review) -> None:
    histories: list[list[_Read]] = []  # copies of which each is a prefix of the first
    for read in copies:
        same = next((history for history in histories if history[0].extends(read)), None)
        histories.append([read]) if same is None else same.append(read)

    alone = {read.lines[proof.finding.entry or 0].entry for read in copies for proof in read.proofs}
    proved: set[Signed] = set()
    for history in histories:
        records, key = history[0].records, history[0].replica.key.secret
        places = {line.head: line.seq for line in history[0].lines}
        for proof in _pooled(history):
            if (entry := records[proof.finding.entry or 0].entry) not in proved:
                proved.add(entry)
                evidence = extract(proof, key, records, places)
                result.evidence.append(evidence) if entry in alone else _add(result, evidence)
    if len(histories) > 1:
        heads = [history[0] for history in histories]
        batches = [Batch(0, h.replay.id, 0, 0, "", h.records, h.receipt) for h in heads if h.receipt]
        if fork := next(filter(None, (Fork.between(*pair) for pair in combinations(batches, 2))), None):
            _add(result, Evidence.of_fork(fork))
        for evidence in _two_faced(heads, proved):
            _add(result, evidence)


def _pooled(history: Sequence[_Read]) -> list[Proof]:
    """The proofs in one history, given the private fields that any of its copies opens."""
    opened = [dict.fromkeys(line.opened) for line in history[0].lines]
    for read in history[1:]:
        for line in read.lines:
            opened[line.seq] |= dict.fromkeys(line.opened)
    if all(len(pool) == len(line.opened) for pool, line in zip(opened, history[0].lines, strict=True)):
        return history[0].proofs
    first, *records = history[0].records
    examiner = Examiner(Replica(Log(first), history[0].replica.key.secret))
    proofs = (examiner.apply(record, list(pool))[1] for record, pool in zip(records, opened[1:], strict=True))
    return [proof for proof in proofs if proof]


def _two_faced(histories: Sequence[_Read], proved: set[Signed]) -> Iterator[Evidence]:
    """Members who gave each branch of a fork its own answer."""
    replica, opening = histories[0].replica, histories[0].records[0]
    answers: dict[tuple[str, int], tuple[bytes, Signed]] = {}
    convicted = set()
    for record in (record for history in histories for record in history.records[1:]):
        if record.entry not in proved and (answer := answer_in(replica, record)):
            said, entry = answers.setdefault(
                turn := (record.entry.signer, answer[0]), (answer[1], record.entry)
            )
            if said != answer[1] and turn not in convicted:
                convicted.add(turn)
                yield Evidence(Answers(replica.key.secret, opening, (entry, record.entry)))


def _contradictions(attestations: Iterable[Signed]) -> Iterator[Evidence]:
    said: dict[object, dict[str, Signed]] = defaultdict(dict)
    for signed in attestations:
        with suppress(Invalid):  # attestations are of many kinds
            heard = verify_claim(encode(signed))
            said[occasion(heard)].setdefault(plain(heard.claim.value or ""), signed)
    for values in said.values():
        if len(values) > 1:
            one, other, *_ = values.values()
            yield Evidence(Claims((one, other)))
