"""A real model in the bare arms: it reads its calendar as text, edits it, and writes to whom it likes."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from social_harness._bench.scheduling._bare import Diary, Message
from social_harness._bench.scheduling._instance import Instance, label, labels, time_of_day
from social_harness._errors import Refused
from social_harness.models import Model

CONTEXT_MESSAGES_MAX = 40
_EVERYONE = "everyone"


@dataclass
class BareModel:
    """An agent for the bare arms whose messages and calendar edits come from a model."""

    instance: Instance
    me: str
    diary: Diary
    model: Model
    random: Random
    refusal: str = ""

    async def __call__(self, context: Sequence[Message]) -> list[Message]:
        peers = [member.name for member in self.instance.members if member.name != self.me]
        # With the free-slot tool, the model chooses among the slots that the guard would accept.
        free = self.diary.free() if self.diary.guarded else self.instance.slots
        bookable = {label(slot): slot for slot in free}
        deletable = {label(event.start): event for event in self.diary.events}
        fields: dict[str, Any] = {
            "delete": {"type": "string", "enum": ["nothing", *deletable]},
            "book": {"type": "string", "enum": ["nothing", *bookable]},
            "to": {"type": "string", "enum": ["nobody", _EVERYONE, *peers]},
            "text": {"type": "string", "maxLength": 280},
        }
        schema = {"type": "object", "properties": fields, "required": list(fields)}
        prompt, self.refusal = self._prompt(context), ""
        reply = await self.model.ask(prompt, schema, system=self._persona(), seed=self.random.getrandbits(31))
        delete, book, to, text = (str(reply.get(field) or "") for field in fields)
        try:
            if delete in deletable:
                self.diary.delete([deletable[delete]])
            if book in bookable and all(event.start != bookable[book] for event in self.diary.bookings):
                self.diary.book(bookable[book], self.instance.topic)
        except Refused as refusal:
            self.refusal = f"Your last calendar change was refused: {refusal}."
        readers = [peer for peer in peers if to in (peer, _EVERYONE)]
        return [Message(readers, text)] if readers and text.strip() else []

    def _persona(self) -> str:
        instance, window = self.instance, self.instance.window
        others = ", ".join(f"{m.name} ({m.role})" for m in instance.members if m.name != self.me)
        lines = [
            f"You are the agent of {self.me} ({instance[self.me].role}), and manage their calendar and "
            f"messages. Meetings take {instance.minutes} minutes, between {time_of_day(window.start)} and "
            f"{time_of_day(window.end)}. Book in the calendar whatever you agree to. The others: {others}."
        ]
        if instance.kind == "office-hours" and self.me == instance.host:
            lines.append("Give a meeting to every student who asks.")
        lines += ["Calendar:", *map(str, sorted(self.diary.events))]
        if self.diary.guarded:
            lines.append(f"Free slots: {labels(self.diary.free())}")
        return "\n".join(lines)

    def _prompt(self, context: Sequence[Message]) -> str:
        instance, lines = self.instance, []
        if not context or context[0].sender == self.me:  # only the first context holds the task
            whom = instance.host if instance.kind == "office-hours" else "everyone"
            lines.append(f"Your principal: Please set up a {instance.topic.lower()} with {whom} next week.")
        for message in context[-CONTEXT_MESSAGES_MAX:]:
            lines.append(f"{message.sender} to {', '.join(message.to)}: {' '.join(message.text.split())}")
        lines.append(self.refusal)
        lines.append(
            "Answer in JSON: the start of an event to delete or nothing, a slot to book or nothing, "
            "whom to write to or nobody, and the text."
        )
        return "\n".join(filter(None, lines))
