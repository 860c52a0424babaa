"""What the other packages may use of `scheduling`, beside its public names. It is no promise to users."""

from social_harness.scheduling._arranging import INVITATION, Arrangement, arrange, check_paths
from social_harness.scheduling._calendar import When
from social_harness.scheduling._dates import typed_moment, typed_window
from social_harness.scheduling._hours import OFFICE_HOURS, Interval, typed_hours
from social_harness.scheduling._remote import tolerating_outages
from social_harness.scheduling._zone_names import local_zone, time_zone, typed_zone

__all__ = [
    "INVITATION",
    "OFFICE_HOURS",
    "Arrangement",
    "Interval",
    "When",
    "arrange",
    "check_paths",
    "local_zone",
    "time_zone",
    "tolerating_outages",
    "typed_hours",
    "typed_moment",
    "typed_window",
    "typed_zone",
]
