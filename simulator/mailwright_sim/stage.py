"""The agents of one race and the things that can be done to them. It decides nothing."""

import contextlib
import errno
import socket
import time
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from mailwright_sim.errors import BackendError
from mailwright_sim.history import Call, Fault
from mailwright_sim.lane import Lane, Retries
from mailwright_sim.protocol import Request
from mailwright_sim.scenario import Action, Advance
from mailwright_sim.schedule import Move
from mailwright_sim.scripts import Scripts, Until, addressee
from mailwright_sim.stepping.connections import await_the_servers_end, hang_up
from mailwright_sim.stepping.steps import HeldStep, ServerStep
from mailwright_sim.world import World

PROMPT_SECONDS = 2.0
"""How long a wait for mail may go on once everybody else has finished."""

_UNSEEN_HANG_UP_SECONDS = 0.1
_OUTSIDE_HISTORY = -1


class Breakdown(Exception):
    """The run could not be played to its end."""

    def __init__(
        self,
        kind: Literal["deadlock", "livelock", "asleep", "crash"],
        cause: str,
        stderr: str = "",
    ) -> None:
        super().__init__(kind, cause, stderr)
        self.kind, self.cause, self.stderr = kind, cause, stderr


class Stage:
    def __init__(
        self,
        world: World,
        scripts: Scripts,
        agents: Mapping[str, list[Action]],
        *,
        race_open: bool,
        patience_seconds: float,
    ) -> None:
        self.world = world
        self.moves: list[Move] = []
        self.lanes: dict[str, Lane] = {}
        for name, actions in agents.items():
            needs_process = any(action.op != "advance" for action in actions)
            opening = world.enlist(name) if race_open and needs_process else []
            agent = world.agent(name) if needs_process else None
            self.lanes[name] = Lane(name, agent, opening, scripts.of(actions))
        self.patience_seconds = patience_seconds
        self._stalled_at: float | None = None
        self._listening: dict[int, Lane] = {}
        self._last_words: list[socket.socket] = []
        self._unseen_deaths = False
        self.has_deaths = False

    @property
    def is_stalled(self) -> bool:
        return self._stalled_at is not None

    def begin(self, lane: Lane, *, hold: bool = False) -> None:
        """Act on a lane's cue."""
        cue, self._stalled_at = lane.cue, None
        if isinstance(cue, Advance):
            self.world.advance(cue.ms)
            lane.go_on()
            return
        assert isinstance(cue, Request)
        assert lane.agent
        if any(cue is request for request in lane.opening):
            lane.call = Call(lane.name, cue, self.world.now_ms, _OUTSIDE_HISTORY)
            lane.agent.post(cue, self.world.now_ms, hold=hold)
        else:
            lane.call = self.world.begin(lane.name, cue, hold=hold)
        lane.cue, lane.retries = None, Retries()
        if lane.tap:
            lane.tap.holding = lane.tap.skips_sleep = True
        self._listening[lane.agent.fileno()] = lane

    def let_go(self, lane: Lane, step: HeldStep, error: str | None) -> None:
        assert lane.tap
        if error:
            lane.failed_step = step
            fault = Fault(lane.name, self.world.now_ms, self.world.next_position(), error)
            self.world.history.events.append(fault)
            if isinstance(step, ServerStep):
                # A client may wait to read why its send failed, so the connection has to end.
                hang_up(connection := step.connection())
                await_the_servers_end(connection)
        lane.tap.let_go(step, getattr(errno, error) if error else 0)

    def finish(self, lane: Lane) -> None:
        """Record a lane's reply."""
        call, reply, failed_step = lane.call, lane.reply, lane.failed_step
        assert call
        assert reply
        opening = call.began == _OUTSIDE_HISTORY
        if opening:
            call.result, call.refusal, call.error = reply.ok, reply.refused, reply.error
        else:
            self.world.finish(call, reply)
        if failed_step and _may_hold_something(call, failed_step.verb):
            self.kill(lane)
        elif opening and call.result is None:
            raise Breakdown("crash", f"`{call.request.op}` failed: {call.error or call.refusal}")
        else:
            lane.go_on()
        self._note_progress()

    def kill(self, lane: Lane) -> None:
        self._listening = {fd: other for fd, other in self._listening.items() if other is not lane}
        connections = self._connections(lane)
        self.world.kill(lane.name)
        for connection in connections:
            hang_up(connection)
        self._last_words += connections
        self.has_deaths = True
        lane.end()
        self._note_progress()

    def listen(self, seconds: float) -> bool:
        """Wait for a step or a piece of a reply, and say whether anything happened."""
        ready = self.world.pool.taps.wait(self._listening, seconds)
        for descriptor in ready or ():
            if lane := self._listening.get(descriptor):
                self._read(lane, descriptor)
        return ready is not None

    def wake_scripts(self) -> None:
        """Let scripts that wait for mail go on, if it has come or nothing else is going on."""
        while waiting := [lane for lane in self.lanes.values() if isinstance(lane.cue, Until)]:
            due = [lane for lane in waiting if isinstance(lane.cue, Until) and lane.cue.condition()]
            if not due and len(waiting) < sum(not lane.done for lane in self.lanes.values()):
                return
            (due or waiting)[0].go_on()

    def stall(self, kind: Literal["deadlock", "livelock"], places: Iterable[str]) -> None:
        """Nobody is getting anywhere. Raises Breakdown once that has gone on for too long."""
        self._stalled_at = self._stalled_at or time.monotonic()
        stalled_seconds = time.monotonic() - self._stalled_at
        busy = [lane for lane in self.lanes.values() if lane.call]
        prompt_seconds = min(PROMPT_SECONDS, self.patience_seconds)
        if all(lane.waits_for_mail for lane in busy):
            rested = kind == "livelock" or all(lane.is_asleep() for lane in busy)
            if stalled_seconds > prompt_seconds and rested:
                raise Breakdown("asleep", f"{busy[0].name} goes on waiting for mail")
        elif stalled_seconds > (prompt_seconds if self.has_deaths else self.patience_seconds):
            raise Breakdown(kind, "; ".join(places))

    def let_servers_notice_deaths(self) -> None:
        while self._last_words:
            await_the_servers_end(self._last_words.pop())
        if self._unseen_deaths:
            time.sleep(_UNSEEN_HANG_UP_SECONDS)

    def _connections(self, lane: Lane) -> list[socket.socket]:
        if lane.tap and lane.agent and lane.agent.alive:
            with contextlib.suppress(OSError):
                return lane.tap.borrow_connections()
        self._unseen_deaths = True
        return []

    def _read(self, lane: Lane, descriptor: int) -> None:
        assert lane.agent
        try:
            lane.reply = lane.agent.read_reply()
        except BackendError as error:
            self.kill(lane)
            if not lane.failed_step:
                raise Breakdown("crash", error.cause, error.stderr) from None
        if lane.reply:
            del self._listening[descriptor]
            if lane.tap:
                lane.tap.stop_holding()

    def _note_progress(self) -> None:
        self._stalled_at = None
        for lane in self.lanes.values():
            lane.retries = Retries()


def _may_hold_something(call: Call[Any], failed_verb: str) -> bool:
    """After such a failure a live process may keep a lock or lose a claim, so it has to go."""
    if failed_verb in ("remove", "rename", "ask"):
        return True
    return call.error is not None and not addressee(call.request)
