"""`bench colony`."""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from rich.progress import Progress
from rich.table import Table
from typer import Exit, Option

from social_harness._bench.colony import Settings, page, run_colony
from social_harness._errors import InputError
from social_harness._files import file_errors, write_atomically
from social_harness._json import encode
from social_harness._shell import AsJson, err, new_app, out, print_json
from social_harness.models import Model

app = new_app()


@app.command()
def colony(
    agents: Annotated[int, Option(min=2, max=1000, help="Colonists, once the last rocket has landed.")] = 20,
    days: Annotated[int, Option(min=1, max=36_500)] = 180,
    max_calls: Annotated[int, Option(min=0, max=10**12, help="For the whole colony and run.")] = 100,
    max_money: Annotated[float, Option(min=0, max=10**6, help="Likewise, in the prices' currency.")] = 0.5,
    model: Annotated[str | None, Option(help="Play with this model until the budget is spent.")] = None,
    base_url: Annotated[str | None, Option(help="Its endpoint. A key is read from OPENAI_API_KEY.")] = None,
    price: Annotated[float, Option(min=0, max=10**6, help="For a million of its tokens, in or out.")] = 0,
    max_tokens: Annotated[int, Option(min=1, max=200, help="For each of its replies.")] = 120,
    seed: int = 0,
    folder: Annotated[Path | None, Option("--out", help="Write colony.html and colony.json here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a colony of agents for many days. Exits 1 if a conversation, an audit or the budget fails."""
    if (model is None) != (base_url is None):
        raise InputError("--model and --base-url go together", hint="give both, or neither")
    if math.isnan(max_money) or math.isnan(price):
        raise InputError("--max-money and --price are numbers")  # older Typers let NaN through
    mind = None
    if model is not None and base_url is not None:
        key = os.environ.get("OPENAI_API_KEY")
        mind = Model(model, base_url, key, max_tokens=max_tokens, input_price=price, output_price=price)
    if folder:
        with file_errors(folder, "create"):  # before a run that may cost money
            folder.mkdir(parents=True, exist_ok=True)

    with (
        _no_word_of_journals(),
        Progress(console=err, transient=True, disable=not err.is_terminal) as progress,
    ):
        task = progress.add_task("Days", total=days)
        settings = Settings(agents, days, max_calls, max_money, seed, mind, price)
        report = run_colony(settings, lambda: progress.advance(task))

    if as_json:
        print_json(report)
    else:
        table = Table(box=None, pad_edge=False, show_header=False)
        for row in report.summary():
            table.add_row(*row)
        out.print(table)
    if folder:
        write_atomically(folder / "colony.json", encode(report))
        write_atomically(folder / "colony.html", page(report).encode())
    if not report.ok:
        raise Exit(1)


@contextmanager
def _no_word_of_journals() -> Iterator[None]:
    """Every colonist would warn that its budget will not survive a restart, and none of them restarts."""

    def matters(record: logging.LogRecord) -> bool:
        return "has no journal" not in record.getMessage()

    log = logging.getLogger("social_harness")
    log.addFilter(matters)
    try:
        yield
    finally:
        log.removeFilter(matters)
