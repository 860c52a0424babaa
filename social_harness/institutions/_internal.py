"""What the other packages may use of `institutions`, beside its public names. It is no promise to users."""

from social_harness.institutions._audit._auditor import Auditor
from social_harness.institutions._audit._findings import Charge
from social_harness.institutions._audit._provenance import attachings, not_attached
from social_harness.institutions._audit._review import Unreadable, review_readable
from social_harness.institutions._governance._charter import Measure, Power
from social_harness.institutions._governance._institution import accept_hosts, observe
from social_harness.institutions._governance._notices import NOTICE
from social_harness.institutions._viewer._html import Child, document, element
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

__all__ = [
    "NOTICE",
    "Auditor",
    "Charge",
    "Child",
    "Measure",
    "Names",
    "Power",
    "Unreadable",
    "accept_hosts",
    "action",
    "attachings",
    "document",
    "elapsed",
    "element",
    "grounds",
    "label",
    "not_attached",
    "observe",
    "relation",
    "review_readable",
    "verdict",
    "why",
]
