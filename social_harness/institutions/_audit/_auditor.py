"""The audit: checks one transcript offline, and says what it proves.

A transcript is a header, one line for each entry of the log, and a footer with the relay's receipt and the
exporting member's signature. The auditor trusts none of it. It feeds the entries to a fresh `Replica`, the
same code that the members ran, and so works out for itself what each entry did and how the conversation
ended. It reads the file once, and checks in this order:

1. The header names a format and a version that we know.
2. The opening, its cards, its norm, its roles and its parameters are valid.
3. Each entry is in its place, is signed by a member, and extends the chain. The fold is replayed.
4. Each opened private field is what its author committed to, and duties over such fields were kept.
5. The pinned relay's receipt covers the whole log, and with it every time and the order.
6. A member signed the export, and claims the end that the replay reached.

The first check that fails makes the transcript unsound, and ends the audit. A member who broke the norm does
not: an authentic record of that is sound, and the `Examiner` reports it as a fault. On the way, the members,
the relay and the signing keys are compared with the auditor's own contacts and relays, which decides whether
the transcript is trusted.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from social_harness._conversation import (
    FORMAT,
    VERSION,
    Export,
    Footer,
    Header,
    Judged,
    Line,
    Link,
    Openings,
    Replica,
    Source,
    Transcript,
    TranscriptLines,
    read_lines,
)
from social_harness._errors import Error, InputError, Invalid
from social_harness._json import decode
from social_harness.identity import Card, Contacts
from social_harness.identity._internal import host_of, public_key
from social_harness.institutions._audit._cancellations import cancellations
from social_harness.institutions._audit._examiner import Examiner, Proof
from social_harness.institutions._audit._findings import Finding
from social_harness.messaging import Record
from social_harness.messaging._internal import Log

_BATCH_CHARACTERS = 256_000  # some 250 entries; more would be no faster

_Parsed = Line | Footer | Invalid | None


@dataclass
class Audit:
    """What the audit of one transcript found: three verdicts, the findings behind them, and a summary.

    It is `sound` if it is an authentic record, even of members who misbehaved. It is `complete` if it has its
    footer and reaches an end. It is `trusted` if nothing in the auditor's own contacts, relays and
    revocations speaks against it. `unchecked` lists what the auditor was given no means to check.

    `cancellations` lists those that the opening carries. Each has the keys `event`, `start`, `signer` (an id)
    and `name` (the signer's). The last two are None if the signature is bad. No log shows whether a
    cancellation was honoured.

    `continues` is the conversation that the opening says it continues, and `thread` the one with which that
    thread began. Only a `review` with the earlier transcript can check them.

    `stand_ins` gives the id of the host for each member that is a stand-in. Its name is marked as well.
    """

    sound: bool = True
    complete: bool = False
    trusted: bool = True
    end: str | None = None
    findings: list[Finding] = field(default_factory=list)
    conversation: str | None = None
    norm: str | None = None
    bundled: bool = False  # otherwise the norm is the opener's own, whatever it is called
    entries: int = 0
    members: dict[str, str] = field(default_factory=dict)  # our name for each, or else what its card claims
    asked_by: dict[str, str] = field(default_factory=dict)  # on whose request the opener says that it acted
    effects: dict[str, list[str]] = field(default_factory=dict)  # what each owner reported
    unchecked: list[str] = field(default_factory=list)
    cancellations: list[dict[str, str | None]] = field(default_factory=list)
    continues: str | None = None
    thread: str | None = None
    stand_ins: dict[str, str] = field(default_factory=dict)


def audit(source: Source, *, contacts: Contacts | None = None, relays: Iterable[str] = ()) -> Audit:
    """Check that a transcript is authentic and complete, and find who broke its norm.

    Its members are compared with our own `contacts` and their revocations, and its relay with the keys in
    `relays`. Raises `InputError` only if it cannot be read, or is no transcript at all.
    """
    return Auditor(source, contacts, relays).run()


class Auditor:
    """Runs one audit, and keeps what a review needs of it afterwards: the `footer` and the `proofs`.

    `watch` is called with the replica after the opening, and again after each later entry.
    """

    def __init__(
        self,
        source: Source | TranscriptLines,
        contacts: Contacts | None = None,
        relays: Iterable[str] = (),
        watch: Callable[[Replica, Line, Judged | None], None] | None = None,
    ) -> None:
        check_source(source)
        if not isinstance(contacts, Contacts | None):
            raise InputError(f"expected Contacts(...), not {contacts!r:.70}", place="contacts")
        self._source = source
        self._contacts = contacts
        self._watch = watch
        self._relays = {
            key_id(relay, "relays") for relay in ([relays] if isinstance(relays, str) else relays)
        }
        self._report = Audit()
        self._openings = Openings()
        self._checking: int | None = 0  # the entry to blame if a check fails; None for the footer
        self._examiner: Examiner | None = None
        self._revoked: set[str] = set()
        self.footer: Footer | None = None
        self.proofs: list[Proof] = []

    @property
    def replica(self) -> Replica | None:
        """The conversation as far as it has been replayed. None until a valid opening has been read."""
        return self._examiner.replica if self._examiner else None

    def run(self) -> Audit:
        """Read the transcript to its end, or to the first line that is not authentic. Call it once."""
        report = self._report
        lines = read_lines(self._source)
        header = self._read_header(lines)
        try:
            for number, line in self._read_ahead(lines):
                if self.footer:
                    raise Invalid(f"line {number} comes after the footer")
                if isinstance(line, Line):
                    self._check_entry(header, line)
                elif isinstance(line, Footer):
                    self._check_footer(line)
                elif line is None:
                    break
                else:
                    raise line
        except Invalid as error:
            report.sound = False
            report.findings.insert(0, Finding("unsound", self._checking, str(error)))
            return report
        if not self.footer or not self.replica:
            why = "the file is cut off: with no receipt, the order and times of its entries are unproved"
            report.findings.insert(0, Finding("incomplete", report.entries, why))
        elif self.replica.fold.end is None:
            report.findings.insert(0, Finding("incomplete", report.entries, "the log stops before an end"))
        else:
            self._note_end(self.replica)
        return report

    def _read_header(self, lines: Iterator[tuple[int, str]]) -> Header:
        """Step 1. Raises `InputError`, since a file with another first line is no transcript at all."""
        text = next(lines, (0, ""))[1]
        with suppress(Invalid):
            fields = decode(text, dict[str, Any])
            if fields.get("format") == FORMAT and fields.get("version") not in range(1, VERSION + 1):
                cause = f"transcript version {fields.get('version')!r:.20} is unknown"
                raise InputError(cause, place=f"{self._source}:1", hint="upgrade social-harness")
            if (header := decode(text, Header)).format == FORMAT:
                return header
        hint = "a transcript is the JSON Lines file that `outcome.transcript.save` writes"
        raise InputError("this is not a transcript's first line", place=f"{self._source}:1", hint=hint)

    def _read_ahead(self, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, _Parsed]]:
        """The lines after the header, parsed and with their signatures checked, a batch at a time.

        Nothing is judged here, so the first fault in the file is still the one that gets reported.
        """
        for batch in _batches(lines):
            parsed = [(number, _parse(number, text)) for number, text in batch]
            if replica := self.replica:
                replica.log.verify_ahead([Record(x.time, x.entry) for _, x in parsed if isinstance(x, Line)])
            yield from parsed

    def _check_entry(self, header: Header, line: Line) -> None:
        """Steps 2 to 4, for one line. The first entry is the opening."""
        report = self._report
        record = Record(line.time, line.entry)
        event = None
        proof = None
        if line.seq != report.entries:
            raise Invalid(f"entry {line.seq} stands in its place: one is missing, repeated or moved")
        if self._examiner:
            event, proof = self._examiner.apply(record, line.opened)
        else:
            self._examiner = Examiner(Replica(Log(record), header.key))
            self._check_opening(self._examiner.replica)
        replica = self._examiner.replica
        if line.head != replica.log.heads[-1]:
            raise Invalid("it does not extend the chain: its time, its place or its head was changed")
        if line.opened and line.opened != tuple(event.opened if event else ()):
            raise Invalid("an opened private field is not what its author committed to")
        if proof:
            self.proofs.append(proof)
            report.findings.append(proof.finding)
        if self._contacts and (not event or (event.kind not in ("timeout", "decline") and not event.ignored)):
            self._check_revocation(self._contacts, replica.log.cards[line.entry.signer], line)
        if self._watch:
            self._watch(replica, line, event)
        if line.opened:
            self._openings.add(line)
        report.entries += 1
        self._checking = report.entries

    def _check_opening(self, replica: Replica) -> None:
        """Name the members, and compare them and the relay with those that the auditor knows."""
        report = self._report
        contacts = self._contacts
        relay = replica.log.opening.relay
        report.conversation = replica.id
        report.norm = replica.norm.name
        report.bundled = replica.norm.bundled
        cards = {card.principal: card for card in replica.asked_by} | replica.cards
        hosts = {who: host for who, card in cards.items() if (host := host_of(card, contacts))}
        named = {host.principal: host for host in hosts.values()} | cards
        names = {who: card.name if contacts is None else contacts.label(card) for who, card in named.items()}
        shared = Counter(name.casefold() for name in names.values())
        for who, name in names.items():
            if shared[name.casefold()] > 1:
                names[who] = f"{name} ({who[-8:]})"
        for who, host in hosts.items():
            if who in replica.cards:
                report.stand_ins[who] = host.principal
                report.unchecked.append(
                    f"what {names[who]} really said, since {names[host.principal]} holds its stand-in's key"
                )
        names |= {
            who: f"{names[who]} (stand-in held by {names[host.principal]})" for who, host in hosts.items()
        }
        report.members = {who: names[who] for who in replica.cards}
        report.asked_by = {card.principal: names[card.principal] for card in replica.asked_by}
        report.cancellations = list(cancellations(replica, names, contacts))
        if link := replica.link:
            report.continues, report.thread = link.conversation, link.thread
            report.unchecked.append(unchecked_link(link))
        if contacts is None:
            report.unchecked += ["whom the keys belong to", "whether any key had been revoked"]
        else:
            at = replica.opened_at / 1000
            strangers = [card for card in replica.cards.values() if not contacts.knows(card, at)]
            for card in strangers:
                if namesake := contacts.get(card.name):
                    name = namesake.name
                    why = f"this key calls itself {name}, but is not the key of your contact {name}"
                    self._distrust(0, why, card.principal)
            if strangers:
                report.unchecked.append(
                    f"whom these keys belong to: {', '.join(names[c.principal] for c in strangers)}"
                )
        if not self._relays:
            report.unchecked.append("whether the relay, which gave the times, is one to trust")
        elif relay not in self._relays:
            self._distrust(0, f"its relay, {relay:.60}, is not one that you trust for times and order")

    def _check_revocation(self, contacts: Contacts, card: Card, line: Line) -> None:
        """Distrust the first entry that each agent signed after its key had been revoked."""
        if card.agent not in self._revoked and contacts.revoked(card, line.time / 1000):
            self._revoked.add(card.agent)
            self._distrust(line.seq, "the key that signed it had been revoked by then", card.principal)

    def _distrust(self, entry: int, why: str, principal: str | None = None) -> None:
        self._report.trusted = False
        self._report.findings.append(Finding("untrusted", entry, why, principal))

    def _check_footer(self, footer: Footer) -> None:
        """Steps 5 and 6."""
        if not self.replica:
            raise Invalid("the opening is missing")
        log = self.replica.log
        self._checking = None
        covered = log.check(footer.receipt).seq + 1
        if covered < len(log):
            self._checking = covered
            raise Invalid("the relay's receipt does not cover it")
        if footer.export.signer not in log.cards:
            raise Invalid("the exporter is not a member")
        export = footer.export.verify(Export)
        if (export.head, export.opened) != (log.heads[-1], self._openings.digest()):
            raise Invalid("the exporter signed other entries or private fields than these")
        if export.end != self.replica.fold.end:
            raise Invalid(f"the exporter claims the end {export.end!r:.70}, which the replay does not reach")
        self.footer = footer

    def _note_end(self, replica: Replica) -> None:
        """Report the end, and what each member said became of its effects."""
        report = self._report
        report.complete = True
        report.end = replica.fold.end
        report.effects = {member: [] for member in sorted(replica.fold.owners)} | {
            member: [f"{result.do}: {result.status}" for result in results]
            for member, results in replica.reports.items()
        }


def _batches(lines: Iterator[tuple[int, str]]) -> Iterator[list[tuple[int, str]]]:
    """The lines in runs. The opening comes alone, since there is no log to check the others against yet."""
    batch, room = [], 0
    try:
        for line in lines:
            batch.append(line)
            room -= len(line[1])
            if room < 0:
                yield batch
                batch, room = [], _BATCH_CHARACTERS
    except Error:
        yield batch  # the audit may end in these, and never come to the line that cannot be read
        raise
    yield batch


def _parse(number: int, text: str) -> _Parsed:
    """A line as an entry or the footer, or why it is neither. None for a last line that was cut short."""
    try:
        return decode(text.rstrip(), Line)
    except Invalid as error:
        with suppress(Invalid):
            return decode(text, Footer)
        if not text.endswith("\n"):
            try:
                decode(text, object)
            except Invalid:
                return None
        return Invalid(f"line {number} is neither an entry nor the footer: {error}")


def check_source(source: object) -> None:
    """Raise `InputError` unless a caller has given a transcript, or a path that may lead to one."""
    if not isinstance(source, Transcript | TranscriptLines | str | PathLike):
        hint = "give a path, or an outcome's `transcript`"
        raise InputError(f"{source!r:.70} is not a transcript", hint=hint)


def unchecked_link(link: Link) -> str:
    """What an audit lists as unchecked, until a review has the means to check it."""
    return f"whether it continues {link.conversation[:12]}, which needs a transcript of that to its end"


def key_id(text: str, place: object) -> str:
    """Check a `did:key` that someone typed, and trim it. Raises `InputError` about `place`."""
    try:
        if not isinstance(text, str):
            raise Invalid(f"{text!r:.70} is not a key")
        public_key(text.strip())
    except Invalid as error:
        raise InputError(str(error), place=place, hint="a key is written like did:key:z6Mk...") from None
    return text.strip()
