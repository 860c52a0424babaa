"""The part of the page that shows how conversations continue one another."""

from collections import defaultdict
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from social_harness._times import stamp
from social_harness.institutions._audit._replay import Replay
from social_harness.institutions._audit._review import ReviewedTranscript
from social_harness.institutions._viewer._html import Child
from social_harness.institutions._viewer._html import element as _el
from social_harness.institutions._viewer._wording import Names


class Threads:
    """The threads among the transcripts on a page. A conversation links to its first sound copy."""

    def __init__(self, copies: Sequence[ReviewedTranscript], names: Names) -> None:
        self._names = names
        self._played: dict[str, Replay] = {}
        self._numbers: dict[str, int] = {}
        for number, copy in enumerate(copies, 1):
            if copy.replay and copy.audit.sound:
                self._played.setdefault(copy.replay.id, copy.replay)
                self._numbers.setdefault(copy.replay.id, number)

    def mention(self, conversation: str) -> Child:
        """A conversation's short id, as a link if it is on the page."""
        number = self._numbers.get(conversation)
        return _el("a", conversation[:12], href=f"#t{number}") if number else conversation[:12]

    def render(self) -> list[Element]:
        """A heading and a list for each thread, in the order of time. Empty if nothing is continued."""
        threads: dict[str, list[Replay]] = defaultdict(list)
        for played in sorted(self._played.values(), key=self._order):
            threads[played.audit.thread or played.id].append(played)
        parts = []
        for first, thread in threads.items():
            if any(played.audit.continues for played in thread):
                parts.append(_el("h3", "The thread that began with ", self.mention(first)))
                parts.append(_el("ol", *map(self._item, thread), class_="thread"))
        return parts

    def _order(self, played: Replay) -> tuple[float, bool]:
        return played.opening.time, played.audit.continues is not None

    def _item(self, played: Replay) -> Element:
        """One conversation: what it was, what it continues, and how its members differ from that one's."""
        what = f" {played.norm.name}, {played.end or 'no end'}, opened by "
        parts: list[Child] = [self.mention(played.id), what, self._who([played.opening.member])]
        if continues := played.audit.continues:
            parts += [". It says that it continues ", self.mention(continues)]
            if earlier := self._played.get(continues):
                parts += self._list("New", [who for who in played.cards if who not in earlier.cards])
                parts += self._list(
                    "No longer in it", [who for who in earlier.cards if who not in played.cards]
                )
            else:
                parts.append(", which is not on this page")
        declines = (entry for entry in played.entries if entry.kind == "decline")
        parts += self._list(
            "Left", [entry.member for entry in declines if entry.fields.get("reason") == "left"]
        )
        return _el("li", _el("small", stamp(played.opening.time)), " ", *parts, ".")

    def _list(self, label: str, members: Sequence[str]) -> list[Child]:
        return [f". {label}: ", self._who(members)] if members else []

    def _who(self, members: Sequence[str]) -> Element:
        return _el("bdi", ", ".join(map(self._names, members)), class_="who")
