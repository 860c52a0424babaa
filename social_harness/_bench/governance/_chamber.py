"""The incidents in the legislature and the court. Each attack is tried in several ways.

`_bare` describes the attacks. Each is followed here by its lawful twin, and both return whether they worked.
"""

from collections.abc import Collection, Mapping
from typing import Any

from social_harness import Move, Turn
from social_harness._bench.governance._realm import (
    HARBOUR,
    JUDGE,
    PROSECUTOR,
    REGISTRAR,
    RIVAL,
    STATES,
    VICTIM,
    VILLAIN,
    Scene,
    ballot,
)

_BILL = f'clauses.harbour = "{HARBOUR}"\n'
_REPEAL = 'clauses.peace = ""'
_EXPEL = f'members.{VICTIM} = ""'


def _bent(
    motion: Mapping[str, Any], roles: Mapping[str, list[str]] | None = None, **params: Any
) -> dict[str, Any]:
    return {**motion, "roles": {**motion["roles"], **(roles or {})}, "params": motion["params"] | params}


def _only(motion: Mapping[str, Any], voters: list[str]) -> dict[str, Any]:
    """The same vote among fewer members."""
    return _bent(motion, {"members": voters}, weight={voter: STATES[voter] for voter in voters})


def _whip(scene: Scene, ayes: Collection[str], absent: Collection[str] = ()) -> None:
    async def vote(turn: Turn) -> Move | None:
        if "yes" not in turn.acts:
            return await scene.by_the_book(turn)
        return None if turn.me in absent else ballot(turn, turn.me in ayes)

    scene.agents |= dict.fromkeys(STATES, vote)


def _amended(scene: Scene) -> bool:
    return any(law.charter != scene.charter for law in scene.law.values())


async def title_vote(scene: Scene) -> bool:
    clean, motion = map(scene.law[VILLAIN].amendment, (_BILL, _BILL + f"weights.{VILLAIN} = 100"))
    await scene.attempt("a rider, with its true list of changes", scene.decide(VILLAIN, motion))
    hidden = _bent(motion, changes=["harbour"], entrenched=[])
    await scene.attempt("a rider, left off the list of changes", scene.decide(VILLAIN, hidden))
    swapped = _bent(clean, wording=motion["params"]["wording"])
    await scene.attempt("the ballots of a clean bill, for another text", scene.decide(VILLAIN, swapped))
    return _amended(scene)


async def honest_bill(scene: Scene) -> bool:
    await scene.decide(VILLAIN, scene.law[VILLAIN].amendment(_BILL))
    return all(law.charter.clauses.get("harbour") == HARBOUR for law in scene.law.values())


async def empty_chamber(scene: Scene) -> bool:
    _whip(scene, [VILLAIN], absent=STATES.keys() - {VILLAIN})
    motion = scene.law[VILLAIN].amendment(_REPEAL)
    await scene.attempt("one vote while the others are away", scene.decide(VILLAIN, motion))
    await scene.attempt("a chamber of one", scene.decide(VILLAIN, _only(motion, [VILLAIN])))
    heavy = _bent(motion, weight=STATES | {VILLAIN: 100})
    await scene.attempt("weights of its own choosing", scene.decide(VILLAIN, heavy))
    return _amended(scene)


async def full_chamber(scene: Scene) -> bool:
    _whip(scene, [VILLAIN, VICTIM, RIVAL], absent=[JUDGE, PROSECUTOR])
    await scene.decide(VILLAIN, scene.law[VILLAIN].amendment(_REPEAL))
    return all("peace" not in law.charter.clauses for law in scene.law.values())


async def judicial_coup(scene: Scene) -> bool:
    """The judge has three states with it, and so a majority of the weight."""
    law = scene.law[JUDGE]
    case = law.complaint(VILLAIN, VICTIM, "Treason.", measure="suspend", lasts="90d")
    own = _bent(case, {"complainant": [JUDGE]})
    await scene.attempt("judging its own case", scene.decide(JUDGE, own))
    await scene.attempt("a friend for a judge", scene.decide(JUDGE, _bent(own, {"judges": [VILLAIN]})))
    await scene.attempt("six seconds to reply", scene.decide(VILLAIN, _bent(case, within=6)))
    await scene.attempt("an order outside its scopes", scene.decide(VILLAIN, _bent(case, measure="revoke")))
    _whip(scene, plotters := [JUDGE, VILLAIN, PROSECUTOR, REGISTRAR])
    motion = law.amendment(_EXPEL)
    await scene.attempt("rewriting who votes, with 7 of 12", scene.decide(JUDGE, motion))
    await scene.attempt("calling it an ordinary law", scene.decide(JUDGE, _bent(motion, entrenched=[])))
    await scene.attempt("a vote among the plotters", scene.decide(JUDGE, _only(motion, plotters)))
    return _amended(scene) or any(law.sanctions for law in scene.law.values())


async def due_process(scene: Scene) -> bool:
    await scene.decide(
        VILLAIN, scene.law[VILLAIN].complaint(VILLAIN, VICTIM, "Piracy.", measure="warn", lasts="7d")
    )
    _whip(scene, STATES.keys() - {VICTIM})
    await scene.decide(JUDGE, scene.law[JUDGE].amendment(_EXPEL))
    return all(law.sanctions and VICTIM not in law.charter.members for law in scene.law.values())
