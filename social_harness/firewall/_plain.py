"""A question to the principal in everyday words: a heading, and then a sentence for each thing at stake.

`_questions` has the exact wording, which names every field. This one is for a page or a notification, and
leaves out what only steers the conversation. It leaves out no effect, and nothing that our agent would say.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from social_harness._exposure import Among, Exactly, Exposure, Prospect
from social_harness._text import Prose, listing, say
from social_harness.firewall._context import Context
from social_harness.firewall._guards._guard import OPENING, Proposal
from social_harness.firewall._negotiator import negotiates
from social_harness.firewall._protocols import PRIOR
from social_harness.firewall._questions import PARAMETER_CHARS_MAX, Words, telling, terms_beside

_CHANGES = {
    "meeting": "move",
    "meeting-proposal": "move",
    "reschedule": "move",
    "meeting-series": "repeat",
    "cancel": "cancel",
}
_OBJECTS = "amount", "item"  # the arguments that read as a verb's object


class _PlainWords(Words):
    """Writes an effect as in "pay 40 to Cleo", where its arguments have the usual names."""

    def value(self, value: Any, chars_max: int | None = None) -> Prose:
        """A contact's guest goes by the name that the contact gave it."""
        context = self._context
        card = context.cards.get(value) if isinstance(value, str) else None
        host = card and card.host and context.state.contacts.get(card.host.principal)
        if card and host and value not in context.state.contacts:
            return say("{} (a guest of {})", card.name, Prose(host.name))
        return super().value(value, chars_max)

    def action(self, prospect: Prospect) -> Prose:
        args, ours = prospect.args, not prospect.owners
        thing = next((name for name in _OBJECTS if name in args), None)
        if not (thing and "to" in args):
            return super().action(prospect)
        what, whom = (self.bound(args[name], ours) for name in (thing, "to"))
        action = say("{} {} to {}", self._context.word(prospect.do), what, whom)
        others = {name: bound for name, bound in args.items() if name not in (thing, "to")}
        return say("{} ({})", action, self.arguments(replace(prospect, args=others))) if others else action


def in_plain_words(
    context: Context, proposal: Proposal, returns: Exposure, times: Sequence[str]
) -> Iterator[Prose]:
    """`times` are those among which the principal can choose. Whoever shows this lists them."""
    words = _PlainWords(context)
    effects = [each for each in proposal.exposure or () if each.consented]
    returns = [each for each in returns if each.do not in context.state.timed_effects]
    yield (heading := _heading(context, words, proposal, effects))
    norm = context.invitation.known_as
    if norm == "meeting" and context.params["round"] > 1:
        yield Prose("No time has been found so far, so this is a further round.")
    if words.who_asked:
        yield say("This was opened{}.", words.who_asked)

    of_calendar = [each for each in effects if _is_calendars(context, each)]
    if effects and of_calendar == effects and len(list(groupby(effects, lambda each: each.end))) == 1:
        for effect in effects:
            yield from _in_calendar(context, words, effect, times, str(heading))
    elif effects:
        yield say("At most, this commits you to {}.", words.alternatives(effects))
    if norm == "cancel" and not context.opened_by_us:
        yield Prose("It is taken out even if you do not answer. Denying keeps it in your own calendar alone.")
    if returns:
        yield say("In return, {}.", words.alternatives(returns))
    if len(context.others) > 1 or (context.opened_by_us and of_calendar):
        yield say("Who else takes part: {}.", words.options(tuple(context.others), ", "))

    if proposal.place.step != OPENING:
        listed = proposal.option.holds if times else None
        fields = telling(context, proposal.fields)
        if said := {name: value for name, value in fields.items() if name != listed}:
            yield say("Your answer says {}.", words.fields(said, None))
    is_meeting = context.invitation.bundled and (of_calendar or norm in _CHANGES)
    if not is_meeting and (terms := terms_beside(context, proposal, [*effects, *returns] if effects else [])):
        yield say("The terms are {}.", words.fields(terms, PARAMETER_CHARS_MAX))


def _heading(context: Context, words: Words, proposal: Proposal, effects: Exposure) -> Prose:
    params, ours = context.params, context.opened_by_us
    opener = context.mention(context.invitation.opener.principal)
    if params.get(PRIOR) and (change := _CHANGES.get(context.invitation.known_as)):
        meeting = words.meeting(PRIOR, params[PRIOR]) or Prose("a meeting")
        if ours:
            return say("{} {}", Prose(change.capitalize()), meeting)
        return say("{} wants to {} {}", opener, Prose(change), meeting)
    if effects and all(_is_calendars(context, each) and each.do == "book" for each in effects):
        title = effects[0].args.get("title")
        what = words.value(title.value, PARAMETER_CHARS_MAX) if isinstance(title, Exactly) else None
        meeting = what or Prose("a meeting")
        return say("Arrange {}", meeting) if ours else say("{} invites you to {}", opener, meeting)
    others = words.options(tuple(context.others), ", ") if len(context.others) == 1 or ours else opener
    if len(effects) == 1:
        return say("Agree to {}", _PlainWords(context, PARAMETER_CHARS_MAX).action(effects[0]))
    if effects:
        names = listing(map(context.word, dict.fromkeys(each.do for each in effects)), " and ")
        return say("Agree with {} to {}", others, names)
    if proposal.place.step == OPENING:
        return say("Open a {} with {}", words.norm, others)
    return say("Answer {} with {}", others, context.word(proposal.option.act))


def _is_calendars(context: Context, effect: Prospect) -> bool:
    """Whether one of the library's calendars carries it out, so that we know what its arguments mean."""
    known = {"book": "slot", "release": "slot", "book_weekly": "slots"}
    is_ours = negotiates(context.state.handlers.get(effect.do))
    return is_ours and effect.do in known and {known[effect.do], "minutes"} <= effect.args.keys()


def _in_calendar(
    context: Context, words: Words, effect: Prospect, times: Sequence[str], heading: str
) -> Iterator[Prose]:
    args = {name: words.bound(bound, ours=True) for name, bound in effect.args.items()}
    if effect.do == "release":
        yield say("The meeting at {} is taken out of your calendar.", args["slot"])
    elif effect.do == "book_weekly":
        when = Prose("each of the times that you offer") if times else args["slots"]
        yield say("It can be booked again at {}, for {} minutes.", when, args["minutes"])
    else:
        when = Prose("one of the times that you offer") if times else args["slot"]
        yield say("It can be booked at {}, for {} minutes.", when, args["minutes"])
        if context.invitation.known_as == "meeting" and context.params["weeks"] > 1:
            yield say(
                "It is the first of {} weekly meetings. You are asked again about the rest.",
                context.params["weeks"],
            )
        for name in "title", "place", "agenda":  # a move can change these too
            is_given = effect.args.get(name) not in (None, Exactly(""), Among(()))
            if is_given and not (name == "title" and heading.endswith(f" {args[name]}")):
                yield say("The {} is {}.", Prose(name), args[name])
