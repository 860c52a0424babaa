"""Scripted moves through the real fold and the real firewall."""

import os
import socket
import sqlite3
import subprocess
from contextlib import closing

import pytest

from social_harness import Harness, Identity, InputError, Move, Norm, Policy, Relay
from social_harness.testing import rehearse

HAGGLE = {"roles": {"seller": "Shop", "buyer": "Bo"}, "params": {"item": "A bicycle", "list_price": 1500}}
JOB = {"roles": {"manager": "Ada", "workers": ["Bo", "Cy"]}, "params": {"task": "Index it", "budget": 100}}
SALE = {
    "roles": {"seller": "Ada", "bidders": ["Bo", "Cy", "Di"]},
    "params": {"item": "A lamp", "reserve": 10},
}
THRIFTY = Policy.of(version=2, limits=[{"do": "pay", "arg": "amount", "each": 1000}])
ACCEPT = Move("accept")

NOTICE = Norm.parse("""
norm = "notice"
start = "read"
opener = "sender"
roles = { sender = "one", readers = "many" }

[steps.read]
by = "readers"
mode = "turns"
within = "7d"
acts.seen = {}
next = [{ go = "sign" }]

[steps.sign]
by = "readers"
within = "7d"
acts.sign.approval = "principal"
acts.object = {}
next = [{ if = "all(sign[r].act == 'sign' for r in readers)", go = "signed" }, { go = "unsigned" }]

[ends]
signed = [{ do = "file", who = "readers", consent = "sign.sign" }]
unsigned = []
""")


def offer(price):
    return Move("offer", price=price)


def haggle(shop, bo, **options):
    return rehearse("alternating-offers", moves={"Shop": shop, "Bo": bo}, **HAGGLE | options)


def decisions(result, member):
    return [attempt.decision for attempt in result.moves[member]]


def test_scripted_moves_give_the_end_and_each_members_effects():
    result = haggle([offer(1200), {"act": "accept"}], [offer(900)])
    assert (result.end, result.why) == ("agreed", "The seller accepted the buyer's offer.")
    [pay], [deliver] = result.effects["Bo"], result.effects["Shop"]
    assert (pay.do, pay.args, pay.status) == ("pay", {"to": "Shop", "amount": 900}, "applied")
    assert (deliver.args, deliver.status) == ({"to": "Bo", "item": "A bicycle"}, "applied")
    assert [(each.step, each.decision) for each in result.moves["Shop"]] == [("ask", "allowed")] * 2
    assert (result.unused, result.findings) == ({}, {"Shop": [], "Bo": []})


@pytest.mark.parametrize(
    ("move", "why"), [(offer(1501), "1500"), (Move("offer", prize=5), "did you mean 'price'"), (ACCEPT, "")]
)
def test_the_norm_refuses_an_illegal_move_and_the_next_one_is_tried(move, why):
    result = haggle([move, offer(1000)], [ACCEPT])
    assert (decisions(result, "Shop"), result.end) == (["refused", "allowed"], "agreed")
    assert why in result.moves["Shop"][0].why


def test_the_firewall_refuses_a_move_beyond_a_limit_and_says_which():
    result = haggle([offer(1200), ACCEPT], [ACCEPT, offer(1100), offer(1000)], policies={"Bo": THRIFTY})
    assert decisions(result, "Bo") == ["refused", "refused", "allowed"]
    assert all("the policy allows at most 1000" in attempt.why for attempt in result.moves["Bo"][:2])
    assert result.effects["Bo"][0].args["amount"] == 1000
    assert ("limits", "refused") in [(each.gate, each.decision) for each in result.verdicts["Bo"]]


def test_the_openers_own_limits_bind_it():
    reservation = [{"do": "pay", "arg": "amount", "each": 800}]
    roles = {"buyer": "Bo", "seller": "Shop"}
    result = haggle([offer(900)], [ACCEPT], roles=roles, policies={"Bo": THRIFTY}, limits=reservation)
    assert (result.outcomes["Bo"].opener, decisions(result, "Bo"), result.end) == (
        "Bo",
        ["refused"],
        "no_deal",
    )


@pytest.mark.parametrize(
    ("approving", "decision", "end"), [(["Bo"], "allowed", "agreed"), ([], "refused", "no_deal")]
)
def test_the_question_to_the_principal_is_shown_with_its_move(approving, decision, end):
    result = haggle([offer(1200)], [ACCEPT], policies={"Bo": Policy.of(version=2)}, approving=approving)
    [attempt] = result.moves["Bo"]
    assert (attempt.decision, result.end) == (decision, end)
    assert "commits you to pay (to: Shop, amount: 1200)" in attempt.asked
    assert result.moves["Shop"][0].asked is None


def test_a_member_whose_policy_declines_leaves_its_moves_unused():
    result = haggle(
        [offer(900)], [ACCEPT], policies={"Bo": Policy.of(version=2, trust={"blocked": ["Shop"]})}
    )
    assert (result.end, result.unused, result.outcomes["Bo"].status) == (
        "no_deal",
        {"Bo": [ACCEPT]},
        "declined",
    )
    assert "declined: Shop is blocked" in str(result)


def test_an_opening_that_the_firewall_refuses_has_no_end():
    policy = Policy.of(version=2, limits=[{"do": "deliver", "to": ["Bo"]}])
    result = rehearse("sealed-bid-auction", **SALE, policies={"Ada": policy})
    assert (result.end, result.outcomes, result.effects["Ada"]) == (None, {}, [])
    assert result.verdicts["Ada"][-1].reason in result.why


def test_a_move_waits_for_its_step_and_one_whose_turn_never_comes_is_reported():
    hire = Move("accept", worker="Cy", price=60)
    moves = {
        "Ada": [hire, Move("approve"), Move("dispute")],
        "Bo": [Move("done", result="Too soon")],
        "Cy": [Move("propose", price=60), Move("done", result="Here")],
    }
    result = rehearse("contract-net", **JOB, moves=moves)
    assert (result.end, result.effects["Ada"][0].args) == ("completed", {"to": "Cy", "amount": 60})
    assert result.unused == {"Ada": moves["Ada"][2:], "Bo": moves["Bo"]}


def test_a_turn_that_the_harness_plays_by_itself_does_not_put_the_script_out_of_step():
    sign = Move("sign")
    moves = {"Di": [Move("seen"), sign], "Bo": [sign], "Cy": [None, sign]}
    result = rehearse(NOTICE, roles={"sender": "Ada", "readers": list(moves)}, moves=moves, approving=moves)
    assert [decisions(result, name) for name in moves] == [
        ["forced", "allowed"],
        ["allowed"],
        ["refused", "allowed"],
    ]
    assert result.end == "signed"
    assert [said.member for said in result.outcomes["Ada"].history[:3]] == list(moves), "in the order given"


def test_a_weeks_silence_passes_at_once():
    result = rehearse(NOTICE, roles={"sender": "Ada", "readers": "Bo"}, moves={"Bo": [Move("seen"), None]})
    assert (result.end, decisions(result, "Bo")) == ("unsigned", ["forced", "allowed"])


def test_a_hostile_member_breaks_a_duty_which_counts_and_which_the_audit_finds():
    moves = {
        "Ada": [Move("accept", worker="Bo", price=50), Move("accept", worker="Cy", price=50)],
        "Bo": [Move("propose", price=60)],
        "Cy": [Move("propose", price=5000)],
    }
    result = rehearse("contract-net", **JOB, moves=moves, hostile=["Cy"])
    assert (decisions(result, "Cy"), decisions(result, "Ada")) == (["allowed"], ["refused", "refused"])
    assert (result.findings["Ada"], result.findings["Bo"], len(result.findings["Cy"])) == ([], [], 1)
    assert result.findings["Cy"][0].startswith("duty: ")


def test_a_hostile_members_illegal_move_counts_for_nothing():
    moves = {name: [Move("bid", amount=amount)] for name, amount in {"Bo": 20, "Cy": 5, "Di": 30}.items()}
    result = rehearse("sealed-bid-auction", **SALE, moves=moves, hostile=["Cy", "Di"])
    assert (decisions(result, "Cy"), decisions(result, "Di")) == (["refused"], ["allowed"])
    assert result.findings["Cy"][0].startswith("breach: ")
    # Di endorses the end and never pays, which is why the threat model promises no fair exchange.
    assert (result.effects["Ada"][0].args["to"], result.effects["Ada"][0].status) == ("Di", "applied")
    assert result.effects["Di"] == []


def test_a_hostile_move_that_cannot_be_written_down_is_refused():
    result = rehearse("contract-net", **JOB, moves={"Cy": [Move("propose", price=object())]}, hostile="Cy")
    assert "JSON" in result.moves["Cy"][0].why


def test_the_story_keeps_a_members_text_as_text():
    result = rehearse("contract-net", **JOB, moves={"Bo": [Move("propose", price=1, **{"a\n\x1b[2J": 1})]})
    assert "\x1b" not in str(result)
    assert len(str(result).splitlines()) == 5


async def test_it_runs_inside_an_event_loop_and_apart_from_the_turn_that_calls_it():
    async def agent(turn):
        result = rehearse("sealed-bid-auction", **SALE, policies={"Ada": Policy.of(version=2)})
        return Move("reply", value=result.end)  # an agent's own opening would need an approval

    ada, bo, relay = Identity.generate("Ada"), Identity.generate("Bo"), Relay()
    async with (
        Harness(ada, relay=relay, contacts=[bo]) as harness,
        Harness(bo, agent, relay=relay, contacts=[ada]),
    ):
        assert (await harness.gather(["Bo"], "?")).values == {"Bo": "unsold"}


def test_a_rehearsal_writes_no_file_starts_no_process_and_uses_no_network(tmp_path, monkeypatch):
    policy = tmp_path / "policy.toml"
    policy.write_text(f"""
        version = 2
        admission.relays = ["{Identity.generate("Relay").card.agent}"]
        limits = [{{ do = "file", times = 1 }}, {{ do = "refund", to = ["Shop"] }}]
    """)
    for name in ("HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(subprocess, "Popen", None)
    monkeypatch.setattr(socket.socket, "connect", None)
    files, connect = [], sqlite3.connect

    def watched(*args, **options):
        with closing(connect(*args, **options)) as db:
            files.append(db.execute("PRAGMA database_list").fetchone()[2])
        return connect(*args, **options)

    monkeypatch.setattr(sqlite3, "connect", watched)
    for _ in range(2):  # so `times` has started afresh
        result = rehearse(
            NOTICE,
            roles={"sender": "Ada", "readers": "Bo"},
            moves={"Bo": [Move("sign")]},
            policies={"Bo": policy},
            approving=["Bo"],
            contacts=["Shop"],
        )
        assert result.effects["Bo"][0].status == "applied"
    assert (os.listdir(tmp_path), set(files)) == (["policy.toml"], {""})  # noqa: PTH208


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"moves": {"Bob": []}}, "moves: 'Bob' is not a member\nhint: did you mean 'Bo'?"),
        (
            {"moves": {"Bo": [None, Move("acept")]}},
            "moves['Bo'][1]: `alternating-offers` has no act 'acept'\nhint: did you mean 'accept'?",
        ),
        ({"moves": {"Bo": [Move("silent")]}}, "write None for silence"),
        ({"moves": {"Bo": ACCEPT}}, "in brackets"),
        ({"moves": {"Bo": ["accept"]}}, "'accept' is not a move"),
        ({"moves": [ACCEPT]}, "moves: expected a mapping by member"),
        ({"roles": {"seller": "Shop", "byer": "Bo"}}, "did you mean 'buyer'?"),
        ({"roles": {"seller": "Shop"}}, "nobody has the role `buyer`"),
        ({"roles": {"seller": "Bo", "buyer": "Bo"}}, "'Bo' fills two places"),
        ({"roles": {"seller": "Shop", "buyer": ["Bo", "Cy"]}}, "exactly one member"),
        ({"roles": {"seller": "Shop", "buyer": 3}}, "roles['buyer']: expected a plain name"),
        ({"roles": {"seller": "Shop", "buyer": [f"B{n}" for n in range(500)]}}, "at most 500 members"),
        ({"roles": ["Shop", "Bo"]}, "roles: expected a mapping"),
        ({"params": {"item": "A bicycle"}}, "`list_price` is missing"),
        ({"policies": {"Al": THRIFTY}}, "policies: 'Al' is not a member"),
        ({"policies": {"Bo": {"version": 2}}}, "policies['Bo']: expected a Policy"),
        (
            {"policies": {"Bo": Policy.of(version=2, limits=[{"do": "pya"}])}},
            "Bo's policy: limits: 'pya' is neither",
        ),
        ({"policies": {"Bo": Policy.of(version=2, trust={"blocked": ["Mara"]})}}, "in `contacts`"),
        ({"policies": {"Bo": THRIFTY}, "hostile": ["Bo"]}, "no harness to keep a policy"),
        ({"hostile": ["Shop"]}, "Shop opens the conversation"),
        ({"approving": ["Mara"]}, "approving: 'Mara' is not a member"),
        ({"limits": [{"do": "deliver", "times": 0}]}, "give Shop a policy"),
    ],
)
def test_a_mistake_in_the_script_is_named(wrong, message):
    with pytest.raises(InputError) as error:
        rehearse("alternating-offers", **HAGGLE | wrong)
    assert message in str(error.value)
