"""The disclosure ledger: the openings that others can have learnt of, summed over all who asked.

An opening is charged as soon as it shapes a turn, whether or not we then name it. In each week a share of our
openings can be charged, and using one again costs nothing. An opening that was charged and then booked stays
in both sums, so that booking what one has learnt buys no further answers.

Someone with few openings could never answer a poll within a share of them. So the first question about a
week is answered in full if it is a shortlist.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from social_harness._intervals import IntervalSet, Span
from social_harness._times import seconds
from social_harness.firewall._policy import Policy
from social_harness.firewall._protocols import Resource
from social_harness.firewall._store import FirewallStore

WEEK = 7 * 86_400
WEEKS_MAX = 60  # in one question, since each costs a pass over the calendar
_SUNDAY = 3 * 86_400  # 1970 began on a Thursday. A week from Sunday in UTC holds Monday to Friday everywhere.


class Ledger:
    """The ledger of one timeline."""

    def __init__(self, timeline: str, policy: Policy, store: FirewallStore, resources: Sequence[Resource]):
        self._timeline = timeline
        self._share = policy.disclosure.share
        self._grain = max(seconds(policy.disclosure.grain), 1)
        self._store = store
        self._resources = resources

    def rounded(self, span: Span) -> Span:
        """A span widened to `disclosure.grain`, since a free minute gives away the time around it."""
        return span[0] - span[0] % self._grain, span[1] + -span[1] % self._grain

    def week(self, start: float) -> tuple[IntervalSet, float]:
        """What has been charged in the week that begins then, and the most seconds that may be."""
        end = start + WEEK
        query = "SELECT max(start, ?1), min(stop, ?2) FROM firewall_charged"
        query += " WHERE timeline = ?3 AND stop > ?1 AND start < ?2"
        charged = self._store.db.execute(query, [start, end, self._timeline]).fetchall()
        openings = [span for resource in self._resources for span in resource.openings((start, end))]
        return IntervalSet(map(self.rounded, charged)), self._share * IntervalSet(openings + charged).length

    def record(self, peer: str | None, spans: Iterable[Span]) -> None:
        rows = [(self._timeline, *span, peer or "") for span in spans]
        self._store.db.executemany("INSERT OR IGNORE INTO firewall_charged VALUES (?, ?, ?, ?)", rows)


class Tally:
    """Adds up what one question costs. The caller then records `charged` in the ledger.

    `first_in` has the weeks in which this conversation asked the first question, and is added to.
    """

    def __init__(self, ledger: Ledger, shortlist: Collection[Span], first_in: set[float]) -> None:
        self.charged: list[Span] = []
        self._ledger = ledger
        self._shortlist = shortlist
        self._first_in = first_in
        self._weeks: dict[float, tuple[IntervalSet, float]] = {}

    def has_room(self, span: Span) -> bool:
        """Whether it could be charged if it were free. The answer does not depend on whether it is."""
        for start, part in self._parts(span):
            if start not in self._weeks:
                if len(self._weeks) >= WEEKS_MAX:
                    return False
                self._weeks[start] = self._ledger.week(start)
            charged, limit = self._weeks[start]
            more = charged.missing(part)
            if more and charged.length + more > limit and not self._is_first(span, start):
                return False
        return True

    def is_shortlisted(self, span: Span) -> bool:
        """Whether it is on the first shortlist of its week, which only this conversation may use."""
        return all(start in self._weeks and self._is_first(span, start) for start, _ in self._parts(span))

    def _is_first(self, span: Span, week: float) -> bool:
        return span in self._shortlist and (not self._weeks[week][0] or week in self._first_in)

    def is_charged(self, span: Span) -> bool:
        parts = self._parts(span)
        return all(start in self._weeks and not self._weeks[start][0].missing(part) for start, part in parts)

    def charge(self, span: Span) -> None:
        """Count an opening for which there is room."""
        if self.is_charged(span):
            return
        self.charged.append(span)
        for start, part in self._parts(span):
            if not (charged := self._weeks[start][0]):
                self._first_in.add(start)
            charged.add(part)

    def _parts(self, span: Span) -> Iterator[tuple[float, Span]]:
        """The blocks that a span costs, cut where a week ends, each with the start of its week."""
        begins, ends = self._ledger.rounded(span)
        while begins < ends:
            start = week_of(begins)
            yield start, (begins, min(ends, start + WEEK))
            begins = start + WEEK


def week_of(moment: float) -> float:
    """When the week began."""
    return moment - (moment - _SUNDAY) % WEEK
