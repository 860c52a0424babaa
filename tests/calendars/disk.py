"""A disk with no room left."""

from contextlib import contextmanager

import pytest


@contextmanager
def full_disk(bytes_max=10):
    """No file of this process can grow beyond that size. As on a full disk, a write may get part way."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (bytes_max, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
