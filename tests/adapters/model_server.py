"""A scripted model on loopback, behind OpenAI's chat completions API and Anthropic's messages API."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from uuid import uuid4

READ, WRITTEN = 30, 5  # the tokens that every reply is said to cost


class Call(NamedTuple):
    tool: str
    arguments: dict


@contextmanager
def model_server(script):
    """`script(request)` gives a text, a `Call` or a list of parallel ones. If it raises, so does the API."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.script, server.requests, server.closing = script, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


def moving(choose):
    """A script that answers with `choose(request)` as the move, in whichever way the request asks for it."""

    def script(request):
        answer = {"move": choose(request)}
        tool = next((name for name, schema in _tools(request) if "move" in schema["properties"]), None)
        return Call(tool, answer) if tool else f"```json\n{json.dumps(answer)}\n```"

    return script


def offered(request):
    """The JSON Schema of each act that the request offers, wherever its runtime put them."""
    schemas = [schema for _, schema in _tools(request)]
    if form := request.get("response_format"):
        schemas.append(form["json_schema"]["schema"])
    if not schemas:
        schemas.append(json.JSONDecoder().raw_decode(prompt(request).rpartition("fits this schema:\n")[2])[0])
    moves = schemas[0]["properties"]["move"]
    return moves.get("anyOf", [moves])  # pydantic-ai unwraps a choice of one


def prompt(request):
    contents = [message["content"] for message in request["messages"] if message["role"] == "user"]
    parts = [part for each in contents for part in ([{"text": each}] if isinstance(each, str) else each)]
    return "\n".join(part.get("text", "") for part in parts)


def _tools(request):
    tools = [tool.get("function", tool) for tool in request.get("tools") or ()]
    return [(tool["name"], tool.get("parameters") or tool["input_schema"]) for tool in tools]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        try:
            reply = self.server.script(request)
        except Exception as error:
            problem = {"type": "invalid_request_error", "message": repr(error)}
            return self._send(400, "application/json", json.dumps({"type": "error", "error": problem}))
        if "/messages" in self.path:
            events = [f"event: {each['type']}\ndata: {json.dumps(each)}" for each in _anthropic(reply)]
        elif request.get("stream"):
            events = [f"data: {json.dumps(_openai(reply, 'delta'))}", "data: [DONE]"]
        else:
            return self._send(200, "application/json", json.dumps(_openai(reply, "message")))
        return self._send(200, "text/event-stream", "".join(f"{event}\n\n" for event in events))

    def _send(self, status, kind, body):
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


def _calls(reply):
    return [reply] if isinstance(reply, Call) else reply if isinstance(reply, list) else []


def _openai(reply, key):
    message, finish = {"role": "assistant", "content": reply}, "stop"
    if functions := [{"name": each.tool, "arguments": json.dumps(each.arguments)} for each in _calls(reply)]:
        calls = [
            {"index": index, "id": uuid4().hex, "type": "function", "function": function}
            for index, function in enumerate(functions)
        ]
        message, finish = {**message, "content": None, "tool_calls": calls}, "tool_calls"
    return {
        "id": uuid4().hex,
        "object": "chat.completion" if key == "message" else "chat.completion.chunk",
        "created": 1,
        "model": "scripted",
        "choices": [{"index": 0, key: message, "finish_reason": finish}],
        "usage": {"prompt_tokens": READ, "completion_tokens": WRITTEN, "total_tokens": READ + WRITTEN},
    }


def _anthropic(reply):
    blocks = [
        (
            {"type": "tool_use", "id": uuid4().hex, "name": call.tool, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)},
        )
        for call in _calls(reply)
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": reply})]
    content = [
        event
        for index, (block, delta) in enumerate(blocks)
        for event in (
            {"type": "content_block_start", "index": index, "content_block": block},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        )
    ]
    stop = "tool_use" if _calls(reply) else "end_turn"
    message = {"id": uuid4().hex, "type": "message", "role": "assistant", "model": "scripted", "content": []}
    return [
        {
            "type": "message_start",
            "message": {**message, "usage": {"input_tokens": READ, "output_tokens": 0}},
        },
        *content,
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": WRITTEN}},
        {"type": "message_stop"},
    ]
