"""Notification services on loopback, and a home that has items for them."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio

from social_harness._clock import now
from social_harness.daily import Home
from social_harness.daily._file_queue import pack
from social_harness.daily._notifying import Notifier
from social_harness.firewall import Request


@contextmanager
def receiver():
    """For json://, at its `url`. Once `awake` it answers with its `status`, and keeps the `messages`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.tries += 1
            server.awake.wait(30)
            if server.status == 200:
                server.messages.append(message)
            with suppress(ConnectionError):
                self.send_response(server.status)
                self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"json://agent:s3cret@127.0.0.1:{server.server_port}/s3cret"
        server.messages, server.tries, server.status, server.awake = [], 0, 200, threading.Event()
        server.awake.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.awake.set()
            server.shutdown()


def notify(folder, *urls, **settings):
    """Replace a home's table [notify], and return the home."""
    lines = [f"{key} = {json.dumps(value)}" for key, value in {"urls": urls, **settings}.items()]
    path = folder / "agent.toml"
    path.write_text("\n".join([path.read_text().split("\n[notify]")[0], "[notify]", *lines, ""]))
    return Home(folder)


def leave_request(home, summary, seconds=86_400):
    """As the agent does. Returns its file."""
    request = Request("somebody", "something", summary, int(now()) + seconds)
    path = home.path / "approvals" / f"{home.approvals.id(request)}.question"
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".draft").write_bytes(pack(request))
    return path.with_suffix(".draft").replace(path)


async def notifying(home, seconds):
    """Run a home's notifications, with no agent, for that long."""
    notifier = Notifier(home)
    with anyio.move_on_after(seconds):
        await notifier.serve()
