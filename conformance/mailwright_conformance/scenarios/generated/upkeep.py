"""Finds the request in which a store first does occasional work, such as compacting its log."""

import functools

from mailwright_conformance.results.findings import Inapplicable
from mailwright_sim.execution.scenario import Action, Scenario, do
from mailwright_sim.process.pool import Pool
from mailwright_sim.protocol import LimitName
from mailwright_sim.race.executor import Executor
from mailwright_sim.race.search.choosers import FollowSchedule

_ROUNDS = 64
_ORDINARY_ACTIONS = range(4, 10)
"""These show how the store writes as a rule. Earlier ones also make its files."""
_PARKED = do("send", sender="nightly", to="other", body="parked")


def limits(pool: Pool) -> dict[LimitName, int]:
    """With these, pruning starts at once and is not taken for upkeep."""
    return {"keep": 1} if pool.profile.limits.get("keep") == "settable" else {}


def traffic_up_to_upkeep(pool: Pool) -> list[Action]:
    """Sends and receives, of which the last is the first to write in a new way."""
    if traffic := _probe(pool):
        return traffic
    raise Inapplicable(f"the store did no occasional work in {_ROUNDS} deliveries")


@functools.lru_cache(maxsize=1)
def _probe(pool: Pool) -> list[Action]:
    traffic = [_PARKED]
    for number in range(_ROUNDS):
        traffic.append(do("send", sender="nightly", to="chat", body=f"old {number}"))
        traffic.append(do("receive", recipient="chat"))
    scenario = Scenario("", {"one": traffic}, limits=limits(pool))
    if pool.why_no_stepping or scenario.unmet(pool.profile):
        return []
    execution = Executor(pool, scenario, lambda _: None, "steps", 0).execute(FollowSchedule())
    begun, usual = 0, set()
    for move in execution.moves:
        begun += move.step.label in ("begin send", "begin claim")
        if begun in _ORDINARY_ACTIONS:
            usual.add(move.step.label)
        elif usual and move.step.writes_to == "folder" and move.step.label not in usual:
            return traffic[:begun]
    return []
