"""A colony of agents that live together for months: the soak test of the harness.

The setting is from YoreAI, "Emergent Social Collaboration in Multi-Agent LLM Systems: A Mars Colony
Simulation Study" (2024). The rules and their numbers are ours.
"""

from social_harness._bench.colony._colony import Settings, run_colony
from social_harness._bench.colony._page import page
from social_harness._bench.colony._report import Census, ColonyReport

__all__ = ["Census", "ColonyReport", "Settings", "page", "run_colony"]
