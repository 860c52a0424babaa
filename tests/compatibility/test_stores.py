"""One store under relays of both versions, as during an upgrade or after going back."""

import pytest

from social_harness import Refused
from social_harness.messaging import Remote
from tests.relay.conftest import has_postgres, postgres, store  # noqa: F401
from tests.relay.talk import deliver, opening, say, served
from tests.relay.test_blobs import ADA, BO, CONTENT, download, upload

pytestmark = [pytest.mark.realtime, pytest.mark.slow]


async def test_a_released_store_gains_attachments_and_still_opens_in_the_release(released, store):  # noqa: F811
    async with released.relay(store) as url, (old := Remote(url)).connect(ADA, 0, {}) as connection:
        await connection.append(opened := opening(connection.relay, ADA, BO))
        with pytest.raises(Refused, match="this relay is too old to carry attachments"):
            await upload(old, opened)
        await connection.append(say(ADA, opened))
    async with served(store) as new:
        key = await upload(new, opened)
    async with released.relay(store) as url:
        await deliver(Remote(url), BO, say(BO, opened))
    async with served(store) as new:
        assert await download(new, opened, key) == CONTENT
