"""Reads the data sets into typed records, so that a fault in one is found before anything is played."""

from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

T = TypeVar("T")

Clock = Annotated[str, msgspec.Meta(pattern=r"^([01]?\d|2[0-4]):[0-5]\d$")]
"""A time of day, such as "9:30"."""


def json_lines(path: Path, kind: type[T]) -> list[T]:
    records = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            records += [msgspec.json.decode(line, type=kind)] if line.strip() else []
        except msgspec.DecodeError as error:
            raise ValueError(f"line {number}: {error}") from None
    return records


def json_file(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None


def yaml_tasks(path: Path, kind: type[T]) -> list[T]:
    """The list under `tasks` in one of SocialReasoning-Bench's files."""
    try:
        import yaml  # here, so that the other benchmarks run without it
    except ImportError:
        raise ValueError('reading it needs PyYAML, which comes with: pip install ".[test]"') from None
    try:
        document = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return msgspec.convert(document, msgspec.defstruct("File", [("tasks", list[kind])])).tasks
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise ValueError(str(error)) from None
