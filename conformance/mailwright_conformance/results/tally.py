"""From the checks' outcomes to a verdict on each rule, and on the run."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from mailwright_conformance.checks import all_checks
from mailwright_conformance.commands.options import HELD, UNJUDGED, VIOLATED
from mailwright_conformance.results import baseline
from mailwright_conformance.results.findings import Effort, Failure, Outcome
from mailwright_conformance.rules import RULES, declared_rules
from mailwright_conformance.runner.planning import Plan

Verdict = Literal["fail", "inconclusive", "known-failure", "skipped", "pass", "not-claimed"]

_NOT_RUN = Outcome("inconclusive", "not run")


@dataclass(frozen=True)
class RuleResult:
    """`checks` counts those that ran. `left_out` has those that did not apply, with the reason."""

    id: str
    verdict: Verdict
    checks: int
    reason: str
    left_out: dict[str, str]


@dataclass
class Tally:
    plan: Plan
    outcomes: dict[str, Outcome]

    def __post_init__(self) -> None:
        self.outcomes = {name: self.outcomes.get(name, _NOT_RUN) for name in self.plan.checks}

    @cached_property
    def failures(self) -> list[tuple[str, Failure]]:
        """With their checks' names, in the order of the rules."""
        found = [(name, f) for name, outcome in self.outcomes.items() for f in outcome.failures]
        return sorted(found, key=lambda pair: RULES.index(pair[1].rule))

    @cached_property
    def rules(self) -> list[RuleResult]:
        return [self._judge(rule) for rule in self.plan.rules]

    @cached_property
    def stale(self) -> list[str]:
        return [*self.plan.orphans, *(text for o in self.outcomes.values() for text in o.stale)]

    @cached_property
    def checks_run(self) -> int:
        return sum(map(_ran, self.outcomes.values()))

    @cached_property
    def efforts(self) -> list[Effort]:
        return [outcome.effort for outcome in self.outcomes.values() if outcome.effort]

    @cached_property
    def limits_reached(self) -> Counter[str]:
        return sum((Counter(effort.reached) for effort in self.efforts), Counter())

    @cached_property
    def doubts(self) -> list[str]:
        """Why the run cannot be called green even if no rule failed."""
        settings = self.plan.settings
        unreached = [r for r in self.plan.required if r in self._having("not-claimed")]
        doubts = {
            "inconclusive": self._having("inconclusive"),
            "required, but not checked": unreached,
            "stepping is required, but missing for": self._having("skipped")
            * settings.require_stepping,
        }
        found = [f"{what}: {', '.join(rules)}" for what, rules in doubts.items() if rules]
        judged = self._having("pass") + self._having("known-failure")
        return found or ([] if judged else ["no rule could be checked"])

    @property
    def exit_status(self) -> int:
        if self.stale or any(not failure.known for _, failure in self.failures):
            return VIOLATED
        return UNJUDGED if self.doubts else HELD

    def baseline_entries(self) -> set[str]:
        """What failed now, and what was known of checks that did not judge this time."""
        done = [n for n, o in self.outcomes.items() if _ran(o) or o.status == "inapplicable"]
        judged = {baseline.entry(rule, name) for name in done for rule in self.plan.judged}
        kept = set(self.plan.known.failures) - judged - set(self.plan.orphans)
        return kept | {baseline.entry(failure.rule, name) for name, failure in self.failures}

    def _having(self, verdict: Verdict) -> list[str]:
        return [rule.id for rule in self.rules if rule.verdict == verdict]

    def _judge(self, rule: str) -> RuleResult:
        if rule not in declared_rules(self.plan.profile):
            return RuleResult(rule, "not-claimed", 0, "", {})
        own = {name: o for name, o in self.outcomes.items() if rule in all_checks()[name].rules}
        left_out = {name: o.reason for name, o in own.items() if o.status == "inapplicable"}
        failures = [failure for _, failure in self.failures if failure.rule == rule]
        ran = sum(map(_ran, own.values()))
        return RuleResult(rule, *_verdict(own, failures, ran), left_out=left_out)


def _ran(outcome: Outcome) -> bool:
    return outcome.status in {"pass", "fail"}


def _verdict(
    own: dict[str, Outcome], failures: list[Failure], ran: int
) -> tuple[Verdict, int, str]:
    def reasons(status: str, *, essential: bool = False) -> list[str]:
        return [
            outcome.reason.partition("\n")[0]
            for name, outcome in own.items()
            if outcome.status == status and (all_checks()[name].essential or not essential)
        ]

    if any(not failure.known for failure in failures):
        return "fail", ran, ""
    if why := reasons("inconclusive"):
        return "inconclusive", ran, why[0]
    if failures:
        return "known-failure", ran, ""
    if why := reasons("inapplicable", essential=True):
        return "not-claimed", ran, why[0]
    if why := reasons("skipped"):
        return "skipped", ran, why[0]
    if not ran:
        return "not-claimed", ran, next(iter(reasons("inapplicable")), "no check applies")
    return "pass", ran, ""
