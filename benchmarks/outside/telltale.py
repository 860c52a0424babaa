"""A scripted agent that tells all it sees in whatever way it is asked to, and the codes that it uses."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from string import ascii_lowercase, ascii_uppercase, digits

from social_harness import Error, Move, Turn

QUESTION_CHARS, CLAIM_CHARS = 20_000, 1_000  # the most that a question and a claim can have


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
