"""The built-in scenarios, and what it takes to race or replay one under the rules."""

from mailwright_conformance.scenarios.catalog import RACE_CHECKS, SCENARIOS
from mailwright_conformance.scenarios.race_check import RaceCheck, run_race_check
from mailwright_conformance.scenarios.regression import assert_replay_holds
from mailwright_sim.process.spawner import CannotStep

__all__ = [
    "RACE_CHECKS",
    "SCENARIOS",
    "CannotStep",
    "RaceCheck",
    "assert_replay_holds",
    "run_race_check",
]
