"""The web pages through which a person approves, answers and reads what their agent did.

The inbox is a process of its own, which holds the principal's key. It shares nothing with the agent but the
home folder, so either can restart without the other. Pages are rendered here, and work without scripts.

`_guard` turns away foreign hosts and forged requests, and `_login` knows the owner. `_waiting` and `_records`
have the owner's pages, and `_guests` has a guest's. Both kinds answer turns through `_answering`.
"""

from social_harness._inbox._app import app
from social_harness._inbox._login import Login

__all__ = ["Login", "app"]
