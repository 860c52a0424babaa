"""Version 2 of the language stands beside version 1, and changes nothing in it."""

import pytest

from social_harness.norms import Norm, NormError, check
from tests.norms.writing import BASE, TRADE, changed, opened

GUARD = "pick[chair].act == 'take'"
SECOND = "version = 2\n" + BASE


@pytest.mark.parametrize("name", ["round", "decimal", "list_of", "attachment"])
def test_the_names_of_new_functions_stay_free_in_version_1(name):
    definitions = f'[define]\n"{name}(x)" = "x + 1"\nit = "{name}(limit)"\n'
    assert opened(BASE + definitions).values() == {"it": 6}
    with pytest.raises(NormError, match="already has a meaning"):
        Norm.parse(SECOND + definitions)


@pytest.mark.parametrize(
    ("old", "new", "hint"),
    [
        ('by = "members"', 'BY = "members"', "did you mean 'by'"),
        ('by = "members"', 'by = "members"\nmode = " Sealed "', "did you mean 'sealed'"),
        ('chair = "one"', 'chair = "One"', "did you mean 'one'"),
        ('Slot = "date-time"', 'Slot = "Date-Time"', "did you mean 'date-time'"),
        ('limit = "int', '"limit " = "int', "letters, digits"),
        ('[{ go = "pick" }]', '[{ go = "ask", max = "2" }, { go = "pick" }]', ""),
        ('start = "ask"', 'start = " ask"', "did you mean 'ask'"),
    ],
)
def test_what_version_1_overlooks_is_an_error_in_version_2(old, new, hint):
    assert Norm.parse(changed(old, new)).version == 1
    with pytest.raises(NormError) as caught:
        Norm.parse(changed(old, new, text=SECOND))
    assert hint in (caught.value.hint or "")


def test_the_reader_of_settings_has_no_say_in_which_norms_are_valid(monkeypatch):
    monkeypatch.setattr("social_harness._settings._tidy", None)
    assert Norm.parse(changed('by = "members"', 'By = "members" # as no other test has it')).version == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"bool"', '"decimal(0, 5)"'),
        ('"bool"', '"list_of(bool, 2)"'),
        ('"bool"', '"attachment(2)"'),
        (GUARD, "limit > 0.5"),
        (GUARD, "limit * limit > 5"),
        (GUARD, "round(limit) > 5"),
        ('by = "members"', 'by = "members"\nto = "opener"'),
        ("[ends]", '[steps.pause]\nwait = "1d"\nnext = { go = "dropped" }\n[ends]'),
        ('Tag = "name"', 'Tag = "name", Line = { count = "int(1, 3)" }'),
        ("[ends]", "[prove.it]\nthen = \"sum(does(chair, 'pay').amount) >= 0\"\n[ends]"),
    ],
)
def test_version_1_refuses_what_is_new_and_says_what_it_needs(old, new):
    with pytest.raises(NormError, match="needs `version = 2`"):
        Norm.parse(changed(old, new))
    assert Norm.parse(changed(old, new, text=SECOND)).version == 2


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("version = 3", "upgrade"),
        ('version = "2"', "no quotes"),
        ("Version = 2", "`version = 2` in just that way"),
    ],
)
def test_a_version_is_stated_in_one_way(line, hint):
    with pytest.raises(NormError, match=hint):
        Norm.parse(f"{line}\n{BASE}")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_of_version_2_may_have_a_bom_and_crlf(tmp_path, encoding):
    (path := tmp_path / "trade.toml").write_bytes(TRADE.replace("\n", "\r\n").encode(encoding))
    assert Norm.load(path).hash == Norm.parse(TRADE).hash


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in Norm.names() if Norm.load(name).version == 1])
def test_a_bundled_norm_gets_the_same_verdicts_in_version_2(name):
    first = Norm.load(name)
    old, new = check(first), check(Norm.parse(f"version = 2\n{first.text}"))
    assert (new.claims, new.problems, new.bounds) == (old.claims, old.problems, old.bounds)
