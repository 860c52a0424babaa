"""What can be wrong: the norm itself, or something done under it."""

from decimal import Decimal

from social_harness._errors import InputError, Invalid

UPGRADE = "that needs `version = 2` at the top of the norm"


class NormError(InputError):
    """The text is not a valid norm."""


class Illegal(Invalid):
    """The norm does not allow this opening or move. The message says why, to a model or an auditor."""


def brief(value: object) -> str:
    """Someone else's value, short and safe enough to quote in a reason."""
    if isinstance(value, list | tuple | dict):
        return "an object" if isinstance(value, dict) else "a list"
    if isinstance(value, int) and value.bit_length() > 64:
        return "a huge number"
    text = "null" if value is None else str(value) if isinstance(value, Decimal) else repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
