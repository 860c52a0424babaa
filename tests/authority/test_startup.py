"""A misspelt name, or a protection that cannot work, is reported when the harness starts."""

import logging
import sys
from types import SimpleNamespace

import pytest

from social_harness import Harness, InputError, Move, Norm, Policy, Relay, guarded
from social_harness.firewall import Resource, Stock
from social_harness.scheduling import Calendar
from tests.runtime.society import Ledger, people

ADA, BO = people(2)
PAY = {"do": "pay", "arg": "amount", "each": 5}
RESOURCE = "span", "available", "openings", "secrets", "authority", "cancel"
GATHERING = Norm.parse("""
norm = "gathering"
about = "A guest answers."
start = "answer"
opener = "host"
roles = { host = "one", guest = "one" }
[steps.answer]
by = "guest"
within = "10m"
acts.accepted.about = "Yes."
acts.accepts.about = "Yes, gladly."
next = [{ go = "over" }]
[ends]
over = []
""")


@guarded
def reimburse(amount: int, to: str) -> None:
    """A tool whose arguments are known."""


def harness(settings=None, version=2, agent=None, **options):
    usual = {"relay": Relay(), "contacts": [BO], "approver": lambda request: None}
    usual["effects"] = [Ledger("pay")] if version == 2 else []
    return Harness(ADA, agent, policy=Policy.of(version=version, **settings or {}), **usual | options)


@pytest.fixture
def warnings(caplog):
    """Starts a harness, and gives what it logged."""

    async def start(*args, **options):
        caplog.clear()
        with caplog.at_level(logging.WARNING, "social_harness"):
            async with harness(*args, **options):
                return list(caplog.messages)

    return start


async def refusal(*args, **options):
    with pytest.raises(InputError) as error:
        async with harness(*args, **options):
            pass
    return str(error.value)


def fact(**more):
    return {"facts": {"passport": {"value": "X1234567"} | more}}


SLIPS = [
    ({"approvals": {"effects": ["pya"]}}, "approvals.effects", "'pay'"),
    ({"approvals": {"acts": ["acept"]}}, "approvals.acts", "'accept'"),
    ({"approvals": {"acts": ["bdi"]}}, "approvals.acts", "'bid'"),
    ({"approvals": {"acts": ["alternating-offers.agree"]}}, "approvals.acts", "alternating-offers."),
    ({"standing": [{"do": "boook", "openers": ["Bo"]}]}, "standing", "'book'"),
    ({"standing": [{"do": "pay", "openers": ["Bo"], "norms": ["mine"]}]}, "standing.norms", "its hash"),
    ({"admission": {"refuse": ["group_meeting"]}}, "admission.refuse", "'group-meeting'"),
    ({"admission": {"refuse": ["invitation.guest"]}}, "admission.refuse", "'invitation.guests'"),
    ({"admission": {"params": {"minuts": {"max": 60}}}}, "admission.params", "'minutes'"),
    ({"budgets": {"fallback": ["declin"]}}, "budgets.fallback", "'decline'"),
    ({"budgets": {"fallback": ["invitation.decline"]}}, "budgets.fallback", "'decline'"),
    ({"disclosure": {"secrets": ["Heron", "$"]}}, "disclosure.secrets[1]", "never finds"),
]


@pytest.mark.parametrize(("settings", "place", "hint"), SLIPS)
async def test_a_slip_stops_version_2_and_is_a_warning_in_version_1(warnings, settings, place, hint):
    said = await refusal(settings)
    assert said.startswith(f"policy: {place}: ") and hint in said
    assert [each for each in await warnings(settings, version=1) if f"{place}: " in each and hint in each]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"limits": [PAY | {"do": "pya"}]}, "did you mean 'pay'"),
        ({"limits": [PAY | {"do": "transfer_funds"}]}, "neither an effect nor a guarded tool"),
        ({"limits": [PAY | {"arg": "amonut"}]}, "did you mean 'amount'"),
        ({"limits": [PAY | {"do": "reimburse", "arg": "sum"}]}, "reimburse a number called 'sum'"),
        ({"limits": [PAY | {"to": ["Boo"]}]}, "limits.to: 'Boo' is not a contact"),
        ({"standing": [{"do": "pay", "openers": ["Boo"]}]}, "standing.openers: 'Boo'"),
        (fact(to=["Boo"]), "facts.passport.to: 'Boo'"),
        (fact(norms=["gahter"]), "facts.passport.norms: no bundled norm has the name 'gahter'"),
    ],
)
async def test_a_slip_in_a_limit_or_a_fact_stops_the_harness(settings, message):
    said = await refusal(settings)
    assert message in said and "X1234567" not in said


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"limits": [PAY | {"total": 9}]}, {}, "limits: the harness has no journal"),
        ({"limits": [{"do": "pay", "times": 1}]}, {}, "limits: the harness has no journal"),
        ({"budgets": {"total": {"calls": 9}}}, {}, "budgets.total: the harness has no journal"),
        ({"approvals": {"commitments": True}}, {"approver": None}, "no approver"),
        ({"approvals": {"commitments": True}}, {"approver": None, "version": 1}, "no approver"),
        ({"admission": {"strangers": "ask"}}, {"approver": None}, "no approver"),
        ({"inbound": {"flagged": "withdraw"}}, {}, "no screen"),
        ({"limits": [{"do": "deliver"}]}, {}, "no handler or guarded tool here carries out 'deliver'"),
        ({"limits": [PAY | {"arg": "price"}]}, {}, "a number called 'price'"),
        ({"budgets": {"fallback": ["bid"]}}, {}, "never a fallback"),
        ({"limits": [PAY], "unsafe_allow_all": True}, {}, "protect nothing"),
        (fact(otherwise="It is x 1234567."), {}, "its `otherwise` has the value in it"),
        (fact(), {"brief": "My passport is X1234567"}, "the brief has the value in it"),
        (
            {},
            {"relay": SimpleNamespace(connect=Relay().connect, pinned=False)},
            "every conversation is refused",
        ),
    ],
)
async def test_what_cannot_work_but_may_be_meant_is_one_warning(warnings, settings, options, message):
    [said] = await warnings(settings, **options)
    assert message in said and "1234567" not in said


async def test_a_sound_policy_starts_in_silence(warnings, tmp_path):
    settings = {
        "limits": [PAY | {"do": "Pay", "total": 9, "to": "bo"}, PAY | {"do": "reimburse"}],
        "approvals": {"acts": ["Accept", "invitation.accept"], "effects": ["pay"]},
        "admission": {"refuse": ["bounded-chat", "case.judges"], "params": {"minutes": {"max": 60}}},
        "standing": [{"do": "pay", "openers": ["Bo"], "norms": ["contract-net", GATHERING.hash]}],
        "budgets": {"fallback": ["Quit", "pass"]},
        "facts": {"home": {"value": {"street": "Mill Lane", "city": "Leeds"}, "otherwise": "Leeds"}},
    }
    assert await warnings(settings, effects=[Ledger("pay"), Calendar()], journal=tmp_path / "j.db") == []


async def test_version_1_names_every_handler_with_no_limit_in_one_warning(warnings):
    effects = [Ledger("pay", "refund"), Calendar(), Ledger("amend"), shop("uses", "left")]
    [said] = await warnings(version=1, effects=effects)
    assert "for Ledger (pay, refund), Ledger (amend);" in said
    assert await warnings(version=1, effects=[Calendar()]) == []


@pytest.mark.parametrize(
    "settings",
    [
        {"approvals": {"acts": ["accepted", "pay", "gathering.accepts"]}},
        {"admission": {"refuse": ["gathering", "gathering.guest"], "params": {"items": {"max": 3}}}},
        fact(norms=["gathering"]),
    ],
)
async def test_a_word_that_only_resembles_a_bundled_one_is_a_warning(warnings, settings):
    said = await warnings(settings)
    assert said and all("no bundled norm has" in each for each in said)


async def test_listing_a_norm_makes_any_of_its_names_usable():
    relay, asked, seen = Relay(), [], []
    settings = {"approvals": {"acts": ["accepts"]}, **fact(to=["Bo"], norms=["gathering"])}
    assert "`admission.norms`" in await refusal(settings)

    async def agent(turn):
        seen.append(dict(turn.facts))
        return Move("accepted" if turn.refused else "accepts")

    settings |= {"admission": {"norms": [GATHERING.hash]}, "limits": [PAY | {"do": "tip"}]}
    async with (
        harness(settings, agent=agent, relay=relay, approver=asked.append),
        Harness(BO, relay=relay, contacts=[ADA]) as host,
    ):
        await host.run(GATHERING, roles={"guest": "Ada"})
    assert len(asked) == 1 and seen[0] == {"passport": "X1234567"}
    assert "did you mean 'pay'" in await refusal(settings | {"limits": [PAY | {"do": "pya"}]})


def wrapper(*, without=""):
    """A calendar behind a class of the user's own."""
    calendar = Calendar()
    methods = {
        name: staticmethod(getattr(calendar, name)) for name in (*RESOURCE, "apply") if name != without
    }
    return type("Wrapper", (), {"handles": calendar.handles, "reversible": True, **methods})


def shop(*methods, base=object):
    known = {"uses": lambda self, do, args: {}, "left": lambda self, thing: 1}
    members = {"handles": (), "reversible": True} | {name: known[name] for name in methods}
    return type("Shop", (Ledger, base), members)("deliver")


@pytest.mark.parametrize("method", RESOURCE)
async def test_a_calendar_wrapper_that_lacks_a_method(warnings, method):
    message = f"Wrapper looks like a Resource, but is without {method}"
    assert message in await refusal(effects=[wrapper(without=method)()])
    assert message in (await warnings(version=1, effects=[wrapper(without=method)()]))[0]


async def test_a_method_that_is_inherited_from_the_protocol_does_not_count():
    class Inheriting(wrapper(without="span"), Resource):
        pass

    assert "is without span" in await refusal(effects=[Inheriting()])
    assert "is without left" in await refusal(effects=[shop("uses", base=Stock)])


async def test_a_method_that_the_firewall_cannot_wait_for():
    class Slow(wrapper()):
        async def available(self, values, params):
            return values

    assert "cannot wait for available" in await refusal(effects=[Slow()])


async def test_a_wrapper_that_delegates_is_guarded_or_reported(warnings):
    class Delegating:
        def __getattr__(self, name):
            return getattr(Calendar(), name)

    if sys.version_info >= (3, 12):
        assert "__getattr__" in await refusal(effects=[Delegating()])
    else:
        assert isinstance(Delegating(), Resource) and await warnings(effects=[Delegating()]) == []


async def test_a_stock_that_lacks_a_method(warnings):
    assert "Shop looks like a Stock, but is without left" in await refusal(effects=[shop("uses")])
    [said] = await warnings(effects=[shop("left")])  # a wallet might have that name by chance
    assert "is without uses" in said


@pytest.mark.parametrize("attributes", [{}, {"pinned": lambda: False}])
async def test_a_transport_that_does_not_say_whether_it_is_pinned(warnings, attributes):
    relay = Relay()
    transport = SimpleNamespace(connect=relay.connect, **attributes)
    assert "whether its relay's key is pinned" in await refusal(relay=transport)
    [said] = await warnings(version=1, relay=transport)
    assert "any relay that it reaches is accepted" in said
    assert await warnings({"admission": {"relays": [BO.card.principal]}}, relay=transport) == []


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("limit", "message"),
    [
        (PAY | {"do": "pya"}, "did you mean 'pay'"),
        (PAY | {"do": "book"}, "neither an effect of this norm"),
        (PAY | {"arg": "price"}, "no number called 'price'"),
        (PAY | {"to": ["Boo"]}, "'Boo' is not a contact"),
        (PAY | {"eahc": 1}, "did you mean 'each'"),
        ({"do": "pay", "each": 1}, "they go together"),
    ],
)
async def test_a_slip_in_a_conversations_own_limits(version, limit, message):
    terms = {"roles": {"seller": "Bo"}, "params": {"item": "Lamp", "list_price": 9}}
    async with harness(version=version) as ours:
        for call in (ours.run, ours.start):
            with pytest.raises(InputError, match=message):
                await call("alternating-offers", **terms, limits=[limit])
