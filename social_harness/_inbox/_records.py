"""The owner's pages that only show things: coming meetings, the history with its audits, and health."""

from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path

import anyio
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from social_harness._clock import now
from social_harness._errors import InputError
from social_harness._inbox._login import owner_only
from social_harness._inbox._rendering import Pages, Problem, page_of
from social_harness._times import stamp
from social_harness.daily import Home
from social_harness.daily._internal import AHEAD, HistoryRecord, blocked, coming_meetings, status
from social_harness.institutions import Review, monitor, review, to_html
from social_harness.institutions._internal import verdict

BLOCKED_DAYS = 7
BLOCKED_SHOWN = 5


class History:
    """A home's history, the latest first. Each look reads only what has been added to the file since."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._records: dict[object, HistoryRecord] = {}
        self._read: tuple[int, int] = 0, 0  # the file's inode, and how much of it
        self._reading = anyio.CapacityLimiter(1)

    async def records(self) -> list[HistoryRecord]:
        return await anyio.to_thread.run_sync(self._caught_up, limiter=self._reading)

    async def lately_blocked(self) -> list[tuple[HistoryRecord, list[str]]]:
        """The latest conversations in which the firewall stopped something, each with the reasons."""
        since = stamp(now() - BLOCKED_DAYS * 86_400)
        lately = ((record, blocked(record)) for record in await self.records() if record.at >= since)
        return list(islice(((record, reasons) for record, reasons in lately if reasons), BLOCKED_SHOWN))

    def _caught_up(self) -> list[HistoryRecord]:
        path = self._home.path / "history.jsonl"
        if not path.exists():
            return []
        file, (inode, offset) = path.stat(), self._read
        if file.st_ino != inode or file.st_size < offset:  # its owner has pruned it
            self._records, offset = {}, 0
        for record, end in self._home.history.after(offset):
            self._read = file.st_ino, end
            if record.kind != "asked":  # that is on the list of what waits, until its answer is here
                self._records.pop(record.conversation, None)
                self._records[record.conversation or end] = record
        return list(reversed(self._records.values()))


class RecordPages:
    """The pages for meetings, history and health."""

    def __init__(self, home: Home, pages: Pages, history: History) -> None:
        self._home = home
        self._pages = pages
        self._history = history

    def routes(self) -> list[Route]:
        return [
            Route("/meetings", owner_only(self._meetings)),
            Route("/history", owner_only(self._list)),
            Route("/history/{id}", owner_only(self._conversation)),
            Route("/history/{id}/audit", owner_only(self._audit)),
            Route("/health", owner_only(self._health)),
        ]

    async def _meetings(self, request: Request) -> Response:
        coming, error = {}, ""
        try:
            if calendar := await anyio.to_thread.run_sync(self._home.calendar):
                await calendar.refresh()
                present = datetime.fromtimestamp(now(), calendar.zone)
                coming = await anyio.to_thread.run_sync(coming_meetings, calendar, present, present + AHEAD)
        except InputError as cause:
            error = f"Your calendar cannot be read: {cause}"
        page, me = page_of(list(coming.items()), request), self._home.identity().card.principal
        return self._pages.render(request, "meetings.html", page=page, me=me, error=error)

    async def _list(self, request: Request) -> Response:
        records = await self._history.records()
        continued = {record.continues for record in records}
        values = {"page": page_of(records, request), "continued": continued, "blocked": blocked}
        return self._pages.render(request, "history.html", 200, **values)

    async def _conversation(self, request: Request) -> Response:
        record = await self._record(request)
        audit = await self._reviewed(record)
        said = audit and verdict(audit.sound, audit.complete, audit.trusted)
        return self._pages.render(request, "conversation.html", record=record, audit=audit, verdict=said)

    async def _audit(self, request: Request) -> Response:
        if not (audit := await self._reviewed(await self._record(request))):
            raise Problem(404, "No transcript of this conversation is kept.")
        page = await anyio.to_thread.run_sync(lambda: to_html(audit, monitor(audit.replays)))
        # The page states a policy of its own, which allows its styles and nothing else.
        return HTMLResponse(page, headers={"Content-Security-Policy": "frame-ancestors 'none'"})

    async def _health(self, request: Request) -> Response:
        return self._pages.render(request, "health.html", checks=status(self._home), troubles=[])

    async def _record(self, request: Request) -> HistoryRecord:
        for record in await self._history.records():
            if record.conversation == request.path_params["id"]:
                return record
        raise Problem(404, "Your history has no such conversation.")

    async def _reviewed(self, record: HistoryRecord) -> Review | None:
        if not Path(record.transcript).is_file():
            return None
        return await anyio.to_thread.run_sync(self._review, record.transcript)

    def _review(self, transcript: str) -> Review:
        contacts = self._home.contacts()
        with suppress(InputError):  # a contact may have the owner's name
            contacts.add(self._home.identity().card)
        return review(transcript, contacts=contacts)
