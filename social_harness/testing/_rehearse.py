"""Runs one scripted conversation among real harnesses, in memory and on the virtual clock.

Nothing here judges a move. Each member gets new keys and a harness with no journal, whose agent follows the
member's script and whose handler changes nothing. What the norm, the firewalls and the audit then say is
what they would say of the same moves anywhere.
"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from contextvars import Context
from dataclasses import dataclass
from random import Random
from typing import Any

import anyio
from msgspec.structs import replace

from social_harness._async import ungrouped
from social_harness._clock import VirtualClock
from social_harness._conversation import TranscriptLines
from social_harness._errors import InputError, Refused, suggest
from social_harness._files import FilePath
from social_harness._moves import Move
from social_harness.firewall import Policy
from social_harness.identity import Contacts, Principal
from social_harness.institutions._internal import Auditor
from social_harness.messaging import Relay
from social_harness.messaging._internal import MEMBERS_MAX
from social_harness.norms import Norm
from social_harness.norms._internal import as_norm
from social_harness.runtime import Outcome
from social_harness.testing._players import HostilePlayer, Player, Stage
from social_harness.testing._rehearsal import Rehearsal
from social_harness.testing._script import Script

CARD_LIFE = "36500d"  # so that no card runs out during a long conversation


def rehearse(
    norm: Norm | FilePath,
    *,
    roles: Mapping[str, str | Sequence[str]],
    params: Mapping[str, Any] | None = None,
    moves: Mapping[str, Sequence[Move | Mapping[str, Any] | None]] | None = None,
    policies: Mapping[str, Policy | FilePath] | None = None,
    limits: Iterable[Mapping[str, Any]] = (),
    approving: Collection[str] = (),
    hostile: Collection[str] = (),
    contacts: Collection[str] = (),
) -> Rehearsal:
    """Play scripted `moves` through a norm and the members' `policies`, and tell what came of them.

    Members are plain names. The first that may open the norm does so, with `params` and `limits`. A member
    with no policy has every gate open. The principals in `approving` say yes when they are asked, and all
    others say no. A `hostile` member has no harness, so nothing stops it from signing an illegal move.
    `contacts` names anyone else whom a policy mentions.

    It changes nothing outside itself and waits for no deadline. Raises `InputError` for a wrong argument.
    """
    norm = as_norm(norm)
    cast = _read_roles(norm, roles)
    members = [name for names in cast.values() for name in names]
    moves = _by_member("moves", moves, members)
    policies = _by_member("policies", policies, members)
    plan = _Plan(
        norm=norm,
        roles=cast,
        opener=cast[norm.opener][0] if norm.opener else members[0],
        params={} if params is None else params,
        limits=limits,
        scripts={name: Script(norm, name, moves.get(name, ())) for name in members},
        policies={name: _accepting(norm, name, policies.get(name)) for name in members},
        approving=_names("approving", approving, members),
        hostile=_names("hostile", hostile, members),
        contacts=_names("contacts", contacts),
    )
    if plan.opener in plan.hostile:
        raise InputError(f"{plan.opener} opens the conversation, which takes a harness", place="hostile")
    if unguarded := [name for name in plan.hostile if name in policies]:
        raise InputError(f"{unguarded[0]} is hostile, and has no harness to keep a policy", place="policies")
    if limits and plan.policies[plan.opener].unsafe_allow_all:
        hint = f"give {plan.opener} a policy, such as Policy.of(version=2)"
        raise InputError("they would bind nothing, since every gate is open", place="limits", hint=hint)
    # The caller's thread may have an event loop running, and its context may be that of an agent's turn.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(Context().run, lambda: VirtualClock().run(plan.perform)).result()


@dataclass(frozen=True, kw_only=True)
class _Plan:
    """The arguments of `rehearse`, checked."""

    norm: Norm
    roles: Mapping[str, Sequence[str]]
    opener: str
    params: Mapping[str, Any]
    limits: Iterable[Mapping[str, Any]]
    scripts: Mapping[str, Script]
    policies: Mapping[str, Policy]
    approving: Sequence[str]
    hostile: Sequence[str]
    contacts: Sequence[str]

    async def perform(self) -> Rehearsal:
        principals = _principals(list(dict.fromkeys([*self.scripts, *self.contacts])))
        identities = {name: each.agent(lifetime=CARD_LIFE) for name, each in principals.items()}
        with ungrouped():
            async with AsyncExitStack() as stack:
                relay = Relay()
                stack.callback(relay.close)
                tasks = await stack.enter_async_context(anyio.create_task_group())
                stack.callback(tasks.cancel_scope.cancel)
                stage = Stage(relay, Contacts(identities), self.norm.effects, tasks)
                players = {}
                for name, script in self.scripts.items():
                    if name in self.hostile:
                        await tasks.start(HostilePlayer(stage, identities[name], script).run)
                        continue
                    approver = principals[name] if name in self.approving else None
                    players[name] = Player(stage, identities[name], script, self.policies[name], approver)
                    try:
                        await stack.enter_async_context(players[name].harness)
                    except InputError as error:
                        raise _about_policy(name, error) from None
                return await self._converse(stage, players)

    async def _converse(self, stage: Stage, players: Mapping[str, Player]) -> Rehearsal:
        harness = players[self.opener].harness
        try:
            await harness.start(self.norm, roles=self.roles, params=self.params, limits=self.limits)
        except Refused as refusal:
            outcomes, end, why = {}, None, f"{self.opener} could not open it: {refusal}"
        else:
            outcomes = {name: await player.outcome() for name, player in players.items()}
            end, why = outcomes[self.opener].end, outcomes[self.opener].why
        members = self.scripts.keys()
        return Rehearsal(
            end=end,
            why=why,
            moves={name: script.attempts for name, script in self.scripts.items()},
            effects={name: outcomes[name].effects if name in outcomes else [] for name in members},
            verdicts={
                name: players[name].harness.firewall.verdicts() if name in players else [] for name in members
            },
            findings={name: [] for name in members} | _findings(stage, outcomes),
            outcomes=outcomes,
        )


def _findings(stage: Stage, outcomes: Mapping[str, Outcome]) -> dict[str, list[str]]:
    """Every transcript is audited, since each opens only the private fields that its owner could read."""
    found: dict[str, dict[int | None, str]] = {}  # by member, and then by entry
    for name, outcome in outcomes.items():
        lines = [line.decode() for line in outcome.transcript.lines(reveal=True)]
        for finding in Auditor(TranscriptLines(name, lines)).run().findings:
            if finding.principal:
                culprit = stage.contacts[finding.principal].name
                found.setdefault(culprit, {})[finding.entry] = (
                    f"{finding.charge}: {stage.reword(finding.why)}"
                )
    return {name: list(by_entry.values()) for name, by_entry in found.items()}


def _principals(names: Sequence[str]) -> dict[str, Principal]:
    """Keys whose ids are in the order of the names, since a norm takes turns and breaks ties by id."""

    def principal(name: str, seed: int) -> Principal:
        return Principal.generate(name, random=Random(seed).randbytes)

    seeds = sorted(range(len(names)), key=lambda seed: principal("anyone", seed).id)
    return {name: principal(name, seed) for name, seed in zip(names, seeds, strict=True)}


def _accepting(norm: Norm, member: str, policy: Policy | FilePath | None) -> Policy:
    """A member's policy, as it would be once its principal had accepted this norm and this relay.

    An unlisted norm would be verified first, which takes a subprocess and writes to the user's cache.
    """
    if policy is None:
        return Policy.of(version=2, unsafe_allow_all=True)
    if isinstance(policy, str | os.PathLike):
        policy = Policy.load(policy)
    if not isinstance(policy, Policy):
        cause = f"expected a Policy or its path, not {policy!r:.70}"
        raise InputError(cause, place=f"policies[{member!r}]", hint="write Policy.of(version=2, ...)")
    norms = (*policy.admission.norms, norm.hash)
    return replace(policy, admission=replace(policy.admission, norms=norms, relays=()))


def _about_policy(member: str, error: InputError) -> InputError:
    """An error from the start of a harness, which does not know that there are others."""
    hint = error.hint
    if "is not a contact" in error.cause:
        hint = f"{hint} (list anyone who is no member in `contacts`)"
    return InputError(error.cause, place=f"{member}'s {error.place or 'policy'}", hint=hint)


def _read_roles(norm: Norm, roles: Mapping[str, str | Sequence[str]]) -> dict[str, list[str]]:
    if not isinstance(roles, Mapping):
        hint = 'as in roles={"organiser": "Ada", "invitees": ["Bo", "Cy"]}'
        raise InputError(f"expected a mapping, not {roles!r:.70}", place="roles", hint=hint)
    cast = {}
    for role, names in roles.items():
        if role not in norm.roles:
            hint = suggest(str(role), norm.roles)
            raise InputError(f"`{norm.name}` has no role {role!r:.70}", place="roles", hint=hint)
        cast[role] = _names(f"roles[{role!r}]", names)
    if vacant := [role for role in norm.roles if not cast.get(role)]:
        raise InputError(f"nobody has the role `{vacant[0]}`", place="roles")
    members = [name for names in cast.values() for name in names]
    if len(members) > MEMBERS_MAX:
        raise InputError(f"a conversation can have at most {MEMBERS_MAX} members", place="roles")
    if twice := [name for name in members if members.count(name) > 1]:
        raise InputError(f"{twice[0]!r:.70} fills two places", place="roles")
    return cast


def _by_member(place: str, given: Mapping[str, Any] | None, members: Sequence[str]) -> Mapping[str, Any]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"expected a mapping by member, not {given!r:.70}", place=place)
    _names(place, list(given or ()), members)
    return given or {}


def _names(place: str, given: object, members: Sequence[str] | None = None) -> list[str]:
    """One name or several, as a list. With `members`, each must be one of those."""
    names: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for name in names:
        if not isinstance(name, str) or not name or name != " ".join(name.split()):
            raise InputError(f"expected a plain name, not {name!r:.70}", place=place)
        if members is not None and name not in members:
            raise InputError(f"{name!r:.70} is not a member", place=place, hint=suggest(name, members))
    return names
