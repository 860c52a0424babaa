"""A host with a mail server, and a guest who reads its mailbox and answers through the links."""

import re
from contextlib import asynccontextmanager
from datetime import date, timedelta

import anyio

from social_harness.daily import Home
from social_harness.daily._internal import open_link
from tests.calendars.post import PostOffice, calendar_in
from tests.daily.test_running import agents, until

GINA = "gina@example.org"


class Mailbox(PostOffice):
    """Refuses the addresses in `unknown`."""

    unknown = ()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.unknown:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    @property
    def subjects(self):
        return [message["Subject"] for message in self.messages]

    @property
    def tokens(self):
        return [token for each in self.messages for token in re.findall(r"/guest/(\w+)$", text(each), re.M)]

    @property
    def invitations(self):
        return [calendar_in(message) for message in self.messages if message.is_multipart()]

    async def turn(self, home, number=1):
        """What waits behind the link in the mail of that number, with its folder."""
        await until(lambda: len(self.tokens) >= number)
        _, folder = open_link(home, self.tokens[number - 1])
        return await next_turn(folder), folder


def text(message):
    return message.get_body(["plain"]).get_content().replace("\r\n", "\n")


async def next_turn(folder):
    return next(iter((await until(folder.waiting)).values()))


def times(turn):
    [offer] = [act for act in turn.schema["anyOf"] if act["properties"]["act"]["const"] == "available"]
    return offer["properties"]["free"]["items"]["enum"]


async def offer(folder, turn, free):
    folder.answer(turn.id, {"act": "available", "free": free})
    return await folder.verdict(turn.id)


def booked(home):
    return home.calendar().events(date.today(), date.today() + timedelta(days=60))


def host(tmp_path, post, table="mail"):
    """Ada with that mail server. Ben books without being asked."""
    with (tmp_path / "ada/agent.toml").open("a") as file:
        file.write(f'\n[{table}]\nurl = "{post.url}"\nsender = "agent@example.org"\n')
    (tmp_path / "ben/policy.toml").write_text("version = 2")
    return Home(tmp_path / "ada")


@asynccontextmanager
async def relay_alone(tmp_path):
    """For a test that stops and starts the agents itself."""
    async with agents(tmp_path):
        with anyio.fail_after(30):
            yield
