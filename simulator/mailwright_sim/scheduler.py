"""Plays a race one step at a time, in the order that a chooser picks.

Between two choices exactly one agent runs, from the step that it was let go at until its next step
or its reply. So the choices are the whole schedule, and the same choices give the same run. Where
that fails to hold, `blind_spots` says why, and the search does not claim to have seen everything.

Scheduling is fair. An agent at a lock that is taken cannot be chosen. Nor can one that keeps
retrying, until another has finished a request or nobody else can go. Only then are sleeps real.
"""

import time
from collections.abc import Callable, Iterator

from mailwright_sim.lane import Lane
from mailwright_sim.schedule import Choice, Chooser, Move
from mailwright_sim.scripts import Until
from mailwright_sim.stage import Breakdown, Stage
from mailwright_sim.step import Step
from mailwright_sim.stepping.decoder import IN_A_SERVER
from mailwright_sim.stepping.steps import HeldStep

CLOCK_JUMPS_MS = {"clock-forward": 600_000, "clock-back": -600_000}

BeforeMove = Callable[[Stage, Move], None]

_REPLY = Step("reply")
_POLL_SECONDS = 0.002
_BLOCKED_BY_PEER_SECONDS = 0.025
_BLOCKED_ALONE_SECONDS = 0.5
_MOMENT_SECONDS = 0.5
_RETRY_BURST_STEPS = 32


class Scheduler:
    """With `detailed`, each move keeps its footprint. `before_move` is shown every move first."""

    def __init__(
        self,
        stage: Stage,
        chooser: Chooser,
        *,
        detailed: bool = False,
        before_move: BeforeMove | None = None,
    ) -> None:
        self.blind_spots: set[str] = set()
        self._stage = stage
        self._lanes = list(stage.lanes.values())
        self._chooser = chooser
        self._detailed = detailed
        self._before_move = before_move
        self._last = ""
        self._burst = 0

    def play(self) -> None:
        while not all(lane.done for lane in self._lanes):
            ready, waiting = self._survey()
            if not ready:
                continue
            choice = self._chooser.choose(ready, waiting)
            if choice.agent not in ready:
                if self._give_a_moment(self._stage.lanes[choice.agent]):
                    continue
                choice = self._chooser.choose(ready, {})
            self._move(choice, ready)

    def _survey(self) -> tuple[dict[str, Step], dict[str, Step | None]]:
        """Who can go and who cannot. If nobody can, this waits a little."""
        for lane in self._lanes:
            if lane.blocked:
                self._look_in_on(lane)
            elif isinstance(lane.cue, Until):
                self.blind_spots.add("the agents react to each other")
                self._stage.wake_scripts()
        ready, retrying = {}, {}
        waiting: dict[str, Step | None] = {}
        for lane in self._lanes:
            if lane.reply:
                return {lane.name: _REPLY}, {}
            if (step := lane.next_step()) is None:
                if lane.call:
                    waiting[lane.name] = None
            elif not step.can_go():
                waiting[lane.name] = step
            elif lane.call and lane.tap and lane.retries.would_repeat(step, lane.tap.sleeps):
                waiting[lane.name] = retrying[lane.name] = step
            else:
                ready[lane.name] = step
        if retrying and len(ready) + len(waiting) > 1:
            self.blind_spots.add("an agent retries in a loop")
        if ready and None in waiting.values():
            self.blind_spots.add("an agent waits for something that is not a step")
        if ready or not waiting:
            return ready, waiting
        return self._in_a_stall(retrying, waiting), {}

    def _in_a_stall(
        self, retrying: dict[str, Step], waiting: dict[str, Step | None]
    ) -> dict[str, Step]:
        """Those that retry take turns, each until it sleeps or has had a burst of steps."""
        self._stage.stall("livelock" if retrying else "deadlock", _places(waiting, retrying))
        self._stage.listen(_POLL_SECONDS)
        if not retrying:
            return {}
        names = list(retrying)
        turn = names.index(self._last) if self._last in names else 0
        tap = self._stage.lanes[names[turn]].tap
        assert tap
        if self._last in names and (tap.sleeps or self._burst > _RETRY_BURST_STEPS):
            turn = (turn + 1) % len(names)
        return {names[turn]: retrying[names[turn]]}

    def _move(self, choice: Choice, ready: dict[str, Step]) -> None:
        stage, (name, fault) = self._stage, choice
        lane, step = stage.lanes[name], ready[name]
        if fault in CLOCK_JUMPS_MS:
            stage.world.advance(CLOCK_JUMPS_MS[fault])
        preempts = name != self._last and self._last in ready
        move = Move(name, step, stage.world.now_ms, fault, preempts, call=lane.call)
        if self._detailed:
            move.footprint = step.footprint()
        if self._before_move:
            self._before_move(stage, move)
        stage.moves.append(move)
        if step is not _REPLY:
            self._last, self._burst = name, self._burst + 1 if name == self._last else 0
        if fault == "kill":
            stage.kill(lane)
        elif step is _REPLY:
            stage.finish(lane)
        elif isinstance(step, HeldStep):
            assert lane.tap
            lane.tap.skips_sleep = not stage.is_stalled
            lane.retries.note(step, lane.tap.sleeps)
            stage.let_go(lane, step, fault)
        else:
            stage.begin(lane)
            move.call, move.now_ms = lane.call, stage.world.now_ms
        self._await_stop(lane)

    def _await_stop(self, lane: Lane) -> None:
        """Let a lane run until its next step or its reply, or until it is seen to be blocked."""
        began = time.monotonic()
        while not lane.has_stopped():
            if self._stage.listen(_POLL_SECONDS) and lane.has_stopped():
                break
            seconds = time.monotonic() - began
            if seconds > self._quiet_seconds(lane) and self._is_blocked(lane):
                lane.blocked = True
                return
            if seconds > self._stage.world.pool.timeout_seconds:
                raise Breakdown("livelock", f"{lane.name} runs on and never touches the store")
        if lane.tap and lane.tap.helpers:
            self.blind_spots.add("the backend uses several threads or processes")
            while lane.call and not lane.reply and time.monotonic() < began + _MOMENT_SECONDS:
                if not self._stage.listen(0) and lane.is_asleep() and not self._stage.listen(0):
                    break

    def _quiet_seconds(self, lane: Lane) -> float:
        """How long a sleeping lane has to be silent before we take it to be blocked."""
        if lane.waits_for_mail:
            is_local = lane.tap and IN_A_SERVER not in lane.tap.decoder.blind_spots
            return 0 if is_local else _BLOCKED_BY_PEER_SECONDS
        has_rival = lane.tap and any(other.call for other in self._lanes if other is not lane)
        return _BLOCKED_BY_PEER_SECONDS if has_rival else _BLOCKED_ALONE_SECONDS

    def _look_in_on(self, lane: Lane) -> None:
        if not self._is_blocked(lane):
            lane.blocked = False
            self._await_stop(lane)

    def _is_blocked(self, lane: Lane) -> bool:
        """A thread also sleeps while it waits for us to answer a call that is no step."""
        served = lane.tap and lane.tap.calls_served
        if not lane.is_asleep():
            return False
        self._stage.listen(0)
        return not lane.has_stopped() and served == (lane.tap and lane.tap.calls_served)

    def _give_a_moment(self, lane: Lane) -> bool:
        deadline = time.monotonic() + _MOMENT_SECONDS
        while not lane.has_stopped() and (seconds := deadline - time.monotonic()) > 0:
            self._stage.listen(seconds)
        return lane.has_stopped()


def _places(waiting: dict[str, Step | None], retrying: dict[str, Step]) -> Iterator[str]:
    for name, step in waiting.items():
        if step is None:
            yield f"{name} never answers"
        else:
            yield f"{name} {'keeps trying to' if name in retrying else 'waits to'} {step.label}"
