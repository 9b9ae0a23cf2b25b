"""One scenario on one backend: plays it under any schedule, and has each run judged."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from mailwright_sim.execution.drain import LAST_AGENT, drain, recover
from mailwright_sim.execution.history import History, Verdict
from mailwright_sim.execution.programs import Programs
from mailwright_sim.execution.scenario import Action, Scenario
from mailwright_sim.execution.world import World
from mailwright_sim.process.agent import ReplyTimeout
from mailwright_sim.process.pool import Pool
from mailwright_sim.protocol.errors import BackendError
from mailwright_sim.race.barrier import play_from_barrier
from mailwright_sim.race.race import ExecutionAborted, Race
from mailwright_sim.race.schedule import Chooser, Move
from mailwright_sim.race.scheduler import BeforeMove, Scheduler
from mailwright_sim.stepping.held import HeldStep
from mailwright_sim.stepping.step import ERRORS, FaultKind

Level = Literal["steps", "requests", "barrier"]
LEVELS: dict[Level, str] = {
    "steps": "stepping system calls",
    "requests": "interleaving whole requests",
    "barrier": "racing unpaused from a barrier",
}
NO_STEP_SEEN = (
    "no agent was seen to touch the store: it has to be under `folder`, "
    "have `namespace` in its path, or be in a server"
)
FIRST_AGENT = "first"
HASTY_SECONDS = 0.25
"""Patience enough for a hang that is expected, if one that matters is then waited out in full."""


@dataclass
class Execution:
    """`race` holds the places in `history.events` of what happened while the agents raced."""

    scenario: Scenario
    level: Level
    history: History
    moves: list[Move] = field(default_factory=list)
    race: range = range(0)
    abort: ExecutionAborted | None = None
    blind_spots: set[str] = field(default_factory=set)
    verdict: Verdict = field(default=Verdict("inconclusive"))

    @property
    def faults(self) -> list[FaultKind]:
        return [move.fault for move in self.moves if move.fault]

    @property
    def had_errors(self) -> bool:
        return any(move.fault in ERRORS for move in self.moves)

    @property
    def preemptions(self) -> int:
        return sum(move.preempts for move in self.moves)

    @property
    def touched_store(self) -> bool:
        return any(isinstance(move.step, HeldStep) for move in self.moves)


ExecutionJudge = Callable[[Execution], Verdict]


@dataclass(frozen=True)
class Executor:
    """Agents that get nowhere are waited for `patience_seconds`, by default the pool's timeout."""

    pool: Pool
    scenario: Scenario
    judge: ExecutionJudge
    level: Level
    seed: int = 0
    patience_seconds: float | None = None

    def play(
        self,
        chooser: Chooser,
        *,
        detailed: bool = False,
        before_move: BeforeMove | None = None,
    ) -> Execution:
        def race(stage: Race, run: Execution) -> None:
            scheduler = Scheduler(stage, chooser, detailed=detailed, before_move=before_move)
            run.blind_spots = scheduler.blind_spots
            scheduler.play()

        return self._run(self.level, race)

    def play_unpaused(self, number: int) -> Execution:
        chance = random.Random(f"{self.seed} {number}")
        return self._run("barrier", lambda stage, _: play_from_barrier(stage, chance))

    def _run(self, level: Level, race: Callable[[Race, Execution], None]) -> Execution:
        scenario, declared = self.scenario, self.pool.profile.limits
        limits = {
            name: n for name, n in scenario.limits.items() if declared.get(name) == "settable"
        }
        stepped = scenario.agents if level == "steps" else ()
        with World(self.pool, limits=limits, seed=self.seed, stepped=stepped) as world:
            run = Execution(scenario, level, world.history)
            programs = Programs(world)
            _in_order(programs, scenario.setup, FIRST_AGENT)
            self._race(world, programs, run, race)
            if run.abort is None:
                self._wind_up(world, programs, run)
        run.verdict = self.judge(run)
        return run

    @property
    def _patience_seconds(self) -> float:
        return self.patience_seconds or self.pool.timeout_seconds

    def _race(
        self,
        world: World,
        programs: Programs,
        run: Execution,
        race: Callable[[Race, Execution], None],
    ) -> None:
        stage = Race(
            world,
            programs,
            self.scenario.agents,
            race_open=self.scenario.race_open,
            patience_seconds=self._patience_seconds,
        )
        run.moves, start = stage.moves, len(world.history.events)
        try:
            race(stage, run)
        except ExecutionAborted as breakdown:
            if not _may_await_a_lease(breakdown, stage, run):
                run.abort = breakdown
        run.race = range(start, len(world.history.events))
        for racer in stage.racers.values():
            if racer.call and run.abort is None:
                stage.kill(racer)
            if racer.interceptor:
                run.blind_spots |= racer.interceptor.decoder.blind_spots
        stage.let_servers_notice_deaths()

    def _wind_up(self, world: World, programs: Programs, run: Execution) -> None:
        world.set_timeout(self._patience_seconds)
        try:
            recover(world)
            _in_order(programs, self.scenario.after, LAST_AGENT)
            drain(world, programs)
        except BackendError as error:
            hung = isinstance(error, ReplyTimeout)
            run.abort = ExecutionAborted("deadlock" if hung else "crash", error.cause, error.stderr)


def _may_await_a_lease(breakdown: ExecutionAborted, stage: Race, run: Execution) -> bool:
    """A lock left by a death or an error may run out in time, but a request's `now` is fixed."""
    if breakdown.kind == "deadlock":
        return stage.has_deaths
    return breakdown.kind == "livelock" and (stage.has_deaths or run.had_errors)


def _in_order(programs: Programs, actions: list[Action], default_agent: str) -> None:
    for action in actions:
        programs.play(action.by or default_agent, programs.of([action]))
