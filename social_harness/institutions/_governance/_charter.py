"""A charter: who the members are, who may order what, and how any of that can be changed.

People write a charter in TOML, with names for members and durations such as "7d". It is read into one
canonical form, with ids, seconds and sorted lists, so that every member computes the same hash of it. An
amendment is written with the same keys and merged into the charter before it. A founding charter is merged
into the defaults in just that way, so both pass the same checks.
"""

import hashlib
import unicodedata
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta
from msgspec.structs import asdict, replace

from social_harness._errors import InputError, Refused, suggest
from social_harness._files import FilePath, parse_toml
from social_harness._json import canonical
from social_harness._settings import convert_settings, load_settings
from social_harness._text import printable
from social_harness._times import seconds
from social_harness.firewall._internal import plain
from social_harness.identity import Contacts
from social_harness.identity._internal import Known
from social_harness.institutions._audit._auditor import key_id
from social_harness.messaging._internal import MEMBERS_MAX

Measure = Literal["warn", "restrict", "suspend", "revoke", "reparation", "warrant"]
Power = Literal[Measure, "lift"]
Weight = Annotated[int, Meta(ge=1, le=1_000_000)]

_DAY = 86_400
_PARTS = ("members", "weights", "offices", "procedures", "entrenched")
# Otherwise a majority could get round the rest in two steps.
_ALWAYS_ENTRENCHED = {"members", "weights", "entrenched"}


class Office(msgspec.Struct, frozen=True):
    """A body of judges, such as a court.

    Its `holders` decide together, and may order only what `scopes` lists. `appeal` is the office that reviews
    their rulings.
    """

    holders: tuple[str, ...]
    scopes: tuple[Power, ...] = ()
    appeal: str = ""


class Procedures(msgspec.Struct, frozen=True):
    """The terms on which cases and votes are held. Lengths of time are in seconds."""

    relays: tuple[str, ...]  # the keys of those whose times and order count
    within: int  # for each reply, ruling and ballot
    appeal_within: int  # from the ruling
    repair_within: int  # before an order of reparation bars anything
    longest: int  # of any measure


class _WrittenProcedures(msgspec.Struct):
    """`Procedures` as people write them. A key that is left out keeps its old value."""

    relays: tuple[str, ...] | None = None
    within: str | float | None = None
    appeal_within: str | float | None = None
    repair_within: str | float | None = None
    longest: str | float | None = None


class _WrittenCharter(msgspec.Struct):
    """A charter or an amendment, as people write it."""

    name: str = ""
    members: dict[str, str] = {}
    weights: dict[str, Weight] = {}
    offices: dict[str, Office] = {}
    procedures: _WrittenProcedures = msgspec.field(default_factory=_WrittenProcedures)
    clauses: dict[str, str] = {}
    entrenched: tuple[str, ...] | None = None


class Charter(msgspec.Struct, frozen=True):
    """The rules of an institution: its members, their votes, its offices and its procedures.

    Get one from `load` or `of`. `members` maps names to principal ids, and everywhere else a member is its
    id. `clauses` are rules in prose, for judges to apply. To change a part or clause that is listed in
    `entrenched` takes two thirds of all the `weights`.
    """

    name: str
    members: Mapping[str, str]
    weights: Mapping[str, int]
    offices: Mapping[str, Office]
    procedures: Procedures
    clauses: Mapping[str, str]
    entrenched: tuple[str, ...]
    amends: str = ""  # the hash of the charter before it, so that no two versions are ever the same

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a founding charter from a TOML file. Raises `InputError`, naming the key at fault."""
        return cls._founding(load_settings(path, _WrittenCharter), path)

    @classmethod
    def of(cls, name: str, *, members: Mapping[str, Known], **parts: Any) -> Self:
        """Make a founding charter in code, with a file's keys as arguments.

        A member can be given as an id, a card, an identity or a principal.
        """
        if not isinstance(members, Mapping):
            raise InputError(
                "`members` maps each name to a member", place="charter", hint='as in {"Ada": ada}'
            )
        ids = {member: Contacts().add(who).principal for member, who in members.items()}
        return cls._founding(
            convert_settings({"name": name, "members": ids, **parts}, _WrittenCharter, "charter"), "charter"
        )

    @classmethod
    def _founding(cls, text: _WrittenCharter, place: object) -> Self:
        """The first version of a charter: the defaults, with what `text` sets."""
        if not text.name or printable(text.name) != text.name:
            raise InputError(
                "a charter needs a name of ordinary characters", place=place, hint='name = "Our club"'
            )
        defaults = cls(
            name=_clean(text.name),
            members={},
            weights={},
            offices={},
            procedures=Procedures(
                relays=(), within=_DAY, appeal_within=7 * _DAY, repair_within=7 * _DAY, longest=90 * _DAY
            ),
            clauses={},
            entrenched=("offices", "procedures"),
        )
        return defaults._changed_by(text, place)

    @property
    def hash(self) -> str:
        """Identifies this version of the charter, and is named in every case and vote under it.

        The layout, order and comments of the file do not change it.
        """
        return hashlib.sha256(b"social-harness/1/charter\n" + canonical(self)).hexdigest()

    def amended(self, wording: str) -> Self:
        """The charter that would stand if this wording were adopted.

        It is TOML with the keys of a charter, each of which replaces the old value. An empty text removes a
        member or a clause, and `holders = []` an office.
        """
        text = convert_settings(parse_toml(wording, "the wording"), _WrittenCharter, "the wording")
        if text.name:
            raise InputError("a charter keeps its name", place="the wording")
        return replace(self._changed_by(text, "the wording"), amends=self.hash)

    def changes(self, wording: str) -> dict[str, tuple[Any, Any]]:
        """Each part or clause that an amendment would really change, with its value before and after."""
        before = self._parts()
        after = self.amended(wording)._parts()
        names = sorted(before.keys() | after.keys())
        return {
            name: (before.get(name), after.get(name)) for name in names if before.get(name) != after.get(name)
        }

    def bench(self, office: str, without: Collection[str] = ()) -> list[str]:
        """Who would judge for an office: its holders, less those in `without`, such as the parties.

        Raises `Refused` if there is no such office, or nobody is left.
        """
        if office not in self.offices:
            raise Refused(f"the charter has no office {office!r:.70}; {suggest(office, self.offices)}")
        judges = [holder for holder in self.offices[office].holders if holder not in without]
        if not judges:
            raise Refused(f"every holder of the office {office} has a part in this case already")
        return judges

    def principal(self, who: Known) -> str:
        """The principal's id for a member's name in any letter case, or for anyone's card or id."""
        if isinstance(who, str) and not who.strip().lower().startswith(("did:", "card1:")):
            return _member_id(self.members, who, None)
        return Contacts().add(who).principal

    def _parts(self) -> dict[str, Any]:
        """All that an amendment can change, by the names that `entrenched` uses."""
        return {**self.clauses, **{part: msgspec.to_builtins(getattr(self, part)) for part in _PARTS}}

    def _changed_by(self, text: _WrittenCharter, place: object) -> Self:
        """This charter with what `text` sets, checked as a whole."""
        members = _merge_members(self.members, text.members, place)
        weights = {who: self.weights.get(who, 1) for who in members.values()}
        given = {_member_id(members, name, f"{place}: weights"): n for name, n in text.weights.items()}
        if len(given) < len(text.weights):
            raise InputError("one member's weight is set twice", place=place, hint="remove one of them")
        weights |= given
        clauses = {**self.clauses, **_named(text.clauses, f"{place}: clauses")}
        clauses = {name: _clean(words) for name, words in clauses.items() if words}
        if reserved := clauses.keys() & _PARTS:
            cause = f"a clause cannot be called {min(reserved)}"
            raise InputError(cause, place=place, hint="choose another name")
        entrenched = set(self.entrenched if text.entrenched is None else map(plain, text.entrenched))
        if unknown := entrenched - {*_PARTS, *clauses}:
            name = min(unknown)
            hint = suggest(name, {*_PARTS, *clauses})
            raise InputError(
                f"`entrenched` lists {name!r:.70}, which is no part or clause", place=place, hint=hint
            )
        return replace(
            self,
            members=members,
            weights=weights,
            offices=_merge_offices(self.offices, text.offices, members, place),
            procedures=_merge_procedures(self.procedures, text.procedures, f"{place}: procedures"),
            clauses=clauses,
            entrenched=tuple(sorted(entrenched | _ALWAYS_ENTRENCHED)),
        )


def _clean(text: str) -> str:
    """Text with its accents and spaces in one form. Editors differ, and all must get the same hash."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _named(table: Mapping[str, Any], place: object) -> dict[str, Any]:
    """A table of offices or clauses with its names in lower case. Raises `InputError` if two then clash."""
    named = {plain(name): value for name, value in table.items()}
    if len(named) < len(table) or not all(0 < len(name) <= 64 and name.isprintable() for name in named):
        raise InputError("each needs a name of its own, of 1 to 64 ordinary characters", place=place)
    return named


def _member_id(members: Mapping[str, str], name: str, place: object) -> str:
    """The id of the member who has this name or id. Raises `InputError` if there is none."""
    wanted = plain(name)
    for known, principal in members.items():
        if wanted == plain(known) or name == principal:
            return principal
    raise InputError(f"{name!r:.70} is not a member", place=place, hint=suggest(name, members))


def _merge_members(old: Mapping[str, str], new: Mapping[str, str], place: object) -> dict[str, str]:
    """The old members with the new entries applied. An empty entry removes that member."""
    replaced = set(map(plain, new))
    book = Contacts({name: who for name, who in old.items() if plain(name) not in replaced})
    for name, who in new.items():
        try:
            if not who:
                _member_id(old, name, None)  # raises if there is no such member to remove
            elif twin := book.get(Contacts().add(who).principal):
                raise InputError(f"it has the same key as {twin.name}", hint="a principal has one seat")
            else:
                book.add(who, _clean(name))
        except InputError as error:
            raise InputError(error.cause, place=f"{place}: members.{name}", hint=error.hint) from None
    members = {contact.name: contact.principal for contact in book}
    if not 0 < len(members) <= MEMBERS_MAX:
        hint = 'under [members], write Ada = "did:key:..."'
        raise InputError(f"a charter has 1 to {MEMBERS_MAX} members", place=place, hint=hint)
    return members


def _merge_offices(
    old: Mapping[str, Office], new: Mapping[str, Office], members: Mapping[str, str], place: object
) -> dict[str, Office]:
    """The old offices with the new ones in their place. An office with no holders is abolished."""
    merged = {**old, **_named(new, f"{place}: offices")}
    offices = {}
    for name, office in merged.items():
        where = f"{place}: offices.{name}"
        appeal = plain(office.appeal)
        if not office.holders and name in old:
            continue
        if not office.holders:
            raise InputError("an office needs a holder", place=where)
        if appeal and (appeal == name or appeal not in merged or not merged[appeal].holders):
            hint = suggest(appeal, merged.keys() - {name, appeal})
            raise InputError(
                f"appeals go to another office, and {appeal!r:.70} is none", place=where, hint=hint
            )
        holders = {_member_id(members, holder, where) for holder in office.holders}
        offices[name] = Office(tuple(sorted(holders)), tuple(sorted(set(office.scopes))), appeal)
    return offices


def _merge_procedures(old: Procedures, new: _WrittenProcedures, place: str) -> Procedures:
    """The old procedures with the given keys replaced, and durations turned into seconds."""
    given = {key: value for key, value in asdict(new).items() if value is not None}
    relays = tuple(sorted({key_id(relay, f"{place}.relays") for relay in given.pop("relays", old.relays)}))
    if not relays:
        hint = "list the key that `relay serve` prints; on any other relay a party could make up the times"
        raise InputError("`relays` must name a relay", place=place, hint=hint)
    for key, value in given.items():
        try:
            given[key] = round(seconds(value))
        except InputError as error:
            raise InputError(error.cause, place=f"{place}.{key}", hint=error.hint) from None
        days = 14 if key == "within" else 36_500
        if not 1 <= given[key] <= days * _DAY:
            raise InputError(f"it must be from 1 second to {days:,} days", place=f"{place}.{key}")
    return replace(old, relays=relays, **given)
