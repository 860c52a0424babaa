"""`python -m tests.simulator FIRST COUNT` runs that many seeds on all cores, and prints each violation."""

from tests.seeds import run_seeds
from tests.simulator.world import summarise

if __name__ == "__main__":
    run_seeds(summarise)
