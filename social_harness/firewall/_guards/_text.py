"""What an agent may say in its own words: no secret, none of our diary, and perhaps no text at all.

These are filters, for an agent that has private knowledge of its own. They are weaker than a fact in the
policy, which the agent is never shown.
"""

import hashlib
import logging
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple

from social_harness._attachment import Attachment
from social_harness._errors import Refused
from social_harness._json import canonical, leaves
from social_harness._moves import Option
from social_harness._text import Prose, listing, quote, say
from social_harness.firewall._context import Context
from social_harness.firewall._guards import _phrases
from social_harness.firewall._guards._guard import Guard, Proposal
from social_harness.firewall._guards._time._ledger import WEEK
from social_harness.firewall._policy import Policy
from social_harness.firewall._protocols import Resource
from social_harness.firewall._state import FirewallState

USUALLY_READ = Policy().inbound.characters

log = logging.getLogger("social_harness")


class Leak(NamedTuple):
    """Why a text is held back."""

    problem: str
    """What the agent is told. It does not say which of its words was the secret."""
    phrase: str = ""
    """The cause, for the principal."""
    doubtful: bool = False
    """Whether the phrase may well be innocent here, so that the principal may release the text."""

    def __str__(self) -> str:
        return f"{self.problem}: {quote(self.phrase)}" if self.phrase else self.problem

    def refusal(self, context: Context, gate: str, what: str) -> Refused:
        """Record a verdict that names the phrase, and give the agent's error, which does not."""
        context.note(gate, "refused", f"{what} {self}")
        return Refused(f"{what} {self.problem}")


_FORBIDDEN = Leak("is free text, which `disclosure.text` forbids")


def secret_in(policy: Policy, text: str) -> Leak | None:
    """The leak, if a text has one of `disclosure.secrets` in it."""
    find = _phrases.secrets_in if policy.version > 1 else _phrases.phrases_in
    secret = next(find(text, policy.disclosure.secrets), None) if policy.disclosure.secrets else None
    return Leak("contains one of `disclosure.secrets`", secret) if secret else None


def diary_in(
    state: FirewallState, text: str, *, about_time: bool = False, times: bool = False
) -> Leak | None:
    """Whether a text gives away one of our commitments or, if they count, `times` of day."""
    if not state.resources:
        return None
    harmless = set(map(_phrases.squeezed, state.policy.disclosure.harmless))

    def first(phrases: Iterable[str]) -> str | None:
        return next((each for each in phrases if _phrases.squeezed(each) not in harmless), None)

    strict = about_time or state.policy.version == 1
    ours: list[str] = []
    peers: list[str] = []
    try:
        for resource in state.resources:
            for each in _phrases.phrases_in(text, resource.secrets()):
                if first([each]) and _phrases.is_telling(each):
                    # A peer could otherwise silence any word, by booking a meeting of that name.
                    lenient = _set_by_peers(state, resource, each) and not (strict and " " in each.strip())
                    (peers if lenient else ours).append(each)
    except Exception:  # with no list to compare it to, no text is known to be safe
        return Leak("cannot be checked, since a resource cannot be read")
    suspect = chain(
        ours if strict else _phrases.diary_titles(text, ours), _phrases.attended_titles(text, peers)
    )
    if title := first(suspect):
        return Leak("names another of our commitments", title, doubtful=True)
    if times and (time := first(_phrases.times_in(text) if strict else _phrases.diary_times(text))):
        return Leak("names a time of day, which the ledger cannot count in text", time, doubtful=True)
    return None


def _set_by_peers(state: FirewallState, resource: Resource, title: str) -> bool:
    authors = set(resource.authors(title)) if hasattr(resource, "authors") else set()
    return bool(authors) and authors.isdisjoint(["", state.card.principal])


def _measures(attachments: Iterable[Attachment]) -> list[str | int]:
    """The hashes and sizes of attachments, which the filters skip.

    Nobody wrote them, and a short secret would be found in them by chance. The content itself is checked.
    """
    return [measure for each in attachments for measure in (each.hash, each.size)]


def _longest(values: Iterable[Any]) -> int:
    return max([len(each) for each in values if isinstance(each, str)], default=0)


class TextGuard(Guard):
    """Guards the words, and under `disclosure.bits` the choices, in one conversation's moves."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._rules = context.policy.disclosure
        self.counts = not math.isinf(self._rules.bits)
        """Whether choices are counted against a budget."""
        self._filters = bool(self._rules.secrets or self._rules.text == "none" or context.state.resources)
        self._asked_in: set[int] = set()  # the visits in which the principal did not release a text

    async def clear(
        self,
        option: Option,
        fields: Mapping[str, Any],
        visit: int,
        until: float,
        attached: Collection[Attachment],
    ) -> dict[str, Any]:
        """The fields to send, with any optional text that gives too much away emptied; or `Refused`."""
        context, cleared = self._context, dict(fields)
        if not self._minds(fields):
            return cleared
        measures = _measures(attached)
        # A note beside a choice is not worth keeping the others waiting for our principal.
        only_text = all(not field.required for field in option.fields.values())
        for name, value in fields.items():
            field = option.fields[name]
            listed = {*field.domain.listed(), *field.domain.listed_keys(), *measures}
            written = [each for each in leaves(value) if each not in listed and each not in context.cards]
            leak = self.leak(written)
            if not leak or (
                (field.required or only_text) and await self._released(leak, value, visit, until)
            ):
                self._mind_length(name, written)
            elif field.required or not isinstance(value, str):
                raise leak.refusal(context, "outbound", f"`{name}`")
            else:
                context.note("outbound", "withheld", f"`{name}` was sent empty, because it {leak}")
                cleared[name] = ""
        return cleared

    def clear_opening(self) -> None:
        """Raises `Refused` if an opening of ours gives too much away."""
        context = self._context
        given = {*context.cards, *_measures(context.invitation.attachments)}
        for name, value in context.params.items() if self._minds(context.params) else ():
            written = [each for each in leaves(value) if each not in given]
            if leak := self.leak(written, own_words=context.is_principals_own):
                raise leak.refusal(context, "outbound", f"`{name}`")
            self._mind_length(name, written)
        if context.by_agent:
            self._clear_enclosures()

    def _minds(self, values: Mapping[str, Any]) -> bool:
        """Whether some values need a look. With nothing to filter out, only their length can be wrong."""
        return self._filters or _longest(leaves(values)) > USUALLY_READ

    def _clear_enclosures(self) -> None:
        """Check an agent's own norm and its attestations, into which it can write as into a parameter."""
        context, invitation = self._context, self._context.invitation
        texts = [signed.body for signed in invitation.attestations]
        if not context.is_listed or "#" in invitation.norm_text:  # a hash does not cover the comments
            texts.append(invitation.norm_text)
        leak = secret_in(context.policy, "\n".join(texts))
        if texts and self._rules.text == "none":
            leak = leak or _FORBIDDEN
        if leak:
            raise leak.refusal(context, "outbound", "its norm or an attestation")

    def check(self, proposal: Proposal) -> None:
        if (bits := self._bits(proposal)) and self._bits_used() + bits > self._rules.bits:
            raise self._context.refuse("outbound", f"its {bits} bits of choices would pass `disclosure.bits`")

    def reserve(self, proposal: Proposal) -> None:
        if bits := self._bits(proposal):
            week = int(self._context.state.clock() // WEEK)
            self._context.state.store.add({f"bits {week}": (week + 1) * WEEK}, bits)

    def leak(self, values: Collection[Any], own_words: bool = False) -> Leak | None:
        """Why these values may not be sent, if so.

        The principal's `own_words` are checked only for secrets, since they may well repeat an event's title.
        """
        context, rules = self._context, self._rules
        if rules.secrets and (leak := secret_in(context.policy, "\n".join(map(str, values)))):
            return leak
        if own_words or not (rules.text == "none" or context.state.resources):
            return None
        text = "\n".join(
            each for each in values if isinstance(each, str) and each and not context.is_time(each)
        )
        if not text:
            return None
        if rules.text == "none":
            return _FORBIDDEN
        counted = not rules.times_in_text and rules.share < 1 and context.is_guarded_against()
        return diary_in(context.state, text, about_time=context.is_about_time, times=counted)

    async def _released(self, leak: Leak, value: Any, visit: int, until: float) -> bool:
        readers = listing(map(self._context.mention, self._context.others))
        question = say(
            "Let your agent tell {} {}? It was held back because of {}, which {}.",
            readers,
            value,
            leak.phrase,
            Prose(leak.problem),
        )
        return await self.ask_to_release(leak, value, question, visit, until)

    async def ask_to_release(self, leak: Leak, value: Any, question: Prose, visit: int, until: float) -> bool:
        """Whether the principal lets a doubtful value go. After a no, it is not asked again in that turn."""
        context = self._context
        if (
            not leak.doubtful
            or context.policy.version == 1
            or not context.state.approver
            or visit in self._asked_in
        ):
            return False
        subject = f"text {context.id} {hashlib.sha256(canonical(value)).hexdigest()}"
        try:
            await context.approve(subject, question, until)
        except Refused:
            self._asked_in.add(visit)
            return False
        return True

    def _mind_length(self, name: str, written: Iterable[Any]) -> None:
        """Warn of a text that a reader's default policy would withhold. Its real policy is private."""
        if (longest := _longest(written)) > USUALLY_READ:
            reason = (
                f"{name!r} has {longest:,} characters, and a member whose policy is of version 1 withholds "
                f"more than {USUALLY_READ:,} from its agent, unless it has raised `inbound.characters`"
            )
            self._context.note("outbound", "warned", reason)
            log.warning("in %s, %s", self._context.id, reason)

    def _bits(self, proposal: Proposal) -> int:
        """How many bits a move's choices can carry, for `disclosure.bits`.

        A move that consents to an effect counts as none, since limits, holds or an approval bound it instead.
        """
        context, option = self._context, proposal.option
        if not self.counts or option.consents or not context.is_guarded_against():
            return 0
        total = 0.0
        for name, value in proposal.fields.items():
            field = option.fields.get(name)
            if not field or len(field.domain.alternatives() or ()) != 1:
                total += sum(self._carried(value, len(list(field.domain.listed())) if field else 0))
        return math.ceil(total)

    def _carried(self, value: Any, choices: int) -> Iterator[float]:
        """The lengths of the parts of a code for a value, in which one bit says whether a list goes on."""
        match value:
            case dict() | list():
                yield 1
                for item in value.values() if isinstance(value, dict) else value:
                    if not self._context.is_time(item):  # those are the ledger's business
                        yield 1
                        yield from self._carried(item, choices)
            case bool() | None:
                yield 1
            case int():
                yield 2 * value.bit_length() + 2
            case Decimal():
                yield from self._carried(int(f"{value:f}".replace(".", "")), choices)
            case float():
                yield 64
            case str() if value and not self._context.is_time(value):
                yield math.log2(max(choices, len(self._context.cards), 2))

    def _bits_used(self) -> int:
        state = self._context.state
        return state.store.counter(f"bits {int(state.clock() // WEEK)}")[0]
