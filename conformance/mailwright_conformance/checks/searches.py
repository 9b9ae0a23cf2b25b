"""The race scenarios and the generated workloads, as checks."""

from functools import partial

from mailwright_conformance.checks.check import Check, CheckContext
from mailwright_conformance.results.findings import Effort, Failure, Inapplicable, Outcome
from mailwright_conformance.scenarios import (
    RACE_CHECKS,
    CannotStep,
    RaceCheck,
    run_race_check,
)
from mailwright_conformance.workloads import WORKLOADS, Workload, run_workload
from mailwright_sim.execution.history import Verdict
from mailwright_sim.show.events import recount

_WORKLOAD_STORY_STEPS = 30


def searches() -> list[Check]:
    races = [
        Check(
            race.name,
            (race.rule,),
            "sessions" if "send_message" in race.operations else "mailbox",
            partial(_race, race),
            searching=True,
        )
        for race in RACE_CHECKS
    ]
    workloads = [
        Check(each.name, each.rules, each.side, partial(_generate, each), searching=True)
        for each in WORKLOADS
    ]
    return races + workloads


def _race(race: RaceCheck, context: CheckContext) -> Outcome:
    try:
        report = run_race_check(
            context.pool, race, context.seed, context.effort, context.spec, context.judged
        )
    except Inapplicable as lack:
        return Outcome("inapplicable", str(lack))
    except CannotStep as obstacle:
        return Outcome("skipped", f"processes cannot be stepped here ({obstacle})")
    by_level = {report.level: report.schedules - report.unpaused, "barrier": report.unpaused}
    schedules: dict[str, int] = {level: count for level, count in by_level.items() if count}
    effort = Effort(schedules=schedules, exhausted=report.exhausted)
    if found := report.failure:
        return _outcome(
            report.verdict, effort, found.story(verdict=False), found.replay.dumps(), found.html()
        )
    return _outcome(report.verdict, effort)


def _generate(workload: Workload, context: CheckContext) -> Outcome:
    if lack := workload.unmet(context.pool.profile):
        return Outcome("inapplicable", lack)
    result = run_workload(workload, context.pool, context.seed, context.effort, context.judged)
    effort = Effort(requests=result.requests, workloads=result.runs, reached=dict(result.reached))
    if not result.history:
        return _outcome(result.verdict, effort)
    limits = "".join(f"with {name} = {value}\n" for name, value in result.history.limits.items())
    story = limits + recount(result.history.events, _WORKLOAD_STORY_STEPS)
    return _outcome(result.verdict, effort, story)


def _outcome(
    verdict: Verdict,
    effort: Effort,
    story: str = "",
    replay: str | None = None,
    page: str | None = None,
) -> Outcome:
    if verdict.outcome == "held":
        return Outcome("pass", effort=effort)
    if verdict.outcome == "inconclusive":
        return Outcome("inconclusive", verdict.actual, effort=effort)
    failure = Failure(verdict.rule, verdict.expected, verdict.actual, story, replay, page)
    return Outcome("fail", failures=[failure], effort=effort)
