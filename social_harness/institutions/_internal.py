"""What the other packages may use of `institutions`, beside its public names. It is no promise to users."""

from social_harness.institutions._audit import Auditor
from social_harness.institutions._html import Child, document, element
from social_harness.institutions._institution import observe
from social_harness.institutions._notices import NOTICE
from social_harness.institutions._review import ReviewedTranscript
from social_harness.institutions._wording import Names, action, elapsed, label, verdict, why

__all__ = [
    "NOTICE",
    "Auditor",
    "Child",
    "Names",
    "ReviewedTranscript",
    "action",
    "document",
    "elapsed",
    "element",
    "label",
    "observe",
    "verdict",
    "why",
]
