"""Puts together what an agent is shown on its turn, and what the principal is shown at the end."""

from collections import Counter
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any

from social_harness._clock import Clock
from social_harness._conversation import ASKERS_MAX, Asker, Replica, VerifiedLog
from social_harness._moves import Menu
from social_harness.firewall import WITHHELD
from social_harness.firewall._internal import sealed
from social_harness.runtime._agent_view import SCREENING_S, AgentView
from social_harness.runtime._attachments import InSight
from social_harness.runtime._config import MemberConfig
from social_harness.runtime._earlier import Recalled
from social_harness.runtime._opening import Origin
from social_harness.runtime._outcome import Change, Conversation, Outcome, Particulars
from social_harness.runtime._ready import Deliver
from social_harness.runtime._turn import Turn

# What an outcome says of the members who declined for each reason. None of it can be checked.
_REASONS = {
    "left": "Have left this thread",
    "link": "Say that their record of the earlier conversation contradicts this opening",
    "version": "Say that their release does not know version {} of the norm language",
    "unread": "Could not read the opening",
}
_TOO_OLD = ", most likely because their release does not know version {} of the norm language"


class Withdraw(Exception):
    """The policy takes us out of the conversation."""


async def describe_turn(
    id: str,
    replica: Replica,
    view: AgentView,
    recalled: Recalled,
    menu: Menu,
    config: MemberConfig,
    brief: str,
    until: float,
) -> tuple[partial[Turn], Origin]:
    """Draw up a turn, and the origin of whatever the agent opens during it.

    The turn is a `partial`, since each call of the agent adds its own `spend`, `settled` and `refused`.
    """
    fold, norm, me = replica.fold, replica.norm, config.identity.card.principal
    assert fold.step
    assert view.gate
    screened_by = (config.clock() + until) / 2  # a slow screen leaves the agent half of the turn
    # An unknown norm's descriptions are the opener's text.
    about = norm.about if norm.bundled else await view.text(fold.opener, norm.about, screened_by)
    schema = await view.schema(menu, screened_by)
    params = await view.params(screened_by)
    history = await view.history(screened_by)
    schema = await view.choices(schema, screened_by)
    if view.objection:
        raise Withdraw(view.objection)
    earlier = tuple([each.conversation for each in recalled.earlier])
    shown = InSight(params, history, recalled.earlier)
    origin = Origin(replica.id, _askers(replica, view, recalled, me), view.gate.mandate, earlier, shown)

    async def start(*args: Any, **options: Any) -> Conversation:
        with origin.current():
            return await config.start(*args, **options)

    async def run(*args: Any, **options: Any) -> Outcome:
        with origin.current():
            return await config.run(*args, **options)

    turn = partial(
        Turn,
        id=id,
        conversation=replica.id,
        norm=view.word(norm.name),
        about=about,
        step=view.word(fold.step.name),
        me=view.names[me],
        role=view.word(fold.role_of(me)),
        roles=view.roles,
        opener=view.names[fold.opener],
        params=params,
        history=history,
        continues=replica.continues,
        earlier=recalled.earlier,
        schema=schema,
        deadline=datetime.fromtimestamp(until, UTC),
        brief=f"{config.brief}\n{brief}" if config.brief and brief else config.brief or brief,
        asked_by=view.asked_by,
        stand_ins=view.stand_ins,
        facts=view.gate.facts(),
        # A thread that has lost its context must not be able to write either.
        memory=sealed(config.memory, when=lambda: True) if origin.mandate.facts else config.memory,
        open=run,
        start=start,
        _own_words=view.own_words,
    )
    return turn, origin


def _askers(replica: Replica, view: AgentView, recalled: Recalled, me: str) -> tuple[Asker, ...]:
    """On whose behalf the agent would open another conversation: anyone whom it has heard from.

    Those who asked for this one get only half of the room, so that they cannot crowd its opener out.
    """
    heard = {replica.opener: None, **view.authors}
    heard.pop(me, None)
    askers = [*replica.terms.asked_by[: ASKERS_MAX // 2]]
    askers += [Asker(replica.cards[member].chain, replica.id) for member in islice(heard, ASKERS_MAX)]
    askers += [asker for member, asker in recalled.heard.items() if member not in heard]
    return tuple(askers[:ASKERS_MAX])


def _declines(replica: Replica) -> str:
    """Who declined and, as far as the log shows, why. It names them by principal."""
    if not replica.declined:
        return ""
    sentences = [f" Declined to take part: {', '.join(sorted(replica.declined))}."]
    for reason, words in _REASONS.items():
        if members := _declined_as(reason, replica):
            guess = _TOO_OLD if reason == "unread" and replica.terms.fold > 1 else ""
            sentences.append(f" {(words + guess).format(replica.terms.fold)}: {', '.join(members)}.")
    return "".join(sentences)


def _declined_as(reason: str, replica: Replica) -> list[str]:
    reasons = replica.reasons
    return sorted(member for member in reasons if reasons[member] == reason) if reasons else []


async def describe_outcome(
    request: Deliver, log: VerifiedLog, view: AgentView, clock: Clock, moves: Counter[str], calls: int
) -> Outcome:
    """The outcome under our own names for the members, with others' text screened."""
    replica, fold, until = log.replica, log.replica.fold, clock() + SCREENING_S
    ended = request.status == "ended"
    # These are read before anything waits, since the log may go on growing.
    reports = {owner: replica.reports.get(owner, ()) for owner in sorted(fold.owners)}
    messages, entries, transcript = replica.messages, len(log), log.transcript()
    declines, left, truncated = _declines(replica), _declined_as("left", replica), log.truncated
    declined = sorted(replica.declined)
    too_old = _declined_as("unread", replica) + _declined_as("version", replica)

    await view.screen_names(until)
    why = await view.remark(request.why, until) if ended else view.reword(request.why)
    if ended:
        why += view.reword(declines)
    if ended and truncated:
        why += " The transcript stops early, because members flooded the log."
    for cancelled in view.gate.cancellations() if view.gate else ():
        why += f" It also carried a cancellation: {cancelled}."
    effects = [
        Change(
            view.word(due.do), await view.effect_args(due, until), status, await view.remark(reason, until)
        )
        for due, (status, reason) in request.effects
    ]
    return Outcome(
        id=replica.id,
        norm=view.word(replica.norm.name),
        end=view.word(fold.end) if ended and fold.end else None,
        status=request.status,
        provisional=request.provisional,
        why=why,
        opener=view.names[replica.opener],
        roles=view.roles,
        effects=effects,
        params=await view.params(until),
        history=list(await view.history(until)),
        continues=replica.continues,
        declined=view.label(declined),
        left=view.label(left),
        stand_ins=view.stand_ins,
        reports={
            view.names[owner]: [
                (view.word(each.do) if each.do in fold.norm.effects else WITHHELD, each.status)
                for each in results
            ]
            for owner, results in reports.items()
        },
        messages=messages,
        log_entries=entries,
        moves=moves,
        calls=calls,
        transcript=transcript,
        fork=log.fork,
        _particulars=Particulars(
            cards={view.names[principal]: card for principal, card in replica.cards.items()},
            attestations=replica.terms.attestations,
            bundled=replica.norm.bundled,
            principals_own=bool(view.gate and view.gate.is_principals_own),
            too_old=view.label(too_old),
        ),
    )
