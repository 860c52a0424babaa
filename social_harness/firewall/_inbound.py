"""Other people's free text, in this conversation or one that it continues: shown as it is, or withheld."""

import hashlib
import logging
from collections.abc import Collection, Mapping

import anyio

from social_harness._async import call_back
from social_harness._errors import Refused
from social_harness._json import canonical
from social_harness._times import seconds
from social_harness.firewall import _facts
from social_harness.firewall._context import Context
from social_harness.firewall._trust import REPORTED
from social_harness.identity import Card

WITHHELD = "[withheld]"

_RANKS = "blocked", "stranger", "known", "trusted", "nobody"
_STRANGER = _RANKS.index("stranger")

log = logging.getLogger("social_harness")


class Inbound:
    """Decides which of others' texts our side may read in one conversation."""

    def __init__(self, context: Context) -> None:
        self._context, self._rules = context, context.policy.inbound
        self._shown: dict[tuple[str, str], bool] = {}  # so that each text is judged, and counted, once
        self._norm = context.invitation.known_as
        self._least = _RANKS.index(self._rules.text_from)
        self._screenings = 0
        self._unkept: list[str] = []  # the screen's judgements, as the names of counters

    async def read(self, author: str, text: str, until: float | None, *, blame: bool = True) -> str:
        """Someone's text if we may read it, or else `WITHHELD`.

        Without `blame`, the text only repeats its author's words, and an objection is not reported.
        """
        context = self._context
        if not text or author == context.state.card.principal or not context.enforced:
            return text
        if (author, text) not in self._shown:
            card = context.cards[author]
            if reason := self._unread(card, text) or await self._screen(card, text, until, blame):
                context.note("inbound", "withheld", reason, card)
                context.withheld.add(text)
            self._shown[author, text] = not reason
        return text if self._shown[author, text] else WITHHELD

    async def withheld_names(self, claimed: Mapping[str, str], until: float | None) -> set[str]:
        """Of the principals whom we know only by the names that they claim, those whose names are not shown.

        The names are screened as one text, since a crowd of keys can spell out a message between them.
        """
        context = self._context
        if not (claimed and context.enforced):
            return set()
        unread = {each for each, name in claimed.items() if self._unread(context.audience[each], name)}
        text = "\n".join(name for each, name in claimed.items() if each not in unread)
        if text and (reason := await self._screen(context.invitation.opener, text, until, blame=False)):
            context.note("inbound", "withheld", f"the names of members who are no contacts: {reason}")
            return set(claimed)
        return unread

    async def objection_to_page(self, author: Card, text: str) -> str | None:
        """What the screen has against a page of an attachment. We chose the cut, so nobody is blamed."""
        return await self._screen(author, text, None, blame=False)

    def keep_screenings(self, lapses: float) -> None:
        """Save what the screen has judged so far, for a turn that is pending.

        Every restart draws up that turn again, and would otherwise pay for the screen and blame the author.
        """
        while self._unkept:
            self._context.state.store.add({self._unkept.pop(): lapses})

    def may_read(self, author: Card) -> bool:
        """Whether text that was let through in an earlier conversation is still shown, given its author."""
        return not (self._context.enforced and self.distrust(author))

    def facts_seen(self) -> set[str]:
        """The fingerprints of the private facts that anything said in this conversation may repeat."""
        names = _facts.seen(self._context)
        return _facts.fingerprints(self._context, names) if names else names

    def may_recall(self, facts: Collection[str]) -> bool:
        """Whether a turn may see an earlier conversation, given the `facts_seen` there."""
        context = self._context
        if not facts or not context.enforced:
            return True
        return _facts.fingerprints(context, _facts.showable(context)).issuperset(facts)

    def distrust(self, card: Card) -> str | None:
        """Why we read nothing of this author's, if so."""
        state = self._context.state
        if reason := state.barred(card, self._norm):
            return reason
        if self._least > _STRANGER and _RANKS.index(level := state.trust(card).level) < self._least:
            return f"its author is {level}, which is less than `inbound.text_from`"
        return None

    def _unread(self, card: Card, text: str) -> str | None:
        """Why a text is withheld without being screened, if it is."""
        if reason := self.distrust(card):
            return reason
        if len(text) > self._rules.characters:
            return f"it has {len(text):,} characters, more than `inbound.characters`"
        return None

    async def _screen(self, card: Card, text: str, until: float | None, blame: bool) -> str | None:
        """What the screen has against a text. Raises `Refused` if the policy then has us withdraw."""
        context, rules, state = self._context, self._rules, self._context.state
        if state.screen is None:
            return None
        self._screenings += 1
        if self._screenings > rules.screenings:
            return "the conversation has used up `inbound.screenings`"
        case = hashlib.sha256(canonical([context.id, card.principal, rules.rules, text])).hexdigest()
        passed, flagged = f"screen passed {case}", f"screen flagged {case}"
        if context.invitation.resumed:
            has_passed, was_flagged = state.store.counter(passed)[0], state.store.counter(flagged)[0]
            if has_passed or was_flagged:
                return "the screen objected to it before a restart" if was_flagged else None
        within = seconds(rules.screen_within)
        try:
            with anyio.fail_after(within if until is None else min(within, until - state.clock())):
                screening = await call_back(state.screen, text, rules.rules)
            self._unkept.append(passed if screening.allowed is True else flagged)
            if screening.allowed is True:
                return None
        except Exception as error:  # whatever goes wrong, unscreened text is not shown
            log.warning("the screen failed in %s: %r", context.id, error)
            return f"the screen failed with {type(error).__name__}"
        reason = f"the screen objects ({screening.reason:.200}) to {text!r:.300}"
        if blame and rules.flagged != "disregard":
            state.reputations.learn(card.principal, bad=REPORTED)
            context.note("inbound", "reported", reason, card)
        if blame and rules.flagged == "withdraw":
            raise Refused(f"we withdrew over what {state.mention(card)} wrote")
        return reason
