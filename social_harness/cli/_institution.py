"""`social-harness institution`: charters, evidence, monitors and sanctions."""

from collections.abc import Mapping
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from social_harness._clock import now
from social_harness._errors import Invalid, Refused
from social_harness._shell import AsJson, new_app, print_json
from social_harness._times import stamp
from social_harness.cli._audit import (
    ContactsFile,
    Files,
    Relays,
    Revocations,
    print_suspicions,
    reviewed,
    say,
)
from social_harness.identity import Contacts
from social_harness.institutions import Charter, Evidence, Finding, Institution, Sanction, monitor
from social_harness.institutions._internal import Names, label

app = new_app("Work with charters, evidence, monitors and sanctions.")

Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help="A folder that holds charter.toml.")]


@app.command()
def charter(file: Annotated[Path, typer.Argument(metavar="FILE")], as_json: AsJson = False) -> None:
    """Check a charter, and print what it says and its hash."""
    read = Charter.load(file)
    if as_json:
        print_json({"hash": read.hash, "charter": read})
    else:
        _print_charter(read)


@app.command()
def status(folder: Folder, as_json: AsJson = False) -> None:
    """Print the charter as amended, and every measure that was ordered."""
    institution = Institution.open(folder)
    current, sanctions = institution.charter, institution.sanctions
    if as_json:
        print_json({"hash": current.hash, "charter": current, "sanctions": list(map(_sanction, sanctions))})
        return
    _print_charter(current)
    names = {principal: name for name, principal in current.members.items()}
    say("Measures" if sanctions else "No measure has been ordered.", "bold")
    for each in sanctions:
        fate = "stands until" if each.stands(now()) else "lifted at" if each.lifted else "expired at"
        what = " ".join([each.measure, names.get(each.principal, each.principal), *each.norms])
        say(f"  {what}: {fate} {stamp(each.lifted or each.until)}, case {each.case}")


@app.command()
def record(folder: Folder, files: Files, as_json: AsJson = False) -> None:
    """Take in decisions. Exits 1 if the charter gives one of them no force."""
    institution, copies = Institution.open(folder), reviewed(files, None, None, None).copies
    refusals: dict[str, str | None] = {}
    # An appeal makes sense only after its case.
    for copy in sorted(
        copies, key=lambda copy: copy.replay.stages[-1].began if copy.replay and copy.replay.stages else 0
    ):
        try:
            institution.record(copy.source)
            refusals[str(copy.source)] = None
        except (Invalid, Refused) as error:
            refusals[str(copy.source)] = str(error).removeprefix(f"{copy.source}: ")
    if as_json:
        print_json({"decisions": [{"file": file, "refused": why} for file, why in refusals.items()]})
    else:
        for file, why in refusals.items():
            say(f"{file}: refused: {why}" if why else f"{file}: recorded")
    raise typer.Exit(1 if any(refusals.values()) else 0)


@app.command()
def evidence(
    files: Files,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write one file for each finding.")],
    as_json: AsJson = False,
) -> None:
    """Cut out of transcripts whatever can be proved to a stranger."""
    result, written = reviewed(files, None, None, None), {}
    for piece in result.evidence:
        finding = piece.verify()
        piece.save(path := out / f"{label(finding).replace(' ', '-')}-{piece.id[:12]}.json")
        written[path] = finding
    unsound = [str(copy.source) for copy in result.copies if not copy.audit.sound]
    if as_json:
        print_json({"evidence": _rows(written), "unsound": unsound})
        return
    _print_results(written, result.names)
    for file in unsound:
        say(
            f"{file}: not sound, so it gives no evidence. Run `social-harness audit` on it to see why.", "red"
        )
    if not written and not unsound:
        say("Nothing in these transcripts can be held against anyone.")


@app.command()
def verify(
    files: Annotated[list[Path], typer.Argument(metavar="EVIDENCE...")],
    contacts: ContactsFile = None,
    as_json: AsJson = False,
) -> None:
    """Check evidence, offline. Exits 0 only if every file proves something."""
    names = {contact.principal: contact.name for contact in (Contacts.load(contacts) if contacts else ())}
    results: dict[Path, Finding | str] = {}
    for file in files:
        try:
            results[file] = Evidence.load(file).verify()
        except Invalid as error:
            results[file] = str(error)
    if as_json:
        print_json({"evidence": _rows(results)})
    else:
        _print_results(results, names)
    raise typer.Exit(0 if all(isinstance(result, Finding) for result in results.values()) else 1)


@app.command("monitor")
def run_monitors(
    files: Files,
    contacts: ContactsFile = None,
    relays: Relays = None,
    revocations: Revocations = None,
    as_json: AsJson = False,
) -> None:
    """Look for probing, concealed instigators, stalling and circling claims. Exits 1 on any suspicion."""
    result = reviewed(files, contacts, relays, revocations)
    suspicions = monitor(result.replays)
    skipped = [
        str(c.source) for c in result.copies if not (c.audit.sound and c.audit.complete and c.audit.trusted)
    ]
    if as_json:
        print_json({"conversations": len(result.replays), "suspicions": suspicions, "doubtful": skipped})
    else:
        say(f"Conversations read: {len(result.replays):,}. Suspicions: {len(suspicions):,}.")
        for file in skipped:
            say(f"  {file} does not pass an audit")
        print_suspicions(suspicions, Names(*(copy.audit for copy in result.copies)))
    raise typer.Exit(1 if suspicions else 0)


def _rows(results: Mapping[Path, Finding | str]) -> list[dict[str, Any]]:
    """For the JSON, what each file of evidence proves, or why it proves nothing."""
    return [
        {"file": str(file), "proved": isinstance(found, Finding)}
        | (asdict(found) if isinstance(found, Finding) else {"why": found})
        for file, found in results.items()
    ]


def _print_results(results: Mapping[Path, Finding | str], names: Mapping[str, str]) -> None:
    for file, found in results.items():
        if isinstance(found, Finding):
            who = f"{names[key]} ({key})" if (key := found.principal or "") in names else key
            say(f"{file}: proves {label(found)} by {who}: {found.why}")
        else:
            say(f"{file}: proves nothing: {found}", "red")


def _sanction(sanction: Sanction) -> dict[str, Any]:
    fields = asdict(sanction)
    times = {key: fields[key] and stamp(fields[key]) for key in ("ruled", "since", "until", "lifted")}
    return fields | times | {"stands": sanction.stands(now())}


def _print_charter(charter: Charter) -> None:
    names = {principal: name for name, principal in charter.members.items()}
    say(f"{charter.name}, charter {charter.hash}", "bold")
    for principal, name in sorted(names.items(), key=lambda member: member[1]):
        say(f"  member {name}, weight {charter.weights[principal]}: {principal}")
    for name, office in sorted(charter.offices.items()):
        holders = ", ".join(sorted(names[holder] for holder in office.holders))
        appeal = f"; appeals go to {office.appeal}" if office.appeal else ""
        say(f"  office {name}, held by {holders}; scopes: {', '.join(office.scopes) or 'none'}{appeal}")
    for name in ("within", "appeal_within", "repair_within", "longest"):
        say(f"  {name}: {timedelta(seconds=getattr(charter.procedures, name))}")
    say(f"  relays: {', '.join(charter.procedures.relays)}")
    for name, text in sorted(charter.clauses.items()):
        say(f"  clause {name}: {text}")
    say(f"  entrenched: {', '.join(charter.entrenched)}")
