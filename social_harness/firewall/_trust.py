"""How far we trust each principal: what the policy says, what outcomes have shown, and later revisions.

The score is the mean of a beta distribution over good and bad outcomes (Jøsang and Ismail's beta
reputation), both of which fade with time.
"""

from dataclasses import dataclass
from typing import get_args

from social_harness._errors import InputError, suggest
from social_harness._times import seconds
from social_harness.firewall._policy import Level, Policy
from social_harness.firewall._rows import rows_of
from social_harness.firewall._store import FirewallStore

GOOD_MAX = 10.0  # so that many cheap conversations cannot buy room for many faults

FAULT = 4.0
REPORTED = 1.0
FRUITLESS = 0.25  # honest polls fail too


@dataclass(frozen=True)
class Trust:
    """Where a principal stands with us. The score starts at 0.5 and lies between 0 and 1."""

    level: Level
    score: float
    reason: str


class Reputations:
    """Works out each principal's trust. `listed` has those whom the policy trusts or blocks."""

    def __init__(self, policy: Policy, store: FirewallStore, listed: dict[str, Level]) -> None:
        self._rules, self._store, self._listed = policy.trust, store, listed
        self._half_life = max(seconds(policy.trust.half_life), 1)
        self._rows = rows_of(store.db, "firewall_trust", "principal", ("good", "bad", "at", "level"))

    def of(self, principal: str, known: bool) -> Trust:
        """Where a principal stands. It is `known` if it is a contact, or is vouched for."""
        good, bad, revised = self._read(principal)
        score = (1 + good) / (2 + good + bad)
        listed = self._listed.get(principal)
        if revised and listed != "blocked":
            return Trust(revised, score, "the principal said so")
        if listed:
            return Trust(listed, score, "the policy says so")
        if score < self._rules.floor:
            return Trust("blocked", score, f"past conversations brought its score down to {score:.2f}")
        if not known:
            return Trust("stranger", score, "it is no contact, and no contact vouches for it")
        if score >= self._rules.promote_at:
            return Trust("trusted", score, f"past conversations brought its score up to {score:.2f}")
        return Trust("known", score, "it is a contact, or vouched for")

    def may_block(self, principal: str) -> bool:
        """Whether `of` could say "blocked". It is much cheaper, and is asked for every text that is read."""
        _, bad, _, revised = self._rows.get(principal) or (0, 0, 0, None)
        return bool(bad or revised or principal in self._listed or self._rules.floor > 0.5)

    def learn(self, principal: str, *, good: float = 0, bad: float = 0) -> None:
        was_good, was_bad, revised = self._read(principal)
        self._write(principal, min(was_good + good, GOOD_MAX), was_bad + bad, revised)

    def revise(self, principal: str, level: Level | None) -> None:
        if level is None:
            self._write(principal, 0, 0, None)
        elif level in get_args(Level):
            self._write(principal, *self._read(principal)[:2], level)
        else:
            raise InputError(f"{level!r:.40} is no level of trust", hint=suggest(str(level), get_args(Level)))

    def _read(self, principal: str) -> tuple[float, float, Level | None]:
        if not (row := self._rows.get(principal)):
            return 0, 0, None
        good, bad, at, level = row
        left = 0.5 ** (max(self._store.clock() - at, 0) / self._half_life)
        return good * left, bad * left, level

    def _write(self, principal: str, good: float, bad: float, level: Level | None) -> None:
        self._rows.put({principal: (good, bad, self._store.clock(), level)})
