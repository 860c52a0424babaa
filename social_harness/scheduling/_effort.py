"""Counts the work that a question about a calendar takes, and stops it at a limit.

A step is a few microseconds. Counting steps, not seconds, gives the same answer on every machine.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from social_harness._errors import InputError

STEPS_MAX = 3_000_000
"""For reading a file, making a change, or one of the owner's own questions."""


class Effort:
    """The steps that one piece of work may still take."""

    def __init__(self, steps_max: int = STEPS_MAX) -> None:
        self.steps_max = steps_max
        self.steps = 0

    @property
    def exhausted(self) -> bool:
        """Whether the work was stopped."""
        return self.steps > self.steps_max

    @contextmanager
    def current(self) -> Iterator[None]:
        """Charge to this effort whatever the block spends, however deep: a time zone has rules too."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Effort | None] = ContextVar("effort", default=None)


def current_effort() -> Effort:
    """The effort of the work that we are part of. Work outside any has one to itself."""
    return _current.get() or Effort()


def spend(steps: int = 1) -> None:
    """Count that many steps. Raises `InputError` once the current effort is exhausted."""
    effort = current_effort()
    effort.steps += steps
    if effort.steps > effort.steps_max:
        cause = f"events repeat too often: following them takes more than {effort.steps_max:,} steps"
        raise InputError(cause, hint="ask about a shorter time, or mend this event's RRULE")
