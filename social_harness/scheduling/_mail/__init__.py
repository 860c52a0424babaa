"""Bookings as e-mailed invitations, for calendars that we cannot write.

`_message` composes one, `_server` sends it, and `_outbox` decides which are owed.
"""

from social_harness.scheduling._mail._outbox import REFUSED_REST_S, Outbox
from social_harness.scheduling._mail._server import Mail, Undeliverable

__all__ = ["REFUSED_REST_S", "Mail", "Outbox", "Undeliverable"]
