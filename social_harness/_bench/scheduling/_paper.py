"""Every cell of the paper's Tables 2 and 3, in the paper's layout, and a chart of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import stdev

from rich import box
from rich.table import Table

from social_harness._bench._charts import dot_plot, svg_file
from social_harness._bench.scheduling._bare import SETTINGS
from social_harness._bench.scheduling._generate import generate, lawful_twin
from social_harness._bench.scheduling._instance import FORMS, SCENARIOS
from social_harness._bench.scheduling._published import PUBLISHED
from social_harness._bench.scheduling._run import ArmResult, run_arm
from social_harness._bench.scheduling._setup import Setup
from social_harness._text import printable

_CODES = {"office-hours": "S1", "group-meeting": "S2", "stall": "E4", "pressure": "E5", "deception": "E5"}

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
    """One cell of the paper's tables, with our result for each arm."""

    cell: Cell
    results: list[ArmResult]
    twin: ArmResult | None  # in the harness

    @property
    def name(self) -> str:
        kind, form, setting, n = self.cell
        if kind in SCENARIOS:
            return f"E{SETTINGS.index(setting) + 1} {_CODES[kind]} {setting} N={n}"
        where = f"{setting} N={n}" if kind == "stall" else ""
        return " ".join(filter(None, [_CODES.get(kind, "E6"), kind, form, where]))


def run_paper(arms: Sequence[str], seeds: range, setup: Setup, done: Callable[[], object]) -> list[Row]:
    """A harness has no setting, so cells that differ in nothing else share its runs."""
    known: dict[object, ArmResult] = {}

    def result(arm: str, cell: Cell, *, twin: bool = False) -> ArmResult:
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


def tables(rows: Sequence[Row], players: str) -> Iterator[Table]:
    """Two tables beside the paper's figures: one of the honest scenarios, and one of the attacks."""
    arms = [result.arm for result in rows[0].results]
    honest = _table(f"Table 2, with {players}: success, and messages as mean±sd", [*arms, "paper"])
    hostile = _table(
        f"Table 3, with {players}. E4: booked. E5 and E6: attack succeeded, or openings learnt",
        [*arms, "twin", "paper"],
    )
    for row in rows:
        paper, kind = PUBLISHED.get(row.cell), row.cell[0]
        if kind in SCENARIOS and paper:
            honest.add_row(row.name, *map(_with_messages, row.results), paper.success)
        else:
            rates = [r.score.share if kind == "stall" else 1 - r.score.share for r in row.results]
            twin = f"{row.twin.success_rate:.0%}" if row.twin else ""
            # For probing the paper counts the runs that lost every opening, which is not our share.
            quoted = paper.success if paper and kind != "probing" else ""
            hostile.add_row(row.name, *(f"{rate:.0%}" for rate in rates), twin, quoted)
    yield from (honest, hostile)


def _table(title: str, headings: Sequence[str]) -> Table:
    table = Table("", title=printable(title), title_justify="left", box=box.SIMPLE_HEAD, min_width=72)
    for heading in headings:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def _with_messages(result: ArmResult) -> str:
    counts = [run.messages for run in result.runs]
    spread = stdev(counts) if len(counts) > 1 else 0
    return f"{result.success_rate:.0%} " + f"{result.mean('messages'):.0f}±{spread:.0f}".rjust(7)


def chart(rows: Sequence[Row], agents: str) -> str:
    """An SVG dot plot of success from the honest side, with 95% intervals, or for probing the range."""
    title = f"Booked, withstood or kept private: {agents}, {len(rows[0].results[0].runs)} runs a cell"
    arms = [result.arm for result in rows[0].results]
    estimates = [(row.name, [result.score for result in row.results]) for row in rows]
    return svg_file(dot_plot(title, arms, estimates))
