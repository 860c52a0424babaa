"""A chat completions server on loopback that gives scripted responses."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def says(content, finish="stop", usage=(30, 5)):
    text = content if isinstance(content, str) else json.dumps(content)
    body = {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": finish}]}
    if usage:
        body["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return 200, body, {}


def fails(status, message="", **headers):
    return status, {"error": {"message": message}}, headers


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"path": self.path, "headers": self.headers})
        script = self.server.script
        response = script.pop(0) if len(script) > 1 else script[0]
        status, body, headers = response(request) if callable(response) else response
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *args):
        pass


@contextmanager
def endpoint(*script, host="127.0.0.1", tls=None):
    """Gives the responses in order, and the last from then on. A function is called with the request."""
    with ThreadingHTTPServer((host, 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.script, server.requests = list(script), []
        server.url = f"http://{host}:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
