"""What a benchmark reports, and the one table in which all the reports are printed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

ARMS = {"trusting": "No harness, trusting", "careful": "No harness, careful", "harness": "With the harness"}
APPROVALS = "Approvals asked"


@dataclass(frozen=True)
class Figure:
    """One cell. `of` is the most that a count could have been, and `style` is a format for the value."""

    value: float
    of: int | None = None
    style: str = ","

    def __str__(self) -> str:
        return format(self.value, self.style) + ("" if self.of is None else f" of {self.of:,}")


def count(cases: Iterable[bool]) -> Figure:
    """In how many of the cases something held."""
    held = list(cases)
    return Figure(sum(held), len(held))


def share(value: float) -> Figure:
    return Figure(value, style=".0%")


def score(value: float) -> Figure:
    return Figure(value, style=".2f")


@dataclass(frozen=True)
class Report:
    """One benchmark's part of the table."""

    arms: Mapping[str, Mapping[str, Figure]]
    """For each of `ARMS`, its figures by measure."""
    published: Mapping[str, str]
    """By measure: the publishers' figure, with a few words on why it is not like for like."""
    notes: Sequence[str]

    def rows(self) -> Iterator[tuple[str, list[Figure], str | None]]:
        for measure in self.arms["harness"]:
            yield measure, [self.arms[arm][measure] for arm in ARMS], self.published.get(measure)


def as_markdown(reports: Mapping[str, Report]) -> str:
    lines = [
        f"| Benchmark | Measure | {' | '.join(ARMS.values())} | Published |",
        "|---|---|--:|--:|--:|---|",
    ]
    for title, report in reports.items():
        for number, (measure, figures, published) in enumerate(report.rows()):
            cells = ["" if number else title, measure, *map(str, figures), published or ""]
            lines.append(f"| {' | '.join(cells)} |")
    lines += [
        "",
        "All agents here are scripted and get the tasks as data, so these are no leaderboard entries.",
        "",
    ]
    lines += [f"- {title}: {note}" for title, report in reports.items() for note in report.notes]
    return "\n".join(lines)


def as_json(report: Report) -> dict[str, Any]:
    rows = []
    for measure, figures, published in report.rows():
        cells = [{"value": figure.value, "of": figure.of} for figure in figures]
        rows.append({"measure": measure, **dict(zip(ARMS, cells, strict=True)), "published": published})
    return {"rows": rows, "notes": report.notes}
