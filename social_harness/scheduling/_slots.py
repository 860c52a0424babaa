"""A slot is a meeting's start, spelt as a norm spells a date-time."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

from social_harness._times import stamp
from social_harness.scheduling._hours import Interval

MINUTES_MAX = 7 * 24 * 60
WEEKS_MAX = 52
YEARS = range(1900, 9000)


def interval_of(slot: Any, minutes: Any) -> Interval | None:
    """The time that a slot takes, if it is spelt as a norm spells one, and is in range."""
    minutes = 30 if minutes is None else minutes
    if not (isinstance(slot, str) and len(slot) == 20 and slot.endswith("Z")):
        return None
    try:
        start = datetime.fromisoformat(slot)
    except ValueError:
        return None
    valid = isinstance(minutes, int) and 0 < minutes <= MINUTES_MAX and start.year in YEARS[1:-1]
    return (start, start + timedelta(minutes=minutes)) if valid else None


def spelled(slot: object) -> str:
    """A slot as the log has it. Turns and outcomes give it as a `datetime`."""
    return stamp(slot) if isinstance(slot, datetime) else str(slot)


def spread(slots: Sequence[str], count: int) -> list[str]:
    """At most `count` of some slots that are in order, from all over their range."""
    count = min(count, len(slots))
    # Equal strides can land on the same hour every day. Golden-ratio offsets within them do not.
    edges = [len(slots) * index // max(count, 1) for index in range(count + 1)]
    strides = [slots[low:high] for low, high in pairwise(edges)]
    return [stride[int(index * 0.618 % 1 * len(stride))] for index, stride in enumerate(strides)]
