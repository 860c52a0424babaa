"""Writes the home folders of a small team, through the commands, with real servers on loopback.

Eve organises, Fay joins her team, and Gina is Eve's guest. Hal, a contact, has lost his keys and recovered.
The folders are left as a power cut would leave them, while everybody is being asked something.
"""

import io
import json
import os
import shlex
import shutil
import time
from contextlib import AsyncExitStack, closing, contextmanager, redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import anyio

from social_harness import Norm, Relay
from social_harness.cli import main
from social_harness.daily import Home, open_harness
from social_harness.daily._attaching import ToolCall
from social_harness.daily._internal import attached, note_inbox_url, waiting_turns
from social_harness.messaging import serve
from tests.daily.guests import GINA, Mailbox, offer, times
from tests.daily.receivers import receiver
from tests.daily.test_running import until

PASSPHRASE = "battery staple"
SETTINGS = """buffer = "10m"
movable."Focus time" = 3

[[calendar.also]]
file = "private.ics"

[calendar.mail]
url = "{post}"
sender = "agent@example.org"

[mail]
url = "{post}"
sender = "agent@example.org"

[inbox]
url = "https://eve.example.org"
proxy = true
"""


@contextmanager
def time_from(start):
    """Set the real clock of this process, which then runs on. Commands have no virtual one."""
    real = time.time
    ahead = start.timestamp() - real()
    with patch("time.time", lambda: real() + ahead):
        yield


async def type_(home, line):
    """Run a command in that home while the agents go on, and return what it prints."""

    def run():
        with redirect_stdout(io.StringIO()) as out:
            try:
                main([*shlex.split(line), "--home", str(home.path)])
            except SystemExit as stop:
                assert not stop.code, f"{line} failed"
        return out.getvalue().strip()

    return await anyio.to_thread.run_sync(run)


def append(home, text):
    with (home.path / "agent.toml").open("a") as file:
        file.write(text)


async def set_up(eve, fay, scratch, url, post, service):
    """Returns the lines that people were handed."""
    hal, usual = Home(scratch / "hal"), "--tz UTC --hours 'Mon-Sun 09:00-17:00'"
    await type_(eve, f"id new Eve --relay {url} {usual} --email eve@example.org --passphrase")
    shutil.copy(eve.path / "calendar.ics", eve.path / "private.ics")
    append(eve, SETTINGS.format(post=post.url))
    note_inbox_url(eve, "https://eve.example.org")
    lines = {"password": await type_(eve, "inbox --password"), "invitation": await type_(eve, "invite Gus")}
    await type_(eve, "service install --system systemd --env MAIL_PASSWORD --passphrase")

    await type_(fay, f"join {await type_(eve, 'invite Fay')} {usual}")
    append(fay, f'\n[notify]\nurls = ["{service.url}"]\n')

    lines["lost card"] = await type_(hal, f"id new Hal --relay {url} {usual}")
    (hal.path / "agent.key").unlink()
    recovered = await type_(hal, f"id recover --relay {url}")
    await type_(eve, f"contacts add {lines['lost card']}")
    await type_(eve, f"contacts add {shlex.quote(recovered)}")
    return lines


async def begin(home, line):
    await type_(home, f"agent {line} --no-wait")


async def grant_until(end, count, *homes):
    """Grant whatever is asked, until each history has that many conversations with that end."""
    while any(len(ended(home, end)) < count for home in homes):
        for home in homes:
            for id in home.approvals.waiting():
                await type_(home, f"approvals grant {id}")
        await anyio.sleep(0.1)


def ended(home, end):
    return [record.conversation for record in home.history if record.end == end]


async def work(eve, fay, post):
    await until(lambda: "Fay" in eve.contacts())
    await begin(eve, "meet Fay --title Weekly --weeks 3 --place 'Room 4' --agenda Plans")
    await grant_until("booked", 2, eve, fay)  # the first week, and then the others
    await begin(eve, "meet Fay --title Mistake")
    await grant_until("booked", 3, eve, fay)
    await begin(eve, f"cancel {ended(eve, 'booked')[-1]}")
    await grant_until("cancelled", 1, eve, fay)

    await begin(eve, f"meet {GINA} --title Kickoff")
    turn, turns = await post.turn(eve)
    await offer(turns, turn, times(turn)[-1:])
    await until(lambda: sum("Kickoff" in each.events[0]["SUMMARY"] for each in post.invitations) == 2)

    await begin(eve, f"ask Fay {GINA} 'Which venue?' --within 2d")
    await begin(eve, "meet Fay --title Review --within 2d")
    await until(lambda: len(post.tokens) >= 2 and fay.approvals.waiting() and waiting_turns(fay).waiting())
    await anyio.sleep(3)  # for the notifications


async def interrupt(eve, top, folder):
    """Copy the folders while a command and an MCP host are each waiting for an agent that is not running."""

    async def ask_in_vain():
        with suppress(AssertionError):  # it gives up after the copy is made
            await begin(eve, "meet Fay --title Late")

    with attached(eve, [Norm.load("gather")]) as host:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ask_in_vain)
            await until(lambda: list(eve.path.glob("errands/*.question")))
            host.calls.ask("0" * 16, ToolCall("wait_for_turn", "{}"))
            shutil.copytree(top, folder)


async def write(folder):
    with TemporaryDirectory() as scratch, Mailbox() as post, receiver() as service:
        (top := Path(scratch, "team")).mkdir()
        eve, fay = Home(top / "eve"), Home(top / "fay")
        variables = {"SOCIAL_HARNESS_PASSPHRASE": PASSPHRASE, "MAIL_PASSWORD": "made up"}
        variables["XDG_CONFIG_HOME"] = scratch  # where the service files go
        with patch.dict(os.environ, variables), anyio.fail_after(120):
            async with AsyncExitStack() as stack:
                relay = stack.enter_context(closing(Relay(top / "relay.db")))
                url = await stack.enter_async_context(serve(relay, "127.0.0.1:0"))
                lines = await set_up(eve, fay, Path(scratch), url, post, service)
                for home in eve, fay:
                    await stack.enter_async_context(open_harness(Home(home.path)))
                await work(eve, fay, post)
                health = (eve.path / "health.json").read_bytes()
            (eve.path / "health.json").write_bytes(health)  # an agent that stops in good order removes it
            await interrupt(eve, top, folder)
    lines["link"] = f"https://eve.example.org/guest/{post.tokens[-1]}"
    (folder / "handed-out.json").write_text(json.dumps(lines, indent=1) + "\n")
