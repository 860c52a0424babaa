"""Redraws a turn that was shown private facts, for a player who remembers and so may see none."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import msgspec

from social_harness.runtime._harness import Harness
from social_harness.runtime._opening import current_origin
from social_harness.runtime._outcome import Conversation
from social_harness.runtime._turn import Turn


def without_facts(turn: Turn, otherwise: Mapping[str, Any], harness: Callable[[], Harness]) -> Turn:
    """The turn with `otherwise` for its facts. Call it within the agent's call.

    Earlier conversations may repeat a fact, so they go too. So may our own words in this one, which the
    caller must rule out. What the player opens with `start` is still on behalf of whoever asked, but carries
    no fact.
    """
    origin = current_origin()
    assert origin and origin.parent == turn.conversation
    factless = origin._replace(mandate=msgspec.structs.replace(origin.mandate, facts=()), earlier=())

    async def start(*args: Any, **options: Any) -> Conversation:
        with factless.current():
            return await harness().start(*args, **options)

    return replace(turn, facts=otherwise, earlier=(), start=start)
