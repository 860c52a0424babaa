"""What is measured while the colony runs. Only totals and small samples are kept, or it would be the leak."""

import mmap
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from social_harness import Contacts, Outcome, audit

AUDIT_EVERY = 50
DIALOGUES = 3  # of each norm


@dataclass
class Census:
    """The colony at the end of a day. Counts are totals so far."""

    day: int
    population: int
    conversations: int
    buildings: int
    agent_calls: int
    tokens: int
    money: float
    bonds: list[float]
    """The lowest, the mean and the highest of those that are not zero, from -100 to 100."""
    rss_mb: float | None
    """The whole process's resident memory, SQLite's included. None where there is no /proc."""


@dataclass
class Dialogue:
    """One conversation, kept as a sample for the page."""

    day: int
    norm: str
    about: str
    end: str | None
    lines: list[tuple[str, str, str]]
    """Who, the act, and its fields, as the opener's firewall let it see them."""


@dataclass(kw_only=True)
class ColonyReport:
    """Everything that was measured in one run. `docs/colony.md` explains the fields."""

    version: int = 1
    agents: int
    days: int
    seed: int
    model: str | None
    max_calls: int
    max_money: float
    conversations: int = 0
    unfinished: int = 0
    agent_calls: int = 0
    buildings: int = 0
    tokens: int = 0
    money: float = 0.0
    declined: int = 0
    most_at_once: int = 0
    audited: int = 0
    unsound: int = 0
    ends: Counter[str] = field(default_factory=Counter)
    moves: Counter[str] = field(default_factory=Counter)
    cpu_seconds: float = 0.0
    census: list[Census] = field(default_factory=list)
    dialogues: list[Dialogue] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether the harness kept its promises."""
        within = self.agent_calls <= self.max_calls and self.money <= self.max_money
        return within and not self.unfinished and not self.unsound

    def summary(self) -> list[tuple[str, str]]:
        """The main figures, each with its heading."""
        moves, middle, last = self.moves, self.census[(len(self.census) - 1) // 2], self.census[-1]
        mind = self.model or "a script that stands in for a model"
        rows = {
            "Colonists": f"{self.agents:,} by day {self.days:,}, played by {mind}",
            "Conversations": f"{self.conversations:,}, of which {self.unfinished:,} unfinished; "
            f"at most {self.most_at_once:,} at once",
            "Audits": f"{self.audited - self.unsound:,} of {self.audited:,} sampled transcripts are sound",
            "Buildings": f"{self.buildings:,}",
            "Calls": f"{self.agent_calls:,} of {self.max_calls:,} allowed, with {self.tokens:,} tokens",
            "Money": f"{self.money:g} of {self.max_money:g} allowed",
            "Moves": f"{moves['own']:,} by the agent, {moves['fallback']:,} by the scripted fallback",
            "CPU": f"{self.cpu_seconds:,} s",
        }
        if last.rss_mb:
            rows["Memory"] = "; ".join(
                f"{each.rss_mb} MB on day {each.day:,} with {each.population:,} colonists"
                for each in ([middle, last] if middle is not last else [last])
            )
        return list(rows.items())


class Recorder:
    """A conversation is finished once every member has an outcome, and none of them abandoned it."""

    def __init__(self, report: ColonyReport, contacts: Contacts, relay: str) -> None:
        self._report, self._contacts, self._relay = report, contacts, relay
        self._awaited: Counter[str] = Counter()  # outcomes still to come; one may precede `opened`
        self._failed: set[str] = set()
        self._samples: dict[str, list[Dialogue]] = {}
        self._seen: Counter[str] = Counter()
        self._random, self._began = Random(report.seed), time.process_time()

    @property
    def busy(self) -> bool:
        return bool(self._awaited)

    def opened(self, conversation: str, members: int) -> None:
        report = self._report
        report.conversations += 1
        self._await(conversation, members)
        report.most_at_once = max(report.most_at_once, len(self._awaited))

    def finished(self, outcome: Outcome, member: str, day: int) -> None:
        report = self._report
        self._await(outcome.id, -1)
        report.moves.update(outcome.moves)
        report.declined += outcome.status == "declined"
        if outcome.status == "abandoned":
            self._failed.add(outcome.id)
        if member != outcome.opener:
            return
        if report.ends.total() % AUDIT_EVERY == 0 or outcome.calls:
            found = audit(outcome.transcript, contacts=self._contacts, relays=[self._relay])
            report.audited += 1
            report.unsound += not (found.sound and found.complete and found.trusted)
        report.ends[f"{outcome.norm}: {outcome.end or outcome.status}"] += 1
        report.buildings += any(effect.status == "applied" for effect in outcome.effects)
        if not report.model or outcome.moves["own"]:
            self._sample(outcome, day)

    def close(self) -> None:
        report = self._report
        report.unfinished = len(self._failed | self._awaited.keys())
        report.dialogues = sorted((d for kept in self._samples.values() for d in kept), key=lambda d: d.day)
        report.cpu_seconds = round(time.process_time() - self._began, 1)

    def _await(self, conversation: str, outcomes: int) -> None:
        self._awaited[conversation] += outcomes
        if not self._awaited[conversation]:
            del self._awaited[conversation]

    def _sample(self, outcome: Outcome, day: int) -> None:
        """Reservoir sampling, so that every conversation is as likely to be shown."""
        self._seen[outcome.norm] += 1
        kept = self._samples.setdefault(outcome.norm, [])
        place = len(kept) if len(kept) < DIALOGUES else self._random.randrange(self._seen[outcome.norm])
        if place < DIALOGUES:
            lines = [
                (said.member, said.act, ", ".join(map(str, said.fields.values()))) for said in outcome.history
            ]
            about = outcome.params.get("topic") or outcome.params["task"]
            kept[place : place + 1] = [Dialogue(day, outcome.norm, about, outcome.end, lines)]


def resident_mb() -> float | None:
    """The memory that this process has resident, where the system tells it."""
    try:
        return round(int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6, 1)
    except OSError:
        return None
