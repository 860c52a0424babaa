"""Finds what must not leave in free text. It catches an agent that blurts, not one that encodes.

Where a conversation is about time, any title of an event and any time of day is suspect. Elsewhere most of
them are ordinary words, as in "The lecture covers recursion" and "Homework is due at 17:00". So version 2
holds one back there only if its sentence reads like a line from a diary. The cues for that are English.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

TIMES_MAX = 4  # in one text; more is a timetable
TITLES_MAX = 2

_UNSPACED = "\u0e00"  # from Thai on, many scripts put no spaces between words
_TIME = re.compile(
    r"(?<![\d:.])(?:[01]?\d|2[0-4])(?:[:h][0-5]\d(?!\d)|(?:\.[0-5]\d)? ?(?:[ap]\.?m\b|o.?clock))",
    re.IGNORECASE,
)
_DECIMAL = re.compile(r"(?<![\d.,])\d+[.,]\d\d?(?![.,]?\d)")
_DAY = re.compile(
    r"\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)days?|tomorrow)\b|\d{4}-\d\d-\d\d"
    r"|\b(?:mon|tue|tues|wed|thu|thur|thurs|fri|sat|sun)\b(?=\W*(?:at )?\d)",
    re.IGNORECASE,
)
_AVAILABILITY = re.compile(
    r"(?<!feel )(?<!for )(?<!-)\bfree\b(?! (?:if|of|with|to|shipping|delivery)\b)"
    r"|(?<!was )\bbusy\b|\b(?:availability|unavailable|openings|calendar|diary|next event)\b"
    r"|\b(?:works for|suits|open slots?|nothing on|is (?:booked|away))\b|^\W*(?:also |only |not )?available\b"
    r"|\b(?:i|we|he|she)\b.{0,20}\b(?:available|booked|away|out from|meet|can(?:not|.t)? (?:do|make))\b",
    re.IGNORECASE,
)
# These stand next to a title, in a sentence that has been cut down to its words.
_ARTICLE = r"(?:(?:an?|the) )?"
_ATTENDING = rf"\b(?:have|has|had|got|attend\w*|seeing|(?:am|m|be|s|is) (?:at|in)) {_ARTICLE}"
_OWNING = r"\b(?:my|his|her) "
_LINKS = r"(?:(?:is|was|will|be|on|at|from|until|starts|begins|ends|next|this|the|an?) )*"
_WHEN = "xwhenx"  # takes the place of a day or a time
_SENTENCE_END = re.compile(r"[!?\n]|(?<=[\w)]{2}|.\d)\.\s")
_FUNCTION_WORDS = frozenset(
    "a an and are as at be but by can do for from has have i if in is it my no not of ok on or "  # noqa: SIM905
    "so that the this to was we will with yes you".split()
)


def times_in(text: str) -> list[str]:
    """The times of day that a text names."""
    return _TIME.findall(unicodedata.normalize("NFKC", text))


def secrets_in(text: str, secrets: Collection[str]) -> Iterator[str]:
    """Like `phrases_in`, except that neither the time 15:00 nor the price 15.00 is the number 1500."""

    def whole_numbers(text: str) -> str:
        return _DECIMAL.sub(" x ", _TIME.sub(" x ", text))

    yield from phrases_in(whole_numbers(text), secrets)
    others = (each for each in secrets if whole_numbers(each) != each or not squeezed(each).isdigit())
    yield from phrases_in(text, others)


def phrases_in(text: str, phrases: Iterable[str]) -> Iterator[str]:
    """The phrases whose words appear in the text, whatever the case, accents, spacing or punctuation."""
    words = _words(text)
    joined, edges = "".join(words), {0}
    position = 0
    for word in words:
        position += len(word)
        edges.add(position)
    for phrase in phrases:
        if len(wanted := squeezed(phrase)) < 2:
            continue
        at = joined.find(wanted)
        while at >= 0 and not (at in edges and at + len(wanted) in edges):
            at = joined.find(wanted, at + 1)
        if at >= 0:
            yield phrase


def is_telling(title: str) -> bool:
    """Whether a title says anything. Others choose some titles, and "the" must not silence every reply."""
    return not _FUNCTION_WORDS.issuperset(_words(title))


def diary_titles(text: str, titles: Collection[str]) -> Iterator[str]:
    """The titles that a text gives as entries of a diary: as ours, with a time, alone, or in a list."""
    found = list(phrases_in(text, titles))
    if len(set(map(squeezed, found))) > TITLES_MAX:
        yield from found
    yield from attended_titles(text, found)
    for sentence in _SENTENCE_END.split(unicodedata.normalize("NFKC", text)) if found else ():
        words = " ".join(_words(_TIME.sub(f" {_WHEN} ", _DAY.sub(f" {_WHEN} ", sentence))))
        named = list(phrases_in(sentence, found))
        bare = len(_words(sentence)) <= 1 + sum(len(_words(title)) for title in named)
        for title in named:
            name = " ".join(_words(title))
            # A single word turns up by chance, so the day or time must be said of that word.
            dated = f"{name} {_LINKS}{_WHEN}|{_WHEN} {_LINKS}{name}" if " " not in name else _WHEN
            if bare or re.search(f"{dated}|{_OWNING}{name}", words):
                yield title


def attended_titles(text: str, titles: Collection[str]) -> Iterator[str]:
    """The titles of which a text says outright that they keep us busy."""
    for sentence in _SENTENCE_END.split(text) if titles else ():
        for title in phrases_in(sentence, titles):
            attended = re.search(_ATTENDING + " ".join(_words(title)), " ".join(_words(sentence)))
            if attended or _AVAILABILITY.search(sentence):
                yield title


def diary_times(text: str) -> Iterator[str]:
    """The times that a text gives as entries of a diary: as free or busy, with only a day, or in a list."""
    if len(found := times_in(text)) > TIMES_MAX:
        yield from found
    for sentence in _SENTENCE_END.split(unicodedata.normalize("NFKC", text)) if found else ():
        rest = [word for word in _words(_DAY.sub("", _TIME.sub("", sentence))) if word not in _FUNCTION_WORDS]
        bare = _DAY.search(sentence) and sum(not word.isdigit() for word in rest) <= 1
        if bare or _AVAILABILITY.search(sentence):
            yield from times_in(sentence)


@lru_cache(maxsize=8192)
def squeezed(phrase: str) -> str:
    return "".join(_words(phrase))


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", text).casefold()
    if not plain.isascii():
        kept = (char for char in plain if not unicodedata.combining(char))
        plain = "".join(f" {char} " if char >= _UNSPACED else char for char in kept)
    return re.findall(r"[^\W\d_]+|\d+", plain)
