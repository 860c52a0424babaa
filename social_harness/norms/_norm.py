"""A norm: a contract for a conversation, as data. Also finds the ones that ship with the library."""

import os
from collections.abc import Mapping
from functools import cache, cached_property, lru_cache
from pathlib import Path

from social_harness._errors import InputError, suggest
from social_harness._files import FilePath, read_text
from social_harness.norms._errors import NormError
from social_harness.norms._graph import Graph
from social_harness.norms._language._dialects import dialect_of
from social_harness.norms._language._document import BYTES_MAX, fingerprint, line_of, read_toml
from social_harness.norms._language._loader import compile_norm


class Norm:
    """A compiled norm. Get one from `load` or `parse`. It never changes, so it can be shared.

    `name`, `about` and `roles` are as its `text` gives them. `hash` identifies it, whatever its comments and
    layout. Its other attributes, apart from `bundled`, are the library's own and may change.
    """

    name: str
    about: str
    roles: Mapping[str, str]
    hash: str
    text: str

    def __init__(self, text: str, place: str) -> None:
        raw = read_toml(text, place)
        try:
            dialect = dialect_of(raw)
            document = dialect.read(raw)
            compiled = compile_norm(document, dialect)
        except NormError as error:
            path = error.place or ""
            where = f"{place}:{line_of(text, path, getattr(error, 'quote', ''))}"
            raise NormError(
                f"in {path}: {error.cause}" if path else error.cause, place=where, hint=error.hint
            ) from None
        self.compiled = compiled
        self.text = text
        self.hash = fingerprint(raw)
        self.version = dialect.version
        """Of the language. It is also the version of the fold that the norm needs."""
        self.name = document.norm
        self.about = document.about
        self.opener = document.opener
        self.roles = document.roles
        self.params = {name: domain.type.item for name, domain in compiled.params.items()}
        self.steps = compiled.steps
        self.ends = compiled.ends
        self.effects = frozenset(effect.do for effects in self.ends.values() for effect in effects)
        self.graph = Graph(self.steps, document.start)

    def __repr__(self) -> str:
        return f"<Norm {self.name} {self.hash[:12]}>"

    @staticmethod
    def parse(text: str, place: str = "norm") -> "Norm":
        """Compile a norm's TOML, or raise `NormError`. `place` names it in errors."""
        if not isinstance(text, str):
            raise NormError(f"expected text, not {text!r:.70}", place=place, hint="Norm.load reads a file")
        try:
            return _parse(text)
        except NormError as error:
            raise NormError(error.cause, place=place + (error.place or ""), hint=error.hint) from None

    @staticmethod
    def load(name_or_path: FilePath) -> "Norm":
        """A bundled norm by its name, or else the one in a file."""
        if not isinstance(name_or_path, str | os.PathLike):
            raise NormError(f"expected a norm's name or path, not {name_or_path!r:.70}")
        name = os.fspath(name_or_path)
        path = (
            library().get(name.strip().lower().replace("_", "-")) if isinstance(name_or_path, str) else None
        )
        if not path and Path(name).name == name and "." not in name and not os.path.lexists(name):
            beside = os.path.lexists(f"{name}.toml")
            hint = f"did you mean '{name}.toml'?" if beside else suggest(name, library())
            raise NormError(f"there is no bundled norm or file {name!r:.80}", hint=hint)
        try:
            text = read_text(path or name, 2 * BYTES_MAX)  # UTF-16 takes twice the room
        except InputError as error:
            raise NormError(error.cause, place=error.place, hint=error.hint) from None
        return Norm.parse(text, str(path or name))

    @staticmethod
    def names() -> list[str]:
        """The names of the bundled norms."""
        return sorted(library())

    @cached_property
    def bundled(self) -> bool:
        """Whether this is one of the norms that ship with the library, all of which are proved."""
        path = library().get(self.name)
        return path is not None and _hash_of(path) == self.hash


def as_norm(norm: Norm | FilePath) -> Norm:
    """The norm that a caller means by a `Norm`, a bundled name or a path."""
    return norm if isinstance(norm, Norm) else Norm.load(norm)


def bundled_norm(text: str) -> Norm | None:
    """The bundled norm with exactly this text, if there is one. No other text is parsed."""
    return _parse(text) if text in _bundled_texts() else None


@lru_cache(maxsize=128)
def _parse(text: str) -> Norm:
    return Norm(text, "")


@cache
def library() -> dict[str, Path]:
    """The bundled norms' files, by name. A wheel has them inside this package, and a checkout at its top."""
    here = Path(__file__).parent
    folder = here / "bundled" if (here / "bundled").is_dir() else here.parents[1] / "norms"
    return {path.stem: path for path in folder.rglob("*.toml")}


@cache
def _hash_of(path: Path) -> str:
    return fingerprint(read_toml(read_text(path), str(path)))


@cache
def _bundled_texts() -> frozenset[str]:
    return frozenset(read_text(path) for path in library().values())
