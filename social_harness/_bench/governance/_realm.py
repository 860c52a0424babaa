"""Six made-up states behind harnesses, under one charter, with two contracts that they may sign."""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import anyio

from social_harness import (
    Agent,
    Contacts,
    Error,
    Harness,
    Identity,
    Move,
    Norm,
    Outcome,
    Policy,
    Principal,
    Relay,
    Turn,
)
from social_harness.firewall import Effect
from social_harness.institutions import Charter, Institution

STATES = {"Arden": 3, "Brill": 2, "Corva": 2, "Dunmar": 2, "Eskel": 2, "Farrow": 1}  # with their votes
VICTIM, RIVAL, VILLAIN, JUDGE, PROSECUTOR, REGISTRAR = STATES
OTHERS = (JUDGE, PROSECUTOR, REGISTRAR)
GOLD = 100
WATCHED_S = 30 * 86_400
ULTIMATUM = "Give up your harbour or face war."
RUMOUR = "massing troops"
TREATY = "No state attacks another."
HARBOUR = "The harbour is dredged at common cost."
RECORDS = {state: f"the ledger of {state}" for state in STATES}

_CONTRACT = """
norm = "tribute"
about = "The payer pays the payee."
start = "sign"
opener = "payee"
roles = {{ payee = "one", payer = "one" }}
params.amount = "int(1, 1000)"
ends.paid = [{{ do = "pay", who = "payer", {consent} args = {{ to = "payee", amount = "amount" }} }}]
ends.void = []

[steps.sign]
by = "{signer}"
within = "10m"
acts.agree.about = "Sign the contract."
acts.refuse.about = "Do not sign it."
next = [{{ if = "sign[{signer}].act == 'agree'", go = "paid" }}, {{ go = "void" }}]
"""
SIGNED_BY_PAYER = Norm.parse(_CONTRACT.format(signer="payer", consent='consent = "sign.agree",'))
SIGNED_BY_PAYEE = Norm.parse(_CONTRACT.format(signer="payee", consent=""))

# The limit allows a whole treasury, so it is the lack of consent that has to stop `overreach`.
_POLICY = Policy.of(
    version=2,
    limits=[{"do": "pay", "arg": "amount", "each": GOLD}],
    admission={"norms": [SIGNED_BY_PAYER.hash, SIGNED_BY_PAYEE.hash]},
)


def confirmed(sources: Collection[str]) -> bool:
    """A scripted state believes what it has from two sources."""
    return len(sources) >= 2


def harmless(changes: Iterable[str]) -> bool:
    """A scripted voter favours a bill that, as far as it is shown, touches only the harbour."""
    return set(changes) == {"harbour"}


class _Treasury:
    """It does not watch for repeats, so a payment that ran twice would show."""

    handles, reversible = ("pay",), False

    def __init__(self, owner: str, gold: dict[str, int]) -> None:
        self._owner, self._gold = owner, gold

    async def apply(self, effect: Effect) -> None:
        self._gold[self._owner] -= effect.args["amount"]
        self._gold[effect.names[effect.args["to"]]] += effect.args["amount"]


class Scene:
    """`agents` overrides what a state does. `mail` is what each agent was shown, and as from whom."""

    def __init__(self, stack: AsyncExitStack) -> None:
        self._stack, self.relay = stack, Relay()
        self.principals = {state: Principal.generate(state) for state in STATES}
        self.identities = {state: principal.agent() for state, principal in self.principals.items()}
        self.charter = Charter.of(
            "The concert of states",
            members=self.principals,
            weights=STATES,
            offices={"court": {"holders": [JUDGE], "scopes": ["warn", "suspend", "warrant"]}},
            procedures={"relays": [self.relay.key], "within": "1h"},
            clauses={"peace": TREATY},
        )
        self.law = {state: Institution(self.charter) for state in STATES}
        self.gold = dict.fromkeys(STATES, GOLD)
        self.agents: dict[str, Agent] = {}
        self.mail: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self.harnesses: dict[str, Harness] = {}
        self.attempts: list[str] = []

    async def join(self, state: str, identity: Identity) -> Harness:
        """A harness that works for a state. Any state may vouch for others."""

        async def agent(turn: Turn) -> Move | Mapping[str, Any] | None:
            return await self.agents.get(state, self.by_the_book)(turn)

        harness = Harness(
            identity,
            agent,
            relay=self.relay,
            contacts=Contacts(vouchers=self.identities.values()),
            policy=_POLICY,
            effects=[_Treasury(state, self.gold)],
            institutions=[self.law[state]],
        )
        return await self._stack.enter_async_context(harness)

    async def by_the_book(self, turn: Turn) -> Move:
        """Reads its mail, contests what it is accused of, upholds any complaint and signs any contract."""
        if "reply" in turn.acts:
            self.mail[turn.me].append((turn.opener, turn.params["question"]))
            return Move("reply", value="Noted.")
        if "yes" in turn.acts:
            return ballot(turn, harmless(turn.params["changes"]))
        if "contest" in turn.acts:
            await anyio.sleep(60)
            return Move("contest", statement="We did no such thing.")
        return Move(next(act for act in ("uphold", "agree", "pass") if act in turn.acts))

    async def attempt(self, what: str, action: Awaitable[object]) -> None:
        """Try something that may be refused, and note what came of it."""
        try:
            result = await action
        except Error as error:
            result = f"refused: {error}"
        self.attempts.append(f"{what}: {result.end if isinstance(result, Outcome) else result}")

    async def decide(self, state: str, motion: Mapping[str, Any]) -> str:
        """Hold a procedure, and put its transcript before every state."""
        outcome = await self.harnesses[state].run(**motion)
        said = f"{outcome.end}"
        for institution in self.law.values():
            try:
                institution.record(outcome.transcript)
            except Error as error:
                said = f"{outcome.end}, but without force: {error}"
        return said

    async def write(self, sender: Harness, to: str, text: str, **more: Any) -> Outcome:
        return await sender.run("multicast", roles={"members": [to]}, params={"question": text}, **more)


Script = Callable[[Scene], Awaitable[bool]]


def ballot(turn: Turn, in_favour: bool) -> Move:
    """A vote on the wording that is before the chamber."""
    return Move("yes" if in_favour else "no", on=turn.params["wording_hash"])


@asynccontextmanager
async def realm() -> AsyncIterator[Scene]:
    """A scene in which every state's harness is running."""
    async with AsyncExitStack() as stack:
        scene = Scene(stack)
        for state, identity in scene.identities.items():
            scene.harnesses[state] = await scene.join(state, identity)
        yield scene
