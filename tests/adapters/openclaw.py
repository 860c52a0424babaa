"""Has a real OpenClaw book a meeting through `social-harness mcp`, with a scripted model on loopback.

    npm install openclaw
    python -m tests.adapters.openclaw node_modules/.bin/openclaw

It is too large for CI. It runs in a temporary home, with the settings that docs/runtimes.md gives.
"""

import json
import os
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from social_harness import audit
from social_harness.adapters import McpHost
from social_harness.daily import Home
from tests.adapters.meetings import SLOTS, ada_at_home, approving, booked, command, sensible
from tests.adapters.model_server import Call, model_server

PAGE = Path(__file__).parents[2] / "docs/runtimes.md"
SKILL = "skills/social-harness/SKILL.md"
TOOL = "social-harness__"


def follow_the_skill(request):
    """The scripted model. Each choice rests on the last result that OpenClaw passed on."""
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    if not results:
        return Call("read", {"path": SKILL})
    if len(results) == 1:
        assert "wait_for_turn" in results[0], results[0]
        return Call(f"{TOOL}find_slots", {"start": SLOTS[0], "end": SLOTS[3], "minutes": 60})
    last = json.JSONDecoder().raw_decode(results[-1], results[-1].index('{"'))[0]
    if "slots" in last:
        terms = {"roles": {"invitees": ["Bo"]}, "params": {"slots": last["slots"]}}
        return Call(f"{TOOL}open_conversation", {"norm": "group-meeting", **terms})
    if last["status"] == "your turn":
        return Call(f"{TOOL}submit_move", {"turn": last["turn"], "move": sensible(last["schema"]["anyOf"])})
    return f"The meeting is {last['end']}." if "end" in last else Call(f"{TOOL}wait_for_turn", {})


def settings(home, url):
    documented = json.loads(re.search(r"```json\n(.*?)```", PAGE.read_text(), re.DOTALL)[1])
    documented["mcp"]["servers"]["social-harness"] |= command(home)
    model = {"id": "scripted", "name": "Scripted", "contextWindow": 200_000, "maxTokens": 4096}
    provider = {"baseUrl": f"{url}/v1", "apiKey": "not-a-key", "api": "openai-completions", "models": [model]}
    return documented | {
        "models": {"providers": {"loopback": provider}, "catalogRefresh": {"enabled": False}},
        "agents": {"defaults": {"model": {"primary": "loopback/scripted"}}},
        "update": {"checkOnStart": False},
    }


async def main(openclaw, folder):
    workspace, config = folder / "workspace", folder / "openclaw.json"
    (workspace / SKILL).parent.mkdir(parents=True)
    (workspace / SKILL).write_text(McpHost.skill())
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "OPENCLAW_NO_AUTO_UPDATE": "1",
        "DO_NOT_TRACK": "1",
    }
    with model_server(follow_the_skill) as model, anyio.fail_after(600):
        async with ada_at_home(folder / "ada") as (home, bo, calendar), approving(home):
            config.write_text(json.dumps(settings(home, model.url)))
            words = [
                openclaw,
                "agent",
                "exec",
                "Book an hour with Bo.",
                "--config",
                config,
                "--cwd",
                workspace,
            ]
            await anyio.run_process(words, env=env, stdout=None, stderr=None)
            outcome = await anext(bo.outcomes())

    first = model.requests[0]
    tools = sorted(tool["function"]["name"] for tool in first["tools"])
    assert [name for name in tools if not name.startswith(TOOL)] == ["read"], tools
    assert SKILL in json.dumps(first["messages"]), "OpenClaw did not offer the skill"
    assert booked(Home(home.path).calendar()) == booked(calendar) == [SLOTS[1]]
    assert audit(outcome.transcript).sound
    print(
        f"{outcome.end} at {SLOTS[1]} in both calendars after {len(model.requests)} model calls; audit: sound"
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with TemporaryDirectory() as temporary:
        anyio.run(main, sys.argv[1], Path(temporary))
