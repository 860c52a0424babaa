"""The SMTP server through which invitations leave."""

import smtplib
import ssl
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from email.message import EmailMessage
from pathlib import Path
from urllib.parse import urlsplit

from social_harness._errors import InputError
from social_harness._files import FilePath
from social_harness._net import is_loopback
from social_harness._text import printable
from social_harness.scheduling._ical._writing import checked_email
from social_harness.scheduling._remote import Unreachable

TIMEOUT_S = 30

_PORTS = {"smtp": 587, "smtps": 465}
_OUR_NAME = "[127.0.0.1]"  # as mail programs give it; the real one is slow to look up, and is private


class Undeliverable(InputError):
    """The server let us in, and refused one message for good."""


class Mail:
    """How invitations are sent: through the server at `url`, from the address `sender`.

    `smtp://host` uses STARTTLS, and `smtps://host` uses TLS from the start. `record` is a file of ours,
    which says what has been sent. Keep it as long as the bookings.
    """

    def __init__(
        self, url: str, username: str = "", password: str = "", *, sender: str, record: FilePath
    ) -> None:
        self._scheme, self._host, self._port = _parts(url)
        self._place = f"{self._scheme}://{self._host}:{self._port}"
        if bool(username) != bool(password) or not (username + password).isascii():
            hint = "give both or neither, in ASCII; most services issue an app password for this"
            raise InputError("the mail server's user name or password will not do", hint=hint)
        self._login = (username, password) if username else None
        self._sender = checked_email(sender)
        self._record = Path(record)

    @contextmanager
    def _connected(self) -> Iterator[Callable[[EmailMessage], None]]:
        """Gives a function that sends one message. Any failure is an `InputError`."""

        def send(message: EmailMessage) -> None:
            with self._explained(Undeliverable):
                server.send_message(message)

        local = is_loopback(self._host)
        tls = ssl.create_default_context()
        if local:  # nobody can stand in between, and a local server's certificate is its own making
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        with self._explained():
            server = (
                smtplib.SMTP_SSL(self._host, self._port, _OUR_NAME, timeout=TIMEOUT_S, context=tls)
                if self._scheme == "smtps"
                else smtplib.SMTP(self._host, self._port, _OUR_NAME, timeout=TIMEOUT_S)
            )
        with closing(server):
            with self._explained():
                server.ehlo_or_helo_if_needed()
                if self._scheme == "smtp" and (not local or server.has_extn("starttls")):
                    server.starttls(context=tls)  # which raises if the server does not offer it
                if self._login:
                    server.login(*self._login)
            yield send
            with suppress(OSError):
                server.quit()

    @contextmanager
    def _explained(self, refusal: type[InputError] = InputError) -> Iterator[None]:
        try:
            yield
        except OSError as error:  # smtplib's own errors are among them
            cause = f"cannot send mail: {printable(str(error))[:300] or type(error).__name__}"
            if _is_refusal(error):
                hint = "check the address, the user name and password, and that `sender` may send there"
                raise refusal(cause, place=self._place, hint=hint) from None
            raise Unreachable(cause, place=self._place, hint="check the address and the network") from None


def _is_refusal(error: OSError) -> bool:
    """Whether the server said no for good (RFC 5321, 4.2.1), so that asking again soon would only vex it."""
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        return any(code >= 500 for code, _ in error.recipients.values())
    if isinstance(error, smtplib.SMTPResponseException):
        return error.smtp_code >= 500
    return isinstance(error, smtplib.SMTPNotSupportedError)


def _parts(url: str) -> tuple[str, str, int]:
    """The scheme, host and port. No error quotes the address, in which someone may have put a password."""
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        plain = "@" not in url and not parts.path.strip("/")
        if plain and parts.scheme in _PORTS and parts.hostname and parts.hostname.encode("idna"):
            return parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme]
    hint = "write it like smtp://mail.example.org:587, or smtps://mail.example.org:465 for TLS from the start"
    raise InputError("this is not a mail server's address", hint=hint)
