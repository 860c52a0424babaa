"""Reads files as people really save them, and writes them whole or not at all."""

import codecs
import errno
import os
import re
import stat
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from social_harness._errors import InputError

FilePath = str | os.PathLike[str]

OPEN_FILES_HINT = "raise this process's limit on open files, as with `ulimit -n`"
_HINTS = {
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT], "make room on the disk"),
    **dict.fromkeys([errno.EMFILE, errno.ENFILE], OPEN_FILES_HINT),
}


@contextmanager
def file_errors(path: FilePath, verb: str = "read") -> Iterator[None]:
    """Turn the system's complaint about `path` into an `InputError`, and keep it as the cause."""
    try:
        yield
    except OSError as error:
        cause = f"cannot {verb} it: {(error.strerror or str(error)).lower()}"
        hint = _HINTS.get(error.errno or 0, "check the path and its permissions")
        raise InputError(cause, place=path, hint=hint) from error


def read_bytes(path: FilePath, bytes_max: int) -> bytes:
    """A file's content, or an `InputError` if it has more than `bytes_max`."""
    with file_errors(path), Path(path).open("rb") as file:
        data = file.read(bytes_max + 1)
    if len(data) > bytes_max:
        raise InputError(f"the file is larger than the limit of {bytes_max:,} bytes", place=path)
    return data


def utf16_codec(start: bytes) -> str | None:
    """The codec that a UTF-16 byte-order mark names, if any. It keeps the mark, and so every byte."""
    return {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(start[:2])


def encoding_of(start: bytes) -> str:
    """The codec for a file that begins so. Windows tools write UTF-16, or UTF-8 with a byte-order mark."""
    return "utf-16" if utf16_codec(start) else "utf-8-sig"


def read_text(path: FilePath, bytes_max: int = 1 << 20) -> str:
    """A text file's content, with no byte-order mark and with plain newlines."""
    data = read_bytes(path, bytes_max)
    try:
        return re.sub(r"\r\n?", "\n", data.decode(encoding_of(data)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8 text", place=f"{path}:{line}", hint="save it as UTF-8") from None


def parse_toml(text: str, place: object) -> dict[str, Any]:
    """Parse TOML, with a hint for the mistakes that come from copying and pasting it."""
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError("the TOML is nested too deeply", place=place) from None
    except ValueError as error:
        line = re.search(r"at line (\d+)", str(error))
        faulty = text.split("\n")[int(line[1]) - 1] if line else ""
        hint = None
        if "\u00a0" in faulty:
            hint = "the line has a no-break space, as copied from a web page; type its spaces again"
        elif faulty.lstrip().startswith("```"):
            hint = "remove the ``` lines, which came from Markdown"
        elif "\\" in faulty:
            hint = "put text that has a backslash in single quotes, as in 'C:\\Users'"
        raise InputError(
            f"this is not valid TOML: {error}",
            place=f"{place}:{line[1]}" if line else place,
            hint=hint or 'text needs straight quotes, as in key = "value"',
        ) from None


def write_atomically(path: FilePath, data: bytes | Iterable[bytes], *, private: bool = False) -> None:
    """Replace a file, following links and keeping its mode. A `private` one is for its owner alone."""
    with replacing(path, private=private) as file:
        file.writelines([data] if isinstance(data, bytes) else data)


@contextmanager
def replacing(path: FilePath, *, private: bool = False) -> Iterator[IO[bytes]]:
    """Like `write_atomically`, with a draft that takes the file's place unless the block raises."""
    target = Path(path).resolve()
    with file_errors(path, "write"):
        target.parent.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
        draft = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield file
                file.flush()
                os.fsync(descriptor)
            if not private:
                draft.chmod(stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o644)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
