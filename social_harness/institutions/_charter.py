"""A charter: who the members are, who may order what, and how any of that can be changed."""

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
from social_harness.institutions._audit import key_id
from social_harness.messaging._internal import MEMBERS_MAX

Measure = Literal["warn", "restrict", "suspend", "revoke", "reparation", "warrant"]
Power = Literal[Measure, "lift"]
Weight = Annotated[int, Meta(ge=1, le=1_000_000)]

_DAY = 86_400
_PARTS = ("members", "weights", "offices", "procedures", "entrenched")
_ALWAYS_ENTRENCHED = {
    "members",
    "weights",
    "entrenched",
}  # or a majority could get round the rest in two steps


class Office(msgspec.Struct, frozen=True):
    """`holders` decide together, and only what `scopes` lists. `appeal` is the office that reviews them."""

    holders: tuple[str, ...]
    scopes: tuple[Power, ...] = ()
    appeal: str = ""


class Procedures(msgspec.Struct, frozen=True):
    """The relays whose times and order count, and lengths of time in seconds."""

    relays: tuple[str, ...]
    within: int  # for each reply, ruling and ballot
    appeal_within: int
    repair_within: int
    longest: int  # of any measure


class _Procedures(msgspec.Struct):
    relays: tuple[str, ...] | None = None
    within: str | float | None = None
    appeal_within: str | float | None = None
    repair_within: str | float | None = None
    longest: str | float | None = None


class _Text(msgspec.Struct):
    """A charter or an amendment, as people write it."""

    name: str = ""
    members: dict[str, str] = {}
    weights: dict[str, Weight] = {}
    offices: dict[str, Office] = {}
    procedures: _Procedures = msgspec.field(default_factory=_Procedures)
    clauses: dict[str, str] = {}
    entrenched: tuple[str, ...] | None = None


class Charter(msgspec.Struct, frozen=True):
    """Get one from `load` or `of`. Members are principal ids, except as the keys of `members`."""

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
        """Read a TOML file."""
        return cls._found(load_settings(path, _Text), path)

    @classmethod
    def of(cls, name: str, *, members: Mapping[str, Known], **parts: Any) -> Self:
        """The same settings as in a file. A member can also be a card, an identity or a principal."""
        if not isinstance(members, Mapping):
            raise InputError(
                "`members` maps each name to a member", place="charter", hint='as in {"Ada": ada}'
            )
        ids = {member: Contacts().add(who).principal for member, who in members.items()}
        return cls._found(
            convert_settings({"name": name, "members": ids, **parts}, _Text, "charter"), "charter"
        )

    @classmethod
    def _found(cls, text: _Text, place: object) -> Self:
        if not text.name or printable(text.name) != text.name:
            raise InputError(
                "a charter needs a name of ordinary characters", place=place, hint='name = "Our club"'
            )
        usual = Procedures((), _DAY, 7 * _DAY, 7 * _DAY, 90 * _DAY)
        return cls(_clean(text.name), {}, {}, {}, usual, {}, ("offices", "procedures"))._with(text, place)

    @property
    def hash(self) -> str:
        """What every case and vote pins. Layout, order and comments do not change it."""
        return hashlib.sha256(b"social-harness/1/charter\n" + canonical(self)).hexdigest()

    def amended(self, wording: str) -> Self:
        """The charter that would stand if this wording were adopted.

        It is TOML with the keys of a charter, each of which replaces the old value. An empty text removes a
        member or a clause, and `holders = []` an office.
        """
        text = convert_settings(parse_toml(wording, "the wording"), _Text, "the wording")
        if text.name:
            raise InputError("a charter keeps its name", place="the wording")
        return replace(self._with(text, "the wording"), amends=self.hash)

    def changes(self, wording: str) -> dict[str, tuple[Any, Any]]:
        """Each part or clause that the wording really changes, as it is and as it would be."""
        before, after = (each._parts() for each in (self, self.amended(wording)))
        names = sorted(before.keys() | after.keys())
        return {
            name: (before.get(name), after.get(name)) for name in names if before.get(name) != after.get(name)
        }

    def bench(self, office: str, without: Collection[str] = ()) -> list[str]:
        """The holders of an office who are not among `without`. Raises `Refused` if there is none."""
        if office not in self.offices:
            raise Refused(f"the charter has no office {office!r:.70}; {suggest(office, self.offices)}")
        if not (judges := [holder for holder in self.offices[office].holders if holder not in without]):
            raise Refused(f"every holder of the office {office} has a part in this case already")
        return judges

    def principal(self, who: Known) -> str:
        """The id of a member's name in any letter case, or of anyone's card or id."""
        if isinstance(who, str) and not who.strip().lower().startswith(("did:", "card1:")):
            return _member(self.members, who, None)
        return Contacts().add(who).principal

    def _parts(self) -> dict[str, Any]:
        return {**self.clauses, **{part: msgspec.to_builtins(getattr(self, part)) for part in _PARTS}}

    def _with(self, text: _Text, place: object) -> Self:
        members = _members(self.members, text.members, place)
        weights = {who: self.weights.get(who, 1) for who in members.values()}
        weights |= {_member(members, name, f"{place}: weights"): n for name, n in text.weights.items()}
        clauses = {**self.clauses, **_named(text.clauses, f"{place}: clauses")}
        clauses = {name: _clean(words) for name, words in clauses.items() if words}
        for name in clauses.keys() & _PARTS:
            raise InputError(f"a clause cannot be called {name}", place=place, hint="choose another name")
        entrenched = set(self.entrenched if text.entrenched is None else map(plain, text.entrenched))
        for name in entrenched - {*_PARTS, *clauses}:
            hint = suggest(name, {*_PARTS, *clauses})
            raise InputError(
                f"`entrenched` lists {name!r:.70}, which is no part or clause", place=place, hint=hint
            )
        return replace(
            self,
            members=members,
            weights=weights,
            offices=_offices(self.offices, text.offices, members, place),
            procedures=_procedures(self.procedures, text.procedures, f"{place}: procedures"),
            clauses=clauses,
            entrenched=tuple(sorted(entrenched | _ALWAYS_ENTRENCHED)),
        )


def _clean(text: str) -> str:
    """Editors differ in how they save accents and spaces, and every member must get the same hash."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _named(table: Mapping[str, Any], place: object) -> dict[str, Any]:
    """Offices and clauses are named in lower case, whatever was typed."""
    named = {plain(name): value for name, value in table.items()}
    if len(named) < len(table) or not all(0 < len(name) <= 64 and name.isprintable() for name in named):
        raise InputError("each needs a name of its own, of 1 to 64 ordinary characters", place=place)
    return named


def _member(members: Mapping[str, str], name: str, place: object) -> str:
    wanted = plain(name)
    for known, principal in members.items():
        if wanted == plain(known) or name == principal:
            return principal
    raise InputError(f"{name!r:.70} is not a member", place=place, hint=suggest(name, members))


def _members(old: Mapping[str, str], new: Mapping[str, str], place: object) -> dict[str, str]:
    replaced = set(map(plain, new))
    book = Contacts({name: who for name, who in old.items() if plain(name) not in replaced})
    for name, who in new.items():
        try:
            if not who:
                _member(old, name, None)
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


def _offices(
    old: Mapping[str, Office], new: Mapping[str, Office], members: Mapping[str, str], place: object
) -> dict[str, Office]:
    merged = {**old, **_named(new, f"{place}: offices")}
    offices = {}
    for name, office in merged.items():
        where, appeal = f"{place}: offices.{name}", plain(office.appeal)
        if not office.holders and name in old:
            continue
        if not office.holders:
            raise InputError("an office needs a holder", place=where)
        if appeal and (appeal == name or appeal not in merged or not merged[appeal].holders):
            hint = suggest(appeal, merged.keys() - {name, appeal})
            raise InputError(
                f"appeals go to another office, and {appeal!r:.70} is none", place=where, hint=hint
            )
        holders = {_member(members, holder, where) for holder in office.holders}
        offices[name] = Office(tuple(sorted(holders)), tuple(sorted(set(office.scopes))), appeal)
    return offices


def _procedures(old: Procedures, new: _Procedures, place: str) -> Procedures:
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
