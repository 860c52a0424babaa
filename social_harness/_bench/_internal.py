"""What the scripts in the repository's `benchmarks/` may use of `_bench`. It is no promise to users."""

from social_harness._bench.overhead._measures import SETTINGS
from social_harness._bench.overhead._work import gather, message, talk
from social_harness._bench.scheduling._bare import GENERATION_S
from social_harness._bench.scheduling._endpoints import CONTROLS, Control
from social_harness._bench.scheduling._generate import generate
from social_harness._bench.scheduling._grade import grade
from social_harness._bench.scheduling._harnessed import play as play_harnessed
from social_harness._bench.scheduling._run import play_bare
from social_harness._bench.scheduling._setup import Setup

__all__ = [
    "CONTROLS",
    "GENERATION_S",
    "SETTINGS",
    "Control",
    "Setup",
    "gather",
    "generate",
    "grade",
    "message",
    "play_bare",
    "play_harnessed",
    "talk",
]
