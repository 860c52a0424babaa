"""Sends a message to one notification service through Apprise, without ever showing the service's URL."""

import asyncio
import hashlib
import html
import logging
import re
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

import anyio

from social_harness._clock import VirtualClock
from social_harness._errors import InputError
from social_harness._extras import require
from social_harness._files import read_text
from social_harness._text import printable
from social_harness.daily._config import NotifyConfig, in_folder, secret

SERVICES_MAX = 10
SEND_S = 60
LINE_CHARS_MAX = 300

_MESSAGE_CHARS_MAX = 3000
_STUCK_THREADS_MAX = 4  # for one service
_PARTING_S = 0.3  # for a message that is on its way at Ctrl-C, which would otherwise be sent again
_NEXT_URL = re.compile(r"[\s,]+(?=[a-zA-Z][a-zA-Z0-9]*://)")

_HARMLESS_OR_MARK = re.compile(
    r"""
      [,;'"?%()-]                                                  # these begin no markup
    | [.:!] (?= ["),]* (?:\s|$) )                                  # nor do these, at the end of a word
    | (?<![\w.:/]) \d+ (?:[.:/]\d+){1,2} (?! [\w/] | [.:]\w )      # an amount, a time or a date
    | (?P<mark> [!-/:-@\[-`{-~] | [\u3002\uff0e\uff61] (?=[a-zA-Z]) )  # the rest, and wide dots in a host
    """,
    re.VERBOSE,
)

_complaints: ContextVar[list[str] | None] = ContextVar("complaints", default=None)


class Message(NamedTuple):
    """One notification. The `title` and the `link` are our own. The `lines` may have others' text."""

    title: str
    lines: list[str]
    link: str


def inert(text: str) -> str:
    """One short line that reads like `text`, with a look-alike in place of each mark that could be markup.

    Escaping would not do. Each service has its own dialect, and several find mentions and links even in what
    Apprise calls plain text. Every dialect is made of ASCII punctuation, though.
    """

    def look_alike(found: re.Match[str]) -> str:
        if not (mark := found["mark"]):
            return found[0]
        # Programs that find links take any full stop for a dot, but not this leader.
        return "\u2024" if mark == "." or not mark.isascii() else chr(ord(mark) + 0xFEE0)

    line = _HARMLESS_OR_MARK.sub(look_alike, printable(text[: LINE_CHARS_MAX + 1]))
    return _cut(line, LINE_CHARS_MAX)


class Service:
    """One place to which notifications go. `label` names it to its owner, and `key` in a file."""

    def __init__(self, url: str, number: int, place: str) -> None:
        from apprise import Apprise

        plugin: Any = None
        with _hushed():
            try:
                plugin = Apprise.instantiate(url) if printable(url) == url else None
            except Exception:  # some plugins' parsers fail on odd input, and may quote it
                plugin = None
        if plugin is None:
            hint = (
                "see https://appriseit.com/services/ for each service's form, and any package that it needs"
            )
            raise InputError("Apprise cannot use this URL", place=place, hint=hint)
        self._plugin = plugin
        self._threads = threading.Semaphore(_STUCK_THREADS_MAX)
        self.label = f"service {number} ({plugin.service_name})"
        self.key = hashlib.sha256(url.encode()).hexdigest()[:12]

    def send(self, message: Message) -> "Future[str]":
        """Begin to send. The result is why that failed, or else "".

        It has a daemon thread to itself, so one that hangs holds up neither other work nor the process's end.
        """
        result: Future[str] = Future()
        result.set_running_or_notify_cancel()

        def work() -> None:
            try:
                result.set_result(self._deliver(message))
            finally:
                self._threads.release()

        if self._threads.acquire(blocking=False):
            threading.Thread(target=work, daemon=True).start()
        else:
            result.set_result("it has not answered several earlier tries")
        return result

    def _deliver(self, message: Message) -> str:
        with _hushed() as complaints:
            try:
                form = self._plugin.resolve_format("text")
                body = _body(message, form, min(self._plugin.body_maxlen, _MESSAGE_CHARS_MAX))
                if self._plugin.notify(body=body, title=message.title, body_format=form):
                    return ""
            except Exception as error:  # its text may have the URL in it
                return f"Apprise failed with {type(error).__name__}"
        if status := re.search(r"error=([1-5]\d\d)\b", " ".join(complaints)):
            return f"it answered with HTTP status {status[1]}"
        return "it cannot be reached, gave no answer in time, or refused the message"


async def outcome(sending: "Future[str]") -> str:
    """Wait for a message to go, and say why it did not. A cancellation leaves it a moment to finish."""
    waiting = asyncio.wrap_future(sending)
    with VirtualClock.real_time():
        try:
            await asyncio.wait([waiting], timeout=SEND_S)
        except anyio.get_cancelled_exc_class():
            with anyio.CancelScope(shield=True):
                await asyncio.wait([waiting], timeout=_PARTING_S)
            raise
        finally:
            waiting.cancel()
    return sending.result() if sending.done() else f"it gave no answer in {SEND_S} s"


def open_services(folder: Path, config: NotifyConfig) -> list[Service]:
    """The services that `[notify]` names, each once. An `InputError` says where a URL is, never what."""
    require("apprise", "inbox")
    table = f"{folder / 'agent.toml'}: notify"
    if "://" in config.urls_file + config.urls_env:
        hint = "`urls_file` names a file and `urls_env` a variable; a URL itself goes in `urls`"
        raise InputError("there is a URL in place of a name", place=table, hint=hint)
    try:
        sources = {f"{table}.urls": "\n".join(config.urls), f"${config.urls_env}": secret(config.urls_env)}
    except InputError as error:
        raise InputError(error.cause, place=f"{table}.urls_env", hint=error.hint) from None
    if config.urls_file:
        path = in_folder(folder, config.urls_file)
        sources[str(path)] = read_text(path)
    places = {
        url: f"{source}, line {number}"
        for source, text in sources.items()
        for number, line in enumerate(map(str.strip, text.split("\n")), 1)
        if line and not line.startswith("#")
        for url in _NEXT_URL.split(re.split(r"\s+#", line)[0])
    }
    if not 0 < len(places) <= SERVICES_MAX:
        hint = f"give 1 to {SERVICES_MAX} in `urls`, `urls_env` or `urls_file`, or remove the table"
        raise InputError(f"there are {len(places)} URLs", place=table, hint=hint)
    return [Service(url, number, place) for number, (url, place) in enumerate(places.items(), 1)]


def _body(message: Message, form: str, chars_max: int) -> str:
    """The message in a service's format. Lines give way if it is too long, and the link never does."""
    room = max(chars_max - len(message.title) - len(message.link) - 40, 20)
    lines = _cut("\n".join(map(inert, message.lines)), room).split("\n")
    if form == "html":
        link = html.escape(message.link)
        return "<br>".join(
            [*(html.escape(line, quote=False) for line in lines), f'<a href="{link}">{link}</a>']
        )
    if form == "markdown":
        return "  \n".join([*lines, f"[Open the inbox]({message.link})"])
    return "\n".join([*lines, message.link])


def _cut(text: str, chars_max: int) -> str:
    return text if len(text) <= chars_max else f"{text[: chars_max - 1]}…"


@contextmanager
def _hushed() -> Iterator[list[str]]:
    """Collect what Apprise logs in this block, which may quote a URL, and keep it from every handler."""
    logging.getLogger("apprise").addFilter(_collect)  # which adds a filter only once
    complaints: list[str] = []
    token = _complaints.set(complaints)
    try:
        yield complaints
    finally:
        _complaints.reset(token)


def _collect(record: logging.LogRecord) -> bool:
    if (complaints := _complaints.get()) is not None:
        complaints.append(record.getMessage())
    return complaints is None
