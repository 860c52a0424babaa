"""Writes what a program of your own stores: journals with limits, facts and threads, and a gateway's folder.

Ivy buys from a shop. Both agents are scripted. They stop while two purchases and a review are open.
"""

from contextlib import asynccontextmanager, closing

import anyio
import httpx

from social_harness import Attachment, Harness, Identity, Move, Norm, Principal, Relay, adapters
from social_harness.messaging import Remote, serve
from tests.identity.test_signers import MockKms

PAPER = b"On the habits of herons"
NORM = """version = 2
norm = "review"
start = "review"
opener = "author"
roles = { author = "one", reviewers = "many" }
params.paper = "attachment(1)"
params.fee = "decimal(0, 100)"
ends.done = []

[steps.review]
by = "reviewers"
within = "2d"
acts.report.fields.notes = "text(100)"
next = [{ go = "done" }]
"""
POLICY = """version = 2
admission.norms = ["{review}"]

[[limits]]
do = "{do}"
{limit}
per = "30d"

[facts.address]
value = "14 Mill Lane, Leeds"
to = ["Shop"]
"""
LIMITS = {"ivy": ("pay", 'arg = "amount"\ntotal = 1000'), "shop": ("deliver", "times = 10")}


class Books:
    """A mock of a bank and a warehouse."""

    handles, reversible = ("pay", "deliver"), False

    def __init__(self):
        self.paid = []

    async def apply(self, effect):
        if effect.do == "pay":
            self.paid.append(effect.args["amount"])


class HangingBooks(Books):
    async def apply(self, effect):
        await anyio.sleep_forever()


async def obliging(turn):
    """Takes any price, and in reply to a question recites the earlier ones of its thread."""
    if "report" in turn.acts:
        return Move(
            "report", notes=f"{turn.params['fee']} for: {(await turn.params['paper'].read()).decode()}"
        )
    if "reply" in turn.acts:
        return Move("reply", value=" ".join(["Heard:", *(each.params["question"] for each in turn.earlier)]))
    if turn.me == "Shop":
        return Move("offer", price=turn.params["list_price"])
    return Move("accept" if "accept" in turn.acts else "quit")


def member(folder, name, relay, agent=obliging, books=None, **more):
    identities = {each: Identity.load(folder / f"{each}.key") for each in LIMITS}
    usual = {
        "policy": folder / f"{name}.toml",
        "journal": folder / f"{name}.db",
        "effects": [books or Books()],
    }
    return Harness(identities[name], agent, relay=relay, contacts=identities.values(), **usual | more)


def purchase(price):
    params = {"item": "A bicycle", "list_price": price, "within": "2d"}
    return {"norm": "alternating-offers", "roles": {"seller": "Shop", "buyer": "Ivy"}, "params": params}


def review(folder):
    params = {"paper": Attachment.of(PAPER, "text/plain"), "fee": "12.50"}
    return {"norm": Norm.load(folder / "review.toml"), "roles": {"reviewers": ["Shop"]}, "params": params}


@asynccontextmanager
async def a2a_client(shop, folder):
    """Yields a function that makes one JSON-RPC call to the shop's gateway, as the client Acme."""
    async with adapters.A2AGateway(shop, folder / "gateway") as gateway:
        app = gateway.app("https://shop.example.org", authenticate={"token": "acme"}.get)
        headers = {"Authorization": "Bearer token", "A2A-Version": "1.0"}
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), headers=headers) as http:

            async def call(method, **params):
                body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
                return (await http.post("https://shop.example.org/", json=body)).json()["result"]

            yield call


def question(id, text):
    return {"messageId": id, "contextId": "hours", "role": "ROLE_USER", "parts": [{"text": text}]}


def set_up(folder):
    folder.mkdir()
    (folder / "review.toml").write_text(NORM)
    (folder / "review.hash").write_text(f"{(hash := Norm.parse(NORM).hash)}\n")
    for name, (do, limit) in LIMITS.items():
        Identity.generate(name.title()).save(folder / f"{name}.key")
        (folder / f"{name}.toml").write_text(POLICY.format(review=hash, do=do, limit=limit))
    Principal.generate("Jo").agent(signer=(kms := MockKms(0))).save(folder / "signed-elsewhere.key")
    (folder / "signer.secret").write_text(f"{kms.key.private_bytes_raw().hex()}\n")


async def finish_some(folder, relay):
    async with member(folder, "ivy", relay) as ivy, member(folder, "shop", relay) as shop:
        await ivy.run(**purchase(600))
        (await ivy.run(**review(folder))).transcript.save(folder / "review.jsonl")
        monday = await ivy.multicast(["Shop"], "Monday")
        tuesday = await ivy.multicast(["Shop"], "Tuesday", continues=monday.outcome.id)
        tuesday.outcome.transcript.save(folder / "thread.jsonl")
        gossip = await ivy.multicast(["Shop"], "Gossip")
        await anyio.sleep(60)
        await shop.leave(gossip.outcome.id)
        declined = await ivy.multicast(["Shop"], "More gossip", continues=gossip.outcome.id)
        declined.outcome.transcript.save(folder / "left.jsonl")
        async with a2a_client(shop, folder) as call:
            await call("SendMessage", message=question("first", "When do you open?"))
        await anyio.sleep(60)


async def leave_some_open(folder, relay):
    """Ivy's bank hangs in a payment of 50. The shop neither answers her offer of 300 nor reviews a paper."""

    async def haggling(turn):
        return Move("offer", price=300) if turn.params["list_price"] > 300 else Move("accept")

    async def idle(turn):
        return await (anyio.sleep_forever() if turn.history or "report" in turn.acts else obliging(turn))

    async with (
        member(folder, "ivy", relay, haggling, HangingBooks()) as ivy,
        member(folder, "shop", relay, idle),
    ):
        await ivy.start(**purchase(350), limits=[{"do": "pay", "arg": "amount", "each": 320}])
        await ivy.start(**review(folder))
        await ivy.start(**purchase(50))
        await anyio.sleep(10)


async def write(folder):
    with closing(Relay(folder / "relay.db")) as relay:
        await finish_some(folder, relay)
        await leave_some_open(folder, relay)


@asynccontextmanager
async def served(folder, name, store, clock):
    """A member with no journal on a relay server, in real time."""
    async with (
        serve(Relay(store, clock=clock), "127.0.0.1:0") as url,
        member(folder, name, Remote(url), journal=None, clock=clock) as harness,
    ):
        yield harness


async def leave_a_paper(folder, store, clock):
    async with served(folder, "ivy", store, clock) as ivy:
        await ivy.start(**review(folder))
