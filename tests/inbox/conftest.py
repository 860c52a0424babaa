import html
import re
from contextlib import asynccontextmanager

import httpx
import pytest

from social_harness._inbox import Login, app
from tests.daily.conftest import people, type_  # noqa: F401
from tests.inbox.scenes import new_home

URL = "http://127.0.0.1:8471"


class Visitor(httpx.AsyncClient):
    """Calls an inbox in this process, as a browser on its own pages would."""

    token = ""

    async def sign_in(self, password):
        reply = await self.post("/login", data={"password": password})
        if reply.status_code == 303:
            self.token = re.search(r'name="token" value="([^"]*)', (await self.get("/health")).text)[1]
        return reply

    async def send_form(self, path, fields, **options):
        return await self.post(path, data={"token": self.token, **fields}, **options)


@asynccontextmanager
async def visiting(home, url=URL, signed_in=True):
    """Each use is a new start of the inbox."""
    login = Login(home, home.principal())
    transport = httpx.ASGITransport(app(home, home.principal(), login, url))
    async with Visitor(transport=transport, base_url=url, headers={"Origin": url}) as visitor:
        if signed_in:
            await visitor.sign_in(login.password)
        yield visitor


def words(reply):
    """What a person reads on a page."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", reply.text)).split())


def options(reply, name):
    """The values of a page's checkboxes or radio buttons that have this name."""
    return [html.unescape(each) for each in re.findall(f'name="{name}" value="([^"]+)"', reply.text)]


def stored(home):
    """All that the folder says about what waits and what was decided."""
    files = (path for name in ("approvals", "turns", "guests") for path in (home.path / name).rglob("*"))
    return {path: path.read_bytes() for path in files if path.is_file() and ".db" not in path.name}


@pytest.fixture
def home(tmp_path):
    return new_home(tmp_path / "home")
