"""`norm`: write, read and prove norms."""

import os
import re
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import anyio
import msgspec
import typer
from rich.table import Table

from social_harness import norms
from social_harness._errors import InputError
from social_harness._files import write_atomically
from social_harness._shell import AsJson, err, new_app, out, print_json
from social_harness._text import printable
from social_harness._times import seconds
from social_harness.norms import Norm
from social_harness.norms._internal import check_isolated, no_run_lines, report_lines, simulate_isolated

app = new_app("Write, read and prove norms.")

Source = Annotated[str, typer.Argument(metavar="FILE", help="A TOML file, or the name of a bundled norm.")]

_STYLES = {
    "title": "bold",
    "proved": "green",
    "assumption": "dim",
    "unknown": "bold yellow",
    "fault": "bold red",
    "passed": "bold green",
}


@app.command()
def check(
    sources: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="TOML files, or names of bundled norms.")
    ],
    within: Annotated[str, typer.Option(help="How long each norm's check may take.")] = "60s",
    as_json: AsJson = False,
) -> None:
    """Prove a norm's claims for every group size.

    Exits 0 if all are proved and there is no problem, 1 if not, and 2 if a file is no valid norm.
    """
    limit_s = seconds(f"{within}s" if within.isdigit() else within)
    reports = []
    for norm in [Norm.load(source) for source in sources]:
        if norm.bundled:
            reports.append(norms.check(norm, within=limit_s))
        else:
            reports.append(anyio.run(partial(check_isolated, norm, within=limit_s)))
        if not as_json:
            for kind, line in report_lines(reports[-1]):
                out.print(line, style=_STYLES.get(kind), soft_wrap=True)
    if as_json:
        documents = [{"ok": report.ok, **msgspec.to_builtins(report)} for report in reports]
        print_json(documents[0] if len(documents) == 1 else {"reports": documents})
    raise typer.Exit(0 if all(report.ok for report in reports) else 1)


@app.command("list")
def list_bundled(as_json: AsJson = False) -> None:
    """List the bundled norms."""
    bundled = [Norm.load(name) for name in Norm.names()]
    if as_json:
        print_json({"norms": [_facts(norm) for norm in bundled]})
        return
    table = Table("norm", "roles", "about", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for norm in bundled:
        table.add_row(norm.name, ", ".join(norm.roles), norm.about)
    out.print(table)


@app.command()
def show(
    source: Source,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print only the diagram.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say what a norm does in plain language, draw its steps as a Mermaid diagram, and give its hash."""
    norm = Norm.load(source)
    summary, diagram = norms.describe(norm), norms.diagram(norm)
    if as_json:
        print_json(_facts(norm) | {"summary": summary, "diagram": diagram})
    elif mermaid:
        print(diagram)
    else:
        print(f"{summary}\n\n```mermaid\n{diagram}\n```")
        if norm.bundled:
            print(f"\nThis norm is bundled, and its hash is:\n{norm.hash}")
        else:
            print(f"\nTo accept this norm, list its hash in your policy's `admission.norms`:\n{norm.hash}")


@app.command()
def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The new norm's name, or its file.")],
    like: Annotated[str | None, typer.Option(help="Start from this norm.", metavar="NORM")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a starter file, which already passes `norm check`."""
    path = Path(name if name.lower().endswith(".toml") else f"{name}.toml")
    if not (label := re.sub(r"[^A-Za-z0-9_.-]+", "-", path.name[:-5]).strip("-_.")[:64]):
        raise InputError(f"{name!r:.80} gives no name for a norm", hint="use letters, digits and hyphens")
    if os.path.lexists(path):
        raise InputError("this file exists already", place=path, hint="choose another name")
    text = Norm.load(like).text if like else files(__package__).joinpath("_starter.toml").read_text("utf-8")
    write_atomically(path, re.sub(r"(?m)^norm *=.*$", f'norm = "{label}"', text, count=1).encode())
    if as_json:
        print_json({"norm": label, "file": str(path)})
    else:
        print(printable(f"Wrote {path}. Edit it, then run: social-harness norm check {path}"))


@app.command()
def simulate(
    source: Source,
    end: Annotated[
        str | None, typer.Option(help="The end to reach. By default, the first that can be.")
    ] = None,
    members: Annotated[int, typer.Option("--n", help="How many members each role of many has.")] = 3,
    seed: Annotated[int, typer.Option(help="Another seed gives another run.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Show a sample run. Its members are honest, unless the end needs some that are not."""
    norm = Norm.load(source)
    if norm.bundled:
        story = norms.simulate(norm, end=end, members=members, seed=seed)
    else:
        story = anyio.run(partial(simulate_isolated, norm, end=end, members=members, seed=seed))
    if as_json:
        print_json({"norm": norm.name, "story": story})
    elif story:
        print(*map(printable, story), sep="\n")
    if not story:
        err.out(*no_run_lines(norm, end, members), sep="\n")
        raise typer.Exit(1)


def _facts(norm: Norm) -> dict[str, Any]:
    return {
        "name": norm.name,
        "hash": norm.hash,
        "about": norm.about,
        "roles": dict(norm.roles),
        "params": {name: str(kind) for name, kind in norm.params.items()},
        "ends": list(norm.ends),
        "effects": sorted(norm.effects),
    }
