"""A guest's link opens that guest's turns, once each, and nothing else."""

import re

import anyio
import pytest

from social_harness._clock import now
from social_harness.daily import _guest_files
from tests.daily.guests import GINA, Mailbox, booked, host
from tests.daily.test_running import agents, finished, until
from tests.inbox.conftest import options, stored, visiting, words

pytestmark = [pytest.mark.realtime, pytest.mark.slow]


async def test_only_the_right_link_answers_and_only_once(people, type_, tmp_path, monkeypatch):
    with Mailbox() as post:
        ada = host(tmp_path, post)
        async with agents(tmp_path, "ada"), visiting(ada, signed_in=False) as browser:
            asked = await type_("ada", f"agent ask {GINA} hal@example.org <b>Tea?</b> --no-wait --json")
            await until(lambda: len(post.tokens) == 2)
            await anyio.sleep(0.3)  # for the agent to note that they were sent
            links = {
                envelope.rcpt_tos[0]: f"/guest/{token}"
                for envelope, token in zip(post.envelopes, post.tokens, strict=True)
            }
            ginas, hals = links[GINA], links["hal@example.org"]
            [turn] = _guest_files.open_link(ada, ginas.removeprefix("/guest/"))[1].waiting()
            form, before = {"act": "reply", "reply/value": "Yes, please"}, stored(ada)

            async def refused(link, status, why, **options):
                replies = [await browser.post(f"{link}/{turn}", data=form, **options)]
                replies += [] if options else [await browser.get(f"{link}/{turn}")]
                for reply in replies:
                    assert (reply.status_code, why in words(reply)) == (status, True), words(reply)
                    assert "Tea" not in reply.text and stored(ada) == before

            await refused(ginas[:-1], 403, "not valid")
            await refused("/guest/..%5C..%00", 403, "not valid")
            await refused(hals, 409, "not waiting for your answer")
            await refused(ginas, 403, "another site", headers={"Origin": "https://evil.example"})
            with monkeypatch.context() as later:
                later.setattr(_guest_files, "now", lambda: now() + 3 * 86_400)
                await refused(ginas, 403, "has expired")
            assert (await browser.get(f"/turns/{turn}")).is_redirect

            # As a mail scanner would.
            page = await browser.get(ginas, params=form | {"zone": "../../etc/passwd"})
            assert "<b>Tea?</b>" in words(page) and "<b>Tea" not in page.text and stored(ada) == before
            assert not browser.cookies

            thanks = await browser.post(f"{ginas}/{turn}", data=form, follow_redirects=True)
            assert "Thank you" in words(thanks)
            second = await browser.post(f"{ginas}/{turn}", data=form | {"reply/value": "No"})
            assert second.status_code == 409 and "answered already" in words(second)
            [turn] = _guest_files.open_link(ada, hals.removeprefix("/guest/"))[1].waiting()
            await browser.post(f"{hals}/{turn}", data=form | {"reply/value": "Coffee"})
            answers = {said.member: said.fields["value"] for said in (await finished(ada, asked)).acts}
    assert answers == {GINA: "Yes, please", "hal@example.org": "Coffee"}


async def test_a_guest_asks_for_other_times_and_then_for_later_weeks(people, type_, tmp_path):
    with Mailbox() as post:
        ada = host(tmp_path, post)
        async with agents(tmp_path, "ada"), visiting(ada, signed_in=False) as browser:
            opened = await type_("ada", f"agent meet {GINA} --weeks 3 --no-wait --json")
            link = f"/guest/{(await until(lambda: post.tokens))[0]}"

            async def answer(**more):
                """Tick every time on the page, once there is one. Returns what it said."""
                while not (times := options(page := await browser.get(link), "available/free")):
                    await anyio.sleep(0.05)
                action = re.search(r'method="post" action="([^"]+)', page.text)[1]
                await browser.post(action, data={"act": "available", "available/free": times, **more})
                return words(page)

            assert "Ada invites you" in await answer(none="available/free")
            assert "a further round" in await answer(**{"available/note": "I need a ramp"})
            assert "wants to repeat “Meeting”" in await answer()
            await until(lambda: len(booked(ada)) == 3)
            assert (await finished(ada, opened)).end == "unbooked"
    assert f'{GINA} notes "I need a ramp"' in (await type_("ada", "agent history")).out
