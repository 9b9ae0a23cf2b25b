"""A check, and the decorator that makes one of a function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, TypeVar

from mailwright_conformance.checks.driver import CheckFailed, Driver
from mailwright_conformance.results.findings import Effort, Failure, Inapplicable, Outcome
from mailwright_sim.execution.world import World
from mailwright_sim.process.pool import Pool
from mailwright_sim.protocol import LimitName
from mailwright_sim.show.events import recount

Side = Literal["mailbox", "sessions"]
S = TypeVar("S", bound=Driver)
CheckFunction = TypeVar("CheckFunction", bound=Callable[..., None])


@dataclass(frozen=True)
class CheckContext:
    """What a check is run with. It may blame only `judged` rules. `spec` names the backend."""

    pool: Pool
    seed: int
    effort: int
    judged: frozenset[str]
    spec: str


@dataclass(frozen=True)
class Check:
    """No rule passes unless its `essential` checks apply to the backend.

    What a `searching` check finds depends on the seed, and it may blame a rule outside `rules`.
    """

    name: str
    rules: tuple[str, ...]
    side: Side
    run: Callable[[CheckContext], Outcome]
    essential: bool = False
    searching: bool = False

    def run_through(self, context: CheckContext) -> Outcome:
        """A search stops at its first find. So that this hides no other, it runs again without."""
        outcome = self.run(context)
        left = context.judged.difference(failure.rule for failure in outcome.failures)
        if self.searching and left < context.judged and not left.isdisjoint(self.rules):
            further = self.run_through(replace(context, judged=left))
            outcome.failures += further.failures
            if further.status == "inconclusive":
                outcome.status, outcome.reason = further.status, further.reason
        return outcome


class ScriptedChecks(Generic[S]):
    """Collects the functions that it decorates as checks."""

    def __init__(self, side: Side, driver: type[S]) -> None:
        self.checks: list[Check] = []
        self._side = side
        self._driver = driver

    def __call__(
        self,
        rule: str,
        *,
        each: Mapping[str, Any] | None = None,
        limits: Mapping[LimitName, int] | None = None,
        optional: bool = False,
        switch_on: bool = True,
    ) -> Callable[[CheckFunction], CheckFunction]:
        """`each` makes one check for each value. `limits` are set where the backend lets us."""

        def add(script: Callable[..., None], name: str, *arguments: object) -> None:
            def run(context: CheckContext) -> Outcome:
                settable = context.pool.profile.limits
                chosen = {k: v for k, v in (limits or {}).items() if settable.get(k) == "settable"}
                with World(
                    context.pool, limits=chosen, seed=context.seed, switch_on=switch_on
                ) as world:
                    return _play(rule, world, lambda: script(self._driver(world), *arguments))

            self.checks.append(Check(name, (rule,), self._side, run, essential=not optional))

        def decorate(script: CheckFunction) -> CheckFunction:
            name = script.__name__.replace("_", "-")
            if each is None:
                add(script, name)
            for label, value in (each or {}).items():
                add(script, f"{name}:{label}", value)
            return script

        return decorate


def _play(rule: str, world: World, script: Callable[[], None]) -> Outcome:
    failures = []
    try:
        script()
    except Inapplicable as lack:
        return Outcome("inapplicable", str(lack))
    except CheckFailed as violation:
        story = recount(world.history.events)
        failures.append(Failure(rule, violation.expected, violation.actual, story))
    effort = Effort(requests=len(world.history.events))
    return Outcome("fail" if failures else "pass", failures=failures, effort=effort)
