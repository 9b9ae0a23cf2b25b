"""Plays a race unpaused, which is the only way to race inside a server or in shared memory."""

import random
import time

from mailwright_sim.lane import Lane
from mailwright_sim.schedule import Move
from mailwright_sim.stage import Stage
from mailwright_sim.step import Step

_STRAGGLER_SECONDS = 0.05
_FOLLOW_UPS = ("confirm", "acknowledge")
_CHANCE_TO_REGROUP = 0.8


def play_from_barrier(stage: Stage, chance: random.Random) -> None:
    """In rounds: every agent gets all of a request but its last byte, and then that byte.

    Those that got mail have more to do, and are mostly waited for, so that like requests meet.
    """
    lanes = list(stage.lanes.values())
    while not all(lane.done for lane in lanes):
        stage.wake_scripts()
        starting = [(lane, step) for lane in lanes if (step := lane.next_step())]
        if chance.random() < _CHANCE_TO_REGROUP:
            starting = [pair for pair in starting if pair[1].subject in _FOLLOW_UPS] or starting
        chance.shuffle(starting)
        for lane, step in starting:
            stage.begin(lane, hold=True)
            stage.moves.append(Move(lane.name, step, stage.world.now_ms, call=lane.call))
        for lane, _ in starting:
            if lane.call and lane.agent:
                lane.agent.release()
        _collect(stage, lanes)


def _collect(stage: Stage, lanes: list[Lane]) -> None:
    """One that is slow is left out of the next round: it may be waiting for what comes in it."""
    deadline = time.monotonic() + _STRAGGLER_SECONDS
    while busy := [lane for lane in lanes if lane.call]:
        if time.monotonic() > deadline:
            if not any(lane.next_step() for lane in lanes):
                stage.stall("deadlock", (f"{lane.name} never answers" for lane in busy))
            return
        stage.listen(_STRAGGLER_SECONDS)
        for lane in busy:
            if lane.reply:
                stage.moves.append(
                    Move(lane.name, Step("reply"), stage.world.now_ms, call=lane.call)
                )
                stage.finish(lane)
