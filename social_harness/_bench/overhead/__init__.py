"""What the harness costs, measured against the signatures that its protocol cannot avoid."""

from social_harness._bench.overhead._measures import measure

__all__ = ["measure"]
