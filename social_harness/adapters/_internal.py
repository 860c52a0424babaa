"""What the other packages may use of `adapters`, beside its public names. It is no promise to users."""

from social_harness.adapters._mcp import Call, HostTools, mcp_server
from social_harness.adapters._mcp_inbox import HostInbox
from social_harness.adapters._norm_tools import openable

__all__ = ["Call", "HostInbox", "HostTools", "mcp_server", "openable"]
