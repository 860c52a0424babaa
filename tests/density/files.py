"""What this process has open, and the means to let it open no more."""

import os
import sqlite3
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

IDLE_S = 2  # after which a harness with no conversation has closed its databases

needs_proc = pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="it reads /proc")


def descriptors():
    """Where each open descriptor leads."""
    found = []
    for each in list(Path("/proc/self/fd").iterdir()):
        with suppress(FileNotFoundError):  # the listing's own
            found.append(each.readlink())
    return found


def open_in(folder):
    return sorted(path.name for path in descriptors() if path.is_relative_to(folder.resolve()))


@contextmanager
def descriptors_left(count):
    """Within this block, the process can open only so many more files."""
    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    taken = []
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(descriptors()) + 20, hard))
    try:
        with suppress(OSError):
            while True:
                taken.append(os.open(os.devnull, os.O_RDONLY))
        for _ in range(count):
            os.close(taken.pop())
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        for each in taken:
            os.close(each)


def watch_connections(monkeypatch):
    """A list that gets the address of each SQLite connection made from now on."""
    made, connect = [], sqlite3.connect

    def watched(address, **options):
        made.append(str(address))
        return connect(address, **options)

    monkeypatch.setattr(sqlite3, "connect", watched)
    return made
