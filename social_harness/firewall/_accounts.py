"""The journal's record of quantities: what open conversations have reserved, and what effects have spent.

Limits and stock both keep their books here. A charge says what an effect comes to, and not which limit it
counts against, so a policy can be edited without starting its totals afresh.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import NamedTuple

from social_harness._json import Wire, decode, encode
from social_harness.firewall._store import FirewallStore
from social_harness.firewall._underway import Underway


class Charge(Wire, frozen=True):
    """The most that one effect takes from one account."""

    account: str
    amounts: dict[str, Decimal]
    parties: tuple[str, ...] = ()
    scopes: tuple[str, ...] = ()
    """The conversations whose own limits it counts against."""
    end: str = ""
    index: int = 0


class Reservation(NamedTuple):
    """A charge that our latest move in one step has set aside."""

    conversation: str
    step: str
    charge: Charge


def exact(number: float | Decimal) -> Decimal:
    """A number as a decimal. A float counts as it is written, so that three payments of 0.1 come to 0.3."""
    return Decimal(repr(float(number))) if isinstance(number, float) else Decimal(number)


def most(charges: Iterable[Charge], weigh: Callable[[Charge], Decimal]) -> Decimal:
    """The most that one conversation's charges can come to.

    It reaches only one end, and each effect of that end happens once, however often we consented to it.
    """
    ends: defaultdict[str, dict[int, Decimal]] = defaultdict(dict)
    for charge in charges:
        effects = ends[charge.end]
        effects[charge.index] = max(effects.get(charge.index, Decimal(0)), weigh(charge))
    return max((sum(effects.values(), Decimal(0)) for effects in ends.values()), default=Decimal(0))


class Accounts:
    """Reads and writes the reservations and the spending of every account."""

    def __init__(self, store: FirewallStore, underway: Underway) -> None:
        self._store = store
        self._db = store.db
        self._clock = store.clock
        self._underway = underway

    def reserved(self, account: str) -> list[Reservation]:
        """What unsettled conversations have set aside from an account."""
        query = "SELECT conversation, step, charge, lapses FROM firewall_reserved WHERE account = ?"
        return [
            Reservation(conversation, step, decode(charge, Charge))
            for conversation, step, charge, lapses in self._db.execute(query, [account])
            if self._underway.stands(conversation, lapses)
        ]

    def reserve(self, conversation: str, step: str, charges: Iterable[Charge], lapses: float) -> None:
        rows = [(step, each.account, each.end, each.index, encode(each), lapses) for each in charges]
        self._store.set_aside("reserved", conversation, rows)

    def withdraw(self, conversation: str, step: str) -> None:
        """Drop what our last move in a step reserved."""
        if self._store.may_have_aside(conversation):
            query = "DELETE FROM firewall_reserved WHERE conversation = ? AND step = ?"
            self._db.execute(query, [conversation, step])

    def settle(self, conversation: str, end: str, index: int) -> None:
        """This effect is over, so keep only what is reserved for those that follow it."""
        query = "DELETE FROM firewall_reserved WHERE conversation = ? AND ending != ''"
        self._db.execute(f"{query} AND (ending != ? OR place <= ?)", [conversation, end, index])

    def spent(self, account: str, since: float, apart_from: str = "") -> list[Charge]:
        """What effects have taken from an account. `apart_from` is the key of one that is tried again."""
        query = "SELECT charge FROM firewall_spent WHERE account = ? AND at > ? AND key != ?"
        return [decode(charge, Charge) for (charge,) in self._db.execute(query, [account, since, apart_from])]

    def spend(self, key: str, charge: Charge) -> None:
        """Record what an effect takes. Call this first, so that a crash cannot leave the effect uncounted."""
        row = key, charge.account, encode(charge), self._clock()
        self._db.execute("REPLACE INTO firewall_spent VALUES (?, ?, ?, ?)", row)

    def refund(self, key: str) -> None:
        """Take back the charge of an effect whose handler refused it, and so changed nothing."""
        self._db.execute("DELETE FROM firewall_spent WHERE key = ?", [key])
