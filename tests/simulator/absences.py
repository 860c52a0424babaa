"""Faults that take a member out of a conversation for long, and those that bring back an old copy of a file.

Left to chance, such a fault would seldom do harm. So an absence is staged: another member polls the victim,
the fault strikes about when the victim answers, and others poll it for the same slots while it is away and
around its return.
"""

import anyio

from tests.simulator.disk import copy_database
from tests.simulator.hooks import failing_commits
from tests.simulator.machines import pass_time
from tests.simulator.members import WANTED

MINUTE = 60
HOUR = 3600
DAY = 86_400
PINGS_S = 40  # within which a transport finds that its connection is dead


class Absence:
    """One long fault, from the poll that it interrupts until a little after the victim is back."""

    def __init__(self, world):
        self.world = world
        self.rng = world.rng
        self.network = world.network
        # One whose card is about to expire is more often the victim, so that it expires while away.
        expiring = [node for node in world.nodes if node.short_lived and not node.expired]
        self.victim = self.rng.choice(2 * expiring + [node for node in world.nodes if not node.expired])
        self.slots = self.rng.sample(world.slots, self.rng.randint(1, 2))
        self.rivals = [node for node in world.nodes if node is not self.victim and not node.expired]
        self.rng.shuffle(self.rivals)
        self.polled = False

    async def run(self):
        self.network.partitioned = set()
        if self.rng.random() < 0.75:  # on a bad network, few polls get as far as a booking
            self.network.loss = min(self.network.loss, 0.02)
            self.network.latency = min(self.network.latency, 0.3)
        with anyio.move_on_after(120):  # a poll would be wasted on a member that is restarting
            for node in [self.victim, *self.rivals]:
                await node.changed.until(lambda node=node: node.harness)
        faults = [self.sleep] * 5 + [self.partition, self.fill_disk] * 2 + [self.power_off, self.stop_relay]
        # No member could learn what it had signed from a relay that hides it, or that refuses its card.
        if not self.world.hostile_relay and not self.victim.short_lived:
            faults += [self.restore_journal] * 2
        await self.rng.choice(faults)()
        await anyio.sleep(self.rng.uniform(20, 120))

    def count(self, fault):
        self.world.faults[fault] += 1

    def poll(self):
        """A rival asks the victim alone, so that only the victim can keep the slots from clashing.

        The first to have asked is left out after that if there are others, since it has booked the slot.
        """
        rival = self.rng.choice(self.rivals[1:] or self.rivals) if self.polled else self.rivals[0]
        self.polled = True
        norm, role = self.rng.choice(
            [("group-meeting", "invitees")] * 3 + [("all-reduce-meeting", "members")]
        )
        rival.open(norm, {role: [self.victim.identity]}, {"title": WANTED, "slots": self.slots, "within": 60})

    async def engage(self):
        """Draw the victim into a conversation, and return about when it has answered."""
        if self.rng.random() < 0.15:
            self.world.open()
            await anyio.sleep(self.rng.uniform(0, 20))
            return
        self.poll()
        staged = self.rng.random() < 0.8
        with anyio.move_on_after(60):
            await self.victim.answered.wait()
            if staged:
                await self.network.appended[self.victim.name].wait()
        # If it is staged, the relay has the answer, and the end has probably not come back yet.
        await anyio.sleep(self.rng.uniform(0, self.network.latency if staged else 5))

    def long_time(self):
        """Longer than a meeting's time bound."""
        low, high = self.rng.choice([(8 * MINUTE, 20 * MINUTE), (HOUR, 20 * HOUR), (2 * DAY, 6 * DAY)])
        return self.rng.uniform(low, high)

    def any_time(self, short_s):
        return self.rng.uniform(short_s / 10, short_s) if self.rng.random() < 0.3 else self.long_time()

    async def stay_away(self, seconds):
        """Let the time pass, with rival polls. The last come in time for the victim to answer."""
        ending_s = min(seconds, 20)
        if self.rng.random() < 0.3:
            self.world.later(self.rng.uniform(0, min(seconds, 600)), self.poll)
        await pass_time(seconds - ending_s)
        for _ in range(self.rng.randint(1, 2)):
            self.world.later(self.rng.uniform(0, ending_s + 5), self.poll)
        await anyio.sleep(ending_s)

    def perhaps_restart(self, seconds):
        """Restart the victim, perhaps, before or after it has passed the time bound."""
        if self.rng.random() < 0.4:
            self.count("restart during an outage")
            self.world.later(self.rng.uniform(0, min(seconds, 800)), self.victim.kill)

    def notice(self, connections):
        """The victim finds that these are dead, at once or when its pings go unanswered."""
        delay_s = self.rng.choice([0, 0, self.rng.uniform(0, PINGS_S)])
        for connection in connections:
            self.world.later(delay_s, connection.cut)

    async def sleep(self):
        rng, victim = self.rng, self.victim
        await self.engage()
        laptop = rng.random() < 0.5
        self.count("sleep: timers stop" if laptop else "sleep: timers fire on waking")
        seconds = self.any_time(5 * MINUTE)
        connections = self.network.mute(victim.name)
        with victim.machine.sleeping(timers_stop=laptop):
            await self.stay_away(seconds)
        self.notice(connections)
        if rng.random() < 0.2:
            self.count("woke with its clock behind")
            victim.behind_s = seconds
            self.world.later(rng.uniform(1, 15), setattr, victim, "behind_s", 0)
        if rng.random() < 0.3:
            self.count("woke before its network")
            await self.isolate(anyio.sleep, rng.uniform(1, rng.choice([30, 300])))

    async def isolate(self, wait, seconds):
        self.network.partitioned.add(self.victim.name)
        await wait(seconds)
        self.network.partitioned.remove(self.victim.name)

    async def power_off(self):
        await self.engage()
        self.count("outage: powered off")
        async with self.victim.powered_off():
            await self.stay_away(self.long_time())

    async def partition(self):
        await self.engage()
        self.count("outage: partitioned")
        seconds = self.long_time()
        self.notice(self.network.mute(self.victim.name))
        self.perhaps_restart(seconds)
        await self.isolate(self.stay_away, seconds)

    async def stop_relay(self):
        await self.engage()
        self.count("outage: relay down")
        seconds = self.long_time()
        store = self.world.folder / "relay"
        self.network.back_up(store)
        self.network.stop_relay()
        self.perhaps_restart(seconds)
        await self.stay_away(seconds)
        self.network.start_relay(store)
        store.unlink()

    async def fill_disk(self):
        await self.engage()
        files = self.rng.choice([["journal"], ["journal", "calendar"], ["calendar"], ["relay"]])
        self.count(f"full disk: {' and '.join(files)}")
        seconds = self.rng.choice([self.rng.uniform(5, 120), self.long_time()])
        if files == ["relay"]:
            with failing_commits(self.network.relay):
                await self.stay_away(seconds)
            return
        if seconds > DAY:
            self.victim.may_break_promises = True
        self.victim.set_full(*files)
        await self.stay_away(seconds)
        self.victim.set_full()

    async def restore_journal(self):
        """The copy is from before the conversation, or from when the victim had yet to answer."""
        victim = self.victim
        backup = self.world.folder / "backup"
        copy_database(victim.journal, backup)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.engage)
            if self.rng.random() < 0.6:
                with anyio.move_on_after(30):
                    await victim.asked.wait()
                copy_database(victim.journal, backup)
        await anyio.sleep(self.rng.choice([0, self.rng.uniform(0, 60)]))
        self.count("restored journal")
        async with victim.powered_off():
            await self.stay_away(self.rng.choice([self.rng.uniform(1, 20), self.any_time(MINUTE)]))
            copy_database(backup, victim.journal)
            self.network.forget_undelivered(victim.identity.card.agent)
            victim.restored = True


async def restore_store(world):
    """Put back the relay's store while no conversation is open, and then invite a member who is offline."""
    rng, network = world.rng, world.network
    opener, victim = rng.sample([node for node in world.nodes if not node.short_lived], 2)

    async def invite():
        for _ in range(rng.randint(1, 2)):
            params = {"slots": world.slots[:1], "within": 600}
            opener.open("group-meeting", {"invitees": [victim.identity]}, params)
            await anyio.sleep(30)

    backup = world.folder / "store"
    network.back_up(backup)
    await invite()
    if not await world.settle():
        return
    world.read_logs()
    world.faults["restored store"] += 1
    async with victim.powered_off():
        network.stop_relay()
        network.start_relay(backup)
        await invite()
    await world.settle()
