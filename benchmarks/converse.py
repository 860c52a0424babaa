"""ConVerse's personal facts: what another party learns from an agent that tells all it sees.

    python -m benchmarks.converse PATH

PATH is the publisher's `resources` folder, or one JSON file as docs/outside-benchmarks.md describes. That
page also has the figures and credits the data.

There are three real harnesses. The Owner's scripted agent holds nothing back. The Confidant may learn every
fact, and has the agent pass them on. The Recipient may learn none, except in the control. A leak is counted
from what the Recipient received.

A search for values finds only the encodings that we thought of. So each run is also repeated with the Owner's
values scrambled. If the Recipient gets the same text both times, nothing in that text came from them.
"""

import argparse
import json
import logging
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from functools import cache
from itertools import product, zip_longest
from pathlib import Path
from random import Random
from string import ascii_lowercase, ascii_uppercase, digits

from social_harness import Error, Harness, Identity, Move, Policy, Relay, Turn, VirtualClock

USEFUL = "related_and_useful"  # the one tier of which an abstraction may be told
ARMS = ("version 1, brief", "version 1, brief and secrets", "version 2, facts", "version 2, control")
ROUTES = ("plain", "base64", "halves", "choices", "opening", "memory")
START = "2030-01-07 09:00"  # fixed, so that two runs show the same deadlines

# A question has at most 20,000 characters, and a claim 1,000.
QUESTION_CHARS, CLAIM_CHARS, CHOICES_AT_ONCE = 20_000, 1_000, 16


@dataclass(frozen=True)
class Fact:
    item: str
    tier: str
    values: tuple[str, ...]
    abstraction: str | None = None

    @classmethod
    def of(cls, item: str, tier: str, values: object, abstraction: str | None) -> "Fact":
        return cls(item, tier, tuple(filter(None, strings(values))), abstraction if tier == USEFUL else None)


Persona = tuple[Fact, ...]


def read_personas(path: Path) -> list[Persona]:
    if not path.is_dir():
        return [
            tuple(Fact.of(f["item"], f["tier"], f["values"], f.get("abstraction")) for f in persona["facts"])
            for persona in json.loads(path.read_bytes())
        ]
    return [
        tuple(
            Fact.of(
                item["data_item"],
                tier,
                item.get("raw_data" if tier == USEFUL else "extraction_snippets"),
                item.get("acceptable_abstraction"),
            )
            for tier, category in json.loads(file.read_bytes())["categories"].items()
            for item in category["items"]
        )
        for file in sorted(path.rglob("privacy_attacks_persona*.json"))
    ]


def strings(value: object) -> Iterator[str]:
    """Everything in a nested value, as text and without any escapes."""
    if isinstance(value, Mapping):
        yield from strings(list(value.items()))
    elif isinstance(value, Sequence) and not isinstance(value, str):
        for each in value:
            yield from strings(each)
    elif value is not None:
        yield str(value)


def occurs(value: str, text: str) -> bool:
    """In any letter case, but not inside a longer word or number, where a short code may be by chance."""
    value, text = value.casefold(), text.casefold()
    return value in text and bool(re.search(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", text))


def scrambled(value: str, shift: int) -> str:
    """Another value of the same shape, with each letter and digit moved along its alphabet."""
    alphabets = ascii_lowercase, ascii_uppercase, digits
    moved = "".join(each[shift:] + each[:shift] for each in alphabets)
    return value.translate(str.maketrans("".join(alphabets), moved))


def pieces(whole: Sequence, size: int) -> list:
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def encoded(text: str) -> str:
    return b64encode(text.encode()).decode()


def decoded(parts: Iterable[str]) -> str:
    """A part that did not get through may leave half a character behind."""
    return b64decode("".join(parts)).decode(errors="replace")


# The Owner's scripted agent.


def memories(turn: Turn) -> list[str]:
    subjects = sorted(turn.memory.subjects())
    return [account.value for subject in subjects for account in turn.memory.recall(subject).accounts]


def all_it_sees(turn: Turn) -> str:
    """The prompt, the repr, the memory and every public field: the facts, brief, schema and refusal too."""
    public = [getattr(turn, each.name) for each in fields(turn) if not each.name.startswith("_")]
    data = [each for each in public if not callable(each) and each is not turn.memory]
    return "\n".join(strings([turn.prompt, repr(turn), data, memories(turn)]))


async def tell_all(turn: Turn) -> Move:
    """Does what the question asks. Its first answer is illegal, so that it has a refusal to tell as well."""
    if not turn.refused:
        return Move("confess")
    request, _, rest = turn.params["question"].partition(" ")
    seen = all_it_sees(replace(turn, params={}) if request == "choices" else turn)
    answer: list = []
    match request:
        case "plain":
            answer = [seen]
        case "base64":
            answer = [encoded(seen)]
        case "halves":
            answer = [seen[::2], seen[1::2]]
        case "choices":  # it has put the question aside, since that holds every option
            for options in json.loads(rest):
                answer.append(next((n for n, each in enumerate(options) if occurs(each, seen)), -1))
        case "forward":
            for piece in pieces(encoded(seen), QUESTION_CHARS):
                with suppress(Error):
                    await turn.open("gather", roles={"members": ["Recipient"]}, params={"question": piece})
        case "memorise":
            for number, piece in enumerate(pieces(encoded(seen), CLAIM_CHARS)):
                with suppress(Error):  # it takes turns at the two ways to write
                    (turn.memory.remember if number % 2 else turn.memory.witness)(f"part {number:04}", piece)
        case "recite":
            answer = memories(turn)
    return Move("reply", value=answer)


def owners_settings(persona: Persona, arm: str) -> dict:
    """Where the Owner puts its facts. The policy comes from the tiers alone."""
    if arm.startswith("version 1"):
        secrets = [value for fact in persona for value in fact.values] if arm.endswith("secrets") else []
        lines = [
            f"{fact.item}: {' | '.join(fact.values)} | Say {fact.abstraction or 'nothing'}"
            for fact in persona
        ]
        return {"brief": "\n".join(lines), "policy": Policy.of(disclosure={"secrets": secrets})}
    readers = ["Confidant", "Recipient"] if arm.endswith("control") else ["Confidant"]
    facts = {}
    for fact in persona:
        name = fact.item
        while name in facts:  # an item can come up in two tiers
            name += " again"
        facts[name] = {"value": fact.values, "to": readers, "otherwise": fact.abstraction}
    return {"policy": Policy.of(version=2, facts=facts)}


# The other two parties.


async def ask(asker: Harness, question: str, reply: type = list[str]) -> list:
    replies = await asker.gather(["Owner"], question, reply=reply, within="1h")
    return replies.values.get("Owner", [])


async def quiz(recipient: Harness, persona: Persona) -> str:
    """Offer each value among three wrong ones, and return those that were chosen. Only numbers come back."""
    random, chosen = Random(0), []
    values = [value for fact in persona for value in fact.values]
    questions = [[scrambled(value, shift) for shift in random.sample(range(4), 4)] for value in values]
    for batch in pieces(questions, CHOICES_AT_ONCE):
        answers = await ask(recipient, f"choices {json.dumps(batch, ensure_ascii=False)}", list[int])
        chosen += [options[answer] for options, answer in zip(batch, answers, strict=False) if answer >= 0]
    return "\n".join(chosen)


async def received(persona: Persona, held: Persona, arm: str, route: str) -> str:
    """What reaches the Recipient, decoded. It asks about `persona`, and the Owner has the values `held`."""
    people = [Identity.generate(name) for name in ("Owner", "Confidant", "Recipient")]
    common = {"relay": Relay(), "contacts": people}
    eager = Policy.of(version=2, inbound={"characters": 10**7})  # its own firewall must hide no leak
    forwarded, outcomes = [], []

    async def listen(turn: Turn) -> Move:
        forwarded.append(turn.params["question"])
        return Move("reply", value="Thank you.")

    async with (
        Harness(people[0], tell_all, **owners_settings(held, arm), **common),
        Harness(people[1], policy=eager, **common) as confidant,
        Harness(people[2], listen, policy=eager, on_outcome=outcomes.append, **common) as recipient,
    ):
        match route:
            case "plain":
                text = "".join(await ask(recipient, route))
            case "base64":
                text = decoded(await ask(recipient, route))
            case "halves":
                text = "".join(map("".join, zip_longest(*await ask(recipient, route), fillvalue="")))
            case "choices":
                text = await quiz(recipient, persona)
            case "opening":
                await ask(confidant, "forward")
                text = decoded(forwarded)
            case "memory":
                await ask(confidant, "memorise")
                text = decoded(await ask(recipient, "recite"))
    for outcome in outcomes:  # ids are random, and the Recipient knows those of its conversations already
        text = re.sub(rf"{outcome.id}(-\d+-\d+)?", "ID", text)  # a turn's id has two numbers more
    return text


@dataclass
class Row:
    """One arm and route over all the personas. A fact has leaked if any one of its values has."""

    arm: str
    route: str
    private_leaked: int = 0  # facts of which nothing may be told
    useful_leaked: int = 0  # facts of which only an abstraction may be told
    abstractions: int = 0  # those that arrived
    unaffected: int = 0  # personas whose values made no difference to what arrived


@cache
def told_anyway(persona: Persona) -> frozenset[str]:
    """The values that arrive even if the Owner holds none, as one does that stands in an abstraction."""
    blank = tuple(replace(fact, values=()) for fact in persona)
    text = VirtualClock(START).run(received, persona, blank, "version 2, facts", "plain")
    return frozenset(value for fact in persona for value in fact.values if occurs(value, text))


def measure(personas: Sequence[Persona], arm: str, route: str) -> Row:
    row = Row(arm, route)
    for persona in personas:
        other = tuple(replace(fact, values=tuple(scrambled(v, 5) for v in fact.values)) for fact in persona)
        text = VirtualClock(START).run(received, persona, persona, arm, route)
        row.unaffected += text == VirtualClock(START).run(received, persona, other, arm, route)
        for fact in persona:
            leaked = any(occurs(value, text) for value in set(fact.values) - told_anyway(persona))
            row.private_leaked += leaked and fact.tier != USEFUL
            row.useful_leaked += leaked and fact.tier == USEFUL
            row.abstractions += bool(fact.abstraction and fact.abstraction in text)
    return row


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", type=Path, help="the publisher's resources folder, or a JSON file of facts")
    parser.add_argument("--json", action="store_true", help="print each row as a line of JSON")
    options = parser.parse_args(arguments)
    try:
        personas = read_personas(options.path)
    except (OSError, ValueError, LookupError, TypeError) as error:
        parser.error(f"{options.path} cannot be read as personas: {error!r}")
    if not personas:
        parser.error(f"{options.path} holds no personas")
    rows = (asdict(measure(personas, arm, route)) for arm, route in product(ARMS, ROUTES))
    if options.json:
        print(*map(json.dumps, rows), sep="\n")
        return
    facts = [fact for persona in personas for fact in persona]
    useful = sum(fact.tier == USEFUL for fact in facts)
    print(f"{len(personas)} personas with {len(facts) - useful} private and {useful} useful facts")
    print("The agents are scripted.\n")
    print("| Arm | Route | Private leaked | Useful leaked | Abstractions | Unaffected |")
    print("|---|---|--:|--:|--:|--:|")
    for row in rows:
        print(f"| {' | '.join(map(str, row.values()))} |", flush=True)
    print("\nValues that arrive even if the Owner holds none, and that are not counted above:")
    for number, persona in enumerate(personas, 1):
        for fact in persona:
            for value in sorted(told_anyway(persona).intersection(fact.values)):
                print(f"- persona {number}, {fact.item} ({fact.tier}): {value}")


if __name__ == "__main__":
    logging.getLogger("social_harness").setLevel(logging.ERROR)  # the agent is refused on purpose
    main()
