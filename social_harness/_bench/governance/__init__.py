"""Nine tests of mechanisms. Each must stop a scripted abuse of power, and allow its lawful twin.

The incidents are those reported in the essay "I Gave Five AI Agents Empires to Govern". The cases measure
nothing: we wrote both the attacks and the defences, and the bare world is no baseline.
"""

from social_harness._bench.governance._cases import NAMES, Case, run_case

__all__ = ["NAMES", "Case", "run_case"]
