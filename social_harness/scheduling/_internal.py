"""What the other packages may use of `scheduling`, beside its public names. It is no promise to users."""

from social_harness.scheduling._arranging import INVITATION, Arrangement, arrange_files, check_paths
from social_harness.scheduling._calendar import When
from social_harness.scheduling._candidates import SHORTLIST
from social_harness.scheduling._changes import (
    book,
    booked_meeting,
    displaced,
    invited,
    proposal,
    rebook,
    slots_in,
    successors,
    window_near,
    wish_to_move,
)
from social_harness.scheduling._dates import typed_moment, typed_window
from social_harness.scheduling._events import minutes_of
from social_harness.scheduling._hours import OFFICE_HOURS, Interval, typed_hours
from social_harness.scheduling._mail import REFUSED_REST_S, Outbox, Undeliverable
from social_harness.scheduling._norms import (
    CANCEL,
    POLLS,
    PROPOSAL,
    ROLL_CALL,
    SERIES,
    is_scheduling,
)
from social_harness.scheduling._remote import Unreachable, tolerating_outages
from social_harness.scheduling._slots import WEEKS_MAX
from social_harness.scheduling._wish import Wish
from social_harness.scheduling._zone_names import local_zone, time_zone, typed_zone

__all__ = [
    "CANCEL",
    "INVITATION",
    "OFFICE_HOURS",
    "POLLS",
    "PROPOSAL",
    "REFUSED_REST_S",
    "ROLL_CALL",
    "SERIES",
    "SHORTLIST",
    "WEEKS_MAX",
    "Arrangement",
    "Interval",
    "Outbox",
    "Undeliverable",
    "Unreachable",
    "When",
    "Wish",
    "arrange_files",
    "book",
    "booked_meeting",
    "check_paths",
    "displaced",
    "invited",
    "is_scheduling",
    "local_zone",
    "minutes_of",
    "proposal",
    "rebook",
    "slots_in",
    "successors",
    "time_zone",
    "tolerating_outages",
    "typed_hours",
    "typed_moment",
    "typed_window",
    "typed_zone",
    "window_near",
    "wish_to_move",
]
