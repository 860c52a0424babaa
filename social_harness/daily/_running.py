"""A harness built from a person's folder."""

import logging
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.abc import TaskGroup

from social_harness._async import ungrouped
from social_harness._clock import now
from social_harness._errors import InputError, Invalid, Refused
from social_harness.daily._approver import FolderApprover
from social_harness.daily._file_queue import POLL_S
from social_harness.daily._guests import Guests
from social_harness.daily._health import Reporter
from social_harness.daily._home import Home, check_allowance
from social_harness.daily._lock import running
from social_harness.daily._meetings import ConflictWatch
from social_harness.daily._notifying import Notifier
from social_harness.daily._opening import Errands, take_requests
from social_harness.daily._places import waiting_turns
from social_harness.daily._routing import Router
from social_harness.daily._team import Upkeep
from social_harness.firewall import Handler
from social_harness.identity import Card, Contacts
from social_harness.messaging._internal import GRACE_S
from social_harness.runtime import Agent, Harness, Move, Outcome, Turn
from social_harness.runtime._internal import unfinished
from social_harness.scheduling import Calendar

REFRESH_S = 30

log = logging.getLogger("social_harness")


@asynccontextmanager
async def open_harness(
    home: Home,
    agent: Agent | Callable[[Turn], Move | Mapping[str, Any] | None] | None = None,
    *,
    effects: Iterable[Handler] = (),
) -> AsyncIterator[Harness]:
    """The harness that `agent run` runs, with `agent` in place of the configured one if it is given.

    `effects` are handlers to go beside the calendar, such as one that pays.
    It asks for approvals through the folder, keeps the history, opens what commands ask for, follows the
    contacts file and has its card renewed. It stops with an `InputError` if its key is revoked, or once its
    card has expired, cannot be renewed, and no conversation is unfinished.
    """
    upkeep = Upkeep(home)
    identity, contacts = upkeep.identity, upkeep.contacts
    calendar = home.calendar()
    policy = home.policy()
    journal = home.path / "journal.db"
    await upkeep.revive()
    _check_card(home, identity.card, contacts, busy=journal.exists())

    guests = Guests(home)
    errands = Errands(home, guests)
    approver = FolderApprover(home.approvals, home.history)
    router, notifier = Router(home, agent), Notifier(home)

    def on_outcome(outcome: Outcome) -> None:
        errands.record(harness, outcome)
        router.heard(harness, outcome)

    harness: Harness = Harness(
        identity,
        router,
        relay=upkeep.transport,
        contacts=contacts,
        policy=policy,
        effects=[calendar, *effects] if calendar else effects,
        approver=approver,
        screen=home.screen(),
        journal=journal,
        brief=home.brief(),
        institutions=home.institutions(),
        on_outcome=on_outcome,
    )
    if not agent:
        check_allowance(home, policy)
    with running(home), ungrouped():
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(harness)
            except Refused:  # if the card is the relay's reason, our own message says what to do
                _check_card(home, identity.card, contacts, busy=False)
                raise
            _check_card(home, identity.card, contacts, busy=unfinished(harness) > 0)
            tasks = await stack.enter_async_context(anyio.create_task_group())
            stack.callback(approver.stop)
            tasks.start_soon(_watch, home, harness, upkeep, errands, tasks)
            for part in (upkeep, approver, router, guests, waiting_turns(home)):
                tasks.start_soon(part.serve, harness)
            tasks.start_soon(Reporter(home, harness).run)
            tasks.start_soon(notifier.serve)
            if calendar:
                tasks.start_soon(
                    _keep_fresh, calendar, ConflictWatch(home.history, calendar, identity.card.principal)
                )
            yield harness
            tasks.cancel_scope.cancel()


async def _watch(home: Home, harness: Harness, upkeep: Upkeep, errands: Errands, tasks: TaskGroup) -> None:
    """Act on what commands do to the folder, and stop the agent when its card is of no more use."""
    warned = False
    while True:
        requests = list(take_requests(home))  # first, so that each finds the contacts added before it
        upkeep.look()
        await upkeep.revive()
        card = harness.identity.card
        _check_card(home, card, harness.contacts, busy=unfinished(harness) > 0)
        if now() >= card.expires and not warned:
            log.warning(
                "this agent's card has expired, so it will finish its open conversations and then stop; "
                "run `social-harness id renew` to keep it going"
            )
            warned = True
        for id, request in requests:
            tasks.start_soon(errands.carry_out, harness, id, request)
        await anyio.sleep(POLL_S)


async def _keep_fresh(calendar: Calendar, conflicts: ConflictWatch) -> None:
    """Read changes in the background, so that no turn has to wait for a large file or a slow server."""
    while True:
        with suppress(InputError):  # `_health` reports the outage, and its end
            await calendar.refresh()
            await conflicts.look()
        await anyio.sleep(REFRESH_S)


def _check_card(home: Home, card: Card, contacts: Contacts, *, busy: bool) -> None:
    """Raises `InputError` if the agent has to stop. One that is `busy` may outlast its card for a time."""
    if contacts.revoked(card, now()):
        hint = "unless you just did, run `social-harness id rotate`; then start the agent again"
        raise InputError("this agent's key is revoked", place=home.path, hint=hint)
    try:
        card.check(now() - GRACE_S if busy else now())
    except Invalid as error:
        hint = "run `social-harness id renew`, or `id rotate` for new keys; then start the agent again"
        raise InputError(str(error), place=home.path, hint=hint) from None
