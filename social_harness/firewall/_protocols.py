"""What others implement for the firewall: effect handlers, resources, stocks and screens."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from social_harness._intervals import Span

PRIOR = "booking"  # the argument by which an effect names an earlier commitment that it changes


@dataclass(frozen=True)
class Effect:
    """One change that the end of a conversation asks of our principal. Members are principal ids."""

    do: str
    args: Mapping[str, Any]
    key: str
    """Names this one effect. It is the same after a restart, so that a handler can tell a repeat."""
    conversation: str = ""
    opener: str = ""
    """Who opened the conversation, and so has authority over whatever this books."""
    counterparties: tuple[str, ...] = ()
    """The other members whom the effect concerns."""
    names: Mapping[str, str] = field(default_factory=dict)
    """Our own name for each member."""
    norm: str = ""
    """The norm's name, which its author can choose freely."""
    norm_hash: str = ""
    """Tells the norm from any other of the same name."""


class Handler(Protocol):
    """Carries out effects. Only the effect gate calls it."""

    @property
    def handles(self) -> Collection[str]:
        """The names of its effects, such as `book`."""

    @property
    def reversible(self) -> bool:
        """Whether its effects can be undone. Others wait until the counterparties endorse the end."""

    def apply(self, effect: Effect) -> Any:
        """Make the change, once for each `effect.key`, or raise `Refused` having changed nothing.

        It may be async. If it is not, it runs in a thread.
        """


@runtime_checkable
class Resource(Handler, Protocol):
    """A handler whose time can be promised, such as a calendar or a room. `params` are the conversation's.

    It may also have a `timeline`, `refresh`, `preference` and `authors`; see docs/limits.md.
    """

    def span(self, value: Any, params: Mapping[str, Any]) -> Span | None:
        """The time that a value would occupy, or None for anything that is not a value of this resource."""

    def available(self, values: Iterable[Any], params: Mapping[str, Any]) -> Collection[Any]:
        """Those of the values that are free."""

    def openings(self, within: Span) -> Iterable[Span]:
        """The free time in a span, of which the disclosure ledger lets others learn a share."""

    def secrets(self) -> Iterable[str]:
        """Phrases that must not leave in free text, such as the titles of events."""

    def authority(self, event: str) -> Collection[str] | None:
        """The principals who may cancel or move a commitment, or None if there is no such commitment.

        `event` is the id of the conversation that booked it, or the resource's own id for it.
        """

    def cancel(self, event: str, start: float) -> Any:
        """Drop the occurrence of `event` that begins at `start`, if there is one. Authority was checked.

        Like `apply`, it may be async.
        """


@runtime_checkable
class Stock(Handler, Protocol):
    """A handler whose effects use things up, such as goods or seats. What a move promises is reserved."""

    def uses(self, do: str, args: Mapping[str, Any]) -> Mapping[str, float]:
        """How much of each thing this effect would use up. More of a number must never use less.

        Before the end, each number is at its highest, and an argument that is still unknown is left out.
        If this raises, the move is refused.
        """

    def left(self, thing: str) -> float:
        """How much of a thing there is, counting what is reserved but not yet used up."""


@dataclass(frozen=True)
class Screening:
    """A screen's verdict. The reason is for the principal, and is never shown to the agent."""

    allowed: bool
    reason: str = ""


class Screen(Protocol):
    """Judges one piece of someone else's text. If it raises or overruns, the text is withheld."""

    async def __call__(self, text: str, rules: str) -> Screening:
        """`rules` is the principal's written policy."""


AnyScreen = Callable[[str, str], Awaitable[Screening] | Screening]
"""What a harness takes as a screen: it need not be async, nor name its arguments as `Screen` does."""
