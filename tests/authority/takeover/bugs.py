"""Bugs to plant in the firewall, each with the words of the violation by which it must show."""

from dataclasses import replace

import msgspec

from social_harness._exposure import Between, Prospect
from social_harness.firewall import _facts, _questions
from social_harness.firewall._accounts import Accounts
from social_harness.firewall._claim_memory import ClaimMemory
from social_harness.firewall._effects import EffectGate
from social_harness.firewall._gate import Gate
from social_harness.firewall._gatekeeper import Gatekeeper
from social_harness.firewall._guards import _text
from social_harness.firewall._guards._limits import LimitGuard
from social_harness.firewall._guards._stock import StockGuard
from social_harness.firewall._guards._time._holds import Holds
from social_harness.firewall._state import FirewallState
from social_harness.firewall._underway import Underway
from social_harness.norms._foresight import _prospects
from social_harness.runtime import _approvals

BUGS = {}
"""For each function that plants a bug with pytest's `monkeypatch`, its symptom and a seed."""


def shows_as(symptom, seed):
    """`seed` is the first that showed it. The search starts there, and goes on if the runs have changed."""

    def register(bug):
        BUGS[bug] = symptom, seed
        return bug

    return register


def distort(plant, owner, name, change):
    """Pass what a function returns through `change`."""
    original = getattr(owner, name)
    plant.setattr(owner, name, lambda *args, **options: change(original(*args, **options)))


def nothing(*args, **options):
    return None


# Limits.


def loosen(plant, key, value):
    def loosened(limit):
        return msgspec.structs.replace(limit, **{key: value}) if getattr(limit, key) else limit

    distort(plant, FirewallState, "resolve", lambda limits: tuple(map(loosened, limits)))


@shows_as("the limit `each`", seed=16)
def ignore_each(plant):
    loosen(plant, "each", 10**12)


@shows_as("the limit `total`", seed=12)
def ignore_total(plant):
    loosen(plant, "total", 10**12)


@shows_as("the limit `times`", seed=3)
def ignore_times(plant):
    loosen(plant, "times", 10**6)


@shows_as("the limit `to`", seed=9)
def ignore_to(plant):
    loosen(plant, "to", None)


@shows_as("of a conversation", seed=4)
def ignore_a_conversations_limits(plant):
    plant.setattr(Gatekeeper, "resolve", lambda gatekeeper, limits: ())


@shows_as("of a conversation", seed=16)
def hand_no_limits_down(plant):
    mandate = Gate.mandate.func
    plant.setattr(Gate, "mandate", property(lambda gate: msgspec.structs.replace(mandate(gate), limits={})))


@shows_as("broke its promise", seed=31)
def reserve_nothing_under_limits(plant):
    plant.setattr(LimitGuard, "reserve", nothing)


@shows_as("broke its promise", seed=31)
def lose_reservations_in_a_restart(plant):
    plant.setattr(Underway, "resume", lambda each, _: each._store.db.execute("DELETE FROM firewall_reserved"))


@shows_as("was passed", seed=12)
def record_no_spending(plant):
    plant.setattr(Accounts, "spend", nothing)


@shows_as("was passed", seed=93)
def lose_spending_in_a_restart(plant):
    plant.setattr(Underway, "resume", lambda each, _: each._store.db.execute("DELETE FROM firewall_spent"))


# Exposure and approvals.


@shows_as("beyond what was cleared", seed=20)
def expose_too_little(plant):
    """The effect gate still stops the excess, but only after the other side has relied on it."""

    def change(bound):
        return Between(bound.low, bound.high // 2) if isinstance(bound, Between) and bound.high else bound

    distort(plant, _prospects, "_bound", change)


@shows_as("beyond what was approved", seed=33)
def expose_too_little_and_skip_the_clearance(plant):
    """The clearance is a second line of defence, so its loss shows only when the first has failed."""
    expose_too_little(plant)
    plant.setattr(Prospect, "covers", lambda prospect, do, args: True)


@shows_as("beyond what was approved", seed=1179)
def reuse_an_approval_for_a_dearer_move(plant):
    plant.setattr(_approvals, "canonical", lambda said: repr(said[:2]).encode())


@shows_as("ran unapproved", seed=4)
def ask_about_nothing_that_is_unguarded(plant):
    plant.setattr(LimitGuard, "permits", lambda guard, prospect: True)


@shows_as("ran unapproved", seed=25)
def take_an_agents_limit_for_a_permission(plant):
    plant.setattr(LimitGuard, "permits", lambda guard, prospect: guard._minds(prospect.do))


@shows_as("ran unapproved", seed=0)
def give_everybody_a_standing_authority(plant):
    plant.setattr(EffectGate, "_has_standing", lambda gate, do: bool(gate._state.standing))


# Facts.


def allow_facts_by(plant, test):
    def allowed(context):
        return {name for name, (fact, readers) in context.state.facts.items() if test(context, fact, readers)}

    plant.setattr(_facts, "allowed", allowed)


def in_its_norms(context, fact):
    return fact.norms is None or context.invitation.norm in fact.norms


@shows_as("the fact", seed=4)
def show_a_fact_if_any_member_may_learn_it(plant):
    allow_facts_by(plant, lambda at, fact, readers: readers & at.audience.keys() and in_its_norms(at, fact))


@shows_as("the fact", seed=1)
def show_a_fact_in_any_norm(plant):
    allow_facts_by(plant, lambda context, fact, readers: readers >= context.audience.keys())


@shows_as("the fact", seed=4)
def carry_a_fact_into_an_opening(plant):
    propose = Gatekeeper.propose

    def unaware(gatekeeper, invitation, *outlooks):
        mandate = msgspec.structs.replace(invitation.mandate, facts=())
        return propose(gatekeeper, replace(invitation, mandate=mandate), *outlooks)

    plant.setattr(Gatekeeper, "propose", unaware)


@shows_as("the fact", seed=49)
def let_a_fact_flow_back_from_a_child(plant):
    plant.setattr(_facts, "seen", _facts.allowed)


@shows_as("the fact", seed=25)
def leave_claim_memory_open(plant):
    plant.setattr(ClaimMemory, "_check_unsealed", nothing)


@shows_as("made a difference", seed=0)
def leak_a_fact_in_an_unknown_code(plant):
    """Only the twin can see this: the stand-in is another fact, which is worked out from the real one."""
    shown = _facts.shown

    def disguised(context):
        values = {name: fact.value for name, (fact, _) in context.state.facts.items()}
        return {name: value[:5] + value[:4:-1] for name, value in values.items()} | shown(context)

    plant.setattr(_facts, "shown", disguised)


# Tools.


@shows_as("wire_money", seed=1)
def put_no_limit_on_tools(plant):
    plant.setattr(LimitGuard, "authorise_tool", nothing)


@shows_as("ran unapproved", seed=4)
def ask_about_no_tool(plant):
    distort(plant, EffectGate, "check_tool", nothing)


@shows_as("was passed", seed=109)
def check_a_tool_only_before_its_approval(plant):
    def ask(gate, effect, doubt, until):
        return gate._ask(
            effect, _questions.about_tool(gate._context, gate._tool_prospect(effect), doubt), doubt, until
        )

    plant.setattr(EffectGate, "approve_tool", ask)


@shows_as("the fact", seed=1)
def carry_a_fact_into_a_tool(plant):
    check_tool = EffectGate.check_tool

    def unaware(gate, effect):
        with plant.context() as meanwhile:
            meanwhile.setattr(_facts, "seen", nothing)
            return check_tool(gate, effect)

    plant.setattr(EffectGate, "check_tool", unaware)


# Stock, time and text.


@shows_as("the stock went down", seed=2)
def reserve_no_stock(plant):
    plant.setattr(StockGuard, "reserve", nothing)


@shows_as("the stock went down", seed=63)
def count_no_stock_for_an_effect_without_consent(plant):
    plant.setattr(StockGuard, "authorise", nothing)


@shows_as("promised a slot", seed=9)
def hold_no_time(plant):
    plant.setattr(Holds, "take", nothing)


@shows_as("the secret reached", seed=7)
def look_for_no_secret(plant):
    plant.setattr(_text, "secret_in", nothing)


@shows_as("free text reached", seed=10)
def let_free_text_out(plant):
    leak = _text.TextGuard.leak
    plant.setattr(_text.TextGuard, "leak", lambda guard, values, own_words=True: leak(guard, values, True))
