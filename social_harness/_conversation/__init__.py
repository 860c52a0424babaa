"""Joins a log to a norm: what each signed entry means. Members and auditors both read through this."""

from social_harness._conversation._bodies import (
    ASKERS_MAX,
    Act,
    Asker,
    Commit,
    Endorse,
    Report,
    Result,
    Secret,
    Status,
    Terms,
)
from social_harness._conversation._replica import BODIES, Event, Replica
from social_harness._conversation._transcript import (
    FORMAT,
    VERSION,
    Export,
    Footer,
    Header,
    Line,
    Openings,
    Source,
    Transcript,
    TranscriptLines,
    read_lines,
)
from social_harness._conversation._writer import Writer, write_opening

__all__ = [
    "ASKERS_MAX",
    "BODIES",
    "FORMAT",
    "VERSION",
    "Act",
    "Asker",
    "Commit",
    "Endorse",
    "Event",
    "Export",
    "Footer",
    "Header",
    "Line",
    "Openings",
    "Replica",
    "Report",
    "Result",
    "Secret",
    "Source",
    "Status",
    "Terms",
    "Transcript",
    "TranscriptLines",
    "Writer",
    "read_lines",
    "write_opening",
]
