"""A conversation played by hand, with real keys and entries but no harness to hold anyone to the rules."""

import os
from datetime import UTC, datetime, timedelta

from social_harness import Norm
from social_harness._clock import now
from social_harness._conversation import (
    Asker,
    EffectsReport,
    Replica,
    ReportedEffect,
    Terms,
    Writer,
    draft_opening,
)
from social_harness._times import stamp
from social_harness.identity._keys import Key
from social_harness.institutions import Transcript
from social_harness.messaging import Record
from social_harness.messaging._internal import Log, Receipt
from social_harness.norms._internal import complete_params

RELAY = Key(bytes(range(32)))
MONDAY = datetime(2030, 3, 4, 9, tzinfo=UTC)
SLOTS = [stamp(MONDAY + timedelta(hours=hours)) for hours in range(4)]


def pid(identity):
    return identity.card.principal


def opening(opener, norm, roles, params, relay=RELAY.id, asked_by=(), attestations=()):
    """`roles` leaves out the opener if the norm gives it a role."""
    norm = norm if isinstance(norm, Norm) else Norm.load(norm)
    roles = ({norm.opener: [opener]} if norm.opener else {}) | roles
    ids = {role: [pid(member) for member in members] for role, members in roles.items()}
    askers = tuple(Asker(asker.card.chain, "0" * 64) for asker in asked_by)
    params = complete_params(norm, ids, params, pid(opener))
    terms = Terms(norm.version, norm.text, ids, params, askers, tuple(attestations))
    members = [member for some in roles.values() for member in some]
    return opener.sign(
        draft_opening(opener.card, relay, [member.card for member in members], terms, os.urandom)
    ), members


class Table:
    def __init__(self, opener, norm, roles, params, *, at=None, relay=RELAY, **more):
        signed, members = opening(opener, norm, roles, params, relay.id, **more)
        self.opener, self.relay, self.members = opener, relay, members
        self.time = round((now() if at is None else at) * 1000)
        self._sit([Record(self.time, signed)])

    def _sit(self, records):
        self.records, self._replicas, self._secrets = records, {}, {}

    def replica(self, member):
        """Made when first needed, since most members of a large table only speak."""
        if member not in self._replicas:
            self._replicas[member], self._secrets[member] = Replica(Log(self.records[0]), member), {}
        replica = self._replicas[member]
        for record in self.records[len(replica.log) :]:
            event = replica.apply(record)
            self._secrets[member][event.seq] = event.opened
        return replica

    @property
    def fold(self):
        return self.replica(self.opener).fold

    @property
    def id(self):
        return self.replica(self.opener).id

    def writer(self, member):
        return Writer(self.replica(member), member, os.urandom)

    def append(self, entry, after=1):
        self.time += round(after * 1000)
        self.records.append(Record(self.time, entry))

    def say(self, member, body, after=1):
        self.append(self.writer(member).say(body), after)

    def act(self, member, name, /, *, after=1, **fields):
        self.say(member, self.writer(member).draft(name, fields), after)

    def timeout(self):
        self.time = max(self.time, self.replica(self.opener).deadline)
        self.append(self.writer(self.opener).sign("timeout"))

    def finish(self):
        while self.fold.end is None:
            self.timeout()
        return self

    def report(self, member, status="applied"):
        self.say(
            member,
            EffectsReport(tuple(ReportedEffect(due.do, status) for due in self.fold.effects(pid(member)))),
        )

    def branch(self):
        """The same history so far, to go on differently."""
        other = object.__new__(Table)
        vars(other).update(vars(self))
        other._sit(list(self.records))
        return other

    def transcript(self, member=None):
        replica = self.replica(member := member or self.opener)
        heads = list(replica.log.heads)
        receipt = self.relay.sign(Receipt(replica.id, len(heads) - 1, heads[-1]))
        key, end = replica.key.secret, replica.fold.end
        return Transcript(member, key, list(self.records), heads, receipt, lambda: end, self._secrets[member])
