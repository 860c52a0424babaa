"""The firewall with no harness, for what an honest relay and honest members never bring about."""

from contextlib import nullcontext
from datetime import timedelta

import anyio
import pytest

from social_harness import Identity, InputError, Policy, Refused
from social_harness._clock import now
from social_harness._moves import Choice, Field, FreeText, Menu, Option
from social_harness._text import say
from social_harness._times import stamp
from social_harness.firewall import WITHHELD, Screening
from social_harness.firewall._admission import NORMS_REMEMBERED
from social_harness.firewall._calls import ANSWERS_MAX
from social_harness.firewall._gatekeeper import Gatekeeper
from social_harness.firewall._guards._time._ledger import WEEKS_MAX
from social_harness.firewall._internal import Place
from social_harness.identity import Contacts
from tests.firewall.town import ADA, BO, MONDAY, WEEK, book, booked, calendar, invitation, nothing, offer


async def test_a_hold_lasts_until_its_conversation_is_closed(db):
    firewall = Gatekeeper(BO, None, Contacts([ADA]), [calendar()], db=db)
    first, second = [await firewall.admit(invitation(seconds_max=bound)) for bound in (600, 6000)]
    await offer(first, WEEK[0])
    with pytest.raises(Refused, match="is held"):
        await offer(second, WEEK[0])
    with pytest.raises(Refused, match="is held"):
        await book(second, {"slot": WEEK[0]})
    await anyio.sleep(86_400)
    with pytest.raises(Refused, match="is held"):
        await offer(second, WEEK[0])
    first.close(ended=False)
    await offer(second, WEEK[0])
    assert firewall.verdicts()[-1].decision == "allowed"


@pytest.mark.parametrize("resumed", [True, False])
async def test_after_a_restart_a_hold_lapses_only_if_its_conversation_does_not_go_on(db, resumed):
    first = invitation()
    gate = await Gatekeeper(BO, None, Contacts([ADA]), [calendar()], db=db).admit(first)
    await offer(gate, WEEK[0])
    await anyio.sleep(86_400)
    restarted = Gatekeeper(BO, None, Contacts([ADA]), [calendar()], db=db)
    restarted.resume([first.conversation] if resumed else [])
    second = await restarted.admit(invitation())
    with pytest.raises(Refused, match="is held") if resumed else nullcontext():
        await offer(second, WEEK[0])


async def test_what_we_promise_in_a_backdated_opening_of_ours_is_held(db):
    firewall = Gatekeeper(BO, None, Contacts([ADA]), [calendar()], db=db)
    backdated, other = await firewall.admit(invitation(BO, opened=0)), await firewall.admit(invitation())
    await offer(backdated, WEEK[0])
    await anyio.sleep(59)
    with pytest.raises(Refused, match="is not free"):  # its agent must not learn that it is an opening
        await offer(other, WEEK[0])
    assert "is held" in firewall.verdicts()[-1].reason


@pytest.mark.parametrize("args", [{"slot": WEEK[1]}, {"slot": WEEK[0], "minutes": 240}])
async def test_consent_covers_only_the_time_that_was_offered(db, args):
    firewall = Gatekeeper(BO, None, Contacts([ADA]), [mine := calendar()], db=db)
    gate = await firewall.admit(invitation())
    await offer(gate, WEEK[0])
    with pytest.raises(Refused, match="other time than we offered"):
        await book(gate, args)
    assert not booked(mine)


async def test_a_proven_fault_blocks_every_agent_of_a_principal_until_it_fades(db):
    firewall, ada = Gatekeeper(BO, None, contacts := Contacts(), db=db), Identity.generate("Ada")
    contacts.add(ada)
    (await firewall.admit(invitation(ada.card))).close(ended=True, faulty=[ada.card.principal])
    with pytest.raises(Refused, match="Ada is blocked"):
        await firewall.admit(invitation(ada.delegate("Other").card))
    await anyio.sleep(14 * 86_400)
    assert firewall.trust("Ada").level == "known"


async def test_new_keys_buy_strangers_no_more_openings(db):
    firewall = Gatekeeper(BO, Policy.of(admission={"strangers": "admit", "per_peer_hourly": 1}), db=db)
    await firewall.admit(invitation(ADA))
    with pytest.raises(Refused, match="per_peer_hourly"):
        await firewall.admit(invitation(Identity.generate("Ada").card))


async def test_a_peer_cannot_wear_the_principal_down(db):
    asked = []

    async def approver(request):
        asked.append(request.summary)

    gate = await Gatekeeper(BO, None, Contacts([ADA]), approver=approver, db=db).admit(invitation())
    for _ in range(25):
        with pytest.raises(Refused):
            await gate._context.approve("subject", say("Say {}?", "\x1b[2Jyes"))
    assert asked == ['Say "\\u001b[2Jyes"?'] * 20


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"relay_pinned": False}, "admission.relays"),
        ({"opened": 4e9}, "clock is ahead"),
        ({"opened": 0}, "time was over"),
        ({"bundled": False}, "admission.norms"),
    ],
)
async def test_a_doubtful_opening_is_refused(db, changes, reason):
    with pytest.raises(Refused, match=reason):
        await Gatekeeper(BO, None, Contacts([ADA]), db=db).admit(invitation(**changes))


async def test_only_the_principal_may_open_an_unknown_norm_that_has_effects(db):
    firewall = Gatekeeper(BO, db=db)
    await firewall.propose(invitation(BO, bundled=False), nothing, nothing, nothing)
    with pytest.raises(Refused, match="an agent cannot open"):
        await firewall.propose(invitation(BO, bundled=False, parent="another"), nothing, nothing, nothing)


async def test_an_agent_may_open_only_so_many_conversations_in_an_hour(db):
    firewall = Gatekeeper(BO, Policy.of(admission={"per_peer_hourly": 1}), Contacts([ADA]), db=db)
    await firewall.propose(invitation(BO, parent="another", asked_by=[ADA]), nothing, nothing, nothing)
    with pytest.raises(Refused, match="the agent has opened more than"):
        await firewall.propose(invitation(BO, parent="another", asked_by=[ADA]), nothing, nothing, nothing)
    await firewall.propose(invitation(BO), nothing, nothing, nothing)
    await anyio.sleep(3601)
    await firewall.propose(invitation(BO, parent="another", asked_by=[ADA]), nothing, nothing, nothing)


async def test_a_bound_passes_a_parameter_that_is_within_it_or_absent(db):
    policy = Policy.of(admission={"params": {"minutes": {"max": 30}, "slots": {"min": 1}}})
    firewall = Gatekeeper(BO, policy, Contacts([ADA]), db=db)
    await firewall.admit(invitation(params={"minutes": 30}))
    with pytest.raises(Refused, match="slots comes to 0"):
        await firewall.admit(invitation(params={"minutes": 30, "slots": []}))


async def test_a_norm_with_no_effects_needs_no_approval_and_is_verified_once_while_remembered(db):
    firewall, verified = Gatekeeper(BO, None, Contacts([ADA]), db=db), []

    async def verify():
        verified.append(number)
        return []

    for number in [0, 0, *range(1, NORMS_REMEMBERED + 1), 1, 0]:
        gate = await firewall.admit(
            invitation(bundled=False, effects=[], norm_hash=f"{number:064}", verify=verify)
        )
        gate.close(ended=False)
    assert verified == [*range(NORMS_REMEMBERED + 1), 0]


async def test_a_full_cache_forgets_its_oldest_answer(db):
    firewall = Gatekeeper(BO, Policy.of(budgets={"cache": "1h"}), Contacts([ADA]), db=db)
    gate = await firewall.admit(invitation())
    for number in range(ANSWERS_MAX + 1):
        gate.calls.remember(b"%d" % number, number)
    assert [gate.calls.recall(b"%d" % number) for number in (0, 1, ANSWERS_MAX)] == [None, 1, ANSWERS_MAX]


async def test_closing_twice_counts_a_fault_once(db):
    firewall = Gatekeeper(BO, None, Contacts([ADA]), db=db)
    gate = await firewall.admit(invitation())
    for _ in range(2):
        gate.close(ended=True, faulty=[ADA.principal])
        assert firewall.trust(ADA).score == pytest.approx(1 / 6, abs=0.001)


async def test_each_text_is_screened_once_and_none_is_shown_when_screenings_run_out(db):
    screened = []

    async def screen(text, rules):
        screened.append(text)
        return Screening(True)

    firewall = Gatekeeper(BO, Policy.of(inbound={"screenings": 2}), Contacts([ADA]), screen=screen, db=db)
    gate = await firewall.admit(invitation())
    assert [await gate.inbound.read(ADA.principal, text, None) for text in "aabca"] == [
        "a",
        "a",
        "b",
        WITHHELD,
        "a",
    ]
    assert screened == ["a", "b"]
    assert "`inbound.screenings`" in firewall.verdicts()[-1].reason


async def test_blocking_someone_withholds_their_text_in_a_conversation_under_way(db):
    firewall = Gatekeeper(BO, None, Contacts([ADA]), db=db)
    gate = await firewall.admit(invitation())
    with pytest.raises(InputError, match="did you mean 'blocked'"):
        firewall.revise(ADA, "blokced")
    assert await gate.inbound.read(ADA.principal, "Hello", None) == "Hello"
    firewall.revise(ADA, "blocked")
    assert await gate.inbound.read(ADA.principal, "Hello again", None) == WITHHELD


async def test_one_answer_names_times_in_only_so_many_weeks(db):
    gate = await Gatekeeper(BO, None, Contacts([ADA]), [calendar()], db=db).admit(invitation())
    mondays = [stamp(MONDAY + timedelta(weeks=week, hours=9)) for week in range(WEEKS_MAX + 1)]
    with pytest.raises(Refused, match=f"{mondays[-1]} would pass `disclosure.share`"):
        await offer(gate, mondays, holds=None)


async def test_a_turn_overtakes_an_earlier_conversation_that_does_not_end(db):
    firewall = Gatekeeper(BO, None, Contacts([ADA]), [calendar()], db=db)
    _, second = [await firewall.admit(invitation(params={"slots": WEEK[:1]})) for _ in range(2)]
    menu = Menu.of([Option("offer", {"slot": Field("Slot", Choice(WEEK[:1]))}, holds="slot")])
    began = now()
    await second.wait(menu, began + 100)
    assert now() - began == pytest.approx(50, abs=2)
    assert firewall.verdicts()[-1].decision == "overtook"


async def test_a_call_may_overrun_its_allowance_while_the_budgets_have_room(db):
    firewall = Gatekeeper(BO, Policy.of(budgets={"call": {"tokens": 10}}), Contacts([ADA]), db=db)
    async with (await firewall.admit(invitation())).calls.reserve() as spend:
        spend(tokens=25)
    assert firewall.spent(ADA).tokens == 25


async def test_a_policy_of_no_text_empties_an_optional_note_and_refuses_a_required_one(db):
    firewall = Gatekeeper(BO, Policy.of(disclosure={"text": "none"}), Contacts([ADA]), db=db)
    gate = await firewall.admit(invitation())

    def menu(required):
        return Menu.of([Option("say", {"note": Field("text", FreeText(100), required)})])

    assert await gate.clear(menu(required=False), "say", {"note": "Hi"}, Place("talk", 1), now()) == {
        "note": ""
    }
    with pytest.raises(Refused, match="`note` is free text"):
        await gate.clear(menu(required=True), "say", {"note": "Hi"}, Place("talk", 1), now())


def test_a_secret_of_one_letter_stops_no_text(db):
    firewall = Gatekeeper(BO, Policy.of(disclosure={"secrets": ["A", "?", "Heron"]}), db=db)
    firewall.check_text("Is that a bird?")
    with pytest.raises(Refused, match=r"disclosure\.secrets"):
        firewall.check_text("It is a heron")


def test_with_every_gate_open_a_secret_passes(db):
    policy = Policy.of(disclosure={"secrets": ["Heron"]}, unsafe_allow_all=True)
    assert Gatekeeper(BO, policy, db=db).check_text("It is a heron") is None
