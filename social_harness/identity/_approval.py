"""A principal's signed approval of one exact thing. Firewalls ask for these, and logs carry them."""

from social_harness._errors import Invalid
from social_harness.identity._keys import Signed, Statement


class Approval(Statement, frozen=True):
    """The signer allows exactly the move, effect or norm that `subject` names."""

    purpose = "approval"
    subject: str
    expires: int


class PartialApproval(Approval, frozen=True):
    """The signer allows the move that `subject` names, but with `only` some of the times that it offers.

    It goes no further than the signer's own firewall. A log never carries one.
    """

    purpose = "partial-approval"
    only: tuple[str, ...]


def check_approval(
    approval: Signed, principal: str, subject: str, at: float, kind: type[Approval] = Approval
) -> None:
    """Check that `principal` approved exactly `subject`, and that this still held `at` that time.

    Raises `Invalid` otherwise.
    """
    if approval.signer != principal:
        raise Invalid("the approval is not signed by the principal")
    statement = approval.verify(kind)
    if statement.subject != subject:
        raise Invalid("the approval is for something else")
    if at > statement.expires:
        raise Invalid("the approval has expired")
