"""Sets of time, for calendars, holds and the disclosure ledger."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

Span = tuple[float, float]
"""A start and an end in seconds since 1970. The end is not part of it."""


class IntervalSet:
    """A union of spans, such as all the time that is held. `length` is their total, in seconds."""

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self._edges: list[float] = []  # start, end, start, end, in order
        for start, end in sorted(spans):
            if self._edges and start <= self._edges[-1]:
                self._edges[-1] = max(self._edges[-1], end)
            else:
                self._edges += start, end
        self.length = sum(self._edges[1::2]) - sum(self._edges[::2])

    def __iter__(self) -> Iterator[Span]:
        return zip(self._edges[::2], self._edges[1::2], strict=True)

    def __bool__(self) -> bool:
        return bool(self._edges)

    def add(self, span: Span) -> None:
        self.length += self.missing(span)
        low, high = bisect_left(self._edges, span[0]), bisect_right(self._edges, span[1])
        self._edges[low:high] = [edge for edge, at in zip(span, (low, high), strict=True) if not at % 2]

    def shared(self, span: Span) -> float:
        """The seconds of `span` that lie in the set."""
        low, high = bisect_right(self._edges, span[0]), bisect_left(self._edges, span[1])
        edges = [span[0]] * (low % 2) + self._edges[low:high] + [span[1]] * (high % 2)
        return sum(edges[1::2]) - sum(edges[::2])

    def missing(self, span: Span) -> float:
        """The seconds of `span` that lie outside the set."""
        return span[1] - span[0] - self.shared(span)

    def meets(self, spans: Iterable[Span]) -> bool:
        """Whether any of the spans overlaps the set."""
        return bool(self) and any(map(self.shared, spans))
