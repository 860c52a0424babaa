"""A cryptography that is older than 50, as on an Intel Mac. With a newer one, a patch stands in for it."""

import pytest

from social_harness import Refused
from tests.attachments.town import ASK, SHOW, files, needs_cipher, passing, run, sending, text, town

WHY = "attachments need cryptography 50 or later"


@pytest.fixture
def lose_cipher(monkeypatch):
    return lambda: monkeypatch.setattr("social_harness.messaging._client._courier.HAS_CIPHER", False)


async def test_an_opening_with_an_attachment_is_refused_with_the_reason(lose_cipher):
    lose_cipher()
    async with town(None, passing) as (host, guest):
        with pytest.raises(Refused, match=WHY):
            await run(SHOW, host, guest, file=text("A draft"))


async def test_an_agent_that_attaches_is_told_the_reason_and_the_conversation_goes_on(lose_cipher):
    lose_cipher()
    async with town(None, agent := sending(text("A draft"))) as (host, guest):
        outcome = await run(ASK, host, guest)
    assert (outcome.end, files(outcome)) == ("done", {})
    assert [WHY in refusal for refusal in agent.refusals] == [True]


@needs_cipher
async def test_fetching_is_refused_with_the_reason(lose_cipher):
    async with town(None, sending(text("A draft"))) as (host, guest):
        (file,) = files(await run(ASK, host, guest)).values()
        lose_cipher()
        with pytest.raises(Refused, match=WHY):
            await file.read()
