"""One self-contained page for a review. It has no script, and its policy forbids every request.

The page is built as a tree and serialised once, so there is no place where text could become markup.
"""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Any
from xml.etree.ElementTree import Element

from social_harness._errors import InputError
from social_harness._text import printable
from social_harness._times import stamp
from social_harness.institutions._audit._findings import Finding
from social_harness.institutions._audit._replay import Logged, Replay, Stage
from social_harness.institutions._audit._review import Review, ReviewedTranscript
from social_harness.institutions._monitors._suspicion import Suspicion
from social_harness.institutions._viewer._html import Child, document
from social_harness.institutions._viewer._html import element as _el
from social_harness.institutions._viewer._threads import Threads
from social_harness.institutions._viewer._wording import (
    Names,
    action,
    elapsed,
    grounds,
    label,
    relation,
    verdict,
    why,
)

_LONG = 400  # characters of a value, beyond which it is folded away
_CHIPS_MAX = 6  # in one cell, so that a flood of entries cannot push the other lanes out of sight


def to_html(review: Review, suspicions: Iterable[Suspicion] = ()) -> str:
    """A review, and any suspicions, as one self-contained web page.

    It shows every private field that the reviewed transcripts open, so share it as you would share them.
    """
    if not isinstance(review, Review):
        hint = "give what `review(transcripts)` returns, even for one transcript"
        raise InputError(f"expected a review, not {review!r:.70}", place="review", hint=hint)
    names = Names(*(copy.audit for copy in review.copies))
    threads = Threads(review.copies, names)
    sections = [_TranscriptSection(number, copy, threads) for number, copy in enumerate(review.copies, 1)]
    sheets = files("social_harness") / "_colours.css", files(__package__) / "_page.css"
    style = "".join(sheet.read_text(encoding="utf-8") for sheet in sheets)
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; form-action 'none'"
    )
    said = verdict(review.sound, review.complete, review.trusted)
    head = _el(
        "head",
        _el("meta", charset="utf-8"),
        _el("meta", http_equiv="Content-Security-Policy", content=policy),
        _el("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _el("link", rel="icon", href="data:,"),
        _el("title", f"Audit: {said}"),
        _el("style", style),
    )
    across = [*_joint_findings(review, names), *_suspicions(list(suspicions), sections, names)]
    if len(sections) == 1:
        body = [sections[0].render("h1", across)]
    else:
        index = _el("ol", *(_el("li", section.summary()) for section in sections), class_="index")
        tone = _tone(review.sound, review.complete and review.trusted, review.evidence)
        count = f"{len(sections):,} transcripts, and {_count(len(review.evidence), 'proof')}."
        banner = _el("header", _el("h1", said), _el("p", count), class_=f"verdict {tone}")
        body = [
            banner,
            *across,
            *threads.render(),
            index,
            *(section.render("h2", []) for section in sections),
        ]
    page = _el("html", head, _el("body", _el("main", *body)), lang="en")
    return document(page)


def _tone(sound: bool, whole: bool, findings: object) -> str:
    """The CSS class that colours a verdict."""
    if not sound:
        return "bad"
    return "warn" if findings or not whole else "good"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def _finding(finding: Finding, names: Names, link: Child = None) -> Element:
    """A finding as a list item: its label, whom it is against, where, and why."""
    tag = _el(
        "span", label(finding), class_=f"tag {'bad' if finding.kind in ('unsound', 'fault') else 'warn'}"
    )
    who: list[Child] = (
        [relation(finding), _el("bdi", names(finding.principal), class_="who")] if finding.principal else []
    )
    return _el("li", tag, *who, None if link is None else " at ", link, ": ", names.reword(finding.why))


def _joint_findings(review: Review, names: Names) -> list[Element]:
    """A heading and a list of what only the transcripts together show. Empty if there is nothing."""
    found = [_finding(finding, names) for finding in review.findings]
    return (
        [_el("h3", "Proved from copies and attestations"), _el("ul", *found, class_="findings")]
        if found
        else []
    )


def _suspicions(
    suspicions: list[Suspicion], sections: list["_TranscriptSection"], names: Names
) -> list[Element]:
    """A heading and a list of suspicions, each with links to its entries. Empty if there are none."""
    shown = {
        (s.copy.audit.conversation, seq): s for s in sections[::-1] for seq in range(s.copy.audit.entries)
    }
    items = []
    for each in suspicions:
        places = [(shown[id, seq], seq) for id, seq in each.entries if (id, seq) in shown]
        links = [_el("a", f"{s.number}.{seq}", href=f"#{s.anchor(seq)}", class_="cite") for s, seq in places]
        who = _el("bdi", ", ".join(map(names, each.suspects)), class_="who")
        victim = f" Aimed at {names(each.victim)}." if each.victim else ""
        tag = _el("span", printable(each.monitor), class_="tag")
        items.append(_el("li", tag, " ", who, ": ", f"{names.reword(each.why)}.{victim} ", *links))
    return (
        [_el("h3", "Suspicions, which are not proof"), _el("ul", *items, class_="findings")] if items else []
    )


class _TranscriptSection:
    """The part of the page that shows one transcript. `number` is its place, from 1."""

    def __init__(self, number: int, copy: ReviewedTranscript, threads: Threads) -> None:
        self.number = number
        self.copy = copy
        self._threads = threads
        self._names = Names(copy.audit)
        report = copy.audit
        self._verdict = verdict(report.sound, report.complete, report.trusted)
        self._tone = _tone(report.sound, report.complete and report.trusted, report.findings)
        self._found: dict[int | None, list[Finding]] = defaultdict(list)
        for finding in report.findings:
            self._found[finding.entry].append(finding)

    def anchor(self, seq: int) -> str:
        """The HTML id of an entry, for links to it."""
        return f"t{self.number}-e{seq}"

    def summary(self) -> Element:
        """This transcript's line in the index."""
        report = self.copy.audit
        what = f" {report.norm}, {report.end or 'no end'}" if report.norm else ""
        found = f", {_count(len(report.findings), 'finding')}" if report.findings else ""
        link = _el("a", printable(str(self.copy.source)), href=f"#t{self.number}")
        return _el("span", _el("span", self._verdict, class_=f"tag {self._tone}"), " ", link, what + found)

    def render(self, heading: str, across: list[Element]) -> Element:
        """The whole section. `heading` is its title's tag, and `across` goes after its findings."""
        report = self.copy.audit
        played = self.copy.replay
        parts: list[Child] = [self._banner(heading)]
        if report.findings:
            items = [_finding(finding, self._names, self._link(finding)) for finding in report.findings]
            parts += [_el("h3", "Findings"), _el("ul", *items, class_="findings")]
        if report.cancellations:
            carried = [_el("li", _el("bdi", self._names.cancellation(each))) for each in report.cancellations]
            parts += [
                _el("h3", "Cancellations that the opening carries"),
                _el("ul", *carried, class_="findings"),
                _el(
                    "p", "Each member decides whether to honour one, and does not report that.", class_="note"
                ),
            ]
        parts += across
        if played and report.entries:
            parts += [
                _el("h3", "Who did what", _el("small", " (scroll sideways)", class_="narrow")),
                self._lanes(played),
                _legend(),
                _el("h3", "Step by step"),
            ]
            about = _el("p", "The norm says of itself: ", self._names.value(played.norm.about), class_="note")
            parts.append(
                self._panel("Opening", stamp(played.opening.time), about, self._entry(played, played.opening))
            )
            parts += [self._stage(played, number, stage) for number, stage in enumerate(played.stages, 1)]
        return _el("section", *parts, id=f"t{self.number}")

    def _banner(self, heading: str) -> Element:
        """The verdict, how the conversation ended, and what was not checked."""
        report = self.copy.audit
        played = self.copy.replay
        faults = sum(finding.kind == "fault" for finding in report.findings)
        title = self._verdict + (f", with {_count(faults, 'fault')} proved" if faults else "")
        parts: list[Child] = [_el(heading, title)]
        if not report.sound:
            parts.append(_el("p", "This is not an authentic record. Do not rely on anything shown below."))
        elif played and played.end:
            ended = (
                _el("b", played.norm.name),
                " ended as ",
                _el("b", played.end),
                ". ",
                why(played),
            )
            parts.append(_el("p", *ended))
        if report.sound and report.continues:
            parts.append(_el("p", "It says that it continues ", self._threads.mention(report.continues), "."))
        facts = [printable(str(self.copy.source))]
        if played:
            facts += [
                _count(len(played.cards), "member"),
                f"{report.entries:,} entries",
                f"id {played.id[:12]}",
            ]
        parts.append(_el("p", " · ".join(facts), class_="note"))
        if played:
            parts += [_el("p", line, class_="note") for line in grounds(played)]
        if report.unchecked:
            parts.append(_el("p", printable(f"Not checked: {'; '.join(report.unchecked)}."), class_="note"))
        return _el("header", *parts, class_=f"verdict {self._tone}")

    def _link(self, finding: Finding) -> Child:
        """Where a finding is, as a link if that entry is on the page."""
        if finding.entry is None or finding.entry >= self.copy.audit.entries:
            return "the footer" if finding.entry is None else f"entry {finding.entry}"
        return _el("a", f"entry {finding.entry}", href=f"#{self.anchor(finding.entry)}")

    def _lanes(self, played: Replay) -> Element:
        """The overview: a table with a row for each member and a column for each stage."""
        header = [_el("th", "Member", scope="col"), _el("th", "opening", scope="col")]
        cells: dict[tuple[str, int], list[Element]] = defaultdict(list)
        cells[played.opening.member, 0].append(self._chip(played.opening))
        for number, stage in enumerate(played.stages, 1):
            link = _el("a", stage.step or "effects", href=f"#t{self.number}-s{number}")
            header.append(
                _el("th", link, _el("small", elapsed(stage.began - played.opening.time)), scope="col")
            )
            for entry in stage.entries:
                cells[entry.member, number] += self._results(entry) or [self._chip(entry)]
            for member in dict.fromkeys(stage.silent):
                cells[member, number].append(_el("span", "silent", class_="chip silent"))
        for member in (member for member, said in played.audit.effects.items() if not said):
            cells[member, len(played.stages)].append(_el("span", "no report", class_="chip silent"))
        rows = []
        for role, members in played.roles.items():
            for member in sorted(members, key=lambda member: _natural(self._names(member))):
                name = _el(
                    "th", _el("bdi", self._names(member)), _el("small", role), scope="row", title=member
                )
                rows.append(
                    _el("tr", name, *(_cell(cells[member, column]) for column in range(len(header) - 1)))
                )
        table = _el("table", _el("thead", _el("tr", *header)), _el("tbody", *rows))
        return _el(
            "div", table, class_="lanes", tabindex="0", role="region", aria_label="A lane for each member"
        )

    def _chip(self, entry: Logged, text: str = "", kind: str = "") -> Element:
        """A small label for an entry, which links to its details."""
        kind = kind or ("act" if entry.kind in ("act", "open") else "aside")
        classes = ["chip", kind]
        if entry.ignored:
            classes.append("ignored")
        if entry.seq in self._found:
            classes.append("flagged")
        closed = _el("span", "closed", class_="closed") if entry.closed else None
        number = _el("small", str(entry.seq))
        return _el(
            "a",
            number,
            text or action(entry),
            closed,
            href=f"#{self.anchor(entry.seq)}",
            class_=" ".join(classes),
        )

    def _results(self, entry: Logged) -> list[Element]:
        """A chip for each effect in a report, and none for any other entry."""
        results = entry.fields.items() if entry.kind == "report" else ()
        return [
            self._chip(entry, printable(f"{do}: {said}"), "good" if said == "applied" else "warn")
            for do, said in results
        ]

    def _stage(self, played: Replay, number: int, stage: Stage) -> Element:
        """One stage in detail: its entries, who was silent, and the norm's state after it."""
        parts: list[Child] = [self._entry(played, entry) for entry in stage.entries]
        if stage.silent:
            silent = ", ".join(map(self._names, dict.fromkeys(stage.silent)))
            parts.append(
                _el("p", "Silent until the deadline, which is no fault: ", _el("bdi", silent), class_="note")
            )
        if stage.state:
            parts.append(
                _el(
                    "div",
                    _el("b", "The norm's state after this step"),
                    self._fields(stage.state),
                    class_="state",
                )
            )
        when = elapsed(stage.began - played.opening.time)
        if stage.step:
            step = played.norm.steps[stage.step]
            reader = f"the {step.to}" if step.to in played.norm.roles else step.to
            to = {"all": "", "each": ", private to each reader"}.get(step.to, f", private to {reader}")
            length = elapsed(stage.within).removeprefix("+")
            title = f"Step {number}: {stage.step}"
            when += f", a wait of {length}" if step.waits else f", {step.mode}{to}, {length} to answer"
        else:
            title = f"End: {played.end or 'not confirmed'}"
            parts.insert(0, _el("p", why(played), class_="note") if played.why else None)
        panel = self._panel(title, when, *parts)
        panel.set("id", f"t{self.number}-s{number}")
        return panel

    def _panel(self, title: str, when: str, *parts: Child) -> Element:
        return _el("div", _el("h4", title, " ", _el("small", when)), *parts, class_="panel")

    def _entry(self, played: Replay, entry: Logged) -> Element:
        """One entry in detail: who made it and when, its fields, and its findings."""
        found = self._found.get(entry.seq, [])
        line: list[Child] = [_el("bdi", self._names(entry.member), class_="who"), " ", self._chip(entry), " "]
        line.append(_el("small", elapsed(entry.time - played.opening.time)))
        fields = {"asked by": list(played.asked_by)} if entry.seq == 0 and played.asked_by else {}
        notes = [_finding(finding, self._names) for finding in found]
        ignored = entry.ignored and not found and f"It changed nothing: {self._names.reword(entry.ignored)}."
        said = _el(
            "div",
            self._fields({**entry.fields, **fields}, entry.closed),
            _el("p", ignored, class_="note") if ignored else None,
            _el("ul", *notes, class_="findings") if notes else None,
        )
        return _el("div", _el("div", *line), said, class_="entry", id=self.anchor(entry.seq))

    def _fields(self, fields: Mapping[str, Any], closed: Iterable[str] = ()) -> Child:
        """A list of names and values, in which a long value is folded away."""
        rows: list[Element] = []
        for name, value in fields.items():
            if value != "":
                text = self._names.value(value)
                folded = _el(
                    "details", _el("summary", f"{text[: _LONG // 2]}… ({len(text):,} characters)"), text
                )
                rows += [
                    _el("dt", printable(name[:64])),
                    _el("dd", folded if len(text) > _LONG else _el("bdi", text)),
                ]
        for name in closed:
            rows += [_el("dt", name), _el("dd", _el("span", "closed", class_="closed"))]
        return _el("dl", *rows) if rows else None


def _cell(chips: list[Element]) -> Element:
    """One cell of the overview, with at most `_CHIPS_MAX` chips and a count of the rest."""
    more = _el("small", f"and {len(chips) - _CHIPS_MAX:,} more") if len(chips) > _CHIPS_MAX else None
    return _el("td", *chips[:_CHIPS_MAX], more)


def _legend() -> Element:
    """The key to the overview's chips."""
    kinds = {
        "act": "a move",
        "aside": "bookkeeping",
        "silent": "no answer",
        "act ignored": "changed nothing",
        "act flagged": "has a finding",
    }
    chips = [_el("span", meaning, class_=f"chip {kind}") for kind, meaning in kinds.items()]
    return _el(
        "p",
        *chips,
        _el("span", "closed", class_="closed"),
        " private fields. Times are in UTC.",
        class_="note",
    )


def _natural(name: str) -> tuple[str, int, str]:
    """A sort key by which Member 9 comes before Member 10."""
    return name.rstrip("0123456789").casefold(), len(name), name
