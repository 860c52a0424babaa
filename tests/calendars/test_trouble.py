"""Calendars whose lock is held, whose disk is full or whose server is down."""

import errno
import os
import threading
from contextlib import contextmanager

import anyio
import pytest

from social_harness import InputError
from social_harness._storage_errors import may_pass
from social_harness.scheduling import CalendarFile
from tests.calendars.disk import full_disk
from tests.calendars.ics import save
from tests.calendars.test_calendar import WEEK, at, effect

fcntl = pytest.importorskip("fcntl")


@contextmanager
def locked(folder):
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@pytest.mark.realtime
async def test_waiting_for_the_lock_takes_one_thread_and_can_be_cancelled(tmp_path):
    calendar = CalendarFile(save(tmp_path / "a.ics"))
    threads = threading.active_count()
    with locked(tmp_path):
        async with anyio.create_task_group() as tasks:
            for number in range(100):
                tasks.start_soon(calendar.apply, effect("book", f"k{number}", slot=at("10:00")))
            await anyio.sleep(0.1)
            assert threading.active_count() <= threads + 1
            assert anyio.to_thread.current_default_thread_limiter().borrowed_tokens == 0
            save(calendar.path)
            await calendar.refresh()  # reading does not queue behind them
            tasks.cancel_scope.cancel()
    await calendar.apply(effect("book", slot=at("11:00")))
    assert [event.start.hour for event in calendar.events(*WEEK)] == [11]


async def test_a_change_that_meets_a_full_disk_leaves_the_file_whole_and_can_be_repeated(tmp_path):
    calendar = CalendarFile(save(tmp_path / "a.ics"))
    for change, events in [
        (effect("book", slot=at("10:00")), 1),
        (effect("release", "r", slot=at("10:00"), booking="c1"), 0),
    ]:
        before = calendar.path.read_bytes()
        with full_disk(), pytest.raises(InputError) as failure:
            await calendar.apply(change)
        assert may_pass(failure.value) and failure.value.__cause__.errno == errno.EFBIG
        assert list(tmp_path.iterdir()) == [calendar.path] and calendar.path.read_bytes() == before
        assert len(calendar.events(*WEEK)) == 1 - events
        await calendar.apply(change)
        assert len(calendar.events(*WEEK)) == events
