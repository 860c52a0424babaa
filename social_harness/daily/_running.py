"""A harness built from a person's folder."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

import anyio
from anyio.abc import TaskGroup

from social_harness._async import call_back, ungrouped
from social_harness._clock import now
from social_harness._errors import InputError, Invalid, Refused
from social_harness.daily._file_queue import POLL_S
from social_harness.daily._home import Home, check_allowance
from social_harness.daily._lock import running
from social_harness.daily._meetings import ConflictWatch
from social_harness.daily._opening import Errands, take_requests
from social_harness.firewall import Request
from social_harness.identity import Card, Contacts, Signed
from social_harness.messaging._internal import GRACE_S
from social_harness.runtime import Agent, Harness, Move, Turn
from social_harness.runtime._internal import unfinished
from social_harness.scheduling import Calendar, CalendarAgent
from social_harness.scheduling._internal import PROPOSAL, ROLL_CALL

REFRESH_S = 30

log = logging.getLogger("social_harness")


@asynccontextmanager
async def open_harness(
    home: Home, agent: Agent | Callable[[Turn], Move | Mapping[str, Any] | None] | None = None
) -> AsyncIterator[Harness]:
    """The harness that `agent run` runs, with `agent` in place of the configured one if it is given.

    It asks for approvals through the folder, keeps the history, opens what commands ask for and follows the
    contacts file. It stops with an `InputError` if its key is revoked, or once its card has expired and no
    conversation is unfinished.
    """
    identity = home.identity()
    contacts = home.contacts()
    calendar = home.calendar()
    policy = home.policy()
    journal = home.path / "journal.db"
    _check_card(home, identity.card, contacts, busy=journal.exists())

    errands = Errands(home)
    chosen = agent or home.agent()
    harness: Harness = Harness(
        identity,
        partial(_keeping_house, CalendarAgent(calendar), chosen) if calendar else chosen,
        relay=home.relay(),
        contacts=contacts,
        policy=policy,
        effects=[calendar] if calendar else [],
        approver=partial(_ask, home),
        screen=home.screen(),
        journal=journal,
        brief=home.brief(),
        institutions=home.institutions(),
        on_outcome=lambda outcome: errands.record(harness, outcome),
    )
    if not agent:
        check_allowance(home, policy)
    if home.brief() and isinstance(chosen, CalendarAgent):
        log.warning("there is no model to read `brief`; put your wishes under [calendar.prefer]")
    with running(home), ungrouped():
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(harness)
            except Refused:  # if the card is the relay's reason, our own message says what to do
                _check_card(home, identity.card, contacts, busy=False)
                raise
            _check_card(home, identity.card, contacts, busy=unfinished(harness) > 0)
            tasks = await stack.enter_async_context(anyio.create_task_group())
            tasks.start_soon(_watch, home, harness, errands, tasks)
            if calendar:
                tasks.start_soon(
                    _keep_fresh, calendar, ConflictWatch(home.history, calendar, identity.card.principal)
                )
            yield harness
            tasks.cancel_scope.cancel()


async def _keeping_house(by_rule: CalendarAgent, agent: Callable[[Turn], Any], turn: Turn) -> Any:
    """Whether a meeting is in the calendar is a matter of fact, which a model could only guess at."""
    return await call_back(by_rule if turn.norm in (ROLL_CALL, PROPOSAL) else agent, turn)


async def _ask(home: Home, request: Request) -> Signed | None:
    """Ask the owner for an approval through the folder, and note the question and the answer."""
    id = home.approvals.id(request)
    home.history.note("asked", f"Waiting for approval {id}: {request.summary}")
    if approval := await home.approvals(request):
        home.history.note("granted", f"You granted {id}.")
    else:
        home.history.note("denied", f"You denied {id}.")
    return approval


async def _watch(home: Home, harness: Harness, errands: Errands, tasks: TaskGroup) -> None:
    """Act on what commands do to the folder, and stop the agent when its card is of no more use."""
    card = harness.identity.card
    seen = None
    warned = False
    while True:
        requests = list(take_requests(home))  # first, so that each finds the contacts added before it
        if (version := _contacts_version(home)) != seen:
            seen = version
            try:
                _update(harness.contacts, home.contacts())
            except InputError as error:
                log.warning("keeping the earlier contacts: %s", error)
        _check_card(home, card, harness.contacts, busy=unfinished(harness) > 0)
        if now() >= card.expires and not warned:
            log.warning(
                "this agent's card has expired, so it will finish its open conversations and then stop; "
                "wait for that before you run `social-harness id rotate`"
            )
            warned = True
        for id, request in requests:
            tasks.start_soon(errands.carry_out, harness, id, request)
        await anyio.sleep(POLL_S)


async def _keep_fresh(calendar: Calendar, conflicts: ConflictWatch) -> None:
    """Read changes in the background, so that no turn has to wait for a large file or a slow server."""
    while True:
        try:
            await calendar.refresh()
            await conflicts.look()
        except InputError as error:
            log.warning("offering no time until the calendar can be read: %s", str(error).replace("\n", "; "))
        await anyio.sleep(REFRESH_S)


def _contacts_version(home: Home) -> tuple[int, ...]:
    with suppress(OSError):
        status = (home.path / "contacts.toml").stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return ()


def _update(contacts: Contacts, saved: Contacts) -> None:
    """Make the contacts that the harness holds equal to the saved ones."""
    for contact in contacts:
        contacts.remove(contact.principal)
    for contact in saved:
        contacts.add(contact.card or contact.principal, contact.name, vouches=contact.vouches)
    for revocation in saved.revocations:
        contacts.revoke(revocation)


def _check_card(home: Home, card: Card, contacts: Contacts, *, busy: bool) -> None:
    """Raises `InputError` if the agent has to stop. One that is `busy` may outlast its card for a time."""
    try:
        card.check(now() - GRACE_S if busy else now())
        if contacts.revoked(card, now()):
            raise Invalid("this agent's key is revoked")
    except Invalid as error:
        hint = "unless you just did, run `social-harness id rotate`; then start the agent again"
        raise InputError(str(error), place=home.path, hint=hint) from None
