"""Groups the generated scenarios into checks, and shares a check's budget among them."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from msgspec.structs import replace as amend

from mailwright_conformance.model.declared import DeclaredRules
from mailwright_conformance.results.findings import CheckResult, Inapplicable
from mailwright_conformance.rules import Side
from mailwright_conformance.scenarios.generated import combining, mailbox, sessions
from mailwright_conformance.scenarios.generated.combining import Cast, Start, State
from mailwright_conformance.scenarios.searching import executor_for, result_of_searches
from mailwright_sim.execution.scenario import Scenario
from mailwright_sim.process.pool import Pool
from mailwright_sim.protocol import Profile
from mailwright_sim.race.executor import Level
from mailwright_sim.race.search.explore import Budget, Search
from mailwright_sim.race.search.faults import FaultSite, SiteFilter
from mailwright_sim.stepping.step import IO_FAULTS, FaultKind

_MANY = 10_000
_SHRINKING = 30
"""These scenarios start small, and one bug can fail many of them."""


@dataclass(frozen=True)
class Family:
    """The scenarios that one way of combining operations makes from some start states."""

    name: str
    rules: tuple[str, ...]
    side: Side
    states: Sequence[State]
    combine: Callable[[Start], Iterator[Cast]]
    budget: Budget
    """What kinds of schedule each scenario gets."""
    schedules: int
    """For all scenarios together. One with nothing left to try leaves more for the others."""
    faults: tuple[FaultKind, ...] = ()

    def scenarios(self, profile: Profile) -> list[Scenario]:
        """Raises Inapplicable if there are none."""
        usable, lacks = [], ["the backend offers too little"]
        for state in self.states:
            try:
                for scenario in self._from(state, profile):
                    if lack := scenario.unmet(profile):
                        lacks.append(lack)
                    else:
                        usable.append(scenario)
            except Inapplicable as lack:
                lacks.append(str(lack))
        if not usable:
            raise Inapplicable(lacks[-1])
        return usable

    def search(self, pool: Pool, seed: int, effort: int, declared: DeclaredRules) -> CheckResult:
        """The scenarios take turns, a schedule at a time, so that the simplest are tried in all."""
        level: Level | None = "steps" if self.faults else None
        sites = _novel_sites(effort) if self.budget.sweep else None
        searches = [
            Search(executor_for(pool, scenario, seed, level, declared), self.budget, sites=sites)
            for scenario in self.scenarios(pool.profile)
        ]
        for _ in itertools.islice(_in_turns(searches), self.schedules * effort):
            pass
        return result_of_searches(
            [(search.executor, search.result) for search in searches], _SHRINKING
        )

    def _from(self, state: State, profile: Profile) -> Iterator[Scenario]:
        declared = DeclaredRules.of(profile)
        if state.rule not in (*declared.standing, "delivery.once"):
            raise Inapplicable(f"the backend does not claim {state.rule}")
        start = state.build(profile)
        start = replace(
            start,
            own=[op for op in start.own if not op.rule or op.rule in declared],
            common=[op for op in start.common if not op.rule or op.rule in declared],
            after=[each for each in start.after if not Scenario("", {"": [each]}).unmet(profile)],
        )
        for cast in self.combine(start):
            if scenario := combining.scenario_of(start, cast, self.faults):
                yield amend(scenario, name=f"{self.side}-{state.name}", rule=self.rules[0])


def _novel_sites(effort: int) -> SiteFilter:
    """Passes over a site that another scenario has tried, but gives a write a second try."""
    tried: Counter[FaultSite] = Counter()

    def is_novel(site: FaultSite) -> bool:
        if site.fault == "EIO" and site.needs_space:
            return False  # It fails with ENOSPC.
        tried[site] += 1
        return tried[site] <= effort * (2 if site.writes or site.fault == "kill" else 1)

    return is_novel


def _in_turns(searches: list[Search]) -> Iterator[None]:
    """Try one more schedule at each step, until all searches are over or one cannot go on."""
    while searches := [search for search in searches if not search.is_over]:
        for search in searches:
            search.try_next()
            if search.was_stopped:
                return
            if not search.is_over:
                yield


def _families(side: Side, states: list[State], deep: list[State]) -> Iterator[Family]:
    splits = Budget(_MANY, splits=_MANY, barrier=2, pct=False)
    orders = Budget(
        _MANY, splits=_MANY, orders=_MANY, orders_of_requests=False, barrier=2, pct=False
    )
    sweep = Budget(_MANY, sweep=_MANY, pct=False)
    recoveries = Budget(_MANY, recoveries=_MANY, orders_of_requests=False, pct=False)
    crash = "crash.unblocked", "crash.send"
    yield Family(
        f"{side}-faults", ("fault.honest",), side, states, combining.alone, sweep, 300, IO_FAULTS
    )
    yield Family(f"{side}-kills", crash, side, states, combining.alone, sweep, 200, ("kill",))
    for state in deep:
        rules = (state.rule,)
        yield Family(
            f"{side}-comebacks:{state.name}", rules, side, [state], combining.comebacks, orders, 160
        )
        yield Family(
            f"{side}-recoveries:{state.name}",
            crash,
            side,
            [state],
            combining.recoveries,
            recoveries,
            80,
            ("kill",),
        )
    for state in states:
        yield Family(
            f"{side}-races:{state.name}", (state.rule,), side, [state], combining.pairs, splits, 120
        )


FAMILIES = [
    *_families("mailbox", mailbox.STATES, mailbox.STATES[:1]),
    *_families("sessions", sessions.STATES, sessions.STATES[:1]),
]
