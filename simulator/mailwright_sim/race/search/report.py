"""Searches a scenario's schedules, and reports what was found and how hard it looked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from msgspec.structs import replace as amend

from mailwright_sim.execution.history import Verdict
from mailwright_sim.execution.scenario import Scenario
from mailwright_sim.process.pool import Pool
from mailwright_sim.process.spawner import CannotStep
from mailwright_sim.race.executor import (
    LEVELS,
    NO_STEP_SEEN,
    Execution,
    ExecutionJudge,
    Executor,
    Level,
)
from mailwright_sim.race.replay import Replay
from mailwright_sim.race.search.explore import Budget, Search, Shard, explore
from mailwright_sim.race.search.shrink import shrink
from mailwright_sim.show.columns import in_columns
from mailwright_sim.show.page import as_page
from mailwright_sim.show.transcript import Transcript
from mailwright_sim.stepping.connections import CANNOT_BORROW, can_borrow
from mailwright_sim.stepping.decoder import IN_A_SERVER
from mailwright_sim.text import counted


@dataclass(frozen=True)
class Failure:
    replay: Replay
    transcript: Transcript

    @classmethod
    def of(cls, run: Execution, backend: str, seed: int, notes: Sequence[str] = ()) -> "Failure":
        return cls(Replay.of(run, backend, seed), Transcript.of(run, backend, notes))

    def story(self, width: int = 100, *, every_step: bool = False, verdict: bool = True) -> str:
        """Without `verdict` it has no headline, `expected` or `actual`."""
        bare = replace(self.transcript, headline="", expected="", actual="")
        return in_columns(self.transcript if verdict else bare, width, every_step=every_step)

    def html(self) -> str:
        return as_page(self.transcript)

    def masked(self, mask: Callable[[str], str]) -> "Failure":
        """With secrets taken out of all that the backend or its name may have put in."""
        replay = amend(
            self.replay, backend=mask(self.replay.backend), actual=mask(self.replay.actual)
        )
        return Failure(replay, self.transcript.masked(mask))


@dataclass(frozen=True)
class Report:
    """A violation has a `failure`. An inconclusive verdict may have a `doubt`, its run unshrunk."""

    verdict: Verdict
    level: Level
    schedules: int
    unpaused: int = 0
    faults: int = 0
    exhausted: bool = False
    blind_spots: tuple[str, ...] = ()
    failure: Failure | None = None
    doubt: Failure | None = None

    @property
    def summary(self) -> str:
        text = f"{counted(self.schedules, 'schedule')}, {LEVELS[self.level]}"
        if self.unpaused and self.level != "barrier":
            text += f" ({self.unpaused:,} of them unpaused)"
        if self.faults:
            text += f", with {counted(self.faults, 'fault')}"
        if self.verdict.outcome != "held":
            return text
        if self.exhausted:
            return f"{text}; the space is exhausted"
        return f"{text}; not exhausted: {', and '.join(self.blind_spots)}".removesuffix(": ")

    def masked(self, mask: Callable[[str], str]) -> "Report":
        return replace(
            self,
            verdict=replace(self.verdict, actual=mask(self.verdict.actual)),
            failure=self.failure and self.failure.masked(mask),
            doubt=self.doubt and self.doubt.masked(mask),
        )

    @classmethod
    def of_all(cls, parts: Sequence["Report"]) -> "Report":
        """One report for the shards of a search, of which the first did the exhaustive part."""
        gravity = ("violated", "inconclusive", "held")
        return replace(
            min(parts, key=lambda part: gravity.index(part.verdict.outcome)),
            schedules=sum(part.schedules for part in parts),
            unpaused=sum(part.unpaused for part in parts),
            faults=sum(part.faults for part in parts),
        )


def best_level(pool: Pool) -> Level:
    return "requests" if pool.why_no_stepping else "steps"


def race(
    pool: Pool,
    scenario: Scenario,
    judge: ExecutionJudge,
    budget: Budget,
    *,
    seed: int = 0,
    level: Level | None = None,
    shard: Shard | None = None,
    backend: str = "",
    progress: Callable[[Search], None] | None = None,
) -> Report:
    """`level` is by default the best to be had. `backend` is the name for the replay file."""
    if level == "steps" and pool.why_no_stepping:
        raise CannotStep(pool.why_no_stepping)
    executor = Executor(pool, scenario, judge, level or best_level(pool), seed)
    search = explore(executor, budget, shard, progress=progress)
    blind_spots = tuple(sorted(search.blind_spots))
    report = Report(
        Verdict("held"),
        executor.level,
        search.schedules,
        search.unpaused,
        search.faults,
        False,
        blind_spots,
    )
    if search.failed:
        run, confirmed = shrink(executor, search.failed)
        failure = Failure.of(run, backend, seed, [_standing(run, confirmed)])
        return replace(report, verdict=run.verdict, failure=failure)
    if run_in_doubt := search.doubted:
        doubt = Failure.of(run_in_doubt, backend, seed)
        return replace(report, verdict=run_in_doubt.verdict, doubt=doubt)
    if executor.level == "steps" and not search.touched_store:
        return replace(report, verdict=Verdict("inconclusive", actual=NO_STEP_SEEN))
    if scenario.faults and not search.can_strike:
        if IN_A_SERVER in blind_spots and "ECONNRESET" in scenario.faults and not can_borrow():
            raise CannotStep(CANNOT_BORROW)
        unstruck = f"there was no step at which {' or '.join(scenario.faults)} can strike"
        return replace(report, verdict=Verdict("inconclusive", actual=unstruck))
    return replace(
        report, exhausted=executor.level == "steps" and search.complete and not blind_spots
    )


def _standing(run: Execution, confirmed: bool) -> str:
    if confirmed:
        return "It was shrunk, and failed the same way when run again."
    if run.level == "barrier":
        return "Nothing held these agents to an order, so a replay races them again and again."
    return "It did not fail when run again: the backend does something that steps do not decide."
