"""Tests a norm and policies with scripted moves, and with no keys, relay, files or waiting."""

from social_harness.testing._rehearsal import Attempt, Rehearsal
from social_harness.testing._rehearse import rehearse

__all__ = ["Attempt", "Rehearsal", "rehearse"]
