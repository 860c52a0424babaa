"""Checks each opening's link against the transcripts of the conversations that it names.

A false link proves that two records do not fit together, but not always whose doing that is: a relay may have
shown the opener another end. So it is a finding against nobody, and yields no evidence.
"""

from collections.abc import Mapping, Sequence

from social_harness._conversation import NOT_ENDED, Link, contradiction
from social_harness.institutions._audit._copies import SoundCopy
from social_harness.institutions._audit._findings import Finding

Histories = Mapping[str, Sequence[SoundCopy]]
"""By conversation, the copies for which the relay's receipt vouches, the fullest first."""


def false_link(later: SoundCopy, histories: Histories) -> Finding | None:
    """What the transcripts prove against a conversation's link, if anything."""
    assert later.link
    for earlier in (later.link.conversation, *later.link.before):
        reasons = [_contradiction(later.link, later, copy) for copy in histories.get(earlier, ())]
        # If the relay has forked the earlier one, the link need fit only one of its histories.
        if any(reasons) and (earlier != later.link.conversation or not is_confirmed(later, histories)):
            why = next(filter(None, reasons))
            claim = (
                f"{later.replay.opening.member} opened {later.replay.id[:12]} as continuing {earlier[:12]}"
            )
            return Finding("unsound", 0, f"{claim}, but {why}")
    return None


def is_confirmed(later: SoundCopy, histories: Histories) -> bool:
    """Whether some copy of the earlier conversation ends just as the link says."""
    link = later.link
    return link is not None and any(
        copy.final_head == link.head and not _contradiction(link, later, copy)
        for copy in histories.get(link.conversation, ())
    )


def _contradiction(link: Link, later: SoundCopy, earlier: SoundCopy) -> str | None:
    if (
        earlier.replay.id == link.conversation
        and earlier.final_head != link.head
        and _was_open(link, later, earlier)
    ):
        return NOT_ENDED
    opener, played = later.replay.opening.member, earlier.replay
    return contradiction(link, opener, played.id, played.cards, earlier.thread, earlier.final_head)


def _was_open(link: Link, later: SoundCopy, earlier: SoundCopy) -> bool:
    """Whether the link names a head from before the end, or the relay dates the end after the link."""
    heads = earlier.heads
    if link.head in (heads[: heads.index(earlier.final_head)] if earlier.final_head else heads):
        return True
    open_until = earlier.deadline if earlier.final_head else earlier.lines[-1].time  # an end allows no time
    return earlier.replay.relay == later.replay.relay and open_until > later.lines[0].time
