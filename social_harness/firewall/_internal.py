"""What the other packages may use of `firewall`, beside its public names. It is no promise to users."""

from social_harness.firewall._attachments import AttachmentGate
from social_harness.firewall._cancellations import cancellations_among
from social_harness.firewall._claim import Verified, plain, verify
from social_harness.firewall._claim_memory import sealed
from social_harness.firewall._effects import EffectPlace, InDoubt
from social_harness.firewall._explanation._report import Explanation, explain
from social_harness.firewall._gate import Gate
from social_harness.firewall._gatekeeper import Gatekeeper
from social_harness.firewall._guards._guard import OPENING, Place, Proposal
from social_harness.firewall._invitation import Invitation, Mandate
from social_harness.firewall._negotiator import Offer, Poll, Progress
from social_harness.firewall._policy import Level, lists
from social_harness.firewall._protocols import PRIOR
from social_harness.firewall._startup import UNPINNED, Surroundings, Vocabulary, check_limits
from social_harness.firewall._state import STRANGERS
from social_harness.firewall._statements import granted_times

__all__ = [
    "OPENING",
    "PRIOR",
    "STRANGERS",
    "UNPINNED",
    "AttachmentGate",
    "EffectPlace",
    "Explanation",
    "Gate",
    "Gatekeeper",
    "InDoubt",
    "Invitation",
    "Level",
    "Mandate",
    "Offer",
    "Place",
    "Poll",
    "Progress",
    "Proposal",
    "Surroundings",
    "Verified",
    "Vocabulary",
    "cancellations_among",
    "check_limits",
    "explain",
    "granted_times",
    "lists",
    "plain",
    "sealed",
    "verify",
]
