"""Spans and metrics, through the OpenTelemetry API alone.

Nothing is imported or recorded until the program has set up a provider. Attributes are ids, counts and
the names in a norm. Anything that a person or a model wrote, an exception's message included, goes through
`Span.private`, which drops it unless the standard variable for capturing content is set.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

Value = str | int | float | bool | None

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_SCOPE = "social_harness"
_CONVERSATION = "gen_ai.conversation.id"
# Only these label a metric. Other members choose a norm's names, and could make series without end.
_LABELS = {
    f"{_SCOPE}.status",
    f"{_SCOPE}.source",
    f"{_SCOPE}.gate",
    f"{_SCOPE}.decision",
    "gen_ai.operation.name",
    "gen_ai.provider.name",
    "gen_ai.request.model",
    "error.type",
}
_PLACEHOLDERS = ("ProxyTracerProvider", "ProxyMeterProvider", "NoOpTracerProvider", "NoOpMeterProvider")
_SECONDS = tuple(0.01 * 4**power for power in range(13))  # 10 ms to two days: deadlines can be that long
_TOKENS = tuple(4**power for power in range(14))

_conversation: ContextVar[Value] = ContextVar("conversation", default=None)


class Span:
    """Takes the attributes of one traced block. This base class, for when telemetry is off, drops them."""

    def set(self, **attributes: Value) -> None:
        """Record ids, counts and names from a norm; never free text."""

    def private(self, **texts: object) -> None:
        """Record text, if the principal has opted in."""

    def tokens(self, read: int, written: int) -> None:
        """Record a model's input and output tokens."""


_OFF = nullcontext(Span())


def conversation(conversation_id: str, norm: str, **attributes: Value) -> AbstractContextManager[Span]:
    """Trace our part in one conversation. Before leaving the block, `set` its `status` and `end`."""
    if not _enabled():
        return _OFF
    attributes = {_CONVERSATION: conversation_id, **_prefixed(norm=norm, **attributes)}
    return _record("conversation", f"{_SCOPE}.conversation.duration", attributes)


def turn(conversation_id: str, step: str, **attributes: Value) -> AbstractContextManager[Span]:
    """Trace one turn of ours.

    Before leaving the block, `set` its `act` and its `source`: own, forced, fallback or silent.
    """
    if not _enabled():
        return _OFF
    attributes = {_CONVERSATION: conversation_id, **_prefixed(step=step, **attributes)}
    return _record("turn", f"{_SCOPE}.turn.duration", attributes)


def model_call(provider: str, model: str | None, *, operation: str = "chat") -> AbstractContextManager[Span]:
    """Trace a request to a model or, with `operation="invoke_agent"`, one run of a framework's agent."""
    if not _enabled():
        return _OFF
    attributes: dict[str, Value] = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": provider,
        "gen_ai.request.model" if operation == "chat" else "gen_ai.agent.name": model,
    }
    name = f"{operation} {model}" if model else operation
    return _record(name, "gen_ai.client.operation.duration", attributes, client=True)


def verdict(
    gate: str, decision: str, *, conversation_id: str | None = None, reason: str = "", **attributes: Value
) -> None:
    """Trace and count one decision of the firewall's. `gate` and `decision` come from short fixed lists."""
    if _enabled():
        labels = _prefixed(gate=gate, decision=decision)
        with _record("verdict", None, {_CONVERSATION: conversation_id, **labels}) as span:
            span.set(**attributes)
            span.private(reason=reason)
        _verdicts().add(1, labels)


def captures_content() -> bool:
    """Whether the principal has opted in to recording what people and models wrote."""
    return os.environ.get(CAPTURE, "").strip().lower() in ("true", "span_only", "span_and_event")


class _RecordingSpan(Span):
    """Collects attributes, which `_record` hands to OpenTelemetry when the block ends."""

    def __init__(self, attributes: dict[str, Value]) -> None:
        self.attributes = attributes

    def set(self, **attributes: Value) -> None:
        self.attributes |= _prefixed(**attributes)

    def private(self, **texts: object) -> None:
        if captures_content():
            self.set(**{name: str(text) for name, text in texts.items() if text})

    def tokens(self, read: int, written: int) -> None:
        usage = _histogram("gen_ai.client.token.usage", "{token}", _TOKENS)
        for kind, count in (("input", read), ("output", written)):
            self.attributes[f"gen_ai.usage.{kind}_tokens"] = count
            usage.record(count, {**self.labels(), "gen_ai.token.type": kind})

    def labels(self) -> dict[str, Value]:
        """The attributes that may label a metric."""
        return {key: value for key, value in self.attributes.items() if key in _LABELS and value is not None}


@contextmanager
def _record(
    name: str, duration: str | None, attributes: dict[str, Value], *, client: bool = False
) -> Iterator[Span]:
    """Run a block inside an OpenTelemetry span, and add its length to the histogram named `duration`.

    A span that names no conversation belongs to that of the span around it.
    """
    from opentelemetry.trace import SpanKind, StatusCode

    within = attributes.get(_CONVERSATION) or _conversation.get()
    attributes[_CONVERSATION] = within
    recording = _RecordingSpan(attributes)
    began = time.monotonic()
    token = _conversation.set(within)
    kind = SpanKind.CLIENT if client else SpanKind.INTERNAL
    # Left to itself, the API would copy an exception's message into the span.
    with _tracer().start_as_current_span(
        name, kind=kind, record_exception=False, set_status_on_exception=False
    ) as span:
        try:
            yield recording
        except BaseException as error:  # a cancellation too: that is how a deadline shows
            attributes["error.type"] = type(error).__qualname__
            recording.private(error=error)
            span.set_status(StatusCode.ERROR)
            raise
        finally:
            _conversation.reset(token)
            span.set_attributes({key: value for key, value in attributes.items() if value is not None})
            if duration:
                _histogram(duration, "s", _SECONDS).record(time.monotonic() - began, recording.labels())


def _prefixed(**attributes: Value) -> dict[str, Value]:
    """Attributes under this library's namespace, apart from those of the standard conventions."""
    return {f"{_SCOPE}.{name}": value for name, value in attributes.items()}


def _enabled() -> bool:
    """Whether anyone listens. Nobody can have set a provider without importing the API first."""
    trace = sys.modules.get("opentelemetry.trace")
    metrics = sys.modules.get("opentelemetry.metrics")
    if trace and not type(trace.get_tracer_provider()).__name__.endswith(_PLACEHOLDERS):
        return True
    return bool(metrics and not type(metrics.get_meter_provider()).__name__.endswith(_PLACEHOLDERS))


@cache
def _tracer() -> Any:
    from opentelemetry.trace import get_tracer

    return get_tracer(_SCOPE)


@cache
def _meter() -> Any:
    from opentelemetry.metrics import get_meter

    return get_meter(_SCOPE)


@cache
def _histogram(name: str, unit: str, buckets: tuple[float, ...]) -> Any:
    return _meter().create_histogram(name, unit, explicit_bucket_boundaries_advisory=buckets)


@cache
def _verdicts() -> Any:
    return _meter().create_counter(f"{_SCOPE}.verdicts", "{verdict}")
