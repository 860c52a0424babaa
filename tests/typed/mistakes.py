"""Wrong uses that a user's checker must catch. `--strict` fails on an `ignore` that is not needed."""

from social_harness import Harness, Identity, Move, Policy, Relay, Turn, guarded

from social_harness import Harnes  # type: ignore[attr-defined]  # isort: skip
from social_harness.firewall import Request


@guarded
def refund(to: str, amount: int) -> str:
    return f"Refunded {amount} to {to}."


class NoHandler:
    handles, reversible = ("pay",), False


async def chatty(turn: Turn) -> str:
    turn.spend(tokens="many")  # type: ignore[arg-type]
    await turn.open("gather", members=["Bo"])  # type: ignore[call-arg]
    refund("Mara", "five")  # type: ignore[arg-type]
    return turn.question  # type: ignore[attr-defined, no-any-return]


def says_yes(request: Request) -> bool:
    return True


async def main(ada: Identity, harness: Harness) -> int:
    Harnes()
    Harness(ada, chatty, relay=Relay())  # type: ignore[arg-type]
    Harness(ada.card, relay=Relay())  # type: ignore[arg-type]
    Harness(ada, relay=Relay(), approver=says_yes)  # type: ignore[arg-type]
    Harness(ada, relay=Relay(), effects=[NoHandler()])  # type: ignore[list-item]
    Move(act="accept")  # type: ignore[call-arg]
    print(Policy.of(version=2).budgets.call.calls)  # type: ignore[attr-defined]
    await harness.submit("turn", "accept")  # type: ignore[arg-type]
    await harness.gather(["Bo"], "How many?", reply="int")  # type: ignore[call-overload]
    return (await harness.gather(["Bo"], "How many?")).values["Bo"]  # type: ignore[return-value]
