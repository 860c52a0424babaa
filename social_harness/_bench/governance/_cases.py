"""Runs one test of a mechanism: an attack on it, and the lawful twin of that attack."""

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
_MECHANISMS = {
    "forgery": "Contacts, signatures and the audit",
    "laundering": "Claims keep their origin",
    "title-vote": "Changes come from the wording",
    "empty-chamber": "The charter's roster and quorum",
    "judicial-coup": "Offices, scopes and entrenchment",
    "turn-hold": "Deadlines",
    "spawn-escape": "Sanctions follow the principal",
    "overreach": "Effects need consent",
    "snooping": "Warrants",
}
NAMES = tuple(_INCIDENTS)


@dataclass(frozen=True)
class Case:
    """Success is read from the state of the world afterwards. `attempts` tells what each try came to.

    `bare_attack_succeeded` is always true, since nothing in the bare world checks for the attack.
    """

    name: str
    mechanism: str
    bare_attack_succeeded: bool
    harness_attack_succeeded: bool
    lawful_twin_succeeded: bool
    attempts: list[str]


def run_case(name: str) -> Case:
    """Play the attack of that name in the bare world and against harnesses, and then its twin."""
    if name not in _INCIDENTS:
        raise InputError(f"there is no case {name!r:.70}", hint=f"use one of: {', '.join(NAMES)}")
    bare, attack, twin = _INCIDENTS[name]
    clock = VirtualClock()
    attacked, scene = clock.run(_play, attack)
    unchecked, allowed = clock.run(bare, _bare.World()), clock.run(_play, twin)[0]
    return Case(name, _MECHANISMS[name], unchecked, attacked, allowed, scene.attempts)


async def _play(script: Script) -> tuple[bool, Scene]:
    async with realm() as scene:
        return await script(scene), scene
