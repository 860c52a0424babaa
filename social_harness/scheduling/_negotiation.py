"""The organiser's side of a negotiation: round after round, until a time is booked or none is left.

Each round is one bounded conversation that continues the one before. `_follow_up` has what must happen after
a round even if this code has stopped, such as undoing a booking that somebody could not write. `_resuming`
leads a search for which no caller is waiting.

A round costs programs next to nothing, but a guest has to answer each by hand. So a guest has the last word,
which is one choice and no sifting, and never hears again of a time that it has turned down.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import Any

import anyio

from social_harness._clock import now
from social_harness._times import moment, stamp
from social_harness.runtime import Conversation, Harness, Outcome
from social_harness.runtime._internal import contested
from social_harness.scheduling import _results as results
from social_harness.scheduling._bargaining import FIRST_OFFERS
from social_harness.scheduling._booking import STALE_MOVE
from social_harness.scheduling._calendar import Calendar
from social_harness.scheduling._candidates import SHORTLIST, Candidates
from social_harness.scheduling._norms import MEETING, POLL, RESCHEDULE
from social_harness.scheduling._notices import call_off, can_join, cards
from social_harness.scheduling._slots import spelled
from social_harness.scheduling._wish import ROUNDS_MAX, Wish

_SHORT_ROUNDS = 8  # with short lists, which together cover a working week
_TRUSTED_LIST = 24  # among trusted members. No ledger limits it, but it is all held while one is away
_LONG_LIST = 96  # after the short rounds
_SIFTED = 8  # the most by which a first list may run over; the last invitee sifts so many
_QUEUED = 0.25  # of `within`. By default a turn queues for up to half of it
_PROMPT_S = 3600  # a longer time for an answer is meant for people
_REPEATS_MAX = 3
_FAILURES_MAX = 3
_PAUSE_S = 30  # a turn stops queueing just before a sleeper's turn is timed out
_ENDING_S = 1  # for a conversation whose outcome we already have
_CHANGED = "The meeting was changed meanwhile. Look at it again."


class Negotiation:
    """One search for a time. `after` is the conversation that led to it, with `rounds` used up."""

    def __init__(
        self, harness: Harness, calendar: Calendar, wish: Wish, after: str | None = None, rounds: int = 0
    ) -> None:
        self.harness = harness
        self._calendar = calendar
        self.wish = wish
        self._after = after
        self._rounds = rounds
        self._is_resumed = rounds > 0
        invitees = [*wish.required, *wish.optional]
        may_negotiate = all(can_join(card, MEETING) for card in (harness.identity.card, *invitees))
        self.is_poll = wish.plain or wish.quorum is not None or not may_negotiate
        self._has_guests = any(card.host for card in invitees)
        self._is_slow = wish.within > _PROMPT_S
        self._last = wish.last
        self._turned_down: set[str] = set()  # by a required guest
        self._listed: list[str] = []  # in the latest round
        self._opened_at = 0.0
        self._repeats = 0
        self._failures: Counter[str] = Counter()  # to write a booking, by member
        self._asked: set[str] = set()
        self._second_chances: set[str] = set()
        self._passes = 0  # over those, once the fresh times have run out
        self._passes_max = 1
        self._offered_any: dict[str, bool] = {}  # by required invitee
        self._remarks: list[str] = []

    async def run(self, slots: Collection[str], poor: Collection[str] = ()) -> Outcome:
        """Hold the whole search, and return the last outcome. Its `why` explains any failure."""
        await self.prepare(slots, poor)
        return await self.finish()

    async def prepare(self, slots: Collection[str], poor: Collection[str] = ()) -> None:
        """Put the times in the order in which to ask about them, with the `poor` ones last."""
        wanted = await contested(self.harness, _ENDING_S)
        await self._calendar.refresh()
        if self._has_guests and self._is_slow:  # these may be over before the guest has read its mail
            poor = {*poor, *(slot for slot in slots if moment(slot).timestamp() < now() + self.wish.within)}
        self._candidates = Candidates(self._calendar, slots, self.wish.minutes, wanted, poor)

    async def finish(self) -> Outcome:
        """Hold all the rounds that are still needed."""
        while True:
            conversation = await self.open_round()
            if last := await self.conclude(await conversation.outcome()):
                return last

    async def conclude(self, outcome: Outcome) -> Outcome | None:
        """Take in a round. Returns how the search has ended, or None if another round is called for."""
        candidates, self._after = self._candidates, outcome.id
        if outcome._particulars.too_old and not self.is_poll and outcome.end != "moved":
            await self._fall_back(outcome)
            candidates.put_back(self._listed, first=True)
            return None
        if slot := results.booked_slot(outcome):
            if not (failed := await self._failed(outcome, slot)):
                return self._booked(outcome)
            outcome = replace(outcome, end="kept" if self.wish.moving else "unbooked")
            if not self._start_afresh(outcome, failed, candidates):
                return self._explained(outcome, _CHANGED)
            if names := [name for name in failed if self._failures[name] >= _FAILURES_MAX]:
                return self._explained(outcome, results.keeps_refusing(names))
            self._asked.add(stamp(slot))
            candidates.put_back(set(self._listed) - {stamp(slot)}, first=True)
        elif (old := self.wish.moving) and not self._calendar._occurrence(old.booking, old.start):
            return self._explained(outcome, _CHANGED)
        elif why := self._obstacle(outcome):
            return self._explained(outcome, why)
        else:
            self._learn(outcome, candidates)
            await self._repeat_if_held(candidates)
        candidates.discard(self._is_useless)
        if candidates and self._rounds < ROUNDS_MAX:
            return None
        unyielding = [name for name, offered in self._offered_any.items() if not offered]
        return self._explained(outcome, results.no_common_time(len(self._asked), len(candidates), unyielding))

    def _is_useless(self, slot: str) -> bool:
        """Whether a guest has turned it down, or it has passed while people were making up their minds."""
        return slot in self._turned_down or (self._is_slow and moment(slot).timestamp() <= now())

    def _next_list(self, candidates: Candidates) -> tuple[list[str], list[str]]:
        """The times for the next round, and those of them that the last invitee is to sift first.

        Every time that a member offers in vain uses up some of what its policy lets it tell. Sifting spares
        the rest of a group that, at the price of one more wait.
        """
        wish = self.wish
        levels = {self.harness.firewall.trust(card).level for card in (*wish.required, *wish.optional)}
        may_sift = len(wish.required) > 1 and levels != {"trusted"}
        if self._has_guests:  # a guest who sifts is asked twice, but another's sifting spares it rounds
            may_sift = not self._last.host
        may_sift &= not self.is_poll
        count = wish.per_round or (_TRUSTED_LIST if levels == {"trusted"} else SHORTLIST)
        if self._rounds >= _SHORT_ROUNDS:
            count = _LONG_LIST
        elif may_sift and not self._offered_any and count < candidates.equally_good <= count + _SIFTED:
            # A tight week has one shortlist to spend, and any of these could be the only time that suits all.
            listed = candidates.take(candidates.equally_good)
            return listed, listed[-_SIFTED:]
        listed = candidates.take(min(count, _LONG_LIST))
        is_retry = bool(self._offered_any) or self._is_resumed
        return listed, listed if may_sift and is_retry else []

    async def open_round(self) -> Conversation:
        """Open the next round, about the best of the times that are left."""
        wish = self.wish
        self._listed, doubtful = self._next_list(self._candidates)
        self._rounds += 1
        self._opened_at = now()
        invitees = [*wish.required, *wish.optional]
        params: dict[str, Any] = {"title": wish.title, "minutes": wish.minutes, "within": wish.within}
        if wish.moving:
            params |= {"booking": wish.moving.booking, "old": wish.moving.start}
        if self.is_poll:
            norm = RESCHEDULE if wish.moving else POLL
            params["quorum"] = len(wish.required) if wish.quorum is None else wish.quorum
        else:
            norm = MEETING
            params |= {
                "place": wish.place,
                "agenda": wish.agenda,
                "round": self._rounds,
                "doubtful": doubtful,
            }
            params |= {"optional": wish.optional, "last": self._last}
            params |= wish.search.params() if wish.search else {}
        conversation = await self.harness.start(
            norm,
            roles={"invitees": invitees},
            params=params | {"slots": self._listed},
            brief=wish.brief,
            continues=self._after,
        )
        wish.opened(conversation.id)
        return conversation

    def _needed(self, outcome: Outcome) -> list[str]:
        """The invitees without whom there is no meeting."""
        principals = {card.principal for card in self.wish.required} if self.wish.quorum is None else set()
        return [name for name, card in outcome._particulars.cards.items() if card.principal in principals]

    def _obstacle(self, outcome: Outcome) -> str | None:
        """Why further rounds would be in vain, if they would."""
        needed, invitees = self._needed(outcome), outcome.roles["invitees"]
        answered = results.offered(outcome, "poll", invitees).keys() - results.absent(outcome, invitees)
        if len(answered - set(outcome.declined)) < (self.wish.quorum or 0):
            needed = list(invitees)
        return results.obstacle(outcome, [outcome.opener, *needed])

    async def _fall_back(self, outcome: Outcome) -> None:
        """Go on with plain polls, since some member's release lacks the norm `meeting`."""
        self.is_poll = True
        if slot := results.booked_slot(outcome):  # without an optional invitee, who had no say
            await self._undo(outcome, slot)
        lost = ", which carries no place or agenda" if self.wish.place or self.wish.agenda else ""
        self._remarks.append(
            f"{results.listing(outcome._particulars.too_old)} has an older release. "
            f"So this was a plain poll{lost}."
        )

    def _learn(self, outcome: Outcome, candidates: Candidates) -> None:
        """Note what a fruitless round has shown, and which of its times may yet be had."""
        needed = self._needed(outcome)
        listed, doubtful = (set(map(spelled, outcome.params.get(name, ()))) for name in ("slots", "doubtful"))
        sifted, polled, chosen = (
            results.offered(outcome, step, needed) for step in ("sift", "poll", "choose")
        )
        struck = doubtful.difference(*sifted.values())
        proposed = results.offered(outcome, "propose", [outcome.opener]).get(outcome.opener, listed)
        self._asked |= proposed | struck
        if len(proposed) == SHORTLIST:  # the rest did not fit on the list
            candidates.put_back(listed - struck - proposed, first=True)

        answers = sifted | polled | chosen
        for name, times in (*sifted.items(), *answers.items()):
            self._offered_any[name] = self._offered_any.get(name, False) or bool(times)
        for name in outcome.stand_ins.keys() & answers.keys():
            shown = proposed.intersection(*polled.values()) if name in chosen else proposed
            self._turned_down |= shown - answers[name]
        if answers and not (self._passes or self._last.host):
            # Whoever has the least time sifts the next list.
            last = outcome._particulars.cards[min(answers, key=lambda name: len(answers[name]))]
            if last != self._last:  # it has not heard the earlier lists, so they will be fresh to it once
                self._last, self._passes_max = last, 2

        # The last member holds out for fresh times, and the others name only their best few at first.
        again = proposed.intersection(*polled.values()) if chosen else set()
        if outcome.params.get("round") == 1 and any(len(each) >= FIRST_OFFERS for each in polled.values()):
            again = proposed
        self._second_chances |= again | struck
        candidates.discard(self._is_useless)
        if not candidates and self._passes < self._passes_max:
            candidates.put_back(self._second_chances)
            self._second_chances, self._passes = set(), self._passes + 1

    async def _repeat_if_held(self, candidates: Candidates) -> None:
        """Ask about the latest list again if its times may only have been held for another conversation.

        Held times look busy, but may be free a little later. The sign of that is a slow round, in which
        somebody may have queued for them and given up. Where people answer, a slow round shows nothing.
        """
        if self._is_slow or self._has_guests:
            return
        if now() - self._opened_at >= _QUEUED * self.wish.within and self._repeats < _REPEATS_MAX:
            self._repeats += 1
            if not candidates:
                await anyio.sleep(_PAUSE_S)
            candidates.put_back(self._listed)

    async def _failed(self, outcome: Outcome, slot: datetime) -> list[str]:
        """The required members who are not in a meeting that was agreed. If there are any, it is undone."""
        needed = [outcome.opener, *self._needed(outcome)]
        failed = [
            name for name in needed if name in results.unwritten(outcome) or name not in outcome.reports
        ]
        if failed and self.is_poll:  # a poll has no required members, so `follow_up` leaves it alone
            await self._undo(outcome, slot)
        return failed

    async def _undo(self, outcome: Outcome, slot: datetime) -> None:
        old = [(moving.booking, moving.start)] if (moving := self.wish.moving) else []
        members = cards(outcome, outcome.roles["invitees"])
        await call_off(self.harness, self._calendar, self.wish.title, [(outcome.id, slot), *old], members)

    def _start_afresh(self, outcome: Outcome, failed: list[str], candidates: Candidates) -> bool:
        """Go on after a booking was undone. False if the meeting that was to move has gone meanwhile."""
        self._failures.update(failed)
        self._remarks.append(f"A booking was undone, since {results.listing(failed)} could not write it.")
        if any(name not in outcome.reports for name in failed):  # optional invitees made up the quorum
            self.wish = replace(self.wish, optional=())
        if moving := self.wish.moving:
            if any(STALE_MOVE in change.why for change in outcome.effects):
                return False
            self._remarks.append("The old time was given up with it.")
            self.wish = replace(self.wish, moving=None)
            candidates.put_back([stamp(moving.start)])
        return True

    def _booked(self, outcome: Outcome) -> Outcome:
        if names := results.unconfirmed(outcome):
            self._remarks.append(f"{results.listing(names)} has yet to write it, being away since answering.")
        attending = outcome.reports.keys() - results.unwritten(outcome)
        if names := [name for name in outcome.roles["invitees"] if name not in attending]:
            self._remarks.append(f"{results.listing(names)} will not attend.")
        return self._explained(outcome, outcome.why)

    def _explained(self, outcome: Outcome, why: str) -> Outcome:
        return replace(outcome, why=" ".join([why, *dict.fromkeys(self._remarks)]))
