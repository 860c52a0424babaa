"""Reads which options a reply in English chooses. It is read rightly or not at all.

Looking for an option's number in a reply would take "anything except 2" for a choice of 2. So here every word
must be one that we know, and the whole must have one of a few forms. Anything else is `Unclear`, which costs
only another question.

The reply is first turned into a string with one symbol for each word or phrase:

    o  an option                 y  can, yes, is fine     x  cannot, is busy     , & .  comma, and, full stop
    a  all                       w  works                 t  not                 b      but
    z  none                      e  except                n  no                  ~      a colon or a dash
    r  the rest

That string is then read as statements, each of which says yes or no to a list of options.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from social_harness._guests._english import (
    APOLOGY,
    BOTH,
    FILLER,
    PHRASE,
    SYMBOLS,
    UNKNOWN,
    WILLING,
    gist,
    plain,
)
from social_harness._guests._mentions import read_time

CHARS_MAX = 20_000  # room to spell out some hundreds of times

_MARKS = {",": ",", **dict.fromkeys(".;!\n", "."), **dict.fromkeys(":-\u2013\u2014", "~")}
_MARKS |= dict.fromkeys(' "*`()[]\u2022', FILLER)
_NUMBER = re.compile(r"(?:(?:options?|slots?|numbers?) |#)?(\d{1,4})(?![\w']|[.:]\d)", re.ASCII)
_ORDINALS = ("first", "second", "third", "fourth", "fifth")
_ORDINAL = re.compile(rf"({'|'.join(_ORDINALS)}|last) (?:one|option|slot)\b")
_AGREEMENT = re.compile(r"\b(yes|yeah|yep|can|works|agree)\b")  # a bare "ok" may be only a receipt
_YES_OR_NO = re.compile(r"\W*(yes|yeah|yep|no|nope)\W*[.,!]")
# "Only 2 work" counts the options, and names none.
_COUNT = re.compile(r"(?<![\d,:])(?<![,&] )(?<!and )(?<!or )\d+ (?:are|work)\b")
_TICKED = re.compile(r"^(\d+)[.)] (?=(?:yes|no)\W*$)", re.MULTILINE)
_WHOLE_DAY = re.compile(r"(?:all day|any ?time|anything) (?:on )?")

# A list is taken whole. Giving some of it back would cut "I can do 1, 2 and 3 don't work" at a guess.
_LIST = "o(?:[,&]*o)*+"
_CLOSED_LIST = f"(?:{_LIST}(?<=&o)|o(?![,&]*o))"  # "1, 2 doesn't work" may say yes to 1
_FORMS = {
    "except": f"(?:y~?a|a~?[yw]?),?[eb](?:{_LIST})|a[eb]{_LIST}[yw]",
    "yes": f"(?:y~?|z[yw]?,?[eb]){_LIST}|{_LIST}~?a?[yw]",
    "not": f"t{_CLOSED_LIST}",
    "no": f"(?:x~?|n~){_CLOSED_LIST}|x~{_LIST}(?=\\.|$)|{_CLOSED_LIST}~?[xn]",
    "list": _LIST,
    "all": "y~?a|a~?[yw]?",
    "rest": "yr|r~?[yw]",
    "no_more": "xr|r~?[xn]",
    "none": "y?z[yw]?|[xnt]",
    "agree": "[yw]",
}
_STATEMENT = re.compile(f"(?:{'|'.join(f'(?P<_{name}>{form})' for name, form in _FORMS.items())})([.,&b]+|$)")


class Unclear(Exception):
    """The reply cannot be read with certainty."""


class _Token(NamedTuple):
    symbol: str
    options: frozenset[int] = frozenset()
    by: str = ""
    """How it names them: by "number", by "words", or by those parts of a time that it gives."""
    is_vague: bool = False
    """Whether it fits several, as "Tuesday" may. That rules them all out, but may not choose them all."""


class Choices:
    """Some options, each with a label or a time in the guest's zone. A reply is read as their places.

    `yes_no` gives the places of the two options that a plain yes and a plain no choose. An `invitation` asks
    what the guest is willing to do, as a choice of times always does. `names` are the guest's and then
    the asker's.
    """

    def __init__(
        self,
        labels: Sequence[str | datetime],
        *,
        yes_no: tuple[int, int] | None = None,
        numbered: bool = True,
        invitation: bool = False,
        names: Sequence[str] = (),
    ) -> None:
        self._all = set(range(len(labels)))
        self._yes_no = yes_no
        self._times = {at: label for at, label in enumerate(labels) if isinstance(label, datetime)}
        self._is_invitation = invitation or bool(self._times)
        self._names = names
        self._guest = plain(names[0]) if names else ""
        texts = [(plain(label), at) for at, label in enumerate(labels) if isinstance(label, str)]
        self._labels = sorted(texts, key=lambda each: -len(each[0]))
        self.numbered = numbered and not any(re.search(r"\d", label) for label, _ in texts)
        """Whether a reply may give their numbers, from 1. It may not if those could be parts of labels."""

    def one(self, reply: str) -> int:
        """The single option that a reply chooses. Raises `Unclear`."""
        chosen = self._read(reply)
        if self._yes_no and not isinstance(chosen, set):
            return self._yes_no[0 if chosen else 1]
        if not isinstance(chosen, set) or len(chosen) != 1:
            raise Unclear
        return min(chosen)

    def some(self, reply: str) -> list[int]:
        """All the options that a reply chooses, which may be none. Raises `Unclear`."""
        chosen = self._read(reply)
        if chosen is True and len(self._all) > 1:
            raise Unclear
        return sorted(chosen if isinstance(chosen, set) else self._all if chosen else ())

    def _read(self, reply: str) -> set[int] | bool:
        """The options that are chosen, or else a plain yes or no."""
        if len(reply) > CHARS_MAX:
            raise Unclear
        text = gist(reply, self._names, [label for label, _ in self._labels])
        if self.numbered:
            if _COUNT.search(text):
                raise Unclear
            text = _TICKED.sub(r"\1: ", text)
        statements = list(_statements(self._tokens(text), both_is_all=len(self._all) == 2))
        forms = [form for form, _ in statements]
        taken, ruled_out = (
            [token for form, named in statements if form in kinds for token in named]
            for kinds in (("yes", "list"), ("no", "not", "except"))
        )
        yes, no = ({option for token in each for option in token.options} for each in (taken, ruled_out))
        if any(token.is_vague for token in taken):
            raise Unclear
        if forms and set(forms) == {"agree"} and _AGREEMENT.search(text):
            return True
        if "none" in forms:
            if set(forms) <= {"none", "no", "not"} and (not no or no == self._all):
                return False
            raise Unclear
        # Under a heading such as "I can't do", a bare list is no choice.
        after_not = forms[forms.index("not") :] if "not" in forms else []
        if "list" in (forms if {"no", "except"} & {*forms} else after_not):
            raise Unclear
        if {"all", "except", "rest"} & {*forms}:
            if yes or "no_more" in forms or ("rest" in forms and not no):
                raise Unclear
            return self._all - no
        if yes & no or not (yes or no == self._all):  # to rule some out is not to choose the others
            raise Unclear
        return yes

    def _tokens(self, text: str) -> list[_Token]:
        """The symbols that carry meaning. Raises `Unclear` unless the options are all named alike."""
        tokens: list[_Token] = []
        at = 0
        while at < len(text):
            token, at = self._token(text, at)
            if token.symbol:
                tokens.append(token)
        tokens = _without_repeats(tokens)
        # "Tuesday at 2" is not option 2, and "Tuesday at 10:00 or 14:00" is not Wednesday at 14:00.
        if len({token.by for token in tokens if token.by}) > 1:
            raise Unclear
        # An option such as "no" or "I" cannot be told from that word in a sentence.
        wordlike = {at for label, at in self._labels if label in SYMBOLS}
        if any(token.options & wordlike and token.by == "words" for token in tokens):
            parts = {part.strip(' "*.!') for part in re.split("[,\n]|\\d+[.)]", text)} - {""}
            if not parts <= {label for label, _ in self._labels}:
                raise Unclear
        return tokens

    def _token(self, text: str, at: int) -> tuple[_Token, int]:
        """What begins there, and where that ends."""
        for label, option in self._labels:
            end = at + len(label)
            if label and text.startswith(label, at) and not re.match(r"[\w']|[.,:]\d", text[end : end + 2]):
                if sum(label == other for other, _ in self._labels) > 1:
                    raise Unclear
                return _Token("o", frozenset([option]), "words"), end
        whole_day = _WHOLE_DAY.match(text, at)
        if self._times and (mention := read_time(text, whole_day.end() if whole_day else at)):
            fitting = frozenset(option for option, time in self._times.items() if mention.fits(time))
            if not fitting:
                raise Unclear
            return _Token("o", fitting, mention.kind, len(fitting) > 1 and not whole_day), mention.end
        if found := _ORDINAL.match(text, at):
            place = len(self._all) if found[1] == "last" else _ORDINALS.index(found[1]) + 1
            return self._numbered(place, "ordinal"), found.end()
        if self.numbered and (found := _NUMBER.match(text, at)):
            return self._numbered(int(found[1]), "number"), found.end()
        if self._guest and text.startswith((f"{self._guest} is ", f"{self._guest} can"), at):
            return _Token(FILLER), at + len(self._guest)  # an assistant speaks of its owner
        if (found := PHRASE.match(text, at)) and SYMBOLS[found[0]] != UNKNOWN:
            if found[0] in WILLING and not (self._is_invitation or (self._yes_no and _YES_OR_NO.match(text))):
                raise Unclear
            return _Token(SYMBOLS[found[0]]), found.end()
        if text.startswith("- ", at) and text[at - 1 : at] in ("", "\n"):  # a bullet
            return _Token(FILLER), at + 2
        if text[at] in _MARKS and not re.match(r"-\d", text[at : at + 2]):  # "-2" may take 2 away
            return _Token(_MARKS[text[at]]), at + 1
        raise Unclear

    def _numbered(self, number: int, by: str) -> _Token:
        if number - 1 not in self._all:
            raise Unclear
        return _Token("o", frozenset([number - 1]), by)


def _without_repeats(tokens: list[_Token]) -> list[_Token]:
    """An option that is given by its number and then spelt out, as in "2. Wednesday", is given once."""
    kept: list[_Token] = []
    for token in tokens:
        back = 2 if kept and kept[-1].symbol in ".~" else 1
        before = kept[-back] if len(kept) >= back else None
        if before and before.by == "number" != token.by and before.options == token.options:
            del kept[len(kept) - back + 1 :]
        else:
            kept.append(token)
    return kept


def _statements(tokens: list[_Token], *, both_is_all: bool) -> Iterator[tuple[str, list[_Token]]]:
    """Each statement's form, and the options in it. Raises `Unclear` at one that has no known form."""
    options = (token for token in tokens if token.symbol == "o")
    symbols = "".join(token.symbol for token in tokens)
    # "Sorry, Tuesday" could mean either, and so could "Tuesday, sorry, but Wednesday works".
    if APOLOGY in symbols and not re.search("[xtnzeb]", symbols):
        raise Unclear
    if re.search(f"(?:^|[.,b])o[,~]*{APOLOGY}", symbols):
        raise Unclear
    symbols = re.sub(f"{APOLOGY}|(?<=o){BOTH}(?=[yw])|{BOTH}(?=o&)", "", symbols)
    symbols = symbols.replace(BOTH, "a" if both_is_all else UNKNOWN)
    symbols = re.sub("[xt][yw]+", "x", symbols)  # "is not available"
    symbols = re.sub("y[yw]+|wy+", "y", symbols)  # "works fine"
    symbols = re.sub(r"^[.,~]+|(?<=~)\.+", "", symbols)  # what an apology leaves, and a break after a colon
    if re.search(f"(?<!y)ab{_LIST}~?[xn]", symbols):  # "everything but 3 is busy" does not rule out 3
        raise Unclear
    at, after_but = 0, False
    while at < len(symbols):
        if not (found := _STATEMENT.match(symbols, at)):
            raise Unclear
        form = next(name for name in _FORMS if found[f"_{name}"] is not None)
        if after_but and form in ("list", "agree", "all"):
            raise Unclear
        yield form, [next(options) for _ in range(found[0].count("o"))]
        at, after_but = found.end(), "b" in found[len(_FORMS) + 1]
    if after_but:
        raise Unclear
