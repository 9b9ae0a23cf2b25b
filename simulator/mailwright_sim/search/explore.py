"""Spends a budget of schedules on a scenario. Budgets are counts, so load changes no verdict."""

import itertools
import random
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from mailwright_sim.schedule import Segment, segments
from mailwright_sim.search.choosers import Follow, Pct
from mailwright_sim.search.systematic import Systematic
from mailwright_sim.step import FaultKind
from mailwright_sim.trial import IN_A_SERVER, IN_MEMORY, Run, Trial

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
        if strategy == "pct":
            return cls(schedules)
        if strategy == "exhaustive":
            return cls(schedules, schedules, schedules, pct=False)
        systematic = min(schedules // 2, _MOST_SYSTEMATIC_BY_DEFAULT)
        return cls(schedules, systematic, schedules // 2, schedules // 5)


@dataclass
class Search:
    """How a search went. `failed` is the run that broke a rule, `doubted` the first unjudged."""

    schedules: int = 0
    unpaused: int = 0
    faults: int = 0
    touched_store: bool = False
    complete: bool = False
    """Every order of the steps that we can see has been tried, and every fault."""
    blind_spots: set[str] = field(default_factory=set)
    failed: Run | None = None
    doubted: Run | None = None

    def note(self, run: Run) -> None:
        self.schedules += 1
        self.unpaused += run.level == "barrier"
        self.faults += len(run.faults)
        self.touched_store = self.touched_store or run.touched_store
        self.blind_spots |= run.blind_spots
        if run.verdict.outcome == "violated":
            self.failed = run
        elif run.verdict.outcome == "inconclusive":
            self.doubted = self.doubted or run


def explore(
    trial: Trial,
    budget: Budget,
    shard: Shard | None = None,
    *,
    only_at: Collection[tuple[FaultKind, str]] | None = None,
    progress: Callable[[Search], None] | None = None,
) -> Search:
    """Stops at the first violation. `only_at` narrows the sweep to these faults and labels."""
    search = Search()
    for run in _Explorer(trial, budget, shard or Shard(), search).runs(only_at):
        search.note(run)
        if progress:
            progress(search)
        if search.failed:
            break
    return search


@dataclass
class _Explorer:
    trial: Trial
    budget: Budget
    shard: Shard
    search: Search

    def runs(self, only_at: Collection[tuple[FaultKind, str]] | None) -> Iterator[Run]:
        if self.trial.level == "barrier":
            yield from map(self.trial.play_unpaused, self._share(self.budget.total))
            return
        tree = Systematic()
        yield (first := self.trial.play(next(tree)))
        unseen = not first.touched_store or {IN_A_SERVER, IN_MEMORY} & first.blind_spots
        rounds = self.budget.barrier if unseen and len(self.trial.scenario.agents) > 1 else 0
        strikes = list(_strikes(first, only_at))
        swept = self._sample(strikes)
        for number in self._share(len(swept)):
            yield self.trial.play(Follow(swept[number]))
        left = max(0, self.budget.total - len(swept) - rounds - 1)
        if self.shard.number == 0:
            for walk in itertools.islice(tree, min(left, self.budget.systematic)):
                yield self.trial.play(walk)
            self._take_stock(tree, all_struck=len(swept) == len(strikes))
        yield from map(self.trial.play_unpaused, self._share(rounds))
        is_alone = len(self.trial.scenario.agents) == 1
        is_over = self.search.complete and (is_alone or not self.search.blind_spots)
        if self.budget.pct and not is_over:
            yield from self._random_runs(left - self.budget.systematic, len(first.moves))

    def _take_stock(self, tree: Systematic, *, all_struck: bool) -> None:
        scenario = self.trial.scenario
        # Faults are swept along one schedule, which is every schedule only for a lone agent.
        faults_done = not scenario.faults or (all_struck and len(scenario.agents) == 1)
        self.search.complete = tree.is_complete() and faults_done
        if not tree.repeatable:
            self.search.blind_spots.add("the backend does not repeat its steps")

    def _random_runs(self, count: int, length: int) -> Iterator[Run]:
        for number in self._share(count):
            chance = random.Random(f"{self.trial.seed} {number}")
            yield self.trial.play(Pct(chance, max(1, length), self.trial.scenario.faults))

    def _sample(self, strikes: list[list[Segment]]) -> list[list[Segment]]:
        if len(strikes) <= self.budget.sweep:
            return strikes
        return random.Random(self.trial.seed).sample(strikes, self.budget.sweep)

    def _share(self, count: int) -> range:
        return range(self.shard.number, count, self.shard.of)


def _strikes(
    run: Run, only_at: Collection[tuple[FaultKind, str]] | None
) -> Iterator[list[Segment]]:
    """This run's schedule up to each move, and then each fault that can strike there."""
    for index, move in enumerate(run.moves):
        for kind in run.scenario.faults:
            if move.step.admits(kind) and (only_at is None or (kind, move.step.label) in only_at):
                yield [*segments(run.moves[:index]), Segment(move.agent, 1, kind, move.step.label)]
