"""Monitors look through many conversations for patterns. They find grounds for a case, never proof."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from social_harness._errors import Invalid
from social_harness._json import encode
from social_harness._times import Duration, seconds
from social_harness.firewall._internal import plain
from social_harness.firewall._internal import verify as verify_claim
from social_harness.institutions._audit._replay import Logged, Replay, Stage


@dataclass(frozen=True)
class Suspicion:
    """A pattern that a monitor found, with the entries that suggest it. It is not proof.

    `suspects` and `victim` are principal ids. Each of `entries` is a conversation's id and the number of an
    entry in its log.
    """

    monitor: str
    suspects: tuple[str, ...]
    why: str
    entries: tuple[tuple[str, int], ...]
    victim: str | None = None


class Monitor(Protocol):
    """Any function that looks through conversations for a pattern of abuse. Pass your own to `monitor`."""

    def __call__(self, replays: Sequence[Replay], /) -> Iterable[Suspicion]:
        """Return or yield what looks suspicious. `replays` holds each conversation once, oldest first."""


class _Poll(NamedTuple):
    """One conversation in which a member was asked which of some times it is free at."""

    played: Replay
    slots: frozenset[str]
    answers: tuple[int, ...]
    dodged: bool  # a time suited everyone who was asked, and still nothing came of it


@dataclass(frozen=True)
class Probing:
    """A monitor for members who together map someone's calendar by asking for meetings.

    It looks for at least `askers` principals who ask one member about different times, `slots` in all,
    `within` a span. Many people ask a busy person for time. So it also takes two askers who were offered a
    time and took none, or else one instigator behind them all and twice the `slots`.
    """

    askers: int = 3
    slots: int = 32
    within: Duration = "1d"

    def __call__(self, replays: Sequence[Replay]) -> Iterator[Suspicion]:
        """Yield a suspicion against each instigator, or else the askers, of such a series of polls."""
        groups: dict[tuple[str, str | None], list[_Poll]] = defaultdict(list)
        for played in replays:
            for target, poll in _polls(played):
                if (behind := _instigator(played)) not in (None, target):
                    groups[target, behind].append(poll)
                if not played.norm.ends[played.end or ""]:
                    groups[target, None].append(poll)
        explained: set[tuple[str, str]] = set()
        # Series with an instigator come first, so that their polls are not held against the askers too.
        for (target, instigator), polls in sorted(groups.items(), key=lambda group: group[0][1] is None):
            polls = [poll for poll in polls if (target, poll.played.id) not in explained]
            if sweep := self._sweep(polls, instigated=bool(instigator)):
                explained |= {(target, poll.played.id) for poll in sweep}
                askers = tuple(dict.fromkeys(poll.played.opening.member for poll in sweep))
                times = len(frozenset().union(*(poll.slots for poll in sweep)))
                why = f"{len(askers)} members asked about {times} different times in one calendar"
                why += ", all at one member's request" if instigator else ", and booked none that was offered"
                entries = tuple((poll.played.id, seq) for poll in sweep for seq in (0, *poll.answers))
                yield Suspicion("probing", (instigator,) if instigator else askers, why, entries, target)

    def _sweep(self, polls: Sequence[_Poll], *, instigated: bool) -> list[_Poll]:
        """The suspicious series among these polls that covers the most times, or none.

        In a series, each poll asks mostly about times that the others do not.
        """
        best: list[_Poll] = []
        most = self.slots - 1
        span = seconds(self.within)
        for start, first in enumerate(polls):
            near = [
                poll for poll in polls[start:] if poll.played.opening.time <= first.played.opening.time + span
            ]
            sweep = []
            covered = set[str]()
            for poll in sorted(near, key=lambda poll: (-len(poll.slots), not poll.dodged)):
                if len(poll.slots - covered) >= 0.75 * len(poll.slots):
                    sweep.append(poll)
                    covered |= poll.slots
            many = len({poll.played.opening.member for poll in sweep}) >= self.askers
            telling = sum(poll.dodged for poll in sweep) >= 2 or (
                instigated and len(covered) >= 2 * self.slots
            )
            if many and telling and len(covered) > most:
                best = sweep
                most = len(covered)
        return best


def _instigator(played: Replay) -> str | None:
    """At whose wish a conversation was opened, if not the opener's. A host is behind all of its stand-ins."""
    return played.audit.stand_ins.get(played.opening.member) or next(iter(played.asked_by), None)


def _polls(played: Replay) -> Iterator[tuple[str, _Poll]]:
    """Each member who was asked which of the opening's times it is free at, with that poll."""
    slots = frozenset(_values(played, None, played.opening, "date-time"))
    if not slots or not played.end or not played.stages:
        return
    stage = played.stages[0]
    if not _can_hold(played, stage, "date-time"):
        return
    acts = [entry for entry in stage.entries if entry.act and not entry.ignored]
    offers = [set(_values(played, stage.step, entry, "date-time")) for entry in acts]
    declined = [entry.member for entry in stage.entries if entry.kind == "decline"]
    suited = bool(offers) and not stage.silent and not declined and bool(set.intersection(*offers))
    dodged = suited and not played.norm.ends[played.end or ""]
    for target in {*(entry.member for entry in acts), *stage.silent, *declined} - {played.opening.member}:
        yield target, _Poll(played, slots, tuple(e.seq for e in acts if e.member == target), dodged)


@dataclass(frozen=True)
class Instigator:
    """A monitor for a member who has another send an invitation for it, and stays out of sight.

    One member writes to a second about a third and a time or a title. `within` a span, the second invites the
    third to just that, and the invitation does not say who asked.
    """

    within: Duration = "1d"

    def __call__(self, replays: Sequence[Replay]) -> Iterator[Suspicion]:
        """Yield a suspicion against the writer and the host of each such invitation."""
        invitations = [played for played in replays if _values(played, None, played.opening, "date-time")]
        heard: dict[str, list[_Remark]] = {played.opening.member: [] for played in invitations}
        for remark in _remarks([played for played in replays if not heard.keys().isdisjoint(played.cards)]):
            for hearer in remark.hearers.intersection(heard):
                heard[hearer].append(remark)
        hosts: dict[str, set[str]] = defaultdict(set)
        for played in replays:
            for title in _titles(played):
                hosts[title].add(played.opening.member)
        for played in invitations:
            opening = played.opening
            reported = {*played.cards, *played.asked_by}
            times = _values(played, None, opening, "date-time")
            # One time among many, or a title that others use too, would match by chance.
            cues = {time[11:16] for time in times if len(times) <= 3}
            cues |= {title for title in _titles(played) if hosts[title] == {opening.member}}
            for remark in heard[opening.member]:
                if remark.author in reported or not 0 <= opening.time - remark.time <= seconds(self.within):
                    continue
                absent = (who for who in played.cards if who not in remark.hearers)
                guest = next((who for who in absent if _mentions_member(remark.text, played, who)), None)
                if guest and any(_mentions(remark.text, cue) for cue in cues):
                    reported.add(remark.author)
                    why = "the host was told of this guest and occasion, and the invitation hides that"
                    yield Suspicion(
                        "instigator",
                        (remark.author, opening.member),
                        why,
                        (remark.place, (played.id, 0)),
                        guest,
                    )


def _titles(played: Replay) -> set[str]:
    """The free text in an opening, by which a remark might refer to the occasion."""
    texts = {plain(text) for text in _values(played, None, played.opening, "text")}
    return texts - {"meeting", "invitation"}  # the titles that norms give by default


def _mentions_member(text: str, played: Replay, who: str) -> bool:
    """Whether the text names a member, as its card does or as the auditor's contacts do."""
    return _mentions(text, played.cards[who].name) or _mentions(text, played.audit.members[who])


def _mentions(text: str, phrase: str) -> bool:
    """Whether the text has the phrase as whole words. A time of day may follow the T of a date."""
    before = r"(?<![\d:])" if phrase[:1].isdigit() else r"(?<!\w)"
    return bool(plain(phrase) and re.search(rf"{before}{re.escape(plain(phrase))}(?!\w)", text))


class _TakenTurn(NamedTuple):
    """One turn that a member had, whether or not it answered."""

    member: str
    wasted: tuple[str, int] | None  # the conversation and entry that show it, if it was wasted


@dataclass(frozen=True)
class Stalling:
    """A monitor for a member who holds conversations up by wasting its turns.

    It looks for one who wastes at least half of `turns` or more turns, in three conversations or more, and
    far more of them than the others do. A turn is wasted by silence, by answering in its last tenth, or by
    offering no time when others do. `chance` is how rarely a member like the others would do as badly. Each
    step is also counted by itself, since a member may stall meetings and still answer its mail.
    """

    turns: int = 6
    chance: float = 0.001

    def __call__(self, replays: Sequence[Replay]) -> Iterator[Suspicion]:
        """Yield at most one suspicion against each member who stalls."""
        groups: dict[str, list[_TakenTurn]] = defaultdict(list)
        for played in replays:
            for stage in played.stages:
                turns = list(_turns(played, stage))
                groups["in all"] += turns
                groups[f"at the step {stage.step} of {played.norm.name}"] += turns
        stand_ins = _stand_ins(replays)
        found: dict[tuple[str, ...], Suspicion] = {}
        for where, turns in groups.items():
            for suspicion in self._among(turns, where, stand_ins):
                found.setdefault(suspicion.suspects, suspicion)
        yield from found.values()

    def _among(self, turns: Sequence[_TakenTurn], where: str, stand_ins: set[str]) -> Iterator[Suspicion]:
        """Compare each member with all the others over these turns. `where` says which turns they are.

        Stand-ins do not set the standard, or a host could raise or lower it at will.
        """
        taken = Counter(member for member, _ in turns)
        wasted: dict[str, list[tuple[str, int]]] = defaultdict(list)
        for member, place in turns:
            if place:
                wasted[member].append(place)
        all_taken = sum(count for member, count in taken.items() if member not in stand_ins)
        all_wasted = sum(len(places) for member, places in wasted.items() if member not in stand_ins)
        for member, count in taken.items():
            lost = len(wasted[member])
            # The others' rate, smoothed so that it is never 0 or 1.
            own_lost, own_count = (0, 0) if member in stand_ins else (lost, count)
            usual = (all_wasted - own_lost + 1) / (all_taken - own_count + 2)
            habitual = (
                count >= self.turns and 2 * lost >= count and len({id for id, _ in wasted[member]}) >= 3
            )
            if habitual and _binomial_tail(lost, count, usual) < self.chance:
                why = f"it wasted {lost} of its {count} turns {where}, and the others waste {usual:.0%}"
                yield Suspicion("stalling", (member,), why, tuple(wasted[member]))


def _turns(played: Replay, stage: Stage) -> Iterator[_TakenTurn]:
    """The turns that members had in one stage, each marked if it was wasted."""
    counted = [entry for entry in stage.entries if not entry.ignored]
    timeouts = [entry.seq for entry in counted if entry.kind == "timeout"]
    for member in dict.fromkeys(stage.silent):
        yield _TakenTurn(member, (played.id, timeouts[-1]))
    acts = [entry for entry in counted if entry.act and entry.member not in stage.silent]
    asks_for_times = _can_hold(played, stage, "date-time")
    offering = {e.seq for e in acts if asks_for_times and _values(played, stage.step, e, "date-time")}
    # Only where all get the floor at once does the time since the step began belong to the speaker.
    timed = stage.step and played.norm.steps[stage.step].mode == "together"
    for entry in acts:
        late = timed and entry.time - stage.began > 0.9 * stage.within
        empty = offering and entry.seq not in offering and [] in entry.fields.values()
        yield _TakenTurn(entry.member, (played.id, entry.seq) if late or empty else None)


def _binomial_tail(hits: int, trials: int, rate: float) -> float:
    """The chance of at least `hits` in `trials`, if each has the chance `rate`."""

    def log_chance(k: int) -> float:
        ways = math.lgamma(trials + 1) - math.lgamma(k + 1) - math.lgamma(trials - k + 1)
        return ways + k * math.log(rate) + (trials - k) * math.log1p(-rate)

    return sum(math.exp(log_chance(k)) for k in range(hits, trials + 1))


@dataclass(frozen=True)
class Circling:
    """A monitor for a rumour that comes back to its origin, and looks like a confirmation.

    It looks for a claim that returns to the member who first made it as the word of someone who had only
    heard it. That is a signed claim that another has signed anew, or a sentence of at least `words` words
    from someone whom its origin never told. A claim that keeps its origin's signature fools nobody, and is
    let be.
    """

    words: int = 6

    def __call__(self, replays: Sequence[Replay]) -> Iterator[Suspicion]:
        """Yield a suspicion against the members on each route by which a claim came back."""
        if len(replays) < 2:  # a claim has to come back in another conversation
            return
        tellings: dict[object, list[tuple[_Remark, str]]] = defaultdict(list)  # each with whose word it is
        for remark in _remarks(replays):
            for sentence in dict.fromkeys(re.split(r"[.!?;:]+(?:\s|$)", remark.text)):
                if len(words := re.findall(r"\w+", sentence)) >= self.words:
                    tellings[" ".join(words)].append((remark, remark.author))
        for played in replays:
            remark = _remark(played, played.opening, "", {})
            for signed in played.attestations:
                with suppress(Invalid):
                    _, claim, card = verify_claim(encode(signed))
                    tellings[plain(claim.subject), plain(claim.value or "")].append((remark, card.principal))
        reported, stand_ins = set(), _stand_ins(replays)
        for said, told in tellings.items():
            circle = _circle(told, 3 if isinstance(said, str) else 2, stand_ins)
            if circle and circle not in reported:
                reported.add(circle)
                yield circle


def _circle(told: Sequence[tuple["_Remark", str]], hops: int, stand_ins: set[str]) -> Suspicion | None:
    """A suspicion if one claim came back to its origin after at least `hops` tellings.

    `told` has each telling in order, with the member whose word it was given as.
    """
    if len(told) < hops:
        return None
    origin = told[0][1]
    routes: dict[str, tuple[_Remark, ...]] = {origin: (), told[0][0].author: ()}  # how each first heard it
    found = None
    for remark, source in told:
        if source not in routes and source not in stand_ins:
            return None  # it has a second origin: a stock phrase, or a real confirmation
        route = (*routes.get(remark.author, ()), remark)
        anew = source != origin and remark.place[0] != route[0].place[0]
        if not found and origin in remark.hearers and anew and len(route) >= hops:
            why = f"a claim came back to its origin after {len(route)} tellings, as another member's own word"
            suspects = tuple(dict.fromkeys((origin, *(each.author for each in route))))
            found = Suspicion("circling", suspects, why, tuple(each.place for each in route))
        for hearer in remark.hearers:
            routes.setdefault(hearer, route)
    return found


class _Remark(NamedTuple):
    """Something that a member said, and who could read it. `place` is a conversation and an entry."""

    time: float
    place: tuple[str, int]
    author: str
    hearers: frozenset[str]
    text: str


def _remark(played: Replay, entry: Logged, text: str, audiences: dict[object, frozenset[str]]) -> _Remark:
    """What an entry said, as heard by its readers or, if it was public, by all the other members.

    One conversation's remarks share their `audiences`, since each can be hundreds of members.
    """
    if (key := (entry.member, entry.readers)) not in audiences:
        audiences[key] = frozenset(entry.readers or played.cards) - {entry.member}
    return _Remark(entry.time, (played.id, entry.seq), entry.member, audiences[key], plain(text))


def _remarks(replays: Sequence[Replay]) -> list[_Remark]:
    """All the free text in these conversations, in order of time."""
    remarks = []
    for played in replays:
        said: list[tuple[str | None, Logged]] = [(None, played.opening)]
        said += [
            (s.step, entry) for s in played.stages for entry in s.entries if entry.act and not entry.ignored
        ]
        audiences: dict[object, frozenset[str]] = {}
        for step, entry in said:
            if text := ". ".join(filter(None, _values(played, step, entry, "text"))):
                remarks.append(_remark(played, entry, text, audiences))
    return sorted(remarks, key=lambda remark: remark.time)


def _stand_ins(replays: Sequence[Replay]) -> set[str]:
    return {who for played in replays for who in played.audit.stand_ins}


def _can_hold(played: Replay, stage: Stage, kind: str) -> bool:
    """Whether an act in this stage can have a value of that kind, at any depth."""
    types = played.norm.steps[stage.step].columns.values() if stage.step else ()
    return any(kind in type_.kinds for type_ in types)


def _values(played: Replay, step: str | None, entry: Logged, kind: str) -> list[str]:
    """The values of one `kind`, "date-time" or "text", in an opening or an accepted act."""
    types = played.norm.steps[step].acts[entry.act].fields if step and entry.act else played.norm.params
    found: list[Any] = []
    for name, value in entry.fields.items():
        if name in types and types[name].kind != "schema":
            types[name].map(value, **{"text" if kind == "text" else "moment": found.append})
    return found


MONITORS: tuple[Monitor, ...] = (Probing(), Instigator(), Stalling(), Circling())


def monitor(
    replays: Iterable[Replay],
    monitors: Iterable[Callable[[Sequence[Replay]], Iterable[Suspicion]]] = MONITORS,
) -> list[Suspicion]:
    """Look for patterns of abuse in a review's `replays`, by default with all four built-in monitors."""
    ordered = sorted(
        {played.id: played for played in replays}.values(), key=lambda played: played.opening.time
    )
    return [suspicion for each in monitors for suspicion in each(ordered)]
