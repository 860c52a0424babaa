"""Resources that draw on the same time, such as one person's calendars. A room has time of its own."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from social_harness._intervals import Span
from social_harness.firewall._guards._time._holds import Holds
from social_harness.firewall._guards._time._ledger import Ledger
from social_harness.firewall._negotiator import Offer, Poll, negotiates
from social_harness.firewall._policy import Policy
from social_harness.firewall._protocols import Resource
from social_harness.firewall._store import OWN_TIME, FirewallStore
from social_harness.firewall._underway import Underway


class Slot(NamedTuple):
    """A value that stands for some of a resource's time."""

    span: Span
    resource: Resource


class Timeline:
    """Some resources, with the holds and the ledger that they share."""

    def __init__(
        self,
        name: str,
        resources: Sequence[Resource],
        policy: Policy,
        store: FirewallStore,
        underway: Underway,
    ) -> None:
        self.resources = resources
        self.holds = Holds(name, policy, store, underway)
        self.ledger = Ledger(name, policy, store, resources)

    def handles(self, effects: Collection[str]) -> bool:
        return any(do in resource.handles for resource in self.resources for do in effects)

    def slots(self, values: Iterable[Any], params: Mapping[str, Any]) -> dict[Any, Slot]:
        """Those of the values that belong to one of the resources, earliest first."""
        found = {}
        for value in values:
            for resource in self.resources:
                if value not in found and (span := resource.span(value, params)):
                    found[value] = Slot(span, resource)
        return dict(sorted(found.items(), key=lambda item: item[1].span))

    def offer(self, slots: Mapping[Any, Slot], poll: Poll) -> Offer:
        """Those of the slots that can be promised, ranked by how much their owner likes them."""
        whole = Offer({})
        for resource in self.resources:
            if values := [value for value, slot in slots.items() if slot.resource is resource]:
                part = (
                    resource._offer(values, poll) if negotiates(resource) else _offer(resource, values, poll)
                )
                whole = part._replace(ranks={**whole.ranks, **part.ranks})
        return whole


def _offer(resource: Resource, values: Collection[Any], poll: Poll) -> Offer:
    preference = getattr(resource, "preference", lambda value, params: 0)
    return Offer(
        {value: (-preference(value, poll.params),) for value in resource.available(values, poll.params)}
    )


def timelines(
    resources: Iterable[Resource], policy: Policy, store: FirewallStore, underway: Underway
) -> list[Timeline]:
    """Group resources by their `timeline`.

    One that names none has its own, unless it books the principal's meetings. In version 1 they all do.
    """
    groups: dict[str, list[Resource]] = {}
    for resource in resources:
        personal = policy.version == 1 or "book" in resource.handles
        default = OWN_TIME if personal else f"of {min(resource.handles, default='')}"
        groups.setdefault(getattr(resource, "timeline", default), []).append(resource)
    return [Timeline(name, group, policy, store, underway) for name, group in groups.items()]
