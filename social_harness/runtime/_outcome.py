"""How a conversation turned out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import anyio

from social_harness._conversation import Status, Transcript
from social_harness.identity import Card, Signed
from social_harness.messaging import Fork
from social_harness.runtime._turn import Said


@dataclass(frozen=True)
class Change:
    """One effect that the end asked of us, and what became of it."""

    do: str
    args: Mapping[str, Any]
    status: Status
    why: str = ""
    """The reason, if it was declined or is in doubt."""


class Particulars(NamedTuple):
    """What the library's own code needs in order to act on an outcome. Members go by our names for them."""

    cards: Mapping[str, Card] = {}
    attestations: Sequence[Signed] = ()
    bundled: bool = False
    principals_own: bool = False
    """Whether our principal opened it, and not our agent or anybody else."""
    too_old: Sequence[str] = ()
    """The members whose release could not read the opening."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A conversation as one member saw it. Others' text has passed the inbound firewall."""

    id: str
    norm: str
    end: str | None
    """The norm's name for its end, if the status is "ended"."""
    status: Literal["ended", "declined", "abandoned"]
    """It is "declined" if our policy kept us out, and "abandoned" if the relay failed or time ran out."""
    provisional: bool = False
    """Whether the relay was out of reach, so that a second outcome follows if there is more to tell."""
    why: str
    """The reason for the end or the status, in a sentence."""
    opener: str
    roles: Mapping[str, Sequence[str]] = field(repr=False)
    params: Mapping[str, Any] = field(repr=False)
    history: Sequence[Said] = field(repr=False)
    continues: str | None = field(default=None, repr=False)
    """The id of the conversation that this one continues."""
    declined: Sequence[str] = field(default=(), repr=False)
    """The members who said that they would make no more moves. `history` has them as silent from then on."""
    left: Sequence[str] = field(default=(), repr=False)
    """Those of them who said that they have left its thread, and so will decline any continuation."""
    stand_ins: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For each member that is a stand-in, who holds its key."""
    effects: Sequence[Change]
    """What the end asked of our own principal, in the norm's order."""
    reports: Mapping[str, Sequence[tuple[str, Status]]] = field(repr=False)
    """What each owner of an effect says became of it. Empty for one who has not said yet."""
    messages: int
    """How many entries the agents sent, the opening included."""
    log_entries: int
    """How many entries the log has, counting timeouts, reveals, endorsements and reports too."""
    moves: Counter[str] = field(repr=False)
    """Our turns, by where the move came from: "own", "forced", "fallback" or "silent"."""
    calls: int = field(repr=False)
    """How often our agent was called."""
    transcript: Transcript = field(repr=False)
    """Our signed copy of the log, for an audit."""
    fork: Fork | None = field(default=None, repr=False)
    """Proof for anyone that the relay signed two histories, if we caught it doing so."""
    _particulars: Particulars = field(default=Particulars(), repr=False, compare=False)


class Conversation:
    """A conversation that we have opened. It goes on whether or not anyone waits for it."""

    id: str

    def __init__(self, id: str) -> None:
        self.id = id
        self._result: Outcome | Exception | None = None
        self._done = anyio.Event()

    async def outcome(self) -> Outcome:
        """Wait for the first outcome. If that is provisional, any second comes from `Harness.outcomes`."""
        await self._done.wait()
        if isinstance(self._result, Exception):
            raise self._result
        assert self._result
        return self._result

    def _finish(self, result: Outcome | Exception) -> None:
        self._result = result
        self._done.set()
