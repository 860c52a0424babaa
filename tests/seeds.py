"""The command line that the seeded tests share: `FIRST COUNT` runs that many seeds on all cores."""

import sys
from collections import Counter
from multiprocessing import Pool


def run_seeds(judge):
    """Print each violation and a tally, and exit. `judge(seed)` gives one run's tally and violations."""
    first, count = map(int, sys.argv[1:])
    total = Counter()
    failed = 0
    with Pool() as pool:
        for tally, violations in pool.imap(judge, range(first, first + count)):
            total += tally
            failed += bool(violations)
            for violation in violations:
                print(violation, flush=True)
    for name, times in sorted(total.items()):
        print(f"{times:8,}  {name}")
    print(f"{failed} of {count:,} seeds had a violation")
    sys.exit(bool(failed))
