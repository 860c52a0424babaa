"""Scripted members who note every turn that they are given."""

import os

from social_harness import Move, Norm
from social_harness._conversation import Terms, draft_opening
from social_harness._conversation._replica import Replica
from social_harness.messaging._internal import Log


class Noting:
    """Answers with its `word`, and keeps its turns."""

    def __init__(self, word="noted"):
        self.word, self.turns = word, []

    async def __call__(self, turn):
        self.turns.append(turn)
        return Move("reply", value=self.word)

    @property
    def last(self):
        return self.turns[-1]

    @property
    def questions(self):
        """Of the earlier conversations that its last turn was shown."""
        return [earlier.params["question"] for earlier in self.last.earlier]


async def ask(harness, team, question, continues=None, how="multicast"):
    """The id of a conversation that has ended."""
    return (await getattr(harness, how)(team, question, continues=continues)).outcome.id


def final_head(outcome):
    transcript = outcome.transcript
    replica = Replica(Log(transcript._records[0]), transcript._key)
    for record in transcript._records[1:]:
        replica.apply(record)
    return replica.final_head


async def open_with_link(harness, team, link, question="Go on", within=300):
    """As a harness would that had been changed to sign any link."""
    draft = await harness._proposer.draft(
        "multicast", {"members": team}, {"question": question, "within": within}, None
    )
    terms = draft.terms
    draft.terms = Terms(terms.fold, terms.norm, terms.roles, terms.params, (), (harness.identity.sign(link),))
    return await (await harness._proposer.open(draft, "")).outcome()


async def open_with_terms(relay, opener, reader, terms):
    """Post an opening with any terms at all, and return the relay's records once the reader has answered."""
    opening = opener.sign(
        draft_opening(opener.card, relay.key, [opener.card, reader.card], terms, os.urandom)
    )
    async with relay.connect(opener, 0, {}) as connection:
        await connection.append(opening)
        records = []
        while len(records) < 2:
            records += (await connection.receive()).records
    return records


def multicast_of_version(version):
    return f"version = {version}\n{Norm.load('multicast').text}"
