"""A scripted member in a process of its own: `python -m tests.relay.member FOLDER URL NAME [STALL]`.

It notes each entry that it signs, and words each answer differently, so that a second one would show.
STALL names the point at which it stops and waits to be killed.
"""

import os
import sys
import time
from pathlib import Path

import anyio

from social_harness import Contacts, Harness, Identity, Move
from social_harness.messaging import Remote
from social_harness.messaging._internal import Entry
from social_harness.scheduling import CalendarAgent, CalendarFile

SLOTS = [f"2090-03-06T{hour}:00:00Z" for hour in range(10, 19)]


async def main(folder, url, name, stall=None):
    home, contacts = Path(folder, name), Contacts.load(Path(folder, "contacts.toml"))
    identity = Identity.load(home / "key")
    sign = identity.sign

    def reach(point):
        (home / point).touch()
        if point == stall:
            time.sleep(600)

    def noting(statement):
        signed = sign(statement)
        if isinstance(statement, Entry):
            with (home / "signed").open("a") as file:
                print(statement.turn, signed.signature.hex(), file=file)
        return signed

    class Diary(CalendarFile):
        async def apply(self, effect):
            await super().apply(effect)
            reach("booked")

    class Line(Remote):
        def connect(self, *args):
            return _Watched(super().connect(*args), reach)

    async def agent(turn):
        reach("thinking")
        move = await CalendarAgent(calendar)(turn)
        return (
            Move("available", free=move.fields["free"], note=str(os.getpid()))
            if "available" in turn.acts
            else move
        )

    def keep(outcome):
        outcome.transcript.save(home / "transcript.jsonl")

    identity.sign, calendar = noting, Diary(home / "calendar.ics", zone="UTC")
    settings = {"contacts": contacts, "effects": [calendar], "journal": home / "journal", "on_outcome": keep}
    async with Harness(identity, agent, relay=Line(url, ca=Path(folder, "relay.crt")), **settings) as harness:
        if name == "organiser":
            roles = {"invitees": [contact.name for contact in contacts if contact.name != name]}
            await harness.start("group-meeting", roles=roles, params={"title": "Review", "slots": SLOTS})
        await anyio.sleep_forever()


class _Watched:
    """A connection that says when an entry is about to be sent, and when it has been taken."""

    def __init__(self, connecting, reach):
        self._connecting = connecting
        self._reach = reach
        self._sending = None

    async def __aenter__(self):
        self._connection = await self._connecting.__aenter__()
        return self

    async def __aexit__(self, *raised):
        return await self._connecting.__aexit__(*raised)

    def __getattr__(self, name):
        return getattr(self._connection, name)

    async def append(self, entry):
        self._sending = entry
        self._reach("sending")
        await self._connection.append(entry)
        self._reach("sent")

    async def receive(self):
        """An entry can come back before its answer, for which the harness then stops waiting."""
        batch = await self._connection.receive()
        if any(record.entry == self._sending for record in batch.records):
            self._reach("sent")
        return batch


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
