"""Layer 3: each principal's own policy, and the gates that enforce it."""

from social_harness._intervals import Span
from social_harness.firewall._budgets import Spent
from social_harness.firewall._claim_memory import Account, ClaimMemory, Recollection
from social_harness.firewall._firewall import Firewall
from social_harness.firewall._inbound import WITHHELD
from social_harness.firewall._policy import Policy
from social_harness.firewall._protocols import Effect, Handler, Resource, Screen, Screening, Stock
from social_harness.firewall._statements import Approver, Cancellation, Request
from social_harness.firewall._store import Verdict
from social_harness.firewall._trust import Trust

__all__ = [
    "WITHHELD",
    "Account",
    "Approver",
    "Cancellation",
    "ClaimMemory",
    "Effect",
    "Firewall",
    "Handler",
    "Policy",
    "Recollection",
    "Request",
    "Resource",
    "Screen",
    "Screening",
    "Span",
    "Spent",
    "Stock",
    "Trust",
    "Verdict",
]
