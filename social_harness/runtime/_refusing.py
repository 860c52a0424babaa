"""Says no to a conversation without evaluating its norm or keeping any of it."""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from math import inf

import anyio

from social_harness._conversation import (
    Decline,
    Reason,
    Replica,
    Transcript,
    UnknownVersion,
    Unsealed,
    VerifiedLog,
)
from social_harness._errors import Error, Invalid
from social_harness._json import encode
from social_harness.identity import Identity
from social_harness.messaging import Batch
from social_harness.messaging._internal import (
    ConversationKey,
    Entry,
    Log,
    conversation_of,
    next_head,
    size_of,
)
from social_harness.norms._internal import bundled_norm, read_params
from social_harness.runtime._agent_view import Presenter
from social_harness.runtime._config import MemberConfig
from social_harness.runtime._delivery import Deliveries
from social_harness.runtime._member import PATIENCE_S
from social_harness.runtime._outcome import Outcome
from social_harness.runtime._reading import Envelope, unseal
from social_harness.runtime._relay_client import RelayClient

ROLES_SHOWN_MAX = 16  # nothing has checked them against a norm

# No longer than a label, since nothing has screened them.
_NORM_NAME = re.compile(r"""^norm *= *["']([a-z][a-z0-9-]{0,31})["']""", re.MULTILINE)
_ROLE_NAME = re.compile(r"[a-z]\w{0,31}", re.ASCII)

log = logging.getLogger("social_harness")


async def refuse(
    envelope: Envelope,
    why: str,
    party: str,
    config: MemberConfig,
    client: RelayClient,
    deliveries: Deliveries,
) -> None:
    """Decline an opening whose opener the firewall has turned away, and tell our principal."""
    first = envelope.first
    try:
        chain, unsealed = await unseal(envelope, config)
    except Invalid as error:
        log.warning("cannot take part in %s: %s", first.conversation, error)
        await decline_unreadable(first, error, config, client)
        return
    outcome = await _describe(first, chain, unsealed, why, config)
    config.firewall.note_refusal(outcome.id, chain.opener, why)
    if bundled_norm(unsealed.terms.norm):  # an institution's decision proves itself, whoever brings it
        await deliveries.inform(outcome.norm, outcome.transcript)
    await _decline(first, _body(unsealed.key, None, config), client)
    await deliveries.deliver(outcome, party, size_of(first.records))


async def decline_unreadable(first: Batch, error: Invalid, config: MemberConfig, client: RelayClient) -> None:
    """Decline an opening that we cannot read. A decline needs no body, and so nothing from the opening."""
    body = _body(error.key, "version", config) if isinstance(error, UnknownVersion) else b""
    await _decline(first, body, client)


def _body(key: ConversationKey, reason: Reason | None, config: MemberConfig) -> bytes:
    """The body of our decline. Even with no reason, it shows the others that we could read the opening."""
    return key.encrypt(encode(Decline(reason)), config.identity.card.agent, config.random)


async def _decline(first: Batch, body: bytes, client: RelayClient) -> None:
    """Tell the others not to wait for us."""
    opening = first.records[0]
    id, head = conversation_of(opening.entry), next_head("", 0, opening)
    with anyio.move_on_after(PATIENCE_S):
        try:
            await client.send(await client.sign(Entry(id, "decline", 0, head, body)))
        except Error as error:
            log.info("could not decline %s: %s", first.conversation, error)


async def _describe(first: Batch, chain: Log, unsealed: Unsealed, why: str, config: MemberConfig) -> Outcome:
    """The outcome for our principal: as much as the opening shows without its norm being compiled or run."""
    terms, opener = unsealed.terms, chain.opener.principal
    presenter = Presenter(chain.cards.values(), config.identity.card, config.contacts, gate=None)
    roles = {
        role: presenter.label(sorted(presenter.names.keys() & members))
        for role, members in islice(terms.roles.items(), ROLES_SHOWN_MAX)
        if _ROLE_NAME.fullmatch(role)
    }
    params: Mapping[str, object] = {}
    if norm := bundled_norm(terms.norm):
        with suppress(Invalid):
            given = read_params(norm, terms.roles, terms.params, opener)
            params = await presenter.values(opener, norm.params, given, until=None)
    name = _NORM_NAME.search(terms.norm)
    return Outcome(
        id=first.conversation,
        norm=name[1] if name else "unknown",
        end=None,
        status="declined",
        why=why,
        opener=presenter.names[opener],
        roles=roles,
        params=params,
        history=[],
        stand_ins=presenter.stand_ins,
        effects=[],
        reports={},
        messages=1,
        log_entries=len(first.records),
        moves=Counter(),
        calls=0,
        transcript=_transcript(first, unsealed, config.identity),
    )


def _transcript(first: Batch, unsealed: Unsealed, identity: Identity) -> Transcript:
    heads: list[str] = []
    for seq, record in enumerate(first.records):
        heads.append(next_head(heads[-1] if heads else "", seq, record))
    end = partial(_end, first, identity)
    version = partial(_version, first, identity)
    return Transcript(
        identity, unsealed.key.secret, first.records, heads, first.receipt, end, _version=version
    )


def _version(first: Batch, identity: Identity) -> int:
    try:
        return Replica(Log(first.records[0]), identity).transcript_version()
    except Invalid:
        return 1


def _end(first: Batch, identity: Identity) -> str | None:
    """The end that a transcript must state. Only if one is asked for is the norm evaluated after all."""
    try:
        replica = Replica(Log(first.records[0]), identity)
        return VerifiedLog(first, replica, identity, -inf).replica.fold.end
    except Invalid:
        return None
