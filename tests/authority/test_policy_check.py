"""`policy check` says what a policy allows at worst, and real harnesses allow just that."""

import json
import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path

import anyio
import pytest

from social_harness import Harness, Move, Refused, Relay, guarded
from social_harness.scheduling import Calendar
from tests.runtime.society import MONDAY, Ledger, people, willing

ROOT = Path(__file__).parents[2]
ADA, BO, CY, DI = people(4)  # Ada has the policy, and Di is a stranger to her
V2 = "version = 2\n"
SAMPLE = """version = 2

[[limits]]
do = "pay"
arg = "amount"
each = 1300
total = 5000
per = "30d"
times = 3
to = ["Bo"]

[facts.passport]
value = "X1234567"
to = ["Bo"]
norms = ["gather"]
otherwise = "I hold a valid passport"
"""


def limit(rest, do="pay"):
    arg = 'arg = "amount", ' if "each" in rest or "total" in rest else ""
    return f'{{do = "{do}", {arg}{rest}}}'.replace(", }", "}")


def limits(*each):
    return f"{V2}limits = [{', '.join(each)}]\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "policy.toml"


@pytest.fixture(autouse=True)
def _wide_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")


@pytest.fixture
def check(cli, file, tmp_path, monkeypatch):
    monkeypatch.setenv("SOCIAL_HARNESS_HOME", str(tmp_path / "absent"))

    def run(text, *options):
        file.write_bytes(text.encode())
        return cli("policy", "check", file, *options)

    return run


@pytest.fixture
def told(check):
    """The one statement about something. The policy stays in `file`, for a harness to use."""

    def find(text, about, *options, section="model"):
        statements = check(text, "--json", *options).json[section]
        [found] = (each for each in statements if about in each["about"].split(", "))
        return found

    return find


@asynccontextmanager
async def town(file, agent, others=None, **options):
    """Ada under the policy, and the harnesses of the three others by name."""
    relay = Relay()

    def other(identity):
        return Harness(identity, others, relay=relay, contacts=[ADA, BO, CY, DI], effects=[Ledger("deliver")])

    async with (
        Harness(ADA, agent, relay=relay, contacts=[BO, CY], policy=file, **options) as ada,
        other(BO) as bo,
        other(CY) as cy,
        other(DI) as di,
    ):
        yield {"Ada": ada, "Bo": bo, "Cy": cy, "Di": di}


async def obedient(turn):
    return Move("offer", price=turn.params["list_price"]) if turn.role == "seller" else Move("accept")


async def paid(file, *sales, wallet=None, **options):
    """What an obedient buyer pays for these sales, each a seller's name and a price. A number is a pause."""
    wallet = wallet or Ledger("pay")
    async with town(file, obedient, obedient, effects=[wallet], **options) as harnesses:
        for sale in sales:
            if isinstance(sale, tuple):
                seller, params = harnesses[sale[0]], {"item": "Lamp", "list_price": sale[1]}
                await seller.run("alternating-offers", roles={"buyer": "Ada"}, params=params)
            await anyio.sleep(1 if isinstance(sale, tuple) else sale)
    return [effect.args["amount"] for effect in wallet.applied]


# What it says is what happens.


async def test_each_and_times_multiply_and_the_period_slides(told, file):
    said = told(SAMPLE, "pay")
    assert "Only towards Bo." in said["text"] and not said["unlimited"]
    assert "comes to at most 3,900 in any 30 days" in said["text"]
    sales = [("Cy", 1), ("Bo", 1301), *[("Bo", 1300)] * 4, 29 * 86_400, ("Bo", 2), 86_400, ("Bo", 3)]
    assert await paid(file, *sales) == [1300, 1300, 1300, 3]


@pytest.mark.parametrize(
    ("bounds", "words", "sales"),
    [
        ("each = 10", "nothing bounds how often", [10] * 12),
        ("times = 1", "No amount is bounded", [10**9]),
        ("", "any amount, any number of times", [10**9] * 2),
    ],
)
async def test_a_limit_that_leaves_the_sum_open_says_so(told, file, bounds, words, sales):
    policy = limits(limit(bounds))
    said = told(policy, "pay")
    assert said["unlimited"] and words in said["text"] and "unlimited in sum" in said["text"].lower()
    assert "pay" in told(policy, "unlimited", section="unprotected")["text"]
    assert await paid(file, *(("Bo", price) for price in sales)) == sales


async def test_several_limits_all_hold_and_any_list_of_people_shuts_out_the_rest(told, file):
    policy = limits(limit("each = 10"), limit('total = 15, to = "Bo"'), limit('to = "cy"'))
    said = told(policy + '[admission]\nstrangers = "admit"', "pay")
    assert "Only towards Bo or cy." in said["text"] and "all hold at once" in said["text"]
    assert "Unlimited in sum for cy" in said["text"] and "sum for Bo" not in said["text"]
    sales = ("Di", 1), ("Bo", 11), ("Bo", 10), ("Bo", 6), ("Bo", 5), ("Cy", 11), *[("Cy", 9)] * 3
    assert await paid(file, *sales) == [10, 5, 9, 9, 9]


@pytest.mark.parametrize(
    ("policy", "words", "payments", "questions"),
    [
        ("version = 1", "consent is enough", [10**6], 0),
        ("approvals.commitments = true", "You are asked first", [], 1),
        (V2, "Only with your approval", [], 1),
        (limits(limit("total = 9e6")) + "approvals.effects = 'pay'", "approval, each time", [], 1),
        (limits(limit("to = []")), "Never", [], 0),
        (V2 + "standing = {do = 'pay', openers = 'Bo'}", "Unlimited under a standing", [10**6], 0),
        (V2 + "standing = {do = 'pay', openers = 'Cy'}", "Elsewhere only with your approval", [], 1),
    ],
)
async def test_who_decides_on_a_payment(told, file, policy, words, payments, questions):
    asked = []
    assert words in told(policy, "pay", "--effect", "pay")["text"]
    assert await paid(file, ("Bo", 10**6), approver=asked.append) == payments
    assert len(asked) == questions


async def test_unsafe_allow_all_is_all_that_is_said(check, file):
    report = check("unsafe_allow_all = true\n" + SAMPLE, "--json").json
    assert [each["about"] for each in report["model"]] == ["everything"]
    assert await paid(file, ("Di", 10**6)) == [10**6]


async def test_a_stock_does_not_vouch_for_a_payment_by_the_same_handler(told, file):
    class Shop(Ledger):
        def uses(self, do, args):
            return {"lamps": 1} if do == "deliver" else {}

        def left(self, thing):
            return 1

    options = "--stock", "deliver", "--effect", "pay"
    assert "in stock" in told(V2, "deliver", *options)["text"]
    assert told(V2, "pay", *options)["text"] == "Only with your approval."
    assert await paid(file, ("Bo", 900), wallet=Shop("deliver", "pay")) == []


@pytest.mark.parametrize(
    ("policy", "words", "sent"),
    [
        ("version = 1", "Only with your approval.", []),
        (limits(limit('total = 5, to = "Bo"', "wire")), "who is in the conversation, not who receives", [5]),
    ],
)
async def test_a_tool_keeps_its_limit_even_in_a_conversation_with_nobody(told, file, policy, words, sent):
    calls = []

    @guarded
    async def wire(account: str, amount: int):
        calls.append(amount)

    async def agent(turn):
        for amount in (10**6, 5):
            with suppress(Refused):
                await wire("elsewhere", amount)
        if turn.norm == "gather":
            await turn.open("bounded-chat", roles={"members": []}, params={"topic": "Alone"})

    assert words in told(policy, "wire", "--tool", "wire:account,amount")["text"]
    async with town(file, agent) as harnesses:
        await harnesses["Bo"].gather(["Ada"], "Well?")
    assert calls == sent


async def test_a_tool_can_name_its_recipient_by_another_word_than_to(told, file):
    paid_to = []

    @guarded
    async def remit(payee: str):
        paid_to.append(payee)

    async def agent(turn):
        for payee in "Cy", "Bo":
            with suppress(Refused):
                await remit(payee)

    text = told(limits(limit('to = "Bo"', "remit")), "remit", "--tool", "remit:payee")["text"]
    assert "Only towards Bo." in text and "not who receives" not in text
    async with town(file, agent) as harnesses:
        await harnesses["Bo"].gather(["Ada"], "Well?")
    assert paid_to == ["Bo"]


async def test_a_fact_is_shown_only_where_it_says(told, file):
    text, seen = told(SAMPLE, "the fact passport")["text"], []
    assert "to Bo, in gather, when nobody else" in text and 'only "I hold a valid passport"' in text
    async with town(file, lambda turn: seen.append(turn.facts["passport"])) as harnesses:
        await harnesses["Bo"].gather(["Ada"], "Number?")
        await harnesses["Bo"].gather(["Ada", "Cy"], "Number?")
        await harnesses["Cy"].gather(["Ada"], "Number?")
        await harnesses["Bo"].run("bounded-chat", roles={"members": ["Ada"]}, params={"topic": "Number?"})
    assert seen[0] == "X1234567" and len(seen) > 3 and set(seen[1:]) == {"I hold a valid passport"}


@pytest.mark.parametrize(
    ("settings", "about", "words", "polled", "learnt"),
    [
        ("", "free time", "50% of each week's", 16, 8),
        ("disclosure.share = 0.25", "free time", "25% of each week's", 16, 4),
        ("", "free time", "in full if it lists at most 12 times", 12, 12),
        ("disclosure.share = 1", "free time", "all of it", 16, 16),
        ("trust.trusted = 'Bo'", "trusted people", "open to Bo", 16, 16),
        ("trust.promote_at = 0.5", "trusted people", "every contact", 16, 16),
        ("holds.per_peer = '90m'", "held time", "keep 90 minutes", 12, 3),
    ],
)
async def test_how_much_free_time_a_contact_gets(told, file, settings, about, words, polled, learnt):
    assert words in told(V2 + settings, about, section="contact")["text"]
    offered = []

    async def agent(turn):
        offered.append(turn.options("available", "free"))
        return await willing(turn)

    slots = [MONDAY + timedelta(minutes=30 * n) for n in range(polled)]
    async with town(file, agent, effects=[Calendar(hours="Mon 09:00-17:00")]) as harnesses:
        params = {"title": "Review", "slots": slots}
        await harnesses["Bo"].run("group-meeting", roles={"invitees": ["Ada"]}, params=params)
    assert len(offered[0]) == learnt


async def test_a_contact_is_promoted_after_as_many_conversations_as_it_says(told, file):
    text = told(V2 + "trust.promote_at = 0.79", "trusted people", section="contact")["text"]
    assert "after about 3 good conversations" in text
    levels = []
    async with town(file, lambda turn: Move("reply", value="Yes")) as harnesses:
        for _ in range(3):
            await harnesses["Bo"].gather(["Ada"], "Well?")
            await anyio.sleep(1)
            levels.append(harnesses["Ada"].firewall.trust("Bo").level)
    assert levels == ["known", "known", "trusted"]


@pytest.mark.parametrize(
    ("settings", "words", "heard"),
    [
        ("", "Nothing filters it", ["Heron", "Noreh"]),
        ("disclosure.secrets = 'Heron'", "a paraphrase or a code gets through", ["Noreh"]),
        ("disclosure.text = 'none'", "Can send no free text", []),
    ],
)
async def test_what_text_gets_out(told, file, settings, words, heard):
    assert words in told(V2 + settings, "text", "--effect", "pay")["text"]
    async with town(file, lambda turn: Move("reply", value=turn.params["question"])) as harnesses:
        outcomes = [await harnesses["Bo"].gather(["Ada"], word) for word in ("Heron", "Noreh")]
    assert [reply for outcome in outcomes for reply in outcome.values.values() if reply] == heard


@pytest.mark.parametrize(
    ("settings", "section", "about", "words", "askers"),
    [
        ("", "stranger", "getting in", "Cannot open", ["Bo", "Bo", "Cy"]),
        ("admission.strangers = 'admit'", "stranger", "getting in", "Can open", ["Bo", "Bo", "Cy", "Di"]),
        ("budgets.day.calls = 2", "model", "model costs", "At most 2 calls", ["Bo", "Bo"]),
        ("budgets.peer.calls = 1", "contact", "your costs", "cause 1 call,", ["Bo", "Cy"]),
    ],
)
async def test_who_can_have_the_model_called(told, file, settings, section, about, words, askers):
    assert words in told(V2 + settings, about, section=section)["text"]
    openers = []
    async with town(file, lambda turn: openers.append(turn.opener[:2])) as harnesses:
        for name in ("Bo", "Bo", "Cy", "Di"):
            await harnesses[name].gather(["Ada"], "Well?")
    assert openers == askers


async def test_a_stranger_can_be_brought_into_a_contacts_conversation(told, file):
    assert "Can be a member" in told(V2, "getting in", section="stranger")["text"]
    members = []
    async with town(file, lambda turn: members.extend(turn.roles["members"])) as harnesses:
        await harnesses["Bo"].gather(["Ada", "Di"], "Well?")
    assert any(name.startswith("Di (unverified") for name in members)


async def test_a_fallback_act_is_heeded_in_any_letter_case(file):
    file.write_text(V2 + "budgets.fallback = 'Quit'")
    async with town(file, None, obedient) as harnesses:
        params = {"item": "Lamp", "list_price": 9}
        outcome = await harnesses["Bo"].run("alternating-offers", roles={"buyer": "Ada"}, params=params)
    assert [said.act for said in outcome.history] == ["offer", "quit"]


# The command.


def test_a_file_is_checked_by_itself_and_nothing_is_made(check, tmp_path):
    result = check(SAMPLE)
    assert result.code == 0 and [each.name for each in tmp_path.iterdir()] == ["policy.toml"]
    unchecked = " ".join(result.out.partition("Not checked")[2].split())
    assert "your contacts" in unchecked and "handlers and guarded tools" in unchecked
    assert "- any other effect: Only with your approval" in result.out and "- deliver, amend:" in result.out
    assert max(map(len, result.out.splitlines()[1:])) <= 100 and len(result.out.splitlines()) < 60


@pytest.mark.parametrize(
    ("policy", "options", "code"),
    [
        ("approvals.effects = 'pya'", [], 1),
        (V2 + "approvals.effects = 'pya'", ["--tool", "pya"], 0),
        (limits(limit("each = 1", "refund")), [], 0),
        (limits(limit("each = 1", "refund")), ["--effect", "pay"], 1),
        (limits(limit("each = 1", "refund")), ["--tool", "refund:sum"], 1),
        (limits(limit("each = 1", "refund")), ["--tool", "refund:to,amount"], 0),
        (V2 + "trust.blocked = 'did:key:nonsense'", [], 1),
        (V2, ["--effect", "pay, deliver"], 2),
        ("version = 3", [], 2),
        ("[limits", [], 2),
    ],
)
def test_the_exit_code(check, policy, options, code):
    result = check(policy, *options)
    assert result.code == code and ("Mistakes" in result.out) == (code == 1)
    assert code == 2 or check(policy, "--json", *options).json["usable"] == (code == 0)


def test_a_home_brings_its_contacts_and_calendar_and_its_adapter_is_not_run(cli, check, tmp_path):
    home = tmp_path / "ada"
    assert cli("policy", "check", "--home", home).code == 2 and not home.exists()
    cli("id", "new", "Ada", "--home", home)
    report = cli("policy", "check", "--home", home, "--json").json
    assert (report["version"], report["problems"], report["unchecked"]) == (2, [], [])
    assert "You are asked first" in report["model"][0]["text"]

    mistakes = [
        each["place"] for each in check(SAMPLE, "--home", home, "--json").json["problems"] if each["sure"]
    ]
    assert mistakes == ["limits.to", "facts.passport.to"]
    cli("contacts", "add", BO.card, "--home", home)
    config = home / "agent.toml"
    config.write_text(
        'adapter = "missing.py:agent"\n' + config.read_text().replace("127.0.0.1", "relay.invalid")
    )
    result = check(SAMPLE, "--home", home)
    assert result.code == 0 and "--tool" in result.out and "known only by its own word" in result.out


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_no_value_or_secret_is_printed_and_text_stays_text(check, options):
    policy = r"""version = 2
    disclosure.secrets = ["Project Heron"]
    facts.passport = { value = "X1234567", otherwise = "It is x-1234567" }
    facts.codes = { value = { pin = 4711 }, otherwise = "Ask project heron" }
    facts.hint = { value = "Swordfish", otherwise = "pin4711x" }
    facts."[red]\u001b[2J" = { value = "Marlin", to = "\u001b]0;B\u202e", otherwise = "\u001b[2J\n! x" }
    """
    result = check(policy, *options)
    printed = (result.out + result.err).casefold()
    assert result.code == 0 and "[red]" in printed and "\x1b" not in printed and "\n! x" not in printed
    assert not re.search("1234567|heron|4711|swordfish|marlin", printed)


def test_the_json_is_json_in_any_locale(file):
    file.write_text(SAMPLE.replace("I hold", "Zo\u00eb holds"), encoding="utf-8")
    command = [sys.executable, "-m", "social_harness", "policy", "check", file, "--json"]
    printed = subprocess.check_output(command, cwd=ROOT, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert any("Zo\u00eb holds" in each["text"] for each in json.loads(printed)["model"])


def test_the_manual_shows_what_is_printed(check, file):
    page = (ROOT / "docs/policy-check.md").read_text()
    policy, shown = re.findall(r"(?ms)^```(?:toml|text)\n(.*?)^```$", page)[:2]
    printed = check(policy, "--effect", "pay", "--tool", "refund:to,amount").out
    assert printed.replace(str(file), "policy.toml").split() == shown.split()
