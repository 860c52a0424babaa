"""What a running harness can say of its own health."""

from social_harness.runtime._harness import Harness


async def relay_trouble(harness: Harness, patience_s: float) -> str:
    """Why a running harness cannot reach its relay just now, or "" if the relay answers within that time."""
    return await harness._router.probe(patience_s)
