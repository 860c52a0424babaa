"""Puts the times in a sentence on its reader's clock."""

import re
from contextlib import suppress
from datetime import datetime, tzinfo
from itertools import groupby

from social_harness._text import printable

_STAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:00Z"


def localised(text: str, zone: tzinfo) -> str:
    """Text that is safe to print, with the times in it on the reader's clock and grouped by day."""

    def local(found: re.Match[str]) -> str:
        with suppress(ValueError, OverflowError):
            times = [datetime.fromisoformat(each).astimezone(zone) for each in re.findall(_STAMP, found[0])]
            days = groupby(times, lambda time: (f"{time:%a %d %b %Y}", time.tzname()))
            within, between = (" or ", "; or ") if " or " in found[0] else (", ", "; ")
            return between.join(
                f"{day} {within.join(f'{t:%H:%M}' for t in some)} {name}" for (day, name), some in days
            )
        return found[0]

    return re.sub(rf'{_STAMP}(?:"?(?:, ?| or )"?{_STAMP})*', local, printable(text))
