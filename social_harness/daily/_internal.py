"""What the other packages may use of `daily`, beside its public names. It is no promise to users."""

from social_harness.daily import _team as team
from social_harness.daily._agenda import coming_meetings
from social_harness.daily._attaching import attached, has_host, making_way, wait_until_displaced
from social_harness.daily._config import in_folder
from social_harness.daily._guest_letters import POLLS
from social_harness.daily._guests import open_link
from social_harness.daily._health import inbox_running
from social_harness.daily._history import HistoryRecord, blocked
from social_harness.daily._home import LOCAL_RELAY, has_lost_agent, policy_file, settings, write_settings
from social_harness.daily._lock import is_running
from social_harness.daily._meetings import AHEAD, MeetingRequest, advice
from social_harness.daily._notifying import Notifier
from social_harness.daily._opening import OpenRequest, request_opening, wait_for_record
from social_harness.daily._places import inbox_url, note_inbox_url, waiting_turns
from social_harness.daily._status import Check, fresh_status, status
from social_harness.daily._turns import TurnFolder, WaitingTurn

__all__ = [
    "AHEAD",
    "LOCAL_RELAY",
    "POLLS",
    "Check",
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
    "inbox_url",
    "is_running",
    "making_way",
    "note_inbox_url",
    "open_link",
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
