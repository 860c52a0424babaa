"""A simulated quarter: whether a team's calendars stay in agreement, and its meetings get booked.

    python -m benchmarks.quarter --seeds 3

`plan` draws the people and all that they will do from a seed. `play` acts that out with real harnesses on the
virtual clock, and `grade` reads the calendars that are left. The agents are rule-based and the people are
scripted. docs/scheduling-benchmarks.md has the figures.
"""
