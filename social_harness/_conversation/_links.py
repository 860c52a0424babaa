"""How an opening says that it continues an earlier conversation, and what would contradict that.

A link changes nothing in the fold, so it travels as the opening's first attestation. A release that does not
know of links passes over it, and takes part as a new member would: without the earlier history.
"""

from collections.abc import Container, Sequence
from contextlib import suppress
from typing import Annotated

from msgspec import Meta

from social_harness._errors import Invalid
from social_harness._json import decode
from social_harness.identity import Signed, Statement
from social_harness.messaging._internal import Hash

EARLIER_MAX = 7
"""How many conversations a link names, and a turn is shown."""

NOT_ENDED = "it had not ended"


class Link(Statement, frozen=True):
    """The opener's word that this conversation continues another."""

    purpose = "link"
    conversation: Hash
    head: Hash
    """Of the record with which that one ended. Reports follow it, so later heads differ among members."""
    thread: Hash
    """The id of the conversation with which it all began."""
    before: Annotated[tuple[Hash, ...], Meta(max_length=EARLIER_MAX - 1)] = ()
    """Still earlier ones that the opener took part in, the latest first, for a member who missed some."""


def read_link(attestations: Sequence[Signed], agent: str) -> Link | None:
    """The link among an opening's attestations, if the opener's `agent` has signed one."""
    if attestations and attestations[0].signer == agent:
        with suppress(Invalid):
            decode(attestations[0].body, Link)  # most are of other kinds, and need no check of the signature
            return attestations[0].verify(Link)
    return None


def contradiction(
    link: Link, opener: str, earlier: str, members: Container[str], thread: str, head: str | None
) -> str | None:
    """Why a link cannot be true of one `earlier` conversation that it names, if so.

    That conversation had these `members`, was in this `thread`, and ended at `head` if that is known.
    """
    if opener not in members:
        return "the opener took no part in it"
    if link.thread != thread:
        return "it belongs to another thread"
    if earlier == link.conversation and head not in (None, link.head):
        return "it ended with another head"
    return None
