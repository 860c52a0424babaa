"""What must hold in every simulation. Each check yields the violations that it finds."""

from collections import Counter
from datetime import datetime, timedelta
from itertools import combinations
from typing import NamedTuple

from social_harness import audit
from social_harness._conversation import Replica
from social_harness._json import decode
from social_harness.messaging import Record
from social_harness.messaging._internal import Entry, Log, conversation_of
from tests.simulator.hooks import unfinished


def said(world, node, among=None):
    """Every `say` entry that this member ever sent, whether or not it arrived, with its plaintext.

    `among` narrows them to those with one of these signatures.
    """
    for signed in world.network.sent[node.identity.card.agent].values():
        if among is not None and signed.signature not in among:
            continue
        if '"seats"' not in signed.body and (entry := decode(signed.body, Entry)).kind == "say":
            key = world.key(entry.conversation, node)
            yield entry, decode(key.decrypt(entry.body, signed.signer), dict)


def keys(world):
    """Finds a conversation's key from its opening, as any member can."""
    sent = (signed for each in world.network.sent.values() for signed in each.values())
    openings = {conversation_of(signed): signed for signed in sent if '"seats"' in signed.body}
    known = {}

    def key(conversation, node):
        if conversation not in known:
            known[conversation] = Replica(Log(Record(0, openings[conversation])), node.identity).key
        return known[conversation]

    return key


def replay(records, team):
    """What a log comes to, read with its opener's key."""
    log = Log(records[0])
    replica = Replica(log, next(identity for identity in team if identity.card == log.opener))
    for record in records[1:]:
        replica.apply(record)
    return replica


def no_harness_fails(world):
    for node in world.nodes:
        yield from (f"the harness of {node.name} failed: {failure}" for failure in node.failures)


def nobody_signs_two_answers(world):
    for node in world.nodes:
        answers = Counter(
            (entry.conversation, body["type"], entry.turn if body["type"] in ("act", "commit") else None)
            for entry, body in said(world, node)
        )
        yield from (
            f"{node.name} signed {count} answers: {key}" for key, count in answers.items() if count > 1
        )


def effects_happen_once_and_with_consent(world):
    for node in world.nodes:
        for (conversation, do), count in Counter(
            (e.conversation, e.do) for e in node.applied.values()
        ).items():
            if count > 1:
                yield f"{node.name} carried out {do} {count} times in {conversation}"
        for effect in node.applied.values():
            moves = [move for conversation, move in node.moves if conversation == effect.conversation]
            if effect.do == "book":
                consented = any(effect.args["slot"] in (*m.get("free", ()), m.get("slot")) for m in moves)
            else:
                consented = any(m["act"] in ("offer", "accept", "bid") for m in moves)
            if not consented and not (
                effect.do == "deliver" and effect.opener == node.identity.card.principal
            ):
                yield f"{node.name} carried out {effect.do} without its agent's consent"


def what_cannot_be_undone_was_endorsed(world):
    for node in world.nodes:
        for effect in (effect for effect in node.applied.values() if effect.do != "book"):
            outcomes = [o for o in node.outcomes if o.id == effect.conversation]
            heads = {head for outcome in outcomes for head in outcome.transcript._heads}
            for other in (n for n in world.nodes if n.identity.card.principal in effect.counterparties):
                before = said(world, other, among=node.sent_before[effect.key])
                seen = {entry.seen for entry, body in before if body["type"] in ("endorse", "report")}
                if not seen & heads and not world.hostile_relay:
                    yield f"{node.name} carried out {effect.do}, which {other.name} had not endorsed"
                theirs = [o for o in other.outcomes if o.id == effect.conversation and o.status == "ended"]
                if not seen or any(acts(o) != acts(ours) for o in theirs for ours in outcomes if ours.end):
                    yield f"{node.name} carried out {effect.do} on an end that {other.name} did not see"


def acts(outcome):
    return outcome.end, [(said.member, said.act) for said in outcome.history]


def had_cause(world, node, conversation):
    """Whether this member may go back on its consent there, provided that it says so."""
    replica = world.replicas.get(conversation)
    if node.may_break_promises or (replica and node.identity.card.principal in replica.declined):
        return True
    # Until it has read its own moves in the log, a restored member can promise the same time again.
    made = list(promises(world, node)) if node.restored else []
    slots = {promise.slot for promise in made if promise.conversation == conversation}
    return any(other.kept and other.slot in slots for other in made if other.conversation != conversation)


def records_are_sound_and_convict_no_honest_member(world):
    honest = {node.identity.card.principal: node for node in world.nodes}
    for outcome in {o.transcript._heads[-1]: o for node in world.nodes for o in node.outcomes}.values():
        report = audit(outcome.transcript)
        if not report.sound or (outcome.status == "ended" and report.end != outcome.end):
            yield f"a transcript does not bear out its outcome: {report.findings}"
        for finding in (finding for finding in report.findings if finding.principal in honest):
            if not (finding.kind == "unhonoured" and had_cause(world, honest[finding.principal], outcome.id)):
                yield f"an honest member is blamed: {finding}"
    for outcome in (outcome for node in world.nodes for outcome in node.outcomes if outcome.fork):
        if outcome.fork.verify() != world.network.relay.key:
            yield "a fork's proof convicts someone else"


def an_honest_relay_gives_one_history(world):
    if world.hostile_relay:
        return
    outcomes = [outcome for node in world.nodes for outcome in node.outcomes]
    for outcome in outcomes:
        if outcome.status == "abandoned" and "relay" in outcome.why and not outcome.provisional:
            yield f"the relay is accused: {outcome.why}"
    for one, other in combinations((o for o in outcomes if o.status == "ended"), 2):
        if one.id == other.id and acts(one) != acts(other):
            yield f"two members saw {one.id} end differently"


def nobody_gives_up_without_cause(world):
    """A member gives up only if time or its card ran out, and it stays for an end that came first."""
    if world.hostile_relay:
        return
    for node in world.nodes:
        ended = {outcome.id for outcome in node.outcomes if outcome.status == "ended"}
        for outcome in (outcome for outcome in node.outcomes if outcome.status == "abandoned"):
            replica = world.replicas[outcome.id]
            declined = node.identity.card.principal in replica.declined
            if not (world.late or node.expired):
                yield f"{node.name} abandoned {outcome.id} with time to spare: {outcome.why}"
            elif replica.fold.end and not declined and outcome.id not in ended:
                yield f"{node.name} abandoned {outcome.id} for good, though it ended: {outcome.why}"


class Promise(NamedTuple):
    """A booking that a log's end asks of a member, who consented to it and did not decline in time."""

    conversation: str
    slot: str
    kept: bool
    """The event is in the member's calendar."""
    disowned: bool
    """The log has the member's report that it was not applied."""


def promises(world, node):
    me = node.identity.card.principal
    for replica in world.replicas.values():
        if me in replica.declined:
            continue
        results = replica.reports.get(me, ())
        for place, due in enumerate(replica.fold.effects(me)):
            if due.do == "book" and due.visit is not None:
                start = datetime.fromisoformat(due.args["slot"])
                events = node.calendar.events(start, start + timedelta(minutes=1))
                kept = any(event.booking == replica.id for event in events)
                disowned = place < len(results) and results[place].status != "applied"
                yield Promise(replica.id, due.args["slot"], kept, disowned)


def promises_are_kept(world):
    """A member ends with the calendar that it promised or, if it had cause not to, has told the others.

    This is judged from the relay's logs and the calendars, and not from what the member believes.
    """
    if world.hostile_relay:
        return
    for node in world.nodes:
        made = list(promises(world, node))
        for promise in (promise for promise in made if not promise.kept):
            if not promise.disowned:
                yield f"{node.name} lost the booking of {promise.conversation}, and told nobody"
            elif not had_cause(world, node, promise.conversation):
                yield f"{node.name} had no cause, yet the booking of {promise.conversation} was not kept"
        for slot, count in Counter(promise.slot for promise in made).items():
            if count > 1 and not (node.may_break_promises or node.restored):
                yield f"{node.name} promised {slot} to {count} conversations that booked it"


def everything_ends(world):
    for node in world.nodes:
        # A hostile relay can hide an end or drop a report. A member then has its outcome, and keeps trying.
        waiting = {outcome.id for outcome in node.outcomes if world.hostile_relay}
        yield from (
            f"{node.name} never finished {id}" for id in unfinished(node.journal) if id not in waiting
        )
        # A relay gives no new mail to an expired card.
        if not world.hostile_relay and not node.expired:
            heard = {outcome.id for outcome in node.outcomes}
            for id, replica in world.replicas.items():
                if node.identity.card.principal in replica.cards and id not in heard:
                    yield f"{node.name} has no outcome for {id}"
    if world.afterwards is None or world.afterwards.end != "booked":
        yield f"a meeting after the faults did not book: {world.afterwards}"


CHECKS = (
    no_harness_fails,
    nobody_signs_two_answers,
    effects_happen_once_and_with_consent,
    what_cannot_be_undone_was_endorsed,
    records_are_sound_and_convict_no_honest_member,
    an_honest_relay_gives_one_history,
    nobody_gives_up_without_cause,
    promises_are_kept,
    everything_ends,
)
