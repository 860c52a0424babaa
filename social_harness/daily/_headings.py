"""The line that says who wants what in a waiting turn: on its page, in a guest's mail, in a notification."""

from typing import NamedTuple

from social_harness._text import say
from social_harness.daily._turns import WaitingTurn


class _Wish(NamedTuple):
    """What the opener of a poll wants. The opener's name goes before it, and the title in place of `{}`."""

    on_page: str
    in_mail: str


_MEET = _Wish("invites you to “{}”", "asks you for a time for {}")
_MOVE = _Wish("wants to move “{}”", "asks you for a new time for {}")
_REPEAT = _Wish("wants to repeat “{}” in later weeks", "asks in which later weeks you can attend {}")


def page_heading(turn: WaitingTurn) -> str:
    """The heading in the inbox. It has others' text as it came, which the templates escape."""
    if turn.is_poll:
        return f"{turn.opener} {_wish(turn).on_page.format(turn.text('title') or 'a meeting')}"
    if turn.text("question"):
        return f"{turn.opener} asks you a question"
    return f"Your turn in “{turn.norm}”" + ("" if turn.opener == turn.me else f" with {turn.opener}")


def mail_heading(turn: WaitingTurn, host: str, topic: object) -> str:
    """The subject or first sentence of a mail. The caller has made `host` and `topic` safe to show."""
    wish = _wish(turn).in_mail if turn.is_poll else "asks for your answer to {}"
    return f"{host} {wish.format(topic)}"


def notification_heading(turn: WaitingTurn) -> str:
    """The short form for a locked screen, with others' text in quotation marks."""
    return str(say("From {}: {}", turn.opener, turn.text("question", "title") or turn.norm))


def _wish(poll: WaitingTurn) -> _Wish:
    if poll.is_series:
        return _REPEAT
    return _MOVE if poll.params.get("old") else _MEET
