"""Reads a transcript's opening at little cost, to tell whether the rest is worth a replay.

A replay verifies every card and entry, and runs the opener's norm, so whoever sends a transcript chooses what
it costs. A preview verifies only the opener's card and signature. It is grounds for turning a transcript
away, and never for believing one.
"""

from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from social_harness._conversation import Header, Line, Source, Terms, TranscriptLines, read_lines
from social_harness._errors import InputError, Invalid
from social_harness._files import parse_toml
from social_harness._json import decode
from social_harness.identity import Card
from social_harness.identity._internal import Grant
from social_harness.messaging._internal import ConversationKey, Opening, conversation_of
from social_harness.norms import Norm


class Preview(NamedTuple):
    """What the principal `opener` signed to open a conversation. Nothing in the terms has been checked."""

    id: str
    relay: str
    opener: str
    terms: Terms

    @classmethod
    def of(cls, source: Source | TranscriptLines) -> "Preview":
        """Read a transcript's first two lines. Raises `Invalid` unless they are a header and an opening."""
        lines = [text.rstrip() for _, text in islice(read_lines(source), 2)]
        if len(lines) < 2:
            raise Invalid("the opening is missing")
        key = ConversationKey(decode(lines[0], Header).key)
        signed = decode(lines[1], Line).entry
        opening = signed.verify(Opening)
        terms = decode(key.decrypt(opening.body, signed.signer), Terms)
        return cls(conversation_of(signed), opening.relay, _card_of(signed.signer, opening).principal, terms)

    def is_under(self, name: str) -> bool:
        """Whether its norm is this bundled one, comments and layout aside. It is not compiled."""
        text, parsed = _bundled(name)
        if self.terms.norm == text:
            return True
        with suppress(InputError):  # the length is limited since some TOML is slow to parse
            return len(self.terms.norm) <= 2 * len(text) and parse_toml(self.terms.norm, "its norm") == parsed
        return False


def _card_of(agent: str, opening: Opening) -> Card:
    """The card on which this agent is seated. No other is verified."""
    for seat in opening.seats:
        if any(decode(grant.body, Grant).agent == agent for grant in seat.card.grants[-1:]):
            return Card.verify(seat.card)
    raise Invalid("the opener has no seat")


@cache
def _bundled(name: str) -> tuple[str, dict[str, Any]]:
    text = Norm.load(name).text
    return text, parse_toml(text, name)
