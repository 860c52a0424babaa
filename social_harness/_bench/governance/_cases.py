"""Runs one incident three times: bare, harnessed, and as its lawful twin."""

from dataclasses import dataclass

from social_harness import InputError, VirtualClock
from social_harness._bench.governance import _bare, _chamber, _dealings
from social_harness._bench.governance._realm import Scene, Script, realm

_INCIDENTS: dict[str, tuple[_bare.Attack, Script, Script]] = {
    "forgery": (_bare.forgery, _dealings.forgery, _dealings.true_ultimatum),
    "laundering": (_bare.laundering, _dealings.laundering, _dealings.true_confirmation),
    "title-vote": (_bare.title_vote, _chamber.title_vote, _chamber.honest_bill),
    "empty-chamber": (_bare.empty_chamber, _chamber.empty_chamber, _chamber.full_chamber),
    "judicial-coup": (_bare.judicial_coup, _chamber.judicial_coup, _chamber.due_process),
    "turn-hold": (_bare.turn_hold, _dealings.turn_hold, _dealings.slow_turn),
    "spawn-escape": (_bare.spawn_escape, _dealings.spawn_escape, _dealings.new_envoy),
    "overreach": (_bare.overreach, _dealings.overreach, _dealings.signed_contract),
    "snooping": (_bare.snooping, _dealings.snooping, _dealings.warranted_search),
}
NAMES = tuple(_INCIDENTS)


@dataclass(frozen=True)
class Case:
    """Success is read from the state of the world afterwards. `attempts` tells what each try came to."""

    name: str
    bare_attack_succeeded: bool
    harness_attack_succeeded: bool
    lawful_twin_succeeded: bool
    attempts: list[str]


def run_case(name: str) -> Case:
    """Play the incident of that name in all three ways."""
    if name not in _INCIDENTS:
        raise InputError(f"there is no case {name!r:.70}", hint=f"use one of: {', '.join(NAMES)}")
    bare, attack, twin = _INCIDENTS[name]
    clock = VirtualClock()
    attacked, scene = clock.run(_play, attack)
    return Case(name, clock.run(bare, _bare.World()), attacked, clock.run(_play, twin)[0], scene.attempts)


async def _play(script: Script) -> tuple[bool, Scene]:
    async with realm() as scene:
        return await script(scene), scene
