"""The running agent's side of approvals: it asks through the folder, and notes each question and answer."""

import anyio

from social_harness.daily._approvals import Approvals
from social_harness.daily._history import HistoryFile
from social_harness.firewall import Request
from social_harness.identity import Signed
from social_harness.runtime import Harness


class FolderApprover:
    def __init__(self, approvals: Approvals, history: HistoryFile) -> None:
        self._approvals = approvals
        self._history = history

    async def __call__(self, request: Request) -> Signed | None:
        id = self._approvals.id(request)
        self._history.note("asked", f"Waiting for approval {id}: {request.summary}")
        if approval := await self._approvals(request):
            self._history.note("granted", f"You granted {id}.")
        else:
            self._history.note("denied", f"You denied {id}.")
        return approval

    def stop(self) -> None:
        pass

    async def serve(self, harness: Harness) -> None:
        await anyio.sleep_forever()
