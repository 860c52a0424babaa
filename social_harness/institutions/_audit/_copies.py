"""What a review keeps of each transcript. It is plain data, so that another process can do the audit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from social_harness._conversation import Line, Link, Source
from social_harness._errors import InputError
from social_harness.identity import Contacts, Signed
from social_harness.institutions._audit._auditor import Audit, Auditor
from social_harness.institutions._audit._examiner import Proof
from social_harness.institutions._audit._replay import Replay, ReplayBuilder
from social_harness.messaging import Record


@dataclass
class SoundCopy:
    """An authentic copy of a conversation, with what it takes to compare it with another.

    The fields from `link` on are those of the `Replica` that read it, after its last entry.
    """

    replay: Replay
    key: bytes
    lines: list[Line]
    proofs: list[Proof]
    receipt: Signed | None
    link: Link | None
    thread: str
    final_head: str | None
    deadline: int

    @property
    def records(self) -> tuple[Record, ...]:
        return tuple(Record(line.time, line.entry) for line in self.lines)

    @property
    def heads(self) -> list[str]:
        return [line.head for line in self.lines]

    def extends(self, other: "SoundCopy") -> bool:
        """Whether the other copy's log is this one's, or the beginning of it. A head covers all before it."""
        last = other.lines[-1]
        return last.seq < len(self.lines) and self.lines[last.seq].head == last.head


class Audited(NamedTuple):
    """One transcript's report, its replay if it has a valid opening, and the copy if it is sound."""

    report: Audit
    replay: Replay | None
    copy: SoundCopy | None


def audit_copy(source: Source, contacts: Contacts | None, relays: Sequence[str]) -> Audited | InputError:
    """Audit one transcript for a review. If it is none, or cannot be read, the error is the result."""
    builder = ReplayBuilder()
    auditor = Auditor(source, contacts, relays, builder)
    try:
        report = auditor.run()
    except InputError as error:
        return error
    played, replica = builder.replay(report), builder.replica
    if not (report.sound and played and replica):
        return Audited(report, played, None)
    copy = SoundCopy(
        replay=played,
        key=replica.key.secret,
        lines=builder.lines,
        proofs=auditor.proofs,
        receipt=auditor.footer.receipt if auditor.footer else None,
        link=replica.link,
        thread=replica.thread,
        final_head=replica.final_head,
        deadline=replica.deadline,
    )
    return Audited(report, played, copy)
