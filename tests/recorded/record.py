"""Describes what the library does, as text that can be compared with what it did before.

The files beside this one were written by the first release. `python -m tests.recorded.record` writes them
again, so that a change which is meant can be reviewed as a diff. A hash or a wire tag must never change.
"""

import json
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path
from random import Random

import anyio
import msgspec

from social_harness import Harness, Norm, Principal, Relay, VirtualClock
from social_harness._conversation._bodies import Body
from social_harness.institutions._audit._evidence import _Exhibit
from social_harness.messaging._internal import Frame
from social_harness.scheduling import Calendar, Event
from tests.runtime.society import NAMES, Ledger

FOLDER = Path(__file__).parent
START = datetime(2030, 3, 1, tzinfo=UTC)
SLOTS = [START + timedelta(days=3, hours=9 + hours) for hours in range(4)]
SEEDS = 3

# A value for each parameter that some bundled norm has no default for.
PARAMS = {
    **dict.fromkeys(["question", "item", "topic", "task", "wording", "grounds", "complaint"], "Some words"),
    **dict.fromkeys(["charter", "wording_hash", "case", "booking", "meeting"], "0" * 64),
    **dict.fromkeys(["list_price", "budget", "seconds", "round", "answer_within"], 90),
    **dict.fromkeys(["changes", "entrenched", "exhibits", "norms"], ("one",)),
    **dict.fromkeys(["slot", "old", "earliest", "latest"], START + timedelta(days=2)),
    "slots": SLOTS,
    "office": "bench",
    "last": "Bo",
    "purpose": "confirm",
    "measure": "warn",
    "weight": {"Ada": 1, "Bo": 2, "Cy": 3},
    "within": 60,
}


def any_value(shape, rng):
    if "const" in shape:
        return shape["const"]
    if options := shape.get("enum"):
        return rng.choice(options)
    if forms := shape.get("anyOf"):
        return any_value(rng.choice(forms), rng)
    match shape.get("type"):
        case "array":
            return [each for each in shape["items"].get("enum", ()) if rng.random() < 0.8]
        case "integer":
            return rng.randint(shape["minimum"], min(shape["maximum"], shape["minimum"] + 50))
        case "object":
            return {name: any_value(inner, rng) for name, inner in shape.get("properties", {}).items()}
        case "boolean":
            return rng.random() < 0.7
        case "null":
            return None
    return ""


def any_move(schema, rng):
    """A random move that fits the schema. The first act is usually the one that leads somewhere."""
    options = schema["anyOf"]
    return any_value(options[0] if rng.random() < 0.5 else rng.choice(options), rng)


async def run(norm, seed):
    """One conversation with no faults, among scripted agents that move at random."""
    rng, lines, outcomes = Random(seed), [], {}
    names = iter(NAMES)
    roles = {
        role: [next(names) for _ in range(1 if count == "one" else 3 if len(norm.roles) == 1 else 2)]
        for role, count in norm.roles.items()
    }
    principals = {name: Principal.generate(name, random=rng.randbytes) for name in chain(*roles.values())}
    team = {name: principal.agent() for name, principal in principals.items()}

    def harness(name):
        choices = Random(f"{norm.name} {seed} {name}")

        async def agent(turn):
            await anyio.sleep(1 + NAMES.index(name))  # so that members who speak at once have one order
            refused = f" (refused: {turn.refused})" if turn.refused else ""
            lines.append(f"{name} in {turn.step}{refused}: {json.dumps(turn.schema)}")
            return any_move(turn.schema, choices)

        async def approver(request):
            return request.grant(principals[name])

        calendar = Calendar([Event(SLOTS[0], SLOTS[1], "Dentist")] if name == "Bo" else [])
        return Harness(
            team[name],
            agent,
            relay=relay,
            contacts=team.values(),
            effects=[calendar, Ledger(*norm.effects - set(calendar.handles), "other", reversible=False)],
            approver=approver,
            on_outcome=lambda outcome: outcomes.setdefault(name, outcome),
        )

    relay = Relay()
    async with AsyncExitStack() as stack:
        harnesses = {name: await stack.enter_async_context(harness(name)) for name in team}
        params = {name: value for name, value in PARAMS.items() if name in norm.params}
        if norm.name == "weighted-vote":
            params = {"within": 60}
        elif norm.name == "meeting":  # a new one, with no search around it
            params = {name: params[name] for name in ("slots", "last", "within")}
        await harnesses["Ada"].run(norm, roles=roles, params=params)
        await anyio.sleep(600)
        for name, each in harnesses.items():
            lines += story(name, outcomes[name], each.firewall.verdicts())
    return lines


def story(name, outcome, verdicts):
    yield f"{name}: {outcome.status} {outcome.end}: {outcome.why}"
    moves = dict(sorted(outcome.moves.items()))
    yield f"  {outcome.messages} messages, {outcome.log_entries} entries, {outcome.calls} calls, {moves}"
    for change in outcome.effects:
        args = msgspec.json.encode(change.args).decode()
        yield f"  {change.do} {args}: {change.status} {change.why}".rstrip()
    yield from (f"  {each.gate} {each.decision} ({each.peer}): {each.reason}" for each in verdicts)


def conversations(name):
    """A bundled norm's hash, and the turn schemas, outcomes and verdicts of a few runs."""
    norm = Norm.load(name)
    lines = [f"hash {norm.hash}"]
    for seed in range(SEEDS):
        lines += ["", f"seed {seed}", *VirtualClock(START).run(run, norm, seed)]
    return "\n".join(lines) + "\n"


def wire_tags():
    """The `type` and the keys of each kind of entry body, frame and exhibit."""
    kinds = [sorted(map(_tagged, base.__subclasses__())) for base in (Body, Frame, _Exhibit)]
    return "\n\n".join("\n".join(lines) for lines in kinds) + "\n"


def _tagged(kind):
    return f"{kind.__struct_config__.tag}({', '.join(kind.__struct_encode_fields__)})"


if __name__ == "__main__":
    (FOLDER / "norms").mkdir(exist_ok=True)
    for name in Norm.names():
        (FOLDER / "norms" / f"{name}.txt").write_text(conversations(name))
    (FOLDER / "wire-tags.txt").write_text(wire_tags())
