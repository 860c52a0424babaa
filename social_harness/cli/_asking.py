"""The commands of `social-harness agent` that put questions to others, and answer theirs."""

from collections.abc import Callable

COMMANDS: list[Callable[..., None]] = []
