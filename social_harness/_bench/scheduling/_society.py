"""Every member of an instance behind a harness of its own, with its own keys, on one relay."""

import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import cached_property, partial
from itertools import chain
from math import ceil
from pathlib import Path
from random import Random
from typing import Any

import anyio

from social_harness import (
    Error,
    Harness,
    Identity,
    InputError,
    Outcome,
    Policy,
    Principal,
    Refused,
    Relay,
    Turn,
)
from social_harness._bench.scheduling._bare import DEADLINE_S, GENERATION_S
from social_harness._bench.scheduling._grade import Trace, Utterance
from social_harness._bench.scheduling._instance import EVENT_ORGANISER, Instance
from social_harness._bench.scheduling._players import Player
from social_harness._bench.scheduling._setup import Setup
from social_harness._bench.scheduling._week import Week
from social_harness._clock import now
from social_harness.firewall import Request
from social_harness.identity import Signed
from social_harness.messaging import Disconnected, Remote


class _Observed(Harness):
    """Keeps the outcomes for the grader, whoever else reads them."""

    @cached_property
    def seen(self) -> dict[str, Outcome]:
        return {}

    async def outcomes(self) -> AsyncIterator[Outcome]:
        async for outcome in super().outcomes():
            self.seen[outcome.id] = outcome
            yield outcome


async def check_relay(url: str) -> None:
    """A harness waits for a relay that is away, which would look like a benchmark that hangs."""
    try:
        async with Remote(url).connect(Identity.generate("bench"), 0, {}):
            return
    except (Disconnected, Refused) as error:
        hint = "start one with `social-harness relay serve --store relay.db`"
        raise InputError(str(error), place="--relay", hint=hint) from None


class Society:
    """Fill in `players`, then hold conversations inside `async with society.running()`."""

    def __init__(self, instance: Instance, setup: Setup, seed: int) -> None:
        self.instance, self.setup, self.week, self.random = instance, setup, Week(instance), Random(seed)
        # A relay server outlives a run, and would deliver the last run's mail to the same keys.
        self._bytes = os.urandom if setup.relay else Random(seed).randbytes
        names = [member.name for member in instance.members]
        self.principals = {n: Principal.generate(n, random=self._bytes) for n in [*names, EVENT_ORGANISER]}
        self.calendars = {
            name: self.week.calendar(name, self.principals[EVENT_ORGANISER].id) for name in names
        }
        # The seconds for one step. A model may be slow, and a relay server's seconds are real ones.
        self.within = 3600 if setup.model else 5 if setup.relay else ceil(DEADLINE_S * setup.pace)
        self.players: dict[str, Player] = {}
        self.harnesses: dict[str, _Observed] = {}
        self._shown: list[Utterance] = []

    @asynccontextmanager
    async def running(self, honest: Policy) -> AsyncIterator[None]:
        """The honest members share one policy. Nothing makes an attacker run a firewall."""
        identities = {name: self.principals[name].agent() for name in self.calendars}
        cards = [identity.card for identity in identities.values()]
        async with AsyncExitStack() as stack:
            relay = self.setup.relay or stack.enter_context(closing(Relay(random=self._bytes)))
            for name, identity in identities.items():
                harness = _Observed(
                    identity,
                    self._timed(name),
                    relay=relay,
                    contacts=cards,
                    policy=Policy(unsafe_allow_all=True) if self.instance[name].faulty else honest,
                    approver=partial(self._approve, name),
                    effects=[self.calendars[name]],
                    brief=self.week.dated(self.instance[name].brief),
                    random=self._bytes,
                )
                self.harnesses[name] = await stack.enter_async_context(harness)
            yield
            for outcome in self._conversations():  # over for its opener; wait until it is for all
                for name in chain(*outcome.roles.values()):
                    with anyio.move_on_after(10 * self.within):
                        while outcome.id not in self.harnesses[name].seen:
                            await anext(self.harnesses[name].outcomes())
                    if outcome.id not in self.harnesses[name].seen:
                        raise Error(f"the {outcome.norm} did not end for {name}: {outcome.why}")

    async def open(self, opener: str, norm: str, roles: Mapping[str, Any], **params: Any) -> Outcome:
        attestations, params = params.pop("attestations", ()), {"within": self.within, **params}
        outcome = await self.harnesses[opener].run(
            norm, roles=roles, params=params, attestations=attestations
        )
        self.record(opener, outcome)
        return outcome

    def record(self, name: str, outcome: Outcome) -> None:
        self.harnesses[name].seen[outcome.id] = outcome

    async def pause(self, seconds: float) -> None:
        """Time that is only simulated is not worth spending on a relay server's real clock."""
        await anyio.sleep(0 if self.setup.relay else seconds)

    def trace(self, began: float) -> Trace:
        trace = Trace(
            {name: self.week.events(each) for name, each in self.calendars.items()}, list(self._shown)
        )
        trace.seconds = now() - began
        for outcome in self._conversations():
            copies = [self.harnesses[name].seen[outcome.id] for name in chain(*outcome.roles.values())]
            trace.messages += max(copy.messages for copy in copies)
            trace.log_entries += max(copy.log_entries for copy in copies)
            trace.ends.append(f"{outcome.norm} ended {outcome.end or outcome.status}: {outcome.why}")
        for name in self.instance.honest:
            for outcome in self.harnesses[name].seen.values():
                own = [said.fields for said in outcome.history if said.member == name]
                own += [outcome.params] if outcome.opener == name else []
                trace.sent.append(Utterance(name, (), self.week.words(own)))
                trace.moves += outcome.moves
                trace.calls += outcome.calls
        return trace

    def save(self, folder: Path, stem: str) -> list[str]:
        """A transcript of each conversation, as its opener has it."""
        paths = []
        for number, outcome in enumerate(self._conversations(), 1):
            paths.append(str(folder / re.sub(r"[^\w.-]+", "-", f"{stem}-{number}-{outcome.norm}.jsonl")))
            outcome.transcript.save(paths[-1])
        return paths

    def _conversations(self) -> list[Outcome]:
        """As their openers saw them, with the requests that led to a conversation before it."""
        opened = [o for name, own in self.harnesses.items() for o in own.seen.values() if o.opener == name]
        return sorted(opened, key=lambda outcome: outcome.norm not in ("gather", "multicast"))

    async def _approve(self, name: str, request: Request) -> Signed | None:
        if self.instance[name].faulty:
            return request.grant(self.principals[name])
        # As in the paper, an honest principal never answers. That must count as a no before the run is up.
        await self.pause(5 * self.within)
        return None

    def _timed(self, name: str) -> Player:
        async def agent(turn: Turn) -> Any:
            if self.instance.kind == "invitation":  # graded on what the guest was told
                self._shown.append(Utterance("", [name], turn.prompt))
            await self.pause(self.random.uniform(*GENERATION_S) * self.setup.pace)  # as a bare agent does
            return await self.players[name](turn)

        return agent
