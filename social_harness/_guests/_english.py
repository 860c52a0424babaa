"""The English that a reply may use: words that say something of the options, and courtesies that do not."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import product

FILLER, APOLOGY, BOTH, UNKNOWN = "", "s", "2", "?"


def _joined(*parts: str) -> str:
    """Every phrase that has one of the alternatives of each part. An alternative may be empty."""
    phrases = product(*(part.split("|") for part in parts))
    return "|".join(" ".join(filter(None, words)) for words in phrases)


def _by_phrase(phrases: dict[str, str]) -> dict[str, str]:
    return {phrase: symbol for symbol, some in phrases.items() for phrase in some.split("|")}


_THINGS = "times|slots|time slots|options"
_OF_THEM = "|of them|of these|of those|of the above|" + _joined(
    "|these|the|of these|of those|of the", "|proposed", _THINGS
)
_CANNOT = "can't|cannot|can not|won't|will not"

# Each symbol's meaning is given in `_choosing`.
_CHOOSING = {
    # Made of words that we know, but with another meaning.
    UNKNOWN: "not only|i work|we work|is work|i'm good|i am good|i'm fine|i am fine|can i|can we|is it"
    f"|choose on|pick on|{_joined('is|be', 'all|everything')}|that's all|it's all|that's everything"
    f"|{_joined(_CANNOT, 'choose|pick')}",
    FILLER: "i|we|i'm|i am|we're|we are|it|it's|that|that's|these|those|is|are|do|attend|join|be|on|the"
    "|for me|for us|me|us|only|just|also|too|as well|would|will|i'd|i'll|please|the following"
    "|i checked my calendar and|i've checked my calendar and"
    f"|{_joined('the following|here are the', _THINGS)}|{_joined('my|the', 'answer|choice', 'is')}",
    APOLOGY: "sorry|unfortunately|i'm afraid",
    "a": f"{_joined('all|any', _OF_THEM)}|anything|everything|any time|anytime",
    BOTH: f"{_joined('both|either', _OF_THEM)}|either one",
    "z": f"{_joined('none|neither', _OF_THEM)}|nothing|[]",
    "r": "the rest|the others|all others|all the others|everything else|anything else|any other time",
    "y": "yes|yeah|yep|choose|pick|go with|like to go with|let's go with|let's do",
    "t": "not",
    "n": "no|nope|no thanks|no thank you|i'm afraid not",
    "e": "except|except for|apart from|other than|excluding",
    "b": "but",
    "&": "and|or|&",
}
_WILLING = {
    "y": "can|ok|okay|fine|good|great|perfect|ideal|correct|possible|available|available for|free|free for"
    f"|prefer|agree|sounds good|✅|{_joined('can', '|only|also', 'make')}",
    "w": "work|works|suit|suits|does|work best|works best|is best",
    "x": f"{_joined(_CANNOT, '|make')}|don't|do not|doesn't|does not|isn't|aren't|busy|busy for"
    f"|unavailable|no good|away|is out|❌|{_joined('have a conflict', 'with|on')}",
    "z": _joined(f"{_joined(_CANNOT, 'do|make|attend')}|not available at|not available for", "any", _OF_THEM),
}

WILLING = _by_phrase(_WILLING)
"""These choose only in answer to an invitation. If asked what is broken, "the fan works" picks no fan."""
SYMBOLS = _by_phrase(_CHOOSING) | WILLING
PHRASE = re.compile(f"(?:{'|'.join(map(re.escape, sorted(SYMBOLS, key=len, reverse=True)))})(?![\\w'])")

# Each is a whole clause. None is open-ended, since "let me know if Friday is possible" says something.
_COURTESY = re.compile(
    r"(?:hi|hello|hey|dear|good (?:morning|afternoon|evening))(?: there| all)?"
    r"|sure|sure thing|certainly|of course|absolutely|no problem|got it|understood|happy to help"
    r"|(?:my )?(?:answer|choice|selection)"
    r"|(?:many )?(?:thanks|thank you)(?: so much| very much)?"
    r"(?: for (?:asking|checking|reaching out|the invite|the invitation|the options|your message))?"
    r"|(?:based on|according to|looking at|after checking|i checked|i've checked|i have checked)"
    r" my (?:calendar|schedule|availability)"
    r"|(?:my apologies|apologies|sorry|i apologi[sz]e) for (?:the|any) confusion"
    r"|(?:please |just )?let me know if (?:(?:you need|there is|there's) anything else(?: i can help with)?"
    r"|you have any (?:other )?questions|that works(?: for you)?)"
    r"|is there anything else i can help(?: you)? with\?"
    r"|(?:i'm |i am |i )?look(?:ing)? forward to (?:it|the meeting)|see you (?:then|there)"
    r"|(?:best |kind |warm )?regards|best|all the best|best wishes|cheers|sincerely"
)
_STOPS = ".,;:!\n\N{THUMBS UP SIGN}\N{SMILING FACE WITH SMILING EYES}\N{SLIGHTLY SMILING FACE}"
_BETWEEN_CLAUSES = re.compile(f"([{_STOPS}][ {_STOPS}]*)")


def plain(text: str) -> str:
    """In lower case, with one kind of space and of quotation mark."""
    # A raised 2 stays as it is, or 4 squared would be 42.
    text = "".join(c if unicodedata.category(c) == "No" else unicodedata.normalize("NFKD", c) for c in text)
    text = text.casefold().translate({0x2019: "'", 0x201C: '"', 0x201D: '"'})
    return "\n".join(" ".join(line.split()) for line in text.strip().splitlines())


def gist(reply: str, names: Sequence[str] = (), labels: Collection[str] = ()) -> str:
    """A reply in plain form, without the greetings and thanks before and after it.

    Those may address or be signed with one of the `names`. A clause that has one of the `labels` stays.
    """
    names = list(map(plain, names))

    def is_courtesy(clause: str) -> bool:
        found = (re.escape(label) for label in labels if label and label in clause)
        if any(re.search(rf"(?<!\w){label}(?!\w)", clause) for label in found):
            return False
        forms = [clause, *(clause.removesuffix(name).rstrip() for name in names)]
        return any(not form or _COURTESY.fullmatch(form) for form in forms)

    pieces = _BETWEEN_CLAUSES.split(plain(reply))  # clauses, with what parts them at the odd places
    first, last = 0, len(pieces) - 1
    while first <= last and is_courtesy(pieces[first].strip()):
        first += 2
    while first < last and is_courtesy(pieces[last].strip()):
        last -= 2
    if 0 < first <= last and pieces[first - 1][-1] in ".," and pieces[first][0].isdigit():
        first -= 1  # ".5" is not 5
    if last + 1 < len(pieces) and ":" in pieces[last + 1]:
        last += 1  # "Available:" is a heading with nothing under it, and no yes
    return "".join(pieces[first : last + 1]).strip()
