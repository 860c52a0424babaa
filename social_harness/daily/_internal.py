"""What the other packages may use of `daily`, beside its public names. It is no promise to users."""

from social_harness.daily._errands import Errand, send_errand, wait_for_record
from social_harness.daily._history import Record

__all__ = ["Errand", "Record", "send_errand", "wait_for_record"]
