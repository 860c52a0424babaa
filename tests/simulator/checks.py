"""What must hold in every simulation. Each check yields the violations that it finds."""

from collections import Counter
from itertools import combinations

from social_harness import audit
from social_harness._conversation import Replica
from social_harness._json import decode
from social_harness.messaging import Record
from social_harness.messaging._internal import Entry, Log, conversation_of


def said(world, node):
    """Every `say` entry that this member ever sent, whether or not it arrived, with its plaintext."""
    for signed in world.network.sent[node.identity.card.agent].values():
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
                seen = {
                    entry.seen for entry, body in said(world, other) if body["type"] in ("endorse", "report")
                }
                if not seen & heads and not world.hostile_relay:
                    yield f"{node.name} carried out {effect.do}, which {other.name} had not endorsed"
                theirs = [o for o in other.outcomes if o.id == effect.conversation and o.status == "ended"]
                if not seen or any(acts(o) != acts(ours) for o in theirs for ours in outcomes if ours.end):
                    yield f"{node.name} carried out {effect.do} on an end that {other.name} did not see"


def acts(outcome):
    return outcome.end, [(said.member, said.act) for said in outcome.history]


def records_are_sound_and_convict_no_honest_member(world):
    honest = {node.identity.card.principal for node in world.nodes}
    for outcome in {o.transcript._heads[-1]: o for node in world.nodes for o in node.outcomes}.values():
        report = audit(outcome.transcript)
        if not report.sound or (outcome.status == "ended" and report.end != outcome.end):
            yield f"a transcript does not bear out its outcome: {report.findings}"
        yield from (f"an honest member is blamed: {f}" for f in report.findings if f.principal in honest)
    for outcome in (outcome for node in world.nodes for outcome in node.outcomes if outcome.fork):
        if outcome.fork.verify() != world.network.relay.key:
            yield "a fork's proof convicts someone else"


def an_honest_relay_gives_one_history(world):
    if world.hostile_relay:
        return
    outcomes = [outcome for node in world.nodes for outcome in node.outcomes]
    yield from (
        f"the relay is accused: {o.why}" for o in outcomes if o.status == "abandoned" and "relay" in o.why
    )
    if not world.late:
        yield from (f"{o.id} was abandoned: {o.why}" for o in outcomes if o.status == "abandoned")
    for one, other in combinations((o for o in outcomes if o.status == "ended"), 2):
        if one.id == other.id and acts(one) != acts(other):
            yield f"two members saw {one.id} end differently"
    for change in (change for outcome in outcomes for change in outcome.effects):
        if change.status == "declined" and change.do == "book" and not world.late:
            yield f"a promised booking was not kept: {change.why}"


def everything_ends(world):
    for node in world.nodes:
        for (conversation,) in node.db.execute("SELECT id FROM conversations WHERE NOT finished"):
            yield f"{node.name} never finished {conversation}"
        if not world.hostile_relay:
            seated = {
                o.id for n in world.nodes for o in n.outcomes if any(node.name in r for r in o.roles.values())
            }
            yield from (
                f"{node.name} has no outcome for {id}" for id in seated - {o.id for o in node.outcomes}
            )
    if world.afterwards is None or world.afterwards.end != "booked":
        yield f"a meeting after the faults did not book: {world.afterwards}"


CHECKS = (
    nobody_signs_two_answers,
    effects_happen_once_and_with_consent,
    what_cannot_be_undone_was_endorsed,
    records_are_sound_and_convict_no_honest_member,
    an_honest_relay_gives_one_history,
    everything_ends,
)
