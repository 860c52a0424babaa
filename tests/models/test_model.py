import socket
import sys
import time
import traceback

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from social_harness._errors import InputError
from social_harness.models import Model, ModelError, Usage
from tests.models.endpoint import endpoint, fails, says

KEY = "sk-not/a-real-key"
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
OK = says({"ok": True})


def sent_schema(request):
    return request["response_format"]["json_schema"]["schema"]


async def test_asks_and_accounts():
    spent = []
    with endpoint(OK) as server:
        model = Model("tiny", server.url, f"{KEY}\n", input_price=2, output_price=8, options={"top_p": 0.5})
        reply = await model.ask("Well?", SCHEMA, system="Be brief.", seed=7, spend=lambda *a: spent.append(a))
    [request] = server.requests
    assert reply == {"ok": True}
    assert request["headers"]["Authorization"] == f"Bearer {KEY}"
    assert [message["content"] for message in request["messages"]] == ["Be brief.", "Well?"]
    assert (request["model"], request["seed"], request["top_p"]) == ("tiny", 7, 0.5)
    assert model.usage == Usage(1, 30, 5, 0.0001)
    assert spent == [(35, 0.0001)]


@pytest.mark.parametrize(("suffix", "query"), [("/", ""), ("/chat/completions", ""), ("?v=1", "?v=1")])
async def test_base_urls_as_people_write_them(suffix, query):
    with endpoint(OK) as server:
        await Model("tiny", f" {server.url}{suffix} ").ask("?", SCHEMA)
    assert server.requests[0]["path"] == f"/v1/chat/completions{query}"


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has only one loopback address")
async def test_a_key_for_any_loopback_address_is_kept_from_the_proxy(monkeypatch):
    with endpoint(OK, host="127.0.1.1") as server, endpoint(OK) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        await Model("tiny", server.url, KEY).ask("?", SCHEMA)
    assert (len(server.requests), proxy.requests) == (1, [])


async def test_schemas_are_made_strict_and_replies_restored():
    slots = {"type": "array", "items": {"enum": ["a", "b"]}, "uniqueItems": True}
    offer = {"act": {"const": "offer"}, "slots": slots, "note": {"type": "string", "maxLength": 9000}}
    moves = [
        {"properties": {"act": {"const": "pass"}, "slots": {"type": "array"}}, "required": ["act"]},
        {"properties": offer, "required": ["act", "slots"]},
    ]
    schema = {"type": "object", "properties": {"move": {"anyOf": moves}}, "required": ["move"]}
    with endpoint(says({"move": {"act": "offer", "slots": ["b", "a", "b"], "note": None}})) as server:
        reply = await Model("tiny", server.url).ask("?", schema)
    assert reply == {"move": {"act": "offer", "slots": ["b", "a"]}}
    assert sent_schema(server.requests[0])["properties"]["move"]["anyOf"][1] == {
        "type": "object",
        "properties": {
            "act": {"type": "string", "enum": ["offer"]},
            "slots": {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}, "maxItems": 2},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        },
        "required": ["act", "slots", "note"],
        "additionalProperties": False,
    }


async def test_asks_for_less_when_the_server_objects():
    schema = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 3}}, "required": ["n"]}
    with endpoint(
        fails(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        fails(400, "Invalid schema: 'maximum' is not permitted"),
        fails(422, "This response_format type is unavailable"),
        says('<think>{"n": 9}?</think>\n```json\n{"n": 2}\n```'),
    ) as server:
        assert await Model("tiny", server.url).ask("?", schema) == {"n": 2}
    _, bounded, plain, prompted = server.requests
    assert "max_tokens" not in bounded and bounded["max_completion_tokens"] == 6000
    assert sent_schema(bounded)["properties"]["n"] == {"type": "integer", "maximum": 3}
    assert sent_schema(plain)["properties"]["n"] == {"type": "integer"}
    assert "response_format" not in prompted and '"maximum": 3' in prompted["messages"][0]["content"]


async def test_really_waits_as_long_as_the_server_asks_even_on_the_virtual_clock():
    past = "Wed, 21 Oct 2015 07:28:00 GMT"
    with endpoint(fails(429, Retry_After="0.7"), fails(503, Retry_After=past), OK) as server:
        began = time.monotonic()
        assert await Model("tiny", server.url).ask("?", SCHEMA) == {"ok": True}
    assert time.monotonic() - began >= 0.7
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("response", "requests", "words"),
    [
        (fails(429, Retry_After="86400"), 1, "status 429"),
        (fails(500, f"bad header Bearer {KEY}\x1b[2J", Retry_After="0"), 4, "Bearer [key]"),
        (fails(401, f"Incorrect API key: {KEY[:12]}..."), 1, "check the API key"),
        (fails(404, "no such model"), 1, "check the model's name"),
        (fails(307, Location="/elsewhere"), 1, "status 307"),
        ((200, b"<html>", {}), 1, "not a chat completion"),
        ((200, b" " * (2 << 20), {}), 1, "over the limit"),
        ((200, {"choices": []}, {}), 1, "declined"),
        (says("[1, 2]"), 2, "not a JSON object"),
        (says('{"a":' * 99 + "1" + "}" * 99), 2, "not a JSON object"),
    ],
)
async def test_failures_are_clear_and_never_show_the_key(response, requests, words):
    with endpoint(response) as server, pytest.raises(ModelError) as failure:
        await Model("tiny", f"{server.url}?key={KEY}", KEY).ask("?", SCHEMA)
    assert words in str(failure.value)
    assert KEY[:12] not in "".join(traceback.format_exception(failure.value))
    assert len(server.requests) == requests


async def test_a_useless_reply_is_paid_for_even_if_the_server_counts_nothing():
    with endpoint(says('{"ok": tr', finish="length", usage=None)) as server:
        model = Model("tiny", server.url, max_tokens=4)
        with pytest.raises(ModelError, match="cut off at 4 tokens"):
            await model.ask("word " * 400, SCHEMA)
    assert model.usage.calls == 1 and model.usage.input_tokens >= 400


async def test_a_server_that_is_down_or_mute():
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{port.getsockname()[1]}/v1"
        with pytest.raises(ModelError, match="cannot reach it"):
            await Model("tiny", url, retries=1).ask("?", SCHEMA)
        port.listen()
        with pytest.raises(ModelError, match=r"no reply within 0\.1 seconds"):
            await Model("tiny", url, timeout=0.1).ask("?", SCHEMA)


@pytest.mark.parametrize(
    "settings",
    [
        {"base_url": "localhost:11434"},
        {"base_url": f"ftp://me:{KEY}@localhost"},
        {"base_url": "http://localhost:99999"},
        {"api_key": f"{KEY}\nsecond line"},
        {"name": " "},
        {"max_tokens": 0},
        {"options": {"stream": True}},
        {"options": {"max_tokens": "many"}},
        {"options": {"stop": object()}},
        {"input_price": float("nan")},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(InputError) as failure:
        Model(**{"name": "tiny", "base_url": "http://localhost/v1"} | settings)
    assert KEY not in str(failure.value)


async def test_spans_follow_the_conventions_and_hold_no_content(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("social_harness._telemetry._enabled", lambda: True)
    monkeypatch.setattr("social_harness._telemetry._tracer", lambda: provider.get_tracer("test"))
    with endpoint(says({"ok": "secret"}), fails(400, "cannot read 'secret'")) as server:
        model = Model("tiny", server.url, KEY)
        await model.ask("secret", SCHEMA)
        with pytest.raises(ModelError):
            await model.ask("secret", SCHEMA)
    good, bad = exporter.get_finished_spans()
    assert (good.name, good.attributes["gen_ai.usage.input_tokens"]) == ("chat tiny", 30)
    assert bad.attributes["error.type"] == "ModelError" and not bad.status.is_ok
    assert not any(word in span.to_json() for span in (good, bad) for word in ("secret", KEY))
