"""Joining a team, and staying known to one's contacts.

A team is an organiser and those whom it has invited. Agents keep each other up to date with *letters*, which
travel through the relay's mailboxes but are no conversations: no model, approval or turn ever sees one.

A letter is not an event. It is all that its sender has to tell that reader, such as its card, its revocations
and its team, and it is sent whenever that differs from what was last sent. So a crash or an absence can delay
the news, but no order of events can lose it.

`_letters` has the format, `_state` what a home remembers, and `_news` what to write and what to believe.
`_invitations` and `_renewal` are what the commands do, and `_upkeep` is the running agent's part.
"""

from social_harness.daily._team._invitations import invite, join, read_invitation, withdraw
from social_harness.daily._team._post import collect, spread, visiting
from social_harness.daily._team._renewal import recover, renew, renew_if_due
from social_harness.daily._team._state import editing, read_state
from social_harness.daily._team._upkeep import Upkeep

__all__ = [
    "Upkeep",
    "collect",
    "editing",
    "invite",
    "join",
    "read_invitation",
    "read_state",
    "recover",
    "renew",
    "renew_if_due",
    "spread",
    "visiting",
    "withdraw",
]
