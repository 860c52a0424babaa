"""Joins a log to a norm: what each signed entry means. Members and auditors both read through this."""

from social_harness._conversation._bodies import (
    ASKERS_MAX,
    Act,
    Asker,
    Commit,
    EffectsReport,
    Endorse,
    ReportedEffect,
    Secret,
    Status,
    Terms,
)
from social_harness._conversation._replica import BODIES, Judged, Replica, Unsealed, unseal_opening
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
from social_harness._conversation._verified_log import SKEW_S, MayKeep, VerifiedLog
from social_harness._conversation._writer import Writer, write_opening

__all__ = [
    "ASKERS_MAX",
    "BODIES",
    "FORMAT",
    "SKEW_S",
    "VERSION",
    "Act",
    "Asker",
    "Commit",
    "EffectsReport",
    "Endorse",
    "Export",
    "Footer",
    "Header",
    "Judged",
    "Line",
    "MayKeep",
    "Openings",
    "Replica",
    "ReportedEffect",
    "Secret",
    "Source",
    "Status",
    "Terms",
    "Transcript",
    "TranscriptLines",
    "Unsealed",
    "VerifiedLog",
    "Writer",
    "read_lines",
    "unseal_opening",
    "write_opening",
]
