"""Runs a backend as real processes under one clock, and records what they did."""

from mailwright_sim.backend import Backend
from mailwright_sim.errors import BackendError, Refused
from mailwright_sim.history import Call, History, Judge, Verdict
from mailwright_sim.pool import Pool
from mailwright_sim.scenario import Scenario, do
from mailwright_sim.world import World

__all__ = [
    "Backend",
    "BackendError",
    "Call",
    "History",
    "Judge",
    "Pool",
    "Refused",
    "Scenario",
    "Verdict",
    "World",
    "do",
]
