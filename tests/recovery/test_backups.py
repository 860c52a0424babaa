"""A member whose journal is restored from a backup learns from the log what it has already said."""

import anyio
import pytest

from social_harness import Move, audit
from tests.recovery.town import DAY, FOUR, MINUTE, SEVERAL_PAGES, THREE, poll, tries_to_book
from tests.runtime.society import Ledger


@pytest.fixture(params=["before the opening", "before the answer"])
def answer_and_forget(request, bo):
    """Bo takes part in what `start` opens. His journal is then put back to a time before he had answered."""

    async def run(start, agent=bo.agent, **options):
        async def thinking(turn):
            await anyio.sleep(10)
            return await agent(turn)

        async with bo.harness(thinking, **options):
            if request.param == "before the opening":
                bo.back_up()
            conversation = await start()
            await anyio.sleep(5)
            if request.param == "before the answer":
                bo.back_up()
            await anyio.sleep(30)
        bo.restore()
        bo.outcomes.clear()
        return conversation

    return run


@pytest.mark.parametrize("noise", [0, SEVERAL_PAGES])
async def test_an_answer_that_the_journal_lost_is_not_given_again(ada, bo, cy, answer_and_forget, noise):
    async def start():
        meeting = await poll(hers, bo, cy, slots=[THREE, FOUR], quorum=1)
        await cy.make_noise(meeting, noise)
        return meeting

    async def changed_its_mind(turn):
        return Move("available", free=turn.options("available", "free")[1:])

    async with ada.harness() as hers:
        meeting = await answer_and_forget(start)
        async with bo.harness(changed_its_mind):
            await anyio.sleep(15 * MINUTE)  # Cy keeps the poll open for ten of these
        assert hers.firewall.trust("Bo").level == "known"
    assert (await bo.in_log(meeting)).count("say") == 2  # one answer and one report
    assert ada.booked == bo.booked == [THREE]


async def test_an_offer_that_the_journal_lost_is_held_again(ada, bo, cy, answer_and_forget):
    async with ada.harness(ada.after(9 * MINUTE)) as hers:
        meeting = await answer_and_forget(lambda: poll(hers, bo))
        async with bo.harness():
            assert await tries_to_book(cy, bo) == "unbooked"
            await meeting.outcome()
    assert bo.booked == [THREE]


async def test_an_offer_that_the_journal_lost_is_honoured_long_after(town, ada, bo, answer_and_forget):
    async with ada.harness(ada.after(MINUTE)) as hers:
        meeting = await answer_and_forget(lambda: poll(hers, bo))
        await meeting.outcome()
    town.jump(7 * DAY)
    async with bo.harness():
        await anyio.sleep(5 * MINUTE)
    assert bo.booked == [THREE]
    assert bo.told(meeting) == ["ended"]


@pytest.mark.parametrize("later", [0, 7 * DAY])
async def test_an_effect_that_we_reported_is_not_carried_out_again(town, ada, bo, answer_and_forget, later):
    async with ada.harness() as hers:
        meeting = await answer_and_forget(lambda: poll(hers, bo))
    town.jump(later)
    async with bo.harness():
        await anyio.sleep(5 * MINUTE)
    assert bo.calendar.writes == 1
    assert [change.status for outcome in bo.outcomes for change in outcome.effects] == ["applied"]
    assert await bo.in_log(meeting) == ["say", "say"]


class Stuck(Ledger):
    """A handler that is still at work when its harness stops."""

    async def apply(self, effect):
        await anyio.sleep_forever()


@pytest.mark.parametrize("booked_before", [False, True])
async def test_an_opener_whose_journal_lost_the_meeting_still_books_it(ada, bo, booked_before):
    async with ada.harness(ada.after(MINUTE)):
        async with bo.harness(effects=[Stuck()]) as his:
            bo.back_up()
            await poll(his, ada)
            await anyio.sleep(90 if booked_before else 5)
        bo.restore()
        async with bo.harness():
            await anyio.sleep(5 * MINUTE)
    assert ada.booked == bo.booked == [THREE]


def bids(amount):
    async def agent(turn):
        return Move("bid", amount=amount)

    return agent


def auction(harness, *bidders):
    roles = {"bidders": [person.identity for person in bidders]}
    return harness.start("sealed-bid-auction", roles=roles, params={"item": "Desk"})


async def test_an_opening_that_the_journal_lost_is_still_our_consent(ada, bo):
    stock = Ledger("deliver")
    async with bo.harness() as his:
        bo.back_up()
        await auction(his, ada)
    bo.restore()
    async with bo.harness(effects=[stock]), ada.harness(bids(40)):
        await anyio.sleep(5 * MINUTE)
    assert [effect.args["item"] for effect in stock.applied] == ["Desk"]


async def test_a_sealed_bid_that_the_journal_lost_is_not_made_again(ada, bo, cy, answer_and_forget):
    async with ada.harness() as hers:
        sale = await answer_and_forget(lambda: auction(hers, bo, cy), bids(40))
        async with bo.harness(bids(90)):
            await anyio.sleep(MINUTE)
            async with cy.harness(bids(20)):
                outcome = await sale.outcome()
    assert (await bo.in_log(sale)).count("say") == 1  # what would open the bid was lost with the journal
    assert outcome.end == "sold"
    assert bo.identity.card.principal not in {each.principal for each in audit(outcome.transcript).findings}


async def test_a_sealed_bid_that_was_opened_before_the_journal_lost_it_is_paid(ada, bo, answer_and_forget):
    wallet = Ledger("pay")
    async with ada.harness() as hers:
        await answer_and_forget(lambda: auction(hers, bo), bids(40), effects=[Stuck("pay")])
        async with bo.harness(bids(90), effects=[wallet]):
            await anyio.sleep(5 * MINUTE)
    assert [effect.args["amount"] for effect in wallet.applied] == [40]


async def test_with_no_journal_file_an_earlier_offer_is_no_consent(ada, cy):
    async with ada.harness(ada.after(MINUTE)) as hers:
        async with cy.harness():
            meeting = await poll(hers, cy)
            await anyio.sleep(5)
        async with cy.harness():
            outcome = await meeting.outcome()
    assert (cy.booked, outcome.reports["Cy"]) == ([], [("book", "declined")])
