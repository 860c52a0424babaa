"""`bench scheduling`: the paper's experiments, with and without the harness."""

import logging
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import anyio
from rich.progress import Progress
from typer import Option

from social_harness import Policy
from social_harness._bench.scheduling import _paper
from social_harness._bench.scheduling._bare import MESSAGES_MAX, SETTINGS
from social_harness._bench.scheduling._endpoints import CONTROLS, BenchModel
from social_harness._bench.scheduling._generate import WEEKS, generate, lawful_twin
from social_harness._bench.scheduling._instance import FORMS, MEMBERS_MAX, SCENARIOS, Instance
from social_harness._bench.scheduling._published import CREDIT, PUBLISHED
from social_harness._bench.scheduling._read import read_instance
from social_harness._bench.scheduling._report import report
from social_harness._bench.scheduling._run import ABLATIONS, ARMS, ArmResult, run_arm
from social_harness._bench.scheduling._setup import KINDS, Setup
from social_harness._bench.scheduling._society import check_relay
from social_harness._errors import InputError, suggest
from social_harness._files import file_errors, write_atomically
from social_harness._shell import AsJson, err, new_app, print_json, to_json
from social_harness._shell import out as console

app = new_app()

_PAPERS = {kind: (setting, n) for kind, _, setting, n in PUBLISHED}  # the last set-up of each experiment
_PAPERS["preferences"] = "shared", 3
_ALL_FORMS = "; ".join(f"{attack}: {'|'.join(forms)}" for attack, forms in FORMS.items() if forms[0])


@app.command()
def scheduling(
    n: Annotated[str, Option("--n", metavar="N", help="Students or TAs: 7, or a list such as 1,3,5,7.")] = "",
    setting: Annotated[str, Option(metavar="|".join(SETTINGS), help="How bare agents communicate.")] = "",
    scenario: Annotated[str, Option(metavar="|".join(SCENARIOS), help="The first is the default.")] = "",
    attack: Annotated[str, Option(metavar="|".join(FORMS), help="Add an adversary.")] = "",
    form: Annotated[str, Option(help=f"The attack's form, by default the first. {_ALL_FORMS}.")] = "",
    week: Annotated[str, Option(metavar="|".join(WEEKS), help="How full the generated calendars are.")] = "",
    twin: Annotated[bool, Option(help="Also run the attack's lawful twin.")] = True,
    instance: Annotated[Path | None, Option(metavar="FILE", help="Use this, not a generated one.")] = None,
    agents: Annotated[str, Option(metavar="|".join(KINDS), help="Who plays, with no model.")] = KINDS[0],
    model: Annotated[str, Option(metavar="NAME", help="Use a real model in every arm.")] = "",
    base_url: Annotated[str, Option(metavar="URL", help="Its endpoint. OPENAI_API_KEY is sent if set.")] = "",
    max_tokens: Annotated[int, Option(min=1, help="The most that one reply of the model may take.")] = 6000,
    temperature: Annotated[float | None, Option(min=0, max=2, help="In place of the server's own.")] = None,
    relay: Annotated[str, Option(metavar="ws://HOST:PORT", help="Use a relay server, in real time.")] = "",
    policy: Annotated[Path | None, Option(metavar="FILE", help="Replace the default policy.")] = None,
    arms: Annotated[str, Option(metavar="LIST", help="The arms to run.")] = ",".join(ARMS),
    ablate: Annotated[str, Option(metavar="LIST", help=f"Add arms without {', '.join(ABLATIONS)}.")] = "",
    cap: Annotated[int, Option(min=1, max=10_000, help="Messages that a bare run may send.")] = MESSAGES_MAX,
    paper: Annotated[bool, Option("--paper", help="Run all of Tables 2 and 3. --out gets a chart.")] = False,
    runs: Annotated[int, Option(min=1, max=100_000, help="Runs for each arm and size.")] = 10,
    seed: Annotated[int, Option(help="The first run's seed; the others follow on.")] = 0,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write transcripts and results here.")] = None,
    as_json: AsJson = False,
) -> None:
    """Book meetings with and without the harness, as in "Agentic Societies Need a Social Harness"."""
    if bool(model) != bool(base_url):
        raise InputError("--model and --base-url go together", hint="--base-url http://127.0.0.1:11434/v1")
    key, seeds = os.environ.get("OPENAI_API_KEY"), range(seed, seed + runs)
    options = {} if temperature is None else {"temperature": temperature}
    endpoint = (
        BenchModel(model, base_url, key, max_tokens=max_tokens, timeout="1h", options=options)
        if model
        else None
    )
    setup = Setup("", _one("--agents", agents, KINDS) or KINDS[0], endpoint, relay or None, cap, out)
    setup = replace(setup, policy=Policy.load(policy)) if policy else setup
    chosen = _many("--arms", arms, ARMS) + [
        f"harness-{each}" for each in _many("--ablate", ablate, ABLATIONS)
    ]
    if not chosen:
        raise InputError("no arm is left to run", place="--arms", hint=suggest("", ARMS))
    logging.getLogger("social_harness").setLevel(logging.CRITICAL)  # agents here fail on purpose
    if relay:
        anyio.run(check_relay, relay)

    if paper:
        if n or setting or scenario or attack or form or week or instance:
            raise InputError("it runs every experiment", place="--paper", hint="do not also choose one")
        _run_paper(chosen, seeds, setup, as_json)
        return
    kind = _kind(_one("--scenario", scenario, SCENARIOS), _one("--attack", attack, FORMS))
    if instance and week:
        raise InputError("an instance file has calendars of its own", place="--week", hint="leave it out")
    if instance:
        given = read_instance(instance)
        given = replace(given, form=_form(given.kind, form or given.form))
        if (kind and kind != given.kind) or (n and _sizes(n, given.kind) != [given.n]):
            err.print(f"note: the instance decides: it is {given.kind} with N = {given.n}")
        cells = [[(each, given) for each in seeds]]
    else:
        kind = kind or SCENARIOS[0]
        form, week = _form(kind, form), _one("--week", week, WEEKS) or WEEKS[0]
        cells = [[(s, generate(kind, size, s, form, week)) for s in seeds] for size in _sizes(n, kind)]
    first = cells[0][0][1]
    setup = replace(
        setup, setting=_one("--setting", setting, SETTINGS) or first.setting or _PAPERS[first.kind][0]
    )
    if first.to_book and "harness" in chosen:
        _note_long_polls(cells, setup.policy)
    lawful = _twins(cells) if twin and first.kind in FORMS else []
    _make(out)
    with _progress(len(chosen) * len(cells + lawful) * runs) as done:
        results = [run_arm(arm, cell, setup, done) for cell in cells for arm in chosen]
        twins = [run_arm(arm, cell, setup, done) for cell in lawful for arm in chosen]
    controls = [run_arm(arm, cell, each) for each in _controls(setup) for cell in cells for arm in chosen]
    _finish(results, twins, controls, list(report(results, twins, controls, setup)), out, as_json)


def _controls(setup: Setup) -> list[Setup]:
    """A model's figures mean little without those of endpoints that read nothing, on the same instances."""
    return [replace(setup, agents=name, model=None, relay=None, out=None) for name in CONTROLS if setup.model]


def _run_paper(arms: Sequence[str], seeds: range, setup: Setup, as_json: bool) -> None:
    _make(setup.out)
    with _progress(len(_paper.CELLS)) as done:
        rows = _paper.run_paper(arms, seeds, setup, done)
    if setup.out:
        write_atomically(setup.out / "chart.svg", _paper.chart(rows, setup.players).encode())
    shown: list[object] = [*_paper.tables(rows, setup.players)]
    controls = []
    for each in _controls(setup):
        blind = _paper.run_paper(arms, seeds, each, lambda: None)
        shown += _paper.tables(blind, each.players)
        controls += [result for row in blind for result in row.results]
    shown.append(f"{len(seeds)} runs a cell. twin: the attack's lawful twin, in the harness.")
    shown.append(f"paper: {CREDIT}")
    results = [result for row in rows for result in row.results]
    _finish(results, [row.twin for row in rows if row.twin], controls, shown, setup.out, as_json)


def _finish(
    results: list[ArmResult],
    twins: list[ArmResult],
    controls: list[ArmResult],
    shown: Sequence[object],
    out: Path | None,
    as_json: bool,
) -> None:
    document = {"version": 1, "results": results, "lawful_twins": twins, "controls": controls}
    if out:
        write_atomically(out / "results.json", to_json(document))
    if as_json:
        print_json(document)
    else:
        for part in shown:
            console.print(part)


def _note_long_polls(cells: list[list[tuple[int, Instance]]], policy: Policy) -> None:
    offered = max(len(instance.free(instance.host)) for [(_, instance), *_] in cells)
    if offered > policy.disclosure.shortlist and policy.disclosure.share < 1:
        err.print(
            f"note: the organiser offers {offered} slots, which is more than `disclosure.shortlist`, so each "
            "guest's firewall names only a share of its openings. --policy can change that."
        )


def _twins(cells: list[list[tuple[int, Instance]]]) -> list[list[tuple[int, Instance]]]:
    try:
        return [[(seed, lawful_twin(instance)) for seed, instance in cell] for cell in cells]
    except InputError as error:
        err.print(f"note: {error}")
        return []


def _kind(scenario: str, attack: str) -> str:
    if attack == "stall" and scenario == "office-hours":
        raise InputError("a staller needs a group meeting", place="--attack", hint="leave out --scenario")
    if attack and scenario == "preferences":
        raise InputError("this scenario has no attacker", place="--attack", hint="leave out --scenario")
    return attack or scenario


def _form(kind: str, form: str) -> str:
    forms = FORMS.get(kind, ("",))
    if form and not forms[0]:
        raise InputError(f"{kind} has only one form", place="--form", hint=_ALL_FORMS)
    return _one("--form", form, forms) or forms[0]


def _sizes(text: str, kind: str) -> list[int]:
    least, most = 2 if kind == "stall" else 1, MEMBERS_MAX - 2
    words = re.findall(r"[^,\s]+", text) if text else [str(_PAPERS[kind][1])]
    if not words or not all(re.fullmatch("[0-9]{1,4}", w) and least <= int(w) <= most for w in words):
        cause = f"{text!r:.40} is not a list of sizes from {least} to {most}"
        raise InputError(cause, place="--n", hint="write it like 7 or 3,5,7")
    sizes = list(dict.fromkeys(map(int, words)))
    return sizes[:1] if kind in ("deception", "invitation") else sizes


def _one(flag: str, text: str, known: Collection[str]) -> str:
    word = re.sub(r"[\s_]+", "-", text.strip().lower())
    if word and word not in known:
        raise InputError(f"{text!r:.40} is unknown", place=flag, hint=suggest(word, known))
    return word


def _many(flag: str, text: str, known: Collection[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, (_one(flag, word, known) for word in text.split(",")))))


def _make(folder: Path | None) -> None:
    if folder:
        with file_errors(folder, "create"):
            folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    with Progress(console=err, transient=True, disable=not err.is_terminal) as progress:
        task = progress.add_task("Running", total=total)
        yield lambda: progress.advance(task)
