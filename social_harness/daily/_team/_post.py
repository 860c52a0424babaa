"""Sends the letters that are due and reads those that wait, for the agent or for a command."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio

from social_harness._clock import now
from social_harness._errors import Invalid, Refused
from social_harness.daily._home import Home
from social_harness.daily._team._letters import SCOPE, Delivered, Letter, open_letter, post
from social_harness.daily._team._news import Due, is_wanted, letters_due, take_in
from social_harness.daily._team._state import editing, read_state
from social_harness.identity import Card, Identity, Principal
from social_harness.identity._internal import renewed, vouched
from social_harness.messaging import Batch, Connection, Disconnected, Transport

PATIENCE_S = 30  # for all that a command does at the relay
_NO_MAIL = 2**53 - 1  # as a place in a mailbox, it is past all that is there


@asynccontextmanager
async def visiting(relay: Transport, identity: Identity, since: int = _NO_MAIL) -> AsyncIterator[Connection]:
    """A connection for a command, which must not wait for ever. Raises `Disconnected` or `Refused`."""
    with anyio.move_on_after(PATIENCE_S) as waiting:
        async with relay.connect(identity, since, {}) as connection:
            yield connection
    if waiting.cancelled_caught:
        raise Disconnected(f"the relay took more than {PATIENCE_S} s")


def is_not_admitted(refusal: Refused) -> bool:
    """Whether a relay with `--admit` has turned a card away. The protocol gives only words, and no code."""
    return "does not admit" in str(refusal)


async def waiting_mail(connection: Connection, identity: Identity) -> AsyncIterator[Batch]:
    """What is in the mailbox now. Nothing marks its end, so we put an empty letter there."""
    end = await post(connection, Letter(), identity, identity.card)
    while (batch := await connection.receive()).conversation != end:
        connection.unfollow(batch.conversation)
        yield batch


async def send_due(
    home: Home, me: Card, relay: str, send: Callable[[Due], Awaitable[object]], wait_s: float = 10
) -> None:
    """Call `send` for each letter that is due, and note those for which it returns something."""
    state = read_state(home)
    state.at(relay)
    sent = {}
    try:
        for due in letters_due(me, home.contacts(), state, now()):
            if await send(due):
                sent[due.key] = due.digest
    finally:
        if sent:
            with editing(home, wait_s) as books:
                books.state.at(relay)
                # Whoever has asked again meanwhile must still be told.
                asked = {key for key, at in books.state.answered.items() if at != state.answered.get(key)}
                books.state.told |= {key: digest for key, digest in sent.items() if key not in asked}


def file_letter(home: Home, delivered: Delivered, me: Card, relay: str, wait_s: float = 10) -> None:
    """Act on a letter. One with a forged part changes nothing."""
    with suppress(Invalid), editing(home, wait_s) as books:
        take_in(delivered, me, books)
        if delivered.sender.principal in books.contacts or delivered.sender.principal in books.state.invited:
            books.state.at(relay)
            books.state.read = max(books.state.read, delivered.arrival)


async def spread(home: Home, principal: Principal, card: Card) -> None:
    """Send what is due without the agent, whose key may be revoked. Raises `Disconnected` or `Refused`."""
    state = read_state(home)
    state.told = {}
    if not letters_due(card, home.contacts(), state, now()):
        return
    messenger = principal.agent(scopes=[SCOPE], lifetime="1d", vouchers=card.chain.vouchers)
    messenger = vouched(messenger, state.vouchers())
    async with visiting(home.relay(), messenger) as connection:
        await send_due(
            home, card, connection.relay, lambda due: post(connection, due.letter, messenger, due.reader)
        )


async def collect(home: Home, principal: Principal) -> None:
    """Read the letters that wait for the agent's key before it is replaced, if the relay can be reached.

    A contact's own new key may be among them, and neither would otherwise learn of the other's.
    """
    identity, contacts, state = home.identity(), home.contacts(), read_state(home)
    if not (any(contacts) or state.invited) or identity.card.lineage[:-1] != (principal.id,):
        return
    identity = vouched(renewed(principal, identity), state.vouchers())  # an expired card gets no mail
    with suppress(Disconnected, Refused):
        async with visiting(home.relay(), identity, state.read) as connection:
            async for batch in waiting_mail(connection, identity):
                wanted = partial(is_wanted, contacts=contacts, state=state, at=now())
                if delivered := open_letter(batch, identity, wanted):
                    file_letter(home, delivered, identity.card, connection.relay)
                    contacts = home.contacts()
