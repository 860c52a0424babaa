"""Checks the signatures that a bystander has put off checking. `_replica` explains when it may do that."""

from collections.abc import Mapping
from typing import NamedTuple

from social_harness._errors import Invalid
from social_harness.identity import Signed
from social_harness.messaging._internal import read_entry


class Forgery(NamedTuple):
    """An entry of a log that its supposed author did not sign."""

    seq: int
    why: str


def first_forgery(unchecked: Mapping[int, Signed]) -> Forgery | None:
    """The earliest of these entries that does not verify. They are given by their places, in order."""
    for seq, signed in unchecked.items():
        try:
            read_entry(signed)
        except Invalid as error:
            return Forgery(seq, str(error))
    return None
