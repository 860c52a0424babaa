"""The running agent's side of approvals: it asks through the folder, and notes each question and answer.

A request stays in the folder while the agent is stopped, so that its owner can still answer it. At the next
start the conversation asks the same question, and finds that answer.
"""

from copy import copy

import anyio

from social_harness._clock import now
from social_harness.daily._approvals import Approvals
from social_harness.daily._history import HistoryFile
from social_harness.daily._turns import SWEEP_S, pending_turns
from social_harness.firewall import Request
from social_harness.firewall._internal import granted_times
from social_harness.identity import Signed
from social_harness.runtime import Harness


class FolderApprover:
    """The approver of a home's harness."""

    def __init__(self, approvals: Approvals, history: HistoryFile) -> None:
        self._approvals = copy(approvals)  # since `stop` changes it
        self._queue = approvals._queue
        self._history = history
        self._asking: set[str] = set()

    async def __call__(self, request: Request) -> Signed | None:
        id = Approvals.id(request)
        earlier = self._queue.question(id)
        if not (earlier and earlier.expires > now()):
            self._queue.clear(id)  # a grant lapses with the request that it answered
            self._history.note("asked", f"Waiting for approval {id}: {request.summary}")
        self._asking.add(id)
        try:
            approval = await self._approvals(request)
        finally:
            self._asking.discard(id)
        about = f" {request.plain[0]}." if request.plain else ""
        if not approval:
            self._history.note("denied", f"You denied {id}.{about}")
        elif (only := granted_times(approval)) is not None:
            offered = f"only {', '.join(only)}" if only else "none of its times"
            self._history.note("granted", f"You granted {id}.{about} You offered {offered}.")
        else:
            self._history.note("granted", f"You granted {id}.{about}")
        return approval

    def stop(self) -> None:
        """Leave the open requests in the folder. Closing the harness would otherwise withdraw them."""
        self._approvals._outlive_us = True

    async def serve(self, harness: Harness) -> None:
        """Remove what an earlier run left, once it is clear that no conversation still asks it."""
        await pending_turns(harness)  # which catches up with the relay, and takes up every turn again
        for id in set(self._queue.unanswered()) - self._asking:
            self._queue.clear(id)
        while True:
            self._queue.sweep(lambda request: request.expires <= now())
            await anyio.sleep(SWEEP_S)
