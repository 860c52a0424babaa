"""The words of the e-mails that ask a guest for an answer, or say that nothing came of one.

They are plain text. Of a conversation they have only its title or question, quoted on one line.
"""

import re
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from social_harness._guests import Wording
from social_harness._text import Prose, printable, quote
from social_harness.daily._headings import mail_heading
from social_harness.daily._turns import WaitingTurn

_SUBJECT_CHARS_MAX = 100
_TOPIC_CHARS_MAX = 1000
_LINK_MARK = re.compile(r":(?=[/\\]{2})|(?<=\bwww)\.|\.(?=[\w-]+(?::\d+)?/)", re.IGNORECASE)


class Letter(NamedTuple):
    subject: str
    text: str


def asking(turn: WaitingTurn, link: str, zone: tzinfo, *, again: bool) -> Letter:
    """Who asks, about what and by when, and the link."""
    host = printable(turn.opener)
    topic = turn.text("title", "question", "item", "task", "topic") or turn.about or turn.norm
    subject = mail_heading(turn, host, _quoted(topic, _SUBJECT_CHARS_MAX))
    deadline = Wording(zone).time(datetime.fromtimestamp(turn.deadline // 60 * 60, UTC))
    return Letter(
        f"Reminder: {subject}" if again else subject,
        f"{mail_heading(turn, host, _quoted(topic, _TOPIC_CHARS_MAX))}.\n\n"
        f"Please answer by {deadline}, on this page:\n\n{link}\n\n"
        "You need no account, and there is nothing to install. Whoever has the link can answer\n"
        f"for you, so do not pass it on. {_signature(host)}",
    )


def unbooked(host: str, title: str) -> Letter:
    """The news that nothing was booked, for a guest who has offered times and may be keeping them free."""
    host = printable(host)
    return Letter(
        f"Not booked: {_quoted(title, _SUBJECT_CHARS_MAX)}",
        f"Thank you for answering {host} about {_quoted(title, _TOPIC_CHARS_MAX)}.\n\n"
        "Nothing new was booked for you, so you need not keep those times free. An invitation\n"
        f"that you already have still stands. If {host} asks again, you will get a new link.\n\n"
        f"{_signature(host)}",
    )


def _signature(host: str) -> str:
    return f"The agent of {host} sent this, and reads no replies.\n"


def _quoted(text: str, chars_max: int) -> Prose:
    """Others' text, cut and quoted. A web address in it is broken up, so that it cannot pass for our link."""
    short = text if len(text) <= chars_max else f"{text[:chars_max]}..."
    return quote(_LINK_MARK.sub(r"[\g<0>]", short))
