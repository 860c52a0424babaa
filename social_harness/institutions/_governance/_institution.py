"""One subscriber's view of an institution: its charter, and every decision that it has heard of.

There is no central server. Each subscriber keeps the transcripts of the decisions that it took part in or was
sent, checks them for itself, and has `Law` work out what they come to. Its firewall then asks `bars` whom to
refuse.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self, get_args

from social_harness._clock import Clock, now
from social_harness._conversation import Source, Transcript, TranscriptLines, read_lines
from social_harness._errors import Error, InputError, Invalid, Refused, suggest
from social_harness._files import FilePath, file_errors, write_atomically
from social_harness._json import encode
from social_harness._threads import current_share
from social_harness._times import Duration, seconds, stamp
from social_harness.firewall._internal import plain
from social_harness.identity import Card, Identity
from social_harness.identity._internal import Known
from social_harness.institutions._audit._replay import replay_of
from social_harness.institutions._governance._charter import Charter, Measure
from social_harness.institutions._governance._law import PROCEDURES, Decision, Law, Motion, Sanction
from social_harness.institutions._governance._notices import (
    NOTICE,
    PIECE_BYTES,
    PIECES_MAX,
    Assembler,
    lines_of,
    pack,
    unpack,
)
from social_harness.institutions._governance._preview import Preview
from social_harness.norms import Norm

_EFFECTIVE_ENDS = ("upheld", "overturned", "affirmed", "lifted", "adopted")  # the other ends change nothing
_DUE_PROCESS = ("case", "appeal", NOTICE)  # what no sanction bars

_HASH_CHARS = 64  # a firewall calls a norm that is not bundled by its hash

log = logging.getLogger("social_harness")


@dataclass(frozen=True)
class Access:
    """One request to read a member's records. `case` gave the warrant, and is None if it was refused."""

    at: str
    reader: str
    subject: str
    case: str | None


class Institution:
    """Keeps track of a charter and the decisions under it, so that a harness can enforce them.

    A harness subscribes with `institutions=[institution]`. The proof of a sanction is the transcript of the
    case that ordered it. With a `folder`, transcripts are kept there, and those that another process adds are
    picked up.
    """

    def __init__(self, charter: Charter, folder: FilePath | None = None, *, clock: Clock = now) -> None:
        if not isinstance(charter, Charter):
            raise InputError(
                f"{charter!r:.70} is not a Charter", hint="use Institution.open(folder) for files"
            )
        self._founding = charter
        self._clock = clock
        self._folder = None if folder is None else Path(folder)
        self._decisions: dict[str, Decision] = {}
        self._transcripts: dict[str, bytes | Path] = {}
        self._seen_files: set[Path] = set()
        self._hosts: frozenset[str] | None = None  # until a harness subscribes
        self._law = Law(charter)
        self._assembler = Assembler()
        self.accesses: list[Access] = []
        """Each call of `access` on this object. A folder keeps them all, in `access.log`."""
        self._refresh(strict=True)

    @classmethod
    def open(cls, folder: FilePath, *, clock: Clock = now) -> Self:
        """The institution whose founding charter is `charter.toml` in this folder."""
        return cls(Charter.load(Path(folder, "charter.toml")), folder, clock=clock)

    @property
    def charter(self) -> Charter:
        """The charter in force, with every amendment that we have heard of."""
        return self._refresh().charter

    @property
    def sanctions(self) -> list[Sanction]:
        """Every measure that was ordered, oldest first, whether or not it still stands."""
        return list(self._refresh().sanctions.values())

    # Opening a procedure: `await harness.run(**institution.complaint(...))`.

    def complaint(
        self,
        by: Known,
        against: Known,
        complaint: str,
        *,
        measure: Measure,
        lasts: Duration,
        norms: Iterable[str] = (),
        exhibits: Iterable[str] = (),
        office: str | None = None,
    ) -> Motion:
        """The arguments of `Harness.run` with which `by` opens a case that asks for a measure.

        `norms` are those that a restriction would bar, and `exhibits` are the ids of conversations to cite.
        Name the `office` if several could order the measure. Raises `Refused` if the charter forbids the
        case.
        """
        charter = self.charter
        norms = _sorted(norms)
        if measure not in get_args(Measure):
            raise InputError(f"{measure!r:.70} is no measure", hint=suggest(str(measure), get_args(Measure)))
        if unknown := set(norms) - set(Norm.names()):
            name = min(unknown)
            raise InputError(f"there is no bundled norm {name!r:.70}", hint=suggest(name, Norm.names()))
        asked = {
            "office": _choose_office(charter, office, measure),
            "complaint": complaint,
            "exhibits": _sorted(exhibits),
            "measure": measure,
            "norms": norms,
            "seconds": round(seconds(lasts)),
        }
        complainant = charter.principal(by)
        self._law.check_standing(charter, complainant, self._clock())
        return self._law.case(charter, complainant, charter.principal(against), asked)

    def appeal(self, case: str, grounds: str) -> Motion:
        """The arguments of `Harness.run` with which the accused appeals the case that has this id.

        Raises `Refused` if it was appealed before, if it is too late, or if the charter gives no appeal.
        """
        law = self._refresh()
        return law.appeal(law.charter, case, grounds, self._clock())

    def lift(self, case: str, grounds: str, *, office: str | None = None) -> Motion:
        """The arguments of `Harness.run` that ask an office to end a case's measure early.

        The office needs the scope `lift`, and one of its holders opens the conversation.
        """
        law = self._refresh()
        return law.lift(law.charter, case, _choose_office(law.charter, office, "lift"), grounds)

    def amendment(self, wording: str) -> Motion:
        """The arguments of `Harness.run` with which any member puts a change of the charter to a vote.

        See `Charter.amended` for the wording.
        """
        law = self._refresh()
        return law.amendment(law.charter, wording)

    def notices(self, sender: Identity, to: Iterable[Known] | None = None) -> Iterator[dict[str, Any]]:
        """Arguments of `Harness.run` that tell `to`, or all members, each decision that still matters."""
        charter = self.charter
        at = self._clock()
        if isinstance(to, Known):
            to = [to]
        named = charter.weights if to is None else to
        readers = [who if isinstance(who, Card | Identity) else charter.principal(who) for who in named]
        readers = [who for who in readers if charter.principal(who) != sender.card.principal]
        if not readers:
            return
        # A revocation decides who could bring later cases, so it matters even when it has run out.
        over = {
            each.case
            for each in self._law.sanctions.values()
            if each.until <= at and each.measure != "revoke"
        }
        live = (
            d.id for d in sorted(self._decisions.values()) if d.motion["params"].get("case", d.id) not in over
        )
        for attestations in pack(sender, self._founding.hash, self._sendable(live)):
            yield {"norm": NOTICE, "roles": {"readers": readers}, "attestations": attestations}

    def _sendable(self, ids: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """The transcripts of these decisions, except any that is too large for notices."""
        for id in ids:
            kept = self._transcripts[id]
            data = kept if isinstance(kept, bytes) else "".join(_in_memory(kept).lines).encode()
            if len(data) <= PIECES_MAX * PIECE_BYTES:
                yield id, data
            else:
                log.warning(
                    "the transcript of decision %s is too large for notices: hand it over as a file", id
                )

    # Taking in decisions.

    def record(self, source: Source) -> None:
        """Take in the transcript of a case, appeal, lift or amendment. Doing so again changes nothing.

        Raises `Invalid` if it is not sound, and `Refused` if the charter gives it no force.
        """
        transcript = _in_memory(source)
        self._record(Decision.of(replay_of(transcript)), transcript)

    async def _observe(self, norm: str, transcript: Transcript) -> None:
        """See `observe`."""
        if norm in PROCEDURES:
            await self._record_or_log(transcript)
        elif norm == NOTICE:
            for carried in self._carried_by(transcript):
                await self._record_or_log(carried)

    def _carried_by(self, notice: Transcript) -> Iterator[TranscriptLines]:
        """Collect a notice's pieces, and yield each transcript that they complete."""
        try:
            preview = Preview.of(notice)
            pieces = unpack(preview.terms.attestations)
        except Invalid as error:
            log.info("%s passes over a notice: %s", self._founding.name, error)
            return
        sender = preview.opener
        for piece in pieces:
            news = piece.charter == self._founding.hash and piece.conversation not in self._decisions
            bounded = piece.count == 1 or sender in self._law.charter.weights  # we buffer only for members
            if news and bounded and (data := self._assembler.add(sender, piece)):
                yield lines_of(data)

    async def _record_or_log(self, transcript: Transcript | TranscriptLines) -> None:
        """Take in a decision that came unasked. If it has no force, that is only logged.

        Anyone can send one, so it is replayed only if it is new and its opening fits the charter.
        """
        try:
            preview = Preview.of(transcript)
            self._refresh().check_preview(preview)
            if preview.id not in self._decisions:
                lines = _in_memory(transcript)
                # A short one is taken in without a pause, so that it governs whatever arrives next.
                short = sum(map(len, lines.lines)) <= PIECE_BYTES
                played = replay_of(lines) if short else await current_share().computing.run(replay_of, lines)
                self._record(Decision.of(played), lines)
        except Error as error:
            if isinstance(error, InputError) and not (error.place or "").startswith(str(transcript)):
                raise  # our own folder is at fault
            log.info("%s gives no force to a decision: %s", self._founding.name, error)

    def _record(self, decision: Decision, transcript: TranscriptLines) -> None:
        """Check a decision against the law, and keep it if it changes anything."""
        self._refresh()
        if decision.id in self._decisions:
            return
        law = self._law_with(decision)
        if decision.id in law.refusals:
            raise law.refusals[decision.id]
        if decision.end in _EFFECTIVE_ENDS:
            data = "".join(transcript.lines).encode()
            kept: bytes | Path = data
            if self._folder:
                kept = self._folder / "decisions" / f"{decision.id}.jsonl"
                write_atomically(kept, data)
                self._seen_files.add(kept)
            self._decisions[decision.id] = decision
            self._transcripts[decision.id] = kept
            self._law = law

    def _refresh(self, *, strict: bool = False) -> Law:
        """Take in the files that are new in the folder, and return the law as it then stands.

        Files are checked like any other transcript. A bad one raises if `strict`, and is logged otherwise.
        One that is deleted is not forgotten while we run.
        """
        if not self._folder:
            return self._law
        paths = set((self._folder / "decisions").glob("[!.]*.jsonl")) - self._seen_files
        for path in sorted(paths):
            self._seen_files.add(path)
            try:
                decision = Decision.of(replay_of(path))
            except Error as error:
                if strict:
                    cause = (
                        error.cause if isinstance(error, InputError) else str(error).removeprefix(f"{path}: ")
                    )
                    raise InputError(
                        cause, place=path, hint="remove it, and get that decision again"
                    ) from None
                log.warning("passing over %s: %s", path, error)
            else:
                self._decisions[decision.id] = decision
                self._transcripts[decision.id] = path
        if paths:
            self._law = self._law_with()
        return self._law

    def _law_with(self, *more: Decision) -> Law:
        return Law(self._founding, [*self._decisions.values(), *more], self._hosts or ())

    # Enforcing them.

    def bars(self, card: Card, norm: str, at: float) -> str | None:
        """Why a sanction bars this card from opening that norm, or being heard in it; None if none does."""
        law = self._refresh()
        if norm in _DUE_PROCESS:
            return None
        # A non-member shares the sanctions of whoever vouches for it, or a sanctioned principal could escape
        # by making a new one. A member does not, since anyone can attach its voucher to another's card.
        bound = {card.principal}
        if card.principal not in law.charter.weights:
            bound |= card.vouched_by(at)
        for sanction in law.sanctions.values():
            if sanction.principal in bound and sanction.stands(at) and _covers(sanction, norm, at):
                until = f"until {stamp(sanction.until)}"
                return f"{law.charter.name} ordered {sanction.measure} {until}, in case {sanction.case[:12]}"
        return None

    def access(self, reader: Known, subject: Known) -> None:
        """Log a request to read a member's records, and raise `Refused` unless a warrant allows it.

        Whoever keeps the records calls this before handing any out.
        """
        law = self._refresh()
        at = self._clock()
        asked = law.charter.principal(reader), law.charter.principal(subject)
        warrants = (each for each in law.sanctions.values() if each.measure == "warrant" and each.stands(at))
        case = next((each.case for each in warrants if (each.complainant, each.principal) == asked), None)
        access = Access(stamp(at), *asked, case)
        self.accesses.append(access)
        if self._folder:
            path = self._folder / "access.log"
            with file_errors(path, "write"):
                self._folder.mkdir(parents=True, exist_ok=True)
                with path.open("ab") as file:
                    file.write(encode({"version": 1, **asdict(access)}) + b"\n")
        if case is None:
            raise Refused("no case has given that reader a warrant for those records")


async def observe(institution: Institution, norm: str, transcript: Transcript) -> None:
    """Show an institution a conversation that a harness took part in, so that it learns of its decisions.

    Anything but one of its procedures, or a notice of some, is passed over. Show it a `NOTICE` as soon as
    that is admitted, so that the decisions in it govern whatever arrives next, and the rest when they end.
    """
    await institution._observe(norm, transcript)


def accept_hosts(institution: Institution, hosts: frozenset[str]) -> None:
    """Tell an institution whose stand-ins its subscriber's policy accepts."""
    if institution._hosts not in (None, hosts):
        cause = "it already serves a harness with another `trust.hosts`"
        raise InputError(cause, place="institutions", hint="give each harness an Institution of its own")
    institution._hosts = hosts
    if hosts:
        institution._law = institution._law_with()


def _covers(sanction: Sanction, norm: str, at: float) -> bool:
    """Whether a sanction that stands bars this norm `at` that time."""
    match sanction.measure:
        case "restrict":  # a barred norm could be copied under another name, so unknown ones are barred too
            return norm in sanction.norms or len(norm) == _HASH_CHARS
        case "suspend" | "reparation":
            return norm not in PROCEDURES and (sanction.measure == "suspend" or at >= sanction.since)
    return sanction.measure == "revoke"


def _choose_office(charter: Charter, office: str | None, power: str) -> str:
    """The office that the caller named, or else the only one that has this power."""
    if office is not None:
        return plain(office)
    empowered = sorted(name for name, each in charter.offices.items() if power in each.scopes)
    if not empowered:
        raise Refused(f"no office has {power} among its scopes")
    if len(empowered) > 1:
        raise InputError(
            f"several offices can order {power}", hint=f"give office= one of: {', '.join(empowered)}"
        )
    return empowered[0]


def _in_memory(source: Source | TranscriptLines) -> TranscriptLines:
    """Read a transcript once, so that the lines that are checked are those that are kept or sent."""
    return TranscriptLines(str(source), [text.rstrip() + "\n" for _, text in read_lines(source)])


def _sorted(names: Iterable[str]) -> list[str]:
    """Names in order and without repeats. A single name may be given bare."""
    return [names] if isinstance(names, str) else sorted(set(names))
