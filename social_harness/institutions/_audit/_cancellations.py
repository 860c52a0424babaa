"""The cancellations that an opening carries. They delete events under any norm, so an audit shows them."""

from collections.abc import Iterator, Mapping

from social_harness._conversation import Replica
from social_harness._errors import Invalid
from social_harness._json import decode
from social_harness._times import stamp
from social_harness.firewall import Cancellation
from social_harness.identity import Contacts, Signed


def cancellations(
    replica: Replica, names: Mapping[str, str], contacts: Contacts | None
) -> Iterator[dict[str, str | None]]:
    """Each one as `Audit.cancellations` has it. `names` are those that the audit gave to principals."""
    for signed in replica.terms.attestations:
        try:
            cancellation = decode(signed.body, Cancellation)
        except Invalid:
            continue  # a statement of another kind
        signer = name = _signer(replica, signed)
        if signer:
            contact = contacts.get(signer) if contacts else None
            name = names.get(signer) or (contact.name if contact else signer)
        yield {
            "signer": signer,
            "name": name,
            "event": cancellation.event,
            "start": _when(cancellation.start),
        }


def _signer(replica: Replica, signed: Signed) -> str | None:
    """The principal of the member whose agent signed, or else the key itself. None for a forgery."""
    try:
        signed.verify(Cancellation)
    except Invalid:
        return None
    card = replica.log.cards.get(signed.signer)
    return card.principal if card else signed.signer


def _when(seconds: int) -> str:
    try:
        return stamp(seconds)
    except (OverflowError, ValueError, OSError):  # the signer can write any number
        return "no valid time"
