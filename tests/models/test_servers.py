"""The ways in which servers differ from the API that they claim. All the servers here are mocks."""

import json
import time
from email.utils import formatdate

import anyio
import pytest

from social_harness.models import Model, ModelError, ModelScreen
from tests.models.endpoint import endpoint, fails, says

SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
TEXT = '{"ok": true}'
OK = says(TEXT)


def message(finish="stop", usage=None, **fields):
    return 200, {"choices": [{"message": fields, "finish_reason": finish}], "usage": usage}, {}


def prompt(request):
    return request["messages"][-1]["content"]


async def ask(*script, **settings):
    with endpoint(*script) as server:
        model = Model("tiny", server.url, **settings)
        assert await model.ask("?", SCHEMA) == {"ok": True}
    return model, server.requests


@pytest.fixture
def pauses(monkeypatch):
    """The waits between tries, which are noted in place of being waited."""
    noted = []

    async def note(seconds):
        noted.append(seconds)

    monkeypatch.setattr("social_harness.models._endpoint.sleep", note)
    return noted


@pytest.mark.parametrize(
    "response",
    [
        message(content=[{"type": "thinking", "thinking": [{"text": "{}"}]}, {"type": "text", "text": TEXT}]),
        message(content=[{"type": "reasoning", "text": '{"ok": false}'}, {"text": TEXT[:4]}, TEXT[4:]]),
        message(content=TEXT, reasoning_content='Perhaps {"ok": false}'),
        message(content="", reasoning_content=TEXT),
        message(content=None, reasoning=TEXT),
        message(content=f'Is it {{"ok": false}}?</think>{TEXT}'),
        message(content=f'<thought>{{"ok": false}}</thought>{TEXT}'),
        message(content=f'[THINK]{{"ok": false}}[/THINK]\n```json\n{TEXT}\n```'),
        (200, OK[1] | {"error": None}, {}),
    ],
)
async def test_the_answer_is_told_from_the_thinking(response):
    _, requests = await ask(response)
    assert len(requests) == 1


@pytest.mark.parametrize(
    "response",
    [
        message("length", content=""),
        message("length", content=f"<think>Perhaps {TEXT}, or"),
        message("length", content=None, reasoning_content=TEXT),
        (200, {"choices": [{"finish_reason": "MAX_TOKENS"}]}, {}),
    ],
)
async def test_a_reply_that_is_cut_off_says_what_to_raise(response):
    with endpoint(response) as server, pytest.raises(ModelError, match=r"(?s)at 6000 tokens.*`max_tokens`"):
        await Model("tiny", server.url).ask("?", SCHEMA)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "response", [message("content_filter"), message(content=[{"type": "refusal", "refusal": "No."}])]
)
async def test_a_refusal_is_not_asked_again(response):
    with endpoint(response) as server, pytest.raises(ModelError, match="declined"):
        await Model("tiny", server.url).ask("?", SCHEMA)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("usage", "counted"),
    [
        ({"completion_tokens": 9, "total_tokens": 135}, (32, 103)),
        ({"completion_tokens": 9, "completion_tokens_details": {"reasoning_tokens": 94}}, (32, 103)),
        ({"completion_tokens": 103, "completion_tokens_details": {"reasoning_tokens": 94}}, (32, 103)),
        ({"completion_tokens": 9, "total_tokens": 41, "reasoning_tokens": 94}, (32, 103)),
        ({"completion_tokens": 9, "total_tokens": 1}, (32, 9)),
        ({"prompt_tokens": None, "input_tokens": 30.0, "output_tokens": 7}, (30, 7)),
        ({"prompt_tokens": None, "total_tokens": 100}, (7, 93)),
    ],
)
async def test_reasoning_is_charged_once_as_output(usage, counted):
    model, _ = await ask(message(content=TEXT, usage={"prompt_tokens": 32} | usage), output_price=1e6)
    assert (model.usage.input_tokens, model.usage.output_tokens, model.usage.money) == (*counted, counted[1])


async def test_thinking_is_charged_even_if_the_server_counts_nothing():
    model, _ = await ask(message(content=TEXT, reasoning_content="hmm " * 500))
    assert model.usage.output_tokens >= 500


@pytest.mark.parametrize("unguided", ["Yes, it is fine.", '{"answer": "yes"}', ""])
async def test_a_server_that_ignores_the_schema_gets_it_in_the_prompt_from_then_on(unguided):
    spent = []
    with endpoint(lambda request: OK if '"boolean"' in prompt(request) else says(unguided)) as server:
        model = Model("tiny", server.url, max_tokens=100)
        for _ in range(2):
            assert await model.ask("?", SCHEMA, spend=lambda *cost: spent.append(cost)) == {"ok": True}
    assert [request["max_tokens"] for request in server.requests] == [100, 95, 100]
    assert spent == [(70, 0), (35, 0)]


async def test_a_screen_works_on_a_server_that_ignores_the_schema():
    with endpoint(lambda got: says({"verdict": "allow"} if "JSON" in prompt(got) else "allow")) as server:
        assert (await ModelScreen(Model("tiny", server.url))("See you on Tuesday", "Be kind.")).allowed


async def test_an_open_schema_goes_in_the_prompt_for_that_call_alone():
    counts = {"type": "object", "additionalProperties": {"type": "integer"}}
    with endpoint(says({"ok": {"tea": 2}}), OK) as server:
        model = Model("tiny", server.url)
        assert await model.ask("?", SCHEMA | {"properties": {"ok": counts}}) == {"ok": {"tea": 2}}
        await model.ask("?", SCHEMA)
    opened, closed = server.requests
    assert "response_format" not in opened and json.dumps(counts) in prompt(opened)
    assert "response_format" in closed and prompt(closed) == "?"


@pytest.mark.parametrize(
    ("field", "response"),
    [
        ("seed", (400, [{"error": {"message": 'Unknown name "seed": Cannot find field.'}}], {})),
        ("seed", (422, {"detail": [{"type": "extra_forbidden", "loc": ["body", "seed"]}]}, {})),
        ("seed", (200, {"error": {"type": "invalid_request_error", "message": "no seed, please"}}, {})),
        ("temperature", fails(400, "Unsupported value: 'temperature' does not support 0 with this model.")),
        ("max_tokens", fails(400, "Unrecognized request argument supplied: max_tokens")),
        ("max_tokens", fails(400, "<BadRequest> To limit the reply, use 'max_completion_tokens' instead.")),
    ],
)
async def test_a_field_that_is_refused_by_name_is_left_out_from_then_on(field, response, caplog):
    with endpoint(lambda request: response if field in request else OK) as server:
        model = Model("tiny", server.url, options={"temperature": 0, "top_p": 1})
        for _ in range(2):
            assert await model.ask("?", SCHEMA, seed=1) == {"ok": True}
    _, _, last = server.requests
    assert last.keys() >= {"seed", "temperature", "top_p", "response_format"} - {field}
    assert last.get("max_tokens", last.get("max_completion_tokens")) == 6000
    assert caplog.text.count(f"`{field}`") == (field != "max_tokens")


async def test_an_option_that_may_protect_the_prompt_is_never_dropped():
    with endpoint(fails(400, "Unknown field: store")) as server, pytest.raises(ModelError, match="store"):
        await Model("tiny", server.url, options={"store": False}).ask("?", SCHEMA)
    assert len(server.requests) == 1


async def test_giving_things_up_comes_to_an_end_and_a_failure_teaches_nothing():
    with endpoint(fails(400, "schema, seed, system, max_tokens")) as server:
        model = Model("tiny", server.url)
        with pytest.raises(ModelError, match="status 400"):
            await model.ask("?", SCHEMA, system="Be brief.", seed=1)
        server.script = [OK]
        await model.ask("?", SCHEMA, system="Be brief.", seed=1)
    assert len(server.requests) == 6
    assert server.requests[-1]["seed"] == 1 and len(server.requests[-1]["messages"]) == 2


async def test_a_model_with_no_system_role_is_told_in_the_first_message():
    refusal = fails(400, "Developer instruction is not enabled for this model")
    with endpoint(lambda request: refusal if len(request["messages"]) > 1 else OK) as server:
        await Model("tiny", server.url).ask("Well?", SCHEMA, system="Be brief.")
    assert server.requests[-1]["messages"] == [{"role": "user", "content": "Be brief.\n\nWell?"}]


@pytest.mark.parametrize(
    "refusal",
    [
        fails(400, "max_tokens is too large: 6000. This model supports at most 4096 completion tokens"),
        fails(400, "'max_tokens' or 'max_completion_tokens' is too large: 6000."),
        fails(400, "This model's maximum context length is 4096 tokens. However, you requested 6121 tokens"),
        fails(422, "`inputs` tokens + `max_new_tokens` must be <= 4096"),
        fails(402, "This request requires more credits, or fewer max_tokens."),
    ],
)
@pytest.mark.parametrize(("room", "caps"), [(4000, [6000, 3000]), (1024, [6000, 3000, 1500, 1024])])
async def test_a_cap_that_a_small_model_cannot_take_is_lowered(refusal, room, caps):
    _, requests = await ask(lambda request: refusal if request["max_tokens"] > room else OK)
    assert [request["max_tokens"] for request in requests] == caps


async def test_a_cap_among_the_options_is_the_only_one_sent():
    model, [request] = await ask(OK, options={"max_completion_tokens": 50})
    assert "max_tokens" not in request and request["max_completion_tokens"] == model.max_tokens == 50


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"code": 429, "message": "Rate limit exceeded upstream"}},
        [{"error": {"code": "503"}}],
        {"error": "the model is loading"},
        {"object": "error", "code": 500},
        {"choices": [{"message": {"content": TEXT}, "error": {"code": 502}}]},
        {"choices": [{"message": {"content": ""}, "finish_reason": "error"}]},
    ],
)
async def test_a_passing_error_inside_a_200_is_tried_again(body, pauses):
    model, requests = await ask((200, body, {}), OK)
    assert (len(requests), len(pauses), model.usage.tokens) == (2, 1, 35)


async def test_a_model_that_fails_half_way_is_paid_for(pauses):
    model, _ = await ask(says("{", finish="error"), OK)
    assert model.usage.tokens == 70


@pytest.mark.parametrize(
    ("response", "words"),
    [
        ((200, {"error": {"code": 401, "message": "sk-abc"}}, {}), "check the API key"),
        ((200, [{"error": {"code": 404, "message": "no such model"}}], {}), "no such model"),
        ((429, {"error": {"code": "insufficient_quota"}}, {}), "insufficient_quota"),
        (fails(429, "Please try again in 2h3m."), "a wait of 7380 seconds"),
    ],
)
async def test_an_error_that_will_not_pass_in_time_is_reported_at_once(response, words):
    with endpoint(response) as server, pytest.raises(ModelError, match=words):
        await Model("tiny", server.url).ask("?", SCHEMA)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("response", "wait_s"),
    [
        (fails(429, Retry_After="2", Retry_After_Ms="1500"), 1.5),
        ((429, [{"error": {"details": [{"retryDelay": "14s"}]}}], {}), 14),
        (
            (429, {"error": {"message": "Retry in 14.6s.", "details": [{"retryDelay": "14s"}]}}, {}),
            14.6,
        ),
        (fails(429, "Limit 6000, used 5990. Please try again in 1m2.5s. Need more?"), 62.5),
        (fails(429, "Please try again in 250ms."), 0.25),
        (fails(429, "Please retry after 20 seconds."), 20),
        ((200, {"error": {"code": 429, "message": "Try again in 1 minute"}}, {}), 60),
    ],
)
async def test_it_waits_as_long_as_the_server_asks(response, wait_s, pauses):
    await ask(response, OK)
    assert pauses == [wait_s]


async def test_it_waits_until_the_date_that_the_server_gives(pauses):
    await ask(fails(503, Retry_After=formatdate(time.time() + 300, usegmt=True)), OK)
    assert pauses == [pytest.approx(300, abs=30)]


async def test_with_no_stated_wait_the_retries_outlast_a_minutes_limit_or_fit_the_deadline(pauses):
    await ask(*[fails(429)] * 3, OK)
    assert pauses[0] < 1 and sum(pauses) > 58
    with anyio.fail_after(20):
        await ask(*[fails(429)] * 3, OK)
    assert max(pauses[3:]) <= 10
