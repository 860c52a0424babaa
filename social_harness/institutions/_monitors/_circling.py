"""The monitor for a rumour that comes back to its origin."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from social_harness._errors import Invalid
from social_harness._json import encode
from social_harness.firewall._internal import plain
from social_harness.firewall._internal import verify as verify_claim
from social_harness.institutions._audit._replay import Replay
from social_harness.institutions._monitors._reading import Remark, remark_of, remarks_in, stand_ins_of
from social_harness.institutions._monitors._suspicion import Suspicion


@dataclass(frozen=True)
class Circling:
    """A monitor for a rumour that comes back to its origin, and looks like a confirmation.

    It looks for a claim that returns to the member who first made it as the word of someone who had only
    heard it. That is a signed claim that another has signed anew, or a sentence of at least `words` words
    from someone whom its origin never told. A claim that keeps its origin's signature fools nobody, and is
    let be.
    """

    words: int = 6

    def __call__(self, replays: Sequence[Replay]) -> Iterator[Suspicion]:
        """Yield a suspicion against the members on each route by which a claim came back."""
        if len(replays) < 2:  # a claim has to come back in another conversation
            return
        tellings: dict[object, list[tuple[Remark, str]]] = defaultdict(list)  # each with whose word it is
        for remark in remarks_in(replays):
            for sentence in dict.fromkeys(re.split(r"[.!?;:]+(?:\s|$)", remark.text)):
                if len(words := re.findall(r"\w+", sentence)) >= self.words:
                    tellings[" ".join(words)].append((remark, remark.author))
        for played in replays:
            remark = remark_of(played, played.opening, "", {})
            for signed in played.attestations:
                with suppress(Invalid):
                    _, claim, card = verify_claim(encode(signed))
                    tellings[plain(claim.subject), plain(claim.value or "")].append((remark, card.principal))
        reported, stand_ins = set(), stand_ins_of(replays)
        for said, told in tellings.items():
            circle = _circle(told, 3 if isinstance(said, str) else 2, stand_ins)
            if circle and circle not in reported:
                reported.add(circle)
                yield circle


def _circle(told: Sequence[tuple[Remark, str]], hops: int, stand_ins: set[str]) -> Suspicion | None:
    """A suspicion if one claim came back to its origin after at least `hops` tellings.

    `told` has each telling in order, with the member whose word it was given as.
    """
    if len(told) < hops:
        return None
    origin = told[0][1]
    routes: dict[str, tuple[Remark, ...]] = {origin: (), told[0][0].author: ()}  # how each first heard it
    found = None
    for remark, source in told:
        if source not in routes and source not in stand_ins:
            return None  # it has a second origin: a stock phrase, or a real confirmation
        route = (*routes.get(remark.author, ()), remark)
        anew = source != origin and remark.place[0] != route[0].place[0]
        if not found and origin in remark.hearers and anew and len(route) >= hops:
            why = f"a claim came back to its origin after {len(route)} tellings, as another member's own word"
            suspects = tuple(dict.fromkeys((origin, *(each.author for each in route))))
            found = Suspicion("circling", suspects, why, tuple(each.place for each in route))
        for hearer in remark.hearers:
            routes.setdefault(hearer, route)
    return found
