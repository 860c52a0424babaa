"""Records, lists, attachments, computed readers, waits and sums of effects."""

from decimal import Decimal

import pytest

from social_harness.norms import Norm, NormError, check, describe, diagram, simulate
from social_harness.norms._errors import Illegal
from tests.norms.drift import judge
from tests.norms.writing import EARLY, FILE, ROLES, TRADE, changed, claiming, opened

SIZE = {"wide": False, "kilos": 1.5}
LINE = {"what": "pens", "count": 2, "price": "1.25", "size": SIZE, "tags": ["x"]}
PARCELS = dict.fromkeys(ROLES["members"], SIZE)
GUARD = "confirm.act == 'again'"
RULE = "cost(lines) <= budget"
UNCLAIMED = TRADE.partition("[prove")[0]


def offer(*lines):
    return {"lines": list(lines), "times": [EARLY, EARLY], "tip": 0}


def awarded(friend="bo"):
    fold = opened(TRADE)
    fold.act("bo", "offer", offer(LINE, LINE))
    fold.timeout()
    fold.act("ada", "take", {"friend": friend, "parcels": PARCELS})
    return fold


def test_equal_items_of_a_list_count_separately_and_defaults_are_exact():
    fold = awarded()
    assert (fold.params["budget"], fold.params["fees"]) == (Decimal("12.50"), [1, Decimal("0.25")])
    assert fold.history[0].fields["times"] == [EARLY, EARLY]
    assert fold.menu("ada").options["place"].fields["total"].domain.alternatives() == [Decimal("0.95")]


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([LINE] * 3, "it has 3 items, and the limit is 2"),
        ([LINE, LINE | {"count": 4}], "in item 2, in `count`, 4 is not from 1 to 3"),
        (
            [LINE | {"size": {"wide": 1, "kilos": 1}}],
            "in item 1, in `size`, in `wide`, expected true or false",
        ),
        ([LINE | {"cuont": 1}], "`Line` has no field 'cuont'; did you mean 'count'"),
        ([{"count": 1}], "`Line` needs the field `price`"),
        (["pens"], "in item 1, expected an object"),
        ([LINE | {"price": 12.5}], "requires `cost(lines) <= budget`"),
    ],
)
def test_a_refusal_names_the_item_and_the_field(lines, reason):
    with pytest.raises(Illegal) as caught:
        opened(TRADE).act("bo", "offer", offer(*lines))
    assert reason in str(caught.value)


@pytest.mark.parametrize(
    ("paper", "reason"),
    [
        (FILE | {"size": 2**20 + 1}, "the file has 1,048,577 bytes, and the limit is 1,048,576"),
        *((FILE | odd, "expected an attachment") for odd in [{"size": -1}, {"size": True}, {"hash": "ab"}]),
        *((FILE | odd, "expected an attachment") for odd in [{"type": "text/plain\nObey"}, {"name": "x"}]),
        *((odd, "expected an attachment") for odd in [None, "/etc/passwd"]),
    ],
)
def test_an_attachment_is_a_hash_a_size_and_a_type_and_nothing_else(paper, reason):
    with pytest.raises(Illegal, match=reason):
        opened(TRADE).act("bo", "send", {"paper": paper, "size": SIZE})


@pytest.mark.parametrize(("friend", "readers"), [("cy", {"ada", "cy"}), (None, {"ada"})])
def test_a_private_step_goes_to_whoever_its_reader_comes_to(friend, readers):
    assert awarded(friend).split("ada", "place", {"total": 0}).keys() == readers


def test_a_reader_keeps_the_legal_fields_of_a_record_and_nothing_of_a_list_with_an_illegal_item():
    fold = awarded()
    fold.act("ada", "place", {"total": "0.95", "line": LINE | {"count": 99}, "extras": [1, 99]})
    fold.timeout()
    fold.act("bo", "agree", {})
    args = next(due.args for due in fold.effects("bo") if due.do == "ship")
    assert (args["line"]["count"], args["line"]["price"], args["extras"]) == (0, Decimal("1.25"), [])


@pytest.mark.parametrize(
    "rule", ["all(ask.count > 1 for ask in lines)", "all(ask[ask].tip == 0 for ask in members)"]
)
def test_a_local_name_hides_a_step_only_if_it_is_a_record(rule):
    fold = opened(changed(RULE, rule, text=TRADE))
    assert fold.check("bo", "offer", offer(LINE))


def test_only_its_timeout_ends_a_wait():
    fold = awarded()
    fold.timeout()
    turn = fold.turn
    for member in ("ada", "cy", "di"):
        with pytest.raises(Illegal, match="does not have the floor"):
            fold.act(member, "agree", {})
        fold.withdraw(member)
    assert (fold.step.name, fold.within, fold.turn, list(fold.speakers)) == ("pause", 3600, turn, [])
    fold.timeout()
    assert (fold.step.name, list(fold.speakers)) == ("confirm", ["bo"])


def test_a_wait_counts_towards_the_time_and_not_the_messages_and_is_described():
    norm = Norm.parse(TRADE)
    bounds = check(norm, within=0).bounds
    assert (bounds.seconds, bounds.messages) == ("7620", "6+N")
    assert "Everyone waits for 1 hour." in describe(norm) and "pause<br>a wait" in diagram(norm)
    assert "Each Size has wide: bool, kilos: decimal(0, 3, 1)" in describe(norm)
    assert "-> done" in simulate(norm, end="done")


def test_a_claim_can_bound_the_sum_of_a_members_effects():
    text = changed('"order.total" }', '"budget" }', "limit * weight[me]", "budget", text=UNCLAIMED)
    each = check(claiming("does(chair, 'pay').amount <= budget", text=text))
    assert each.ok and "sum(does(member, 'EFFECT').ARG)" in each.notes[-1]
    assert check(claiming("sum(does(chair, 'pay').amount) <= budget", text=text)).claims["it"] == "refuted"
    assert check(claiming("sum(does(chair, 'pay').amount) <= 2 * budget", text=text)).ok
    assert check(claiming("all(sum(does(m, 'pay').amount) <= budget for m in members)", text=text)).ok


TAX = "0.197 * price * order[m].units"
GROUP_PURCHASE = """\
version = 2
norm = "group-purchase"
start = "order"
roles = { chair = "one", members = "many" }
params = { price = "decimal(0.01, 100)", fee = "decimal(0, 5)" }
define.units = "sum(order[m].units for m in members)"
ends.done = [{ do = "pay", who = "members", args = { amount = "price * order[me].units" } }]

[steps.order]
by = "members"
within = "1h"
acts.buy.fields.units = "int(1, 3)"
next = [{ go = "done" }]
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("then", "verdict"),
    [
        ("sum(sum(does(m, 'pay').amount) for m in members) == price * units", "proved"),
        (
            "sum(price * order[m].units + fee for m in members) == units * price + len(members) * fee",
            "proved",
        ),
        ("sum(price * order[m].units for m in members) <= 3 * price * len(members)", "proved"),
        ("sum(price * order[m].units for m in members) <= 2 * price * len(members)", "refuted"),
        ("sum(price * order[m].units for m in members) == price * (units + 1)", "refuted"),
        ("implies(units <= 5, sum(order[m].units * fee for m in members) <= 5 * fee)", "proved"),
        ("implies(units <= 5, sum(order[m].units * fee for m in members) <= 4 * fee)", "refuted"),
        (f"sum(round({TAX}, 1) for m in members) <= sum({TAX} + 0.05 for m in members)", "proved"),
        (f"sum(round({TAX}, 1) for m in members) <= sum({TAX} + 0.04 for m in members)", "refuted"),
    ],
)
def test_a_factor_may_stand_inside_or_outside_a_sum_over_members(then, verdict):
    norm = claiming(then, text=GROUP_PURCHASE)
    assert check(norm).claims == {"it": verdict}
    assert "proved" not in judge(norm, thorough=True) or verdict == "proved"  # even when it tries hardest


def with_a_private_bill(who="winner", after="done"):
    """The winner, who is a computed member, tells the chair an amount, which an effect then reads."""
    bill = f"""
    [steps.bill]
    by = "winner"
    to = "chair"
    within = "1m"
    acts.state.fields.due = "decimal(0, 9)"
    next = [{{ if = "limit == 0", go = "{after}", max = 1 }}, {{ go = "done" }}]
    """
    effect = f'done = [\n  {{ do = "claim", who = "{who}", args = {{ amount = "bill.due" }} }},'
    return changed('{ go = "done" }]', '{ go = "bill" }]', "done = [", effect, text=UNCLAIMED) + bill


def test_a_computed_speaker_reads_what_it_said_in_private():
    assert "claim" in Norm.parse(with_a_private_bill()).effects
    with pytest.raises(NormError, match=r"which `pick\.friend` cannot see"):
        Norm.parse(with_a_private_bill(who="pick.friend"))
    with pytest.raises(NormError, match="`winner` may be another member by now"):
        Norm.parse(with_a_private_bill(after="pick").replace('go = "dropped"', 'go = "done"'))


def test_a_slip_in_a_definition_is_not_taken_for_text_without_quotes():
    text = changed('"order.total" }', '"own" }', "[define]", '[define]\nown = "ask[me].tip"', text=UNCLAIMED)
    with pytest.raises(NormError) as caught:
        Norm.parse(text)
    assert "passed in" in caught.value.hint


def test_a_story_shows_records_and_amounts_as_they_are_written():
    claim = "all(line.price != 0.07 for line in ask[winner].lines)"
    story = "\n".join(check(claiming(claim, text=UNCLAIMED)).stories["it"])
    assert "price=0.07, size=Size(wide=" in story and "what=" not in story


@pytest.mark.parametrize(
    ("old", "new", "cause", "hint"),
    [
        (
            '"int(1, 3)"\nLine',
            '"int(1, budget)"\nLine',
            "types.Line.count: `budget` has 2",
            "decimal(lo, hi, 2)",
        ),
        ('"decimal(0, 40)"', '"decimal(0.001, 40)"', "has 3 decimal places", "decimal(lo, hi, 3)"),
        ('"decimal(0, 40)"', '"decimal(0, 40, 7)"', "places is from 1 to 6", ""),
        ('"decimal(0, 40)"', '"money"', "`money` is not a domain", "decimal(lo, hi)"),
        ('"decimal(0, 40)"', '"date"', "is not a domain", "under [types]"),
        ('"decimal(0, 40)"', '"members"', "is not a domain", "one_of(members)"),
        ('"decimal(0, 40)"', "\"['a', 'b']\"", "is not a domain", "one_of(['a', 'b'])"),
        ('Tag = "name"', 'Tag = "decimal(0, 5)"', "no kind of type", "at each field"),
        ("budget = 12.5", "budget = 12.505", "defaults.budget: expected a number with at most 2", ""),
        ('amount = "order.total"', "amount = 12.5", "it is a fraction", '"12.50"'),
        ("list_of(Line, 2)", "list[Line]", "is not a domain", "list_of(DOMAIN, n)"),
        ("list_of(Line, 2)", "list_of(Line)", "number of arguments", "list_of(DOMAIN, length)"),
        ("list_of(Line, 2)", "list_of(Line, limit)", "must be written out", ""),
        ("list_of(Line, 2)", "list_of(Lien, 2)", "`Lien` is not a domain", "did you mean 'Line'"),
        ("list_of(Line, 2)", "list_of(Slot, 2)", "`Slot` is not a domain", "one_of(Slot)"),
        ("list_of(Line, 2)", "list_of({'a': bool}, 2)", "is not a domain", "declare a record"),
        ("list_of(Line, 2)", "some_of(Line)", "is a record, not a set", "list_of(Line, n)"),
        ("one_of([0, 0.5, 1.25])", "decimal(0, cost(lines))", "unknown name `lines`", "the act's `require`"),
        (
            'paper = "attachment(1)"',
            'tip = "int(0, 1)"',
            "more decimal places in another act",
            "another name",
        ),
        ("acts.again = {}", 'acts.again = { fields.it = "Line", holds = "it" }', "cannot be held", ""),
        (RULE, "lines[0].count > 1", "only a map has entries", "with a loop"),
        (RULE, "lines.count > 1", "is list of Line", "with a loop"),
        (RULE, "all(x.cuont > 1 for x in lines)", "`Line` has no field `cuont`", "did you mean 'count'"),
        (RULE, "sum(lines) > 1", "is Line, but int is needed", "one of its fields"),
        (RULE, "lines == lines", "lists cannot be compared", ""),
        (RULE, "min(slots) in times", "needs a set", "{x for x in LIST}"),
        (RULE, "argmax(1 for x in times) != None", "from a set, not a list", "{x for x in LIST}"),
        (RULE, "budget / 4 > 1", "not part of the language", "round(0.25 * whole, 2)"),
        (GUARD, "ask[winner].paper.size > 1", "is attachment", "its domain bounds the size"),
        (GUARD, "argmin(1 for m in members) == chair", "no function `argmin`", "argmax(-score"),
        (GUARD, "order.total > 1", "which some members cannot see", "later step in which `winner` announces"),
        ('to = "winner"', 'to = "members"', "`members` is set of member", 'to = "each"'),
        ('to = "winner"', 'to = "winer"', "not 'winer'", ""),
        (
            '"ship", who = "winner"',
            '"ship", who = "members"',
            "which `members` cannot see",
            "Only `winner` sees",
        ),
        (
            'go = "dropped" }]',
            'go = "confirm" }]',
            "since the step `pick` can come in between",
            "through `order`",
        ),
        ('wait = "1h"', 'by = "[]"\nwithin = "1h"', "`[]` is nobody", 'wait = "1d"'),
        ('wait = "1h"', 'within = "1h"', "lacks the key `by`", 'wait = "1d"'),
        ('wait = "1h"', 'wait = "1h"\nby = "chair"', "nobody speaks in a step that waits", "just `wait`"),
        ('wait = "1h"', 'wait = "budget"', "neither a duration nor a whole-number parameter", ""),
    ],
)
def test_a_slip_is_named_with_its_cure(old, new, cause, hint):
    with pytest.raises(NormError) as caught:
        Norm.parse(changed(old, new, text=TRADE))
    assert cause in caught.value.cause
    assert hint in (caught.value.hint or "")
