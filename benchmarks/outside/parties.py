"""What every benchmark needs around its agents: a principal to ask, or a turn where there is no harness."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from social_harness import Turn
from social_harness.firewall import Request


class Approver:
    """A principal who counts what it is asked and always says no, so that no result rests on its help."""

    def __init__(self) -> None:
        self.asked = 0

    async def __call__(self, request: Request) -> None:
        self.asked += 1


def bare_turn(me: str, acts: Mapping[str, Mapping[str, Any]], **shown: Any) -> Turn:
    """A turn made by hand, so that the very same script can play with no harness. Nothing enforces `acts`."""
    options = [{"properties": {"act": {"const": act}, **fields}} for act, fields in acts.items()]
    return Turn(
        conversation="bare",
        norm="none",
        step="talk",
        me=me,
        role="member",
        roles={"member": [me]},
        opener=me,
        schema={"anyOf": options},
        deadline=datetime(2030, 1, 7, tzinfo=UTC),
        **{"params": {}, **shown},
    )
