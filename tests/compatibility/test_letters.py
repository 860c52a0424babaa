"""A released member whose contact runs today's code, and recovers from the loss of its keys."""

import os
import subprocess
import sys

import anyio
import pytest

from social_harness.daily import Home, open_harness
from social_harness.daily._team import recover, spread

pytestmark = [pytest.mark.realtime, pytest.mark.slow]

OLA = """
import sys, anyio
from social_harness import Contacts, Harness, Identity, Move

async def agent(turn):
    return Move("reply", value="Here.")

async def main():
    contacts = Contacts.load("ola/contacts.toml")
    assert contacts.revocations
    async with Harness(Identity.load("ola/agent.key"), agent, relay=sys.argv[1], contacts=contacts):
        await anyio.sleep_forever()

anyio.run(main)
"""


async def test_a_released_relay_carries_a_letter_and_a_released_member_takes_no_harm(released, tmp_path):
    nan, ola = Home(tmp_path / "nan"), Home(tmp_path / "ola")
    async with released.relay() as url:
        nan.create("Nan", relay=url, zone="UTC")
        with nan.editing_contacts() as contacts:
            contacts.add(ola.create("Ola", relay=url, zone="UTC"))
        card, revocation = recover(nan, nan.principal())
        await spread(nan, nan.principal(), card)
        with ola.editing_contacts() as contacts:
            contacts.add(card)
            contacts.revoke(revocation)
        saved = ola.path / "contacts.toml"  # as the release would have written it
        saved.write_text(saved.read_text().replace("version = 2", "version = 1"))
        environment = os.environ | {"PYTHONPATH": str(released.root)}
        command = [sys.executable, "-P", "-c", OLA, url]
        with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE) as process:
            try:
                with anyio.fail_after(60):
                    async with open_harness(nan) as harness:
                        replies = await harness.gather(["Ola"], "Are you there?")
            finally:
                process.kill()
            assert process.stderr.read().count(b"cannot take part in") == 1
    assert replies.values == {"Ola": "Here."}
