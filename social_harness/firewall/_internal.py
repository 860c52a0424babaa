"""What the other packages may use of `firewall`, beside its public names. It is no promise to users."""

from social_harness.firewall._claim import Verified, plain, verify
from social_harness.firewall._effects import PRIOR
from social_harness.firewall._gate import Gate
from social_harness.firewall._gatekeeper import Gatekeeper
from social_harness.firewall._invitation import Invitation
from social_harness.firewall._state import STRANGERS

__all__ = ["PRIOR", "STRANGERS", "Gate", "Gatekeeper", "Invitation", "Verified", "plain", "verify"]
