"""The chores that need the principal's key, which the agent's own process never reads."""

from datetime import datetime

from social_harness._clock import now
from social_harness._errors import InputError
from social_harness._times import stamp
from social_harness.daily._home import Home, agent_key, replace_all_keys
from social_harness.daily._team._state import State, editing, read_state
from social_harness.identity import Card, Principal, Signed
from social_harness.identity._internal import renewed

RENEW_BEFORE_S = 60 * 86_400
# A member whose voucher ran out while it slept could not get into the relay to fetch another.
VOUCHER_LIFETIME = "3650d"


def is_due(card: Card) -> bool:
    """Whether a card ends soon enough to be renewed."""
    return card.expires - now() < RENEW_BEFORE_S


def unvouched(state: State) -> list[str]:
    """The members of our team who wait for our voucher."""
    return [id for id, member in state.members.items() if not member.voucher]


def renew_if_due(home: Home, principal: Principal) -> bool:
    """Renew the agent's card if it ends within 60 days, and vouch for new members. True if it did either.

    It only reads and writes files, and a running agent passes the results on. Raises `InputError`.
    """
    card = home.identity().card
    ours = card.lineage == (principal.id, card.agent)
    due = ours and is_due(card) and not home.contacts().revoked(card, now())
    if due:
        renew(home, principal)
    if card.principal != principal.id or not unvouched(read_state(home)):
        return due
    with editing(home) as books:
        for id in unvouched(books.state):
            books.state.members[id].voucher = principal.vouch(id, lifetime=VOUCHER_LIFETIME)
    return True


def renew(home: Home, principal: Principal) -> Card:
    """Make the agent's card last a year from now. Its keys stay, so nothing that it has begun is lost."""
    with editing(home) as books:
        identity = home.identity()
        if books.contacts.revoked(identity.card, now()):
            hint = "`social-harness id rotate` gives it new ones"
            raise InputError("this agent's key is revoked", place=home.path, hint=hint)
        books.state.renewed = True
    with editing(home) as books:  # only now, so that no crash can leave a new card of which nobody is told
        identity = renewed(principal, home.identity())
        identity.save(agent_key(home), overwrite=True)
        books.notes.append(f"Your card was renewed until {stamp(identity.card.expires)[:10]}.")
    return identity.card


def recover(home: Home, principal: Principal, since: datetime | None = None) -> tuple[Card, Signed]:
    """Make a new card, revoke all older ones, and be ready to know our teams again when they write."""
    card, revocation = replace_all_keys(home, principal, since)
    with editing(home) as books:
        books.state.recovered = books.state.asks = int(now())
    return card, revocation
