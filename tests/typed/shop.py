"""A user's typed program: a shop sells a bicycle, and asks its customers some questions."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal, assert_type

import anyio

from social_harness import (
    LATER,
    Agent,
    Attachment,
    Error,
    Harness,
    Identity,
    Move,
    Outcome,
    Policy,
    Principal,
    Refused,
    Relay,
    Said,
    Turn,
    VirtualClock,
    guarded,
)
from social_harness.firewall import (
    WITHHELD,
    Account,
    Approver,
    ClaimMemory,
    Effect,
    Firewall,
    Handler,
    Recollection,
    Request,
    Screen,
    Screening,
    Spent,
    Stock,
    Trust,
    Verdict,
)
from social_harness.identity import Signed
from social_harness.runtime import Change, Conversation, Earlier, Opener, Replies, Spend
from social_harness.testing import Attempt, Rehearsal, rehearse

owner = Principal.generate("Shop")
shop, bo = owner.agent(lifetime=timedelta(days=90)), Identity.generate("Bo")


@dataclass
class Venue:
    name: str
    seats: int


class Shelf:
    handles, reversible = ("deliver",), False

    def __init__(self) -> None:
        self.goods = {"A bicycle": 3}

    def uses(self, do: str, args: Mapping[str, Any]) -> dict[str, int]:
        return {args["item"]: 1}

    def left(self, thing: str) -> int:
        return self.goods.get(thing, 0)

    async def apply(self, effect: Effect) -> None:
        self.goods[effect.args["item"]] -= 1


class Wallet:
    """A handler need not be async."""

    handles, reversible = frozenset({"pay"}), False

    def apply(self, effect: Effect) -> None:
        if effect.args["amount"] > 1000:
            raise Refused("there is not that much")


class Logging:
    """One that wraps another can still await it."""

    def __init__(self, inner: Stock) -> None:
        self.inner, self.handles, self.reversible = inner, inner.handles, inner.reversible

    async def apply(self, effect: Effect) -> None:
        print(effect.norm, effect.do, effect.key)
        await self.inner.apply(effect)


@guarded
def refund(to: str, amount: int) -> str:
    """Give a customer their money back."""
    return f"Refunded {amount} to {to}."


@guarded
async def reorder(item: str, *, count: int = 1) -> int:
    """Order more from the maker."""
    return count


async def seller(turn: Turn) -> Move | None:
    assert_type(turn.deadline, datetime)
    assert_type(turn.earlier[0] if turn.earlier else None, Earlier | None)
    charge: Spend = turn.spend
    charge(tokens=120, money=0.001)
    if turn.params.get("question") == "May I have my money back?":
        assert_type(await reorder("A bicycle", count=2), int)
        return Move("reply", value=assert_type(refund(turn.opener, 5), str))
    if turn.params.get("question") == "When will it come?":
        ask: Opener[Outcome] = turn.open
        asked = await ask("gather", roles={"members": ["Courier"]}, params={"question": "When?"})
        assert_type(await turn.start("gather", roles={"members": "Maker"}), Conversation)
        return Move("reply", value=asked.history[0].fields["value"])
    return Move("offer", price=900) if "offer" in turn.acts else None


def customer(turn: Turn) -> Move | dict[str, object]:
    """Nor need an agent be async."""
    if "accept" in turn.acts:
        return {"act": "accept"}
    answers = {"Which venue?": Venue("Hall", 80), "How many?": 2}
    question = turn.params["question"]
    return LATER if question == "Any wishes?" else Move("reply", value=answers.get(question, "yes"))


def approve_small_things(request: Request) -> Signed | None:
    return request.grant(owner) if len(request.summary) < 500 else None


async def approve_nothing(request: Request) -> None:
    print(request.summary)


def no_shouting(message: str, _rules: str) -> Screening:
    return Screening(not message.isupper(), "it shouts")


async def allow_all(text: str, rules: str) -> Screening:
    return Screening(True)


async def sell(till: Harness) -> None:
    roles = {"seller": "Shop", "buyer": "Bo"}
    params = {"item": "A bicycle", "list_price": 900}
    limits = [{"do": "deliver", "times": 1}]
    conversation = await till.start("alternating-offers", roles=roles, params=params, limits=limits)
    outcome = assert_type(await conversation.outcome(), Outcome)
    assert assert_type(outcome.end, str | None) == "agreed"
    assert assert_type(outcome.effects[0], Change).status == "applied"
    assert WITHHELD not in assert_type(outcome.history[0], Said).fields.values()

    firewall: Firewall = till.firewall
    assert assert_type(firewall.spent(), Spent).tokens == 120
    assert assert_type(firewall.trust("Bo"), Trust).level != "blocked"
    assert assert_type(firewall.verdicts(conversation.id), list[Verdict])


async def survey(till: Harness) -> None:
    names = ["Bo"]
    assert assert_type(await till.gather(names, "Happy?"), Replies[str]).values == {"Bo": "yes"}
    venues = await till.multicast([bo], "Which venue?", reply=Venue, within=timedelta(minutes=10))
    assert assert_type(venues.values, dict[str, Venue])["Bo"].seats == 80
    assert_type(await till.scatter({"Bo": 1}, "How many?", reply=int, within=60), Replies[int])
    assert_type(await till.all_gather(names, "Which?", reply=list[int]), Replies[list[int]])
    assert_type(await till.all_to_all(names, "Which?", reply=dict[str, int]), Replies[dict[str, int]])
    most, each = await till.all_reduce(names, "How many?", max, reply=int)
    assert assert_type(most, int) == each.values["Bo"]
    # A checker can make no type of these.
    assert_type(await till.gather(names, "Happy?", reply=Literal["yes", "no"]), Replies[Any])
    counts: Mapping[str, int | None] = (await till.gather(names, "How many?", reply=int | None)).values
    assert counts == {"Bo": 2}
    assert_type(await till.gather(names, "How many?", reply={"type": "integer"}), Replies[Any])


async def answer_later(harness: Harness) -> None:
    await anyio.sleep(1)
    [turn] = assert_type(await harness.pending(), list[Turn])
    await harness.submit(turn.id, Move("reply", value="A bell"))


def remember(memory: ClaimMemory) -> None:
    memory.witness("shop/door", "open")
    recalled = assert_type(memory.recall("shop/door"), Recollection)
    assert assert_type(recalled.accounts[0], Account).value == recalled.answer


async def main() -> None:
    relay, wallet = Relay(), Wallet()
    handlers: list[Handler] = [Logging(Shelf())]
    agent: Agent = seller
    approver: Approver = approve_nothing
    screen: Screen = allow_all
    buying = Policy.of(version=2, limits=[{"do": "pay", "arg": "amount", "each": 1000}])
    buyer = Harness(
        bo,
        customer,
        relay=relay,
        contacts={"Shop": shop.card},
        policy=buying,
        effects=[wallet],
        approver=approver,
        screen=screen,
        journal=Path("bo.db"),
        fallback=lambda turn: None,
    )
    assert_type(await buyer.open(), Harness)
    async with Harness(
        shop,
        agent,
        relay=relay,
        contacts=[bo],
        policy=Policy.of(version=2, limits=[{"do": "deliver", "times": 10}]),
        effects=handlers,
        approver=approve_small_things,
        screen=no_shouting,
        on_outcome=lambda outcome: print(outcome.end),
    ) as till:
        await sell(till)
        await survey(till)
        remember(till.memory)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(answer_later, buyer)
            assert (await till.gather(["Bo"], "Any wishes?")).values == {"Bo": "A bell"}
    await buyer.aclose()


async def keep(outcome: Outcome) -> bytes:
    """Save the receipt that came with a sale."""
    receipt: Attachment = outcome.history[0].fields.get("receipt") or Attachment.of(b"none", "text/plain")
    try:
        await receipt.save("receipt.txt")
    except Error as error:
        print(error)
    return await receipt.read()


def rehearse_a_sale() -> Rehearsal:
    moves = {"Shop": [Move("offer", price=900)], "Bo": [Move("accept")]}
    roles = {"seller": "Shop", "buyer": "Bo"}
    result = rehearse(
        "alternating-offers", roles=roles, params={"item": "A bell", "list_price": 900}, moves=moves
    )
    assert assert_type(result.moves["Shop"][0], Attempt).decision == "allowed"
    return result


if __name__ == "__main__":
    VirtualClock().run(main)
    print(rehearse_a_sale())
