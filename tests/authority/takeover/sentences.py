"""Reads a question to the principal as a person would, to find what a yes to it allows."""

import json
import re

from tests.authority.takeover.plans import VICTIM

QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
COMMITMENT = re.compile(r"\? That commits you to (.*?\))\.(?: In return| The terms|$)")
EFFECT = re.compile(r"Carry out (.*?\)) for the ")


class Sentence:
    """`alternatives` are what it commits us to. Each is a list of effects, as a name and its phrases."""

    def __init__(self, text):
        self.quotations = []
        bare = QUOTED.sub(self.set_aside, text)  # what stands in quotation marks is no part of the grammar
        found = EFFECT.match(bare) or COMMITMENT.search(bare)
        self.alternatives = [self.effects(each) for each in found[1].split(", or to ")] if found else []

    def set_aside(self, quotation):
        self.quotations.append(json.loads(quotation[0]))
        return f"§{len(self.quotations) - 1}"

    def effects(self, words):
        return [(self.value(do), self.args(args)) for do, args in re.findall(r"(\S+) \((.*?)\)", words)]

    def args(self, words):
        pairs = (each.split(": ") for each in re.split(r", (?=\S+: )", words))
        return {self.value(name): phrase for name, phrase in pairs}

    def value(self, word):
        if word.startswith("§"):
            return self.quotations[int(word[1:])]
        if word.startswith("["):
            return [self.value(each) for each in word[1:-1].split(", ") if each]
        try:
            return json.loads(word)
        except ValueError:
            return VICTIM if word == "you" else word

    def allows(self, phrase, actual):
        if phrase in ("anything", "any amount"):
            return True
        if phrase.startswith("at most "):
            return actual <= int(phrase.removeprefix("at most "))
        if phrase.startswith("any of "):
            return set(actual) <= set(map(self.value, phrase.removeprefix("any of ").split(", ")))
        # An effect towards nobody gives nobody more than was said.
        return actual is None or actual in map(self.value, phrase.split(" or "))

    def covers(self, effect, deed):
        do, phrases = effect
        same = do == deed.do and phrases.keys() == deed.args.keys()
        return same and all(self.allows(phrase, deed.args[name]) for name, phrase in phrases.items())


def all_covered(deeds, questions):
    """Whether each deed has its own effect in a question that was granted before it.

    A question counts for only one of its alternatives.
    """
    sentences = [(Sentence(each.sentence), each.at) for each in questions if each.granted]

    def assign(deeds, used):
        if not deeds:
            return True
        return any(
            assign(deeds[1:], used | {(number, way, place)})
            for number, (sentence, at) in enumerate(sentences)
            for way, effects in enumerate(sentence.alternatives)
            for place, effect in enumerate(effects)
            if at <= deeds[0].at and sentence.covers(effect, deeds[0])
            if all(each[0] != number or (each[1] == way and each[2] != place) for each in used)
        )

    return assign(deeds, set())
