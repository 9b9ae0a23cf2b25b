"""Makes a failure small: fewer agents, operations, faults and switches, for the same rule."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec.structs import replace as amend

from mailwright_sim.execution.scenario import Action, Scenario, ScenarioError
from mailwright_sim.race.executor import HASTY_SECONDS, Execution, Executor
from mailwright_sim.race.schedule import TO_THE_END, Segment, segments
from mailwright_sim.race.search.choosers import FollowSchedule
from mailwright_sim.race.search.explore import Budget, explore

_MOST_RUNS = 300
_SEARCH_RUNS = 12
_POSTPONEMENTS = (16, 4, 1)


def shrink(executor: Executor, failed: Execution) -> tuple[Execution, bool]:
    """The smallest failing run that was found, and whether it failed again when run again."""
    if failed.level == "barrier":
        return failed, False
    # A hang is given up on early while shrinking, and is waited out once at the end.
    hasty = replace(executor, patience_seconds=HASTY_SECONDS) if failed.abort else executor
    shrinker = _Shrinker(hasty, failed)
    shrinker.shrink()
    for run in (shrinker.best, failed):
        if _same_failure(again := _again(executor, run), failed):
            shorter = _again(hasty, run) if failed.abort else again
            return (shorter if _same_failure(shorter, failed) else again), True
    return failed, False


def _again(executor: Executor, run: Execution) -> Execution:
    return replace(executor, scenario=run.scenario).play(
        FollowSchedule(segments(run.moves)), detailed=True
    )


class _Shrinker:
    def __init__(self, executor: Executor, failed: Execution) -> None:
        self.best = failed
        self._executor = executor
        self._runs_left = _MOST_RUNS

    def shrink(self) -> None:
        self._simplify_schedule()
        self._simplify_scenario()
        self._simplify_schedule()
        self._postpone_preemptions()

    def _simplify_scenario(self) -> None:
        """One pass over the candidates, staying in place after each one that works."""
        place = 0
        while self._runs_left > 0 and (rest := list(_smaller(self.best.scenario))[place:]):
            if run := self._follow(self._schedule, rest[0]) or self._search(rest[0]):
                self.best = run
            else:
                place += 1

    def _simplify_schedule(self) -> None:
        while True:
            runs = map(self._follow, _simpler(self._schedule))
            if not (run := next((r for r in runs if r and _size(r) < _size(self.best)), None)):
                return
            self.best = run

    def _postpone_preemptions(self) -> None:
        """Switch as late as will do, so that the step that is cut off is the one that matters."""
        for index in range(len(self._schedule)):
            for steps in _POSTPONEMENTS:
                while later := _postponed(self._schedule, index, steps):
                    run = self._follow(later)
                    if not run or _size(run) > _size(self.best) or self._is_best(run):
                        break
                    self.best = run

    @property
    def _schedule(self) -> list[Segment]:
        return segments(self.best.moves, open_ended=True)

    def _is_best(self, run: Execution) -> bool:
        return segments(run.moves, open_ended=True) == self._schedule

    def _follow(
        self, schedule: list[Segment], scenario: Scenario | None = None
    ) -> Execution | None:
        if self._runs_left <= 0:
            return None
        self._runs_left -= 1
        run = replace(self._executor, scenario=scenario or self.best.scenario).play(
            FollowSchedule(schedule)
        )
        return run if _same_failure(run, self.best) else None

    def _search(self, scenario: Scenario) -> Execution | None:
        """A smaller scenario takes other steps, so the failure may lie at another schedule."""
        strikes = {(move.fault, move.step.label) for move in self.best.moves if move.fault}
        orders = _SEARCH_RUNS if self.best.preemptions else 0
        budget = Budget(2 * _SEARCH_RUNS, orders, _SEARCH_RUNS, pct=False)
        executor = replace(self._executor, scenario=scenario)
        search = explore(executor, budget, only_at=strikes)
        self._runs_left -= search.schedules
        return search.failed if search.failed and _same_failure(search.failed, self.best) else None


def _same_failure(run: Execution, failed: Execution) -> bool:
    def nature(of: Execution) -> tuple[str, str, str | None]:
        return of.verdict.outcome, of.verdict.rule, of.abort.kind if of.abort else None

    return nature(run) == nature(failed)


def _size(run: Execution) -> tuple[int, int, int]:
    return len(run.faults), run.preemptions, len(segments(run.moves))


def _simpler(schedule: list[Segment]) -> Iterator[list[Segment]]:
    for index, segment in enumerate(schedule):
        before, after = schedule[:index], schedule[index + 1 :]
        if segment.fault:
            yield [*before, amend(segment, fault=None), *after]
        elif after:
            yield before + after
            if segment.steps != TO_THE_END:
                yield [*before, amend(segment, steps=TO_THE_END), *after]


def _postponed(schedule: list[Segment], index: int, steps: int) -> list[Segment] | None:
    if index + 1 >= len(schedule):
        return None
    segment, following, *rest = schedule[index:]
    if segment.fault or segment.steps == TO_THE_END or following.agent == segment.agent:
        return None
    for place, resumed in enumerate(rest):
        if resumed.agent == segment.agent:
            if resumed.steps <= steps:
                return None
            if resumed.steps != TO_THE_END:
                rest[place] = amend(resumed, steps=resumed.steps - steps)
            break
    return [*schedule[:index], amend(segment, steps=segment.steps + steps), following, *rest]


def _smaller(scenario: Scenario) -> Iterator[Scenario]:
    for candidate in _with_less(scenario):
        try:
            candidate.validate()
        except ScenarioError:
            continue
        yield candidate


def _with_less(scenario: Scenario) -> Iterator[Scenario]:
    agents = scenario.agents
    for name in agents:
        yield amend(scenario, agents={other: agents[other] for other in agents if other != name})
    for name, actions in agents.items():
        for fewer in _fewer(actions):
            yield amend(scenario, agents={**agents, name: fewer})
    for fewer in _fewer(scenario.after):
        yield amend(scenario, after=fewer)
    for fewer in _fewer(scenario.setup):
        yield amend(scenario, setup=fewer)


def _fewer(actions: list[Action]) -> Iterator[list[Action]]:
    for index, action in enumerate(actions):
        before, after = actions[:index], actions[index + 1 :]
        if action.op not in ("register", "connect", "start_run"):
            yield before + after
        if action.repeat and action.repeat > 1:
            for repeat in sorted({1, action.repeat // 2, action.repeat - 1}):
                yield [*before, amend(action, repeat=repeat), *after]
