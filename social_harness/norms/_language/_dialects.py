"""The versions of the language, and which of them a norm is written in."""

from typing import Any

from social_harness.norms._errors import UPGRADE, NormError
from social_harness.norms._language import _claims, _domain_functions, _functions
from social_harness.norms._language._compiler import Dialect
from social_harness.norms._language._document import NormDocument
from social_harness.norms._language._reading import LenientReader, StrictReader


def _read_version_1(raw: dict[str, Any]) -> NormDocument:
    document = LenientReader().read(raw, NormDocument)
    if document.version != 1:  # the key was spelt in another way
        hint = "write `version = 2` in just that way" if document.version == 2 else "upgrade social-harness"
        raise NormError(f"version {document.version} is unknown here", place="version", hint=hint)
    for name, step in document.steps.items():
        if step.wait is not None:
            raise NormError("version 1 has no step that waits", place=f"steps.{name}.wait", hint=UPGRADE)
    for name, base in document.types.items():
        if isinstance(base, dict):
            raise NormError("version 1 has no records", place=f"types.{name}", hint=UPGRADE)
    return document


def _read_version_2(raw: dict[str, Any]) -> NormDocument:
    return StrictReader().read(raw, NormDocument)


_FIRST = _functions.VERSION_1 | _claims.VERSION_1 | _domain_functions.VERSION_1
_ADDED = _functions.VERSION_2 | _domain_functions.VERSION_2

DIALECTS = (
    Dialect(1, _read_version_1, _FIRST, _domain_functions.VERSION_1, later=_ADDED),
    Dialect(2, _read_version_2, _FIRST | _ADDED, _domain_functions.VERSION_1 | _domain_functions.VERSION_2),
)


def dialect_of(raw: dict[str, Any]) -> Dialect:
    """The version of the language that parsed TOML asks for."""
    version = raw.get("version", 1)
    for dialect in DIALECTS:
        if version == dialect.version:
            return dialect
    hint = "upgrade social-harness" if isinstance(version, int) else "write a whole number, with no quotes"
    raise NormError(f"version {version!r:.20} is unknown", place="version", hint=hint)
