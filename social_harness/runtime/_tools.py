"""Guarded tools: functions that an agent can call only through the firewall of its current turn."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from decimal import Decimal
from functools import wraps
from typing import Any, TypeVar, cast
from uuid import uuid4

from social_harness._errors import InputError, Invalid, Refused
from social_harness.firewall import Effect
from social_harness.firewall._internal import Gate
from social_harness.runtime._values import as_json

F = TypeVar("F", bound=Callable[..., Any])

GUARDED: dict[str, Collection[str] | None] = {}
"""Every guarded tool in this process, with the names of its arguments, or None if it can have any.

It serves only to find misspelt names in a policy.
"""


def guarded(tool: F) -> F:
    """Make a function an effect, named as the function is and with its arguments as `args`.

    A call during a turn passes that conversation's limits, standing authorities and approvals, and is
    recorded. A call that is refused, or made outside any turn, raises `Refused` and does not run. The
    function keeps its signature, so put this below any framework's own decorator.
    """
    lazy = inspect.isgeneratorfunction(tool) or inspect.isasyncgenfunction(tool)
    if lazy or not (inspect.isfunction(tool) or inspect.ismethod(tool)):
        hint = "put @guarded directly above `def` or `async def`, below a framework's own decorator"
        raise InputError(f"{tool!r:.70} is not a plain or async function", hint=hint)
    name = tool.__name__
    signature = inspect.signature(tool)
    _register(name, signature)

    @wraps(tool)
    def plain(*args: Any, **options: Any) -> Any:
        turn = _current(name)
        effect = turn.effect(name, _arguments(signature, args, options))
        turn.authorise_blocking(effect)
        with turn.watching(effect):
            return tool(*args, **options)

    @wraps(tool)
    async def asynchronous(*args: Any, **options: Any) -> Any:
        turn = _current(name)
        effect = turn.effect(name, _arguments(signature, args, options))
        await turn.authorise(effect)
        with turn.watching(effect):
            return await tool(*args, **options)

    return cast(F, asynchronous if inspect.iscoroutinefunction(tool) else plain)


class ToolAccess:
    """Lets the guarded tools be called during one call of an agent, from any thread or event loop.

    `template` has what every effect of this conversation shares, and `until` ends any wait for an approval.
    """

    def __init__(self, gate: Gate, template: Effect, until: float) -> None:
        self._effects = gate.effects
        self._template = template
        self._until = until
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._over = False

    @contextmanager
    def current(self) -> Iterator[None]:
        """A task or thread that the agent leaves behind keeps our context, but not our permission."""
        token = _access.set(self)
        try:
            yield
        finally:
            self._over = True
            _access.reset(token)

    def effect(self, do: str, args: Mapping[str, Any]) -> Effect:
        return replace(self._template, do=do, args=args, key=f"{self._template.conversation}/tool/{uuid4()}")

    async def authorise(self, effect: Effect) -> None:
        if threading.get_ident() == self._thread:
            await self._authorise(effect)
        else:
            await asyncio.wrap_future(self._at_home(effect))

    def authorise_blocking(self, effect: Effect) -> None:
        if threading.get_ident() != self._thread:
            self._at_home(effect).result()
            return
        self._check_open(effect)
        if doubt := self._effects.check_tool(effect):  # to wait here would stop the harness itself
            raise self._effects.refuse_tool(
                effect,
                f"{doubt}, and a plain function cannot wait for an approval on the event loop; "
                "make it async, or call it in a thread",
            )
        self._effects.record_tool(effect)

    @contextmanager
    def watching(self, effect: Effect) -> Iterator[None]:
        """Tell the firewall if the tool fails, since one that refuses has spent nothing."""
        try:
            yield
        except Exception as error:
            if threading.get_ident() == self._thread and not self._over:
                self._failed(effect, error)
            else:
                with suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._failed, effect, error)
            raise

    def _failed(self, effect: Effect, error: Exception) -> None:
        if not self._over:  # the harness may have stopped, and then the amount stays spent
            self._effects.failed(effect, error)

    async def _authorise(self, effect: Effect) -> None:
        self._check_open(effect)
        if doubt := self._effects.check_tool(effect):
            await self._effects.approve_tool(effect, doubt, self._until)
            self._check_open(effect)
        self._effects.record_tool(effect)

    def _at_home(self, effect: Effect) -> Future[None]:
        """The firewall's records belong to the harness's event loop."""
        self._check_open(effect)
        return asyncio.run_coroutine_threadsafe(self._authorise(effect), self._loop)

    def _check_open(self, effect: Effect) -> None:
        if self._over:
            raise Refused(f"{effect.do} is a guarded tool, and the turn in which it was called is over")


_access: ContextVar[ToolAccess | None] = ContextVar("tool_access", default=None)


def _current(name: str) -> ToolAccess:
    """A thread that has lost its context must not open the gate."""
    if (access := _access.get()) is None:
        raise Refused(
            f"{name} is a guarded tool, and no turn is in context; a thread of your own needs "
            "`contextvars.copy_context().run`"
        )
    return access


def _register(name: str, signature: inspect.Signature) -> None:
    parameters = signature.parameters.values()
    known = GUARDED.get(name, ())
    bag = len(parameters) == 1 and any(_may_be_mapping(each.annotation) for each in parameters)
    any_name = known is None or bag or any(each.kind is each.VAR_KEYWORD for each in parameters)
    GUARDED[name] = None if any_name else {*(known or ()), *signature.parameters}


def _may_be_mapping(annotation: Any) -> bool:
    return annotation not in (int, float, str, "int", "float", "str", inspect.Parameter.empty)


def _arguments(
    signature: inspect.Signature, args: tuple[Any, ...], options: dict[str, Any]
) -> dict[str, Any]:
    """A call's arguments by name, as plain data. Some frameworks pass them all in one mapping or model."""
    bound = signature.bind(*args, **options)
    bound.apply_defaults()
    given: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        given |= value if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD else {name: value}
    plain = {name: _plain(name, value) for name, value in given.items()}
    only = next(iter(plain.values())) if len(plain) == 1 else None
    return only if isinstance(only, dict) else plain


def _plain(name: str, value: Any) -> Any:
    """What JSON cannot hold, such as a framework's context, goes by the name of its type."""
    if isinstance(value, Decimal):  # JSON would make it text, which no limit can read
        return value
    try:
        return as_json(value, name)
    except Invalid:
        return f"<{type(value).__name__}>"
