"""A real SMTP server on loopback."""

import email
import email.policy
import time

import icalendar
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.calendars.server import free_port


class PostOffice:
    """Keeps the `messages` that it is given. It is open within a `with` block, always on one port."""

    def __init__(self, **options):
        self.port, self.options = free_port(), options
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.messages, self.envelopes, self.logins = [], [], []
        self.verdict = lambda message: "250 OK"

    def __enter__(self):
        self._server = Controller(self, "127.0.0.1", self.port, authenticator=self._log_in, **self.options)
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()

    def _log_in(self, server, session, envelope, mechanism, given):
        self.logins.append(given.password)
        return AuthResult(success=(given.login, given.password) == (b"agent", b"s3cret"), handled=False)

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        if (verdict := self.verdict(message)).startswith("250"):
            self.envelopes.append(envelope)
            self.messages.append(message)
        return verdict

    def wait_for(self, count):
        until(lambda: len(self.messages) >= count)

    @property
    def notices(self):
        """Each invitation's method and sequence number. aiosmtpd reads this too, so it must not fail."""
        calendars = (calendar_in(each) for each in self.messages if each.is_multipart())
        return [(str(each["METHOD"]), each.events[0]["SEQUENCE"]) for each in calendars]


def until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def calendar_in(message):
    [part] = [part for part in message.walk() if part.get_content_type() == "text/calendar"]
    calendar = icalendar.Calendar.from_ical(part.get_payload(decode=True))
    assert part.get_param("method") == calendar["METHOD"] and part.get_content_charset() == "utf-8"
    return calendar
