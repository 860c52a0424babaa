"""Spreads the work on many files over the cores that this process may use.

This process works through the files itself, largest first, and starts helpers that take files from the same
queue once they are ready. A helper only ever saves time. Whatever it does not answer, because it could not
start, was killed or met an error, is done here, so results and errors are always those of one process.

Helpers are plain subprocesses that speak pickle over their pipes. `multiprocessing` and the pools built on it
either fork, which is unsafe beside threads, or import the caller's main script again, which runs it twice.
"""

import copyreg
import math
import os
import pickle
import stat
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import IO, Any, TypeVar

from social_harness.norms import Norm

S = TypeVar("S")
T = TypeVar("T")

BYTES_FOR_A_PROCESS = 2_000_000  # auditing this much takes about as long as starting a helper

_ROOT = Path(__file__).parents[3]  # the folder that holds the library
_CGROUP = Path("/sys/fs/cgroup")
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"

_Job = tuple[int, str, os.stat_result]
"""A source's place among the sources, its path, and what tells that file from any other."""


def spread(work: Callable[[S], T], sources: Sequence[S]) -> list[T]:
    """`work` of each source, in order. Helpers take only paths, and only if `work` and its results pickle."""
    jobs = deque(sorted(_files(sources), key=lambda job: -job[2].st_size))
    worthwhile = min(len(jobs), sum(job[2].st_size for job in jobs) // BYTES_FOR_A_PROCESS)
    results: dict[int, T] = {}
    if worthwhile > 1 and _can_start_python():
        with ExitStack() as helpers:
            for _ in range(min(worthwhile, usable_cores()) - 1):
                with suppress(OSError, RuntimeError):  # no more processes, or no more threads
                    helpers.enter_context(_helper(work, jobs, results))
            for number, _, _ in _taken(jobs):
                results[number] = work(sources[number])
    return [results[number] if number in results else work(each) for number, each in enumerate(sources)]


def usable_cores() -> int:
    """How many cores this process may keep busy, given its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # versions 2 and 1
        with suppress(OSError, ValueError):  # with no limit, the quota is "max" or -1
            quota, period = (int(word) for name in names for word in (_CGROUP / name).read_text().split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def _files(sources: Sequence[object]) -> Iterator[_Job]:
    """The sources that are ordinary files, which another process can read as well as this one."""
    for number, source in enumerate(sources):
        with suppress(OSError, ValueError):
            if isinstance(source, str | os.PathLike) and stat.S_ISREG((found := Path(source).stat()).st_mode):
                yield number, os.fspath(source), found


def _can_start_python() -> bool:
    """In a frozen program or a server that embeds Python, `sys.executable` would start that program again."""
    return not hasattr(sys, "frozen") and Path(sys.executable or "").name.lower().startswith("python")


def _taken(jobs: deque[_Job]) -> Iterator[_Job]:
    """Jobs from a queue that other threads take from too, until it is empty."""
    with suppress(IndexError):
        while True:
            yield jobs.popleft()


@contextmanager
def _helper(work: Callable[[Any], T], jobs: deque[_Job], results: dict[int, T]) -> Iterator[None]:
    """Have one more process take jobs. The block's end waits for its last one, unless the block raised."""
    # It looks for modules only where we do. `-c` would add the current folder, with a stranger's files in it.
    path = [entry or _ROOT for entry in sys.path]
    process = subprocess.Popen(
        [sys.executable, "-I" if sys.flags.ignore_environment else "-P", "-c", _PROGRAM, *map(str, path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # what goes wrong there will go wrong here too, and be reported once
    )
    requests, answers = process.stdin, process.stdout
    assert requests and answers
    ready = False

    def feed() -> None:
        nonlocal ready
        with suppress(Exception), requests, answers:
            _send(work, requests)
            ready = pickle.load(answers) == __file__  # another copy of the library might judge otherwise
            for number, name, found in _taken(jobs) if ready else ():
                _send((name, found), requests)
                if (result := pickle.load(answers)) is not None:
                    results[number] = result

    feeder = Thread(target=feed, name="social-harness audit", daemon=True)
    try:
        feeder.start()
        yield
        while ready and feeder.is_alive():
            feeder.join(0.1)  # on Windows, Ctrl-C cannot interrupt a wait with no end
    finally:
        process.kill()
        process.wait()


def serve() -> None:
    """Be a helper, until the pipes close. It answers None for a file that it leaves to its parent."""
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    work = pickle.load(requests)
    _send(__file__, answers)
    while True:
        name, found = pickle.load(requests)
        result = None
        with suppress(Exception):
            if os.path.samestat(found, Path(name).stat()):  # /dev/stdin, say, is another file here
                result = work(name)
        _send(None if isinstance(result, Exception) else result, answers)  # it would lose its cause


def _send(value: object, pipe: IO[bytes]) -> None:
    pickler = pickle.Pickler(pipe, pickle.HIGHEST_PROTOCOL)
    # A compiled norm is made of closures, so it travels as its text.
    pickler.dispatch_table = copyreg.dispatch_table | {Norm: lambda norm: (Norm.parse, (norm.text,))}
    pickler.dump(value)
    pipe.flush()
