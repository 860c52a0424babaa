"""Opens conversations of our own."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from social_harness._conversation import ATTESTATIONS_MAX, draft_opening, read_link
from social_harness._errors import InputError, Refused
from social_harness._files import FilePath
from social_harness._json import encode
from social_harness._moves import Move
from social_harness._pace import give_way
from social_harness.firewall import Limit
from social_harness.identity import Signed
from social_harness.messaging._internal import ENTRY_BYTES_MAX, conversation_of
from social_harness.norms import Norm
from social_harness.norms._internal import as_norm, exposure, in_return
from social_harness.runtime._arguments import Roles
from social_harness.runtime._config import MemberConfig
from social_harness.runtime._delivery import Deliveries
from social_harness.runtime._journal import Journal
from social_harness.runtime._opening import Draft, Instructions
from social_harness.runtime._outcome import Conversation
from social_harness.runtime._reading import foreseeing
from social_harness.runtime._ready import Sent
from social_harness.runtime._router import ConversationRouter

OPENING_LIFE_S = 86_400  # relays refuse an older opening; a day allows for clocks that are set wrongly


class Proposer:
    """Takes an opening from a caller's arguments to the relay. It runs in the caller's task.

    `check_running` raises if the harness has been closed during a wait.
    """

    def __init__(
        self,
        config: MemberConfig,
        journal: Journal,
        router: ConversationRouter,
        deliveries: Deliveries,
        check_running: Callable[[], object],
    ) -> None:
        self._config = config
        self._journal = journal
        self._router = router
        self._deliveries = deliveries
        self._check_running = check_running

    async def draft(
        self,
        norm: Norm | FilePath,
        roles: Roles,
        params: Mapping[str, Any],
        continues: str | None,
        attestations: Sequence[Signed] = (),
    ) -> Draft:
        """What the caller asks for as terms, or an `InputError` that says what is wrong with it."""
        config, identity = self._config, self._config.identity
        await give_way()
        self._check_running()
        norm = as_norm(norm)
        if read_link(attestations, identity.card.agent):
            raise InputError("the first is a link", place="attestations", hint="use `continues` for that")
        if continues is not None:
            with self._journal.explained():
                link = await self._router.threads.link_to(continues)
            attestations = (await identity.asign(link), *attestations)
        if len(attestations) > ATTESTATIONS_MAX:
            cause = f"an opening has room for {ATTESTATIONS_MAX}, and `continues` takes the place of one"
            raise InputError(cause, place="attestations")
        try:
            return Draft(identity.card, config.contacts, norm, roles, params, attestations, config.clock())
        except InputError as error:
            raise InputError(error.cause, place=f"opening {norm.name}", hint=error.hint) from None

    async def open(
        self, draft: Draft, brief: str, first: Move | None = None, limits: tuple[Limit, ...] = ()
    ) -> Conversation:
        """Sign a draft, put it to the firewall, save it and send it. `first` is the caller's first move."""
        config, identity = self._config, self._config.identity
        relay = await self._router.relay()
        self._check_running()
        at, members = config.clock(), list(draft.cards.values())
        keys = draft.enclosures.assign_keys(identity.card.principal, None, config.random)
        terms = replace(draft.terms, keys=keys)
        expires = int(at) + OPENING_LIFE_S
        opening = await identity.asign(
            draft_opening(identity.card, relay, members, terms, config.random, expires)
        )
        await give_way()
        self._check_running()
        if len(opening.body) > ENTRY_BYTES_MAX:
            raise Refused(
                f"encrypted and with its members' cards the opening takes {len(opening.body):,} bytes, "
                f"and an entry is at most {ENTRY_BYTES_MAX:,} bytes"
            )
        id = conversation_of(opening)
        mandate = (
            replace(draft.mandate, limits={**draft.mandate.limits, id: limits}) if limits else draft.mandate
        )
        instructions = Instructions(brief, draft.parent, mandate)
        invitation = config.invitation(
            id, draft.fold, terms, members, relay=relay, opened=at, instructions=instructions
        )
        firewall, fold = config.firewall, draft.fold
        with self._journal.explained():
            await firewall.propose(
                invitation,
                partial(foreseeing(exposure, fold, fold.opener), None, {}),
                partial(foreseeing(in_return, fold, fold.opener), None, {}),
                partial(draft.enclosures.upload, config.courier, id, 0),
            )
            self._check_running()
            self._journal.save_opening(id, Sent(opening, encode(instructions)))
        conversation = self._deliveries.expect(id, first)
        try:
            await self._router.post(opening, draft.parent)
        except Refused as error:
            self._deliveries.fail(id, error)
            if not self._journal.knows(id):
                firewall.abandon(id)
            raise
        except BaseException:  # the relay may have the opening all the same
            self._deliveries.disown(conversation)
            raise
        return conversation
