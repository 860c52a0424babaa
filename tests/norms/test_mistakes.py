"""What a first-time author gets wrong, and what they are told."""

import pytest

from social_harness import InputError
from social_harness.norms import Norm, NormError, check, describe, simulate
from tests.norms.writing import BASE, changed, claiming

GUARD = "pick[chair].act == 'take'"
LIMIT = '"int(0, 5)"'


@pytest.mark.parametrize(
    ("old", "new", "cause", "hint"),
    [
        ('chair = "one"', "chair = 1", 'roles.chair: it is a whole number, but "one" or "many"', ""),
        ("acts.drop = {}", "acts.drop.approval = true", "acts.drop.approval: it is true or false, but", ""),
        ("acts.drop = {}", "acts.drop = true", "but a table is needed", "write {}"),
        ('by = "chair"', 'by = ["chair"]', "pick.by: it is a list", "one expression"),
        ('by = "chair"', 'to = ["chair"]\nby = "chair"', "pick.to: it is a list", "one role"),
        ('within = "1m"', "within = 10:00:00", "a date or time, but text in quotes or a whole number", ""),
        ('[{ go = "pick" }]', '"pick"', "ask.next: it is text in quotes", 'go = "NAME"'),
        ('do = "pay"', 'do = "pay", consent = true', "ends.done.consent", '"step.act"'),
        ("dropped = []", "dropped = {}", "ends.dropped: it lacks the key `do`", "[] for no effects"),
        ('"bool"', '["a", "b"]', "offer.fields.sure: it is a list", "one_of(['a', 'b'])"),
        (LIMIT, '"int"', "`int` is not a domain", "int(lo, hi)"),
        (LIMIT, '"float(0, 5)"', "is not a domain", "decimal(lo, hi); that needs `version = 2`"),
        (LIMIT, '"oneof(tags)"', "is not a domain", "did you mean 'one_of'"),
        (LIMIT, '"Slot"', "`Slot` is not a domain", "one_of(Slot)"),
        ("int(1, 3) for", "text for", "`text` is not a domain", "text(n)"),
        ("limit = ", 'require = "limit > 0"\nlimit = ', "is not a domain", "above the first [table]"),
        ('"weight[me]"', '"EUR"', "unknown name `EUR`", "\"'EUR'\""),
        ('"weight[me]"', '"Team dinner"', "'Team dinner' is not an expression", "\"'Team dinner'\""),
        ('"weight[me]"', '"limt"', "unknown name", "did you mean 'limit'"),
        (GUARD, "end == done", "unknown name `done`", "put it in quotes"),
        (GUARD, "honest(members)", "but member is needed", "all(... for m in members)"),
        (GUARD, "sum(weight) > 1", "but set is needed", "by its keys"),
        (GUARD, "sum(weight.values()) > 1", "a map has no methods", "by its keys"),
        ('norm = "test"', 'norm = "My test"', "is not a name", "hyphens"),
        ('{ go = "pick" }', '{ go = "ask" } { go = "pick" }', "not valid TOML", "a comma"),
        (GUARD, "cuont(members) > 1", "there is no function `cuont`", "did you mean 'count'"),
        (GUARD, "ask == 'pass'", "`ask` is a step, not a value", "ask[member].act"),
        (GUARD, "pick.slot.hour > 9", "`.hour` must follow a step", "step[member].hour"),
        (GUARD, "pick.slto == None", "no act in `pick` has a field `slto`", "did you mean 'slot'"),
        (GUARD, "pick.act == \u2018take\u2019", "must be ASCII", "straight quotes"),
        (GUARD, "limit > 0.5", "0.5 is not allowed", "numbers are whole"),
        (GUARD, "limit < 9007199254740992", "is not allowed", "at most 9,007,199,254,740,991"),
        (GUARD, "chair < chair", "cannot be ordered", "numbers and date-times"),
        (GUARD, "weight == pick.share", "maps cannot be compared", "a[k] == b[k]"),
        (GUARD, "all(a == b for a in tags for b in tags)", "has one `for`", "nest them"),
        (GUARD, "all(ask[me].sure for me in members)", "other than `me`", ""),
        (GUARD, "{chair: 1 for m in members}[chair] > 0", "key is the name after `for`", "{k: ... for k"),
        (GUARD, "implies(True)", "number of arguments is wrong", "implies(a, b)"),
        (GUARD, "count(ask[m].sure for m in members) > 1", "not clear what to count", "x in S if"),
        (GUARD, "sum([limit, limit]) > 1", "equal numbers count once", "a + b"),
        (GUARD, "argmax(n for n in [1, 2]) > 1", "argmax chooses among members", "use max"),
        (GUARD, "digest(aks) == digest(ask)", "name of a public step", "did you mean 'ask'"),
        (GUARD, "does(chair, 'pay')", "no effect 'pay' to read here", "only a claim"),
        (LIMIT, '"some_of([1, 2])"', "only one_of can choose among numbers", "int(lo, hi)"),
        (LIMIT, '"spaced(Tag, 30)"', "only date-times can be spaced", ""),
        (LIMIT, '"text(0)"', "length of text is from 1 to 100,000", ""),
        ('"bool"', '"schema()"', "only a parameter can be", ""),
        ('"some_of(slots)"', '"spaced(slots, 30)"', "only a parameter can be", ""),
        ("limit = ", "everyone = ", "`everyone` already has a meaning", "another name"),
        ("limit = ", "from = ", "`from` already has a meaning", "another name"),
        ('{ chair = "one", members = "many" }', "{}", "a norm needs a role", 'members = "many"'),
        ('by = "chair"', 'to = "members"\nby = "chair"', "a role of one member, not 'members'", "chair"),
        ('within = "1m"', 'within = "0s"', "lets nobody speak", ""),
    ],
)
def test_a_slip_is_named_with_its_line_and_cure(old, new, cause, hint):
    with pytest.raises(NormError) as caught:
        Norm.parse(changed(old, new), "mine.toml")
    assert caught.value.place == f"mine.toml:{BASE[: BASE.index(old)].count(chr(10)) + 1}"
    assert cause in caught.value.cause
    assert hint in (caught.value.hint or "")


@pytest.mark.parametrize(
    ("value", "message"), [("0.5", "expected a whole number"), ('"Dinner"', "\"'Dinner'\"")]
)
def test_a_wrong_default_is_found_before_any_opening(value, message):
    with pytest.raises(NormError, match=f"defaults.limit(?s:.*){message}"):
        Norm.parse(f"{BASE}[defaults]\nlimit = {value}")


CHAIN = "".join(f'p{n} = "exactly(p{n + 1})"\n' for n in range(9)) + 'p9 = "bool"\n[steps.ask]'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (changed(GUARD, "big(1, 2)", more='[define]\n"big(n)" = "n > 3"'), r"takes 1 argument\(s\), not 2"),
        (
            changed(GUARD, "rains", more='[world]\nrains = "bool"'),
            "`rains` from .world., which only `should`",
        ),
        (changed('"bool"', '"text(9)"', GUARD, "ask[chair].sure"), "rules cannot read free text"),
        (BASE + "[prove.it]\nthen = \"does(chair, 'pya')\"", "did you mean 'pay'"),
        (BASE + "[prove.it]\nthen = \"does(chair, 'pay').amonut > 0\"", "did you mean 'amount'"),
        (BASE + '[steps.idle]\nby = "chair"\nacts = {}\nnext = [{ go = "done" }]', "a step needs an act"),
        (BASE + f"[defaults]\nlimit = {2**64}", "a number is too large"),
        (BASE + "# \ud800", "not UTF-8"),
        (changed("[steps.ask]", CHAIN), "too long a chain"),
    ],
    ids=lambda value: value if len(value) < 60 else "",
)
def test_a_mistake_that_spans_a_norm_is_named(text, message):
    with pytest.raises(NormError, match=message):
        Norm.parse(text)


def test_a_missing_deadline_shows_in_a_description_and_stops_a_sample_run():
    norm = Norm.parse(changed('within = "1m"\n', "", "acts.drop = {}", 'acts.drop.approval = "principal"'))
    assert "with no deadline" in describe(norm)
    assert "May say drop.\n    It needs the principal's approval." in describe(norm)
    with pytest.raises(InputError, match=r"cannot be opened: .*`ask` has no `within`"):
        simulate(norm)


def test_branching_on_private_fields_names_the_way_round():
    private = changed('by = "members"', 'by = "members"\nto = "chair"')
    with pytest.raises(NormError, match="later step in which `chair` announces"):
        Norm.parse(changed(GUARD, "any(ask[m].sure for m in members)", text=private))


def test_a_story_marks_the_act_that_breaks_a_duty():
    duty = 'acts.drop.require = "not any(ask[m].sure for m in members)"'
    text = changed('by = "members"', 'by = "members"\nto = "chair"', "acts.drop = {}", duty)
    norm = claiming("not any(ask[m].sure for m in members)", "pick.act == 'drop'", text=text)
    report = check(norm)
    assert "2. pick: chair drop, against a duty that binds only the honest" in report.stories["it"]
    assert "refutes `it` breaks a duty. Add `honest(...)`" in report.notes[-1]
    assert not any("breaks a duty" in note for note in check(claiming("False")).notes)


def test_a_check_notes_a_norm_too_long_for_the_default_policy():
    long, short = (check(Norm.parse(changed('"1m"', within))).notes for within in ('"33d"', '"29d"'))
    [note] = set(long) - set(short)
    assert "33.0 days" in note
    assert "`admission.longest`" in note


def test_commands_point_to_the_file_and_to_the_opening_condition(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").write_text(f'require = "len(members) > 1"\n{BASE}')
    assert "did you mean 'mine.toml'?" in cli("norm", "check", "mine").err
    assert "It opens only if len(members) > 1" in cli("norm", "simulate", "mine.toml", "--n", 1).err
