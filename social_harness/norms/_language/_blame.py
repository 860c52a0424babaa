"""Notes the key at fault in a norm, so that an error can name it and its line."""

from collections.abc import Iterator
from contextlib import contextmanager

from social_harness._errors import InputError
from social_harness.norms._errors import NormError


class LocatedError(NormError):
    """An error whose place is a dotted key. `quote` helps to find its line."""

    quote = ""


@contextmanager
def at(path: str, quote: str = "") -> Iterator[None]:
    """Give any `InputError` in this block a dotted key as its place, unless it has one already."""
    try:
        yield
    except LocatedError:
        raise
    except InputError as error:
        located = LocatedError(error.cause, place=error.place or path, hint=error.hint)
        located.quote = "" if error.place else quote
        raise located from None
