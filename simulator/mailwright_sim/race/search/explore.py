"""Spends a budget of schedules on a scenario. Budgets are counts, so load changes no verdict."""

import itertools
import math
import random
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from mailwright_sim.race.executor import HASTY_SECONDS, Execution, Executor
from mailwright_sim.race.schedule import Segment, segments
from mailwright_sim.race.search.choosers import FollowSchedule, Pct
from mailwright_sim.race.search.dpor import Dpor
from mailwright_sim.stepping.step import FaultKind

Strategy = Literal["auto", "exhaustive", "pct"]

_MOST_SYSTEMATIC_BY_DEFAULT = 2000


class Shard(NamedTuple):
    """Part `number` of `of`, from 0. Together the parts try what the whole would."""

    number: int = 0
    of: int = 1

    def split(self, parts: int) -> list["Shard"]:
        return [Shard(self.number + part * self.of, self.of * parts) for part in range(parts)]


@dataclass(frozen=True)
class Budget:
    """The most runs of each kind. With `pct`, random schedules get the rest of `total`."""

    total: int
    systematic: int = 0
    sweep: int = 0
    barrier: int = 0
    pct: bool = True

    @classmethod
    def of(cls, schedules: int, strategy: Strategy = "auto") -> "Budget":
        barrier = math.ceil(schedules / 5)
        if strategy == "pct":
            return cls(schedules, barrier=barrier)
        if strategy == "exhaustive":
            return cls(schedules, schedules, schedules, barrier, pct=False)
        systematic = min(schedules // 2, _MOST_SYSTEMATIC_BY_DEFAULT)
        return cls(schedules, systematic, schedules // 2, barrier)


@dataclass
class Search:
    """How a search went. `failed` is the run that broke a rule, `doubted` the first unjudged."""

    schedules: int = 0
    unpaused: int = 0
    faults: int = 0
    touched_store: bool = False
    can_strike: bool = False
    """One of the scenario's faults can strike at one of the steps that were seen."""
    complete: bool = False
    """Every order of the steps that we can see has been tried, and every fault."""
    blind_spots: set[str] = field(default_factory=set)
    failed: Execution | None = None
    doubted: Execution | None = None

    def note(self, run: Execution) -> None:
        self.schedules += 1
        self.unpaused += run.level == "barrier"
        self.faults += len(run.faults)
        self.touched_store = self.touched_store or run.touched_store
        self.blind_spots |= run.blind_spots
        if run.verdict.outcome == "violated":
            self.failed = run
        elif run.verdict.outcome == "inconclusive":
            self.doubted = self.doubted or run
        elif run.abort:
            self.blind_spots.add("some runs broke down, which no rule under test forbids")


def explore(
    executor: Executor,
    budget: Budget,
    shard: Shard | None = None,
    *,
    only_at: Collection[tuple[FaultKind, str]] | None = None,
    progress: Callable[[Search], None] | None = None,
) -> Search:
    """Stops at a violation, or at a breakdown that cannot be judged.

    `only_at` narrows the sweep to these faults and labels.
    """
    search = Search()
    for run in _Explorer(executor, budget, shard or Shard(), search).runs(only_at):
        search.note(run)
        if progress:
            progress(search)
        if search.failed or (run.abort and run.verdict.outcome == "inconclusive"):
            break
    return search


@dataclass
class _Explorer:
    executor: Executor
    budget: Budget
    shard: Shard
    search: Search

    def runs(self, only_at: Collection[tuple[FaultKind, str]] | None) -> Iterator[Execution]:
        if self.executor.level == "barrier":
            yield from map(self.executor.play_unpaused, self._share(self.budget.total))
            return
        tree = Dpor()
        yield (first := self.executor.play(next(tree)))
        strikes = list(_strikes(first, only_at))
        self.search.can_strike = bool(strikes)
        swept = self._sample(strikes)
        yield from self._sweep(swept)
        left = max(0, self.budget.total - len(swept) - 1)
        walks = max(0, min(left - self._unpaused_runs(), self.budget.systematic))
        if self.shard.number == 0:
            yield from map(self.executor.play, itertools.islice(tree, walks))
            self._take_stock(tree, all_struck=len(self._share(len(swept))) == len(strikes))
        rounds = min(left - walks, self._unpaused_runs())
        yield from map(self.executor.play_unpaused, self._share(rounds))
        is_alone = len(self.executor.scenario.agents) == 1
        is_over = self.search.complete and (is_alone or not self.search.blind_spots)
        if self.budget.pct and not is_over:
            yield from self._random_runs(left - walks - rounds, len(first.moves))

    def _sweep(self, schedules: list[list[Segment]]) -> Iterator[Execution]:
        """Once a hang has proved to be no violation, the next ones are not waited out."""
        executor = self.executor
        for number in self._share(len(schedules)):
            run = executor.play(FollowSchedule(schedules[number]))
            if run.abort and run.verdict.outcome == "held":
                executor = replace(executor, patience_seconds=HASTY_SECONDS)
            elif run.abort and executor is not self.executor:
                run = self.executor.play(FollowSchedule(schedules[number]))
            yield run

    def _unpaused_runs(self) -> int:
        """Whatever the steps miss, agents that run free can still collide in."""
        sees_all = self.search.touched_store and not self.search.blind_spots
        return 0 if sees_all or len(self.executor.scenario.agents) == 1 else self.budget.barrier

    def _take_stock(self, tree: Dpor, *, all_struck: bool) -> None:
        scenario = self.executor.scenario
        # Faults are swept along one schedule, which is every schedule only for a lone agent.
        faults_done = not scenario.faults or (all_struck and len(scenario.agents) == 1)
        self.search.complete = tree.is_complete() and faults_done
        if not tree.repeatable:
            self.search.blind_spots.add("the backend does not repeat its steps")

    def _random_runs(self, count: int, length: int) -> Iterator[Execution]:
        for number in self._share(count):
            chance = random.Random(f"{self.executor.seed} {number}")
            yield self.executor.play(Pct(chance, max(1, length), self.executor.scenario.faults))

    def _sample(self, strikes: list[list[Segment]]) -> list[list[Segment]]:
        if len(strikes) <= self.budget.sweep:
            return strikes
        return random.Random(self.executor.seed).sample(strikes, self.budget.sweep)

    def _share(self, count: int) -> range:
        return range(self.shard.number, count, self.shard.of)


def _strikes(
    run: Execution, only_at: Collection[tuple[FaultKind, str]] | None
) -> Iterator[list[Segment]]:
    """This run's schedule up to each move, and then each fault that can strike there."""
    for index, move in enumerate(run.moves):
        for kind in run.scenario.faults:
            if move.step.admits(kind) and (only_at is None or (kind, move.step.label) in only_at):
                yield [*segments(run.moves[:index]), Segment(move.agent, 1, kind, move.step.label)]
