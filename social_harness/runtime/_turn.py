"""What an agent is given, and what it gives back."""

from collections.abc import Awaitable, Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import Any, Final, Protocol, TypeVar

import social_harness.runtime  # for two annotations, which can then be resolved at run time too
from social_harness._errors import InputError, suggest
from social_harness._files import FilePath
from social_harness._moves import Move
from social_harness.firewall import ClaimMemory
from social_harness.identity import Signed
from social_harness.norms import Norm
from social_harness.runtime._arguments import Roles
from social_harness.runtime._prompt import write_prompt

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Said:
    """What one member did with one turn. The act is "silent" if it said nothing."""

    step: str
    member: str
    act: str
    fields: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Earlier:
    """What we saw of a conversation that the present one continues. A value that was too long is cut."""

    conversation: str
    continues: str | None = None
    """The id of the conversation that it continued in its turn."""
    norm: str
    opener: str
    opened: datetime
    params: Mapping[str, Any]
    history: Sequence[Said] = ()
    shortened: bool = False
    """Whether `history` leaves out older moves."""
    end: str
    """The norm's name for how it ended."""
    _own_words: Container[str] | None = field(default=None, repr=False, compare=False)


class History(Sequence[Said]):
    """A read-only view of a growing list, as long as that list is now.

    Every turn gets the history, and a copy for each would make a long conversation ever slower.
    """

    def __init__(self, growing: list[Said]) -> None:
        self._growing, self._length = growing, len(growing)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Said]:
        return islice(self._growing, self._length)

    def __getitem__(self, index: Any) -> Any:
        at = range(self._length)[index]
        return list(map(self._growing.__getitem__, at)) if isinstance(at, range) else self._growing[at]

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, list | History) else NotImplemented

    def __repr__(self) -> str:
        return repr(list(self))


class Spend(Protocol):
    """The type of `turn.spend`, with which an agent reports what a call has cost."""

    def __call__(self, tokens: int = 0, money: float = 0.0) -> None: ...


class Opener(Protocol[T_co]):
    """The type of `turn.open` and `turn.start`, whose arguments are those of `Harness.run`."""

    async def __call__(
        self,
        norm: Norm | FilePath,
        *,
        roles: Roles,
        params: Mapping[str, Any] | None = None,
        brief: str = "",
        attestations: Iterable[Signed] = (),
        limits: Iterable[Mapping[str, Any]] = (),
        continues: str | None = None,
    ) -> T_co: ...


async def _detached(*args: Any, **options: Any) -> Any:
    """Stands in for the harness's functions in a turn that was made by hand, as in a test."""
    raise InputError("this turn was not given to an agent by a harness")


@dataclass(frozen=True, kw_only=True)
class Turn:
    """All that an agent knows when it has the floor: one conversation, and those that it continues.

    Members appear under the names in our own contacts, and others' text has passed the inbound firewall.
    """

    id: str = ""
    """Names our turn for `Harness.submit`. It survives a restart, fits in a URL and is no secret."""
    conversation: str
    """The conversation's id."""
    norm: str
    about: str = ""
    """The norm's own description of its purpose."""
    step: str
    me: str
    """Our principal's name."""
    role: str
    roles: Mapping[str, Sequence[str]]
    """The names of the members in each role."""
    opener: str
    params: Mapping[str, Any]
    """The norm's parameters, as the opener gave them."""
    history: Sequence[Said] = ()
    """What was said in the steps that are over, the oldest first."""
    continues: str | None = None
    """The id of the conversation that this one continues."""
    earlier: Sequence[Earlier] = ()
    """What we saw of the latest conversations that this one continues, the oldest first."""
    schema: Mapping[str, Any]
    """JSON Schema for the moves that are open to us: an `anyOf` with one object for each act."""
    deadline: datetime
    """By when the agent must answer."""
    brief: str = ""
    """Our principal's private instruction."""
    asked_by: Sequence[str] = ()
    """On whose request the opener started this conversation, the first instigator first."""
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    """For each member that is a stand-in, who holds its key."""
    facts: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Each of the policy's facts that everybody here may learn, and the `otherwise` text of any other."""
    refused: str | None = None
    """Why our previous try at this turn was refused."""
    memory: ClaimMemory | None = field(default=None, repr=False)
    """The claims that our principal has heard, in any conversation. None of it is in `prompt`."""
    spend: Spend = field(default=lambda tokens=0, money=0.0: None, repr=False)
    """Charges what this call cost to the budgets."""
    open: Opener["social_harness.runtime.Outcome"] = field(default=_detached, repr=False)
    """Like `Harness.run`. The new conversation's members are told who asked for it."""
    start: Opener["social_harness.runtime.Conversation"] = field(default=_detached, repr=False)
    """Like `Harness.start`, and otherwise like `open`."""
    settled: Callable[[], Awaitable[str | None]] = field(default=_detached, repr=False)
    """Waits until this call's move is judged, and gives any refusal. Await it in a task of its own."""
    _own_words: Container[str] | None = field(default=None, repr=False, compare=False)
    """The names that no peer chose, which `prompt` need not quote. In a turn made by hand, all are."""

    @cached_property
    def prompt(self) -> str:
        """This turn as text of a bounded length for a model, to be used together with `schema`."""
        return write_prompt(self)

    @cached_property
    def acts(self) -> dict[str, dict[str, Any]]:
        """For each act that is open to us, the JSON Schema of each of its fields."""
        shapes = [dict(option["properties"]) for option in self.schema["anyOf"]]
        return {shape.pop("act")["const"]: shape for shape in shapes}

    def options(self, act: str, field: str) -> list[Any]:
        """The values that we may put in a field that chooses from a set; none if the act is not open."""
        if act not in self.acts:
            return []
        if field not in self.acts[act]:
            raise InputError(f"the act {act!r} has no field {field!r}", hint=suggest(field, self.acts[act]))
        shape = self.acts[act][field]
        if isinstance(shape, Mapping):
            shape = shape.get("items", shape)
        if isinstance(shape, bool):  # the schemas `true` and `false` list no values
            return []
        return [shape["const"]] if "const" in shape else list(shape.get("enum", ()))


class Later(Move):
    """The class of `LATER`. It is a `Move`, so that code which wraps an agent passes it on like any other."""

    def __repr__(self) -> str:
        return "LATER"


LATER: Final[Move] = Later("")
"""An agent returns this to leave its turn pending, for `Harness.pending` and `Harness.submit`."""

Agent = Callable[[Turn], Awaitable[Move | Mapping[str, Any] | None]]
"""Answers with a `Move`, with a mapping that fits `turn.schema`, with `LATER`, or with `None` for silence."""
