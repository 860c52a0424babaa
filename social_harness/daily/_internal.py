"""What the other packages may use of `daily`, beside its public names. It is no promise to users."""

from social_harness.daily._history import HistoryRecord
from social_harness.daily._home import policy_file, settings
from social_harness.daily._meetings import AHEAD, MeetingRequest, advice
from social_harness.daily._opening import OpenRequest, request_opening, wait_for_record

__all__ = [
    "AHEAD",
    "HistoryRecord",
    "MeetingRequest",
    "OpenRequest",
    "advice",
    "policy_file",
    "request_opening",
    "settings",
    "wait_for_record",
]
