"""People use real inboxes in a real browser. The agents schedule by rule."""

import os
import re
from importlib.util import find_spec
from zoneinfo import ZoneInfo

import anyio
import pytest

from social_harness._times import moment
from social_harness.daily import Home
from social_harness.institutions import review
from tests.calendars.post import calendar_in
from tests.daily.guests import GINA, Mailbox, booked, host, text
from tests.daily.test_running import agents, finished, until
from tests.inbox.scenes import running_inbox
from tests.institutions.scenes import CHROMIUM

pytestmark = [pytest.mark.realtime, pytest.mark.slow]

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
VALUES = "boxes => boxes.map(box => box.value)"
TOKYO = ZoneInfo("Asia/Tokyo")
TITLE = "Kickoff <img src=x onerror=alert(1)>"


@pytest.fixture
async def visit():
    """Opens an address in a browser of its own. Afterwards it checks that no page complained of anything."""
    if not (CHROMIUM and find_spec("playwright")):
        assert not os.environ.get("CI"), "CI must install chromium and the browser extra"
        pytest.skip("needs chromium and the browser extra")
    from playwright.async_api import async_playwright

    complaints = []
    async with async_playwright() as playwright:
        chromium = await playwright.chromium.launch(executable_path=CHROMIUM)

        async def visit(address, **options):
            page = await chromium.new_page(**options)
            for event in "console", "pageerror", "dialog":
                page.on(event, lambda what: complaints.append(what))
            await page.goto(address)
            return page

        yield visit
        await chromium.close()
    assert complaints == []


async def fits_a_phone(page):
    return await page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]


async def offered(page):
    return [moment(each.strip('"')) for each in await page.eval_on_selector_all(".week input", VALUES)]


async def test_a_member_approves_part_of_a_poll_and_a_guest_answers_by_link(visit, people, tmp_path):
    ben, mine = Home(tmp_path / "ben"), ("--listen", "0")
    with (
        Mailbox() as post,
        running_inbox(ada := host(tmp_path, post), *mine) as adas,
        running_inbox(ben, *mine) as bens,
    ):
        (ben.path / "policy.toml").write_text("version = 2\napprovals.commitments = true")
        async with agents(tmp_path, "ada", "ben"):
            words = "agent", "meet", "Ben", GINA, "--title", TITLE, "--no-wait", "--json"
            opened = await anyio.to_thread.run_sync(people, "ada", *words)
            [id] = await until(ben.approvals.waiting)

            # Ben follows the link that a notification would have, signs in, and keeps two of the times.
            page = await visit(f"{bens['url']}/approvals/{id}", **PHONE)
            await page.get_by_label("Password").fill(bens["password"])
            await page.get_by_role("button", name="Sign in").tap()
            await page.get_by_role("heading", name=f'Ada invites you to "{TITLE}"').wait_for()
            assert await fits_a_phone(page) and "Europe/Berlin" in await page.inner_text("legend")
            assert f'"{GINA}" (a guest of Ada)' in await page.inner_text(".points")
            times = await offered(page)
            await page.get_by_role("button", name="Tick none").tap()
            for time in (kept := times[-2:]):
                await page.get_by_label(f"{time.astimezone(ben.zone()):%a %d %b %Y, %H:%M}").tap()
            await page.get_by_role("button", name="Approve").tap()
            await page.get_by_text("You approved it.").wait_for()

            # The guest is in Tokyo, sees only those two, and uses nothing but the keyboard.
            [letter] = await until(lambda: post.messages)
            [link] = re.findall(r"http://\S+", text(letter))
            assert link.startswith(adas["url"])
            guest = await visit(link, timezone_id="Asia/Tokyo", color_scheme="dark", **PHONE)
            await guest.get_by_text("(Asia/Tokyo)").wait_for()
            assert (
                len(times) > 2 and sorted(await offered(guest)) == sorted(kept) and await fits_a_phone(guest)
            )
            chosen = (await offered(guest))[1]
            assert await guest.get_by_role("rowheader", name=f"{chosen.astimezone(TOKYO):%H:%M}").count() == 1
            for key in "Tab", "Tab", "Space", "Enter":
                await guest.keyboard.press(key)
            await guest.get_by_role("heading", name="Thank you").wait_for()

            records = [await finished(home, opened) for home in (ada, ben)]
            invitation = calendar_in((await until(lambda: post.messages[1:]))[0]).events[0]
            [adas_event], [bens_event] = booked(ada), booked(ben)
            assert adas_event.start == bens_event.start == invitation.start == chosen
            assert adas_event.uid == bens_event.uid == invitation["UID"]
            audit = review([record.transcript for record in records])
            assert audit.sound and audit.complete and not audit.findings

            await page.get_by_role("link", name="Meetings").tap()
            await page.get_by_text(TITLE).wait_for()
            await page.get_by_role("link", name="History").tap()
            await page.get_by_role("link", name="Booked").tap()
            await page.get_by_role("link", name="Read the whole audit").tap()
            await page.get_by_role("heading", name="Sound and complete").wait_for()
            assert "stand-in held by Ada" in await page.inner_text("body")
