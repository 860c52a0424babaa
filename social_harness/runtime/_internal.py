"""What the other packages may use of `runtime`, beside its public names. It is no promise to users."""

from social_harness.runtime._harness import unfinished
from social_harness.runtime._opening import is_us

__all__ = ["is_us", "unfinished"]
