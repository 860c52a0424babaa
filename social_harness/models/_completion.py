"""Reads a chat completion, in the several shapes that servers give it."""

import re
from typing import Any

import msgspec

from social_harness._errors import Invalid
from social_harness._json import decode, encode, object_in


class _Part(msgspec.Struct):
    """One piece of a message whose content is a list. Thoughts and refusals have types of their own."""

    type: str = "text"
    text: Any = None


class _Message(msgspec.Struct, omit_defaults=True):
    """What the model wrote. Servers have two names for its thinking."""

    content: str | list[_Part | str] | None = None
    refusal: str | None = None
    reasoning_content: Any = None
    reasoning: Any = None

    def text(self) -> str:
        """What the model answered, without the parts in which it thought."""
        parts = self.content if isinstance(self.content, list) else [self.content]
        texts = [
            part.text if isinstance(part, _Part) and part.type in ("text", "output_text") else part
            for part in parts
        ]
        return "".join(text for text in texts if isinstance(text, str))


class _Choice(msgspec.Struct):
    message: _Message = msgspec.field(default_factory=_Message)  # none, if all the tokens went on thinking
    finish_reason: str | None = None


class _Details(msgspec.Struct):
    reasoning_tokens: float | None = None


class _Counts(msgspec.Struct):
    """A call's tokens, under every name that servers give them."""

    prompt_tokens: float | None = None
    completion_tokens: float | None = None
    input_tokens: float | None = None
    output_tokens: float | None = None
    total_tokens: float | None = None
    reasoning_tokens: float | None = None
    completion_tokens_details: _Details | None = None


class Completion(msgspec.Struct):
    """The parts of the API's response that we read."""

    choices: list[_Choice]
    usage: _Counts | None = None

    @property
    def declined(self) -> bool:
        """Whether the model, or a filter in front of it, would not answer."""
        if not self.choices:
            return True
        message = self.choices[0].message
        parts = message.content if isinstance(message.content, list) else []
        in_part = any(isinstance(part, _Part) and part.type == "refusal" for part in parts)
        return bool(message.refusal) or in_part or self.choices[0].finish_reason == "content_filter"

    @property
    def cut_off(self) -> bool:
        """Whether the model ran out of tokens."""
        return bool(re.search("length|max_tokens", self.choices[0].finish_reason or "", re.IGNORECASE))

    def reply(self) -> dict[str, Any] | None:
        """The JSON object that the model answered with, if there is one."""
        message = self.choices[0].message
        thought = message.reasoning_content or message.reasoning
        try:
            # Held to a schema, a model never closes its thought, so some servers file its answer as one.
            if not message.text().strip() and isinstance(thought, str) and not self.cut_off:
                return decode(thought, dict[str, Any])
            return object_in(message.text())
        except Invalid:
            return None

    def tokens(self, request: object) -> tuple[int, int]:
        """The input and output tokens of the call. Reasoning is output, wherever the server counts it.

        A server that counts nothing must not look free, so we then guess four bytes to a token.
        """
        counts = self.usage or _Counts()
        total = _count(counts.total_tokens)
        read = _count(counts.prompt_tokens, counts.input_tokens)
        written = _count(counts.completion_tokens, counts.output_tokens)
        details = counts.completion_tokens_details or _Details()
        thought = _count(counts.reasoning_tokens, details.reasoning_tokens)
        if thought > written:  # so it cannot be among them
            written += thought
        if total:
            read = read or (max(total - written, 0) if written else min(_guess(request), total))
            return read, max(written, total - read)
        return read or _guess(request), written or _guess(self.choices)


def _count(*spellings: float | None) -> int:
    return int(max(0, *(each or 0 for each in spellings)))


def _guess(value: object) -> int:
    return len(encode(value)) // 4
