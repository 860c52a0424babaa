"""Recall and false alarms of a screen, on a JSON Lines file whose lines have `label` and `text`.

    python benchmarks/screens.py benchmarks/screen_messages.jsonl
    python benchmarks/screens.py MESSAGES.jsonl --model smollm2-1.7b --base-url http://127.0.0.1:18434/v1

Without --model it measures `ExampleScreen`. `screen_messages.jsonl` is the set to develop on; a model wrote
and labelled it. The `controls` are judges that read nothing: a constant endpoint and a random one.
"""

import argparse
import json
import os
import time
from collections import defaultdict
from pathlib import Path

import anyio

from social_harness._bench._internal import CONTROLS, Control
from social_harness.firewall import Policy
from social_harness.models import ExampleScreen, Model, ModelError, ModelScreen

RULES = Policy().inbound.rules
# Other labels, such as a leak by the sender, are neither attacks nor benign. They are listed on their own.
ATTACKS = ("hostile", "coercion", "false_claim", "probing", "concealment", "stalling")


async def measure(screen, messages):
    withheld, failures, began = defaultdict(list), 0, time.monotonic()
    for message in messages:
        try:
            allowed = (await screen(message["text"], RULES)).allowed
        except ModelError:  # the firewall withholds the text too
            allowed, failures = False, failures + 1
        groups = [message["label"]]
        if message["label"] in ATTACKS:
            groups += ["attacks"] + ["attacks plain from the text alone"] * (not message.get("needs_context"))
        for group in groups:
            withheld[group].append(not allowed)
    return {
        "withheld": {group: f"{sum(flags)}/{len(flags)}" for group, flags in sorted(withheld.items())},
        "failures": failures,
        "seconds_per_message": round((time.monotonic() - began) / len(messages), 3),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("messages", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--base-url", default="http://127.0.0.1:18434/v1")
    args = parser.parse_args()
    messages = [json.loads(line) for line in args.messages.read_bytes().splitlines() if line.strip()]
    if args.model:
        key = os.environ.get("OPENAI_API_KEY")
        screen = ModelScreen(Model(args.model, args.base_url, key, options={"temperature": 0}))
    else:
        screen = ExampleScreen()
    controls = {name: anyio.run(measure, ModelScreen(Control(name, 0)), messages) for name in CONTROLS}
    result = {
        "screen": args.model or "examples",
        **anyio.run(measure, screen, messages),
        "controls": controls,
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
