import re
import subprocess
import sys

import pytest

from social_harness.norms import Bounds, Norm, NormError, check
from tests.norms.writing import changed, claiming


def mended(name, *swaps):
    return check(Norm.parse(changed(*swaps, text=Norm.load(name).text)))


@pytest.mark.slow
@pytest.mark.parametrize("name", Norm.names())
def test_every_bundled_norm_is_proved_for_every_size(name):
    report = check(norm := Norm.load(name))
    assert (norm.name, norm.bundled, report.problems) == (name, True, [])
    assert set(report.claims.values()) == {"proved"}


@pytest.mark.slow
def test_the_drafts_are_proved_but_for_a_full_matching(shared):
    reports = {path.stem: check(Norm.load(path)) for path in (shared / "norms/drafts").glob("*.toml")}
    assert len(reports) == 10
    assert {name: report.summary for name, report in reports.items() if not report.ok} == {
        "office-hours": "the claim `all_seated_when_possible` is unknown"
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("ack-loop", "the loop thanks -> thanks has no `max`"),
        ("anyone-postpones", "^the claim `only_the_organiser_postpones` is refuted"),
        ("branch-on-private", ":28: .* reads private fields of `poll`"),
        ("greedy-office-hours", "^the claim `all_seated_when_possible` is refuted$"),
        ("no-deadline", "step `poll` has no `within`"),
        ("organiser-trapped", "^step `decide` is a trap[^;]*$"),
        ("private-poll-then-confirm", "^the claim `stallers_cannot_block` is refuted$"),
        ("quorum-of-votes-cast", "^the claim `a_minority_cannot_decide_alone` is refuted$"),
    ],
)
def test_each_broken_norm_fails_for_its_own_reason(shared, name, reason):
    try:
        found = check(Norm.load(shared / f"norms/broken/{name}.toml")).summary
    except NormError as error:
        found = str(error)
    assert re.search(reason, found)


SPLIT = """
version = 2
norm = "split"
start = "pledge"
opener = "collector"
roles = { collector = "one", friends = "many" }
params = { gift = "text(100)", price = "decimal(1, 1000)" }
ends = { bought = [], short = [] }

[define]
givers = "{f for f in friends if pledge[f].act == 'pledge'}"
total = "sum(pledge[f].amount for f in givers)"

[steps.pledge]
by = "friends"
within = "1m"
acts.pledge.fields.amount = "decimal(0.01, price)"
acts.pass = {}
next = [{ if = "total >= price", go = "split" }, { go = "short" }]

[steps.split]
by = "collector"
within = "1m"
acts.split.fields.share = "{f: decimal(0, pledge[f].amount) for f in givers}"
acts.split.require = "sum(share[f] for f in givers) == price"
next = [{ if = "split.act == 'split'", go = "bought" }, { go = "short" }]
"""


@pytest.mark.slow
def test_splitting_an_amount_is_a_trap_only_if_the_parts_can_fall_short():
    assert check(Norm.parse(SPLIT)).ok
    report = check(Norm.parse(SPLIT.replace(">= price", ">= price - 0.01")))
    assert report.problems == ["step `split` is a trap: an honest member has nothing it may say"]
    assert report.stories[report.problems[0]]


@pytest.mark.slow
def test_a_trap_that_is_undecided_is_said_to_be_and_the_advice_mends_it(monkeypatch):
    monkeypatch.setattr("social_harness.norms._verifier._checker.EFFORT", 50_000)  # to give up sooner
    root = (
        'acts.split.fields.r = "decimal(0, price)"\nacts.split.require = "r * r <= price < (r + 1) * (r + 1)"'
    )
    text = re.sub(r"acts\.split.*\n.*", root, SPLIT)
    (problem,) = check(Norm.parse(text)).problems
    assert problem.startswith("step `split` might be a trap: the solver could not decide")
    assert check(Norm.parse(text + problem.split("`")[-2])).ok


def test_a_refutation_is_a_story_in_the_smallest_group():
    report = check(claiming("not does(chair, 'pay') and len(pick.team) < 2"))
    story = report.stories["it"]
    assert (report.claims, story[0]) == ({"it": "refuted"}, "members: chair, member1, member2")
    assert re.fullmatch(r"2\. pick: chair take\(slot=slot\d, team=\[member1, member2\], .*", story[3])
    assert story[4] == "-> done"


@pytest.mark.slow
@pytest.mark.parametrize(
    "claim",
    [
        "len(pick.team) <= len(members) < len(everyone)",
        "len(everyone) == len(members) + 1",
        "sum(does(m, 'pay').amount for m in everyone) <= sum(weight[m] for m in members)",
        "implies(len(pick.team) == len(members), all(m in pick.team for m in members))",
        "all(min(slots) <= s <= max(slots) for s in slots)",
        "all(s >= argmax(0 for t in slots) for s in slots)",
        "max(ask[m].price for m in members) <= limit",
        "sum(weight[m] for m in members) <= 3 * len(members)",
        "count(m for m in members if ask[m].act == 'offer')"
        " + count(m for m in members if ask[m].act == 'pass')"
        " + count(m for m in members if ask[m].act == 'name') <= len(members)",
        "implies(len(slots) > 1, any(s != min(slots) for s in slots))",
        "all(all(a == b or count(m for m in members if ask[m].tag == a)"
        " + count(m for m in members if ask[m].tag == b) <= len(members) for b in tags) for a in tags)",
        "len({ask[m].colour for m in members}) <= 3",
    ],
)
def test_what_is_true_of_finite_sets_is_proved(claim):
    assert check(claiming(claim)).claims == {"it": "proved"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "verdict"), [("len(members) < 5", "refuted"), ("len(members) < 500", "unknown")]
)
def test_what_holds_only_in_small_groups_is_not_proved(claim, verdict):
    text = changed(
        "pick[chair].act == 'take'", "True", '{ go = "dropped" }', '{ go = "done" }', "dropped = []", ""
    )
    report = check(claiming(claim, text=text))
    assert (report.claims, report.ok, report.problems) == ({"it": verdict}, False, [])


def test_claims_read_effects_so_charging_the_wrong_people_is_refuted():
    report = mended("sealed-bid-auction", 'who = "winner"', 'who = "bidders"')
    assert report.claims["only_the_winner_pays"] == report.claims["nobody_overpays"] == "refuted"
    assert report.problems == [
        "at the end `sold`, `bidders` can be due to `pay` without the consent `bids.bid`"
    ]


def test_claims_read_approvals():
    assert (
        mended("cancel", 'acts.cancel.approval = "principal"', "").claims["only_the_organiser_cancels"]
        == "refuted"
    )


def test_payment_on_a_timeout_is_caught():
    report = mended("contract-net", "act == 'approve'\", go", "act != 'dispute'\", go")
    assert report.claims["silence_never_pays"] == "refuted"
    assert "4. review: manager is silent" in report.stories[report.problems[0]]


def test_only_the_opener_consents_by_opening():
    assert "without the consent `open`" in mended("sealed-bid-auction", 'opener = "seller"', "").summary


def test_hostile_members_ignore_their_duties():
    report = mended("office-hours", 'given = ["honest(professor)"]', "")
    assert (report.claims["distinct"], report.claims["own_slot"]) == ("refuted", "proved")


def test_a_vacuous_claim_is_not_proved():
    report = check(claiming("False", "end == 'done'", "len(slots) == 0"))
    assert report.claims == {"it": "unknown"}
    assert report.problems == ["the claim `it` is vacuous: no run meets its `given`"]


def test_a_world_that_cannot_exist_does_not_hide_runs_from_other_claims():
    text = changed("[steps.ask]", '[world]\nfavourite = "one_of(slots)"\n[steps.ask]')
    assert check(claiming("len(slots) > 0", text=text)).claims == {"it": "refuted"}


def test_an_act_with_a_schema_is_not_taken_to_be_impossible():
    shape = "{'type': 'object', 'required': ['n'], 'properties': {'n': {'type': 'integer', 'minimum': 3}}}"
    text = changed('"bool"', f'"json({shape})"')
    assert check(claiming("all(ask[m].act != 'offer' for m in members)", text=text)).claims == {
        "it": "refuted"
    }


@pytest.mark.parametrize(
    ("guard", "problems"),
    [
        ("len(pick.team) >= 4", []),
        ("len(pick.team) >= 10", []),
        ("len(pick.team) > len(members)", ["the end `done` is unreachable: no run arrives there"]),
    ],
)
def test_larger_groups_are_tried_before_an_end_is_called_unreachable(guard, problems):
    assert check(Norm.parse(changed("pick[chair].act == 'take'", guard))).problems == problems


@pytest.mark.parametrize(
    "swaps",
    [
        ("acts.drop = {}", ""),
        ("acts.drop = {}", "", "[params]", 'require = ["len(members) >= 4"]\n[params]'),
        ("acts.drop = {}", 'acts.drop.fields.n = "int(1, limit)"'),
        ("acts.drop = {}", 'acts.drop.should = ["len(members) != 2"]'),
    ],
)
def test_a_turn_with_nothing_to_say_is_a_trap(swaps):
    report = check(Norm.parse(changed(*swaps)))
    (problem,) = (each for each in report.problems if "trap" in each)
    assert report.stories[problem][-1] == "-> pick: chair has nothing that it may say"


def test_a_proof_lists_what_it_assumed():
    assumed = check(Norm.load("sealed-bid-auction")).assumptions
    assert assumed["highest_bid_wins"] == ["end == 'sold'"]
    assert "an honest `bids.bid` has amount <= limit[me]" in assumed["nobody_overpays"]


def test_an_effect_without_consent_is_noted():
    assert "only under a standing authority" in check(claiming("True")).notes[0]


@pytest.mark.parametrize(
    ("swaps", "bounds"),
    [
        ((), Bounds(2, "1+N", "120")),
        (('by = "members"', 'by = "everyone"\nmode = "turns"'), Bounds(2, "2+N", "120+60N")),
        (('{ go = "dropped" }', '{ go = "ask", max = 2 }, { go = "dropped" }'), Bounds(6, "3+3N", "360")),
        (('within = "1m"', 'within = "limit"\nmode = "sealed"'), Bounds(2, "1+N", "60+2*limit")),
    ],
)
def test_bounds(swaps, bounds):
    assert check(Norm.parse(changed(*swaps))).bounds == bounds


def test_a_story_tells_members_apart_when_their_roles_have_like_names():
    text = changed('members = "many"', 'members = "many", member = "many"')
    [cast, *_] = check(claiming("limit < 5", text=text)).stories["it"]
    assert {"members-1", "member-1"} <= set(re.split("[:,] ", cast))


def test_paths_are_merged():
    """Twenty forks in a row make a million paths."""
    fork = '[steps.{0}{1}]\nby = "chair"\nwithin = "1m"\nacts.left = {{}}\nnext = [{2}]\n'
    steps = "".join(
        fork.format("a", i, f'{{ if = "a{i}.act == \'left\'", go = "b{i}" }}, {{ go = "a{i + 1}" }}')
        + fork.format("b", i, f'{{ go = "a{i + 1}" }}')
        for i in range(20)
    )
    text = changed('go = "pick"', 'go = "a0"', more=steps + fork.format("a", 20, '{ go = "pick" }'))
    assert check(claiming("turns(chair) >= 22", text=text)).ok
    assert check(claiming("turns(chair) != 25", text=text)).claims == {"it": "refuted"}


@pytest.mark.slow
def test_loading_a_norm_does_not_import_the_solver():
    program = "import sys, social_harness as s; s.Norm.load('group-meeting'); sys.exit('z3' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
