"""A harness is opened and closed from any task, from synchronous code, and from the cells of a notebook."""

import asyncio
import gc
import logging
import sqlite3
from contextlib import AsyncExitStack, closing
from contextvars import ContextVar
from functools import partial

import anyio
import pytest
from anyio.from_thread import start_blocking_portal

from social_harness import Harness, Identity, InputError, Move, Policy, Relay

POLICY = Policy.of(version=2)


async def scripted(turn):
    return Move("reply", value="here")


@pytest.fixture
def pair(tmp_path):
    """Makes Ada's harness and Bo's, which has a journal. Neither is open."""
    relay, team = Relay(), [Identity.generate("Ada"), Identity.generate("Bo")]

    def make(agent=scripted, **options):
        common = {"relay": relay, "contacts": team, "policy": POLICY}
        return Harness(team[0], **common), Harness(
            team[1], agent, journal=tmp_path / "bo", **common, **options
        )

    return make


async def test_one_task_opens_another_uses_and_a_third_closes(pair):
    before = asyncio.all_tasks()
    ada, bo = await asyncio.gather(*(harness.open() for harness in pair()))
    assert (await asyncio.create_task(ada.gather(["Bo"], "Where?"))).values == {"Bo": "here"}
    await asyncio.gather(bo.aclose(), ada.aclose(), bo.aclose())
    await bo.aclose()
    assert asyncio.all_tasks() == before
    with pytest.raises(InputError, match="not running"):
        await ada.gather(["Bo"], "Where?")


async def test_a_request_can_put_a_harness_on_the_stack_of_its_service(pair):
    ada, bo = pair()
    async with AsyncExitStack() as service:
        await asyncio.create_task(service.enter_async_context(bo))
        await asyncio.create_task(service.enter_async_context(ada))
        assert (await ada.gather(["Bo"], "Where?")).values == {"Bo": "here"}
    async with pair()[1]:  # the journal is free
        pass


async def test_it_outlives_the_cancelled_scope_and_the_context_of_the_request_that_opened_it(pair):
    user = ContextVar("user", default="nobody")
    ada, bo = pair(lambda turn: Move("reply", value=user.get()))
    user.set("the request's")
    with anyio.move_on_after(1):
        await bo.open()
        await anyio.sleep_forever()
    async with ada:
        assert (await ada.gather(["Bo"], "Who?")).values == {"Bo": "nobody"}
        await bo.aclose()
        async with bo:  # a block, in contrast, keeps its context
            assert (await ada.gather(["Bo"], "Who?")).values == {"Bo": "the request's"}


async def test_it_cannot_be_opened_twice_at_once(pair):
    _, bo = pair()
    first, second = await asyncio.gather(bo.open(), bo.open(), return_exceptions=True)
    assert first is bo
    assert "running already" in str(second)
    await bo.aclose()


@pytest.mark.parametrize("steps", range(1, 6))
async def test_an_opening_that_is_cancelled_leaves_nothing_running(pair, steps):
    before = asyncio.all_tasks()
    _, bo = pair()
    opening = asyncio.create_task(bo.open())
    for _ in range(steps):
        await asyncio.sleep(0)
    if not opening.cancel():
        await bo.aclose()
    await asyncio.wait([opening])
    assert asyncio.all_tasks() == before
    async with bo:
        pass


async def test_an_opening_that_fails_says_why_and_can_be_tried_again(pair):
    (_, first), (_, second) = pair(), pair()
    async with first:
        with pytest.raises(InputError, match="journal is in use"):
            await second.open()
        await second.aclose()
    await second.open()
    await second.aclose()


async def test_a_cancelled_block_has_let_go_of_the_journal_when_it_ends(pair):
    async def serve():
        async with pair()[1]:
            await anyio.sleep_forever()

    serving = asyncio.create_task(serve())
    await anyio.sleep(1)
    while not serving.done():
        serving.cancel()
        await asyncio.sleep(0)
    assert serving.cancelled()
    with anyio.move_on_after(1):
        await serve()
    async with pair()[1]:
        pass


async def test_its_own_callback_can_close_it(pair):
    async def sign_off(outcome):
        await bo.aclose()

    ada, bo = pair(on_outcome=sign_off)
    async with ada:
        await bo.open()
        await ada.gather(["Bo"], "Where?")
        await anyio.sleep(10)
    with pytest.raises(InputError, match="not running"):
        await bo.gather(["Ada"], "Where?")


def damage(journal):
    with closing(sqlite3.connect(journal)) as db:
        db.execute("DROP TABLE conversations")


async def test_a_failure_stops_only_that_harness_and_reaches_whoever_uses_it(pair, tmp_path, caplog):
    ada, bo = pair()
    async with ada:
        await bo.open()
        reading = asyncio.create_task(anext(bo.outcomes()))
        damage(tmp_path / "bo")
        assert (await ada.gather(["Bo"], "Where?")).silent == ["Bo"]
    for use in (reading, bo.gather(["Ada"], "Where?"), bo.aclose()):
        with pytest.raises(InputError, match="journal was changed"):
            await use
    await bo.aclose()
    assert [each.levelno for each in caplog.records if "has stopped" in each.message] == [logging.ERROR]


async def test_a_failure_interrupts_a_block(pair, tmp_path):
    ada, bo = pair()
    async with ada:
        with pytest.raises(InputError, match="journal was changed"):
            async with bo:
                damage(tmp_path / "bo")
                await ada.gather(["Bo"], "Where?")
    assert not asyncio.current_task().cancelling()


def test_synchronous_code_uses_it_through_a_portal(pair):
    ada, bo = pair()
    with start_blocking_portal() as portal:
        portal.call(bo.open)
        with portal.wrap_async_context_manager(ada):
            assert portal.call(partial(ada.gather, ["Bo"], "Where?")).values == {"Bo": "here"}
            for use in (partial(ada.gather, ["Bo"], "Where?"), ada.aclose):
                with pytest.raises(InputError, match="another event loop"):
                    asyncio.run(use())
        portal.call(bo.aclose)


def test_each_cell_of_a_notebook_is_a_task_of_its_own(pair):
    ada, bo = pair()
    with asyncio.Runner() as kernel:
        for cell in (ada.open(), bo.open()):
            kernel.run(cell)
        assert kernel.run(ada.gather(["Bo"], "Where?")).values == {"Bo": "here"}
        for cell in (ada.aclose(), bo.aclose()):
            kernel.run(cell)


def test_it_ends_with_its_event_loop(pair):
    _, bo = pair()
    asyncio.run(bo.open())
    with pytest.raises(InputError, match="in a loop that lasts"):
        asyncio.run(bo.gather(["Ada"], "Where?"))
    asyncio.run(bo.aclose())
    asyncio.run(bo.open())  # the journal is free


async def test_a_finished_conversation_leaves_little_for_the_garbage_collector(pair):
    """A collection stalls the event loop for as long as it takes."""
    ada, bo = pair()
    async with ada, bo:
        for question in ("Where?", "When?"):
            gc.collect()
            await ada.gather(["Bo"], question)
            await anyio.sleep(60)
        assert gc.collect() < 250
