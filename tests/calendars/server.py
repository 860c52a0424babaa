"""Servers on loopback: a real one for CalDAV, and a scripted one."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from email.message import Message
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import httpx


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def radicale(folder, *users):
    """Yields its address. Every user's password is "secret"."""
    url = f"http://127.0.0.1:{free_port()}"
    (folder / "users").write_text("".join(f"{user}:secret\n" for user in users))
    options = {
        "server-hosts": url.removeprefix("http://"),
        "storage-filesystem-folder": folder / "store",
        "auth-type": "htpasswd",
        "auth-htpasswd-filename": folder / "users",
        "auth-htpasswd-encryption": "plain",
        "auth-delay": 0,
        "logging-level": "error",
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    with subprocess.Popen([sys.executable, "-m", "radicale", "--config", "", *flags]) as server:
        try:
            while not _answers(url):
                assert server.poll() is None, "Radicale did not start"
                time.sleep(0.05)
            yield url
        finally:
            server.kill()


def _answers(url):
    try:
        return httpx.get(url, trust_env=False)
    except httpx.TransportError:
        return False


def request(method, url, user, content=None):
    return httpx.request(
        method, url, auth=(user, "secret"), content=content, trust_env=False
    ).raise_for_status()


class Asked(NamedTuple):
    method: str
    path: str
    headers: Message
    body: str


@contextmanager
def web(answer, *, port=0, tls=None):
    """A scripted server, with its `url` and all that it was `asked`.

    `answer(asked)` gives a status, a body and perhaps headers, or None to hang up.
    """

    class Handler(BaseHTTPRequestHandler):
        def serve(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
            server.asked.append(asked := Asked(self.command, self.path, self.headers, body))
            if not (reply := answer(asked)):
                return
            status, text, headers = (*reply, {})[:3]
            self.send_response(status)
            for name, value in {"Content-Length": len(text.encode()), **headers}.items():
                self.send_header(name, str(value))
            with suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(text.encode())

        do_GET = do_PUT = do_DELETE = do_PROPFIND = do_PROPPATCH = do_REPORT = serve

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@cache
def _client():
    return httpx.Client(trust_env=False)


def passed_on(asked, url):
    """The answer that the server at `url` gives, for a scripted server that stands in front of it."""
    headers = {name: value for name, value in asked.headers.items() if name.lower() != "host"}
    reply = _client().request(asked.method, url + asked.path, headers=headers, content=asked.body)
    return (
        reply.status_code,
        reply.text,
        {name: reply.headers[name] for name in reply.headers.keys() & {"etag"}},
    )
