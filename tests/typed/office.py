"""A user's typed program: an office books meetings over a relay server, and reports on its policy."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing
from datetime import UTC, date, datetime
from pathlib import Path
from typing import assert_type

import anyio

from social_harness import Harness, Identity, Outcome, Policy, Relay
from social_harness.daily import Home, open_harness
from social_harness.firewall import (
    AdmissionSettings,
    ApprovalSettings,
    AttachmentSettings,
    Bound,
    BudgetSettings,
    CallBudget,
    ConversationBudget,
    DayBudget,
    DisclosureSettings,
    Fact,
    HoldSettings,
    InboundSettings,
    Limit,
    MemorySettings,
    PeerBudget,
    Resource,
    Span,
    Standing,
    TotalBudget,
    TrustSettings,
    VerdictSettings,
)
from social_harness.identity import Signed
from social_harness.messaging import (
    Batch,
    Connection,
    Disconnected,
    Fork,
    Limits,
    Quota,
    Record,
    Remote,
    Transport,
    serve,
)
from social_harness.scheduling import (
    CalDAV,
    Calendar,
    CalendarAgent,
    CalendarFeed,
    CalendarFile,
    CombinedCalendar,
    Event,
    Mail,
    allocate,
    arrange,
    cancel,
    drop_out,
    hold_office_hours,
    invitation,
    move,
    propose,
    schedule,
)

WEEK = date(2038, 3, 15), "2038-03-20"


class Counted:
    """A connection that counts the records that arrive."""

    def __init__(self, inner: Connection) -> None:
        self.inner, self.relay = inner, inner.relay
        self.records: list[Record] = []

    async def append(self, entry: Signed) -> None:
        await self.inner.append(entry)

    async def receive(self) -> Batch:
        try:
            batch = await self.inner.receive()
        except Disconnected:
            print("lost after", len(self.records), "records")
            raise
        self.records += batch.records
        return batch

    def unfollow(self, conversation: str) -> None:
        self.inner.unfollow(conversation)


class Counting:
    pinned = True

    def __init__(self, inner: Transport) -> None:
        self.inner = inner

    @asynccontextmanager
    async def connect(
        self, identity: Identity, since: int, following: Mapping[str, int]
    ) -> AsyncIterator[Counted]:
        async with self.inner.connect(identity, since, following) as connection:
            yield Counted(connection)


def free_seconds(room: Resource, within: Span) -> float:
    return sum(end - start for start, end in room.openings(within))


def work_calendar(password: str) -> Calendar:
    return CalDAV(
        "https://dav.example.org/ada/", "ada", password, zone="Europe/Berlin", email=["ada@example.org"]
    )


async def mailed_calendar(secret_address: str, bookings: CalendarFile) -> Calendar:
    mail = Mail("smtps://mail.example.org", "bot", "secret", sender="bot@example.org", record="sent.json")
    parts = [CalendarFeed(secret_address, every="5m"), bookings]
    combined = CombinedCalendar(parts, mail=mail, email="ada@example.org", buffer="10m", daily_cap="4h")
    await combined.send_invitations()
    return combined


async def sort_out(harness: Harness, calendar: Calendar, ben: Identity) -> None:
    outcome = await arrange(
        harness, calendar, [ben], *WEEK, optional=["Cy"], weeks=4, skip=[date(2038, 3, 22)]
    )
    print(assert_type(outcome, Outcome).why)
    for meeting, _ in assert_type(calendar.conflicts(*WEEK), list[tuple[Event, Event]]):
        if meeting.organiser == harness.identity.card.principal:
            if (await move(harness, calendar, meeting)).end != "moved":
                await cancel(harness, calendar, meeting)
        elif (await propose(harness, calendar, meeting)).end != "agreed":
            await drop_out(harness, calendar, meeting)


async def see_students(home: Home) -> Outcome:
    async with open_harness(home, lambda turn: None) as harness:
        return await hold_office_hours(harness, home.calendar() or Calendar(), *WEEK, gather="10m")


def report(policy: Policy) -> None:
    assert_type(assert_type(policy.admission, AdmissionSettings).params.get("minutes"), Bound | None)
    print(assert_type(policy.trust, TrustSettings).blocked)
    print(assert_type(policy.inbound, InboundSettings).rules)
    print(assert_type(policy.disclosure, DisclosureSettings).share)
    print(assert_type(policy.attachments, AttachmentSettings).types)
    print(assert_type(policy.holds, HoldSettings).total)
    print(assert_type(policy.approvals, ApprovalSettings).commitments)
    print(assert_type(policy.memory, MemorySettings).private)
    print(assert_type(policy.verdicts, VerdictSettings).keep)
    print([assert_type(limit, Limit).do for limit in policy.limits])
    print([assert_type(standing, Standing).openers for standing in policy.standing])
    print([assert_type(fact, Fact).to for fact in policy.facts.values()])
    budgets = assert_type(policy.budgets, BudgetSettings)
    assert assert_type(budgets.call, CallBudget).tokens <= assert_type(budgets.day, DayBudget).tokens
    sums: list[ConversationBudget | PeerBudget | TotalBudget] = [
        budgets.conversation,
        budgets.peer,
        budgets.total,
    ]
    print([each.money for each in sums])


async def main() -> None:
    home, ben = Home(Path("ada")), Identity.generate("Ben")
    home.create("Ada", zone="Europe/Berlin")
    report(home.policy())
    ada, policy = home.identity(), Policy.of(version=2)
    hers = CalendarFile(assert_type(home.path, Path) / "calendar.ics", zone="Europe/Berlin")
    lunch = Event(datetime(2038, 3, 15, 12, tzinfo=UTC), datetime(2038, 3, 15, 13, tzinfo=UTC), "Lunch")
    his = Calendar([lunch], prefer={"Fri 09:00-11:00": 1})
    assert free_seconds(his, (lunch.start.timestamp(), lunch.end.timestamp())) == 0

    with closing(Relay("relay.db", quota=Quota(connections=4))) as relay:
        async with serve(relay, "127.0.0.1:0", limits=Limits(connections=10)) as url:
            counting = Counting(Remote(assert_type(url, str), key=relay.key))
            async with (
                Harness(
                    ada, CalendarAgent(hers), relay=counting, contacts=[ben], policy=policy, effects=[hers]
                ) as harness,
                Harness(ben, CalendarAgent(his), relay=url, contacts=[ada], policy=policy, effects=[his]),
            ):
                params = {"title": "Review", "slots": hers.shortlist(*WEEK)}
                outcome = await harness.run("group-meeting", roles={"invitees": [ben]}, params=params)
    assert assert_type(outcome.fork, Fork | None) is None
    [booked] = assert_type(hers.events(*WEEK), list[Event])
    Path("review.ics").write_bytes(invitation(booked))

    calendars = {"Ada": hers, "Ben": his}
    assert assert_type(await schedule(calendars, *WEEK, minutes=60), Outcome).end == "booked"
    wishes = {"Cy": ["09:00", "09:30"], "Di": ["09:00"]}
    assert assert_type(allocate(wishes), dict[str, str])["Cy"] == "09:30"


if __name__ == "__main__":
    anyio.run(main)
