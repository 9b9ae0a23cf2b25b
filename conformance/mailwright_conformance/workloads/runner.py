"""Runs a workload until its effort is spent or a run breaks a rule."""

import contextlib
import random
import time
from collections import Counter
from collections.abc import Set
from dataclasses import dataclass, field, replace

from mailwright_conformance.model.base import DeclaredRules
from mailwright_conformance.model.judge import judge
from mailwright_conformance.rules import declared_rules
from mailwright_conformance.workloads.catalog import Workload
from mailwright_conformance.workloads.machines.base import Machine, Stop, generate
from mailwright_conformance.workloads.player import DEATH_SEEN_SECONDS, Player
from mailwright_conformance.workloads.reached import limits_reached
from mailwright_conformance.workloads.shrink import Played, Recording, Shrinker, replay, steps_among
from mailwright_sim.execution.history import Death, History, Verdict
from mailwright_sim.execution.world import World
from mailwright_sim.process.pool import Pool
from mailwright_sim.protocol import LimitName
from mailwright_sim.protocol.errors import BackendError

_SMALL_LIMITS: dict[LimitName, range] = {
    "pending_cap": range(2, 6),
    "max_body_bytes": range(16, 33),
    "keep": range(1, 5),
}
_DEATHS = (0, 2, 0, 0, 1, 0)
"""The most kills in each run, in turn. A new process can cost as much as a thousand requests."""


@dataclass
class WorkloadResult:
    """`history` is the shrunk story of a violation. The counts leave out the shrinking."""

    verdict: Verdict = field(default_factory=lambda: Verdict("held"))
    history: History | None = None
    runs: int = 0
    requests: int = 0
    reached: Counter[str] = field(default_factory=Counter)


def run_workload(
    workload: Workload, pool: Pool, seed: int, effort: float = 1, judged: Set[str] | None = None
) -> WorkloadResult:
    """`judged` are the rules that it may blame, by default all that the backend claims."""
    judged = declared_rules(pool.profile) if judged is None else judged
    return _Runner(workload, pool, seed, judged).run(max(2, round(workload.runs * effort)))


class _Runner:
    def __init__(self, workload: Workload, pool: Pool, seed: int, judged: Set[str]) -> None:
        self._workload, self._pool, self._seed, self._judged = workload, pool, seed, judged
        self._claims = DeclaredRules(frozenset(declared_rules(pool.profile)))
        self._random = random.Random(f"{workload.name} {seed}")
        self._result = WorkloadResult()
        self._open_world = contextlib.ExitStack()
        self._player: Player | None = None

    def run(self, runs: int) -> WorkloadResult:
        with self._open_world:
            generate(self._next_machine, self._random.getrandbits(32), runs)
            self._conclude()
        return self._result

    def _next_machine(self) -> Machine:
        try:
            self._conclude()
            if self._result.verdict.outcome == "violated":
                raise Stop
            deaths = _DEATHS[self._result.runs % len(_DEATHS)]
            world = World(self._pool, limits=self._small_limits(), seed=self._seed)
            self._player = Player(self._open_world.enter_context(world), self._judged, deaths)
            return self._workload.machine(self._player)
        except BackendError as error:
            raise Stop(error) from None

    def _small_limits(self) -> dict[LimitName, int]:
        return {
            name: self._random.choice(values)
            for name, values in _SMALL_LIMITS.items()
            if self._workload.side == "mailbox"
            and self._pool.profile.limits.get(name) == "settable"
        }

    def _conclude(self) -> None:
        """Drain and judge the run that the last machine drove."""
        player, self._player = self._player, None
        if player is None:
            return
        history, result = player.world.history, self._result
        body = steps_among(history.events)
        player.drain()
        self._open_world.close()
        result.runs += 1
        result.requests += len(history.events)
        result.reached += limits_reached(history)
        played = self._judged_run(Recording(body, history.limits), history)
        if played.verdict.outcome != "held":
            result.verdict, result.history = played.verdict, played.history

    def _judged_run(self, recording: Recording, history: History) -> Played:
        """Shrinking can show that a rule outside `judged` is the cause. That one is excused."""
        while True:
            played = Played(history, judge(history, self._claims))
            if played.verdict.outcome == "violated" and played.verdict.rule in self._judged:
                played = self._shrunk(recording, played)
            if played.verdict.outcome != "violated" or played.verdict.rule in self._judged:
                return played
            self._claims = self._claims.excusing(played.verdict.rule)

    def _shrunk(self, recording: Recording, failed: Played) -> Played:
        if _drained_before_death_showed(failed):
            failed = self._play(recording, patient=True)
            if failed.verdict.outcome != "violated":
                return failed
        shrinker = Shrinker(self._play, recording, failed)
        shrinker.run()
        best = shrinker.best
        if _drained_before_death_showed(best):
            best = self._play(shrinker.recording, patient=True)
        best = best if best.verdict.outcome == "violated" else failed
        return Played(replace(best.history, events=best.story()), best.verdict)

    def _play(self, recording: Recording, patient: bool = False) -> Played:
        with World(self._pool, limits=recording.limits, seed=self._seed) as world:
            player = Player(world, self._judged)
            replay(player, recording.steps)
            if patient:
                time.sleep(DEATH_SEEN_SECONDS)
            player.drain()
        return Played(world.history, judge(world.history, self._claims))


def _drained_before_death_showed(failed: Played) -> bool:
    """Whether the drain may just have come before the backend could see a death."""
    deaths = any(isinstance(event, Death) for event in failed.history.events)
    about_death = failed.verdict.rule in ("crash.handover", "roster.live")
    return deaths and about_death and not failed.before_drain()
