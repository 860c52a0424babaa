"""A user's typed program: thin wrappers, which must name the types that they pass on. It is not run."""

from collections.abc import Iterable

from social_harness import Contacts, Harness, Identity, Outcome, audit
from social_harness.institutions import Office, Sanction
from social_harness.scheduling import Calendar
from social_harness.types import (
    Charge,
    Clock,
    Duration,
    FilePath,
    Interval,
    Known,
    Level,
    Measure,
    Power,
    Random,
    Roles,
    Shape,
    Source,
    Status,
    When,
    Who,
)


def for_user(key: FilePath, friends: Iterable[Known], clock: Clock, random: Random) -> Harness:
    contacts = Contacts(friends)
    return Harness(
        Identity.load(key), relay="ws://127.0.0.1:8470", contacts=contacts, clock=clock, random=random
    )


async def survey(harness: Harness, team: list[Who], reply: Shape, within: Duration) -> list[str]:
    return (await harness.gather(team, "How was it?", reply=reply, within=within)).declined


async def meet(harness: Harness, roles: Roles, calendar: Calendar, start: When, end: When) -> list[Interval]:
    await harness.run("group-meeting", roles=roles, params={"slots": calendar.shortlist(start, end)})
    return calendar.busy(start, end)


def judge(
    harness: Harness, outcome: Outcome, copy: Source
) -> tuple[Level, list[Status], list[Charge | None]]:
    level = harness.firewall.trust(outcome.opener).level
    return level, [each.status for each in outcome.effects], [each.charge for each in audit(copy).findings]


def may_order(office: Office, sanction: Sanction) -> bool:
    measure: Measure = sanction.measure
    powers: list[Power] = list(office.scopes)
    return measure in powers
