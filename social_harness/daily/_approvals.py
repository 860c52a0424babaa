"""Requests for approval, which the running agent leaves in a folder for its owner to grant or deny."""

import hashlib
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from pathlib import Path

from social_harness._clock import now
from social_harness._errors import InputError
from social_harness._json import Wire
from social_harness.daily._file_queue import FileQueue, when_there_is_room
from social_harness.firewall import Request
from social_harness.identity import Principal, Signed

_VERSION = 2  # of a stored request; version 1 had no `conversation`, `plain` or `times`


class _ApprovalAnswer(Wire, frozen=True):
    """The answer to a request. Without an approval it is a denial."""

    approval: Signed | None = None


class Approvals:
    """A harness's approver, whose requests another process can list and decide.

    A grant is the principal's signature, which the firewall checks. Writing to the folder grants nothing.
    """

    def __init__(self, folder: Path) -> None:
        self._queue = FileQueue(folder, Request, _ApprovalAnswer, _VERSION)
        self._outlive_us = False  # whether a request stays in the folder when its caller is cancelled

    async def __call__(self, request: Request) -> Signed | None:
        """Put the request where `waiting` finds it, and return the grant, or None for a denial."""
        id = self.id(request)
        await when_there_is_room(partial(self._queue.ask, id, request))
        try:
            return (await self._queue.wait(id)).approval
        finally:
            if not self._outlive_us:
                self._queue.clear(id)

    @staticmethod
    def id(request: Request) -> str:
        """The short name by which a person answers a request.

        It covers what they read, so an id that they type cannot come to mean something else.
        """
        read = request.subject, request.summary, *request.plain, *request.times
        return hashlib.sha256(repr(read).encode()).hexdigest()[:10]

    def waiting(self) -> dict[str, Request]:
        """The requests that can still be answered, by id, the most urgent first."""
        current = [request for request in self._queue.open_questions() if request.expires > now()]
        return {self.id(request): request for request in sorted(current, key=lambda each: each.expires)}

    def grant(
        self, id: str, principal: Principal, *, only: Iterable[datetime | str] | None = None
    ) -> Request:
        """Sign a waiting request, for all or `only` some of its times, and return it."""
        request = self._find(id)
        if request.principal != principal.id:
            raise InputError("this request is for another principal's key")
        self._queue.answer(self.id(request), _ApprovalAnswer(request.grant(principal, only=only)))
        return request

    def deny(self, id: str) -> Request:
        """Say no to a waiting request, and return it."""
        request = self._find(id)
        self._queue.answer(self.id(request), _ApprovalAnswer())
        return request

    def _find(self, id: str) -> Request:
        if request := self.waiting().get(id.strip().lower()):
            return request
        hint = "it may be answered or expired; `social-harness approvals list` prints what is waiting"
        raise InputError(f"no request {id!r:.40} is waiting", hint=hint)
