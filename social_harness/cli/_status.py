"""`social-harness agent status`."""

from collections.abc import Callable

COMMANDS: list[Callable[..., None]] = []
