"""What the other packages may use of `daily`, beside its public names. It is no promise to users."""

from social_harness.daily import _team as team
from social_harness.daily._agenda import coming_meetings
from social_harness.daily._attaching import attached, has_host, making_way, wait_until_displaced
from social_harness.daily._config import in_folder
from social_harness.daily._guest_files import open_link
from social_harness.daily._headings import page_heading
from social_harness.daily._health import inbox_running
from social_harness.daily._history import HistoryRecord, blocked
from social_harness.daily._home import (
    DEFAULT_HOME,
    LOCAL_RELAY,
    has_lost_agent,
    needed_calendar,
    policy_file,
    settings,
    write_settings,
)
from social_harness.daily._lock import is_running
from social_harness.daily._meetings import AHEAD, MeetingRequest, advice
from social_harness.daily._notifying import Notifier
from social_harness.daily._opening import OpenRequest, request_opening, wait_for_record
from social_harness.daily._places import note_inbox_url, waiting_turns
from social_harness.daily._status import fresh_status, status
from social_harness.daily._turns import TurnFolder, WaitingTurn

__all__ = [
    "AHEAD",
    "DEFAULT_HOME",
    "LOCAL_RELAY",
    "HistoryRecord",
    "MeetingRequest",
    "Notifier",
    "OpenRequest",
    "TurnFolder",
    "WaitingTurn",
    "advice",
    "attached",
    "blocked",
    "coming_meetings",
    "fresh_status",
    "has_host",
    "has_lost_agent",
    "in_folder",
    "inbox_running",
    "is_running",
    "making_way",
    "needed_calendar",
    "note_inbox_url",
    "open_link",
    "page_heading",
    "policy_file",
    "request_opening",
    "settings",
    "status",
    "team",
    "wait_for_record",
    "wait_until_displaced",
    "waiting_turns",
    "write_settings",
]
