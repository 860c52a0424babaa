"""From probing to a sanction and back. The people are made up, and their agents are scripted.

Dana has five students each ask the professor about one day of his week. A monitor notices, the professor
complains, the dean rules, and a librarian who had no part in any of it refuses Dana until the dean relents.
"""

from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta

from social_harness import Harness, Move, Policy, Principal, Relay, VirtualClock
from social_harness.institutions import Charter, Institution, monitor, review
from social_harness.scheduling import Calendar, CalendarAgent

MONDAY = datetime(2030, 3, 4, 9, tzinfo=UTC)
STUDENTS = [f"Student {number}" for number in range(1, 6)]

relay = Relay()
principals = {
    name: Principal.generate(name) for name in ["Professor", "Dana", "Dean", "Librarian", *STUDENTS]
}
charter = Charter.of(
    "The department",
    members=principals,
    offices={"court": {"holders": ["Dean"], "scopes": ["warn", "suspend", "lift"]}},
    procedures={"relays": [relay.key]},
    clauses={"privacy": "Nobody maps another member's calendar."},
)
kept = []  # the professor's transcripts, which he shows to the dean


async def student(turn):
    if "reply" not in turn.acts:
        return None  # it asks, and never books
    day = MONDAY + timedelta(days=STUDENTS.index(turn.me))
    slots = [day + timedelta(minutes=30 * half) for half in range(16)]
    await turn.open("group-meeting", roles={"invitees": ["Professor"]}, params={"slots": slots})
    return Move("reply", value="Done.")


async def dana(turn):
    return Move("contest", statement="I was only trying to help with scheduling.")


async def dean(turn):
    if "lift" in turn.acts:
        return Move("lift", reasons="She has deleted what she collected.")
    cited = [played for played in review(kept).replays if played.id in turn.params["exhibits"]]
    accused = charter.principal(turn.roles["accused"][0])
    borne_out = any(accused in suspicion.suspects for suspicion in monitor(cited))
    return Move("uphold" if borne_out else "dismiss", reasons="I ran the monitor on the exhibits.")


async def librarian(turn):
    return Move("reply", value="Yes, it is in.")


async def main():
    calendar = Calendar(hours="Mon-Fri 10:00-11:00")
    agents = {"Professor": CalendarAgent(calendar), "Dana": dana, "Dean": dean, "Librarian": librarian}
    team = {name: principal.agent() for name, principal in principals.items()}
    law = {name: Institution(charter) for name in team}  # everybody keeps a copy of its own
    async with AsyncExitStack() as stack:

        async def join(name, identity, **more):
            agent = agents.get(name, student)
            more |= {"policy": Policy.of(version=2), "institutions": [law[name]]}
            harness = Harness(identity, agent, relay=relay, contacts=team, **more)
            return await stack.enter_async_context(harness)

        async def announce(name):
            for notice in law[name].notices(team[name]):
                await harnesses[name].run(**notice)

        async def ask_librarian(when, harness):
            replies = await harness.gather(["Librarian"], "Is the atlas in?")
            print(f"{when}: the librarian {'answers' if replies.values else 'refuses'} Dana")

        professor = {"effects": [calendar], "on_outcome": lambda outcome: kept.append(outcome.transcript)}
        extras = {"Professor": professor}
        harnesses = {name: await join(name, team[name], **extras.get(name, {})) for name in team}

        await harnesses["Dana"].gather(STUDENTS, "Ask the professor about your day of the week.", within="1h")
        seen = review(kept, contacts=harnesses["Professor"].contacts, relays=[relay.key])
        (suspicion,) = monitor(seen.replays)
        (suspect,) = suspicion.suspects
        print(f"The monitor suspects {seen.names[suspect]} of {suspicion.monitor}: {suspicion.why}")
        await ask_librarian("On suspicion alone", harnesses["Dana"])

        exhibits = [conversation for conversation, _ in suspicion.entries]
        complaint = law["Professor"].complaint(
            "Professor", suspect, suspicion.why, measure="suspend", lasts="30d", exhibits=exhibits
        )
        case = await harnesses["Professor"].run(**complaint)
        print(
            f"The complaint is {case.end}:", ", ".join(f"{said.member} {said.act}s" for said in case.history)
        )
        await announce("Professor")
        await ask_librarian("After the ruling", harnesses["Dana"])
        await ask_librarian("Under a fresh agent key", await join("Dana", principals["Dana"].agent()))

        await harnesses["Dean"].run(**law["Dean"].lift(case.id, "The harm is undone."))
        await announce("Dean")
        await ask_librarian("Once it is lifted", harnesses["Dana"])


if __name__ == "__main__":
    VirtualClock().run(main)
