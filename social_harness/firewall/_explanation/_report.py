"""The worst that a policy allows, by who is trying: a compromised model, a contact or a stranger.

Each sentence restates a rule that a gate enforces, so a change to a gate needs a change here.
tests/authority/test_policy_check.py holds the sentences to what real harnesses do.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from social_harness._errors import InputError
from social_harness.firewall._accounts import exact
from social_harness.firewall._explanation._effects import Effects
from social_harness.firewall._explanation._words import (
    People,
    Statement,
    count,
    length,
    number,
    sentences,
    series,
)
from social_harness.firewall._guards import _phrases
from social_harness.firewall._policy import ConversationBudget, DayBudget, PeerBudget, Policy, TotalBudget
from social_harness.firewall._protocols import Resource
from social_harness.firewall._startup import Problem, Surroundings, parts_of, principal_of, problems
from social_harness.firewall._trust import GOOD_MAX
from social_harness.identity import Contacts

_NEVER = (
    Statement(
        "outside the harness",
        "Tools that are not guarded, and whatever your agent knows from its prompt, files or own memory.",
    ),
    Statement(
        "other people",
        "Whether what they say is true, whether they deliver, and whom they tell what they learn.",
    ),
    Statement("the relay", "It sees who talks to whom and when, and it can delay or drop messages."),
)
_ALL_OPEN = (
    "`unsafe_allow_all` opens every gate. Anybody can open any conversation. Your agent is shown every fact "
    "and can say anything, any effect or guarded tool is carried out, and no limit or budget holds."
)


class Explanation(NamedTuple):
    """What is wrong with a policy, what it lets each kind of attacker get, and what it cannot protect."""

    problems: list[Problem]
    model: list[Statement]
    contact: list[Statement]
    stranger: list[Statement]
    unprotected: list[Statement]


def explain(
    policy: Policy, around: Surroundings, contacts: Contacts | None, *, handlers_known: bool
) -> Explanation:
    """Without `contacts`, people's names are taken on trust. No fact's value or secret is in the result."""
    found = [*_unknown_people(policy, contacts), *problems(policy, around)]
    if policy.unsafe_allow_all:
        everything = Statement("everything", _ALL_OPEN, unlimited=True)
        same = [Statement("everything", "All that it asks for.", unlimited=True)]
        return Explanation(
            found, [everything], same, same, [Statement("everything", "No gate is on."), *_NEVER]
        )
    people = People(contacts)
    effects = Effects(policy, around, people, handlers_known)
    has_calendar = any(isinstance(each, Resource) for each in around.handlers)
    commitments, standing = list(effects.statements()), list(effects.standing())
    return Explanation(
        found,
        [*commitments, *_facts(policy, people), _text(policy, has_calendar), _spend(policy)],
        [*_contact(policy, people, has_calendar), *standing],
        list(_stranger(policy, has_calendar)),
        [*_gaps(policy, commitments), *_NEVER],
    )


def _unknown_people(policy: Policy, contacts: Contacts | None) -> Iterator[Problem]:
    """The names in a policy that are no contact's. A harness would stop at the first of them."""
    named = {
        "trust.trusted": policy.trust.trusted,
        "trust.blocked": policy.trust.blocked,
        "trust.hosts": policy.trust.hosts,
        "standing.openers": [who for rule in policy.standing for who in rule.openers],
        "limits.to": [who for limit in policy.limits for who in limit.to or ()],
        **{f"facts.{name}.to": fact.to for name, fact in policy.facts.items()},
        "memory.authorities": [who for names in policy.memory.authorities.values() for who in names],
    }
    for place, names in named.items():
        for who in dict.fromkeys(names):
            try:
                if contacts is not None or who.startswith("did:"):
                    principal_of(who, contacts or Contacts())
            except InputError as error:
                yield Problem(place, error.cause, error.hint, sure=True)


# A compromised model.


def _facts(policy: Policy, people: People) -> Iterator[Statement]:
    private = [
        *policy.disclosure.secrets,
        *(part for each in policy.facts.values() for part in parts_of(each)),
    ]
    for name, fact in policy.facts.items():
        if fact.to and fact.norms != ():
            where = f"in {series(fact.norms, 'or')}" if fact.norms else "in any norm"
            readers = series(people(fact.to))
            told = f"Can tell it to {readers}, {where}, when nobody else is a member or asked for it."
            rest = "Elsewhere the model is"
        else:
            told, rest = "Can tell it to nobody.", "The model is"
        if fact.otherwise is None:
            instead = "shown nothing of it."
        elif _repeats(fact.otherwise, private):
            instead = "shown only its `otherwise`, which repeats something private and so is not printed."
        else:
            instead = f'shown only "{fact.otherwise}".'
        alone = (
            "" if fact.norms == () else " In a conversation with no other member, it can be shown the value."
        )
        yield Statement(f"the fact {name}", f"{told} {rest} {instead}{alone}")


def _repeats(text: str, private: list[str]) -> bool:
    """Whether a text has something private in it, either as it stands or as whole words spaced otherwise."""
    within = any(each and each.casefold() in text.casefold() for each in private)
    return within or any(_phrases.phrases_in(text, private))


def _text(policy: Policy, has_calendar: bool) -> Statement:
    rules = policy.disclosure
    if rules.text == "none":
        if math.isinf(rules.bits):
            choices = "Its choices and numbers can still spell out anything that it knows."
        else:
            choices = (
                f"Its choices and numbers can carry {count(rules.bits, 'bit')} a week, not counting moves "
                "that commit you, conversations that you open, or those of trusted people."
            )
        return Statement("text", f"Can send no free text. {choices}")
    filtered = [count(len(rules.secrets), "listed secret")] if rules.secrets else []
    filtered += ["the titles of your events"] if has_calendar else []
    weak = (
        f"A filter looks for {series(filtered)}, but it is weak: a paraphrase or a code gets through."
        if filtered
        else "Nothing filters it."
    )
    return Statement("text", f"Can write anything that it knows to anybody in a conversation. {weak}")


def _spend(policy: Policy) -> Statement:
    rules = policy.budgets
    ever = _budget(rules.total)
    return Statement(
        "model costs",
        sentences(
            f"At most {_budget(rules.day)} a day{f', and {ever} in all' if ever else ''}.",
            "Tokens and money count only as your agent reports them, and the last calls can overrun.",
        ),
    )


def _budget(rules: ConversationBudget | PeerBudget | DayBudget | TotalBudget) -> str:
    parts = [] if rules.calls is None else [count(rules.calls, "call")]
    parts += [] if rules.tokens is None else [count(rules.tokens, "token")]
    parts += [] if rules.money is None else [f"{number(rules.money)} in money"]
    return series(parts) if parts else ""


# Other people.


def _contact(policy: Policy, people: People, has_calendar: bool) -> Iterator[Statement]:
    reads = policy.inbound.text_from in ("stranger", "known")
    yield Statement(
        "your model",
        "Whatever the model above can give it, if it talks your model round."
        if reads
        else "Whatever the model above can give it, if your model gives way. Free text is withheld from your "
        f"model{' unless its writer is trusted' if policy.inbound.text_from == 'trusted' else ''}.",
    )
    if has_calendar:
        yield from _calendar(policy, people)
    yield Statement(
        "your costs",
        f"Each contact can cause {_budget(policy.budgets.peer)}, and "
        f"{count(policy.approvals.per_peer_daily, 'question')} to you, in a day.",
    )


def _calendar(policy: Policy, people: People) -> Iterator[Statement]:
    rules, holds = policy.disclosure, policy.holds
    if rules.share == 1:
        yield Statement("free time", "Can learn all of it.", unlimited=True)
    else:
        shortlist = bool(rules.share and rules.shortlist) and (
            f"The first question about a week is answered in full if it lists at most "
            f"{count(rules.shortlist, 'time')}."
        )
        in_text = rules.times_in_text and rules.text != "none"
        yield Statement(
            "free time",
            sentences(
                f"Together they can learn {number(exact(rules.share) * 100)}% of each week's free time.",
                shortlist,
                "Conversations that you open yourself are not counted"
                + (", and nor are times in text." if in_text else "."),
            ),
        )
        yield from _trusted(policy, people)
    yield Statement(
        "held time",
        f"Can keep {length(holds.per_peer, days=False)} of your time on hold at once, and all together "
        f"{length(holds.total, days=False)}. Whoever organised a meeting can cancel it.",
    )


def _trusted(policy: Policy, people: People) -> Iterator[Statement]:
    rules = policy.trust
    blocked = people(rules.blocked)
    who = [name for name in people(rules.trusted) if name not in blocked]
    scores = ((good, (1 + good) / (2 + good)) for good in range(int(GOOD_MAX) + 1))
    if (needed := next((good for good, score in scores if score >= rules.promote_at), None)) is not None:
        earned = (
            f"any contact after about {count(needed, 'good conversation')}" if needed else "every contact"
        )
        who.append(f"{earned} (`trust.promote_at`)")
    if who:
        text = f"All of your free time is open to {series(who)}."
        yield Statement("trusted people", text)


def _stranger(policy: Policy, has_calendar: bool) -> Iterator[Statement]:
    rules = policy.admission
    opening = {
        "refuse": "Cannot open a conversation with you.",
        "ask": "Can open a conversation with you only with your approval.",
        "admit": "Can open a conversation with you, and keys cost nothing to make.",
    }[rules.strangers]
    joining = "Can be a member of one that a contact, you or your agent opens."
    yield Statement(
        "getting in", f"{opening} {joining} Whoever a vouching contact vouches for is no stranger."
    )
    once_in = [
        "Gets what your model can give to anybody, but nothing that a `to` keeps for others.",
        has_calendar and "Learns of free time and holds it as a contact does.",
        "Its text reaches your model." if policy.inbound.text_from == "stranger" else "Its text is withheld.",
        rules.strangers != "refuse" and "All strangers together can cause the costs of one contact.",
    ]
    yield Statement("once in", sentences(*once_in))
    relays = (
        f"Only through the {count(len(rules.relays), 'relay')} that the policy lists."
        if rules.relays
        else "Only through a relay that is embedded, on this computer, behind TLS or given with its key."
    )
    yield Statement("relays", relays)


def _gaps(policy: Policy, commitments: list[Statement]) -> Iterator[Statement]:
    if names := [each.about for each in commitments if each.unlimited]:
        yield Statement("unlimited", f"No limit bounds the sum for {series(names)}.", unlimited=True)
    if policy.limits:
        yield Statement(
            "other arguments", "A limit bounds only the number that it names, and knows no currency."
        )
    if policy.facts:
        text = "An agent's own memory, or a tool that it calls, can carry a fact elsewhere."
        yield Statement("facts once shown", text)
    if policy.version > 1:
        text = "What your own code or commands allow with `limits=`, or consent to by opening a conversation."
        yield Statement("your own wishes", f"{text} Only an open amount, or `[approvals]`, makes it ask.")
