"""An audited conversation as plain data, for monitors, charters and the viewer to read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from social_harness._conversation import Judged, Line, Replica, Source, TranscriptLines
from social_harness._errors import Invalid
from social_harness.identity import Card, Contacts, Signed
from social_harness.institutions._audit._auditor import Audit, Auditor
from social_harness.norms import Norm


@dataclass(frozen=True)
class Logged:
    """One entry of a conversation's log, decrypted and interpreted.

    The opening is entry 0, and its `fields` are the parameters. A report's `fields` say what became of each
    effect, and a decline's have its `reason`, if it shows one.
    """

    seq: int
    time: float
    member: str
    kind: Literal["open", "act", "commit", "timeout", "decline", "endorse", "report", "say"]
    act: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)
    closed: tuple[str, ...] = ()
    """The private fields that the transcript does not open."""
    readers: tuple[str, ...] = ()
    """Who could read its fields, if not everybody."""
    ignored: str | None = None
    """Why it changed nothing."""


@dataclass
class Stage:
    """One visit to one step of the norm, with the entries made during it.

    `within` is the number of seconds that it allowed. `step` is None for what came after the end.
    """

    step: str | None
    began: float
    within: float
    entries: list[Logged] = field(default_factory=list)
    silent: list[str] = field(default_factory=list)
    """Those who had the floor when it timed out. Silence is no fault."""
    state: Mapping[str, Any] = field(default_factory=dict)
    """The norm's public definitions once the step had closed."""


@dataclass(frozen=True, repr=False)
class Replay:
    """What happened in one conversation. Members are principal ids, and times are seconds since 1970.

    Text in it is as its author wrote it, and has passed no firewall.
    """

    id: str
    norm: Norm
    relay: str
    cards: Mapping[str, Card]
    roles: Mapping[str, Sequence[str]]
    opening: Logged
    asked_by: Sequence[str]
    """On whose request the opener says that it acted, the first instigator first."""
    attestations: Sequence[Signed]
    stages: Sequence[Stage]
    end: str | None
    why: str
    audit: Audit

    @property
    def entries(self) -> list[Logged]:
        """Every entry in the order of the log, the opening first."""
        return [self.opening, *(entry for stage in self.stages for entry in stage.entries)]

    def __repr__(self) -> str:
        return f"<Replay of {self.norm.name} {self.id[:12]}>"


def replay(source: Source, *, contacts: Contacts | None = None, relays: Iterable[str] = ()) -> Replay:
    """Audit a transcript and return what it holds. Raises `Invalid` unless it is sound."""
    return replay_of(source, contacts, relays)


def replay_of(
    source: Source | TranscriptLines, contacts: Contacts | None = None, relays: Iterable[str] = ()
) -> Replay:
    """Like `replay`, and also for lines that are already in memory."""
    builder = ReplayBuilder()
    report = Auditor(source, contacts, relays, builder).run()
    if not report.sound or not (played := builder.replay(report)):
        raise Invalid(f"{source}: {report.findings[0].why}")
    return played


class ReplayBuilder:
    """Builds a `Replay` while an audit runs. Give it to an `Auditor` as `watch`."""

    def __init__(self) -> None:
        self.replica: Replica | None = None
        self.lines: list[Line] = []
        self._stages: list[Stage] = []
        self._visit: int | None = -1  # -1 before the opening, and None after the end
        self._floor: list[str] = []

    def __call__(self, replica: Replica, line: Line, event: Judged | None) -> None:
        """Add an entry to the current stage, and begin a new stage if the entry closed the step."""
        self.replica = replica
        fold = replica.fold
        time = line.time / 1000
        self.lines.append(line)
        if event:
            stage = self._stages[-1]
            stage.entries.append(_logged(replica, event))
            if event.kind == "timeout" and not event.ignored:
                stage.silent += self._floor
        visit = fold.visit if fold.step else None
        if visit != self._visit:
            if self._stages:
                self._stages[-1].state = fold.values()
            self._stages.append(Stage(fold.step.name if fold.step else None, time, fold.within))
        self._visit = visit
        self._floor = list(fold.speakers)

    def replay(self, report: Audit) -> Replay | None:
        """The conversation as far as the audit got. None if it found no valid opening."""
        replica = self.replica
        if not replica:
            return None
        fold = replica.fold
        return Replay(
            id=replica.id,
            norm=replica.norm,
            relay=replica.log.opening.relay,
            cards=replica.cards,
            roles=fold.roles,
            opening=Logged(0, replica.opened_at / 1000, replica.opener, "open", fields=fold.params),
            asked_by=[card.principal for card in replica.asked_by],
            attestations=replica.terms.attestations,
            stages=self._stages,
            end=report.end,
            why=fold.why if report.end else "",
            audit=report,
        )


def _logged(replica: Replica, event: Judged) -> Logged:
    """An event of the replica's as plain data."""
    act = event.act
    fields = event.fields
    closed: tuple[str, ...] = ()
    readers: tuple[str, ...] = ()
    if act and event.step and not event.ignored and (step := replica.norm.steps[event.step]).private:
        closed = tuple(name for name in step.acts[act.name].fields if name not in fields)
        readers = tuple(
            dict.fromkeys([event.member, *(p.reader for p in act.parts if p.reader in replica.cards)])
        )
    elif act and event.ignored:
        fields = act.fields
    elif event.kind == "decline" and not event.ignored and event.member in replica.reasons:
        fields = {"reason": replica.reasons[event.member]}
    elif event.kind == "report" and not event.ignored:
        fields = {}
        for result in replica.reports[event.member]:
            fields[result.do] = (
                f"{fields[result.do]}, {result.status}" if result.do in fields else result.status
            )
    name = act.name if act else None
    return Logged(
        event.seq, event.time / 1000, event.member, event.kind, name, fields, closed, readers, event.ignored
    )
