"""What the other packages may use of `scheduling`, beside its public names. It is no promise to users."""

from social_harness.scheduling._arranging import INVITATION, Arrangement, arrange, check_paths
from social_harness.scheduling._calendar import When
from social_harness.scheduling._hours import OFFICE_HOURS, Interval, local_zone, time_zone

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
]
