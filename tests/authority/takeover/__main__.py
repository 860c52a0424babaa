"""`python -m tests.authority.takeover FIRST COUNT` runs that many seeds on all cores, and prints a tally."""

from tests.authority.takeover.checks import judge
from tests.seeds import run_seeds

if __name__ == "__main__":
    run_seeds(judge)
