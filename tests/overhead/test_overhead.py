import pytest

from social_harness._bench.overhead._work import long_chat, meeting, talk

pytestmark = pytest.mark.slow


def test_the_command_gives_its_figures(cli):
    figures = cli("bench", "overhead", "--rounds", 1, "--json").json
    assert figures.keys() == {
        "members",
        "cpu_ms_per_turn",
        "signature_floor_ms",
        "times_the_floor",
        "websocket_cpu_ms_per_turn",
        "cpu_ms_per_gather",
        "websocket_cpu_ms_per_gather",
    }
    assert all(value > 0 for value in figures.values())


async def test_a_long_chat_has_at_least_the_turns_asked_for():
    costs, outcome = await talk(3, long_chat(3, 100), 1)
    assert (outcome.end, len(outcome.history), len(costs)) == ("closed", 102, 96)


async def test_a_meeting_of_two_hundred_books():
    assert await meeting(200) == 200
