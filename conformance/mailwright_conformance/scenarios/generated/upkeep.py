"""Finds a request in which a store does occasional work, such as compacting its log."""

import functools
import os
from collections import defaultdict

from mailwright_conformance.results.findings import Inapplicable
from mailwright_sim.execution.scenario import Action, Scenario
from mailwright_sim.process.pool import Pool
from mailwright_sim.protocol import LimitName
from mailwright_sim.race.executor import Executor
from mailwright_sim.race.search.choosers import FollowSchedule
from mailwright_sim.stepping.held import FileStep

_ORDINARY_ROUNDS = 3
"""These show how the store writes as a rule. They follow the first, which also makes its files."""
_FIRST_GROWN_BYTES = 2048
_FOLLOW_UPS = "confirm", "acknowledge", "settle"
"""Any other request starts an action."""


def limits(pool: Pool) -> dict[LimitName, int]:
    """With these, pruning starts at once and is not taken for upkeep."""
    return {"keep": 1} if pool.profile.limits.get("keep") == "settable" else {}


def growing(text: str, round: int, most_bytes: int) -> str:
    """A text that is short in the ordinary rounds and then doubles, to pass any size soon."""
    if (doublings := round - _ORDINARY_ROUNDS - 1) < 0:
        return text
    return f"{text} ".ljust(min(_FIRST_GROWN_BYTES << doublings, most_bytes), "x")


def traffic_up_to_upkeep(
    pool: Pool, prelude: list[Action], rounds: list[list[Action]], *, earliest: bool = False
) -> list[Action]:
    """The first of these actions, up to the one that writes in the most new ways.

    With `earliest`, up to the first that writes in any new way.
    """
    traffic = prelude + [action for each in rounds for action in each]
    found = _found(pool)
    if (key := repr(traffic)) not in found:
        start, end = (len(prelude) + sum(map(len, rounds[:n])) for n in (1, 1 + _ORDINARY_ROUNDS))
        found[key] = _probe(pool, traffic, range(start, end))
    if not found[key]:
        raise Inapplicable(
            "the store did no occasional work, such as compaction, while it was watched"
        )
    novelty = found[key]
    return traffic[: min(novelty) if earliest else max(novelty, key=novelty.__getitem__)]


@functools.lru_cache(maxsize=1)
def _found(_: Pool) -> dict[str, dict[int, int]]:
    return {}


def _probe(pool: Pool, traffic: list[Action], ordinary: range) -> dict[int, int]:
    """In how many new ways each action writes, if in any, by the count of actions so far."""
    scenario = Scenario("", {"one": traffic}, limits=limits(pool))
    if pool.why_no_stepping or scenario.unmet(pool.profile):
        return {}
    execution = Executor(pool, scenario, lambda _: None, "steps", 0).execute(FollowSchedule())
    begun, usual, unusual = 0, set(), defaultdict[int, set[tuple[str, int]]](set)
    for move in execution.moves:
        begun += move.step.verb == "begin" and move.step.subject not in _FOLLOW_UPS
        if not isinstance(step := move.step, FileStep) or step.writes_to != "folder":
            continue
        way = step.pattern, step.flags & os.O_TRUNC
        if begun - 1 in ordinary:
            usual.add(way)
        elif usual and way not in usual:
            unusual[begun].add(way)
    return {actions: len(ways) for actions, ways in unusual.items()}
