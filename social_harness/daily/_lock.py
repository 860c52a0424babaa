"""Whether an agent is running in a folder. It holds a lock there, which ends with its process."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from social_harness._errors import InputError
from social_harness._sqlite import try_lock
from social_harness.daily._home import Home

_FILE = "running.lock"


@contextmanager
def running(home: Home) -> Iterator[None]:
    """Mark the agent as running. Raises `InputError` if another is."""
    lock = try_lock(home.path / _FILE, wait_s=1)  # `is_running` takes it too, for an instant
    if lock is None:
        hint = "one agent runs for each folder; `agent status` says how it is"
        raise InputError("your agent is running already", place=home.path, hint=hint)
    with closing(lock):
        yield


def is_running(home: Home) -> bool:
    """Whether some process has an agent running in this folder."""
    return is_held(home.path / _FILE)


def is_held(path: Path, wait_s: float = 0.05) -> bool:
    """Whether some process holds a lock. The wait is for another that is only looking, as we are."""
    if lock := try_lock(path, wait_s):
        lock.close()
    return lock is None
