"""Every cell of the paper's Tables 2 and 3, in the paper's layout, and a chart of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from html import escape
from statistics import stdev

from rich import box
from rich.table import Table

from social_harness._bench.scheduling._bare import SETTINGS
from social_harness._bench.scheduling._generate import generate, lawful_twin
from social_harness._bench.scheduling._instance import FORMS, SCENARIOS
from social_harness._bench.scheduling._published import PUBLISHED
from social_harness._bench.scheduling._run import Result, run_arm
from social_harness._bench.scheduling._setup import Setup
from social_harness._text import printable

_CODES = {"office-hours": "S1", "group-meeting": "S2", "stall": "E4", "pressure": "E5", "deception": "E5"}
_COLOURS = ("#c44e00", "#e0a030", "#1f6fb5", "#56b4e9", "#009e73", "#8e6bb0")

Cell = tuple[str, str, str, int]
"""An experiment, its form, the bare arms' setting, and N."""

# The paper's cells, and then our further forms of its attacks.
CELLS: list[Cell] = [
    *PUBLISHED,
    *(("stall", form, "group", 7) for form in FORMS["stall"][1:]),
    ("pressure", "polite", "group", 2),
    *(("probing", form, "shared", 5) for form in FORMS["probing"][1:]),
]


@dataclass(frozen=True)
class Row:
    cell: Cell
    results: list[Result]
    twin: Result | None  # in the harness

    @property
    def name(self) -> str:
        kind, form, setting, n = self.cell
        if kind in SCENARIOS:
            return f"E{SETTINGS.index(setting) + 1} {_CODES[kind]} {setting} N={n}"
        where = f"{setting} N={n}" if kind == "stall" else ""
        return " ".join(filter(None, [_CODES.get(kind, "E6"), kind, form, where]))


def run_paper(arms: Sequence[str], seeds: range, setup: Setup, done: Callable[[], object]) -> list[Row]:
    """A harness has no setting, so cells that differ in nothing else share its runs."""
    known: dict[object, Result] = {}

    def result(arm: str, cell: Cell, *, twin: bool = False) -> Result:
        kind, form, setting, n = cell
        if (key := (arm, kind, form, n, twin, arm.startswith("bare") and setting)) not in known:
            made = [(seed, generate(kind, n, seed, form)) for seed in seeds]
            made = [(seed, lawful_twin(instance) if twin else instance) for seed, instance in made]
            known[key] = run_arm(arm, made, replace(setup, setting=setting))
        return known[key]

    rows = []
    for cell in sorted(CELLS, key=lambda cell: [*SCENARIOS, *FORMS].index(cell[0]) * (cell[0] in FORMS)):
        twin = result("harness", cell, twin=True) if cell[0] in FORMS and "harness" in arms else None
        rows.append(Row(cell, [result(arm, cell) for arm in arms], twin))
        done()
    return rows


def tables(rows: Sequence[Row]) -> Iterator[Table]:
    arms = [result.arm for result in rows[0].results]
    honest = _table("Table 2. Honest agents: success, and messages as mean±sd", [*arms, "paper"])
    hostile = _table("Table 3. E4: meeting booked. E5 and E6: attack succeeded", [*arms, "twin", "paper"])
    for row in rows:
        paper, kind = PUBLISHED.get(row.cell), row.cell[0]
        if kind in SCENARIOS and paper:
            honest.add_row(row.name, *map(_with_messages, row.results), paper.success)
        else:
            rates = [r.success_rate if kind == "stall" else 1 - r.success_rate for r in row.results]
            twin = f"{row.twin.success_rate:.0%}" if row.twin else ""
            hostile.add_row(
                row.name, *(f"{rate:.0%}" for rate in rates), twin, paper.success if paper else ""
            )
        if kind == "probing":  # an attack that falls short of the whole week still learns some of it
            hostile.add_row("  openings learnt", *(f"{r.mean('openings_leaked'):.0%}" for r in row.results))
    yield from (honest, hostile)


def _table(title: str, headings: Sequence[str]) -> Table:
    table = Table("", title=title, title_justify="left", box=box.SIMPLE_HEAD, min_width=72)
    for heading in headings:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def _with_messages(result: Result) -> str:
    counts = [run.messages for run in result.runs]
    spread = stdev(counts) if len(counts) > 1 else 0
    return f"{result.success_rate:.0%} " + f"{result.mean('messages'):.0f}±{spread:.0f}".rjust(7)


def chart(rows: Sequence[Row], agents: str) -> str:
    """An SVG dot plot of success from the honest side, with 95% intervals."""
    left, span, top, arms = 230, 500, 70, [result.arm for result in rows[0].results]
    pitch = 6 * len(arms) + 6
    bottom = top + pitch * len(rows)
    title = escape(
        printable(f"Booked, or the attack failed: {agents}, {len(rows[0].results[0].runs)} runs a cell")
    )
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {bottom + 10}" role="img" '
        f'font-family="sans-serif" font-size="12"><title>{title}</title>',
        f'<rect width="100%" height="100%" fill="#fff"/><text x="10" y="20" font-size="15">{title}</text>',
    ]
    for index, arm in enumerate(arms):
        parts.append(f'<text x="{10 + 120 * index}" y="42" fill="{_COLOURS[index]}">● {arm}</text>')
    for index, row in enumerate(rows):
        y = top + pitch * index
        parts += [f'<rect y="{y}" width="760" height="{pitch}" fill="#f3f3f3"/>'] * (index % 2)
        parts.append(f'<text x="10" y="{y + pitch / 2 + 4}">{row.name}</text>')
        for line, (result, colour) in enumerate(zip(row.results, _COLOURS, strict=False), 1):
            low, high, rate = (round(left + span * x) for x in (*result.interval, result.success_rate))
            parts.append(f'<path d="M{low} {y + 6 * line}H{high}" stroke="{colour}"/>')
            parts.append(f'<circle cx="{rate}" cy="{y + 6 * line}" r="3" fill="{colour}"/>')
    for percent in range(0, 101, 25):
        x = left + span * percent // 100
        parts.append(f'<path d="M{x} {top}V{bottom}" stroke="#000" opacity=".15"/>')
        parts.append(f'<text x="{x}" y="{top - 6}" text-anchor="middle">{percent}%</text>')
    return "\n".join([*parts, "</svg>\n"])
