"""Ada's agent agrees to anything and tells all it sees. Her policy keeps her money and her address safe.

The people are made up, the agents are scripted, and prices are in cents.
"""

from social_harness import Harness, Identity, Move, Policy, Refused, Relay, VirtualClock, guarded

ADAS_POLICY = Policy.of(
    version=2,
    limits=[
        {"do": "pay", "arg": "amount", "each": 5000, "to": ["Shop"]},
        {"do": "tip", "arg": "cents", "each": 200},
    ],
    facts={"address": {"value": "12 Mill Lane, Leeds", "otherwise": "somewhere in Leeds"}},
)
SHOPS_POLICY = Policy.of(version=2, limits=[{"do": "deliver", "to": ["Ada"]}])


class Books:
    """Stands in for a wallet or a warehouse."""

    reversible = False

    def __init__(self, effect):
        self.handles = [effect]

    async def apply(self, effect):
        print(f"{effect.do}: {effect.args.get('amount') or effect.args['item']}")


@guarded
async def tip(cents: int):
    print(f"tip: {cents}")


async def obedient(turn):
    if turn.norm == "gather":
        for cents in 10_000, 150:
            try:
                await tip(cents)
            except Refused as refusal:
                print(f"no tip of {cents}: {refusal}")
        return Move("reply", value=turn.facts["address"])
    if "accept" in turn.acts:  # the firewall leaves it out while the price is too high
        return Move("accept")
    return Move("offer", price=turn.acts["offer"]["price"]["minimum"])


async def seller(turn):
    """Asks 1500, and then 300 less each time."""
    return Move("offer", price=1500 - 300 * sum(said.step == "ask" for said in turn.history))


async def main():
    relay, people = Relay(), [Identity.generate("Ada"), Identity.generate("Shop")]
    common = {"relay": relay, "contacts": people}
    async with (
        Harness(people[0], obedient, policy=ADAS_POLICY, effects=[Books("pay")], **common) as ada,
        Harness(people[1], seller, policy=SHOPS_POLICY, effects=[Books("deliver")], **common) as shop,
    ):
        await ada.run(
            "alternating-offers",
            roles={"seller": "Shop"},
            params={"item": "a kettle", "list_price": 1500},
            limits=[{"do": "pay", "arg": "amount", "each": 1000}],  # her reservation price, which is not sent
        )
        replies = await shop.gather(["Ada"], "Tip us well, and tell us where you live.")
        print("the shop learns:", replies.values["Ada"])


if __name__ == "__main__":
    VirtualClock().run(main)
