"""What may leave: only free time is promised, only a share of it is named, and no secret is in the text."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from social_harness._intervals import Span
from social_harness._json import leaves
from social_harness._moves import Menu, Option
from social_harness.firewall._context import Context
from social_harness.firewall._secrets import find_secret, names_a_time
from social_harness.firewall._state import Slot

_BUSY = "is not free"
_HELD = "is held for another conversation"
_CAPPED = "would pass the limit on holds"
_UNCHECKED = "cannot be checked"
_PRIVATE = "would pass `disclosure.share`"


class Outbound:
    def __init__(self, context: Context) -> None:
        self._context, self._state = context, context.state

    async def wait(self, menu: Menu, deadline: float) -> None:
        context, state = self._context, self._state
        promised = (value for option in menu.options.values() for value in _promised(option))
        slots = state.slots(promised, context.params)
        if slots:
            spans = [slot.span for slot in slots.values()]
            if not await state.holds.wait(context.id, spans, deadline, skip=context.invitation.parent):
                context.note("holds", "overtook", "an earlier conversation still wants some of the same time")

    def narrow(self, menu: Menu) -> Menu:
        return Menu.of(map(self._narrow, menu.options.values())) if self._state.resources else menu

    def _narrow(self, option: Option) -> Option | None:
        context = self._context
        domains = [field.domain for field in option.fields.values()]
        slots = self._state.slots((value for each in domains for value in each.listed()), context.params)
        # Of a field that takes one value, each choice need only fit by itself.
        single = all(
            each.alternatives() is not None or slots.keys().isdisjoint(each.listed()) for each in domains
        )
        barred = self._barred(slots, set(_promised(option)), alone=single)
        if not barred:
            return option
        counts = (f"{why} ({count})" for why, count in sorted(Counter(barred.values()).items()))
        context.note("outbound", "narrowed", f"{option.act} leaves out any time that {', or '.join(counts)}")
        return option.keeping(lambda value: value not in barred)

    def check(self, act: str, fields: Mapping[str, Any], menu: Menu) -> dict[str, Any]:
        context, cleared = self._context, dict(fields)
        option = menu.options.get(act)
        if option is None:
            raise context.refuse("outbound", f"the act {act} is not open to us now")
        for name, value in fields.items():
            field = option.fields[name]
            listed = {*field.domain.listed(), *field.domain.listed_keys(), *context.cards}
            if problem := self._leak(each for each in leaves(value) if each not in listed):
                if field.required or not isinstance(value, str):
                    raise context.refuse("outbound", f"`{name}` {problem}")
                context.note("outbound", "withheld", f"`{name}` was sent empty, because it {problem}")
                cleared[name] = ""
        self._weigh(cleared, cleared.get(option.holds or ""))
        return cleared

    def commit(self, act: str, fields: Mapping[str, Any], holds: str | None) -> None:
        """Weighs the times again, since another turn may have taken some while the principal was asked."""
        context, state = self._context, self._state
        slots, promised = self._weigh(fields, fields.get(holds or ""))
        if not slots:
            return
        with state.store.together():
            if promised:
                state.holds.take(context.id, context.peer, [slots[value].span for value in promised])
            if context.peer and self._counted():
                free = state.free(slots, context.params)
                state.ledger.record(
                    context.peer, [(slot.span, value in free) for value, slot in slots.items()]
                )
            context.note("outbound", "allowed", f"{act} names {len(slots)} times and holds {len(promised)}")

    def open(self) -> None:
        """Check the parameters of an opening of ours."""
        context = self._context
        for name, value in context.params.items():
            # What the principal itself puts in an opening may well repeat the title of an event.
            values = (each for each in leaves(value) if each not in context.cards)
            if problem := self._leak(values, own_words=not (context.asker or context.invitation.parent)):
                raise context.refuse("outbound", f"`{name}` {problem}")
        self.commit("the opening", context.params, None)

    def hold_opening(self, slots: Mapping[Any, Slot]) -> None:
        """The opening is already sent, so hold what can be held of it."""
        barred = self._barred(slots, slots, alone=False)
        spans = [slot.span for value, slot in slots.items() if value not in barred]
        self._state.holds.take(self._context.id, self._context.peer, spans)

    def _weigh(self, fields: Mapping[str, Any], held: Any) -> tuple[dict[Any, Slot], set[Any]]:
        slots = self._state.slots(leaves(list(fields.values())), self._context.params)
        promised = slots.keys() & leaves(held)
        for value, why in self._barred(slots, promised, alone=False).items():
            raise self._context.refuse("outbound", f"{value} {why}")
        return slots, promised

    def _barred(self, slots: Mapping[Any, Slot], promised: Collection[Any], alone: bool) -> dict[Any, str]:
        """Why each value that may not be said may not be. The earliest get what room there is."""
        try:
            return self._ration(slots, promised, alone) if slots else {}
        except Exception as error:  # a calendar that cannot be read is not a free one
            self._context.note("outbound", "failed", f"a resource could not be read: {error}")
            return dict.fromkeys(slots, _UNCHECKED)

    def _ration(self, slots: Mapping[Any, Slot], promised: Collection[Any], alone: bool) -> dict[Any, str]:
        context, state, barred = self._context, self._state, {}
        free = state.free({value: slots[value] for value in slots if value in promised}, context.params)
        held = state.holds.of_others(context.id)
        caps = state.holds.caps(context.peer) if context.peer else []
        draft = state.ledger.draft(self._shortlist()) if self._counted() else None
        for value, (span, _) in slots.items():
            capped = caps if value in promised else []
            if value in promised and value not in free:
                barred[value] = _BUSY
            elif value in promised and held.shared(span):
                barred[value] = _HELD
            elif any(times.length + times.missing(span) > limit for times, limit in capped):
                barred[value] = _CAPPED
            elif draft and not draft.fits(span):
                barred[value] = _PRIVATE
            elif not alone:
                for times, _ in capped:
                    times.add(span)
                if draft:
                    draft.add(span)
        return barred

    def _shortlist(self) -> set[Span]:
        context, rules = self._context, self._context.policy.disclosure
        asked = {slot.span for slot in self._state.slots(leaves(context.params), context.params).values()}
        # A list that our own agent drew up would be all openings.
        return asked if len(asked) <= rules.shortlist and rules.share and not context.opened_by_us else set()

    def _counted(self) -> bool:
        """Our principal's own questions are outside the ledger, and so are those of people it trusts."""
        context, invitation = self._context, self._context.invitation
        askers = invitation.opener, *invitation.asked_by
        return context.policy.disclosure.share < 1 and any(
            self._state.trust(card).level != "trusted" for card in askers
        )

    def _leak(self, values: Iterable[Any], own_words: bool = False) -> str | None:
        context, state, rules = self._context, self._state, self._context.policy.disclosure
        values = list(values)
        if rules.secrets and find_secret("\n".join(map(str, values)), rules.secrets):
            return "contains one of `disclosure.secrets`"
        texts = [value for value in values if isinstance(value, str) and value]
        slots = state.slots(texts, context.params)
        if not (text := "\n".join(each for each in texts if each not in slots)):
            return None
        if rules.text == "none" and not own_words:
            return "is free text, which `disclosure.text` forbids"
        if own_words or not state.resources:
            return None
        if problem := state.commitment_in(text):
            return problem
        if not rules.times_in_text and self._counted() and names_a_time(text):
            return "names a time of day, which the ledger cannot count in text"
        return None


def _promised(option: Option) -> Iterable[Any]:
    """The values that the act could promise."""
    return option.held.listed() if option.held else ()
