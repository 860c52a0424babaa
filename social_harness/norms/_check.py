"""Checks or simulates a norm in this process. z3 is slow to import, so it is imported only when needed."""

from social_harness._errors import InputError, suggest
from social_harness._files import FilePath
from social_harness._times import Duration, seconds
from social_harness.norms._norm import Norm, as_norm
from social_harness.norms._report import Report, outline

SAMPLE_MEMBERS_MAX = 12
SAMPLE_S = 30


def check(norm: Norm | FilePath, *, within: Duration = "60s") -> Report:
    """Prove a norm's claims for every group size. A claim that is not settled `within` that time is unknown.

    The solver runs in this process, with no limit on its memory, so pass only a norm that you trust.
    """
    report = outline(norm := as_norm(norm))
    if not report.problems:
        from social_harness.norms._verifier import Checker

        Checker(norm, seconds(within)).complete(report)
    return report


def simulate(
    norm: Norm | FilePath, *, end: str | None = None, members: int = 3, seed: int = 0
) -> list[str] | None:
    """Find a run of a norm, and tell it in a few lines. Returns None if no run was found.

    The run has `members` members in each role of many and, if `end` is given, arrives there. Another `seed`
    may give another run.
    """
    require_sample(norm := as_norm(norm), end, members)
    from social_harness.norms._verifier import Checker

    return Checker(norm, SAMPLE_S).sample(end, members, seed)


def require_sample(norm: Norm, end: str | None, members: int) -> None:
    """Raise `InputError` if it makes no sense to look for such a run."""
    if end is not None and end not in norm.ends:
        raise InputError(f"`{norm.name}` has no end {end!r:.80}", hint=suggest(end, norm.ends))
    if not (isinstance(members, int) and 1 <= members <= SAMPLE_MEMBERS_MAX):
        raise InputError(
            f"a sample run has from 1 to {SAMPLE_MEMBERS_MAX} members in a role, not {members!r:.70}"
        )
    if norm.graph.endless:
        raise InputError(f"`{norm.name}` cannot be opened: {norm.graph.endless}")
