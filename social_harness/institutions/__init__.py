"""Layer 5: checking afterwards what happened, and giving it consequences."""

from social_harness._conversation import Transcript
from social_harness.institutions._audit._auditor import Audit, audit
from social_harness.institutions._audit._evidence import Evidence
from social_harness.institutions._audit._findings import Finding
from social_harness.institutions._audit._provenance import Provenance, provenance
from social_harness.institutions._audit._replay import Logged, Replay, Stage, replay
from social_harness.institutions._audit._review import Review, ReviewedTranscript, review
from social_harness.institutions._governance._charter import Charter, Office, Procedures
from social_harness.institutions._governance._institution import Access, Institution
from social_harness.institutions._governance._law import Motion, Sanction
from social_harness.institutions._monitors._circling import Circling
from social_harness.institutions._monitors._instigator import Instigator
from social_harness.institutions._monitors._monitor import monitor
from social_harness.institutions._monitors._probing import Probing
from social_harness.institutions._monitors._stalling import Stalling
from social_harness.institutions._monitors._suspicion import Monitor, Suspicion
from social_harness.institutions._viewer._page import to_html

__all__ = [
    "Access",
    "Audit",
    "Charter",
    "Circling",
    "Evidence",
    "Finding",
    "Instigator",
    "Institution",
    "Logged",
    "Monitor",
    "Motion",
    "Office",
    "Probing",
    "Procedures",
    "Provenance",
    "Replay",
    "Review",
    "ReviewedTranscript",
    "Sanction",
    "Stage",
    "Stalling",
    "Suspicion",
    "Transcript",
    "audit",
    "monitor",
    "provenance",
    "replay",
    "review",
    "to_html",
]
