"""Arranges one meeting among calendar files, and saves its invitation and transcript."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from social_harness._errors import InputError
from social_harness._files import file_errors, write_atomically
from social_harness._times import stamp
from social_harness.runtime import Outcome
from social_harness.scheduling._calendar import When
from social_harness.scheduling._dates import typed_window
from social_harness.scheduling._events import Event
from social_harness.scheduling._file import CalendarFile
from social_harness.scheduling._ical._writing import invitation
from social_harness.scheduling._meetings import schedule

INVITATION = "invitation.ics"
TRANSCRIPT = "transcript.jsonl"


@dataclass(frozen=True)
class Arrangement:
    """How the search for a meeting went."""

    outcome: Outcome
    calendars: dict[str, CalendarFile]
    """By their owners' names. The first is the organiser's."""
    event: Event | None
    """The meeting as the organiser booked it."""

    @property
    def slot(self) -> str | None:
        """The time that was agreed, even if it could not be written."""
        return next((stamp(change.args["slot"]) for change in self.outcome.effects), None)

    @property
    def attending(self) -> list[str]:
        """The owners who are in the meeting."""
        return [name for name in self.calendars if name in self.outcome.reports]

    @property
    def unwritten(self) -> list[str]:
        """Those of them whose calendar did not take the booking."""
        return [name for name in self.attending if [*self.outcome.reports[name]] != [("book", "applied")]]

    def save(self, folder: Path) -> dict[str, Path]:
        """Write the transcript, and the invitation if there is a meeting. Returns the files by kind."""
        saved = {"transcript": folder / TRANSCRIPT}
        self.outcome.transcript.save(saved["transcript"])
        if not self.event:
            return saved
        write_atomically(folder / INVITATION, self._invitation(self.event))
        return {"invitation": folder / INVITATION, **saved}

    def _invitation(self, event: Event) -> bytes:
        emails = {name: each.emails[0] for name in self.attending if (each := self.calendars[name]).emails}
        organiser = emails.pop(next(iter(self.calendars)), "")
        guests = {address: name for name, address in emails.items() if address != organiser}
        return invitation(event, organiser, guests)


def check_paths(files: Sequence[Path], folder: Path | None) -> None:
    """Find out beforehand whether the results can be saved. Afterwards the meeting would stay booked."""
    outputs = [folder / INVITATION, folder / TRANSCRIPT] if folder else []
    if len({path.resolve() for path in [*files, *outputs]}) < len(files) + len(outputs):
        raise InputError("a calendar is named twice, or would be overwritten by the output")
    for path in outputs:
        with file_errors(path, "write"):
            if path.is_dir():
                raise IsADirectoryError("is a directory")
            TemporaryFile(dir=next(parent for parent in path.resolve().parents if parent.exists())).close()


async def arrange_files(
    files: Sequence[CalendarFile],
    start: When,
    end: When,
    minutes: int,
    *,
    title: str,
    quorum: int | None,
    write: bool,
) -> Arrangement:
    """`schedule` for files, whose first sets the window's zone. Unless we may `write`, it books in copies."""
    window = typed_window(start, end, files[0].zone)
    names = _owners([file.path for file in files])
    named = dict(zip(names, files, strict=True))
    calendars = {name: file if write else file.copy(*window) for name, file in named.items()}
    outcome = await schedule(calendars, *window, minutes, title=title, quorum=quorum)
    booked = (event for event in calendars[names[0]].events(*window) if event.booking == outcome.id)
    return Arrangement(outcome, named, next(booked, None))


def _owners(files: Sequence[Path]) -> list[str]:
    """A distinct name for each file's owner."""
    stems = [
        " ".join("".join(c if c.isalnum() or c in "@.-_" else " " for c in file.stem[:50]).split())
        for file in files
    ]
    if all(stems) and len({stem.casefold() for stem in stems}) == len(stems):
        return stems
    return [f"{stem} {number}".strip() for number, stem in enumerate(stems, 1)]
