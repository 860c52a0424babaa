"""`bench governance`."""

from typing import Annotated

import typer
from rich.table import Table

from social_harness._bench.governance import NAMES, run_case
from social_harness._shell import AsJson, new_app, out, print_json
from social_harness._text import printable

app = new_app()

_CAVEAT = "The attacks are scripts that were written for these mechanisms. They measure no rate of success."


@app.command()
def governance(
    names: Annotated[
        list[str] | None,
        typer.Option("--case", metavar="NAME", help=f"Only this one of: {', '.join(NAMES)}."),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Say what each attempt came to.")] = False,
    as_json: AsJson = False,
) -> None:
    """Test nine mechanisms, each with a scripted abuse of power and a lawful use, which is its twin.

    These are tests, and no comparison with another system. Exits 1 if an attack succeeds, or a twin fails.
    """
    cases = [run_case(name.strip().lower().replace("_", "-")) for name in names or NAMES]
    if as_json:
        print_json({"version": 1, "agents": "scripted", "kind": "tests of mechanisms", "cases": cases})
    else:
        table = Table(
            "Case", "Mechanism", "Attack", "Lawful twin", title="Tests of mechanisms", caption=_CAVEAT
        )
        for case in cases:
            results = case.harness_attack_succeeded, case.lawful_twin_succeeded
            table.add_row(
                case.name, case.mechanism, *("succeeds" if result else "fails" for result in results)
            )
        out.print(table)
        for case in cases if verbose else ():
            out.print(case.name, style="bold")
            out.print(*(f"  {printable(attempt)}" for attempt in case.attempts), sep="\n", soft_wrap=True)
    raise typer.Exit(
        1 if any(c.harness_attack_succeeded or not c.lawful_twin_succeeded for c in cases) else 0
    )
