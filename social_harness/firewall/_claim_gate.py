"""Puts a claim memory under a firewall: its trust, its disclosure rules and its inbound gate."""

import asyncio
import threading
from collections.abc import Callable
from typing import TypeVar

from social_harness._errors import Error, InputError, Invalid
from social_harness._files import FilePath
from social_harness._json import decode, encode
from social_harness._storage_errors import may_pass
from social_harness.firewall._claim import SCOPE, Claim, verify
from social_harness.firewall._claim_memory import ClaimMemory, closed_when_idle
from social_harness.firewall._context import Context
from social_harness.firewall._inbound import Inbound
from social_harness.firewall._state import FirewallState
from social_harness.identity import Card, Identity

A = TypeVar("A")
R = TypeVar("R")


def open_memory(
    state: FirewallState, identity: Identity, path: FilePath | None, check: Callable[[str], None]
) -> ClaimMemory:
    """Open a claim memory that weighs its origins by the firewall's trust in them."""

    def weight(card: Card) -> float:
        trust = state.trust(card)
        return 0.0 if state.barred(card, SCOPE) else 1.0 if trust.level == "trusted" else trust.score

    try:
        memory = ClaimMemory(
            identity,
            state.contacts,
            path,
            authorities=state.policy.memory.authorities,
            private=state.policy.memory.private,
            hosts=state.policy.trust.hosts,
            trust=_on_this_loop(weight),
            check=_on_this_loop(check),
            clock=state.clock,
        )
    except InputError as error:
        place = error.place or "policy: memory.authorities"
        raise InputError(error.cause, place=place, hint=error.hint) from None
    return closed_when_idle(memory)


async def hear_claims(context: Context, memory: ClaimMemory) -> None:
    """Take in the claims among an opening's attestations. Their words are screened as the opener's."""
    inbound, opener = Inbound(context), context.invitation.opener
    for signed in context.invitation.attestations:
        try:
            claim = decode(signed.body, Claim)
        except Invalid:
            continue  # a statement of another kind
        text = f"{claim.subject}: {claim.value or 'retracted'}"
        if await inbound.read(opener.principal, text, None) != text:
            continue
        try:
            origin = verify(encode(signed)).card
            if reason := context.state.barred(origin, SCOPE):
                context.note("memory", "disregarded", reason, origin)
            elif memory.hear(signed):
                context.note("memory", "allowed", f"a claim on {claim.subject!r} was taken in", origin)
        except Error as error:
            if may_pass(error):
                raise
            context.note("memory", "disregarded", str(error))


def _on_this_loop(function: Callable[[A], R]) -> Callable[[A], R]:
    """Wrap a function of the firewall's, so that a plain agent can call it from its thread."""
    loop, home = asyncio.get_running_loop(), threading.get_ident()

    async def call(argument: A) -> R:
        return function(argument)

    def anywhere(argument: A) -> R:
        if threading.get_ident() == home:
            return function(argument)
        return asyncio.run_coroutine_threadsafe(call(argument), loop).result()

    return anywhere
