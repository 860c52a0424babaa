"""Checks or simulates a stranger's norm in a process of its own, with limits on time and memory."""

import json
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from social_harness._errors import InputError
from social_harness._files import read_bytes, write_atomically
from social_harness._threads import current_share
from social_harness._times import Duration, seconds
from social_harness.norms._check import SAMPLE_S, check, require_sample, simulate
from social_harness.norms._fold import FOLD_VERSION
from social_harness.norms._norm import Norm
from social_harness.norms._report import CUT_SHORT, Report, outline

T = TypeVar("T")

VERIFIER_VERSION = 4
"""Goes up whenever some norm would get another verdict, so that no cached one outlives it."""

MEMORY_BYTES_MAX = 512 << 20
CACHED_MAX = 1000
GRACE_S = 5  # for starting Python, beyond the time that the check is given


class _FairLock:
    """A lock that threads get in the order in which they asked, which `threading.Lock` does not promise."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queue: deque[object] = deque()

    @contextmanager
    def held(self) -> Iterator[None]:
        ticket = object()
        with self._changed:
            self._queue.append(ticket)
            self._changed.wait_for(lambda: self._queue[0] is ticket)
        try:
            yield
        finally:
            with self._changed:
                self._queue.popleft()
                self._changed.notify_all()


_one_at_a_time = _FairLock()  # so that a flood of norms takes one core, and repeats find the cache


class _CutShort(Exception):
    """The subprocess gave no answer. The message says why."""


async def check_isolated(norm: Norm, *, within: Duration = "30s", remember: bool = True) -> Report:
    """Like `check`, in a subprocess with limits on time and memory. The verdict is cached by the norm's hash.

    Checks run one at a time, first come first served. Each waits in its peer's one computing thread, so a
    peer with many norms puts at most one of them ahead of another peer's.

    If this is cancelled, a check that has begun runs on to its limit, and one that has not is dropped.
    Without `remember`, a new verdict is not added to the cache.
    """
    return await _in_turn(partial(_check, norm, seconds(within), remember))


async def simulate_isolated(norm: Norm, *, end: str | None, members: int, seed: int) -> list[str] | None:
    """Like `simulate`, under the same limits and in the same queue as `check_isolated`."""
    require_sample(norm, end, members)
    return await _in_turn(partial(_simulate, norm, {"end": end, "members": members, "seed": seed}))


async def _in_turn(work: Callable[[threading.Event], T]) -> T:
    """Run blocking work in the peer's computing thread. The event tells it once nobody waits any more."""
    cancelled = threading.Event()
    try:
        return await current_share().computing.run(work, cancelled)
    finally:
        cancelled.set()


def _check(norm: Norm, limit_s: float, remember: bool, cancelled: threading.Event) -> Report:
    """The verdict from the cache, or else from a subprocess once it is our turn. It blocks."""
    if (report := outline(norm)).problems:
        return report
    if known := _recall(norm):
        return known
    with _one_at_a_time.held():
        if cancelled.is_set():
            return report
        if known := _recall(norm):
            return known
        try:
            report = _spawn(norm, limit_s, "check", {"within": limit_s}, Report)
        except _CutShort as error:
            report.problems.append(f"{CUT_SHORT}: {error}")
        # Running out of time says as much about the machine as about the norm.
        if remember and not any(problem.startswith(CUT_SHORT) for problem in report.problems):
            _remember(report)
    return report


def _simulate(norm: Norm, options: dict[str, Any], cancelled: threading.Event) -> list[str] | None:
    """A story from a subprocess, once it is our turn. It blocks."""
    with _one_at_a_time.held():
        if cancelled.is_set():
            return None
        try:
            return _spawn(norm, SAMPLE_S, "simulate", options, list[str]) or None
        except _CutShort as error:
            raise InputError(
                f"the search for a run was cut short: {error}", hint="try fewer members"
            ) from None


def _spawn(norm: Norm, limit_s: float, job: str, options: dict[str, Any], kind: type[T]) -> T:
    """Run one job in a subprocess, and read its answer as `kind`. However that fails, raises `_CutShort`."""
    # The child imports what we imported, and nothing from the current folder that we would not.
    paths = [str(Path(__file__).parents[2]), *filter(None, sys.path)]
    program = f"from {__name__} import _serve; _serve({limit_s}, {job!r})"
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-c", program, json.dumps(options)],
            input=norm.text.encode(),
            capture_output=True,
            timeout=min(limit_s, 86400) + GRACE_S,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        )
        return msgspec.json.decode(child.stdout, type=kind)
    except subprocess.TimeoutExpired:
        cause = "it ran out of time"
    except OSError as error:
        cause = f"the checker could not start ({error.strerror})"
    except msgspec.DecodeError:
        last = child.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        cause = f"the checker stopped, perhaps for lack of memory ({last or f'exit {child.returncode}'})"
    raise _CutShort(cause)


def _serve(limit_s: float, job: str) -> None:
    """The child: a norm comes in on standard input, the job's options as an argument, and JSON goes out."""
    import z3

    z3.set_param("memory_max_size", MEMORY_BYTES_MAX >> 20)
    with suppress(ImportError, ValueError, OSError):  # Windows has no such limits
        import resource

        cpu_s = int(limit_s) + GRACE_S + 1  # this one holds even if our parent dies
        for kind, limit in {
            resource.RLIMIT_CORE: 0,
            resource.RLIMIT_CPU: cpu_s,
            resource.RLIMIT_DATA: MEMORY_BYTES_MAX,
        }.items():
            resource.setrlimit(kind, (limit, limit))
    norm, options = Norm.parse(sys.stdin.buffer.read().decode()), json.loads(sys.argv[1])
    answer = check(norm, **options) if job == "check" else simulate(norm, **options) or []
    sys.stdout.buffer.write(msgspec.json.encode(answer))


def _folder() -> Path:
    """Where verdicts are cached. A new version of the fold or the verifier starts with none."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return home / "social-harness" / f"verdicts-{FOLD_VERSION}.{VERIFIER_VERSION}"


def _recall(norm: Norm) -> Report | None:
    """The cached verdict on a norm, if there is one that can be read."""
    with suppress(InputError, RuntimeError, msgspec.DecodeError):
        report = msgspec.json.decode(read_bytes(_folder() / f"{norm.hash}.json", 16 << 20), type=Report)
        if report.hash == norm.hash:
            return report
    return None


def _remember(report: Report) -> None:
    """Cache a verdict, and drop the oldest beyond `CACHED_MAX`."""
    with suppress(InputError, OSError, RuntimeError):  # without a cache we are only slower
        write_atomically(_folder() / f"{report.hash}.json", msgspec.json.encode(report), private=True)
        for old in sorted(_folder().glob("*.json"), key=lambda path: path.stat().st_mtime)[:-CACHED_MAX]:
            old.unlink()
