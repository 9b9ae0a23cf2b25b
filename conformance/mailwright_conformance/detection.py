"""Tests the tester: does `mailwright check` find a planted bug, and after how much work?"""

from dataclasses import dataclass

from mailwright_conformance.checks import Trial, all_checks
from mailwright_conformance.outcome import Effort
from mailwright_conformance.planted import Bug, planted_backend
from mailwright_conformance.rules import RULES
from mailwright_sim import Pool


@dataclass(frozen=True)
class Detection:
    """The first check that blamed the bug's rule, and that check's work."""

    check: str
    effort: Effort

    def tell_effort(self) -> str:
        if self.effort.schedules:
            return f"{sum(self.effort.schedules.values())} schedules"
        if self.effort.workloads:
            return f"{self.effort.workloads} workloads"
        return f"{self.effort.requests} requests"


def detect(bug: Bug, seed: int, options: dict[str, str]) -> Detection | None:
    """Run the default checks of the bug's rule, as `check` does, until one blames that rule."""
    with Pool(planted_backend(bug.name, options)) as pool:
        trial = Trial(pool, seed, 1, frozenset(RULES), f"planted:{bug.name}")
        for check in all_checks().values():
            if bug.rule in check.rules:
                outcome = check.run_through(trial)
                if any(failure.rule == bug.rule for failure in outcome.failures):
                    return Detection(check.name, outcome.effort or Effort())
    return None
