"""Sets up the OpenTelemetry SDK from the standard variables. Without them, nothing is imported or sent.

The variables are often set for a whole machine, so one that we cannot honour is a warning, not an error.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from social_harness._errors import InputError, suggest
from social_harness._telemetry import captures_content

_PROTOCOLS = {"http/protobuf": "http", "grpc": "grpc"}


@contextmanager
def exporting() -> Iterator[None]:
    """Export spans and metrics while the block runs, and flush them as it ends."""
    with ExitStack() as providers:
        for signal, start in (("TRACES", _start_traces), ("METRICS", _start_metrics)):
            try:
                if names := _exporter_names(signal):
                    providers.callback(start(names).shutdown)
            except (ImportError, ValueError) as error:
                cause = str(error)
                if isinstance(error, ImportError):
                    cause += '\nhint: in the project\'s folder, run: pip install ".[otel]"'
                print(f"warning: {signal.lower()} are not exported: {cause}", file=sys.stderr)
        yield


def _exporter_names(signal: str) -> set[str]:
    if _setting("SDK_DISABLED") == "true":
        return set()
    chosen = _setting(f"{signal}_EXPORTER") or ("otlp" if _otlp(signal, "ENDPOINT") else "")
    names = {name.strip() for name in chosen.split(",")} - {"", "none"}
    if unknown := names - {"otlp", "console"}:
        hint = suggest(min(unknown), ["otlp", "console", "none"])
        raise InputError(f"{min(unknown)!r} is unknown", place=f"OTEL_{signal}_EXPORTER", hint=hint)
    return names


def _start_traces(names: set[str]) -> Any:
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider, export

    class OwnSpans(TracerProvider):  # type: ignore[misc]
        """Exports only our own spans. Frameworks trace themselves too, and some put messages in theirs."""

        def get_tracer(self, instrumenting_module_name: str, *args: Any, **options: Any) -> Any:
            if instrumenting_module_name == "social_harness" or captures_content():
                return super().get_tracer(instrumenting_module_name, *args, **options)
            return trace.NoOpTracer()

    provider = OwnSpans(resource=_resource(), shutdown_on_exit=False)
    if "otlp" in names:
        exporter = _otlp_module("TRACES", "trace_exporter").OTLPSpanExporter()
        provider.add_span_processor(export.BatchSpanProcessor(exporter))
    if "console" in names:  # standard output belongs to `--json` and to MCP
        provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter(out=sys.stderr)))
    trace.set_tracer_provider(provider)
    return provider


def _start_metrics(names: set[str]) -> Any:
    from opentelemetry import metrics
    from opentelemetry.sdk.metrics import MeterProvider, export

    exporters = [_otlp_module("METRICS", "metric_exporter").OTLPMetricExporter()] if "otlp" in names else []
    exporters += [export.ConsoleMetricExporter(out=sys.stderr)] if "console" in names else []
    readers = [export.PeriodicExportingMetricReader(exporter) for exporter in exporters]
    provider = MeterProvider(readers, resource=_resource(), shutdown_on_exit=False)
    metrics.set_meter_provider(provider)
    return provider


def _resource() -> Any:
    from opentelemetry.sdk.resources import Resource

    resource = Resource.create()
    if resource.attributes["service.name"].startswith("unknown_service"):
        return resource.merge(Resource({"service.name": "social-harness"}))
    return resource


def _otlp_module(signal: str, name: str) -> Any:
    protocol = _otlp(signal, "PROTOCOL") or "http/protobuf"
    if protocol not in _PROTOCOLS:
        raise InputError(f"the OTLP protocol {protocol!r} is unknown", hint=suggest(protocol, _PROTOCOLS))
    try:
        return import_module(f"opentelemetry.exporter.otlp.proto.{_PROTOCOLS[protocol]}.{name}")
    except ImportError:
        package = f"opentelemetry-exporter-otlp-proto-{_PROTOCOLS[protocol]}"
        raise InputError(f"{protocol} needs another package", hint=f"run: pip install {package}") from None


def _otlp(signal: str, name: str) -> str:
    return _setting(f"EXPORTER_OTLP_{signal}_{name}") or _setting(f"EXPORTER_OTLP_{name}")


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()
