"""`bench overhead`."""

from functools import partial
from typing import Annotated

import anyio
from rich.table import Table
from typer import Option

from social_harness._bench.overhead import measure
from social_harness._shell import AsJson, err, new_app, out, print_json

app = new_app()

_ROWS = {
    "cpu_ms_per_turn": "One 256-byte message seen by 8 members, ms",
    "signature_floor_ms": "  its signatures alone, ms",
    "times_the_floor": "  the one over the other",
    "websocket_cpu_ms_per_turn": "  over WebSockets, ms",
    "cpu_ms_per_gather": "One gather from 7, ms",
    "websocket_cpu_ms_per_gather": "  over WebSockets, ms",
    "in_use_cpu_ms_per_turn": "A message over WebSockets {}, ms",
    "in_use_cpu_ms_per_gather": "A gather over WebSockets {}, ms",
    "gather_cpu_ms_per_member": "A gather among {} members, ms for each",
    "booked_of_200": "Members who book a meeting of 200",
    "entry_10000_over_entry_100": "The cost of entry 10,000 over that of entry 100",
    "audit_entries": "Entries audited",
    "audit_share_of_raw_verification": "  its rate over that of raw verification",
    "audit_file_mb": "  the file, MB",
    "audit_peak_mb": "  the most that Python allocated, MB",
}


@app.command()
def overhead(
    rounds: Annotated[int, Option(min=1, max=1000, help="Each figure is the median of this many.")] = 5,
    full: Annotated[
        bool, Option("--full", help="Add disks, limits, large groups, long logs and an audit: minutes.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Measure what the harness costs, in CPU time for all the members and the relay together."""
    with err.status("") as status:
        figures = anyio.run(partial(measure, rounds, full=full, doing=status.update))
    if as_json:
        print_json(figures)
        return
    table = Table("CPU, with scripted agents in one process", "", box=None, pad_edge=False)
    table.columns[1].justify = "right"
    for name in (name for name in _ROWS if name in figures):
        for key, value in (figures[name] if isinstance(figures[name], dict) else {"": figures[name]}).items():
            table.add_row(
                _ROWS[name].format(key), f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
            )
    out.print(table)
