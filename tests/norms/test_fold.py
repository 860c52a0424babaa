from itertools import combinations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from social_harness.norms import Norm
from social_harness.norms._errors import Illegal
from social_harness.norms._fold import Fold
from tests.norms.writing import BASE, EARLY, LATE, PARAMS, ROLES, changed, opened

OFFER = {"free": [EARLY], "price": 1, "colour": None, "sure": False}
SLOTS = [f"2030-01-07T{hour}:00:00Z" for hour in (10, 11, 12)]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"roles": {"chair": ["ada"], "members": []}}, "at least one member"),
        ({"roles": {"chair": ["ada"], "members": ["ada"]}}, "fills two places"),
        ({"roles": {"chair": ["ada"], "members": ["bo", "bo"]}}, "fills two places"),
        ({"roles": {"chair": ["ada", "ed"], "members": ["bo"]}}, "exactly one member"),
        ({"opener": "bo"}, "in the role `chair` may open"),
        ({"params": PARAMS | {"limit": 6}}, "6 is not from 0 to 5"),
        ({"params": PARAMS | {"limit": True}}, "whole number"),
        ({"params": PARAMS | {"limt": 1}}, "did you mean 'limit'"),
        ({"params": PARAMS | {"weight": {"bo": 1}}}, "lacks an entry for 'cy'"),
        ({"params": PARAMS | {"slots": ["2030-01-07T10:00:00+01:00"]}}, "a date-time like"),
        ({"params": PARAMS | {"weight": {"ada": 1}}}, "expected a member in members, not 'ada'"),
        ({"params": PARAMS | {"tags": ["x"] * 10_001}}, "more than 10,000 items"),
        (
            {"roles": {"chair": ["ada"], "members": [f"m{n}" for n in range(10_000)]}},
            "at most 10,000 members",
        ),
    ],
)
def test_an_opening_that_proofs_do_not_cover_is_refused(change, reason):
    with pytest.raises(Illegal, match=reason):
        Fold(
            Norm.parse(f'opener = "chair"\n{BASE}'),
            **{"roles": ROLES, "params": PARAMS, "opener": "ada"} | change,
        )


def test_a_norm_that_might_never_end_cannot_be_opened():
    with pytest.raises(Illegal, match="might never end"):
        opened(changed('{ go = "dropped" }', '{ go = "ask" }'))


def test_a_deadline_from_a_parameter_is_at_least_a_second():
    text = changed('"1m"', '"limit"')
    assert opened(text, limit=1).within == 1
    with pytest.raises(Illegal, match="`limit`: a deadline must be at least one second"):
        opened(text, limit=0)


def test_defaults_that_read_each_other_need_one_of_them_given():
    text = changed("limit = ", 'a = "bool"\nb = "bool"\nlimit = ', more='[defaults]\na = "b"\nb = "a"')
    assert opened(text, b=True).params["a"] is True
    with pytest.raises(Illegal, match="`a` is missing, and its default depends on itself"):
        opened(text)


@pytest.mark.parametrize(
    ("domain", "good", "bad"),
    [("one_of(Slot)", LATE, None), ("one_of(Tag)", "new", ""), ("one_of(Tag)", "x" * 100, "x" * 101)],
)
def test_the_schema_of_an_open_type_agrees_with_the_fold(domain, good, bad):
    fold = opened(changed("acts.pass = {}", f'acts.pass.fields.it = "{domain}"'))
    schema = Draft202012Validator(fold.menu("bo").to_json_schema())
    assert [schema.is_valid({"act": "pass", "it": value}) for value in (good, bad)] == [True, False]
    assert fold.check("bo", "pass", {"it": good}) == {"it": good}
    with pytest.raises(Illegal, match=r"`pass\.it`"):
        fold.check("bo", "pass", {"it": bad})


def test_exactly_a_value_that_is_missing_asks_for_null():
    fold = opened(changed("acts.drop = {}", 'acts.drop.fields.it = "exactly(ask[chair].colour)"'))
    fold.timeout()
    assert fold.menu("ada").to_json_schema()["anyOf"][-1]["properties"]["it"] == {"type": "null"}
    assert fold.check("ada", "drop", {"it": None}) == {"it": None}


@pytest.mark.parametrize("member", ["cy", "stranger", ["bo"]])
def test_only_someone_who_is_taking_part_can_withdraw(member):
    (fold := opened()).withdraw("cy")
    with pytest.raises(Illegal, match="is not taking part"):
        fold.withdraw(member)
    assert list(fold.speakers) == ["bo", "di"]


@pytest.mark.parametrize(
    ("unread", "total"),
    [([], 5), (["bo"], 4), (["bo", "cy"], 0), (["di"], 5), (["stranger"], 5)],
)
def test_a_duty_takes_unread_private_replies_as_defaults_but_still_sees_their_acts(unread, total):
    duty = """acts.drop.fields.total = "exactly(sum(ask[m].price for m in members))"
acts.drop.require = "count(m for m in members if ask[m].act == 'offer') == 2"
"""
    fold = opened(changed('by = "members"', 'by = "members"\nto = "chair"', "acts.drop = {}", duty))
    fold.act("bo", "offer", OFFER | {"price": 1})
    fold.act("cy", "offer", OFFER | {"price": 4})
    fold.act("di", "pass", {})
    without = [("ask", member) for member in unread]
    assert fold.check("ada", "drop", {"total": total}, without) == {"total": total}
    with pytest.raises(Illegal, match=f"must be exactly {total}"):
        fold.check("ada", "drop", {"total": total + 1}, without)
    assert fold.check("ada", "drop", {"total": 5}) == {"total": 5}


def test_an_allocation_refuses_overlapping_slots():
    roles = {"professor": ["p"], "students": ["s"]}
    with pytest.raises(Illegal, match="overlap"):
        Fold(Norm.load("office-hours"), roles, {"slots": SLOTS, "minutes": 61}, "p")


@pytest.mark.parametrize(
    ("member", "act", "fields", "reason"),
    [
        ("ada", "pass", {}, "does not have the floor"),
        ("bo", "ofer", OFFER, "did you mean 'offer'"),
        ("bo", "offer", OFFER | {"price": 6}, "not from -2 to 5"),
        ("bo", "offer", OFFER | {"free": [SLOTS[0]]}, "is not one of"),
        ("bo", "offer", {"price": 1}, "needs the field `free`"),
        ("bo", "pass", {"price": 1}, "has no field 'price'"),
    ],
)
def test_an_illegal_act_gets_its_reason_and_changes_nothing(member, act, fields, reason):
    fold = opened()
    with pytest.raises(Illegal, match=reason):
        fold.act(member, act, fields)
    assert (list(fold.speakers), fold.turn) == (ROLES["members"], 1)


def test_max_lets_an_edge_be_taken_that_many_times_and_nobody_speaks_after_the_end():
    fold = opened(changed('{ go = "dropped" }', '{ go = "pick", max = 3 }, { go = "dropped" }'))
    while fold.step:
        fold.timeout()
    assert [said.step for said in fold.history].count("pick") == 4
    with pytest.raises(Illegal, match="nobody may speak again"):
        fold.act("ada", "drop", {})


def test_in_a_sealed_step_whoever_does_not_commit_and_reveal_is_silent():
    fold = opened(changed('by = "members"', 'by = "members"\nmode = "sealed"'))
    with pytest.raises(Illegal, match="commits before"):
        fold.act("bo", "pass", {})
    fold.commit("bo", "b")
    fold.commit("cy", "c")
    fold.timeout()
    assert (fold.phase, list(fold.speakers)) == ("reveal", ["bo", "cy"])
    fold.act("cy", "pass", {})
    fold.timeout()
    assert [said.act for said in fold.history] == ["silent", "pass", "silent"]


def test_turns_go_in_order_and_skip_whoever_withdrew():
    fold = opened(changed('by = "members"', 'by = "members"\nmode = "turns"'))
    fold.withdraw("cy")
    assert list(fold.speakers) == ["bo"]
    fold.timeout()
    assert (list(fold.speakers), fold.seconds_max) == (["di"], 240)


def test_a_private_field_outside_its_domain_breaks_a_duty_but_the_act_counts():
    fold = opened(changed('by = "members"', 'by = "members"\nto = "chair"'))
    with pytest.raises(Illegal):
        fold.check("bo", "offer", OFFER | {"price": 99})
    fold.act("bo", "offer", OFFER | {"price": 99})
    fold.timeout()
    assert (fold.history[0].act, "price" in fold.history[0].fields) == ("offer", False)


def test_an_effect_names_the_visit_in_which_its_owner_consented():
    fold = opened(changed('do = "pay"', 'do = "pay", consent = "ask.offer"'))
    fold.act("bo", "offer", OFFER)
    fold.timeout()
    fold.act("ada", "take", {"slot": LATE, "team": ["bo", "cy"], "share": {"bo": 0, "cy": 0, "di": 0}})
    dues = {member: [(due.args, due.visit) for due in fold.effects(member)] for member in ROLES["members"]}
    assert dues == {"bo": [({"amount": 1}, 1)], "cy": [({"amount": 2}, None)], "di": []}


@settings(max_examples=15)
@given(st.lists(st.sets(st.sampled_from(SLOTS)), min_size=1, max_size=4))
def test_every_dutiful_allocation_of_office_hours_seats_as_many_as_possible(offers):
    """The verifier cannot prove this for every size, so it is not among the norm's claims."""
    students = [f"s{number}" for number in range(len(offers))]
    fold = Fold(Norm.load("office-hours"), {"professor": ["p"], "students": students}, {"slots": SLOTS}, "p")
    for student, free in zip(students, offers, strict=True):
        fold.act(student, "available", {"free": sorted(free)})
    possible, allowed = set(), set()
    for seats in product(*([None, *free] for free in offers)):
        taken = [seat for seat in seats if seat]
        possible.add(len(taken) if len(set(taken)) == len(taken) else 0)
        for full in (list(each) for size in range(4) for each in combinations(SLOTS, size)):
            try:
                fold.check("p", "allocate", {"seat": dict(zip(students, seats, strict=True)), "full": full})
            except Illegal:
                continue
            allowed.add(len(taken))
    assert allowed == {max(possible)}
