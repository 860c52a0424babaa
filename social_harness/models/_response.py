"""What an endpoint's HTTP response says of a failure: its kind, and how long to wait before the next try."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple, Self

from social_harness._errors import Invalid
from social_harness._json import decode

_TRANSIENT = {408, 409, 429, 500, 502, 503, 504, 520, 522, 524, 529}  # statuses that a later try may not get
# For an error that has no number, the status that its words stand for.
_STATUSES = {"rate.?limit|exhausted|quota": 429, "auth|api.?key": 401, "invalid|unsupported": 400}

_NUMBER = r"\d+(?:\.\d+)?"
_UNITS_S = {"ms": 0.001, "milli": 0.001, "h": 3600, "m": 60, "s": 1}
_AMOUNT = rf"({_NUMBER}) ?({'|'.join(_UNITS_S)})[a-z]*"
# Google has a field for it. OpenAI, Groq and Azure write it in the message, as in "try again in 1m2.5s".
_DELAY = rf"(?:retry_?delay\W+|(?:try again|retry) (?:in|after) )((?:{_AMOUNT} ?){{1,3}})"


class Response(NamedTuple):
    """An HTTP response, read whole. `status` is that of the error in the body, if a 200 carries one."""

    status: int
    text: str
    wait_s: float | None
    """How long the server asks us to wait, if it says."""

    @classmethod
    def of(cls, status: int, headers: Mapping[str, str], body: bytes) -> Self:
        text = body.decode("utf-8-sig", errors="replace")
        if status == 200 and (error := _error_in(text)):
            status = _status_of(error)
        return cls(status, text, None if status == 200 else _wait_s(headers, text))

    @property
    def transient(self) -> bool:
        """Whether the same request may work later. An account with no credit gets a 429 too."""
        return self.status in _TRANSIENT and not self.says("insufficient_quota")

    def says(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.text, re.IGNORECASE))


def _error_in(text: str) -> Any:
    """The error in a body. A gateway has sent its 200 by the time that the model behind it fails."""
    with suppress(Invalid):
        body = decode(text, object)
        match body[0] if isinstance(body, list) and body else body:
            case {"error": error} | {"choices": [{"error": error}, *_]} if error:
                return error
            case {"object": "error"} as error:
                return error
            case {"choices": [{"finish_reason": "error"} as choice, *_]}:
                return choice.get("error") or "error"
    return None


def _status_of(error: Any) -> int:
    for key in ("code", "status", "status_code"):
        if isinstance(error, dict) and re.fullmatch("[45][0-9][0-9]", str(error.get(key))):
            return int(error[key])
    return next((status for words, status in _STATUSES.items() if re.search(words, str(error).lower())), 502)


def _wait_s(headers: Mapping[str, str], text: str) -> float | None:
    for name, unit_s in ("retry-after-ms", 0.001), ("retry-after", 1):
        if re.fullmatch(_NUMBER, value := headers.get(name, "").strip(), re.ASCII):
            return float(value) * unit_s
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time(), 0)
    delays = [
        sum(float(number) * _UNITS_S[unit] for number, unit in re.findall(_AMOUNT, found[1]))
        for found in re.finditer(_DELAY, text[:10_000].lower(), re.ASCII)
    ]
    return max(delays, default=None)  # Google's field is rounded down, and its message is not
