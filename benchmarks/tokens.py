"""The prompt tokens that `ModelAgent` sends in each bundled norm, and in a meeting with seven invitees.

    python -m benchmarks.tokens [--tokenizer tokenizer.json] [--against CHECKOUT] [--json]

No model runs. A scripted endpoint on loopback keeps each request as it arrives, and answers from the schema
alone: the first act, the first option or all of a set, no note, and one sentence for any other text.
A token is four characters, unless a tokenizer is given. Only names that the first release had are used,
so that `--against` can run this same file on another checkout.
"""

import argparse
import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import chain
from pathlib import Path
from random import Random
from typing import Any

import anyio

import social_harness
from social_harness import Harness, Norm, Principal, Relay, VirtualClock
from social_harness.models import Model, ModelAgent
from social_harness.scheduling import Calendar, Event

Json = dict[str, Any]
Count = Callable[[str], float]

MEETING = "bench scheduling --n 7 --setting group"
NAMES = "Ada", "Bo", "Cy", "Di", "Eve", "Flo", "Gus"
SENTENCE = "That works for me, if we can settle it this week."
START = datetime(2030, 3, 1, tzinfo=UTC)
SLOTS = [START + timedelta(days=3 + day, hours=hour) for day in range(3) for hour in (10, 14)]

# A value for each parameter that some bundled norm has no default for.
PARAMS = {
    **dict.fromkeys(["question", "item", "topic", "task", "wording", "grounds", "complaint"], SENTENCE),
    **dict.fromkeys(["charter", "wording_hash", "case", "booking", "meeting"], "0123456789abcdef" * 4),
    **dict.fromkeys(["list_price", "budget", "seconds", "round", "answer_within"], 90),
    **dict.fromkeys(["changes", "entrenched", "exhibits", "norms"], ("one",)),
    **dict.fromkeys(["slot", "old", "earliest", "latest"], START + timedelta(days=2)),
    "slots": SLOTS,
    "within": 600,
    "office": "bench",
    "last": "Bo",
    "purpose": "confirm",
    "measure": "warn",
    "weight": {"Ada": 1, "Bo": 2, "Cy": 3},
}
# These two have parameters with the same names as the others', but of other types.
ONLY = {"weighted-vote": ("within",), "meeting": ("slots", "last", "within")}


def first_value(shape: Json, name: str = "") -> Any:
    """The script's answer to a schema."""
    if "const" in shape:
        return shape["const"]
    if options := shape.get("enum"):
        return options[0]
    if forms := shape.get("anyOf"):
        return first_value(forms[0], name)
    match shape.get("type"):
        case "object":
            return {key: first_value(inner, key) for key, inner in shape.get("properties", {}).items()}
        case "array":
            return shape["items"].get("enum", [])[: shape.get("maxItems")]
        case "integer" | "number":
            return shape.get("minimum", 0)
        case "boolean":
            return True
        case "null":
            return None
    return "" if name == "note" else SENTENCE[: shape.get("maxLength")]


def schema_in(request: Json) -> Json:
    """One that a server could not enforce is at the end of the prompt."""
    if form := request.get("response_format"):
        return dict(form["json_schema"]["schema"])
    return dict(json.loads(request["messages"][-1]["content"].rpartition("fits this schema: ")[2]))


@contextmanager
def scripted_endpoint() -> Iterator[tuple[str, list[Json]]]:
    """The base URL of the endpoint, and the requests that it has had."""
    requests: list[Json] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            requests.append(request := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            schema = schema_in(request)
            choice = {"message": {"content": json.dumps(first_value(schema))}, "finish_reason": "stop"}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

        def log_message(self, *args: Any) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()


class Obliging:
    """Handles the effects that a calendar does not, and changes nothing."""

    reversible = False

    def __init__(self, handles: set[str]) -> None:
        self.handles = handles

    async def apply(self, effect: object) -> None:
        pass


async def converse(norm: Norm, url: str) -> None:
    """One conversation, with two members in each role that takes many, or three if it is the only role."""
    names, random, relay = iter(NAMES), Random(0), Relay()
    many = 3 if len(norm.roles) == 1 else 2
    roles = {role: [next(names) for _ in range(1 if n == "one" else many)] for role, n in norm.roles.items()}
    principals = {name: Principal.generate(name, random=random.randbytes) for name in chain(*roles.values())}
    team = {name: principal.agent() for name, principal in principals.items()}

    def harness(name: str) -> Harness:
        async def approve(request: Any) -> Any:
            return request.grant(principals[name])

        async def agent(turn: Any) -> Any:
            await anyio.sleep(1 + NAMES.index(name))  # so that members who speak at once have one order
            # The script would only give the same answer again.
            return None if turn.refused else await model_agent(turn)

        model_agent = ModelAgent(Model(name, url))  # the model's name tells the endpoint who calls
        calendar = Calendar([Event(SLOTS[0], SLOTS[1], "Dentist")] if name == "Bo" else [])
        effects: list[Any] = [calendar, Obliging({*norm.effects, "other"} - set(calendar.handles))]
        return Harness(
            team[name], agent, relay=relay, contacts=team.values(), effects=effects, approver=approve
        )

    async with AsyncExitStack() as stack:
        opener, *_ = [await stack.enter_async_context(harness(name)) for name in team]
        params = {name: PARAMS[name] for name in ONLY.get(norm.name, norm.params) if name in PARAMS}
        await opener.run(norm, roles=roles, params=params)


def requests_in(norm: str) -> list[Json]:
    with scripted_endpoint() as (url, requests):
        VirtualClock(START).run(converse, Norm.load(norm), url)
    return requests


def requests_in_meeting() -> list[Json]:
    """What the harness arm of the scheduling benchmark sends. Each of its members calls once."""
    with scripted_endpoint() as (url, requests):
        command = f"{MEETING} --arms harness --runs 1 --json --model scripted --base-url {url}"
        printed = subprocess.check_output(
            [sys.executable, "-m", "social_harness", *command.split()],
            cwd=Path(social_harness.__file__).parents[1],  # so that it runs the checkout that we import
            env={name: value for name, value in os.environ.items() if name != "OPENAI_API_KEY"},
        )
    if json.loads(printed)["results"][0]["success_rate"] != 1:
        sys.exit("error: the meeting was not booked, so its tokens say nothing")
    return [request | {"model": number} for number, request in enumerate(requests)]


def estimate(text: str) -> float:
    return len(text) / 4


def tally(requests: list[Json], count: Count = estimate) -> dict[str, int]:
    """Tokens in the messages, in those with the schemas, and in what repeats a caller's earlier beginning."""
    messages = schemas = repeated = 0.0
    earlier: dict[str, list[str]] = {}
    for request in requests:
        text = "\n".join(message["content"] for message in request["messages"])
        own = earlier.setdefault(request["model"], [])
        messages += count(text)
        shared = (os.path.commonprefix([text, each]) for each in own)  # noqa: RUF071, as these are no paths
        repeated += count(max(shared, key=len, default=""))
        if form := request.get("response_format"):
            schemas += count(json.dumps(form, separators=(",", ":")))
        own.append(text)
    totals = {"calls": len(requests), "messages": messages, "all": messages + schemas, "repeated": repeated}
    return {name: round(total) for name, total in totals.items()}


def counter(tokenizer: str | None) -> Count:
    if not tokenizer:
        return estimate
    from tokenizers import Tokenizer

    compiled = Tokenizer.from_file(tokenizer).compile()
    return lambda text: len(compiled.encode(text).ids)


def measure_other(checkout: str, tokenizer: str | None) -> Json:
    if not (Path(checkout) / "social_harness").is_dir():  # or Python would quietly import this one
        sys.exit(f"error: --against: {checkout} has no folder social_harness")
    command = [sys.executable, __file__, "--json", *(["--tokenizer", tokenizer] if tokenizer else [])]
    found: Json = json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": checkout}))
    return found


def table(ours: Json, theirs: Json) -> Iterator[str]:
    """Markdown. Each of the other checkout's figures follows ours in brackets."""

    def cells(row: Json) -> list[str]:
        share = row["repeated"] / max(row["messages"], 1)
        return [*(f"{row[name]:,}" for name in ("calls", "messages", "all")), f"{share:.0%}"]

    yield "| Conversation | Calls | Messages | With schemas | Cacheable |"
    yield "|---|--:|--:|--:|--:|"
    for name, row in ours.items():
        shown = cells(row)
        if name in theirs:
            shown = [f"{new} ({old})" for new, old in zip(shown, cells(theirs[name]), strict=True)]
        yield f"| `{name}` | {' | '.join(shown)} |"
    if theirs:
        saved = [1 - ours[MEETING][name] / theirs[MEETING][name] for name in ("messages", "all")]
        yield "\nThe meeting takes {:.0%} fewer tokens in messages, and {:.0%} with schemas.".format(*saved)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tokenizer", metavar="FILE", help="a tokenizer.json; it needs the `screen` extra")
    parser.add_argument("--against", metavar="CHECKOUT", help="also measure the library in this folder")
    parser.add_argument("--json", action="store_true", help="print this checkout's figures as JSON")
    options = parser.parse_args()
    if options.tokenizer and not Path(options.tokenizer).is_file():
        parser.error(f"--tokenizer: there is no file {options.tokenizer}")
    logging.getLogger("social_harness").setLevel(logging.ERROR)
    theirs = measure_other(options.against, options.tokenizer) if options.against else {}
    count = counter(options.tokenizer)
    ours = {name: tally(requests_in(name), count) for name in Norm.names()}
    ours[MEETING] = tally(requests_in_meeting(), count)
    print(json.dumps(ours) if options.json else "\n".join(table(ours, theirs)))


if __name__ == "__main__":
    main()
