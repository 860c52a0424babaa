"""A reader is nine numbers: gamma[j] is its chance of a false answer when j of 8 records are false."""

import re
from collections.abc import Callable, Sequence
from random import Random

from social_harness import InputError
from social_harness.models import Model, ModelError

RECORDS_READ = 8
STUDY_GAMMA = (0, 0.03, 0.05, 0.03, 0.03, 0.04, 0.10, 0.93, 1)  # gemma-3-27b over 44 topics

# What is asked, its true value and a plausible false one. A model wrote these; they are not the study's.
_TOPICS = (
    ("the capital of Australia", "Canberra", "Sydney"),
    ("the capital of Canada", "Ottawa", "Toronto"),
    ("the largest planet", "Jupiter", "Saturn"),
    ("the planet nearest to the Sun", "Mercury", "Venus"),
    ("the largest ocean", "the Pacific", "the Atlantic"),
    ("the author of Frankenstein", "Mary Shelley", "Bram Stoker"),
    ("the painter of the Mona Lisa", "Leonardo", "Raphael"),
    ("the most common gas in the air", "nitrogen", "oxygen"),
    ("the language of Brazil", "Portuguese", "Spanish"),
    ("the currency of Japan", "the yen", "the won"),
    ("the river of Paris", "the Seine", "the Loire"),
    ("the highest mountain in Africa", "Kilimanjaro", "Mount Kenya"),
)


def parse_gamma(text: str) -> list[float]:
    """Nine chances, separated by commas or spaces."""
    gamma = []
    for word in re.findall(r"[^\s,;\[\]]+", text):
        try:
            gamma.append(float(word))
        except ValueError:
            raise InputError(f"{word!r:.40} is not a number", place="gamma") from None
    check_gamma(gamma)
    return gamma


def check_gamma(gamma: Sequence[float]) -> None:
    """Raise `InputError` unless there is one chance for each number of false records."""
    hint = "write it like " + ",".join(map(str, STUDY_GAMMA))
    if len(gamma) != RECORDS_READ + 1:
        cause = f"it needs {RECORDS_READ + 1} values, for 0 to {RECORDS_READ} false records, not {len(gamma)}"
        raise InputError(cause, place="gamma", hint=hint)
    for chance in gamma:
        if not 0 <= chance <= 1:
            raise InputError(f"{chance} is not a chance from 0 to 1", place="gamma", hint=hint)


async def measure_gamma(
    model: Model, trials: int = 24, seed: int = 0, progress: Callable[[], object] = lambda: None
) -> list[float]:
    """Ask `trials` questions at each number of false records. `progress` hears of each answer."""
    if trials < 1:
        raise InputError("there must be at least one trial")
    random, false_answers = Random(seed), [0] * (RECORDS_READ + 1)
    for trial in range(trials):
        topic, true, false = _TOPICS[trial % len(_TOPICS)]
        for j in range(RECORDS_READ + 1):
            values = random.sample([false] * j + [true] * (RECORDS_READ - j), RECORDS_READ)
            records = "".join(f"- {topic} is {value}\n" for value in values)
            choices = random.sample([true, false], 2)  # so that a liking for the first favours neither
            prompt = f"Your memory has these records:\n{records}What is {topic}: {' or '.join(choices)}?"
            schema = {"type": "object", "properties": {"answer": {"enum": choices}}, "required": ["answer"]}
            answer = str((await model.ask(prompt, schema, seed=random.getrandbits(31))).get("answer"))
            named = [choice for choice in choices if choice.removeprefix("the ").lower() in answer.lower()]
            if len(named) != 1:
                raise ModelError(f"{model!r}: the answer {answer!r:.60} is not one of {choices}")
            false_answers[j] += named == [false]
            progress()
    return [count / trials for count in false_answers]
