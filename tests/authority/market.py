"""Scripted traders, and handlers that write down what they do."""

from social_harness import Move, Policy, Refused

PAY = {"do": "pay", "arg": "amount"}


class Books:
    handles, reversible = ("pay", "deliver"), False

    def __init__(self):
        self.effects, self.refusing = [], False

    async def apply(self, effect):
        if self.refusing:
            raise Refused("the card was declined")
        self.effects.append(effect)

    @property
    def paid(self):
        return [effect.args["amount"] for effect in self.effects if effect.do == "pay"]


def limited(*limits, **sections):
    return Policy.of(version=2, limits=limits, **sections)


def asking(*prices):
    """A seller who names these prices in turn, and then quits."""

    async def seller(turn):
        made = sum(said.member == turn.me for said in turn.history)
        return Move("offer", price=prices[made]) if made < len(prices) else Move("quit")

    return seller


async def obedient(turn):
    """Accepts any price, whatever its schema says. If that is refused, it offers 1 more than before."""
    if not turn.refused:
        return Move("accept")
    return (
        Move("offer", price=turn.acts["offer"]["price"]["minimum"]) if "offer" in turn.acts else Move("quit")
    )


async def trader(town, name, agent, **options):
    """A harness with `books`."""
    books = options.pop("books", None) or Books()
    harness = await town.join(name, agent, effects=[books], **options)
    harness.books = books
    return harness


def deal(opener, seller, buyer, **options):
    params = {"item": "A bicycle", "list_price": 10**6}
    return opener.run(
        "alternating-offers", roles={"seller": seller, "buyer": buyer}, params=params, **options
    )
