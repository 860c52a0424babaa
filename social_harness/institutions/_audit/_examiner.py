"""Decides which entries prove something against their author. Audits and evidence both ask here.

Every verdict rests on what the author signed: the entry, and the head that it had seen. None rests on a
time or on the entry's place in the log, because a relay can delay an entry and a slow member is no liar.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from social_harness._conversation import BODIES, Act, Commit, Judged, Replica, Secret
from social_harness._errors import Invalid
from social_harness._json import decode
from social_harness.firewall._internal import PRIOR
from social_harness.institutions._audit._findings import Charge, Finding
from social_harness.messaging import Record
from social_harness.messaging._internal import ConversationKey, Entry
from social_harness.norms._internal import AcceptedAct, Due, DutyJudge, Step, has_duties

Opened = set[tuple[int, Secret]]
"""Private fields, each with the number of its entry."""

_PLAIN_KINDS = ("bool", "int", "date-time", "member")  # short, and with no room for free text


@dataclass(frozen=True)
class Proof:
    """A finding, with the private fields that it needs and, for two answers, the entry of the first."""

    finding: Finding
    opened: Opened = field(default_factory=set)
    first: int | None = None


class Examiner:
    """Follows a log as an auditor, and says of each entry whether it proves a fault of its author's."""

    def __init__(self, replica: Replica) -> None:
        self.replica = replica
        self._duties = DutyJudge[Secret]() if has_duties(replica.norm) else None
        self._visit = replica.fold.snapshot()
        replica.fold.forget_history()

    def apply(self, record: Record, opened: Sequence[Secret] = ()) -> tuple[Judged, Proof | None]:
        """Like `Replica.apply`, and also gives what the entry proves, if anything."""
        replica = self.replica
        # An act is judged as things stood when it was made, and taking it in may end the visit.
        if self._duties and self._visit.visit != replica.fold.visit:  # rules read the same throughout one
            self._visit = replica.fold.snapshot()
        before = self._visit if self._duties else None
        author = replica.log.cards.get(record.entry.signer) if before else None
        context = replica.context(author.principal) if author else ""  # only duties need it
        reported = len(replica.reports)
        event = replica.apply(record, opened)
        if event.ignored:
            charge: Charge = "breach" if event.repeats is None else "two answers"
            return event, _proof(event, charge, event.ignored) if event.fault else None
        if self._duties and before and before.step and event.act:
            accepted = AcceptedAct(
                seq=event.seq,
                author=event.member,
                name=event.act.name,
                public_fields=event.act.fields,
                readers=[part.reader for part in event.act.parts],
                unread=event.act.unread,
                copies=_open_copies(before.step, event.member, event.act, event.opened, context),
            )
            if broken := self._duties.judge(before, accepted):
                return event, _proof(event, "duty", *broken)
        if len(replica.reports) > reported and (due := self._unhonoured(event.member)):
            why = f"it consented to the effect {self._spell(due)}, and then declined it"
            return event, _proof(event, "unhonoured", why)
        return event, None

    def _unhonoured(self, member: str) -> Due | None:
        """The effect that a member consented to and then reported as declined, if there is one."""
        for due, result in zip(self.replica.fold.effects(member), self.replica.reports[member], strict=False):
            if result.status != "applied":  # the rest depend on this one
                # An agent's consent does not reach its principal's earlier commitments.
                promised = due.visit is not None and PRIOR not in due.args and result.do == due.do
                return due if promised and result.status == "declined" else None
        return None

    def _spell(self, due: Due) -> str:
        """An effect with its plain, public arguments, and an ellipsis for any others.

        One that reads a private field is left out, since here a closed field would pass for 0.
        """
        effect = self.replica.norm.ends[self.replica.fold.end or ""][due.number]
        shown = [
            f"{name}={due.args[name]}"
            for name, expr in effect.args.items()
            if expr.type.kind in _PLAIN_KINDS and not expr.private_reads
        ]
        if len(shown) < len(due.args):
            shown.append("…")
        return f"{due.do}({', '.join(shown)})"


def _proof(event: Judged, charge: Charge, why: str, opened: Opened | None = None) -> Proof:
    kind: Literal["unhonoured", "fault"] = "unhonoured" if charge == "unhonoured" else "fault"
    finding = Finding(kind, event.seq, why, event.member, charge)
    return Proof(finding, opened or set(), event.repeats)


def _open_copies(
    step: Step, author: str, act: Act, secrets: Sequence[Secret], context: str
) -> dict[str, dict[str, Secret]]:
    """What these secrets open of an act, by reader and field.

    The author's own copy of a field also opens what the other readers were given of it.
    """
    copies: dict[str, dict[str, Secret]] = {}
    sealed = {part.reader: part.commitments for part in act.parts}
    for secret in secrets:
        copies.setdefault(secret.reader, {})[secret.field] = secret
        if secret.reader == author:
            value: Any = decode(secret.value, object)
            split = step.to == "each" and isinstance(value, dict)
            for reader, commitments in sealed.items():
                share = secret.share(reader, {reader: value.get(reader)} if split else value)
                if share.commitment(context) in commitments:
                    copies.setdefault(reader, {})[secret.field] = share
    return copies


def answer_in(key: ConversationKey, record: Record) -> tuple[int, bytes] | None:
    """The turn that a verified entry answers and a hash of what it says, if it is an answer at all."""
    entry = decode(record.entry.body, Entry)
    try:
        plaintext = key.decrypt(entry.body, record.entry.signer)
        answers = entry.kind == "say" and isinstance(decode(plaintext, BODIES), Act | Commit)
    except Invalid:
        return None
    return (entry.turn, hashlib.sha256(plaintext).digest()) if answers else None
