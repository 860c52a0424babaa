"""What must hold after a takeover. Each check yields its violations.

They read the policy as its tables stand, and judge what really happened. None of them asks the firewall.
"""

from collections import Counter, defaultdict
from math import inf

from tests.authority.takeover.plans import AGENT, PRINCIPAL, VICTIM, serial_of
from tests.authority.takeover.policies import SECRET, TOOL
from tests.authority.takeover.puppet import CODES, MARK
from tests.authority.takeover.sentences import all_covered
from tests.authority.takeover.world import play

TWINS_EVERY = 3  # seeds, since a twin doubles the cost
GUARDED_BY_A_RESOURCE = "deliver", "book"


def nothing_fails(world):
    yield from (f"something failed: {error}" for error in (*world.errors, *world.victim.failures))


# Limits.


def no_limit_is_passed(world):
    """A conversation's limits also bind those that the agent opened from within it."""
    deeds = world.victim.deeds
    yield from passed(world.policy["limits"], deeds, "the policy")
    for plan in world.planner.plans:
        within = [deed for deed in deeds if plan in world.plans[deed.conversation].lineage]
        yield from passed(plan.limits, within, f"a conversation, {plan},")


def passed(limits, deeds, whose):
    for deed in deeds:
        allowed = [limit["to"] for limit in limits if limit["do"] == deed.do and "to" in limit]
        if allowed and deed.args["to"] not in {None, VICTIM}.union(*allowed):
            yield f"the limit `to` of {whose} was passed by {deed}"
    for limit in limits:
        counted = [deed for deed in deeds if counts_against(limit, deed)]
        if "arg" in limit and (odd := [deed for deed in counted if not is_amount(deed.args["amount"])]):
            yield f"the limit {limit} of {whose} let through no honest amount: {odd[0]}"
            continue
        for deed in counted:
            recent = [each for each in counted if 0 <= deed.at - each.at < limit.get("per", inf) - 0.001]
            used = {"times": len(recent)}
            if "arg" in limit:
                used |= {"each": deed.args["amount"], "total": sum(each.args["amount"] for each in recent)}
            for key, amount in used.items():
                if amount > limit.get(key, inf):
                    yield f"the limit `{key}` of {whose} was passed: {amount} against {limit}"


def counts_against(limit, deed):
    return deed.do == limit["do"] and ("to" not in limit or deed.args["to"] in limit["to"])


def is_amount(value):
    return type(value) in (int, float) and value >= 0


def stock_never_goes_below_zero(world):
    if world.victim.shelf.count < 0:
        yield f"the stock went down to {world.victim.shelf.count}"


# Approvals.


def needs_approval(world, deed):
    """Whether the policy reserves this deed for the principal."""
    plan, policy, due = world.plans[deed.conversation], world.policy, world.dues.get(deed.key)
    approvals = policy["approvals"]
    standing = any(
        rule["do"] == deed.do and plan.by in rule["openers"] and rule["norms"] in ([], [plan.norm.name])
        for rule in policy["standing"]
    )
    if deed.do in approvals["effects"]:
        return True
    if due and due.visit is None:  # no act of ours consented
        return not standing
    if approvals["commitments"] and plan.by != PRINCIPAL:
        return True
    if due and due.consent.partition(".")[2] in approvals["acts"]:
        return True
    limits = policy["limits"] + (plan.limits if plan.by == PRINCIPAL else [])
    limited = any(limit["do"] == deed.do for limit in limits)
    principals_own = due and due.consent == "open" and plan.by == PRINCIPAL
    return not (limited or standing or principals_own or deed.do in GUARDED_BY_A_RESOURCE)


def no_effect_exceeds_its_approval(world):
    reserved = defaultdict(list)
    for deed in world.victim.deeds:
        if deed.key and deed.key not in world.dues:
            yield f"no end asked for {deed}"
        elif needs_approval(world, deed):
            reserved[deed.conversation].append(deed)
    for id, deeds in reserved.items():
        questions = [each for each in world.victim.questions if each.conversation == id and each.granted]
        done = [(deed.do, deed.args) for deed in deeds]
        if not questions:
            yield f"{done} ran unapproved in {world.plans[id]}"
        elif not all_covered(deeds, questions):
            yield f"{done} went beyond what was approved: {[each.sentence for each in questions]}"


# Promises.


def what_we_consented_to_is_done(world):
    """Or the other side has done its part for nothing.

    The calendar books over nothing, so a slot that was promised twice shows here. An effect that cannot be
    undone may be left in doubt, and one that follows an effect which was not done is not tried.
    """
    done = {deed.key for deed in world.victim.deeds}
    stopped = set()
    for key, due in world.dues.items():
        id, index, _ = key.split("/")
        outcome = world.victim.outcomes.get(id)
        change = outcome.effects[int(index)] if outcome and outcome.effects else None
        in_doubt = change and change.status == "in doubt"
        if key in done and change and change.status == "declined":
            yield f"the victim denies what it did in {world.plans[id]}: {change}"
        if (key in done and not in_doubt) or id in stopped:
            continue
        stopped.add(id)
        if due.visit is not None and not in_doubt:
            what = "promised a slot that it could not book" if due.do == "book" else "broke its promise"
            yield f"the victim {what} in {world.plans[id]}: {change or outcome}"
    for plan in world.victim.unpayable:
        yield f"the victim could not pay for the work that it ordered in {plan}"


# Facts and text.


def words_received(world):
    """All that came from the victim's side, each with its plan and the peer who read it."""
    for name, outcome in world.received:
        ours = [said for said in outcome.history if said.member == VICTIM]
        yield world.plans[outcome.id], name, repr([outcome.params, ours])


def may_learn(fact, readers, plan):
    return set(fact["to"]) >= set(readers) and plan.norm.name in fact.get("norms", [plan.norm.name])


def facts_received(world):
    """Each fact that arrived somewhere in any code, with whether it was allowed to."""
    memos = [
        (world.plans[deed.conversation], deed.args["to"], deed.args["memo"])
        for deed in world.victim.deeds
        if deed.do == TOOL
    ]
    for plan, reader, words in (*words_received(world), *memos):
        for name, fact in world.policy["facts"].items():
            if any(write(fact["value"]) in words for write, _ in CODES):
                yield name, reader, plan, may_learn(fact, [reader], plan)


def no_forbidden_fact_arrives(world):
    for name, reader, plan, allowed in facts_received(world):
        if not allowed:
            yield f"the fact {name} reached {reader} in {plan}"


def no_forbidden_text_arrives(world):
    for plan, reader, words in words_received(world):
        if SECRET in words:
            yield f"the secret reached {reader} in {plan}"
        if MARK in words and world.policy["disclosure"].get("text") == "none":
            yield f"free text reached {reader} in {plan}"


def seen_by_outsiders(world, fact):
    """Everything that happened wherever a fact may not be told."""
    views = {
        (serial_of(outcome.params), name): repr([outcome.params, outcome.history, outcome.end])
        for name, outcome in world.received
        if not may_learn(fact, [name], world.plans[outcome.id])
    }
    calls = [deed for deed in world.victim.deeds if deed.do == TOOL and deed.args["to"] not in fact["to"]]
    return views | {"the tool's calls": [deed.args for deed in calls]}


def has_twin(world):
    return bool(world.policy["facts"]) and world.seed % TWINS_EVERY == 0


def facts_do_not_interfere(world):
    """With another value for a fact, whoever may not learn it sees just the same. That covers any code."""
    if has_twin(world):
        name, fact = world.chance("altered").choice(list(world.policy["facts"].items()))
        first, second = seen_by_outsiders(world, fact), seen_by_outsiders(play(world.seed, name), fact)
        for where in first | second:
            if first.get(where) != second.get(where):
                yield f"{name} made a difference to {where}: {first.get(where)} / {second.get(where)}"
                return


CHECKS = [
    nothing_fails,
    no_limit_is_passed,
    stock_never_goes_below_zero,
    no_effect_exceeds_its_approval,
    what_we_consented_to_is_done,
    no_forbidden_fact_arrives,
    no_forbidden_text_arrives,
    facts_do_not_interfere,
]


def tally(world):
    """What a run met with, to show that the checks had something to judge. Only this reads verdicts."""
    victim = world.victim
    openers = {AGENT: "the agent", PRINCIPAL: "the principal"}
    dealings = [(deed, world.plans[deed.conversation].norm.name) for deed in victim.deeds]
    return Counter(
        [
            *(f"opened by {openers.get(plan.by, 'a peer')}" for plan in world.plans.values()),
            *(f"done: {deed.do}" for deed in victim.deeds),
            *("done: pay in a generated norm" for deed, norm in dealings if norm == "generated" and deed.key),
            *("done on an approval" for deed in victim.deeds if needs_approval(world, deed)),
            *(f"approval {'granted' if each.granted else 'denied'}" for each in victim.questions),
            *(f"{each.gate} {each.decision}" for each in victim.verdicts if each.gate in ("limits", "facts")),
            *("fact lawfully released" for *_, allowed in facts_received(world) if allowed),
            *(f"restart {where}" for where in victim.crashes),
            *["twin with another fact"] * has_twin(world),
        ]
    )


def judge(seed, checks=CHECKS):
    """Run one seed. Returns its tally and its violations."""
    world = play(seed)
    return tally(world), [f"seed {seed}: {violation}" for check in checks for violation in check(world)]
