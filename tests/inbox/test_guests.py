"""A guest's link opens that guest's turns, once each, and nothing else."""

import anyio
import pytest

from social_harness._clock import now
from social_harness.daily import _guest_files
from tests.daily.guests import GINA, Mailbox, host
from tests.daily.test_running import agents, finished, until
from tests.inbox.conftest import stored, visiting, words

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
