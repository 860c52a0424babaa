"""Audits many transcripts together, to find what no single copy of a conversation shows.

Each member exports its own copy. Put side by side, copies can show that the relay told members different
histories, that a member gave each history its own answer, or that a member broke a rule over private fields
which no one reader could open. Across conversations, they can show that an agent attested contradictory
claims, or that an opening's link to an earlier conversation is false.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from social_harness._conversation import Replica, Secret, Source, Transcript
from social_harness._errors import InputError, Invalid
from social_harness._files import file_errors
from social_harness._json import encode
from social_harness.firewall._internal import plain
from social_harness.firewall._internal import verify as verify_claim
from social_harness.identity import Contacts, Signed
from social_harness.institutions._audit._auditor import Audit, check_source, unchecked_link
from social_harness.institutions._audit._copies import SoundCopy, audit_copy
from social_harness.institutions._audit._cores import spread
from social_harness.institutions._audit._evidence import Evidence, TwoAnswers, TwoClaims, extract, occasion
from social_harness.institutions._audit._examiner import Examiner, Proof, answer_in
from social_harness.institutions._audit._findings import Finding
from social_harness.institutions._audit._replay import Replay
from social_harness.institutions._audit._threads import false_link, is_confirmed
from social_harness.messaging import Batch, Fork
from social_harness.messaging._internal import ConversationKey, Log


@dataclass(repr=False)
class ReviewedTranscript:
    """One transcript, with its own audit. An unsound one is replayed up to its first bad entry."""

    source: Source
    audit: Audit
    replay: Replay | None


@dataclass(repr=False)
class Review:
    """What `review` found: each transcript's audit in `copies`, and what they show together."""

    copies: list[ReviewedTranscript] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    """What shows only when copies are put together, or in their attestations."""
    evidence: list[Evidence] = field(default_factory=list)
    """One piece for each thing that can be proved, whether one copy shows it or several."""
    replays: list[Replay] = field(default_factory=list)
    """The fullest authentic copy of each conversation, oldest first. Monitors read these."""

    @property
    def sound(self) -> bool:
        """Whether each copy is authentic, no two tell different histories, and no link is false."""
        at_odds = any(finding.charge == "fork" or finding.kind == "unsound" for finding in self.findings)
        return not at_odds and all(copy.audit.sound for copy in self.copies)

    @property
    def complete(self) -> bool:
        """Whether every copy has its footer, and reaches an end."""
        return all(copy.audit.complete for copy in self.copies)

    @property
    def trusted(self) -> bool:
        """Whether the reviewer's own contacts, relays and revocations speak against no copy."""
        return all(copy.audit.trusted for copy in self.copies)

    @property
    def names(self) -> dict[str, str]:
        """The name that the audits gave to each principal, by its id."""
        return {
            who: name
            for copy in self.copies
            for who, name in (copy.audit.asked_by | copy.audit.members).items()
        }


def review(
    sources: Source | Iterable[Source], *, contacts: Contacts | None = None, relays: Iterable[str] = ()
) -> Review:
    """Audit transcripts, or all the `.jsonl` files under folders, and compare copies of one conversation.

    Several megabytes of files are audited on all cores. Raises `InputError` for the first file that cannot be
    read, or is no transcript at all.
    """
    result, unreadable = review_readable(sources, contacts, relays)
    if unreadable:
        raise unreadable[0].error
    return result


class Unreadable(NamedTuple):
    """A file that could not be audited at all."""

    source: Source
    error: InputError


def review_readable(
    sources: Source | Iterable[Source], contacts: Contacts | None, relays: Iterable[str]
) -> tuple[Review, list[Unreadable]]:
    """Like `review`, but it leaves out the files that cannot be audited, and lists them."""
    result, unreadable = Review(), []
    work = partial(
        audit_copy, contacts=contacts, relays=[relays] if isinstance(relays, str) else list(relays)
    )
    conversations: dict[str, list[SoundCopy]] = defaultdict(list)
    # A generator may delete or reuse a file once it is asked for the next, so its items are taken singly.
    for some in ([each] for each in sources) if isinstance(sources, Iterator) else [sources]:
        files = list(_expand(some))
        for source, audited in zip(files, spread(work, files), strict=True):
            if isinstance(audited, InputError):
                unreadable.append(Unreadable(source, audited))
                continue
            result.copies.append(ReviewedTranscript(source, audited.report, audited.replay))
            if audited.copy:
                conversations[audited.copy.replay.id].append(audited.copy)
    _put_together(conversations, result)
    return result, unreadable


def _put_together(conversations: Mapping[str, list[SoundCopy]], result: Review) -> None:
    """Add to `result` what the sound copies show, which are given by conversation."""
    for copies in conversations.values():
        # Without a receipt nothing vouches for the times or for what is left out.
        copies.sort(
            key=lambda copy: (not copy.receipt, -len(copy.lines), -sum(len(x.opened) for x in copy.lines))
        )
        _compare(copies, result)
        if copies[0].receipt and copies[0].replay.audit.trusted:
            result.replays.append(copies[0].replay)
    _check_links(conversations, result)
    result.replays.sort(key=lambda played: (played.opening.time, played.id))
    attestations = (signed for copies in conversations.values() for signed in copies[0].replay.attestations)
    for evidence in _contradictions(attestations):
        _add_finding(result, evidence)


def _check_links(conversations: Mapping[str, Sequence[SoundCopy]], result: Review) -> None:
    """Add a finding for each false link. One that is either false or confirmed is no longer unchecked."""
    histories = {id: [copy for copy in copies if copy.receipt] for id, copies in conversations.items()}
    for copies in conversations.values():
        later = copies[0]
        if not later.link:
            continue
        if finding := false_link(later, histories):
            result.findings.append(finding)
        if finding or is_confirmed(later, histories):
            for copy in copies:
                copy.replay.audit.unchecked.remove(unchecked_link(later.link))


def _expand(sources: Source | Iterable[Source]) -> Iterator[Source]:
    """Each transcript that was given, with the files under a folder in place of the folder."""
    for source in sources if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]:
        check_source(source)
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


def _add_finding(result: Review, evidence: Evidence) -> None:
    """Add evidence of something that no single audit reported, with the finding that it proves."""
    result.evidence.append(evidence)
    result.findings.append(evidence.verify())


def _compare(copies: Sequence[SoundCopy], result: Review) -> None:
    """Add to `result` all that the copies of one conversation prove. They come fullest first."""
    histories: list[list[SoundCopy]] = []  # copies of which each is a prefix of the first
    for copy in copies:
        same = next((history for history in histories if history[0].extends(copy)), None)
        if same is None:
            histories.append([copy])
        else:
            same.append(copy)

    reported = {copy.lines[proof.finding.entry or 0].entry for copy in copies for proof in copy.proofs}
    proved: set[Signed] = set()
    for history in histories:
        if not (proofs := _pooled_proofs(history)):
            continue
        records = history[0].records
        places = {line.head: line.seq for line in history[0].lines}
        for proof in proofs:
            entry = records[proof.finding.entry or 0].entry
            if entry not in proved:
                proved.add(entry)
                evidence = extract(proof, history[0].key, records, places)
                if entry in reported:  # the finding is in that copy's own audit
                    result.evidence.append(evidence)
                else:
                    _add_finding(result, evidence)
    if len(histories) > 1:
        heads = [history[0] for history in histories]
        batches = [Batch(0, h.replay.id, 0, 0, "", h.records, h.receipt) for h in heads if h.receipt]
        if fork := next(filter(None, (Fork.between(*pair) for pair in combinations(batches, 2))), None):
            _add_finding(result, Evidence.of_fork(fork))
        for evidence in _two_answers(heads, proved):
            _add_finding(result, evidence)


def _pooled_proofs(history: Sequence[SoundCopy]) -> list[Proof]:
    """The proofs in one history, given the private fields that any of its copies opens."""
    fullest = history[0]
    opened: dict[int, dict[Secret, None]] = defaultdict(dict)  # an ordered set for each entry
    for line in (line for copy in history for line in copy.lines if line.opened):
        opened[line.seq] |= dict.fromkeys(line.opened)
    if all(len(pool) == len(fullest.lines[seq].opened) for seq, pool in opened.items()):
        return fullest.proofs
    first, *records = fullest.records
    examiner = Examiner(Replica(Log(first), fullest.key))
    proofs = (examiner.apply(record, list(opened[seq]))[1] for seq, record in enumerate(records, 1))
    return [proof for proof in proofs if proof]


def _two_answers(histories: Sequence[SoundCopy], proved: set[Signed]) -> Iterator[Evidence]:
    """Evidence against members who gave each branch of a fork its own answer to one turn."""
    key = ConversationKey(histories[0].key)
    opening = histories[0].records[0]
    answers: dict[tuple[str, int], tuple[bytes, Signed]] = {}
    convicted = set()
    for record in (record for history in histories for record in history.records[1:]):
        if record.entry not in proved and (answer := answer_in(key, record)):
            number, digest = answer
            turn = record.entry.signer, number
            first_digest, first_entry = answers.setdefault(turn, (digest, record.entry))
            if first_digest != digest and turn not in convicted:
                convicted.add(turn)
                yield Evidence(TwoAnswers(key.secret, opening, (first_entry, record.entry)))


def _contradictions(attestations: Iterable[Signed]) -> Iterator[Evidence]:
    """Evidence against agents that attested different values for one subject and moment."""
    said: dict[object, dict[str, Signed]] = defaultdict(dict)
    for signed in attestations:
        with suppress(Invalid):  # attestations are of many kinds
            heard = verify_claim(encode(signed))
            said[occasion(heard)].setdefault(plain(heard.claim.value or ""), signed)
    for values in said.values():
        if len(values) > 1:
            one, other, *_ = values.values()
            yield Evidence(TwoClaims((one, other)))
