"""One scenario on one backend: plays it under any schedule, and has each run judged."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from mailwright_sim.agent import Silence
from mailwright_sim.barrier import play_from_barrier
from mailwright_sim.drain import LAST_AGENT, drain, recover
from mailwright_sim.errors import BackendError
from mailwright_sim.history import History, Verdict
from mailwright_sim.pool import Pool
from mailwright_sim.scenario import Action, Scenario
from mailwright_sim.schedule import Chooser, Move
from mailwright_sim.scheduler import BeforeMove, Scheduler
from mailwright_sim.scripts import Scripts
from mailwright_sim.stage import Breakdown, Stage
from mailwright_sim.step import ERRORS, FaultKind
from mailwright_sim.stepping.steps import HeldStep
from mailwright_sim.world import World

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
class Run:
    """`race` holds the places in `history.events` of what happened while the agents raced."""

    scenario: Scenario
    level: Level
    history: History
    moves: list[Move] = field(default_factory=list)
    race: range = range(0)
    breakdown: Breakdown | None = None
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


RunJudge = Callable[[Run], Verdict]


@dataclass(frozen=True)
class Trial:
    """Agents that get nowhere are waited for `patience_seconds`, by default the pool's timeout."""

    pool: Pool
    scenario: Scenario
    judge: RunJudge
    level: Level
    seed: int = 0
    patience_seconds: float | None = None

    def play(
        self,
        chooser: Chooser,
        *,
        detailed: bool = False,
        before_move: BeforeMove | None = None,
    ) -> Run:
        def race(stage: Stage, run: Run) -> None:
            scheduler = Scheduler(stage, chooser, detailed=detailed, before_move=before_move)
            run.blind_spots = scheduler.blind_spots
            scheduler.play()

        return self._run(self.level, race)

    def play_unpaused(self, number: int) -> Run:
        chance = random.Random(f"{self.seed} {number}")
        return self._run("barrier", lambda stage, _: play_from_barrier(stage, chance))

    def _run(self, level: Level, race: Callable[[Stage, Run], None]) -> Run:
        scenario, declared = self.scenario, self.pool.profile.limits
        limits = {
            name: n for name, n in scenario.limits.items() if declared.get(name) == "settable"
        }
        stepped = scenario.agents if level == "steps" else ()
        with World(self.pool, limits=limits, seed=self.seed, stepped=stepped) as world:
            run = Run(scenario, level, world.history)
            scripts = Scripts(world)
            _in_order(scripts, scenario.setup, FIRST_AGENT)
            self._race(world, scripts, run, race)
            if run.breakdown is None:
                self._wind_up(world, scripts, run)
        run.verdict = self.judge(run)
        return run

    @property
    def _patience_seconds(self) -> float:
        return self.patience_seconds or self.pool.timeout_seconds

    def _race(
        self, world: World, scripts: Scripts, run: Run, race: Callable[[Stage, Run], None]
    ) -> None:
        stage = Stage(
            world,
            scripts,
            self.scenario.agents,
            race_open=self.scenario.race_open,
            patience_seconds=self._patience_seconds,
        )
        run.moves, start = stage.moves, len(world.history.events)
        try:
            race(stage, run)
        except Breakdown as breakdown:
            if not _may_await_a_lease(breakdown, stage, run):
                run.breakdown = breakdown
        run.race = range(start, len(world.history.events))
        for lane in stage.lanes.values():
            if lane.call and run.breakdown is None:
                stage.kill(lane)
            if lane.tap:
                run.blind_spots |= lane.tap.decoder.blind_spots
        stage.let_servers_notice_deaths()

    def _wind_up(self, world: World, scripts: Scripts, run: Run) -> None:
        world.set_timeout(self._patience_seconds)
        try:
            recover(world)
            _in_order(scripts, self.scenario.after, LAST_AGENT)
            drain(world, scripts)
        except BackendError as error:
            hung = isinstance(error, Silence)
            run.breakdown = Breakdown("deadlock" if hung else "crash", error.cause, error.stderr)


def _may_await_a_lease(breakdown: Breakdown, stage: Stage, run: Run) -> bool:
    """A lock left by a death or an error may run out in time, but a request's `now` is fixed."""
    if breakdown.kind == "deadlock":
        return stage.has_deaths
    return breakdown.kind == "livelock" and (stage.has_deaths or run.had_errors)


def _in_order(scripts: Scripts, actions: list[Action], default_agent: str) -> None:
    for action in actions:
        scripts.play(action.by or default_agent, scripts.of([action]))
