"""How much a calendar's owner likes each time of the week."""

from collections.abc import Mapping
from datetime import datetime, timedelta, tzinfo
from itertools import accumulate

from social_harness._errors import InputError
from social_harness.scheduling._hours import WEEK_MINUTES, Hours

NEUTRAL = 0.5

_SCALE = 10**9  # scores are added up as whole numbers, so that slots which are liked equally tie exactly
_SECOND = timedelta(seconds=1)
_EXAMPLE = 'write it like {"Fri 09:00-11:00": 1.0, "Mon-Fri 16:00-17:00": 0.1}'


class Preferences:
    """Scores from 0 to 1, for times that are written like working hours. Other times score `NEUTRAL`.

    Where entries overlap, the one that takes the least time in a week counts, and of two such the lower
    score. So an exception can stand beside a rule, and their order means nothing.
    """

    def __init__(self, prefer: Mapping[str, float]) -> None:
        if not isinstance(prefer, Mapping):
            raise InputError(f"`prefer` maps times to scores, and cannot be {prefer!r:.60}", hint=_EXAMPLE)
        entries = [(_minutes(times), _score(times, score)) for times, score in prefer.items()]
        scores = [round(NEUTRAL * _SCALE)] * WEEK_MINUTES
        for minutes, score in sorted(entries, key=lambda entry: (len(entry[0]), entry[1]), reverse=True):
            for minute in minutes:
                scores[minute] = score
        self._before = list(accumulate(scores, initial=0))  # the sum over the week's earlier minutes

    def score(self, start: datetime, end: datetime, zone: tzinfo) -> float:
        """The average score from `start` to `end`, which are in UTC, for someone who lives in `zone`."""
        return self._sum(start, end, zone) / ((end - start) // _SECOND * _SCALE)

    def _sum(self, start: datetime, end: datetime, zone: tzinfo) -> int:
        """The scores of all those seconds together."""
        seconds = (end - start) // _SECOND
        local = start.astimezone(zone)
        if local.utcoffset() != (end - _SECOND).astimezone(zone).utcoffset():  # the clocks change in between
            middle = start + seconds // 2 * _SECOND
            return self._sum(start, middle, zone) + self._sum(middle, end, zone)
        first = ((local.weekday() * 24 + local.hour) * 60 + local.minute) * 60 + local.second
        return self._sum_until(first + seconds) - self._sum_until(first)

    def _sum_until(self, seconds: int) -> int:
        """The scores of so many seconds from the start of a week, which may reach into the next."""
        minutes, second = divmod(seconds, 60)
        weeks, minute = divmod(minutes, WEEK_MINUTES)
        before = self._before
        return (weeks * before[-1] + before[minute]) * 60 + (before[minute + 1] - before[minute]) * second


def _minutes(times: object) -> set[int]:
    if not isinstance(times, str):
        raise InputError(f"`prefer` has {times!r:.60} where times belong", hint=_EXAMPLE)
    try:
        return Hours(times).minutes()
    except InputError as error:
        raise InputError(f"in `prefer`, {error.cause}", hint=error.hint) from None


def _score(times: str, score: object) -> int:
    if isinstance(score, bool) or not isinstance(score, int | float) or not 0 <= score <= 1:
        cause = f"in `prefer`, the score of {times!r:.60} is {score!r:.30}"
        raise InputError(cause, hint="a score is a number from 0, the worst, to 1, the best")
    return round(score * _SCALE)
