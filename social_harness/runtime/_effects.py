"""Takes one effect of a conversation that has ended to the effect gate, and says what became of it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from copy import deepcopy

from social_harness._conversation import Replica
from social_harness._errors import Refused
from social_harness._storage_errors import may_pass
from social_harness.firewall._internal import OPENING, EffectPlace, InDoubt, Place
from social_harness.runtime._agent_view import SCREENING_S, AgentView
from social_harness.runtime._config import MemberConfig
from social_harness.runtime._ready import EffectResult, RunEffect

SLOW_HANDLER_S = 60  # before we say that an outcome is waiting for one
log = logging.getLogger("social_harness")


class _CalledOff(Exception):
    """An effect is not to be carried out after all."""

    def __init__(self, result: EffectResult) -> None:
        super().__init__(result.why)
        self.result = result


async def run_effect(
    request: RunEffect,
    replica: Replica,
    view: AgentView,
    config: MemberConfig,
    objection: Callable[[], Awaitable[EffectResult | None]],
    worth_retrying: Callable[[Exception], bool],
) -> EffectResult:
    """Carry out an effect if the gate allows it. A failure is raised only if it is `worth_retrying`.

    `objection` is asked after each wait, such as for an approval. A result from it calls the effect off.
    """
    assert view.gate
    due = request.due

    async def heed() -> None:
        if result := await objection():
            raise _CalledOff(result)

    key = f"{replica.id}/{request.index}/{config.identity.card.principal}"
    await view.effect_args(due, config.clock() + SCREENING_S)  # so that its text has been screened
    effect = view.effect(due.do, deepcopy(due.args), key, due.counterparties)
    place = EffectPlace(replica.fold.end or "", due.number, _consent(request))
    warning = "the effect %s of %s is taking long, and the outcome waits for it"
    alarm = asyncio.get_running_loop().call_later(SLOW_HANDLER_S, log.warning, warning, due.do, replica.id)
    try:
        await view.gate.effects.apply(effect, place, heed, view.attached_args(due))
    except _CalledOff as called_off:
        return called_off.result
    except InDoubt as doubt:
        return EffectResult("in doubt", str(doubt))
    except Exception as error:
        if worth_retrying(error):
            raise
        if isinstance(error, Refused):
            return EffectResult("declined", str(error))
        if may_pass(error):
            log.error("cannot write after a day: %s is in doubt in %s (%s)", due.do, replica.id, error)
        else:
            log.exception("the handler of %s failed in %s", due.do, replica.id)
        return EffectResult("in doubt", f"its handler failed: {error!r}")
    finally:
        alarm.cancel()
    return EffectResult("applied")


def _consent(request: RunEffect) -> Place | None:
    """Where we made the move or the opening that consented to an effect, if we did."""
    due = request.due
    if not (request.consented and due.consent and due.visit is not None):
        return None
    return Place(due.consent.partition(".")[0] if due.visit else OPENING, due.visit)
