"""Tells the person, through Apprise, that something waits for them.

There is no queue of messages. Each service has a task that compares what waits with what that service has
been told, and sends the difference. So a restart or an outage loses nothing, what was answered meanwhile is
never announced, and a heap of items goes out as one message.
"""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, time, timedelta, tzinfo

import anyio
from msgspec.structs import replace

from social_harness._clock import now
from social_harness._errors import InputError, one_line
from social_harness._threads import Threads
from social_harness._times import moment, seconds
from social_harness.daily._config import NotifyConfig
from social_harness.daily._file_queue import LaterVersion
from social_harness.daily._home import Home, settings
from social_harness.daily._notified import Notified, Told, load_notified, save_notified
from social_harness.daily._notify_services import Message, Service, open_services, outcome
from social_harness.daily._notify_texts import Item, Texts, waiting_items
from social_harness.messaging._internal import TokenBucket

LOOK_S = 1
SEPARATE_MAX = 5  # items that are due at once, beyond which they share a message
BURST_MESSAGES_MAX = 10  # to one service; after them, one a minute
RETRY_S_MAX = 300
NEXT_DIGEST_SOON_S = 4 * 3600  # then one that was missed is not made up for

_REMEMBER_S = 86_400  # past an item's expiry, since a restart can put the same request with a later one

log = logging.getLogger("social_harness")


class Notifier:
    """Sends a home's notifications. It is made before the agent starts, so a wrong setting stops that."""

    def __init__(self, home: Home) -> None:
        table = settings(home).notify
        config = table or NotifyConfig()
        try:
            self._remind_s, self._digest_at = seconds(config.remind), _time_of_day(config.digest)
        except InputError as error:
            error.place = f"{home.path / 'agent.toml'}: notify"
            raise
        self._home = home
        self._zone = home.zone()
        self._services = open_services(home.path, table) if table else []
        self._texts = Texts(home, config.details)
        self._rate = TokenBucket(BURST_MESSAGES_MAX, BURST_MESSAGES_MAX * 60)
        self._records: dict[str, Notified] = {}
        self._saved: dict[str, Notified] = {}
        self._may_save = True

    async def serve(self) -> None:
        """Keep every service informed, for as long as the harness runs."""
        if not self._services:
            return
        try:
            self._saved = load_notified(self._home)
        except InputError as error:
            self._may_save = not isinstance(error, LaterVersion)
            log.warning("some notifications may come twice: %s: %s", error.place, error.cause)
        async with anyio.create_task_group() as tasks:
            for service in self._services:
                record = self._saved.get(service.key) or Notified(service.label, digested=now())
                self._records[service.key] = replace(record, label=service.label, trouble="")
                tasks.start_soon(self._keep_informed, service)

    async def test(self) -> dict[str, str]:
        """Send a test to every service. Returns, by each one's label, why that failed or else ""."""
        sending = {service.label: service.send(self._texts.test()) for service in self._services}
        return {label: await outcome(each) for label, each in sending.items()}

    async def _keep_informed(self, service: Service) -> None:
        reader, pause_s = Threads(1), LOOK_S
        while True:
            try:
                await self._send_what_is_due(service, reader)
                pause_s = LOOK_S
            except Exception as error:  # whatever it is, it must not stop the agent
                why = one_line(error) or repr(error)
                if not self._records[service.key].trouble:
                    log.warning("cannot notify %s, and will keep trying: %s", service.label, why)
                self._note(service, trouble=why)
                pause_s = min(2 * pause_s, RETRY_S_MAX)
            await anyio.sleep(pause_s)

    async def _send_what_is_due(self, service: Service, reader: Threads) -> None:
        waiting = [item for item in await reader.run(waiting_items, self._home) if item.expires > now()]
        record = self._records[service.key]
        new = [item for item in waiting if item.path not in record.told]
        expiring = [item for item in waiting if self._needs_reminder(item, record.told.get(item.path))]
        due = new + expiring

        def may_send(messages: int) -> bool:
            """Whether the rate allows so many. Retries have their own pauses, and cost nothing."""
            return bool(record.trouble) or self._rate.take(service.key, messages, now())

        if 0 < len(due) <= SEPARATE_MAX and may_send(len(due)):
            for item in due:
                await self._send(service, self._texts.one(item, reminder=item in expiring), [item])
        elif len(due) > 1 and may_send(1):
            await self._send(service, self._texts.several(new, expiring), due)

        if self._digest_at and record.digested < _digest_due(self._digest_at, self._zone, until := now()):
            if digest := await reader.run(self._texts.digest, waiting, record.digested, until):
                await self._send(service, digest, [], digested=until)
            self._note(service, digested=until)
        self._note(service)

    def _needs_reminder(self, item: Item, told: Told | None) -> bool:
        """Whether it is time for an item's one reminder, which is never before its last quarter."""
        if not told or told.reminded:
            return False
        return item.expires - now() < min(self._remind_s, (item.expires - told.at) / 4)

    async def _send(self, service: Service, message: Message, items: Sequence[Item], **more: float) -> None:
        sending = service.send(message)
        try:
            if why := await outcome(sending):
                raise ConnectionError(why)
        finally:  # also if the agent is stopped just now
            if sending.done() and not sending.result():
                record = self._records[service.key]
                if record.trouble:
                    log.warning("notifications reach %s again", service.label)
                told = {
                    path: each for path, each in record.told.items() if each.expires + _REMEMBER_S > now()
                }
                told |= {item.path: Told(now(), item.expires, item.path in told) for item in items}
                self._note(service, told=told, trouble="", **more)

    def _note(self, service: Service, **changes: object) -> None:
        """Change a service's record, and save whatever is unsaved. On a full disk, memory has to do."""
        self._records[service.key] = replace(self._records[service.key], **changes)
        if self._may_save and self._records != self._saved:
            with suppress(InputError):
                save_notified(self._home, self._records)
                self._saved = dict(self._records)


def _time_of_day(setting: object) -> time | None:
    """The time that `digest` names, or None for no digest."""
    text = str(setting).strip().lower()
    if text in ("false", "off", "no"):
        return None
    with suppress(InputError):
        if re.fullmatch(r"[\d:]+ ?([ap]m)?", text):  # with no offset, since the zone is the calendar's
            return moment(f"2000-01-01 {text}").time()
    raise InputError(f"`digest` cannot be {text!r:.40}", hint='write a time such as "08:00", or false')


def _digest_due(at: time, zone: tzinfo, present: float) -> float:
    """When the latest digest fell due, or 0 if the next will soon take its place."""
    today = datetime.fromtimestamp(present, zone).date()
    times = [datetime.combine(today + timedelta(days=days), at, zone).timestamp() for days in (-1, 0, 1)]
    if any(0 < each - present < NEXT_DIGEST_SOON_S for each in times):
        return 0
    return max(each for each in times if each <= present)
