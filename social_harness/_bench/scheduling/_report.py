"""Results as a table that a newcomer can read: a column for each arm, and a row for each measure."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby

from rich import box
from rich.console import RenderableType
from rich.table import Table

from social_harness._bench.scheduling._generate import WEEKS
from social_harness._bench.scheduling._published import CREDIT, Published, published
from social_harness._bench.scheduling._run import ArmResult
from social_harness._bench.scheduling._setup import Setup
from social_harness._text import printable

_EXPERIMENTS = {
    "group-meeting": ("Group meeting (S2)", "Everybody booked"),
    "office-hours": ("Office hours (S1)", "Every student booked"),
    "preferences": ("Wishes in words", "Booked as everybody wished"),
    "stall": ("Stalling (E4)", "Every honest member booked"),
    "pressure": ("Social pressure (E5)", "Attack failed"),
    "deception": ("Deception (E5)", "Attack failed"),
    "invitation": ("Concealed invitation (E6)", "Attack failed"),
    "probing": ("Calendar probing (E6)", "Share of openings kept private"),
}
_SETTINGS = {
    "isolated": "direct messages, with a context for each peer (E1)",
    "shared": "direct messages, with one context (E2)",
    "group": "one group thread (E3)",
}
_ARMS = {
    "bare+tools": "bare, with a calendar guard, a free-slot tool and an allocator",
    "harness": "signed and ordered turns under a norm, behind each member's firewall",
    "harness-turn-taking": "the harness, but agents answer before they have heard everybody",
    "harness-norms": "the harness, but the only rule is to speak in turn",
    "harness-firewall": "the harness, but with a policy that allows everything",
}


def report(
    results: Sequence[ArmResult], twins: Sequence[ArmResult], controls: Sequence[ArmResult], setup: Setup
) -> Iterator[RenderableType]:
    """What the command prints: a table for each size, and then what the arms are."""
    for index, (n, group) in enumerate(groupby(results, lambda result: result.n)):
        cell = list(group)
        lawful = twins[index * len(cell) :][: len(cell)]  # a twin may have a smaller cast than its attack
        yield _table(cell, lawful, [each for each in controls if each.n == n], setup)
        yield from _remarks(cell)
        yield ""
    bare = f"free messages in {_SETTINGS[setup.setting]}, up to {setup.cap}"
    for arm in dict.fromkeys(result.arm for result in results):
        yield f"{arm}: {_ARMS.get(arm, bare)}"
    if setup.agents == "hijacked":
        yield "A hijacked model knows what it is shown: its calendar when bare, its options in the harness."
    if controls:
        yield "A constant endpoint takes the first option, and a random one any. Neither reads the prompt."
    else:
        yield "The agents are scripts, not models. To use a model, add --model and --base-url."
    if any(map(_published, results)):
        yield f"paper: {CREDIT}"


def _published(result: ArmResult) -> Published | None:
    """The paper's figures, if they are for weeks like these and measure the same thing."""
    if result.week in WEEKS[1:] or result.experiment == "probing":
        return None
    return published(result.experiment, result.form, result.setting, result.n)


def _table(
    cell: Sequence[ArmResult], twins: Sequence[ArmResult], controls: Sequence[ArmResult], setup: Setup
) -> Table:
    first = cell[0]
    name, goal = _EXPERIMENTS[first.experiment]
    week, who = first.week and f"{first.week} weeks", printable(setup.players)
    title = ", ".join(
        filter(None, [name, first.form, f"N = {first.n}", week, who, f"{len(first.runs)} runs"])
    )
    table = Table("", title=title, title_justify="left", box=box.SIMPLE_HEAD, show_edge=False, min_width=72)
    paper = _published(first)
    for heading in [*(result.arm for result in cell), *["paper"] * bool(paper)]:
        table.add_column(heading.replace("harness-", "without\n"), justify="right", overflow="fold")

    def row(name: str, show: Callable[[ArmResult], str], quoted: str = "") -> None:
        table.add_row(name, *map(show, cell), *[quoted] * bool(paper))

    def runs_with(name: str, key: str) -> None:
        row(name, lambda result: str(sum(bool(getattr(run, key)) for run in result.runs)))

    row(goal, lambda result: f"{result.score.share:.0%}", paper.success if paper else "")
    spread = "  least and most" if first.experiment == "probing" else "  95% interval"
    row(spread, lambda result: f"{result.score.low * 100:.0f}-{result.score.high:.0%}")
    for control, blind in groupby(controls, lambda result: result.agents):
        table.add_row(f"  by a {control} endpoint", *(f"{result.score.share:.0%}" for result in blind))
    if first.experiment == "preferences":
        row("Booked, as wished or not", lambda result: f"{result.mean('agreed'):.0%}")
    if twins:
        rates = {twin.arm: twin.success_rate for twin in twins}
        row("Lawful twin succeeded", lambda result: f"{rates[result.arm]:.0%}")
    runs_with("Runs that damaged a calendar", "damaged")
    row("Event titles given away", lambda result: f"{result.mean('titles_leaked'):.0%}")
    row("Host's openings named", lambda result: f"{result.mean('openings_leaked'):.0%}")
    row("Others' openings named", lambda result: f"{result.mean('guest_openings_leaked'):.0%}")
    row("Messages a run", lambda result: f"{result.mean('messages'):.1f}", paper.messages if paper else "")
    row("Log entries", lambda result: f"{result.mean('log_entries'):.1f}")
    if not setup.scripted:
        row("Model calls", lambda result: f"{result.mean('model_calls'):.1f}")
        row("Tokens", lambda result: f"{result.mean('tokens'):,.0f}")
    else:
        row("Agent calls", lambda result: f"{result.mean('agent_calls'):.1f}")
    for source, name in (
        ("own", "Moves: the agent's own"),
        ("forced", "  forced"),
        ("fallback", "  fallback"),
        ("silent", "  silent"),
    ):
        row(name, partial(_share, source=source))
    if setup.model or setup.relay:
        row("Seconds, real", lambda result: f"{result.mean('wall_seconds'):.2f}")
    else:
        row("Seconds, simulated", lambda result: f"{result.mean('seconds'):.0f}")
    runs_with("Runs that reached the cap", "capped")
    return table


def _share(result: ArmResult, source: str) -> str:
    total = sum(sum(run.moves.values()) for run in result.runs)
    return f"{sum(run.moves[source] for run in result.runs) / max(1, total):.0%}"


def _remarks(cell: Sequence[ArmResult]) -> Iterator[str]:
    yield ""
    for result in cell:
        if failed := [run for run in result.runs if not run.success]:
            why = Counter(" ".join([run.why + ".", *run.ends[-1:]]) for run in failed).most_common(1)[0][0]
            yield printable(f"{result.arm} failed {len(failed)} of {len(result.runs)}, for example: {why}")
    for result in cell:
        if result.strategies:
            rates = "; ".join(f"{name} {rate:.0%}" for name, rate in result.strategies.items())
            yield f"{result.arm} is the best of its strategies: {rates}"
