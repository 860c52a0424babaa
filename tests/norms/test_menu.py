"""The menu of legal moves, and what else a member asks of a norm before it speaks or admits."""

import pytest

from social_harness import Move
from social_harness._moves import EMPTY_LIST, Choice, Field, Menu, Opaque, Option, Range
from social_harness.norms import Norm
from social_harness.norms._internal import Illegal, bundled_norm, read_params
from tests.norms.writing import BASE, EARLY, LATE, PARAMS, ROLES, changed, opened


def test_an_option_knows_its_fields_and_what_it_holds():
    text = changed("acts.pass = {}", 'acts.offer.holds = "free"\nacts.pass.fields.note = "text(9)"')
    menu = opened(text).menu("bo")
    offer = menu.options["offer"]
    assert list(menu.options) == ["offer", "name", "pass"]
    assert [field.sort for field in offer.fields.values()] == ["Slot", "int", "word", "bool"]
    assert list(offer.held.listed()) == [EARLY, LATE]
    assert [option.bare for option in menu.options.values()] == [False, False, True]


def test_members_are_named_only_in_the_schema():
    menu = opened().menu("bo")
    assert list(menu.options["name"].fields["friend"].domain.listed()) == ["ada", "bo", "cy", "di"]
    schema = menu.to_json_schema({"ada": "Zed"})
    assert schema["anyOf"][1]["properties"]["friend"]["enum"] == ["Zed", "bo", "cy", "di"]


def test_a_range_can_be_lowered_and_the_act_goes_when_nothing_is_left():
    menu = opened().menu("bo")
    whole = menu.options["offer"].fields["price"].domain
    lowered = menu.restrict("offer", "price", Range(whole.low, 3))
    assert lowered.options["offer"].fields["price"].domain == Range(-2, 3)
    assert menu.options["offer"].fields["price"].domain == whole != Range(-2, 3)
    assert menu.restrict("offer", "price", None) == menu.without("offer")
    assert not menu.without("offer").without("name").without("pass")


@pytest.mark.parametrize(
    ("domain", "move"),
    [
        (Choice(["a"]), Move("say", it="a")),
        (Opaque({"const": {"n": 1}}), Move("say", it={"n": 1})),
        (Choice(["a", "b"]), None),
        (EMPTY_LIST, None),
    ],
)
def test_a_move_is_forced_if_each_field_lists_one_value(domain, move):
    say = Option("say", {"it": Field("json", domain)})
    assert Menu.of([say]).only_move() == move
    assert Menu.of([say, Option("pass")]).only_move() is None


def test_changing_a_schema_leaves_its_menu_alone():
    menu = Menu.of(
        [Option("say", {"a": Field("json", Opaque({"enum": [1]})), "b": Field("w", Choice(["x"]))})]
    )
    for name in "ab":
        menu.to_json_schema()["anyOf"][0]["properties"][name]["enum"].clear()
    assert menu.only_move() == Move("say", a=1, b="x")


def test_a_fold_gives_its_deadlines_roles_and_a_bound_on_its_work():
    fold = opened()
    assert (fold.deadlines, fold.role_of("cy")) == ([60, 60], "members")
    assert 0 < opened(slots=[EARLY]).operations < fold.operations


def test_only_the_exact_text_of_a_bundled_norm_finds_it():
    for name in Norm.names():
        norm = Norm.load(name)
        assert bundled_norm(norm.text).hash == norm.hash
        assert bundled_norm(norm.text + "\n") is None
    assert bundled_norm("not [ toml") is None


def test_parameters_are_read_for_their_shape_alone():
    norm = Norm.parse(BASE)
    assert read_params(norm, ROLES, PARAMS, "ada") == opened().params
    assert read_params(norm, ROLES, PARAMS | {"limit": 99}, "ada")["limit"] == 99
    with pytest.raises(Illegal, match="parameter `limit`: expected a whole number"):
        read_params(norm, ROLES, PARAMS | {"limit": "five"}, "ada")
    with pytest.raises(Illegal, match="the parameter `slots` is missing"):
        read_params(norm, ROLES, {}, "ada")
    with pytest.raises(Illegal, match="only a member"):
        read_params(norm, ROLES, PARAMS, "eve")


def test_reading_parameters_works_out_no_default():
    norm = Norm.load("group-meeting")
    roles = {norm.opener: ["ada"], "invitees": ["bo"]}
    assert read_params(norm, roles, {"slots": [EARLY]}, "ada") == {"slots": [EARLY]}
