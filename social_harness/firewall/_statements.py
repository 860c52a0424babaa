"""What passes between a firewall and principals: requests for approval, and cancellations."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Self

from social_harness._clock import now
from social_harness._json import Wire
from social_harness._times import Duration, moment, seconds
from social_harness.identity import Principal, Signed
from social_harness.identity._internal import Approval, Statement


class Cancellation(Statement, frozen=True):
    """The occurrence of `event` that begins at `start` is off. It counts if the signer has authority."""

    purpose = "cancellation"
    event: str
    start: int
    expires: int

    @classmethod
    def of(cls, event: str, start: datetime | str, *, lifetime: Duration = "7d") -> Self:
        """The statement for an organiser to sign: `event`, which starts at `start`, is off."""
        return cls(event, int(moment(start).timestamp()), int(now() + seconds(lifetime)))


class Request(Wire, frozen=True):
    """A question for the principal. It can be stored as JSON, and granted by another process."""

    principal: str
    subject: str
    summary: str
    expires: int

    def grant(self, principal: Principal) -> Signed:
        """Say yes: the principal's signature on exactly this request, for an approver to return."""
        return principal.sign(Approval(self.subject, self.expires))


Approver = Callable[[Request], Awaitable[Signed | None]]
"""Asks the principal, and returns `request.grant(principal)`, or None for no."""

AnyApprover = Callable[[Request], Awaitable[Signed | None] | Signed | None]
"""What a harness takes as an approver: it need not be async."""
