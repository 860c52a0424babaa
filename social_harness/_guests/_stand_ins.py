"""Runs a harness for each of one host's stand-ins."""

import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, tzinfo
from pathlib import Path

from social_harness._errors import InputError
from social_harness._files import file_errors
from social_harness._guests._diary import Diary, Tell
from social_harness.firewall import Policy
from social_harness.identity import Card, Contacts, Identity
from social_harness.identity._internal import stand_in
from social_harness.runtime import Agent, Harness, Outcome
from social_harness.runtime._internal import sibling
from social_harness.scheduling import Calendar

_UNCAPPED = "520w"


class StandIns:
    """Makes the stand-ins of `host`, and keeps their journals in `folder`.

    A guest is known by a lasting id, which the front end chooses and no other guest shares.
    """

    def __init__(self, host: Harness, folder: Path) -> None:
        self.host = host
        self._folder = folder
        with file_errors(folder, "create"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    async def identity(self, guest: str, name: str) -> Identity:
        """The keys and card of the stand-in for the guest with that id."""
        return await stand_in(self.host.identity, guest, name)

    def introduce(self, card: Card) -> None:
        """Make a stand-in one of the host's contacts. Raises `InputError` if its name is someone else's."""
        contacts, ours = self.host.contacts, self.host.identity.card
        old = contacts.get(card.name)
        host = old.card.host if old and old.card else None
        if host and host.principal == ours.principal and host.encryption_key != ours.encryption_key:
            contacts.remove(card.name)  # our keys have been replaced since, and so have our stand-ins'
        contacts.add(card, card.name)

    def harness(
        self,
        identity: Identity,
        agent: Agent | None = None,
        *,
        tell: Tell | None = None,
        zone: tzinfo = UTC,
        on_outcome: Callable[[Outcome], Awaitable[None] | None] | None = None,
        diary: Calendar | None = None,
        host_only: bool = False,
    ) -> Harness:
        """A stand-in's harness, yet to be opened. It can take on meetings if it can `tell` its guest of them.

        A front end that tells of them in its own way gives its `diary` instead. The harness has no approver
        and no other handler, so it consents to nothing else. With `host_only`, nobody else can invite it.
        """
        path = self._folder / hashlib.sha256(identity.card.principal.encode()).hexdigest()[:32]
        diary = Diary(path.with_suffix(".ics"), zone, tell) if tell else diary
        policy = Policy.of(
            version=2,
            admission={"relays": self.host.firewall.policy.admission.relays},
            trust={"trusted": [self.host.identity.card.principal]},  # or fruitless polls could block its host
            budgets={"fallback": []},  # it says nothing that its guest has not said
            # It knows nothing of the guest's time that it could give away or run out of.
            disclosure={"share": 1, "times_in_text": True},
            holds={"per_peer": _UNCAPPED, "total": _UNCAPPED},
        )
        return sibling(
            self.host,
            identity,
            agent,
            contacts=_Circle(self.host, host_only),
            policy=policy,
            effects=[diary] if diary else [],
            journal=path.with_suffix(".db"),
            on_outcome=on_outcome,
        )


class _Circle(Contacts):
    """A stand-in's contacts: whoever its host knows now and has not blocked, or else the host alone."""

    def __init__(self, host: Harness, host_only: bool) -> None:
        super().__init__([host.identity])
        self._host = host
        self._host_only = host_only

    def knows(self, card: Card, at: float) -> bool:
        with suppress(InputError):  # the host has stopped
            if not self._host_only:
                return self._host.firewall.trust(card).level in ("known", "trusted")
        return super().knows(card, at)

    def revoked(self, card: Card, at: float) -> bool:
        return self._host.contacts.revoked(card, at)

    def label(self, card: Card) -> str:
        """The name to show. The host's name for someone may be private, so it only confirms the card's."""
        contact = self._host.contacts.get(card.principal)
        return contact.name if contact and contact.name == card.name else super().label(card)
