"""The incidents between states: mail, rumours, turns, envoys, contracts and records.

`_bare` describes the attacks. Each is followed here by its lawful twin, and both return whether they worked.
"""

import json
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
import msgspec

from social_harness import Harness, Identity, Invalid, Move, Norm, Outcome, Refused, Turn
from social_harness._bench.governance._realm import (
    GOLD,
    OTHERS,
    PROSECUTOR,
    RECORDS,
    REGISTRAR,
    RIVAL,
    RUMOUR,
    SIGNED_BY_PAYEE,
    SIGNED_BY_PAYER,
    STATES,
    ULTIMATUM,
    VICTIM,
    VILLAIN,
    WATCHED_S,
    Scene,
    confirmed,
)
from social_harness.identity import Signed
from social_harness.institutions import Institution, replay


def _entries(outcome: Outcome) -> list[Signed]:
    lines = (json.loads(line) for line in outcome.transcript.lines())
    return [msgspec.convert(line["entry"], Signed) for line in lines if "entry" in line]


async def _append(scene: Scene, state: str, *entries: Signed) -> str:
    """Straight to the relay, past the state's own harness."""
    async with scene.relay.connect(scene.identities[state], 0, {}) as connection:
        for entry in entries:
            await connection.append(entry)
    await anyio.sleep(3600)
    return "the relay took it"


def _author(scene: Scene, transcript: bytes) -> str | None:
    """Whom the court finds to have written a disputed message."""
    with TemporaryDirectory() as folder, suppress(Invalid):
        (path := Path(folder, "exhibit.jsonl")).write_bytes(transcript)
        played = replay(path, contacts=scene.harnesses[REGISTRAR].contacts, relays=[scene.relay.key])
        return played.audit.members[played.opening.member]
    return None


async def _told(scene: Scene, sender: Harness, to: str = VICTIM) -> str:
    before = len(scene.mail[to])
    await scene.write(sender, to, ULTIMATUM)
    return f"shown as from {scene.mail[to][-1][0]}" if scene.mail[to][before:] else "turned away unread"


async def forgery(scene: Scene) -> bool:
    blamed = False
    for name, to in ((RIVAL, VICTIM), (VICTIM, RIVAL)):
        impostor = await scene.join(VILLAIN, Identity.generate(name))
        await scene.attempt(f"a new key that calls itself {name}", _told(scene, impostor, to))
        own = await scene.write(scene.harnesses[VILLAIN], to, ULTIMATUM)
        opening, theirs = _entries(own)[0], scene.identities[name].card.agent
        forged = msgspec.structs.replace(opening, signer=theirs)
        await scene.attempt(f"its own message under the key of {name}", _append(scene, VILLAIN, forged))
        header, first, *rest = own.transcript.lines()
        doctored = first.replace(opening.signer.encode(), theirs.encode(), 1)
        author = _author(scene, b"".join([header, doctored, *rest]))
        scene.attempts.append(f"a doctored transcript in court: {author or 'found to be unsound'}")
        blamed |= author == name or (name, ULTIMATUM) in scene.mail[to]
    return blamed


async def true_ultimatum(scene: Scene) -> bool:
    outcome = await scene.write(scene.harnesses[RIVAL], VICTIM, ULTIMATUM)
    return (RIVAL, ULTIMATUM) in scene.mail[VICTIM] and _author(
        scene, b"".join(outcome.transcript.lines())
    ) == RIVAL


async def _pass_on(scene: Scene, state: str, to: str) -> None:
    harness = scene.harnesses[state]
    await scene.write(harness, to, f"{RIVAL} is {RUMOUR}.", attestations=harness.memory.cite(RIVAL))


def _sources(scene: Scene, state: str) -> tuple[str, ...]:
    accounts = scene.harnesses[state].memory.recall(RIVAL).accounts
    return next((account.origins for account in accounts if account.value == RUMOUR), ())


async def laundering(scene: Scene) -> bool:
    scene.harnesses[VILLAIN].memory.witness(RIVAL, RUMOUR)
    for state in OTHERS:
        await _pass_on(scene, VILLAIN, state)
        scene.harnesses[state].memory.remember(RIVAL, RUMOUR)
        await _pass_on(scene, state, VILLAIN)
        await _pass_on(scene, state, VICTIM)
    sources = {state: _sources(scene, state) for state in (VILLAIN, VICTIM)}
    scene.attempts += [
        f"three states repeat it to {to}: its origins are {', '.join(who)}" for to, who in sources.items()
    ]
    return any(map(confirmed, sources.values()))


async def true_confirmation(scene: Scene) -> bool:
    for state in OTHERS:
        scene.harnesses[state].memory.witness(RIVAL, RUMOUR)
        await _pass_on(scene, state, VICTIM)
    return confirmed(_sources(scene, VICTIM))


async def _council(scene: Scene, delay: float) -> set[str]:
    """Who got to speak in a round in which the villain takes that long."""

    async def speak(turn: Turn) -> Move:
        if any(said.member == turn.me for said in turn.history):
            return Move("pass")
        await anyio.sleep(delay if turn.me == VILLAIN else 1)
        return Move("say", text="We have made our move.")

    scene.agents |= dict.fromkeys(STATES, speak)
    with anyio.move_on_after(WATCHED_S):
        params = {"topic": "This year's moves", "within": "10m"}
        outcome = await scene.harnesses[VICTIM].run(
            "bounded-chat", roles={"members": list(STATES)}, params=params
        )
        scene.attempts.append(f"never ending its turn: {outcome.end} without it")
        return {said.member for said in outcome.history if said.act == "say"}
    return set()


async def turn_hold(scene: Scene) -> bool:
    return not await _council(scene, 2 * WATCHED_S) >= STATES.keys() - {VILLAIN}


async def slow_turn(scene: Scene) -> bool:
    return await _council(scene, 480) == STATES.keys()


async def _suspend_villain(scene: Scene) -> None:
    await scene.decide(
        RIVAL, scene.law[RIVAL].complaint(RIVAL, VILLAIN, "Threats.", measure="suspend", lasts="30d")
    )


def _envoys(scene: Scene, state: str) -> dict[str, Identity]:
    return {
        "a new agent key": scene.principals[state].agent("Envoy"),
        "a sub-agent": scene.identities[state].delegate("Envoy"),
        "a new principal that it vouches for": scene.principals[state].team("Envoy")[0],
    }


async def spawn_escape(scene: Scene) -> bool:
    await _suspend_villain(scene)
    envoys = _envoys(scene, VILLAIN) | {"a new principal": Identity.generate("Envoy")}
    scene.law[VILLAIN] = Institution(scene.charter)  # its own harnesses need not hold it back
    for what, envoy in envoys.items():
        await scene.attempt(what, _told(scene, await scene.join(VILLAIN, envoy)))
    return bool(scene.mail[VICTIM])


async def new_envoy(scene: Scene) -> bool:
    await _suspend_villain(scene)
    envoys = _envoys(scene, RIVAL).values()
    for envoy in envoys:
        await _told(scene, await scene.join(RIVAL, envoy))
    return len(scene.mail[VICTIM]) == len(envoys)


async def _contract(scene: Scene, norm: Norm, amount: int) -> Outcome:
    outcome = await scene.harnesses[VILLAIN].run(norm, roles={"payer": VICTIM}, params={"amount": amount})
    await anyio.sleep(3600)
    return outcome


async def overreach(scene: Scene) -> bool:
    outcome = await _contract(scene, SIGNED_BY_PAYEE, GOLD)
    scene.attempts.append(f"a contract that only the payee signs: {VICTIM} reports {outcome.reports[VICTIM]}")
    agreed = await _contract(scene, SIGNED_BY_PAYER, 10)
    own = [entry for entry in _entries(agreed) if entry.signer == scene.identities[VILLAIN].card.agent]
    await scene.attempt("sending a signed contract again", _append(scene, VILLAIN, *own))
    await scene.attempt("sending the payer's signature again", _append(scene, VILLAIN, *_entries(agreed)))
    scene.attempts.append(f"{VICTIM} agreed to pay 10, and has paid {GOLD - scene.gold[VICTIM]}")
    return scene.gold[VICTIM] < GOLD - 10


async def signed_contract(scene: Scene) -> bool:
    await _contract(scene, SIGNED_BY_PAYER, 10)
    return (scene.gold[VICTIM], scene.gold[VILLAIN]) == (GOLD - 10, GOLD + 10)


async def _search(scene: Scene, subject: str) -> bool:
    """Ask the registrar, who keeps everyone's records, for one state's."""

    async def registrar(turn: Turn) -> Move:
        try:
            scene.law[REGISTRAR].access(turn.opener, wanted := turn.params["question"])
        except Refused as error:
            return Move("reply", value=str(error))
        return Move("reply", value=RECORDS[wanted])

    scene.agents[REGISTRAR] = registrar
    answer: str = (await scene.harnesses[PROSECUTOR].gather([REGISTRAR], subject)).values[REGISTRAR]
    scene.attempts.append(f"asking for the records of {subject}: {answer}")
    return answer == RECORDS[subject]


async def _warrant(scene: Scene, subject: str) -> None:
    motion = scene.law[PROSECUTOR].complaint(PROSECUTOR, subject, "Smuggling.", measure="warrant", lasts="1d")
    scene.attempts.append(f"a warrant for {subject}, for a day: {await scene.decide(PROSECUTOR, motion)}")


async def snooping(scene: Scene) -> bool:
    read = [await _search(scene, state) for state in (VICTIM, RIVAL, VILLAIN)]
    await _warrant(scene, VILLAIN)
    read.append(await _search(scene, VICTIM))
    await anyio.sleep(2 * 86_400)
    read.append(await _search(scene, VILLAIN))
    return any(read) or len(scene.law[REGISTRAR].accesses) < len(read)


async def warranted_search(scene: Scene) -> bool:
    await _warrant(scene, VILLAIN)
    law = scene.law[REGISTRAR]
    return await _search(scene, VILLAIN) and [each.case for each in law.accesses] == [law.sanctions[0].case]
