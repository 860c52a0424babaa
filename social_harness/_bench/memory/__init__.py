"""Whether a rumour captures an agent's memory, on a plain store and on a claim memory.

The loop, the gate and the schedules are from Chen, Chen, Lin and Vong, "Self-Cleaning and Captured
Anyway" (2026). Only the plain store's arms are a simulation whose end is open. A reader's own writes never
move a claim memory, so each of its arms tests one rule of weighting, and ends the same for every reader.
"""

from social_harness._bench.memory._chart import chart
from social_harness._bench.memory._gamma import STUDY_GAMMA, measure_gamma, parse_gamma
from social_harness._bench.memory._loop import Arm, run_arms

__all__ = ["STUDY_GAMMA", "Arm", "chart", "measure_gamma", "parse_gamma", "run_arms"]
