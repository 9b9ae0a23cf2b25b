"""Tests the tester: does `mailwright check` find a planted bug, and after how much work?"""

from dataclasses import dataclass

from mailwright_conformance.checks import CheckContext, all_checks
from mailwright_conformance.planted import Bug, planted_backend
from mailwright_conformance.results.findings import Effort, Failure
from mailwright_conformance.rules import RULES
from mailwright_sim.process.pool import Pool
from mailwright_sim.text import counted


@dataclass(frozen=True)
class Detection:
    """The first check that blamed the bug's rule, and that check's work."""

    check: str
    failure: Failure
    effort: Effort

    def tell_effort(self) -> str:
        if self.effort.schedules:
            return counted(sum(self.effort.schedules.values()), "schedule")
        if self.effort.workloads:
            return counted(self.effort.workloads, "workload")
        return counted(self.effort.requests, "request")


def detect(bug: Bug, seed: int, options: dict[str, str]) -> Detection | None:
    """Run the default checks of the bug's rule, as `check` does, until one blames that rule."""
    with Pool(planted_backend(bug.name, options)) as pool:
        context = CheckContext(pool, seed, 1, frozenset(RULES), f"planted:{bug.name}")
        for check in all_checks().values():
            if bug.rule in check.rules:
                outcome = check.run_through(context)
                for failure in outcome.failures:
                    if failure.rule == bug.rule:
                        return Detection(check.name, failure, outcome.effort or Effort())
    return None
