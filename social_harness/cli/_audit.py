"""`social-harness audit`: check transcripts, and print who broke which rule."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.segment import Segment, Segments

from social_harness._attachment import Attachment
from social_harness._errors import InputError, Invalid
from social_harness._files import read_text, write_atomically
from social_harness._shell import AsJson, new_app, out, print_json
from social_harness._text import printable
from social_harness._times import stamp
from social_harness.identity import Contacts, Signed
from social_harness.institutions import (
    Finding,
    Logged,
    Provenance,
    Replay,
    Review,
    ReviewedTranscript,
    Suspicion,
    monitor,
    review,
    to_html,
)
from social_harness.institutions._internal import (
    Names,
    Unreadable,
    action,
    attachings,
    elapsed,
    grounds,
    label,
    not_attached,
    relation,
    review_readable,
    verdict,
    why,
)

app = new_app()

Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="Transcripts, or folders of them.")]
ContactsFile = Annotated[
    Path | None, typer.Option("--contacts", metavar="FILE", help="Your contacts, for names and revocations.")
]
Relays = Annotated[
    list[str] | None,
    typer.Option("--relay", metavar="KEY", help="The key of a relay that you trust. Repeatable."),
]
Revocations = Annotated[
    Path | None, typer.Option("--revocations", metavar="FILE", help="More revocations, one a line.")
]

_VALUE_CHARS_MAX = 160
_LINES_AT_ONCE = 500

_Styled = tuple[str, str | None]
"""A line to print, and its style."""


@app.command(no_args_is_help=True)
def command(
    files: Files,
    contacts: ContactsFile = None,
    relays: Relays = None,
    revocations: Revocations = None,
    html: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write a page to read in a browser.")
    ] = None,
    timeline: Annotated[
        bool | None,
        typer.Option(help="Print every entry. The default for one transcript.", show_default=False),
    ] = None,
    attachments: Annotated[
        list[Path] | None,
        typer.Option(
            "--attachment", metavar="FILE", help="Say who attached this file, and where. Repeatable."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check transcripts, and compare copies. Exits 0 only if every one is sound, complete and trusted."""
    result, unreadable = review_readable(files, _known(contacts, revocations), relays or ())
    for _, error in unreadable:
        print("error:", printable(str(error), keep="\n"), file=sys.stderr)
    if not result.copies:
        raise typer.Exit(2)
    alone = len(result.copies) + len(unreadable) == 1
    suspicions, names = monitor(result.replays), Names(*(copy.audit for copy in result.copies))
    checked = [_check_file(path, result) for path in attachments or ()]
    if html and not unreadable:  # a page that left one out would look like the whole truth
        sources = [copy.source for copy in result.copies]
        if any(html.resolve() == Path(str(source)).resolve() for source in sources):
            raise InputError("the page would replace a transcript", place=html, hint="name it audit.html")
        write_atomically(html, to_html(result, suspicions).encode())
    if as_json:
        print_json(_document(result, unreadable, suspicions) | ({"attachments": checked} if checked else {}))
    else:
        for copy in result.copies:
            _print_copy(copy, alone if timeline is None else timeline)
        said = verdict(result.sound, result.complete, result.trusted).lower()
        if unreadable:
            say(
                f"{len(unreadable):,} could not be audited. The other {len(result.copies):,}: {said}",
                "bold red",
            )
        elif not alone:
            say(f"All {len(result.copies):,} together: {said}", "bold")
        for finding in result.findings:
            say(f"  {describe(finding, names)}", "red")
        print_suspicions(suspicions, names)
        for each in checked:
            _print_file(each, names)
    if unreadable:
        raise typer.Exit(2)
    all_found = all(each.found for each in checked)
    raise typer.Exit(0 if result.sound and result.complete and result.trusted and all_found else 1)


def reviewed(
    files: list[Path], contacts: Path | None, relays: list[str] | None, revocations: Path | None
) -> Review:
    """Audit the transcripts, knowing the contacts and revocations in the files that the options name."""
    return review(files, contacts=_known(contacts, revocations), relays=relays or ())


def _known(contacts: Path | None, revocations: Path | None) -> Contacts | None:
    """The contacts that --contacts and --revocations give together, or None if neither is given."""
    if not revocations:
        return Contacts.load(contacts) if contacts else None
    known = Contacts.load(contacts) if contacts else Contacts()
    for number, line in enumerate(read_text(revocations, 16 << 20).split("\n"), 1):
        try:
            if line.strip() and not line.lstrip().startswith("#"):
                known.revoke(Signed.parse("revocation", line))
        except Invalid as error:
            raise InputError(
                str(error), place=f"{revocations}:{number}", hint="put each on one line"
            ) from None
    return known


def say(line: str, style: str | None = None) -> None:
    """Print a line that may hold other people's text."""
    _say_all([(line, style)])


def _say_all(lines: Iterable[_Styled]) -> None:
    """Print many lines, as finished segments, since laying each out would cost more than auditing it."""
    segments = (Segment(printable(line), out.get_style(style) if style else None) for line, style in lines)
    newline = Segment.line()
    while some := list(islice(segments, _LINES_AT_ONCE)):
        out.print(Segments(part for segment in some for part in (segment, newline)), soft_wrap=True)


def describe(finding: Finding, names: Names) -> str:
    """A finding in one line, with names in place of keys."""
    who = relation(finding) + names(finding.principal) if finding.principal else ""
    return f"{label(finding)}{who}: {names.reword(finding.why)}"


def print_suspicions(suspicions: list[Suspicion], names: Names) -> None:
    """Print what the monitors suspect, and the entries that made them."""
    if suspicions:
        say("Suspicions, which are not proof:", "bold")
    for each in suspicions:
        victim = f", aimed at {names(each.victim)}" if each.victim else ""
        say(f"  {each.monitor} by {', '.join(map(names, each.suspects))}{victim}: {each.why}", "yellow")
        say("    see " + ", ".join(f"{conversation[:12]} entry {seq}" for conversation, seq in each.entries))


@dataclass(frozen=True)
class _CheckedFile:
    """Where the transcripts show that a file was attached, or `why` it was not found."""

    file: str
    hash: str
    found: list[Provenance]
    why: str


def _check_file(path: Path, result: Review) -> _CheckedFile:
    """Find where a file was attached. Every sound copy is searched, since each may open other fields."""
    wanted = Attachment.of(path)
    replays = [copy.replay for copy in result.copies if copy.replay and copy.audit.sound]
    found = list(dict.fromkeys(each for played in replays for each in attachings(played, wanted)))
    return _CheckedFile(str(path), wanted.hash, found, "" if found else not_attached(replays, wanted))


def _print_file(checked: _CheckedFile, names: Names) -> None:
    if checked.why:
        say(f"{checked.file}: {checked.why}", "bold red")
    for each in checked.found:
        place = f"step {each.step}" if each.step else "the opening"
        say(
            f"{checked.file}: attached by {names(each.member)} as `{each.field}` in {place}, "
            f"entry {each.entry} of {each.conversation[:12]}, at {stamp(each.time)}",
            "bold green",
        )


def _document(result: Review, unreadable: list[Unreadable], suspicions: list[Suspicion]) -> dict[str, Any]:
    each = [_report(copy) for copy in result.copies]
    together: dict[str, Any] = {"findings": result.findings, "suspicions": suspicions}
    if unreadable:  # nothing is known of those, so a script that reads only the verdicts must not pass them
        errors = [{"file": str(source), "error": str(error)} for source, error in unreadable]
        verdicts = dict.fromkeys(("sound", "complete", "trusted"), False)
        return verdicts | together | {"transcripts": each, "unreadable": errors}
    if len(each) == 1:
        return each[0] | together | {"findings": [*result.copies[0].audit.findings, *result.findings]}
    verdicts = {"sound": result.sound, "complete": result.complete, "trusted": result.trusted}
    return verdicts | together | {"transcripts": each}


def _report(copy: ReviewedTranscript) -> dict[str, Any]:
    """One transcript's part of the JSON. With no valid opening, it has neither a norm nor a relay."""
    played = copy.replay
    return {
        "file": str(copy.source),
        **asdict(copy.audit),
        "norm_hash": played.norm.hash if played else None,
        "relay": played.relay if played else None,
    }


def _print_copy(copy: ReviewedTranscript, timeline: bool) -> None:
    report, names = copy.audit, Names(copy.audit)
    said = verdict(report.sound, report.complete, report.trusted).lower()
    norm = report.norm if report.bundled else f"the opener's own {report.norm}"
    style = "red" if not report.sound else "yellow" if report.findings else "green"
    say(
        f"{copy.source}: {said}" + (f"; {norm} ended {report.end}" if report.end else ""),
        f"bold {style}",
    )
    for finding in report.findings:
        place = "footer" if finding.entry is None else f"entry {finding.entry}"
        say(f"  {place}, {describe(finding, names)}", style)
    if report.continues:
        say(f"  {report.conversation!s:.12} says that it continues {report.continues:.12}")
    for carried in report.cancellations:
        say(f"  the opening carries {names.cancellation(carried)}", "yellow")
    for member, results in report.effects.items():
        if not timeline and not (results and all(result.endswith(": applied") for result in results)):
            say(f"  {names(member)}: {', '.join(results) or 'no report of its effects'}")
    for line in grounds(copy.replay) if copy.replay else ():
        say(f"  {line}", "dim")
    if report.unchecked:
        say("  not checked: " + "; ".join(report.unchecked), "dim")
    if timeline and copy.replay and report.entries:
        _say_all(_timeline(copy.replay, names))


def _timeline(played: Replay, names: Names) -> Iterator[_Styled]:
    width = min(32, max(len(names(member)) for member in played.cards))
    column = {member: names(member).ljust(width) for member in played.cards}

    def shown(entry: Logged) -> _Styled:
        line = f"{entry.seq:>5} {elapsed(entry.time - played.opening.time):>9}  "
        line += f"{column[entry.member]}  {action(entry)}"
        if entry.ignored:
            line += f" (changed nothing: {names.reword(entry.ignored)})"
        for name, value in entry.fields.items():
            if value != "":
                line += f" {name}={_short(names.value(value))}"
        for name in entry.closed:
            line += f" {name}=(closed)"
        return line, None if entry.act and not entry.ignored else "dim"

    asked = f", asked by {', '.join(map(names, played.asked_by))}" if played.asked_by else ""
    yield "", None
    yield f"opening at {stamp(played.opening.time)}{asked}", "bold"
    yield shown(played.opening)
    ending = f"end {played.end or 'not confirmed'}: {why(played)}"
    for stage in played.stages:
        yield f"step {stage.step}" if stage.step else ending, "bold"
        yield from map(shown, stage.entries)
        if stage.silent:
            yield f"{'':17}silent: {', '.join(map(names, dict.fromkeys(stage.silent)))}", "yellow"
    if quiet := [names(member) for member, results in played.audit.effects.items() if not results]:
        yield f"{'':17}no report of effects: {', '.join(quiet)}", "yellow"


def _short(text: str) -> str:
    return text if len(text) <= _VALUE_CHARS_MAX else f"{text[:_VALUE_CHARS_MAX]}… ({len(text):,} characters)"
