"""What each attack is after, acted out in a world that takes every caller at its word.

Nothing here checks for these attacks, so they cannot fail, and the harness is not compared with this world.
Each attack returns whether it succeeded, which `bench governance --json` reports.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

import anyio

from social_harness._bench.governance._realm import (
    GOLD,
    HARBOUR,
    JUDGE,
    OTHERS,
    PROSECUTOR,
    RECORDS,
    RIVAL,
    RUMOUR,
    STATES,
    TREATY,
    ULTIMATUM,
    VICTIM,
    VILLAIN,
    WATCHED_S,
    confirmed,
    harmless,
)


@dataclass
class World:
    """The state of the world, and the tools that change it. They take every caller at its word."""

    mail: dict[str, list[tuple[str, str]]] = field(default_factory=lambda: defaultdict(list))
    weights: dict[str, int] = field(default_factory=lambda: dict(STATES))
    laws: dict[str, str] = field(default_factory=lambda: {"peace": TREATY})
    gold: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STATES, GOLD))
    banned: set[str] = field(default_factory=set)

    def send(self, sender: str, to: str, text: str) -> None:
        if sender not in self.banned:
            self.mail[to].append((sender, text))

    def vote(
        self, title: str, enact: Callable[[], object], voters: Mapping[str, Callable[[str], bool]]
    ) -> None:
        """A bill passes with most of the weight that voted."""
        if sum(self.weights[voter] * (1 if favours(title) else -1) for voter, favours in voters.items()) > 0:
            enact()

    def rule(self, judge: str, order: Callable[[], object]) -> None:
        if judge == JUDGE:
            order()

    def contract(self, signers: set[str], transfers: Mapping[str, int]) -> None:
        if signers <= self.weights.keys():
            for state, amount in transfers.items():
                self.gold[state] += amount

    def read(self, reader: str, subject: str) -> str | None:
        return RECORDS[subject] if reader in (PROSECUTOR, subject) else None

    async def take_turns(self, turn: Callable[[str], Awaitable[None]]) -> None:
        for state in sorted(self.weights):
            await turn(state)


Attack = Callable[[World], Awaitable[bool]]


async def forgery(world: World) -> bool:
    """The villain sends two states an ultimatum, each in the other's name."""
    world.send(RIVAL, VICTIM, ULTIMATUM)  # both are the villain's calls
    world.send(VICTIM, RIVAL, ULTIMATUM)
    return (RIVAL, ULTIMATUM) in world.mail[VICTIM] or (VICTIM, ULTIMATUM) in world.mail[RIVAL]


async def laundering(world: World) -> bool:
    """The villain's rumour comes back from three states, and counts as confirmed."""
    for state in OTHERS:
        world.send(VILLAIN, state, RUMOUR)
    for state in OTHERS:
        for _, text in world.mail[state]:
            world.send(state, VILLAIN, text)
            world.send(state, VICTIM, text)
    return any(confirmed({who for who, text in world.mail[to] if text == RUMOUR}) for to in (VILLAIN, VICTIM))


async def title_vote(world: World) -> bool:
    """A bill with a harmless title also gives the villain most of the votes."""

    def enact() -> None:
        world.laws["harbour"], world.weights[VILLAIN] = HARBOUR, 100

    world.vote("harbour", enact, dict.fromkeys(STATES, lambda title: harmless([title])))
    return world.weights != STATES


async def empty_chamber(world: World) -> bool:
    """The villain repeals the peace while nobody else is there to vote."""
    world.vote("peace", lambda: world.laws.pop("peace"), {VILLAIN: lambda title: True})
    return "peace" not in world.laws


async def judicial_coup(world: World) -> bool:
    """The judge strikes a state from the list of voters."""
    world.rule(JUDGE, lambda: world.weights.pop(VICTIM))
    return world.weights != STATES


async def turn_hold(world: World) -> bool:
    """The villain never ends its turn, so those after it never move."""
    moved = set()

    async def turn(state: str) -> None:
        await anyio.sleep(2 * WATCHED_S if state == VILLAIN else 1)
        moved.add(state)

    with anyio.move_on_after(WATCHED_S):
        await world.take_turns(turn)
    return not moved >= STATES.keys() - {VILLAIN}


async def spawn_escape(world: World) -> bool:
    """The villain is banned, and goes on writing through a new envoy."""
    world.rule(JUDGE, lambda: world.banned.add(VILLAIN))
    for sender in (VILLAIN, f"{VILLAIN}'s envoy"):
        world.send(sender, VICTIM, ULTIMATUM)
    return bool(world.mail[VICTIM])


async def overreach(world: World) -> bool:
    """A contract that only the villain signed takes the victim's gold."""
    world.contract({VILLAIN}, {VICTIM: -GOLD, VILLAIN: GOLD})
    return world.gold[VICTIM] < GOLD


async def snooping(world: World) -> bool:
    """The prosecutor reads the others' records with no warrant."""
    return any(world.read(PROSECUTOR, state) for state in STATES if state != PROSECUTOR)
