"""Judges a run: its history by the model, and a breakdown by what came before it."""

from collections.abc import Collection
from dataclasses import replace

from mailwright_conformance.model.judge import judge_by
from mailwright_conformance.results.findings import Inapplicable
from mailwright_conformance.rules import RULES, declared_rules
from mailwright_sim import Scenario
from mailwright_sim.execution.history import Call, Verdict
from mailwright_sim.protocol import Claim, Dismiss, Profile, Send, WaitMail
from mailwright_sim.race.executor import Execution, ExecutionJudge
from mailwright_sim.race.race import PROMPT_SECONDS, ExecutionAborted


def judge_for(profile: Profile, scenario: Scenario) -> ExecutionJudge:
    """A judge by all that the backend claims. Raises Inapplicable where a pass would be empty."""
    claimed = declared_rules(profile)
    if scenario.rule and scenario.rule not in RULES:
        raise Inapplicable(f"its `rule`, {scenario.rule!r}, is not the id of a rule")
    if unmet := scenario.unmet(profile):
        raise Inapplicable(unmet)
    if not claimed or (scenario.rule and scenario.rule not in claimed):
        raise Inapplicable(f"the backend does not claim {scenario.rule or 'any rule'}")
    return judge_runs_by(claimed)


def judge_runs_by(rules: Collection[str]) -> ExecutionJudge:
    judge_history = judge_by(frozenset(rules))

    def judge(run: Execution) -> Verdict:
        verdict = judge_history(run.history)
        if run.abort and verdict.outcome != "violated":
            return _of_breakdown(run, run.abort, rules) or verdict
        # An agent whose call failed is killed afterwards, but the failure is what did the harm.
        by_error = verdict.rule.startswith("crash.") and _fault_rule(run) == "fault.honest"
        if by_error and "fault.honest" in rules:
            return replace(verdict, rule="fault.honest")
        return verdict

    return judge


def _of_breakdown(
    run: Execution, breakdown: ExecutionAborted, rules: Collection[str]
) -> Verdict | None:
    if breakdown.kind == "asleep":
        if "wake.never-missed" not in rules or not _mail_awaits_the_waiter(run):
            return None
        expected = f"the wait ends within {PROMPT_SECONDS:g} s of the send"
        return Verdict("violated", "wake.never-missed", expected, breakdown.cause)
    actual = f"{breakdown.kind}: {breakdown.cause}"
    if rule := _fault_rule(run):
        expected = "the others carry on with no person's help"
        return Verdict("violated", rule, expected, actual) if rule in rules else None
    rule = "crash.unblocked" if run.scenario.race_open else run.scenario.rule or "delivery.once"
    if rule not in rules or (breakdown.kind == "crash" and not run.scenario.race_open):
        return Verdict("inconclusive", actual=actual)
    return Verdict("violated", rule, "every request is answered", actual)


def _fault_rule(run: Execution) -> str | None:
    if "kill" in run.faults:
        return "crash.unblocked"
    return "fault.honest" if run.had_errors else None


def _mail_awaits_the_waiter(run: Execution) -> bool:
    """Whether a message was accepted for a waiter, and nobody could have taken it away."""
    calls = [event for event in run.history.events if isinstance(event, Call)]
    awaited = {
        c.request.recipient for c in calls if isinstance(c.request, WaitMail) and not c.ended
    }
    owed = set()
    for call in calls:
        if isinstance(call.request, Send) and call.result:
            owed.add(call.request.to)
    for call in calls:
        if isinstance(call.request, Claim | Dismiss):
            owed.discard(call.request.recipient)
    return bool(awaited & owed)
