"""One subscriber's copy of an institution: its charter, and every decision that it has heard of."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self, get_args

from social_harness._clock import Clock, now
from social_harness._conversation import Held, Source, Transcript, read_lines
from social_harness._errors import Error, InputError, Invalid, Refused, suggest
from social_harness._files import FilePath, file_errors, write_atomically
from social_harness._json import encode
from social_harness._times import Duration, seconds, stamp
from social_harness.firewall._internal import plain
from social_harness.identity import Card, Identity
from social_harness.identity._internal import Known
from social_harness.institutions._charter import Charter, Measure
from social_harness.institutions._law import PROCEDURES, Decision, Law, Motion, Sanction
from social_harness.institutions._notices import NOTICE, PIECE_BYTES, PIECES_MAX, Assembler, Piece, pack
from social_harness.institutions._replay import replay
from social_harness.norms import Norm

_KEPT = ("upheld", "overturned", "affirmed", "lifted", "adopted")  # the other ends change nothing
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
    """Follows a charter. A harness subscribes to it with `institutions=[institution]`.

    A sanction is the transcript of the case that ordered it. With a `folder`, transcripts are kept there,
    and those that another process adds are picked up.
    """

    def __init__(self, charter: Charter, folder: FilePath | None = None, *, clock: Clock = now) -> None:
        if not isinstance(charter, Charter):
            raise InputError(
                f"{charter!r:.70} is not a Charter", hint="use Institution.open(folder) for files"
            )
        self._founding, self._clock = charter, clock
        self._folder = None if folder is None else Path(folder)
        self._decisions: dict[str, Decision] = {}
        self._transcripts: dict[str, bytes | Path] = {}
        self._read: set[Path] = set()
        self._law, self._assembler = Law(charter), Assembler()
        self.accesses: list[Access] = []
        """Each call of `access` on this object. A folder keeps them all, in `access.log`."""
        self._refresh(strict=True)

    @classmethod
    def open(cls, folder: FilePath, *, clock: Clock = now) -> Self:
        """The institution whose founding charter is `charter.toml` in this folder."""
        return cls(Charter.load(Path(folder, "charter.toml")), folder, clock=clock)

    @property
    def charter(self) -> Charter:
        """As amended."""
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
        """Ask for a measure, citing conversations by id. Raises `Refused` if the charter forbids it."""
        charter, norms = self.charter, _sorted(norms)
        if measure not in get_args(Measure):
            raise InputError(f"{measure!r:.70} is no measure", hint=suggest(str(measure), get_args(Measure)))
        for name in set(norms) - set(Norm.names()):
            raise InputError(f"there is no bundled norm {name!r:.70}", hint=suggest(name, Norm.names()))
        asked = {
            "office": _office(charter, office, measure),
            "complaint": complaint,
            "exhibits": _sorted(exhibits),
            "measure": measure,
            "norms": norms,
            "seconds": round(seconds(lasts)),
        }
        self._law.check_standing(charter, complainant := charter.principal(by), self._clock())
        return self._law.case(charter, complainant, charter.principal(against), asked)

    def appeal(self, case: str, grounds: str) -> Motion:
        """For the accused to open, once."""
        law = self._refresh()
        return law.appeal(law.charter, case, grounds, self._clock())

    def lift(self, case: str, grounds: str, *, office: str | None = None) -> Motion:
        """For a holder of an office with the scope `lift` to open."""
        law = self._refresh()
        return law.lift(law.charter, case, _office(law.charter, office, "lift"), grounds)

    def amendment(self, wording: str) -> Motion:
        """For any member to open. See `Charter.amended` for the wording."""
        law = self._refresh()
        return law.amendment(law.charter, wording)

    def notices(self, sender: Identity, to: Iterable[Known] | None = None) -> Iterator[dict[str, Any]]:
        """Arguments of `Harness.run` that tell `to`, or all members, each decision that still matters."""
        charter, at = self.charter, self._clock()
        named = charter.weights if to is None else [to] if isinstance(to, Known) else to
        readers = [who if isinstance(who, Card | Identity) else charter.principal(who) for who in named]
        readers = [who for who in readers if charter.principal(who) != sender.card.principal]
        # A revocation decides who could bring later cases, so it matters even when it has run out.
        over = {
            each.case
            for each in self._law.sanctions.values()
            if each.until <= at and each.measure != "revoke"
        }
        live = (
            d.id for d in sorted(self._decisions.values()) if d.motion["params"].get("case", d.id) not in over
        )
        for attestations in pack(sender, self._founding.hash, self._portable(live)) if readers else ():
            yield {"norm": NOTICE, "roles": {"readers": readers}, "attestations": attestations}

    def _portable(self, ids: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        for id in ids:
            kept = self._transcripts[id]
            data = kept if isinstance(kept, bytes) else "".join(_hold(kept).lines).encode()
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
        self._record(_hold(source))

    def _observe(self, norm: str, transcript: Transcript) -> None:
        """For a harness: take in a conversation if it is one of our decisions, or a notice of some."""
        if norm in PROCEDURES:
            self._consider(_hold(transcript))
        elif norm == NOTICE:
            notice = replay(transcript)
            for signed in notice.attestations:
                with suppress(Invalid):
                    self._hear(notice.opening.member, signed.verify(Piece))

    def _hear(self, sender: str, piece: Piece) -> None:
        news = piece.charter == self._founding.hash and piece.conversation not in self._decisions
        bounded = piece.count == 1 or sender in self._law.charter.weights  # strangers get no room to fill
        if news and bounded and (data := self._assembler.add(sender, piece)):
            self._consider(Held("a notice", data.decode(errors="replace").splitlines(keepends=True)))

    def _consider(self, held: Held) -> None:
        try:
            self._record(held)
        except Error as error:
            if isinstance(error, InputError) and not (error.place or "").startswith(held.name):
                raise  # our own folder is at fault
            log.info("%s gives no force to a decision: %s", self._founding.name, error)

    def _record(self, held: Held) -> None:
        decision = Decision.of(replay(held))
        self._refresh()
        if decision.id in self._decisions:
            return
        law = Law(self._founding, [*self._decisions.values(), decision])
        if decision.id in law.refusals:
            raise law.refusals[decision.id]
        if decision.end in _KEPT:
            kept: bytes | Path = (data := "".join(held.lines).encode())
            if self._folder:
                write_atomically(kept := self._folder / "decisions" / f"{decision.id}.jsonl", data)
                self._read.add(kept)
            self._decisions[decision.id], self._transcripts[decision.id], self._law = decision, kept, law

    def _refresh(self, *, strict: bool = False) -> Law:
        """Files are checked like anything else. One that is deleted is not forgotten while we run."""
        paths = set((self._folder / "decisions").glob("[!.]*.jsonl")) - self._read if self._folder else set()
        for path in sorted(paths):
            self._read.add(path)
            try:
                decision = Decision.of(replay(path))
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
                self._decisions[decision.id], self._transcripts[decision.id] = decision, path
        if paths:
            self._law = Law(self._founding, self._decisions.values())
        return self._law

    # Enforcing them.

    def bars(self, card: Card, norm: str, at: float) -> str | None:
        """Why this card may not open that norm, or be heard in it; None if it may."""
        law = self._refresh()
        # Otherwise a new principal, made and vouched for in one line, would be free. Members answer for
        # themselves, since anyone can attach its voucher to another's card.
        bound = (
            {card.principal}
            if card.principal in law.charter.weights
            else {card.principal, *card.vouched_by(at)}
        )
        for sanction in law.sanctions.values() if norm not in _DUE_PROCESS else ():
            if sanction.principal in bound and sanction.stands(at) and _covers(sanction, norm, at):
                until = f"until {stamp(sanction.until)}"
                return f"{law.charter.name} ordered {sanction.measure} {until}, in case {sanction.case[:12]}"
        return None

    def access(self, reader: Known, subject: Known) -> None:
        """For whoever keeps members' records: log a request, and raise `Refused` unless it has a warrant."""
        law, at = self._refresh(), self._clock()
        asked = law.charter.principal(reader), law.charter.principal(subject)
        warrants = (each for each in law.sanctions.values() if each.measure == "warrant" and each.stands(at))
        case = next((each.case for each in warrants if (each.complainant, each.principal) == asked), None)
        self.accesses.append(access := Access(stamp(at), *asked, case))
        if self._folder:
            with file_errors(path := self._folder / "access.log", "write"):
                self._folder.mkdir(parents=True, exist_ok=True)
                with path.open("ab") as file:
                    file.write(encode({"version": 1, **asdict(access)}) + b"\n")
        if case is None:
            raise Refused("no case has given that reader a warrant for those records")


def observe(institution: Institution, norm: str, transcript: Transcript) -> None:
    """Show an institution a conversation that a harness took part in, so that it learns of its decisions.

    Anything but one of its procedures, or a notice of some, is passed over. Show it a `NOTICE` as soon as
    that is admitted, so that the decisions in it govern whatever arrives next, and the rest when they end.
    """
    institution._observe(norm, transcript)


def _covers(sanction: Sanction, norm: str, at: float) -> bool:
    match sanction.measure:
        case "restrict":  # a barred norm could be copied under another name, so unknown ones are barred too
            return norm in sanction.norms or len(norm) == _HASH_CHARS
        case "suspend" | "reparation":
            return norm not in PROCEDURES and (sanction.measure == "suspend" or at >= sanction.since)
    return sanction.measure == "revoke"


def _office(charter: Charter, office: str | None, power: str) -> str:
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


def _hold(source: Source) -> Held:
    return Held(str(source), [text.rstrip() + "\n" for _, text in read_lines(source)])


def _sorted(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else sorted(set(names))
