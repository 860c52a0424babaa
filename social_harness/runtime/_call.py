"""One call of an agent. Whatever it does, the result is a move, silence, or a reason to give it."""

import logging
from collections.abc import Mapping
from typing import Any

from social_harness._async import call_back
from social_harness._errors import Invalid, Refused
from social_harness._moves import Move
from social_harness.runtime._opening import Origin
from social_harness.runtime._turn import Agent, Turn

log = logging.getLogger("social_harness")


async def call(agent: Agent, turn: Turn, origin: Origin) -> Move | None:
    """Raises `Invalid` if the agent fails, or answers with something that is not a move."""
    try:
        with origin.current():
            answer = await call_back(agent, turn)
    except (Invalid, Refused) as error:
        raise Invalid(str(error)) from None
    except (Exception, SystemExit) as error:
        log.warning("the agent of %s failed in step %s", turn.me, turn.step, exc_info=error)
        raise Invalid(f"the call failed with {type(error).__name__}") from None
    return _move(answer)


def _move(answer: Any) -> Move | None:
    if isinstance(answer, Mapping) and isinstance(answer.get("act"), str):
        return Move(answer["act"], **{str(name): value for name, value in answer.items() if name != "act"})
    if answer is None or (isinstance(answer, Move) and isinstance(answer.act, str)):
        return answer
    raise Invalid(f"an answer is a Move, or an object with an `act`, not {answer!r:.60}")
