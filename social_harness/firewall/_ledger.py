"""The disclosure ledger: which times we have named to others, summed over all who asked.

In each week we name at most a share of our openings. Naming a time again costs nothing. An opening that
was named and then booked stays in both sums, so that booking what one has learnt buys no further answers.

Someone with few openings could never answer a poll within a share of them. So the first question about a
week is answered in full if it is a shortlist.
"""

from collections.abc import Collection, Iterable, Sequence

from social_harness._intervals import IntervalSet, Span
from social_harness._times import seconds
from social_harness.firewall._policy import Policy
from social_harness.firewall._protocols import Resource
from social_harness.firewall._store import FirewallStore

WEEK = 7 * 86_400
WEEKS_MAX = 60  # in one question, since each costs a pass over the calendar
_SUNDAY = 3 * 86_400  # 1970 began on a Thursday. A week from Sunday in UTC holds Monday to Friday everywhere.


class Ledger:
    def __init__(self, policy: Policy, store: FirewallStore, resources: Sequence[Resource]) -> None:
        self._share, self._store, self._resources = policy.disclosure.share, store, resources
        self._grain = max(seconds(policy.disclosure.grain), 1)

    def rounded(self, span: Span) -> Span:
        """Being free for one minute gives away the time around it, so that is what it costs."""
        return span[0] - span[0] % self._grain, span[1] + -span[1] % self._grain

    def draft(self, shortlist: Collection[Span]) -> "DisclosureDraft":
        return DisclosureDraft(self, shortlist)

    def week(self, start: float) -> tuple[IntervalSet, float]:
        """What has been named in the week that begins then, and the most seconds that may be."""
        query = "SELECT start, stop, free FROM firewall_told WHERE start >= ? AND start < ?"
        rows = self._store.db.execute(query, [start, start + WEEK]).fetchall()
        openings = [span for resource in self._resources for span in resource.openings((start, start + WEEK))]
        openings += [(begins, ends) for begins, ends, free in rows if free]
        return IntervalSet(self.rounded(row[:2]) for row in rows), self._share * IntervalSet(openings).length

    def record(self, peer: str, spans: Iterable[tuple[Span, bool]]) -> None:
        rows = [(*span, free, peer) for span, free in spans]
        self._store.db.executemany("INSERT OR IGNORE INTO firewall_told VALUES (?, ?, ?, ?)", rows)


class DisclosureDraft:
    """Tries out what one answer would add to the ledger. Nothing is written."""

    def __init__(self, ledger: Ledger, shortlist: Collection[Span]) -> None:
        self._ledger, self._shortlist = ledger, shortlist
        self._untouched: set[float] = set()
        self._weeks: dict[float, tuple[IntervalSet, float]] = {}

    def fits(self, span: Span) -> bool:
        if (start := _week(span)) not in self._weeks:
            if len(self._weeks) >= WEEKS_MAX:
                return False
            self._weeks[start] = self._ledger.week(start)
            if not self._weeks[start][0]:
                self._untouched.add(start)
        told, limit = self._weeks[start]
        more = told.missing(self._ledger.rounded(span))
        return (
            not more or told.length + more <= limit or (start in self._untouched and span in self._shortlist)
        )

    def add(self, span: Span) -> None:
        self._weeks[_week(span)][0].add(self._ledger.rounded(span))


def _week(span: Span) -> float:
    return span[0] - (span[0] - _SUNDAY) % WEEK
