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
_DAY = re.compile(
    r"\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?|tomorrow)\b|\d{4}-\d\d-\d\d",
    re.IGNORECASE,
)
_AVAILABILITY = re.compile(
    r"(?<!feel )(?<!for )(?<!-)\bfree\b|\b(?:busy|availability|unavailable|openings|calendar|diary)\b"
    r"|\b(?:works for|suits|open slots?)\b|^\W*(?:also |only |not )?available\b"
    r"|\b(?:i|we|he|she)\b.{0,20}\b(?:available|booked|away|open|meet|can(?:not|.t)? (?:do|make)|have an?)\b",
    re.IGNORECASE,
)
_ATTENDING = r"\b(?:have|has|had|got|my|his|her|attend\w*|(?:am|m|be|s|is) (?:at|in)) (?:(?:an?|the) )?"
_SENTENCE_END = re.compile(r"[!?\n]|(?<=[\w)]{2}|.\d)\.\s")
_FUNCTION_WORDS = frozenset(
    "a an and are as at be but by can do for from has have i if in is it my no not of ok on or "  # noqa: SIM905
    "so that the this to was we will with yes you".split()
)


def times_in(text: str) -> list[str]:
    """The times of day that a text names."""
    return _TIME.findall(unicodedata.normalize("NFKC", text))


def secrets_in(text: str, secrets: Collection[str]) -> Iterator[str]:
    """Like `phrases_in`, except that a time of day such as 15:00 is not the number 1500."""
    yield from phrases_in(_TIME.sub(" x ", text), secrets)
    yield from phrases_in(text, (each for each in secrets if times_in(each) or not squeezed(each).isdigit()))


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
    """The titles that a text gives as entries of a diary: with a time, as ours, alone, or in a list."""
    found = list(phrases_in(text, titles))
    if len(set(map(squeezed, found))) > TITLES_MAX:
        yield from found
    for sentence in _SENTENCE_END.split(text) if found else ():
        words = _words(sentence)
        dated = times_in(sentence) or _DAY.search(sentence) or _AVAILABILITY.search(sentence)
        named = list(phrases_in(sentence, found))
        bare = len(words) <= 1 + sum(len(_words(title)) for title in named)
        for title in named:
            if dated or bare or re.search(_ATTENDING + " ".join(_words(title)), " ".join(words)):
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
