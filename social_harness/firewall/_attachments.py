"""Which attachments may be fetched, and which may be sent.

What goes out passes the same filters as free text. Where the policy guards something that no filter could
find in a file, the file is held back until the principal releases it.
"""

import codecs
import html
import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO

import anyio

from social_harness._attachment import Attachment
from social_harness._errors import Refused
from social_harness._files import encoding_of
from social_harness._text import Prose, listing, quote, say
from social_harness.firewall import _facts
from social_harness.firewall._context import Context
from social_harness.firewall._guards._text import Leak, TextGuard
from social_harness.firewall._inbound import Inbound
from social_harness.identity import Card

_WINDOW_BYTES = 32 << 10  # what the filters take in between two turns of the event loop
_OVERLAP_CHARS = 1000  # so that a phrase or a sentence is seen whole in some window

_TEXT_TYPE = re.compile(r"text/.*|.*[/+](json|xml)")
_JSON_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')
_ENTITY = re.compile(r"&#?\w{1,32};")  # `html.unescape` raises on a number with thousands of digits

_NOT_TEXT = Leak("is not text, so no filter can check it (see `attachments.send_unchecked`)", doubtful=True)
# It does not depend on the content: a refusal that did would tell a model that its guess was right.
_MAY_HOLD_FACTS = Leak(
    "could hold a fact that is kept from this turn (see `attachments.send_unchecked`)", doubtful=True
)


class AttachmentGate:
    """Judges the attachments of one conversation, in both directions."""

    def __init__(self, context: Context, inbound: Inbound, text: TextGuard) -> None:
        self._context = context
        self._rules = context.policy.attachments
        self._inbound = inbound
        self._text = text

    def allow_fetch(self, author: Card, attachment: Attachment) -> None:
        """Raises `Refused` unless we may fetch what this member attached. It is judged before any byte."""
        context = self._context
        if not context.enforced or author.principal == context.state.card.principal:
            return
        if reason := self._inbound.distrust(author) or self._objection(attachment):
            context.note("attachments", "refused", f"{attachment.hash}: {reason}", author)
            raise Refused(reason)
        context.note("attachments", "allowed", f"fetching {attachment.hash}", author)

    async def allow_reading(self, author: Card, text: str) -> None:
        """Raises `Refused` unless our model may read this part of what the member attached."""
        context = self._context
        if not context.enforced or author.principal == context.state.card.principal:
            return
        if reason := await self._inbound.objection_to_page(author, text):
            context.note("attachments", "withheld", reason, author)
            raise Refused("the firewall withholds this page")  # the reason repeats the text

    def _objection(self, attachment: Attachment) -> str | None:
        if attachment.size > (most := int(self._rules.megabytes * (1 << 20))):
            return f"it has {attachment.size:,} bytes, and `attachments.megabytes` allows {most:,}"
        if not any(fnmatchcase(attachment.type.lower(), each.lower()) for each in self._rules.types):
            return f"its type, {quote(attachment.type)}, is not among `attachments.types`"
        return None

    async def clear(
        self, attachment: Attachment, origin: object, content: IO[bytes], visit: int, until: float
    ) -> None:
        """Raises `Refused` unless we may send this content here. `origin` is that of its `Holder`."""
        context = self._context
        if not context.enforced:
            return
        if leak := await self._leak(attachment, content, own_words=context.is_principals_own and not visit):
            question = self._question(attachment, origin, leak)
            if not await self._text.ask_to_release(leak, attachment, question, visit, until):
                raise leak.refusal(context, "attachments", f"the attachment {attachment.hash:.12}")
        context.note("attachments", "allowed", f"sending {attachment.hash}")

    def _question(self, attachment: Attachment, origin: object, leak: Leak) -> Prose:
        context = self._context
        match origin:
            case Path():
                file = say("the file {}", str(origin))
            case Card():
                file = say("a file that {} attached", context.state.mention(origin))
            case _:
                file = Prose("a file that it made")
        return say(
            "Let your agent send {} {}? It has {} bytes, the type {} and the SHA-256 {}, and it {}.",
            listing(map(context.mention, context.others)),
            file,
            attachment.size,
            attachment.type,
            Prose(attachment.hash),
            Prose(str(leak)),
        )

    async def _leak(self, attachment: Attachment, content: IO[bytes], own_words: bool) -> Leak | None:
        """Why a file may not be sent, if so. A leak that the principal cannot release comes before others."""
        context, state = self._context, self._context.state
        hidden = not own_words and state.facts.keys() - _facts.showable(context)
        doubt = _MAY_HOLD_FACTS if hidden and not self._rules.send_unchecked else None
        if not (context.policy.disclosure.secrets or (state.resources and not own_words)):
            return doubt
        # A PDF or a mail can be all ASCII, and still hold its words in a code.
        is_text = bool(_TEXT_TYPE.fullmatch(attachment.type))
        stated = encoding_of(content.read(4))
        for encoding in dict.fromkeys([stated, "utf-8-sig"]):  # a shell appends UTF-8 to a file of any kind
            for text in _windows(content, encoding):
                leak = self._text.leak({text, _unescaped(text)}, own_words)
                if leak and not leak.doubtful:
                    return leak
                is_text &= encoding != stated or "\0" not in text
                doubt = doubt or leak
                await anyio.lowlevel.checkpoint()
        return doubt or (None if is_text or self._rules.send_unchecked else _NOT_TEXT)


def _unescaped(text: str) -> str:
    """As a reader of JSON, HTML or XML would see it."""
    text = _JSON_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def _windows(content: IO[bytes], encoding: str) -> Iterator[str]:
    """A file as overlapping stretches of text, with a NUL wherever its bytes are not text."""
    content.seek(0)
    block = content.read(_WINDOW_BYTES)
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    text = ""
    while block:
        following = content.read(_WINDOW_BYTES)
        text = text[-_OVERLAP_CHARS:] + decoder.decode(block, final=not following).replace("\ufffd", "\0")
        yield text
        block = following
