"""The verifier's answers as lines of text, the same for a person at a terminal and for a model."""

from collections.abc import Iterator
from typing import Literal

from social_harness._text import printable
from social_harness.norms._norm import Norm
from social_harness.norms._report import Report

Kind = Literal["title", "proved", "assumption", "unknown", "fault", "detail", "passed"]

_VERDICTS: dict[str, tuple[Kind, str]] = {
    "proved": ("proved", "proved for every N"),
    "refuted": ("fault", "REFUTED"),
    "unknown": ("unknown", "UNKNOWN"),
}


def report_lines(report: Report) -> list[tuple[Kind, str]]:
    """A report in printable lines, each with its kind. A story stands below the fault that it shows."""
    return [(kind, _one_line(line)) for kind, line in _lines(report)]


def no_run_lines(norm: Norm, end: str | None, members: int) -> list[str]:
    """What to say when a simulation has found no run."""
    return [
        f"Found no run to {end or 'an end'} with {members} in each role of many. "
        "Try another size, or check the norm.",
        *(_one_line(f"It opens only if {condition.source}") for condition in norm.compiled.require),
    ]


def _one_line(text: str) -> str:
    return printable(" ".join(text.splitlines()))


def _lines(report: Report) -> Iterator[tuple[Kind, str]]:
    def story(key: str) -> Iterator[tuple[Kind, str]]:
        return (("detail", f"    {line}") for line in report.stories.get(key, ()))

    yield "title", f"{report.norm} ({report.hash[:12]})"
    if bounds := report.bounds:
        steps = f"{bounds.steps} step{'' if bounds.steps == 1 else 's'}"
        messages = f"{bounds.messages} message{'' if bounds.messages == '1' else 's'}"
        yield "proved", f"always ends: at most {steps}, {messages} and {bounds.seconds} seconds"
    for name, verdict in report.claims.items() if bounds else ():
        kind, words = _VERDICTS[verdict]
        yield kind, f"{words}: {name}"
        if verdict == "proved":
            yield from (("assumption", f"    assuming {line}") for line in report.assumptions[name])
        yield from story(name)
    for problem in report.problems:
        yield "fault", f"PROBLEM: {problem}"
        yield from story(problem)
    yield from (("detail", f"note: {note}") for note in report.notes)
    yield ("passed", "passed") if report.ok else ("fault", "failed")
