"""What passes between a firewall and principals: requests for approval, and cancellations."""

from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime
from typing import Self

from social_harness._clock import now
from social_harness._errors import InputError, Invalid
from social_harness._json import Wire
from social_harness._times import Duration, moment, seconds, stamp
from social_harness.identity import Principal, Signed, Statement
from social_harness.identity._internal import Approval, PartialApproval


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
    """A question for the principal. It can be stored as JSON, and granted by another process.

    `summary` is exact. `plain`, if there is one, says the same in everyday words: a heading, and then a
    sentence for each thing at stake. `times` are those of an offer that may be granted in part.
    """

    principal: str
    subject: str
    summary: str
    expires: int
    conversation: str = ""
    plain: tuple[str, ...] = ()
    times: tuple[str, ...] = ()

    def grant(self, principal: Principal, *, only: Iterable[datetime | str] | None = None) -> Signed:
        """Say yes: the principal's signature on exactly this request, for an approver to return.

        With `only` some of its `times`, the agent offers no others. With none, it sends an empty offer.
        """
        if only is None:
            return principal.sign(Approval(self.subject, self.expires))
        chosen = {stamp(moment(each)) for each in ([only] if isinstance(only, datetime | str) else only)}
        if strays := chosen.difference(self.times):
            raise InputError(f"{min(strays)} is not among the times that this request lets you choose")
        if not self.times:
            raise InputError("this request has no times to choose from", hint="grant it whole, or deny it")
        return principal.sign(PartialApproval(self.subject, self.expires, tuple(sorted(chosen))))


def granted_times(approval: Signed) -> tuple[str, ...] | None:
    """The times to which an approval is limited, or None if it is of the whole move."""
    try:
        return approval.verify(PartialApproval).only
    except Invalid:
        return None


Approver = Callable[[Request], Awaitable[Signed | None]]
"""Asks the principal, and returns `request.grant(principal)`, or None for no."""

AnyApprover = Callable[[Request], Awaitable[Signed | None] | Signed | None]
"""What a harness takes as an approver: it need not be async."""
