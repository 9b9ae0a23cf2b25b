"""Runs a plan's checks, one at a time, and holds each result against the baseline."""

import contextlib
import os

from mailwright_conformance.checks import Check, CheckContext, all_checks
from mailwright_conformance.commands.options import explain
from mailwright_conformance.reports.masking import without_passwords
from mailwright_conformance.results import baseline
from mailwright_conformance.results.findings import Failure, Outcome
from mailwright_conformance.runner.planning import Plan, open_pool
from mailwright_sim.protocol.errors import BackendError
from mailwright_sim.text import printable

_BREAKDOWNS_IN_A_ROW = 5


class CheckRunner:
    """One for each worker. Its agent processes serve all the checks that it runs."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._pool = open_pool(plan.invocation)
        self._breakdowns = 0

    def close(self) -> None:
        self._pool.close()

    def examine(self, name: str) -> Outcome:
        if self._breakdowns >= _BREAKDOWNS_IN_A_ROW:
            return Outcome("inconclusive", "not run, as the backend kept breaking down")
        if self._pool.log:
            self._pool.log(os.getpid(), "#", name.encode())
        try:
            with contextlib.chdir(self._plan.invocation.directory):
                outcome = self._run(all_checks()[name])
        except BackendError as error:
            self._breakdowns += 1
            return Outcome("inconclusive", explain(error))
        outcome.reason = printable(without_passwords(outcome.reason))
        if outcome.status != "inapplicable":
            self._breakdowns = 0
        return outcome

    def _run(self, check: Check) -> Outcome:
        known = self._plan.known.rules_failing(check.name)
        settings, judged = self._plan.settings, self._plan.judged
        outcome = check.run_through(
            CheckContext(self._pool, settings.seed, settings.effort, judged, settings.backend)
        )
        outcome.failures = [_presentable(failure, known) for failure in outcome.failures]
        if self._bears_out_baseline(check, outcome):
            held = (known & judged).difference(failure.rule for failure in outcome.failures)
            outcome.stale = [baseline.entry(rule, check.name) for rule in sorted(held)]
        return outcome

    def _bears_out_baseline(self, check: Check, outcome: Outcome) -> bool:
        """Whether this run would have shown a known failure that was still there."""
        known, settings = self._plan.known, self._plan.settings
        same_search = (known.seed, known.effort) == (settings.seed, settings.effort)
        judged = outcome.status not in {"inconclusive", "skipped"}
        return judged and (same_search or not check.searching)


def _presentable(failure: Failure, known: set[str]) -> Failure:
    for field in ["expected", "actual", "story"]:
        setattr(failure, field, printable(without_passwords(getattr(failure, field))))
    failure.known = failure.rule in known
    return failure
