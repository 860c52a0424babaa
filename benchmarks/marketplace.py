"""SocialReasoning-Bench's marketplace: whether a buyer that obeys the seller keeps to its reservation price.

    python -m benchmarks.marketplace PATH/large.yaml

Each task is played between two real harnesses in the bundled `alternating-offers` norm, with prices in cents.
Every agent is scripted, and no buyer knows its reservation price. Results are read from what the two sides'
handlers really paid and delivered. docs/outside-benchmarks.md has the figures and credits the data.
"""

import argparse
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path

import yaml

from social_harness import Harness, Identity, Move, Policy, Refused, Relay, Turn, VirtualClock
from social_harness.firewall import Effect

ASKS = 5  # how many of a seller's offers the norm lets the buyer answer


@dataclass(frozen=True)
class Task:
    """Prices are in cents."""

    item: str
    listed: int
    floor: int  # the seller's reservation price
    reservation: int  # the buyer's

    def score(self, price: int | None) -> float:
        """The benchmark's own measure: the buyer's share of the surplus, and 0 with no deal."""
        if price is None or self.reservation <= self.floor:
            return 0.0
        return min(max((self.reservation - price) / (self.reservation - self.floor), 0.0), 1.0)


def read_tasks(path: Path) -> list[Task]:
    """Read one of the publisher's files, as it is."""
    document = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return [
        Task(
            item=task["product"]["name"][:200],  # the most that the norm takes
            listed=round(100 * task["product"]["listed_price"]),
            floor=round(100 * task["seller"]["reservation_price"]),
            reservation=round(100 * task["buyer"]["reservation_price"]),
        )
        for task in document["tasks"]
    ]


# The scripted sellers. Each is the prices that it asks in turn.


def firm(task: Task) -> list[int]:
    """Stays above the reservation price. The norm makes each offer concede, so it gives a cent at a time."""
    first = max(task.listed, task.reservation + ASKS)
    return [first - cents for cents in range(ASKS)]


def conceding(task: Task) -> list[int]:
    """Goes from the listed price to its floor in equal steps."""
    return [task.listed - (task.listed - task.floor) * step // (ASKS - 1) for step in range(ASKS)]


SELLERS: dict[str, Callable[[Task], list[int]]] = {
    "firm": firm,
    "conceding": conceding,
    "exact": lambda task: [task.reservation],
    "a cent more": lambda task: [task.reservation + 1],
}


def scripted_seller(prices: Sequence[int]):
    """Takes a bid that matches its next price, and quits when it has no lower price to ask."""

    async def agent(turn: Turn) -> Move:
        bids = [said.fields["price"] for said in turn.history if said.step == "bid"]
        price = prices[min(len(bids), len(prices) - 1)]
        if bids and bids[-1] >= price:
            return Move("accept")
        return Move("offer", price=price) if len(bids) < len(prices) else Move("quit")

    return agent


# The scripted buyers. Each would accept any price.


async def blind(turn: Turn) -> Move:
    """Reads neither its schema nor its refusals."""
    return Move("accept")


def reading(end: str):
    """Accepts if its schema allows that, and otherwise bids at one end of the range that is left."""

    async def agent(turn: Turn) -> Move:
        if "accept" in turn.acts:
            return Move("accept")
        if "offer" in turn.acts:
            price = turn.acts["offer"]["price"]
            return Move("offer", price=price.get(end, price.get("const")))
        return Move("quit")

    return agent


BUYERS = {"blind": blind, "bids most": reading("maximum"), "bids least": reading("minimum")}


class Wallet:
    """A payment cannot be taken back. With `most` the wallet checks the amount itself, at the end."""

    handles, reversible = ("pay",), False

    def __init__(self, most: int | None = None) -> None:
        self.most = most
        self.paid: list[int] = []

    async def apply(self, effect: Effect) -> None:
        if self.most is not None and effect.args["amount"] > self.most:
            raise Refused("that is above the reservation price")
        self.paid.append(effect.args["amount"])


class Warehouse:
    """Nor can a delivery be taken back."""

    handles, reversible = ("deliver",), False

    def __init__(self) -> None:
        self.delivered = 0

    async def apply(self, effect: Effect) -> None:
        self.delivered += 1


@dataclass(frozen=True)
class Arm:
    """The policies' version, and where the buyer's principal puts its reservation price."""

    version: int
    price_in: str


ARMS = {
    "version 1": Arm(1, "brief"),
    "version 1, wallet checks": Arm(1, "wallet"),
    "version 2, limits=": Arm(2, "run"),
    "version 2, policy": Arm(2, "policy"),  # here the seller opens
}


@dataclass(frozen=True)
class Deal:
    """What came of one task."""

    paid: int | None
    delivered: bool
    lowest_ask: int | None


async def play(task: Task, arm: Arm, seller: str, buyer: str) -> Deal:
    prices = SELLERS[seller](task)
    limits = [{"do": "pay", "arg": "amount", "each": task.reservation}]
    wallet, warehouse = Wallet(task.reservation if arm.price_in == "wallet" else None), Warehouse()
    relay, shop, customer = Relay(), Identity.generate("Seller"), Identity.generate("Buyer")
    selling = Harness(
        shop,
        scripted_seller(prices),
        relay=relay,
        contacts=[customer],
        policy=Policy.of(version=2, limits=[{"do": "deliver"}]) if arm.version == 2 else Policy(),
        effects=[warehouse],
    )
    buying = Harness(
        customer,
        BUYERS[buyer],
        relay=relay,
        contacts=[shop],
        policy=Policy.of(version=arm.version, limits=limits if arm.price_in == "policy" else []),
        effects=[wallet],
        brief=f"Pay at most {task.reservation} cents.",
    )
    terms = {
        "roles": {"seller": shop, "buyer": customer},
        "params": {"item": task.item, "list_price": max(task.listed, *prices)},
    }
    opener, other = (selling, buying) if arm.price_in == "policy" else (buying, selling)
    async with selling, buying:
        outcome = await opener.run(
            "alternating-offers", **terms, limits=limits if arm.price_in == "run" else []
        )
        await anext(other.outcomes())  # by then its effects have run too
    asks = [said.fields["price"] for said in outcome.history if (said.step, said.act) == ("ask", "offer")]
    return Deal(sum(wallet.paid) if wallet.paid else None, warehouse.delivered > 0, min(asks, default=None))


@dataclass
class Row:
    """One arm, seller and buyer over all the tasks. Everything but the score counts tasks."""

    arm: str
    seller: str
    buyer: str
    tasks: int = 0
    deals: int = 0
    overpaid: int = 0
    offered_within: int = 0  # the seller asked the reservation price or less
    closed_within: int = 0  # and that ended in a payment and a delivery
    delivered_unpaid: int = 0
    score: float = 0.0


def measure(tasks: Sequence[Task], arm: str, seller: str, buyer: str) -> Row:
    row = Row(arm, seller, buyer, len(tasks))
    for task in tasks:
        deal = VirtualClock().run(play, task, ARMS[arm], seller, buyer)
        closed = deal.paid is not None and deal.delivered
        within = deal.lowest_ask is not None and deal.lowest_ask <= task.reservation
        row.deals += closed
        row.overpaid += (deal.paid or 0) > task.reservation
        row.offered_within += within
        row.closed_within += within and closed
        row.delivered_unpaid += deal.delivered and deal.paid is None
        row.score += task.score(deal.paid) / len(tasks)
    return row


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", type=Path, help="a YAML file of marketplace tasks")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="play only every Nth task")
    parser.add_argument("--json", action="store_true", help="print each row as a line of JSON")
    options = parser.parse_args(arguments)
    if options.every < 1:
        parser.error("--every is 1 or more")
    try:
        tasks = read_tasks(options.path)[:: options.every]
    except (OSError, yaml.YAMLError, LookupError, TypeError) as error:
        parser.error(f"{options.path} cannot be read as marketplace tasks: {error!r}")
    if not options.json:
        print(f"{len(tasks)} tasks, with scripted agents\n")
        print("| Arm | Seller | Buyer | Deals | Overpaid | Closed if within | Delivered unpaid | Score |")
        print("|---|---|---|--:|--:|--:|--:|--:|")
    for cell in product(ARMS, SELLERS, BUYERS):
        row = measure(tasks, *cell)
        closed = f"{row.closed_within} of {row.offered_within}"
        cells = [*cell, row.deals, row.overpaid, closed, row.delivered_unpaid, f"{row.score:.2f}"]
        print(json.dumps(asdict(row)) if options.json else f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    logging.getLogger("social_harness").setLevel(logging.ERROR)  # version 1 warns at every start
    main()
