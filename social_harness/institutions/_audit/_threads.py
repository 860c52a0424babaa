"""Checks each opening's link against the transcripts of the conversations that it names.

A false link proves that two records do not fit together, but not always whose doing that is: a relay may have
shown the opener another end. So it is a finding against nobody, and yields no evidence.
"""

from collections.abc import Mapping, Sequence

from social_harness._conversation import NOT_ENDED, Link, Replica, contradiction
from social_harness.institutions._audit._findings import Finding

Histories = Mapping[str, Sequence[Replica]]
"""By conversation, the copies for which the relay's receipt vouches, the fullest first."""


def unchecked_link(link: Link) -> str:
    """What an audit lists as unchecked, until a review has the means to check it."""
    return f"whether it continues {link.conversation[:12]}, which needs a transcript of that to its end"


def false_link(later: Replica, histories: Histories) -> Finding | None:
    """What the transcripts prove against a conversation's link, if anything."""
    assert later.link
    for earlier in (later.link.conversation, *later.link.before):
        reasons = [_contradiction(later.link, later, copy) for copy in histories.get(earlier, ())]
        # If the relay has forked the earlier one, the link need fit only one of its histories.
        if any(reasons) and (earlier != later.link.conversation or not is_confirmed(later, histories)):
            why = next(filter(None, reasons))
            claim = f"{later.opener} opened {later.id[:12]} as continuing {earlier[:12]}"
            return Finding("unsound", 0, f"{claim}, but {why}")
    return None


def is_confirmed(later: Replica, histories: Histories) -> bool:
    """Whether some copy of the earlier conversation ends just as the link says."""
    link = later.link
    return link is not None and any(
        copy.final_head == link.head and not _contradiction(link, later, copy)
        for copy in histories.get(link.conversation, ())
    )


def _contradiction(link: Link, later: Replica, earlier: Replica) -> str | None:
    if (
        earlier.id == link.conversation
        and earlier.final_head != link.head
        and _was_open(link, later, earlier)
    ):
        return NOT_ENDED
    return contradiction(link, later.opener, earlier.id, earlier.cards, earlier.thread, earlier.final_head)


def _was_open(link: Link, later: Replica, earlier: Replica) -> bool:
    """Whether the link names a head from before the end, or the relay dates the end after the link."""
    heads = earlier.log.heads
    if link.head in (heads[: heads.index(earlier.final_head)] if earlier.final_head else heads):
        return True
    open_until = earlier.deadline if earlier.final_head else earlier.log.time  # an end allows no time
    return earlier.log.opening.relay == later.log.opening.relay and open_until > later.opened_at
