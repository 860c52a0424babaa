import codecs

import pytest

from social_harness.norms import Norm, NormError
from tests.norms.writing import BASE, EARLY, LATE, changed, opened

GUARD = "pick[chair].act == 'take'"


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("{ask[m].act for m in members}", ["name", "offer", "silent"]),
        ("[ask[m].colour for m in everyone]", ["red"]),
        ("{m: ask[m].price for m in members}", {"bo": -1, "cy": 0, "di": 0}),
        ("(members | {chair}) - {ask[m].friend for m in members}", ["bo", "cy", "di"]),
        ("{m for m in members if ask[m].sure} & everyone", ["bo"]),
        ("sum(weight[m] for m in members)", 5),
        ("sum({weight[m] for m in members})", 3),
        ("count(m for m in members if weight[m] == 2)", 2),
        ("argmax(weight[m] for m in members)", "cy"),
        ("argmax(1 for m in members if weight[m] > 9)", None),
        ("max(weight[m] for m in members if weight[m] > 9)", 0),
        ("min(limit, 2 * limit, 7) - max(1, -3)", 4),
        ("[min(slots), max(slots)]", [EARLY, LATE]),
        ("{s for s in slots if s > min(slots)}", [LATE]),
        ("pick[chair].slot < min(slots)", True),
        ("1 < limit <= 5 and implies(limit == 0, False)", True),
        ("'green' if members <= everyone else 'red'", "green"),
        ("opener == chair", True),
    ],
)
def test_expressions(source, value):
    fold = opened(BASE + f'[define]\nit = "{source}"')
    fold.act("bo", "offer", {"free": [LATE], "price": -1, "colour": "red", "sure": True})
    fold.act("cy", "name", {"friend": "ada", "tag": None})
    fold.timeout()
    assert fold.values()["it"] == value


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("acts.pass = {}", 'acts.pass.fields.price = "maybe(tags)"', "`price` is .* but .* in another act"),
        (GUARD, "ask.act == 'pass'", r"many speakers(?s:.*)ask\[m\].act"),
        (GUARD, "ask.price > 0", "many speakers"),
        ('by = "chair"', 'mode = "seeled"\nby = "chair"', "did you mean 'sealed'"),
        ("acts.drop = {}", 'acts.drop.approval = "principle"', "did you mean 'principal'"),
        ("acts.drop = {}", 'acts.drop.requires = ["True"]', "did you mean 'require'"),
        ("acts.drop = {}", 'acts.drop.holds = "slot"', "no field `slot`"),
        ('within = "1m"', 'within = "10 moments"', "not a duration"),
        ('within = "1m"', 'within = "soon"', "neither a duration nor"),
        ('who = "pick[chair].team"', 'who = "limit"', "not a member"),
        ('who = "pick[chair].team"', 'consent = "pick.tack", who = "chair"', "did you mean 'pick.take'"),
        ('"date-time"', '"datetime"', "did you mean 'date-time'"),
        ('chair = "one"', 'chair = "once"', "did you mean 'one'"),
        ('{ go = "pick" }', '{ go = "ask", max = 0 }, { go = "pick" }', "from 1 to 100, not 0"),
        ('{ go = "pick" }', '{ go = "pikc" }', "did you mean 'pick'"),
        ('{ go = "pick" }', '{ if = "True", go = "pick" }', "last `next` must have no `if`"),
        (GUARD, "pick[chair].act == 'taek'", "did you mean 'take'"),
        (GUARD, "pick[chair].act == take", "put it in quotes"),
        (GUARD, "len(membres) > 1", "did you mean 'members'"),
        (GUARD, "limit / 2 > 1", "3 \\* part"),
        (GUARD, "pick[chair].slot == chair", "different types"),
        (GUARD, "honest(chair)", "only a claim can read"),
        (GUARD, "pick[chair].act = 'take'", "not an expression"),
        ('norm = "test"', 'version = 3\nnorm = "test"', "upgrade"),
        ('limit = "int(0, 5)"', 'limit = "int(0, pick.share[chair])"', "no step has happened"),
    ],
)
def test_an_error_gives_its_file_line_cause_and_a_suggestion(old, new, message):
    with pytest.raises(NormError, match=message) as caught:
        Norm.parse(changed(old, new), "mine.toml")
    assert caught.value.place == f"mine.toml:{BASE[: BASE.index(old)].count(chr(10)) + 1}"


@pytest.mark.parametrize(
    ("swaps", "message"),
    [
        ((GUARD, "any(ask[m].sure for m in members)"), "some members cannot see"),
        (("weight[me]", "ask[chair].price"), "cannot see"),
        (
            ("acts.pass = {}", 'acts.pass.require = ["all(ask[m].sure for m in members)"]'),
            "`members` cannot see",
        ),
    ],
)
def test_nobody_reads_a_private_field_that_it_cannot_see(swaps, message):
    with pytest.raises(NormError, match=message):
        Norm.parse(changed('by = "members"', 'by = "members"\nto = "chair"', *swaps))


@pytest.mark.parametrize("domain", ["text(9)", "json()"])
def test_rules_cannot_read_text_or_json(domain):
    with pytest.raises(NormError, match="rules cannot read"):
        Norm.parse(changed('"bool"', f'"{domain}"', GUARD, "ask[chair].sure == ask[chair].sure"))


def test_a_definition_is_worked_out_anew_for_each_set_it_is_given():
    define = '[define]\n"load(S)" = "sum(weight[m] for m in S)"\nit = "[load(members), load([chair])]"'
    assert opened(BASE + define).values()["it"] == [0, 5]


def test_a_norm_may_give_the_name_opener_its_own_meaning():
    assert opened(BASE + '[define]\nopener = "limit"\nit = "opener + 1"').values()["it"] == 6


def test_the_hash_ignores_comments_and_order_but_not_prose():
    head, _, ends = BASE.partition("[ends]")
    reordered = head.replace("[params]", f"[ends] # moved{ends}[params]")
    assert Norm.parse(BASE).hash == Norm.parse(reordered).hash != Norm.parse(f'about = "Hi"\n{BASE}').hash


@pytest.mark.parametrize(
    "saved",
    [codecs.BOM_UTF8 + BASE.encode(), BASE.replace("\n", "\r\n").encode(), BASE.encode("utf-16")],
    ids=len,
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (path := tmp_path / "mine.toml").write_bytes(saved)
    assert Norm.load(path).hash == Norm.parse(BASE).hash


def test_a_changed_copy_does_not_pass_for_a_bundled_norm():
    text = Norm.load("Group_Meeting").text
    assert Norm.parse(text).bundled
    assert not Norm.parse(text.replace(">= quorum", ">= 0")).bundled


def test_the_drafts_load_unchanged(shared):
    assert len({Norm.load(path).hash for path in (shared / "norms/drafts").glob("*.toml")}) == 10
