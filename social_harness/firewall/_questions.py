"""Puts a move, an opening or an effect to the principal: what, with whom, at most how much, and who asked."""

from collections.abc import Mapping
from decimal import Decimal
from itertools import groupby
from typing import Any

from social_harness._exposure import Among, Between, Bound, Exactly, Exposure, Prospect
from social_harness._text import Prose, listing, say
from social_harness.firewall._context import Context
from social_harness.firewall._guards._guard import OPENING, Proposal
from social_harness.firewall._inbound import WITHHELD
from social_harness.firewall._negotiator import negotiates
from social_harness.firewall._protocols import PRIOR

PARAMETER_CHARS_MAX = 200  # so that an opener cannot bury the question
ARGUMENT_CHARS_MAX = 2000
OPTIONS_MAX = 24

_STEERING = "costs", "last", "within"
_DETAILS = "place", "agenda", "optional"  # of a meeting, which are worth reading only if they are given
_BLANKS = Exactly(""), Exactly([]), Among((), several=True)


def about_proposal(context: Context, proposal: Proposal, returns: Exposure) -> Prose:
    """`returns` is what the others may have to do for us, such as pay for what we deliver."""
    words = Words(context)
    effects = [each for each in proposal.exposure or () if each.consented]
    if proposal.place.step == OPENING:
        opening = say("Open a {} with {}", words.norm, listing(map(context.mention, context.others)))
        sentences = [say("{}{}?", opening, words.who_asked)]
    else:
        said = words.fields(telling(context, proposal.fields), None)
        answer = say("{} ({})" if said else "{}{}", context.word(proposal.option.act), said)
        sentences = [say("Answer {} in {}?", answer, words.conversation)]
    if headline := _headline(context, words):
        sentences.insert(0, headline)
    if effects:
        sentences.append(say("That commits you to {}.", words.alternatives(effects)))
    if returns := [each for each in returns if each.do not in context.state.timed_effects]:
        sentences.append(say("In return, {}.", words.alternatives(returns)))
    if terms := terms_beside(context, proposal, [*effects, *returns] if effects else []):
        sentences.append(say("The terms are {}.", words.fields(terms, PARAMETER_CHARS_MAX)))
    return listing(sentences, " ")


def about_effect(context: Context, prospect: Prospect, doubt: str, *, whole: bool = False) -> Prose:
    words = Words(context, None if whole else ARGUMENT_CHARS_MAX)
    return say("Carry out {} for {}? ({})", words.effect(prospect), words.conversation, Prose(doubt))


def about_tool(context: Context, prospect: Prospect, doubt: str) -> Prose:
    """Our own agent wrote the arguments, so none is cut short. They need not say with whom it is talking."""
    question = about_effect(context, prospect, doubt, whole=True)
    if not context.others:
        return question
    return say(
        "{} That conversation is with {}.", question, Words(context).options(tuple(context.others), ", ")
    )


def about_admission(context: Context, doubts: list[Prose]) -> Prose:
    words = Words(context)
    question = say(
        "Take part as {} in a {} opened by {}{}, though {}?",
        context.word(context.invitation.role),
        words.norm,
        context.mention(context.invitation.opener.principal),
        words.who_asked,
        listing(doubts, " and "),
    )
    terms = words.fields(context.params, PARAMETER_CHARS_MAX)
    return say("{} The terms are {}.", question, terms) if terms else question


def _headline(context: Context, words: "Words") -> Prose | None:
    """What a conversation about a meeting is for, in everyday words. The rest of a question is exact."""
    params, norm = context.params, context.invitation.known_as
    meeting = words.meeting(PRIOR, params[PRIOR]) if params.get(PRIOR) else None
    if norm == "meeting" and not params[PRIOR]:
        weekly = say(", the first of {} weekly ones", params["weeks"]) if params["weeks"] > 1 else Prose("")
        return say("This is a new meeting of {} minutes{}.", params["minutes"], weekly)
    if meeting and norm in ("meeting", "meeting-proposal", "reschedule"):
        return say("This would move {} from {}.", meeting, words.value(params["old"]))
    if meeting and norm == "cancel":
        return say("This would cancel {} at {}.", meeting, words.value(params["slot"]))
    if meeting and norm == "meeting-series":
        return say("This would repeat {} in later weeks.", meeting)
    return None


def terms_beside(context: Context, proposal: Proposal, effects: Exposure) -> dict[str, Any]:
    """The parameters that tell the principal something more.

    Beside the effects of a move that is only text, since a list price would be taken for the price.
    """
    said = [bound.listed() for effect in effects for bound in effect.args.values()]
    if proposal.place.step != OPENING:
        said += [value if isinstance(value, list) else [value] for value in proposal.fields.values()]
    repeated = {each for values in said for each in values if isinstance(each, str)}

    def tells(value: Any) -> bool:
        items = value if isinstance(value, list) else [value]
        new = not any(isinstance(each, str) and each in repeated for each in items)
        return new and (not effects or proposal.place.step == OPENING or isinstance(value, str))

    return {name: value for name, value in telling(context, context.params).items() if tells(value)}


def telling(context: Context, values: Mapping[str, Any]) -> dict[str, Any]:
    """The fields or parameters without those that are blank, or that only steer a negotiation."""
    steering = _STEERING if context.invitation.known_as.startswith("meeting") else ()
    return {name: value for name, value in values.items() if value != "" and name not in steering}


class Words:
    """The parts of a question about one conversation."""

    def __init__(self, context: Context, argument_chars_max: int | None = ARGUMENT_CHARS_MAX) -> None:
        self._context = context
        self._argument_chars_max = argument_chars_max
        self.norm = context.word(context.invitation.norm)
        askers = dict.fromkeys(card.principal for card in context.invitation.asked_by)
        if askers:
            self.who_asked = say(" at the request of {}", listing(map(context.mention, askers)))
        else:
            self.who_asked = Prose(" at your agent's request" if context.by_agent else "")
        opener = self.value(context.invitation.opener.principal)
        self.conversation = say("the {} that {} opened{}", self.norm, opener, self.who_asked)

    def alternatives(self, prospects: Exposure) -> Prose:
        """Those of one end come about together."""
        ends = (
            listing(map(self.effect, group), " and ")
            for _, group in groupby(prospects, lambda each: each.end)
        )
        return listing(map(Prose, dict.fromkeys(map(str, ends))), ", or to ")

    def effect(self, prospect: Prospect) -> Prose:
        action, owners = self.action(prospect), prospect.owners
        return say("{} may be asked to {}", self.options(owners, " or "), action) if owners else action

    def action(self, prospect: Prospect) -> Prose:
        args = self.arguments(prospect)
        return say("{} ({})" if args else "{}{}", self._context.word(prospect.do), args)

    def arguments(self, prospect: Prospect) -> Prose:
        word = self._context.word
        ours, is_booking = not prospect.owners, prospect.do in self._context.state.timed_effects
        return listing(
            (isinstance(each, Exactly) and self.meeting(name, each.value))
            or say("{}: {}", word(name), self.bound(each, ours))
            for name, each in prospect.args.items()
            if not (is_booking and name in _DETAILS and each in _BLANKS)
        )

    def bound(self, bound: Bound, ours: bool) -> Prose:
        """Of a number, the side that is worse for us."""
        match bound:
            case Exactly(value):
                return self.value(value, self._argument_chars_max)
            case Between(high=high) if ours and high is not None:
                return say("at most {}", high)
            case Between(low=low) if not ours and low is not None:
                return say("at least {}", low)
            case Between():
                return Prose("any amount")
            case Among(values, several):
                return say(
                    "any of {}" if several else "{}", self.options(values, ", " if several else " or ")
                )
        return Prose("anything")

    def options(self, values: tuple[Any, ...], separator: str) -> Prose:
        if len(values) > OPTIONS_MAX:
            return say("{} options from {} to {}", len(values), self.value(values[0]), self.value(values[-1]))
        return listing(map(self.value, values), separator) if values else Prose("none")

    def fields(self, fields: Mapping[str, Any], chars_max: int | None) -> Prose:
        word = self._context.word
        return listing(
            self.meeting(name, each) or say("{}: {}", word(name), self.value(each, chars_max))
            for name, each in fields.items()
        )

    def meeting(self, name: str, value: Any) -> Prose | None:
        """A person knows an earlier commitment by its title in their own calendar, and not by its id."""
        calendars = filter(negotiates, self._context.state.resources) if name == PRIOR else ()
        title = next(filter(None, (each._title(str(value)) for each in calendars)), None)
        return say("your meeting {}", title[:PARAMETER_CHARS_MAX]) if title else None

    def value(self, value: Any, chars_max: int | None = None) -> Prose:
        """Members go by our names for them. What is too long is cut, and the question says so."""
        context = self._context
        if isinstance(value, str):
            if value == context.state.card.principal:
                return Prose("you")
            if value in context.audience:
                return context.mention(value)
            if value in context.withheld:
                return Prose(WITHHELD)
            if chars_max and len(value) > chars_max:
                return say("{} and {} more characters", value[:chars_max], len(value) - chars_max)
        elif isinstance(value, Decimal):
            return Prose(str(value))
        elif isinstance(value, list | dict):
            items = list(value.items() if isinstance(value, dict) else value)
            shown: list[Prose] = []
            room = chars_max or float("inf")
            for item in items:
                if room <= 0:
                    shown.append(say("and {} more", len(items) - len(shown)))
                    break
                parts = item if isinstance(value, dict) else [item]
                shown.append(listing((self.value(part, chars_max) for part in parts), ": "))
                room -= len(str(shown[-1]))
            return say("[{}]", listing(shown))
        return say("{}", value)
