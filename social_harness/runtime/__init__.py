"""Joins the five layers round one agent."""

from social_harness._moves import Move
from social_harness.runtime._collectives import Replies
from social_harness.runtime._harness import Harness
from social_harness.runtime._outcome import Change, Conversation, Outcome
from social_harness.runtime._tools import guarded
from social_harness.runtime._turn import LATER, Agent, Earlier, Opener, Said, Spend, Turn

__all__ = [
    "LATER",
    "Agent",
    "Change",
    "Conversation",
    "Earlier",
    "Harness",
    "Move",
    "Opener",
    "Outcome",
    "Replies",
    "Said",
    "Spend",
    "Turn",
    "guarded",
]
