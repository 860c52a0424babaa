"""The MCP tools with which a model writes a norm, and the norms that it may open.

The text is as untrusted as a peer's. It is compiled in a thread, within the language's limits on size, and
the solver sees it only in a subprocess. It is never taken for a path, and nothing of it is kept.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.resources import files

import anyio

from social_harness._errors import InputError, Refused
from social_harness._files import FilePath
from social_harness._text import printable
from social_harness._threads import Share
from social_harness.adapters._common import WAIT_S_MAX, ToolResult
from social_harness.firewall import Policy
from social_harness.firewall._internal import lists
from social_harness.norms import Norm
from social_harness.norms._internal import (
    as_norm,
    check_isolated,
    no_run_lines,
    report_lines,
    simulate_isolated,
)

CHECK_S = 30  # as long as another member would give it
LINE_CHARS_MAX = 1000
RESULT_CHARS_MAX = 20_000

_IF_PASSED = "give your person the text, since only they can accept it for use; read_norm_skill says how"
_IF_FAILED = "repair the first fault as read_norm_skill says, and check again"


def openable(accepted: Iterable[Norm | FilePath], policy: Policy) -> dict[str, Norm]:
    """The norms that a host may open, by name: the bundled ones, and those that the principal has accepted.

    The text comes from the principal even if the host wrote it. A hash ignores comments, so a host that could
    supply the text of a listed norm could tell its members anything.
    """
    if isinstance(accepted, str) or not isinstance(accepted, Iterable):
        hint = "put even a single one in brackets"
        raise InputError(f"expected a list, not {accepted!r:.70}", place="norms", hint=hint)
    norms = {name: Norm.load(name) for name in Norm.names()}
    for norm in map(as_norm, accepted):
        if norms.setdefault(norm_key(norm.name), norm).hash != norm.hash:
            raise InputError(f"two norms have the name {norm.name!r}", place="norms", hint="rename yours")
        if not (norm.bundled or lists(policy.admission.norms, norm.hash)):
            hint = f"to accept it, list {norm.hash} in `admission.norms`"
            raise InputError(f"the policy does not accept {norm.name!r}", place="norms", hint=hint)
    return norms


def norm_key(name: str) -> str:
    """A norm's name, however a model has spelt it."""
    return name.strip().lower().replace("_", "-")


def norm_skill() -> str:
    return (files(__package__) / "social-harness-norms" / "SKILL.md").read_text(encoding="utf-8")


class NormTools:
    """What one host may do with the text of a norm. The tools' docstrings are what its model reads."""

    def __init__(self) -> None:
        # The host counts as one peer, so it puts at most one job ahead of a real peer's norm.
        self._share = Share()

    async def read_norm_skill(self) -> ToolResult:
        """Learn the language of norms. Read this before you write one."""
        return {"skill": norm_skill()}

    async def check_norm(self, text: str) -> ToolResult:
        """Prove a norm's claims for groups of every size, or learn what to repair. `text` is its whole TOML.

        A refuted claim or a problem comes with a run that shows it. Checking does not let you use it.
        """
        with self._bounded():
            norm = await self._compile(text)
            report = await check_isolated(norm, within=CHECK_S, remember=False)
        lines = (line for kind, line in report_lines(report) if kind != "assumption")
        return {
            "ok": report.ok,
            "hash": report.hash,
            "report": list(_clipped(lines)),
            "next": _IF_PASSED if report.ok else _IF_FAILED,
        }

    async def simulate_norm(self, text: str, end: str = "", members: int = 3, seed: int = 0) -> ToolResult:
        """Show a sample run of a norm, to see that it does what you meant. `text` is its whole TOML.

        The run arrives at `end`, or else at the first end that it can, with `members` in each role of many.
        Another `seed` gives another run. Nobody is contacted.
        """
        with self._bounded():
            norm = await self._compile(text)
            story = await simulate_isolated(norm, end=end or None, members=members, seed=seed)
        return {"found": bool(story), "run": list(_clipped(story or no_run_lines(norm, end, members)))}

    async def _compile(self, text: str) -> Norm:
        if "=" not in text:  # which every norm has
            hint = "give the whole of the norm's TOML; a name or a path will not do"
            raise InputError(f"{text!r:.80} is not the text of a norm", hint=hint)
        # `Norm.parse` would keep every draft in its cache, in place of the norms that are in use.
        return await self._share.computing.run(Norm, text, "text")

    @contextmanager
    def _bounded(self) -> Iterator[None]:
        """Work on the host's own share, and answer before the host gives up."""
        with self._share.current(), anyio.move_on_after(WAIT_S_MAX) as waiting:
            yield
        if waiting.cancelled_caught:
            raise Refused("other norms are being checked, and this one did not get its turn; try again")


def _clipped(lines: Iterable[str]) -> Iterator[str]:
    """As many lines as a model has room for. A norm of 32 kB can have megabytes of stories."""
    room = RESULT_CHARS_MAX
    for line in map(printable, lines):
        shown = line if len(line) <= LINE_CHARS_MAX else f"{line[: LINE_CHARS_MAX - 3]}..."
        if (room := room - len(shown)) < 0:
            yield f"(the rest is left out, beyond {RESULT_CHARS_MAX:,} characters)"
            return
        yield shown
