"""Tools: functions that an agent can call only through the firewall of its current turn.

A tool is given no turn, so it finds one in a context variable, which tasks and most thread pools inherit.
That can go wrong in three ways, and each ends in a refusal. A thread that lost its context finds no turn. A
task that outlives its turn finds one that is over. And what a turn starts for others to use, such as an
AutoGen runtime, is started `without_tools`.
"""

import asyncio
import inspect
import re
import threading
from collections.abc import Callable, Collection, Coroutine, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from decimal import Decimal
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any, TypeVar, cast

import anyio

from social_harness._errors import Error, InputError, Invalid, Refused
from social_harness._json import DEPTH_MAX
from social_harness.firewall import Effect
from social_harness.firewall._internal import Gate
from social_harness.runtime._agent_view import AgentView
from social_harness.runtime._attachments import InSight
from social_harness.runtime._pages import read_page
from social_harness.runtime._repeats import NOT_DONE, Repeats, call_key
from social_harness.runtime._values import as_json, fields_of

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

LOOP_BLOCKED_S = 10  # after this long, the event loop is taken to be waiting for the tool's own thread

GUARDED: dict[str, Collection[str] | None] = {}
"""Every guarded tool in this process, with the names of its arguments, or None if it can have any.

It serves only to find misspelt names in a policy.
"""

_MARK = "_from_guarded_tool"
_SCALARS = {"int", "float", "Decimal", "str", "bool"}
_FRAMEWORKS_OWN = re.compile(
    r"\b(RunContext|RunContextWrapper|ToolContext|ToolRuntime|RunnableConfig|CancellationToken"
    r"|Injected(State|Store|ToolCallId))\b"
)


def guarded(tool: F) -> F:
    """Make a function an effect, named as the function is and with its arguments as `args`.

    A call during a turn passes that conversation's limits, standing authorities and approvals, and is
    recorded. A call that is refused, or made outside any turn, raises `Refused` and does not run. If the
    harness tries a turn again, a call that has already run gives its earlier result, and is not run again.
    The function keeps its signature, so put this below any framework's own decorator.
    """
    lazy = inspect.isgeneratorfunction(tool) or inspect.isasyncgenfunction(tool)
    if lazy or not (inspect.isfunction(tool) or inspect.ismethod(tool)):
        hint = "put @guarded directly above `def` or `async def`, below a framework's own decorator"
        raise InputError(f"{tool!r:.70} is not a plain or async function", hint=hint)
    if tool.__name__ in ("_run", "_arun"):
        hint = "have it call a guarded function that is named as the tool is"
        raise InputError(
            f"a policy could not tell one tool class's `{tool.__name__}` from another's", hint=hint
        )
    guard = _Guard(tool)

    # AutoGen looks up the names in postponed annotations in a function's `__globals__`. So the wrapper is
    # given the tool's, and these two must use no global name of this module.
    def plain(*args: Any, **options: Any) -> Any:
        return guard.call(args, options)

    async def asynchronous(*args: Any, **options: Any) -> Any:
        return await guard.call_async(args, options)

    model = asynchronous if inspect.iscoroutinefunction(tool) else plain
    names = getattr(inspect.unwrap(tool), "__globals__", {})
    return cast(F, update_wrapper(FunctionType(model.__code__, names, closure=model.__closure__), tool))


async def read_attachment(hash: str, page: int = 1) -> str:
    """Read a page of a text file that is attached to this conversation. Give the file's hash."""
    # This is a tool for any framework's model, which reads that docstring. An error is returned as text,
    # since frameworks differ in whether they tell the model of one.
    try:
        return await _current_access("read_attachment").read_attachment(hash, page)
    except Error as error:
        return f"It cannot be read: {error}"


def is_tool_refusal(error: BaseException) -> bool:
    """Whether this is a `Refused` that came out of a guarded tool, from the firewall or from the tool."""
    return hasattr(error, _MARK)


@contextmanager
def without_tools() -> Iterator[None]:
    """No guarded tool can be called in this block, or by a task that it starts, until a turn of its own."""
    token = _access.set(None)
    try:
        yield
    finally:
        _access.reset(token)


def _current_access(tool: str) -> "ToolAccess":
    """The access of the turn in context. Raises `Refused` if there is none, as in a bare thread."""
    if (access := _access.get()) is None:
        raise Refused(
            f"{tool} is a guarded tool, and no turn is in context; a thread of your own needs "
            "`contextvars.copy_context().run`"
        )
    return access


class _Guard:
    """Takes each call of one tool through the firewall."""

    def __init__(self, tool: Callable[..., Any]) -> None:
        self._tool = tool
        self._name = tool.__name__
        self._signature = inspect.signature(tool)
        known, names = GUARDED.get(self._name, ()), _argument_names(self._signature)
        GUARDED[self._name] = None if known is None or names is None else {*known, *names}

    def call(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        with _marking_refusals():
            turn = _current_access(self._name)
            effect = turn.effect(self._name, _arguments(self._signature, args, options))
            if (result := turn.repeated(effect)) is not NOT_DONE:
                return result
            turn.authorise_blocking(effect)
            with turn.watching(effect):
                self._check_unchanged(effect, args, options)
                return turn.repeats.keep(effect, self._tool(*args, **options))

    async def call_async(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        with _marking_refusals():
            turn = _current_access(self._name)
            effect = turn.effect(self._name, _arguments(self._signature, args, options))
            if (result := turn.repeated(effect)) is not NOT_DONE:
                return result
            await turn.authorise(effect)
            with turn.watching(effect):
                self._check_unchanged(effect, args, options)
                return turn.repeats.keep(effect, await self._tool(*args, **options))

    def _check_unchanged(self, effect: Effect, args: tuple[Any, ...], options: dict[str, Any]) -> None:
        """Refuse a call whose arguments are no longer those that the firewall judged.

        The firewall judged a copy, and the tool gets the caller's own objects. `repr` lets NaN equal itself.
        """
        if repr(_arguments(self._signature, args, options)) != repr(effect.args):
            raise Refused("its arguments were changed while the call waited to be authorised")


@contextmanager
def _marking_refusals() -> Iterator[None]:
    try:
        yield
    except Refused as error:
        setattr(error, _MARK, True)
        raise


class ToolAccess:
    """Lets the guarded tools be called during one call of an agent, from any thread or event loop.

    Use it as a context manager around that call. `until` ends any wait for an approval.
    """

    def __init__(self, gate: Gate, view: AgentView, shown: InSight, repeats: Repeats, until: float) -> None:
        self.repeats = repeats
        self._shown = shown
        self._effects = gate.effects
        self._view = view
        self._until = until
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._over = False
        self._questions: set[anyio.CancelScope] = set()  # those that the principal has not answered yet
        self._denied: dict[str, str] = {}  # why, by call

    def __enter__(self) -> None:
        self.repeats.begin_try()
        self._token = _access.set(self)

    def __exit__(self, *raised: object) -> None:
        """A task or thread that the agent leaves behind keeps our context, but not our permission."""
        self._over = True
        for question in self._questions:
            question.cancel()
        _access.reset(self._token)

    def effect(self, do: str, args: Mapping[str, Any]) -> Effect:
        return self._view.tool_call(do, args)

    def repeated(self, effect: Effect) -> Any:
        """The result of the same call in an earlier try at this turn, or `NOT_DONE`."""
        self._check_open(effect.do)
        return self.repeats.earlier(effect)

    async def authorise(self, effect: Effect) -> None:
        await self._run(effect.do, partial(self._authorise, effect))

    async def read_attachment(self, hash: str, page: int) -> str:
        return await self._run("read_attachment", partial(read_page, self._shown.attachments(), hash, page))

    def authorise_blocking(self, effect: Effect) -> None:
        """Like `authorise`, for a plain function. Only in a thread can that wait for an approval."""
        if threading.get_ident() != self._thread:
            self._at_home(effect.do, partial(self._authorise, effect)).result()
            return
        self._check_open(effect.do)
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
            # Only a tool's own refusal says that it changed nothing. It may have paid, and then been
            # refused the tool that sends the receipt.
            failure = (
                Error(f"a tool that it called was refused: {error}") if is_tool_refusal(error) else error
            )
            if threading.get_ident() == self._thread:
                self._failed(effect, failure)
            else:
                with suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._failed, effect, failure)
            raise

    def _failed(self, effect: Effect, error: Exception) -> None:
        if not self._over:  # the harness may have stopped, and then the amount stays spent
            self._effects.failed(effect, error)

    async def _authorise(self, effect: Effect) -> None:
        self._check_open(effect.do)
        if doubt := self._effects.check_tool(effect):
            await self._ask(effect, doubt)
            self._check_open(effect.do)
        self._effects.record_tool(effect)

    async def _ask(self, effect: Effect, doubt: str) -> None:
        """Ask the principal about a call. A no is remembered, since models repeat a call that failed."""
        call = call_key(effect)
        if call in self._denied:
            raise Refused(self._denied[call])
        with anyio.CancelScope() as question, without_tools():  # the approver is not the agent
            self._questions.add(question)
            try:
                await self._effects.approve_tool(effect, doubt, self._until)
            except Refused as error:
                self._denied[call] = str(error)
                raise
            finally:
                self._questions.remove(question)

    async def _run(self, tool: str, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if threading.get_ident() != self._thread:
            return await asyncio.wrap_future(self._at_home(tool, work))
        self._check_open(tool)
        return await work()

    def _at_home(self, tool: str, work: Callable[[], Coroutine[Any, Any, T]]) -> Future[T]:
        """Run `work` in the harness's event loop, which owns the firewall's records, from another thread."""
        self._check_open(tool)
        awake = threading.Event()
        self._loop.call_soon_threadsafe(awake.set)
        if not awake.wait(LOOP_BLOCKED_S):  # or each would wait for the other, and no deadline could end it
            raise Refused(
                f"{tool} is a guarded tool, and the harness's event loop is blocked; "
                "an async agent must await its threads, or else be a plain function"
            )
        return asyncio.run_coroutine_threadsafe(work(), self._loop)

    def _check_open(self, tool: str) -> None:
        if self._over:
            raise Refused(f"{tool} is a guarded tool, and the turn in which it was called is over")


_access: ContextVar[ToolAccess | None] = ContextVar("tool_access", default=None)


# What the firewall sees of a call.


def _arguments(
    signature: inspect.Signature, args: tuple[Any, ...], options: dict[str, Any]
) -> dict[str, Any]:
    """A copy of a call's arguments, by name. Some frameworks pass them all in one mapping or model."""
    bound = signature.bind(*args, **options)
    bound.apply_defaults()
    chosen = [each for each in _chosen(signature) if not _is_frameworks(type(bound.arguments[each.name]))]
    plain = {each.name: _plain(bound.arguments[each.name]) for each in chosen}
    if len(chosen) == 1 and _may_hold_all(chosen[0]) and isinstance(only := plain[chosen[0].name], dict):
        return only
    for each in chosen:
        # A keyword can have the name of a positional-only parameter, and must not hide its value.
        if each.kind is each.VAR_KEYWORD:
            extra = plain.pop(each.name)
            plain |= {f"**{name}" if name in plain else name: value for name, value in extra.items()}
    return plain


def _argument_names(signature: inspect.Signature) -> Collection[str] | None:
    """The names that `_arguments` can give, or None if there is no telling."""
    chosen = _chosen(signature)
    if any(each.kind is each.VAR_KEYWORD for each in chosen):
        return None
    if len(chosen) == 1 and _may_hold_all(chosen[0]):
        return fields_of(chosen[0].annotation)
    return [each.name for each in chosen]


def _chosen(signature: inspect.Signature) -> list[inspect.Parameter]:
    """The parameters that a model fills in.

    A method's object and a framework's context hold keys and whole histories, which belong in no record.
    """
    parameters = list(signature.parameters.values())
    if parameters and parameters[0].name in ("self", "cls"):
        del parameters[0]
    return [each for each in parameters if not _is_frameworks(each.annotation)]


def _is_frameworks(kind: object) -> bool:
    """Whether a type is a framework's own. It goes by name, since no framework may be imported here."""
    return bool(_FRAMEWORKS_OWN.search(str(kind)))


def _may_hold_all(parameter: inspect.Parameter) -> bool:
    """Whether a tool's only parameter may be all its arguments in one. A recipient never is."""
    kind = getattr(parameter.annotation, "__name__", str(parameter.annotation))
    return kind not in _SCALARS and parameter.name.casefold() != "to"


def _plain(value: Any, depth: int = 0) -> Any:
    """A value as plain data. What JSON cannot hold goes by the name of its type.

    A model is read field by field, as the tool will read it, since its serialiser can drop or rewrite any.
    """
    if depth > DEPTH_MAX:
        raise Refused(f"the arguments of a guarded tool are nested more than {DEPTH_MAX} deep")
    if isinstance(value, Decimal):  # JSON would make it text, which no limit can read
        return value
    if (names := fields_of(type(value))) is not None:
        extra = getattr(value, "model_extra", None) or {}
        value = {name: getattr(value, name, None) for name in names} | extra
    if isinstance(value, Mapping):
        return {str(key): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item, depth + 1) for item in value]
    try:
        return as_json(value, "")
    except Invalid:
        return f"<{type(value).__name__}>"
