"""Works out what a charter and the decisions under it come to: the charter in force, and the sanctions.

An institution acts through four procedures, each a bundled norm. A case can order a measure against a
principal, an appeal can overturn that, a lift can end it early, and an amendment changes the charter. A
decision is the transcript of one such conversation that reached its end. The law is a pure function of the
founding charter and a set of decisions, which it applies in the order of the relay's signed times. So it does
not matter in which order they were heard of, or how often, and an old list can take nothing away.

Anyone can open those norms with judges of its own choosing, so a sound transcript is not enough. For each
procedure there is one method that returns its motion: the roles and parameters with which the charter
requires it to be opened. Openers call it to get theirs, and `_check` calls it again to see that a decision
had just those. A decision that did not has no force, and is listed in `refusals`.

Nor has a decision force if it needed the votes of stand-ins, unless the subscriber accepts their hosts. Each
is counted again with them silent, so a stand-in can neither carry a decision nor spoil one by taking part.
"""

import hashlib
import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import Any, TypedDict

from social_harness._errors import InputError, Refused
from social_harness._times import stamp
from social_harness.institutions._audit._replay import Replay
from social_harness.institutions._governance._charter import Charter, Measure
from social_harness.institutions._governance._preview import Preview
from social_harness.institutions._governance._recount import end_without

PROCEDURES = ("case", "appeal", "lift", "amendment")


class Motion(TypedDict):
    """The arguments of `Harness.run` that open a procedure."""

    norm: str
    roles: dict[str, list[str]]
    params: dict[str, Any]


@dataclass(frozen=True)
class Sanction:
    """A measure that a case ordered against `principal` and all its agents. Times are seconds since 1970."""

    case: str
    measure: Measure
    principal: str
    complainant: str
    office: str
    judges: tuple[str, ...]
    norms: tuple[str, ...]
    ruled: float
    since: float
    """When it takes effect: at the ruling or, for reparation, once the time to make it has passed."""
    until: float
    appealed: bool = False
    lifted: float | None = None
    """When it was lifted or overturned."""

    def stands(self, at: float) -> bool:
        """Whether the measure has been neither lifted nor overturned, and has not expired `at` that time."""
        return self.lifted is None and at < self.until


@dataclass(frozen=True, order=True)
class Decision:
    """What the law needs of a procedure's transcript. Decisions sort by when they ended."""

    ended: float
    id: str
    opened: float
    relay: str
    opener: str
    end: str
    motion: Motion
    played: Replay | None = field(default=None, compare=False)
    """The whole conversation, if it has stand-ins and so may have to be counted again."""

    @classmethod
    def of(cls, played: Replay) -> "Decision":
        """Read one from a replay. Raises `Refused` unless that is a bundled procedure that reached an end."""
        if not played.norm.bundled or played.norm.name not in PROCEDURES:
            raise Refused(f"its norm, {played.norm.name}, is not one of the bundled {', '.join(PROCEDURES)}")
        if played.end is None:
            raise Refused(f"it is incomplete: {played.audit.findings[0].why}")
        roles = {role: list(members) for role, members in played.roles.items()}
        opening = played.opening
        motion = Motion(norm=played.norm.name, roles=roles, params=dict(opening.fields))
        return cls(
            ended=played.stages[-1].began,
            id=played.id,
            opened=opening.time,
            relay=played.relay,
            opener=opening.member,
            end=played.end,
            motion=motion,
            played=played if played.audit.stand_ins else None,
        )

    def check_count(self, hosts: Collection[str]) -> None:
        """Raise `Refused` if its end rests on stand-ins whose hosts are not among these."""
        if self.played:
            silenced = {who for who, host in self.played.audit.stand_ins.items() if host not in hosts}
            if silenced and end_without(self.played, silenced) != self.end:
                raise Refused("it needed the votes of stand-ins whose hosts are not in `trust.hosts`")


class Law:
    """The state of an institution after some decisions. To add a decision, build a new one.

    `sanctions` has every measure that was ordered, and `refusals` says why a decision has no force. Both are
    keyed by the conversation's id.
    """

    def __init__(
        self, charter: Charter, decisions: Iterable[Decision] = (), hosts: Collection[str] = ()
    ) -> None:
        self._hosts = hosts
        self._versions = [(0.0, charter)]  # each with the time at which it came into force
        self.sanctions: dict[str, Sanction] = {}
        self.refusals: dict[str, Refused] = {}
        for _, group in groupby(sorted(decisions), key=lambda decision: decision.ended):
            self._apply_together(list(group))

    def _apply_together(self, decisions: list[Decision]) -> None:
        """Apply decisions that ended in the same millisecond.

        One may rest on another that sorts after it, so the refused are tried again while any makes progress.
        """
        while True:
            refused = [each for each in decisions if not self._try_apply(each)]
            if len(refused) == len(decisions):
                return
            decisions = refused

    def _try_apply(self, decision: Decision) -> bool:
        """Apply a decision if it has force, or else note why not. Returns whether it was applied."""
        self.refusals.pop(decision.id, None)
        try:
            self._apply(self._check(decision), decision)
        except Refused as error:
            self.refusals[decision.id] = error
        return decision.id not in self.refusals

    @property
    def charter(self) -> Charter:
        """The charter in force, after every amendment."""
        return self._versions[-1][1]

    def check_preview(self, preview: Preview) -> None:
        """Raise `Refused` if a transcript's opening already shows that it can have no force."""
        terms = preview.terms
        named = (charter for _, charter in self._versions if charter.hash == terms.params.get("charter"))
        if (charter := next(named, None)) is None:
            raise Refused("it is not under any version of the charter that we know")
        if preview.relay not in charter.procedures.relays:
            raise Refused("it was not held on a relay that the charter names")
        allowed = set(charter.weights)
        for sanction in self.sanctions.values():
            if sanction.case == terms.params.get("case"):  # its parties need not be members by now
                allowed |= {sanction.principal, sanction.complainant}
        seated = (who for role, members in terms.roles.items() if role != "accused" for who in members)
        if not allowed >= {preview.opener, *seated}:
            raise Refused("somebody has a part in it whom the charter gives none")
        if not any(map(preview.is_under, PROCEDURES)):
            raise Refused(f"its norm is not one of the bundled {', '.join(PROCEDURES)}")

    def _check(self, decision: Decision) -> Charter:
        """Return the version of the charter that gives a decision force, or raise `Refused`.

        It must name the version that was in force when it was opened. An amendment is also void if another
        was adopted before it ended.
        """
        norm = decision.motion["norm"]
        params = decision.motion["params"]
        at = decision.opened
        spans = pairwise([*self._versions, (math.inf, self.charter)])
        current = (charter for (since, charter), (until, _) in spans if since <= at <= until)
        charter = next((charter for charter in current if charter.hash == params["charter"]), None)
        if charter is None or (norm == "amendment" and charter is not self.charter):
            raise Refused("it is not under the charter that was in force, as far as we know")
        if decision.relay not in charter.procedures.relays:
            raise Refused("it was not held on a relay that the charter names")
        if norm != "appeal":
            self.check_standing(charter, decision.opener, at)
        required = self._required_motion(charter, decision)
        if wrong := _differences(required, decision.motion):
            raise Refused(f"it was not opened with the `{wrong[0]}` that the charter requires")
        decision.check_count(self._hosts)
        return charter

    def _required_motion(self, charter: Charter, decision: Decision) -> Motion:
        """How the charter requires a procedure to be opened, given what this one asked for."""
        roles = decision.motion["roles"]
        params = decision.motion["params"]
        by = decision.opener
        match decision.motion["norm"]:
            case "case":
                asked = {
                    key: params[key]
                    for key in ("office", "complaint", "exhibits", "measure", "norms", "seconds")
                }
                return self.case(charter, by, roles["accused"][0], asked)
            case "appeal":
                return self.appeal(charter, params["case"], params["grounds"], decision.opened)
            case "lift":
                return self.lift(charter, params["case"], params["office"], params["grounds"])
        try:
            return self.amendment(charter, params["wording"])
        except InputError as error:
            raise Refused(f"its wording is no amendment: {error.cause}") from None

    def _apply(self, charter: Charter, decision: Decision) -> None:
        """Carry out a checked decision: amend the charter, order a measure, or settle one's fate."""
        roles = decision.motion["roles"]
        params = decision.motion["params"]
        at = decision.ended
        if decision.end == "adopted":
            self._versions.append((at, charter.amended(params["wording"])))
        elif decision.end == "upheld":
            since = at + charter.procedures.repair_within if params["measure"] == "reparation" else at
            self.sanctions[decision.id] = Sanction(
                case=decision.id,
                measure=params["measure"],
                principal=roles["accused"][0],
                complainant=decision.opener,
                office=params["office"],
                judges=tuple(roles["judges"]),
                norms=tuple(params["norms"]),
                ruled=at,
                since=since,
                until=since + params["seconds"],
            )
        elif decision.end in ("overturned", "affirmed", "lifted"):
            old = self.sanctions[params["case"]]
            lifted = old.lifted or (None if decision.end == "affirmed" else at)
            self.sanctions[old.case] = replace(
                old, lifted=lifted, appealed=old.appealed or decision.end != "lifted"
            )

    def check_standing(self, charter: Charter, who: str, at: float) -> None:
        """Raise `Refused` unless `who` may open a case, lift or amendment `at` that time."""
        if who not in charter.weights:
            raise Refused("only a member can bring a matter")
        for sanction in self.sanctions.values():
            ended = sanction.lifted or sanction.until
            if (sanction.measure, sanction.principal) == ("revoke", who) and sanction.since <= at < ended:
                raise Refused("a member whose standing is revoked can only appeal")

    def case(self, charter: Charter, by: str, against: str, asked: Mapping[str, Any]) -> Motion:
        """The motion for a complaint. `asked` holds the parameters that the complainant may choose."""
        office = asked["office"]
        measure = asked["measure"]
        judges = _empowered_judges(charter, office, measure, (by, against))
        if not 1 <= asked["seconds"] <= charter.procedures.longest:
            raise Refused(f"a measure lasts from 1 second to {charter.procedures.longest / 86_400:g} days")
        if bool(asked["norms"]) != (measure == "restrict"):
            raise Refused("a restriction lists the norms that it bars, and no other measure lists any")
        return _motion(
            "case", charter, {"complainant": [by], "accused": [against], "judges": judges}, **asked
        )

    def appeal(self, charter: Charter, case: str, grounds: str, at: float) -> Motion:
        """The motion for an appeal that is opened `at` that time. Nobody with a part in the case judges."""
        sanction = self.sanction(case)
        if sanction.appealed:
            raise Refused("that ruling has been appealed once already")
        last = sanction.ruled + charter.procedures.appeal_within
        if at > last:
            raise Refused(f"the time for an appeal ended at {stamp(last)}")
        office = charter.offices.get(sanction.office)
        if not office or not office.appeal:
            raise Refused(f"the charter gives no appeal from the office {sanction.office}")
        judges = charter.bench(office.appeal, (sanction.principal, sanction.complainant, *sanction.judges))
        roles = {"appellant": [sanction.principal], "respondent": [sanction.complainant], "judges": judges}
        return _motion("appeal", charter, roles, case=case, grounds=grounds)

    def lift(self, charter: Charter, case: str, office: str, grounds: str) -> Motion:
        """The motion to end a case's measure early. Neither party to the case judges."""
        sanction = self.sanction(case)
        judges = _empowered_judges(charter, office, "lift", (sanction.principal, sanction.complainant))
        return _motion("lift", charter, {"judges": judges}, office=office, case=case, grounds=grounds)

    def amendment(self, charter: Charter, wording: str) -> Motion:
        """The motion for a vote on a wording. What it changes is computed, so no rider can be hidden."""
        changes = sorted(charter.changes(wording))
        if not changes:
            raise InputError("it changes nothing", place="the wording")
        return _motion(
            "amendment",
            charter,
            {"members": sorted(charter.weights)},
            wording=wording,
            wording_hash=hashlib.sha256(wording.encode()).hexdigest(),
            changes=changes,
            entrenched=[name for name in changes if name in charter.entrenched],
            weight=dict(charter.weights),
        )

    def sanction(self, case: str) -> Sanction:
        """The measure that the case with this id ordered. Raises `Refused` if we know of none."""
        if not isinstance(case, str):
            raise InputError(
                f"expected an id, not {case!r:.70}", place="case", hint="give the outcome's `id`"
            )
        if case not in self.sanctions:
            raise Refused(f"we know of no case {case!r:.20} that ordered a measure")
        return self.sanctions[case]


def _empowered_judges(charter: Charter, office: str, power: str, parties: Iterable[str]) -> list[str]:
    """An office's holders other than the parties. Raises `Refused` unless the office has this power."""
    judges = charter.bench(office, tuple(parties))
    if power not in charter.offices[office].scopes:
        raise Refused(f"{power} is not among the scopes of the office {office}")
    return judges


def _motion(norm: str, charter: Charter, roles: dict[str, list[str]], /, **params: Any) -> Motion:
    """A motion with the parameters that all procedures share: the charter's hash, and the time to answer."""
    return Motion(
        norm=norm, roles=roles, params=params | {"charter": charter.hash, "within": charter.procedures.within}
    )


def _differences(required: Motion, found: Motion) -> list[str]:
    """The names of the roles and parameters in which `found` is not as required."""
    wanted = {**required["roles"], **required["params"]}
    given = {**found["roles"], **found["params"]}
    return [name for name in wanted if wanted[name] != given[name]]
