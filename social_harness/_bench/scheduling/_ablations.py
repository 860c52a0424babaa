"""The harness with its turn-taking or its norms taken away."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from msgspec import structs

from social_harness import Move, Policy, Refused, Turn
from social_harness._bench.scheduling import _scripts
from social_harness._bench.scheduling._bare import Diary, Message, reminder
from social_harness._bench.scheduling._bare_agents import cast, tasks
from social_harness._bench.scheduling._instance import EVENT_ORGANISER
from social_harness._bench.scheduling._players import Player
from social_harness._bench.scheduling._society import Society
from social_harness._times import stamp

_TEXT_MAX = 2000  # of one turn in `bounded-chat`


def hasty(player: Player) -> Player:
    """Without turn-taking an organiser answers the first reply that arrives, and not the whole poll.

    A harness cannot be made to call an agent early, so its first try is shown what it would have known.
    """

    async def agent(turn: Turn) -> Any:
        if turn.refused or not {"book", "allocate"} & turn.acts.keys():
            return await player(turn)
        first = turn.history[:1]
        slots = sorted(stamp(at) for said in first for at in said.fields.get("free", ()))
        shapes = [
            shape | {"properties": shape["properties"] | {"slot": {"type": "string", "enum": slots}}}
            if "slot" in shape["properties"] and slots
            else shape
            for shape in turn.schema["anyOf"]
        ]
        return await player(replace(turn, history=first, schema={**turn.schema, "anyOf": shapes}))

    return agent


def policy(full: Policy, without: str) -> Policy:
    """The honest members' policy in the arm that goes `without` one part of the harness."""
    if without == "norms":  # with no fields to put them in, times have to be allowed in text
        return structs.replace(full, disclosure=structs.replace(full.disclosure, times_in_text=True))
    return Policy(unsafe_allow_all=True) if without == "firewall" else full


async def chat(society: Society, seed: int) -> dict[str, Diary]:
    """Without a scheduling norm, the agents of `bare+tools` talk in a round robin of free text.

    Chat has no effects, so they edit their calendars through the guarded tool.
    """
    instance = society.instance
    agents, diaries = cast(instance, society.setup, seed, tools=True)
    starters = tasks(instance, society.random)
    spoken: dict[tuple[str, str], list[Message]] = {}  # what each text means to a scripted reader
    if EVENT_ORGANISER in agents:
        diaries[instance.host].protected -= set(instance.in_the_way)
        [notice] = await agents[EVENT_ORGANISER]([])
        with suppress(Exception):  # as in a bare arm, a crash loses only the turn
            await agents[instance.host]([replace(notice, sender=EVENT_ORGANISER)])

    def speaker(name: str) -> Player:
        context: list[Message] = []
        heard = 0

        async def think(about: list[Message]) -> list[Message]:
            said = [replace(message, sender=name) for message in await agents[name](about)]
            context.extend(said)
            return said

        def sayable(text: str) -> str:
            """One title would cost the whole turn its text, which would be unfair to this arm."""
            try:
                society.harnesses[name].firewall.check_text(text)
            except Refused:
                return _scripts.without_titles(text)
            return text

        async def agent(turn: Turn) -> Move:
            nonlocal heard
            replies = await think([]) if starters.pop(name, None) is not None else []
            news, heard = turn.history[heard:], len(turn.history)
            for said in news:
                for message in spoken.get((said.member, said.fields.get("text", "")), []):
                    if said.member != name:
                        context.append(message)
                        replies += await think(context)
            if news and name == instance.host and instance.to_book and not diaries[name].bookings:
                context.append(reminder(name))  # everybody else has had a turn
                replies += await think(context)
            # One turn is one message: of each kind of reply to the same readers, only the latest is sent.
            latest = {(reply.act, *reply.to): reply for reply in replies}
            replies = [reply for reply in replies if any(reply is kept for kept in latest.values())]
            text = " ".join(f"To {', '.join(each.to)}: {sayable(each.text)}" for each in replies)[:_TEXT_MAX]
            spoken[name, text] = replies
            return Move("say", text=text) if text else Move("pass")

        return agent

    opener = next(name for name in starters if name != EVENT_ORGANISER)
    society.players = {name: speaker(name) for name in diaries}
    await society.open(opener, "bounded-chat", {"members": list(diaries)}, topic=instance.topic)
    return diaries
