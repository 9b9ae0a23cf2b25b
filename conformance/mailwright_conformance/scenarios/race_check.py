"""A built-in scenario as a check of one rule."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from msgspec.structs import replace as amend

from mailwright_conformance.limits import limit_in_force
from mailwright_conformance.reports.masking import without_passwords
from mailwright_conformance.results.findings import Inapplicable
from mailwright_conformance.rules import declared_rules
from mailwright_conformance.scenarios.judging import judge_runs_by
from mailwright_sim.execution.scenario import MAX_REPEAT, Scenario
from mailwright_sim.process.pool import Pool
from mailwright_sim.process.spawner import CannotStep
from mailwright_sim.protocol import LimitName, Profile
from mailwright_sim.race.executor import Level
from mailwright_sim.race.search.explore import Budget
from mailwright_sim.race.search.report import Report, race

_SMALL_LIMIT = 2
_SWEEP_SCHEDULES = 400


@dataclass(frozen=True)
class RaceCheck:
    """`build` is given the value of each of `limits`: a small one where the backend lets us choose.

    At effort 1 it gets at most `schedules` runs, and one for each fault at each step.
    """

    name: str
    rule: str
    summary: str
    build: Callable[..., Scenario]
    limits: tuple[LimitName, ...] = ()
    schedules: int = 80
    needs_stepping: bool = False
    needs_handover: bool = False
    level: Level | None = None

    @property
    def operations(self) -> frozenset[str]:
        return self.build(*[_SMALL_LIMIT for _ in self.limits]).operations

    def budget(self, effort: float = 1) -> Budget:
        budget = Budget.of(math.ceil(self.schedules * effort))
        return replace(budget, sweep=math.ceil(_SWEEP_SCHEDULES * effort))

    def scenario(self, profile: Profile) -> Scenario:
        """Raises Inapplicable."""
        limits = {name: _value_of(name, profile) for name in self.limits}
        built = self.build(*limits.values())
        scenario = amend(built, name=self.name, rule=self.rule, summary=self.summary, limits=limits)
        if unmet := scenario.unmet(profile):
            raise Inapplicable(unmet)
        if self.needs_handover and profile.handover == "lost":
            raise Inapplicable("the backend says that a dead receiver's claim is lost")
        if self.needs_handover and profile.handover == "lease" and not profile.clock:
            raise Inapplicable("the backend's lease does not run on `now`")
        return scenario


def run_race_check(
    pool: Pool,
    check: RaceCheck,
    seed: int = 0,
    effort: float = 1,
    spec: str = "",
    judged: Collection[str] | None = None,
) -> Report:
    """`judged` are the rules that may be blamed: by default, all that the backend claims."""
    scenario = check.scenario(pool.profile)
    if check.needs_stepping and pool.why_no_stepping:
        raise CannotStep(pool.why_no_stepping)
    judge = judge_runs_by(declared_rules(pool.profile) if judged is None else judged)
    budget = check.budget(effort)
    report = race(pool, scenario, judge, budget, seed=seed, level=check.level, backend=spec)
    return report.masked(without_passwords)


def _value_of(name: LimitName, profile: Profile) -> int:
    value = limit_in_force(profile, {name: _SMALL_LIMIT}, name)
    if value is None:
        raise Inapplicable(f"the backend has no {name}")
    if not _SMALL_LIMIT <= value <= MAX_REPEAT:
        raise Inapplicable(f"the backend's {name} is fixed at {value}, which no race can reach")
    return value
