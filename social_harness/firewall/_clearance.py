"""What we cleared when we consented: the effect gate lets nothing through that lies outside it."""

import msgspec

from social_harness._exposure import Prospect
from social_harness._json import Wire, encode
from social_harness.firewall._guards._guard import Place
from social_harness.firewall._store import FirewallStore


class Clearance(Wire, frozen=True):
    """The exposure of our latest move in one step, and whether the principal approved it."""

    visit: int
    exposure: tuple[Prospect, ...]
    approved: bool = False

    def save(self, store: FirewallStore, conversation: str, step: str, lapses: float) -> None:
        store.set_aside("cleared", conversation, [(step, encode(self), lapses)])

    @staticmethod
    def find(store: FirewallStore, conversation: str, place: Place) -> "Clearance | None":
        """None if no exposure was worked out for that move, or the journal has lost it."""
        query = "SELECT clearance FROM firewall_cleared WHERE conversation = ? AND step = ?"
        row = store.db.execute(query, [conversation, place.step]).fetchone()
        found = row and msgspec.json.decode(row[0], type=Clearance)  # an argument may be as deep as any
        return found if found and found.visit == place.visit else None
