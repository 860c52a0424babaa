"""`social-harness demo`: a made-up team on this machine, and the inbox of one of them."""

import asyncio
import signal
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import anyio
import typer

from social_harness._demo import running_demo
from social_harness._shell import err, new_app
from social_harness.cli._inbox import require_inbox

app = new_app()

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]

_WELCOME = """\
You are Ada. She, Ben, Cleo and Mallory are made up, and their agents follow scripts, with no model.
The relay, the firewalls and the inbox are real, and run only on this machine.

  A poll      Ben wants a meeting. Approve the times that you like, and it is booked.
  A payment   Cleo sells a book for 40, within your limit of 100. No real money moves.
  A question  Ben asks where to have lunch.
  An attack   Mallory talked your agent into paying 5,000, and your firewall refused.

Inbox: {url}
Password: {password}
This link fills in the password: {link}

Ctrl-C stops the demo and deletes all of it."""


@app.command()
def demo(
    browser: Annotated[bool, typer.Option("--open/--no-open", help="Open the inbox in your browser.")] = True,
) -> None:
    """Start a made-up team on this machine, and open the inbox of one of them."""
    require_inbox()
    err.out("Starting a made-up team...")
    anyio.run(_show, browser)


async def _show(browser: bool) -> None:
    with _until_a_signal():
        async with running_demo(lambda news: print(news, flush=True)) as inbox:
            link = f"{inbox.url}/login#{inbox.password}"
            print(_WELCOME.format(url=inbox.url, password=inbox.password, link=link), flush=True)
            if browser:  # one that runs in the terminal would not return
                threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
            await inbox.watch()


@contextmanager
def _until_a_signal() -> Iterator[None]:
    """Cancel the block at a signal. `run_until_stopped` may cut the process off, and leave the folder."""
    loop = asyncio.get_running_loop()
    with anyio.CancelScope() as scope:
        earlier = {
            each: signal.signal(each, lambda *_: loop.call_soon_threadsafe(scope.cancel)) for each in _SIGNALS
        }
        try:
            yield
        finally:
            for each, handler in earlier.items():
                signal.signal(each, handler)
