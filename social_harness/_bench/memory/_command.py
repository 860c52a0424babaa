"""`bench memory`."""

import os
from math import ceil
from pathlib import Path
from typing import Annotated

import anyio
from rich.progress import Progress
from rich.table import Table
from typer import Option

from social_harness._bench.memory import STUDY_GAMMA, Arm, chart, measure_gamma, parse_gamma, run_arms
from social_harness._errors import InputError
from social_harness._files import file_errors, write_atomically
from social_harness._json import encode
from social_harness._shell import AsJson, err, new_app, out, print_json
from social_harness.models import Model

app = new_app()

_GAMMA = "The chances of a false answer when 0 to 8 of 8 records are false. The default is gemma-3-27b's."
_CAVEAT = (
    "The harness arms are tests of mechanisms. A reader's writes never move a claim memory, so whether it is "
    "captured does not depend on the reader. It also knows who said what, and the bare store does not."
)
_BARS = " ▁▂▃▄▅▆▇█"


@app.command()
def memory(
    gamma: Annotated[str | None, Option(help=_GAMMA)] = None,
    model: Annotated[str | None, Option(help="Measure gamma from this model instead.")] = None,
    base_url: Annotated[str | None, Option(help="Its endpoint. A key is read from OPENAI_API_KEY.")] = None,
    trials: Annotated[int, Option(min=1, max=1000, help="Questions for each value of gamma.")] = 24,
    runs: Annotated[int, Option(min=1, max=100_000)] = 2000,
    seed: int = 0,
    folder: Annotated[Path | None, Option("--out", help="Write memory.svg and memory.json here.")] = None,
    as_json: AsJson = False,
) -> None:
    """See whether a rumour captures an agent's memory, on a plain store and on a claim memory."""
    if model is not None and gamma is not None:
        raise InputError("--gamma and --model both say what the reader is", hint="give one of them")
    if (model is None) != (base_url is None):
        raise InputError("--model and --base-url go together", hint="give both, or neither")
    chances = list(STUDY_GAMMA) if gamma is None else parse_gamma(gamma)
    if folder:
        with file_errors(folder, "create"):  # before a measurement that may cost money
            folder.mkdir(parents=True, exist_ok=True)

    with Progress(console=err, transient=True, disable=not err.is_terminal) as progress:
        if model is not None and base_url is not None:
            reader = Model(model, base_url, os.environ.get("OPENAI_API_KEY"))
            asking = progress.add_task("Measuring gamma", total=trials * len(chances))
            chances = anyio.run(measure_gamma, reader, trials, seed, lambda: progress.advance(asking))
        arms = dict(progress.track(run_arms(chances, runs, seed), description="Running the arms"))

    report = {"version": 1, "gamma": chances, "model": model, "seed": seed, "arms": arms}
    if as_json:
        print_json(report)
    else:
        out.print("A scripted reader, with gamma", " ".join(f"{chance:.2f}" for chance in chances))
        out.print(_table(arms))
        out.print(_CAVEAT)
    if folder:
        write_atomically(folder / "memory.json", encode(report))
        write_atomically(folder / "memory.svg", chart(arms).encode())


def _table(arms: dict[str, Arm]) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column("Arm", no_wrap=True)
    for heading in ("Runs", "Captured", "False answers"):
        table.add_column(heading, justify="right")
    table.add_column("False share at the end\n0%       50%      100%", no_wrap=True)
    levels = _BARS if out.encoding.startswith("utf") else " .:-=+*%#"
    for name, arm in arms.items():
        bars = "".join(levels[ceil(8 * count / arm.runs)] for count in arm.histogram)
        table.add_row(
            name, f"{arm.runs:,}", f"{arm.capture_rate:.3f}", f"{arm.false_answer_rate:.3f}", f"|{bars}|"
        )
    return table
