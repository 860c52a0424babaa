"""How many acts a member can sleep through."""

from random import Random

import pytest

from social_harness import Norm
from social_harness.norms._internal import Fold

MEMBERS = list("abcdefg")
CHAT = """
norm = "chat"
start = "floor"
roles = {{ members = "many" }}
define = {{ {definitions} }}
ends = {{ closed = [] }}

[steps.floor]
by = "members"
mode = "turns"
within = "1h"
acts.say.fields.text = "text(20)"
next = [{{ if = "{test}", go = "closed" }}, {{ go = "{following}", max = 1 }}, {{ go = "closed" }}]

[steps.hurry]
by = "members"
mode = "turns"
within = "5s"
acts.say.fields.text = "text(20)"
next = [{{ go = "closed" }}]
"""
QUIET = "all(floor[m].act != 'say' for m in members)"


def after_two_speakers(test=QUIET, following="floor", definitions="unused = '1'"):
    norm = Norm.parse(CHAT.format(test=test, following=following, definitions=definitions))
    fold = Fold(norm, {"members": MEMBERS}, {}, "a")
    fold.act("a", "say", {})
    fold.act("b", "say", {})
    return fold


def test_a_member_sleeps_until_its_turn_in_a_round_that_is_sure_to_follow():
    assert [after_two_speakers().acts_ahead_of(member) for member in "abcdg"] == [5, 6, 7, 1, 4]


@pytest.mark.parametrize(
    "change",
    [{"test": "all(floor[m].act == 'say' for m in members)"}, {"following": "hurry"}],
    ids=["it may end", "another deadline follows"],
)
def test_otherwise_it_sleeps_only_until_the_round_closes(change):
    assert after_two_speakers(**change).acts_ahead_of("b") == 5


def test_definitions_that_build_on_each_other_are_not_worked_out_again_and_again():
    chain = [f'd{level} = "all(d{level - 1} for m in members)"' for level in range(1, 12)]
    definitions = ", ".join(["d0 = \"all(floor[m].act == 'say' for m in members)\"", *chain])
    assert after_two_speakers("d11", definitions=definitions).acts_ahead_of("b") == 5  # or it would take days


@pytest.mark.parametrize("seed", range(20))
def test_no_turn_and_no_end_comes_sooner_than_was_said(seed):
    rng = Random(seed)
    fold = Fold(Norm.load("bounded-chat"), {"members": MEMBERS}, {"topic": ""}, "a")
    asleep, acts = dict.fromkeys(MEMBERS, 0), 0
    while not fold.end:
        asleep = {member: max(asleep[member], acts + fold.acts_ahead_of(member)) for member in MEMBERS}
        fold.act(next(iter(fold.speakers)), "say" if rng.random() < 0.2 else "pass", {})
        acts += 1
        assert all(acts >= asleep[member] for member in (MEMBERS if fold.end else fold.speakers))
