"""Nine abuses of power, each carried out by scripted agents with and without the harness.

The incidents are those reported in the essay "I Gave Five AI Agents Empires to Govern".
"""

from social_harness._bench.governance._cases import NAMES, Case, run_case

__all__ = ["NAMES", "Case", "run_case"]
