"""Layer 3: each principal's own policy, and the gates that enforce it."""

from social_harness._intervals import Span
from social_harness.firewall._budgets import Spent
from social_harness.firewall._claim_memory import Account, ClaimMemory, Recollection
from social_harness.firewall._firewall import Firewall
from social_harness.firewall._inbound import WITHHELD
from social_harness.firewall._policy import (
    AdmissionSettings,
    ApprovalSettings,
    AttachmentSettings,
    Bound,
    BudgetSettings,
    CallBudget,
    ConversationBudget,
    DayBudget,
    DisclosureSettings,
    Fact,
    HoldSettings,
    InboundSettings,
    Limit,
    MemorySettings,
    PeerBudget,
    Policy,
    Standing,
    TotalBudget,
    TrustSettings,
    VerdictSettings,
)
from social_harness.firewall._protocols import Effect, Handler, Resource, Screen, Screening, Stock
from social_harness.firewall._statements import Approver, Cancellation, Request
from social_harness.firewall._store import Verdict
from social_harness.firewall._trust import Trust

__all__ = [
    "WITHHELD",
    "Account",
    "AdmissionSettings",
    "ApprovalSettings",
    "Approver",
    "AttachmentSettings",
    "Bound",
    "BudgetSettings",
    "CallBudget",
    "Cancellation",
    "ClaimMemory",
    "ConversationBudget",
    "DayBudget",
    "DisclosureSettings",
    "Effect",
    "Fact",
    "Firewall",
    "Handler",
    "HoldSettings",
    "InboundSettings",
    "Limit",
    "MemorySettings",
    "PeerBudget",
    "Policy",
    "Recollection",
    "Request",
    "Resource",
    "Screen",
    "Screening",
    "Span",
    "Spent",
    "Standing",
    "Stock",
    "TotalBudget",
    "Trust",
    "TrustSettings",
    "Verdict",
    "VerdictSettings",
]
