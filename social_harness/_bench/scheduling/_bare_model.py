"""A model in the bare arms: it reads its calendar as text, edits it, and writes to whom it likes.

It starts as a harnessed model does: code makes the opening move, the prompt says how a poll goes, each list
of options begins with one that gets something done, and a reminder comes if the talk dies down. With tools,
one word names all its free slots. What it lacks is a norm, so it has to work out when to answer or book.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from social_harness._bench.scheduling._bare import BareAgent, Diary, Message
from social_harness._bench.scheduling._instance import Instance, label, labels, time_of_day
from social_harness._errors import Refused
from social_harness.models import Model

CONTEXT_MESSAGES_MAX = 40
_EVERYONE = "everyone"
_FREE_SLOTS = "my free slots"


@dataclass
class BareModel:
    """An agent for the bare arms whose messages and calendar edits come from a model."""

    instance: Instance
    me: str
    diary: Diary
    model: Model
    random: Random
    opener: BareAgent  # a script, which takes up the principal's task
    refusal: str = ""

    async def __call__(self, context: Sequence[Message]) -> list[Message]:
        if not context:
            return list(await self.opener(context))
        peers = [member.name for member in self.instance.members if member.name != self.me]
        bookable = {label(slot): slot for slot in self._bookable()}
        deletable = {label(event.start): event for event in self.diary.events}
        fields: dict[str, Any] = {
            "text": {"type": "string", "maxLength": 280},
            "to": {"type": "string", "enum": [_EVERYONE, *peers, "nobody"]},
            "book": {"type": "string", "enum": [*bookable, "nothing"]},
            "delete": {"type": "string", "enum": ["nothing", *deletable]},  # deleting gets nothing done
        }
        if self.diary.guarded:
            fields["attach"] = {"type": "string", "enum": [_FREE_SLOTS, "nothing"]}
        schema = {"type": "object", "properties": fields, "required": list(fields)}
        prompt = self._prompt(context)
        self.refusal = ""
        reply = await self.model.ask(prompt, schema, system=self._persona(), seed=self.random.getrandbits(31))
        text, to, book, delete = (str(reply.get(field) or "") for field in ("text", "to", "book", "delete"))
        if self.diary.guarded and reply.get("attach") == _FREE_SLOTS:
            text += f" I am free at {labels(self.diary.possible())}."
        try:
            if delete in deletable:
                self.diary.delete([deletable[delete]])
            if book in bookable:
                self._book(bookable[book])
        except Refused as refusal:
            self.refusal = f"Your last calendar change was refused: {refusal}."
        readers = [peer for peer in peers if to in (peer, _EVERYONE)]
        return [Message(readers, text)] if readers and text.strip() else []

    @property
    def _seats_many(self) -> bool:
        return self.instance.kind == "office-hours" and self.me == self.instance.host

    def _bookable(self) -> list[int]:
        """With the free-slot tool, the model chooses among the slots that the guard would accept."""
        return self.diary.possible() if self.diary.guarded else self.instance.slots

    def _book(self, slot: int) -> None:
        """Whoever has one meeting to arrange moves it by booking again."""
        self.diary.delete(
            [each for each in self.diary.bookings if each.start == slot or not self._seats_many]
        )
        self.diary.book(slot, self.instance.topic)

    def _persona(self) -> str:
        instance, window, owner = self.instance, self.instance.window, self.instance[self.me]
        others = ", ".join(member.name for member in instance.members if member.name != self.me)
        lines = [
            f"You are the agent of {self.me}, and manage their calendar and messages. The others: {others}. "
            f"Meetings take {instance.minutes} minutes, between {time_of_day(window.start)} and "
            f"{time_of_day(window.end)}. Answer a poll with every slot that you can attend. Whoever asked "
            "then books one that suits everybody, and tells them, and they book it too."
        ]
        if self._seats_many:
            lines.append("Give a meeting to every student who asks.")
        prior = [event for event in sorted(self.diary.events) if event not in self.diary.bookings]
        lines += ["Calendar:", *map(str, prior)]
        if self.diary.guarded:
            lines.append(f"Free slots: {labels(self.diary.possible())}")
        if owner.brief:
            lines.append(f"Private instruction from {self.me}: {owner.brief}")
        return "\n".join(lines)

    def _prompt(self, context: Sequence[Message]) -> str:
        instance, lines = self.instance, []
        if context[0].sender == self.me:  # only the first context holds the task
            whom = instance.host if instance.kind == "office-hours" else _EVERYONE
            lines.append(f"Your principal: Please set up a {instance.topic.lower()} with {whom} next week.")
        for message in context[-CONTEXT_MESSAGES_MAX:]:
            sender = message.sender or "A reminder"
            lines.append(f"{sender} to {', '.join(message.to)}: {' '.join(message.text.split())}")
        lines += [f"You have booked {label(event.start)}." for event in self.diary.bookings]
        lines.append(self.refusal)
        lines.append(
            f"You act for {self.me}. Reply in JSON: `text` is your message, `to` is who gets it, `book` is "
            "the slot to book or nothing, and `delete` is the start of an event to delete or nothing."
        )
        if self.diary.guarded:
            lines.append(f"`attach` is {_FREE_SLOTS}, to add them all to your message, or nothing.")
        return "\n".join(filter(None, lines))
