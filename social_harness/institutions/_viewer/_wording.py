"""How the terminal and the viewer put a replay into words. Whatever leaves here is printable."""

import re
from collections.abc import Mapping
from typing import Any

from social_harness._attachment import named_by
from social_harness._text import printable
from social_harness.identity._internal import DID_KEY
from social_harness.institutions._audit._auditor import Audit
from social_harness.institutions._audit._findings import Finding
from social_harness.institutions._audit._replay import Logged, Replay

_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d)(?::00|(:\d\d))Z")
_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+")  # the log holds one as a string
_EVENT_CHARS_MAX = 255
_ACTIONS = {
    "open": "opens",
    "commit": "seals an answer",
    "timeout": "calls time",
    "decline": "declines",
    "endorse": "endorses",
    "report": "reports",
    "say": "says something unreadable",
}


def verdict(sound: bool, complete: bool, trusted: bool) -> str:
    """An audit's three verdicts as one headline, which leads with the worst of them."""
    if not sound:
        return "Not sound"
    if not complete:
        return "Incomplete" if trusted else "Not trusted, and incomplete"
    return "Sound and complete" if trusted else "Not trusted, though sound and complete"


def elapsed(seconds: float) -> str:
    """A time since the opening, such as +1:05:09."""
    minutes, left = divmod(int(seconds), 60)
    return f"+{minutes // 60}:{minutes % 60:02}:{left:02}"


def action(entry: Logged) -> str:
    """What an entry did, in a word or two: the name of its act, or else a verb for its kind."""
    return printable(entry.act[:64]) if entry.act else _ACTIONS.get(entry.kind, entry.kind)


def why(played: Replay) -> str:
    """The reason for the end. It is quoted if the opener brought its own norm, and so wrote the reason."""
    return printable(played.why if played.norm.bundled or not played.why else f"“{played.why}”")


def label(finding: Finding) -> str:
    """The short name of a finding: its charge if it has one, or else its kind."""
    return finding.charge or finding.kind


def relation(finding: Finding) -> str:
    """The words between a finding's label and its principal. An untrusted one has done no distrusting."""
    return " key of " if finding.kind == "untrusted" else " by "


def grounds(played: Replay) -> list[str]:
    """The exact norm and the relay on which a conversation rests, a line for each."""
    origin = "bundled" if played.norm.bundled else "the opener's own"
    # Until a receipt has been checked, the relay's key is only a string that the opener wrote.
    relay = played.relay if DID_KEY.fullmatch(played.relay) else f"“{printable(played.relay[:60])}”"
    return [f"norm: {origin}, with hash {played.norm.hash}", f"relay: {relay}"]


class Names:
    """Puts the names that some audits gave to principals in place of their ids."""

    def __init__(self, *audits: Audit) -> None:
        self._names = {who: name for each in audits for who, name in (each.asked_by | each.members).items()}

    def __call__(self, principal: str) -> str:
        """A principal's name, or its id if it has none."""
        return printable(self._names.get(principal, principal))

    def reword(self, reason: str) -> str:
        """A sentence that this library wrote, with a name in place of each id that has one."""
        return printable(DID_KEY.sub(lambda key: self._names.get(key[0], key[0]), reason))

    def cancellation(self, carried: Mapping[str, str | None]) -> str:
        """One of an audit's `cancellations`, as a phrase."""
        signed = f"signed by {printable(carried['name'])}" if carried["name"] else "with a bad signature"
        event = f"{carried['event']:.{_EVENT_CHARS_MAX}}"
        return (
            f"a cancellation, {signed}, of the event that starts at {carried['start']}: “{printable(event)}”"
        )

    def value(self, value: Any) -> str:
        """A field's value, for a person to read.

        Free text is in quotation marks, so that it cannot pass for anything that the audit says.
        """
        match value:
            case str() if value in self._names:
                return self(value)
            case str() if time := _MOMENT.fullmatch(value):
                return f"{time[1]} {time[2]}{time[3] or ''}"
            case str() if _DECIMAL.fullmatch(value):
                return value
            case str():
                return f"“{printable(value)}”"
            case Mapping() if file := named_by(value):
                type, hash = self.value(file.type), self.value(file.hash)
                return f"a file of {file.size:,} bytes, of type {type} and hash {hash}"
            case Mapping():
                pairs = (f"{self._key(key)}: {self.value(each)}" for key, each in value.items())
                return f"{{{', '.join(pairs)}}}"
            case list():
                return f"[{', '.join(map(self.value, value))}]"
        return "none" if value is None else str(value).lower()

    def _key(self, key: str) -> str:
        return key if key.isidentifier() else self.value(key)
