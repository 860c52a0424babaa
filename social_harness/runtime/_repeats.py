"""Keeps a guarded tool from doing its work again because the harness has tried a turn again.

A retry starts the agent afresh, so its model does not know that it has already paid. The repeat is then the
harness's doing and not the model's wish, and a limit would only bound the damage.
"""

from collections import defaultdict
from typing import Any

from social_harness.firewall import Effect

NOT_DONE: Any = object()


class Repeats:
    """The results of the tool calls that one turn has made, over all the tries at it.

    An agent may mean to make the same call twice. So within a try, each earlier result is given out once.
    """

    def __init__(self) -> None:
        self._done: defaultdict[str, list[Any]] = defaultdict(list)
        self._unclaimed: dict[str, list[Any]] = {}

    def begin_try(self) -> None:
        """Make all the results so far available to the try that begins."""
        self._unclaimed = {call: results.copy() for call, results in self._done.items()}

    def earlier(self, effect: Effect) -> Any:
        """What this call returned in an earlier try, or `NOT_DONE`."""
        try:
            return self._unclaimed[call_key(effect)].pop(0)
        except (KeyError, IndexError):
            return NOT_DONE

    def keep(self, effect: Effect, result: Any) -> Any:
        """Note what a call has returned, and return that."""
        self._done[call_key(effect)].append(result)
        return result


def call_key(effect: Effect) -> str:
    """What two calls of a tool share if they are the same call."""
    return repr((effect.do, effect.args))
