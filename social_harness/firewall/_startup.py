"""Finds, when a harness starts, the names that a policy has misspelt and the protections that cannot work.

Under version 2 a sure mistake stops the harness. Under version 1 it is a warning, so as to break nothing.

We know the bundled norms' names, and not those of the user's own norms. So a name that we do not know is a
sure mistake only if it is one keystroke from a name that we do, and the policy lists no norm of its own in
`admission.norms`. Listing one is thus always a way to use a name. What fails closed, such as an approval with
nobody to ask, is only ever a warning.
"""

import inspect
import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from social_harness._errors import InputError, Invalid, suggest
from social_harness._json import leaves
from social_harness.firewall._guards import _phrases
from social_harness.firewall._policy import (
    TOOL_RECIPIENTS,
    BudgetSettings,
    Fact,
    InboundSettings,
    Limit,
    Policy,
    lists,
)
from social_harness.firewall._protocols import Handler, Resource, Stock
from social_harness.identity import Contacts

SHORT = 4  # words of so few letters are often one letter apart, like "pay" and "say"

_METHODS: dict[type, tuple[str, ...]] = {
    Resource: ("span", "available", "openings", "secrets", "authority", "cancel"),
    Stock: ("uses", "left"),
}
_OWN_NORM = "if it is from a norm of your own, list that norm's hash in `admission.norms`"

log = logging.getLogger("social_harness")


class Vocabulary(NamedTuple):
    """The names that the bundled norms use. Other norms can use any."""

    acts: Mapping[str, Collection[str]]
    """By norm."""
    roles: Mapping[str, Collection[str]]
    params: Collection[str]
    args: Mapping[str, Collection[str]]
    """By effect, those that are numbers."""
    harmless: Collection[str]
    """The acts that, in some norm, commit their speaker to nothing."""


class Surroundings(NamedTuple):
    """What a harness has, beside its policy."""

    handlers: Collection[Handler]
    tools: Mapping[str, Collection[str] | None]
    """The guarded tools, each with the names of its arguments, or None if it can have any."""
    vocabulary: Callable[[], Vocabulary]
    has_approver: bool
    has_journal: bool
    agent_remembers: bool = False
    has_screen: bool = False
    brief: str = ""
    complete: bool = True
    """False if there may be more handlers or tools than these, as when only a file is checked."""


class Problem(NamedTuple):
    """One thing that is wrong with a policy, or may be. `place` names the setting."""

    place: str
    cause: str
    hint: str | None = None
    sure: bool = False
    """If not, the policy may be meant as it stands."""


UNPINNED = Problem(
    "admission.relays",
    "the relay is known only by its own word, so every conversation is refused",
    "use wss://, or give the relay's key",
)


def report(policy: Policy, around: Surroundings) -> None:
    """Raise the first sure mistake in a policy of version 2, and log all else."""
    found = list(problems(policy, around))
    for problem in found:
        if problem.sure and policy.version > 1:
            raise InputError(problem.cause, place=f"policy: {problem.place}", hint=problem.hint)
    for problem in found:
        log.warning(
            "policy: %s: %s%s", problem.place, problem.cause, f"; {problem.hint}" if problem.hint else ""
        )


def problems(policy: Policy, around: Surroundings) -> Iterator[Problem]:
    """All that is wrong with a policy in these surroundings. None repeats a fact's value or a secret."""
    if policy.unsafe_allow_all:
        if policy.limits or policy.facts:
            yield Problem("unsafe_allow_all", "every gate is open, so the limits and facts protect nothing")
        return
    for handler in around.handlers:
        yield from _partial(handler)
    yield from _effects(policy, around)
    for limit in policy.limits:
        yield from _argument(limit, policy, around)
        yield from _recipient(limit, around)
    yield from _norm_words(policy, around)
    yield from _standing_norms(policy, around)
    yield from _missing(policy, around)
    yield from _leaks(policy, around)
    if policy.version == 1:
        unguarded = [each for each in around.handlers if not isinstance(each, Resource | Stock)]
        if names := [f"{type(each).__name__} ({', '.join(each.handles)})" for each in unguarded]:
            cause = f"in version 1 there is no limit on what an agent can consent to for {', '.join(names)}"
            yield Problem("version", cause, "write version = 2, and give them [[limits]]")


def check_limits(limits: Iterable[Limit], args: Mapping[str, Collection[str]], around: Surroundings) -> None:
    """Raises `InputError` for a conversation's limit that bounds nothing. `args` are its effects' numbers."""
    for limit in limits:
        known = [names for do, names in [*args.items(), *around.tools.items()] if lists([do], limit.do)]
        if not known:
            cause = f"{limit.do!r} is neither an effect of this norm nor a guarded tool"
            raise InputError(cause, place="limits", hint=suggest(limit.do, [*args, *around.tools]))
        if limit.arg and not any(names is None or lists(names, limit.arg) for names in known):
            hint = suggest(limit.arg, {name for names in known for name in names or ()})
            raise InputError(f"{limit.do} has no number called {limit.arg!r}", place="limits", hint=hint)


def principal_of(who: str, contacts: Contacts, setting: str | None = None) -> str:
    """The id of someone whom a policy names. A name that is no contact's is an error in every version."""
    try:
        return (Contacts().add(who) if who.startswith("did:") else contacts[who]).principal
    except (InputError, Invalid) as error:
        cause, hint = (error.cause, error.hint) if isinstance(error, InputError) else (str(error), None)
        raise InputError(cause, place=setting, hint=hint) from None


# Handlers.


def _partial(handler: Handler) -> Iterator[Problem]:
    """Report a handler that has only some methods of a resource or a stock, and so would not be guarded."""
    for kind, methods in _METHODS.items():
        offered = {name for name in methods if callable(getattr(handler, name, None))}
        # Any handler might have one such name by chance, or a `cancel`.
        sure = "uses" in offered or len(offered - {"cancel"}) > 1
        if not (sure or "left" in offered):
            continue
        what = f"{type(handler).__name__} looks like a {kind.__name__}"
        stubs = {name for name in offered if getattr(type(handler), name, None) is getattr(kind, name)}
        waiting = [name for name in methods if inspect.iscoroutinefunction(getattr(handler, name, None))]
        if missing := [name for name in methods if name not in offered - stubs]:
            cause = f"{what}, but is without {', '.join(missing)}"
            yield Problem("effects", cause, "add that, or nothing will guard it", sure)
        elif not isinstance(handler, kind):  # from Python 3.12 on, a protocol does not ask `__getattr__`
            cause = f"{what}, but has methods only through `__getattr__`"
            yield Problem("effects", cause, "define them in its class, or nothing will guard it", sure)
        elif waiting := [name for name in waiting if name != "cancel"]:
            cause = f"{what}, but the firewall cannot wait for {', '.join(waiting)}"
            yield Problem("effects", cause, "write `def` for `async def`", sure)


# Names.


def _effects(policy: Policy, around: Surroundings) -> Iterator[Problem]:
    """Report the effects that the policy names, and that nothing here carries out."""
    here = {do for handler in around.handlers for do in handler.handles} | around.tools.keys()
    for place, names in {
        "limits": [limit.do for limit in policy.limits],
        "approvals.effects": policy.approvals.effects,
        "standing": [rule.do for rule in policy.standing],
    }.items():
        for name in (name for name in dict.fromkeys(names) if not lists(here, name)):
            known = here | around.vocabulary().args.keys()
            unknown = f"{name!r} is neither an effect nor a guarded tool"
            if not around.complete:
                if not lists(known, name) and _is_slip(name, known):
                    hint = f"{suggest(name, known)} (if you have it, name it with --effect or --tool)"
                    yield Problem(place, unknown, hint, sure=not policy.admission.norms)
            elif lists(known, name) or (policy.admission.norms and not _is_slip(name, here)):
                yield Problem(place, f"no handler or guarded tool here carries out {name!r}")
            else:
                yield Problem(place, unknown, suggest(name, known), sure=True)


def _recipient(limit: Limit, around: Surroundings) -> Iterator[Problem]:
    """Report a limit whose `to` cannot bound who receives, because the tool has no argument for that."""
    for tool, names in around.tools.items() if limit.to is not None else ():
        if lists([tool], limit.do) and names is not None and not lists(names, *TOOL_RECIPIENTS):
            cause = (
                f"the tool {tool} has no argument for its recipient, so `to` bounds only who can ask for it"
            )
            yield Problem("limits", cause, "if an argument says whom it goes to, call that argument `to`")


def _argument(limit: Limit, policy: Policy, around: Surroundings) -> Iterator[Problem]:
    """Report a limit whose `arg` the effect lacks. Such an effect is always refused, which would puzzle."""
    if not limit.arg:
        return
    tools = [names for do, names in around.tools.items() if lists([do], limit.do)]
    handled = any(lists(handler.handles, limit.do) for handler in around.handlers)
    bundled = [names for do, names in around.vocabulary().args.items() if lists([do], limit.do)]
    known = {name for names in (*tools, *bundled) for name in names or ()}
    if None in tools or lists(known, limit.arg) or not (tools or bundled):
        return
    cause = f"no guarded tool or bundled norm gives {limit.do} a number called {limit.arg!r}"
    if tools and not handled:
        yield Problem("limits", cause, suggest(limit.arg, known), sure=True)
    else:
        yield _unknown("limits", cause, limit.arg, known, _is_slip(limit.arg, known), policy)


def _norm_words(policy: Policy, around: Surroundings) -> Iterator[Problem]:
    """Report the acts, roles, parameters and norms that the policy names, and that no bundled norm has."""
    rules = policy.admission
    fallback = [name for name in policy.budgets.fallback if name not in BudgetSettings().fallback]
    scoped = {f"facts.{name}.norms": fact.norms for name, fact in policy.facts.items() if fact.norms}
    if not (scoped or fallback or policy.approvals.acts or rules.refuse or rules.params):
        return  # and so most harnesses start without reading every norm
    words = around.vocabulary()
    norms = words.acts.keys()
    bare = {act for acts in words.acts.values() for act in acts}
    acts = {*bare, *(f"{norm}.{act}" for norm, acts in words.acts.items() for act in acts)}
    seats = {*norms, *(f"{norm}.{role}" for norm, roles in words.roles.items() for role in roles)}
    places: list[tuple[str, str, Iterable[str], Collection[str]]] = [
        ("approvals.acts", "act", policy.approvals.acts, acts),
        ("budgets.fallback", "act", [name for name in fallback if "." not in name], bare),
        ("admission.refuse", "name or role", rules.refuse, seats),
        ("admission.params", "parameter", rules.params, words.params),
        *((place, "name", _unhashed(names), norms) for place, names in scoped.items()),
    ]
    for place, kind, names, known in places:
        for name in (name for name in names if not lists(known, name)):
            norm, dot, _ = name.partition(".")
            slip = _is_slip(name, known) or bool(dot and lists(norms, norm))
            yield _unknown(place, f"no bundled norm has the {kind} {name!r}", name, known, slip, policy)
    for name in fallback:
        if "." in name:
            hint = f"write only {name.rpartition('.')[2]!r}"
            yield Problem("budgets.fallback", f"{name!r} names a norm, and these hold for all", hint, True)
        elif lists(bare, name) and not lists(words.harmless, name):
            yield Problem("budgets.fallback", f"{name!r} commits you to something, so it is never a fallback")


def _unknown(
    place: str, cause: str, name: str, known: Collection[str], slip: bool, policy: Policy
) -> Problem:
    if slip and not policy.admission.norms:
        return Problem(place, cause, f"{suggest(name, known)} ({_OWN_NORM})", sure=True)
    return Problem(place, cause, suggest(name, known))


def _standing_norms(policy: Policy, around: Surroundings) -> Iterator[Problem]:
    """Report unknown names in `standing.norms`, where a norm that is not bundled must go by its hash."""
    for name in _unhashed(name for rule in policy.standing for name in rule.norms):
        if not lists(norms := around.vocabulary().acts, name):
            hint = f"{suggest(name, norms)} (a norm of your own goes by its hash here)"
            yield Problem("standing.norms", f"no bundled norm has the name {name!r}", hint, sure=True)


def _unhashed(names: Iterable[str]) -> list[str]:
    return [name for name in names if not re.fullmatch("[0-9a-fA-F]{64}", name)]


def _is_slip(word: str, known: Iterable[str]) -> bool:
    """Whether a word differs from a known one by one keystroke, or only in its hyphens and underscores."""
    ours = re.sub("[_-]", "", word.casefold())
    for theirs in (re.sub("[_-]", "", each.casefold()) for each in known):
        left, right = ours, theirs
        while left and left[:1] == right[:1]:
            left, right = left[1:], right[1:]
        swapped = left[:2] == right[1::-1] and left[2:] == right[2:]
        mistyped = left[1:] in (right, right[1:]) or left == right[1:]
        if swapped or (mistyped and len(theirs) > SHORT):
            return True
    return False


# Protections that cannot work.


def _missing(policy: Policy, around: Surroundings) -> Iterator[Problem]:
    """Settings that need something which the harness was not given."""
    rules, total = policy.approvals, policy.budgets.total
    asks = rules.commitments or rules.acts or rules.effects or policy.admission.strangers == "ask"
    if asks and not around.has_approver:
        yield Problem("approvals", "the harness has no approver, so all that needs an approval is refused")
    for place, sums in {
        "limits": [bound for limit in policy.limits for bound in (limit.total, limit.times)],
        "budgets.total": [total.calls, total.tokens, total.money],
    }.items():
        if any(sums) and not around.has_journal:
            yield Problem(place, "the harness has no journal, so its totals start afresh with every start")
    inbound, usual = policy.inbound, InboundSettings()
    expects_screen = inbound.rules != usual.rules or inbound.flagged != usual.flagged
    if expects_screen and not around.has_screen:
        yield Problem("inbound", "the harness has no screen, so `rules` and `flagged` do nothing")


def _leaks(policy: Policy, around: Surroundings) -> Iterator[Problem]:
    """Report secrets that no filter could find, and facts that would be shown anyway or never."""
    for index, secret in enumerate(policy.disclosure.secrets):
        if len(_phrases.squeezed(secret)) < 2:
            cause = "it has fewer than two letters or digits, so the filter never finds it"
            yield Problem(f"disclosure.secrets[{index}]", cause, sure=True)
    if around.agent_remembers and policy.facts:
        cause = "this agent remembers across conversations, so it is shown only each fact's `otherwise`"
        yield Problem("facts", cause)
    for name, fact in policy.facts.items():
        for where, text in {"its `otherwise`": fact.otherwise, "the brief": around.brief}.items():
            if text and _gives_away(text, fact):
                yield Problem(f"facts.{name}", f"{where} has the value in it, and any turn may be shown that")


def parts_of(fact: Fact) -> list[str]:
    """A fact's value as the phrases that would give it away."""
    parts = fact.value.values() if isinstance(fact.value, Mapping) else [fact.value]
    return [str(each) for part in parts for each in leaves(part)]


def _gives_away(text: str, fact: Fact) -> bool:
    """Whether a text has all the parts of a fact. Some are no harm, as when a city stands for an address."""
    parts = parts_of(fact)
    return bool(parts) and list(_phrases.phrases_in(text, parts)) == parts
